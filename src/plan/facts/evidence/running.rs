//! What an app runs, and whether a successful run has proved it.

use crate::model::state::{Cause, Progress, WayBack};
use crate::model::{Health, OperationPhase, Placements, Record, SyncStatus, Target, Time};
use crate::plan::facts::app::GovernedApp;

impl<'a> GovernedApp<'a> {
    /// The target that Argo CD last compared it with.
    pub fn reported(&self) -> Option<&'a Target> {
        self.glance.reported.as_ref()
    }

    /// Argo CD compares it with something other than the run's release.
    pub fn is_compared_ahead(&self) -> bool {
        self.reported().is_some() && self.reported() != self.target.as_ref()
    }

    pub fn is_synced_at(&self, target: Option<&Target>) -> bool {
        self.status == SyncStatus::Synced && target.is_some() && self.reported() == target
    }

    /// Where a successful full sync has taken it since its record was written. An older run sees no sync of a newer one.
    pub fn newly_synced_to(&self) -> Option<&'a Target> {
        let is_new = self.sync_mark != self.record.sync_mark && !self.is_overtaken();
        is_new.then(|| self.live.last_sync.as_ref().map(|sync| &sync.target))?
    }

    /// What it runs. `None` if nobody knows, as after a sync that failed half-way.
    pub fn deployed(&self) -> Option<&Target> {
        if self.is_overtaken() {
            let was_synced = self.state.is_done() && self.state.known.placed;
            return if was_synced { self.target.as_ref() } else { self.record.deployed.as_ref() };
        }
        let is_known = !self.state.known.unsettled && !self.was_synced_to_nothing();
        self.newly_synced_to().or(self.record.deployed.as_ref()).filter(|_| is_known)
    }

    /// Its record's, brought up to date with this run's sync.
    pub fn placements(&self) -> Placements {
        let recorded = self.record.placements.unwrap_or(Placements::all(self.placement));
        Placements { deployed: if self.state.known.placed { recorded.fixed } else { recorded.deployed }, ..recorded }
    }

    /// Its spec points elsewhere than where its resources are, so any sync would move them.
    pub fn would_move(&self) -> bool {
        !self.glance.is_unreadable && !self.placement.agrees_with(self.placements().deployed)
    }

    /// Someone has synced it to what no run has passed, and its spec may have pointed elsewhere then.
    /// Argo CD's history has no destination, so only having seen no edit since rules that out.
    pub fn may_have_been_synced_elsewhere(&self) -> bool {
        let is_by_hand = self.glance.is_operated_by_others && self.newly_synced_to().is_some();
        is_by_hand && self.is_unproven() && self.edited_at() >= self.operated_at()
    }

    /// Its resources are elsewhere than they were on its good target.
    pub fn has_moved(&self) -> bool {
        let Placements { deployed, good, .. } = self.placements();
        !deployed.agrees_with(good)
    }

    /// It may run something that no successful run has left it at.
    pub fn is_unproven(&self) -> bool {
        let is_at_good = self.record.good.is_some() && self.deployed() == self.record.good.as_ref();
        !self.record.proved || !is_at_good || self.state.in_cluster.marked || self.has_moved()
    }

    /// It runs the good target of this record, in the same place.
    pub fn stands_as(&self, then: &Record) -> bool {
        let is_in_place = then.placements.is_none_or(|then| then.fixed.agrees_with(self.placements().deployed));
        is_in_place && then.good.is_some() && self.deployed() == then.good.as_ref()
    }

    /// The run has brought it something other than the good target that it had.
    pub fn has_left_a_good_target(&self) -> bool {
        let has_left = self.deployed() != self.record.good.as_ref() || self.has_moved();
        self.state.is_done() && self.record.good.is_some() && has_left
    }

    /// Argo CD has compared it with neither its deployed target nor the run's.
    pub fn reports_another_release(&self) -> bool {
        self.reported().is_some_and(|at| Some(at) != self.target.as_ref() && Some(at) != self.deployed())
    }

    /// OutOfSync at a target where it had been Synced, with no sync and no edit of its placement since.
    pub fn has_drifted(&self) -> bool {
        let Some(reported) = self.reported().filter(|_| self.status == SyncStatus::OutOfSync) else {
            return false;
        };
        let is_as_deployed = self.state.known.was_synced && !self.glance.is_busy && self.deployed() == Some(reported);
        (self.glance.has_left_its_rest || is_as_deployed) && !self.would_move()
    }

    /// It is OutOfSync at a release that it has not had, so it reads so whatever it runs.
    pub fn is_behind(&self) -> bool {
        self.status == SyncStatus::OutOfSync && self.reported() != self.deployed() && !self.would_move()
    }

    /// It has drifted, or is behind the branch and has lost its resources.
    pub fn needs_repair(&self) -> bool {
        // One that was rolled back turns OutOfSync at the release that it had been Synced at.
        (self.has_drifted() && self.state.way_back == WayBack::No) || (self.live.seen.went_missing && self.is_behind())
    }

    /// Its sync hung until the deadline, and Argo CD cannot compare it, for another cause than a commit that does not render.
    pub fn went_silent(&self) -> bool {
        let hung = self.state.progress == Progress::Failed(Cause::Deadline) && self.state.known.unsettled;
        hung && self.status == SyncStatus::Unknown && !self.live.fails_to_render()
    }

    /// It runs something other than its good target, or is about to. `good_since` is when that was taken.
    pub fn is_off_good_target(&self, good_since: Option<Time>) -> bool {
        let is_touched = self.state.attempt > 0 || self.state.flight.is_some();
        // With no good target, one that has the release cannot be told from one that the release leaves as it was.
        let may_have_it = self.state.known.unsettled || !self.state.is_pending();
        let differs = self.deployed() != self.record.good.as_ref()
            || self.state.in_cluster.marked
            || self.has_moved()
            || (self.record.good.is_none() && may_have_it)
            || self.may_differ_from_its_history(good_since);
        // Its first sync takes nothing back. It is a join, and waits for what a join waits for.
        let has_nothing = self.state.known.newcomer
            && self.state.flight.is_none()
            && self.live.operation.is_none()
            && (self.live.health == Health::Missing || self.status == SyncStatus::Stale);
        self.enrolled
            && !has_nothing
            && self.state.is_kept()
            && !self.state.in_cluster.undone
            && differs
            && (is_touched || self.last_leg.is_some())
    }

    /// Its last operation may have applied something other than what Argo CD's history says it runs.
    fn may_differ_from_its_history(&self, good_since: Option<Time>) -> bool {
        let (Some(operation), good) = (&self.live.operation, self.record.good.as_ref()) else {
            return false;
        };
        let is_recent = self.live.seen.witnessed_operation && Some(self.live.seen.operation_since) > good_since;
        match (&operation.id, &operation.target) {
            // A sync back has the wrong values if the app loses its second source under it.
            (Some(_), _) => good.is_none_or(|good| is_recent && !self.can_be_pinned_to(good)),
            // Someone else's sync that has failed or still runs may have applied all the same.
            (None, Some(tried)) => operation.phase != OperationPhase::Succeeded && Some(tried) != good,
            // A sync of some resources also hides the operation before it.
            (None, None) => self.record.operation_mark.map_or(is_recent, |then| then != self.live.operation_mark()),
        }
    }
}
