//! Turns admitted flights into sync requests: each once, and only while nothing forbids it.

use std::collections::{HashMap, HashSet};

use super::flight::{self, FlightResult};
use super::outlook::{self, Outlook};
use super::{arrivals, dry_runs, steps};
use crate::api::status::WaitReason;
use crate::api::value::Budget;
use crate::model::state::{AppEvent, Contents, Flight, FlightPhase, Purpose, WayBack};
use crate::model::{Effect, STALE_STATUS, SyncRequest, SyncStatus, Target};
use crate::plan::admission::{self, dependencies, gates};
use crate::plan::facts::fleet::Absentee;
use crate::plan::{ClusterIndex, Context, Decision, GovernedApp};

/// Each costs the status two bytes that do not compress, until its operation is seen. A fleet of
/// more than ten times this may have a tenth of its apps unconfirmed, or its plans would multiply.
const MAX_UNCONFIRMED: usize = 1_000;

/// What counts against `maxParallel` for one cluster's apps in one leg.
#[derive(Default)]
struct Siblings {
    total: usize,
    active: usize,
    has_failed: bool,
    /// One was made again in the middle of its turn. It has no flight, or it queues again.
    has_lost_its_turn: bool,
    resumes: bool,
}

pub fn request_syncs<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let is_waiting = |flight: &Flight| {
        flight.purpose != Purpose::Earlier && (flight.phase == FlightPhase::Queued || flight.is_requested())
    };
    let waiting: Vec<_> = cx.apps.iter().filter_map(|app| Some((app, app.state.flight.filter(is_waiting)?))).collect();
    let (queued, requested): (Vec<_>, Vec<_>) =
        waiting.into_iter().partition(|(_, flight)| flight.phase == FlightPhase::Queued);
    requested.iter().for_each(|&(app, flight)| request(cx, out, app, flight));
    if queued.is_empty() {
        return;
    }
    let mut unconfirmed = requested.len();
    let (mut siblings, others) = count_siblings(cx, &queued.iter().map(|(app, _)| app.cluster_index).collect());
    for (app, flight) in queued {
        let is_release = flight.purpose == Purpose::Release;
        let siblings = siblings.entry((app.cluster_index, app.state.stage)).or_default();
        let others = others.get(&app.cluster_index).filter(|_| is_release).map_or(0, |count| *count);
        let limit = cx.stage_of(app).max_parallel.of(siblings.total + others);
        // A sibling that is being made again may come back in the middle of its sync.
        let is_sibling = |it: &Absentee<'_>| it.record.cluster == app.cluster_name() && it.state.is_in_its_turn();
        let takes_turns =
            is_release && !app.state.known.placed && cx.stage_of(app).max_parallel != Budget::Percent(100);
        let is_held = takes_turns && (siblings.resumes || arrivals::awaits_a_remake(cx, out, is_sibling));
        // The cluster is admitted again only once none of its apps has a flight.
        let makes_way = (is_release && siblings.has_failed) || (takes_turns && siblings.has_lost_its_turn);
        let has_turn =
            !is_held && siblings.active + others < limit && unconfirmed < MAX_UNCONFIRMED.max(cx.apps.len() / 10);
        if !has_turn && others > 0 && cx.lanes().len() > 1 {
            out.wait_in_flight(cx, app, WaitReason::Turn, || "waits for another run's sync in its cluster".to_owned());
        }
        if makes_way || is_called_off(cx, app, flight.purpose) {
            call_off(cx, out, app);
        } else if app.has_carried(&cx.operation_id(app)) {
            // A request that was given up for lost has landed after all.
            out.tell(app, AppEvent::SyncSeen);
        } else if admission::must_leave_the_queue(cx, out, app, flight.purpose) {
            call_off(cx, out, app);
        } else if let Some(result) = hindrance(cx, out, app, flight, has_turn) {
            flight::conclude(cx, out, app, result);
        } else {
            out.tell(
                app,
                AppEvent::Requested { before: app.mark_before_request(), is_synced: app.status == SyncStatus::Synced },
            );
            siblings.active += 1;
            unconfirmed += 1;
        }
    }
}

type Counts = (HashMap<(ClusterIndex, Option<u16>), Siblings>, HashMap<ClusterIndex, usize>);

/// Also counts, for each cluster, the syncs that are left over from earlier runs, are on the side or are another run's.
fn count_siblings(cx: &Context<'_>, clusters: &HashSet<ClusterIndex>) -> Counts {
    let (mut all, mut others) = Counts::default();
    let is_touched =
        |app: &&GovernedApp<'_>| app.state.attempt > 0 || app.state.flight.is_some() || app.state.has_failed();
    for app in cx.apps.iter().filter(is_touched).filter(|app| clusters.contains(&app.cluster_index)) {
        let siblings = all.entry((app.cluster_index, app.state.stage)).or_default();
        let is_queued = app.state.is_in_phase(FlightPhase::Queued);
        siblings.total += usize::from(app.state.attempt > 0);
        siblings.active += usize::from(app.state.attempt > 0 && app.state.flight.is_some() && !is_queued);
        let has_begun = app.state.is_in_its_turn() && app.is_in_stages();
        siblings.has_lost_its_turn |= app.state.has_lost_its_turn() && app.is_in_stages();
        siblings.resumes |= has_begun && is_queued;
        siblings.has_failed |= app.state.failed_a_stage();
        let is_other =
            |flight: Flight| flight.purpose != Purpose::Release || (is_queued && app.running_for_us().is_some());
        *others.entry(app.cluster_index).or_default() += usize::from(app.state.flight.is_some_and(is_other));
    }
    let elsewhere = cx.lanes().iter_enumerated().filter(|(lane, _)| *lane != cx.lane).flat_map(|(_, lane)| &lane.apps);
    for app in elsewhere.filter(|app| app.state.flight.is_some_and(|flight| flight.phase != FlightPhase::Queued)) {
        *others.entry(app.cluster_index).or_default() += 1;
    }
    (all, others)
}

/// True if the sync is no longer wanted, or must not hold a slot while it waits.
fn is_called_off(cx: &Context<'_>, app: &GovernedApp<'_>, purpose: Purpose) -> bool {
    let would_stray = match purpose {
        Purpose::Rollback => !app.can_return(),
        Purpose::Repair => app.would_move() || !(app.needs_repair() || cx.strategy.reapply_every.is_some()),
        _ => app.is_redirected(),
    };
    !cx.is_wanted(purpose)
        || (matches!(purpose, Purpose::Join | Purpose::Repair) && app.status == SyncStatus::Unknown)
        || gates::is_set_aside(app, purpose, cx.leg_of(app))
        || cx.destination(app, purpose).is_none_or(|target| !app.can_be_pinned_to(&target))
        || would_stray
}

/// A sync that has been sent keeps its slot until its cluster has come to rest.
pub fn call_off(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>) {
    let is_stranded = app.state.flies_for(Purpose::Rollback) && app.state.way_back == WayBack::Due && !app.can_return();
    if is_stranded {
        out.tell(app, AppEvent::WayBackReset(WayBack::NoTarget));
    }
    // A rollback that is still due is admitted again for as long as it has a flight.
    let keeps_its_slot = is_stranded || !app.state.flies_for(Purpose::Rollback);
    out.tell(app, AppEvent::GivenUp(app.left_over(cx.now).filter(|_| keeps_its_slot)));
}

/// What keeps a queued sync from being requested.
fn hindrance<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    app: &'a GovernedApp<'a>,
    flight: Flight,
    has_turn: bool,
) -> Option<FlightResult> {
    let purpose = flight.purpose;
    if !cx.may_act(purpose) {
        return Some(FlightResult::Waiting);
    }
    if app.live.is_busy() {
        if purpose == Purpose::Rollback || app.waits_at_a_step() {
            out.terminate(app);
        } else if let Some(blocked) = app.running_for_us().and_then(|earlier| earlier.blocked) {
            return Some(flight::wait_while_blocked(cx, out, app, blocked));
        }
        return Some(flight::wait_for_other_operation(cx, out, app));
    }
    let changed = match purpose {
        Purpose::Rollback => change_of_rollback(cx, out, app),
        Purpose::Release | Purpose::CatchUp => change_of_need(cx, out, app),
        _ => None,
    };
    if changed.is_some() {
        return changed;
    }
    // A person's wait is named before the window is asked, since nothing wakes the planner when that closes.
    let is_emptying = app.state.known.contents == Contents::Nothing && purpose.carries_the_release();
    if let Some(result) = is_emptying.then(|| dry_runs::hold_if_emptying(cx, out, app)).flatten() {
        return Some(result);
    }
    if let Some(result) = steps::refuse(cx, out, app, flight) {
        return Some(result);
    }
    if !has_turn || !gates::is_open(cx, out, app, purpose, cx.leg_of(app)) {
        return Some(FlightResult::Waiting);
    }
    if let Some(result) = purpose.carries_the_release().then(|| dry_runs::hold_if_emptying(cx, out, app)).flatten() {
        return Some(result);
    }
    if app.live.is_in_a_dry_run() {
        out.terminate(app);
        out.wait_in_flight(cx, app, WaitReason::Sync, || "waits for a dry run to end".to_owned());
        return Some(FlightResult::Going);
    }
    steps::prepare(cx, out, app, flight)
}

fn change_of_rollback(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>) -> Option<FlightResult> {
    let must_prune = cx.rollback_prunes() && app.left_behind().is_some();
    if app.was_synced_in_run(&cx.operation_id(app), app.record.good.as_ref()) && !must_prune {
        // It has been returned already, and a skip cut the wait for its health short.
        out.tell(app, AppEvent::SyncOver { has_arrived: true });
    } else if app.went_silent() || app.problem().is_some() {
        out.wait_in_flight(cx, app, WaitReason::Comparison, || {
            format!("returns as soon as it can be reached. {}", app.why_unknown())
        });
        return Some(FlightResult::Going);
    } else if app.state.has_failed_to_return() && !app.state.has_failed() {
        // It was overdue and has given its slot to another, so it bids for one again.
        out.tell(app, AppEvent::GivenUp(None));
        out.tell(app, AppEvent::WayBackReset(WayBack::Due));
    } else {
        return None;
    }
    Some(FlightResult::Changed)
}

/// What it needed when it was admitted may have changed while it queued.
fn change_of_need<'a>(cx: &Context<'a>, out: &mut Decision<'a>, app: &GovernedApp<'a>) -> Option<FlightResult> {
    match outlook::need(cx, out, app) {
        Outlook::Sync => return None,
        Outlook::NotCompared => {
            out.refresh_if_due(cx, app);
            out.wait_in_flight(cx, app, WaitReason::Refresh, || {
                "waits for Argo CD to compare it with the release".to_owned()
            });
            return Some(FlightResult::Going);
        }
        Outlook::Verify => out.tell(app, AppEvent::SyncOver { has_arrived: app.was_synced_to(app.target.as_ref()) }),
        _ => call_off(cx, out, app),
    }
    Some(FlightResult::Changed)
}

/// The request is in the state and no operation of ours has shown. The app's version guards each repeat.
fn request(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>, flight: Flight) {
    let purpose = flight.purpose;
    let is_allowed = !is_called_off(cx, app, purpose)
        && (app.status != SyncStatus::Unknown || purpose == Purpose::Rollback)
        && gates::is_open(cx, out, app, purpose, cx.leg_of(app))
        && dependencies::standing(cx, app, purpose) == dependencies::Standing::Ready;
    match (cx.destination(app, purpose).filter(|_| is_allowed), flight.clock_stopped) {
        // The deadline does not move here: `since` must stay before any request that was sent.
        (Some(_), Some(_)) => out.tell(app, AppEvent::ClockStarted { credit: false }),
        (Some(target), None) => {
            if !app.live.is_busy() && !app.live.is_in_a_dry_run() {
                out.effects.push(Effect::Sync(sync_request(cx, app, purpose, target)));
                out.wait_in_flight(cx, app, WaitReason::Sync, || "is syncing".to_owned());
            }
            flight::conclude(cx, out, app, FlightResult::Going);
        }
        (None, None) => out.tell(app, AppEvent::ClockStopped),
        // An earlier request may still land, so the slot is kept for a while.
        (None, Some(stopped)) if !out.reached(stopped + STALE_STATUS) => {
            out.wait_in_flight(cx, app, WaitReason::Sync, || {
                "holds a slot until it is certain that no sync was requested".to_owned()
            })
        }
        (None, Some(_)) => {
            if !app.failed_for_us() {
                out.tell(app, AppEvent::Settled);
            }
            out.tell(app, AppEvent::Requeued);
        }
    }
}

fn sync_request(cx: &Context<'_>, app: &GovernedApp<'_>, purpose: Purpose, target: Target) -> SyncRequest {
    let is_back = purpose == Purpose::Rollback || app.state.way_back == WayBack::Returned;
    SyncRequest {
        app: app.live.clone(),
        id: cx.operation_id(app),
        // A rollout that is made again learns of a rollback only from the apps' last operations.
        purpose: if is_back { Purpose::Rollback } else { purpose },
        target,
        prune: if is_back { cx.rollback_prunes() } else { cx.strategy.prune },
        runs_hooks: purpose != Purpose::Repair || app.needs_repair(),
        retry: cx.strategy.retry.clone(),
    }
}
