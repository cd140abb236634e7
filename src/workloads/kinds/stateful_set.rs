//! A StatefulSet, Kubernetes' own or Kruise's. Its partition is the first ordinal that is updated.

use serde_json::{Value, json};

use crate::api::value::Budget;
use crate::model::{AtAStep, Nature, Progress, Refusal, WorkloadKind, WorkloadState};
use crate::workloads::history::hash_of;
use crate::workloads::object::{Fields, Object};
use crate::workloads::pods;

use super::batches::{self, Partitioned};
use super::marks::CLAIMED_BY;
use super::{Kind, Subject};

pub const STATEFUL_SET: WorkloadKind = WorkloadKind(&Nature {
    name: "StatefulSet",
    kind: "StatefulSet",
    api_versions: &["apps/v1"],
    batches: |batches| &batches.general,
    reads_at_a_step: AtAStep::Healthy,
    when_stuck: Some("a StatefulSet does not replace a pod that is not ready, so delete that pod"),
    ..Nature::PLAIN
});

/// Only a Kruise Rollout steps it.
pub const ADVANCED: WorkloadKind = WorkloadKind(&Nature {
    name: "AdvancedStatefulSet",
    kind: "StatefulSet",
    api_versions: &["apps.kruise.io/v1beta1"],
    ..Nature::PLAIN
});

pub struct StatefulSet;

impl Kind for StatefulSet {
    fn progress(&self, subject: &Subject) -> Progress {
        let set = &subject.own;
        let ready = pods::of(subject).filter(|pod| pod.is_new && pod.is_ready).count();
        // The set has no counter of updated pods that are available, so a pod that is not may be any.
        let unavailable = set.number("/status/readyReplicas").saturating_sub(set.number("/status/availableReplicas"));
        let available = i64::try_from(ready).unwrap_or(0).saturating_sub(unavailable.max(0));
        let mut progress = batches::progress(self, subject, available);
        let on_delete = is_on_delete(set);
        progress.way_on.take_if(|_| on_delete);
        let is_left_to_itself = subject.batches.is_empty() && set.annotation(CLAIMED_BY).is_none();
        let is_as_asked = set.is_observed() && (on_delete || progress.state == WorkloadState::Held);
        if is_left_to_itself && is_as_asked && set.counts_all(&["readyReplicas"]) {
            progress.state = WorkloadState::Done;
        }
        if on_delete && !subject.batches.is_empty() {
            let message = "its updateStrategy is OnDelete, which has no partition: use RollingUpdate".to_owned();
            progress.refusal = Some(Refusal { message, can_be_ignored: false });
        }
        let is_ordered = set.text("/spec/podManagementPolicy") != "Parallel";
        let stays = |pod: &pods::Pod<'_>| !pod.is_new && (on_delete || (is_ordered && !pod.is_ready));
        if let Some(pod) = pods::of(subject).filter(stays).min_by_key(|pod| pod.is_ready) {
            let (name, namespace) = (pod.name, &set.id.namespace);
            progress.message =
                format!("it will not replace the old pod {name}: kubectl delete pod {name} -n {namespace}");
        }
        progress
    }

    fn admitted(&self, set: &Object) -> i64 {
        if is_on_delete(set) { 0 } else { self.admits(batches::partition(self, set), set) }
    }

    fn partitioned(&self) -> Option<&dyn Partitioned> {
        Some(self)
    }

    fn stable<'a>(&self, subject: &'a Subject) -> Option<&'a str> {
        Some(hash_of(subject.own.text("/status/currentRevision")))
    }
}

fn is_on_delete(set: &Object) -> bool {
    set.text("/spec/updateStrategy/type") == "OnDelete"
}

impl Partitioned for StatefulSet {
    fn field(&self, _: &Object, name: &str) -> String {
        format!("/spec/updateStrategy/rollingUpdate/{name}")
    }

    fn admits(&self, partition: &Value, set: &Object) -> i64 {
        set.replicas() - partition.as_i64().unwrap_or(0).clamp(0, set.replicas())
    }

    fn partition_for(&self, batch: Budget, set: &Object) -> Value {
        json!(set.replicas() - batches::size(batch, set))
    }

    fn closed(&self) -> Value {
        json!(i32::MAX)
    }
}
