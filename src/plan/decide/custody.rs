//! When a newer run may take an app from the older ones, and when it may sync it.

use std::collections::HashSet;

use crate::api::status::{StageState, WaitReason};
use crate::model::state::{Custody, Progress, Role};
use crate::plan::admission::budget;
use crate::plan::{AppIndex, Context, Decision, Event, GovernedApp, Leg, LegIndex};

/// Takes all that are free at once, since each taking writes the roster.
pub fn take_over<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    if cx.older().is_empty() || !cx.run.is_under_way() || cx.only_watches() {
        return;
    }
    let in_turn = cx.open_leg().into_iter().flat_map(|leg| cx.apps_in(leg)).filter(|app| app.is_in_stages());
    let catches_up = |app: &&GovernedApp<'_>| app.state.role == Role::Late && is_through_its_legs(cx, app);
    let mut awaited = in_turn.chain(cx.apps.iter().filter(catches_up)).filter(|app| is_awaited(app)).peekable();
    if awaited.peek().is_none() {
        return;
    }
    let older: Vec<_> = cx.older().keys().map(|lane| cx.of(lane)).map(|older| (older, to_spare(&older))).collect();
    let is_free = |app: &&GovernedApp<'_>| {
        older.iter().all(|(older, spared)| older.state.counterpart(app).is_none_or(|it| is_finished(older, it, spared)))
    };
    let free: Vec<_> = awaited.filter(is_free).map(|app| app.index).collect();
    out.events.extend((!free.is_empty()).then_some(Event::TookOver(free)));
}

pub fn is_awaited(app: &GovernedApp<'_>) -> bool {
    app.state.custody == Custody::Awaited
}

fn is_through_its_legs(cx: &Context<'_>, app: &GovernedApp<'_>) -> bool {
    app.last_leg.is_none_or(|leg| cx.run.stages()[leg].state.is_cleared())
}

/// True if the leg needs clusters that still run the release.
pub fn needs_witnesses(cx: &Context<'_>, leg: &Leg<'_>) -> bool {
    !cx.bake_of(leg).is_zero() || !leg.stage.checks.is_empty()
}

/// True if a run that began now could not pass its first stage until a run under way has baked on its clusters.
pub fn is_the_first_stage_spared(cx: &Context<'_>) -> bool {
    cx.each().any(|lane| {
        let (first, spared) = (&lane.facts.legs[LegIndex::FIRST], to_spare(&lane));
        let free = first.groups.iter().filter(|group| !group.apps.iter().any(|app| spared.contains(app)));
        !spared.is_empty() && free.count() < budget::quota(&lane, first)
    })
}

/// The apps that the run still needs, for a leg that can bake or be checked only on what earlier legs released to.
fn to_spare(cx: &Context<'_>) -> HashSet<AppIndex> {
    let mut spared = HashSet::new();
    for leg in cx.facts.legs.iter().filter(|leg| !cx.status_of(leg).state.is_cleared() && needs_witnesses(cx, leg)) {
        let has_its_own = || cx.apps_in(leg).any(|app| app.is_watched() && app.leg() == Some(leg.index));
        let will_be_synced = |app: &GovernedApp<'_>| {
            let is_changed = app.state.known.differs || (app.is_behind() && !app.state.known.vouches);
            app.is_in_stages() && app.state.is_pending() && is_changed
        };
        match cx.status_of(leg).state {
            StageState::Pending if !cx.apps_in(leg).any(will_be_synced) => {
                let is_left = |app: &GovernedApp<'_>| app.is_watched() && app.state.is_kept();
                let last = leg.groups.iter().rfind(|group| cx.apps_of(group).any(is_left));
                spared.extend(last.into_iter().flat_map(|group| &group.apps));
            }
            StageState::Progressing | StageState::Baking if !has_its_own() && !takes_more(cx, leg) => {
                spared.extend(leg.apps())
            }
            _ => {}
        }
    }
    spared
}

fn takes_more<'a>(cx: &Context<'a>, leg: &'a Leg<'a>) -> bool {
    let done = leg.groups.iter().filter(|group| cx.in_stages(group).any(|app| app.state.is_done())).count();
    let is_changed = |app: &GovernedApp<'_>| app.is_in_stages() && app.state.is_pending() && app.state.known.differs;
    done < budget::quota(cx, leg) && cx.apps_in(leg).any(is_changed)
}

/// The older run has nothing more to do with the app, other than to watch its health.
fn is_finished(older: &Context<'_>, app: &GovernedApp<'_>, spared: &HashSet<AppIndex>) -> bool {
    if app.state.has_moved_on() || !app.enrolled {
        return true;
    }
    let is_being_undone = older.shared.undos.iter().any(|undo| undo.is_under_way() && undo.app == app.live.name);
    let has_passed = || older.status_of(older.leg_of(app)).state.is_cleared();
    let is_through = match app.state.progress {
        Progress::Unchanged => true,
        Progress::Done(_) => has_passed() && !spared.contains(&app.index),
        Progress::Failed(_) => has_passed(),
        _ => app.state.role == Role::Untried || app.state.in_cluster.undone || is_through_its_legs(older, app),
    };
    is_through && app.state.flight.is_none() && !is_being_undone
}

/// A sync would hide whether the app recovers on an older run's release. One that is down for good needs the cure.
pub fn may_overtake(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>) -> bool {
    let in_doubt = cx.older().iter().find(|older| {
        older
            .counterpart(app)
            .filter(|it| it.is_watched() && it.state.debt().is_some())
            .is_some_and(|it| !it.account(older.facts.leg_of(it).stage, cx.now).is_heavy())
    });
    in_doubt.inspect(|older| {
        out.wait(WaitReason::Health, Some(app.cluster_name()), None, || {
            format!("{} was unwell on run {}, which has yet to judge that", app.title(), older.run().number())
        })
    });
    in_doubt.is_none()
}
