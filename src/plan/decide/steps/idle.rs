//! Workloads that a release has left unfinished or marked, and that no flight drives.

use super::holding::hold_its_pause;
use super::reading::{act_on, read};
use super::records::{self, Tracked};
use super::{gates, letting_go, showing};
use crate::model::state::{AppEvent, FlightPhase, Purpose};
use crate::model::{Reading, Workload, WorkloadState, WorkloadVerb};
use crate::plan::{Context, Decision, GovernedApp};

/// After a lost roster any app may have marks, and not all their clusters are called at once.
const FIRST_LOOKS_AT_ONCE: usize = 32;

pub fn tend<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let is_driven = |app: &GovernedApp<'_>| {
        let is_followed = |phase| matches!(phase, FlightPhase::Syncing | FlightPhase::Settling);
        app.state.flight.is_some_and(|flight| flight.purpose != Purpose::Earlier && is_followed(flight.phase))
            || cx.shared.undos.iter().any(|undo| undo.app == app.live.name && undo.is_under_way() && !undo.dry_run)
    };
    let left = cx.apps.iter().filter(|app| app.state.has_unfinished_workloads());
    let mut first_looks = 0;
    for app in left.filter(|app| app.enrolled && app.cluster.is_some() && !app.skipped && !is_driven(app)) {
        let is_first_look = app.state.workloads.is_empty() && !cx.snapshot.readings.contains_key(&app.live.name);
        first_looks += usize::from(is_first_look);
        if !is_first_look || first_looks <= FIRST_LOOKS_AT_ONCE {
            keep(cx, out, app);
        }
    }
    letting_go::free_absentees(cx, out);
}

fn keep<'a>(cx: &Context<'a>, out: &mut Decision<'a>, app: &GovernedApp<'a>) {
    let Some(reading) = read(cx, out, app, app.operated_at()) else {
        return showing::show_as_before(cx, out, app);
    };
    let reading = Some(reading).filter(|reading| reading.read_error.is_none());
    let Some((reading, workloads)) = reading.and_then(|it| Some((it, records::track(cx, out, app, None, it)?))) else {
        return;
    };
    showing::show(cx, out, app, None, &workloads);
    let effects = out.effects.len();
    let is_gated = gates::are_asked_by(cx.stage_of(app)) && !app.state.in_cluster.undone;
    let is_left_over = |tracked: &&Tracked<'_>| {
        let (record, template) = (tracked.record, Some(tracked.template()));
        (record.awaits_release || record.release == template) && record.good.map(|good| good.template) != template
    };
    for tracked in workloads.iter().filter(|tracked| is_gated && is_left_over(tracked)) {
        hold_its_pause(out, app, tracked.workload);
    }
    // A sync may yet bring a template, which a claim or a suspension must be there to hold.
    if app.state.flight.is_some() || app.live.is_busy() || app.drained_somewhere || cx.only_watches() {
        return;
    }
    let uid = &*cx.facts.uid;
    letting_go::free(out, &app.live.name, uid, reading.workloads.iter().filter(|it| it.is_finished()), false);
    letting_go::free(out, &app.live.name, uid, &reading.strays, false);
    // Mending anything else may let a step go on that was approved before the run stopped.
    for workload in reading.workloads.iter().filter(|workload| workload.has_a_lapsed_mark) {
        act_on(out, app, workload, WorkloadVerb::Mend);
    }
    if out.effects.len() == effects {
        note_marks(cx, out, app, reading);
    }
}

/// Stores whether the app carries a mark. True if that is news.
pub fn note_marks(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>, reading: &Reading) -> bool {
    let has_mark = |it: &Workload| it.is_marked_by(&cx.facts.uid) || it.has_a_held_pause() || it.has_a_lapsed_mark;
    let is_marked = reading.workloads.iter().any(has_mark) || !reading.strays.is_empty();
    // While a workload is being scaled, its status does not show a held pause.
    let is_certain = reading.is_quiet && reading.workloads.iter().all(|it| it.state() != WorkloadState::Stale);
    match (app.state.in_cluster.marked, is_marked) {
        // A rebuilt roster may not know of a mark.
        (false, true) => out.tell(app, AppEvent::Marked(app.live.workloads.clone())),
        (true, false) if is_certain => out.tell(app, AppEvent::Unmarked),
        _ => return false,
    }
    true
}
