//! `echelon status`: one rollout in one screen, or a list of many.

mod cells;
mod list;
mod picture;
mod report;
mod stages;
#[cfg(test)]
mod tests;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use chrono::Utc;

use self::list::List;
use self::report::Report;
use super::clusters::Ledger;
use super::completions;
use super::connect::{Connection, object_name};
use super::output::{self, Format, FormatFlag};
use super::rollout::{self, Selection};

/// Show where a rollout stands and what it waits for, or list rollouts
#[derive(clap::Args)]
#[command(after_help = super::examples(&[
    ("Watch a release cross the fleet", "status web --watch"),
    ("List every rollout, those that need a person first", "status -A"),
]))]
pub struct Args {
    /// The rollout [default: list them]
    #[arg(value_parser = object_name, add = completions::rollout_names())]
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
            let rollout = rollout::get(&session, name).await?;
            let ledger = Ledger::load(&session, &rollout).await;
            let report = Report::new(&rollout, &ledger, &session.prompt);
            format.show(&report, |report, page| {
                picture::draw(report, Utc::now(), picture::Detail::FULL, page);
            })?;
        }
        None => {
            let rollouts = args.selection.list(&session).await?;
            if rollouts.is_empty() && format.output == Format::Text {
                output::remark(format!("No rollouts {}.", args.selection.describe(&session)));
            }
            let list = List::new(&rollouts, &session.prompt);
            format.show(&list, |list, page| {
                list.draw(args.selection.all_namespaces, Utc::now(), page);
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
