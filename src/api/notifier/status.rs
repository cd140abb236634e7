//! What the controller stores on a notifier: how delivery goes, and all that it must remember across a crash.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::NotifierEvent;
use crate::api::status::{Condition, Pin, is_default};

/// How delivery goes. Written by the controller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NotifierStatus {
    /// The generation of the spec that this status describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// Ready. While it is False, its message has the cause and the cure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The latest thing that the sink has taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_delivery: Option<Note>,
    /// The latest error, and when it began. It stays after delivery has resumed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_error: Option<Note>,
    /// How many messages were given up, over the notifier's life.
    #[serde(default)]
    pub dropped: u64,
    /// The latest message that was given up, and why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_drop: Option<Note>,
    /// The answer to the latest `echelon notify test`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<TestResult>,
    /// The events that the sink has yet to take, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queue: Vec<QueuedEvent>,
    /// The rollouts that it follows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rollouts: Vec<FollowedRollout>,
    /// Hash of where the messages go, which shows when those already sent are out of reach.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) destination: String,
}

/// Something that happened to the notifier.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Note {
    /// When it happened.
    pub at: DateTime<Utc>,
    /// What happened.
    pub message: String,
}

/// What became of a sample.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TestResult {
    /// The value of the annotation `echelon.dev/test` that asked for it.
    pub id: String,
    /// True if the sink has taken it.
    pub delivered: bool,
    /// What was sent, or why nothing was.
    pub message: String,
}

/// An entry of a rollout's log, kept until the sink has taken it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct QueuedEvent {
    /// The rollout's UID.
    pub uid: String,
    /// Its number in the rollout's log.
    pub number: u64,
    /// When it happened.
    pub at: DateTime<Utc>,
    /// What happened.
    pub event: NotifierEvent,
    /// The run that it is about. 0 before the first.
    pub run: u32,
    /// The stage that it is about, if it is about one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// The cluster that it is about, if it is about one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// The same in a sentence.
    pub message: String,
    /// The commands that answer it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<String>,
}

/// How far one rollout has been followed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FollowedRollout {
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// The number of the last entry of its log that was read.
    #[serde(default)]
    pub number: u64,
    /// The time of that entry, since a restored rollout uses numbers again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<DateTime<Utc>>,
    /// The latest run that has triggered an alert, until that is resolved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alerted: Option<u32>,
    /// Its runs of which there may be more to tell, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<FollowedRun>,
}

/// What has been told of one run, and enough to tell the rest after the rollout has forgotten it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FollowedRun {
    /// The run's number.
    pub number: u32,
    /// How it stood when it was last seen.
    #[serde(default)]
    pub state: RunState,
    /// Its pins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<Pin>,
    /// How many of its failed clusters have been told of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: u32,
    /// True while its Slack message or its commit status is kept up to date.
    #[serde(default, skip_serializing_if = "is_default")]
    pub open: bool,
    /// When its Slack message may have been posted, while the answer is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub posting: Option<DateTime<Utc>>,
    /// The `ts` of its Slack message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// Hash of what its message, or the status on each of its commits, now says.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub shown: BTreeMap<String, String>,
    /// How often those have been written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub writes: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum RunState {
    #[default]
    UnderWay,
    Succeeded,
    Failed,
    Superseded,
    RollingBack,
    RolledBack,
    RollbackFailed,
    Abandoned,
}
