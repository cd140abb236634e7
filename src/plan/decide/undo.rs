//! Undoing workloads in their cluster, with neither Git nor Argo CD.

use chrono::TimeDelta;

use super::steps::{self, is_finished};
use crate::api::request::Undo;
use crate::api::status::{UndoState, UndoStatus};
use crate::model::state::{AppEvent, Cause};
use crate::model::{Reading, Workload, WorkloadKind, WorkloadState, WorkloadVerb};
use crate::plan::text::{clip, counted};
use crate::plan::{Context, Decision, Event, GovernedApp};

/// How long a sync that is being terminated may hold the undo up.
const OPERATION_PATIENCE: TimeDelta = TimeDelta::seconds(15);
const PATIENCE: TimeDelta = TimeDelta::seconds(60);
/// Each has an entry in the status, which must stay small.
const UNDER_WAY_AT_ONCE: usize = 10;
const KEPT: usize = 20;

pub fn on_request(cx: &Context<'_>, out: &mut Decision<'_>, argument: &str) -> Result<String, String> {
    let is_cluster =
        |name: &str| cx.apps.iter().any(|app| app.enrolled && app.cluster.is_some_and(|cluster| cluster.name == name));
    let Undo { cluster, revision, dry_run } = Undo::parse(argument, is_cluster).ok_or_else(|| {
        format!("{argument:?} names no cluster of this rollout; write RUN/CLUSTER[/revision/N][/dry-run]")
    })?;
    if cx.state.undos.iter().any(|undo| undo.cluster == cluster && !undo.dry_run && undo.is_under_way()) {
        return Err(format!("an undo is under way in cluster {cluster}: wait for it to end"));
    }
    let apps =
        cx.apps.iter().filter(|app| app.enrolled && app.cluster_name() == cluster && !app.live.workloads.is_empty());
    let queued: Vec<_> =
        apps.map(|app| queued(cx, app, UndoStatus { revision, dry_run, ..UndoStatus::default() })).collect();
    if queued.is_empty() {
        return Err(format!("no app of cluster {cluster} lists a Deployment, CloneSet or Rollout"));
    }
    let verb = if dry_run { "looking at what an undo would change in" } else { "undoing" };
    let answer = format!("{verb} {} on cluster {cluster}", counted(queued.len(), "app"));
    // Going to "the previous revision" twice would bring the bad one back, so what was done is remembered.
    let stays = |undo: &&UndoStatus| {
        undo.cluster != cluster || (!undo.dry_run && (dry_run || (undo.state == UndoState::Done && revision.is_none())))
    };
    out.emit(Event::UndosChanged(cx.state.undos.iter().filter(stays).cloned().chain(queued).collect()));
    Ok(answer)
}

fn queued(cx: &Context<'_>, app: &GovernedApp<'_>, undo: UndoStatus) -> UndoStatus {
    UndoStatus { cluster: app.cluster_name().to_owned(), app: app.live.name.clone(), since: cx.now, ..undo }
}

/// From here on the run asks nothing of the cluster. If it had the release, it has failed.
fn leave_alone(cx: &Context<'_>, out: &mut Decision<'_>, one: &GovernedApp<'_>) {
    for app in cx.apps.iter().filter(|app| app.cluster_index == one.cluster_index && !app.state.in_cluster.undone) {
        out.tell(app, AppEvent::Undone);
        if cx.run.is_under_way() && (app.state.is_done() || app.state.is_getting_the_release()) {
            out.tell(app, AppEvent::Failed(Cause::Undone));
        }
    }
}

pub fn carry_out<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let (before, mut undos) = (&cx.state.undos, Vec::new());
    for undo in before {
        let found = cx.apps.binary_search_by(|app| app.live.name.cmp(&undo.app)).map(|index| &cx.apps[index]);
        match (undo.state, found) {
            // One at a time, so that each finds the cluster as the one before has left it.
            (UndoState::Reading, Ok(app)) if out.events.is_empty() => undos.extend(pin_undo(cx, out, app, undo)),
            (UndoState::Writing, Ok(app)) => undos.push(write_undo(cx, out, app, undo)),
            (UndoState::Reading | UndoState::Writing, Err(_)) => {
                undos.push(ended(undo, UndoState::Failed, "the app is gone".to_owned()))
            }
            _ => undos.push(undo.clone()),
        }
    }
    let room = UNDER_WAY_AT_ONCE.saturating_sub(undos.iter().filter(|undo| undo.is_under_way()).count());
    for app in cx.apps.iter().filter(|app| app.state.in_cluster.owes_undo).take(room) {
        out.tell(app, AppEvent::UndoQueued);
        if app.is_in_play() && !app.drained_somewhere {
            undos.push(queued(cx, app, UndoStatus { for_rollback: true, ..UndoStatus::default() }));
        }
    }
    let mut surplus = undos.len().saturating_sub(KEPT);
    undos.retain(|undo| {
        let goes = surplus > 0 && !undo.is_under_way();
        surplus -= usize::from(goes);
        !goes
    });
    if undos != *before {
        out.emit(Event::UndosChanged(undos));
    }
}

/// Reads the cluster, and fixes for each workload where it goes.
fn pin_undo<'a>(cx: &Context<'a>, out: &mut Decision<'a>, app: &GovernedApp<'a>, undo: &UndoStatus) -> Vec<UndoStatus> {
    // A sync that goes on would apply the release again.
    if !undo.dry_run && app.running_for_us().is_some() && !out.reached(undo.since + OPERATION_PATIENCE) {
        out.terminate(app);
        return vec![undo.clone()];
    }
    let reading = steps::read(cx, out, app, undo.since, true);
    let Some(reading) = reading.filter(|reading| reading.read_error.is_none()) else {
        return vec![give_up_or_wait(out, undo, reading)];
    };
    let was_changed = |workload: &&Workload| match undo.for_rollback {
        _ if !is_finished(workload) => true,
        true => app.state.in_cluster.one_step_from_good,
        false => reading.workloads.len() == 1 || app.was_workload_changed(&workload.template_holder) != Some(false),
    };
    let is_repeat = |workload: &Workload| {
        let is_same = |done: &&UndoStatus| done.app == undo.app && done.object == workload.object.to_string();
        undo.revision.is_none()
            && cx.state.undos.iter().filter(is_same).any(|done| done.state == UndoState::Done && !done.dry_run)
    };
    let chosen: Vec<_> = reading.workloads.iter().filter(was_changed).collect();
    if chosen.is_empty() {
        let why = reading.notes.first().map_or("none of its workloads is known to have changed", String::as_str);
        return vec![ended(undo, UndoState::Failed, format!("nothing was undone: {why}"))];
    }
    let pinned: Vec<_> =
        chosen.into_iter().filter(|workload| !is_repeat(workload)).map(|workload| pin(undo, workload)).collect();
    if !undo.for_rollback && !undo.dry_run && pinned.iter().any(|undo| undo.state != UndoState::Failed) {
        leave_alone(cx, out, app);
    }
    pinned
}

fn write_undo<'a>(cx: &Context<'a>, out: &mut Decision<'a>, app: &GovernedApp<'a>, undo: &UndoStatus) -> UndoStatus {
    let reading = steps::read(cx, out, app, undo.since, true);
    let workloads = reading.map_or(&[][..], |reading| &reading.workloads);
    let Some(workload) = workloads.iter().find(|workload| workload.object.to_string() == undo.object) else {
        return give_up_or_wait(out, undo, reading);
    };
    let is_restored = workload.template == undo.to;
    // A stepped workload takes several writes, since it may replay its steps on the way back.
    let is_back = match workload.object.kind {
        WorkloadKind::ArgoRollout if workload.state == WorkloadState::RolledBack => true,
        kind if kind.has_steps() => is_restored && is_finished(workload),
        _ => is_restored && !matches!(workload.state, WorkloadState::Held | WorkloadState::Stale),
    };
    if is_back {
        return UndoStatus { state: UndoState::Done, ..undo.clone() };
    }
    if workload.template != undo.from && workload.template != undo.to {
        return ended(undo, UndoState::Failed, "its template changed meanwhile, so it was left alone".to_owned());
    }
    let pinned = Workload { template: undo.from.clone(), ..workload.clone() };
    steps::act_on(out, app, &pinned, WorkloadVerb::Undo { to: undo.to.clone() });
    let is_on_its_way = is_restored || workload.state == WorkloadState::Moving;
    if is_on_its_way && !out.reached(undo.since + cx.stage_of(app).progress_deadline) {
        return undo.clone();
    }
    give_up_or_wait(out, undo, reading)
}

fn give_up_or_wait(out: &mut Decision<'_>, undo: &UndoStatus, reading: Option<&Reading>) -> UndoStatus {
    let error = reading.and_then(|reading| reading.read_error.as_ref().or(reading.write_error.as_ref()));
    if !out.reached(undo.since + if error.is_some() { OPERATION_PATIENCE } else { PATIENCE }) {
        return undo.clone();
    }
    let why =
        error.map_or("the cluster did not confirm it in time: look at the workload, and ask again", String::as_str);
    ended(undo, UndoState::Failed, why.to_owned())
}

fn pin(undo: &UndoStatus, workload: &Workload) -> UndoStatus {
    let undo = UndoStatus { object: workload.object.to_string(), from: workload.template.clone(), ..undo.clone() };
    let mut revisions = workload.revisions.iter();
    let Some(revision) =
        revisions.find(|revision| undo.revision.map_or(revision.previous, |number| number == revision.number))
    else {
        let known: Vec<_> = workload.revisions.iter().map(|revision| revision.number.to_string()).collect();
        let wanted = undo.revision.map_or("previous revision".to_owned(), |number| format!("revision {number}"));
        let cure = if known.is_empty() {
            "it keeps no revisions".to_owned()
        } else {
            format!("name one of {}", known.join(", "))
        };
        return ended(&undo, UndoState::Failed, format!("it has no {wanted}: {cure}"));
    };
    let whither = format!("revision {} ({})", revision.number, revision.images);
    let undo = UndoStatus { to: revision.template.clone(), ..undo };
    if revision.template == workload.template && is_finished(workload) {
        ended(&undo, UndoState::Done, format!("already at {whither}"))
    } else if undo.dry_run {
        ended(&undo, UndoState::Done, format!("would go back to {whither}"))
    } else {
        ended(&undo, UndoState::Writing, format!("back to {whither}"))
    }
}

fn ended(undo: &UndoStatus, state: UndoState, message: String) -> UndoStatus {
    UndoStatus { state, message: clip(message, 300), ..undo.clone() }
}
