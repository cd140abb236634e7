//! One cluster: what each rollout runs there, since when, and what is coming.

use std::sync::Arc;

use maud::{Markup, html};

use super::fleet::{Rollouts, unread};
use super::widgets::{ago, buttons, capitalised, cell, prose, revision, rollout_link};
use super::{Scene, Screen, paging};
use crate::cli::commands::ui::address::Place;
use crate::cli::commands::ui::offers;
use crate::cli::commands::ui::watch::{Entry, Rights};
use crate::view::wording::{self, count, shortened};
use crate::view::{Carried, Holding, Running};

pub const PER_PAGE: usize = 50;

/// One rollout in the cluster. What is `None` is not known, or not yet.
pub struct Presence {
    pub entry: Arc<Entry>,
    pub holding: Holding,
    pub apps: Option<Arc<Result<Vec<Running>, String>>>,
    pub rights: Option<Rights>,
}

/// The rollouts that have the cluster, those that have left it behind first.
pub fn find(cluster: &str, rollouts: &Rollouts) -> Vec<Presence> {
    let found = rollouts.iter().filter_map(|(entry, clusters)| {
        let holding = Holding::find(clusters.as_deref()?.as_ref().ok()?, cluster)?.clone();
        Some(Presence { entry: entry.clone(), holding, apps: None, rights: None })
    });
    let mut found = Vec::from_iter(found);
    found.sort_by_key(|it| !it.holding.is_straggler);
    found
}

pub fn draw(scene: &Scene, name: &str, found: &[Presence], rollouts: &Rollouts) -> Screen {
    let mut screen = Screen::new(name);
    let region = found.iter().map(|it| &it.holding.cluster.region).find(|region| !region.is_empty());
    let head = html! {
        div {
            h1 { (name) }
            p.facts { span { "cluster" } @if let Some(region) = region { span { (region) } } span { (count(found.len(), "rollout")) } }
        }
    };
    screen.add("head", "head", head);
    screen.add("unread", "callout warn", unread(rollouts));
    if found.is_empty() && !scene.board.is_loading() && unread(rollouts).0.is_empty() {
        let advice = html! { "Check its name, which is the one in Argo CD, or " a href=(Place::Fleet.with("by", "clusters")) { "see all clusters" } "." };
        screen.add("none", "", super::widgets::blank("No rollout has this cluster", advice));
    }
    let (shown, pages) = paging::page(&scene.address, found, PER_PAGE);
    for presence in shown {
        let key = presence.entry.key();
        screen.add(&format!("in/{}/{}", key.namespace, key.name), "card half presence", rollout(scene, presence));
    }
    let refusal = shown.iter().find_map(|it| it.apps.as_deref()?.as_ref().err());
    screen.add("note", "faint", html! {
        @if let Some(why) = refusal { p { "The revisions are those that echelon has stored. Health and times need the Applications. " (capitalised(why)) } }
    });
    screen.add("pages", "", pages);
    screen
}

fn rollout(scene: &Scene, Presence { entry, holding, apps, rights }: &Presence) -> Markup {
    let (rollout, cluster) = (&entry.rollout, &holding.cluster);
    let running = apps.as_deref().and_then(|apps| apps.as_deref().ok()).unwrap_or_default();
    let is_here = |name: Option<&String>| name == Some(&cluster.name);
    html! {
        h2 {
            (rollout_link(scene, &entry.key()))
            span.standing {
                (cell(cluster.state)) (cluster.state.words()) " in run " (cluster.run.unwrap_or(rollout.run_number()))
                @if let Some(stage) = &cluster.stage { ", stage " (stage) }
            }
        }
        @for carried in &holding.apps { (app(scene, entry, carried, running.iter().find(|it| it.app == carried.app))) }
        @for item in rollout.status.attention.iter().filter(|it| is_here(it.cluster.as_ref())) { p.concern { (prose(&capitalised(&item.message))) } }
        @for undo in rollout.status.undos.iter().filter(|it| is_here(Some(&it.cluster))) {
            p.concern { "Undo of " (undo.object) ": " (format!("{:?}", undo.state)) ". " (undo.message) }
        }
        (buttons(offers::for_cluster(rollout, &cluster.name, cluster.state), rights.as_ref(), "small"))
    }
}

/// Argo CD's own record wins over the stored one, since it also knows of a sync by hand.
fn app(scene: &Scene, entry: &Entry, carried: &Carried, running: Option<&Running>) -> Markup {
    let release = match running {
        Some(app) if app.revisions.is_empty() => "never synced".to_owned(),
        Some(app) => shortened(&app.revisions),
        None => carried.release(),
    };
    // A run that only waits for the app to be healthy has nothing more to bring.
    let coming =
        Vec::from_iter(carried.coming.iter().filter(|(_, revisions)| Some(revisions) != carried.runs.as_ref()));
    html! {
        dl {
            dt { "App" }
            dd { (carried.app) @if let Some(app) = running { ", " span class=(if app.health == "Healthy" { "faint" } else { "warn strong" }) { (app.health) } } }
            dt { "Runs" }
            dd {
                (revision(&release))
                @if let Some(since) = running.and_then(|app| app.since) { " since " (wording::time(since)) span.faint { ", " (ago(since, scene.now)) } }
                @if let Some(sync) = running.and_then(|app| app.unfinished.as_ref()) {
                    @if sync.failed { ", and its sync failed to bring " } @else { ", and is syncing to " } (revision(&shortened(&sync.revisions)))
                }
            }
            dt { "Coming" }
            @if let Some(good) = &carried.returns_to { dd { (revision(&shortened(good))) " by a rollback" } }
            @for (run, revisions) in &coming {
                dd {
                    (revision(&shortened(revisions))) " with run " (run)
                    @if let Some(stage) = entry.rollout.lane(*run).and_then(|lane| lane.current_stage()) { span.faint { ", now at stage " (stage.title()) } }
                }
            }
            @if coming.is_empty() && carried.returns_to.is_none() { dd.faint { "nothing" } }
        }
    }
}
