//! `echelon completions`

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap_complete::env::Shells;

use crate::cli::args::completion::VARIABLE;
use crate::cli::args::examples;
use crate::cli::output;

/// Print the script that completes commands, flags, and the names of rollouts, stages and clusters
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Turn it on for bash", "completions bash > ~/.local/share/bash-completion/completions/echelon"),
    ("Turn it on for fish", "completions fish > ~/.config/fish/completions/echelon.fish"),
]))]
pub struct Args {
    #[arg(value_parser = ["bash", "zsh", "fish", "elvish", "powershell"])]
    shell: String,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let shells = Shells::builtins();
    let shell = shells.completer(&args.shell).context("no such shell")?;
    let mut script = Vec::new();
    shell.write_registration(VARIABLE, "echelon", "echelon", "echelon", &mut script)?;
    output::verbatim(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
