//! A Kruise Rollout: v1alpha1 or v1beta1; canary, partition or blue-green.
//!
//! A release changes the workload that it refers to and not the Rollout, whose status therefore
//! goes on describing the last release for a while.

use chrono::TimeDelta;
use serde_json::Value;

use crate::model::{AtAStep, Nature, Progress, TimedPause, WorkloadKind, WorkloadState};
use crate::workloads::history::{Past, hash_of};
use crate::workloads::object::{Edit, Fields, Object, Write};

use super::{Kind, Reference, Subject, marks, missed_deadline, percentage, small, unknown};

pub const KRUISE_ROLLOUT: WorkloadKind = WorkloadKind(&Nature {
    name: "KruiseRollout",
    kind: "Rollout",
    // v1alpha1 shows nothing of a blue-green release.
    api_versions: &["rollouts.kruise.io/v1beta1", "rollouts.kruise.io/v1alpha1"],
    holds_a_template: false,
    has_own_steps: true,
    reads_at_a_step: AtAStep::Suspended,
    cure_for,
    ..Nature::PLAIN
});

const PAUSED: &str = "/spec/strategy/paused";
/// Kruise's webhook puts this on the workload, in the same write as a new template.
const IN_PROGRESS: &str = "rollouts.kruise.io/in-progressing";
const CONTROL_INFO: &str = "batchrelease.rollouts.kruise.io/control-info";
const STEP_STATES: [&str; 8] = [
    "",
    "BeforeStepUpgrade",
    "StepUpgrade",
    "StepTrafficRouting",
    "StepMetricsAnalysis",
    "StepPaused",
    "StepReady",
    "Completed",
];

fn cure_for(error: &str) -> Option<&'static str> {
    if error.contains("steps are immutable") {
        Some(
            "Kruise takes no change of its steps during a release: roll back, and change them in a commit of their own",
        )
    } else if error.contains("currentStepState") {
        Some(
            "annotate a blue-green Kruise Rollout with argocd.argoproj.io/ignore-healthcheck: \"true\", in Git and in the cluster",
        )
    } else {
        None
    }
}

pub struct KruiseRollout;

impl Kind for KruiseRollout {
    fn progress(&self, subject: &Subject) -> Progress {
        let release = Release::of(subject);
        let (Release { rollout, workload, .. }, (state, message)) = (&release, release.state());
        // The step of another release says nothing about this one.
        let is_this_one = release.is_about_the_workload() && state != WorkloadState::Stale;
        let timed = release.length().filter(|_| state == WorkloadState::Waiting);
        let pauses = (1..=small(release.steps.len())).filter(|number| release.pauses_at(*number));
        let (name, namespace) = (&rollout.id.name, &rollout.id.namespace);
        let is_past_its_pauses = release.step_state() == "Completed"
            || (release.step_state() == "StepReady" && usize::from(release.step()) >= release.steps.len());
        Progress {
            state,
            step: if is_this_one { release.step() } else { 0 },
            steps: small(release.steps.len()),
            pauses: pauses.collect(),
            timed: timed.map(|length| TimedPause { length, is_held: marks::is_held(release.pause_began()) }),
            weight: release.weight().filter(|_| is_this_one && release.reason() == Some("InRolling")),
            message,
            way_on: Some(format!("kubectl kruise rollout approve rollout/{name} -n {namespace}"))
                .filter(|_| state == WorkloadState::Waiting),
            is_closing: release.is_ending() || (release.reason() == Some("InRolling") && is_past_its_pauses),
            returns_only_to_stable: release.blue_green && matches!(release.reason(), Some("InRolling" | "Paused")),
            misread_by_argo: subject.keeper_kind().is_misread(workload),
            ..Progress::default()
        }
    }

    fn approve(&self, subject: &Subject) -> Option<Write> {
        let release = Release::of(subject);
        release.unheld().set(&release.field("currentStepState"), "StepReady").write_status()
    }

    fn hold_pause(&self, subject: &Subject) -> Option<Write> {
        let release = Release::of(subject);
        subject.own.edit().set(&release.field("lastUpdateTime"), marks::held(release.pause_began())?).write_status()
    }

    /// It jumps to the last step, and ends the pause there.
    fn skip_steps(&self, subject: &Subject) -> Option<Write> {
        let (release, workload) = (Some(Release::of(subject)).filter(Release::is_current)?, subject.holder());
        // A template that arrives while Kruise ends a release is held by its webhook, and nobody lets it go.
        if !self.controls(workload) && (release.is_ending() || release.reason().is_none()) {
            return subject.keeper_kind().unhold(workload).write();
        }
        let release = Some(release).filter(Release::is_rolling)?;
        let last = release.steps.len();
        match (usize::from(release.step()) + 1, release.step_state()) {
            (next, _) if next < last => release.unheld().set(&release.field("nextStepIndex"), last).write_status(),
            // Kruise sees no jump in being sent to the step that is next anyway, so this one is ended instead.
            (next, "StepUpgrade") if next == last => self.approve(subject),
            (_, "StepPaused") => self.approve(subject),
            _ => None,
        }
    }

    fn suspension(&self) -> Option<&'static str> {
        Some(PAUSED)
    }

    /// A cancelled release keeps the state of its last step, which Argo CD reads as Progressing until the next one.
    fn mend(&self, subject: &Subject) -> Option<Write> {
        let release = Some(Release::of(subject)).filter(Release::is_current)?;
        match release.state().0 {
            WorkloadState::RolledBack | WorkloadState::Done if release.status.is_object() && !release.blue_green => {
                release.unheld().set(&release.field("currentStepState"), "Completed").write_status()
            }
            // Kruise also counts its periods of grace from that time.
            _ if release.is_ending() || release.reason().is_none() => release.unheld().write_status(),
            _ => None,
        }
    }

    fn finish(&self, subject: &Subject) -> Option<Write> {
        self.skip_steps(subject)
    }

    fn stands_aside(&self, rollout: &Object) -> Option<String> {
        let id = &rollout.id;
        if rollout.is_true("/spec/disabled") {
            Some(format!("{id} is disabled, so it has no steps: remove spec.disabled"))
        } else if rollout.has("/metadata/deletionTimestamp") {
            Some(format!("{id} is being deleted, so it has no steps: sync it again"))
        } else {
            self.reference(rollout).is_none().then(|| format!("{id} refers to no workload: give it a workloadRef"))
        }
    }

    fn reference(&self, rollout: &Object) -> Option<Reference> {
        Reference::read(rollout.at("/spec/workloadRef"))
            .or_else(|| Reference::read(rollout.at("/spec/objectRef/workloadRef")))
    }

    fn controls(&self, workload: &Object) -> bool {
        [IN_PROGRESS, CONTROL_INFO].iter().any(|mark| workload.annotation(mark).is_some())
    }

    /// In the canary style a second Deployment runs the new pods, and its ReplicaSets inherit its mark.
    fn has_beside(&self, subject: &Subject, set: &Past) -> bool {
        let driver: Value = set.annotation(CONTROL_INFO).and_then(|json| json.parse().ok()).unwrap_or_default();
        driver.text("/name") == subject.own.id.name
    }

    fn stable<'a>(&self, subject: &'a Subject) -> Option<&'a str> {
        let release = Release::of(subject);
        release.reason().map(|_| hash_of(release.status.text("/stableRevision")))
    }
}

/// The release that a Rollout's status describes, in either strategy.
struct Release<'a> {
    rollout: &'a Object,
    workload: &'a Object,
    workload_kind: &'static dyn Kind,
    blue_green: bool,
    steps: &'a [Value],
    status_field: &'static str,
    status: &'a Value,
}

impl<'a> Release<'a> {
    fn of(subject: &'a Subject) -> Self {
        let (rollout, workload, workload_kind) = (&subject.own, subject.holder(), subject.keeper_kind());
        let blue_green = rollout.has("/spec/strategy/blueGreen");
        let (steps, status_field) = match blue_green {
            true => (rollout.items("/spec/strategy/blueGreen/steps"), "/status/blueGreenStatus"),
            false => (rollout.items("/spec/strategy/canary/steps"), "/status/canaryStatus"),
        };
        Self { rollout, workload, workload_kind, blue_green, steps, status_field, status: rollout.at(status_field) }
    }

    fn state(&self) -> (WorkloadState, String) {
        let (phase, started) = (self.rollout.text("/status/phase"), self.workload.annotation(IN_PROGRESS).is_some());
        let state = if !self.is_current() {
            WorkloadState::Stale
        } else if started && self.rollout.is_true(PAUSED) {
            // Paused, it does not notice a new template, so its status may never catch up.
            WorkloadState::Held
        } else if phase == "Progressing" {
            return self.state_under_way();
        } else if !matches!(phase, "" | "Initial" | "Healthy" | "Disabling" | "Disabled" | "Terminating") {
            return (WorkloadState::NeedsPerson, unknown("phase", phase));
        } else if started || phase != "Healthy" {
            WorkloadState::Stale
        } else {
            return self.state_at_rest();
        };
        (state, String::new())
    }

    fn state_under_way(&self) -> (WorkloadState, String) {
        let state = if self.is_rolling() && !STEP_STATES.contains(&self.step_state()) {
            return (WorkloadState::NeedsPerson, unknown("currentStepState", self.step_state()));
        } else if self.is_rolling() && self.step_state() == "StepPaused" && self.pauses_at(self.step()) {
            WorkloadState::Waiting
        } else if self.is_ending() || (self.is_about_the_workload() && self.reason() != Some("Initializing")) {
            WorkloadState::Moving
        } else if self.rollout.text("/status/message").contains("rollback first") {
            let message = "its blue-green release takes no third version before it has gone back to the stable one";
            return (WorkloadState::NeedsPerson, message.to_owned());
        } else {
            WorkloadState::Stale
        };
        (state, String::new())
    }

    /// Kruise is Healthy before the last pods have changed, and during a release that it did not gate.
    fn state_at_rest(&self) -> (WorkloadState, String) {
        let (cancelled, failure) =
            (self.rollout.condition("Succeeded").text("/status") == "False", missed_deadline(self.workload));
        let state = match self.workload_kind.has_converged(self.workload) {
            true if cancelled && self.is_about_the_workload() => WorkloadState::RolledBack,
            true => WorkloadState::Done,
            false if self.workload.is_true("/spec/paused") => WorkloadState::Held,
            false if failure.is_some() => WorkloadState::Failed,
            false => WorkloadState::Moving,
        };
        (state, failure.filter(|_| state == WorkloadState::Failed).unwrap_or_default().to_owned())
    }

    fn is_current(&self) -> bool {
        self.rollout.is_observed() && self.workload.is_observed()
    }

    /// Kruise keeps this generation up to date only while its revision is the workload's.
    fn is_about_the_workload(&self) -> bool {
        self.status.number("/observedWorkloadGeneration") == self.workload.generation()
    }

    /// What it is doing, while a release is under way.
    fn reason(&self) -> Option<&'a str> {
        let under_way = self.rollout.text("/status/phase") == "Progressing";
        under_way.then(|| self.rollout.condition("Progressing").text("/reason"))
    }

    /// It is taking the workload's present template through the steps.
    fn is_rolling(&self) -> bool {
        self.reason() == Some("InRolling") && self.is_about_the_workload()
    }

    fn is_ending(&self) -> bool {
        matches!(self.reason(), Some("Finalising" | "Cancelling" | "Completed"))
    }

    fn step(&self) -> u16 {
        small(self.status.number("/currentStepIndex"))
    }

    fn step_at(&self, number: u16) -> Option<&'a Value> {
        self.steps.get(usize::from(number).checked_sub(1)?)
    }

    fn step_state(&self) -> &str {
        self.status.text("/currentStepState")
    }

    /// Every step ends in a pause, but for a canary's last one if that has every pod.
    fn pauses_at(&self, number: u16) -> bool {
        let is_whole = |step: &Value| step.text("/replicas") == "100%" || step.number("/weight") == 100;
        let is_last = usize::from(number) == self.steps.len() && !self.blue_green;
        self.step_at(number).is_some_and(|step| !(is_last && is_whole(step)))
    }

    /// Of the pause at its present step, if that is timed.
    fn length(&self) -> Option<TimeDelta> {
        let seconds = self.step_at(self.step())?.at("/pause/duration").as_i64()?;
        Some(TimeDelta::seconds(seconds.clamp(0, i32::MAX.into())))
    }

    fn pause_began(&self) -> &str {
        self.status.text("/lastUpdateTime")
    }

    fn weight(&self) -> Option<u8> {
        let step = self.step_at(self.step())?;
        let percent = |field| step.text(field).strip_suffix('%')?.parse().ok();
        let by_count = || percentage(step.at("/replicas").as_i64()?, self.workload_kind.wanted(self.workload));
        let routed = percent("/traffic").or_else(|| step.at("/weight").as_u64()?.try_into().ok());
        routed.or_else(|| percent("/replicas")).or_else(by_count)
    }

    fn field(&self, name: &str) -> String {
        format!("{}/{name}", self.status_field)
    }

    /// An edit that gives a held pause its own start back.
    fn unheld(&self) -> Edit<'a> {
        match marks::original(self.pause_began()) {
            Some(start) => self.rollout.edit().set(&self.field("lastUpdateTime"), start),
            None => self.rollout.edit(),
        }
    }
}
