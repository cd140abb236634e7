//! History: each run as a timeline, and how releases have fared over the runs that are kept.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::widgets::{self, ago, badge, blank, capitalised, prose, revision, rollout_link, roughly, table};
use super::{Scene, Screen, filters, frame, paging, rollout};
use crate::api::status::Run;
use crate::cli::commands::ui::address::Place;
use crate::cli::commands::ui::watch::Entry;
use crate::cli::output::styled;
use crate::model::Time;
use crate::view::figures::Figures;
use crate::view::timeline;
use crate::view::wording::{self, count, span, thousands};

const ROLLOUTS_PER_PAGE: usize = 50;
const LATEST_RUNS: usize = 20;

pub fn of_all(scene: &Scene) -> Screen {
    let (address, mut screen) = (&scene.address, Screen::new("History"));
    let search = filters::form(address, &["q"], filters::search(address, "q", "Find a rollout"));
    screen.add("head", "head", html! { div { h1 { "History" } } (search) });
    let search = address.search("q");
    let entries = scene.board.rollouts.values().filter(|it| search(&[&it.rollout.name, &it.rollout.namespace]));
    let entries = Vec::from_iter(entries.map(|it| &**it));
    if entries.is_empty() {
        let no_match = || blank("No rollout matches", html! { a href=(Place::History) { "Clear the search" } });
        screen.add("none", "", if scene.board.rollouts.is_empty() { frame::no_rollouts(scene) } else { no_match() });
        return screen;
    }
    screen.add("figures", "", tiles(&Figures::of(entries.iter().map(|it| &it.rollout)), scene.now));

    let (shown, pages) = paging::page(address, &entries, ROLLOUTS_PER_PAGE);
    let content = html! {
        thead { tr { th scope="col" { "Rollout" } @for (name, ..) in figures(&Figures::default(), scene.now) { th scope="col" { (name) } } } }
        tbody {
            @for entry in shown {
                tr {
                    th scope="row" { a.name href=(Place::Runs(entry.key())) { (entry.rollout.name) } " " span.faint { (entry.rollout.namespace) } }
                    @for (_, value, _) in figures(&Figures::of([&entry.rollout]), scene.now) { td { (value) } }
                }
            }
        }
    };
    screen.add("table", "card flush", table("Figures of each rollout", content));
    screen.add("pages", "", pages);

    let mut runs =
        Vec::from_iter(entries.iter().flat_map(|entry| entry.rollout.status.runs().map(move |run| (*entry, run))));
    runs.sort_by_key(|(_, run)| Reverse(run.started_at));
    runs.truncate(LATEST_RUNS);
    screen.add("runs", "group", html! {
        @if !runs.is_empty() { h2 { "The latest runs" } }
        @for (entry, it) in runs { (run(scene, entry, it, html! { (rollout_link(scene, &entry.key())) " " }, false)) }
    });
    screen
}

pub fn of_one(scene: &Scene, entry: &Entry) -> Screen {
    let rollout = &entry.rollout;
    let mut screen = Screen::new(format!("Runs of {}", rollout.name));
    rollout::add_head(&mut screen, scene, entry, html! {});
    screen.add("figures", "", tiles(&Figures::of([rollout]), scene.now));
    let asked = scene.address.filter("run").parse().ok().map(|number| timeline::find_run(rollout, number));
    let runs = match asked {
        Some(Ok(it)) => {
            html! { (run(scene, entry, it, html! {}, true)) p { a href=(Place::Runs(entry.key())) { "See every run" } } }
        }
        Some(Err(error)) => blank("That run is not kept", html! { (prose(&error.to_string())) }),
        None if rollout.status.run.is_none() => blank("No run yet", html! { (prose(&entry.report.summary.message)) }),
        None => {
            html! { h2 { "Runs" } @for (position, it) in rollout.runs().enumerate() { (run(scene, entry, it, html! {}, position == 0)) } }
        }
    };
    screen.add("runs", "group", runs);
    screen
}

/// Each with its name, its value and what it rests on.
fn figures(figures: &Figures, now: Time) -> [(&'static str, String, String); 4] {
    let or_none = |value: Option<String>| value.unwrap_or_else(|| "none yet".to_owned());
    let kept = figures.since.map(|since| format!(" in {}", roughly(now - since))).unwrap_or_default();
    let frequency =
        |a_day: f64| if a_day < 1.0 { format!("{:.1} a week", a_day * 7.0) } else { format!("{a_day:.1} a day") };
    [
        (
            "Lead time",
            or_none(figures.lead_time().map(span)),
            format!("median from start to end, of {}", count(figures.released(), "release")),
        ),
        (
            "Release frequency",
            or_none(figures.releases_a_day(now).map(frequency)),
            format!("{}{kept}", count(figures.released(), "release")),
        ),
        (
            "Failure rate",
            or_none(figures.failure_rate().map(|rate| format!("{rate:.0}%"))),
            format!("{} of {} failed or went back", thousands(figures.failed), count(figures.ended, "release")),
        ),
        (
            "Time to restore",
            or_none(figures.time_to_restore().map(span)),
            format!("median of {}", count(figures.restored(), "failure")),
        ),
    ]
}

fn tiles(all: &Figures, now: Time) -> Markup {
    html! {
        dl.figures { @for (name, value, basis) in figures(all, now) { div { dt { (name) } dd.value { (value) } dd { (basis) } } } }
    }
}

fn run(scene: &Scene, entry: &Entry, run: &Run, owner: Markup, is_open: bool) -> Markup {
    let (key, entries, outcome) = (entry.key(), timeline::of(&entry.rollout, run), styled::outcome(run));
    html! {
        article.run id={ "run/" (key.namespace) "/" (key.name) "/" (run.number) } {
            div.heading {
                h3 { (owner) a href=(Place::Runs(key).with("run", run.number)) { "Run " (run.number) } }
                (badge(&outcome))
                (revision(&wording::revisions(run)))
                span.faint {
                    "began " (ago(run.started_at, scene.now))
                    @if let Some(end) = run.ended_at { ", took " (span(end - run.started_at)) }
                    (wording::manner(run))
                }
            }
            (track(run, &entries, widgets::tone_of(&outcome), scene.now))
            details open[is_open] {
                summary { (count(entries.len(), "event")) " from " (wording::time(run.started_at)) }
                @for pin in &run.pins { p.pin { (widgets::pin(pin)) } }
                ol.timeline {
                    @for it in &entries {
                        li.warning[it.kind.is_warning()] {
                            time datetime=(it.at.to_rfc3339()) title=(wording::time(it.at)) { "+" (span(it.at - run.started_at)) }
                            p { (prose(&capitalised(&widgets::without_command(&it.message)))) }
                        }
                    }
                }
                @if run.timeline_omits > 0 { p.faint { "and " (count(run.timeline_omits as usize, "more event")) ", for which the status had no room" } }
            }
        }
    }
}

/// The run from its start to its last event, with a mark where each happened.
fn track(run: &Run, entries: &[timeline::Entry], tone: &str, now: Time) -> Markup {
    let end = entries.iter().map(|it| it.at).chain([run.ended_at.unwrap_or(now)]).max().unwrap_or(now);
    let length = (end - run.started_at).as_seconds_f64().max(1.0);
    let position = |at: Time| format!("{:.1}%", (100.0 * (at - run.started_at).as_seconds_f64() / length).max(0.0));
    let (warnings, routine): (Vec<_>, Vec<_>) = entries.iter().partition(|it| it.kind.is_warning());
    html! {
        svg class={ "track " (tone) } aria-hidden="true" {
            line x1="0" x2="100%" y1="8" y2="8" {}
            @for it in routine { circle cx=(position(it.at)) cy="8" r="5" { title { (it.message) } } }
            // Last, so that no other mark covers one.
            @for it in warnings { rect x=(position(it.at)) y="2" width="12" height="12" { title { (it.message) } } }
        }
    }
}
