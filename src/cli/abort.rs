//! `echelon abort`

use std::process::ExitCode;

use anyhow::Result;

use super::connect::Connection;
use super::request::{self, Flags, Request};
use super::rollout::{self, Name};
use super::{clusters, output, wording};
use crate::api::request::Verb;

/// End the run where it is, with no rollback
#[derive(clap::Args)]
#[command(after_help = super::examples(&[
    ("Let this release go no further", "abort web --reason 'wrong image'"),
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
    let run = match rollout.run_under_way() {
        Err(_) if rollout.status.next_run.is_some() => "the next run".to_owned(),
        run => wording::run(run?),
    };
    let mut intent = output::page();
    intent.text(format!(
        "This aborts {run} of {}. Syncs in flight finish, nothing is rolled back, and only `echelon retry` starts another run.",
        rollout.name,
    ));
    let request = Request::new(Verb::Abort, &rollout, None);
    let accepted = request::make(&session, &rollout, request, intent, &args.flags).await?;
    let mut page = output::page();
    clusters::describe(&session, &accepted.rollout, &mut page).await;
    output::print(&page)?;
    Ok(ExitCode::SUCCESS)
}
