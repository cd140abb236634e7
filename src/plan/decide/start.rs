//! Noticing a new release, and deciding whether it starts a run.

use super::arrivals::{self, EDITS_AT_MOST};
use super::pins::{self, Demand};
use super::{custody, pipeline, stops, upstream};
use crate::api::status::{Outcome, StageState, WaitReason};
use crate::model::state::{AppEvent, Progress, Role};
use crate::model::{Pins, SyncStatus, Target};
use crate::plan::admission::budget;
use crate::plan::state::Happening;
use crate::plan::{Context, Decision, Event, GovernedApp, RunEvent, StageEvent};

/// An edit after a successful run may bring apps into the stages that the run left out.
pub fn notice_edit<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let is_edited = cx.shared.spec_hash != cx.strategy.hash;
    if is_edited || (cx.run.has_started() && cx.state.release.last_valid.is_none()) {
        out.emit(Event::SpecSeen);
    }
    let is_left_out =
        |app: &GovernedApp<'_>| app.is_in_play() && app.state.is_pending() && app.status == SyncStatus::OutOfSync;
    if is_edited && !cx.shared.spec_hash.is_empty() && cx.run.stands() && cx.state.covered().any(is_left_out) {
        stops::owe_a_run(cx, out);
    }
}

pub fn start_if_due<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    if cx.run.is_under_way() {
        return;
    }
    match cx.older().last().filter(|_| cx.shared.next_run.is_some() && !pipeline::has_room_for_a_run(cx)) {
        Some(older) => out.wait(WaitReason::Turn, None, None, || {
            format!("the next run starts once run {} has ended", older.run().number())
        }),
        None => start(cx, out),
    }
}

/// To be asked once the runs under way have taken their slots. One that began only to wait would grow stale.
pub fn start_behind<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let would_wait = || budget::would_keep_the_next_waiting(cx) || custody::is_the_first_stage_spared(cx);
    if cx.run.is_under_way() && pipeline::has_room_for_a_run(cx) && !would_wait() {
        start(cx, out);
    }
}

fn start<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    // A request to expedite is about to be answered, and an ordinary run would make it stale.
    if !pipeline::has_room_for_a_run(cx) || cx.shared.looking_since.is_some() {
        return;
    }
    let is_requested = cx.shared.next_run.as_ref().is_some_and(|next| next.requested);
    let is_held = lacks_its_failed_apps(cx, out) || cx.run.is_held();
    // What is due to return still returns, whoever asks for the next run.
    let is_going_back = cx.run.is_rolling_back() || cx.is_undoing();
    if (is_held && !is_requested) || is_going_back || cx.apps.is_empty() || !out.events.is_empty() {
        return;
    }
    let triggers: Vec<_> = cx.apps.iter().filter(|app| is_trigger(cx, app)).collect();
    let edited: Vec<_> = cx.apps.iter().filter(|app| app.calls_for_a_run()).collect();
    // After a failure, an edit that is no trigger has put back what the apps run, unless it is a new app or place.
    let is_news = |app: &&GovernedApp<'_>| {
        cx.run.stands()
            || cx.run.is_under_way()
            || app.state.role == Role::Untried
            || (!app.skipped && app.is_redirected() && app.would_move())
    };
    let is_owed = !cx.run.has_started() || cx.shared.next_run.is_some();
    if triggers.is_empty() && !is_owed && !upstream::has_news(cx) && !edited.iter().any(is_news) {
        return;
    }
    // The next run needs a plan of its own: this one has the last run's policy, and has its ending to put into words.
    // An older run's failure, which this one now answers for, is such an ending too.
    let is_to_be_told = |it: &Happening| !matches!(it, Happening::Answered(_) | Happening::AppRemoved { .. });
    if cx.state.this_plan.has_stage_failed || cx.state.this_plan.happenings.iter().any(is_to_be_told) {
        return out.plan_afresh();
    }
    if cx.is_stalled() || !have_edits_stopped(cx, out) {
        return;
    }
    if !cx.run.has_started() && (record_fleet_at_rest(cx, out) || (!is_requested && inherit_rollback(cx, out))) {
        return;
    }
    if cx.facts.paused {
        return out.wait(WaitReason::Refresh, None, None, || "a new release is waiting".to_owned());
    }
    if cx.shared.next_run.as_ref().is_some_and(|next| !next.pins.is_empty()) {
        return match cx.state.release.good_pins {
            Some(_) => begin(cx, out, pins::reported(cx), upstream::followed(cx)),
            None => {
                stops::stop_for_good(cx, out, "the good release that the hotfix builds on was lost with the roster")
            }
        };
    }
    let owed_since = cx.shared.next_run.as_ref().map(|next| next.since);
    // An app of a later stage may have been behind since before the latest run, and still report an older commit.
    let began = cx.run.started_at().filter(|_| cx.run.is_under_way() || !cx.older().is_empty());
    let demand = Demand {
        noticed: owed_since.or(triggers.iter().map(|app| app.status_changed_at()).min()).max(began),
        reported: owed_since.or(triggers.iter().map(|app| app.comparison_changed_at()).min()).max(began),
    };
    let Some((pins, follows)) = pins::resolve(cx, out, &demand, &triggers) else {
        return;
    };
    // Under `after`, the pins that superseded a run may not be on offer yet.
    let must_start = is_owed && (follows.is_none() || is_requested || cx.run.outcome() != Some(Outcome::Superseded));
    let release = &cx.state.release;
    let is_new = release
        .bypassed
        .as_ref()
        .map_or(pins != release.pins || !edited.is_empty(), |bypassed| pins != *bypassed && pins != release.pins);
    if (is_new || must_start) && (is_requested || cx.may_be_fixed()) {
        begin(cx, out, pins, follows);
    } else {
        look_again(cx, out, &pins, &triggers);
    }
}

fn begin(cx: &Context<'_>, out: &mut Decision<'_>, pins: Pins, follows: Option<u32>) {
    out.emit(Event::RunBegan {
        number: cx.run.number().saturating_add(1),
        pins,
        follows,
        untried: arrivals::untried(cx),
    });
}

/// It is OutOfSync at a target that is neither its deployed one nor the last run's.
fn is_trigger(cx: &Context<'_>, app: &GovernedApp<'_>) -> bool {
    let is_outside = || match app.state.progress {
        // Once a latecomer has had the release, only a commit can be its fix.
        Progress::Failed(_) => app.state.is_late() && app.deployed() != app.target.as_ref(),
        Progress::Done(_) | Progress::Unchanged => false,
        // Its branch had not hydrated the release while it was skipped, so it has no pin to catch up with.
        _ if app.target.is_none() && app.live.dry_key().is_some() => false,
        _ => !cx.run.leaves_out(app) && (app.state.is_late() || cx.has_good_release()),
    };
    let is_news = app.status == SyncStatus::OutOfSync && app.reports_another_release();
    is_news && app.is_in_play() && app.last_leg.is_some() && !is_outside() && !app.has_drifted()
}

fn have_edits_stopped<'a>(cx: &Context<'a>, out: &mut Decision<'a>) -> bool {
    let quiet = arrivals::quiet_at(cx.apps.iter().filter(|app| !cx.run.has_started() || app.is_edited()));
    let latest = out.waiting_since(WaitReason::TemplateEdits, None) + EDITS_AT_MOST;
    let have_stopped = quiet.is_none_or(|quiet| out.reached(quiet.min(latest)));
    if !have_stopped {
        out.wait(WaitReason::TemplateEdits, None, None, || "waiting for the apps to stop changing".to_owned());
    }
    have_stopped
}

/// A fleet that is found Synced and Healthy is recorded as successful run 1.
fn record_fleet_at_rest<'a>(cx: &Context<'a>, out: &mut Decision<'a>) -> bool {
    let Some(pins) = pins::at_rest(cx) else {
        return false;
    };
    // There is nothing to expedite.
    out.emit(Event::NextRunChanged(None));
    begin(cx, out, pins, upstream::completed_run(cx));
    cx.state.covered().for_each(|app| out.tell(app, AppEvent::FoundUnchanged));
    for leg in &cx.facts.legs {
        let state = if cx.apps_in(leg).any(|app| !app.skipped) { StageState::Unchanged } else { StageState::Empty };
        out.emit(Event::stage(leg.index, StageEvent::Cleared(state, "")));
    }
    stops::end_run(out, Outcome::Succeeded, "the fleet was found Synced and Healthy".to_owned());
    true
}

/// An earlier rollout of these apps took a release back, and the branch may still hold it.
fn inherit_rollback<'a>(cx: &Context<'a>, out: &mut Decision<'a>) -> bool {
    let Some(app) = cx.state.covered().find(|app| app.shows_a_rollback()) else {
        return false;
    };
    begin(cx, out, pins::reported(cx), None);
    stops::hold(
        out,
        format!("{} was rolled back before this rollout was made, so the release may be the same bad one", app.title()),
    );
    true
}

/// With the failed apps gone, nothing can tell a fix from an unrelated commit. The run is held unless they come back.
fn lacks_its_failed_apps(cx: &Context<'_>, out: &mut Decision<'_>) -> bool {
    let is_open = cx.run.outcome() == Some(Outcome::Failed) && !cx.run.is_held();
    let are_gone =
        is_open && cx.state.absent.iter().any(|it| it.state.failed_a_stage()) && cx.failed_apps().next().is_none();
    if are_gone && !arrivals::awaits_a_return(cx, out, |absentee| absentee.state.failed_a_stage()) {
        out.emit(Event::Run(RunEvent::Held));
    }
    are_gone
}

/// No run starts on these pins. An app may know of a later commit than the ones that were asked.
fn look_again<'a>(cx: &Context<'a>, out: &mut Decision<'a>, pins: &Pins, triggers: &[&GovernedApp<'_>]) {
    let disagrees = |app: &GovernedApp<'_>| app.reported() != Target::pinned(&app.live.sources, pins).as_ref();
    let latest = triggers.iter().map(|app| app.comparison_changed_at()).max();
    let failed =
        cx.failed_apps().filter(|app| app.is_in_play() && !app.drained_somewhere).take(pins::FAILED_APPS_ASKED);
    let unheard = failed.filter(|app| disagrees(app) && latest.is_some_and(|latest| !app.was_refreshed_since(latest)));
    unheard.for_each(|app| out.refresh(app));
    if let Some(dissent) = triggers.iter().filter(|app| disagrees(app)).map(|app| app.comparison_changed_at()).max() {
        pins::refresh_probes(cx, out, dissent);
    }
    upstream::wait(cx, out);
}
