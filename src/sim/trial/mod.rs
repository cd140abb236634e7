//! One seed's story: a random fleet and spec, a spell of chaos, and then calm.

mod busy;
mod calm;
mod chaos;
mod draw;
mod inside;
mod on_call;
mod people;
mod play;
mod promotion;
mod rare;
mod series;
mod several;
#[cfg(test)]
mod tests;

use std::panic;

use chrono::TimeDelta;
use serde_json::json;

use self::busy::Busy;
use self::chaos::{Chaos, Kind};
use self::draw::{Draw, Template};
use self::on_call::OnCall;
use self::rare::Rare;
use self::series::Failure;
pub use self::series::run_from;
use super::judge::{Invariant, Judge, Ruling, Tally, Violation, ensure};
use super::{Action, Blueprint, Fact, World};
use crate::api::request::Verb;
use crate::model::Time;

/// Longer than every deadline, bake and window of a trial, end to end.
const LONG_ENOUGH: TimeDelta = TimeDelta::minutes(90);
const MAX_STEPS: u32 = 50_000;
const MAX_REQUESTS: u32 = 80;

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
        Ok(()) if promotion::is_drawn_for(seed) => promotion::run(seed).map(|()| trial.world),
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
    rare: Option<Rare>,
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
        let rare = Rare::draw(seed, &mut spec, &template);
        if busy.as_ref().is_some_and(|busy| busy.is_calm) {
            calm::open_the_gates(&mut spec);
        }
        world.add_rollout("web", serde_json::from_value(spec.clone()).unwrap_or_default());
        Self {
            world,
            judge: Judge::default(),
            chaos: Chaos::new(random, template, spec),
            on_call,
            busy,
            rare,
            steps: 0,
        }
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
            let rare = self.rare.as_mut().and_then(|rare| rare.next(&mut self.chaos, &self.world));
            let rare = rare.map(|action| self.aim(action));
            self.act(rare)?;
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
