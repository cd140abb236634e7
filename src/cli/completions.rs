//! `echelon completions`, and the answers that the shell then asks for at each Tab.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches};
use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};

use super::connect::Connection;
use super::rollout::Selection;
use super::{Cli, output};

/// The shell sets it when it calls for completions.
const VARIABLE: &str = "ECHELON_COMPLETE";
/// A shell that hangs on Tab is worse than one that offers nothing.
const PATIENCE: Duration = Duration::from_secs(3);

/// Print the script that completes commands, flags and rollout names in a shell
#[derive(clap::Args)]
#[command(after_help = super::examples(&[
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

/// If it was a shell that started this process, answers it and exits.
pub fn answer_the_shell() {
    CompleteEnv::with_factory(Cli::command).var(VARIABLE).complete();
}

pub fn rollout_names() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let list = async {
            let session = typed_so_far()?.open().await?;
            Selection::default().list(&session).await
        };
        let rollouts = super::block_on(tokio::runtime::Builder::new_current_thread(), async {
            tokio::time::timeout(PATIENCE, list).await?
        });
        let rollouts = rollouts.unwrap_or_default().into_iter();
        let candidates = rollouts.map(|rollout| {
            let phase = rollout.phase_name();
            CompletionCandidate::new(rollout.name).help(Some(phase.into()))
        });
        candidates.collect::<Vec<_>>()
    })
}

/// The shell passes the unfinished line after `--`. Its `-n` and `--context` say where to look.
fn typed_so_far() -> Result<Connection> {
    let line = std::env::args_os().skip_while(|word| word != "--").skip(1);
    let line = line.filter(|word| !word.is_empty());
    let matches = Cli::command().ignore_errors(true).try_get_matches_from(line)?;
    Ok(Connection::from_arg_matches(&matches)?)
}
