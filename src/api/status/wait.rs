//! What a rollout waits for.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The wait that holds the rollout up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WaitingOn {
    /// What is waited for.
    pub reason: WaitReason,
    /// The cluster that is waited for, if it is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// The stage that needs an approval, if that is what is waited for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// The rollout that is waited for: a dependency, or the one that goes first under a budget.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<String>,
    /// The RolloutBudget that has no room, if that is what is waited for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<String>,
    /// The run that waits, if it is not the latest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<u32>,
    /// When the wait began.
    pub since: DateTime<Utc>,
    /// When it ends by itself, or turns into a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<DateTime<Utc>>,
}

/// In order of urgency: of several waits, status names the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum WaitReason {
    Configuration,
    Source,
    Resume,
    Retry,
    Approval,
    InCluster,
    StepApproval,
    PruneConfirmation,
    Member,
    Sync,
    Health,
    Step,
    OtherOperation,
    EarlierRun,
    Refresh,
    TemplateEdits,
    Comparison,
    Window,
    Drained,
    Budget,
    Dependency,
    Bake,
    Check,
    SignOfLife,
    Upstream,
    Turn,
}

impl WaitReason {
    /// True if only a person ends this wait.
    pub(crate) fn needs_a_person(self) -> bool {
        self <= Self::PruneConfirmation && self != Self::Source
    }
}
