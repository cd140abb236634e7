//! The answers that a shell asks for at each Tab.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Command, FromArgMatches};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};

use crate::cli::client::{Connection, Selection};
use crate::cli::process::block_on;

/// The shell sets it when it calls for completions.
pub const VARIABLE: &str = "ECHELON_COMPLETE";
/// A shell that hangs on Tab is worse than one that offers nothing.
const PATIENCE: Duration = Duration::from_secs(3);

/// Builds the whole command line. clap passes nothing to the function that lists an argument's
/// candidates, and that function has to parse the unfinished line.
static COMMAND_LINE: OnceLock<fn() -> Command> = OnceLock::new();

/// If it was a shell that started this process, answers it and exits.
pub fn answer_the_shell(command_line: fn() -> Command) {
    COMMAND_LINE.get_or_init(|| command_line);
    CompleteEnv::with_factory(command_line).var(VARIABLE).complete();
}

pub fn rollout_names() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let list = async {
            let session = typed_so_far()?.open().await?;
            Selection::default().list(&session).await
        };
        let rollouts = block_on(tokio::runtime::Builder::new_current_thread(), async {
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
    let command_line = COMMAND_LINE.get().context("no shell has asked for completions")?;
    let matches = command_line().ignore_errors(true).try_get_matches_from(line)?;
    Ok(Connection::from_arg_matches(&matches)?)
}
