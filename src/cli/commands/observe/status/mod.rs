//! `echelon status`: one rollout in one screen, or a list of many.

mod cells;
mod list;
mod picture;
mod stages;
#[cfg(test)]
mod tests;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use chrono::Utc;

use crate::cli::args::{completion, examples};
use crate::cli::client::{Connection, Selection, fleet, object_name, rollouts};
use crate::cli::output::{self, Format, FormatFlag};
use crate::view::{List, Report};

/// Show where a rollout stands and what it waits for, or list rollouts
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Watch a release cross the fleet", "status web --watch"),
    ("List every rollout, those that need a person first", "status -A"),
]))]
pub struct Args {
    /// The rollout [default: list them]
    #[arg(value_parser = object_name, add = completion::rollout_names())]
    name: Option<String>,
    /// Keep the picture up to date, until Ctrl-C
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    format: FormatFlag,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let (session, format) = (connection.open().await?, args.format);
    match &args.name {
        Some(name) if args.watch => watch::one(&session, name, format.output).await?,
        None if args.watch => watch::many(&session, &args.selection, format.output).await?,
        Some(name) => {
            let rollout = rollouts::get(&session, name).await?;
            let run_apps = fleet::run_apps(&session, &rollout).await;
            let report = Report::new(&rollout, &run_apps, &session.invocation);
            format.show(&report, |report, page| {
                picture::draw(report, Utc::now(), picture::Detail::FULL, page);
            })?;
        }
        None => {
            let rollouts = args.selection.list(&session).await?;
            if rollouts.is_empty() && format.output == Format::Text {
                output::remark(format!("No rollouts {}.", args.selection.describe(&session)));
            }
            let list = List::new(&rollouts, &session.invocation);
            format.show(&list, |list, page| {
                list::draw(list, args.selection.all_namespaces, Utc::now(), page);
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
