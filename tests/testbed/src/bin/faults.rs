//! What `scripts/faults` runs.

use anyhow::{Result, ensure};
use clap::Parser;
use testbed::{faults, missing_programs};

/// Injects faults into real releases, and judges what the clusters ran. See docs/contributing/testing.md.
#[derive(Parser)]
#[command(bin_name = "scripts/faults")]
struct Args {
    #[command(flatten)]
    options: faults::Options,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let missing = missing_programs().join(", ");
    ensure!(missing.is_empty(), "PATH lacks {missing}: run scripts/faults");
    let binary = std::env::current_exe()?.with_file_name("echelon");
    print!("{}", faults::run(&binary, &args.options).await?);
    Ok(())
}
