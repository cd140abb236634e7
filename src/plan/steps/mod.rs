//! In-cluster rollouts: approving their steps, holding them, and telling when they are done.

mod gates;
mod holding;
mod reading;

use crate::api::status::WaitReason;
use crate::model::ledger::{Flight, Purpose, Step};
use crate::model::{SyncStatus, Time, Workload, WorkloadKind, WorkloadState, WorkloadVerb};

use super::Planner;
use super::member::has_steps;
use super::output::aside;

/// From best to worst: an app is as far as its slowest workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Steps {
    /// It has no workload that echelon steps, so Argo CD's health decides alone.
    NotDriven,
    Done {
        misread: bool,
        since: Time,
    },
    /// Its run has ended, and it will move no further.
    Parked,
    /// It waits for a person, its checks or its peers.
    Held,
    Moving,
    Failed,
}

impl Steps {
    fn done(workload: &Workload) -> Self {
        Self::Done { misread: workload.misread_by_argo, since: workload.since }
    }

    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Done { misread, since }, Self::Done { misread: also, since: later }) => {
                Self::Done { misread: misread || also, since: since.max(later) }
            }
            _ => self.max(other),
        }
    }
}

impl Planner<'_> {
    fn is_driven(&self, i: usize) -> bool {
        let member = &self.members[i];
        has_steps(member.app) && (self.stage_of(i).workloads.is_some() || member.entry.marked)
    }

    pub(super) fn drive_steps(&mut self, i: usize, flight: Flight) -> Steps {
        if !self.is_driven(i) {
            return Steps::NotDriven;
        }
        let member = &self.members[i];
        let Some(reading) = self.read_whole(i, member.operated_at()) else {
            return Steps::Moving;
        };

        let mut steps = Steps::NotDriven;
        for workload in reading.workloads.iter().filter(|workload| workload.object.kind.has_steps()) {
            self.list_workload(i, flight, workload);
            steps = steps.and(self.drive(i, flight, workload));
        }
        let is_over = flight.step == Step::Settling && matches!(steps, Steps::Done { .. } | Steps::NotDriven);
        let has_mark = |workload: &Workload| self.is_ours(&workload.claimed_by) || self.is_ours(&workload.suspended_by);
        // A rebuilt roster may not know of a mark.
        self.members[i].entry.marked =
            reading.workloads.iter().any(has_mark) || (self.members[i].entry.marked && !is_over);
        // Where Argo CD's health is set aside, the plain workloads must answer for themselves.
        let lagging = reading.workloads.iter().find(|workload| !is_finished(workload));
        match (steps, lagging) {
            (Steps::Done { misread: true, .. }, Some(workload)) => self.wait_for_workload(i, workload),
            _ => steps,
        }
    }

    /// The order of the returns is the order of priority: nothing moves while something says stop.
    fn drive(&mut self, i: usize, flight: Flight, workload: &Workload) -> Steps {
        let carries_release = matches!(flight.purpose, Purpose::Release | Purpose::CatchUp);
        let is_wanted = self.is_wanted(flight.purpose);
        let stopped = if is_wanted { Steps::Held } else { Steps::Parked };
        let finished = is_finished(workload);
        if self.members[i].is_drained(self.stage_of(i)) || (self.stall.is_some() && !self.may_act(flight.purpose)) {
            if finished {
                return Steps::done(workload);
            }
            self.wait_in_flight(i, WaitReason::Drained, || {
                format!("is drained, so {} is left at step {}", workload.object, workload.step)
            });
            return stopped;
        }
        let must_hold = (self.paused && flight.purpose != Purpose::Rollback) || (carries_release && self.is_halted());
        // One that looks finished while the sync still runs may be about to get its new template.
        if must_hold && !(finished && flight.step == Step::Settling) {
            return if self.suspend(i, workload) || is_wanted { stopped } else { Steps::Moving };
        }
        if !self.has_applied(i, flight, workload) {
            if flight.step == Step::Settling && !self.members[i].app.is_busy() {
                self.wait_in_flight(i, WaitReason::OtherOperation, || {
                    format!("was synced by someone else since, so no step of {} is approved", workload.object)
                });
            }
            return Steps::Moving;
        }
        let may_move = is_wanted && self.may_act(flight.purpose);
        if !finished && !may_move {
            return stopped;
        }
        self.step(i, flight, workload)
    }

    fn has_applied(&self, i: usize, flight: Flight, workload: &Workload) -> bool {
        let destination = self.destination(i, flight.purpose);
        self.members[i].has_applied(flight, &self.operation_id(i), destination.as_ref(), &workload.template_holder)
    }

    fn step(&mut self, i: usize, flight: Flight, workload: &Workload) -> Steps {
        let stage = self.stage_of(i);
        let batched = self.is_batched(i, flight);
        if workload.state == WorkloadState::Stale {
            return self.wait_for_workload(i, workload);
        }
        if self.is_ours(&workload.claimed_by) && (!batched || workload.state == WorkloadState::Done) {
            self.act_on(i, workload, WorkloadVerb::Release);
            return self.wait_for_workload(i, workload);
        }
        if self.is_ours(&workload.suspended_by) {
            self.act_on(i, workload, WorkloadVerb::Resume);
            return self.wait_for_workload(i, workload);
        }
        let done = Steps::done(workload);
        match workload.state {
            WorkloadState::Done => done,
            WorkloadState::RolledBack if flight.purpose == Purpose::Rollback => done,
            // An abort leaves the release in the spec. Kruise is rolled back by the template, which Argo CD would see.
            WorkloadState::RolledBack if workload.object.kind == WorkloadKind::ArgoRollout => Steps::Failed,
            WorkloadState::RolledBack if self.members[i].status == SyncStatus::Synced => done,
            WorkloadState::Failed
                if self.out.reached(workload.since.max(self.members[i].operated_at()) + stage.max_degraded) =>
            {
                Steps::Failed
            }
            WorkloadState::Held | WorkloadState::NeedsPerson => {
                self.wait_in_flight(i, WaitReason::StepApproval, || {
                    format!(
                        "waits for a person to resume {} in the cluster{}",
                        workload.object,
                        aside(&workload.message)
                    )
                });
                Steps::Held
            }
            WorkloadState::Waiting if !self.may_approve(i, flight, workload) => Steps::Held,
            WorkloadState::Waiting => {
                self.act_on(i, workload, WorkloadVerb::Approve { step: workload.step });
                self.wait_for_workload(i, workload)
            }
            _ => self.wait_for_workload(i, workload),
        }
    }

    fn wait_for_workload(&mut self, i: usize, workload: &Workload) -> Steps {
        let Workload { object, step, steps, .. } = workload;
        self.wait_in_flight(i, WaitReason::Step, || {
            format!("has {object} at step {step} of {steps}{}", aside(&workload.message))
        });
        Steps::Moving
    }
}

pub fn is_finished(workload: &Workload) -> bool {
    matches!(workload.state, WorkloadState::Done | WorkloadState::RolledBack)
}
