//! The virtual clock, what is due on it, and how long things take.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use chrono::TimeDelta;

use super::Action;
use super::argocd::Compared;
use super::cache::Notice;
use super::member::View;
use crate::model::Time;

/// Positions in the world's lists, which only grow.
pub type AppId = usize;
pub type ClusterId = usize;
pub type RolloutId = usize;

pub enum Due {
    Act(Box<Action>),
    /// Argo CD looks at Git, on its timer or for a webhook.
    Poll(AppId),
    Compared(AppId, Box<Compared>),
    /// Argo CD's watch of a member catches up.
    Watched(AppId, View),
    /// Argo CD works on an operation. A pass that is no longer the latest is dropped.
    Pass(AppId, u32),
    /// Likewise, on a dry run.
    DryRun(AppId, u32),
    /// The ApplicationSet controller wipes annotations that it does not know.
    Wipe(AppId),
    /// The pods of the plain Deployment at this position move on, unless it has changed since.
    Pods(AppId, usize, u32),
    /// The controllers of any other workload look at it.
    Controllers(AppId, usize),
    /// The pods that a workload gained by scaling are ready.
    Scaled(AppId),
    /// Reaches the controller, if it is still the process with this number.
    Controller(u32, Box<Notice>),
    Restart,
}

/// In milliseconds. Each use draws from its range.
#[derive(Clone, Debug)]
pub struct Timing {
    /// From a write to the controller's cache.
    pub watch: RangeInclusive<i64>,
    pub compare: RangeInclusive<i64>,
    /// Between the passes of an operation.
    pub pass: RangeInclusive<i64>,
    /// From a member to Argo CD's cache of it.
    pub member_watch: RangeInclusive<i64>,
    /// Until the pods of a workload, or of one of its steps, are ready.
    pub pods: RangeInclusive<i64>,
    /// A call to a member or to a check.
    pub call: RangeInclusive<i64>,
    /// How long the controller gathers changes while several clusters are in flight.
    pub gather: i64,
    /// How far Argo CD's clock is ahead of echelon's.
    pub skew: i64,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            watch: 5..=5,
            compare: 200..=200,
            pass: 500..=500,
            member_watch: 250..=250,
            pods: 10_000..=10_000,
            call: 50..=50,
            gather: 0,
            skew: 0,
        }
    }
}

pub struct Agenda {
    pub now: Time,
    pub timing: Timing,
    pub random: fastrand::Rng,
    queue: BTreeMap<(Time, u64), Due>,
    added: u64,
}

impl Agenda {
    pub fn new(now: Time, timing: Timing, seed: u64) -> Self {
        Self { now, timing, random: fastrand::Rng::with_seed(seed), queue: BTreeMap::new(), added: 0 }
    }

    /// Things due at the same time happen in the order in which they were added.
    pub fn at(&mut self, time: Time, due: Due) {
        self.added += 1;
        self.queue.insert((time.max(self.now), self.added), due);
    }

    pub fn after(&mut self, delay: TimeDelta, due: Due) {
        self.at(self.now + delay, due);
    }

    pub fn draw(&mut self, range: impl Fn(&Timing) -> &RangeInclusive<i64>) -> TimeDelta {
        TimeDelta::milliseconds(self.random.i64(range(&self.timing).clone()))
    }

    pub fn next(&self) -> Option<Time> {
        self.queue.first_key_value().map(|((time, _), _)| *time)
    }

    pub fn pop(&mut self) -> Option<Due> {
        let ((time, _), due) = self.queue.pop_first()?;
        self.now = time;
        Some(due)
    }

    /// What Argo CD would stamp: whole seconds, on its own clock.
    pub fn argo_seconds(&self) -> i64 {
        (self.now + TimeDelta::milliseconds(self.timing.skew)).timestamp()
    }
}
