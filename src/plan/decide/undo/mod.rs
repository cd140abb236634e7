//! Undoing workloads in their cluster, with neither Git nor Argo CD.

mod destination;

use chrono::TimeDelta;

use super::steps;
use crate::api::request::Undo;
use crate::api::status::{UndoState, UndoStatus};
use crate::model::state::{AppEvent, Cause, Print, WorkloadRecord};
use crate::model::{Reading, Revision, Workload, WorkloadState, WorkloadVerb};
use crate::plan::text::{aside, clip, counted};
use crate::plan::{Context, Decision, Event, GovernedApp};

/// How long a sync that is being terminated may hold the undo up.
const OPERATION_PATIENCE: TimeDelta = TimeDelta::seconds(15);
const PATIENCE: TimeDelta = TimeDelta::seconds(60);
const STALE_PATIENCE: TimeDelta = TimeDelta::seconds(5);
/// Each has an entry in the status, which must stay small.
const UNDER_WAY_AT_ONCE: usize = 10;
const KEPT: usize = 20;

pub fn on_request(cx: &Context<'_>, out: &mut Decision<'_>, argument: &str) -> Result<String, String> {
    let is_cluster =
        |name: &str| cx.apps.iter().any(|app| app.enrolled && app.cluster.is_some_and(|cluster| cluster.name == name));
    let Undo { cluster, revision, dry_run } = Undo::parse(argument, is_cluster).ok_or_else(|| {
        format!("{argument:?} names no cluster of this rollout; write RUN/CLUSTER[/revision/N][/dry-run]")
    })?;
    let mut under_way =
        cx.shared.undos.iter().filter(|undo| undo.cluster == cluster && !undo.dry_run && undo.is_under_way());
    match under_way.next() {
        Some(undo) if undo.revision == revision && !dry_run => {
            return Ok(format!("an undo is under way in cluster {cluster}, and goes on"));
        }
        Some(_) => return Err(format!("an undo is under way in cluster {cluster}: wait for it to end")),
        None => {}
    }
    let apps =
        cx.apps.iter().filter(|app| app.enrolled && app.cluster_name() == cluster && !app.live.workloads.is_empty());
    let queued: Vec<_> =
        apps.map(|app| queued(cx, app, UndoStatus { revision, dry_run, ..UndoStatus::default() })).collect();
    if queued.is_empty() {
        return Err(format!("no app of cluster {cluster} lists a workload"));
    }
    let verb = if dry_run { "looking at what an undo would change in" } else { "undoing" };
    let answer = format!("{verb} {} on cluster {cluster}", counted(queued.len(), "app"));
    let stays = |undo: &&UndoStatus| undo.cluster != cluster || (dry_run && !undo.dry_run);
    out.emit(Event::UndosChanged(cx.shared.undos.iter().filter(stays).cloned().chain(queued).collect()));
    Ok(answer)
}

fn queued(cx: &Context<'_>, app: &GovernedApp<'_>, undo: UndoStatus) -> UndoStatus {
    UndoStatus { cluster: app.cluster_name().to_owned(), app: app.live.name.clone(), since: cx.now, ..undo }
}

/// From here on no run asks anything of the cluster. If it had a run's release, it has failed there.
fn leave_alone<'a>(cx: &Context<'a>, out: &mut Decision<'a>, one: &GovernedApp<'_>) {
    let leave = |cx: &Context<'a>, out: &mut Decision<'a>| {
        for app in cx.apps.iter().filter(|app| app.cluster_index == one.cluster_index && !app.state.in_cluster.undone) {
            out.tell(app, AppEvent::Undone);
            let has_it = (app.state.is_done() && !app.is_overtaken()) || app.state.is_getting_the_release();
            if cx.run.is_under_way() && has_it {
                out.tell(app, AppEvent::Failed(Cause::Undone));
            }
        }
    };
    cx.each().for_each(|lane| out.about(&lane, leave));
}

pub fn carry_out<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let (before, mut undos) = (&cx.shared.undos, Vec::new());
    for undo in before {
        let found = cx.state.app_named(&undo.app);
        let is_anothers = found.map_or(!cx.is_latest(), |app| !app.state.is_kept());
        match (undo.state, found) {
            _ if is_anothers => undos.push(undo.clone()),
            // One at a time, so that each finds the cluster as the one before has left it.
            (UndoState::Reading, Some(app)) if out.events.is_empty() => undos.extend(pin_undo(cx, out, app, undo)),
            (UndoState::Writing, Some(app)) => undos.push(write_undo(cx, out, app, undo)),
            (UndoState::Reading | UndoState::Writing, None) => {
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
    let reading = steps::read(cx, out, app, undo.since);
    let Some(reading) = reading.filter(|reading| reading.read_error.is_none()) else {
        return vec![give_up_or_wait(cx, out, app, undo, reading)];
    };
    // Until its controller has caught up, a workload may not say which template it has.
    let is_stale = |workload: &Workload| workload.state() == WorkloadState::Stale;
    if reading.workloads.iter().any(is_stale) && !out.reached(undo.since + STALE_PATIENCE) {
        return vec![undo.clone()];
    }
    let chosen = reading.workloads.iter().zip(destination::of_each(app, undo, &reading.workloads));
    let chosen = Vec::from_iter(chosen.filter_map(|(workload, destination)| Some((workload, destination?))));
    if chosen.is_empty() {
        let why = reading.notes.first().map_or("none of its workloads is known to have changed", String::as_str);
        return vec![ended(undo, UndoState::Failed, format!("nothing was undone: {why}"))];
    }
    let going = Vec::from_iter(chosen.iter().filter_map(|(workload, to)| Some((*workload, *to.as_ref().ok()?))));
    if !undo.dry_run && !going.is_empty() {
        remember(out, app, &going);
        if !undo.for_rollback
            && going.iter().any(|(workload, to)| to.template != workload.template || !workload.is_whole())
        {
            leave_alone(cx, out, app);
        }
    }
    chosen.into_iter().map(|(workload, destination)| pin(undo, workload, destination)).collect()
}

/// Looking for the previous revision a second time would find the bad one.
fn remember(out: &mut Decision<'_>, app: &GovernedApp<'_>, going: &[(&Workload, &Revision)]) {
    let mut workloads = app.state.workloads.clone();
    for (workload, revision) in going {
        let (key, undone_to) = (app.print_of(&workload.template_holder), Some(Print::of_template(&revision.template)));
        match workloads.iter_mut().find(|record| record.key == key) {
            Some(record) => record.undone_to = undone_to,
            None => workloads.push(WorkloadRecord { key, undone_to, ..WorkloadRecord::default() }),
        }
    }
    out.tell(app, app.state.recording(workloads));
}

fn pin(undo: &UndoStatus, workload: &Workload, destination: Result<&Revision, String>) -> UndoStatus {
    let undo = UndoStatus { object: workload.object.to_string(), from: workload.template.clone(), ..undo.clone() };
    let revision = match destination {
        Ok(revision) => revision,
        Err(why) => return ended(&undo, UndoState::Failed, why),
    };
    let whither = format!("revision {} ({})", revision.number, revision.images);
    let undo = UndoStatus { to: revision.template.clone(), ..undo };
    if revision.template == workload.template && workload.is_whole() && !workload.can_be_finished {
        ended(&undo, UndoState::Done, format!("already at {whither}"))
    } else if undo.dry_run {
        ended(&undo, UndoState::Done, format!("would go back to {whither}"))
    } else {
        ended(&undo, UndoState::Writing, format!("back to {whither}"))
    }
}

fn write_undo<'a>(cx: &Context<'a>, out: &mut Decision<'a>, app: &GovernedApp<'a>, undo: &UndoStatus) -> UndoStatus {
    let deadline = (undo.since + cx.stage_of(app).progress_deadline).max(cx.followed_since(app) + PATIENCE);
    let reading = steps::read(cx, out, app, undo.since);
    let workloads = reading.map_or(&[][..], |reading| &reading.workloads);
    let Some(workload) = workloads.iter().find(|workload| workload.object.to_string() == undo.object) else {
        // A cluster that drops out half-way may come back, and its pods still need to be seen through.
        let may_return = reading.is_none_or(|reading| reading.read_error.is_some()) && !out.reached(deadline);
        return if may_return { undo.clone() } else { give_up_or_wait(cx, out, app, undo, reading) };
    };
    if workload.template == undo.to {
        if steps::hasten(out, app, workload) && workload.is_whole() && !workload.progress.has_given_up {
            return UndoStatus { state: UndoState::Done, ..undo.clone() };
        }
    } else if workload.template == undo.from {
        steps::act_on(out, app, workload, WorkloadVerb::Undo { to: undo.to.clone() });
    } else {
        return ended(undo, UndoState::Failed, "its template changed meanwhile, so it was left alone".to_owned());
    }
    if workload.template != undo.to || reading.is_some_and(|reading| reading.write_error.is_some()) {
        return give_up_or_wait(cx, out, app, undo, reading);
    }
    if !out.reached(deadline) {
        return undo.clone();
    }
    let (ready, wanted) = (workload.pods.of_template().ready, workload.pods.wanted);
    let why = format!("its template is back, but only {ready} of {wanted} pods run it and are ready");
    ended(undo, UndoState::Failed, why + &aside(&workload.progress.message))
}

fn give_up_or_wait(
    cx: &Context<'_>,
    out: &mut Decision<'_>,
    app: &GovernedApp<'_>,
    undo: &UndoStatus,
    reading: Option<&Reading>,
) -> UndoStatus {
    let error = reading.and_then(|reading| reading.read_error.as_ref().or(reading.write_error.as_ref()));
    if !out
        .reached(undo.since.max(cx.followed_since(app)) + if error.is_some() { OPERATION_PATIENCE } else { PATIENCE })
    {
        return undo.clone();
    }
    let why =
        error.map_or("the cluster did not confirm it in time: look at the workload, and ask again", String::as_str);
    ended(undo, UndoState::Failed, why.to_owned())
}

fn ended(undo: &UndoStatus, state: UndoState, message: String) -> UndoStatus {
    UndoStatus { state, message: clip(message, 300), ..undo.clone() }
}
