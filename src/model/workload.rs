//! In-cluster rollouts, in terms that fit every kind.

use std::fmt;

use crate::api::value::Budget;

use super::Time;

/// A dry run stores these by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum WorkloadKind {
    KruiseRollout,
    ArgoRollout,
    CloneSet,
    Deployment,
    /// Never driven itself, but a Kruise Rollout may drive one.
    StatefulSet,
    DaemonSet,
}

impl WorkloadKind {
    pub fn of(group: &str, kind: &str) -> Option<Self> {
        match (group, kind) {
            ("rollouts.kruise.io", "Rollout") => Some(Self::KruiseRollout),
            ("argoproj.io", "Rollout") => Some(Self::ArgoRollout),
            ("apps.kruise.io", "CloneSet") => Some(Self::CloneSet),
            ("apps", "Deployment") => Some(Self::Deployment),
            ("apps" | "apps.kruise.io", "StatefulSet") => Some(Self::StatefulSet),
            ("apps" | "apps.kruise.io", "DaemonSet") => Some(Self::DaemonSet),
            _ => None,
        }
    }

    /// True if it can wait at a step.
    pub fn has_steps(self) -> bool {
        matches!(self, Self::KruiseRollout | Self::ArgoRollout | Self::CloneSet)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectRef {
    pub kind: WorkloadKind,
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// Asks for an app's workloads to be observed, for as long as each plan repeats it.
#[derive(Clone, Debug, PartialEq)]
pub struct Observe {
    pub app: String,
    /// A reading that began before this is of no use.
    pub fresh_after: Time,
    pub batches: Vec<Budget>,
    /// Also read each workload's revisions, for an undo.
    pub revisions: bool,
}

/// What a member cluster said of one app's workloads.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// All of it is at least this recent.
    pub read_at: Time,
    /// A workload that another drives is listed under that one alone. Those that the app does not
    /// own, that opt out, or that do not exist are left out, and have a note.
    pub workloads: Vec<Workload>,
    pub notes: Vec<String>,
    /// The cluster could not be read, so `workloads` is not the whole. Names the object and the cure.
    pub read_error: Option<String>,
    /// The last write was refused. Cleared by the next one that works.
    pub write_error: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub object: ObjectRef,
    /// The object that holds its pod template: itself, or the one it refers to.
    pub template_holder: ObjectRef,
    /// The identity of that template. Every write checks that it is still the one decided on.
    pub template: String,
    pub state: WorkloadState,
    /// When `state`, `step` or `template` was last seen to change.
    pub since: Time,
    /// From 1. A claimed CloneSet waits at 0 for its first batch.
    pub step: u16,
    pub steps: u16,
    /// Its own words, when it has failed or needs a person.
    pub message: String,
    /// The UID of the rollout that suspended it, while that suspension stands.
    pub suspended_by: Option<String>,
    /// The UID of the rollout that claimed this CloneSet.
    pub claimed_by: Option<String>,
    /// Argo CD will not call it Healthy in this state, even if it is.
    pub misread_by_argo: bool,
    /// Filled on request. Newest first.
    pub revisions: Vec<Revision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkloadState {
    /// Its status is still about an earlier template.
    Stale,
    Moving,
    /// At a step that only an approval ends.
    Waiting,
    /// Paused, by echelon or by someone else, before its release has finished.
    Held,
    NeedsPerson,
    /// Every pod runs `template` and is available, paused or not.
    Done,
    /// It gave its last release up, and its pods are back on the stable template.
    RolledBack,
    Failed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub number: i64,
    /// As [`Workload::template`].
    pub template: String,
    /// This is where an undo goes when no revision is named. At most one is.
    pub previous: bool,
    /// For people: its images.
    pub images: String,
}

/// One write to a member cluster. Each is safe to repeat.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadAction {
    pub app: String,
    pub object: ObjectRef,
    /// Nothing is written unless [`Workload::template`] is still this.
    pub template: String,
    pub verb: WorkloadVerb,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WorkloadVerb {
    /// Ends the wait at this step, and at no other.
    Approve {
        step: u16,
    },
    Suspend,
    /// Lifts echelon's own suspension, and approves nothing.
    Resume,
    /// Holds a CloneSet's pods, so that a new template reaches none of them.
    Claim,
    /// Gives a CloneSet back, with the partition that it had.
    Release,
    /// Removes echelon's marks and leaves the partition and the suspension.
    Disown,
    /// Brings back this [`Revision::template`], then unpauses. An Argo Rollout under way is aborted instead.
    Undo {
        to: String,
    },
}
