//! Keeping workloads still: claiming CloneSets before a sync, and suspending rollouts.

use chrono::TimeDelta;

use super::reading::{act_on, is_driven, is_finished, is_ours, read, read_whole};
use crate::api::status::WaitReason;
use crate::model::state::{Flight, Purpose};
use crate::model::{Workload, WorkloadKind, WorkloadState, WorkloadVerb};
use crate::plan::{Context, Decision, GovernedApp};

/// How long a failed cluster that does not answer keeps its slot while echelon tries to suspend it.
const PARKING_PATIENCE: TimeDelta = TimeDelta::seconds(60);

/// True if this flight takes the app's CloneSets through batches.
pub fn is_batched(cx: &Context<'_>, app: &GovernedApp<'_>, flight: Flight) -> bool {
    let settings = cx.stage_of(app).workloads.as_ref();
    flight.purpose == Purpose::Release && settings.is_some_and(|settings| !settings.clone_set_batches.is_empty())
}

/// True once every CloneSet that the stage steps is held, so that the sync reaches none of its pods.
pub fn claim_clone_sets<'a>(cx: &Context<'a>, out: &mut Decision<'a>, app: &GovernedApp<'a>, flight: Flight) -> bool {
    if !is_batched(cx, app, flight) || !app.has_clone_set() {
        return true;
    }
    let Some(reading) = read_whole(cx, out, app, flight.since) else {
        return false;
    };
    let mut is_ready = true;
    for workload in reading.workloads.iter().filter(|workload| workload.object.kind == WorkloadKind::CloneSet) {
        // One left part-way by an earlier run is claimed again, or the sync would skip its first batches.
        if !is_ours(cx, &workload.claimed_by) || workload.step > 0 {
            is_ready = false;
            act_on(out, app, workload, WorkloadVerb::Claim);
            out.wait_in_flight(cx, app, WaitReason::Step, || format!("waits until {} is claimed", workload.object));
        }
    }
    is_ready
}

/// True once the workload will not move by itself.
pub fn suspend(out: &mut Decision<'_>, app: &GovernedApp<'_>, workload: &Workload) -> bool {
    // Nothing but echelon lowers a CloneSet's partition.
    let is_still = workload.object.kind == WorkloadKind::CloneSet
        || workload.suspended_by.is_some()
        || workload.state == WorkloadState::Held;
    if !is_still {
        act_on(out, app, workload, WorkloadVerb::Suspend);
    }
    is_still
}

/// Suspends a failed app's unfinished rollouts, whose timed steps would go on. True when that is over.
pub fn park<'a>(cx: &Context<'a>, out: &mut Decision<'a>, app: &GovernedApp<'a>, flight: Flight) -> bool {
    if !is_driven(cx, app) || cx.is_stalled() || out.reached(flight.since + PARKING_PATIENCE) {
        return true;
    }
    let Some(reading) = read(cx, out, app, flight.since, false).filter(|reading| reading.read_error.is_none()) else {
        return false;
    };
    let moving = reading.workloads.iter().filter(|workload| workload.object.kind.has_steps() && !is_finished(workload));
    moving.filter(|workload| !suspend(out, app, workload)).count() == 0
}
