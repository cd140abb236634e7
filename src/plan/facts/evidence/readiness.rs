//! Whether an app of another rollout is ready for a release that depends on it.
//!
//! Healthy on the old version is not enough, and its rollout may not have heard of the commit yet. Revisions cannot be
//! ordered, so it must be known to have had the same pins, or to have been up to date at some time since the
//! dependent's run began. Neither stops being true when a newer commit lands, so a busy dependency starves nobody.

use std::sync::Arc;

use super::need::CACHE_LAG;
use super::timing::REFRESH_PATIENCE;
use crate::api::status::{Pin, Run, good_runs};
use crate::model::state::{AppState, Custody, Excuse, FlightPhase, Presence, Purpose, WayBack};
use crate::model::{
    App, Cluster, Dependency, Health, OperationPhase, PinKey, Pins, Placement, Record, Roster, SyncStatus, Target, Time,
};
use crate::plan::facts::app::{GovernedApp, looks_healthy};
use crate::plan::facts::link::uid_mark;

/// The release that waits.
pub struct Requirement<'a> {
    pub pins: &'a Pins,
    /// When its run began.
    pub since: Time,
    /// When its run succeeded, if it has.
    pub passed_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readiness {
    Ready,
    /// A refresh will tell, from this time on.
    Unasked(Time),
    /// Its branch may lack the newest dry commit, and then no refresh would tell.
    Unhydrated,
    /// A refresh is on its way, and counts as unanswered from this time on.
    Asked(Time),
    Lacks(Lack),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lack {
    // Of the rollout.
    NoApps,
    NoRoster,
    NoAppYet(Time),
    BeingEdited(Time),
    // Of one app.
    Failed,
    RolledBack,
    Deleting,
    InFlight,
    Unwell(Health),
    Release,
    Comparison,
}

/// An app as one run of the dependency has stored it.
struct View<'a> {
    run: &'a Run,
    roster: &'a Roster,
    record: &'a Record,
    state: AppState,
}

/// An app of a dependency.
pub struct Prerequisite<'a> {
    pub live: &'a Arc<App>,
    dependency: &'a Dependency,
    placement: Placement,
    /// Newest first.
    views: Vec<View<'a>>,
}

impl<'a> Prerequisite<'a> {
    pub fn new(
        dependency: &'a Dependency,
        live: &'a Arc<App>,
        cluster: &Cluster,
        views: impl Iterator<Item = (&'a Run, &'a Roster, &'a Record, AppState)>,
    ) -> Self {
        let views = views.map(|(run, roster, record, state)| View { run, roster, record, state });
        let views = views.filter(|view| view.state.custody != Custody::Overtaken).collect();
        Self { live, dependency, placement: Placement::of(live, Some(cluster)), views }
    }

    pub fn readiness(&self, needed: &Requirement<'_>, now: Time) -> Readiness {
        let (app, seen) = (self.live, &self.live.seen);
        if let Some(lack) = self.trouble() {
            return Readiness::Lacks(lack);
        }
        let is_moving = self.is_moving();
        // Drift, or a mutating webhook, keeps an app OutOfSync at the very revision that it runs.
        let (is_hydrated, since) = (self.is_hydrated_for(needed), needed.since.max(seen.hydrated_since));
        let newest = app.comparison.target.as_ref().filter(|_| is_hydrated && app.refreshed_since(since));
        let has_it = self.keeper().is_some_and(|view| {
            let mut proved = self.proved_targets(view, is_moving).into_iter().flatten();
            proved.any(|it| it.sources == app.sources && (Some(&it) == newest || self.is_new_enough(&it, needed)))
        });
        // Just after a sync, Synced may be a comparison from before it.
        let settled = if seen.witnessed_operation { seen.operation_since + CACHE_LAG } else { Time::MIN_UTC };
        let due = since.max(settled).max(seen.sources_since);
        let is_ready = has_it || (is_hydrated && !is_moving && seen.synced_as_of >= Some(due));
        let is_well = self.is_well();
        match app.comparison.status(false) {
            _ if is_ready && is_well => Readiness::Ready,
            _ if is_moving => Readiness::Lacks(Lack::InFlight),
            _ if !is_ready && !is_hydrated => match app.direct_hydration() {
                Some(it) if it.is_pending || it.failure.is_some() => Readiness::Lacks(Lack::Comparison),
                _ => Readiness::Unhydrated,
            },
            // A new app reads Missing, and that is no news.
            SyncStatus::OutOfSync if !is_ready && (is_well || app.health == Health::Missing) => {
                // It may have been compared with a commit that has since been reverted.
                if app.refreshed_since(due) || app.refresh_pending {
                    Readiness::Lacks(Lack::Release)
                } else {
                    Readiness::Unasked(due)
                }
            }
            _ if !is_well => Readiness::Lacks(Lack::Unwell(app.health)),
            _ if app.refresh_pending && now < seen.refresh_since + REFRESH_PATIENCE => {
                Readiness::Asked(seen.refresh_since + REFRESH_PATIENCE)
            }
            _ if app.refresh_pending || app.refreshed_since(due) => Readiness::Lacks(Lack::Comparison),
            _ => Readiness::Unasked(due),
        }
    }

    /// True too if it has no hydrator.
    fn is_hydrated_for(&self, needed: &Requirement<'_>) -> bool {
        self.live.direct_hydration().is_none_or(|it| {
            let has_the_same = it.last.as_ref().is_some_and(|last| needed.pins.get(&it.dry) == Some(&last.dry));
            has_the_same || self.live.seen.hydrated_as_of >= Some(needed.since)
        })
    }

    /// When its sources or its placement changed, if no run of its rollout has taken that up.
    pub fn edited_at(&self) -> Option<Time> {
        let record = self.views.first()?.record;
        let has_moved = record.placements.is_some_and(|it| !it.fixed.agrees_with(self.placement));
        (record.sources != self.live.sources || has_moved).then_some(self.live.seen.sources_since)
    }

    /// The view of the run that may act on it, unless that is of an earlier Application of the same name.
    fn keeper(&self) -> Option<&View<'a>> {
        let is_current =
            |view: &&View<'_>| view.record.uid == uid_mark(self.live) && view.state.presence == Presence::Here;
        self.views.iter().find(|view| view.state.is_kept()).filter(is_current)
    }

    fn trouble(&self) -> Option<Lack> {
        let own = self.live.operation.as_ref().filter(|op| op.id.is_some() && op.purpose != Some(Purpose::Repair));
        let has_failed = |View { state, record, .. }: &View<'_>| {
            // A cluster that was slow to join has nothing to answer for once it is well.
            let has_recovered = state.is_late() && looks_healthy(self.live);
            (state.has_failed() && !has_recovered)
                || (state.is_kept() && record.failed_in.is_some() && !state.is_through())
        };
        let went_back = |view: &View<'_>| view.state.way_back != WayBack::No || view.state.in_cluster.undone;
        match () {
            () if self.live.deleting => Some(Lack::Deleting),
            () if self.views.iter().any(went_back) => Some(Lack::RolledBack),
            () if self.is_moving() && self.views.iter().all(|view| !view.state.has_failed()) => {
                // It is being tried again, and what it ran before has failed.
                self.views.iter().any(has_failed).then_some(Lack::InFlight)
            }
            () if self.views.iter().any(has_failed) => Some(Lack::Failed),
            () => own.filter(|op| op.phase == OperationPhase::Failed).map(|_| Lack::Failed),
        }
    }

    fn is_well(&self) -> bool {
        let excuse = self.views.iter().filter_map(|view| view.state.watch()).map(|watch| watch.excuse).max();
        match self.live.health {
            Health::Suspended if excuse >= Some(Excuse::Suspended) => true,
            Health::Progressing => excuse >= Some(Excuse::Progressing),
            _ => looks_healthy(self.live),
        }
    }

    /// A sync has been requested, and its rollout has yet to call it done.
    fn is_moving(&self) -> bool {
        let has_begun = |View { state, .. }: &View<'_>| {
            state.in_cluster.part_way || state.flight.is_some_and(|flight| flight.phase != FlightPhase::Queued)
        };
        // If the dependency is another shard's, its status may come later than its sync.
        let id = self.live.operation.as_ref().and_then(|operation| operation.id.as_ref());
        let is_unaccounted = id.filter(|id| *id.rollout == self.dependency.uid).is_some_and(|id| {
            let latest = self.dependency.status().run.as_ref().map_or(0, |run| run.number);
            id.run > latest || self.views.iter().any(|it| it.run.number == id.run && it.state.attempt < id.attempt)
        });
        self.live.is_busy() || is_unaccounted || self.views.iter().any(has_begun)
    }

    /// The targets on which its rollout has seen it healthy, and from which it can only have gone forward.
    fn proved_targets(&self, View { run, roster, record, state }: &View<'_>, is_moving: bool) -> [Option<Target>; 3] {
        let app = self.live;
        let is_newly_synced = record.sync_mark != app.sync_mark();
        let is_as_recorded = match &app.operation {
            Some(operation) if operation.id.is_some() => {
                !is_newly_synced || operation.id.as_ref().is_some_and(|id| *id.rollout == self.dependency.uid)
            }
            // Someone else's sync that has failed, or took a part, leaves no trace in the history.
            Some(_) => !is_newly_synced && record.operation_mark == Some(app.operation_mark()),
            None => !is_newly_synced,
        };
        let place = record.placements.map(|it| if state.known.placed { it.fixed } else { it.deployed });
        if !is_as_recorded || place.is_some_and(|place| !place.agrees_with(self.placement)) {
            return Default::default();
        }
        // A sync that is queued may have taken the place of one that was left over, which nobody has seen land.
        let is_at_rest = !is_moving && !state.known.unsettled && state.flight.is_none();
        let synced = app.last_sync.as_ref().filter(|_| is_newly_synced).map(|sync| &sync.target);
        let vouches = is_at_rest && state.is_through() && state.known.vouches;
        // A hotfix may be older than the good target, and so may whatever a person has brought it.
        let has_gone_forward = !run.hotfix && (record.deployed == record.good || state.known.placed);
        [
            synced.or(record.deployed.as_ref()).filter(|_| is_at_rest).cloned(),
            Target::pinned(&record.sources, &roster.pins).filter(|_| vouches),
            record.good.clone().filter(|_| record.proved && has_gone_forward),
        ]
    }

    fn is_new_enough(&self, target: &Target, needed: &Requirement<'_>) -> bool {
        let status = self.dependency.status();
        let is_the_dry_commit = |pin: &Pin| pin.dry && needed.pins.get(&PinKey::of(pin)) == Some(&pin.revision);
        let was_newest = |run: &&Run| run.newest_at >= Some(needed.since) || run.pins.iter().any(is_the_dry_commit);
        // A release that has passed needs no more of the dependency than the good release that this had then.
        let good = good_runs(status.runs()).next().filter(|good| {
            let next = status.runs().find(|run| run.number == good.number.saturating_add(1));
            let is_latest = status.run.as_ref().is_some_and(|latest| latest.number == good.number);
            needed.passed_at.is_some_and(|passed| is_latest || next.is_some_and(|next| next.started_at > passed))
        });
        target.pins().all(|(key, revision)| needed.pins.get(key) == Some(revision))
            || status.runs().filter(was_newest).chain(good).any(|run| self.carried(run, target))
    }

    /// A status shows only the first few pins of a run, and a roster has them all.
    fn carried(&self, run: &Run, target: &Target) -> bool {
        let roster = self.views.iter().find(|view| view.run.number == run.number).map(|view| view.roster);
        target.pins().all(|(key, revision)| match roster {
            Some(roster) => roster.pins.get(key) == Some(revision),
            None => run.pins.iter().any(|pin| pin.revision == *revision && PinKey::of(pin) == *key),
        })
    }
}

/// A time at or after which each of these pins was the newest revision. A run may begin long after its pins were read.
pub fn newest_at<'a>(apps: impl Iterator<Item = &'a GovernedApp<'a>> + Clone, pins: &Pins) -> Option<Time> {
    let confirmed = |(key, revision): (&PinKey, &String)| {
        let reporting = apps.clone().map(|app| app.live).filter(|app| app.compared_revision(key) == Some(revision));
        reporting
            .filter_map(|app| if key.kind.is_synced() { app.seen.refresh_answered } else { app.seen.hydrated_as_of })
            .max()
    };
    pins.iter().map(confirmed).min()?
}
