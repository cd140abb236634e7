//! Pairs of names, which can be looked up from either side.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use smallvec::SmallVec;

type Name = Arc<str>;

/// Each rollout with the objects that it refers to.
#[derive(Default)]
pub struct Relation {
    targets: HashMap<Name, BTreeSet<Name>>,
    /// An app has one rollout as a rule, and there are many apps.
    rollouts: HashMap<Name, SmallVec<[Name; 1]>>,
}

impl Relation {
    /// In order of name.
    pub fn targets_of(&self, rollout: &str) -> impl Iterator<Item = &Name> + use<'_> {
        self.targets.get(rollout).into_iter().flatten()
    }

    pub fn rollouts_of(&self, target: &str) -> impl Iterator<Item = &Name> + use<'_> {
        self.rollouts.get(target).into_iter().flatten()
    }

    pub fn is_empty(&self) -> bool {
        self.rollouts.is_empty()
    }

    /// Returns true if the rollout has gained a target.
    pub fn set_targets(&mut self, rollout: &Name, targets: BTreeSet<Name>) -> bool {
        let before = self.targets.remove(rollout).unwrap_or_default();
        before.difference(&targets).for_each(|target| self.forget(rollout, target));
        for target in targets.difference(&before) {
            self.rollouts.entry(target.clone()).or_default().push(rollout.clone());
        }
        let has_gained = !targets.is_subset(&before);
        self.targets.extend((!targets.is_empty()).then(|| (rollout.clone(), targets)));
        has_gained
    }

    pub fn set_rollouts(&mut self, target: &Name, rollouts: SmallVec<[Name; 1]>) {
        for rollout in self.rollouts.remove(target).into_iter().flatten() {
            self.targets.entry(rollout).or_default().remove(target);
        }
        rollouts.iter().for_each(|rollout| _ = self.targets.entry(rollout.clone()).or_default().insert(target.clone()));
        self.rollouts.extend((!rollouts.is_empty()).then(|| (target.clone(), rollouts)));
    }

    fn forget(&mut self, rollout: &Name, target: &Name) {
        if let Some(rollouts) = self.rollouts.get_mut(target) {
            rollouts.retain(|other| other != rollout);
            if rollouts.is_empty() {
                self.rollouts.remove(target);
            }
        }
    }
}
