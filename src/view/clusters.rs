//! Where a cluster stands in the latest run.

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClusterReport {
    pub name: String,
    pub region: String,
    pub state: ClusterState,
    /// The stage that took it, or passed it over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'static str>,
}

/// In order of how much attention each needs. A cluster shows the state of its app that needs most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum ClusterState {
    Unchanged,
    Done,
    Pending,
    RolledBack,
    Deferred,
    InFlight,
    RollingBack,
    Undone,
    Failed,
}

impl ClusterState {
    pub fn words(self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged",
            Self::Done => "done",
            Self::Pending => "pending",
            Self::RolledBack => "rolled back",
            Self::Deferred => "passed over",
            Self::InFlight => "in flight",
            Self::RollingBack => "rolling back",
            Self::Undone => "undone",
            Self::Failed => "failed",
        }
    }
}
