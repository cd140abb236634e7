//! Stored state that is missing, damaged or older than the fleet. echelon then bakes again or stops.

use super::{pins, stops};
use crate::api::status::{NextRun, Outcome};
use crate::model::Target;
use crate::model::state::AppEvent;
use crate::plan::state::Happening;
use crate::plan::{Context, Decision, Event, GovernedApp, RunEvent};

pub fn distrust_old_state<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    if !cx.run.has_started() {
        return;
    }
    let ahead = cx.each().filter_map(|lane| run_ahead_of_the_state(&lane, cx.run.number())).max();
    let is_lost = cx.lanes().iter().any(|lane| lane.this_plan.lacks_roster);
    // What the runs know builds on each other's, so none of it outlasts the loss of a part.
    if (ahead.is_some() || is_lost) && !cx.older().is_empty() {
        out.emit(Event::EarlierRunsDropped("the stored state was lost, or is older than the apps".to_owned()));
    }
    match ahead {
        Some(latest) => catch_up_with_the_fleet(cx, out, latest),
        None if is_lost => rebuild_roster(cx, out),
        None => {}
    }
}

pub fn adopt_roster<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let owner = cx.state.release.owner.as_deref();
    if cx.run.has_started() && owner != Some(&cx.facts.uid) {
        out.emit(Event::RosterAdopted);
        // Whatever befell the run after the backup was taken, such as an abort, has left no trace.
        if owner.is_some() && cx.run.is_under_way() {
            run_again(cx, out, &format!("run {} was restored from a backup", cx.run.number()));
        }
    }
}

/// The latest run that has left an operation of which the stored state knows nothing.
fn run_ahead_of_the_state(cx: &Context<'_>, latest: u32) -> Option<u32> {
    let (run, owner) = (cx.run.number(), cx.state.release.owner.as_deref());
    // A backup of an earlier rollout knows nothing of what this one has done.
    let is_restored = owner.is_some_and(|owner| *owner != *cx.facts.uid);
    let ahead = |app: &GovernedApp<'_>| {
        let (its_run, attempt) = app.glance.last_attempt?;
        let is_later = its_run > latest || (its_run == run && app.enrolled && attempt > app.state.attempt);
        let asker = (is_later || is_restored).then(|| app.last_own())??.rollout.as_ref();
        let is_unknown = match Some(asker) == owner {
            true => is_later,
            // A third rollout may have come and gone since the backup.
            false => is_restored && app.record.operation_mark != Some(app.live.operation_mark()),
        };
        (asker == &*cx.facts.uid || is_unknown).then_some(its_run.max(latest))
    };
    cx.apps.iter().filter_map(ahead).max()
}

/// What the stored run passed may have failed since. A new run, numbered past every operation, takes its place.
fn catch_up_with_the_fleet<'a>(cx: &Context<'a>, out: &mut Decision<'a>, latest: u32) {
    let cause = format!("the stored state, of run {}, is older than the apps' operations", cx.run.number());
    out.emit(Event::Noted(Happening::RosterRebuilt(format!("{cause}, so the roster is rebuilt from the apps"))));
    if cx.run.is_under_way() {
        out.emit(Event::Run(RunEvent::Ended(Outcome::Superseded, cause.clone())));
    }
    let pins = pins::reported(cx);
    out.emit(Event::RecordsForgotten(pins.clone()));
    out.emit(Event::NextRunChanged(None));
    out.emit(Event::RunBegan { number: latest.saturating_add(1), pins, follows: None, untried: Vec::new() });
    if cx.run.is_halted() || cx.run.is_hotfix() || cx.apps.iter().any(GovernedApp::shows_a_rollback) {
        stops::hold(out, format!("{cause}, and a release had failed or was rolled back"));
    } else {
        run_again(cx, out, &cause);
    }
}

/// Without its roster a run cannot tell who has had what.
fn rebuild_roster<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let cause = format!("the roster of run {} was lost, and is rebuilt from the apps", cx.run.number());
    out.emit(Event::RecordsForgotten(pins::reported(cx)));
    out.emit(Event::Noted(Happening::RosterRebuilt(cause.clone())));
    if cx.run.is_under_way() {
        return run_again(cx, out, &cause);
    }
    // The branch may hold a change for a skipped app alone, which has passed no stage.
    let is_at = |pins| {
        cx.apps
            .iter()
            .all(|app| app.last_leg.is_none() || app.is_synced_at(Target::pinned(&app.live.sources, &pins).as_ref()))
    };
    if cx.run.is_halted() || cx.run.is_hotfix() {
        out.emit(Event::Run(RunEvent::Held));
    } else if cx.run.stands() && pins::at_rest(cx).is_some_and(is_at) {
        cx.state.covered().for_each(|app| out.tell(app, AppEvent::FoundUnchanged));
        out.emit(Event::FoundAtRest);
    } else if cx.run.stands() {
        stops::owe_a_run(cx, out);
    }
    out.emit(Event::Run(RunEvent::Explained(cause)));
}

/// Ends the run. The next passes every gate anew.
fn run_again(cx: &Context<'_>, out: &mut Decision<'_>, cause: &str) {
    if cx.run.is_hotfix() {
        return stops::hold(out, format!("{cause}, so the hotfix must be asked for again"));
    }
    out.emit(Event::Run(RunEvent::Ended(Outcome::Superseded, format!("{cause}, so the release bakes again"))));
    if cx.is_latest() {
        out.emit(Event::NextRunChanged(Some(NextRun { since: cx.now, requested: true, ..NextRun::default() })));
    }
}
