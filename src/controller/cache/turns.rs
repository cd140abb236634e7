//! The arbiter of each namespace. It lives under the cache's lock, so a view and its share are of one moment.

use std::sync::Arc;

use kube::ResourceExt;

use super::namespace::Namespace;
use super::{Cache, RolloutId, State, Urgency};
use crate::api::budget::BudgetStatus;
use crate::controller::shard::Shard;
use crate::model::{Clusters, Time};
use crate::plan::{Arbiter, Member};
use crate::store::Budget;

impl Cache {
    /// Says something to the arbiter for this rollout, and wakes the others for which that is news.
    pub fn with_arbiter<T>(&self, id: &RolloutId, say: impl FnOnce(&mut Arbiter, Time) -> T) -> Option<T> {
        let mut state = self.state();
        let namespace = state.namespaces.get_mut(&id.namespace).filter(|it| !it.budgets.is_empty())?;
        namespace.rollouts.get(id.name.as_str()).filter(|entry| entry.rollout.uid() == id.uid)?;
        let answer = say(&mut namespace.arbiter, self.clock.now());
        namespace.wake_the_answered();
        self.budgets_changed.notify_one();
        Some(answer)
    }

    /// Another replica may have led since this one last did, so every count is rebuilt.
    pub fn forget_turns(&self) {
        for namespace in self.state().namespaces.values_mut() {
            (namespace.arbiter, namespace.is_arbiter_stale) = (Arbiter::default(), true);
        }
    }

    /// The budgets whose status is this shard's to write, each with the status that it should have.
    /// It also wakes the waiters whose own status is out of date, so that both follow the queue at the same pace.
    pub fn budgets(&self, shard: &Shard) -> Vec<(Arc<Budget>, BudgetStatus)> {
        let (mut state, mut all) = (self.state(), Vec::new());
        let State { namespaces, secrets, clusters, down, .. } = &mut *state;
        for (name, namespace) in namespaces {
            if namespace.budgets.is_empty() && !namespace.is_arbiter_stale || down.iter().any(|it| it.concerns(name)) {
                continue;
            }
            namespace.configure_arbiter(|| State::clusters(clusters, secrets));
            if namespace.arbiter.wake_the_misinformed() {
                self.budgets_changed.notify_one();
            }
            namespace.wake_the_answered();
            let arbiter = &namespace.arbiter;
            let is_ours = |name| arbiter.shard_of(name).map_or(*shard == Shard::default(), |it| it == shard.name());
            for (name, budget) in namespace.budgets.iter().filter(|(name, _)| is_ours(name)) {
                let status = arbiter.status(name, budget.generation, &budget.status, self.clock.now());
                all.extend(status.map(|status| (budget.clone(), status)));
            }
        }
        all
    }
}

impl Namespace {
    pub fn set_budget(&mut self, name: &str, budget: Option<Arc<Budget>>) {
        let before = match &budget {
            Some(budget) => self.budgets.insert(name.to_owned(), budget.clone()),
            None => self.budgets.remove(name),
        };
        self.is_arbiter_stale |= before.as_ref().map(|it| &it.shared) != budget.as_ref().map(|it| &it.shared);
    }

    /// It is put off until someone asks, so that a burst of changes costs it once.
    pub(super) fn configure_arbiter(&mut self, clusters: impl FnOnce() -> Arc<Clusters>) {
        if !std::mem::take(&mut self.is_arbiter_stale) {
            return;
        }
        let budgets = Vec::from_iter(self.budgets.values().map(|budget| budget.shared.clone()));
        let members = self.rollouts.values().map(|entry| {
            let (rollout, labels) = (&entry.rollout, entry.rollout.object.labels());
            Member { name: rollout.name(), uid: rollout.uid(), shard: Shard::named_by(labels), labels }
        });
        let clusters = if budgets.is_empty() { Arc::default() } else { clusters() };
        self.arbiter.configure(&budgets, members, &clusters);
        self.wake_the_answered();
    }

    fn wake_the_answered(&mut self) {
        let woken = self.arbiter.take_woken();
        self.touch_each(Urgency::Progress, woken.iter().map(String::as_str));
    }
}
