//! What the judge sees for itself after each step: how each app is, and what the controller knows.

use std::sync::Arc;

use chrono::TimeDelta;

use super::history::{Looks, State, Version};
use super::lanes::{Lane, lanes};
use super::memory::Memory;
use super::parts::UNSEEN;
use crate::api::validate::{self, Policies};
use crate::model::{App, Health, SyncStatus, Time};
use crate::sim::agenda::AppId;
use crate::sim::member::Live;
use crate::sim::shell::Controller;
use crate::sim::workloads::Workload;
use crate::sim::{Flaw, Reach, World};
use crate::workloads::kinds::CLONE_SET;

/// The longest that a watch of a trial takes to catch up, once it has ceased to run late.
const CATCHING_UP: TimeDelta = TimeDelta::seconds(20);
/// An edit of the template counts as over once no app has changed for so long.
const EDITS_PAUSE: TimeDelta = TimeDelta::seconds(2);

impl Version {
    pub fn of(live: &Live) -> Option<Self> {
        Some(Self { manifest: live.manifest()?, namespace: live.namespace.clone() })
    }
}

/// The controller that acted last, which may have died since.
pub fn actor(world: &World) -> Option<&Controller> {
    world.controller.as_ref().or(world.deceased.as_ref())
}

/// The app as the controller's cache holds it.
pub fn cached(world: &World, id: AppId) -> Option<&App> {
    actor(world)?.cache.apps.get(&world.apps[id].object.name).map(Arc::as_ref)
}

/// Its last operation is one that echelon asked for.
pub fn is_ours(app: &App) -> bool {
    app.operation.as_ref().is_some_and(|operation| operation.id.is_some())
}

/// Every app was last synced to the same revisions, so no release is half-way.
fn was_synced_alike(world: &World) -> bool {
    let mut revisions =
        world.app_ids.values().map(|id| world.apps[*id].object.last_sync.as_ref().map(|sync| &sync.target.revisions));
    revisions.next().flatten().is_some_and(|first| revisions.all(|other| other == Some(first)))
}

impl Memory {
    pub fn look(&mut self, world: &World) {
        self.apps.resize_with(world.apps.len(), Default::default);
        (0..world.apps.len()).for_each(|id| self.look_at(world, id));
        (0..self.open.len()).for_each(|nth| self.enrol(world, self.open[nth], Some(world.now())));
    }

    /// A rollout that was applied again, a status that was put back and an edit all count once the controller has them.
    pub fn follow_rollout(&mut self, world: &World) -> Option<()> {
        let controller = actor(world)?;
        let known = &controller.reconcilers.first()?.known;
        let is_another = self.uid != known.uid();
        if is_another || self.restored.is_some_and(|version| known.status_version >= version) {
            if !self.uid.is_empty() {
                self.lose_state(world);
            }
            (self.uid, self.at_first_sight) = (known.uid().to_owned(), true);
            self.restored.take_if(|version| known.status_version >= *version);
            self.take_status(world, &known.status);
            self.forget_lost_runs();
        }
        let (policy, generation) = (&controller.cache.surroundings.policy, known.object.metadata.generation);
        let same_policy = self.resolved.1.as_ref().map(Arc::as_ptr) == policy.as_ref().map(Arc::as_ptr);
        if is_another || !same_policy || self.resolved.0 != generation {
            let policies = policy.as_deref().map(|current| Policies { of_run: current, current });
            self.strategy = validate::resolve(&known.object.spec, policies).ok().or(self.strategy.take());
            self.resolved = (generation, policy.clone());
        }
        Some(())
    }

    /// A status that is put back knows nothing of the runs that began after its copy was made.
    fn forget_lost_runs(&mut self) {
        let latest = self.latest();
        for Lane { position, run, .. } in lanes(&self.open, &self.status) {
            self.runs[position].outcome = run.outcome;
            for app in self.runs[position].apps.values_mut() {
                app.overtaken.take_if(|(_, by)| Some(*by) > latest);
            }
        }
    }

    fn look_at(&mut self, world: &World, id: AppId) {
        let (app, member, now) = (&world.apps[id], world.member_of(id), world.now());
        let seen = cached(world, id).filter(|_| world.controller.is_some());
        if seen.is_some() && self.apps[id].seen_at.is_none() {
            let is_known = |other: &AppId| {
                world.apps[*other].is_founder || self.apps[*other].seen_at.is_some_and(|at| at + UNSEEN < now)
            };
            self.apps[id].may_join |= !member.apps.iter().any(is_known);
            self.apps[id].seen_at = Some(now);
            self.apps[id].found_on.extend(app.live.manifest());
        }
        let memory = &mut self.apps[id];
        let reachable = member.reach == Reach::Up;
        let is_cut = world.controller.as_ref().is_some_and(|controller| controller.cache.cut);
        if !reachable || is_cut || !member.lag.is_zero() || !world.watch_lag.is_zero() {
            memory.veiled_until = Time::MAX_UTC;
        } else {
            memory.veiled_until = memory.veiled_until.min(now + CATCHING_UP);
        }
        let well = app.live.is_well() && !memory.sync_failed;
        let looks = match seen.map(|seen| seen.health) {
            Some(Health::Healthy) => Looks::Healthy,
            _ if app.live.workloads.iter().any(Workload::is_misread) => Looks::Unclear,
            Some(Health::Progressing | Health::Degraded | Health::Missing) => Looks::Unwell,
            _ => Looks::Unclear,
        };
        let is_compared = matches!(app.object.comparison.status, SyncStatus::Synced | SyncStatus::OutOfSync);
        // echelon hears of an abort or a missed deadline from the member, before Argo CD does.
        let is_degraded = [Some(app.object.health), seen.map(|seen| seen.health)].contains(&Some(Health::Degraded))
            || app.live.workloads.iter().any(|it| it.controlled().is_some() && it.health() == Health::Degraded);
        let state = State {
            version: Version::of(&app.live),
            well,
            reachable,
            looks,
            // While a world is at rest no step ends the veil, but then the cache is not behind either.
            veiled: now < memory.veiled_until,
            degraded: is_degraded && app.blueprints.iter().any(|it| it.shape.kinds()[0] != CLONE_SET),
            troubled: !(well && reachable && is_compared && app.object.health == Health::Healthy)
                || app.object.is_busy()
                || app.deleted,
        };
        if let Some(sync) = memory.syncs.last_mut() {
            sync.settled |= state.passes_for_well() && app.running.is_none();
        }
        if let Some(manifest) = app.live.manifest().filter(|manifest| !memory.found_on.contains(manifest))
            && self.at_first_sight
            && seen.is_some_and(|seen| !is_ours(seen) || (seen.health == Health::Healthy && was_synced_alike(world)))
        {
            memory.found_on.push(manifest);
        }
        let reads_synced = state.veiled && seen.is_some_and(|seen| seen.comparison.status == SyncStatus::Synced);
        let is_behind = seen.is_some_and(|seen| seen.version != app.object.version) || app.cached != app.view();
        memory.history.note(now, state);
        for &position in &self.open {
            if let Some(in_run) = self.runs[position].apps.get_mut(&id) {
                in_run.read_synced_unseen |= reads_synced && is_behind;
            }
        }
    }

    /// Adds the apps that the controller knows to the run at this position.
    pub fn enrol(&mut self, world: &World, current: usize, arrived_at: Option<Time>) {
        let before = self.runs[current].apps.len();
        for id in 0..world.apps.len() {
            let known = self.runs[current].apps.get(&id).map(|app| app.arrived_at);
            // A new app's sources are fixed only once the edits that came with it have paused.
            if let Some(seen) =
                cached(world, id).filter(|_| known.flatten().is_some_and(|at| world.now() < at + EDITS_PAUSE))
            {
                self.runs[current].fix_release(world, id, seen);
            }
            let seen = known.is_none().then(|| cached(world, id)).flatten();
            // The watch of cluster secrets may be behind that of apps.
            let has_cluster = |seen: &&App| {
                actor(world).is_some_and(|it| it.cache.surroundings.clusters.find(&seen.destination).is_some())
            };
            if let Some(seen) = seen.filter(has_cluster) {
                self.apps[id].may_join |= arrived_at.is_some() && !self.has_had_cluster_of(world, id);
                self.runs[current].enrol(world, id, seen, arrived_at);
            }
        }
        if self.runs[current].apps.len() > before {
            self.compare_with_head(world);
        }
    }

    /// A cluster whose apps were being made again when the rollout first saw the fleet is new to it.
    fn has_had_cluster_of(&self, world: &World, id: AppId) -> bool {
        let runs = self.runs.iter().filter(|run| run.uid == self.uid);
        let mut known = runs.flat_map(|run| world.member_of(id).apps.iter().filter_map(|app| run.apps.get(app)));
        known.any(|app| app.arrived_at.is_none_or(|at| at + UNSEEN < world.now()))
    }

    pub fn compare_with_head(&mut self, world: &World) {
        let open = self.runs.iter_mut().enumerate().filter(|(position, _)| self.open.contains(position));
        for (&id, in_run) in open.flat_map(|(_, run)| &mut run.apps).filter(|(_, app)| app.overtaken.is_none()) {
            let app = &world.apps[id];
            let version = Version::of(&app.live).filter(|version| !in_run.at_head.contains(version));
            let head = || world.git.render(&app.object.name, &world.git.head(&app.object.sources));
            in_run.at_head.extend(
                version.filter(|version| version.manifest == head() || world.has_flaw(id, head(), Flaw::Empties)),
            );
        }
    }
}
