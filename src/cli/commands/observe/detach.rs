//! `echelon detach`: what automated sync would do, if it took over now. It writes nothing.

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use crate::cli::args::{RolloutName, examples};
use crate::cli::client::{Connection, fleet, rollouts};
use crate::cli::exit::Exit;
use crate::cli::output::{FormatFlag, Line, Page, Table, Tone};
use crate::model::{App, Leftovers, SyncStatus, Target};
use crate::view::wording::{self, count, some_of, thousands};
use crate::view::{Rollout, RunApps};

const MOST_ROWS: usize = 50;

/// Say whether it is safe to go back to automated sync; exit 3 if it is not
#[derive(clap::Args)]
#[command(after_help = examples(&[("List the apps that would move at once", "detach web")]))]
pub struct Args {
    #[command(flatten)]
    rollout: RolloutName,
    #[command(flatten)]
    format: FormatFlag,
}

#[derive(Serialize)]
struct Report {
    namespace: String,
    name: String,
    safe: bool,
    /// How many apps were looked at.
    total: usize,
    apps: Vec<MovingApp>,
    /// What else stands in the way.
    obstacles: Vec<String>,
}

/// An app that automated sync would change, or might.
#[derive(Serialize)]
struct MovingApp {
    app: String,
    reason: Reason,
    from: Vec<String>,
    to: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum Reason {
    Syncing,
    OutOfSync,
    /// It moves only if automated sync prunes.
    AwaitingPrune,
    NotCompared,
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let session = connection.open().await?;
    let rollout = rollouts::get(&session, &args.rollout.name).await?;
    let apps = fleet::apps(&session, &rollout).await?;
    // The roster is read only to name the marked apps, so a user who may not read it can still be told "safe".
    let has_marks = RunApps::has_marked_workloads(rollout.readable_status()?)?;
    let run_apps = if has_marks { fleet::run_apps(&session, &rollout).await? } else { RunApps::default() };
    let report = Report::new(&rollout, &apps, &run_apps);
    args.format.show(&report, Report::draw)?;
    Ok(if report.safe { Exit::Done } else { Exit::Failed }.into())
}

impl MovingApp {
    fn of(app: &App) -> Option<Self> {
        let reason = match (app.comparison.status, app.comparison.leftovers) {
            _ if app.is_busy() => Reason::Syncing,
            (SyncStatus::Synced, _) | (SyncStatus::OutOfSync, Leftovers::Kept) => return None,
            (SyncStatus::OutOfSync, Leftovers::Prunable) => Reason::AwaitingPrune,
            (SyncStatus::OutOfSync, Leftovers::No) => Reason::OutOfSync,
            (SyncStatus::Stale | SyncStatus::Unknown, _) => Reason::NotCompared,
        };
        let revisions = |target: Option<&Target>| target.map(|it| it.revisions.to_vec());
        Some(Self {
            app: app.name.clone(),
            reason,
            from: revisions(app.last_sync.as_ref().map(|sync| &sync.target)).unwrap_or_default(),
            to: revisions(app.comparison.target.as_ref()).unwrap_or_default(),
        })
    }

    fn row(&self) -> [Line; 4] {
        let short = |revisions: &[String]| match revisions {
            [] => "?".to_owned(),
            _ => wording::shortened(revisions),
        };
        let why = match self.reason {
            Reason::Syncing => "is syncing now",
            Reason::OutOfSync => "would sync",
            Reason::AwaitingPrune => "would lose resources, if automated sync prunes",
            Reason::NotCompared => "might sync: Argo CD has not compared it",
        };
        [self.app.as_str(), &short(&self.from), &short(&self.to), why].map(Line::from)
    }
}

impl Report {
    fn new(rollout: &Rollout, apps: &[App], run_apps: &RunApps) -> Self {
        let moving: Vec<_> = apps.iter().filter_map(MovingApp::of).collect();
        let mut obstacles = Vec::new();
        for run in rollout.runs_under_way() {
            obstacles.push(format!("Run {} is under way: let it end first.", run.number));
        }
        let marked = run_apps.with_marked_workloads();
        if !marked.is_empty() {
            obstacles.push(format!(
                "echelon holds in-cluster rollouts of {}, which would stay where they are: finish or roll back the release first.",
                some_of(&marked, 5)
            ));
        }
        Self {
            namespace: rollout.namespace.clone(),
            name: rollout.name.clone(),
            safe: moving.is_empty() && obstacles.is_empty(),
            total: apps.len(),
            apps: moving,
            obstacles,
        }
    }

    fn draw(&self, page: &mut Page) {
        let (name, total) = (&self.name, count(self.total, "app"));
        if self.safe {
            let answer = format!(" none of the {total} of {name} would move, as Argo CD last compared them.");
            page.text(Line::toned(Tone::Good, "✓ Safe:").and(answer));
            page.text("Delete the rollout, then add `automated: {}` to the apps' syncPolicy.");
            return;
        }
        let answer = match self.apps.len() {
            0 => format!(" {name} is in the middle of a release."),
            moving => format!(" {} of the {total} of {name} would move at once.", thousands(moving)),
        };
        page.text(Line::toned(Tone::Bad, "✗ Not safe:").and(answer));
        for obstacle in &self.obstacles {
            page.text(obstacle);
        }
        if self.apps.is_empty() {
            return;
        }
        let mut table = Table::new(&["APP", "FROM", "TO", ""]).indented(2);
        for app in self.apps.iter().take(MOST_ROWS) {
            table.row(app.row());
        }
        page.gap();
        page.table(table);
        if let Some(hidden @ 1..) = self.apps.len().checked_sub(MOST_ROWS) {
            page.text(format!("  and {} more; -o json lists them all", thousands(hidden)));
        }
    }
}
