//! `echelon abort`

use std::process::ExitCode;

use anyhow::Result;

use super::clusters;
use super::flags::RequestFlags;
use super::request::{self, Request};
use crate::api::request::Verb;
use crate::cli::args::{RolloutName, examples};
use crate::cli::client::Connection;
use crate::cli::output;
use crate::view::wording;

/// End the run where it is, with no rollback
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Let this release go no further", "abort web --reason 'wrong image'"),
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
    let is_asked_for = [Verb::Retry, Verb::Expedite].into_iter().any(|verb| rollout.unanswered(verb).is_some());
    let run = match rollout.run_under_way() {
        Err(_) if is_asked_for || rollout.status.next_run.is_some() => "the next run".to_owned(),
        run => wording::run(run?),
    };
    let mut intent = output::page();
    intent.text(format!(
        "This aborts {run} of {}. Syncs in flight finish, nothing is rolled back, and no commit starts a run until {}.",
        rollout.name,
        request::suggestion(&session, &rollout, "retry", &[]),
    ));
    let request = Request::new(Verb::Abort, &rollout, "");
    let accepted = request::make(&session, &rollout, request, intent, &args.flags).await?;
    let mut page = output::page();
    clusters::describe(&session, &accepted.rollout, &mut page).await;
    output::print(&page)?;
    Ok(ExitCode::SUCCESS)
}
