//! Another second story of a seed: commits go from one environment to the next, by `after` or on hydrated branches.

mod hydrator;
mod judge;
mod setting;
#[cfg(test)]
mod tests;

use chrono::TimeDelta;
use fastrand::Rng;
use serde_json::from_value;

use self::hydrator::Hydrator;
use self::judge::{Judge, version_of};
use self::setting::Setting;
use super::Failure;
use super::draw::{self, Draw};
use super::play::{self, Play};
use crate::api::request::Verb;
use crate::api::status::Phase;
use crate::model::Time;
use crate::sim::judge::{Ruling, ensure};
use crate::sim::{Action, Change, Flaw, Hearing, World};

pub fn is_drawn_for(seed: u64) -> bool {
    seed % 10 == 5
}

pub fn run(seed: u64) -> Result<(), Box<Failure>> {
    let mut trial = Trial::draw(seed, |_| {});
    let ruling = super::unless_it_panics(|| trial.play());
    ruling.map_err(|violation| Box::new(Failure { seed, violation, story: trial.story() }))
}

struct Trial {
    world: World,
    judge: Judge,
    hydrator: Hydrator,
    setting: Setting,
    random: Rng,
    /// Those of `main`, oldest first. The Nth has the version `vN+1`.
    commits: Vec<Change>,
}

impl Trial {
    fn draw(seed: u64, adjust: impl FnOnce(&mut Setting)) -> Self {
        let mut random = Rng::with_seed(!seed);
        let mut setting = Setting::draw(&mut random);
        adjust(&mut setting);
        let began = Time::UNIX_EPOCH + TimeDelta::days(21_000);
        let mut world = World::new(setting.fleet.clone(), draw::timing(&mut random), began, seed);
        if setting.is_hydrated {
            world.turn_on_the_hydrator();
        }
        for (name, spec) in &setting.rollouts {
            world.add_rollout(name, from_value(spec.clone()).unwrap_or_default());
        }
        let hydrator = Hydrator::new(&setting, random.fork());
        Self { world, judge: Judge::default(), hydrator, setting, random, commits: Vec::new() }
    }

    fn story(&self) -> String {
        let specs = self.setting.rollouts.iter().map(|(name, spec)| format!("{name}: {spec}\n"));
        let commits = self.commits.iter().map(|it| format!("{}: {:?} {:?}\n", it.version, it.apps, it.flaw));
        format!("{}{:?}\n{}", String::from_iter(specs.chain(commits)), self.world.agenda.timing, self.world.story())
    }

    fn play(&mut self) -> Ruling {
        self.wait(TimeDelta::minutes(1))?;
        self.storm()?;
        (self.world.watch_lag, self.world.mishaps) = Default::default();
        self.hydrator.is_reliable = true;
        self.come_to_rest()?;
        self.act((0..self.setting.rollouts.len()).map(Action::Resume))?;
        self.see_through(None)?;
        // A commit for the last environment alone starts no run in the others.
        self.see_through(self.setting.environments.last().map(|last| last.apps.clone()))?;
        self.stay_quiet()
    }

    fn storm(&mut self) -> Ruling {
        let has_bad_watches = self.random.one_in(4);
        self.release()?;
        for _ in 0..self.random.u32(3..14) {
            let longest = self.random.pick(&[300, 3_000, 30_000, 200_000, 600_000]);
            let pause = TimeDelta::milliseconds(self.random.i64(0..longest));
            self.wait(pause)?;
            let action = match self.random.u32(..11) {
                0..4 => self.release().map(|()| None)?,
                4..6 => Some(play::fault(&mut self.random, has_bad_watches)),
                6..8 => Some(self.request()),
                8 => Some(self.apply_again()),
                _ => play::answers(&self.world).pop(),
            };
            self.act(action)?;
        }
        self.wait(TimeDelta::minutes(2))
    }

    fn request(&mut self) -> Action {
        let verb = self.random.pick(&[Verb::Pause, Verb::Abort, Verb::Rollback, Verb::Retry, Verb::Expedite]);
        self.judge.allows_haste |= verb == Verb::Expedite;
        play::request(&self.world, self.random.usize(..self.setting.rollouts.len()), verb)
    }

    /// A new rollout takes a fleet that is Synced and Healthy as good, even in the middle of a bake.
    fn apply_again(&mut self) -> Action {
        self.judge.allows_haste = true;
        Action::RecreateRollout(self.random.usize(..self.setting.rollouts.len()), None)
    }

    /// A commit for every app, or for some. One in three is bad in some clusters.
    fn release(&mut self) -> Ruling {
        let (random, world) = (&mut self.random, &self.world);
        let apps = random.bool().then(|| world.app_ids.keys().filter(|_| random.bool()).cloned().collect());
        let flaw = random.one_in(3).then(|| random.pick(&[Flaw::Degraded, Flaw::DegradesLater, Flaw::NeverReady]));
        let flawed_in = Some(world.cluster_ids.keys().filter(|_| random.bool()).cloned().collect());
        let hearing = random.pick(&[Hearing::Webhook, Hearing::Timer]);
        self.push(Change { apps, flaw, flawed_in, hearing, ..self.next_change() })
    }

    fn next_change(&self) -> Change {
        Change::to(&format!("v{}", self.commits.len() + 2))
    }

    fn push(&mut self, change: Change) -> Ruling {
        self.commits.push(change.clone());
        self.hydrator.announce(&mut self.world, change.hearing);
        self.act((!self.setting.is_hydrated).then_some(Action::Commit(change)))
    }

    /// People push a good commit for these apps, or for all, and do whatever the statuses ask.
    fn see_through(&mut self, apps: Option<Vec<String>>) -> Ruling {
        self.push(Change { apps, ..self.next_change() })?;
        self.follow_the_statuses()?;
        let statuses = || self.world.hub.rollouts.iter().map(|rollout| &rollout.status);
        let told = Vec::from_iter(statuses().map(|status| status.message.as_str())).join("; and ");
        for (name, &app) in &self.world.app_ids {
            let version = version_of(name, &self.commits);
            ensure!(self.judge.is_ready_on(app, version), Converges, "{name} has not got {version}: {told}");
        }
        ensure!(statuses().all(|status| status.phase == Phase::Healthy), Converges, "all is out, and yet: {told}");
        Ok(())
    }
}

impl Play for Trial {
    fn world(&mut self) -> &mut World {
        &mut self.world
    }

    fn review(&mut self) -> Ruling {
        self.hydrator.go_on(&mut self.world, &self.commits);
        self.judge.review(&self.world, &self.setting, &self.commits)
    }
}
