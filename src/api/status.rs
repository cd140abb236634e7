//! What the controller stores on a rollout: its whole memory, apart from the roster.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use super::log::{Transition, TransitionKind};
pub(crate) use super::run::good_runs;
pub use super::run::{
    CheckStatus, EarlierRun, Milestone, Outcome, Pin, Rollback, Run, StageState, StageStatus, Trigger, Verdict,
};

/// The most entries of `status.workloads`.
pub(crate) const WORKLOADS_LISTED: usize = 24;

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

/// A cluster that a person has taken out of the rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Skip {
    /// The cluster's name.
    pub cluster: String,
    /// Who asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// Why they asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// When it was taken out.
    pub since: DateTime<Utc>,
}

/// One aspect of the rollout's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Condition {
    /// Ready, Reconciling or Stalled.
    #[serde(rename = "type")]
    pub kind: String,
    /// True or False.
    pub status: String,
    /// The cause, in one word.
    pub reason: String,
    /// The cause, in a sentence.
    #[serde(default)]
    pub message: String,
    /// The generation of the spec that this describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// When `status` last changed.
    pub last_transition_time: DateTime<Utc>,
}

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

/// A request that a person made through an annotation, and its answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Acknowledgement {
    /// approve, retry, abort, rollback, undo, expedite, promote, skip, unskip, pause or resume.
    pub verb: String,
    /// The annotation's value, cut short if it is long.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// The request's `VERB-id`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Who asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// Why they asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// When it was answered.
    pub at: DateTime<Utc>,
    /// False if it was refused.
    pub accepted: bool,
    /// What was done, or why not.
    pub message: String,
}

/// A run that starts as soon as the newest release is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NextRun {
    /// The newest release is looked up after this time.
    pub since: DateTime<Utc>,
    /// True if a person asked for it, so that an unfixed failure does not hold it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requested: bool,
    /// True if it will skip bakes and echelon's windows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expedited: bool,
    /// The stage at which it will begin, if not the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_stage: Option<String>,
    /// The revisions that a person named. It has the good release's for the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<Pin>,
}
