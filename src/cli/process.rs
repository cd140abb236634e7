//! The process that a command runs in.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};
use tokio::runtime::Builder;

pub fn block_on<T>(mut threads: Builder, work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = threads.enable_all().build().context("cannot start the async runtime")?;
    let result = runtime.block_on(work);
    // A blocked read of the terminal, or a credential plugin that hangs, must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// What the user typed to start this program: kubectl runs a plugin under the name `kubectl-echelon`.
pub fn program() -> &'static str {
    let path: OsString = std::env::args_os().next().unwrap_or_default();
    match Path::new(&path).file_stem() {
        Some(name) if name == "kubectl-echelon" => "kubectl echelon",
        _ => "echelon",
    }
}
