//! `echelon validate`: everything that is wrong with manifests, without a cluster.

mod report;
mod rules;
#[cfg(test)]
mod tests;
mod together;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use self::report::draw;
pub use self::report::examine;
use crate::cli::args::examples;
use crate::cli::files::{Catalog, Finding};
use crate::cli::output;

/// Check manifests, without a cluster
///
/// Applies the rules of the API server and the controller, and warns about what is legal but
/// probably a mistake. Give it the ApplicationSet, the RolloutPolicy, other rollouts and their
/// RolloutBudgets too, and it checks how they fit together.
/// Other kinds are skipped. Exits with 1 if there is an error; warnings and notes do not count.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Check a folder of manifests", "validate deploy/*.yaml"),
    ("Check what is on standard input", "validate -"),
]))]
pub struct Args {
    /// YAML or JSON files; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    format: output::FormatFlag,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (catalog, unreadable) = Catalog::read(&args.files);
    let report = examine(&catalog, unreadable.into_iter().map(Finding::from).collect());
    args.format.show(&report, draw)?;
    Ok(if report.valid { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
