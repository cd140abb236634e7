//! One release, or a busy branch, of a user's own rollout, in a world where nothing else goes wrong.

mod approver;
pub mod busy;
pub mod invent;
mod stride;

use std::collections::BTreeSet;

use chrono::TimeDelta;

use self::approver::Approver;
use super::agenda::AppId;
use super::git::Manifest;
use super::{Action, Change, Fact, Flaw, Fleet, Shape, Timing, World};
use crate::api::spec::{ProgressiveRolloutSpec, RolloutPolicySpec};
use crate::api::status::TransitionKind;
use crate::api::status::{Phase, RolloutStatus, WaitReason};
use crate::api::strategy::Strategy;
use crate::model::{Time, WorkloadKind, WorkloadVerb};

pub use self::stride::strides;

/// How long pods take to become ready. Everything else takes no time.
pub const PODS: TimeDelta = TimeDelta::seconds(30);

/// A drained cluster never comes back, so a run that has counted this many attempts is left waiting.
const MAX_REQUEUES: u32 = 20;
const HORIZON: TimeDelta = TimeDelta::days(3_660);

pub struct Rehearsal<'a> {
    pub name: &'a str,
    pub spec: &'a ProgressiveRolloutSpec,
    pub policy: Option<&'a RolloutPolicySpec>,
    pub strategy: &'a Strategy,
    /// For each stage, how many waves it takes at a time.
    pub strides: &'a [usize],
    pub release: Release<'a>,
    pub start: Time,
}

#[derive(Clone, Copy)]
pub enum Release<'a> {
    /// Its pods crash in these clusters, if any.
    FailingIn(&'a [String]),
    FailingEverywhere,
}

pub struct Outcome {
    pub moments: Vec<Moment>,
    pub status: RolloutStatus,
    pub took: TimeDelta,
    /// The clusters that got the release, and those that still have it.
    pub reached: usize,
    pub remaining: usize,
}

pub struct Moment {
    pub at: TimeDelta,
    pub kind: Kind,
    pub clusters: Vec<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Sync,
    Return,
    Step,
    Wait(WaitReason),
    Event(TransitionKind),
}

impl Rehearsal<'_> {
    pub fn play(&self, fleet: Fleet) -> Outcome {
        let mut recorder = Recorder::new(self.world(fleet), self.strategy);
        recorder.play();
        recorder.moments.clear();
        let mut change = Change { branch: None, flaw: Some(Flaw::Degraded), ..Change::to("v2") };
        if let Release::FailingIn(clusters) = self.release {
            change.flawed_in = Some(clusters.to_vec());
        }
        recorder.world.began = recorder.world.now();
        recorder.world.act(Action::Commit(change));
        recorder.play();
        recorder.outcome()
    }

    fn world(&self, mut fleet: Fleet) -> World {
        let (mut spec, mut policy) = (self.spec.clone(), self.policy.cloned());
        (spec.after, spec.paused) = (None, None);
        let stages = spec.settings.stages.as_mut().or(policy.as_mut().and_then(|policy| policy.stages.as_mut()));
        for ((written, stage), stride) in stages.into_iter().flatten().zip(&self.strategy.stages).zip(self.strides) {
            stride::widen(written, stage, *stride);
        }
        // In a stage that does not approve them, a Rollout's steps are someone else's business.
        let settings = || self.strategy.stages.iter().filter_map(|stage| stage.workloads.as_ref());
        let is_stepped =
            |kind: WorkloadKind| settings().any(|it| kind.has_own_steps || !(kind.batches)(&it.batches).is_empty());
        for app in &mut fleet.apps {
            app.automated = false;
            match app.workloads.iter().filter(|object| is_stepped(object.kind)).min().cloned() {
                Some(stepped) => Fleet::equip(app, &[Shape::of(stepped.kind).into()], &stepped.name),
                None => Fleet::equip(app, &[], ""),
            }
        }
        let pods = PODS.num_milliseconds();
        let timing = Timing {
            watch: 0..=0,
            compare: 0..=0,
            pass: 0..=0,
            member_watch: 0..=0,
            pods: pods..=pods,
            call: 0..=0,
            gather: 0,
            skew: 0,
        };
        let mut world = World::new(fleet, timing, self.start, 0);
        world.hub.policy = policy.map(Into::into);
        world.add_rollout(self.name, spec);
        world
    }
}

/// Runs the world, gives each approval at once, and writes down what happens.
struct Recorder<'a> {
    world: World,
    approver: Approver<'a>,
    moments: Vec<Moment>,
    reached: BTreeSet<usize>,
    /// The last wait that was noted.
    wait: Option<(WaitReason, Option<String>)>,
}

impl<'a> Recorder<'a> {
    fn new(world: World, strategy: &'a Strategy) -> Self {
        Self { world, approver: Approver::new(strategy), moments: Vec::new(), reached: BTreeSet::new(), wait: None }
    }

    fn status(&self) -> &RolloutStatus {
        &self.world.hub.rollouts[0].status
    }

    fn play(&mut self) {
        let horizon = self.world.now() + HORIZON;
        while self.world.step(horizon) {
            let mut facts = std::mem::take(&mut self.world.timeline);
            // A status is stored before the events that led to it.
            facts.sort_by_key(|(_, fact)| matches!(fact, Fact::Status { .. }));
            for (at, fact) in facts {
                self.note(at, &fact);
            }
            let mut attempts = self.status().attention.iter().filter_map(|attention| attention.attempts);
            if self.status().phase == Phase::Waiting
                && attempts.any(|attempts| attempts >= MAX_REQUEUES)
                && self.wait.as_ref().is_some_and(|(reason, _)| *reason == WaitReason::Drained)
            {
                break;
            }
        }
    }

    fn note(&mut self, at: Time, fact: &Fact) {
        match fact {
            Fact::SyncRequested { app, target, .. } => {
                let is_old = self.world.git.render(&self.world.apps[*app].object.name, target) == Manifest::default();
                if !is_old {
                    self.reached.insert(self.world.apps[*app].cluster);
                }
                let stage = self.status().stage.clone().filter(|_| !is_old);
                self.note_cluster(at, if is_old { Kind::Return } else { Kind::Sync }, stage.unwrap_or_default(), *app);
            }
            Fact::Driven { app, verb: WorkloadVerb::Approve { step: step @ 1.. }, .. } => {
                self.note_cluster(at, Kind::Step, format!("step {step} passed"), *app);
            }
            Fact::Event { event, .. } if event.kind != TransitionKind::RequestAccepted => {
                self.push(at, Kind::Event(event.kind), event.message.clone());
            }
            Fact::Status { status, .. } => self.note_wait(at, status),
            _ => {}
        }
    }

    fn note_wait(&mut self, at: Time, status: &RolloutStatus) {
        use WaitReason::{Approval, Bake, Comparison, Configuration, Drained, StepApproval, Window};
        let reason = status.waiting_on.as_ref().map(|wait| wait.reason);
        let worth_noting = [Approval, StepApproval, Bake, Window, Drained, Comparison, Configuration];
        let wait = reason.filter(|reason| worth_noting.contains(reason)).map(|reason| (reason, status.stage.clone()));
        if let Some((reason, _)) = wait.as_ref().filter(|_| wait != self.wait) {
            self.push(at, Kind::Wait(*reason), status.message.clone());
        }
        self.wait = wait;
        self.approver.look_at(status, at, &mut self.world);
    }

    /// Clusters to which the same thing happens at the same time share a moment.
    fn note_cluster(&mut self, at: Time, kind: Kind, message: String, app: AppId) {
        let since = at - self.world.began;
        if self.moments.last().is_none_or(|last| (last.at, last.kind, &last.message) != (since, kind, &message)) {
            self.push(at, kind, message);
        }
        let cluster = self.world.member_of(app).secret.name.clone();
        self.moments.last_mut().into_iter().for_each(|moment| moment.clusters.push(cluster.clone()));
    }

    fn push(&mut self, at: Time, kind: Kind, message: String) {
        self.moments.push(Moment { at: at - self.world.began, kind, clusters: Vec::new(), message });
    }

    fn outcome(mut self) -> Outcome {
        for moment in &mut self.moments {
            moment.clusters.sort();
            moment.clusters.dedup();
        }
        let has_release = |cluster: &&usize| {
            let mut apps = self.world.members[**cluster].apps.iter();
            apps.any(|app| self.world.apps[*app].live.manifest() != Some(Manifest::default()))
        };
        Outcome {
            status: self.status().clone(),
            took: self.moments.last().map_or_else(TimeDelta::zero, |moment| moment.at),
            reached: self.reached.len(),
            remaining: self.reached.iter().filter(has_release).count(),
            moments: self.moments,
        }
    }
}
