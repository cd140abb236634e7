//! A Kruise CloneSet. Its partition is the number of pods that stay on the old template.

use serde_json::{Value, json};

use crate::api::value::Budget;
use crate::model::{AtAStep, Nature, Progress, WorkloadKind};
use crate::workloads::history::hash_of;
use crate::workloads::object::{Fields, Object};

use super::batches::{self, Partitioned};
use super::{Kind, Subject};

pub const CLONE_SET: WorkloadKind = WorkloadKind(&Nature {
    name: "CloneSet",
    kind: "CloneSet",
    api_versions: &["apps.kruise.io/v1alpha1", "apps.kruise.io/v1beta1"],
    batches: |batches| if batches.of_clone_sets.is_empty() { &batches.general } else { &batches.of_clone_sets },
    reads_at_a_step: AtAStep::Suspended,
    reads_degraded_while_updating: true,
    ..Nature::PLAIN
});

const HOLD_ALL: &str = "100%";

pub struct CloneSet;

impl Kind for CloneSet {
    fn progress(&self, subject: &Subject) -> Progress {
        batches::progress(self, subject, updated_and_available(&subject.own))
    }

    fn partitioned(&self) -> Option<&dyn Partitioned> {
        Some(self)
    }

    fn stable<'a>(&self, subject: &'a Subject) -> Option<&'a str> {
        Some(hash_of(subject.own.text("/status/currentRevision")))
    }

    fn has_converged(&self, set: &Object) -> bool {
        set.counts_all(&["replicas", "updatedReplicas"]) && updated_and_available(set) == set.replicas()
    }

    /// Argo CD's script wants the number 0 for a partition, in v1alpha1's place, and a counter that may be left out.
    fn is_misread(&self, set: &Object) -> bool {
        let is_open = *set.at("/spec/updateStrategy/partition") == 0;
        set.is_true(&self.field(set, "paused")) || !is_open || !set.has("/status/updatedAvailableReplicas")
    }
}

impl Partitioned for CloneSet {
    fn field(&self, set: &Object, name: &str) -> String {
        match set.api_version.ends_with("/v1alpha1") {
            true => format!("/spec/updateStrategy/{name}"),
            false => format!("/spec/updateStrategy/rollingUpdate/{name}"),
        }
    }

    /// As Kruise counts: of 10, "85%" and "99%" both let 1.
    fn admits(&self, partition: &Value, set: &Object) -> i64 {
        let replicas = set.replicas();
        let held = match partition.as_str() {
            None => partition.as_i64().unwrap_or(0),
            Some(text) => {
                let percent = text.trim_end_matches('%').parse::<u16>().unwrap_or(100);
                let held = (i64::from(percent) * replicas + 99) / 100;
                held - i64::from(held == replicas && replicas > 1 && text != HOLD_ALL)
            }
        };
        replicas - held.clamp(0, replicas)
    }

    /// Always a percentage, which keeps its meaning when the set is scaled: a partition of 8 lets 2 of
    /// 10 pods update, but 12 of 20.
    fn partition_for(&self, batch: Budget, set: &Object) -> Value {
        let most = match batch {
            Budget::Percent(percent) => 100_u32.saturating_sub(percent),
            Budget::Count(_) => 99,
        };
        let mut partitions = (1..=most).rev().map(|percent| json!(format!("{percent}%")));
        let enough = partitions.find(|partition| self.admits(partition, set) >= batches::size(batch, set));
        enough.unwrap_or(self.open())
    }

    fn closed(&self) -> Value {
        json!(HOLD_ALL)
    }

    /// With the number 0, Argo CD calls the set Degraded while its pods update, and fails a sync that waits for it.
    fn open(&self) -> Value {
        json!("0%")
    }

    /// Argo CD's script fails on a running set whose partition holds every pod, and Argo CD then refuses to sync the app.
    fn pauses_when_closed(&self) -> bool {
        true
    }
}

/// Older versions of Kruise lack the counter, and all of them leave it out when it is 0. But if
/// more pods are available than are old, the rest must be updated ones.
fn updated_and_available(set: &Object) -> i64 {
    let old = set.number("/status/replicas").saturating_sub(set.number("/status/updatedReplicas"));
    set.number("/status/updatedAvailableReplicas").max(set.number("/status/availableReplicas").saturating_sub(old))
}
