//! One commit that changes every app of several rollouts, under their dependencies and budgets.

use std::sync::Arc;

use chrono::TimeDelta;

use super::approver::Approver;
use super::{HORIZON, Moment, Recorder, Rehearsal, take_facts, timing, waits_for_ever};
use crate::api::budget::BudgetStatus;
use crate::api::selector::Labels;
use crate::api::status::{Phase, RolloutStatus, WaitReason};
use crate::api::validate::SharedBudget;
use crate::sim::{Action, Fact, Fleet, World};

pub struct Together<'a> {
    /// With their labels, oldest first. Each `after` and `dependsOn` names one of them.
    pub rollouts: Vec<(Rehearsal<'a>, &'a Labels)>,
    pub budgets: &'a [Arc<SharedBudget>],
    pub pods: TimeDelta,
}

pub struct Outcome {
    /// In order of time, each with the position of its rollout.
    pub moments: Vec<(usize, Moment)>,
    pub statuses: Vec<RolloutStatus>,
    /// As they were before the commit.
    pub budgets: Vec<Option<BudgetStatus>>,
}

impl Together<'_> {
    /// The start and the release are the first rollout's.
    pub fn play(&self, fleet: Fleet) -> Option<Outcome> {
        let first = &self.rollouts.first()?.0;
        let mut world = self.world(self.equipped(fleet), first);
        self.record(&mut world);
        let budgets = self.budgets.iter().map(|budget| world.budget_status(&budget.name)).collect();
        first.commit(&mut world);
        let each = self.record(&mut world).into_iter().enumerate();
        let mut moments = Vec::from_iter(each.flat_map(|(at, moments)| moments.into_iter().map(move |it| (at, it))));
        moments.sort_by_key(|(_, moment)| moment.at);
        Some(Outcome { moments, statuses: world.hub.rollouts.iter().map(|it| (*it.status).clone()).collect(), budgets })
    }

    /// Without the apps that no rollout claims.
    pub(super) fn equipped(&self, mut fleet: Fleet) -> Fleet {
        fleet.apps.retain_mut(|app| {
            let owner = self.rollouts.iter().find(|(it, _)| app.is_claimed_by(&it.strategy.claim));
            owner.map(|(it, _)| it.equip(app)).is_some()
        });
        fleet
    }

    pub(super) fn world(&self, fleet: Fleet, first: &Rehearsal<'_>) -> World {
        let mut world = World::new(fleet, timing(self.pods), first.start, 0);
        world.hub.budgets = self.budgets.to_vec();
        for (rehearsal, labels) in &self.rollouts {
            let (spec, policy) = rehearsal.written();
            let id = world.add_rollout(rehearsal.name, spec);
            world.hub.own_policies.extend(policy.map(|policy| (id, policy)));
            world.act(Action::LabelRollout(id, (*labels).clone()));
        }
        world
    }

    /// Runs the world to its end, and returns each rollout's moments.
    fn record(&self, world: &mut World) -> Vec<Vec<Moment>> {
        let approvers = self.rollouts.iter().enumerate().map(|(id, (it, _))| Approver::of(id, it.strategy));
        let mut recorders = Vec::from_iter(approvers.map(Recorder::new));
        let horizon = world.now() + HORIZON;
        while world.step(horizon) {
            for (at, fact) in take_facts(world) {
                let owner = match &fact {
                    Fact::Status { rollout, .. } | Fact::Event { rollout, .. } => Some(*rollout),
                    Fact::SyncRequested { app, .. } | Fact::Driven { app, .. } => {
                        let app = &world.apps[*app].object;
                        self.rollouts.iter().position(|(it, _)| app.is_claimed_by(&it.strategy.claim))
                    }
                    _ => None,
                };
                owner.into_iter().for_each(|owner| recorders[owner].note(world, at, &fact));
            }
            let statuses = || world.hub.rollouts.iter().map(|it| &*it.status);
            if statuses().any(waits_for_ever) && statuses().all(|it| waits_for_ever(it) || leaves_it_to_others(it)) {
                break;
            }
        }
        recorders.into_iter().map(Recorder::into_moments).collect()
    }
}

/// It has ended, or moves only once another rollout has.
fn leaves_it_to_others(status: &RolloutStatus) -> bool {
    let reason = status.waiting_on.as_ref().map(|wait| wait.reason);
    matches!(status.phase, Phase::Healthy | Phase::Failed | Phase::RolledBack)
        || matches!(reason, Some(WaitReason::Dependency | WaitReason::Upstream))
}
