//! What the judge remembers of the timeline.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use crate::api::request::{Verb, split_run};
use crate::api::status::{Outcome, RolloutStatus, Verdict};
use crate::api::strategy::Strategy;
use crate::api::validate::{self, Policies};
use crate::model::ledger::{self, Entry, Purpose, Standing};
use crate::model::{
    CheckCall, Health, OperationId, Pins, Roster, STALE_STATUS, Target, Time, WorkloadState, WorkloadVerb,
};
use crate::sim::agenda::AppId;
use crate::sim::git::Manifest;
use crate::sim::{Action, Fact, Reach, World};

#[derive(Default)]
pub struct Memory {
    /// As last stored, with its roster, its ledger and the spec that the controller then knew.
    pub status: Arc<RolloutStatus>,
    roster: Arc<Roster>,
    ledger: Vec<Entry>,
    pub strategy: Option<Strategy>,
    pub apps: Vec<AppMemory>,
    pub run: RunMemory,
    pub operations: HashSet<(AppId, OperationId)>,
    pub requests: Vec<Request>,
    /// By run.
    pub successes: BTreeMap<u32, Success>,
    /// The run that a person has rolled back to, until another succeeds.
    pub reinstated: Option<u32>,
    /// With the rosters goes what echelon knew of good targets and of failures.
    pub rosters_lost: bool,
}

pub struct Request {
    pub verb: Verb,
    pub run: u32,
    pub argument: String,
}

pub struct Success {
    pub at: Time,
    pub pins: Pins,
    /// For each app, what may count as its good version from then on.
    pub good: Vec<Vec<Manifest>>,
}

#[derive(Clone, Default)]
pub struct AppMemory {
    /// When its cluster last got another version of it, and when its workload last changed.
    pub applied_at: Time,
    pub changed_at: Time,
    /// Every version that it has had.
    pub versions: Vec<Manifest>,
    /// The version that it has now, if it has run that in good health.
    pub was_well_on: Option<Manifest>,
    /// When it last came to run a version in good health.
    pub recovered_at: Option<Time>,
    /// The last sync that echelon asked for failed, and no sync has succeeded since.
    pub sync_failed: bool,
    /// It was undone, and no sync has succeeded since.
    pub is_undone: bool,
    /// When it was last synced by hand or undone, or its cluster was added or relabelled.
    pub meddled_at: Option<Time>,
    /// When it was last drained or skipped, and last out of Argo CD's reach.
    pub drained_at: Option<Time>,
    pub skipped_at: Option<Time>,
    pub cut_off_at: Option<Time>,
    /// When Argo CD's watch of its cluster last began or ceased to run late.
    pub lagged_at: Option<Time>,
    /// When echelon last asked for a sync of it.
    pub synced_at: Time,
    /// The last run that succeeded did so although it had failed.
    pub was_tolerated: bool,
    /// The stages in which it has failed a run, since a run last succeeded with it.
    pub failed_in: BTreeSet<String>,
    /// The stage in which it failed a run, and on which version, until it is synced again.
    pub culprit: Option<(String, Manifest)>,
    pub run: AppInRun,
}

#[derive(Clone, Default)]
pub struct AppInRun {
    /// What the run fixed for it.
    pub release: Option<(Target, Manifest)>,
    /// It has had the release's version at some time in the run.
    pub matched: bool,
    /// It has had the version of Git's head, so Argo CD may have called it Synced.
    pub matched_head: bool,
    /// When it first ran the release's version in good health.
    pub well_at: Option<Time>,
    /// The syncs that echelon asked for, with the title of the stage that each was for.
    pub syncs: Vec<(Purpose, String)>,
    /// The last of them has not yet left it in good health.
    pub unwell: bool,
}

#[derive(Default)]
pub struct RunMemory {
    pub number: u32,
    pub pins: Pins,
    pub passes: Vec<(Time, CheckCall)>,
    /// The spec was edited, or a cluster came, went or was relabelled.
    pub reshaped: bool,
    pub rollbacks: Vec<Time>,
}

impl Memory {
    pub fn entry(&self, app: &str) -> Option<&Entry> {
        self.ledger.get(self.roster.position(app)?)
    }

    /// The title of the stage that the ledger puts the app in.
    pub fn stage_of(&self, app: &str) -> Option<String> {
        let position = usize::from(self.entry(app)?.stage?);
        Some(self.status.stages.get(position)?.title())
    }

    /// The last success that nobody has taken back.
    pub fn standing_success(&self) -> Option<&Success> {
        self.successes.range(..=self.reinstated.unwrap_or(u32::MAX)).next_back().map(|(_, success)| success)
    }

    pub fn asked(&self, verb: Verb, run: u32) -> impl Iterator<Item = &str> {
        let requests = self.requests.iter();
        requests
            .filter(move |request| (request.verb, request.run) == (verb, run))
            .map(|request| request.argument.as_str())
    }

    /// Returns the status before it.
    pub fn take_status(&mut self, world: &World, status: &Arc<RolloutStatus>) -> Arc<RolloutStatus> {
        self.apps.resize(world.apps.len(), AppMemory::default());
        let before = std::mem::replace(&mut self.status, status.clone());
        self.roster = world.hub.roster_of(status).cloned().unwrap_or_default();
        if before.packed != status.packed {
            self.ledger = ledger::unpack(&status.packed).unwrap_or_default();
        }
        let controller = world.controller.as_ref().or(world.deceased.as_ref());
        let current = controller.and_then(|controller| controller.cache.surroundings.policy.as_deref());
        if before.spec_hash != status.spec_hash || self.strategy.is_none() || current.is_some() {
            let policies = current.map(|current| Policies { of_run: current, current });
            self.strategy = validate::resolve(&world.hub.rollouts[0].object.spec, policies).ok();
        }
        self.run.reshaped |= before.spec_hash != status.spec_hash;
        let Some(run) = &status.run else {
            return before;
        };
        if run.number != self.run.number {
            self.begin_run(world, run.number);
        }
        self.reinstated = run.rollback.as_ref().and_then(|rollback| rollback.to).or(self.reinstated);
        let began = run.rollback.as_ref().map(|rollback| rollback.started_at);
        self.run.rollbacks.extend(began.filter(|at| !self.run.rollbacks.contains(at)));
        before
    }

    fn begin_run(&mut self, world: &World, number: u32) {
        // The run may begin on clusters that have changed already, before the watch has shown it.
        let controller = world.controller.as_ref().or(world.deceased.as_ref());
        let known = controller.map(|controller| controller.cache.surroundings.clusters.all());
        let reshaped = known != Some(world.surroundings().clusters.all());
        self.run = RunMemory { number, pins: self.roster.pins.clone(), reshaped, ..RunMemory::default() };
        for (id, app) in world.apps.iter().enumerate() {
            let name = &app.object.name;
            let record = self.roster.position(name).map(|position| &self.roster.records[position]);
            let target = record.and_then(|record| Target::pinned(&record.sources, &self.roster.pins));
            self.apps[id].run = AppInRun {
                release: target.map(|target| (target.clone(), world.git.render(name, &target))),
                ..AppInRun::default()
            };
            self.look_at(world, id);
            // A cluster may turn bad a moment before the run begins, and the news come a moment after.
            let cached = controller.and_then(|controller| controller.cache.apps.get(name));
            let AppMemory { was_well_on, run, .. } = &mut self.apps[id];
            let was_well = was_well_on.is_some() && *was_well_on == run.release.as_ref().map(|(_, release)| *release);
            if was_well && cached.is_some_and(|cached| cached.health == Health::Healthy) {
                run.well_at.get_or_insert(world.now());
            }
        }
    }

    /// To be called once the fact has been ruled on.
    pub fn note(&mut self, world: &World, fact: &Fact) {
        let now = world.now();
        self.apps.resize(world.apps.len(), AppMemory::default());
        match fact {
            Fact::Acted(action) => self.note_action(world, action),
            Fact::Status { status, .. } => match status.run.as_ref().and_then(|run| run.outcome) {
                Some(Outcome::Succeeded) => self.note_success(world),
                Some(Outcome::Failed) => self.note_culprits(world),
                _ => {}
            },
            Fact::SyncRequested { app, id, .. } => {
                let name = &world.apps[*app].object.name;
                let purpose = self.entry(name).and_then(|entry| entry.flight).map(|flight| flight.purpose);
                let sync = purpose.map(|purpose| (purpose, self.stage_of(name).unwrap_or_default()));
                self.operations.insert((*app, id.clone()));
                self.apps[*app].run.syncs.extend(sync);
                self.apps[*app].run.unwell = true;
                self.apps[*app].synced_at = now;
            }
            Fact::SyncEnded { app, id, target, succeeded } => {
                let memory = &mut self.apps[*app];
                if id.is_none() {
                    memory.meddled_at = Some(now);
                }
                if *succeeded && target.is_some() {
                    (memory.sync_failed, memory.is_undone, memory.culprit) = (false, false, None);
                }
                memory.sync_failed |= !succeeded && id.is_some();
                self.look_at(world, *app);
            }
            Fact::Applied { app, manifest } => {
                let memory = &mut self.apps[*app];
                memory.applied_at = now;
                memory.versions.push(*manifest);
                let operation = world.apps[*app].object.operation.as_ref();
                // The spec may lose its second source between a request and its start.
                let is_single = !world.apps[*app].object.sources.is_multiple();
                let unpinned = |target: &Target| is_single && target.sources.has_ref();
                if operation
                    .is_some_and(|operation| operation.id.is_none() || operation.target.as_ref().is_some_and(unpinned))
                {
                    memory.meddled_at = Some(now);
                }
            }
            Fact::Driven { app, verb: WorkloadVerb::Undo { .. }, .. } => {
                (self.apps[*app].meddled_at, self.apps[*app].is_undone) = (Some(now), true);
            }
            Fact::Pods { app, state, .. } => {
                if *state != WorkloadState::Waiting && *state != WorkloadState::Held {
                    self.apps[*app].changed_at = now;
                }
                self.look_at(world, *app);
            }
            Fact::Checked { call, verdict: Verdict::Pass, .. } => self.run.passes.push((now, (**call).clone())),
            _ => {}
        }
    }

    fn note_action(&mut self, world: &World, action: &Action) {
        let now = Some(world.now());
        let of_cluster = |name: &str| {
            let cluster = world.cluster_ids.get(name);
            cluster.map_or(&[][..], |cluster| &world.members[*cluster].apps)
        };
        match action {
            Action::Request(_, verb, value) => {
                self.requests.extend(split_run(value).map(|(run, argument)| Request {
                    verb: *verb,
                    run,
                    argument: argument.to_owned(),
                }));
            }
            Action::LabelCluster { cluster, key, .. } => {
                for app in of_cluster(cluster) {
                    let memory = &mut self.apps[*app];
                    match key.as_str() {
                        "drained" => memory.drained_at = now,
                        crate::model::SKIP_LABEL => memory.skipped_at = now,
                        _ => (memory.meddled_at, self.run.reshaped) = (now, true),
                    }
                }
            }
            Action::LabelApp { app, .. } => {
                if let Some(app) = world.app_ids.get(app) {
                    self.apps[*app].skipped_at = now;
                }
            }
            Action::AddCluster(cluster, _) => {
                self.run.reshaped = true;
                of_cluster(&cluster.name).iter().for_each(|app| self.apps[*app].meddled_at = now);
            }
            Action::RemoveCluster(_) => self.run.reshaped = true,
            Action::MemberLag(cluster, _) => {
                of_cluster(cluster).iter().for_each(|app| self.apps[*app].lagged_at = now);
            }
            Action::SetReach(cluster, _) => {
                of_cluster(cluster).iter().for_each(|app| self.apps[*app].cut_off_at = now);
            }
            // For this long, a watch that is silent cannot be told from an app that stays Healthy.
            Action::CutWatch(length) if *length >= STALE_STATUS * 2 / 3 => {
                self.apps.iter_mut().for_each(|app| app.cut_off_at = now);
            }
            Action::LoseRosters => self.rosters_lost = true,
            _ => (0..world.apps.len()).for_each(|app| self.look_at(world, app)),
        }
    }

    fn look_at(&mut self, world: &World, id: AppId) {
        let (app, memory) = (&world.apps[id], &mut self.apps[id]);
        let Some(workload) = &app.live.workload else {
            return;
        };
        let well = workload.is_well() && !memory.sync_failed;
        if well && memory.was_well_on.is_none_or(|version| version != workload.template) {
            memory.recovered_at = Some(world.now());
        }
        memory.was_well_on = Some(workload.template).filter(|&template| well || memory.was_well_on == Some(template));
        let run = &mut memory.run;
        run.unwell &= !well || app.running.is_some();
        let head = world.git.head(&app.object.sources);
        run.matched_head |= workload.template == world.git.render(&app.object.name, &head);
        if run.release.as_ref().is_some_and(|(_, release)| *release == workload.template) {
            run.matched = true;
            run.well_at = run.well_at.or(well.then(|| world.now()));
        }
    }

    /// An app that stood on the release is good there. For any other, what it last had by a sync
    /// that succeeded and what was good before may both count.
    fn note_success(&mut self, world: &World) {
        if self.successes.contains_key(&self.run.number) {
            return;
        }
        let earlier = self.standing_success();
        let good = world.apps.iter().zip(&self.apps).enumerate().map(|(id, (app, memory))| {
            let release = memory.run.release.as_ref().map(|(_, release)| *release);
            let mut good = Vec::from_iter(app.live.manifest());
            let settled = app.live.manifest() == release && memory.run.well_at.is_some();
            let unproven = self
                .entry(&app.object.name)
                .is_some_and(|entry| entry.has_failed() || entry.flies_for(Purpose::CatchUp));
            if !settled || unproven || memory.meddled_at.is_some() || world.member_of(id).reach != Reach::Up {
                good.extend(memory.versions.iter().rev().take(2).chain(&release));
                let before = earlier.and_then(|earlier| earlier.good.get(id));
                good.extend(before.cloned().unwrap_or_else(|| vec![Manifest::default()]));
            }
            good
        });
        let success = Success { at: world.now(), pins: self.run.pins.clone(), good: good.collect() };
        self.successes.insert(self.run.number, success);
        for (id, app) in world.apps.iter().enumerate() {
            self.apps[id].was_tolerated = self.entry(&app.object.name).is_some_and(Entry::has_failed);
            if self.entry(&app.object.name).is_some_and(|entry| entry.standing == Standing::Done) {
                self.apps[id].failed_in.clear();
            }
        }
        self.reinstated = self.status.run.as_ref().and_then(|run| run.rollback.as_ref()?.to);
    }

    /// Those that echelon blames, and that are in fact at fault.
    fn note_culprits(&mut self, world: &World) {
        for (id, app) in world.apps.iter().enumerate() {
            let name = &app.object.name;
            let blamed = self.entry(name).is_some_and(Entry::has_failed);
            let memory = &self.apps[id];
            let release = memory.run.release.as_ref().map(|(_, release)| *release);
            let at_fault = memory.sync_failed || world.pod_flaw(id).is_some();
            if blamed && at_fault && app.live.manifest() == release {
                self.apps[id].culprit = self.stage_of(name).zip(release);
            }
            let stage = self.stage_of(name).filter(|_| blamed);
            self.apps[id].failed_in.extend(stage);
        }
    }
}
