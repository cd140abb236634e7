//! What an app that the run has not reached needs, in order to have the release and prove it.

use chrono::TimeDelta;

use crate::model::state::{FlightPhase, Purpose};
use crate::model::{Operation, OperationPhase, STALE_STATUS, SyncStatus, Time};
use crate::plan::facts::app::{GovernedApp, looks_healthy};

/// Argo CD's view of a cluster trails a sync by well under this.
pub(super) const CACHE_LAG: TimeDelta = TimeDelta::seconds(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// It is on a proved target, and the release leaves it as it is.
    Nothing,
    /// It has the release, and must prove healthy on it.
    Verify,
    Sync,
}

/// Whether an app has the run's release, and how that is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Holding {
    /// Someone else has synced it to the pin since its record was written.
    SyncedByOthers,
    /// A sync has failed or was lost, so it may have a part, or have missed a hook.
    InPart,
    /// It is Synced, and is or was so at the pin.
    AtPin,
    /// It was Synced at the pin, and only a later commit changes it.
    RestedAtPin,
    /// It is Synced, but only at another revision.
    Elsewhere,
    Lacking,
}

impl GovernedApp<'_> {
    /// To be asked of an app that no operation is running on, and whose comparison tells of this release.
    pub fn need(&self) -> Need {
        let unfinished = self.unfinished_by_hand();
        let has_strayed = |operation: &Operation| {
            !looks_healthy(self.live)
                || (!operation.applied.is_empty() && operation.target.is_some() && operation.target != self.record.good)
        };
        // Once the run has synced it, it bakes like any other, even if it is back on its good target.
        let is_proved = !self.is_unproven() && !unfinished.is_some_and(has_strayed) && !self.state.known.placed;
        let has_failed = unfinished.is_some_and(|operation| operation.phase == OperationPhase::Failed);
        // Synced may be from before its last sync, and then the steps to approve would be another release's.
        let has_other_steps = self.state.in_cluster.part_way && !self.was_synced_to(self.target.as_ref());
        match self.holding() {
            Holding::SyncedByOthers => Need::Verify,
            Holding::AtPin if is_proved => Need::Nothing,
            Holding::Elsewhere if is_proved && !self.state.known.differs => Need::Nothing,
            Holding::RestedAtPin if is_proved && unfinished.is_none() => Need::Nothing,
            Holding::AtPin if !has_failed && !has_other_steps => Need::Verify,
            // One that is Synced at a later commit may run something other than the release, and would prove that.
            _ => Need::Sync,
        }
    }

    fn holding(&self) -> Holding {
        let target = self.target.as_ref();
        let arrived = self.was_synced_to(target);
        // A sync by hand that failed in a hook can leave it Synced, with no trace in the history.
        let was_cut_short = self.unfinished_by_hand().is_some_and(|operation| operation.target.as_ref() == target);
        match self.status {
            // A comparison may not show an edit of the namespace's metadata for a while.
            _ if self.would_move() => Holding::Lacking,
            _ if self.was_synced_to_nothing() => Holding::InPart,
            _ if arrived && self.newly_synced_to().is_some() => Holding::SyncedByOthers,
            // Its run may have been superseded before it could count the failure.
            _ if self.record.failed_in.is_some() || self.failed_for_us() => Holding::InPart,
            _ if was_cut_short || self.state.known.lost_sync => Holding::InPart,
            SyncStatus::Synced if arrived || self.state.known.vouches || self.reported() == target => Holding::AtPin,
            // Without pruning, any app reads Synced at a commit that has no resources for it.
            SyncStatus::Synced if !self.live.comparison.empties => Holding::Elsewhere,
            _ if self.has_rested_at_pin() => Holding::RestedAtPin,
            _ => Holding::Lacking,
        }
    }

    /// Someone else's last operation, if it failed or took only a part.
    fn unfinished_by_hand(&self) -> Option<&Operation> {
        self.live.operation.as_ref().filter(|operation| {
            operation.id.is_none() && (operation.phase == OperationPhase::Failed || operation.target.is_none())
        })
    }

    /// True if a sync is known to have changed it, so that its health says something about the release.
    pub fn was_changed_by_a_sync(&self) -> bool {
        let operation = self.live.operation.as_ref();
        let did_nothing = operation.is_some_and(|op| op.id.is_none() && !op.changed && op.target == self.target);
        let has_left_good = self.record.proved && (self.deployed() != self.record.good.as_ref() || self.has_moved());
        let brought_the_pin = operation.is_some_and(|op| op.target == self.target && (op.changed || op.id.is_some()));
        // An Application that was made again may just be Synced at a later commit than its good one.
        let has_had_a_sync = operation.is_some() || self.state.attempt > 0;
        (has_left_good && has_had_a_sync && !did_nothing) || brought_the_pin
    }

    /// From when a refresh would make its status tell of the release of a run that began at `started`.
    /// `None` if it does already. With `may_be_reverted`, a comparison with the pin may be stale too.
    pub fn refresh_due(&self, started: Time, may_be_reverted: bool, now: Time) -> Option<Time> {
        let app = self.live;
        let is_believed = self.reported() == self.target.as_ref() && !may_be_reverted;
        if self.status == SyncStatus::Stale || (!is_believed && !app.refreshed_since(started)) {
            return Some(started);
        }
        // Synced may be from before its last sync: a revert reads so, and so does a release that is being rolled back.
        let elsewhere = app.operation.as_ref().is_some_and(|operation| operation.target.as_ref() != self.reported());
        let recent = now < app.seen.operation_since + STALE_STATUS;
        let settled = app.seen.operation_since + CACHE_LAG;
        let suspect = self.status == SyncStatus::Synced && recent && elsewhere;
        (suspect && !app.refreshed_since(settled)).then_some(settled)
    }

    /// It is being verified, having read Synced while Argo CD's view of its cluster trailed an
    /// earlier run's sync. Now that the view has caught up, it lacks the release after all.
    pub fn needs_a_sync_after_all(&self, run: u32) -> bool {
        let is_earlier = |operation: &Operation| {
            operation.id.as_ref().is_some_and(|id| id.run < run) && operation.target != self.target
        };
        self.state
            .flight
            .is_some_and(|flight| flight.purpose == Purpose::Release && flight.phase == FlightPhase::Settling)
            && self.status == SyncStatus::OutOfSync
            && self.reported() == self.target.as_ref()
            && self.live.operation.as_ref().is_some_and(is_earlier)
    }

    /// It was verified, and has turned out to be on its proved target. For example, an earlier run
    /// claimed its CloneSet and never synced it. It cannot count as a canary for the new version.
    pub fn never_left_good(&self) -> bool {
        let has_rested = self.live.operation.as_ref().is_none_or(|operation| {
            operation.phase == OperationPhase::Succeeded
                && operation.target.is_some()
                && operation.target != self.target
        });
        self.state.attempt == 0 && has_rested && !self.is_unproven()
    }
}
