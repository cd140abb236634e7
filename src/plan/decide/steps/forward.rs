//! The goal of a release: each workload leaves a step only once that step is proved.

use chrono::TimeDelta;

use super::before::is_batched;
use super::holding::hold_its_pause;
use super::reading::{act_on, is_ours};
use super::records::Tracked;
use super::{Scene, gates, showing};
use crate::api::status::WaitReason;
use crate::model::state::{Print, WorkloadRecord};
use crate::model::{Workload, WorkloadState, WorkloadVerb};
use crate::plan::Decision;
use crate::plan::facts::evidence::Steps;
use crate::plan::text::aside;

/// A controller gets this long to act on a write before it is reminded.
const BEFORE_MENDING: TimeDelta = TimeDelta::seconds(1);

pub fn advance<'a>(scene: &Scene<'_, 'a>, out: &mut Decision<'a>, tracked: &Tracked<'_>) -> Steps {
    let (Scene { cx, app, flight, .. }, Tracked { workload, record, .. }) = (scene, tracked);
    if !workload.is_stepped() {
        // Its claim may only just have been given back, so Argo CD's health can be from before that.
        return match workload.state() {
            _ if !workload.object.kind.can_wait() || !tracked.is_applied => Steps::NotDriven,
            WorkloadState::Stale | WorkloadState::Moving => scene.wait_for(out, workload),
            _ => Steps::NotDriven,
        };
    }
    if let Some(steps) = scene.await_the_release(out, tracked) {
        // Whatever it has instead must not run past the gates either.
        if tracked.is_applied || gates::are_asked_of(cx, app, *flight) {
            hold_its_pause(out, app, workload);
        }
        return steps;
    }
    if let Some(verb) = chore(scene, out, workload) {
        act_on(out, app, workload, verb);
        return scene.wait_for(out, workload);
    }
    let state = workload.state();
    let is_waived = gates::are_waived(cx, app, *flight) && !workload.is_finished();
    match (tracked.gate(), state) {
        (Some(step), _) => pass(scene, out, tracked, step),
        (_, WorkloadState::Held | WorkloadState::NeedsPerson) => wait_for_a_person(scene, out, tracked),
        (_, WorkloadState::Analysing) if is_waived => pass(scene, out, tracked, workload.progress.step),
        (_, WorkloadState::Moving) if is_waived && (workload.waits_for_old_pods() || workload.progress.is_closing) => {
            pass(scene, out, tracked, workload.progress.step)
        }
        (_, WorkloadState::Analysing) => {
            let analysis = workload.progress.analysis.as_deref().unwrap_or_default();
            out.wait_in_flight(cx, app, WaitReason::Step, || {
                format!("analyses {}{}", showing::place(workload), aside(analysis))
            });
            Steps::Gated
        }
        _ if workload.is_finished() && !workload.needs_mending && !workload.pods.are_lacking() => Steps::done(workload),
        _ => {
            scene.wait_for(out, workload);
            // It is only being scaled, or losing pods, and its debt is what times that.
            match record.pause() {
                Some((step, _)) if step == workload.progress.step && record.debt.is_some() => Steps::Gated,
                _ if record.has_ended() => Steps::Pending,
                _ => Steps::Moving,
            }
        }
    }
}

/// A write that comes before any step, and passes none.
fn chore(scene: &Scene<'_, '_>, out: &mut Decision<'_>, workload: &Workload) -> Option<WorkloadVerb> {
    let Scene { cx, flight, .. } = scene;
    let is_over = workload.state() == WorkloadState::Done || !is_batched(*flight, workload);
    match &workload.claimed_by {
        _ if workload.progress.has_given_up => Some(WorkloadVerb::Retry),
        Some(_) if is_over => Some(WorkloadVerb::Release),
        // An app has one rollout at a time, so the claim is an earlier one's.
        Some(_) if !is_ours(cx, &workload.claimed_by) => Some(WorkloadVerb::Claim),
        _ if is_ours(cx, &workload.suspended_by) => Some(WorkloadVerb::Resume),
        _ => (workload.needs_mending && out.reached(workload.since + BEFORE_MENDING)).then_some(WorkloadVerb::Mend),
    }
}

fn pass<'a>(scene: &Scene<'_, 'a>, out: &mut Decision<'a>, tracked: &Tracked<'_>, step: u16) -> Steps {
    let (Scene { cx, app, flight, .. }, Tracked { workload, record, .. }) = (scene, tracked);
    let obstacle = obstacle(scene, out, tracked, step);
    if obstacle.is_some() || !gates::are_open(scene, out, tracked, step) {
        if obstacle.is_some() || gates::are_asked_of(cx, app, *flight) {
            hold_its_pause(out, app, workload);
        }
        return obstacle.unwrap_or(Steps::Gated);
    }
    if record.passed < step {
        let passed =
            |it: &WorkloadRecord| if it.key == record.key { WorkloadRecord { passed: step, ..*it } } else { *it };
        let workloads = app.state.workloads.iter().map(passed).collect();
        // Another workload's record may have changed in this round, and this would undo that.
        if !out.has_told(app) {
            out.tell(app, app.state.recording(workloads));
        }
        return Steps::Changed;
    }
    let is_waived = gates::are_waived(cx, app, *flight);
    act_on(out, app, workload, if is_waived { WorkloadVerb::SkipSteps } else { WorkloadVerb::Approve { step } });
    scene.wait_for(out, workload)
}

/// What is amiss in the app, if that keeps this workload from going on. The deadline stands still
/// for a debt, which has a limit of its own. The first batch, at step 0, waits only for a failure.
fn obstacle<'a>(scene: &Scene<'_, 'a>, out: &mut Decision<'a>, own: &Tracked<'_>, step: u16) -> Option<Steps> {
    let Scene { cx, app, reading, .. } = scene;
    if app.has_sync_stumbled() {
        return Some(Steps::Moving);
    }
    let trouble = |tracked: &Tracked<'_>| {
        let (workload, state) = (tracked.workload, tracked.workload.state());
        let is_rolling = state == WorkloadState::Moving && !workload.is_stepped();
        match state {
            WorkloadState::Stale => (step > 0).then_some(("has been seen by its controller", Steps::Moving)),
            _ if !tracked.has_the_release() => Some(("has the release's template again", Steps::Moving)),
            _ if state == WorkloadState::Failed || workload.progress.has_given_up => {
                Some(("has recovered", Steps::Moving))
            }
            _ if step == 0 => None,
            _ if tracked.record.debt.is_some() => Some(("has made up for pods that were not ready", Steps::Gated)),
            _ => (is_rolling || workload.pods.are_lacking()).then_some(("has its pods ready", Steps::Moving)),
        }
    };
    let mut applied = scene.workloads.iter().filter(|tracked| tracked.is_applied);
    let unwell = applied.find_map(|tracked| Some((&tracked.workload.object, trouble(tracked)?)));
    let mut lost = reading.missing.iter().filter(|object| app.was_workload_changed(object).is_some());
    let (object, (cure, steps)) = unwell.or_else(|| Some((lost.next()?, ("exists", Steps::Moving))))?;
    out.wait_in_flight(cx, app, WaitReason::Health, || {
        let subject = if *object == own.workload.object { "it".to_owned() } else { object.to_string() };
        format!("keeps {} until {subject} {cure}", showing::place(own.workload))
    });
    Some(steps)
}

fn wait_for_a_person<'a>(scene: &Scene<'_, 'a>, out: &mut Decision<'a>, tracked: &Tracked<'_>) -> Steps {
    let (Scene { cx, app, .. }, Workload { object, progress, revisions, .. }) = (scene, tracked.workload);
    out.wait_in_flight(cx, app, WaitReason::InCluster, || match (progress.state, &progress.way_on) {
        (WorkloadState::Held, Some(command)) if !object.kind.has_own_steps => {
            format!("waits for a person to resume {object}{}; to go on: {command}", aside(&progress.message))
        }
        (WorkloadState::Held, _) => {
            format!("waits for a person to resume {object} in the cluster{}", aside(&progress.message))
        }
        (_, Some(command)) => format!("needs a person for {object}{}; to go on: {command}", aside(&progress.message)),
        (_, None) => {
            let stable = revisions.iter().find(|it| it.previous).map(|it| Print::of_template(&it.template));
            let way_back = match stable.is_some() && stable == tracked.record.good_for(app.record.good.as_ref()) {
                true if app.can_return() => cx.command("rollback"),
                _ => cx.command_for("undo", app.cluster_name()),
            };
            format!("needs a person for {object}{}; to go back: {way_back}", aside(&progress.message))
        }
    });
    Steps::Gated
}
