//! A stage passes a pin on only if one of its apps vouches for it.

use std::collections::BTreeSet;

use crate::model::ledger::Standing;
use crate::model::{PinKey, SyncStatus};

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
                let reported = member.reported().filter(|_| member.status == SyncStatus::Synced && !member.is_edited());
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
