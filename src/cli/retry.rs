//! `echelon retry`

use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::connect::Connection;
use super::request::{self, Flags, Request};
use super::rollout::{self, Name};
use super::{clusters, output, wording};
use crate::api::request::Verb;

/// Start a run on the newest release, after a failure, an abort or a rollback
#[derive(clap::Args)]
#[command(after_help = super::examples(&[
    ("Try again, now that the cause is gone", "retry web --reason 'the registry is back'"),
]))]
pub struct Args {
    #[command(flatten)]
    rollout: Name,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollout = rollout::get(&session, &args.rollout.name).await?;
    let (name, run) = (&rollout.name, rollout.latest_run()?);
    ensure!(
        run.outcome.is_some(),
        "{name} has nothing to retry: run {} is under way, and `echelon abort {name}` would end it",
        run.number
    );
    let mut intent = output::page();
    intent.text(format!(
        "This starts a run of {name} on the newest release, and syncs again the clusters that failed. After {}:",
        wording::run(run)
    ));
    clusters::describe(&session, &rollout, &mut intent).await;
    let request = Request::new(Verb::Retry, &rollout, None);
    request::make(&session, &rollout, request, intent, &args.flags).await?;
    Ok(ExitCode::SUCCESS)
}
