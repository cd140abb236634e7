//! What an in-cluster step waits for: its time, the checks, a person, and the rest of its wave.

use chrono::TimeDelta;

use super::reading::is_driven;
use super::records::Tracked;
use super::{Scene, showing};
use crate::api::request::Approval;
use crate::api::spec::Resume;
use crate::api::status::WaitReason;
use crate::api::strategy::{Stage, Workloads};
use crate::model::state::{Flight, FlightPhase, Purpose};
use crate::model::{ObjectRef, Time, WorkloadState};
use crate::plan::admission::gates;
use crate::plan::decide::checks;
use crate::plan::decide::requests::Answer;
use crate::plan::text::counted;
use crate::plan::{Context, Decision, GovernedApp, Leg};

/// True if the stage wants more of a step than that it is reached, so that no pause may end by itself.
pub fn are_asked_by(stage: &Stage) -> bool {
    stage.workloads.as_ref().is_some_and(|settings| {
        settings.resume == Resume::Manual
            || !settings.step_hold.is_zero()
            || settings.lockstep
            || !stage.checks.is_empty()
    })
}

/// Only a release's own steps have gates: any other sync goes to something that has passed them.
pub fn are_asked_of(cx: &Context<'_>, app: &GovernedApp<'_>, flight: Flight) -> bool {
    flight.purpose == Purpose::Release && are_asked_by(cx.stage_of(app)) && !are_waived(cx, app, flight)
}

pub fn are_waived(cx: &Context<'_>, app: &GovernedApp<'_>, flight: Flight) -> bool {
    flight.purpose == Purpose::Release && cx.status_of(cx.leg_of(app)).promoted_in_full
}

fn settings<'a>(cx: &Context<'a>, app: &GovernedApp<'_>, flight: Flight) -> Option<&'a Workloads> {
    cx.stage_of(app).workloads.as_ref().filter(|_| are_asked_of(cx, app, flight))
}

/// When its timed pause and its `stepHold`, which run side by side, are both over.
pub fn hold_ends(cx: &Context<'_>, app: &GovernedApp<'_>, flight: Flight, tracked: &Tracked<'_>) -> Option<Time> {
    let is_promoted = flight.purpose == Purpose::Release && cx.status_of(cx.leg_of(app)).promoted_at.is_some();
    let is_hurried = is_promoted || (flight.purpose.carries_the_release() && cx.run.is_expedited());
    let own = tracked.workload.progress.timed.map(|pause| pause.length);
    let asked = settings(cx, app, flight).map(|settings| settings.step_hold).filter(|_| tracked.gate() > Some(0));
    let length = own.max(asked).filter(|_| !is_hurried).unwrap_or(TimeDelta::zero());
    tracked.record.stand.map(|(_, since)| since + length)
}

/// The step for which it waits for `echelon approve`.
pub fn step_to_approve(cx: &Context<'_>, app: &GovernedApp<'_>, flight: Flight, tracked: &Tracked<'_>) -> Option<u16> {
    let is_manual = settings(cx, app, flight).is_some_and(|settings| settings.resume == Resume::Manual);
    let approved = tracked.record.allowed.max(tracked.record.passed);
    tracked.gate().filter(|step| is_manual && cx.run.is_under_way() && tracked.has_the_release() && *step > approved)
}

pub fn are_open<'a>(scene: &Scene<'_, 'a>, out: &mut Decision<'a>, tracked: &Tracked<'_>, step: u16) -> bool {
    let (&Scene { cx, app, flight, .. }, workload) = (scene, tracked.workload);
    let (leg, is_release) = (cx.leg_of(app), flight.purpose == Purpose::Release);
    if leg.stage.workloads.is_none() && !workload.has_a_held_pause() {
        out.wait_in_flight(cx, app, WaitReason::InCluster, || {
            format!("has {}: resume it in the cluster, or give the stage `workloads`", showing::place(workload))
        });
        return false;
    }
    // An app that someone else synced was admitted without passing the stage's gates.
    // The window is asked last, since nothing wakes the planner when an open one closes.
    (!is_release || gates::has_approval(cx, out, leg))
        && (tracked.record.passed >= step || has_passed_step(scene, out, tracked, step))
        && (!is_release || app.state.attempt > 0 || gates::has_open_window(cx, out, app, Purpose::Release, Some(leg)))
}

fn has_passed_step<'a>(scene: &Scene<'_, 'a>, out: &mut Decision<'a>, tracked: &Tracked<'_>, step: u16) -> bool {
    let (&Scene { cx, app, flight, .. }, workload) = (scene, tracked.workload);
    let (leg, held_until) = (cx.leg_of(app), hold_ends(cx, app, flight, tracked).unwrap_or(cx.now));
    let place = || match workload.is_finished() {
        true => format!("{}, whose steps were skipped,", workload.object),
        false => showing::place(workload),
    };
    let has_held = out.reached(held_until);
    if !has_held && flight.purpose == Purpose::Release {
        out.wait(WaitReason::Bake, Some(app.cluster_name()), Some(held_until), || {
            format!("{} holds {}", app.title(), place().trim_end_matches(','))
        });
    }
    let Some(settings) = settings(cx, app, flight) else {
        return has_held;
    };
    let group = leg.group_at(app.cluster_index).map(std::slice::from_ref);
    if !checks::have_passed(cx, out, leg, group.unwrap_or_default(), held_until) || !has_held {
        return false;
    }
    if step_to_approve(cx, app, flight, tracked).is_some() {
        out.wait_in_flight(cx, app, WaitReason::StepApproval, || {
            format!("has {} waiting for approval: {}", place(), cx.command_for("approve", app.cluster_name()))
        });
        return false;
    }
    let (object, wave) = (&workload.object, (leg.index, workload.object.kind, workload.object.name.clone(), step));
    !settings.lockstep || *out.waves.entry(wave).or_insert_with(|| has_wave_reached(cx, leg, object, step))
}

/// A workload keeps step with its namesakes, or in a cluster that has none, with all that have steps there.
fn has_wave_reached<'a>(cx: &Context<'a>, leg: &'a Leg<'a>, object: &ObjectRef, step: u16) -> bool {
    let is_there = |tracked: &Tracked<'_>| {
        let at = tracked.workload.progress.step;
        let has_come = match tracked.workload.state() {
            WorkloadState::Stale => false,
            WorkloadState::Waiting => at >= step,
            _ => tracked.workload.is_finished() || at > step,
        };
        tracked.has_the_release() && (tracked.record.passed >= step || (has_come && tracked.record.debt.is_none()))
    };
    let is_peer = |app: &&GovernedApp<'_>| {
        app.state.is_getting_the_release() && app.leg() == Some(leg.index) && app.is_stepped_by(leg.stage)
    };
    // An app that queues behind another of its cluster cannot come before that one has finished.
    let is_behind = |flight: &Flight| flight.phase == FlightPhase::Queued && flight.clock_stopped.is_some();
    let peers = cx.apps_in(leg).filter(is_peer);
    peers.filter_map(|app| Some((app, app.state.flight.filter(|flight| !is_behind(flight))?))).all(|(app, flight)| {
        let reading = cx.snapshot.readings.get(&app.live.name);
        reading.filter(|reading| reading.read_at >= app.operated_at() && reading.read_error.is_none()).is_some_and(
            |reading| {
                let stepped = reading.workloads.iter().filter(|workload| workload.is_stepped());
                let stepped = Vec::from_iter(stepped.map(|workload| Tracked::of(cx, app, Some(flight), workload)));
                let is_namesake = |it: &&Tracked<'_>| {
                    (it.workload.object.kind, &it.workload.object.name) == (object.kind, &object.name)
                };
                let mut applied = stepped.iter().filter(|tracked| tracked.is_applied).peekable();
                match stepped.iter().find(is_namesake) {
                    Some(namesake) => is_there(namesake),
                    // Steps of a later wave count from 1 again, and may in turn be waiting for this workload to end.
                    None if applied.clone().any(|it| it.workload.is_finished() && it.record.passed > 0) => true,
                    None => stepped.is_empty() || (applied.peek().is_some() && applied.all(is_there)),
                }
            },
        )
    })
}

/// Lets through the workloads that wait at this moment, each for its own step. After a restart they have to be read first.
pub fn approve<'a>(cx: &Context<'a>, out: &mut Decision<'a>, approval: &Approval, step: u16) -> Answer {
    let mut approved = Vec::new();
    for app in cx.apps.iter().filter(|app| app.state.is_getting_the_release() && app.is_in_play()) {
        let is_meant = cx.stage_of(app).name == approval.stage
            && approval.cluster.as_deref().is_none_or(|name| name == app.cluster_name());
        let is_stepping = |phase| matches!(phase, FlightPhase::Syncing | FlightPhase::Settling) && is_driven(cx, app);
        let Some(flight) = app.state.flight.filter(|flight| is_meant && is_stepping(flight.phase)) else {
            continue;
        };
        let Some(reading) = cx.snapshot.readings.get(&app.live.name) else {
            return Ok(None);
        };
        let mut workloads = app.state.workloads.clone();
        for tracked in reading.workloads.iter().map(|workload| Tracked::of(cx, app, Some(flight), workload)) {
            let waits = step_to_approve(cx, app, flight, &tracked).filter(|waits| *waits <= step);
            let record = workloads.iter_mut().find(|record| record.key == tracked.record.key);
            record.zip(waits).into_iter().for_each(|(record, waits)| record.allowed = waits);
        }
        approved.extend((workloads != app.state.workloads).then_some((app, workloads)));
    }
    if approved.is_empty() {
        return Err(format!("nothing there waits at step {step}: echelon status {} shows what does", cx.name()));
    }
    let answer = format!("step {step} is approved for {}", counted(approved.len(), "app"));
    for (app, workloads) in approved {
        out.tell(app, app.state.recording(workloads));
    }
    Ok(Some(answer))
}
