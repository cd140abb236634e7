//! A Deployment. It has no steps, so echelon only reads it and undoes it.

use serde_json::{Map, Value};

use crate::model::{Nature, Progress, WorkloadKind, WorkloadState};
use crate::workloads::history::{Past, REPLICA_SET, TEMPLATE};
use crate::workloads::object::{Edit, Fields, Object, Write};

use super::{Kind, Subject, missed_deadline};

pub const DEPLOYMENT: WorkloadKind =
    WorkloadKind(&Nature { name: "Deployment", kind: "Deployment", api_versions: &["apps/v1"], ..Nature::PLAIN });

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
    fn progress(&self, Subject { own, .. }: &Subject) -> Progress {
        let (paused, failure) = (own.is_true(PAUSED), missed_deadline(own));
        let state = if !own.is_observed() {
            WorkloadState::Stale
        } else if self.has_converged(own) {
            WorkloadState::Done
        } else if paused {
            WorkloadState::Held
        } else if failure.is_some() {
            WorkloadState::Failed
        } else {
            WorkloadState::Moving
        };
        let failure = failure.filter(|_| state == WorkloadState::Failed);
        let message = failure.unwrap_or_default().to_owned();
        Progress { state, message, misread_by_argo: self.is_misread(own), ..Progress::default() }
    }

    /// One patch, since unpausing first would ship the bad template.
    fn restore(&self, Subject { own, .. }: &Subject, past: &Past) -> Option<Write> {
        let kept = annotations(own.at(ANNOTATIONS), true);
        let annotations: Map<_, _> = kept.chain(annotations(past.at(ANNOTATIONS), false)).collect();
        let edit = own.edit().set(TEMPLATE, past.bare_template());
        edit.set(ANNOTATIONS, annotations).clear(PAUSED).write()
    }

    fn finish(&self, Subject { own, .. }: &Subject) -> Option<Write> {
        self.unhold(own).write().filter(|_| !self.has_converged(own))
    }

    fn history_kind(&self) -> &'static str {
        REPLICA_SET
    }

    fn is_misread(&self, deployment: &Object) -> bool {
        deployment.is_true(PAUSED)
    }

    fn unhold<'a>(&self, deployment: &'a Object) -> Edit<'a> {
        deployment.edit().clear(PAUSED)
    }
}

fn annotations(all: &Value, kept: bool) -> impl Iterator<Item = (String, Value)> {
    let all = all.as_object().cloned().unwrap_or_default().into_iter();
    all.filter(move |(key, _)| KEPT.iter().any(|start| key.starts_with(start)) == kept)
}
