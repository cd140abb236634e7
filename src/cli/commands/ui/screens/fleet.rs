//! What runs where: the rollouts against their stages, or against the clusters. Stragglers come first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use maud::{Markup, html};

use super::rollout::{lane_in, leading};
use super::widgets::{self, blank, capitalised, cell, cluster_link, revision, rollout_link, table};
use super::{Scene, Screen, filters, frame, paging};
use crate::api::status::Run;
use crate::cli::commands::ui::address::Place;
use crate::cli::commands::ui::watch::{Clusters, Entry};
use crate::cli::output::styled;
use crate::view::wording::{self, count, thousands};
use crate::view::{Holding, StageRow};

const ROLLOUTS_PER_PAGE: usize = 500;
const CLUSTERS_PER_PAGE: usize = 100;
const COLUMNS: usize = 12;
const STRAGGLERS_NAMED: usize = 3;

/// Each with its clusters, once those have been read.
pub type Rollouts = [(Arc<Entry>, Option<Arc<Clusters>>)];

struct Row<'a> {
    entry: &'a Entry,
    /// `None` if they have not been read.
    clusters: Option<&'a [Holding]>,
    stragglers: Vec<&'a Holding>,
}

pub fn draw(scene: &Scene, rollouts: &Rollouts) -> Screen {
    let (address, mut screen) = (&scene.address, Screen::new("What runs where"));
    screen.add("head", "head", html! { div { h1 { "What runs where" } } });
    if rollouts.is_empty() {
        screen.add("none", "", frame::no_rollouts(scene));
        return screen;
    }
    let (search, is_by_clusters) = (address.search("q"), address.filter("by") == "clusters");
    let found = rollouts.iter().filter(|(entry, _)| search(&[&entry.rollout.name, &entry.rollout.namespace]));
    let mut rows = Vec::from_iter(found.map(|(entry, clusters)| {
        let clusters = clusters.as_deref().and_then(|it| it.as_deref().ok());
        Row { entry, clusters, stragglers: clusters.into_iter().flatten().filter(|it| it.is_straggler).collect() }
    }));
    rows.sort_by_key(|row| Reverse(row.stragglers.len()));
    let searches = html! {
        (filters::search(address, "q", "Find a rollout"))
        @if is_by_clusters { (filters::search(address, "cluster", "Find a cluster or a region")) }
    };
    let toolbar = html! {
        div.chips {
            (filters::chip(address, "by", "", html! { "By stage" }, None))
            (filters::chip(address, "by", "clusters", html! { "By cluster" }, None))
        }
        (filters::form(address, &["q", "cluster"], searches))
    };
    screen.add("filters", "toolbar", toolbar);
    screen.add("unread", "callout warn", unread(rollouts));
    match () {
        () if rows.is_empty() => {
            screen.add("none", "", blank("No rollout matches", html! { a href=(Place::Fleet) { "Clear the filters" } }))
        }
        () if is_by_clusters => by_clusters(scene, &rows, &mut screen),
        () => by_stages(scene, &rows, &mut screen),
    }
    screen
}

/// Says so if the clusters of some rollouts are missing from the picture.
pub fn unread(rollouts: &Rollouts) -> Markup {
    let missing = rollouts.iter().filter(|(_, clusters)| !matches!(clusters.as_deref(), Some(Ok(_)))).count();
    let error = rollouts.iter().find_map(|(_, clusters)| clusters.as_deref()?.as_ref().err());
    html! {
        @if missing > 0 {
            p { "The clusters of " (count(missing, "rollout")) " are not shown. " (error.map_or("They are being read.".to_owned(), |it| capitalised(it))) }
        }
    }
}

/// Rollouts that have the same stages share a table.
fn by_stages(scene: &Scene, rows: &[Row], screen: &mut Screen) {
    let (shown, pages) = paging::page(&scene.address, rows, ROLLOUTS_PER_PAGE);
    let mut tables: Vec<(Vec<&str>, Vec<Markup>)> = Vec::new();
    for row in shown {
        let parts = StageRow::all(&row.entry.report);
        let stages = Vec::from_iter(parts.chunk_by(|a, b| a.stage.name == b.stage.name));
        let names =
            Vec::from_iter(stages.iter().filter_map(|parts| Some(parts.first()?.stage).map(|it| it.name.as_str())));
        let line = html! {
            tr {
                th scope="row" { (rollout_link(scene, &row.entry.key())) }
                @for (name, parts) in names.iter().zip(stages) { td data-label=(name) { (in_stage(row.entry, parts)) } }
                (stragglers(row))
            }
        };
        match tables.iter_mut().find(|(known, _)| *known == names) {
            Some((_, lines)) => lines.push(line),
            None => tables.push((names, vec![line])),
        }
    }
    for (position, (names, lines)) in tables.into_iter().enumerate() {
        let content = html! {
            thead { tr { th scope="col" { "Rollout" } @for name in &names { th scope="col" { (name) } } th.last scope="col" { "Stragglers" } } }
            tbody { @for line in lines { (line) } }
        };
        screen.add(
            &format!("table-{position}"),
            "card flush by-stage",
            table(&format!("Stages {}", names.join(", ")), content),
        );
    }
    screen.add("pages", "", pages);
}

fn in_stage(entry: &Entry, parts: &[StageRow]) -> Markup {
    let Some(row) = leading(parts) else { return html! {} };
    let (symbol, tone, words) = styled::stage(row);
    let (done, matched) = parts.iter().fold((0, 0), |(done, matched), it| {
        (done + it.stage.done as usize + it.stage.unchanged as usize, matched + it.stage.matched as usize)
    });
    let run = parts.iter().find_map(|part| lane_in(entry, part)).map(|lane| lane.run);
    let run = lane_in(entry, row).map(|lane| lane.run).or(run);
    let before = run.or(entry.rollout.status.run.as_ref()).and_then(last_good);
    html! {
        div.pair {
            b class={ "mark " (widgets::tone(tone)) } aria-hidden="true" { (symbol) }
            div {
                @match run {
                    Some(run) if run.rollback.is_some() => { s { (revision(&wording::revisions(run))) } small { (styled::outcome(run).plain()) } }
                    Some(run) => {
                        @if let Some(before) = before.as_ref().filter(|_| !row.stage.state.is_cleared()) { (revision(before)) " → " }
                        (revision(&wording::revisions(run)))
                        small { (words) ", on " (thousands(done)) " of " (thousands(matched)) }
                    }
                    None => {
                        @match &before {
                            Some(before) => { (revision(before)) small { (words) "; the last good release" } }
                            None => small { (words) },
                        }
                    }
                }
            }
        }
    }
}

/// The release that the run began from, if that was another.
fn last_good(run: &Run) -> Option<String> {
    let revisions = Vec::from_iter(run.pins.iter().map(|pin| pin.from.clone().unwrap_or_else(|| pin.revision.clone())));
    run.pins.iter().any(|pin| pin.from.is_some()).then(|| wording::shortened(&revisions))
}

fn stragglers(row: &Row) -> Markup {
    html! {
        td.behind[!row.stragglers.is_empty()] data-label="Stragglers" {
            @for it in row.stragglers.iter().take(STRAGGLERS_NAMED) {
                p { (cell(it.cluster.state)) (cluster_link(&it.cluster.name)) " " (it.cluster.state.words()) ", " (revision(&it.release())) }
            }
            @if row.stragglers.len() > STRAGGLERS_NAMED {
                a href=(Place::Fleet.with("by", "clusters").with("q", &row.entry.rollout.name)) { "See all " (thousands(row.stragglers.len())) }
            }
            @if row.stragglers.is_empty() { span.faint { @if row.clusters.is_some() { "none" } @else { "not known" } } }
        }
    }
}

fn by_clusters(scene: &Scene, rows: &[Row], screen: &mut Screen) {
    let (columns, search) = (rows.get(..COLUMNS).unwrap_or(rows), scene.address.search("cluster"));
    let mut lateness: BTreeMap<&str, (usize, &str)> = BTreeMap::new();
    for Holding { cluster, is_straggler, .. } in columns.iter().flat_map(|row| row.clusters.unwrap_or_default()) {
        if search(&[&cluster.name, &cluster.region]) {
            lateness.entry(&cluster.name).or_insert((0, &cluster.region)).0 += usize::from(*is_straggler);
        }
    }
    let mut clusters = Vec::from_iter(lateness);
    clusters.sort_by_key(|(_, (behind, _))| Reverse(*behind));
    let (shown, pages) = paging::page(&scene.address, &clusters, CLUSTERS_PER_PAGE);
    let content = html! {
        thead { tr { th scope="col" { "Cluster" } @for row in columns { th scope="col" { (rollout_link(scene, &row.entry.key())) } } } }
        tbody {
            @for (name, (_, region)) in shown {
                tr {
                    th scope="row" { (cluster_link(name)) " " span.faint { (region) } }
                    @for row in columns {
                        @match Holding::find(row.clusters.unwrap_or_default(), name) {
                            Some(it) => td.behind[it.is_straggler] { (cell(it.cluster.state)) (revision(&it.release())) " " span.faint { (it.cluster.state.words()) } },
                            None => td {},
                        }
                    }
                }
            }
        }
    };
    screen.add("more", "faint", html! {
        @if rows.len() > COLUMNS { p { "These are " (COLUMNS) " of " (count(rows.len(), "rollout")) ", those with the most stragglers first. Search for the others." } }
    });
    match shown.is_empty() {
        true => screen.add(
            "none",
            "",
            blank("No cluster matches", html! { a href=(Place::Fleet.with("by", "clusters")) { "Clear the filters" } }),
        ),
        false => screen.add("table", "card flush by-cluster", table("Clusters against rollouts", content)),
    }
    screen.add("pages", "", pages);
}
