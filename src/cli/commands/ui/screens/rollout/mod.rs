//! One rollout. What it waits for comes first, with the buttons that end the wait, since a phone shows little else.

mod cells;
mod checks;
mod details;
mod others;
mod stages;

use maud::{Markup, html};

pub use self::stages::{lane_in, leading};
use super::widgets::{self, buttons, capitalised, prose, without_command};
use super::{Scene, Screen};
use crate::api::status::WaitReason;
use crate::cli::commands::ui::address::Place;
use crate::cli::commands::ui::offers;
use crate::cli::commands::ui::watch::{Clusters, Entry, Rights};
use crate::cli::output::styled;
use crate::view::{Category, wording};

/// `clusters` and `rights` are `None` while they are not known.
pub fn draw(scene: &Scene, entry: &Entry, clusters: Option<&Clusters>, rights: Option<&Rights>) -> Screen {
    let rollout = &entry.rollout;
    let mut screen = Screen::new(format!("{}: {}", rollout.name, entry.report.summary.phase_name));
    add_head(&mut screen, scene, entry, buttons(offers::at_any_time(rollout), rights, ""));
    screen.add(
        "now",
        &format!("callout {}", widgets::tone_of(&styled::category(entry.category))),
        now(scene, entry, rights),
    );
    screen.add("stages", "", stages::draw(scene, entry, rights));
    screen.add_card("attention", "", "Needs a look", details::attention(scene, rollout, rights));
    screen.add_card("runs", "", "Runs under way", details::runs(scene, rollout, rights));
    screen.add_card("inside", "", "Inside the clusters", details::workloads(scene, rollout, rights));
    screen.add("clusters", "card", cells::draw(&scene.address, entry, clusters));
    screen.add_card("changes", "half", "What changed", details::changes(entry));
    screen.add_card("checks", "half", "Checks", checks::draw(entry));
    screen.add_card("others", "half", "With other rollouts", others::draw(scene, entry));
    screen.add_card("lately", "half", "Lately", details::lately(scene, rollout));
    screen
}

/// Its name and phase, its buttons, and the links between its two screens.
pub fn add_head(screen: &mut Screen, scene: &Scene, entry: &Entry, buttons: Markup) {
    let (key, summary) = (entry.key(), &entry.report.summary);
    let title = html! {
        div {
            h1 { (key.name) " " (widgets::phase(entry)) }
            p.facts {
                span { (key.namespace) }
                @if let Some(run) = &summary.run { span { (wording::age(run, scene.now)) } }
                @if let Some(progress) = &summary.progress { span { (widgets::progress(progress)) " clusters" } }
            }
        }
    };
    let tabs = html! {
        nav.chips aria-label="This rollout" {
            @for (place, name) in [(Place::Rollout(key.clone()), "Now"), (Place::Runs(key), "Runs")] {
                a.chip href=(place) aria-current=[(place == scene.address.place).then_some("page")] { (name) }
            }
        }
    };
    screen.add("head", "head shared", title);
    screen.add("brakes", "beside", buttons);
    screen.add("tabs", "beside", tabs);
}

fn now(scene: &Scene, entry: &Entry, rights: Option<&Rights>) -> Markup {
    let (rollout, summary) = (&entry.rollout, &entry.report.summary);
    let orders = offers::to_go_on(rollout);
    let is_denied = rights.is_some_and(|rights| orders.iter().any(|order| !rights.allow(order.action)));
    html! {
        div {
            h2 { (headline(entry)) }
            p.message role="status" { (prose(&capitalised(&without_command(&summary.message)))) }
            @if !summary.up_to_date && summary.run.is_some() { p { "The controller has not seen the latest edit of the spec." } }
            @if let Some(back) = summary.run.as_ref().and_then(|run| run.rollback.as_ref()) {
                p.faint { "Rollback: " (wording::rollback(back)) }
            }
            @if let Some(wait) = &summary.waiting_on { p.faint { "Waits on " (wording::waiting(wait, scene.now)) } }
            (others::chain(scene, entry))
            @if is_denied {
                p { @if scene.is_read_only { "This copy is read-only." } @else { "Your roles do not allow all of this." } " Someone who may act can run:" }
                @for command in &summary.commands { p { code { (command) } } }
            }
        }
        (buttons(orders, rights, "leading"))
    }
}

fn headline(entry: &Entry) -> String {
    match (entry.category, entry.rollout.wait_reason()) {
        (Category::Waiting | Category::UnderWay, Some(WaitReason::Bake)) => "Baking".to_owned(),
        (Category::Waiting, Some(WaitReason::Window)) => "Waiting for a window".to_owned(),
        (Category::Waiting, _) if entry.report.summary.waiting_on.as_ref().is_some_and(|it| it.rollout.is_some()) => {
            "Waiting for another rollout".to_owned()
        }
        (category, _) => styled::category(category).plain(),
    }
}
