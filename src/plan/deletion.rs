//! Deleting a rollout: its marks go, nothing is synced, and an unfinished release stays held.

use chrono::TimeDelta;

use crate::api::status::{Phase, Transition, TransitionKind, WaitReason};
use crate::model::state::{AppEvent, AppState};
use crate::model::{
    App, Effect, Observe, Plan, Snapshot, Time, WorkloadAction, WorkloadState, WorkloadVerb, append_to_log,
};
use crate::store::packed;

use super::decision::Decision;
use super::report::Summary;
use super::text::and_more;

/// A cluster that stays silent this long keeps its marks, so that the rollout can go.
const PATIENCE: TimeDelta = TimeDelta::minutes(10);

/// Needs no valid spec: the stored states say where the marks are.
pub fn plan(snapshot: &Snapshot<'_>, mut states: Vec<AppState>, now: Time) -> Plan {
    let mut out = Decision::new(snapshot.status, now);
    let since = out.waiting_since(WaitReason::Member, None);
    let records = snapshot.roster.map_or(&[][..], |roster| &roster.records);
    let mut left = Vec::new();
    for (record, state) in records.iter().zip(&mut states).filter(|(_, state)| state.in_cluster.marked) {
        let app =
            snapshot.apps.binary_search_by(|app| app.name.cmp(&record.app)).ok().and_then(|at| snapshot.apps.get(at));
        let reachable = app.filter(|app| snapshot.clusters.find(&app.destination).is_some());
        if reachable.is_some_and(|app| !remove_marks(snapshot, app, since, &mut out)) {
            left.push(record);
        } else {
            let _ = state.apply(AppEvent::Marked(false), now);
        }
    }
    let place = left.first().map(|record| format!("cluster {}{}", record.cluster, and_more(left.len())));
    let finalizer = place.is_some() && !out.reached(since + PATIENCE);
    let mut status = snapshot.status.clone();
    let has_said_so = status.log.last().is_some_and(|entry| entry.kind == TransitionKind::MarksLeft);
    if let Some(place) = place.as_ref().filter(|_| !finalizer && !has_said_so) {
        let message = format!("{place} did not answer: remove the echelon.dev annotations from its workloads by hand");
        let run = status.run.as_ref().map_or(0, |run| run.number);
        append_to_log(&mut status.log, vec![Transition::new(TransitionKind::MarksLeft, run, now, message)]);
        out.store_first = true;
    }
    let message = place.map_or("being deleted".to_owned(), |place| {
        format!("being deleted: removing echelon's marks from {place}, for at most 10m")
    });
    if states.len() == records.len() && !states.is_empty() {
        status.packed = packed::pack(&states);
    }
    let summary = Summary::waiting(&out, Phase::Terminating, WaitReason::Member, message);
    Plan { finalizer, annotations: Default::default(), ..summary.into_plan(snapshot, status, out, now) }
}

/// True once the app's workloads carry none.
fn remove_marks<'a>(snapshot: &Snapshot<'_>, app: &'a App, since: Time, out: &mut Decision<'a>) -> bool {
    out.observe.insert(
        &app.name,
        Observe { app: app.name.clone(), fresh_after: since, batches: Vec::new(), revisions: false },
    );
    let Some(reading) =
        snapshot.readings.get(&app.name).filter(|reading| reading.read_at >= since && reading.read_error.is_none())
    else {
        return false;
    };
    let uid = &snapshot.rollout.metadata.uid;
    let marked = reading
        .workloads
        .iter()
        .filter(|workload| uid.is_some() && (workload.claimed_by == *uid || workload.suspended_by == *uid));
    for workload in marked.clone() {
        // A sync that still runs may be about to bring a new template.
        let is_busy = app.is_busy();
        let verb = match workload.state {
            WorkloadState::Done if !is_busy && workload.claimed_by == *uid => WorkloadVerb::Release,
            WorkloadState::Done if !is_busy => WorkloadVerb::Resume,
            _ => WorkloadVerb::Disown,
        };
        let (object, template) = (workload.object.clone(), workload.template.clone());
        out.effects.push(Effect::Workload(WorkloadAction { app: app.name.clone(), object, template, verb }));
    }
    marked.count() == 0
}
