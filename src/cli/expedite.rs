//! `echelon expedite`

use std::process::ExitCode;

use anyhow::Result;

use super::connect::Connection;
use super::request::{self, Flags, Request};
use super::rollout::{self, Name};
use super::{output, wording};
use crate::api::request::Verb;

/// Start a run that skips bakes and echelon's windows, for an urgent fix
#[derive(clap::Args)]
#[command(
    mut_arg("reason", |reason| reason.required(true)),
    after_help = super::examples(&[
        ("Ship a fix during a freeze", "expedite web --reason 'checkout is down'"),
    ])
)]
pub struct Args {
    #[command(flatten)]
    rollout: Name,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollout = rollout::get(&session, &args.rollout.name).await?;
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
