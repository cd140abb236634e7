//! Returning apps to their good targets.

use std::collections::HashSet;

use smallvec::{SmallVec, smallvec};

use super::requests::Answer;
use super::{arrivals, pipeline, stops};
use crate::api::request::{Return, Verb, split_run};
use crate::api::spec::{AfterRollback, OnFailure, ProgressiveRollout};
use crate::api::status::{Outcome, Rollback, RolloutStatus, Run, StageState, WaitReason, good_runs};
use crate::model::state::{AppEvent, FlightPhase, Purpose, WayBack};
use crate::model::{Health, Roster};
use crate::plan::admission::bid::{Bid, Claim};
use crate::plan::admission::{budget, gates};
use crate::plan::facts::fleet::Absentee;
use crate::plan::report::words;
use crate::plan::text::{counted, to_u32};
use crate::plan::{Context, Decision, Event, GovernedApp, RunEvent};

/// The roster of an earlier run that a pending rollback returns to.
pub fn roster_wanted<'a>(rollout: &ProgressiveRollout, status: &'a RolloutStatus) -> Option<&'a [String]> {
    let (_, argument) =
        split_run(Verb::Rollback.pending_in(kube::ResourceExt::annotations(rollout), &status.requests)?)?;
    Some(&run_to_return_to(status, Return::parse(argument)?.to).ok()??.roster)
}

/// The run that was named, or else the last whose release differs. `None` stands for the good targets of the latest roster.
pub fn run_to_return_to(status: &RolloutStatus, named: Option<u32>) -> Result<Option<&Run>, String> {
    let standing = status.run.as_ref().filter(|run| run.stands()).map(Run::release);
    // A rollback passes no gate, so it may only bring a release that has passed them all.
    let passed = status.history.iter().filter(|run| run.outcome == Some(Outcome::Succeeded));
    let found = match (named, standing) {
        (None, None) => return Ok(None),
        (None, Some(release)) => good_runs(status.runs())
            .find(|run| run.number < release && run.release() != release)
            .ok_or("the history has no earlier successful run with a different release to return to")?,
        (Some(named), _) => passed.clone().find(|run| run.number == named).ok_or_else(|| {
            let known: Vec<_> = passed.map(|run| run.number.to_string()).collect();
            format!("{named} is not an earlier successful run in the history, which has: {}", known.join(", "))
        })?,
    };
    match Some(found.release()) == standing {
        true => Err(format!("run {} has the release that the fleet runs now, so nothing would go back", found.number)),
        false => Ok(Some(found)),
    }
}

/// It takes several rounds: the runs end, the good targets are set, and then the apps are called back.
pub fn on_request<'a>(cx: &Context<'a>, out: &mut Decision<'a>, named: u32, argument: &str) -> Answer {
    let request = Return::parse(argument).ok_or("write RUN[/TO][/max-unavailable/BUDGET][/prune][/only]")?;
    let only = request.only.then_some(named);
    if request.to.is_some() && cx.older().first().is_some_and(|oldest| only > Some(oldest.run().number())) {
        return Err("the runs before it would go on from another release than --to names: leave out --only".to_owned());
    }
    let to = run_to_return_to(cx.snapshot.status, request.to)?;
    if let Some(run) = to.filter(|_| cx.snapshot.past_roster.is_none()) {
        return Err(format!("the roster of run {} is lost, so its targets are unknown", run.number));
    }
    // The history of an older echelon does not say which runs changed nothing.
    let is_as_then = |past: &Roster| {
        cx.apps.iter().all(|app| past.position(&app.live.name).is_some_and(|at| app.stands_as(&past.records[at])))
    };
    if let Some(run) = to.filter(|_| cx.run.stands() && cx.snapshot.past_roster.is_some_and(is_as_then)) {
        return Err(format!("every app runs what it ran in run {}: name an earlier one with --to", run.number));
    }
    if let Some(first) = pipeline::first_to_stop(cx, only) {
        out.about(&first, |_, out| stops::end_run(out, Outcome::Failed, "it was rolled back on request".to_owned()));
        return Ok(None);
    }
    let has_spread = || !cx.state.absent.is_empty() || cx.apps.iter().any(|app| is_off_good(cx, app));
    if to.is_none() && cx.run.rollback().is_none() && !has_spread() {
        stops::stop_for_good(cx, out, "it was stopped for a rollback, before it had changed any app");
        return Err(words::nothing_to_take_back(cx));
    }
    if cx.run.is_under_way() {
        stops::end_run(out, Outcome::Failed, "it was rolled back on request".to_owned());
        return Ok(None);
    }
    if let Some(run) = to.filter(|run| cx.state.this_plan.returned_to != Some(run.number)) {
        out.emit(Event::ReturnedTo { run: run.number, stands: run.stands() });
        return Ok(None);
    }
    out.emit(Event::NextRunChanged(None));
    let prunes = request.prune.unwrap_or(cx.strategy.rollback_prunes);
    let is_unfinished = |app: &GovernedApp<'_>| {
        app.state.has_failed_to_return() || (prunes && app.state.is_kept() && app.left_behind().is_some())
    };
    let due = call_back(cx, out, |app| is_off_good(cx, app) || is_unfinished(app));
    let to = to.map(|run| run.number).or(cx.run.rollback().and_then(|earlier| earlier.to));
    let (max_unavailable, prune) = (request.max_unavailable.map(|budget| budget.to_string()), request.prune);
    begin(cx, out, Rollback { to, requested: true, max_unavailable, prune, ..Rollback::default() });
    let due = counted(due.into_iter().filter(|app| app.can_return() && app.is_in_play()).count(), "app");
    Ok(Some(format!("returning {due} {}", words::way_back(cx, to))))
}

/// An earlier run that has failed synced it. One that this run only queued has an attempt too.
fn is_inherited(app: &GovernedApp<'_>) -> bool {
    app.state.attempt > 0 && app.state.known.bystander
}

fn is_off_good(cx: &Context<'_>, app: &GovernedApp<'_>) -> bool {
    app.is_off_good_target(cx.last_standing().and_then(|(_, ended_at)| ended_at))
}

fn begin(cx: &Context<'_>, out: &mut Decision<'_>, rollback: Rollback) {
    out.emit(Event::Run(RunEvent::RollbackBegan(Rollback { started_at: cx.now, ..rollback })));
    if cx.strategy.after_rollback == AfterRollback::Hold {
        out.emit(Event::Run(RunEvent::Held));
    }
}

/// Calls back the apps that are due, and returns them.
fn call_back<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    is_due: impl Fn(&GovernedApp<'_>) -> bool,
) -> Vec<&'a GovernedApp<'a>> {
    let apps: Vec<_> = cx.apps.iter().filter(|app| is_due(app)).collect();
    for app in &apps {
        // One that is only being verified, or only has to stay Healthy, is available. It waits its turn like any other.
        let has_arrived = app.state.is_in_phase(FlightPhase::Settling)
            && !app.state.has_unfinished_workloads()
            && app.comes_to_rest_at().is_some_and(|time| time <= cx.now);
        let is_at_rest = app.state.flies_for(Purpose::Release) && (app.state.attempt == 0 || has_arrived);
        if is_at_rest && app.live.health == Health::Healthy && !app.live.is_busy() {
            out.tell(app, AppEvent::GivenUp(None));
        }
        out.tell(
            app,
            AppEvent::CalledBack { can_return: app.can_return(), one_step_from_good: app.is_one_step_from_good() },
        );
    }
    apps
}

pub fn roll_back<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let (policy, this_plan) = (cx.strategy.on_failure, &cx.state.this_plan);
    if cx.run.rollback().is_none() && !this_plan.has_stage_failed {
        return;
    }
    let failed: HashSet<_> = cx
        .apps
        .iter()
        .filter(|app| app.state.failed_a_stage())
        .map(|app| (app.cluster_index, app.state.stage))
        .collect();
    let has_failed =
        |app: &GovernedApp<'_>| policy != OnFailure::Halt && failed.contains(&(app.cluster_index, app.state.stage));
    let by_policy = |app: &GovernedApp<'_>| match policy {
        // Nothing judges a sync that an earlier run has left behind, so it may be one that fails.
        OnFailure::RollbackFailed if app.state.flies_for(Purpose::Earlier) && is_inherited(app) && !app.skipped => true,
        OnFailure::Halt | OnFailure::RollbackFailed => has_failed(app),
        OnFailure::RollbackStage => {
            app.leg().is_some_and(|leg| cx.run.stages()[leg].state == StageState::Failed) && !app.state.is_late()
        }
        OnFailure::RollbackAll => true,
    };
    let is_named =
        |app: &GovernedApp<'_>| cx.run.rollback().is_some_and(|rollback| rollback.requested) || by_policy(app);
    let Some(rollback) = cx.run.rollback() else {
        if !call_back(cx, out, |app| is_named(app) && is_off_good(cx, app)).is_empty() {
            begin(cx, out, Rollback::default());
        }
        return;
    };
    // Those that were in flight when the run failed can fail after it. And a rebuilt roster does
    // not say whom the rollback was for, so it takes whatever may have the release. An earlier run may fail later.
    let was_away = |app: &GovernedApp<'_>| this_plan.came_back.contains(&app.index) && is_named(app);
    call_back(cx, out, |app| {
        app.state.way_back == WayBack::No
            && (has_failed(app)
                || this_plan.was_rebuilt
                || was_away(app)
                || (this_plan.has_stage_failed && by_policy(app)))
            && is_off_good(cx, app)
    });
    // One that was left for an edit of its destination returns once that is reverted.
    call_back(cx, out, |app| {
        let is_in_place = || app.placement.agrees_with(app.placements().good) && !app.shows_a_rollback();
        app.state.way_back == WayBack::NoTarget && app.can_return() && is_in_place() && is_off_good(cx, app)
    });
    let stranded = cx
        .apps
        .iter()
        .filter(|app| app.state.way_back == WayBack::Due && app.state.flight.is_none() && !app.can_return());
    stranded.for_each(|app| out.tell(app, AppEvent::WayBackReset(WayBack::NoTarget)));
    if out.events.is_empty() {
        count_returns(cx, out, rollback);
    }
    if cx.may_act(Purpose::Rollback) {
        bid(cx, out);
    }
}

/// Clusters that are unavailable go at once. The rest go latest stage first, and in reverse within it.
fn bid<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let is_due = |app: &&GovernedApp<'_>| app.state.way_back == WayBack::Due && app.is_in_play();
    let bid = |app: &'a GovernedApp<'a>, claim, seats| Bid {
        purpose: Purpose::Rollback,
        claim,
        leg: cx.leg_of(app),
        seats,
        apps: smallvec![(app, FlightPhase::Queued)],
    };
    let (unavailable, mut latest) = (budget::unavailable(cx), None);
    for app in cx.apps.iter().filter(is_due) {
        let (leg, is_flying) = (cx.leg_of(app), app.state.flies_for(Purpose::Rollback));
        if !is_flying && app.is_drained(leg.stage) {
            out.wait(WaitReason::Drained, Some(app.cluster_name()), None, || {
                format!(
                    "{} is drained, and returns when it no longer is; to go on without it: {}",
                    app.title(),
                    cx.command_for("skip", app.cluster_name())
                )
            });
            continue;
        }
        out.has_come(app.down_at(leg.stage));
        let is_down = unavailable.contains(&app.cluster_index);
        if !is_flying && (is_down || app.state.flight.is_some() || app.last_leg.is_none()) {
            out.bids.push(bid(app, Claim::AtOnce, SmallVec::new()));
        }
        // One that waits, in the queue or for a window, holds up no earlier stage.
        let is_moving = || match is_flying {
            true => !app.state.is_in_phase(FlightPhase::Queued) || is_about_to_go(app),
            false => gates::has_open_window(cx, out, app, Purpose::Rollback, None),
        };
        if !is_down && { is_moving }() {
            latest = latest.max(Some(leg.index));
        }
    }
    // The flights of those that go at once count against the budget of the others, from the next round on.
    let Some(leg) = latest.map(|leg| &cx.facts.legs[leg]).filter(|_| out.bids.is_empty()) else {
        return;
    };
    for group in leg.groups.iter().rev() {
        let apps = cx
            .apps_of(group)
            .filter(is_due)
            .filter(|app| app.state.flight.is_none() && cx.leg_of(app).index == leg.index);
        out.bids.extend(apps.map(|app| bid(app, Claim::Slot, smallvec![(leg, group)])));
    }
}

/// It is queued, and nothing is known to keep its sync from being requested.
fn is_about_to_go(app: &GovernedApp<'_>) -> bool {
    let is_hindered = app.live.is_busy() || app.went_silent() || app.problem().is_some();
    !is_hindered && app.state.flight.is_some_and(|flight| flight.clock_stopped.is_none())
}

fn count_returns(cx: &Context<'_>, out: &mut Decision<'_>, before: &Rollback) {
    let count = |is_meant: fn(&GovernedApp<'_>) -> bool| to_u32(cx.apps.iter().filter(|app| is_meant(app)).count());
    let due = count(|app| app.state.way_back == WayBack::Due && app.is_in_play());
    let returned = count(|app| app.state.way_back == WayBack::Returned);
    let failed = count(|app| app.state.has_failed_to_return());
    let may_have_it =
        |it: &Absentee<'_>| it.state.way_back != WayBack::Returned && (it.state.attempt > 0 || !it.state.is_pending());
    let is_incomplete = before.ended_at.is_none() && arrivals::awaits_a_remake(cx, out, may_have_it);
    let ended_at = (due == 0 && !is_incomplete).then(|| before.ended_at.unwrap_or(cx.now));
    let after = Rollback { total: due + returned + failed, returned, failed, ended_at, ..before.clone() };
    if after != *before {
        out.emit(Event::Run(RunEvent::RollbackCounted(after)));
    }
}
