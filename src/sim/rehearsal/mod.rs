//! One release, or a busy branch, of a user's own rollout, in a world where nothing else goes wrong.

mod approver;
pub mod busy;
pub mod invent;
pub mod live;
mod stride;
pub mod together;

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
use crate::model::{App, Time, WorkloadKind, WorkloadVerb};

pub use self::stride::{Stride, strides};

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
    /// For each stage, how much of it is played at once.
    pub strides: &'a [Stride],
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
        let mut world = self.world(fleet);
        self.record(&mut world);
        self.commit(&mut world);
        self.record(&mut world).outcome(&world)
    }

    fn commit(&self, world: &mut World) {
        let mut change = Change { branch: None, flaw: Some(Flaw::Degraded), ..Change::to("v2") };
        if let Release::FailingIn(clusters) = self.release {
            change.flawed_in = Some(clusters.to_vec());
        }
        world.began = world.now();
        world.act(Action::Commit(change));
    }

    fn record(&self, world: &mut World) -> Recorder<'_> {
        let (mut recorder, horizon) = (Recorder::new(Approver::new(self.strategy)), world.now() + HORIZON);
        while world.step(horizon) {
            take_facts(world).into_iter().for_each(|(at, fact)| recorder.note(world, at, &fact));
            if waits_for_ever(&world.hub.rollouts[0].status) {
                break;
            }
        }
        recorder
    }

    fn world(&self, mut fleet: Fleet) -> World {
        let (mut spec, policy) = self.written();
        (spec.after, spec.depends_on) = (None, None);
        fleet.apps.iter_mut().for_each(|app| self.equip(app));
        let mut world = World::new(fleet, timing(PODS), self.start, 0);
        world.hub.policy = policy.map(Into::into);
        world.add_rollout(self.name, spec);
        world
    }

    /// The spec and the policy as they are played.
    fn written(&self) -> (ProgressiveRolloutSpec, Option<RolloutPolicySpec>) {
        let (mut spec, mut policy) = (self.spec.clone(), self.policy.cloned());
        spec.paused = None;
        let stages = spec.settings.stages.as_mut().or(policy.as_mut().and_then(|policy| policy.stages.as_mut()));
        for ((written, stage), stride) in stages.into_iter().flatten().zip(&self.strategy.stages).zip(self.strides) {
            stride::widen(written, stage, *stride);
        }
        (spec, policy)
    }

    /// In a stage that does not approve them, a Rollout's steps are someone else's business.
    fn equip(&self, app: &mut App) {
        let settings = || self.strategy.stages.iter().filter_map(|stage| stage.workloads.as_ref());
        let is_stepped =
            |kind: WorkloadKind| settings().any(|it| kind.has_own_steps || !(kind.batches)(&it.batches).is_empty());
        app.automated = false;
        match app.workloads.iter().filter(|object| is_stepped(object.kind)).min().cloned() {
            Some(stepped) => Fleet::equip(app, &[Shape::of(stepped.kind).into()], &stepped.name),
            None => Fleet::equip(app, &[], ""),
        }
    }
}

fn timing(pods: TimeDelta) -> Timing {
    let pods = pods.num_milliseconds();
    Timing {
        watch: 0..=0,
        compare: 0..=0,
        pass: 0..=0,
        member_watch: 0..=0,
        pods: pods..=pods,
        call: 0..=0,
        gather: 0,
        skew: 0,
    }
}

fn take_facts(world: &mut World) -> Vec<(Time, Fact)> {
    let mut facts = std::mem::take(&mut world.timeline);
    // A status is stored before the events that led to it.
    facts.sort_by_key(|(_, fact)| matches!(fact, Fact::Status { .. }));
    facts
}

fn waits_for_ever(status: &RolloutStatus) -> bool {
    let mut attempts = status.attention.iter().filter_map(|attention| attention.attempts);
    status.phase == Phase::Waiting
        && attempts.any(|attempts| attempts >= MAX_REQUEUES)
        && status.waiting_on.as_ref().is_some_and(|wait| wait.reason == WaitReason::Drained)
}

/// Gives each of one rollout's approvals at once, and writes down what happens to it.
struct Recorder<'a> {
    approver: Approver<'a>,
    moments: Vec<Moment>,
    reached: BTreeSet<usize>,
    /// The last wait that was noted.
    wait: Option<(WaitReason, Option<String>)>,
}

impl<'a> Recorder<'a> {
    fn new(approver: Approver<'a>) -> Self {
        Self { approver, moments: Vec::new(), reached: BTreeSet::new(), wait: None }
    }

    fn note(&mut self, world: &mut World, at: Time, fact: &Fact) {
        match fact {
            Fact::SyncRequested { app, target, .. } => {
                let is_old = world.git.render(&world.apps[*app].object.name, target) == Manifest::default();
                if !is_old {
                    self.reached.insert(world.apps[*app].cluster);
                }
                let stage = world.hub.rollouts[self.approver.rollout].status.stage.clone().filter(|_| !is_old);
                self.note_cluster(
                    world,
                    at,
                    if is_old { Kind::Return } else { Kind::Sync },
                    stage.unwrap_or_default(),
                    *app,
                );
            }
            Fact::Driven { app, verb: WorkloadVerb::Approve { step: step @ 1.. }, .. } => {
                self.note_cluster(world, at, Kind::Step, format!("step {step} passed"), *app);
            }
            Fact::Event { event, .. }
                if !matches!(event.kind, TransitionKind::RequestAccepted | TransitionKind::PersonNeeded) =>
            {
                self.push(at - world.began, Kind::Event(event.kind), event.message.clone());
            }
            Fact::Status { status, .. } => self.note_wait(world, at, status),
            _ => {}
        }
    }

    fn note_wait(&mut self, world: &mut World, at: Time, status: &RolloutStatus) {
        use WaitReason::{Approval, Bake, Comparison, Configuration, Drained, StepApproval, Window};
        let reason = status.waiting_on.as_ref().map(|wait| wait.reason);
        let worth_noting = [Approval, StepApproval, Bake, Window, Drained, Comparison, Configuration];
        let wait = reason.filter(|reason| worth_noting.contains(reason)).map(|reason| (reason, status.stage.clone()));
        if let Some((reason, _)) = wait.as_ref().filter(|_| wait != self.wait) {
            self.push(at - world.began, Kind::Wait(*reason), status.message.clone());
        }
        self.wait = wait;
        self.approver.look_at(status, at, world);
    }

    /// Clusters to which the same thing happens at the same time share a moment.
    fn note_cluster(&mut self, world: &World, at: Time, kind: Kind, message: String, app: AppId) {
        let since = at - world.began;
        if self.moments.last().is_none_or(|last| (last.at, last.kind, &last.message) != (since, kind, &message)) {
            self.push(since, kind, message);
        }
        let cluster = world.member_of(app).secret.name.clone();
        self.moments.last_mut().into_iter().for_each(|moment| moment.clusters.push(cluster.clone()));
    }

    fn push(&mut self, at: TimeDelta, kind: Kind, message: String) {
        self.moments.push(Moment { at, kind, clusters: Vec::new(), message });
    }

    fn into_moments(mut self) -> Vec<Moment> {
        for moment in &mut self.moments {
            moment.clusters.sort();
            moment.clusters.dedup();
        }
        self.moments
    }

    fn outcome(self, world: &World) -> Outcome {
        let has_release = |cluster: &&usize| {
            let mut apps = world.members[**cluster].apps.iter();
            apps.any(|app| world.apps[*app].live.manifest() != Some(Manifest::default()))
        };
        Outcome {
            status: (*world.hub.rollouts[0].status).clone(),
            took: self.moments.last().map_or_else(TimeDelta::zero, |moment| moment.at),
            reached: self.reached.len(),
            remaining: self.reached.iter().filter(has_release).count(),
            moments: self.into_moments(),
        }
    }
}
