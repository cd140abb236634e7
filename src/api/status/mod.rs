//! What the controller stores on a rollout: its whole memory, apart from the roster.

mod attention;
mod condition;
mod log;
mod requests;
mod run;
mod wait;
mod workloads;

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::attention::{Attention, Concern};
pub use self::condition::Condition;
pub use self::log::{Transition, TransitionKind};
pub use self::requests::{Acknowledgement, NextRun, Skip};
pub(crate) use self::run::good_runs;
pub use self::run::{
    CheckStatus, EarlierRun, Milestone, Outcome, Pin, Rollback, Run, StageState, StageStatus, Trigger, Verdict,
};
pub use self::wait::{WaitReason, WaitingOn};
pub(crate) use self::workloads::WORKLOADS_LISTED;
pub use self::workloads::{PodsStatus, UndoState, UndoStatus, WorkloadStatus};

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Where the release stands. Written by the controller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RolloutStatus {
    /// The generation of the spec that this status describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// One word for the whole rollout.
    #[serde(default)]
    pub phase: Phase,
    /// What is happening, and what to do about it.
    #[serde(default)]
    pub message: String,
    /// The stage that the run is in, or stopped in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// Clusters that are done or unchanged, out of all that the stages select, such as "3/8".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
    /// What the rollout waits for, for machines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_on: Option<WaitingOn>,
    /// What the latest run is doing, while `message` speaks of an earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latest_message: Option<String>,
    /// What the latest run waits for, while `waitingOn` is an earlier one's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latest_waiting_on: Option<WaitingOn>,
    /// Ready, Reconciling and Stalled, as kstatus reads them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The latest run, under way or ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
    /// The stages of the latest run, in order. A split stage has one entry for each value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageStatus>,
    /// Under `onNewRelease: Pipeline`, the runs before the latest that are still under way, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_runs: Vec<EarlierRun>,
    /// What the fleet runs: the releases on the most clusters, and on how many.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<Release>,
    /// True if a failure holds the rollout, and a newer release than the one that failed has landed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub newer_release: bool,
    /// The clusters that `echelon skip` has taken out of this rollout.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skips: Vec<Skip>,
    /// The first few clusters of each kind that need a look.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attention: Vec<Attention>,
    /// How many there are of each kind, listed in `attention` or not.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attention_totals: BTreeMap<String, u32>,
    /// The first few in-cluster rollouts of the clusters that are in flight or part-way, waiting ones first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<WorkloadStatus>,
    /// Workloads that were undone in this run, or are about to be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undos: Vec<UndoStatus>,
    /// The runs before the latest that have ended, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Run>,
    /// The last request of each verb, and its answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<Acknowledgement>,
    /// The latest things that happened, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<Transition>,
    /// A run that is owed, and has not started yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_run: Option<NextRun>,
    /// Since when a request to expedite has waited for Argo CD to tell the newest release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) looking_since: Option<DateTime<Utc>>,
    /// Hash of the spec that the run was planned on, `paused` left out.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) spec_hash: String,
    /// The state of each app of the roster, packed. `echelon status` unpacks it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) packed: String,
}

/// What the status holds of one run that has stages: the latest, or an earlier one that is under way.
#[derive(Clone, Copy)]
pub(crate) struct StoredLane<'a> {
    pub run: Option<&'a Run>,
    pub stages: &'a [StageStatus],
    pub waiting_on: Option<&'a WaitingOn>,
    pub packed: &'a str,
}

impl AsRef<Self> for RolloutStatus {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl RolloutStatus {
    /// The latest run, the earlier ones that are under way, and then the history.
    pub(crate) fn runs(&self) -> impl Iterator<Item = &Run> + Clone {
        self.lanes().filter_map(|lane| lane.run).chain(&self.history)
    }

    /// Newest first.
    pub(crate) fn runs_under_way(&self) -> impl Iterator<Item = &Run> + Clone {
        self.lanes().filter_map(|lane| lane.run).filter(|run| run.outcome.is_none())
    }

    pub(crate) fn run_mut(&mut self, number: u32) -> Option<&mut Run> {
        let earlier = self.earlier_runs.iter_mut().map(|earlier| &mut earlier.run);
        self.run.iter_mut().chain(earlier).chain(&mut self.history).find(|run| run.number == number)
    }

    /// The runs that have stages, newest first. The first is the latest, even before there is one.
    pub(crate) fn lanes(&self) -> impl DoubleEndedIterator<Item = StoredLane<'_>> + Clone {
        let earlier = self.earlier_runs.iter().map(|earlier| StoredLane {
            run: Some(&earlier.run),
            stages: &earlier.stages,
            waiting_on: earlier.waiting_on.as_ref(),
            packed: &earlier.packed,
        });
        std::iter::once(self.latest_lane()).chain(earlier)
    }

    pub(crate) fn latest_lane(&self) -> StoredLane<'_> {
        let waiting_on = self.waiting_on.as_ref().filter(|wait| wait.run.is_none()).or(self.latest_waiting_on.as_ref());
        StoredLane { run: self.run.as_ref(), stages: &self.stages, waiting_on, packed: &self.packed }
    }

    /// What the run is doing, if it is an earlier one that is under way. Otherwise what the latest is doing.
    pub(crate) fn message_of(&self, run: u32) -> &str {
        let earlier = self.earlier_runs.iter().find(|earlier| earlier.run.number == run);
        earlier.map(|earlier| &earlier.message).or(self.latest_message.as_ref()).unwrap_or(&self.message)
    }

    /// True if `echelon skip` has taken this cluster out.
    pub(crate) fn has_skipped(&self, cluster: &str) -> bool {
        self.skips.iter().any(|skip| skip.cluster == cluster)
    }

    /// The answer to the last request of this verb.
    pub(crate) fn answer_to(&self, verb: &str) -> Option<&Acknowledgement> {
        self.requests.iter().find(|answer| answer.verb == verb)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Phase {
    #[default]
    Initial,
    Healthy,
    Progressing,
    Waiting,
    Paused,
    Failed,
    RollingBack,
    RolledBack,
    Terminating,
}

/// One release that some of the fleet runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Release {
    /// One for each source. None if it is not known what the apps run, as during a sync.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<String>,
    /// The clusters that have an app on it.
    pub clusters: u32,
}
