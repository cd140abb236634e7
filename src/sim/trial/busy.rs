//! A branch that is busier than its pipeline, and people who address any of the runs under way.

use chrono::TimeDelta;
use fastrand::Rng;
use serde_json::{Value, json};

use super::chaos::Chaos;
use super::draw::Draw;
use crate::api::request::{ONLY, Verb, split_run};
use crate::api::status::RolloutStatus;
use crate::sim::{Action, Change, World};

/// Keeps these draws apart from a seed's others.
const STREAM: u64 = 0x5eed_0fa1_1a9e_5000;

#[derive(Clone)]
pub struct Busy {
    pub random: Rng,
    /// Nothing goes wrong in this trial, but for the controller's crashes.
    pub is_calm: bool,
    /// The longest time between two commits, in milliseconds.
    gap: i64,
    /// What `onNewRelease` is whenever it is not `Pipeline`, if people edit it.
    other_mode: Option<Value>,
}

impl Busy {
    /// One trial in three. Some of them come to `Pipeline` only by an edit.
    pub fn draw(seed: u64, spec: &mut Value) -> Option<Self> {
        let mut random = Rng::with_seed(seed ^ STREAM);
        if !random.one_in(3) {
            return None;
        }
        let other_mode = random.one_in(4).then(|| spec["onNewRelease"].clone());
        if other_mode.is_none() || random.bool() {
            spec["onNewRelease"] = json!("Pipeline");
        }
        Some(Self { is_calm: random.one_in(8), gap: random.pick(&[15_000, 40_000, 90_000]), other_mode, random })
    }

    /// The time before each of the next few commits.
    pub fn gaps(&mut self, is_first: bool) -> Vec<TimeDelta> {
        let count = if is_first { self.random.u32(1..6) } else { self.random.u32(..3) };
        (0..count).map(|_| TimeDelta::milliseconds(self.random.i64(0..self.gap))).collect()
    }

    /// A good one. One in four leaves some apps alone.
    pub fn change(&mut self, chaos: &mut Chaos, world: &World) -> Change {
        let is_partial = self.random.one_in(4);
        let apps = is_partial.then(|| world.app_ids.keys().filter(|_| self.random.bool()).cloned().collect());
        Change { apps, ..chaos.good_change() }
    }

    /// An edit of `onNewRelease`, or a request that matters most while several runs are under way.
    pub fn meddle(&mut self, chaos: &mut Chaos, status: &RolloutStatus) -> Option<Action> {
        let is_pipeline = chaos.spec["onNewRelease"] == "Pipeline";
        let is_crowded = !status.earlier_runs.is_empty();
        if let Some(other) = self.other_mode.as_ref().filter(|_| (is_crowded || !is_pipeline) && self.random.one_in(3))
        {
            chaos.spec["onNewRelease"] = if is_pipeline { other.clone() } else { json!("Pipeline") };
            return chaos.edit();
        }
        let run = status.run.as_ref().filter(|_| is_crowded && self.random.one_in(12))?.number;
        let (verb, argument) = self.random.pick(&[
            (Verb::Pause, ""),
            (Verb::Abort, ""),
            (Verb::Rollback, ""),
            (Verb::Approve, "/stage 1"),
            (Verb::Promote, "/stage 1"),
        ]);
        Some(self.aim(Action::Request(0, verb, format!("{run}{argument}")), status))
    }

    /// Has a request name any run under way, or now and then one that has ended, and may confine a brake to it.
    pub fn aim(&mut self, action: Action, status: &RolloutStatus) -> Action {
        let Action::Request(rollout, verb, value) = &action else {
            return action;
        };
        let Some((named, argument)) = split_run(value) else {
            return action;
        };
        let ended = status.history.first().filter(|_| self.random.one_in(8));
        let runs = Vec::from_iter(status.earlier_runs.iter().map(|it| &it.run).chain(ended).map(|run| run.number));
        let run = self.random.choice([named].into_iter().chain(runs).collect::<Vec<_>>()).unwrap_or(named);
        let is_confined = matches!(verb, Verb::Pause | Verb::Abort | Verb::Rollback) && self.random.bool();
        let words = [&*run.to_string(), argument, if is_confined { ONLY } else { "" }];
        Action::Request(*rollout, *verb, Vec::from_iter(words.into_iter().filter(|it| !it.is_empty())).join("/"))
    }
}
