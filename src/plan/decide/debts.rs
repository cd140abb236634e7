//! What the debts of done apps hold up: a bake, and the later stages.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::arrivals;
use crate::api::status::{StageState, WaitReason};
use crate::api::value::span;
use crate::model::Time;
use crate::model::state::Trend;
use crate::plan::admission::budget;
use crate::plan::facts::evidence::Account;
use crate::plan::text::{aside, clock};
use crate::plan::{Context, Decision, GovernedApp, Leg, LegIndex};

fn account<'a>(cx: &Context<'a>, app: &GovernedApp<'_>) -> Account<'a> {
    app.account(cx.stage_of(app), cx.now)
}

/// When it fails if it stays unwell.
pub fn fails_at(cx: &Context<'_>, app: &GovernedApp<'_>) -> Option<Time> {
    account(cx, app).fails_at(cx.status_of(cx.leg_of(app)).state.is_cleared())
}

/// True if each of the leg's clusters has been free of debt at some time since its bake ended.
pub fn are_repaid<'a>(cx: &Context<'a>, out: &mut Decision<'a>, leg: &'a Leg<'a>, end: Time) -> bool {
    let indebted =
        cx.apps_in(leg).filter(|app| app.state.debt().is_some_and(|debt| debt.opened <= end) && app.is_watched());
    let deepest = indebted.max_by_key(|app| account(cx, app).owed());
    deepest.inspect(|app| wait_for_recovery(cx, out, app, account(cx, app).repaid_at(), "the stage passes")).is_none()
}

/// False while the stages that the run has passed no longer speak for its release.
pub fn earlier_stages_stand<'a>(cx: &Context<'a>, out: &mut Decision<'a>, leg: &'a Leg<'a>) -> bool {
    if let Some(app) = heavy_debtor(cx, |earlier| earlier < leg.index) {
        wait_for_recovery(cx, out, app, None, "the release goes on");
        return false;
    }
    // Deleting its Application must not clear a debt.
    if arrivals::awaits_a_return(cx, out, |it| {
        it.state.debt().is_some() && it.leg().is_some_and(|earlier| earlier < leg.index)
    }) {
        return false;
    }
    let has_begun = cx.apps_in(leg).any(|app| app.leg() == Some(leg.index) && app.state.attempt > 0);
    has_begun || has_steady_forerunner(cx, out, leg)
}

/// An app of one of these legs, if `maxFailures` has no room for that leg's failed and heavily indebted clusters.
pub fn heavy_debtor<'a>(cx: &Context<'a>, is_meant: impl Fn(LegIndex) -> bool) -> Option<&'a GovernedApp<'a>> {
    let is_heavy =
        |app: &&GovernedApp<'_>| app.state.debt().is_some() && app.is_in_stages() && account(cx, app).is_heavy();
    let heavy: Vec<_> = cx.apps.iter().filter(is_heavy).collect();
    let legs: BTreeSet<_> = heavy.iter().map(|app| cx.leg_of(app).index).filter(|&leg| is_meant(leg)).collect();
    legs.into_iter().find_map(|leg| {
        let debtors = || heavy.iter().copied().filter(|app| cx.leg_of(app).index == leg);
        let failed = cx.apps.iter().filter(|app| app.state.failed_a_stage() && app.leg() == Some(leg));
        let clusters: BTreeSet<_> = debtors().chain(failed).map(|app| app.cluster_index).collect();
        debtors().next().filter(|_| clusters.len() > budget::tolerated(cx, &cx.facts.legs[leg]))
    })
}

/// True if some cluster of the stage before is well and has been for long enough, or there is no such stage.
fn has_steady_forerunner<'a>(cx: &Context<'a>, out: &mut Decision<'a>, leg: &Leg<'_>) -> bool {
    // A cluster is as steady as its least steady app, and one that is unwell comes last.
    let steady_at = |app: &GovernedApp<'_>| app.steady_at(cx.stage_of(app));
    let rank = |app: &&GovernedApp<'_>| steady_at(app).unwrap_or(Time::MAX_UTC);
    let steadiest = |earlier: &'a Leg<'a>| {
        let speaks = |app: &&GovernedApp<'_>| app.is_watched() && cx.leg_of(app).index <= earlier.index;
        let weakest = earlier.groups.iter().filter_map(|group| cx.apps_of(group).filter(speaks).max_by_key(rank));
        // A cluster that the release may not have changed speaks for it only if no other can.
        weakest.min_by_key(|app| (app.state.known.bystander, rank(app)))
    };
    let passed =
        cx.facts.legs[..leg.index].iter().rev().filter(|earlier| cx.status_of(earlier).state == StageState::Passed);
    let unsteady = passed.filter_map(steadiest).next().filter(|app| !out.has_come(steady_at(app)));
    unsteady.inspect(|app| wait_for_recovery(cx, out, app, steady_at(app), "the release goes on")).is_none()
}

/// `ends` is when the wait is over if the app stays well, and `then` what follows.
pub fn wait_for_recovery(
    cx: &Context<'_>,
    out: &mut Decision<'_>,
    app: &GovernedApp<'_>,
    ends: Option<Time>,
    then: &str,
) {
    let (fails_at, debt) = (fails_at(cx, app), app.state.debt());
    let is_drained = debt.is_some_and(|debt| debt.trend == Trend::Still);
    let predicate = || match (fails_at, ends) {
        (Some(fails_at), _) if !app.is_unwell() => {
            let said = aside(app.dry_run_trouble().unwrap_or_default());
            format!("does not answer a dry run{said}; it fails unless it answers by {}", clock(fails_at))
        }
        (Some(fails_at), _) => {
            format!(
                "has turned {:?} since it was done, and fails unless it recovers by {}",
                app.live.health,
                clock(fails_at)
            )
        }
        _ if is_drained => format!(
            "was unwell before it was drained: {then} once it is undrained and has stayed well, or after {}",
            cx.command_for("skip", app.cluster_name())
        ),
        (_, Some(ends)) => format!("was unwell after it was done: {then} if it stays well until {}", clock(ends)),
        _ => format!(
            "owes {} of being unwell: {then} once it has stayed well for long enough; if it keeps relapsing, {}",
            span(TimeDelta::seconds(debt.map_or(0, |debt| debt.milliseconds.div_ceil(1_000).into()))),
            cx.command("rollback")
        ),
    };
    let reason = if is_drained { WaitReason::Drained } else { WaitReason::Health };
    out.wait(reason, Some(app.cluster_name()), fails_at.or(ends), || format!("{} {}", app.title(), predicate()));
}
