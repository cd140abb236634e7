//! An app vouches for the run's pins once it is Synced at them, or synced to them. A stage needs one that does.

use std::collections::BTreeSet;

use crate::model::ledger::{Flight, Purpose, Standing, Step};
use crate::model::{PinKey, SyncStatus, Target};

use super::Planner;
use super::member::Member;

impl Planner<'_> {
    /// A leg whose apps never saw a pin cannot let it through to a later one that still needs it.
    pub(super) fn unvouched_by(&self, at: usize) -> Option<String> {
        if at + 1 == self.legs.len() {
            return self.unvouched_by_all();
        }
        let unvouched = self.unseen_by(self.legs[at].groups.iter().flat_map(|group| &group.apps).copied());
        let later = self
            .members
            .iter()
            .filter(|member| member.home > Some(at) && member.is_pending() && !member.has_rested_at_pin());
        let key = later
            .flat_map(|member| member.record.sources.keys().iter().filter(|key| self.is_new_for(member, key)))
            .find(|key| unvouched.contains(key))?;
        let (stage, pin) = (self.status.stages[at].title(), self.release.pins.get(key)?);
        Some(format!("no app of stage {stage} has seen {pin}, so it cannot vouch for it"))
    }

    /// A successful run's pins are what apps that join are synced to. Those from an upstream have passed there.
    fn unvouched_by_all(&self) -> Option<String> {
        self.run().filter(|run| run.follows.is_none())?;
        let proved = |key: &PinKey| self.release.good_pins.as_ref().and_then(|pins| pins.get(key));
        let mut unseen = self.unseen_by(0..self.members.len()).into_iter();
        let pin = unseen.find_map(|key| self.release.pins.get(key).filter(|&pin| Some(pin) != proved(key)))?;
        Some(format!("no app has seen {pin}, so none can vouch for it"))
    }

    /// The keys that those of these apps use which are through, and whose pins none of them was at.
    fn unseen_by(&self, apps: impl Iterator<Item = usize> + Clone) -> BTreeSet<&PinKey> {
        let members = apps.map(|i| &self.members[i]).filter(|member| {
            member.is_in_stages() && matches!(member.entry.standing, Standing::Done | Standing::Unchanged)
        });
        let mut unseen: BTreeSet<&PinKey> = members.clone().flat_map(|member| member.record.sources.keys()).collect();
        for member in members {
            let is_at_pin = |key: &&PinKey| {
                let reported =
                    member.reported().filter(|_| member.status == SyncStatus::Synced && !member.sources_changed());
                member.entry.vouches
                    || reported.and_then(|target| target.revision_of(key)) == self.release.pins.get(key)
            };
            member.record.sources.keys().iter().filter(is_at_pin).for_each(|key| _ = unseen.remove(key));
        }
        unseen
    }

    /// False if the last successful run has proved this pin with these sources.
    fn is_new_for(&self, member: &Member<'_>, key: &PinKey) -> bool {
        let proved = self.release.good_pins.as_ref().and_then(|pins| pins.get(key));
        proved != self.release.pins.get(key)
            || member.record.good.as_ref().is_some_and(|good| good.sources != member.record.sources)
    }
}

impl Member<'_> {
    /// Until the run takes it, another sync or a second look can make void that it was Synced at the pin.
    pub fn note_vouching(&mut self) {
        let is_taken = |flight: Flight| {
            matches!(flight.purpose, Purpose::Release | Purpose::CatchUp) && flight.step != Step::Queued
        };
        let is_waiting = self.is_pending() && !self.entry.flight.is_some_and(is_taken);
        let differs = || self.status == SyncStatus::OutOfSync && self.reported() == self.target.as_ref();
        if is_waiting && self.entry.vouches && (differs() || self.is_synced_elsewhere()) {
            self.entry.vouches = false;
        }
        let may_change = is_waiting && self.app.is_busy();
        self.entry.vouches = self.entry.vouches || (!may_change && self.is_synced_at(self.target.as_ref()));
    }

    /// A sync to something other than the release is running, or has succeeded since the run began.
    fn is_synced_elsewhere(&self) -> bool {
        match self.app.operation.as_ref().filter(|operation| !operation.has_ended()) {
            Some(running) => running.target != self.target,
            None => self.newly_synced_to().is_some_and(|target| Some(target) != self.target.as_ref()),
        }
    }

    /// It was Synced at the pin, and not just in a comparison from before its last sync.
    pub fn has_rested_at_pin(&self) -> bool {
        self.entry.vouches && (self.status == SyncStatus::Synced || self.app.seen.rested_at.is_some())
    }

    /// Where someone else's sync has taken it, after it had the release.
    pub fn overwritten_with(&self) -> Option<&Target> {
        self.app.operation.as_ref().filter(|operation| self.entry.vouches && operation.id.is_none())?;
        self.newly_synced_to().filter(|&target| Some(target) != self.target.as_ref())
    }

    /// Someone rolled it back by hand, so its health no longer speaks for the release.
    pub fn was_taken_back(&self) -> bool {
        self.overwritten_with().is_some_and(|target| Some(target) == self.record.good.as_ref())
    }
}
