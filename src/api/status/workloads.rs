//! What goes on inside the clusters: in-cluster rollouts, and undos.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

/// The most entries of `status.workloads`.
pub(crate) const WORKLOADS_LISTED: usize = 24;

/// An in-cluster rollout of a cluster that is in flight, or was left part-way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkloadStatus {
    /// The cluster that it runs in.
    pub cluster: String,
    /// The run that steps it, if that is not the latest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<u32>,
    /// Its kind, namespace and name.
    pub object: String,
    /// Stale, Moving, Analysing, Waiting, Held, NeedsPerson, Done, RolledBack or Failed.
    pub state: String,
    /// The step that it is at, from 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: u16,
    /// How many steps it has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: u16,
    /// True if it waits for `echelon approve`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_approval: bool,
    /// Its pods by version, the present template's first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<PodsStatus>,
    /// The percentage of the traffic, or else of the pods, that its step gives the present template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight: Option<u8>,
    /// When the timed pause or the `stepHold` that it waits out is over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pause_ends: Option<DateTime<Utc>>,
    /// Its analyses, and how each stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub analysis: Option<String>,
    /// Why it has failed or needs a person, mostly in its controller's words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// True if it went past a pause whose gates had not opened.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped: bool,
}

/// The pods of a workload that run one version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodsStatus {
    /// The images of their containers.
    pub images: String,
    /// How many there are.
    pub count: u32,
    /// How many of them are ready.
    pub ready: u32,
    /// True if they run the workload's present template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub new: bool,
}

/// The undo of one workload. Its target is stored before the write, so a repeat cannot toggle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UndoStatus {
    /// The cluster that it runs in.
    pub cluster: String,
    /// The Application that lists it.
    pub app: String,
    /// Its kind, namespace and name. Empty until the cluster has been read.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub object: String,
    /// The revision that was asked for, if not the previous one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<i64>,
    /// The identity of the pod template that is undone.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub from: String,
    /// The identity of the pod template that returns.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub to: String,
    /// True if nothing is to be written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dry_run: bool,
    /// True if it stands in for a rollback whose sync could not run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub for_rollback: bool,
    /// How far it has come.
    pub state: UndoState,
    /// When it was asked for.
    pub since: DateTime<Utc>,
    /// What changed, or why nothing did.
    #[serde(default)]
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum UndoState {
    #[default]
    Reading,
    Writing,
    Done,
    Failed,
}

impl UndoStatus {
    pub(crate) fn is_under_way(&self) -> bool {
        matches!(self.state, UndoState::Reading | UndoState::Writing)
    }
}
