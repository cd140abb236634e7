//! One seed's story: a random fleet and spec, a spell of chaos, and then calm.

mod busy;
mod calm;
mod chaos;
mod draw;
mod inside;
mod on_call;
mod several;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, iter, panic, thread};

use chrono::TimeDelta;
use serde_json::json;

use self::busy::Busy;
use self::chaos::{Chaos, Kind};
use self::draw::{Draw, Template};
use self::on_call::OnCall;
use super::judge::{Invariant, Judge, Ruling, Tally, Violation, ensure};
use super::workloads::{Controlled, Workload};
use super::{Action, Blueprint, Change, Fact, Reach, World};
use crate::api::request::Verb;
use crate::api::status::{Phase, RolloutStatus, WaitReason, WaitingOn};
use crate::model::{SKIP_LABEL, Time};

/// The variable that names the one seed to replay.
pub const REPLAY: &str = "ECHELON_SEED";

/// Longer than every deadline, bake and window of a trial, end to end.
const LONG_ENOUGH: TimeDelta = TimeDelta::minutes(90);
const MAX_STEPS: u32 = 50_000;
const MAX_REQUESTS: u32 = 80;
const MAX_PROMOTIONS: u32 = 30;

pub struct Failure {
    pub seed: u64,
    pub violation: Violation,
    pub story: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, violation, story } = self;
        writeln!(f, "{story}\nseed {seed} breaks {violation}")?;
        write!(f, "replay it with: {REPLAY}={seed} cargo test --lib sim::trial")
    }
}

/// What a series of trials has found.
#[derive(Default)]
pub struct Findings {
    pub seeds: u64,
    pub failures: u64,
    /// The one with the shortest story.
    pub shortest: Option<Box<Failure>>,
    pub tally: Tally,
}

impl Findings {
    fn add(self, other: Self) -> Self {
        self.tally.add(&other.tally);
        let shortest = self.shortest.into_iter().chain(other.shortest).min_by_key(|failure| failure.story.len());
        Self { seeds: self.seeds + other.seeds, failures: self.failures + other.failures, shortest, ..self }
    }
}

/// Runs seeds on every core for as long as `goes_on` says, and prints a line for each that fails.
pub fn run_from(first: u64, goes_on: impl Fn(u64) -> bool + Sync) -> Findings {
    let next = AtomicU64::new(first);
    let take = |seed| goes_on(seed).then(|| seed + 1);
    let findings_of = |seed| {
        let tally = Tally::default();
        let shortest = run(seed, &tally).err();
        shortest.iter().for_each(|failure| println!("seed {seed} breaks {}", failure.violation));
        Findings { seeds: 1, failures: shortest.is_some().into(), shortest, tally }
    };
    let work = || {
        let seeds = iter::from_fn(|| next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok());
        seeds.map(findings_of).fold(Findings::default(), Findings::add)
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        let each = workers.into_iter().map(|worker| worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        each.fold(Findings::default(), Findings::add)
    })
}

/// Runs one seed, adds its rulings to the tally, and returns its world.
pub fn run(seed: u64, tally: &Tally) -> Result<World, Box<Failure>> {
    let mut trial = Trial::draw(seed);
    let spec = trial.chaos.spec.to_string();
    let ruling = unless_it_panics(|| trial.play());
    tally.add(&trial.judge.tally);
    if trial.busy.is_some() {
        tally.count_pipeline(trial.most_runs());
    }
    match ruling {
        Ok(()) if several::is_drawn_for(seed) => several::run(seed).map(|()| trial.world),
        Ok(()) => Ok(trial.world),
        Err(violation) => {
            let (world, kind) = (&trial.world, &trial.chaos.template.blueprints);
            let labels = world.members.iter().filter(|member| !member.apps.is_empty());
            let labels: Vec<_> = labels.map(|member| (&member.secret.name, &member.secret.labels)).collect();
            let story = format!("{spec}\n{kind:?} in {labels:?}\n{:?}\n{}", world.agenda.timing, world.story());
            Err(Box::new(Failure { seed, violation, story }))
        }
    }
}

/// A panic is ruled on like any other fault, so that its seed and its story are told.
fn unless_it_panics(play: impl FnOnce() -> Ruling) -> Ruling {
    panic::catch_unwind(panic::AssertUnwindSafe(play)).unwrap_or_else(|cause| {
        let detail = cause.downcast_ref::<String>().cloned().unwrap_or_else(|| "it panics".to_owned());
        Err(Violation { invariant: Invariant::NeverSilent, detail })
    })
}

struct Trial {
    world: World,
    judge: Judge,
    chaos: Chaos,
    on_call: Option<OnCall>,
    busy: Option<Busy>,
    steps: u32,
}

impl Trial {
    fn draw(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let began = Time::UNIX_EPOCH + TimeDelta::days(21_000) + TimeDelta::milliseconds(random.i64(0..86_400_000));
        let template = Template::draw(&mut random);
        let fleet = draw::fleet(&mut random, &template);
        let mut world = World::new(fleet, draw::timing(&mut random), began, seed);
        world.keeps_evidence = true;
        world.wipes_annotations = random.bool();
        world.flaps = random.pick(&[5, 20]);
        let mut spec = draw::spec(&mut random, &template, began);
        if random.one_in(8) {
            spec["policyRef"] = json!({"name": "standard"});
            world.act(Action::SetPolicy(Some(Box::default())));
        }
        let on_call = OnCall::draw(seed, &mut spec);
        let busy = Busy::draw(seed, &mut spec);
        if busy.as_ref().is_some_and(|busy| busy.is_calm) {
            calm::open_the_gates(&mut spec);
        }
        world.add_rollout("web", serde_json::from_value(spec.clone()).unwrap_or_default());
        Self { world, judge: Judge::default(), chaos: Chaos::new(random, template, spec), on_call, busy, steps: 0 }
    }

    fn play(&mut self) -> Ruling {
        if let Some(mut busy) = self.busy.clone().filter(|busy| busy.is_calm) {
            self.stay_calm(&mut busy, "Pipeline")?;
        } else {
            self.storm()?;
            self.end_faults()?;
            self.come_to_rest()?;
            self.mend()?;
        }
        self.judge.has_converged(&self.world)?;
        self.stay_quiet()?;
        self.delete()
    }

    fn storm(&mut self) -> Ruling {
        if !self.chaos.random.one_in(10) {
            self.wait(TimeDelta::seconds(45))?;
        }
        let backs_up = self.chaos.kinds.contains(&Kind::Restore) && self.chaos.random.bool();
        self.act(backs_up.then_some(Action::BackUp(0)))?;
        self.keep_busy(true)?;
        let first = self.chaos.action(Kind::Commit, &self.world);
        self.act(first)?;
        for _ in 0..self.chaos.random.u32(2..10) {
            let longest = self.chaos.random.pick(&[300, 3_000, 30_000, 30_000, 200_000]);
            let pause = TimeDelta::milliseconds(self.chaos.random.i64(0..longest));
            self.wait(pause)?;
            self.keep_busy(false)?;
            let answer = self.answer().filter(|_| self.chaos.random.bool());
            let action = answer.or_else(|| self.chaos.next(&self.world).map(|action| self.aim(action)));
            self.act(action)?;
            let requests = self.on_call.as_mut().map(|on_call| on_call.next(&self.chaos, &self.world));
            let requests = Vec::from_iter(requests.into_iter().flatten().map(|request| self.aim(request)));
            self.act(requests)?;
            if self.chaos.template.blueprints != [Blueprint::default()] {
                let mishap = inside::mishap(&mut self.chaos.random, &self.world);
                self.act(mishap)?;
            }
        }
        let aftermath = self.chaos.random.pick(&[0, 60, 600]);
        self.wait(TimeDelta::seconds(aftermath))
    }

    /// On a busy branch, good commits keep coming between the faults, and people approve most of what waits.
    fn keep_busy(&mut self, is_first: bool) -> Ruling {
        for gap in self.busy.as_mut().map(|busy| busy.gaps(is_first)).unwrap_or_default() {
            let approval = self.answer().filter(|answer| matches!(answer, Action::Request(_, Verb::Approve, _)));
            let Some(busy) = &mut self.busy else { break };
            let actions = [
                approval.filter(|_| !busy.random.one_in(3)),
                busy.meddle(&mut self.chaos, &self.world.hub.rollouts[0].status),
                Some(Action::Commit(busy.change(&mut self.chaos, &self.world))),
            ];
            self.act(actions.into_iter().flatten())?;
            self.wait(gap)?;
        }
        Ok(())
    }

    fn aim(&mut self, action: Action) -> Action {
        match &mut self.busy {
            Some(busy) => busy.aim(action, &self.world.hub.rollouts[0].status),
            None => action,
        }
    }

    fn most_runs(&self) -> usize {
        let each = self.world.timeline.iter().map(|(_, fact)| match fact {
            Fact::Status { status, .. } => status.runs_under_way().count(),
            _ => 0,
        });
        each.max().unwrap_or(0)
    }

    fn end_faults(&mut self) -> Ruling {
        self.world.mishaps.clear();
        self.world.watch_lag = TimeDelta::zero();
        self.world.checks_answer = true;
        let lagging = self.world.members.iter().filter(|member| !member.lag.is_zero());
        let prompt = lagging.map(|member| Action::MemberLag(member.secret.name.clone(), TimeDelta::zero()));
        self.act(self.revivals().into_iter().chain(prompt).collect::<Vec<_>>())
    }

    /// A release that is still on its way may take more clusters down, and people bring each back.
    fn come_to_rest(&mut self) -> Ruling {
        self.wait(LONG_ENOUGH)?;
        while !self.revivals().is_empty() {
            self.act(self.revivals())?;
            self.wait(LONG_ENOUGH)?;
        }
        self.judge.has_spoken(&self.world)
    }

    /// A rollout that is deleted leaves its unfinished releases held in their clusters, for people to let go.
    fn unpausing(&self) -> Vec<Action> {
        let apps = self.world.app_ids.iter();
        let uid = self.world.hub.rollouts[0].uid();
        let is_abandoned = |it: &Controlled| it.is_abandoned(uid);
        let held = apps.filter(|(_, id)| {
            self.world.apps[**id].live.workloads.iter().filter_map(Workload::controlled).any(is_abandoned)
        });
        held.map(|(name, _)| Action::Unpause(name.clone())).collect()
    }

    fn revivals(&self) -> Vec<Action> {
        let cut_off = self.world.members.iter().filter(|member| member.reach != Reach::Up && !member.deleted);
        cut_off.map(|member| Action::SetReach(member.secret.name.clone(), Reach::Up)).collect()
    }

    /// People undo what holds clusters back, push a good release, and do whatever the status asks.
    fn mend(&mut self) -> Ruling {
        let mut cures = Vec::new();
        for (name, &id) in &self.world.app_ids {
            let (app, cluster) = (&self.world.apps[id], &self.world.member_of(id).secret);
            for key in ["drained", SKIP_LABEL].map(str::to_owned) {
                if app.object.labels.contains_key(&key) {
                    cures.push(Action::LabelApp { app: name.clone(), key: key.clone(), value: None });
                }
                if cluster.labels.contains_key(&key) {
                    cures.push(Action::LabelCluster { cluster: cluster.name.clone(), key, value: None });
                }
            }
            cures.extend(app.live.mutated.then(|| Action::Mutate(name.clone(), false)));
        }
        // A check on a whole cluster could otherwise fail for ever, for an app of a later stage.
        self.world.checks_see_flaws = false;
        let good = Change { branch: None, ..self.chaos.good_change() };
        if self.chaos.kinds.iter().any(|kind| matches!(kind, Kind::Template | Kind::NewApps)) {
            cures.push(Action::EditTemplate(good.clone(), Some(self.chaos.template.layout.clone())));
        }
        cures.extend(self.on_call.as_ref().and_then(|_| OnCall::stand_down(&mut self.chaos)));
        cures.push(Action::Commit(good));
        self.act(cures)?;
        for _ in 0..MAX_REQUESTS {
            self.come_to_rest()?;
            let cures: Vec<_> = self.termination().into_iter().chain(self.unpausing()).chain(self.answer()).collect();
            if cures.is_empty() {
                break;
            }
            let status = &self.world.hub.rollouts[0].status;
            let said = status.attention.iter().map(|it| &it.message).chain(messages(status));
            let is_stuck_on_old_pods = said.into_iter().any(|message| message.contains("promote --full"));
            self.act(cures)?;
            if is_stuck_on_old_pods {
                self.promote_in_full()?;
            }
        }
        Ok(())
    }

    /// Someone who knows that the old pods are broken watches the run, and promotes each stage that it reaches.
    fn promote_in_full(&mut self) -> Ruling {
        for _ in 0..MAX_PROMOTIONS {
            self.wait(TimeDelta::minutes(1))?;
            let status = &self.world.hub.rollouts[0].status;
            let request = status.lanes().rev().find_map(|lane| {
                let stage = lane.stages.iter().find(|stage| stage.in_flight > 0 && !stage.promoted_in_full)?;
                Some(format!("{}/{}/full", lane.run?.number, stage.name))
            });
            let approval = self.answer().filter(|answer| matches!(answer, Action::Request(_, Verb::Approve, _)));
            self.act(request.map(|request| Action::Request(0, Verb::Promote, request)).or(approval))?;
        }
        Ok(())
    }

    /// echelon never ends someone else's operation, and asks a person to.
    fn termination(&self) -> Option<Action> {
        let mut messages = messages(&self.world.hub.rollouts[0].status);
        let (_, rest) = messages.find_map(|message| message.split_once("argocd app terminate-op "))?;
        let app = rest.split([')', ';', ' ']).next()?.rsplit('/').next()?;
        Some(Action::Terminate(app.to_owned()))
    }

    /// What a willing person does on reading the status. The latest run's failure may hide an earlier one's wait.
    fn answer(&self) -> Option<Action> {
        let status = &self.world.hub.rollouts[0].status;
        let latest = status.run.as_ref().map_or(0, |run| run.number);
        let run = status.waiting_on.as_ref().and_then(|wait| wait.run).unwrap_or(latest);
        let mut waits = iter::once((run, status.waiting_on.as_ref(), &status.message))
            .chain(status.earlier_runs.iter().rev().map(|it| (it.run.number, it.waiting_on.as_ref(), &it.message)));
        if let Some(answer) = waits.find_map(|(run, wait, message)| self.end_wait(run, wait?, message)) {
            return answer;
        }
        let request = |verb, argument: String| Action::Request(0, verb, format!("{latest}{argument}"));
        Some(match status.waiting_on {
            _ if let Some(skip) = status.skips.first() => request(Verb::Unskip, format!("/{}", skip.cluster)),
            _ if matches!(status.phase, Phase::Failed | Phase::RolledBack) => request(Verb::Retry, String::new()),
            None if status.run.as_ref().is_some_and(|run| run.hotfix || run.first_stage.is_some()) => {
                request(Verb::Retry, String::new())
            }
            None if status.attention.iter().any(|it| it.message.starts_with("echelon retry")) => {
                request(Verb::Retry, String::new())
            }
            _ => return None,
        })
    }

    /// `None` if the wait asks nothing of a person, and `Some(None)` if it asks for what they cannot do.
    fn end_wait(&self, run: u32, wait: &WaitingOn, message: &str) -> Option<Option<Action>> {
        let blocked = self.world.apps.iter().filter(|app| !app.deleted).find(|app| {
            let mut operation = app.object.operation.iter();
            operation.any(|operation| operation.blocked == Some(crate::model::Blocked::PruneConfirmation))
        });
        Some(match wait.reason {
            WaitReason::Resume => Some(Action::Resume(0)),
            WaitReason::Approval | WaitReason::StepApproval => {
                approval(&self.world.hub.rollouts[0].status, run, wait).map(|it| Action::Request(0, Verb::Approve, it))
            }
            WaitReason::PruneConfirmation => blocked.map(|app| Action::ConfirmPruning(app.object.name.clone())),
            WaitReason::InCluster => inside::remedy(message, run),
            _ if message.contains("echelon abort") => Some(Action::Request(0, Verb::Abort, run.to_string())),
            _ => return None,
        })
    }

    /// Neither a day, nor a commit that changes no app, nor a restart is anything to write about.
    fn stay_quiet(&mut self) -> Ruling {
        let before = self.world.writes;
        let unrelated = self.chaos.action(Kind::Unrelated, &self.world);
        for action in unrelated.into_iter().chain([Action::Crash(TimeDelta::seconds(5))]) {
            self.act([action])?;
            self.wait(TimeDelta::days(1))?;
        }
        let writes = self.world.writes - before;
        ensure!(writes == 0, Quiet, "{writes} writes with nothing to do");
        Ok(())
    }

    fn delete(&mut self) -> Ruling {
        self.act([Action::DeleteRollout(0)])?;
        self.wait(LONG_ENOUGH)?;
        ensure!(self.world.hub.rollouts[0].deleted, NeverSilent, "the rollout's deletion never ends");
        Ok(())
    }

    fn act(&mut self, actions: impl IntoIterator<Item = Action>) -> Ruling {
        actions.into_iter().try_for_each(|action| {
            self.world.act(action);
            self.judge.review(&self.world)
        })
    }

    fn wait(&mut self, length: TimeDelta) -> Ruling {
        let end = self.world.now() + length;
        while self.world.step(end) {
            self.judge.review(&self.world)?;
            self.steps += 1;
            ensure!(self.steps < MAX_STEPS, Quiet, "the controller never comes to rest");
        }
        self.world.agenda.now = end;
        match length >= LONG_ENOUGH && self.world.is_at_rest() {
            true => Judge::has_forgotten_nothing(&self.world),
            false => Ok(()),
        }
    }
}

fn messages(status: &RolloutStatus) -> impl Iterator<Item = &String> {
    iter::once(&status.message).chain(status.earlier_runs.iter().map(|earlier| &earlier.message))
}

/// The approval that a person gives who copies the command from the status.
fn approval(status: &RolloutStatus, run: u32, wait: &WaitingOn) -> Option<String> {
    let stages = status.lanes().find(|lane| lane.run.is_some_and(|it| it.number == run))?.stages;
    let latest = status.run.as_ref()?.number;
    let waiting = status.workloads.iter().find(|it| it.needs_approval && it.run.unwrap_or(latest) == run);
    let busy = stages.iter().find(|stage| waiting.is_some() && stage.in_flight > 0);
    let open = stages.iter().find(|stage| wait.stage.as_ref() == Some(&stage.name));
    let step = waiting.filter(|_| open.is_none()).map(|workload| workload.step);
    let approval = crate::api::request::Approval { stage: open.or(busy)?.name.clone(), step, cluster: None };
    Some(format!("{run}/{approval}"))
}
