//! The invariants, checked after every step.
//!
//! The judge rules from what the clusters ran and what people asked for. It reads neither the roster nor
//! `status.packed`. What the public status says (this stage has passed, that cluster has failed) is a claim
//! to be checked, and for each sync the judge finds a ground of its own, or else a violation.
//!
//! Several runs may be under way. Each ruling is made for one of them, and knows of the others.
//!
//! No controller can act on a change that its watch has not shown, so a label, a window or a spec binds once it
//! is in the controller's cache.

mod allowance;
mod cause;
mod claims;
mod exposure;
mod flow;
mod gates;
mod grounds;
mod history;
mod lanes;
mod memory;
mod order;
mod pace;
mod parts;
mod proof;
mod rest;
mod rollback;
mod runs;
mod steps;
#[cfg(test)]
mod tests;
mod truth;
mod turns;
mod watch;

use std::fmt;

use self::allowance::Allowance;
pub use self::allowance::Tally;
pub use self::flow::{Commit, Lengths, Traffic};
use self::grounds::Ground;
use self::lanes::Lane;
use self::memory::{AppMemory, Memory};
use self::runs::RunMemory;
use super::agenda::AppId;
use super::shell::Controller;
use super::{Action, Fact, World};
use crate::api::status::{Run, StageStatus};
use crate::api::strategy::Strategy;
use crate::model::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Invariant {
    Order,
    Proof,
    Cause,
    Budget,
    Drained,
    Once,
    Stops,
    NeverSilent,
    Quiet,
    Steps,
    Exposure,
    WayBack,
    Rollback,
    Gates,
    Truth,
    Converges,
    Forward,
    Flow,
    Dependency,
    SharedBudget,
    Deadlock,
    Starvation,
    Promotion,
}

#[derive(Debug)]
pub struct Violation {
    pub invariant: Invariant,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.invariant, self.detail)
    }
}

pub type Ruling<T = ()> = Result<T, Violation>;

macro_rules! ensure {
    ($holds:expr, $invariant:ident, $($detail:tt)+) => {
        if !$holds {
            return Err($crate::sim::judge::Violation {
                invariant: $crate::sim::judge::Invariant::$invariant,
                detail: format!($($detail)+),
            });
        }
    };
}
pub(super) use ensure;

/// Follows the world's first rollout.
#[derive(Default)]
pub struct Judge {
    memory: Memory,
    pub tally: Tally,
    read: usize,
}

/// What a ruling may look at.
#[derive(Clone, Copy)]
struct Case<'a> {
    world: &'a World,
    controller: &'a Controller,
    memory: &'a Memory,
    strategy: &'a Strategy,
    run: &'a Run,
    stages: &'a [StageStatus],
    /// Its position among the runs that the judge remembers.
    position: usize,
    /// What the judge remembers of that run.
    this: &'a RunMemory,
    tally: &'a Tally,
    now: Time,
}

impl Judge {
    /// Rules on everything that has happened since the last call.
    pub fn review(&mut self, world: &World) -> Ruling {
        let facts = &world.timeline[std::mem::replace(&mut self.read, world.timeline.len())..];
        self.memory.apps.resize_with(world.apps.len(), Default::default);
        self.memory.follow_rollout(world);
        let mut is_restored = false;
        for (_, fact) in facts {
            match fact {
                Fact::Acted(action) => is_restored = matches!(**action, Action::Restore(_)),
                Fact::Status { .. } if is_restored => self.memory.restored = Some(world.hub.rollouts[0].status_version),
                Fact::Status { status, .. } => self.review_status(world, status)?,
                _ => self.review_effect(world, fact)?,
            }
            self.memory.note(world, fact);
        }
        self.memory.look(world);
        Ok(())
    }

    fn review_effect(&mut self, world: &World, fact: &Fact) -> Ruling {
        let Some(case) = self.case(world) else {
            let is_sync = matches!(fact, Fact::SyncRequested { .. });
            ensure!(!is_sync, Once, "an app is synced while no run is stored");
            return Ok(());
        };
        match fact {
            Fact::SyncRequested { app, id, target, replaces, .. } => {
                ensure!(!replaces, Once, "another operation of {} was replaced", case.name(*app));
                let lane = self.memory.lanes().into_iter().find(|lane| lane.run.number == id.run);
                let sync = lane.map_or(case, |lane| case.of_lane(lane)).rule_on_sync(*app, id, target)?;
                if !matches!(sync.ground, Ground::Join | Ground::Repair) {
                    self.memory.overtake(*app, sync.run, sync.at);
                }
                self.memory.apps[*app].syncs.push(sync);
            }
            Fact::Driven { app, workload, verb, manifest, evidence } => {
                let case = self.memory.lane_of_write(*app, *manifest).map_or(case, |lane| case.of_lane(lane));
                case.rule_on_write(*app, *workload, verb, *manifest)?;
                evidence.iter().try_for_each(|evidence| case.rule_on_exposure(*app, *workload, verb, evidence))?;
            }
            Fact::DryRunRequested { app, target, replaces } => {
                ensure!(!replaces, Once, "a dry run replaced another operation of {}", case.name(*app));
                case.rule_on_dry_run(*app, target)?;
            }
            Fact::Emptied { app } => {
                ensure!(case.strategy.allow_empty, Gates, "a sync has left {} without resources", case.name(*app))
            }
            Fact::Refreshed { app } => case.is_touchable(*app)?,
            _ => return Ok(()),
        }
        self.tally.count_ruling();
        Ok(())
    }

    /// That of the latest run.
    fn case<'a>(&'a self, world: &'a World) -> Option<Case<'a>> {
        let status = &self.memory.status;
        self.case_of(world, Lane { position: self.memory.latest()?, run: status.run.as_ref()?, stages: &status.stages })
    }

    fn case_of<'a>(&'a self, world: &'a World, Lane { position, run, stages }: Lane<'a>) -> Option<Case<'a>> {
        Some(Case {
            world,
            controller: watch::actor(world)?,
            memory: &self.memory,
            strategy: self.memory.strategy.as_ref()?,
            run,
            stages,
            position,
            this: &self.memory.runs[position],
            tally: &self.tally,
            now: world.now(),
        })
    }
}

impl<'a> Case<'a> {
    fn name(&self, app: AppId) -> &'a str {
        &self.world.apps[app].object.name
    }

    fn of(&self, app: AppId) -> &'a AppMemory {
        &self.memory.apps[app]
    }

    /// Counts the allowance if it applies. To be asked last, once the ruling would otherwise go against echelon.
    fn allow(&self, allowance: Allowance, applies: bool) -> bool {
        if applies {
            self.tally.count(allowance);
        }
        applies
    }
}
