//! What `scripts/playground` runs: the fleet of `docs/tutorial.md`, for a person to install echelon on.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use testbed::missing_programs;
use testbed::playground::Playground;

/// Starts a fleet with Argo CD and without echelon, and keeps it up until Ctrl-C.
#[derive(Parser)]
struct Args {
    /// Where to write the shell variables that lead to the fleet.
    env_file: PathBuf,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let missing = missing_programs();
    ensure!(missing.is_empty(), "PATH lacks {}: run scripts/playground", missing.join(", "));

    println!("Starting Kubernetes, Argo CD and five clusters on loopback.");
    let mut playground = Playground::start(std::env::current_exe()?.with_file_name("echelon")).await?;
    std::fs::write(&args.env_file, playground.shell_variables()?)?;
    println!("Ready. Ctrl-C removes it all. In another terminal:\n\n  source {}", args.env_file.display());
    tokio::select! {
        () = playground.tend() => {}
        interrupt = tokio::signal::ctrl_c() => interrupt?,
    }
    Ok(std::fs::remove_file(&args.env_file)?)
}
