//! What an in-cluster step waits for: its hold, the checks, a person, and the rest of its wave.

use super::reading::{has_applied, is_finished};
use crate::api::spec::Resume;
use crate::api::status::WaitReason;
use crate::api::strategy::Workloads;
use crate::model::state::{Flight, FlightPhase, Purpose};
use crate::model::{Workload, WorkloadState};
use crate::plan::admission::gates;
use crate::plan::decide::checks;
use crate::plan::facts::app::has_steps;
use crate::plan::{Context, Decision, GovernedApp, Leg};

/// Only a release's own steps have gates: any other sync goes to something that has passed them.
pub fn may_approve<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    app: &GovernedApp<'a>,
    flight: Flight,
    workload: &Workload,
) -> bool {
    let leg = cx.leg_of(app);
    match (&leg.stage.workloads, flight.purpose) {
        (None, purpose) => purpose == Purpose::Rollback,
        // An app that someone else synced was admitted without passing the stage's gates.
        // The window is asked last, since nothing wakes the planner when an open one closes.
        (Some(settings), Purpose::Release) => {
            gates::has_approval(cx, out, leg)
                && (workload.step == 0 || has_passed_step(cx, out, app, flight, workload, settings))
                && (app.state.attempt > 0 || gates::has_open_window(cx, out, app, Purpose::Release, Some(leg)))
        }
        (Some(_), _) => true,
    }
}

fn has_passed_step<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    app: &GovernedApp<'a>,
    flight: Flight,
    workload: &Workload,
    settings: &Workloads,
) -> bool {
    let (leg, Workload { object, step, steps, .. }) = (cx.leg_of(app), workload);
    let held_until = workload.since + settings.step_hold;
    let has_held = out.reached(held_until);
    if !has_held {
        out.wait(WaitReason::Bake, Some(app.cluster_name()), Some(held_until), || {
            format!("{} holds {object} at step {step} of {steps}", app.title())
        });
    }
    let group = leg.group_at(app.cluster_index).map(std::slice::from_ref);
    if !checks::have_passed(cx, out, leg, group.unwrap_or_default(), held_until) || !has_held {
        return false;
    }
    if settings.resume == Resume::Manual && flight.approved_step < *step {
        out.wait_in_flight(cx, app, WaitReason::StepApproval, || {
            let command = cx.command_for("approve", app.cluster_name());
            format!("has {object} waiting at step {step} of {steps}: {command}")
        });
        return false;
    }
    !settings.lockstep || *out.waves.entry((leg.index, *step)).or_insert_with(|| has_wave_reached(cx, leg, *step))
}

fn has_wave_reached<'a>(cx: &Context<'a>, leg: &'a Leg<'a>, step: u16) -> bool {
    let is_there = |workload: &Workload| match workload.state {
        WorkloadState::Stale => false,
        WorkloadState::Waiting => workload.step >= step,
        _ => is_finished(workload) || workload.step > step,
    };
    let peers = cx
        .apps_in(leg)
        .filter(|app| app.state.is_getting_the_release() && app.leg() == Some(leg.index) && has_steps(app.live));
    // An app that queues behind another of its cluster cannot come before that one has finished.
    let is_behind = |flight: &Flight| flight.phase == FlightPhase::Queued && flight.clock_stopped.is_some();
    peers.filter_map(|app| Some((app, app.state.flight.filter(|flight| !is_behind(flight))?))).all(|(app, flight)| {
        let reading = cx.snapshot.readings.get(&app.live.name);
        reading.filter(|reading| reading.read_at >= app.operated_at() && reading.read_error.is_none()).is_some_and(
            |reading| {
                let mut stepped = reading.workloads.iter().filter(|workload| workload.object.kind.has_steps());
                stepped.all(|workload| has_applied(cx, app, flight, workload) && is_there(workload))
            },
        )
    })
}
