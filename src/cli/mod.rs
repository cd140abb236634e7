//! The command line: one module for each command, and what they share.

mod abort;
mod approve;
mod clusters;
mod completions;
mod connect;
mod detach;
mod exit;
mod expedite;
mod files;
#[cfg(test)]
mod fixtures;
mod fleet;
mod follow;
mod history;
mod import;
mod output;
mod pause;
mod plan;
mod prompt;
mod proposal;
mod request;
mod retry;
mod rollback;
mod rollout;
mod simulate;
mod status;
mod undo;
mod validate;
mod wait;
mod wording;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::runtime::Builder;

use self::connect::Connection;
#[cfg(any(test, fuzzing))]
pub use self::import::round_trip as import_round_trip;
use self::pause::Switch;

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

#[derive(Subcommand)]
enum Command {
    Simulate(simulate::Args),
    Plan(plan::Args),
    Status(status::Args),
    Wait(wait::Args),
    History(history::Args),
    Approve(approve::Args),
    /// Start no more syncs or in-cluster steps, until `resume`
    #[command(after_help = examples(&[
        ("Hold one release", "pause web --reason 'errors in eu-west-1'"),
        ("Hold a team's releases during an incident", "pause -l team=shop --reason 'incident'"),
        ("Hold everything", "pause --all -A"),
    ]))]
    Pause(pause::Args),
    /// Lift a pause
    #[command(after_help = examples(&[
        ("Go on with one release", "resume web"),
        ("Go on with all of the namespace", "resume --all"),
    ]))]
    Resume(pause::Args),
    Abort(abort::Args),
    Retry(retry::Args),
    Rollback(rollback::Args),
    Undo(undo::Args),
    Expedite(expedite::Args),
    Detach(detach::Args),
    Validate(validate::Args),
    Import(import::Args),
    Completions(completions::Args),
    /// Run the controller
    #[command(after_help = examples(&[("Run it against the current context", "controller --listen 127.0.0.1:8080")]))]
    Controller(crate::controller::Options),
    /// Print the CustomResourceDefinitions
    #[command(after_help = examples(&[("Install them", "crd | kubectl apply --server-side -f -")]))]
    Crd,
}

impl Cli {
    async fn run(self) -> Result<ExitCode> {
        let Self { command, connection } = self;
        match command {
            Command::Simulate(args) => simulate::run(&args),
            Command::Plan(args) => plan::run(args, &connection).await,
            Command::Status(args) => status::run(args, &connection).await,
            Command::Wait(args) => wait::run(args, &connection).await,
            Command::History(args) => history::run(args, &connection).await,
            Command::Approve(args) => approve::run(args, &connection).await,
            Command::Abort(args) => abort::run(args, &connection).await,
            Command::Retry(args) => retry::run(args, &connection).await,
            Command::Rollback(args) => rollback::run(args, &connection).await,
            Command::Undo(args) => undo::run(args, &connection).await,
            Command::Expedite(args) => expedite::run(args, &connection).await,
            Command::Detach(args) => detach::run(args, &connection).await,
            Command::Pause(args) => pause::run(Switch::Pause, args, &connection).await,
            Command::Resume(args) => pause::run(Switch::Resume, args, &connection).await,
            Command::Validate(args) => validate::run(&args),
            Command::Import(args) => import::run(&args),
            Command::Completions(args) => completions::run(&args),
            Command::Controller(options) => Ok(crate::controller::run(options, connection.config().await?).await),
            Command::Crd => output::verbatim(&crate::api::crd::yaml()).map(|()| ExitCode::SUCCESS),
        }
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    // It fails only if a provider is installed already, which serves as well.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small and easy to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    completions::answer_the_shell();
    let matches = Cli::command().bin_name(program()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // The controller's tasks are short, and passing them between threads would cost more than they do.
    let threads = match cli.command {
        Command::Controller(_) => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    block_on(threads, cli.run()).unwrap_or_else(|error| {
        output::error(&format!("{error:#}"));
        exit::code_of(&error)
    })
}

fn block_on<T>(mut threads: Builder, work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = threads.enable_all().build().context("cannot start the async runtime")?;
    let result = runtime.block_on(work);
    // A blocked read of the terminal, or a credential plugin that hangs, must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// What the user typed to start this program: kubectl runs a plugin under the name `kubectl-echelon`.
fn program() -> &'static str {
    let path: OsString = std::env::args_os().next().unwrap_or_default();
    match Path::new(&path).file_stem() {
        Some(name) if name == "kubectl-echelon" => "kubectl echelon",
        _ => "echelon",
    }
}

/// The end of a command's help, from pairs of a purpose and the arguments that serve it.
fn examples(pairs: &[(&str, &str)]) -> String {
    let each = pairs.iter().map(|(purpose, arguments)| format!("  # {purpose}\n  {} {arguments}", program()));
    format!("Examples:\n{}", each.collect::<Vec<_>>().join("\n\n"))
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
