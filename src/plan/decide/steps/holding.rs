//! The goal of a release that may not go on: its workloads stay where they are, and can still scale.

use chrono::TimeDelta;

use super::reading::{act_on, is_driven, is_ours, read};
use super::records::Tracked;
use super::{Scene, forward, gates, showing};
use crate::api::status::WaitReason;
use crate::model::state::Flight;
use crate::model::{Workload, WorkloadState, WorkloadVerb};
use crate::plan::facts::evidence::Steps;
use crate::plan::{Context, Decision, GovernedApp};

/// How long a failed cluster that does not answer keeps its slot while echelon tries to hold it.
const PARKING_PATIENCE: TimeDelta = TimeDelta::seconds(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Grip {
    /// echelon approves nothing, and keeps the gates that were asked for.
    Gates,
    /// Nothing may move.
    Everything,
}

pub fn hold<'a>(scene: &Scene<'_, 'a>, out: &mut Decision<'a>, tracked: &Tracked<'_>, grip: Grip) -> Steps {
    let (&Scene { cx, app, flight, .. }, workload) = (scene, tracked.workload);
    if !workload.is_stepped() {
        return Steps::NotDriven;
    }
    let is_through = workload.is_finished() && !workload.progress.has_given_up && tracked.gate().is_none();
    // One that looks finished while the sync still runs may be about to get its new template.
    if is_through && tracked.has_the_release() && (scene.is_settling() || grip == Grip::Gates) {
        return forward::advance(scene, out, tracked);
    }
    let (is_wanted, is_drained) = (cx.is_wanted(flight.purpose), app.is_drained(cx.stage_of(app)));
    if is_drained {
        out.wait_in_flight(cx, app, WaitReason::Drained, || {
            format!("is drained, and keeps {}", showing::place(workload))
        });
    }
    let is_still = match grip {
        // It only waits at the gates of steps that it has skipped.
        Grip::Everything if workload.is_finished() && scene.is_settling() => true,
        Grip::Everything => keep_still(cx, out, app, workload),
        Grip::Gates if gates::are_asked_of(cx, app, flight) => hold_its_pause(out, app, workload),
        Grip::Gates => true,
    };
    match is_wanted {
        true => Steps::Gated,
        false if is_still => Steps::Parked,
        false => Steps::Moving,
    }
}

/// True unless it is at a pause that will end by itself.
pub fn hold_its_pause(out: &mut Decision<'_>, app: &GovernedApp<'_>, workload: &Workload) -> bool {
    let runs_out = workload.progress.timed.is_some() && !workload.has_a_held_pause();
    if runs_out {
        act_on(out, app, workload, WorkloadVerb::HoldPause);
    }
    !runs_out
}

/// True once the workload will not move by itself. A suspension may keep it from scaling, so that is only for between pauses.
fn keep_still(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>, workload: &Workload) -> bool {
    let verb = match workload.state() {
        // Nothing but echelon lowers a partition.
        _ if !workload.object.kind.has_own_steps => None,
        // Its abort holds it, and a suspension would only keep its bad pods.
        _ if workload.progress.has_given_up => is_ours(cx, &workload.suspended_by).then_some(WorkloadVerb::Resume),
        WorkloadState::Waiting => return hold_its_pause(out, app, workload),
        _ if workload.suspended_by.is_some() || workload.progress.is_closing => None,
        WorkloadState::Held | WorkloadState::NeedsPerson => None,
        // It may only be scaling at a pause.
        WorkloadState::Stale => return false,
        _ => Some(WorkloadVerb::Suspend),
    };
    verb.map(|verb| act_on(out, app, workload, verb)).is_none()
}

/// Holds a failed app's unfinished rollouts, whose timed steps would go on. True when that is over.
pub fn park<'a>(cx: &Context<'a>, out: &mut Decision<'a>, app: &GovernedApp<'a>, flight: Flight) -> bool {
    if !is_driven(cx, app) || cx.is_stalled() || out.reached(flight.since + PARKING_PATIENCE) {
        return true;
    }
    let Some(reading) = read(cx, out, app, flight.since).filter(|reading| reading.read_error.is_none()) else {
        return false;
    };
    let unfinished = reading.workloads.iter().filter(|workload| !workload.is_finished());
    unfinished.filter(|workload| !keep_still(cx, out, app, workload)).count() == 0
}
