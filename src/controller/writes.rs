//! One rollout's writes to its Applications, in the background.
//!
//! A write counts as running until [`Writes::collect`] or [`Writes::next`] has taken its result, and
//! neither is called between taking a view and submitting its plan. So a plan either sees what a
//! write did, or has its repeat of that write dropped.
//!
//! A write waits only in the queue, where the next plan can call it off and where it expires. Once it
//! leaves, it is sent at once and only once.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::Shell;
use crate::argocd::patch;
use crate::hub::{self, HubError, Identity, Kind};
use crate::model::{App, Effect, Obstacle, STALE_STATUS};
use crate::quote::excerpt;
use crate::task::backoff;

/// A quarter of [`super::WRITES_AT_ONCE`], so a big rollout leaves room for the others.
const AT_ONCE: usize = 16;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// Failures in a row before the status mentions them.
const PERSISTENT: u32 = 3;
/// How long the watch is given to show an unguarded write.
const WATCH_LAG: Duration = Duration::from_secs(2);
/// How long after its plan's view a write may still be sent.
pub const SHELF_LIFE: Duration = Duration::from_secs(8);
// The planner takes a request that it has not seen after this long for one that will never land.
const _: () = assert!(SHELF_LIFE.as_secs() + hub::DEADLINE.as_secs() < STALE_STATUS.num_seconds().unsigned_abs());

/// In the order in which they are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Verb {
    Terminate,
    Sync,
    Probe,
    Refresh,
    Hydrate,
    Annotate,
}

type Key = (Verb, String);

struct Write {
    key: Key,
    app: Arc<App>,
    effect: Effect,
}

/// The last try of a write that plans still ask for.
struct Tried {
    version: u64,
    count: u32,
    again_at: Instant,
    /// `None` if it landed, or lost to a newer version.
    error: Option<HubError>,
}

pub struct Writes {
    shell: Arc<Shell>,
    namespace: Arc<str>,
    /// Not tasks yet, so that the next plan can call them off: a pause or a drain must not find
    /// a thousand syncs already on their way.
    queue: VecDeque<Write>,
    /// When the plan that filled the queue is too old to act on.
    expires_at: Instant,
    /// This rollout's place in the line for a turn, while none is free.
    in_line: JoinSet<Option<OwnedSemaphorePermit>>,
    tasks: JoinSet<(Key, u64, Result<(), HubError>)>,
    running: HashSet<Key>,
    tried: HashMap<Key, Tried>,
    /// When the first write that was held back may be sent.
    retry_at: Option<Instant>,
}

impl Write {
    fn of(effect: Effect) -> Option<Self> {
        let (verb, app) = match &effect {
            Effect::Terminate(app) => (Verb::Terminate, app),
            Effect::Sync(request) => (Verb::Sync, &request.app),
            Effect::DryRun(request) => (Verb::Probe, &request.app),
            Effect::Refresh(app) => (Verb::Refresh, app),
            Effect::Hydrate(app) => (Verb::Hydrate, app),
            Effect::MarkRequeue { app, .. } => (Verb::Annotate, app),
            Effect::Workload(_) | Effect::Check(_) => return None,
        };
        Some(Self { key: (verb, app.name.clone()), app: app.clone(), effect })
    }

    async fn send(&self, shell: &Shell, namespace: &str, turn: OwnedSemaphorePermit) -> Result<(), HubError> {
        let Shell { hub, cache, .. } = shell;
        let (patch, guarded) = match &self.effect {
            Effect::Sync(request) => (patch::sync(request), true),
            Effect::DryRun(request) => (patch::dry_run(request), true),
            Effect::Terminate(app) => (patch::terminate(app), true),
            Effect::Refresh(_) => (patch::refresh(), false),
            Effect::Hydrate(_) => (patch::hydrate(), false),
            Effect::MarkRequeue { attempt, .. } => (patch::requeue(*attempt), false),
            Effect::Workload(_) | Effect::Check(_) => return Ok(()),
        };
        let asked = cache.clock.now();
        let reply = hub.patch(Kind::APPLICATION, namespace, &self.app.name, &patch).await?;
        drop(turn);
        if guarded {
            // No other version can lie between the guard and the reply.
            cache.fold_app(namespace, &self.app, &reply, false);
        } else {
            // Here some can, and taking the reply first would hide them.
            let seen = cache.until_seen(namespace, &self.app.name, Identity::of(&reply).version());
            if timeout(WATCH_LAG, seen).await.is_err() {
                cache.fold_app(namespace, &self.app, &reply, true);
            }
        }
        if self.key.0 == Verb::Refresh {
            cache.note_refresh(namespace, &self.app, asked);
        }
        Ok(())
    }
}

impl Writes {
    pub fn new(shell: Arc<Shell>, namespace: &str) -> Self {
        Self {
            shell,
            namespace: namespace.into(),
            queue: VecDeque::new(),
            expires_at: Instant::now(),
            in_line: JoinSet::new(),
            tasks: JoinSet::new(),
            running: HashSet::new(),
            tried: HashMap::new(),
            retry_at: None,
        }
    }

    /// Replaces what the last plan asked for. `viewed` is when this one's view was taken. Returns
    /// true if a sync is sent for the first time.
    pub fn submit(&mut self, effects: Vec<Effect>, viewed: Instant) -> bool {
        self.expires_at = viewed + SHELF_LIFE;
        let mut asked: Vec<_> = effects.into_iter().filter_map(Write::of).collect();
        asked.sort_by_key(|write| write.key.0);
        let keys: HashSet<_> = asked.iter().map(|write| &write.key).collect();
        self.tried.retain(|key, _| keys.contains(key));
        self.call_off();
        self.queue.retain(|write| !keys.contains(&write.key));
        let annotations = std::mem::take(&mut self.queue);

        let now = Instant::now();
        let mut new_sync = false;
        for write in asked {
            let tried = self.tried.get(&write.key);
            // After a conflict, a newer version is reason enough to try again.
            let held = tried
                .filter(|tried| now < tried.again_at && (tried.error.is_some() || tried.version == write.app.version));
            if let Some(Tried { again_at, .. }) = held {
                self.retry_at = Some(self.retry_at.map_or(*again_at, |at| at.min(*again_at)));
            } else if !self.running.contains(&write.key) {
                new_sync |= write.key.0 == Verb::Sync && tried.is_none();
                self.queue.push_back(write);
            }
        }
        self.queue.extend(annotations);
        self.start(None);
        new_sync
    }

    /// Drops what has not been sent, except for annotations, which no plan asks for twice.
    pub fn call_off(&mut self) {
        self.queue.retain(|write| write.key.0 == Verb::Annotate);
        self.retry_at = None;
    }

    pub fn retry_at(&self) -> Option<Instant> {
        self.retry_at
    }

    /// Takes the results that are in.
    pub fn collect(&mut self) {
        while let Some(ended) = self.tasks.try_join_next() {
            self.record(ended);
        }
    }

    /// Waits for a write to end or a turn to come, and starts the next. Returns true if a write
    /// failed. May be cancelled.
    pub async fn next(&mut self) -> bool {
        let (failed, turn) = tokio::select! {
            Some(ended) = self.tasks.join_next() => (self.record(ended), None),
            Some(turn) = self.in_line.join_next() => (false, crate::task::joined(turn)),
            else => std::future::pending().await,
        };
        self.start(turn);
        failed
    }

    /// Names one write that keeps failing, always the same one, so that the status holds still.
    pub fn obstacle(&self) -> Option<Obstacle> {
        let failing = self.tried.iter().filter(|(_, tried)| tried.count >= PERSISTENT);
        let failing = failing.filter_map(|(key, tried)| Some((key, tried.error.as_ref()?)));
        let ((verb, app), error) = failing.min_by_key(|(key, _)| *key)?;
        let verb = format!("{verb:?}").to_lowercase();
        let cure = match error.is_refusal() {
            true => "check echelon's role and the admission webhooks",
            false => "check the API server and its admission webhooks",
        };
        Some(Obstacle {
            message: format!("cannot {verb} Application {app}: {}; {cure}", excerpt(&error.detail)),
            stalls: false,
        })
    }

    /// Sends as much of the queue as there are turns for, beginning with `turn`.
    fn start(&mut self, mut turn: Option<OwnedSemaphorePermit>) {
        let now = Instant::now();
        if self.expires_at <= now && self.queue.iter().any(|write| write.key.0 != Verb::Annotate) {
            self.call_off();
            // A new plan says which of them are still wanted.
            self.retry_at = Some(now);
        }
        while self.tasks.len() < AT_ONCE
            && let Some(write) = self.queue.pop_front()
        {
            let turns = self.shell.write_turns.clone();
            let Some(turn) = turn.take().or_else(|| turns.clone().try_acquire_owned().ok()) else {
                self.queue.push_front(write);
                if self.in_line.is_empty() {
                    self.in_line.spawn(async { turns.acquire_owned().await.ok() });
                }
                return;
            };
            self.running.insert(write.key.clone());
            let (shell, namespace) = (self.shell.clone(), self.namespace.clone());
            self.tasks.spawn(async move {
                let result = write.send(&shell, &namespace, turn).await;
                (write.key, write.app.version, result)
            });
        }
    }

    fn record(&mut self, ended: Result<(Key, u64, Result<(), HubError>), tokio::task::JoinError>) -> bool {
        let (key, version, result) = crate::task::joined(ended);
        self.running.remove(&key);
        let failed = result.is_err();
        let error = result.err().filter(|error| !error.is_conflict() && !error.is_not_found());
        let before = self.tried.get(&key).filter(|tried| error.is_some() || tried.version == version);
        let count = before.map_or(1, |tried| tried.count.saturating_add(1));
        let (verb, app) = &key;
        match &error {
            Some(error) if count == 1 || count == PERSISTENT => {
                tracing::warn!(?verb, app, "{}", excerpt(&error.to_string()))
            }
            _ => tracing::debug!(?verb, app, failed, "write ended"),
        }
        let again_at = Instant::now() + backoff(count, FIRST_RETRY, LONGEST_RETRY);
        self.tried.insert(key, Tried { version, count, again_at, error });
        failed
    }
}
