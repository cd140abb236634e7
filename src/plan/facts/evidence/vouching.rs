//! An app vouches for the run's pins once it is Synced at them, or synced to them.

use crate::model::state::{Flight, FlightPhase, Purpose};
use crate::model::{SyncStatus, Target};
use crate::plan::facts::app::GovernedApp;

impl GovernedApp<'_> {
    /// Until the run takes it, another sync or a second look can make void that it was Synced at the pin.
    pub fn vouches_now(&self) -> bool {
        let is_taken = |flight: Flight| {
            matches!(flight.purpose, Purpose::Release | Purpose::CatchUp) && flight.phase != FlightPhase::Queued
        };
        let is_waiting = self.state.is_pending() && !self.state.flight.is_some_and(is_taken);
        let still_does =
            self.state.known.vouches && !(is_waiting && (self.is_out_of_sync_at_pin() || self.is_synced_elsewhere()));
        let may_change = is_waiting && (self.glance.is_busy || self.would_move());
        still_does || (!may_change && self.is_synced_at(self.target.as_ref()))
    }

    /// The same while an older run has it. What that run has synced counts, and what it is syncing makes all void.
    pub fn vouches_behind(&self, keeper: &GovernedApp<'_>) -> bool {
        let is_by_hand = self.is_synced_elsewhere() && self.live.operation.as_ref().is_none_or(|it| it.id.is_none());
        let still_does = self.state.known.vouches && !self.is_out_of_sync_at_pin() && !is_by_hand;
        !keeper.is_on_the_move() && (still_does || self.is_synced_at(self.target.as_ref()))
    }

    /// The release is known to change what it runs. `keeper` is its view in the older run that has it, if one does.
    pub fn differs_now(&self, keeper: Option<&GovernedApp<'_>>) -> bool {
        let may_have_changed = self.state.known.vouches || keeper.is_some_and(GovernedApp::is_on_the_move);
        self.state.is_pending() && !may_have_changed && (self.state.known.differs || self.is_out_of_sync_at_pin())
    }

    fn is_out_of_sync_at_pin(&self) -> bool {
        self.status == SyncStatus::OutOfSync && self.reported() == self.target.as_ref()
    }

    fn is_on_the_move(&self) -> bool {
        self.state.flight.is_some() || self.glance.is_busy || self.would_move()
    }

    /// A sync to something other than the release is running, or has succeeded since the run began.
    fn is_synced_elsewhere(&self) -> bool {
        match self.live.operation.as_ref().filter(|operation| !operation.has_ended()) {
            Some(running) => running.target != self.target,
            None => self.newly_synced_to().is_some_and(|target| Some(target) != self.target.as_ref()),
        }
    }

    /// It was Synced at the pin, and not just in a comparison from before its last sync.
    pub fn has_rested_at_pin(&self) -> bool {
        let runs_the_pin = || self.is_behind() && self.deployed() == self.target.as_ref();
        self.state.known.vouches
            && (self.status == SyncStatus::Synced || self.live.seen.rested_at.is_some() || runs_the_pin())
    }

    /// Where someone else's sync has taken it, after it had the release.
    pub fn overwritten_with(&self) -> Option<&Target> {
        let may_be = self.state.known.vouches && self.glance.is_operated_by_others;
        may_be.then(|| self.newly_synced_to().filter(|&target| Some(target) != self.target.as_ref()))?
    }

    /// Someone rolled it back by hand, so its health no longer speaks for the release.
    pub fn was_taken_back(&self) -> bool {
        self.overwritten_with().is_some_and(|target| Some(target) == self.record.good.as_ref())
    }
}
