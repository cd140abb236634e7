//! One notifier's loop. Reading the rollouts, storing the status and calling the sink go on side by side, so that a call
//! which hangs lets no entry of a log slip by. A call begins only once the status that chose it is stored.

use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Fuse, FusedFuture};
use tokio::time::sleep;

use super::owns;
use super::reader::Reader;
use crate::api::notifier::NotifierStatus;
use crate::controller::Shell;
use crate::controller::shard::Shard;
use crate::hub::HubError;
use crate::model::Time;
use crate::notify::{Desk, Job, Next, Outcome};
use crate::quote::excerpt;
use crate::store::{self, Notifier, StoredNotifier};
use crate::task::backoff;
use crate::telemetry::NotifierMetrics;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// A status that has no new event, and that no call waits for, is stored at most this often.
const LAZY_INTERVAL: Duration = Duration::from_millis(200);

/// Never ready while there is no such work.
type Work<'a, T> = Fuse<BoxFuture<'a, T>>;
/// The version that was written, or `None` if the notifier is no longer this shard's.
type Stored = Result<Option<String>, HubError>;

struct Clerk<'a> {
    shell: &'a Shell,
    shard: &'a Shard,
    notifier: &'a Notifier,
    desk: Desk,
    stored: NotifierStatus,
    version: String,
    /// How often in a row it could not write, or did not lead. Nobody knows then what is stored.
    setbacks: u32,
    /// A job that waits for the status, and whether a write has begun since it was chosen.
    waiting: Option<(Job, bool)>,
    storing: Work<'a, (NotifierStatus, Stored)>,
    sending: Work<'a, (Job, Option<Outcome>)>,
    /// The pause after a write.
    resting: Work<'a, ()>,
}

/// Returns if the notifier turns out not to be this replica's to run.
pub async fn run(shell: &Shell, shard: &Shard, notifier: &Notifier, metrics: &NotifierMetrics) {
    // This comes before the first wait, in which a worker may log more than a rollout's log keeps.
    let mut reader = Reader::new(&shell.cache, notifier.namespace());
    // The cache may lack the last leader's last write.
    let Some(StoredNotifier { notifier: newest, version, status }) = read_own(shell, shard, notifier).await else {
        return;
    };
    let Some(stored) = status else {
        return tracing::warn!(
            "this notifier is left alone: its status cannot be read; if a newer echelon wrote it, upgrade"
        );
    };
    let (clock, mut heard) = (&shell.cache.clock, None);
    let mut clerk = Clerk {
        shell,
        shard,
        notifier,
        desk: Desk::new(newest, stored.clone(), shell.ui_url.clone(), clock.now()),
        stored,
        version,
        setbacks: 0,
        waiting: None,
        storing: Fuse::terminated(),
        sending: Fuse::terminated(),
        resting: Fuse::terminated(),
    };
    loop {
        reader.catch_up(&mut clerk.desk, heard.take());
        let now = clock.now();
        let wake = if reader.has_read_all { clerk.choose(now) } else { None };
        clerk.begin(now, metrics);
        tokio::select! {
            bulletin = reader.listen() => heard = Some(bulletin),
            (status, result) = &mut clerk.storing => match result {
                Ok(Some(version)) => clerk.wrote(status, version, metrics),
                Ok(None) => return,
                Err(error) => {
                    tracing::warn!("nothing is sent until its status is stored: {}", excerpt(&error.to_string()));
                    clerk.set_back(None);
                }
            },
            (job, outcome) = &mut clerk.sending => match outcome {
                Some(outcome) => {
                    if job.is_a_call() {
                        metrics.called(outcome.is_ok());
                    }
                    clerk.desk.done(job, outcome, clock.now());
                }
                None => clerk.set_back(Some(job)),
            },
            () = &mut clerk.resting => {}
            () = sleep(clock.until(wake.unwrap_or(now))), if wake.is_some() => {}
        }
    }
}

impl Clerk<'_> {
    /// Asks the desk for a job, if it has room for one. Returns when to ask again.
    fn choose(&mut self, now: Time) -> Option<Time> {
        let is_backing_off = self.setbacks > 0 && !self.resting.is_terminated();
        if self.waiting.is_some() || !self.sending.is_terminated() || is_backing_off {
            return None;
        }
        match self.desk.next(now) {
            Next::Do(job) => self.waiting = Some((*job, false)),
            Next::Wait(until) => return until,
        }
        None
    }

    /// Begins the call and the write that are due.
    fn begin(&mut self, now: Time, metrics: &NotifierMetrics) {
        let status = self.desk.status(now);
        metrics.describe(status, self.setbacks > 0);
        if !self.storing.is_terminated() {
            return;
        }
        let is_stored = self.setbacks == 0 && *status == self.stored;
        if let Some((job, _)) = self.waiting.take_if(|(_, was_stored)| is_stored || *was_stored) {
            self.sending = send(self.shell, self.notifier.namespace(), job).boxed().fuse();
        }
        // A new event is safe only once it is stored, since the rollout's log will soon move on.
        let has_news =
            self.setbacks == 0 && status.queue.last().is_some_and(|last| self.stored.queue.last() != Some(last));
        if !is_stored && (self.resting.is_terminated() || self.waiting.is_some() || has_news) {
            self.waiting.iter_mut().for_each(|(_, was_stored)| *was_stored = true);
            self.storing =
                write(self.shell, self.shard, self.notifier, self.version.clone(), status.clone()).boxed().fuse();
        }
    }

    fn wrote(&mut self, status: NotifierStatus, version: String, metrics: &NotifierMetrics) {
        announce(&self.stored, &status, metrics);
        (self.stored, self.version, self.setbacks) = (status, version, 0);
        self.resting = sleep(LAZY_INTERVAL).boxed().fuse();
    }

    /// Hands back the job that was not begun.
    fn set_back(&mut self, unsent: Option<Job>) {
        if let Some(job) = unsent.or(self.waiting.take().map(|(job, _)| job)) {
            self.desk.call_off(job);
        }
        self.setbacks = self.setbacks.saturating_add(1);
        self.resting = sleep(backoff(self.setbacks, FIRST_RETRY, LONGEST_RETRY)).boxed().fuse();
    }
}

async fn send(shell: &Shell, namespace: &str, job: Job) -> (Job, Option<Outcome>) {
    let outcome = shell.courier.carry_out(namespace, &job, || shell.leadership.holds()).await;
    (job, outcome)
}

/// Only the leader writes this status, so a conflict comes from an edit of the rest, or from a reply that was lost.
async fn write(
    shell: &Shell,
    shard: &Shard,
    notifier: &Notifier,
    version: String,
    status: NotifierStatus,
) -> (NotifierStatus, Stored) {
    let attempt = async {
        match store::write_notifier_status(&shell.hub, notifier, &version, &status).await {
            Err(error) if error.is_conflict() || error.is_not_found() => match read(shell, shard, notifier).await? {
                Some(newest) => {
                    store::write_notifier_status(&shell.hub, notifier, &newest.version, &status).await.map(Some)
                }
                None => Ok(None),
            },
            written => written.map(Some),
        }
    };
    let result = attempt.await;
    (status, result)
}

async fn read(shell: &Shell, shard: &Shard, notifier: &Notifier) -> Result<Option<StoredNotifier>, HubError> {
    let newest = store::read_notifier(&shell.hub, notifier.namespace(), notifier.name()).await?;
    Ok(newest.filter(|it| it.notifier.uid() == notifier.uid() && owns(shard, &it.notifier)))
}

async fn read_own(shell: &Shell, shard: &Shard, notifier: &Notifier) -> Option<StoredNotifier> {
    let mut failures = 0;
    loop {
        match read(shell, shard, notifier).await {
            Ok(newest) => return newest,
            Err(error) => tracing::warn!("{}", excerpt(&error.to_string())),
        }
        failures += 1;
        sleep(backoff(failures, FIRST_RETRY, LONGEST_RETRY)).await;
    }
}

/// Logs and counts what a stored status newly says.
fn announce(before: &NotifierStatus, after: &NotifierStatus, metrics: &NotifierMetrics) {
    if let Some(error) = after.last_error.as_ref().filter(|_| after.last_error != before.last_error) {
        tracing::warn!("{}", error.message);
    }
    if let Some(dropped) = after.last_drop.as_ref().filter(|_| after.dropped > before.dropped) {
        tracing::warn!("dropped {}", dropped.message);
        metrics.dropped(after.dropped - before.dropped);
    }
}
