//! Apps that come, go and come back between the beginnings of two runs.

use std::collections::HashSet;

use chrono::TimeDelta;

use super::stops;
use crate::api::status::{StageState, WaitReason};
use crate::model::state::{AppEvent, Presence, Role};
use crate::model::{Record, SyncStatus, Time};
use crate::plan::facts::app::can_wait;
use crate::plan::facts::fleet::Absentee;
use crate::plan::text::clock;
use crate::plan::{AppIndex, Context, Decision, Event, GovernedApp};

pub const EDITS_PAUSE: TimeDelta = TimeDelta::seconds(2);
pub const EDITS_AT_MOST: TimeDelta = TimeDelta::seconds(60);
/// A new cluster's apps need not all be generated at once.
const NEW_FOR: TimeDelta = TimeDelta::minutes(5);

/// A template edit reaches apps one by one. Given the apps that it has reached, this is when it counts as over.
pub fn quiet_at<'a>(apps: impl Iterator<Item = &'a GovernedApp<'a>> + Clone) -> Option<Time> {
    let times = apps.map(GovernedApp::edited_at);
    Some((times.clone().max()? + EDITS_PAUSE).min(times.min()? + EDITS_AT_MOST))
}

/// Brings the roster up to date with the apps that there are.
pub fn keep_roster<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    if !cx.run.has_started() {
        return;
    }
    for absentee in &cx.state.absent {
        match (absentee.state.presence, absentee.is_terminating) {
            (Presence::Gone(_), true) => out.emit(Event::Absentee(absentee.record_index, AppEvent::Present)),
            (_, true) if absentee.state.flight.is_some() => {
                out.emit(Event::Absentee(absentee.record_index, AppEvent::GivenUp(None)))
            }
            (Presence::Gone(_), false) | (_, true) => {}
            _ => out.emit(Event::Absentee(absentee.record_index, AppEvent::Vanished)),
        }
    }
    let is_back = |app: &GovernedApp<'_>| app.is_a_namesake || matches!(app.state.presence, Presence::Gone(_));
    // The run may have fixed the new sources for every other app, and this one would test the old.
    let is_out_of_step =
        |app: &&GovernedApp<'_>| is_back(app) && app.is_in_stages() && app.state.is_pending() && app.is_edited();
    if let Some(app) = cx.apps.iter().find(is_out_of_step).filter(|_| cx.run.is_under_way()) {
        stops::supersede(cx, out, format!("app {} has come back with other sources", app.live.name));
    }
    for app in cx.apps {
        match app.state.presence {
            _ if app.is_a_namesake => out.emit(Event::Remade(app.index)),
            Presence::Gone(_) => out.tell(app, AppEvent::Present),
            Presence::Remade if app.status != SyncStatus::Stale => out.emit(Event::Recounted(app.index)),
            _ => note_missed_turn(cx, out, app),
        }
    }
    let arrivals = cx.apps.iter().filter(|app| !app.enrolled);
    // A renamed app has the workloads of the old one, with their marks.
    let marked: HashSet<_> =
        cx.state.absent.iter().filter(|it| it.state.in_cluster.marked).map(|it| &*it.record.cluster).collect();
    let heirs = arrivals
        .clone()
        .filter(|app| can_wait(app.live) && !app.state.in_cluster.marked && marked.contains(app.cluster_name()));
    heirs.for_each(|app| out.tell(app, AppEvent::Marked(app.live.workloads.clone())));
    // They may come with a template edit that has yet to reach the other apps.
    if out.has_come(quiet_at(arrivals.clone())) {
        // They come from the template as it is now, which the stages that this run has passed never had.
        let untried = untried(cx);
        let is_ahead_of_the_run =
            cx.run.is_under_way() && (!untried.is_empty() || cx.state.covered().any(GovernedApp::calls_for_a_run));
        for app in arrivals.map(|app| app.index) {
            out.emit(Event::Enrolled { app, is_untried: is_ahead_of_the_run || untried.binary_search(&app).is_ok() });
        }
    }
}

/// An app that is skipped, or in no stage, when its first stage opens has missed its turn.
fn note_missed_turn(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>) {
    if !app.state.is_pending() || app.state.flight.is_some() {
        return;
    }
    let is_ahead =
        || cx.run.is_under_way() && app.first_leg.is_some_and(|leg| cx.run.stages()[leg].state == StageState::Pending);
    match app.state.role {
        Role::Late if !app.state.known.newcomer && is_ahead() => out.tell(app, AppEvent::RoleChanged(Role::InStages)),
        Role::InStages if app.enrolled && !app.is_covered() && !is_ahead() => {
            out.tell(app, AppEvent::RoleChanged(Role::Late))
        }
        _ => {}
    }
}

/// The new apps that did not come with a new cluster, such as a new component or a renamed app.
pub fn untried(cx: &Context<'_>) -> Vec<AppIndex> {
    let is_established = |record: &&Record| record.joined.is_none_or(|joined| joined + NEW_FOR <= cx.now);
    let present = cx.apps.iter().filter(|app| app.enrolled).map(|app| &*app.record);
    let known = present.clone().chain(cx.state.absent.iter().map(|absentee| &*absentee.record)).filter(is_established);
    let known: HashSet<_> = known.filter_map(|record| Some(record.placements?.fixed.cluster)).collect();
    // With none of the earlier apps left, nothing would show that the template was edited too.
    let is_replaced = present.clone().next().is_none();
    // A hydrated app has a folder of its own, which the good release lacks.
    let is_untried = |app: &&GovernedApp<'_>| {
        is_replaced || app.live.hydration.is_some() || (app.cluster.is_some() && known.contains(&app.placement.cluster))
    };
    cx.apps.iter().filter(|app| cx.run.has_started() && !app.enrolled).filter(is_untried).map(|app| app.index).collect()
}

/// True while an app that `matters` has only just been deleted, and may be about to come back.
pub fn awaits_a_return(cx: &Context<'_>, out: &mut Decision<'_>, matters: impl Fn(&Absentee<'_>) -> bool) -> bool {
    let absent = cx.state.absent.iter().filter(|absentee| matters(absentee));
    let Some(absentee) = absent.max_by_key(|absentee| (absentee.is_terminating, absentee.awaited_until(cx.now))) else {
        return false;
    };
    let (record, until) = (&absentee.record, Some(absentee.awaited_until(cx.now)).filter(|_| !absentee.is_terminating));
    let is_awaited = !out.has_come(until);
    if is_awaited {
        out.wait(WaitReason::TemplateEdits, Some(&record.cluster), until, || match until {
            Some(until) => {
                format!("app {} was deleted; waiting until {} in case it is made again", record.app, clock(until))
            }
            None => format!(
                "app {} is being deleted, and may then be made again; if that hangs, look at its finalizers",
                record.app
            ),
        });
    }
    is_awaited
}

/// The same for the apps that vanished from a cluster that stays. One that went with its cluster is not made again.
pub fn awaits_a_remake(cx: &Context<'_>, out: &mut Decision<'_>, matters: impl Fn(&Absentee<'_>) -> bool) -> bool {
    let homes: HashSet<_> = cx.state.absent.iter().filter(|it| matters(it)).map(|it| &it.record.cluster).collect();
    !homes.is_empty()
        && cx.snapshot.clusters.all().iter().any(|it| homes.contains(&it.name))
        && awaits_a_return(cx, out, matters)
}
