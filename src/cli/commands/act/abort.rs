//! `echelon abort`

use std::process::ExitCode;

use anyhow::Result;

use super::clusters;
use super::flags::RequestFlags;
use super::reach::{self, Reach};
use super::request::{self, Draft, Request};
use crate::api::request::Verb;
use crate::cli::args::{RolloutName, examples};
use crate::cli::client::{Connection, Session};
use crate::cli::output;
use crate::view::{Rollout, wording};

/// End the runs under way where they are, with no rollback
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Let this release go no further", "abort web --reason 'wrong image'"),
    ("Of several runs, let those before run 7 go on", "abort web --run 7 --only"),
]))]
pub struct Args {
    #[command(flatten)]
    rollout: RolloutName,
    /// Only the run that --run names, and the runs after it, which hold its commits
    #[arg(long, requires = "run")]
    only: bool,
    #[command(flatten)]
    flags: RequestFlags,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollout = args.flags.target(&session, &args.rollout.name).await?;
    let only = args.flags.run.filter(|_| args.only);
    let accepted = request::make(&session, &rollout, draft(&session, &rollout, only)?, &args.flags).await?;
    let mut page = output::page();
    clusters::describe(&session, &accepted.rollout, &mut page).await;
    reach::draw_the_rest(&accepted.rollout, &mut page);
    output::print(&page)?;
    Ok(ExitCode::SUCCESS)
}

pub fn draft(session: &Session, rollout: &Rollout, only: Option<u32>) -> Result<Draft> {
    let mut intent = output::page();
    intent.text(intention(rollout, only, &request::suggestion(session, rollout, "retry", &[]))?);
    let request = Request::for_run(Verb::Abort, only.unwrap_or(rollout.run_number()), reach::argument(only));
    Ok(Draft { request, intent })
}

/// Refuses an abort that has nothing to end.
fn intention(rollout: &Rollout, only: Option<u32>, retry: &str) -> Result<String> {
    rollout.readable_status()?;
    let is_asked_for = [Verb::Retry, Verb::Expedite].into_iter().any(|verb| rollout.unanswered(verb).is_some());
    let reach = Reach::of(rollout, only);
    let runs = match (reach.ends.as_slice(), only) {
        ([], _) if is_asked_for || rollout.status.next_run.is_some() => "the next run".to_owned(),
        ([], Some(run)) => wording::run(reach::require_under_way(rollout, run)?),
        ([], None) => wording::run(rollout.run_under_way()?),
        (runs, _) => wording::runs(runs),
    };
    Ok(format!(
        "This aborts {runs} of {}. Syncs in flight finish, nothing is rolled back, and no commit starts a run until {retry}.{}",
        rollout.name,
        reach.who_goes_on(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::fixtures::pipeline;

    #[test]
    fn it_says_which_runs_end_and_which_go_on() {
        let three = pipeline(&[(8, "canary", "Bake"), (7, "staging", "Bake"), (5, "prod", "Bake")]);
        let failed = pipeline(&[(7, "canary", "Failed"), (5, "prod", "Bake")]);
        let cases = [
            (&three, None, "This aborts runs 5 (5f2a1bc), 7 (7f2a1bc) and 8 (8f2a1bc) of web.", "until RETRY."),
            (&three, Some(7), "This aborts runs 7 (7f2a1bc) and 8 (8f2a1bc) of web.", "Run 5 (5f2a1bc) goes on."),
            (&three, Some(8), "This aborts run 8 (8f2a1bc) of web.", "Runs 5 (5f2a1bc) and 7 (7f2a1bc) go on."),
            (&failed, None, "This aborts run 5 (5f2a1bc) of web.", "until RETRY."),
            (&failed, Some(7), "run 7 of web has ended", "under way: run 5 (5f2a1bc)"),
        ];
        for (rollout, only, start, end) in cases {
            let text = intention(rollout, only, "RETRY").unwrap_or_else(|error| error.to_string());
            assert!(text.starts_with(start) && text.ends_with(end), "{text}");
        }
    }
}
