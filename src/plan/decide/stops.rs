//! What stops a run: a configuration that would bypass it, too many failures, or a newer release.

use std::collections::{BTreeMap, BTreeSet};

use super::{pipeline, upstream};
use crate::api::spec::{AfterRollback, OnNewRelease};
use crate::api::status::{Concern, NextRun, Outcome};
use crate::model::SyncStatus;
use crate::model::state::{Contents, FlightPhase, Progress, Purpose, Role};
use crate::plan::admission::{budget, dependencies};
use crate::plan::decision::MESSAGE_LENGTH;
use crate::plan::report::words;
use crate::plan::text::{and_more, clip};
use crate::plan::{Context, Decision, Event, GovernedApp, Leg, RunEvent, StageEvent};

/// Finds what would send a release round the stages, or leave them without a meaning.
pub fn find_bypass<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    match words::bypass(cx) {
        // A paused rollout may be installed before those lines go.
        Some(bypass) if cx.facts.paused => out.note(Concern::Configuration, None, || bypass),
        _ if cx.is_stalled() => {}
        bypass => {
            let fault = bypass.or_else(|| upstream::check(cx)).or_else(|| dependencies::fault(cx.snapshot));
            out.events.extend(fault.map(Event::Stalled));
        }
    }
}

/// More than `maxFailures` fails a stage and the run, even after the stage has passed.
pub fn enforce_failure_limits<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let mut failed = BTreeMap::new();
    for app in cx.apps.iter().filter(|app| cx.run.is_under_way() && app.state.failed_a_stage()) {
        if let Some(leg) = app.leg().or(app.last_leg) {
            failed.entry(leg).or_insert_with(|| (app, BTreeSet::new())).1.insert(app.cluster_index);
        }
    }
    let mut failed = failed.into_iter().map(|(leg, (first, clusters))| (&cx.facts.legs[leg], first, clusters.len()));
    if let Some((leg, first, clusters)) = failed.find(|&(leg, _, clusters)| clusters > budget::tolerated(cx, leg)) {
        fail_stage(cx, out, leg, format!("{}{}", words::failure(cx, first), and_more(clusters)));
    }
}

pub fn fail_stage(cx: &Context<'_>, out: &mut Decision<'_>, leg: &Leg<'_>, cause: String) {
    let why = format!("in stage {}, {cause}", cx.status_of(leg).title());
    out.emit(Event::stage(leg.index, StageEvent::Failed(clip(cause, 300))));
    end_run(out, Outcome::Failed, why);
}

/// An undone app stays OutOfSync, so a fix and an unrelated commit look alike, as after a rollback.
/// The same goes for a hotfix, which the branch may lack.
pub fn hold_off_the_branch<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let has_failed = |app: &GovernedApp<'_>| app.state.in_cluster.undone && app.state.failed_a_stage();
    let may_hold = !cx.run.is_under_way() && !cx.run.is_held() && cx.strategy.after_rollback == AfterRollback::Hold;
    if may_hold && (cx.run.is_hotfix() || (cx.run.is_halted() && cx.apps.iter().any(has_failed))) {
        out.emit(Event::Run(RunEvent::Held));
    }
}

/// On a person's word. The run that was owed is called off, and only a person starts the next.
pub fn stop_for_good(cx: &Context<'_>, out: &mut Decision<'_>, why: &str) {
    out.emit(Event::NextRunChanged(None));
    match cx.run.outcome() {
        _ if cx.run.stands() => {}
        None | Some(Outcome::Superseded) => hold(out, why.to_owned()),
        Some(_) => out.emit(Event::Run(RunEvent::Held)),
    }
}

pub fn end_run(out: &mut Decision<'_>, outcome: Outcome, why: String) {
    out.emit(Event::Run(RunEvent::Ended(outcome, clip(why, MESSAGE_LENGTH))));
}

/// Fails the run, so that only a person starts the next.
pub fn hold(out: &mut Decision<'_>, why: String) {
    end_run(out, Outcome::Failed, why);
    out.emit(Event::Run(RunEvent::Held));
}

pub fn supersede(cx: &Context<'_>, out: &mut Decision<'_>, why: String) {
    // The next run would carry the very release that the hotfix went round.
    if cx.run.is_hotfix() {
        return hold(out, why);
    }
    end_run(out, Outcome::Superseded, why);
    owe_a_run(cx, out);
}

pub fn owe_a_run(cx: &Context<'_>, out: &mut Decision<'_>) {
    if cx.shared.next_run.is_none() && !cx.run.is_hotfix() && cx.is_latest() {
        out.emit(Event::NextRunChanged(Some(NextRun { since: cx.now, ..NextRun::default() })));
    }
}

pub fn supersede_if_outdated<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    if !cx.run.is_under_way() {
        return;
    }
    let restarts = cx.strategy.on_new_release == OnNewRelease::Restart && !cx.run.is_expedited() && cx.is_latest();
    let blocks_the_way = cx.is_latest() && pipeline::is_in_its_first_stage(cx) && pipeline::only_queues(cx);
    let takes_commits = (restarts || blocks_the_way) && (cx.strategy.after.is_none() || upstream::has_news(cx));
    // Once a new app has replaced an old one, the run has nothing left to finish.
    let takes_new_apps = restarts || (!cx.state.absent.is_empty() && !cx.run.is_hotfix());
    let cause = |app: &GovernedApp<'_>| match () {
        () if app.state.role == Role::Untried => (takes_new_apps && app.calls_for_a_run()).then_some("is new"),
        () if !app.is_in_stages() || app.is_overtaken() || app.last_leg.is_none() || cx.run.leaves_out(app) => None,
        () if has_had_it(app) && app.overwritten_with().is_some() => {
            Some("was synced to another release by someone else")
        }
        () if app.is_redirected() && (restarts || app.state.is_pending()) => Some("has a new destination"),
        () if (restarts && app.is_edited()) || has_outgrown_the_run(app) => Some("has new sources"),
        () if app.has_hidden_health() && !pipeline::leaves_to_the_next(cx, app) => {
            Some("lacks a resource of a newer release, which hides its health")
        }
        () if !cx.strategy.allow_empty && is_emptied_by_an_old_pin(app) => {
            Some("would be emptied by the release, and there is a newer one")
        }
        () if app.target.is_none() && app.reported().is_some() => {
            Some("can now be compared, and the run has no pin for it")
        }
        () => (takes_commits && shows_newer_release(app)).then_some("is OutOfSync at a newer release"),
    };
    if let Some(why) = cx.apps.iter().find_map(|app| Some(format!("app {} {}", app.live.name, cause(app)?))) {
        supersede(cx, out, why);
    }
}

/// It still needs the release, and its spec has changed so that no sync can bring it.
fn has_outgrown_the_run(app: &GovernedApp<'_>) -> bool {
    app.state.is_pending() && app.target.as_ref().is_some_and(|target| !app.can_be_pinned_to(target))
}

fn is_emptied_by_an_old_pin(app: &GovernedApp<'_>) -> bool {
    app.state.known.contents == Contents::Nothing
        && app.state.is_in_phase(FlightPhase::Queued)
        && app.is_compared_ahead()
}

fn has_had_it(app: &GovernedApp<'_>) -> bool {
    app.state.is_done() || (app.state.is_getting_the_release() && app.state.is_in_phase(FlightPhase::Settling))
}

/// OutOfSync at another target, having been Synced or done since the run reached it.
fn shows_newer_release(app: &GovernedApp<'_>) -> bool {
    let has_rested = || match app.state.progress {
        Progress::Done(_) | Progress::Unchanged => !app.has_drifted(),
        Progress::Failed(_) => false,
        _ => app.state.flight.is_some_and(|flight| flight.purpose == Purpose::Release && flight.turned_synced),
    };
    app.status == SyncStatus::OutOfSync && !app.record.never_synced && app.is_compared_ahead() && has_rested()
}
