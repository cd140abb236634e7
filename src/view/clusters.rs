//! Where a cluster stands in the run that has it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::running::Running;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClusterReport {
    pub name: String,
    pub region: String,
    pub state: ClusterState,
    /// The run that has it, while earlier runs are under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<u32>,
    /// The stage that took it, or passed it over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'static str>,
    /// Empty unless the Applications were read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub apps: Vec<Running>,
}

/// In order of how much attention each needs. A cluster shows the state of its app that needs most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum ClusterState {
    Unchanged,
    Done,
    Pending,
    RolledBack,
    Skipped,
    Deferred,
    /// It serves part of a release that has stopped there.
    PartWay,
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
            Self::Skipped => "skipped",
            Self::Deferred => "passed over",
            Self::PartWay => "part-way",
            Self::InFlight => "in flight",
            Self::RollingBack => "rolling back",
            Self::Undone => "undone",
            Self::Failed => "failed",
        }
    }
}

/// How many are in each state, in the order of a release's progress.
pub fn tally<'a>(clusters: impl Iterator<Item = &'a ClusterReport>) -> Vec<(ClusterState, usize)> {
    let mut counts = BTreeMap::new();
    for cluster in clusters {
        *counts.entry(cluster.state).or_default() += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(state, _)| *state == ClusterState::Pending);
    counts
}
/// Shares `width` cells in proportion, and never rounds a part away: one failure among 10,000 shows.
pub fn shares(parts: &[usize], width: usize) -> Vec<usize> {
    let total = parts.iter().sum::<usize>().max(1);
    let share = |part: &usize| (part * width / total).max(usize::from(*part > 0));
    let mut shares: Vec<_> = parts.iter().map(share).collect();
    let given: usize = shares.iter().sum();
    if let Some(largest) = shares.iter_mut().max().filter(|share| **share > 0) {
        *largest = (*largest + width).saturating_sub(given).max(1);
    }
    shares
}
