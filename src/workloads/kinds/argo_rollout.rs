//! An Argo Rollout, canary or blue-green.
//!
//! The API server fills defaults into a ReplicaSet's template and not into a Rollout's, so the two
//! never compare equal. Templates go by the controller's hash of them instead.

use serde_json::Value;

use crate::model::WorkloadState;
use crate::workloads::history::{Past, TEMPLATE};
use crate::workloads::object::{Fields, Object, Write};

use super::{Kind, Progress, Reference, SUSPENDED_BY, Subject, small};

const PAUSED: &str = "/spec/paused";
const STEPS: &str = "/spec/strategy/canary/steps";
const BLUE_GREEN: &str = "/spec/strategy/blueGreen";
const PAUSES: &str = "/status/pauseConditions";
const ABORT: &str = "/status/abort";
const CURRENT: &str = "/status/currentPodHash";
const STABLE: &str = "/status/stableRS";

pub struct ArgoRollout;

impl Kind for ArgoRollout {
    fn name(&self) -> &'static str {
        "Rollout"
    }

    fn api_versions(&self) -> &'static [&'static str] {
        &["argoproj.io/v1alpha1"]
    }

    fn reference(&self, rollout: &Object) -> Option<Reference> {
        Reference::read(rollout.at("/spec/workloadRef"))
    }

    fn progress(&self, subject: &Subject) -> Progress {
        let rollout = &subject.own;
        let state = state(subject);
        // Blue-green has one step, its promotion.
        let steps = match rollout.has(BLUE_GREEN) {
            true => 1,
            false => small(rollout.items(STEPS).len()),
        };
        let step = small(rollout.number("/status/currentStepIndex")).saturating_add(1);
        let message = match state {
            WorkloadState::Failed | WorkloadState::NeedsPerson | WorkloadState::RolledBack => {
                rollout.text("/status/message")
            }
            _ => "",
        };
        Progress {
            state,
            step: if is_current(subject) { step.min(steps) } else { 0 },
            steps,
            message: message.to_owned(),
            misread_by_argo: rollout.is_true(PAUSED),
        }
    }

    /// `controllerPause` stays: it is how the controller knows that this pause is over.
    fn approve(&self, Subject { own, .. }: &Subject) -> Option<Write> {
        own.edit().set(PAUSES, Value::Null).write_status()
    }

    fn suspension(&self) -> Option<&'static str> {
        Some(PAUSED)
    }

    /// A pause blocks the way back too, so it is lifted, but only once the abort stands.
    fn restore(&self, subject: &Subject, past: &Past) -> Option<Write> {
        let rollout = &subject.own;
        if !is_current(subject) {
            None
        } else if past.hash != rollout.text(STABLE) {
            let edit = subject.holder().edit();
            edit.set(TEMPLATE, past.template.clone()).write()
        } else if !rollout.is_true(ABORT) {
            rollout.edit().set(ABORT, true).write_status()
        } else {
            let edit = rollout.edit().clear(PAUSED);
            edit.annotate(SUSPENDED_BY, None).write()
        }
    }

    fn history_keeper<'a>(&self, subject: &'a Subject) -> &'a Object {
        &subject.own
    }

    fn template(&self, subject: &Subject) -> String {
        subject.own.text(CURRENT).to_owned()
    }

    fn past_template(&self, past: &Past) -> String {
        past.hash.clone()
    }

    fn stable<'a>(&self, subject: &'a Subject) -> Option<&'a str> {
        Some(subject.own.text(STABLE))
    }
}

/// Its status is about its present template.
fn is_current(Subject { own, referred, .. }: &Subject) -> bool {
    let observed = own.number("/status/workloadObservedGeneration");
    own.is_observed() && referred.iter().all(|workload| workload.generation() == observed)
}

fn state(subject: &Subject) -> WorkloadState {
    let rollout = &subject.own;
    let (paused, pauses) = (rollout.is_true(PAUSED), rollout.items(PAUSES));
    let phase = rollout.text("/status/phase");
    let promoted = rollout.text(STABLE) == rollout.text(CURRENT);
    let converged = rollout.counts_all(&["replicas", "updatedReplicas", "availableReplicas"]);
    let inconclusive = |pause: &Value| pause.text("/reason").starts_with("Inconclusive");

    if !is_current(subject) {
        WorkloadState::Stale
    } else if promoted && (phase == "Healthy" || (phase == "Paused" && converged)) {
        WorkloadState::Done
    } else if rollout.is_true(ABORT) {
        // An abort that lingers on the stable template is about to be dropped.
        match !promoted && has_backed_out(rollout) {
            _ if paused => WorkloadState::Held,
            true => WorkloadState::RolledBack,
            false => WorkloadState::Moving,
        }
    } else if phase == "Degraded" {
        WorkloadState::Failed
    } else if paused {
        WorkloadState::Held
    } else if pauses.iter().any(inconclusive) {
        WorkloadState::NeedsPerson
    } else if pauses.iter().any(|pause| is_untimed(pause, rollout)) {
        WorkloadState::Waiting
    } else {
        WorkloadState::Moving
    }
}

/// Where traffic is routed, the new pods may be kept without any.
fn has_backed_out(rollout: &Object) -> bool {
    let routed = rollout.has(BLUE_GREEN) || rollout.has("/spec/strategy/canary/trafficRouting");
    rollout.has("/status/abortedAt")
        && rollout.number("/status/availableReplicas") >= rollout.replicas()
        && (routed || rollout.number("/status/updatedReplicas") == 0)
}

fn is_untimed(pause: &Value, rollout: &Object) -> bool {
    match pause.text("/reason") {
        "CanaryPauseStep" => {
            let index = rollout.number("/status/currentStepIndex");
            let pause = rollout.at(&format!("{STEPS}/{index}/pause"));
            pause.is_object() && !pause.has("/duration")
        }
        "BlueGreenPause" => *rollout.at(BLUE_GREEN).at("/autoPromotionEnabled") == false,
        _ => false,
    }
}
