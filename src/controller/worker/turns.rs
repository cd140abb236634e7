//! A worker's side of the arbiter. It does nothing for a rollout that no budget selects.

use std::sync::Arc;

use super::Worker;
use crate::controller::cache::{Urgency, View};
use crate::hub::HubError;
use crate::model::{Demand, Share};
use crate::store;

#[derive(Default)]
pub struct Turns {
    has_read_back: bool,
    /// The last plan was dropped for the arbiter's answer, so this one is stored whatever it says.
    has_asked: bool,
}

impl Worker {
    /// The count is rebuilt from what is stored, and a new leader's watch may lack the old leader's last write.
    /// Returns true if it has read the rollout, so that the view has aged.
    pub(super) async fn read_back(&mut self, view: &View) -> Result<bool, HubError> {
        if view.peers.share.is_none() || self.turns.has_read_back {
            return Ok(false);
        }
        if let Some(rollout) = store::read_rollout(&self.shell.hub, &self.id.namespace, &self.id.name).await? {
            self.shell.cache.fold_rollout(Arc::new(rollout));
        }
        self.turns.has_read_back = true;
        Ok(true)
    }

    /// Returns false if the plan is to be dropped, because the arbiter has an answer that it has not seen.
    pub(super) fn reserve(&mut self, seen: &Share, demand: &Demand, version: u64) -> bool {
        let (name, may_ask) = (&self.id.name, !self.turns.has_asked);
        let is_outdated = self.shell.cache.with_arbiter(&self.id, |arbiter, now| {
            let is_outdated = may_ask && arbiter.ask(name, seen, &demand.wish, now);
            if !is_outdated {
                arbiter.reserve(name, demand, version, now);
            }
            is_outdated
        });
        self.turns.has_asked = is_outdated == Some(true);
        if self.turns.has_asked {
            self.touch.raise(Urgency::Edit);
        }
        !self.turns.has_asked
    }

    pub(super) fn settle(&mut self, seen: &Share, demand: &Demand, version: u64) {
        let settle =
            |arbiter: &mut crate::plan::Arbiter, now| arbiter.settle(&self.id.name, seen, demand, version, now);
        let again = self.shell.cache.with_arbiter(&self.id, settle).flatten();
        self.last.wake = self.last.wake.into_iter().chain(again).min();
    }

    pub(super) fn withdraw(&self) {
        self.shell.cache.with_arbiter(&self.id, |arbiter, _| arbiter.withdraw(&self.id.name));
    }
}
