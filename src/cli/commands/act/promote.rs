//! `echelon promote`

use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::choice;
use super::flags::RequestFlags;
use super::request::{self, Draft, Request};
use crate::api::request::{Promotion, Verb};
use crate::cli::args::{RolloutName, completion, examples};
use crate::cli::client::Connection;
use crate::cli::output;
use crate::view::{Rollout, wording};

/// End a stage's bake, stepHold and timed pauses now, for this run. Its health and checks still count
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("The canary has shown enough", "promote web --stage canary --reason 'the graphs are flat'"),
    ("Skip the in-cluster steps that remain too", "promote web --stage prod --full"),
]))]
pub struct Args {
    #[command(flatten)]
    rollout: RolloutName,
    /// The stage that is under way
    #[arg(long, value_name = "NAME", add = completion::stages())]
    stage: String,
    /// Also skip every in-cluster step that remains, with its analysis and its approval
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    flags: RequestFlags,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollout = args.flags.target(&session, &args.rollout.name).await?;
    let draft = draft(&rollout, args.flags.run, Promotion { stage: args.stage, full: args.full })?;
    request::make(&session, &rollout, draft, &args.flags).await?;
    Ok(ExitCode::SUCCESS)
}

pub fn draft(rollout: &Rollout, run: Option<u32>, promotion: Promotion) -> Result<Draft> {
    let (lane, stage) = (choice::to_promote(rollout, run, &promotion.stage)?, &promotion.stage);
    if !lane.is_under_way() && rollout.status.earlier_runs.is_empty() {
        rollout.run_under_way()?;
    }
    rollout.require_stage(stage)?;
    let (run, open) = (wording::run(lane.run), lane.open_stage().filter(|_| lane.is_under_way()));
    let whose =
        if rollout.status.earlier_runs.is_empty() { String::new() } else { format!(" in run {}", lane.number()) };
    ensure!(
        open.is_some_and(|open| open.name == *stage),
        "stage {stage} is not under way{whose}, so it has no bake to end{}",
        open.map(|open| format!("; stage {} is", open.name)).unwrap_or_default()
    );
    let mut intent = output::page();
    let steps = match promotion.full {
        true => ", and skips every in-cluster step that remains, with its analysis and its approval",
        false => ", and the holds and timed pauses of any in-cluster steps",
    };
    intent.text(format!(
        "This ends the bake of stage {stage} for {run} of {}{steps}. Its health and checks still count.",
        rollout.name
    ));
    Ok(Draft { request: Request::for_run(Verb::Promote, lane.number(), promotion), intent })
}
