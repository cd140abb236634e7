//! Rules on rollouts that share clusters. What a cluster runs, and whether it is changing, is read from its pods and
//! its operations, and never from what echelon has stored. Commit N is the revision and the version `vN`.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;

use super::setting::{Limits, Setting};
use crate::api::status::{Phase, WaitReason};
use crate::model::{Health, Target, Time};
use crate::sim::agenda::{AppId, ClusterId};
use crate::sim::git::Manifest;
use crate::sim::judge::{Ruling, ensure};
use crate::sim::{Action, Fact, World};

/// From a change in a cluster to the controller's cache, with every part at its slowest.
const SEEN_WITHIN: TimeDelta = TimeDelta::seconds(10);

#[derive(Default)]
pub struct Judge {
    apps: BTreeMap<AppId, AppMemory>,
    /// The budgets that bind.
    pub budgets: Vec<Limits>,
    /// How much later than usual the controller's watches may have been.
    pub watch_lag: TimeDelta,
    /// From when a sync has been sent as soon as it was admitted, since no write has failed.
    pub prompt_since: Time,
    read: usize,
}

#[derive(Default)]
struct AppMemory {
    /// The version on which its pods are ready, or `None`, from each time on.
    ready: Vec<(Time, Option<u32>)>,
    /// The newest commit that it has been synced to.
    newest: u32,
    sync: Option<Sync>,
    is_moving: bool,
}

#[derive(Clone, Copy)]
struct Sync {
    at: Time,
    goes_back: bool,
    has_ended: bool,
}

impl AppMemory {
    /// From the request until the sync has ended, and its pods are ready or have failed.
    fn change(&self) -> Option<Sync> {
        self.sync.filter(|sync| !sync.has_ended || self.is_moving)
    }
}

fn number(version: &str) -> u32 {
    version.trim_start_matches('v').parse().unwrap_or_default()
}

fn version(world: &World, manifest: Manifest) -> u32 {
    number(&world.git.label(manifest))
}

impl Judge {
    pub fn review(&mut self, world: &World, setting: &Setting) -> Ruling {
        for (id, app) in world.apps.iter().enumerate().skip(self.apps.len()) {
            let ready = vec![(Time::MIN_UTC, app.is_founder.then_some(1))];
            self.apps.insert(id, AppMemory { ready, newest: app.is_founder.into(), ..AppMemory::default() });
        }
        for (at, fact) in &world.timeline[std::mem::replace(&mut self.read, world.timeline.len())..] {
            match fact {
                Fact::SyncRequested { app, target, .. } => self.rule_on_sync(world, setting, *app, target, *at)?,
                Fact::SyncEnded { app, .. } => self.memory(*app).sync.iter_mut().for_each(|it| it.has_ended = true),
                Fact::Pods { app, template, health, .. } => {
                    let memory = self.memory(*app);
                    memory.ready.push((*at, (*health == Health::Healthy).then(|| version(world, *template))));
                    memory.is_moving = *health == Health::Progressing;
                }
                Fact::Started => self.prompt_since = self.prompt_since.max(*at + SEEN_WITHIN),
                Fact::Acted(action) if let Action::SetBudget(name, None) = &**action => {
                    self.budgets.retain(|budget| budget.name != *name);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn memory(&mut self, app: AppId) -> &mut AppMemory {
        self.apps.entry(app).or_default()
    }

    fn rule_on_sync(&mut self, world: &World, setting: &Setting, app: AppId, target: &Target, at: Time) -> Ruling {
        let (commit, newest) = (number(&target.revisions[0]), self.memory(app).newest);
        // A rollback may also sync an app that the release has left as it was, to the commit that it had.
        let run = world.hub.rollouts[setting.position_of(&world.apps[app].object)].status.run.as_ref();
        let goes_back = commit < newest || (commit == newest && run.is_some_and(|run| run.rollback.is_some()));
        let sync = Sync { at, goes_back, has_ended: false };
        (self.memory(app).sync, self.memory(app).newest) = (Some(sync), commit.max(newest));
        // A rollback waits for nothing.
        if sync.goes_back {
            return Ok(());
        }
        self.keeps_the_order(world, setting, app, target, at)?;
        self.budgets.iter().try_for_each(|budget| self.keeps_to(budget, world, setting, app, at))
    }

    /// Each app that it depends on was ready a moment ago, on at least what the same commit gives that app.
    fn keeps_the_order(&self, world: &World, setting: &Setting, id: AppId, target: &Target, at: Time) -> Ruling {
        let app = &world.apps[id];
        let awaited = &setting.add_ons[setting.position_of(&app.object)].depends_on;
        let beside = world.members[app.cluster].apps.iter().map(|&other| (other, &world.apps[other]));
        for (other, dependency) in beside.filter(|(_, it)| awaited.contains(&setting.position_of(&it.object))) {
            // A new cluster gets each rollout's last good release, and those need not be of one commit.
            let needed =
                if app.is_founder { version(world, world.git.render(&dependency.object.name, target)) } else { 1 };
            let (ready, from) = (&self.apps[&other].ready, at - SEEN_WITHIN - self.watch_lag);
            let recent = &ready[ready.partition_point(|(since, _)| *since <= from).saturating_sub(1)..];
            ensure!(
                recent.iter().any(|(_, version)| *version >= Some(needed)),
                Dependency,
                "{} is synced while {} is not ready on v{needed} or later",
                app.object.name,
                dependency.object.name
            );
        }
        Ok(())
    }

    fn keeps_to(&self, budget: &Limits, world: &World, setting: &Setting, id: AppId, at: Time) -> Ruling {
        let label = |cluster: ClusterId, key| world.members[cluster].secret.labels.get(key).map(String::as_str);
        let protects = |cluster: ClusterId| !budget.only_prod || label(cluster, "env") == Some("prod");
        let rollout_of = |app: AppId| setting.position_of(&world.apps[app].object);
        let selects = |app: AppId| {
            protects(world.apps[app].cluster) && (!budget.only_core || setting.add_ons[rollout_of(app)].is_core)
        };
        if !selects(id) {
            return Ok(());
        }
        let (name, here) = (&world.apps[id].object.name, world.apps[id].cluster);
        let changes = self.apps.iter().filter_map(|(&app, it)| Some((app, it.change()?))).filter(|it| selects(it.0));
        // A rollback may begin between the admission of this sync and its request.
        let was_known = |sync: Sync| !sync.goes_back || (sync.at + SEEN_WITHIN < at && self.prompt_since < sync.at);
        let on_it = changes.clone().filter(|&(app, sync)| world.apps[app].cluster == here && was_known(sync));
        let rollouts = BTreeSet::from_iter(on_it.map(|(app, _)| setting.add_ons[rollout_of(app)].name));
        ensure!(
            budget.per_cluster.is_none_or(|most| rollouts.len() <= most),
            SharedBudget,
            "with {name}, {rollouts:?} are changing one cluster, against {}",
            budget.name
        );
        // Rollbacks may exceed these two limits.
        let forward = changes.filter(|(_, sync)| !sync.goes_back);
        let changing = BTreeSet::from_iter(forward.map(|(app, _)| world.apps[app].cluster));
        for (limit, is_regional) in [(budget.total, false), (budget.per_region, true)] {
            let counts =
                |it: &&ClusterId| protects(**it) && (!is_regional || label(**it, "region") == label(here, "region"));
            let (count, size) =
                (changing.iter().filter(counts).count(), world.cluster_ids.values().filter(counts).count());
            let place = if is_regional { "its region" } else { "all" };
            ensure!(
                limit.is_none_or(|limit| count <= limit.of(size)),
                SharedBudget,
                "with {name}, {count} of {size} clusters are changing in {place}, against {}",
                budget.name
            );
        }
        Ok(())
    }

    /// True if every app of the rollout is ready on at least this version.
    pub fn has_reached(&self, world: &World, setting: &Setting, rollout: usize, wanted: u32) -> bool {
        let mut apps = self.apps.iter().filter(|(app, _)| setting.position_of(&world.apps[**app].object) == rollout);
        apps.all(|(_, memory)| memory.ready.last().is_some_and(|(_, version)| *version >= Some(wanted)))
    }

    /// To be asked once nothing moves any more. Then no budget is in use, and a dependency that is waited for must
    /// have a trouble of its own.
    pub fn finds_no_deadlock(&self, world: &World, setting: &Setting) -> Ruling {
        for (stored, add_on) in world.hub.rollouts.iter().zip(&setting.add_ons) {
            let is_troubled = |&other: &usize| {
                let status = &world.hub.rollouts[other].status;
                status.phase != Phase::Healthy || !status.attention.is_empty()
            };
            let is_stuck = |reason| match reason {
                WaitReason::Budget => true,
                WaitReason::Dependency => !add_on.depends_on.iter().any(is_troubled),
                _ => false,
            };
            let mut waits = stored.status.lanes().filter_map(|lane| lane.waiting_on);
            ensure!(
                !waits.any(|wait| is_stuck(wait.reason)),
                Deadlock,
                "nothing moves, and {} says: {}",
                add_on.name,
                stored.status.message
            );
        }
        Ok(())
    }
}
