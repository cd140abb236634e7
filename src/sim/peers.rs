//! What the controller does for rollouts that share clusters: it shows each its dependencies, and keeps the arbiter.

use std::sync::Arc;

use kube::ResourceExt;

use super::World;
use super::agenda::RolloutId;
use super::hub::{Hub, Stored};
use super::shell::Controller;
use crate::api::budget::{BudgetStatus, RolloutBudgetSpec};
use crate::api::validate::{self, SharedBudget};
use crate::controller::Shard;
use crate::model::{Demand, Dependency, Peers, Plan, Share, Time, cycle_through, upstreams_of};
use crate::plan::{Member, Memo};

impl Hub {
    pub fn set_budget(&mut self, name: &str, spec: Option<&RolloutBudgetSpec>) {
        self.budgets.retain(|budget| budget.name != name);
        self.budgets.extend(spec.map(|spec| Arc::new(SharedBudget::new(name, spec))));
        self.budgets.sort_by(|a, b| a.name.cmp(&b.name));
    }
}

impl Controller {
    pub(super) fn rollouts(&self) -> impl Iterator<Item = &Stored> + Clone {
        self.reconcilers.iter().map(|reconciler| &reconciler.known).filter(|known| !known.deleted)
    }

    pub(super) fn configure_arbiter(&mut self, now: Time) {
        let members = self.reconcilers.iter().map(|it| &it.known).filter(|known| !known.deleted).map(|known| {
            let labels = known.object.labels();
            Member { name: known.name(), uid: known.uid(), shard: Shard::named_by(labels), labels }
        });
        self.arbiter.configure(&self.cache.surroundings.budgets, members, &self.cache.surroundings.clusters);
        self.wake_the_answered(now);
    }

    fn wake_the_answered(&mut self, now: Time) {
        while self.arbiter.wake_the_misinformed() {}
        let woken = self.arbiter.take_woken();
        self.reconcilers.iter_mut().filter(|it| woken.contains(it.known.name())).for_each(|it| it.wake(now));
    }
}

impl World {
    /// The status that the controller would write. `None` while it is down, or has yet to count the rollouts.
    pub fn budget_status(&self, name: &str) -> Option<BudgetStatus> {
        self.controller.as_ref()?.arbiter.status(name, 1, &BudgetStatus::default(), self.now())
    }

    pub(super) fn peers(&self, controller: &Controller, own: &Stored) -> Peers {
        let find = |name: &str| controller.rollouts().find(|other| other.name() == name);
        let dependency = |other: &Stored| Dependency {
            name: other.name().to_owned(),
            uid: other.uid().to_owned(),
            follows_another: other.object.spec.after.is_some(),
            claim: validate::claim(&other.object.spec),
            status: other.status.clone(),
            rosters: other.status.lanes().map(|lane| self.hub.roster(&lane.run?.roster).cloned()).collect(),
            apps: controller.apps_of(&other.object),
        };
        let spec_of = |name: &str| Some(&find(name)?.object.spec);
        let named = own.object.spec.dependencies().filter_map(find);
        Peers {
            dependencies: named.filter(|it| it.object.metadata.deletion_timestamp.is_none()).map(dependency).collect(),
            upstreams: upstreams_of(own.name(), spec_of).into_iter().filter_map(find).map(dependency).collect(),
            has_dependents: controller.rollouts().any(|it| it.object.spec.dependencies().any(|it| it == own.name())),
            cycle: cycle_through(own.name(), spec_of),
            share: controller.arbiter.share(own.name()),
        }
    }

    /// Plans, once more if the arbiter's answer is news, and reserves what the plan puts in flight.
    /// Also returns the share that the plan has seen.
    pub(super) fn plan_in_turn(&mut self, id: RolloutId, memo: &mut Memo) -> Option<(Plan, Option<Share>)> {
        let (now, mut has_asked) = (self.now(), false);
        loop {
            let plan = self.plan(id, memo)?;
            self.plans += 1;
            let Controller { arbiter, reconcilers, .. } = self.controller.as_mut()?;
            let known = &reconcilers[id].known;
            let (Some(share), Some(demand)) = (arbiter.share(known.name()), &plan.demand) else {
                return Some((plan, None));
            };
            if std::mem::replace(&mut has_asked, true) || !arbiter.ask(known.name(), &share, &demand.wish, now) {
                arbiter.reserve(known.name(), demand, known.version, now);
                self.controller.as_mut()?.wake_the_answered(now);
                return Some((plan, Some(share)));
            }
        }
    }

    /// A write has failed.
    pub(super) fn withdraw(&mut self, id: RolloutId) -> Option<()> {
        let controller = self.controller.as_mut()?;
        controller.arbiter.withdraw(controller.reconcilers[id].known.name());
        controller.wake_the_answered(self.agenda.now);
        Some(())
    }

    /// The plan's writes have landed.
    pub(super) fn settle(&mut self, id: RolloutId, plan: Option<(&Share, &Demand)>) -> Option<()> {
        let (now, (share, demand), controller) = (self.now(), plan?, self.controller.as_mut()?);
        let reconciler = &mut controller.reconcilers[id];
        let again = controller.arbiter.settle(reconciler.known.name(), share, demand, reconciler.known.version, now);
        again.into_iter().for_each(|again| reconciler.wake(again));
        controller.wake_the_answered(now);
        Some(())
    }
}
