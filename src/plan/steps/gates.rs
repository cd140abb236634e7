//! What an in-cluster step waits for: its hold, the checks, a person, and the rest of its wave.

use super::is_finished;
use crate::api::spec::Resume;
use crate::api::status::WaitReason;
use crate::api::strategy::Workloads;
use crate::model::ledger::{Flight, Purpose, Step};
use crate::model::{Workload, WorkloadState};
use crate::plan::Planner;
use crate::plan::checks::Gate;
use crate::plan::member::has_steps;
use crate::plan::stage::shell_word;

impl Planner<'_> {
    /// Only a release's own steps have gates: any other sync goes to something that has passed them.
    pub(super) fn may_approve(&mut self, i: usize, flight: Flight, workload: &Workload) -> bool {
        let at = self.leg_of(i);
        let leg = &self.legs[at];
        let Some(settings) = &leg.stage.workloads else {
            return flight.purpose == Purpose::Rollback;
        };
        if flight.purpose != Purpose::Release {
            return true;
        }
        // An app that someone else synced was admitted without passing the stage's gates.
        if !self.is_approved(at) {
            self.wait_for_approval(at);
            return false;
        }
        // The window is asked last, since nothing wakes the planner when an open one closes.
        (workload.step == 0 || self.has_passed_step(i, flight, workload, settings))
            && (self.members[i].entry.attempt > 0 || self.window_is_open(i, flight.purpose, at))
    }

    fn has_passed_step(&mut self, i: usize, flight: Flight, workload: &Workload, settings: &Workloads) -> bool {
        let at = self.leg_of(i);
        let leg = &self.legs[at];
        let member = &self.members[i];
        let Workload { object, step, steps, .. } = workload;
        let held_until = workload.since + settings.step_hold;
        let has_held = self.out.reached(held_until);
        if !has_held {
            self.out.wait(WaitReason::Bake, Some(member.cluster_name()), Some(held_until), || {
                format!("{} holds {object} at step {step} of {steps}", member.title())
            });
        }
        let group = leg.group_at(member.site).map(std::slice::from_ref);
        if self.call_checks(at, group.unwrap_or_default(), held_until) == Gate::Closed || !has_held {
            return false;
        }
        if settings.resume == Resume::Manual && flight.approved_step < *step {
            let command =
                format!("echelon approve {} --cluster {}", self.name(), shell_word(self.members[i].cluster_name()));
            self.wait_in_flight(i, WaitReason::StepApproval, || {
                format!("has {object} waiting at step {step} of {steps}: {command}")
            });
            return false;
        }
        if settings.lockstep && !self.out.waves.contains_key(&(at, *step)) {
            self.out.waves.insert((at, *step), self.wave_has_reached(at, *step));
        }
        self.out.waves.get(&(at, *step)).is_none_or(|reached| *reached)
    }

    /// A peer may have left its wave later in this plan, and no other news need follow.
    pub(in crate::plan) fn look_at_waves_again(&mut self) {
        if self.out.waves.iter().any(|(&(at, step), reached)| !reached && self.wave_has_reached(at, step)) {
            self.out.plan_again();
        }
    }

    fn wave_has_reached(&self, at: usize, step: u16) -> bool {
        let is_there = |workload: &Workload| match workload.state {
            WorkloadState::Stale => false,
            WorkloadState::Waiting => workload.step >= step,
            _ => is_finished(workload) || workload.step > step,
        };
        let has_reached = |i: usize| {
            let member = &self.members[i];
            let peer = member
                .entry
                .flight
                .filter(|flight| flight.purpose == Purpose::Release && member.is_pending() && member.leg() == Some(at));
            // An app that queues behind another of its cluster cannot come before that one has finished.
            let Some(flight) =
                peer.filter(|flight| has_steps(member.app) && !(flight.step == Step::Queued && flight.held.is_some()))
            else {
                return true;
            };
            let reading = self.snapshot.readings.get(&member.app.name);
            let reading =
                reading.filter(|reading| reading.read_at >= member.operated_at() && reading.read_error.is_none());
            reading.is_some_and(|reading| {
                let mut stepped = reading.workloads.iter().filter(|workload| workload.object.kind.has_steps());
                stepped.all(|workload| self.has_applied(i, flight, workload) && is_there(workload))
            })
        };
        (0..self.members.len()).all(has_reached)
    }

    pub(in crate::plan) fn waits_for_approval(&self, i: usize, flight: Flight, workload: &Workload) -> bool {
        let waits = workload.state == WorkloadState::Waiting && workload.step > flight.approved_step;
        waits && flight.purpose == Purpose::Release && self.has_applied(i, flight, workload)
    }
}
