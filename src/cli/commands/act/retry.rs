//! `echelon retry`

use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::flags::RequestFlags;
use super::request::{self, Draft, Request};
use super::{clusters, reach};
use crate::api::request::Verb;
use crate::cli::args::{RolloutName, examples};
use crate::cli::client::{Connection, Session};
use crate::cli::output;
use crate::view::{Rollout, wording};

/// Start a run on the newest release, after a failure, an abort or a rollback
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Try again, now that the cause is gone", "retry web --reason 'the registry is back'"),
]))]
pub struct Args {
    #[command(flatten)]
    rollout: RolloutName,
    #[command(flatten)]
    flags: RequestFlags,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollout = args.flags.target(&session, &args.rollout.name).await?;
    request::make(&session, &rollout, draft(&session, &rollout).await?, &args.flags).await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn draft(session: &Session, rollout: &Rollout) -> Result<Draft> {
    let (name, run) = (&rollout.name, rollout.latest_run()?);
    let only = if rollout.status.earlier_runs.is_empty() { &[][..] } else { &["--only"] };
    ensure!(
        run.outcome.is_some(),
        "{name} has nothing to retry: run {} is under way, and {} would end it",
        run.number,
        request::suggestion(session, rollout, "abort", only),
    );
    let mut intent = output::page();
    intent.text(format!(
        "This starts a run of {name} on the newest release, and syncs again the clusters that failed. After {}:",
        wording::run(run)
    ));
    clusters::describe(session, rollout, &mut intent).await;
    if run.rollback.as_ref().is_some_and(|back| back.ended_at.is_none()) {
        intent.text("The rollback finishes first.");
    }
    reach::draw_the_rest(rollout, &mut intent);
    Ok(Draft { request: Request::new(Verb::Retry, rollout, ""), intent })
}
