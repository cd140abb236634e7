//! What the trials with several rollouts share: the passing of time, the controller's faults, and people's answers.

use chrono::TimeDelta;
use fastrand::Rng;

use super::{LONG_ENOUGH, MAX_REQUESTS};
use crate::api::request::Verb;
use crate::api::status::{Phase, WaitReason};
use crate::sim::judge::{Ruling, ensure};
use crate::sim::{Action, Mishap, World};

const MAX_STEPS: u32 = 1_000_000;

pub trait Play {
    fn world(&mut self) -> &mut World;

    /// Rules on what has happened since the last call.
    fn review(&mut self) -> Ruling;

    fn act(&mut self, actions: impl IntoIterator<Item = Action>) -> Ruling {
        actions.into_iter().for_each(|action| self.world().act(action));
        self.review()
    }

    fn wait(&mut self, length: TimeDelta) -> Ruling {
        let (end, mut steps) = (self.world().now() + length, 0);
        while self.world().step(end) {
            self.review()?;
            steps += 1;
            ensure!(steps < MAX_STEPS, Quiet, "the controller never comes to rest");
        }
        self.world().agenda.now = end;
        Ok(())
    }

    fn come_to_rest(&mut self) -> Ruling {
        self.wait(LONG_ENOUGH * 2)
    }

    /// People do whatever the statuses ask, until they ask no more.
    fn follow_the_statuses(&mut self) -> Ruling {
        for _ in 0..MAX_REQUESTS {
            self.come_to_rest()?;
            let answers = answers(self.world());
            if answers.is_empty() {
                break;
            }
            self.act(answers)?;
        }
        Ok(())
    }

    fn stay_quiet(&mut self) -> Ruling {
        let before = self.world().writes;
        self.act([Action::Crash(TimeDelta::seconds(5))])?;
        self.wait(TimeDelta::days(1))?;
        let writes = self.world().writes - before;
        ensure!(writes == 0, Quiet, "{writes} writes with nothing to do");
        Ok(())
    }
}

pub fn fault(random: &mut Rng, has_bad_watches: bool) -> Action {
    let (nth, length) = (random.u64(1..8), TimeDelta::milliseconds(random.i64(0..30_000)));
    match random.u32(..if has_bad_watches { 7 } else { 5 }) {
        0 => Action::Crash(length),
        1 | 2 => Action::Mishap(nth, Mishap::Crash(length)),
        3 => Action::Mishap(nth, Mishap::Refused),
        4 => Action::Mishap(nth, Mishap::ReplyLost),
        5 => Action::WatchLag(length / 3),
        _ => Action::CutWatch(length),
    }
}

/// For the rollout's latest run.
pub fn request(world: &World, rollout: usize, verb: Verb) -> Action {
    let run = world.hub.rollouts[rollout].status.run.as_ref().map_or(0, |run| run.number);
    Action::Request(rollout, verb, run.to_string())
}

/// What each rollout's own status asks of a person.
pub fn answers(world: &World) -> Vec<Action> {
    let answer = |rollout: usize| {
        let status = &world.hub.rollouts[rollout].status;
        let is_paused = status.lanes().any(|it| it.waiting_on.is_some_and(|it| it.reason == WaitReason::Resume));
        let wants_a_retry = matches!(status.phase, Phase::Failed | Phase::RolledBack)
            || status.attention.iter().any(|it| it.message.starts_with("echelon retry"));
        let resume = (is_paused || status.phase == Phase::Paused).then_some(Action::Resume(rollout));
        resume.or_else(|| wants_a_retry.then(|| request(world, rollout, Verb::Retry)))
    };
    (0..world.hub.rollouts.len()).filter_map(answer).collect()
}
