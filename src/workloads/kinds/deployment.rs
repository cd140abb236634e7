//! A Deployment. It has no steps, so echelon only ever undoes one.

use serde_json::{Map, Value};

use crate::model::WorkloadState;
use crate::workloads::history::{Past, TEMPLATE};
use crate::workloads::object::{Fields, Object, Write};

use super::{Kind, Progress, Subject, kruise_rollout};

const PAUSED: &str = "/spec/paused";
const ANNOTATIONS: &str = "/metadata/annotations";

/// Annotations that are about the Deployment, not about a revision of it, by how they begin.
/// These are the ones that `kubectl rollout undo` keeps, and the marks of those who manage it.
const KEPT: [&str; 6] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "deprecated.deployment.rollback.to",
    "deployment.kubernetes.io/",
    "argocd.argoproj.io/",
    "echelon.dev/",
    "rollouts.kruise.io/",
];

pub struct Deployment;

impl Kind for Deployment {
    fn name(&self) -> &'static str {
        "Deployment"
    }

    fn api_versions(&self) -> &'static [&'static str] {
        &["apps/v1"]
    }

    fn stands_aside(&self, deployment: &Object) -> Option<String> {
        kruise_rollout::note_on_control(deployment)
    }

    fn progress(&self, Subject { own, .. }: &Subject) -> Progress {
        let (paused, failure) = (own.is_true(PAUSED), missed_deadline(own));
        let state = if !own.is_observed() {
            WorkloadState::Stale
        } else if has_converged(own) {
            WorkloadState::Done
        } else if paused {
            WorkloadState::Held
        } else if failure.is_some() {
            WorkloadState::Failed
        } else {
            WorkloadState::Moving
        };
        let failure = failure.filter(|_| state == WorkloadState::Failed);
        Progress { state, step: 0, steps: 0, message: failure.unwrap_or_default().to_owned(), misread_by_argo: paused }
    }

    /// One patch, since unpausing first would ship the bad template.
    fn restore(&self, Subject { own, .. }: &Subject, past: &Past) -> Option<Write> {
        let kept = annotations(own.at(ANNOTATIONS), true);
        let annotations: Map<_, _> = kept.chain(annotations(&past.annotations, false)).collect();
        let edit = own.edit().set(TEMPLATE, past.template.clone());
        edit.set(ANNOTATIONS, annotations).clear(PAUSED).write()
    }
}

fn annotations(all: &Value, kept: bool) -> impl Iterator<Item = (String, Value)> {
    let all = all.as_object().cloned().unwrap_or_default().into_iter();
    all.filter(move |(key, _)| KEPT.iter().any(|start| key.starts_with(start)) == kept)
}

pub fn has_converged(deployment: &Object) -> bool {
    deployment.counts_all(&["replicas", "updatedReplicas", "availableReplicas"])
}

/// Its controller's words. A CloneSet has the same condition.
pub fn missed_deadline(workload: &Object) -> Option<&str> {
    let progressing = workload.condition("Progressing");
    (progressing.text("/reason") == "ProgressDeadlineExceeded").then(|| progressing.text("/message"))
}
