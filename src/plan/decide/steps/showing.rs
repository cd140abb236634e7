//! What status says of each workload.

use super::gates;
use super::records::Tracked;
use crate::api::status::{Concern, PodsStatus, WorkloadStatus};
use crate::model::state::{Flight, Purpose};
use crate::model::{Pods, Workload, WorkloadState};
use crate::plan::text::clip;
use crate::plan::{Context, Decision, GovernedApp};

const VERSIONS_SHOWN: usize = 3;
const IMAGES_LENGTH: usize = 120;

/// "ArgoRollout shop/web at step 2 of 5".
pub fn place(Workload { object, progress, .. }: &Workload) -> String {
    match progress.steps {
        0 => format!("{object} on its way"),
        steps => format!("{object} at step {} of {steps}", progress.step),
    }
}

pub fn show(
    cx: &Context<'_>,
    out: &mut Decision<'_>,
    app: &GovernedApp<'_>,
    flight: Option<Flight>,
    workloads: &[Tracked<'_>],
) {
    let is_release = flight.is_some_and(|flight| flight.purpose == Purpose::Release);
    let is_shown = |it: &&Tracked<'_>| {
        it.workload.is_stepped() || (it.workload.object.kind.can_wait() && !it.workload.is_finished())
    };
    for tracked in workloads.iter().filter(is_shown) {
        let Workload { object, progress, .. } = tracked.workload;
        if is_release && tracked.record.has_skipped {
            out.note(Concern::StepsSkipped, Some(app), || {
                format!("steps of {object} were skipped, so it is not done before it has passed their gates")
            });
        } else if is_release && progress.pauses.is_empty() && object.kind.has_own_steps {
            out.note(Concern::NothingToStep, Some(app), || {
                format!("{object} has no pause, so `workloads` holds nothing in it")
            });
        }
        out.workloads.push(row(cx, app, flight, tracked));
    }
    if let Some(workload) = workloads.iter().map(|it| it.workload).find(|it| flight.is_none() && it.is_part_way()) {
        let (new, all) =
            (workload.pods.of_template().count, workload.pods.versions.iter().map(|pods| pods.count).sum::<u32>());
        out.note(Concern::PartWay, Some(app), || {
            format!("it was left with {}, and {new} of its {all} pods have that release", place(workload))
        });
    }
}

/// Until its cluster has been read, so that a restart changes no status.
pub fn show_as_before(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>) {
    let status = cx.snapshot.status;
    let is_listed = |object: &String| app.live.workloads.iter().any(|own| own.to_string() == *object);
    let rows = status.workloads.iter().filter(|row| row.cluster == app.cluster_name() && is_listed(&row.object));
    out.workloads.extend(rows.cloned());
    let mut concerns = status.attention.iter().filter(|it| it.kind == Concern::PartWay);
    if let Some(concern) = concerns.find(|it| it.app.as_ref() == Some(&app.live.name)) {
        out.note(Concern::PartWay, Some(app), || concern.message.clone());
    }
}

fn row(cx: &Context<'_>, app: &GovernedApp<'_>, flight: Option<Flight>, tracked: &Tracked<'_>) -> WorkloadStatus {
    let Workload { object, progress, pods, .. } = tracked.workload;
    let gate = tracked.gate().filter(|_| tracked.has_the_release());
    let ends = flight.filter(|_| gate.is_some()).and_then(|flight| gates::hold_ends(cx, app, flight, tracked));
    let version = |Pods { images, is_new, count, ready }: &Pods| PodsStatus {
        images: clip(images.clone(), IMAGES_LENGTH),
        count: *count,
        ready: *ready,
        new: *is_new,
    };
    WorkloadStatus {
        cluster: app.cluster_name().to_owned(),
        run: (!cx.is_latest()).then(|| cx.run.number()),
        object: object.to_string(),
        state: format!("{:?}", if gate.is_some() { WorkloadState::Waiting } else { progress.state }),
        step: gate.unwrap_or(progress.step),
        steps: progress.steps,
        needs_approval: flight.and_then(|flight| gates::step_to_approve(cx, app, flight, tracked)).is_some(),
        pods: pods.versions.iter().take(VERSIONS_SHOWN).map(version).collect(),
        weight: progress.weight,
        pause_ends: ends.filter(|ends| tracked.record.stand.is_some_and(|(_, since)| since < *ends)),
        analysis: progress.analysis.clone(),
        message: progress.message.clone(),
        skipped: tracked.record.has_skipped,
    }
}
