//! What an app's operations show: how far a sync has come, and what it has applied.

use crate::model::state::{Flight, FlightPhase, Purpose};
use crate::model::{Blocked, ObjectRef, Operation, OperationId, OperationPhase, SyncStatus, Target};
use crate::plan::facts::app::GovernedApp;

/// An operation of echelon's that has not ended.
#[derive(Clone, Copy)]
pub struct Running<'a> {
    pub blocked: Option<Blocked>,
    pub message: &'a str,
    /// Argo CD has taken it up, and is not terminating it.
    pub can_be_terminated: bool,
}

/// How far the sync of a flight has come.
pub enum SyncProgress<'a> {
    /// Its request has not been written, or has not shown yet.
    Unsent,
    Running(Running<'a>),
    Failed,
    /// Another operation is running.
    Behind,
    /// It has succeeded, or someone else's to the same target has.
    Arrived,
    /// Another operation has taken its place, so its outcome is unknown.
    Replaced,
}

/// What an app's last operation, which has ended, leaves behind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aftermath {
    /// A sync of echelon's has succeeded, and its pods may still be moving.
    OurSync,
    /// Someone else's full sync has succeeded.
    TheirSync,
    Unknown,
}

impl<'a> Running<'a> {
    fn of(operation: &'a Operation) -> Self {
        let can_be_terminated = operation.phase == OperationPhase::Running;
        Self { blocked: operation.blocked, message: &operation.message, can_be_terminated }
    }
}

impl<'a> GovernedApp<'a> {
    /// An operation of echelon's that has not ended. An app has one rollout at a time, so another's is inherited.
    pub fn running_for_us(&self) -> Option<Running<'a>> {
        self.live.operation.as_ref().filter(|op| !op.has_ended() && op.id.is_some()).map(Running::of)
    }

    pub fn sync_progress(&self, flight: Flight, id: &OperationId, destination: Option<&Target>) -> SyncProgress<'a> {
        let app = self.live;
        let own = app.operation.as_ref().filter(|operation| operation.id.as_ref() == Some(id));
        let untouched = self.awaits_its_request();
        // With no operation since the one before, or no version missed, ours was never written.
        let witnessed = matches!(flight.phase, FlightPhase::Requested { .. }) && app.seen.unbroken_since < flight.since;
        match own.map(|operation| (operation.phase, operation)) {
            Some((OperationPhase::Succeeded, _)) => SyncProgress::Arrived,
            Some((OperationPhase::Failed, _)) => SyncProgress::Failed,
            Some((_, operation)) => SyncProgress::Running(Running::of(operation)),
            None if app.is_busy() => SyncProgress::Behind,
            None if !untouched && self.was_synced_to(destination) => SyncProgress::Arrived,
            None if (untouched || witnessed) && !self.has_carried(id) => SyncProgress::Unsent,
            None => SyncProgress::Replaced,
        }
    }

    /// Tells the operation that a request will replace from the next.
    pub fn mark_before_request(&self) -> u16 {
        self.live.operation_mark()
    }

    /// Its sync is requested, and no operation has shown since: the request is on its way, or was never sent.
    pub fn awaits_its_request(&self) -> bool {
        self.state.flight.is_some_and(|flight| {
            flight.is_requested() && flight.phase == FlightPhase::Requested { before: self.mark_before_request() }
        })
    }

    /// The last operation of echelon's that it was seen to carry, even if another has replaced it.
    pub fn last_own(&self) -> Option<&'a OperationId> {
        self.live.seen.last_own.as_ref()
    }

    pub fn has_carried(&self, id: &OperationId) -> bool {
        self.last_own() == Some(id)
    }

    /// Its last operation is a full sync to this target, whoever asked for it, and it worked.
    pub fn was_synced_to(&self, target: Option<&Target>) -> bool {
        self.live.operation.as_ref().is_some_and(|op| {
            op.phase == OperationPhase::Succeeded && op.target.is_some() && op.target.as_ref() == target
        })
    }

    /// The same, by a sync of this very run.
    pub fn was_synced_in_run(&self, run: &OperationId, target: Option<&Target>) -> bool {
        let id = self.live.operation.as_ref().and_then(|operation| operation.id.as_ref());
        id.is_some_and(|id| id.rollout == run.rollout && id.run == run.run) && self.was_synced_to(target)
    }

    /// Its last sync applied nothing, so it still runs what it ran before, whatever its history says.
    pub fn was_synced_to_nothing(&self) -> bool {
        self.glance.is_void
    }

    /// Its last operation is echelon's, and failed: it may have applied a part.
    pub fn failed_for_us(&self) -> bool {
        self.live.operation.as_ref().is_some_and(|op| op.id.is_some() && op.phase == OperationPhase::Failed)
    }

    /// Its last operation is echelon's, and has failed or still runs, to something other than its good target.
    pub fn is_left_half_way(&self) -> bool {
        self.live.operation.as_ref().is_some_and(|operation| {
            operation.id.is_some()
                && operation.phase != OperationPhase::Succeeded
                && operation.target != self.record.good
        })
    }

    /// Its last operation is a rollback, by whichever rollout.
    pub fn shows_a_rollback(&self) -> bool {
        self.live.operation.as_ref().is_some_and(|operation| operation.purpose == Some(Purpose::Rollback))
    }

    /// What its sync back has left in its cluster, since it did not prune.
    pub fn left_behind(&self) -> Option<&'a str> {
        self.live.operation.as_ref().filter(|_| self.shows_a_rollback())?.left_behind.as_deref()
    }

    pub fn aftermath(&self) -> Aftermath {
        match self.live.operation.as_ref().filter(|operation| operation.phase == OperationPhase::Succeeded) {
            Some(Operation { id: Some(_), .. }) => Aftermath::OurSync,
            Some(Operation { target: Some(_), .. }) => Aftermath::TheirSync,
            _ => Aftermath::Unknown,
        }
    }

    /// Argo CD's words on its last operation, unless that has succeeded.
    pub fn sync_trouble(&self) -> Option<&'a str> {
        let operation = self.live.operation.as_ref().filter(|operation| operation.phase != OperationPhase::Succeeded);
        operation.map(|operation| operation.message.as_str())
    }

    /// Its operation still runs, and a part of it has failed.
    pub fn has_sync_stumbled(&self) -> bool {
        self.live.operation.as_ref().is_some_and(|operation| operation.has_stumbled)
    }

    /// Only the last sync tells of an app's hooks.
    pub fn ran_a_post_sync_hook(&self) -> bool {
        self.live.operation.as_ref().is_some_and(|operation| operation.ran_a_post_sync_hook)
    }

    /// Its cluster has its good target, and no sync has brought a part of anything else.
    pub fn rests_on_good(&self) -> bool {
        let has_strayed = |op: &Operation| op.phase != OperationPhase::Succeeded && op.target != self.record.good;
        self.record.good.is_some()
            && self.deployed() == self.record.good.as_ref()
            && !self.state.known.unsettled
            && !self.live.operation.as_ref().is_some_and(has_strayed)
    }

    pub fn is_busy_for_others(&self) -> bool {
        self.live.operation.as_ref().is_some_and(|operation| operation.id.is_none() && !operation.has_ended())
    }

    /// Whether its last operation changed this workload. `None` if it has not applied it.
    pub fn was_workload_changed(&self, object: &ObjectRef) -> Option<bool> {
        let mut applied = self.live.operation.iter().flat_map(|operation| &operation.applied);
        applied.find(|applied| applied.object == *object).map(|applied| applied.changed)
    }

    /// Its last sync had no manifest for this workload, which Argo CD still lists since nothing has pruned it.
    pub fn was_left_out(&self, object: &ObjectRef) -> bool {
        self.live.operation.as_ref().is_some_and(|operation| operation.is_void || operation.unpruned.contains(object))
    }

    /// One release changed each of its workloads, so their previous revisions are its good ones.
    pub fn is_one_step_from_good(&self) -> bool {
        let mut templates = self.live.workloads.iter().filter(|object| object.kind.holds_a_template);
        self.record.deployed == self.record.good
            && self.state.attempt == 1
            && templates.all(|object| self.was_workload_changed(object) == Some(true))
    }

    /// True if the template in `holder` is the one that this flight brings. Until then, whatever
    /// the workload waits at is another release's step.
    pub fn has_applied(
        &self,
        flight: Flight,
        id: &OperationId,
        destination: Option<&Target>,
        holder: &ObjectRef,
    ) -> bool {
        let operation = self.live.operation.as_ref();
        let has_written = self.was_workload_changed(holder).is_some();
        if has_written && operation.is_some_and(|operation| operation.id.as_ref() == Some(id)) {
            return true;
        }
        let last_whole = self.live.last_sync.as_ref().map(|sync| &sync.target);
        let strays = |operation: &Operation| match &operation.target {
            Some(target) => Some(target) != destination,
            // A partial sync does not say what it brings, and may hide a whole one before it.
            None => has_written || last_whole != destination,
        };
        let is_elsewhere = operation.filter(|operation| operation.id.is_none()).is_some_and(strays)
            && self.state.attempt > 0
            && !self.is_synced_at(destination);
        let is_replaced = is_elsewhere
            || self.overwritten_with().is_some()
            || (self.state.known.unsettled && self.status != SyncStatus::Synced);
        flight.phase == FlightPhase::Settling && !is_replaced && !self.live.is_busy()
    }
}
