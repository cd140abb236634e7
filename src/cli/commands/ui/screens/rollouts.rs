//! The list of rollouts. Those that need a person come first.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::widgets::{self, blank, capitalised, prose, revision, roughly, without_command};
use super::{Scene, Screen, filters, frame, paging};
use crate::cli::commands::ui::address::Place;
use crate::cli::commands::ui::watch::Entry;
use crate::cli::output::styled;
use crate::view::wording::{self, thousands};
use crate::view::{Category, StageRow};

const PER_PAGE: usize = 500;
const STAGES_SHOWN: usize = 6;
/// The values of the filter `show`.
const GROUPS: [(&str, &str); 4] =
    [("", "All"), ("person", "Needs a person"), ("moving", "Under way"), ("rest", "At rest")];

fn is_in(group: &str, entry: &Entry) -> bool {
    let own = match entry.category {
        category if category <= Category::Paused => "person",
        category if category <= Category::Waiting => "moving",
        _ => "rest",
    };
    group.is_empty() || group == own
}

pub fn draw(scene: &Scene) -> Screen {
    let (address, all) = (&scene.address, || scene.board.rollouts.values().map(|entry| &**entry));
    let waiting = all().filter(|entry| is_in("person", entry)).count();
    let mut screen = Screen::new(if waiting > 0 { format!("({waiting}) Rollouts") } else { "Rollouts".to_owned() });
    screen.add("head", "head", html! { div { h1 { "Rollouts" } } });
    if all().next().is_none() {
        screen.add("none", "", frame::no_rollouts(scene));
        return screen;
    }
    let (search, namespace) = (address.search("q"), address.filter("namespace"));
    let is_found = |entry: &&Entry| {
        let (rollout, summary) = (&entry.rollout, &entry.report.summary);
        let pins = rollout.lanes().flat_map(|lane| &lane.run.pins).map(|pin| &*pin.revision);
        let labels = Vec::from_iter(rollout.labels.iter().map(|(key, value)| format!("{key}={value}")));
        let texts = [&rollout.name, &rollout.namespace, &summary.phase_name].into_iter().chain(&labels);
        ["", &rollout.namespace].contains(&namespace) && search(&Vec::from_iter(texts.map(String::as_str).chain(pins)))
    };
    let mut found = Vec::from_iter(all().filter(is_found));
    screen.add("filters", "toolbar", toolbar(scene, &found));
    found.retain(|entry| is_in(address.filter("show"), entry));
    found.sort_by_key(|entry| entry.category);
    if found.is_empty() {
        screen.add("none", "", blank("No rollout matches", html! { a href=(Place::Rollouts) { "Clear the filters" } }));
    }
    let (shown, pages) = paging::page(address, &found, PER_PAGE);
    for entries in shown.chunk_by(|a, b| a.category == b.category) {
        let Some(category) = entries.first().map(|entry| entry.category) else { continue };
        let (title, size) = (styled::category(category), found.iter().filter(|it| it.category == category).count());
        let group = html! {
            h2 { (title.plain()) " " span.count { (thousands(size)) } }
            ul.rows { @for entry in entries { (row(scene, entry)) } }
        };
        screen.add(&format!("group-{}", category as usize), &format!("group is-{}", widgets::tone_of(&title)), group);
    }
    screen.add("pages", "", pages);
    screen
}

fn toolbar(scene: &Scene, found: &[&Entry]) -> Markup {
    let (address, namespaces) =
        (&scene.address, BTreeSet::from_iter(scene.board.rollouts.keys().map(|key| &key.namespace)));
    let controls = html! {
        (filters::search(address, "q", "Search by name, label or revision"))
        @if namespaces.len() > 1 {
            select name="namespace" aria-label="Namespace" {
                option value="" { "All namespaces" }
                @for name in namespaces { option selected[name == address.filter("namespace")] { (name) } }
            }
        }
    };
    html! {
        div.chips {
            @for (group, label) in GROUPS {
                (filters::chip(address, "show", group, html! { (label) }, Some(found.iter().filter(|it| is_in(group, it)).count())))
            }
        }
        (filters::form(address, &["q", "namespace"], controls))
    }
}

fn row(scene: &Scene, entry: &Entry) -> Markup {
    let (key, summary) = (entry.key(), &entry.report.summary);
    html! {
        li id={ "rollout/" (key.namespace) "/" (key.name) } {
            (widgets::rollout_link(scene, &key))
            (strip(entry))
            p.message { (prose(&capitalised(&without_command(&summary.in_one_line())))) }
            span.release {
                (revision(&summary.run.as_ref().map(wording::revisions).unwrap_or_default()))
                @if !summary.earlier_runs.is_empty() { span.faint title="Earlier runs under way" { " +" (summary.earlier_runs.len()) } }
            }
            span.progress title="Clusters that have the release" { (widgets::progress(summary.progress.as_deref().unwrap_or_default())) }
            span.age { (summary.since().map(|since| roughly(scene.now - since)).unwrap_or_default()) }
        }
    }
}

/// A mark for each stage around the current one.
fn strip(entry: &Entry) -> Markup {
    let rows = StageRow::all(&entry.report);
    let shown = StageRow::around_the_run(&rows, STAGES_SHOWN);
    let marks =
        Vec::from_iter(shown.iter().filter_map(|at| rows.get(*at)).map(|row| (row.stage.title(), styled::stage(row))));
    let label = Vec::from_iter(marks.iter().map(|(title, (_, _, words))| format!("{title}: {words}"))).join(", ");
    html! {
        span.strip role=[(!marks.is_empty()).then_some("img")] title=(label) {
            @for (_, (symbol, tone, _)) in &marks { b class={ "mark " (widgets::tone(*tone)) } { (symbol) } }
            @if rows.len() > marks.len() { small { "+" (rows.len() - marks.len()) } }
        }
    }
}
