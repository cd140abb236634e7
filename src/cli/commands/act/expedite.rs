//! `echelon expedite`

use std::process::ExitCode;

use anyhow::Result;

use super::request::{self, Request, RequestFlags};
use crate::api::request::Verb;
use crate::cli::args::{RolloutName, examples};
use crate::cli::client::{Connection, rollouts};
use crate::cli::output;
use crate::view::wording;

/// Start a run that skips bakes and echelon's windows, for an urgent fix
#[derive(clap::Args)]
#[command(
    mut_arg("reason", |reason| reason.required(true)),
    after_help = examples(&[
        ("Ship a fix during a freeze", "expedite web --reason 'checkout is down'"),
    ])
)]
pub struct Args {
    #[command(flatten)]
    rollout: RolloutName,
    #[command(flatten)]
    flags: RequestFlags,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollout = rollouts::get(&session, &args.rollout.name).await?;
    let mut intent = output::page();
    intent.text(format!(
        "This starts a run of {} on the newest release that skips bakes and echelon's windows, a freeze included. Order, budgets, approvals, checks and the AppProject's windows still hold.",
        rollout.name,
    ));
    if let Ok(run) = rollout.run_under_way() {
        intent.text(format!("It takes the place of {}.", wording::run(run)));
    }
    let request = Request::new(Verb::Expedite, &rollout, None);
    request::make(&session, &rollout, request, intent, &args.flags).await?;
    Ok(ExitCode::SUCCESS)
}
