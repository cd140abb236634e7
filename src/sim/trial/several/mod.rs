//! A seed's second story: several rollouts on the same clusters, with dependencies and shared budgets.

mod judge;
mod setting;
#[cfg(test)]
mod tests;

use chrono::TimeDelta;
use fastrand::Rng;
use serde_json::from_value;

use self::judge::Judge;
use self::setting::Setting;
use super::draw::{self, Draw, ENVIRONMENTS};
use super::play::{self, Play};
use super::{Failure, LONG_ENOUGH};
use crate::api::request::Verb;
use crate::api::status::Phase;
use crate::model::Time;
use crate::sim::judge::{Ruling, ensure};
use crate::sim::{Action, Change, Flaw, Hearing, World};

/// Longer than it takes every rollout to cross the fleet twice, one cluster at a time.
const FAIR_WITHIN: TimeDelta = TimeDelta::minutes(90);

/// The unit tests run the first 150 seeds unoptimised, and can afford only two of these.
pub fn is_drawn_for(seed: u64) -> bool {
    seed.is_multiple_of(10) && seed >= 130
}

pub fn run(seed: u64) -> Result<(), Box<Failure>> {
    let mut trial = Trial::draw(seed, |_| {});
    trial.install();
    let ruling = super::unless_it_panics(|| trial.play());
    ruling.map_err(|violation| Box::new(Failure { seed, violation, story: trial.story() }))
}

struct Trial {
    world: World,
    judge: Judge,
    setting: Setting,
    random: Rng,
    /// The number of the last commit.
    commits: u32,
}

impl Trial {
    fn draw(seed: u64, adjust: impl FnOnce(&mut Setting)) -> Self {
        let mut random = Rng::with_seed(!seed);
        let mut setting = Setting::draw(&mut random);
        adjust(&mut setting);
        let began = Time::UNIX_EPOCH + TimeDelta::days(21_000);
        let world = World::new(setting.fleet(), draw::timing(&mut random), began, seed);
        Self { world, judge: Judge::default(), setting, random, commits: 1 }
    }

    fn install(&mut self) {
        for add_on in &self.setting.add_ons {
            let id = self.world.add_rollout(add_on.name, from_value(add_on.written()).unwrap_or_default());
            self.world.act(Action::LabelRollout(id, add_on.labels()));
        }
        for budget in &self.setting.budgets {
            self.world.act(Action::SetBudget(budget.name.clone(), from_value(budget.written()).ok()));
        }
        self.judge.budgets.clone_from(&self.setting.budgets);
    }

    fn story(&self) -> String {
        let specs = self.setting.add_ons.iter().map(|it| format!("{}: {}\n", it.name, it.written()));
        let labels = Vec::from_iter(self.setting.clusters.iter().map(|cluster| (&cluster.name, &cluster.labels)));
        format!("{}{labels:?}\n{:?}\n{}", String::from_iter(specs), self.world.agenda.timing, self.world.story())
    }

    fn play(&mut self) -> Ruling {
        self.wait(TimeDelta::minutes(1))?;
        self.storm()?;
        self.mend()?;
        if self.random.one_in(3) {
            self.crowd()?;
        }
        self.stay_quiet()
    }

    fn storm(&mut self) -> Ruling {
        let has_bad_watches = self.random.one_in(4);
        self.judge.watch_lag = TimeDelta::seconds(if has_bad_watches { 40 } else { 0 });
        self.release()?;
        for _ in 0..self.random.u32(3..14) {
            let longest = self.random.pick(&[300, 3_000, 30_000, 30_000, 200_000]);
            let pause = TimeDelta::milliseconds(self.random.i64(0..longest));
            self.wait(pause)?;
            match self.random.u32(..10) {
                0..3 => self.release()?,
                3..6 => {
                    let fault = play::fault(&mut self.random, has_bad_watches);
                    self.act([fault])?;
                }
                _ => {
                    let deed = self.deed();
                    self.act(deed)?;
                }
            }
        }
        self.wait(TimeDelta::minutes(2))?;
        (self.world.watch_lag, self.world.mishaps) = Default::default();
        self.come_to_rest()
    }

    /// A commit for some of the add-ons. Sometimes the last of them hears of it long before the others.
    fn release(&mut self) -> Ruling {
        let changed = Vec::from_iter((0..self.setting.add_ons.len()).filter(|_| !self.random.one_in(3)));
        let mut change = self.change(&changed);
        if self.random.one_in(4) {
            let clusters = self.world.cluster_ids.keys().filter(|_| self.random.bool());
            (change.flaw, change.flawed_in) = (Some(Flaw::Degraded), Some(clusters.cloned().collect()));
            // Otherwise a dependent would never get as far as a flaw of its own.
            let flawed = self.random.choice(&changed).copied();
            change.apps = Some(self.apps_of(flawed.as_slice()));
        }
        change.hearing = self.random.pick(&[Hearing::Webhook, Hearing::Timer]);
        let told = changed.last().copied().filter(|_| self.random.bool());
        let told = self.apps_of(told.as_slice());
        self.act([Action::Commit(change)].into_iter().chain(told.into_iter().map(Action::Refresh)))
    }

    fn change(&mut self, add_ons: &[usize]) -> Change {
        self.commits += 1;
        Change { branch: None, apps: Some(self.apps_of(add_ons)), ..Change::to(&format!("v{}", self.commits)) }
    }

    fn apps_of(&self, add_ons: &[usize]) -> Vec<String> {
        let apps = self.world.apps.iter().map(|app| &app.object);
        apps.filter(|app| add_ons.contains(&self.setting.position_of(app))).map(|app| app.name.clone()).collect()
    }

    /// Something that a person does.
    fn deed(&mut self) -> Option<Action> {
        let rollout = self.random.usize(..self.setting.add_ons.len());
        Some(match self.random.u32(..12) {
            0..3 => {
                let env = self.random.pick(&ENVIRONMENTS);
                let cluster = draw::cluster(&mut self.random, env, self.world.members.len());
                let apps = self.setting.apps_on(&cluster);
                Action::AddCluster(Box::new(cluster), apps)
            }
            3 => Action::SetBudget(self.random.choice(&self.setting.budgets)?.name.clone(), None),
            4..9 => {
                let verb = self.random.pick(&[Verb::Pause, Verb::Pause, Verb::Abort, Verb::Rollback, Verb::Expedite]);
                play::request(&self.world, rollout, verb)
            }
            _ => play::answers(&self.world).into_iter().next()?,
        })
    }

    /// People push a good release of everything, and do whatever the statuses ask.
    fn mend(&mut self) -> Ruling {
        let all = Vec::from_iter(0..self.setting.add_ons.len());
        let good = self.change(&all);
        self.act(all.iter().copied().map(Action::Resume).chain([Action::Commit(good)]))?;
        self.follow_the_statuses()?;
        for rollout in all {
            let (name, status) = (self.setting.add_ons[rollout].name, &self.world.hub.rollouts[rollout].status);
            let is_out = self.has_reached(rollout, self.commits) && status.phase == Phase::Healthy;
            ensure!(is_out, Converges, "{name} has not released v{}: {}", self.commits, status.message);
        }
        Ok(())
    }

    /// One commit changes everything, and then all add-ons but one keep changing. That one must still get through.
    fn crowd(&mut self) -> Ruling {
        let all = Vec::from_iter(0..self.setting.add_ons.len());
        let quiet = self.random.pick(&all);
        // `Restart` starves a busy rollout's own last stage, and with it whatever depends on that.
        let can_be_busy = |at: &usize| *at != quiet && self.setting.add_ons[*at].spec["onNewRelease"] != "Restart";
        let busy = Vec::from_iter(all.iter().copied().filter(can_be_busy));
        let first = self.change(&all);
        let (wanted, deadline) = (self.commits, self.world.now() + FAIR_WITHIN);
        self.act([Action::Commit(first)])?;
        while !self.has_reached(quiet, wanted) {
            let (name, status) = (self.setting.add_ons[quiet].name, &self.world.hub.rollouts[quiet].status);
            ensure!(self.world.now() < deadline, Starvation, "{name} has not got v{wanted} out: {}", status.message);
            let gap = TimeDelta::seconds(self.random.i64(10..60));
            self.wait(gap)?;
            let next = self.change(&busy);
            self.act([Action::Commit(next)])?;
        }
        self.come_to_rest()
    }

    fn has_reached(&self, rollout: usize, version: u32) -> bool {
        self.judge.has_reached(&self.world, &self.setting, rollout, version)
    }
}

impl Play for Trial {
    fn world(&mut self) -> &mut World {
        &mut self.world
    }

    fn review(&mut self) -> Ruling {
        self.judge.review(&self.world, &self.setting)
    }

    fn come_to_rest(&mut self) -> Ruling {
        self.wait(LONG_ENOUGH * 2)?;
        self.judge.finds_no_deadlock(&self.world, &self.setting)
    }
}
