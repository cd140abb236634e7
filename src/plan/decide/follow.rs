//! Follows each flight from its request to its end: is the app healthy on what it was synced to?

use super::flight::{self, FlightResult};
use super::{custody, leftovers, steps, syncs};
use crate::api::spec::OnNewRelease;
use crate::api::status::WaitReason;
use crate::api::value::span;
use crate::model::state::{AppEvent, Cause, Flight, FlightPhase, Known, Purpose};
use crate::model::{Health, SyncStatus, Time};
use crate::plan::admission::budget;
use crate::plan::facts::evidence::{Arrival, Steps, SyncProgress};
use crate::plan::text::clock;
use crate::plan::{Context, Decision, Event, GovernedApp, StageEvent};

pub fn follow_flights<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    for app in cx.apps {
        if cx.run.is_under_way() && app.enrolled && observe(cx, out, app) {
            continue;
        }
        match app.state.flight {
            // Another cluster may be waiting for that slot.
            None => _ = out.has_come(budget::drained_slot_ends_at(cx, app)),
            Some(_) if app.cluster.is_none() => out.tell(app, AppEvent::GivenUp(None)),
            Some(flight) if flight.phase == FlightPhase::Ending || flight.purpose == Purpose::Earlier => {
                leftovers::wind_down(cx, out, app, flight);
            }
            Some(flight) if flight.phase == FlightPhase::Queued => {}
            // A skipped app is followed no more, but holds its slot while its operation runs.
            Some(_) if app.skipped => out.tell(app, AppEvent::GivenUp(app.left_over(cx.now))),
            Some(flight) => follow(cx, out, app, flight),
        }
    }
}

/// Keeps what Argo CD's comparison shows now, and will not once the branch has moved on. True if that is news.
fn observe(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>) -> bool {
    let known = app.state.known;
    let keeper = custody::is_awaited(app)
        .then(|| cx.older().iter().filter_map(|older| older.counterpart(app)).find(|theirs| theirs.state.is_kept()));
    let vouches = keeper.flatten().map_or_else(|| app.vouches_now(), |keeper| app.vouches_behind(keeper));
    // What a newer run has brought has yet to pass that run's stages, even where it equals this one's target.
    let vouches = vouches && (known.vouches || !app.is_overtaken());
    let was_synced = known.was_synced || app.status == SyncStatus::Synced;
    let is_guarded = !cx.strategy.allow_empty && app.state.is_pending();
    let contents = is_guarded.then(|| app.compared_contents()).flatten().unwrap_or(known.contents);
    let is_news = known != Known { vouches, was_synced, contents, ..known };
    if is_news {
        out.tell(app, AppEvent::Observed { vouches, was_synced, contents });
    }
    // Otherwise a revert supersedes the run, or waits until it has ended.
    let goes_on_after_a_revert = cx.strategy.on_new_release == OnNewRelease::Pipeline || !cx.is_latest();
    if !is_news && known.differs != (goes_on_after_a_revert && app.differs_now(keeper.flatten())) {
        out.tell(app, AppEvent::Differs(!known.differs));
    }
    is_news
}

fn follow<'a>(cx: &Context<'a>, out: &mut Decision<'a>, app: &'a GovernedApp<'a>, flight: Flight) {
    if app.needs_a_sync_after_all(cx.run.number()) {
        // One that was admitted for a sync has passed the stage's gates, and keeps its slot.
        return out.tell(app, if app.state.attempt > 0 { AppEvent::Requeued } else { AppEvent::GivenUp(None) });
    }
    if !flight.turned_synced && app.has_been_synced_since(Some(flight.since)) {
        out.tell(app, AppEvent::TurnedSynced);
    }
    let is_settling = flight.phase == FlightPhase::Settling;
    let of_the_sync = if is_settling { FlightResult::Going } else { follow_sync(cx, out, app, flight) };
    // The spec may have been edited before Argo CD began the sync, which then brings anything.
    let cannot_arrive = flight.purpose == Purpose::Rollback && !app.can_return();
    let result = match of_the_sync {
        FlightResult::Failed(_) | FlightResult::Changed => of_the_sync,
        // `syncs` has the word on a request that may still have to be written.
        _ if flight.is_requested() => return,
        _ if cannot_arrive && is_settling => return syncs::call_off(cx, out, app),
        _ if cannot_arrive => of_the_sync,
        _ => match steps::drive(cx, out, app, flight) {
            Steps::Failed(cause) => FlightResult::Failed(cause),
            Steps::Changed => FlightResult::Changed,
            Steps::Parked if is_settling => {
                // Its pods may still be on their way to the next step, and the older runs would take its slot at once.
                let keeps_its_slot = !cx.older().is_empty() && !cx.run.is_halted();
                return out.tell(app, AppEvent::GivenUp(app.left_over(cx.now).filter(|_| keeps_its_slot)));
            }
            Steps::Gated => FlightResult::Waiting,
            steps if is_settling => await_health(cx, out, app, flight, steps),
            _ => of_the_sync,
        },
    };
    flight::conclude(cx, out, app, result);
}

fn follow_sync(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>, flight: Flight) -> FlightResult {
    let event = match app.sync_progress(flight, &cx.operation_id(app), cx.destination(app, flight.purpose).as_ref()) {
        SyncProgress::Unsent => return FlightResult::Going,
        SyncProgress::Behind => return flight::wait_for_other_operation(cx, out, app),
        SyncProgress::Running(_) | SyncProgress::Failed if flight.is_requested() => AppEvent::SyncSeen,
        SyncProgress::Failed => return FlightResult::Failed(Cause::Sync),
        SyncProgress::Running(running) => {
            if let Some(blocked) = running.blocked {
                return flight::wait_while_blocked(cx, out, app, blocked);
            }
            // Whatever has stopped the clock, such as a drain, is what it waits for.
            if flight.clock_stopped.is_none() {
                out.wait_in_flight(cx, app, WaitReason::Sync, || {
                    format!("is syncing{}", app.with_cure(running.message))
                });
            }
            return FlightResult::Going;
        }
        SyncProgress::Arrived if app.was_synced_to_nothing() && !cx.strategy.allow_empty => {
            return FlightResult::Failed(Cause::Emptied);
        }
        SyncProgress::Arrived => AppEvent::SyncOver { has_arrived: true },
        SyncProgress::Replaced => AppEvent::SyncOver { has_arrived: false },
    };
    out.tell(app, event);
    FlightResult::Changed
}

fn await_health(
    cx: &Context<'_>,
    out: &mut Decision<'_>,
    app: &GovernedApp<'_>,
    flight: Flight,
    steps: Steps,
) -> FlightResult {
    if app.live.is_busy() {
        return flight::wait_for_other_operation(cx, out, app);
    }
    if flight.purpose == Purpose::Release && app.was_taken_back() {
        return FlightResult::Failed(Cause::Replaced);
    }
    let Arrival { degraded_at, replaced_at, done_at, is_by_time_alone, excuse } =
        app.arrival(flight, cx.stage_of(app), cx.destination(app, flight.purpose).as_ref(), steps);
    let results = [
        (degraded_at, FlightResult::Failed(Cause::Degraded)),
        (replaced_at, FlightResult::Failed(Cause::Replaced)),
        (done_at, FlightResult::Healthy(excuse)),
    ];
    if let Some((_, result)) = results.into_iter().find(|(time, _)| out.has_come(*time)) {
        let is_unwitnessed =
            is_by_time_alone && flight.purpose == Purpose::Release && matches!(result, FlightResult::Healthy(_));
        out.events.extend(app.leg().filter(|_| is_unwitnessed).map(|leg| Event::stage(leg, StageEvent::JudgedByTime)));
        return result;
    }
    if matches!(steps, Steps::NotDriven | Steps::Done { .. }) {
        out.wait_in_flight(cx, app, WaitReason::Health, || describe_health(cx, app, done_at));
    }
    FlightResult::Going
}

fn describe_health(cx: &Context<'_>, app: &GovernedApp<'_>, done_at: Option<Time>) -> String {
    let stage = cx.stage_of(app);
    match (done_at, app.live.health) {
        (Some(done_at), _) => format!("is synced, and is done if it stays Healthy until {}", clock(done_at)),
        _ if app.status == SyncStatus::Unknown => format!("is synced, but cannot be compared. {}", app.why_unknown()),
        (_, Health::Suspended) if stage.workloads.is_none() => {
            "is Suspended: resume it in the cluster, or give the stage `workloads` so that echelon steps it".to_owned()
        }
        (_, Health::Degraded) if !app.reads_degraded_while_updating() => {
            format!("is Degraded, and fails if that lasts {}", span(stage.max_degraded))
        }
        (_, health) => format!("is synced and {health:?}; waiting for it to be Healthy"),
    }
}
