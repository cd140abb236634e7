//! `echelon simulate`: a release on a virtual clock, with no cluster.

mod busy;
mod draw;
mod fleet;
mod report;
#[cfg(test)]
mod tests;
pub(super) mod together;

use std::process::ExitCode;

use anyhow::{Result, bail};
use chrono::TimeDelta;

pub use self::fleet::FleetFlags;
pub(super) use self::report::copy;
use self::report::report;
use super::proposal::{Manifests, Subject};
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
    ("Play several rollouts together, under their budget", "simulate -f add-ons.yaml -f budget.yaml"),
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
    let (subject, flags, now) = (args.manifests.read()?, &args.flags, chrono::Utc::now());
    match (&subject, args.commit_every) {
        (Subject::One(proposal), Some(every)) => {
            args.format.show(&busy::report(proposal, flags, every, now)?, busy::draw)?
        }
        (Subject::One(proposal), None) => args.format.show(&report(proposal, flags, now)?, draw::page)?,
        (Subject::Several(_), Some(_)) => bail!("--commit-every plays one rollout by itself: name one"),
        (Subject::Several(ensemble), None) => {
            args.format.show(&together::report(ensemble, flags, now)?, together::page)?
        }
    }
    Ok(ExitCode::SUCCESS)
}
