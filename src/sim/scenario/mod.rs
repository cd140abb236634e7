//! Scripted stories for tests. A failed one prints its timeline.

mod acts;
mod hydration;
mod questions;
mod setting;
mod several;

use chrono::TimeDelta;

pub use self::setting::spec;
pub use super::{
    Action, Analysis, Blueprint, Change, Fact, Flaw, Fleet, Hearing, Layout, Mishap, Reach, Shape, Timing, World,
};
use crate::api::status::{Phase, WaitReason};
use crate::api::value;
use crate::model::Time;

/// A Monday, 10:00 UTC.
const START: &str = "2027-01-04T10:00:00Z";

/// How long [`Scenario::until`] waits, and how far [`Scenario::settle`] looks ahead.
const PATIENCE: TimeDelta = TimeDelta::days(8);
const HORIZON: TimeDelta = TimeDelta::hours(1);
const MAX_STEPS: usize = 200_000;

pub fn span(text: &str) -> TimeDelta {
    value::duration(text).unwrap()
}

pub struct Scenario {
    pub world: World,
    /// The rollout that requests and questions are about.
    pub rollout: usize,
}

impl Scenario {
    /// A fleet on v1, whose first run has succeeded.
    pub fn new(fleet: Fleet, spec: &str) -> Self {
        let mut scenario = Self::unstarted(fleet, spec, Timing::default());
        scenario.until_phase(Phase::Healthy).run("1m");
        scenario
    }

    /// The controller has yet to see it.
    pub fn unstarted(fleet: Fleet, text: &str, timing: Timing) -> Self {
        let mut world = World::new(fleet, timing, START.parse().unwrap(), 0);
        let rollout = world.add_rollout("web", spec(text));
        Self { world, rollout }
    }

    pub fn run(&mut self, length: &str) -> &mut Self {
        let end = self.world.now() + span(length);
        self.advance(end, |_| false);
        self.world.agenda.now = end;
        self
    }

    /// Runs until nothing more is due, or else for an hour.
    pub fn settle(&mut self) -> &mut Self {
        self.advance(self.world.now() + HORIZON, |_| false);
        self
    }

    #[track_caller]
    pub fn until(&mut self, reached: impl Fn(&Self) -> bool) -> &mut Self {
        let met = self.advance(self.world.now() + PATIENCE, reached);
        assert!(met, "the condition was never met");
        self
    }

    #[track_caller]
    pub fn until_phase(&mut self, phase: Phase) -> &mut Self {
        self.until(|scenario| scenario.status().phase == phase)
    }

    #[track_caller]
    pub fn until_waiting(&mut self, reason: WaitReason) -> &mut Self {
        self.until(|scenario| scenario.waiting_on() == Some(reason))
    }

    #[track_caller]
    pub fn until_runs(&mut self, app: &str, version: &str) -> &mut Self {
        self.until(|scenario| scenario.runs(app) == version)
    }

    fn advance(&mut self, limit: Time, reached: impl Fn(&Self) -> bool) -> bool {
        for _ in 0..MAX_STEPS {
            if reached(self) {
                return true;
            }
            if !self.world.step(limit) {
                return false;
            }
        }
        panic!("the world never comes to rest");
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let story = self.world.story();
            let lines: Vec<_> = story.lines().collect();
            eprintln!("{}", lines[lines.len().saturating_sub(400)..].join("\n"));
        }
    }
}
