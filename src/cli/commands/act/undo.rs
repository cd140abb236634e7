//! `echelon undo`

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use super::flags::RequestFlags;
use super::names;
use super::request::{self, Draft, Request};
use crate::api::request::Undo;
use crate::api::status::{UndoState, UndoStatus};
use crate::cli::args::{RolloutName, completion, examples};
use crate::cli::client::{Connection, Session};
use crate::cli::exit::{Exit, ExitError};
use crate::cli::output::{self, Line, Page, Table, Tone};
use crate::view::Rollout;
use crate::view::wording::count;

/// Return one cluster's workloads to their previous revision, without Git or Argo CD
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("See what would change", "undo web --cluster eu-1 --dry-run"),
    ("Pull the emergency brake", "undo web --cluster eu-1 --reason 'checkout is down'"),
]))]
pub struct Args {
    #[command(flatten)]
    rollout: RolloutName,
    /// The cluster, by its name in Argo CD
    #[arg(long, value_name = "NAME", add = completion::clusters())]
    cluster: String,
    /// The workload's revision, from `kubectl rollout history` [default: the previous one]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..))]
    to_revision: Option<i64>,
    /// Only report what would change in the cluster
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    flags: RequestFlags,
}

pub async fn run(mut args: Args, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollout = args.flags.target(&session, &args.rollout.name).await?;
    let undo = Undo {
        cluster: args.cluster,
        revision: args.to_revision.filter(|revision| *revision != 0),
        dry_run: args.dry_run,
    };
    args.flags.yes |= undo.dry_run;
    let draft = draft(&session, &rollout, &undo).await?;
    let mut accepted = request::make(&session, &rollout, draft, &args.flags).await?;

    let undos = accepted.until("the undo", |it| ended(it, &undo)).await?;
    let mut page = output::page();
    draw(&undos, &mut page);
    output::print(&page)?;
    match undos.iter().filter(|it| it.state == UndoState::Failed).count() {
        0 => Ok(ExitCode::SUCCESS),
        failed => {
            let problem = format!("{} in {} cannot be undone", count(failed, "workload"), undo.cluster);
            bail!(ExitError(Exit::Failed, problem))
        }
    }
}

pub async fn draft(session: &Session, rollout: &Rollout, undo: &Undo) -> Result<Draft> {
    rollout.latest_run()?;
    names::require_cluster(session, rollout, &undo.cluster).await?;
    let mut intent = output::page();
    intent.text(intention(&rollout.name, undo));
    Ok(Draft { request: Request::undo(rollout, undo), intent })
}

fn intention(name: &str, undo: &Undo) -> String {
    let cluster = &undo.cluster;
    let target = match undo.revision {
        Some(revision) => format!("revision {revision}"),
        None => "their previous revision".to_owned(),
    };
    match undo.dry_run {
        true => format!("This reads what returning the workloads of {name} in {cluster} to {target} would change."),
        false => format!(
            "This returns the workloads of {name} in {cluster} to {target}. echelon then leaves {cluster} alone until the next run."
        ),
    }
}

/// The undos of this request, once each has ended.
fn ended(rollout: &Rollout, request: &Undo) -> Result<Option<Vec<UndoStatus>>> {
    let mut undos = rollout.status.undos.clone();
    undos.retain(|it| it.cluster == request.cluster);
    // A dry run of what has been undone already adds nothing, and is answered by that undo.
    if undos.iter().any(|it| it.dry_run == request.dry_run) {
        undos.retain(|it| it.dry_run == request.dry_run);
    }
    ensure!(!undos.is_empty(), "the status no longer holds the undo: a new run or another undo has replaced it");
    Ok((!undos.iter().any(UndoStatus::is_under_way)).then_some(undos))
}

fn draw(undos: &[UndoStatus], page: &mut Page) {
    let mut table = Table::new(&[]).indented(2);
    for undo in undos {
        let mark = match undo.state {
            UndoState::Failed => Line::toned(Tone::Bad, "✗ "),
            _ => Line::toned(Tone::Good, "✓ "),
        };
        let object = if undo.object.is_empty() { &undo.app } else { &undo.object };
        table.row([mark.and(&undo.cluster), object.into(), (&undo.message).into()]);
    }
    page.table(table);
}
