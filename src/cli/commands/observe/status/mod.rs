//! `echelon status`: one rollout in one screen, or a list of many.

mod awaited;
mod cells;
mod list;
mod picture;
mod stages;
#[cfg(test)]
mod tests;
mod watch;
mod wide;
mod workloads;

use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use chrono::Utc;

use crate::cli::args::{completion, examples};
use crate::cli::client::{Connection, Selection, Session, fleet, object_name, rollouts};
use crate::cli::output::{self, Format, FormatFlag};
use crate::view::{List, Report, Rollout, RunApps};

/// Show where a rollout stands and what it waits for, or list rollouts
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Watch a release cross the fleet", "status web --watch"),
    ("See what each cluster runs, and since when", "status web -o wide"),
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
    /// The form of the output. The wide ones add each cluster's revisions, from its Applications
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Output,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Output {
    #[default]
    Text,
    Json,
    Wide,
    WideJson,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let is_wide = matches!(args.output, Output::Wide | Output::WideJson);
    let is_json = matches!(args.output, Output::Json | Output::WideJson);
    let format = FormatFlag { output: if is_json { Format::Json } else { Format::Text } };
    ensure!(
        !is_wide || (args.name.is_some() && !args.watch),
        "-o wide reads every Application of one rollout: name the rollout, and leave out --watch"
    );
    let session = connection.open().await?;
    match &args.name {
        Some(name) if args.watch => watch::one(&session, name, format.output).await?,
        None if args.watch => watch::many(&session, &args.selection, format.output).await?,
        Some(name) if is_wide => format.show(&wide_report(&session, name).await?, |report, page| {
            picture::draw(report, Utc::now(), picture::Detail::FULL, page);
            wide::draw(&report.clusters, Utc::now(), page);
        })?,
        Some(name) => {
            let (report, ..) = report(&session, name).await?;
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

/// With what it was made from.
async fn report(session: &Session, name: &str) -> Result<(Report, Rollout, Result<RunApps>)> {
    let rollout = rollouts::get(session, name).await?;
    let run_apps = fleet::run_apps(session, &rollout).await;
    let mut report = Report::new(&rollout, &run_apps, &session.invocation);
    report.waits_for = awaited::read(session, &rollout).await;
    Ok((report, rollout, run_apps))
}

async fn wide_report(session: &Session, name: &str) -> Result<Report> {
    let (mut report, rollout, run_apps) = report(session, name).await?;
    let run_apps = run_apps.map_err(|error| anyhow!("-o wide cannot tell the clusters: {error:#}"))?;
    report.add_apps(fleet::running(session, &rollout, &run_apps).await?, &run_apps);
    Ok(report)
}
