//! What only a witness knows about an app: when things changed, and in which order.
//!
//! The cache folds every version that it sees into this, so a plan that runs late misses nothing.
//! None of it is stored. After a restart each timer begins again, which can only lengthen a wait.

use chrono::TimeDelta;

use super::{App, Health, OperationId, OperationPhase, SyncStatus, Target, Time};

/// How long a status may still describe the time before a sync.
pub const STALE_STATUS: TimeDelta = TimeDelta::seconds(30);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Seen {
    /// No version has been missed since then.
    pub unbroken_since: Time,
    /// When the app appeared, or its sources or its placement last changed.
    pub sources_since: Time,
    pub health_since: Time,
    /// When the sync status or its target last changed.
    pub comparison_since: Time,
    /// When the sync status alone last changed.
    pub status_since: Time,
    /// When an operation last began, applied a workload or ended.
    pub operation_since: Time,
    /// When a dry run of echelon's last began, was held or ended.
    pub dry_run_since: Time,
    /// When the refresh annotation last came or went.
    pub refresh_since: Time,
    /// When a hydration was last asked for, began or ended.
    pub hydration_since: Time,
    /// When one last had a new result.
    pub hydrated_since: Time,
    /// When the last one that it saw succeed was still to come, so that its result is no older.
    pub hydrated_as_of: Option<Time>,
    /// When echelon last asked for a refresh.
    pub refresh_asked: Option<Time>,
    /// When it asked for the last one that has been answered.
    pub refresh_answered: Option<Time>,
    /// When it asked for the last one after which the app was Synced.
    pub synced_as_of: Option<Time>,
    /// When it was last seen to stop being Synced.
    pub synced_until: Option<Time>,
    /// Where it was Synced before that, if no sync has run since: OutOfSync there is drift.
    pub rested_at: Option<Target>,
    /// The last operation of echelon's that it carried, even if another has replaced it.
    pub last_own: Option<OperationId>,
    /// Health has been bad since the last operation began, and not from before it.
    pub disturbed: bool,
    /// `operation_since` is the time of such a change, and not of the first sight.
    pub witnessed_operation: bool,
    /// It has been Synced at its last operation's target since that ended, so Argo CD has seen the sync's effect.
    pub caught_up: bool,
    /// It is Missing, and turned so with no commit or edit to explain that. No sync has succeeded since.
    pub went_missing: bool,
}

impl Seen {
    fn first_sight(now: Time) -> Self {
        Self {
            unbroken_since: now,
            sources_since: now,
            health_since: now,
            comparison_since: now,
            status_since: now,
            operation_since: now,
            dry_run_since: now,
            refresh_since: now,
            hydration_since: now,
            hydrated_since: now,
            ..Self::default()
        }
    }
}

impl App {
    /// Fills in `seen`, from the version before this one. `gap` is true if some may have been missed.
    pub fn witness(&mut self, previous: Option<&App>, gap: bool, now: Time) {
        self.seen = match previous.filter(|previous| previous.uid == self.uid) {
            Some(previous) => self.seen_after(previous, now),
            None => Seen::first_sight(now),
        };
        if gap && previous.is_some_and(|previous| previous.version != self.version) {
            self.seen.unbroken_since = now;
        }
        self.note_if_synced();
        let Some(operation) = &self.operation else {
            return;
        };
        if operation.id.is_some() {
            self.seen.last_own.clone_from(&operation.id);
        }
        self.seen.caught_up |= operation.has_ended()
            && self.comparison.status(false) == SyncStatus::Synced
            && self.comparison.target == operation.target;
        // Both times are Argo CD's. Health that changed after the end was bad on one side of the change.
        let changed_later = self.health_changed.zip(operation.finished).is_some_and(|(changed, end)| changed > end);
        self.seen.disturbed |= operation.has_ended() && (changed_later || self.health != Health::Healthy);
    }

    /// To be called once a request for a refresh, sent at `asked`, is in this version or an earlier one.
    pub fn note_refresh(&mut self, asked: Time) {
        self.seen.refresh_asked = Some(asked);
        if !self.refresh_pending {
            self.seen.refresh_answered = Some(asked);
        }
        self.note_if_synced();
    }

    fn note_if_synced(&mut self) {
        // Without pruning, any app reads Synced at a commit that has no resources for it.
        if self.comparison.status(false) == SyncStatus::Synced && !self.comparison.empties {
            self.seen.synced_as_of = self.seen.refresh_answered;
        }
    }

    /// True if its comparison was made after `time`.
    pub fn refreshed_since(&self, time: Time) -> bool {
        self.seen.refresh_answered.is_some_and(|asked| asked >= time)
    }

    fn seen_after(&self, previous: &App, now: Time) -> Seen {
        let mut seen = previous.seen.clone();
        let stamp = |time: &mut Time, changed: bool| {
            if changed {
                *time = now;
            }
        };
        let health_moved = (self.health, self.health_changed) != (previous.health, previous.health_changed);
        let is_edited = self.sources != previous.sources
            || self.destination != previous.destination
            || self.namespace_metadata != previous.namespace_metadata;
        let (before, after) = (&previous.comparison, &self.comparison);
        let [hydration, earlier] = [self, previous].map(|app| app.hydration.as_deref());
        stamp(&mut seen.sources_since, is_edited || hydration.map(|it| it.settings) != earlier.map(|it| it.settings));
        if earlier.is_some_and(|it| it.is_pending) && hydration.is_some_and(|it| !it.is_pending && it.failure.is_none())
        {
            seen.hydrated_as_of = Some(seen.hydration_since);
        }
        stamp(&mut seen.hydration_since, hydration != earlier);
        stamp(&mut seen.hydrated_since, hydration.map(|it| &it.last) != earlier.map(|it| &it.last));
        stamp(&mut seen.dry_run_since, self.dry_run != previous.dry_run);
        stamp(&mut seen.health_since, health_moved);
        stamp(&mut seen.comparison_since, after != before);
        stamp(&mut seen.status_since, after.status(false) != before.status(false));
        stamp(&mut seen.refresh_since, self.refresh_pending != previous.refresh_pending);
        if !self.refresh_pending {
            seen.refresh_answered = seen.refresh_asked;
        }
        let was_there = !matches!(previous.health, Health::Missing | Health::Unknown);
        let is_same_release = !is_edited && after.target.is_some() && after.target == before.target;
        // An app that is Missing and yet Synced has a release without resources.
        let is_a_loss = was_there && is_same_release && after.status(false) != SyncStatus::Synced;
        seen.went_missing = self.health == Health::Missing && (seen.went_missing || is_a_loss);

        if before.status(false) == SyncStatus::Synced && after.status(false) != SyncStatus::Synced {
            seen.synced_until = Some(now);
            // Just after a sync, Synced may be a comparison from before it: a revert reads so.
            let settled = seen.caught_up || !seen.witnessed_operation || now - seen.operation_since >= STALE_STATUS;
            seen.rested_at = before.target.clone().filter(|_| settled && !previous.is_busy());
        }

        let progress = |app: &App| {
            let operation = app.operation.as_ref();
            operation.map(|op| (op.id.clone(), op.started, op.has_ended(), op.applied.len()))
        };
        if progress(self) != progress(previous) {
            seen.operation_since = now;
            seen.witnessed_operation = true;
            (seen.rested_at, seen.caught_up) = (None, false);
            seen.went_missing &= self.operation.as_ref().is_none_or(|op| op.phase != OperationPhase::Succeeded);
            let same = previous.is_busy()
                && self.operation.as_ref().map(|op| &op.id) == previous.operation.as_ref().map(|op| &op.id);
            seen.disturbed &= same;
        }
        seen.disturbed |= previous.is_busy() && previous.health == Health::Healthy && self.health != Health::Healthy;
        seen
    }
}
