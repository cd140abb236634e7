//! In-cluster rollouts: approving their steps, holding them, and telling when they are done.

mod gates;
mod holding;
mod reading;

pub use self::holding::{claim_clone_sets, park};
pub use self::reading::{act_on, is_driven, is_finished, read, waits_for_approval};
use self::reading::{has_applied, is_ours};
use crate::api::spec::Resume;
use crate::api::status::{WaitReason, WorkloadStatus};
use crate::model::state::{AppEvent, Flight, FlightPhase, Purpose};
use crate::model::{SyncStatus, Workload, WorkloadKind, WorkloadState, WorkloadVerb};
use crate::plan::facts::evidence::Steps;
use crate::plan::text::aside;
use crate::plan::{Context, Decision, GovernedApp};

pub fn drive_all<'a>(cx: &Context<'a>, out: &mut Decision<'a>, app: &GovernedApp<'a>, flight: Flight) -> Steps {
    if !is_driven(cx, app) {
        return Steps::NotDriven;
    }
    let Some(reading) = reading::read_whole(cx, out, app, app.operated_at()) else {
        return Steps::Moving;
    };
    let is_manual = cx.stage_of(app).workloads.as_ref().is_some_and(|settings| settings.resume == Resume::Manual);
    let mut steps = Steps::NotDriven;
    for workload in reading.workloads.iter().filter(|workload| workload.object.kind.has_steps()) {
        out.workloads.push(WorkloadStatus {
            cluster: app.cluster_name().to_owned(),
            object: workload.object.to_string(),
            state: format!("{:?}", workload.state),
            step: workload.step,
            steps: workload.steps,
            needs_approval: is_manual && cx.run.is_under_way() && waits_for_approval(cx, app, flight, workload),
        });
        steps = steps.and(drive(cx, out, app, flight, workload));
    }
    let is_over = flight.phase == FlightPhase::Settling && matches!(steps, Steps::Done { .. } | Steps::NotDriven);
    let has_mark = |workload: &Workload| is_ours(cx, &workload.claimed_by) || is_ours(cx, &workload.suspended_by);
    // A rebuilt roster may not know of a mark.
    let is_marked = reading.workloads.iter().any(has_mark) || (app.state.in_cluster.marked && !is_over);
    if is_marked != app.state.in_cluster.marked {
        out.tell(app, AppEvent::Marked(is_marked));
        // Whether it has proved anything depends on the mark, so that is for the next round to say.
        return Steps::Moving;
    }
    // Where Argo CD's health is set aside, the plain workloads must answer for themselves.
    match (steps, reading.workloads.iter().find(|workload| !is_finished(workload))) {
        (Steps::Done { misread: true, .. }, Some(workload)) => wait_for_workload(cx, out, app, workload),
        _ => steps,
    }
}

/// The order of the returns is the order of priority: nothing moves while something says stop.
fn drive<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    app: &GovernedApp<'a>,
    flight: Flight,
    workload: &Workload,
) -> Steps {
    let (is_wanted, is_settling) = (cx.is_wanted(flight.purpose), flight.phase == FlightPhase::Settling);
    let stopped = if is_wanted { Steps::Gated } else { Steps::Parked };
    let finished = is_finished(workload);
    if app.is_drained(cx.stage_of(app)) || (cx.is_stalled() && !cx.may_act(flight.purpose)) {
        if finished {
            return Steps::done(workload);
        }
        out.wait_in_flight(cx, app, WaitReason::Drained, || {
            format!("is drained, so {} is left at step {}", workload.object, workload.step)
        });
        return stopped;
    }
    let must_hold = (cx.facts.paused && flight.purpose != Purpose::Rollback)
        || (flight.purpose.carries_the_release() && cx.run.is_halted());
    // One that looks finished while the sync still runs may be about to get its new template.
    if must_hold && !(finished && is_settling) {
        return if holding::suspend(out, app, workload) || is_wanted { stopped } else { Steps::Moving };
    }
    if !has_applied(cx, app, flight, workload) {
        if is_settling && !app.live.is_busy() {
            out.wait_in_flight(cx, app, WaitReason::OtherOperation, || {
                format!("was synced by someone else since, so no step of {} is approved", workload.object)
            });
        }
        return Steps::Moving;
    }
    if finished || (is_wanted && cx.may_act(flight.purpose)) { step(cx, out, app, flight, workload) } else { stopped }
}

fn step<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    app: &GovernedApp<'a>,
    flight: Flight,
    workload: &Workload,
) -> Steps {
    let fails_at = workload.since.max(app.operated_at()) + cx.stage_of(app).max_degraded;
    let verb = match workload.state {
        WorkloadState::Stale => None,
        // An app has one rollout at a time, so the claim is an earlier one's.
        _ if workload.claimed_by.is_some() && !is_ours(cx, &workload.claimed_by) && cx.may_act(flight.purpose) => {
            Some(WorkloadVerb::Claim)
        }
        state
            if is_ours(cx, &workload.claimed_by)
                && (state == WorkloadState::Done || !holding::is_batched(cx, app, flight)) =>
        {
            Some(WorkloadVerb::Release)
        }
        _ if is_ours(cx, &workload.suspended_by) => Some(WorkloadVerb::Resume),
        WorkloadState::Done => return Steps::done(workload),
        WorkloadState::RolledBack if flight.purpose == Purpose::Rollback => return Steps::done(workload),
        // An abort leaves the release in the spec. Kruise is rolled back by the template, which Argo CD would see.
        WorkloadState::RolledBack if workload.object.kind == WorkloadKind::ArgoRollout => return Steps::Failed,
        WorkloadState::RolledBack if app.status == SyncStatus::Synced => return Steps::done(workload),
        WorkloadState::Failed if out.reached(fails_at) => return Steps::Failed,
        WorkloadState::Held | WorkloadState::NeedsPerson => {
            out.wait_in_flight(cx, app, WaitReason::StepApproval, || {
                format!("waits for a person to resume {} in the cluster{}", workload.object, aside(&workload.message))
            });
            return Steps::Gated;
        }
        WorkloadState::Waiting if !gates::may_approve(cx, out, app, flight, workload) => return Steps::Gated,
        WorkloadState::Waiting => Some(WorkloadVerb::Approve { step: workload.step }),
        _ => None,
    };
    verb.into_iter().for_each(|verb| act_on(out, app, workload, verb));
    wait_for_workload(cx, out, app, workload)
}

fn wait_for_workload(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>, workload: &Workload) -> Steps {
    let Workload { object, step, steps, .. } = workload;
    out.wait_in_flight(cx, app, WaitReason::Step, || {
        format!("has {object} at step {step} of {steps}{}", aside(&workload.message))
    });
    Steps::Moving
}
