//! What the judge remembers of the timeline.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::TimeDelta;

use super::grounds::Ground;
use super::history::{History, Version};
use super::lanes::Lane;
use super::runs::{RunMemory, Success};
use super::steps::Passage;
use super::watch::is_ours;
use crate::api::request::{Signature, Verb, only_run, split_run};
use crate::api::spec::RolloutPolicySpec;
use crate::api::status::{Outcome, RolloutStatus, StageState};
use crate::api::strategy::Strategy;
use crate::model::{OperationId, SKIP_LABEL, Time, WorkloadVerb};
use crate::sim::agenda::AppId;
use crate::sim::git::Manifest;
use crate::sim::{Action, Fact, World};

#[derive(Default)]
pub struct Memory {
    /// The stored status that the controller acts on, and the UID of its rollout.
    pub status: Arc<RolloutStatus>,
    pub uid: String,
    /// The version of a status that a person has put back, until the controller has seen it.
    pub restored: Option<u64>,
    /// The spec as the controller knows it, and the generation and the policy that it was made from.
    pub strategy: Option<Strategy>,
    pub resolved: (Option<i64>, Option<Arc<RolloutPolicySpec>>),
    pub apps: Vec<AppMemory>,
    pub runs: Vec<RunMemory>,
    /// The positions of the status's runs that have stages, the latest first.
    pub open: Vec<usize>,
    pub requests: Vec<Request>,
    /// When the project got a daily deny window with `manualSync`, and its length.
    pub freeze: Option<(Time, TimeDelta)>,
    pub successes: Vec<Success>,
    /// The position of the last success that nobody has taken back.
    pub standing: Option<usize>,
    /// When stored state was last lost, until a run has succeeded since.
    pub lost_at: Option<Time>,
    /// No run has begun since the world did, or since that loss.
    pub at_first_sight: bool,
    /// The annotation of a pause that had been answered was wiped, and nobody has resumed the rollout since.
    pub has_wiped_pause: bool,
    /// The run to which that pause was confined.
    pub wiped_pause_only: Option<u32>,
    pub was_paused: bool,
}

pub struct Request {
    pub at: Time,
    pub uid: String,
    pub id: Option<String>,
    pub verb: Verb,
    pub run: u32,
    pub argument: String,
}

#[derive(Default)]
pub struct AppMemory {
    pub history: History,
    pub syncs: Vec<Sync>,
    /// When the controller first saw it.
    pub seen_at: Option<Time>,
    /// It came with a new cluster, or came back without its resources, and no run has succeeded with it since.
    pub may_join: bool,
    /// What it ran when a whole fleet was found at rest.
    pub trusted: Vec<Version>,
    /// What it ran at a first sight, with no sign that echelon had put it there.
    pub found_on: Vec<Manifest>,
    /// When its cluster last got another version of it.
    pub applied_at: Time,
    /// By their positions.
    pub workloads: BTreeMap<usize, Passage>,
    /// When an operation showed that its cluster answers.
    pub answers: Vec<Time>,
    pub dry_run_failed_at: Option<Time>,
    /// The last sync that echelon asked for failed, and no sync has succeeded since.
    pub sync_failed: bool,
    pub sync_failed_at: Option<Time>,
    /// Someone has changed its resources, and no sync of echelon's has succeeded since.
    pub has_drifted: bool,
    /// Someone has deleted its resources, and no sync has succeeded since.
    pub is_wiped: bool,
    pub wiped_at: Option<Time>,
    /// It was undone, and no sync has succeeded since.
    pub is_undone: bool,
    /// When it was last synced by hand, undone or emptied, or a sync of it applied what it did not pin.
    pub meddled_at: Option<Time>,
    /// Its destination was edited while nothing was stored of it, and no run has succeeded with it since.
    pub was_moved_unseen: bool,
    /// When its cluster was last relabelled.
    pub relabelled_at: Option<Time>,
    /// When it last became, or ceased to be, drained or skipped.
    pub drained_at: Option<Time>,
    pub skipped_at: Option<Time>,
    /// When its Application, or what was stored of it, was last lost.
    pub forgotten_at: Option<Time>,
    /// Until when a watch that was late may still be delivering old news of it.
    pub veiled_until: Time,
    /// It has failed a run, since a run last succeeded with it.
    pub has_failed_before: bool,
    /// The stage in which it failed a run, and on which version, until it is synced again.
    pub culprit: Option<(String, Version)>,
}

/// One that echelon asked for.
pub struct Sync {
    pub at: Time,
    pub id: OperationId,
    /// The position of its run.
    pub run: usize,
    /// A newer run had begun.
    pub is_of_an_earlier_run: bool,
    pub ground: Ground,
    pub version: Version,
    /// The app was unwell, so the sync took no slot.
    pub is_cure: bool,
    /// The app has been well since the sync ended.
    pub settled: bool,
}

impl Memory {
    pub fn latest(&self) -> Option<usize> {
        self.open.first().copied()
    }

    /// The last success that nobody has taken back.
    pub fn standing(&self) -> Option<&Success> {
        self.successes.get(self.standing?)
    }

    /// Makes this the status that the controller acts on, and returns the one before it.
    pub fn take_status(&mut self, world: &World, status: &Arc<RolloutStatus>) -> Arc<RolloutStatus> {
        let before = std::mem::replace(&mut self.status, status.clone());
        let skips = before.skips.iter().chain(&status.skips).filter(|_| before.skips != status.skips);
        for app in skips.filter_map(|skip| world.cluster_ids.get(&skip.cluster)).flat_map(|id| &world.members[*id].apps)
        {
            self.apps[*app].skipped_at = Some(world.now());
        }
        let last = self.latest().filter(|_| before.run.is_some()).map(|last| &self.runs[last]);
        let beside = last.into_iter().flat_map(|last| &last.beside).map(|other| self.runs[*other].number);
        let previous = Vec::from_iter(beside.chain([before.run.as_ref().map_or(0, |run| run.number)]));
        let known = self.runs.len();
        self.open.clear();
        for run in status.lanes().rev().filter_map(|lane| lane.run) {
            let position = self.runs.iter().rposition(|known| known.is(run)).unwrap_or_else(|| {
                self.runs.push(RunMemory::new(run, &self.uid, previous.clone()));
                self.runs.len() - 1
            });
            self.open.insert(0, position);
        }
        for (nth, &position) in self.open.iter().enumerate() {
            let run = &mut self.runs[position];
            run.beside.extend(self.open.iter().filter(|other| **other != position));
            run.was_followed |= nth > 0;
        }
        (known..self.runs.len()).for_each(|position| self.enrol(world, position, None));
        let Some((latest, rollback)) = self.latest().zip(status.run.as_ref().and_then(|run| run.rollback.as_ref()))
        else {
            return before;
        };
        let wanted = |success: &Success| Some(self.runs[success.run].number) == rollback.to;
        // An older run that the rollback spared may succeed after it.
        let is_outdated = self.successes.last().is_some_and(|last| last.at > rollback.started_at && last.run < latest);
        if let Some(standing) = self.successes.iter().rposition(wanted).filter(|_| !is_outdated) {
            self.standing = Some(standing);
            let ended = self.runs[self.successes[standing].run + 1..].iter_mut().filter(|run| run.outcome.is_some());
            ended.for_each(|run| run.is_taken_back = true);
        }
        if !self.runs[latest].rollbacks.contains(&rollback.started_at) {
            self.runs[latest].rollbacks.push(rollback.started_at);
        }
        before
    }

    /// To be called once the fact has been ruled on.
    pub fn note(&mut self, world: &World, fact: &Fact) {
        let now = world.now();
        match fact {
            Fact::Acted(action) => self.note_action(world, action),
            Fact::SyncEnded { app, id, target, succeeded } => {
                let memory = &mut self.apps[*app];
                if id.is_none() {
                    memory.meddle(now);
                }
                if *succeeded && target.is_some() {
                    memory.answers.push(now);
                    (memory.sync_failed, memory.is_undone, memory.culprit) = (false, false, None);
                    memory.has_drifted &= id.is_none();
                    memory.is_wiped &= world.apps[*app].live.manifest().is_none();
                }
                if !succeeded && id.is_some() {
                    (memory.sync_failed, memory.sync_failed_at) = (true, Some(now));
                }
            }
            Fact::DryRunEnded { app, succeeded: true } => self.apps[*app].answers.push(now),
            Fact::DryRunEnded { app, succeeded: false } => self.apps[*app].dry_run_failed_at = Some(now),
            Fact::Applied { app, .. } => {
                let (memory, app) = (&mut self.apps[*app], &world.apps[*app]);
                memory.applied_at = now;
                // The spec may lose its second source, or get another destination, after the request.
                let asked = memory.syncs.last().map(|sync| &sync.version);
                if !is_ours(&app.object) || asked != Version::of(&app.live).as_ref() {
                    memory.meddle(now);
                }
            }
            Fact::Driven { app, verb: WorkloadVerb::Undo { .. }, .. } => {
                self.apps[*app].meddle(now);
                self.apps[*app].is_undone = true;
            }
            Fact::Driven { app, workload, verb: WorkloadVerb::Approve { step }, .. } => {
                self.apps[*app].workloads.entry(*workload).or_default().approve(*step, now);
            }
            Fact::Driven { app, verb: WorkloadVerb::Claim, .. } => self.note_claim(*app, now),
            Fact::Pods { app, workload, template, .. } => {
                self.apps[*app].workloads.entry(*workload).or_default().follow(*template, now);
            }
            Fact::Checked { call, verdict } => {
                if let Some(&run) = self.open.iter().find(|run| self.runs[**run].number == call.key.run) {
                    self.runs[run].checks.push((now, (**call).clone(), *verdict));
                }
            }
            _ => {}
        }
        if matches!(fact, Fact::Acted(_) | Fact::Applied { .. }) {
            self.compare_with_head(world);
        }
    }

    fn note_action(&mut self, world: &World, action: &Action) {
        let now = world.now();
        match action {
            Action::Request(_, verb, value) => {
                let uid = world.hub.rollouts[0].uid().to_owned();
                let request = |(run, argument): (u32, &str)| Request {
                    at: now,
                    uid,
                    id: Signature::read(
                        verb.annotation(),
                        kube::ResourceExt::annotations(&*world.hub.rollouts[0].object),
                    )
                    .id,
                    verb: *verb,
                    run,
                    argument: argument.to_owned(),
                };
                self.was_paused |= *verb == Verb::Pause;
                // The annotation holds one pause, so a narrower one replaces it.
                self.has_wiped_pause &= *verb != Verb::Pause || only_run(value).or(self.wiped_pause_only).is_none();
                self.requests.extend(split_run(value).map(request));
            }
            Action::LabelCluster { cluster, key, .. } => {
                for app in world.cluster_ids.get(cluster).into_iter().flat_map(|id| &world.members[*id].apps) {
                    let memory = &mut self.apps[*app];
                    *match key.as_str() {
                        "drained" => &mut memory.drained_at,
                        SKIP_LABEL => &mut memory.skipped_at,
                        _ => &mut memory.relabelled_at,
                    } = Some(now);
                }
            }
            Action::EditNamespace(app, _) if self.at_first_sight => {
                self.edit(world, app, |memory| memory.was_moved_unseen = true)
            }
            Action::LabelApp { app, .. } => self.edit(world, app, |memory| memory.skipped_at = Some(now)),
            Action::Drift(app) | Action::Mutate(app, _) => self.edit(world, app, |memory| memory.has_drifted = true),
            Action::RecreateApp { app, cascade, .. } => self.edit(world, app, |memory| {
                memory.forgotten_at = Some(now);
                // However it came to have no resources, it comes back like an app that was deleted with them.
                if *cascade || memory.is_wiped || memory.history.latest().is_some_and(|it| it.version.is_none()) {
                    memory.may_join = true;
                    memory.meddle(now);
                }
            }),
            Action::Wipe(app) => self.edit(world, app, |memory| {
                memory.meddle(now);
                (memory.is_wiped, memory.wiped_at) = (true, Some(now));
            }),
            Action::ReplaceRollout(_) => {
                let answer = world.hub.rollouts[0].status.answer_to("pause");
                self.has_wiped_pause |= self.was_paused && answer.is_some();
                self.wiped_pause_only = answer.and_then(|answer| only_run(&answer.value));
            }
            Action::Resume(_) | Action::RecreateRollout(..) | Action::Restore(_) => {
                (self.has_wiped_pause, self.was_paused) = (false, false)
            }
            Action::Freeze(minutes) => self.freeze = Some((now, TimeDelta::minutes(*minutes))),
            Action::DenySyncs(_) => self.freeze = None,
            Action::LoseRosters => self.lose_state(world),
            _ => {}
        }
    }

    fn edit(&mut self, world: &World, app: &str, edit: impl FnOnce(&mut AppMemory)) {
        if let Some(id) = world.templated(app) {
            edit(&mut self.apps[id]);
        }
    }

    /// From here on, echelon can know of the past only what the Applications show.
    pub fn lose_state(&mut self, world: &World) {
        (self.lost_at, self.at_first_sight) = (Some(world.now()), true);
        for (memory, app) in self.apps.iter_mut().zip(&world.apps) {
            (memory.forgotten_at, memory.culprit) = (self.lost_at, None);
            memory.sync_failed &= is_ours(&app.object);
            // Nothing is left to tell one that is being made again from that of a new cluster.
            memory.may_join |= app.deleted;
        }
    }

    /// To be called once the status has been ruled on.
    pub fn note_outcome(&mut self, world: &World, lane: Lane<'_>, before: Option<Outcome>) {
        let run = &mut self.runs[lane.position];
        (run.outcome, run.ended_at) = (lane.run.outcome, lane.run.ended_at);
        match lane.run.outcome {
            Some(Outcome::Succeeded) if before.is_none() => self.note_success(world, lane),
            Some(Outcome::Failed) => self.note_culprits(world, lane.position),
            _ => {}
        }
    }

    /// An app that stood on the release is good there. For any other, what it ran and what was good before may both count.
    fn note_success(&mut self, world: &World, Lane { position, stages, .. }: Lane<'_>) {
        let (run, now) = (&self.runs[position], world.now());
        let earlier = self.standing.map(|standing| &self.successes[standing]);
        let mut success = Success { run: position, at: now, carried: Vec::new(), empty: Vec::new(), good: [].into() };
        for (&id, in_run) in &run.apps {
            let (memory, release) = (&mut self.apps[id], run.release_of(id));
            let overtaken_at = run.overtaken_at(id);
            let stands = match overtaken_at {
                Some(_) => in_run.passed,
                None => memory.history.latest().is_some_and(|state| {
                    state.well && !state.troubled && !state.veiled && release.is_some_and(|release| state.runs(release))
                }),
            };
            let last_sync = memory.syncs.iter().rfind(|sync| overtaken_at.is_none_or(|at| sync.at < at));
            let is_taken = last_sync.is_some_and(|sync| sync.run == position && sync.ground.part().is_some());
            let mut good = Vec::from_iter(release.map(|release| release.manifest));
            // A skip gives up its flight, so nothing has proved the release there.
            if stands && is_taken && !in_run.blamed && memory.meddled_at.max(memory.skipped_at) < Some(run.started_at) {
                (memory.may_join, memory.was_moved_unseen) = (false, false);
                memory.has_failed_before &= overtaken_at.is_some();
                memory.found_on.clear();
            } else {
                let spells = memory.history.spells(run.started_at, overtaken_at.unwrap_or(now));
                let versions = spells.filter_map(|spell| spell.state.version.clone());
                good.extend(versions.map(|version| version.manifest));
                good.extend(last_sync.map(|sync| sync.version.manifest));
                let before = earlier.and_then(|earlier| earlier.good.get(&id));
                good.extend(before.cloned().unwrap_or_else(|| vec![Manifest::default()]));
            }
            success.good.insert(id, good);
            success.carried.extend(in_run.release.clone().filter(|_| in_run.arrived_at.is_none()));
        }
        let stages = stages.chunk_by(|a, b| a.name == b.name);
        let empty = stages.filter(|parts| parts.iter().all(|part| part.state == StageState::Empty));
        success.empty = empty.map(|parts| parts[0].name.clone()).collect();
        self.lost_at = self.lost_at.filter(|_| success.good.values().any(|good| good.len() > 1));
        self.standing = Some(self.successes.len());
        self.successes.push(success);
    }

    /// Those that echelon blames, and that are in fact at fault.
    fn note_culprits(&mut self, world: &World, position: usize) {
        let run = &self.runs[position];
        for &id in run.apps.keys().filter(|_| run.blames_more) {
            let memory = &mut self.apps[id];
            memory.has_failed_before |= memory.history.latest().is_some_and(|state| state.troubled);
        }
        for (&id, _) in run.apps.iter().filter(|(_, app)| app.blamed) {
            let memory = &mut self.apps[id];
            memory.has_failed_before = true;
            let at_fault = memory.sync_failed || world.pod_flaw(id).is_some();
            let sync =
                memory.syncs.last().filter(|sync| run.owns(position, sync.run) && Some(sync.at) > memory.forgotten_at);
            if let Some(sync) = sync.filter(|sync| Version::of(&world.apps[id].live).as_ref() == Some(&sync.version)) {
                memory.culprit =
                    sync.ground.part().filter(|_| at_fault).map(|title| (title.into(), sync.version.clone()));
            }
        }
    }
}

impl AppMemory {
    fn meddle(&mut self, now: Time) {
        (self.meddled_at, self.has_drifted) = (Some(now), true);
    }
}

pub fn id_of(world: &World, name: &str) -> Option<AppId> {
    world.apps.iter().rposition(|app| app.object.name == name)
}
