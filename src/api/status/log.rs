//! The part of the status that says what has lately happened.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Acknowledgement;
use crate::quote::clip;

const MESSAGE_LENGTH: usize = 400;

/// One thing that happened to the rollout. Each is also reported as a Kubernetes Event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Transition {
    /// Entries are numbered from 1, without gaps.
    pub number: u64,
    /// When it happened.
    pub at: DateTime<Utc>,
    /// What happened. It is the Event's reason.
    pub kind: TransitionKind,
    /// The run that it is about. 0 before the first.
    pub run: u32,
    /// The stage that it is about, if it is about one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// The cluster that it is about, if it is about one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// The request that was answered, if one was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Acknowledgement>,
    /// The same in a sentence.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum TransitionKind {
    RunStarted,
    RunSucceeded,
    RunFailed,
    RunSuperseded,
    StagePassed,
    StageEmpty,
    StageSkipped,
    ClusterFailed,
    ClusterJoined,
    AppRemoved,
    RollbackStarted,
    RolledBack,
    RollbackFailed,
    RequestAccepted,
    RequestRefused,
    RosterRebuilt,
    Stalled,
    MarksLeft,
    LeftHeld,
    PersonNeeded,
}

impl Transition {
    /// It gets its number when it is appended to the log.
    pub(crate) fn new(kind: TransitionKind, run: u32, at: DateTime<Utc>, message: String) -> Self {
        let message = clip(message, MESSAGE_LENGTH);
        Self { number: 0, at, kind, run, stage: None, cluster: None, request: None, message }
    }
}

impl TransitionKind {
    pub(crate) fn is_warning(self) -> bool {
        use TransitionKind::*;
        let is_routine = matches!(self, RunStarted | RunSucceeded | RunSuperseded | StagePassed | ClusterJoined);
        !is_routine && !matches!(self, RolledBack | RequestAccepted | PersonNeeded)
    }
}
