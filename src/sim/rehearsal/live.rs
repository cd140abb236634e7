//! A world that a person drives: they move its clock, push its releases and make its requests.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};
use chrono::TimeDelta;

use super::approver::Approver;
use super::together::Together;
use super::{PODS, Release};
use crate::api::budget::BudgetStatus;
use crate::api::spec::{ProgressiveRollout, RolloutPolicySpec};
use crate::api::strategy::Strategy;
use crate::api::validate::SharedBudget;
use crate::model::{App, Roster, Time};
use crate::sim::git::FIRST;
use crate::sim::{Action, Blueprint, Change, Flaw, Fleet, Layout, World};

/// Long enough for the first run to record the fleet, so that a push is a release of its own.
pub const FIRST_SIGHT: TimeDelta = TimeDelta::minutes(1);
/// The model of Git keeps a list of every change in each commit.
const MOST_PUSHES: u32 = 2_000;
/// Rosters that no run names stay until there are this many, since a reader may have an older status.
const SPARE_ROSTERS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Push {
    Good,
    /// Its pods crash.
    Bad,
}

pub struct Live {
    world: World,
    /// These two have one entry for each rollout.
    strategies: Vec<Strategy>,
    branches: Vec<String>,
    /// Where a bad release fails. `None` is everywhere.
    failing: Option<Vec<String>>,
    pushes: u32,
}

impl Live {
    /// Each rollout gets a branch of its own, so that a release can be pushed to it alone. `None` without a rollout.
    pub fn new(together: &Together<'_>, fleet: Fleet) -> Option<Self> {
        let mut fleet = together.equipped(fleet);
        // A rehearsal lists only the workloads that have steps, and an undo needs one in every app.
        for app in fleet.apps.iter_mut().filter(|app| app.workloads.is_empty()) {
            Fleet::equip(app, &[Blueprint::default()], &app.destination.namespace.clone());
        }
        let rollouts = || together.rollouts.iter().map(|(rehearsal, _)| rehearsal);
        let first = rollouts().next()?;
        // `after` hands a commit on, so both rollouts must follow the same branch.
        let upstream = |name: &&str| Some(&*rollouts().find(|it| it.name == *name)?.spec.after.as_ref()?.rollout);
        let root = |name| std::iter::successors(Some(name), upstream).take(together.rollouts.len()).last();
        let branches = Vec::from_iter(rollouts().map(|it| root(it.name).unwrap_or(it.name).to_owned()));
        for (rehearsal, branch) in rollouts().zip(&branches).rev() {
            let sources = Layout::Branch(branch.clone()).sources(FIRST);
            let own = fleet.apps.iter_mut().filter(|app| app.is_claimed_by(&rehearsal.strategy.claim));
            own.for_each(|app| app.sources = sources.clone());
        }
        let mut world = together.world(fleet, first);
        // In a real fleet, the clusters of one wave do not finish at the same instant.
        world.agenda.timing.pods = PODS.num_milliseconds() / 2..=PODS.num_milliseconds() * 3 / 2;
        world.agenda.timing.gather = 2_000;
        let failing = match first.release {
            Release::FailingIn(clusters) if !clusters.is_empty() => Some(clusters.to_vec()),
            _ => None,
        };
        let strategies = rollouts().map(|it| it.strategy.clone()).collect();
        let mut live = Self { world, strategies, branches, failing, pushes: 0 };
        live.advance(FIRST_SIGHT, || true);
        Some(live)
    }

    pub fn now(&self) -> Time {
        self.world.now()
    }

    /// Moves the clock on by `length`, or less if `may_go_on` says no.
    pub fn advance(&mut self, length: TimeDelta, mut may_go_on: impl FnMut() -> bool) {
        let end = self.now() + length;
        loop {
            if !self.world.step(end) {
                self.world.agenda.now = end;
                break;
            } else if !may_go_on() {
                break;
            }
        }
        self.forget();
    }

    /// Moves the clock on, with every approval given at once.
    pub fn play_unattended(&mut self, length: TimeDelta) {
        let (end, world) = (self.now() + length, &mut self.world);
        let mut approvers = Vec::from_iter(self.strategies.iter().enumerate().map(|(id, it)| Approver::of(id, it)));
        while world.step(end) {
            for approver in &mut approvers {
                let status = world.hub.rollouts[approver.rollout].status.clone();
                approver.look_at(&status, world.now(), world);
            }
        }
        self.advance(end - self.now(), || true);
    }

    /// Commits the next version, for one rollout or else for all. Returns its name.
    pub fn push(&mut self, push: Push, rollout: Option<&str>) -> Result<String> {
        ensure!(self.pushes < MOST_PUSHES, "a simulation takes {MOST_PUSHES} releases at most: start it again");
        let branch = rollout.and_then(|name| self.branches.get(self.position(name)?)).cloned();
        ensure!(branch.is_some() == rollout.is_some(), "the simulation has no rollout {}", rollout.unwrap_or_default());
        if branch.is_none() {
            self.world.git.join_branches();
        }
        self.pushes += 1;
        let version = format!("v{}", self.pushes + 1);
        let flaw = (push == Push::Bad).then_some(Flaw::Degraded);
        self.world.act(Action::Commit(Change {
            branch,
            flaw,
            flawed_in: self.failing.clone(),
            ..Change::to(&version)
        }));
        Ok(version)
    }

    /// Sets annotations, or removes those that are `None`, and lets the controller answer.
    pub fn annotate(&mut self, rollout: &str, changes: BTreeMap<String, Option<String>>) -> Option<()> {
        self.world.annotate(self.position(rollout)?, |annotations, _| {
            for (key, value) in changes {
                match value {
                    Some(value) => annotations.insert(key, value),
                    None => annotations.remove(&key),
                };
            }
        });
        // The controller may be gathering changes, and the person may have stopped the clock.
        self.advance(TimeDelta::milliseconds(self.world.agenda.timing.gather), || true);
        Some(())
    }

    /// The version of the latest write to any rollout.
    pub fn version(&self) -> u64 {
        self.world.hub.rollouts.iter().map(|stored| stored.version).max().unwrap_or(0)
    }

    /// Those that were written after `version`, or only the one that is named.
    pub fn rollouts(&self, name: Option<&str>, version: u64) -> Vec<ProgressiveRollout> {
        let written = self.world.hub.rollouts.iter().filter(|it| it.version > version);
        let objects = written.filter(|it| name.is_none_or(|name| name == it.name())).map(|stored| {
            let mut object = (*stored.object).clone();
            object.metadata.resource_version = Some(stored.version.to_string());
            object.status = Some((*stored.status).clone());
            object
        });
        objects.collect()
    }

    pub fn budgets(&self) -> impl Iterator<Item = (&SharedBudget, BudgetStatus)> {
        self.world.hub.budgets.iter().map(|it| (&**it, self.world.budget_status(&it.name).unwrap_or_default()))
    }

    pub fn policy(&self, name: &str) -> Option<&RolloutPolicySpec> {
        let hub = &self.world.hub;
        let names_it = |id: usize| hub.rollouts[id].object.spec.policy_ref.as_ref().is_some_and(|it| it.name == name);
        hub.own_policies.iter().find(|(id, _)| names_it(**id)).map(|(_, policy)| policy)
    }

    pub fn roster(&self, name: &str) -> Option<&Roster> {
        self.world.hub.rosters.get(name).map(|roster| &**roster)
    }

    pub fn app(&self, name: &str) -> Option<&App> {
        Some(&self.world.apps.get(*self.world.app_ids.get(name)?)?.object)
    }

    fn position(&self, rollout: &str) -> Option<usize> {
        self.world.hub.rollouts.iter().position(|stored| stored.name() == rollout)
    }

    /// Nothing judges this world, and it may run for days.
    fn forget(&mut self) {
        self.world.timeline.clear();
        let hub = &mut self.world.hub;
        let runs = hub.rollouts.iter().flat_map(|stored| stored.status.runs());
        let named = HashSet::<&String>::from_iter(runs.flat_map(|run| &run.roster));
        if hub.rosters.len() > named.len() + SPARE_ROSTERS {
            hub.rosters.retain(|name, _| named.contains(name));
        }
    }
}
