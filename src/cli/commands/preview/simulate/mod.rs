//! `echelon simulate`: a release on a virtual clock, with no cluster.

mod draw;
mod fleet;
mod report;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use anyhow::Result;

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
]))]
pub struct Args {
    #[command(flatten)]
    manifests: Manifests,
    #[command(flatten)]
    flags: FleetFlags,
    #[command(flatten)]
    format: FormatFlag,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let report = report(&args.manifests.read()?, &args.flags, chrono::Utc::now())?;
    args.format.show(&report, draw::page)?;
    Ok(ExitCode::SUCCESS)
}
