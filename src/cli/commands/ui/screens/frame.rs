//! What surrounds every screen: the document, the bar at the top, and word of a cluster that is lost or forbidden.

use maud::{DOCTYPE, Markup, html};

use super::widgets::{blank, capitalised, prose};
use super::{Scene, Screen};
use crate::cli::commands::ui::address::Place;
use crate::cli::commands::ui::order::Fields;
use crate::cli::commands::ui::simulated::SPEEDS;
use crate::cli::commands::ui::watch::Link;
use crate::hub::ALL_NAMESPACES;
use crate::view::wording::{some_of, span};

/// The document, which holds nothing of the fleet. Its script fills it in.
pub fn empty(base: &str) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { "echelon" }
                base href=(base);
                link rel="icon" href="assets/icon.svg";
                link rel="stylesheet" href="assets/page.css";
                script type="module" src="assets/page.js" {}
            }
            body {
                header {
                    button #skip type="button" { "Skip to the content" }
                    div #top .top { (brand()) }
                    p #trouble role="alert" {}
                }
                main tabindex="-1" {
                    div.blank {
                        h1 { "Connecting to echelon" }
                        p { "If this stays, check that " code { "echelon ui" } " is running, and that scripts are allowed." }
                    }
                }
                dialog aria-labelledby="dialog-title" {}
                p #toast role="status" {}
            }
        }
    }
}

fn brand() -> Markup {
    html! { a.brand href=(Place::Rollouts) { img src="assets/icon.svg" alt="" width="22" height="22"; "echelon" } }
}

pub fn around(scene: &Scene, inner: Screen) -> Screen {
    let mut screen = Screen::new(format!("{} · echelon", inner.title));
    screen.add("top", "top", top(scene));
    screen.add("simulation", "simulation", html! { @if let Some(speed) = scene.speed { (simulation(scene, speed)) } });
    screen.add("outage", "callout bad", outage(scene));
    screen.add("forbidden", "callout warn", forbidden(scene));
    screen.parts.extend(inner.parts);
    screen
}

fn top(scene: &Scene) -> Markup {
    let section = match scene.address.place {
        Place::Rollouts | Place::Rollout(_) | Place::Runs(_) | Place::Nowhere => Place::Rollouts,
        Place::Fleet | Place::Cluster(_) => Place::Fleet,
        Place::History => Place::History,
    };
    let (tone, link) = match () {
        () if scene.board.is_lost() => ("bad", "Not connected"),
        () if scene.board.is_loading() => ("faint", "Loading"),
        () => ("good", "Live"),
    };
    html! {
        (brand())
        nav aria-label="Screens" {
            @for (place, name) in [(Place::Rollouts, "Rollouts"), (Place::Fleet, "What runs where"), (Place::History, "History")] {
                a href=(place) aria-current=[(place == section).then_some("true")] { (name) }
            }
        }
        p.who {
            @if scene.is_read_only { span { "Read-only" } }
            @else if scene.speed.is_none() {
                span.detail { @if let Some(user) = &scene.user { (user) " on " } (scene.server) }
            }
            span class={ "link " (tone) } { (link) }
        }
    }
}

fn simulation(scene: &Scene, speed: i32) -> Markup {
    let rollout = match &scene.address.place {
        Place::Rollout(key) | Place::Runs(key) => Some(&key.name),
        _ => None,
    };
    let push = |kind| Fields::default().with("push", Some(kind)).with("name", rollout).encoded();
    html! {
        p { b { "Simulated fleet" } " " span.clock { (scene.now.format("%a %H:%M:%S UTC")) } }
        @if !scene.is_read_only {
            div.speeds role="group" aria-label="Speed of the clock" {
                @for choice in SPEEDS {
                    button type="button" data-steer={ "speed=" (choice) } aria-pressed=(choice == speed) {
                        @if choice == 0 { "Stop" } @else { (choice) "×" }
                    }
                }
            }
            div.buttons.small {
                button type="button" data-steer=(push("good")) { "Push a good release" }
                button type="button" data-steer=(push("bad")) { "Push a bad release" }
            }
        }
    }
}

fn outage(scene: &Scene) -> Markup {
    let mut lost = scene.board.links.values().filter_map(|link| match link {
        Link::Lost { since, why } => Some((*since, why)),
        _ => None,
    });
    html! {
        @if let Some((since, why)) = lost.next() {
            div {
                h2 role="alert" { "The cluster does not answer" }
                p { "It was lost " (span(scene.now - since)) " ago, so what you see may be out of date. The page goes on, with its buttons, once it is back." }
                p.faint { (prose(&capitalised(why))) }
            }
        }
    }
}

fn forbidden(scene: &Scene) -> Markup {
    let refusals = Vec::from_iter(scene.board.links.iter().filter_map(|(namespace, link)| match link {
        Link::Forbidden(why) => Some((namespace, why)),
        _ => None,
    }));
    html! {
        @if let Some((_, why)) = refusals.first() {
            div {
                h2 { "You may not see the rollouts of " (namespaces(refusals.iter().map(|(namespace, _)| *namespace), "all namespaces")) }
                p {
                    "Ask for the viewer role, which the chart gives to " code { "rbac.viewers" } ", or start "
                    code { "echelon ui" } " with " code { "-n" } " and another namespace. The page goes on once you may."
                }
                p.faint { (capitalised(why)) }
            }
        }
    }
}

fn namespaces<'a>(names: impl Iterator<Item = &'a String>, every: &str) -> String {
    match Vec::from_iter(names)[..] {
        [all] if all == ALL_NAMESPACES => every.to_owned(),
        [one] => format!("namespace {one}"),
        ref several => format!("namespaces {}", some_of(several, 5)),
    }
}

/// Why a screen about all rollouts has none. It claims that there are none only if it could have seen them.
pub fn no_rollouts(scene: &Scene) -> Markup {
    let live = || scene.board.links.iter().filter(|(_, link)| **link == Link::Live).map(|(namespace, _)| namespace);
    match () {
        () if scene.board.is_loading() => blank("Reading the rollouts", html! { "They appear here in a moment." }),
        () if live().next().is_none() => html! {},
        () => blank(
            &format!("No rollouts in {}", namespaces(live(), "any namespace")),
            html! {
                "Apply a ProgressiveRollout, and it appears here. To look elsewhere, start " code { "echelon ui" } " with "
                code { "-n" } " or " code { "-A" } ". To look round without a cluster, run " code { "echelon ui --simulate" } "."
            },
        ),
    }
}

/// For a URL that leads to nothing, or to nothing yet.
pub fn missing(scene: &Scene) -> Screen {
    let (title, advice) = match &scene.address.place {
        Place::Rollout(key) | Place::Runs(key) => {
            let link = scene.board.links.get(&key.namespace).or(scene.board.links.get(ALL_NAMESPACES));
            match link {
                Some(Link::Live) => (
                    format!("No rollout {}", key.name),
                    format!("Namespace {} has none of that name. It may have been deleted.", key.namespace),
                ),
                Some(_) => (key.name.clone(), "It appears here once its namespace has been read.".to_owned()),
                None => (
                    key.name.clone(),
                    format!("This page does not watch its namespace: run `echelon ui -n {}`.", key.namespace),
                ),
            }
        }
        _ => ("No such page".to_owned(), "Check the URL.".to_owned()),
    };
    let mut screen = Screen::new(&title);
    screen.add(
        "missing",
        "blank",
        html! { h1 { (title) } p { (prose(&advice)) } p { a href=(Place::Rollouts) { "See all rollouts" } } },
    );
    screen
}
