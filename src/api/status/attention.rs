//! The clusters and apps that need a look.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something that a person may want to look at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Attention {
    /// The kind of trouble.
    pub kind: Concern,
    /// The cluster, if it concerns one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// The Application, if it concerns one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    /// How often a drained cluster has been passed over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    /// What is wrong, and the cure.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Concern {
    Failed,
    RollbackFailed,
    NoGoodTarget,
    LeftBehind,
    Undone,
    Configuration,
    Starved,
    Unreadable,
    Claimed,
    NoCluster,
    Removed,
    Unknown,
    Member,
    StepsSkipped,
    PartWay,
    Drained,
    Skipped,
    Joining,
    NoStage,
    BeyondQuota,
    Drifted,
    Unhealthy,
    AwaitingPrune,
    Hydration,
    Unvouched,
    NothingToStep,
}
