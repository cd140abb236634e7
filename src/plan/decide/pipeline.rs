//! Several runs under way: a stage finishes the run that it has begun, and then takes the newest that waits for it.

use super::{custody, debts, stops};
use crate::api::spec::OnNewRelease;
use crate::api::status::{Outcome, StageState, StageStatus, WaitReason};
use crate::api::strategy::Strategy;
use crate::plan::admission::gates;
use crate::plan::{Context, Decision, Event, GovernedApp, Lane, Leg, RunEvent};

/// Each run has its own entries in the status, which must stay small. Two runs always fit.
const RUNS_AT_ONCE: usize = 10;
const LEGS_AT_ONCE: usize = 100;

/// The leg that the run is in, or waits to enter.
fn place<'a>(lane: &'a Lane<'_>) -> Option<&'a StageStatus> {
    Some(&lane.run().stages()[lane.current_leg()?])
}

/// Runs that began under different policies may not have the same stages, so stages go by name.
fn rank(strategy: &Strategy, leg: &StageStatus) -> Option<usize> {
    strategy.stages.iter().position(|stage| stage.name == leg.name)
}

pub fn is_in_its_first_stage(cx: &Context<'_>) -> bool {
    place(cx.state).is_some_and(|leg| rank(cx.strategy, leg) == Some(0))
}

/// Whether the latest run, and those before it, leave room for the next to start.
pub fn has_room_for_a_run(cx: &Context<'_>) -> bool {
    match cx.strategy.on_new_release {
        OnNewRelease::Finish => !cx.run.is_under_way() && cx.older().is_empty(),
        OnNewRelease::Pipeline if cx.run.is_under_way() => {
            let limit = (LEGS_AT_ONCE / cx.facts.legs.len()).clamp(2, RUNS_AT_ONCE);
            place(cx.state).is_some()
                && !is_in_its_first_stage(cx)
                && !cx.run.is_expedited()
                && cx.lanes().len() < limit
        }
        _ => !cx.run.is_under_way(),
    }
}

/// True once every older run has left this leg's stage behind. `None` stands for the run's end.
pub fn has_its_turn(cx: &Context<'_>, out: &mut Decision<'_>, leg: Option<&Leg<'_>>) -> bool {
    let own = leg.map_or(Some(usize::MAX), |leg| rank(cx.strategy, cx.status_of(leg)));
    let is_in_the_way =
        |older: &&Lane<'_>| place(older).map_or(leg.is_none(), |theirs| rank(cx.strategy, theirs) <= own);
    let ahead = cx.older().iter().rfind(is_in_the_way);
    ahead.inspect(|older| {
        out.wait(WaitReason::Turn, None, None, || match place(older) {
            Some(theirs) => format!("waits until run {} has left stage {}", older.run().number(), theirs.name),
            None => format!("waits until run {} has ended", older.run().number()),
        })
    });
    ahead.is_none()
}

/// A later commit hides the health of an app whose stage has passed. It speaks for the run no more than if the next run had synced it.
pub fn leaves_to_the_next(cx: &Context<'_>, app: &GovernedApp<'_>) -> bool {
    app.has_hidden_health()
        && cx.strategy.on_new_release == OnNewRelease::Pipeline
        && app.state.debt().is_none()
        && app.last_leg.is_some_and(|leg| cx.run.stages()[leg].state.is_cleared())
}

/// Its stage is open, has synced nothing, and may need clusters that an older run has yet to reach. In a ramp, that
/// is the lot of a release which changes none of the first clusters. It must not keep a newer one out of the stage.
pub fn only_queues(cx: &Context<'_>) -> bool {
    cx.current_leg().filter(|leg| !leg.stage.needs_approval && !cx.older().is_empty()).is_some_and(|leg| {
        let has_synced = |app: &GovernedApp<'_>| app.state.attempt > 0 && cx.stage_of(app).name == leg.stage.name;
        cx.status_of(leg).state == StageState::Progressing
            && !cx.apps.iter().any(has_synced)
            && cx.apps_in(leg).any(|app| app.is_in_stages() && custody::is_awaited(app))
    })
}

/// Supersedes an earlier run that the next one has caught up with, or that can no longer prove its release.
pub fn give_way<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let Some((next, own)) = cx.lanes().raw.get(usize::from(cx.lane) + 1).zip(place(cx.state)) else {
        return;
    };
    // The next run has its release too, and would carry that past the pause.
    if cx.facts.paused {
        return;
    }
    let (number, strategy) = (next.run().number(), next.facts.strategy);
    let awaits_approval = cx.current_leg().is_some_and(|leg| gates::awaits_approval(cx, leg));
    // One that nothing holds back is about to open its stage.
    let is_held_back = || cx.is_stalled() || !has_its_turn(cx, &mut Decision::default(), cx.current_leg());
    let why = match place(next).and_then(|theirs| Some((rank(strategy, theirs)?.cmp(&rank(strategy, own)?), theirs))) {
        Some((order, _)) if order.is_gt() || next.run().has_begun(&own.name) => {
            format!("run {number} has overtaken it in stage {}", own.name)
        }
        Some((order, _)) if order.is_eq() && (only_queues(cx) || (!cx.run.has_begun(&own.name) && is_held_back())) => {
            format!("run {number} has caught up with it before stage {}", own.name)
        }
        Some((order, theirs)) if order.is_eq() && awaits_approval && theirs.approved_at.is_some() => {
            format!("run {number} was approved for stage {} in its place", own.name)
        }
        _ => match lost_debtor(cx) {
            Some(app) => format!("{} was unwell on its release, and has a newer one now", app.title()),
            None => return,
        },
    };
    stops::supersede(cx, out, why);
}

/// An app whose debt holds the run, and can never be repaid.
fn lost_debtor<'a>(cx: &Context<'a>) -> Option<&'a GovernedApp<'a>> {
    let mut debtors = cx.apps.iter().filter(|app| app.is_overtaken() && app.state.debt().is_some());
    debtors.find(|app| debts::heavy_debtor(cx, |leg| leg == cx.leg_of(app).index).is_some())
}

/// Puts away an earlier run that has ended. If it has failed, the next probably holds the same fault, and ends too.
pub fn retire<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    if cx.is_latest() || cx.run.is_under_way() {
        return;
    }
    if cx.run.is_halted() {
        let origin = cx.run.stopped_by().unwrap_or(cx.run.number());
        let said = cx.run.stored().map(|run| run.message).unwrap_or_default();
        let why = format!("its release probably holds the fault of run {origin}: {said}");
        for newer in cx.each().filter(|newer| newer.lane > cx.lane && !newer.run.is_halted()) {
            out.about(&newer, |_, out| {
                stops::end_run(out, Outcome::Failed, why.clone());
                out.emit(Event::Run(RunEvent::StoppedBy(origin)));
            });
        }
        out.emit(Event::NextRunChanged(None));
    }
    out.emit(Event::Retired);
}

/// The lane of a run that a request may name: the latest, or one that is under way.
pub fn named<'a>(cx: &Context<'a>, run: u32) -> Option<Context<'a>> {
    cx.lanes().position(|lane| lane.run().number() == run).map(|lane| cx.of(lane))
}

/// The earlier run at which a brake begins: the one that it is confined to, or else the oldest.
pub fn first_to_stop<'a>(cx: &Context<'a>, only: Option<u32>) -> Option<Context<'a>> {
    only.map_or_else(|| cx.each().next(), |run| named(cx, run)).filter(|first| !first.is_latest())
}
