//! The command line. Each module imports only those that come after it here.
//!
//! | Module | Job |
//! |---|---|
//! | `commands` | One file or folder for each command |
//! | `args` | The arguments that commands share, their help, and their completion in a shell |
//! | `client` | Reads, watches and annotates rollouts on the API server |
//! | `files` | Reads manifests |
//! | `output` | Everything that is printed |
//! | `exit`, `process` | Exit codes, the program's name and the async runtime |
//!
//! What a rollout's status means is worked out in [`crate::view`].

mod args;
mod client;
mod commands;
mod exit;
mod files;
#[cfg(test)]
mod fixtures;
#[cfg(test)]
mod manual;
mod output;
mod process;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use tokio::runtime::Builder;

use self::args::{completion, examples};
use self::client::Connection;
use self::commands::Command;
#[cfg(any(test, fuzzing))]
pub use self::commands::{import_round_trip, ui_input};
#[cfg(any(test, fuzzing))]
pub use self::files::Catalog;
use self::process::{block_on, program};

/// Carries a release across a fleet of Kubernetes clusters in stages, through Argo CD.
#[derive(Parser)]
#[command(
    name = "echelon",
    version,
    max_term_width = 100,
    after_help = examples(&[
        ("Watch a release cross the fleet", "status web --watch"),
        ("Stop it where it is", "pause web --reason 'errors in eu-west-1'"),
    ])
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    // It fails only if a provider is installed already, which serves as well.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small and easy to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    completion::answer_the_shell(Cli::command);
    let matches = Cli::command().bin_name(program()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // The controller's tasks are short, and passing them between threads would cost more than they do.
    let threads = match cli.command {
        Command::Controller(_) => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    block_on(threads, cli.command.run(&cli.connection)).unwrap_or_else(|error| {
        output::error(&format!("{error:#}"));
        exit::code_of(&error)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn every_command_has_an_example_of_itself() {
        for command in Cli::command().get_subcommands() {
            let help = command.get_after_help().map(ToString::to_string);
            let call = format!("echelon {}", command.get_name());
            assert!(help.is_some_and(|help| help.contains(&call)), "{call}");
        }
    }
}
