//! The invariants, checked after every step.
//!
//! What echelon stores is taken as its claim of why it acts: this sync is for that stage, that
//! one is a rollback. Each claim is then held against what the clusters ran and what people asked for.
//!
//! One allowance runs through all of them. No controller can act on a change that its watch has not
//! shown, so a label, a window or a spec binds once it is in the controller's cache.

mod gates;
mod memory;
mod order;
mod pace;
mod parts;
mod rest;
mod rollback;
mod steps;

use std::fmt;

use self::memory::Memory;
use super::agenda::AppId;
use super::shell::Controller;
use super::{Fact, World};
use crate::api::status::{Outcome, Run};
use crate::api::strategy::Strategy;
use crate::model::ledger::{Entry, Purpose};
use crate::model::{OperationId, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Invariant {
    Order,
    Budget,
    Drained,
    Once,
    Stops,
    NeverSilent,
    Quiet,
    Steps,
    Rollback,
    Gates,
    Converges,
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

pub type Ruling = Result<(), Violation>;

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
    read: usize,
}

/// What a ruling may look at.
struct Case<'a> {
    world: &'a World,
    /// The controller that acted, which may have died since.
    controller: &'a Controller,
    memory: &'a Memory,
    strategy: &'a Strategy,
    run: &'a Run,
}

impl Judge {
    /// Rules on everything that has happened since the last call.
    pub fn review(&mut self, world: &World) -> Ruling {
        for (_, fact) in &world.timeline[self.read..] {
            if let Fact::Status { status, .. } = fact {
                let before = self.memory.take_status(world, status);
                if let Some(case) = self.case(world) {
                    case.rule_on_status(before.run.as_ref())?;
                }
            } else if let Some(case) = self.case(world) {
                case.rule_on_effect(fact)?;
            }
            self.memory.note(world, fact);
        }
        self.read = world.timeline.len();
        Ok(())
    }

    fn case<'a>(&'a self, world: &'a World) -> Option<Case<'a>> {
        Some(Case {
            world,
            controller: world.controller.as_ref().or(world.deceased.as_ref())?,
            memory: &self.memory,
            strategy: self.memory.strategy.as_ref()?,
            run: self.memory.status.run.as_ref()?,
        })
    }
}

impl Case<'_> {
    fn rule_on_status(&self, before: Option<&Run>) -> Ruling {
        let same = before.filter(|before| before.number == self.run.number);
        if let (Some(before), None) = (before, same) {
            self.may_follow(before)?;
        }
        let succeeded = |run: &Run| run.outcome == Some(Outcome::Succeeded);
        if succeeded(self.run) && !same.is_some_and(succeeded) {
            self.has_cleared(&self.parts())?;
        }
        let returned = |run: &Run| run.rollback.as_ref().and_then(|rollback| rollback.ended_at);
        if returned(self.run).is_some() && returned(self.run) != same.and_then(returned) {
            self.has_rolled_back()?;
        }
        Ok(())
    }

    fn rule_on_effect(&self, fact: &Fact) -> Ruling {
        match fact {
            Fact::SyncRequested { app, id, target, replaces, .. } => {
                ensure!(!replaces, Once, "another operation of {} was replaced", self.name(*app));
                self.rule_on_sync(*app, id, target)
            }
            Fact::Driven { app, verb, manifest, .. } => self.rule_on_write(*app, verb, *manifest),
            _ => Ok(()),
        }
    }

    fn rule_on_sync(&self, app: AppId, id: &OperationId, target: &Target) -> Ruling {
        let flight = self.entry(app).and_then(|entry| entry.flight);
        let stored = flight.filter(|_| id.run == self.run.number);
        ensure!(stored.is_some(), Once, "no admission of {} is stored", self.name(app));
        let purpose = stored.map_or(Purpose::Release, |flight| flight.purpose);
        self.is_first_request(app, id, purpose)?;
        self.is_untouchable(app)?;
        self.pins_its_values(app, target)?;
        self.is_within_budget(app, purpose)?;
        self.has_open_gates(app, purpose)?;
        match purpose {
            Purpose::Release | Purpose::CatchUp => {
                self.has_not_stopped(app, purpose)?;
                self.is_in_order(app, target)
            }
            Purpose::Rollback => self.is_due_back(app, target),
            Purpose::Join | Purpose::Repair | Purpose::Earlier => self.brings_nothing_new(app, target, purpose),
        }
    }

    fn name(&self, app: AppId) -> &str {
        &self.world.apps[app].object.name
    }

    fn entry(&self, app: AppId) -> Option<&Entry> {
        self.memory.entry(self.name(app))
    }
}
