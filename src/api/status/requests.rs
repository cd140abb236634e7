//! What people have asked for: the answers, the skipped clusters and the run that is owed.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Pin, is_default};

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
