//! A stage: which clusters it takes, and how fast.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Check, LabelSelector, Window, choices};

/// One step of a release's trip across the fleet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Stage {
    /// Free text of up to 63 characters, unique in the rollout.
    pub name: String,
    /// The stage's quota: how many of its clusters it takes, as a count or a percentage. Clusters
    /// that already have the release count toward it, so 1, 25% and 100% on one selector make a
    /// ramp. Percentages round down, but never below 1. Default: 100%.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_clusters: Option<IntOrString>,
    /// How many clusters may be in flight at once, as a count or a percentage of the quota.
    /// Default: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<IntOrString>,
    /// How many clusters may fail before the run does, as a count or a percentage of the quota.
    /// Default: 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_failures: Option<IntOrString>,
    /// Which clusters the stage chooses from, and how it spreads over them. Default: all, by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clusters: Option<Clusters>,
    /// Which of each cluster's Applications the stage syncs. Default: all, at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applications: Option<Applications>,
    /// `Manual` holds the stage's first sync until `echelon approve`. Default: None.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// Step the Kruise Rollouts, Argo Rollouts, CloneSets and StatefulSets inside each cluster. Default: echelon
    /// contacts no member cluster, except for `echelon undo`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workloads: Option<Workloads>,
    /// How long each cluster runs the release, once done, before the stage passes. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bake: Option<String>,
    /// Up to 16 checks. They run during the bake and before each in-cluster step, and each must
    /// pass once after the bake's end. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checks: Option<Vec<Check>>,
    /// Replaces the rollout's `minHealthy` in this stage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_healthy: Option<String>,
    /// Replaces the rollout's `maxDegraded` in this stage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_degraded: Option<String>,
    /// Replaces the rollout's `progressDeadline` in this stage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_deadline: Option<String>,
    /// Replaces the rollout's `requeue` in this stage, whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue: Option<Requeue>,
    /// Replaces the rollout's `windows` in this stage, whole. A policy's Deny windows still apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub windows: Option<Vec<Window>>,
}

/// Which clusters a stage chooses from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Clusters {
    /// Selects by the labels of Argo CD's cluster secrets. Default: every cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// A cluster label, such as a region. Clusters are taken round-robin over its values (domains),
    /// unlabelled ones last. Default: clusters are taken by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_key: Option<String>,
    /// How many clusters the stage takes from each domain, as a count or a percentage. Needs
    /// `topologyKey`. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_clusters_per_domain: Option<IntOrString>,
    /// How many clusters of one domain may be in flight at once, as a count or a percentage. Needs
    /// `topologyKey`. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable_per_domain: Option<IntOrString>,
    /// Run the stage once for each value of a label. Each value has its own budgets, bake and
    /// checks, under one approval. Default: no split.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split_by: Option<SplitBy>,
}

/// Splits a stage by a cluster label.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SplitBy {
    /// The cluster label to split by.
    pub key: String,
    /// The values that go first; the rest follow by name. Default: all by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Vec<String>>,
}

/// Which of a cluster's Applications a stage syncs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Applications {
    /// Selects by the Applications' labels. Default: all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// How many of one cluster's Applications sync at once, as a count or a percentage.
    /// Default: 100%.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_parallel: Option<IntOrString>,
}

/// Which clusters are drained, and how long to wait for them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Requeue {
    /// The labels of a drained cluster, which gets no sync while it matches. Must not be empty.
    pub selector: LabelSelector,
    /// The length of one attempt. An undrained cluster is picked up at once. Default: 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
    /// How many attempts to wait for. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<i32>,
    /// After the last attempt: `Fail` fails the run, `Skip` goes on and lets the cluster catch up
    /// when it is undrained. Default: Fail.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_exhausted: Option<OnExhausted>,
}

/// How the rollouts inside each cluster are stepped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Workloads {
    /// Who approves each step: echelon (`Auto`) or `echelon approve` (`Manual`). Default: Auto.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume: Option<Resume>,
    /// How long a step must hold, with its new pods ready, before it is approved. Default: 0s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_hold: Option<String>,
    /// Admit clusters in whole waves, and hold each step until the wave has passed the one before.
    /// Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lockstep: Option<bool>,
    /// How many pods of a CloneSet or a StatefulSet are updated after each batch, as counts or
    /// percentages, such as [1, 25%, 100%]. Default: neither is stepped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batches: Option<Vec<IntOrString>>,
    /// The same for CloneSets alone. Default: `batches`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clone_set_batches: Option<Vec<IntOrString>>,
}

choices! {
    /// Whether a stage waits for a person.
    Approval: None | Manual
}
choices! {
    /// What follows the last attempt on a drained cluster.
    OnExhausted: Fail | Skip
}
choices! {
    /// Who approves the steps of in-cluster rollouts.
    Resume: Auto | Manual
}
