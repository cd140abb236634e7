//! How a flight ends: it lands, fails, or runs into its deadline.

use crate::api::status::WaitReason;
use crate::model::state::{AppEvent, Cause, Excuse, Flight, FlightPhase, Purpose};
use crate::model::{Blocked, STALE_STATUS};
use crate::plan::facts::evidence::NEXT_COMPARISON;
use crate::plan::{Context, Decision, GovernedApp};

/// A cluster that keeps coming back and going silent again is not tried for ever.
const MAX_ROLLBACK_ATTEMPTS: u32 = 5;

/// What one look at a flight has found.
pub enum FlightResult {
    /// The deadline's clock runs.
    Going,
    /// It waits for a person, a window or its peers, and the clock stands still.
    Waiting,
    /// An event has changed it, so the next round looks again.
    Changed,
    Healthy(Excuse),
    Failed(Cause),
}

pub fn conclude(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>, result: FlightResult) {
    let Some(flight) = app.state.flight else {
        return;
    };
    match (result, flight.clock_stopped) {
        (FlightResult::Failed(cause), _) => fail(cx, out, app, cause),
        (FlightResult::Healthy(excuse), _) => land(out, app, flight, excuse),
        (FlightResult::Waiting, None) => out.tell(app, AppEvent::ClockStopped),
        (FlightResult::Waiting, Some(_)) | (FlightResult::Changed, _) => {}
        (FlightResult::Going, Some(_)) => out.tell(app, AppEvent::ClockStarted { credit: true }),
        (FlightResult::Going, None) => {
            let stage = cx.stage_of(app);
            // An outage of echelon's must not fail a sound app. After one, health is timed anew and members are read again.
            let grace = stage.progress_deadline.min(stage.min_healthy + STALE_STATUS + NEXT_COMPARISON);
            let deadline = (flight.since + stage.progress_deadline).max(cx.followed_since(app) + grace);
            if !app.state.has_failed_to_return() && out.reached(deadline) {
                fail(cx, out, app, Cause::Deadline);
            }
        }
    }
}

fn land(out: &mut Decision<'_>, app: &GovernedApp<'_>, flight: Flight, excuse: Excuse) {
    if app.state.known.unsettled && app.newly_synced_to().is_some() {
        out.tell(app, AppEvent::Settled);
    }
    let in_full = match flight.purpose {
        Purpose::Release => !app.never_left_good(),
        // Its old version may run in the place that the release moved it to.
        Purpose::Rollback => app.placement.agrees_with(app.placements().good),
        _ => true,
    };
    out.tell(app, AppEvent::Landed { excuse, in_full });
}

pub fn fail(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>, cause: Cause) {
    // These are found out about the release itself, whatever sync is under way.
    let is_the_releases = matches!(cause, Cause::Check | Cause::Unwell | Cause::Unreachable | Cause::Degraded);
    match app.state.flight {
        Some(flight) if flight.purpose == Purpose::Rollback => fail_rollback(cx, out, app, flight, cause),
        // The app keeps its progress, and the repair its backoff.
        Some(flight) if flight.purpose == Purpose::Repair && !(app.state.is_done() && is_the_releases) => {
            abort(out, app)
        }
        _ => fail_outright(out, app, cause),
    }
}

/// Fails the app itself, whatever its flight is for.
pub fn fail_outright(out: &mut Decision<'_>, app: &GovernedApp<'_>, cause: Cause) {
    out.tell(app, AppEvent::Failed(cause));
    abort(out, app);
}

fn abort(out: &mut Decision<'_>, app: &GovernedApp<'_>) {
    if let Some(flight) = app.state.flight.filter(|flight| flight.phase != FlightPhase::Ending) {
        // A queued app may have waited for an earlier run's sync, which must end too.
        let is_running = flight.phase != FlightPhase::Queued || app.running_for_us().is_some();
        out.tell(app, if is_running { AppEvent::Aborted } else { AppEvent::GivenUp(None) });
    }
}

/// A rollback that is merely late is named as failed, and carries on: the cluster may come back.
fn fail_rollback(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>, flight: Flight, cause: Cause) {
    let goes_on = cause == Cause::Deadline && flight.phase != FlightPhase::Settling;
    let is_retried = cause == Cause::Sync && app.went_silent() && app.state.attempt < MAX_ROLLBACK_ATTEMPTS;
    let owes_undo = cause == Cause::Sync && !is_retried && cx.stage_of(app).workloads.is_some();
    out.tell(app, AppEvent::RollbackFailed { cause, owes_undo });
    if is_retried {
        let flight = Flight::new(Purpose::Rollback, FlightPhase::Queued, app.live.health, cx.now);
        out.tell(app, AppEvent::Admitted { flight, is_bystander: false });
    } else if !goes_on {
        out.tell(app, AppEvent::GivenUp(None));
    }
}

pub fn wait_while_blocked(
    cx: &Context<'_>,
    out: &mut Decision<'_>,
    app: &GovernedApp<'_>,
    blocked: Blocked,
) -> FlightResult {
    match blocked {
        Blocked::PruneConfirmation => out.wait_in_flight(cx, app, WaitReason::PruneConfirmation, || {
            format!("waits for a person to confirm pruning: {}", cx.argocd_command("confirm-deletion", app))
        }),
        Blocked::SyncWindow => out.wait_in_flight(cx, app, WaitReason::Window, || {
            "is held by its project's sync window, and goes on when that opens".to_owned()
        }),
    }
    FlightResult::Waiting
}

pub fn wait_for_other_operation(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>) -> FlightResult {
    out.wait_in_flight(cx, app, WaitReason::OtherOperation, || {
        format!("waits for another operation to end; to end it: {}", cx.argocd_command("terminate-op", app))
    });
    FlightResult::Going
}
