//! In-cluster rollouts: approving their steps, holding them, and telling when they are done.

use chrono::TimeDelta;

use crate::api::spec::Resume;
use crate::api::status::{Concern, WaitReason, WorkloadStatus};
use crate::model::ledger::{Flight, Purpose, Step};
use crate::model::{
    Effect, Observe, Reading, SyncStatus, Time, Workload, WorkloadAction, WorkloadKind,
    WorkloadState, WorkloadVerb,
};

use super::Planner;
use super::checks::Gate;
use super::fleet::has_steps;
use super::judge::aside;
use super::stage::shell_word;

/// How long a failed cluster that does not answer keeps its slot while echelon tries to suspend it.
const PARKING_PATIENCE: TimeDelta = TimeDelta::seconds(60);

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

impl<'a> Planner<'a> {
    fn is_driven(&self, i: usize) -> bool {
        let member = &self.members[i];
        has_steps(member.app) && (self.stage_of(i).workloads.is_some() || member.entry.marked)
    }

    /// Keeps the app's cluster observed, and returns its reading if that is fresh enough.
    pub(super) fn read(
        &mut self,
        i: usize,
        fresh_after: Time,
        revisions: bool,
    ) -> Option<&'a Reading> {
        let app = &self.members[i].app.name;
        let batches = self
            .stage_of(i)
            .workloads
            .as_ref()
            .map(|workloads| workloads.clone_set_batches.clone());
        let new = || Observe {
            app: app.clone(),
            fresh_after,
            batches: batches.unwrap_or_default(),
            revisions,
        };
        let observe = self.out.observe.entry(app.clone()).or_insert_with(new);
        observe.fresh_after = observe.fresh_after.max(fresh_after);
        observe.revisions |= revisions;
        self.snapshot
            .readings
            .get(app)
            .filter(|reading| reading.read_at >= fresh_after)
    }

    /// As [`Self::read`], for a flight that cannot go on without the whole of it.
    fn read_whole(&mut self, i: usize, fresh_after: Time) -> Option<&'a Reading> {
        let reading = self.read(i, fresh_after, false);
        let trouble = reading
            .and_then(|reading| reading.read_error.as_ref().or(reading.write_error.as_ref()));
        for note in trouble
            .into_iter()
            .chain(reading.iter().flat_map(|reading| &reading.notes))
        {
            self.out
                .note(Concern::Member, Some(&self.members[i]), || note.clone());
        }
        match (trouble, reading) {
            (Some(trouble), _) => self.wait_in_flight(i, WaitReason::Member, || {
                format!("cannot be stepped: {trouble}")
            }),
            (_, None) => self.wait_in_flight(i, WaitReason::Step, || {
                "waits for its cluster to answer".to_owned()
            }),
            _ => {}
        }
        reading.filter(|reading| reading.read_error.is_none())
    }

    pub(super) fn act_on(&mut self, i: usize, workload: &Workload, verb: WorkloadVerb) {
        let member = &mut self.members[i];
        member.entry.marked |= matches!(verb, WorkloadVerb::Suspend | WorkloadVerb::Claim);
        // Whatever allowed this write (an approval, a mark to clean up later) must outlive a crash.
        self.out.store_first = true;
        let (app, object, template) = (
            member.app.name.clone(),
            workload.object.clone(),
            workload.template.clone(),
        );
        self.out.effects.push(Effect::Workload(WorkloadAction {
            app,
            object,
            template,
            verb,
        }));
    }

    fn is_ours(&self, mark: &Option<String>) -> bool {
        mark.as_deref() == Some(&self.uid)
    }

    /// True once every CloneSet that the stage steps is held, so that the sync reaches none of its pods.
    pub(super) fn claim_clone_sets(&mut self, i: usize, flight: Flight) -> bool {
        let batched = self
            .stage_of(i)
            .workloads
            .as_ref()
            .is_some_and(|workloads| !workloads.clone_set_batches.is_empty());
        if flight.purpose != Purpose::Release || !batched || !self.members[i].has_clone_set() {
            return true;
        }
        let Some(reading) = self.read_whole(i, flight.since) else {
            return false;
        };
        let mut ready = true;
        for workload in reading
            .workloads
            .iter()
            .filter(|workload| workload.object.kind == WorkloadKind::CloneSet)
        {
            // One left part-way by an earlier run is claimed again, or the sync would skip its first batches.
            if !self.is_ours(&workload.claimed_by)
                || (workload.step > 0 && workload.state != WorkloadState::Stale)
            {
                ready = false;
                self.act_on(i, workload, WorkloadVerb::Claim);
                self.wait_in_flight(i, WaitReason::Step, || {
                    format!("waits until {} is claimed", workload.object)
                });
            }
        }
        ready
    }

    pub(super) fn drive_steps(&mut self, i: usize, flight: Flight) -> Steps {
        if !self.is_driven(i) {
            return Steps::NotDriven;
        }
        let member = &self.members[i];
        let is_live = self.is_active() || !matches!(flight.purpose, Purpose::Release);
        let must_hold = flight.purpose != Purpose::Rollback && self.paused
            || (flight.purpose == Purpose::Release && self.is_halted());
        let untouchable = member.is_drained(self.stage_of(i)) || self.stall.is_some();
        let Some(reading) = self.read_whole(i, member.app.seen.operation_since) else {
            return Steps::Moving;
        };

        let mut steps = Steps::NotDriven;
        for workload in reading
            .workloads
            .iter()
            .filter(|workload| workload.object.kind.has_steps())
        {
            self.list_workload(i, flight, workload);
            let own = match () {
                () if untouchable && !is_finished(workload) => {
                    self.wait_in_flight(i, WaitReason::Drained, || {
                        format!(
                            "is drained, so {} is left at step {}",
                            workload.object, workload.step
                        )
                    });
                    if is_live { Steps::Held } else { Steps::Parked }
                }
                () if untouchable => Steps::Done {
                    misread: workload.misread_by_argo,
                    since: workload.since,
                },
                () if must_hold && !(flight.step == Step::Settling && is_finished(workload)) => {
                    match self.suspend(i, workload) {
                        _ if is_live => Steps::Held,
                        true => Steps::Parked,
                        false => Steps::Moving,
                    }
                }
                () if !self.has_applied(i, flight, workload) => Steps::Moving,
                () if !is_live && !is_finished(workload) => Steps::Parked,
                () if !self.may_act(flight.purpose) && !is_finished(workload) => Steps::Held,
                () => self.step(i, flight, workload),
            };
            steps = match (steps, own) {
                (
                    Steps::Done { misread, since },
                    Steps::Done {
                        misread: also,
                        since: later,
                    },
                ) => Steps::Done {
                    misread: misread || also,
                    since: since.max(later),
                },
                _ => steps.max(own),
            };
        }
        if flight.step == Step::Settling && matches!(steps, Steps::Done { .. } | Steps::NotDriven) {
            self.members[i].entry.marked = reading.workloads.iter().any(|workload| {
                self.is_ours(&workload.claimed_by) || self.is_ours(&workload.suspended_by)
            });
        }
        // Where Argo CD's health is set aside, the plain workloads must answer for themselves.
        let lagging = reading
            .workloads
            .iter()
            .find(|workload| !is_finished(workload));
        match (steps, lagging) {
            (Steps::Done { misread: true, .. }, Some(workload)) => {
                self.wait_for_workload(i, workload)
            }
            _ => steps,
        }
    }

    /// Until the sync has applied its template, whatever a workload waits at is an earlier release's step.
    fn has_applied(&self, i: usize, flight: Flight, workload: &Workload) -> bool {
        let operation = self.members[i]
            .app
            .operation
            .as_ref()
            .filter(|operation| operation.id == Some(self.operation_id(i)));
        let applied = operation.is_some_and(|operation| {
            operation
                .applied
                .iter()
                .any(|applied| applied.object == workload.template_holder)
        });
        applied
            || (flight.step == Step::Settling
                && self.members[i].overwritten_with().is_none()
                && !self.members[i].app.is_busy())
    }

    fn step(&mut self, i: usize, flight: Flight, workload: &Workload) -> Steps {
        let stage = self.stage_of(i);
        let batched = flight.purpose == Purpose::Release
            && stage
                .workloads
                .as_ref()
                .is_some_and(|workloads| !workloads.clone_set_batches.is_empty());
        if workload.state == WorkloadState::Stale {
            return self.wait_for_workload(i, workload);
        }
        if self.is_ours(&workload.claimed_by) && (!batched || workload.state == WorkloadState::Done)
        {
            self.act_on(i, workload, WorkloadVerb::Release);
            return self.wait_for_workload(i, workload);
        }
        if self.is_ours(&workload.suspended_by) {
            self.act_on(i, workload, WorkloadVerb::Resume);
            return self.wait_for_workload(i, workload);
        }
        let done = Steps::Done {
            misread: workload.misread_by_argo,
            since: workload.since,
        };
        match workload.state {
            WorkloadState::Done => done,
            WorkloadState::RolledBack if flight.purpose == Purpose::Rollback => done,
            // An abort leaves the release in the spec. Kruise is rolled back by the template, which Argo CD would see.
            WorkloadState::RolledBack if workload.object.kind == WorkloadKind::ArgoRollout => {
                Steps::Failed
            }
            WorkloadState::RolledBack if self.members[i].status == SyncStatus::Synced => done,
            WorkloadState::Failed
                if self.out.reached(
                    workload.since.max(self.members[i].app.seen.operation_since)
                        + stage.max_degraded,
                ) =>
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
                self.act_on(
                    i,
                    workload,
                    WorkloadVerb::Approve {
                        step: workload.step,
                    },
                );
                self.wait_for_workload(i, workload)
            }
            _ => self.wait_for_workload(i, workload),
        }
    }

    fn wait_for_workload(&mut self, i: usize, workload: &Workload) -> Steps {
        let Workload {
            object,
            step,
            steps,
            ..
        } = workload;
        self.wait_in_flight(i, WaitReason::Step, || {
            format!(
                "has {object} at step {step} of {steps}{}",
                aside(&workload.message)
            )
        });
        Steps::Moving
    }

    /// Only a release's own steps have gates: any other sync goes to something that has passed them.
    fn may_approve(&mut self, i: usize, flight: Flight, workload: &Workload) -> bool {
        let at = self.leg_of(i);
        let leg = &self.legs[at];
        let Some(settings) = &leg.stage.workloads else {
            return flight.purpose == Purpose::Rollback;
        };
        if flight.purpose != Purpose::Release || workload.step == 0 {
            return true;
        }
        let (
            member,
            Workload {
                object,
                step,
                steps,
                ..
            },
        ) = (&self.members[i], workload);
        let held_until = workload.since + settings.step_hold;
        let has_held = self.out.reached(held_until);
        if !has_held {
            self.out.wait(
                WaitReason::Bake,
                Some(member.cluster_name()),
                Some(held_until),
                || {
                    format!(
                        "{} holds {object} at step {step} of {steps}",
                        member.title()
                    )
                },
            );
        }
        let group = leg
            .groups
            .iter()
            .find(|group| group.site == member.site)
            .map(std::slice::from_ref);
        if self.call_checks(at, group.unwrap_or_default(), held_until) == Gate::Closed || !has_held
        {
            return false;
        }
        if settings.resume == Resume::Manual && flight.approved_step < *step {
            let command = format!(
                "echelon approve {} --cluster {}",
                self.name(),
                shell_word(self.members[i].cluster_name())
            );
            self.wait_in_flight(i, WaitReason::StepApproval, || {
                format!("has {object} waiting at step {step} of {steps}: {command}")
            });
            return false;
        }
        !settings.lockstep || self.wave_has_reached(at, *step)
    }

    fn wave_has_reached(&mut self, at: usize, step: u16) -> bool {
        let is_there = |workload: &Workload| match workload.state {
            WorkloadState::Stale => false,
            WorkloadState::Waiting => workload.step >= step,
            _ => is_finished(workload) || workload.step > step,
        };
        let has_reached = |i: usize| {
            let member = &self.members[i];
            let peer = member.entry.flight.filter(|flight| {
                flight.purpose == Purpose::Release
                    && member.is_pending()
                    && member.leg() == Some(at)
            });
            // An app that queues behind another of its cluster cannot come before that one has finished.
            let Some(flight) = peer.filter(|flight| {
                has_steps(member.app) && !(flight.step == Step::Queued && flight.held.is_some())
            }) else {
                return true;
            };
            let reading = self.snapshot.readings.get(&member.app.name);
            let reading = reading.filter(|reading| {
                reading.read_at >= member.app.seen.operation_since && reading.read_error.is_none()
            });
            reading.is_some_and(|reading| {
                let mut stepped = reading
                    .workloads
                    .iter()
                    .filter(|workload| workload.object.kind.has_steps());
                stepped.all(|workload| self.has_applied(i, flight, workload) && is_there(workload))
            })
        };
        if let Some(known) = self.out.waves.get(&(at, step)) {
            return *known;
        }
        let reached = (0..self.members.len()).all(has_reached);
        self.out.waves.insert((at, step), reached);
        reached
    }

    /// True once the workload will not move by itself.
    fn suspend(&mut self, i: usize, workload: &Workload) -> bool {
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
    pub(super) fn park_steps(&mut self, i: usize, flight: Flight) -> bool {
        if !self.is_driven(i)
            || self.stall.is_some()
            || self.out.reached(flight.since + PARKING_PATIENCE)
        {
            return true;
        }
        let Some(reading) = self
            .read(i, flight.since, false)
            .filter(|reading| reading.read_error.is_none())
        else {
            return false;
        };
        let moving = reading
            .workloads
            .iter()
            .filter(|workload| workload.object.kind.has_steps() && !is_finished(workload));
        moving.filter(|workload| !self.suspend(i, workload)).count() == 0
    }

    fn list_workload(&mut self, i: usize, flight: Flight, workload: &Workload) {
        let manual = self
            .stage_of(i)
            .workloads
            .as_ref()
            .is_some_and(|settings| settings.resume == Resume::Manual);
        self.out.workloads.push(WorkloadStatus {
            cluster: self.members[i].cluster_name().to_owned(),
            object: workload.object.to_string(),
            state: format!("{:?}", workload.state),
            step: workload.step,
            steps: workload.steps,
            needs_approval: manual
                && self.is_active()
                && self.waits_for_approval(i, flight, workload),
        });
    }

    pub(super) fn waits_for_approval(&self, i: usize, flight: Flight, workload: &Workload) -> bool {
        let waits =
            workload.state == WorkloadState::Waiting && workload.step > flight.approved_step;
        waits && flight.purpose == Purpose::Release && self.has_applied(i, flight, workload)
    }

    /// ": what is wrong", if the app's cluster has told of anything.
    pub(super) fn workload_trouble(&self, i: usize) -> String {
        let Some(reading) = self.snapshot.readings.get(&self.members[i].app.name) else {
            return String::new();
        };
        let stuck = || {
            let workload = reading
                .workloads
                .iter()
                .find(|workload| workload.state != WorkloadState::Done)?;
            let Workload {
                object,
                state,
                step,
                steps,
                ..
            } = workload;
            Some(format!(
                "{object} is {state:?} at step {step} of {steps}{}",
                aside(&workload.message)
            ))
        };
        aside(
            &reading
                .read_error
                .clone()
                .or(reading.write_error.clone())
                .or_else(stuck)
                .unwrap_or_default(),
        )
    }
}

pub fn is_finished(workload: &Workload) -> bool {
    matches!(
        workload.state,
        WorkloadState::Done | WorkloadState::RolledBack
    )
}
