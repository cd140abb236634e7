//! A DaemonSet, Kubernetes' own or Kruise's. It has no steps, so echelon only reads it and undoes it.

use crate::model::{Nature, Progress, WorkloadKind, WorkloadState};
use crate::workloads::object::{Edit, Fields, Object};

use super::{Kind, Subject};

pub const DAEMON_SET: WorkloadKind =
    WorkloadKind(&Nature { name: "DaemonSet", kind: "DaemonSet", api_versions: &["apps/v1"], ..Nature::PLAIN });

pub const ADVANCED: WorkloadKind = WorkloadKind(&Nature {
    name: "AdvancedDaemonSet",
    kind: "DaemonSet",
    api_versions: &["apps.kruise.io/v1alpha1", "apps.kruise.io/v1beta1"],
    ..Nature::PLAIN
});

/// Only Kruise's has one.
const PARTITION: &str = "/spec/updateStrategy/rollingUpdate/partition";

pub struct DaemonSet;

impl Kind for DaemonSet {
    fn progress(&self, Subject { own, .. }: &Subject) -> Progress {
        let on_delete = own.text("/spec/updateStrategy/type") == "OnDelete";
        let state = match () {
            () if !own.is_observed() => WorkloadState::Stale,
            () if self.has_converged(own) => WorkloadState::Done,
            () if on_delete && own.number("/status/numberAvailable") == self.wanted(own) => WorkloadState::Done,
            () => WorkloadState::Moving,
        };
        let waits = on_delete && !self.has_converged(own);
        let message = if waits { "its updateStrategy is OnDelete: delete its old pods" } else { "" };
        Progress { state, message: message.to_owned(), ..Progress::default() }
    }

    fn wanted(&self, set: &Object) -> i64 {
        set.number("/status/desiredNumberScheduled")
    }

    fn has_converged(&self, set: &Object) -> bool {
        ["/status/updatedNumberScheduled", "/status/numberAvailable"]
            .iter()
            .all(|at| set.number(at) == self.wanted(set))
    }

    fn unhold<'a>(&self, set: &'a Object) -> Edit<'a> {
        if set.number(PARTITION) > 0 { set.edit().set(PARTITION, 0) } else { set.edit() }
    }
}
