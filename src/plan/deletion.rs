//! Deleting a rollout: its marks go, nothing is synced, and an unfinished release stays held.

use chrono::TimeDelta;

use crate::api::status::{Phase, WaitReason};
use crate::model::ledger::{self, Entry};
use crate::model::{
    App, Effect, EventKind, Observe, Plan, Snapshot, Time, WorkloadAction, WorkloadState, WorkloadVerb,
};

use super::output::{Output, and_more};
use super::summary::Summary;

/// A cluster that stays silent this long keeps its marks, so that the rollout can go.
const PATIENCE: TimeDelta = TimeDelta::minutes(10);

/// Needs no valid spec: the stored entries say where the marks are.
pub fn plan(snapshot: &Snapshot<'_>, mut entries: Vec<Entry>, now: Time) -> Plan {
    let mut out = Output::new(snapshot.status, now);
    let since = out.waiting_since(WaitReason::Member, None);
    let records = snapshot.roster.map_or(&[][..], |roster| &roster.records);
    let mut left = Vec::new();
    for (record, entry) in records.iter().zip(&mut entries).filter(|(_, entry)| entry.marked) {
        let app =
            snapshot.apps.binary_search_by(|app| app.name.cmp(&record.app)).ok().and_then(|at| snapshot.apps.get(at));
        let reachable = app.filter(|app| snapshot.clusters.find(&app.destination).is_some());
        entry.marked = reachable.is_some_and(|app| !remove_marks(snapshot, app, since, &mut out));
        if entry.marked {
            left.push(record);
        }
    }
    let place = left.first().map(|record| format!("cluster {}{}", record.cluster, and_more(left.len())));
    let finalizer = place.is_some() && !out.reached(since + PATIENCE);
    if let Some(place) = place.as_ref().filter(|_| !finalizer) {
        out.event(
            EventKind::MarksLeft,
            format!("{place} did not answer: remove the echelon.dev annotations from its workloads by hand"),
        );
    }
    let message = place.map_or("being deleted".to_owned(), |place| {
        format!("being deleted: removing echelon's marks from {place}, for at most 10m")
    });
    let mut status = snapshot.status.clone();
    if entries.len() == records.len() && !entries.is_empty() {
        status.packed = ledger::pack(&entries);
    }
    let summary = Summary::waiting(&out, Phase::Terminating, WaitReason::Member, message);
    Plan { finalizer, ..summary.into_plan(snapshot, status, out, now) }
}

/// True once the app's workloads carry none.
fn remove_marks(snapshot: &Snapshot<'_>, app: &App, since: Time, out: &mut Output) -> bool {
    out.observe.insert(
        app.name.clone(),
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
