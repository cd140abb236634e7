//! Keeping workloads still: claiming CloneSets before a sync, and suspending rollouts.

use chrono::TimeDelta;

use super::is_finished;
use crate::api::status::WaitReason;
use crate::model::ledger::{Flight, Purpose};
use crate::model::{Workload, WorkloadKind, WorkloadState, WorkloadVerb};
use crate::plan::Planner;

/// How long a failed cluster that does not answer keeps its slot while echelon tries to suspend it.
const PARKING_PATIENCE: TimeDelta = TimeDelta::seconds(60);

impl Planner<'_> {
    /// True if this flight takes the app's CloneSets through batches.
    pub(super) fn is_batched(&self, i: usize, flight: Flight) -> bool {
        let settings = self.stage_of(i).workloads.as_ref();
        flight.purpose == Purpose::Release && settings.is_some_and(|settings| !settings.clone_set_batches.is_empty())
    }

    pub(super) fn is_ours(&self, mark: &Option<String>) -> bool {
        mark.as_deref() == Some(&self.uid)
    }

    /// True once every CloneSet that the stage steps is held, so that the sync reaches none of its pods.
    pub(in crate::plan) fn claim_clone_sets(&mut self, i: usize, flight: Flight) -> bool {
        if !self.is_batched(i, flight) || !self.members[i].has_clone_set() {
            return true;
        }
        let Some(reading) = self.read_whole(i, flight.since) else {
            return false;
        };
        let mut ready = true;
        for workload in reading.workloads.iter().filter(|workload| workload.object.kind == WorkloadKind::CloneSet) {
            // One left part-way by an earlier run is claimed again, or the sync would skip its first batches.
            if !self.is_ours(&workload.claimed_by) || workload.step > 0 {
                ready = false;
                self.act_on(i, workload, WorkloadVerb::Claim);
                self.wait_in_flight(i, WaitReason::Step, || format!("waits until {} is claimed", workload.object));
            }
        }
        ready
    }

    /// True once the workload will not move by itself.
    pub(super) fn suspend(&mut self, i: usize, workload: &Workload) -> bool {
        // Nothing but echelon lowers a CloneSet's partition.
        let is_still = workload.object.kind == WorkloadKind::CloneSet
            || workload.suspended_by.is_some()
            || workload.state == WorkloadState::Held;
        if !is_still {
            self.act_on(i, workload, WorkloadVerb::Suspend);
        }
        is_still
    }

    /// Suspends a failed app's unfinished rollouts, whose timed steps would go on. True when that is over.
    pub(in crate::plan) fn park_steps(&mut self, i: usize, flight: Flight) -> bool {
        if !self.is_driven(i) || self.stall.is_some() || self.out.reached(flight.since + PARKING_PATIENCE) {
            return true;
        }
        let Some(reading) = self.read(i, flight.since, false).filter(|reading| reading.read_error.is_none()) else {
            return false;
        };
        let moving =
            reading.workloads.iter().filter(|workload| workload.object.kind.has_steps() && !is_finished(workload));
        moving.filter(|workload| !self.suspend(i, workload)).count() == 0
    }
}
