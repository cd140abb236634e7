//! What `scripts/bench` runs.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use testbed::bench::Shape;
use testbed::missing_programs;

/// Measures echelon. docs/contributing/benchmark.md has the method.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Args {
    #[command(subcommand)]
    shape: Shape,
    /// The binary to measure. Default: the one beside this program
    #[arg(long, global = true)]
    echelon: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let missing = missing_programs().join(", ");
    ensure!(missing.is_empty(), "PATH lacks {missing}: run scripts/bench");
    let beside = std::env::current_exe()?.with_file_name("echelon");
    print!("{}", args.shape.measure(&args.echelon.unwrap_or(beside)).await?);
    Ok(())
}
