//! `echelon wait`: an exit code for a pipeline.

mod evidence;
mod sightings;
#[cfg(test)]
mod tests;
mod verdict;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tokio::time::{Instant, timeout};

use self::evidence::Evidence;
use self::sightings::Revision;
use self::verdict::{Ending, Verdict, Wait};
use super::clusters::Ledgers;
use super::connect::{Connection, Session};
use super::exit::Exit;
use super::fleet::{self, Forbidden};
use super::follow::{Follower, Update};
use super::output::{self, FormatFlag, Line, Page, Tone};
use super::rollout::{self, Name, Rollout};

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
/// Listing a large fleet's apps takes up at most one part in this many of the time.
const REST_FACTOR: u32 = 10;

/// Wait until a release has arrived; exit 0 if so, 3 if failed, 4 if superseded, 5 if timed out
#[derive(clap::Args)]
#[command(after_help = super::examples(&[
    ("After a push, wait for that commit", "wait web --revision \"$(git rev-parse HEAD)\" --timeout 2h"),
    ("Wait only until it has passed the canary", "wait web --revision 3f2a1bc --stage canary"),
]))]
pub struct Args {
    #[command(flatten)]
    rollout: Name,
    /// A commit (7 digits or more), chart version or digest [default: the newest that Argo CD has seen]
    #[arg(long, value_name = "REV")]
    revision: Option<Revision>,
    /// Only until this stage has passed
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// Give up after this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = rollout::duration)]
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
    let rollout = rollout::get(&session, &args.rollout.name).await?;
    let mut waiter = Waiter {
        wait: Wait::new(&rollout, args.revision, args.stage),
        follower: Follower::new(&session, &rollout),
        ledgers: Ledgers::default(),
        may_list_apps: true,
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
    follower: Follower,
    ledgers: Ledgers,
    wait: Wait,
    may_list_apps: bool,
    /// The last line of progress.
    said: String,
}

impl Waiter {
    async fn finish(&mut self, mut verdict: Verdict) -> Result<Ending> {
        let (mut since, mut rest) = (Instant::now(), BETWEEN_LOOKS);
        loop {
            match &verdict {
                Verdict::Ended(ending) => return Ok(ending.clone()),
                Verdict::Unless(ending, patience) if since.elapsed() >= *patience => {
                    return Ok(ending.clone());
                }
                Verdict::Unless(ending, _) => {
                    self.say(format!("{}; waiting in case a run follows", ending.message));
                }
                Verdict::Pending(progress) => self.say(progress.clone()),
            }
            if let Ok(update) = timeout(rest, self.follower.next()).await {
                match update? {
                    Update::Changed(rollout) => self.rollout = *rollout,
                    Update::Interrupted(error) => output::remark(format!("{error:#}")),
                }
            }
            let started = Instant::now();
            let next = self.look().await?;
            rest = BETWEEN_LOOKS.max(started.elapsed() * REST_FACTOR);
            if next != verdict {
                (verdict, since) = (next, Instant::now());
            }
        }
    }

    async fn look(&mut self) -> Result<Verdict> {
        self.rollout.readable_status()?;
        let mut rollout = self.rollout.clone();
        let mut apps = None;
        let mut ledger = self.ledgers.load(&self.session, &rollout).await.ok();
        if self.may_list_apps && self.wait.needs_apps(&rollout, ledger.as_ref()) {
            // The status is read after the apps, so that it knows of any run that has synced them.
            let both = async {
                let apps = fleet::apps(&self.session, &rollout).await?;
                anyhow::Ok((apps, rollout::get(&self.session, &rollout.name).await?))
            };
            match both.await {
                Ok((listed, fresh)) => (apps, rollout) = (Some(listed), fresh),
                Err(error) if error.is::<Forbidden>() => {
                    self.may_list_apps = false;
                    let warning =
                        format!("only runs are watched, so a revision that changes no app is not noticed: {error}");
                    output::remark(Line::toned(Tone::Warn, "warning: ").and(warning));
                }
                Err(error) => return Ok(Verdict::Pending(format!("{error:#}"))),
            }
            ledger = self.ledgers.load(&self.session, &rollout).await.ok();
        }
        self.wait.judge(&Evidence { rollout: &rollout, ledger: ledger.as_ref(), apps: apps.as_deref() })
    }

    fn say(&mut self, progress: String) {
        if progress != self.said {
            output::remark(&progress);
            self.said = progress;
        }
    }
}
