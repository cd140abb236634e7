//! The part of the status that records a run and its stages.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Acknowledgement, TransitionKind, WaitingOn, is_default};

/// One release's trip through the stages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Run {
    /// Runs are numbered from 1.
    pub number: u32,
    /// The first few revisions that the run is pinned to. The roster has them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<Pin>,
    /// Why it started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Trigger>,
    /// When it started.
    pub started_at: DateTime<Utc>,
    /// When it succeeded, failed or was superseded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<DateTime<Utc>>,
    /// How it ended. Absent while it is under way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// Why it ended so.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// True if no commit starts the next run: only `echelon retry` or `echelon expedite` does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
    /// True if it skips bakes and echelon's windows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expedited: bool,
    /// The stage at which it began, if it left earlier ones out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_stage: Option<String>,
    /// True if it carries revisions that a person named, and not the newest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hotfix: bool,
    /// If it succeeded without changing any app: the earlier run that brought what they run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_as: Option<u32>,
    /// The earlier run whose failure has stopped it, since its release probably holds the same fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_by: Option<u32>,
    /// How many runs in a row before it were superseded before their last stage, under `onNewRelease: Restart`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarts: u32,
    /// The run of the `after` rollout that it follows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<u32>,
    /// The UID of that rollout, since one that is made again numbers its runs from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) follows_uid: Option<String>,
    /// Its pins were the newest revisions at this time or later. Kept only while a rollout depends on this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) newest_at: Option<DateTime<Utc>>,
    /// Its rollback, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollback: Option<Rollback>,
    /// The latest things that people did to it, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<Acknowledgement>,
    /// What befell its stages and clusters, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<Milestone>,
    /// How many entries the timeline has given up to stay small.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeline_omits: u32,
    /// The latest change of a done app's health that it has accounted for, in seconds on Argo CD's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) health_seen: Option<i64>,
    /// The stage whose approval its log has asked for, until that is given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval_asked: Option<String>,
    /// The ControllerRevisions that hold its roster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) roster: Vec<String>,
}

/// A run that is under way, and is not the latest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EarlierRun {
    /// The run.
    pub run: Run,
    /// Its stages, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageStatus>,
    /// The stage that it is in, or waits to enter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// What it is doing.
    #[serde(default)]
    pub message: String,
    /// What it waits for, for machines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_on: Option<WaitingOn>,
    /// The state of each app of its roster, packed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) packed: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Outcome {
    Succeeded,
    Failed,
    Superseded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Trigger {
    FirstSight,
    Commit,
    Chart,
    TemplateEdit,
    Request,
    Repeat,
}

/// One entry of a run's timeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Milestone {
    /// When it happened.
    pub at: DateTime<Utc>,
    /// What happened.
    pub kind: TransitionKind,
    /// The same in a sentence.
    pub message: String,
}

/// The revision that a run fixes for one repository, chart, targetRevision and tagPrefix.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pin {
    /// The repository's URL, without credentials.
    pub repository: String,
    /// The Helm chart, if the source is one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub chart: String,
    /// The branch, tag or version range that the apps follow.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub target_revision: String,
    /// The source's `tagPrefix`, if it has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tag_prefix: String,
    /// True for the dry commit from which Argo CD's source hydrator made the pins of the hydrated branches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dry: bool,
    /// The commit, version or digest.
    pub revision: String,
    /// The revision of the last good release before the run, if that is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

/// The return of apps to their good targets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rollback {
    /// The run that the apps return to, if one was named or had to be chosen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<u32>,
    /// True if a person asked for it, so that it goes on while the rollout is paused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requested: bool,
    /// How many of a stage's clusters return at once, if the request said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<String>,
    /// Whether it prunes, if the request said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prune: Option<bool>,
    /// When it started.
    pub started_at: DateTime<Utc>,
    /// When the last app had returned or failed to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<DateTime<Utc>>,
    /// Apps that it is to return.
    #[serde(default)]
    pub total: u32,
    /// Apps that have returned.
    #[serde(default)]
    pub returned: u32,
    /// Apps that could not be returned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: u32,
}

/// One stage of the run, or one value of a split stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StageStatus {
    /// The stage's name.
    pub name: String,
    /// The value of `splitBy.key`. Empty for the clusters that lack the label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split: Option<String>,
    /// How far it has come.
    #[serde(default)]
    pub state: StageState,
    /// Hash of the stage's spec, which shows an edit.
    #[serde(default)]
    pub(crate) hash: String,
    /// Clusters that it selects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub matched: u32,
    /// Clusters that it is to carry the release to. Fixed when it opens.
    #[serde(default, skip_serializing_if = "is_default")]
    pub quota: u32,
    /// Clusters that have the release and are healthy on it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub done: u32,
    /// Clusters that the release does not change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unchanged: u32,
    /// Clusters that are admitted and not yet done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_flight: u32,
    /// Clusters that have failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: u32,
    /// Clusters that are passed over, being drained or not comparable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deferred: u32,
    /// When it opened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<DateTime<Utc>>,
    /// When its latest cluster became done. The bake counts from here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub done_at: Option<DateTime<Utc>>,
    /// When it passed or failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<DateTime<Utc>>,
    /// When it was approved for this run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_at: Option<DateTime<Utc>>,
    /// When a person ended its bake.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub promoted_at: Option<DateTime<Utc>>,
    /// True if a person has also waived the in-cluster steps that remained.
    #[serde(default, skip_serializing_if = "is_default")]
    pub promoted_in_full: bool,
    /// True if one of its apps was taken for healthy by time alone, so that it asks for a sign of life even without a bake.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) judged_by_time: bool,
    /// Its checks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckStatus>,
    /// A warning, or the cause of its failure.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Run {
    /// It succeeded, and nobody has taken it back.
    pub(crate) fn stands(&self) -> bool {
        self.outcome == Some(Outcome::Succeeded) && self.rollback.is_none()
    }

    /// It failed, or was rolled back.
    pub(crate) fn is_halted(&self) -> bool {
        self.outcome == Some(Outcome::Failed) || self.rollback.is_some()
    }

    /// Runs that left the fleet on the same release have the same number here.
    pub(crate) fn release(&self) -> u32 {
        self.same_as.unwrap_or(self.number)
    }
}

/// Of these runs, newest first, those whose releases led to the fleet's good one. A rollback to an earlier run takes back all in between.
pub(crate) fn good_runs<'a>(runs: impl IntoIterator<Item = &'a Run>) -> impl Iterator<Item = &'a Run> {
    let mut returned_to = None;
    runs.into_iter().filter(move |run| {
        if returned_to.is_some_and(|to| run.number > to) {
            return false;
        }
        let is_good = run.stands() || returned_to == Some(run.number);
        returned_to = run.rollback.as_ref().and_then(|rollback| rollback.to);
        is_good
    })
}

impl StageStatus {
    /// The name, with the value of a split stage: `prod (eu-west-1)`.
    pub(crate) fn title(&self) -> String {
        match self.split.as_deref() {
            None => self.name.clone(),
            Some("") => format!("{} (unlabelled)", self.name),
            Some(value) => format!("{} ({value})", self.name),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum StageState {
    #[default]
    Pending,
    Progressing,
    Baking,
    Passed,
    Unchanged,
    Empty,
    Skipped,
    Failed,
}

impl StageState {
    /// True if the release may go on to the next stage.
    pub(crate) fn is_cleared(self) -> bool {
        matches!(self, Self::Passed | Self::Unchanged | Self::Empty | Self::Skipped)
    }
}

/// The latest answer of a check. Of one that runs for each cluster, the worst.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CheckStatus {
    /// The check's name.
    pub name: String,
    /// Its verdict.
    #[serde(default)]
    pub verdict: Verdict,
    /// The value that it read, or why there is none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// The bounds that the value must keep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<String>,
    /// The cluster that this answer is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// Failures so far, over all clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: u32,
    /// When the last failure that was counted came in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_at: Option<DateTime<Utc>>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Verdict {
    Pass,
    #[default]
    NoAnswer,
    Fail,
}
