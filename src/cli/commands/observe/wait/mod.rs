//! `echelon wait`: an exit code for a pipeline.

mod answer;
mod decide;
mod editors;
mod edits;
mod later;
mod lookup;
mod no_run;
mod observation;
mod revision;
mod sightings;
mod state;
#[cfg(test)]
mod stories;
#[cfg(test)]
mod tests;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use serde::Serialize;
use tokio::time::{Instant, timeout};

use self::answer::{Answer, Ending};
use self::decide::decide;
use self::lookup::Lookup;
use self::observation::Observation;
use self::revision::Revision;
use self::state::Wait;
use crate::cli::args::{self, RolloutName, examples};
use crate::cli::client::fleet::RosterCache;
use crate::cli::client::{Connection, RolloutWatch, Session, Update, rollouts};
use crate::cli::exit::Exit;
use crate::cli::output::{self, FormatFlag, Line, Page, Tone};
use crate::view::Rollout;

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
/// Listing a large fleet's apps takes up at most one part in this many of the time.
const REST_FACTOR: u32 = 10;

/// Wait until a release has arrived; exit 0 if so, 3 if failed, 4 if superseded, 5 if timed out
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("After a push, wait for that commit", "wait web --revision \"$(git rev-parse HEAD)\" --timeout 2h"),
    ("Wait only until it has passed the canary", "wait web --revision 3f2a1bc --stage canary"),
    ("On a busy branch, accept a later commit", "wait web --revision 3f2a1bc --or-later"),
]))]
pub struct Args {
    #[command(flatten)]
    rollout: RolloutName,
    /// A commit (7 digits or more), chart version or digest [default: the newest that Argo CD has seen]
    #[arg(long, value_name = "REV")]
    revision: Option<Revision>,
    /// Only until this stage has passed
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// If a newer release takes its place, wait for that one instead of exiting with 4
    #[arg(long)]
    or_later: bool,
    /// Give up after this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    format: FormatFlag,
}

#[derive(Serialize)]
struct Report<'a> {
    namespace: &'a str,
    name: &'a str,
    #[serde(flatten)]
    ending: &'a Ending,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollout = rollouts::get(&session, &args.rollout.name).await?;
    let mut waiter = Waiter {
        wait: Wait::new(&rollout, args.revision, args.stage),
        watch: RolloutWatch::new(&session, &rollout),
        rosters: RosterCache::default(),
        lookup: Lookup::default(),
        or_later: args.or_later,
        said: String::new(),
        rollout,
        session,
    };
    // Even `--timeout 0s` gets one look.
    let started = Instant::now();
    let first = waiter.look().await?;
    let left = args.timeout.map(|limit| limit.saturating_sub(started.elapsed()));
    let ending = match timeout(left.unwrap_or(Duration::MAX), waiter.finish(first)).await {
        Ok(ending) => ending?,
        Err(_) => Ending { outcome: Exit::TimedOut, run: None, message: waiter.said },
    };
    let report = Report { namespace: &waiter.rollout.namespace, name: &waiter.rollout.name, ending: &ending };
    args.format.show(&report, draw)?;
    Ok(ending.outcome.into())
}

fn draw(Report { ending, .. }: &Report, page: &mut Page) {
    let (tone, label) = match ending.outcome {
        Exit::Done => (Tone::Good, "✓ Done: "),
        Exit::Failed => (Tone::Bad, "✗ Failed: "),
        Exit::Superseded => (Tone::Warn, "~ Superseded: "),
        Exit::TimedOut => (Tone::Warn, "? Timed out: "),
    };
    page.text(Line::toned(tone, label).and(&ending.message));
}

struct Waiter {
    session: Session,
    rollout: Rollout,
    watch: RolloutWatch,
    rosters: RosterCache,
    wait: Wait,
    lookup: Lookup,
    or_later: bool,
    /// The last line of progress.
    said: String,
}

impl Waiter {
    async fn finish(&mut self, first: Answer) -> Result<Ending> {
        let ending = self.until_ended(first).await?;
        if !(self.or_later && self.wait.follow(&ending)) {
            return Ok(ending);
        }
        self.say(format!("{}; following the run that takes its place", ending.message));
        let next = self.look().await?;
        self.until_ended(next).await
    }

    async fn until_ended(&mut self, mut answer: Answer) -> Result<Ending> {
        let (mut since, mut rest) = (Instant::now(), BETWEEN_LOOKS);
        loop {
            match &answer {
                Answer::Ended(ending) => return Ok(ending.clone()),
                Answer::Unless(ending, patience) if since.elapsed() >= *patience => {
                    return Ok(ending.clone());
                }
                Answer::Unless(ending, _) => {
                    self.say(format!("{}; waiting in case a run follows", ending.message));
                }
                Answer::Pending(progress) => self.say(progress.clone()),
            }
            if let Ok(update) = timeout(rest, self.watch.next()).await {
                match update? {
                    Update::Changed(rollout) => self.rollout = *rollout,
                    Update::Interrupted(error) => output::remark(format!("{error:#}")),
                }
            }
            let started = Instant::now();
            let next = self.look().await?;
            rest = BETWEEN_LOOKS.max(started.elapsed() * REST_FACTOR);
            if next != answer {
                (answer, since) = (next, Instant::now());
            }
        }
    }

    async fn look(&mut self) -> Result<Answer> {
        self.rollout.readable_status()?;
        let mut rollout = self.rollout.clone();
        let mut read = None;
        let mut run_apps = self.rosters.run_apps(&self.session, &rollout).await.ok();
        if !self.lookup.lacks_apps && self.wait.needs_apps(&rollout, run_apps.as_ref()) {
            // The status is read after the apps, so that it knows of any run that has synced them.
            let both = async {
                let read = self.lookup.read(&self.session, &rollout, self.wait.revision.is_some()).await?;
                anyhow::Ok((read, rollouts::get(&self.session, &rollout.name).await?))
            };
            match both.await {
                Ok(both) => (read, rollout) = both,
                Err(error) => return Ok(Answer::Pending(format!("{error:#}"))),
            }
            run_apps = self.rosters.run_apps(&self.session, &rollout).await.ok();
        }
        let (apps, editors) = read.as_ref().map(|(apps, editors)| (apps.as_slice(), editors)).unzip();
        let observation =
            Observation { rollout: &rollout, run_apps: run_apps.as_ref(), apps, editors, now: Utc::now() };
        decide(&mut self.wait, &observation)
    }

    fn say(&mut self, progress: String) {
        if progress != self.said {
            output::remark(&progress);
            self.said = progress;
        }
    }
}
