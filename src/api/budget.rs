//! `RolloutBudget`: limits that several rollouts share. Every doc comment here is shown by `kubectl explain`.

use chrono::{DateTime, Utc};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::LabelSelector;
use super::status::{Condition, is_default};

/// Limits how much several rollouts may change at once, on top of their stages' own limits.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "echelon.dev",
    version = "v1alpha1",
    kind = "RolloutBudget",
    category = "echelon",
    namespaced,
    status = "BudgetStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "non_exhaustive",
    doc = "Limits how much several rollouts may change at once, on top of their stages' own limits.",
    printcolumn = r#"{"name":"Rollouts","type":"integer","jsonPath":".status.rollouts"}"#,
    printcolumn = r#"{"name":"Changing","type":"integer","jsonPath":".status.changing"}"#,
    printcolumn = r#"{"name":"Waiting","type":"integer","jsonPath":".status.waiting"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RolloutBudgetSpec {
    /// The rollouts that share the budget. Default: every rollout of the namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollouts: Option<BudgetRollouts>,
    /// The clusters that it protects. Default: every cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clusters: Option<BudgetClusters>,
    /// How many rollouts may be changing one cluster at once, from 1 to 1000. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rollouts_per_cluster: Option<i32>,
    /// How many clusters may be changing at once, all rollouts together. A percentage is of the
    /// budget's clusters. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<IntOrString>,
    /// The same within each domain of `clusters.topologyKey`. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable_per_domain: Option<IntOrString>,
}

/// Selects rollouts of the budget's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct BudgetRollouts {
    /// Matches the labels of the ProgressiveRollouts. Default: all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
}

/// Selects clusters, and divides them into domains.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BudgetClusters {
    /// Matches the labels of Argo CD's cluster secrets. Default: all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// The label whose values are the domains, such as `region`. The clusters that lack it form one domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_key: Option<String>,
}

/// Who holds the budget, and who waits for it. Written by the controller, which never reads it back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct BudgetStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// What is happening, or what is wrong with the budget.
    pub message: String,
    /// Ready, which is False if the budget is invalid, spans shards or selects nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// How many rollouts it selects.
    pub rollouts: u32,
    /// How many clusters it selects.
    pub clusters: u32,
    /// How many of those clusters are changing.
    pub changing: u32,
    /// How many rollouts wait for it.
    pub waiting: u32,
    /// The first few rollouts that are changing its clusters.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holders: Vec<BudgetHolder>,
    /// The first few rollouts that wait for it, in the order of their turns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiters: Vec<BudgetWaiter>,
}

/// A rollout that is changing some of a budget's clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct BudgetHolder {
    /// The rollout's name.
    pub rollout: String,
    /// How many of the budget's clusters it is changing.
    pub changing: u32,
    /// The first few of them.
    pub clusters: Vec<String>,
}

/// A rollout that waits for a budget.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct BudgetWaiter {
    /// The rollout's name.
    pub rollout: String,
    /// The cluster that it would take first.
    pub cluster: String,
    /// The rollout that goes before it there.
    pub behind: String,
    /// Since when it has waited.
    pub since: DateTime<Utc>,
    /// True if its run is expedited, and so goes before the others.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expedited: bool,
}
