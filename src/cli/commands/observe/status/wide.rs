//! `-o wide`: a row for each app, with the revisions that it runs and since when.

use crate::cli::output::{Line, Page, Table, Tone, styled};
use crate::model::Time;
use crate::view::wording::{self, shortened, span};
use crate::view::{ClusterReport, Running};

pub fn draw(clusters: &[ClusterReport], now: Time, page: &mut Page) {
    let mut table = Table::new(&["CLUSTER", "APP", "REVISION", "SINCE", "STATE"]).keeping(12);
    for cluster in clusters {
        let name = || styled::cells(cluster.state, 1).and(" ").and(&cluster.name);
        if cluster.apps.is_empty() {
            table.row([name(), "-".into(), "-".into(), "-".into(), standing(cluster).into()]);
        }
        for app in &cluster.apps {
            let since = app.since.map(|since| format!("{} ({})", wording::time(since), span(now - since)));
            let revisions =
                if app.revisions.is_empty() { "never synced".to_owned() } else { shortened(&app.revisions) };
            let since = Line::toned(Tone::Faint, since.as_deref().unwrap_or("-"));
            table.row([name(), (&app.app).into(), revisions.into(), since, state(cluster, app).into()]);
        }
    }
    page.gap();
    page.table(table);
}

/// `done`, or `done in run 5` while several runs are under way.
fn standing(cluster: &ClusterReport) -> String {
    let run = cluster.run.map(|run| format!(" in run {run}"));
    format!("{}{}", cluster.state.words(), run.unwrap_or_default())
}

fn state(cluster: &ClusterReport, app: &Running) -> String {
    let mut text = format!("{}, {}", standing(cluster), app.health);
    text.extend(app.unfinished.iter().map(|sync| match sync.failed {
        true => format!(", its sync to {} failed", shortened(&sync.revisions)),
        false => format!(", syncing to {}", shortened(&sync.revisions)),
    }));
    text
}
