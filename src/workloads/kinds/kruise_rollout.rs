//! A Kruise Rollout: v1alpha1 or v1beta1; canary, partition or blue-green.
//!
//! A release changes the workload that it refers to and not the Rollout, whose status therefore
//! goes on describing the last release for a while.

use serde_json::Value;

use crate::model::{WorkloadKind, WorkloadState};
use crate::workloads::history::{Past, TEMPLATE};
use crate::workloads::object::{Fields, Object, Write};

use super::{Kind, Progress, Reference, Subject, clone_set, deployment, small};

const PAUSED: &str = "/spec/strategy/paused";
/// Kruise's webhook puts this on the workload, in the same write as a new template.
const IN_PROGRESS: &str = "rollouts.kruise.io/in-progressing";
const CONTROL_INFO: &str = "batchrelease.rollouts.kruise.io/control-info";

pub struct KruiseRollout;

impl Kind for KruiseRollout {
    fn name(&self) -> &'static str {
        "Rollout"
    }

    /// v1alpha1 shows nothing of a blue-green release.
    fn api_versions(&self) -> &'static [&'static str] {
        &["rollouts.kruise.io/v1beta1", "rollouts.kruise.io/v1alpha1"]
    }

    fn stands_aside(&self, rollout: &Object) -> Option<String> {
        let id = &rollout.id;
        if rollout.is_true("/spec/disabled") {
            Some(format!("{id} is disabled, so it has no steps: remove spec.disabled"))
        } else if rollout.has("/metadata/deletionTimestamp") {
            Some(format!("{id} is being deleted, so it has no steps: sync it again"))
        } else {
            let unbound = self.reference(rollout).is_none();
            unbound.then(|| format!("{id} refers to no workload: give it a workloadRef"))
        }
    }

    fn reference(&self, rollout: &Object) -> Option<Reference> {
        Reference::read(rollout.at("/spec/workloadRef"))
            .or_else(|| Reference::read(rollout.at("/spec/objectRef/workloadRef")))
    }

    fn progress(&self, subject: &Subject) -> Progress {
        let (rollout, workload) = (&subject.own, subject.holder());
        let release = Release::of(rollout);
        let state = release.state(workload);
        let message = match state {
            WorkloadState::NeedsPerson => rollout.text("/status/message"),
            WorkloadState::Failed => deployment::missed_deadline(workload).unwrap_or_default(),
            _ => "",
        };
        // The step of another release says nothing about this one.
        let is_this_one = release.is_about(workload) && state != WorkloadState::Stale;
        Progress {
            state,
            step: if is_this_one { release.step() } else { 0 },
            steps: small(release.steps.len()),
            message: message.to_owned(),
            misread_by_argo: release.blue_green || release.step_state() != "Completed",
        }
    }

    fn approve(&self, Subject { own, .. }: &Subject) -> Option<Write> {
        let field = format!("{}/currentStepState", Release::of(own).status_field);
        own.edit().set(&field, "StepReady").write_status()
    }

    fn suspension(&self) -> Option<&'static str> {
        Some(PAUSED)
    }

    /// The template alone: the workload's pause and partition are Kruise's to lift.
    fn restore(&self, subject: &Subject, past: &Past) -> Option<Write> {
        let edit = subject.holder().edit();
        edit.set(TEMPLATE, past.template.clone()).write()
    }

    fn stable<'a>(&self, subject: &'a Subject) -> Option<&'a str> {
        let under_way = subject.own.text("/status/phase") == "Progressing";
        under_way.then(|| Release::of(&subject.own).status.text("/stableRevision"))
    }
}

/// A Kruise Rollout has taken this workload over.
pub fn controls(workload: &Object) -> bool {
    let mut marks = [IN_PROGRESS, CONTROL_INFO].into_iter();
    marks.any(|mark| workload.annotation(mark).is_some())
}

pub fn note_on_control(workload: &Object) -> Option<String> {
    controls(workload).then(|| {
        format!(
            "{} is left to the Kruise Rollout that controls it: list that one in the same \
             Application, or step it yourself",
            workload.id
        )
    })
}

/// The release that a Rollout's status describes, in either strategy.
struct Release<'a> {
    rollout: &'a Object,
    blue_green: bool,
    steps: &'a [Value],
    status_field: &'static str,
    status: &'a Value,
}

impl<'a> Release<'a> {
    fn of(rollout: &'a Object) -> Self {
        let blue_green = rollout.has("/spec/strategy/blueGreen");
        let (steps, status_field) = match blue_green {
            true => ("/spec/strategy/blueGreen/steps", "/status/blueGreenStatus"),
            false => ("/spec/strategy/canary/steps", "/status/canaryStatus"),
        };
        Self { rollout, blue_green, steps: rollout.items(steps), status_field, status: rollout.at(status_field) }
    }

    fn state(&self, workload: &Object) -> WorkloadState {
        let rollout = self.rollout;
        let phase = rollout.text("/status/phase");
        let started = workload.annotation(IN_PROGRESS).is_some();
        if !rollout.is_observed() || !workload.is_observed() {
            WorkloadState::Stale
        } else if started && rollout.is_true(PAUSED) {
            // Paused, it does not notice a new template, so its status may never catch up.
            WorkloadState::Held
        } else if phase == "Progressing" {
            self.state_under_way(workload)
        } else if started || phase != "Healthy" {
            WorkloadState::Stale
        } else {
            self.state_at_rest(workload)
        }
    }

    fn state_under_way(&self, workload: &Object) -> WorkloadState {
        let reason = self.rollout.condition("Progressing").text("/reason");
        if self.is_about(workload) && reason == "InRolling" && self.awaits_approval() {
            WorkloadState::Waiting
        } else if self.is_about(workload) && reason != "Initializing" {
            WorkloadState::Moving
        } else if self.rollout.text("/status/message").contains("rollback first") {
            // Blue-green refuses a third template.
            WorkloadState::NeedsPerson
        } else {
            WorkloadState::Stale
        }
    }

    /// Kruise is Healthy before the last pods have changed, and during a release that it did not gate.
    fn state_at_rest(&self, workload: &Object) -> WorkloadState {
        let cancelled = self.rollout.condition("Succeeded").text("/status") == "False";
        match has_converged(workload) {
            true if cancelled && self.is_about(workload) => WorkloadState::RolledBack,
            true => WorkloadState::Done,
            false if workload.is_true("/spec/paused") => WorkloadState::Held,
            false if deployment::missed_deadline(workload).is_some() => WorkloadState::Failed,
            false => WorkloadState::Moving,
        }
    }

    /// Kruise keeps this generation up to date only while its revision is the workload's.
    fn is_about(&self, workload: &Object) -> bool {
        self.status.number("/observedWorkloadGeneration") == workload.generation()
    }

    fn step(&self) -> u16 {
        small(self.status.number("/currentStepIndex"))
    }

    fn step_state(&self) -> &str {
        self.status.text("/currentStepState")
    }

    /// A timed pause ends by itself, and so does a canary's last one if it has every pod.
    fn awaits_approval(&self) -> bool {
        let number = usize::from(self.step());
        let step = number.checked_sub(1).and_then(|index| self.steps.get(index));
        let ends_by_itself = |step: &Value| {
            let whole = step.text("/replicas") == "100%" || step.number("/weight") == 100;
            step.has("/pause/duration") || (number == self.steps.len() && whole && !self.blue_green)
        };
        self.step_state() == "StepPaused" && step.is_some_and(|step| !ends_by_itself(step))
    }
}

fn has_converged(workload: &Object) -> bool {
    match workload.id.kind {
        WorkloadKind::CloneSet => clone_set::has_converged(workload),
        WorkloadKind::DaemonSet => {
            let wanted = workload.number("/status/desiredNumberScheduled");
            workload.number("/status/updatedNumberScheduled") == wanted
                && workload.number("/status/numberAvailable") == wanted
        }
        // A StatefulSet has the same counters.
        _ => deployment::has_converged(workload),
    }
}
