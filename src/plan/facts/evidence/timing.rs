//! When things were seen to happen to an app. After a restart each of these is the time of its first sight.

use chrono::TimeDelta;

use crate::model::{SyncStatus, Time};
use crate::plan::facts::app::GovernedApp;

/// After this long without an answer to a refresh, an app no longer holds up the others.
pub(super) const REFRESH_PATIENCE: TimeDelta = TimeDelta::seconds(30);

impl GovernedApp<'_> {
    /// No version of the app has been missed since then.
    pub fn watched_since(&self) -> Time {
        self.live.seen.unbroken_since
    }

    /// When it appeared, or its sources or its placement last changed.
    pub fn edited_at(&self) -> Time {
        self.live.seen.sources_since
    }

    /// When its sync status last changed.
    pub fn status_changed_at(&self) -> Time {
        self.live.seen.status_since
    }

    /// When its sync status, or the target that it is compared with, last changed.
    pub fn comparison_changed_at(&self) -> Time {
        self.live.seen.comparison_since
    }

    /// When a hydration was last asked for, began or ended.
    pub fn hydration_changed_at(&self) -> Time {
        self.live.seen.hydration_since
    }

    /// When a hydration last had a new result.
    pub fn hydrated_at(&self) -> Time {
        self.live.seen.hydrated_since
    }

    /// When an operation last began, applied a workload or ended.
    pub fn operated_at(&self) -> Time {
        self.live.seen.operation_since
    }

    /// True if its comparison was made after `time`.
    pub fn was_refreshed_since(&self, time: Time) -> bool {
        self.live.refreshed_since(time)
    }

    /// From when its refresh has gone unanswered for too long. `None` if none is pending.
    pub fn falls_silent_at(&self) -> Option<Time> {
        self.live.refresh_pending.then(|| self.live.seen.refresh_since + REFRESH_PATIENCE)
    }

    pub fn has_been_synced_since(&self, time: Option<Time>) -> bool {
        self.status == SyncStatus::Synced || self.live.seen.synced_until > time
    }
}
