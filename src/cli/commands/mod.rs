//! The commands, most of them in four families by what they need and what they may change.

mod act;
mod completions;
mod manifests;
mod notify;
mod observe;
mod preview;
mod ui;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use self::act::{abort, approve, expedite, pause, promote, retry, rollback, skip, undo};
#[cfg(any(test, fuzzing))]
pub use self::manifests::import::round_trip as import_round_trip;
pub use self::manifests::validate::examine;
use self::manifests::{import, validate};
use self::observe::{detach, history, status, wait};
use self::preview::{plan, simulate};
#[cfg(any(test, fuzzing))]
pub use self::ui::input as ui_input;
use crate::cli::args::examples;
use crate::cli::client::Connection;
use crate::cli::output;

#[derive(Subcommand)]
pub enum Command {
    Simulate(simulate::Args),
    Plan(plan::Args),
    Status(status::Args),
    Ui(ui::Args),
    Wait(wait::Args),
    History(history::Args),
    Approve(approve::Args),
    Promote(promote::Args),
    /// Start no more syncs or in-cluster steps, until `resume`
    #[command(after_help = examples(&[
        ("Hold one release", "pause web --reason 'errors in eu-west-1'"),
        ("Hold a team's releases during an incident", "pause -l team=shop --reason 'incident'"),
        ("Of several runs, hold only run 7", "pause web --run 7 --only"),
        ("Hold everything", "pause --all -A"),
    ]))]
    Pause(pause::PauseArgs),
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
    Skip(skip::SkipArgs),
    Unskip(skip::UnskipArgs),
    Detach(detach::Args),
    Notify(notify::Args),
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

impl Command {
    pub async fn run(self, connection: &Connection) -> Result<ExitCode> {
        match self {
            Self::Simulate(args) => simulate::run(&args),
            Self::Plan(args) => plan::run(args, connection).await,
            Self::Status(args) => status::run(args, connection).await,
            Self::Ui(args) => ui::run(args, connection).await,
            Self::Wait(args) => wait::run(args, connection).await,
            Self::History(args) => history::run(args, connection).await,
            Self::Approve(args) => approve::run(args, connection).await,
            Self::Abort(args) => abort::run(args, connection).await,
            Self::Retry(args) => retry::run(args, connection).await,
            Self::Rollback(args) => rollback::run(args, connection).await,
            Self::Undo(args) => undo::run(args, connection).await,
            Self::Expedite(args) => expedite::run(args, connection).await,
            Self::Promote(args) => promote::run(args, connection).await,
            Self::Skip(args) => skip::skip(args, connection).await,
            Self::Unskip(args) => skip::unskip(args, connection).await,
            Self::Detach(args) => detach::run(args, connection).await,
            Self::Pause(args) => pause::pause(args, connection).await,
            Self::Resume(args) => pause::resume(args, connection).await,
            Self::Notify(args) => notify::run(args, connection).await,
            Self::Validate(args) => validate::run(&args),
            Self::Import(args) => import::run(&args),
            Self::Completions(args) => completions::run(&args),
            Self::Controller(options) => Ok(crate::controller::run(options, connection.config().await?).await),
            Self::Crd => output::verbatim(&crate::api::crd::yaml()).map(|()| ExitCode::SUCCESS),
        }
    }
}
