//! The goal for whatever leaves the rollout: echelon's marks go, and an unfinished release stays held.

use std::sync::Arc;

use chrono::TimeDelta;

use super::reading::write;
use crate::api::strategy::Batches;
use crate::model::state::{AppEvent, AppState};
use crate::model::{App, ObjectRef, Observe, Reading, Record, Snapshot, Time, Workload, WorkloadState, WorkloadVerb};
use crate::plan::state::Happening;
use crate::plan::{Context, Decision, Event};

/// A cluster that stays silent this long keeps its marks.
pub const PATIENCE: TimeDelta = TimeDelta::minutes(10);

/// With `is_busy`, a sync still runs, and may be about to bring a new template.
pub fn free<'w>(
    out: &mut Decision<'_>,
    app: &str,
    uid: &str,
    workloads: impl IntoIterator<Item = &'w Workload>,
    is_busy: bool,
) {
    for workload in workloads.into_iter().filter(|workload| workload.is_marked_by(uid)) {
        let verb = match workload.is_finished() && !is_busy {
            true if workload.claimed_by.is_some() => WorkloadVerb::Release,
            true => WorkloadVerb::Resume,
            false => WorkloadVerb::Disown,
        };
        write(out, app, workload, verb);
    }
}

/// What is left once an app's marks are gone.
pub struct Freed {
    /// Names a release that stays held, and the command that lets it go on.
    pub held: Option<String>,
}

/// An app whose marks are to go.
pub struct Leaver<'a, 's> {
    pub name: &'a str,
    pub cluster: &'s str,
    /// `None` if it has left the rollout.
    pub app: Option<&'s App>,
    /// The workloads that it listed when it was marked.
    pub marked_among: Option<&'s Arc<[ObjectRef]>>,
}

impl<'a: 's, 's> Leaver<'a, 's> {
    pub fn of(record: &'a Record, state: &'s AppState, app: Option<&'s App>) -> Self {
        Self { name: &record.app, cluster: &record.cluster, app, marked_among: state.marked_among.as_ref() }
    }
}

/// `None` until the marks are known to be gone.
pub fn remove_marks<'a>(
    snapshot: &Snapshot<'_>,
    out: &mut Decision<'a>,
    &Leaver { name, cluster, app, marked_among }: &Leaver<'a, '_>,
    since: Time,
) -> Option<Freed> {
    let (objects, is_reachable) = match app {
        Some(app) => (Some(&app.workloads), snapshot.clusters.find(&app.destination).is_some()),
        None => (marked_among, snapshot.clusters.all().iter().any(|it| it.name == cluster)),
    };
    let Some(objects) = objects.filter(|_| is_reachable).cloned() else {
        return Some(Freed { held: None });
    };
    let left_in = app.is_none().then(|| cluster.to_owned());
    out.observe.insert(
        name,
        Observe { app: name.to_owned(), left_in, objects, fresh_after: since, batches: Batches::default() },
    );
    let reading =
        snapshot.readings.get(name).filter(|reading| reading.read_at >= since && reading.read_error.is_none())?;
    let (uid, effects) = (snapshot.rollout.metadata.uid.as_deref().unwrap_or_default(), out.effects.len());
    free(out, name, uid, reading.workloads.iter().chain(&reading.strays), app.is_some_and(App::is_busy));
    for workload in reading.workloads.iter().filter(|workload| workload.has_a_lapsed_mark) {
        write(out, name, workload, WorkloadVerb::Disown);
    }
    (out.effects.len() == effects && reading.is_quiet).then(|| Freed { held: left_held(cluster, reading) })
}

fn left_held(cluster: &str, reading: &Reading) -> Option<String> {
    // Without its claim, a partition passes for the workload's own, and the workload for finished.
    let is_partitioned = |it: &Workload| !it.is_stepped() && it.progress.way_on.is_some() && it.pods.has_old();
    let is_held = |it: &&Workload| it.has_a_held_pause() || it.state() == WorkloadState::Held || is_partitioned(it);
    let Workload { object, progress, .. } = reading.workloads.iter().find(is_held)?;
    let cure = progress.way_on.as_deref().unwrap_or("resume it there");
    Some(format!("{object} on cluster {cluster} stays held in an unfinished release; to let it go on: {cure}"))
}

/// An app that was deleted, or labelled out of the rollout, and has not come back.
pub fn free_absentees<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    for absentee in cx.state.absent.iter().filter(|it| it.state.in_cluster.marked && !it.is_terminating) {
        let (record, state, since) = (&*absentee.record, &absentee.state, absentee.awaited_until(cx.now));
        if !out.reached(since) {
            continue;
        }
        // A renamed app has the workloads of the old one.
        let among = state.marked_among.as_deref().unwrap_or_default();
        let mut neighbours = cx.apps.iter().filter(|app| app.cluster_name() == record.cluster);
        if let Some(heir) = neighbours.find(|app| app.live.workloads.iter().any(|object| among.contains(object))) {
            out.tell(heir, AppEvent::Marked(heir.live.workloads.clone()));
        } else if let Some(Freed { held }) = remove_marks(cx.snapshot, out, &Leaver::of(record, state, None), since) {
            held.into_iter().for_each(|held| out.emit(Event::Noted(Happening::LeftHeld(held))));
        } else if out.reached(since + PATIENCE) {
            out.emit(Event::Noted(Happening::MarksLeft(format!("cluster {}", record.cluster))));
        } else {
            continue;
        }
        out.emit(Event::Absentee(absentee.record_index, AppEvent::Unmarked));
    }
}
