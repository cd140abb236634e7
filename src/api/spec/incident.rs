//! The settings for an incident: rollbacks and hotfixes.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a rollback goes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RollbackSettings {
    /// How many of a stage's clusters may return at once, as a count or a percentage. Stages still
    /// go latest first. Default: each stage's own budgets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<IntOrString>,
    /// Delete the resources that the good release lacks. Default: `sync.prune`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prune: Option<bool>,
}

/// What `echelon expedite` may do beyond skipping bakes and windows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExpediteSettings {
    /// `--from` may begin the run at this stage or an earlier one. Default: only at the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_stage: Option<String>,
    /// `--revision` may name a revision that no run has pinned, such as a fix that was cut from
    /// the good release. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub any_revision: Option<bool>,
}
