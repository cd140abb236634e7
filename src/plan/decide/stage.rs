//! A run's way through its stages: opening one, bidding for its clusters, passing it.

use std::collections::BTreeSet;

use super::choose::{self, Choice};
use super::{arrivals, checks, custody, debts, dry_runs, flight, pins, pipeline, requeue, stops, vouching};
use crate::api::status::{Outcome, StageState, WaitReason};
use crate::api::value::span;
use crate::model::Time;
use crate::model::state::{AppEvent, Cause, Role};
use crate::plan::admission::{budget, gates};
use crate::plan::facts::fleet::Absentee;
use crate::plan::report::words;
use crate::plan::text::{clock, to_u32};
use crate::plan::{Context, Decision, Event, GovernedApp, Leg, LegIndex, StageEvent};

pub fn advance<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    if !cx.run.is_under_way() || cx.only_watches() {
        return;
    }
    let Some(leg) = cx.current_leg() else {
        // An edit can leave clusters in flight for a stage that is gone.
        if !cx.apps.iter().any(|app| app.state.is_getting_the_release()) && pipeline::has_its_turn(cx, out, None) {
            stops::end_run(out, Outcome::Succeeded, String::new());
        }
        return;
    };
    if cx.status_of(leg).state == StageState::Pending {
        if pipeline::has_its_turn(cx, out, Some(leg)) {
            open(cx, out, leg);
        }
        return;
    }
    let choice = choose::choose(cx, out, leg);
    if !out.events.is_empty() {
        return;
    }
    if choice.is_complete() {
        conclude(cx, out, leg, &choice);
    } else if cx.status_of(leg).state != StageState::Progressing {
        out.emit(Event::stage(leg.index, StageEvent::Resumed));
    } else {
        go_on(cx, out, leg, &choice);
    }
    pins::find_witnesses(cx, out, leg);
}

/// The legs of the stage at which the run begins. There are several if it is split.
fn first_stage<'a>(cx: &Context<'a>) -> impl Iterator<Item = &'a Leg<'a>> + Clone + use<'a> {
    let named = cx.strategy.stages.iter().find(|stage| Some(&stage.name) == cx.run.first_stage());
    let first = named.unwrap_or(cx.facts.legs[LegIndex::FIRST].stage);
    cx.facts.legs.iter().filter(move |leg| std::ptr::eq(leg.stage, first))
}

fn open<'a>(cx: &Context<'a>, out: &mut Decision<'a>, leg: &'a Leg<'a>) {
    let first = first_stage(cx).next().map(|first| first.index);
    if Some(leg.index) < first {
        return out.emit(Event::stage(
            leg.index,
            StageEvent::Cleared(StageState::Skipped, "was left out by the expedited run"),
        ));
    }
    for app in cx.apps_in(leg) {
        if !app.state.strikes.is_empty() {
            out.tell(app, AppEvent::StrikesCleared);
        }
        if app.state.role == Role::Late && app.last_leg == Some(leg.index) && app.is_in_play() && app.state.is_pending()
        {
            out.tell(app, AppEvent::RoleChanged(Role::InStages));
        }
    }
    // The quota is fixed now, and must count a cluster whose app is about to come back.
    if !out.events.is_empty() || (!leg.takes_everyone() && arrivals::awaits_a_remake(cx, out, |it| !it.state.is_late()))
    {
        return;
    }
    let mut first_apps = first_stage(cx).flat_map(|leg| cx.apps_in(leg));
    if Some(leg.index) != first || first_apps.clone().any(|app| app.is_in_stages()) {
        return out.emit(Event::stage(leg.index, StageEvent::Opened { quota: to_u32(budget::quota(cx, leg)) }));
    }
    // An undo lasts until the next run, so no wait would end.
    match first_apps.find(|app| app.state.in_cluster.undone) {
        Some(app) => {
            flight::fail(cx, out, app, Cause::Undone);
            stops::fail_stage(cx, out, leg, format!("{} was undone, so nothing would test the release", app.title()));
        }
        None => stall(
            cx,
            out,
            format!(
                "spec.stages[{}]: the first stage, {}, matches no cluster that holds one of its apps and is not skipped, so nothing would test the release; correct its selectors{}",
                cx.strategy.stages.element_offset(leg.stage).unwrap_or_default(),
                leg.stage.name,
                cx.run.first_stage().map(|_| format!(", or {}", cx.command("abort"))).unwrap_or_default()
            ),
        ),
    }
}

/// A stall holds every run. The others have been tested already, so beside them this one only waits.
fn stall(cx: &Context<'_>, out: &mut Decision<'_>, why: String) {
    match cx.lanes().len() {
        1 => out.emit(Event::Stalled(why)),
        _ => out.wait(WaitReason::Configuration, None, None, || why),
    }
}

fn go_on<'a>(cx: &Context<'a>, out: &mut Decision<'a>, leg: &'a Leg<'a>, choice: &Choice<'a>) {
    let is_approved = !choice.has_syncs() || gates::has_approval(cx, out, leg);
    if is_approved {
        requeue::pass_over(cx, out, leg, choice);
    }
    // While an app that the leg took may be about to come back, no other cluster takes its place or its slot.
    let may_sync = is_approved
        && choice.has_syncs()
        && debts::earlier_stages_stand(cx, out, leg)
        && !arrivals::awaits_a_remake(cx, out, |absentee| absentee.leg() == Some(leg.index))
        && !cx.each().filter(|other| other.lane > cx.lane && other.run.is_under_way()).any(|newer| {
            arrivals::awaits_a_remake(&newer, out, |it| it.state.has_lost_its_turn() && !it.is_terminating)
        });
    if let Some(debtor) =
        (choice.in_flight == 0).then(|| cx.apps_in(leg).find(|app| budget::owes_a_slot(cx, leg, app))).flatten()
    {
        debts::wait_for_recovery(cx, out, debtor, None, "it frees its slot");
    }
    choose::bid(cx, out, leg, choice, may_sync);
}

/// Every cluster is through. What is left is the vouching, the bake and the checks.
fn conclude<'a>(cx: &Context<'a>, out: &mut Decision<'a>, leg: &'a Leg<'a>, choice: &Choice<'a>) {
    // With nobody left to speak for it, the leg may have lost an app that it had yet to take.
    let is_hollow = choice.done + choice.failed == 0;
    let matters =
        |absentee: &Absentee<'_>| absentee.leg().map_or(is_hollow && !absentee.state.is_late(), |own| own == leg.index);
    // And the labels of an app that has vanished are gone too, so any may be one of this leg's.
    if arrivals::awaits_a_return(cx, out, matters) || arrivals::awaits_a_remake(cx, out, |it| !it.state.is_late()) {
        return;
    }
    if let Some(why) = vouching::gap(cx, leg) {
        return stops::supersede(cx, out, why);
    }
    // A first stage whose clusters were all skipped or deleted has tested nothing.
    let is_empty = |other: &Leg<'_>| other.index == leg.index || cx.status_of(other).state == StageState::Empty;
    if is_hollow
        && choice.unchanged == 0
        && first_stage(cx).last().is_some_and(|last| last.index == leg.index)
        && first_stage(cx).all(is_empty)
    {
        return first_stage(cx).for_each(|leg| out.emit(Event::stage(leg.index, StageEvent::Reopened)));
    }
    if is_hollow
        && cx.state.absent.iter().any(|absentee| absentee.leg() == Some(leg.index) && absentee.state.attempt > 0)
    {
        let title = cx.status_of(leg).title();
        return stops::hold(
            out,
            format!("every app that stage {title} gave the release to was deleted, so it has proved nothing"),
        );
    }
    let has_passed_somewhere = choice.done > 0 || cx.run.stages().iter().any(|stage| stage.state == StageState::Passed);
    if choice.failed > 0 && !has_passed_somewhere {
        let first = cx.apps.iter().find(|app| app.state.failed_a_stage()).map(|app| words::failure(cx, app));
        return stops::fail_stage(
            cx,
            out,
            leg,
            format!("every cluster that got the release failed: {}", first.unwrap_or_default()),
        );
    }
    if choice.done > 0 && custody::needs_witnesses(cx, leg) && !cx.apps_in(leg).any(GovernedApp::is_watched) {
        let title = cx.status_of(leg).title();
        return stops::supersede(
            cx,
            out,
            format!("every cluster that had it in stage {title} has a newer release now"),
        );
    }
    if choice.done > 0 && !has_baked(cx, out, leg) {
        return;
    }
    let (state, remark) = match () {
        () if !is_hollow && cx.apps_in(leg).any(|app| app.leg() == Some(leg.index)) => (StageState::Passed, ""),
        () if !is_hollow => (StageState::Passed, "its clusters had the release already"),
        () if choice.unchanged > 0 => (StageState::Unchanged, "the release changes none of its clusters"),
        () => (StageState::Empty, "matches no cluster that holds one of its apps, so it proves nothing"),
    };
    out.emit(Event::stage(leg.index, StageEvent::Cleared(state, remark)));
}

/// True once the bake is over and, since then, every check has passed and the clusters have been well and answered.
fn has_baked<'a>(cx: &Context<'a>, out: &mut Decision<'a>, leg: &'a Leg<'a>) -> bool {
    let (done_at, status) = (last_done(cx, leg), cx.status_of(leg));
    if (status.state, status.done_at) != (StageState::Baking, Some(done_at)) {
        out.emit(Event::stage(leg.index, StageEvent::BakeBegan { done_at }));
        return false;
    }
    let end = (done_at + cx.bake_of(leg)).min(status.promoted_at.map_or(Time::MAX_UTC, |at| at.max(done_at)));
    let is_over = out.reached(end);
    if !is_over {
        out.wait(WaitReason::Bake, None, Some(end), || {
            format!("baking for {}, until {}", span(leg.stage.bake), clock(end))
        });
    }
    let is_checked = checks::have_passed(cx, out, leg, &leg.groups, end);
    let is_well = is_over && debts::are_repaid(cx, out, leg, end);
    for app in dry_runs::unreachable(cx, out) {
        debts::wait_for_recovery(cx, out, app, None, "the stage passes");
    }
    // The sign of life comes last, so that it is as fresh as it can be.
    dry_runs::shows_life(cx, out, leg, is_checked && is_well) && is_checked && is_well
}

/// When the last of the leg's clusters became done, in this leg or an earlier one.
fn last_done<'a>(cx: &Context<'a>, leg: &'a Leg<'a>) -> Time {
    let legs: BTreeSet<_> = cx.apps_in(leg).filter(|app| app.state.is_done()).filter_map(|app| app.leg()).collect();
    legs.into_iter().chain([leg.index]).filter_map(|leg| cx.run.stages()[leg].done_at).max().unwrap_or(cx.now)
}
