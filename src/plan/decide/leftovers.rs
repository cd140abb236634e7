//! Flights that no longer count for anything, and hold a slot until their cluster has come to rest.

use super::steps;
use crate::api::status::WaitReason;
use crate::model::STALE_STATUS;
use crate::model::state::{AppEvent, Cause, Flight, FlightPhase, Progress};
use crate::plan::facts::evidence::Aftermath;
use crate::plan::{Context, Decision, GovernedApp};

pub fn wind_down<'a>(cx: &Context<'a>, out: &mut Decision<'a>, app: &'a GovernedApp<'a>, flight: Flight) {
    let deadline = flight.since + cx.stage_of(app).progress_deadline;
    let (is_late, is_ending) = (out.reached(deadline), flight.phase == FlightPhase::Ending);
    let (is_untouchable, is_undone) = (app.skipped || app.drained_somewhere, app.state.in_cluster.undone);
    let (is_at_rest, is_settled) = if app.running_for_us().is_some() {
        let is_unwanted =
            is_late || app.waits_at_a_step() || (is_ending && app.state.progress != Progress::Failed(Cause::Check));
        if is_undone || (is_unwanted && !is_untouchable && !cx.only_watches()) {
            out.terminate(app);
        }
        (is_untouchable && is_late, false)
    } else if app.awaits_its_request() {
        let was_never_sent = out.reached(flight.since + STALE_STATUS);
        (was_never_sent, was_never_sent && !app.failed_for_us())
    } else {
        let is_moving = app.aftermath() == Aftermath::OurSync && !(is_ending || is_late || app.skipped);
        (!is_moving || out.has_come(app.comes_to_rest_at()), app.aftermath() != Aftermath::Unknown)
    };
    if is_settled && app.state.known.unsettled {
        out.tell(app, AppEvent::Settled);
    }
    // One that has an attempt is of an earlier run whose failure this one answers for.
    let is_stopped = is_ending || (cx.run.is_halted() && app.state.attempt > 0);
    let is_parked = !is_stopped || is_untouchable || is_undone || steps::park(cx, out, app, flight);
    if is_at_rest && is_parked {
        out.tell(app, AppEvent::GivenUp(None));
    } else if !is_at_rest {
        out.wait(WaitReason::EarlierRun, Some(app.cluster_name()), Some(deadline).filter(|_| !is_late), || {
            format!("{} holds a slot until its last sync has run its course", app.title())
        });
    }
}
