//! What an app, or a cluster, still needs in order to have the release.

use crate::model::state::{AppEvent, Contents, Presence, Progress, Purpose};
use crate::model::{STALE_STATUS, SyncStatus};
use crate::plan::facts::evidence::Need;
use crate::plan::{Context, Decision, GovernedApp, Group, Leg};

/// A cluster's outlook is the greatest of its apps'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    Unchanged,
    Done,
    /// It has the release from elsewhere, and must only prove healthy on it.
    Verify,
    Sync,
    /// It needs a sync, after the repair that is in flight.
    Repairing,
    /// Argo CD has yet to compare it with the release.
    NotCompared,
    /// An older run has yet to finish with it.
    Awaited,
    /// Argo CD cannot compare it.
    Unknown,
    Drained,
    Failed,
    InFlight,
}

pub fn of_app(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>) -> Outlook {
    match (app.state.progress, app.state.flight.map(|flight| flight.purpose)) {
        (Progress::Failed(_), _) => Outlook::Failed,
        (Progress::Done(_), _) => Outlook::Done,
        (Progress::Unchanged, _) => Outlook::Unchanged,
        _ if !app.state.is_kept() => Outlook::Awaited,
        (_, Some(Purpose::Release)) => Outlook::InFlight,
        (_, None) => need(cx, out, app),
        // While an earlier request may land, nobody knows what it runs.
        (_, Some(Purpose::Earlier)) if !app.awaits_its_request() => need(cx, out, app),
        (_, Some(Purpose::Repair)) if app.is_behind() => Outlook::Repairing,
        (_, Some(_)) => Outlook::NotCompared,
    }
}

/// The outlook of an app that the run has not reached.
pub fn need(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>) -> Outlook {
    if app.target.is_none() || app.problem().is_some() || app.status == SyncStatus::Unknown {
        return Outlook::Unknown;
    }
    if app.glance.is_busy {
        // Its status says nothing until the operation has ended. It waits for that in flight.
        return Outlook::Sync;
    }
    // Argo CD compares with the branch, which says nothing of a hotfix, or of an expedited run that it has left behind.
    let is_off_the_branch = cx.run.is_expedited() && !app.state.known.vouches && app.is_compared_ahead();
    // Only a comparison tells what is left of an app that was made again.
    let is_recounted = app.state.presence != Presence::Remade;
    if is_recounted && (cx.run.is_hotfix() || (is_off_the_branch && cx.refresh_due(app).is_none())) {
        return if app.need() == Need::Verify && app.was_synced_to(app.target.as_ref()) {
            Outlook::Verify
        } else {
            Outlook::Sync
        };
    }
    if let Some(due) = cx.refresh_due(app) {
        let is_stale = app.status == SyncStatus::Stale && out.reached(app.status_changed_at() + STALE_STATUS);
        out.reached(due);
        // Doubt that rests on a recent sync ends by itself.
        out.reached(app.operated_at() + STALE_STATUS);
        return if is_stale || out.has_come(app.falls_silent_at()) { Outlook::Unknown } else { Outlook::NotCompared };
    }
    match app.need() {
        Need::Sync => Outlook::Sync,
        // What it runs is not the release, which has nothing for it.
        Need::Verify if !cx.strategy.allow_empty && app.state.known.contents == Contents::Nothing => Outlook::Sync,
        Need::Verify => Outlook::Verify,
        Need::Nothing => Outlook::Unchanged,
    }
}

/// `None` if none of the cluster's apps counts in the leg. Those that are found unchanged get an event.
pub fn of_cluster<'a>(cx: &Context<'a>, out: &mut Decision<'a>, leg: &Leg<'_>, group: &'a Group) -> Option<Outlook> {
    // A failure keeps its place, even if the cluster is skipped or undone afterwards.
    let apps = cx.apps_of(group).filter(|app| app.is_in_stages() || app.state.failed_a_stage());
    let outlook = |app: &GovernedApp<'_>| match of_app(cx, out, app) {
        outlook if !app.state.is_pending() => outlook,
        Outlook::Unchanged => {
            out.tell(app, AppEvent::FoundUnchanged);
            Outlook::Unchanged
        }
        outlook if app.is_drained(leg.stage) => outlook.max(Outlook::Drained),
        outlook => outlook,
    };
    apps.map(outlook).max()
}
