//! `echelon simulate`: a release on a virtual clock, with no cluster.

mod busy;
mod draw;
mod fleet;
mod report;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use anyhow::Result;
use chrono::TimeDelta;

use self::fleet::FleetFlags;
use self::report::report;
use super::proposal::Manifests;
use crate::cli::args::examples;
use crate::cli::output::FormatFlag;

/// Play a release on a virtual clock, with no cluster
///
/// The controller's own planner runs against a model of Argo CD. Pods take 30s to become ready,
/// checks pass, and people approve at once.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Watch a release cross 12 made-up clusters", "simulate -f rollout.yaml"),
    ("See what a failure would do", "simulate -f rollout.yaml --clusters 8 --fail cluster-3"),
    ("Use your own fleet, with one cluster drained", "simulate -f rollout.yaml --fleet fleet.yaml --drain prod-eu-1"),
    ("Choose an onNewRelease for a busy branch", "simulate -f rollout.yaml --commit-every 20m"),
]))]
pub struct Args {
    #[command(flatten)]
    manifests: Manifests,
    #[command(flatten)]
    flags: FleetFlags,
    /// Play a branch that gets a commit this often, and compare the three values of onNewRelease
    #[arg(long, value_name = "DURATION", value_parser = busy::interval, conflicts_with_all = ["fail", "drain"])]
    commit_every: Option<TimeDelta>,
    #[command(flatten)]
    format: FormatFlag,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (proposal, now) = (args.manifests.read()?, chrono::Utc::now());
    match args.commit_every {
        Some(every) => args.format.show(&busy::report(&proposal, &args.flags, every, now)?, busy::draw)?,
        None => args.format.show(&report(&proposal, &args.flags, now)?, draw::page)?,
    }
    Ok(ExitCode::SUCCESS)
}
