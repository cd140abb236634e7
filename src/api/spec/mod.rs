//! The resources as people write them. Every doc comment here is shown by `kubectl explain`.
//!
//! Nothing has a default in the schema: a stored default would override a policy.

mod gates;
mod incident;
mod stage;

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::gates::{Check, PrometheusCheck, SecretRef, WebhookCheck, Window, WindowKind};
pub use self::incident::{ExpediteSettings, RollbackSettings};
pub use self::stage::{Applications, Approval, Clusters, OnExhausted, Requeue, Resume, SplitBy, Stage, Workloads};
use super::status::RolloutStatus;

/// Carries each release of a set of Argo CD Applications across their clusters, in stages.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "echelon.dev",
    version = "v1alpha1",
    kind = "ProgressiveRollout",
    shortname = "pro",
    category = "echelon",
    namespaced,
    status = "RolloutStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "non_exhaustive",
    doc = "Carries each release of a set of Argo CD Applications across their clusters, in stages.",
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Stage","type":"string","jsonPath":".status.stage"}"#,
    printcolumn = r#"{"name":"Progress","type":"string","jsonPath":".status.progress"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProgressiveRolloutSpec {
    /// The ApplicationSet whose Applications this rollout governs, in the rollout's namespace.
    /// Give this, `applicationSelector`, or both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_ref: Option<SourceRef>,
    /// Selects the Applications to govern by their labels, instead of `sourceRef` or narrowing it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application_selector: Option<LabelSelector>,
    /// Take only the revisions that another rollout has completed. Default: take every release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<After>,
    /// Rollouts whose apps must be up to date and Healthy on a cluster before this one syncs an app there. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depends_on: Option<Vec<DependsOn>>,
    /// A RolloutPolicy that supplies every field this rollout leaves out. Its Deny windows always
    /// apply. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_ref: Option<PolicyRef>,
    /// A paused rollout only watches and reports. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    // The fields that a policy can supply.
    #[serde(flatten)]
    pub settings: RolloutPolicySpec,
}

/// Stages and settings that many rollouts share through `policyRef`.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "echelon.dev",
    version = "v1alpha1",
    kind = "RolloutPolicy",
    plural = "rolloutpolicies",
    category = "echelon",
    namespaced,
    derive = "Default",
    derive = "PartialEq",
    attr = "non_exhaustive",
    doc = "Stages and settings that many rollouts share through `policyRef`."
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RolloutPolicySpec {
    /// How each Application is synced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<SyncSettings>,
    /// When a newer release lands during a run: `Restart` begins again from the first stage, `Finish`
    /// lets the run end first, `Pipeline` sends it after the run, stage by stage. Default: Restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_new_release: Option<OnNewRelease>,
    /// When a run fails: `Halt` leaves everything as it is, `RollbackFailed` returns the failed
    /// clusters to their last good release, `RollbackStage` the whole stage, `RollbackAll` every
    /// app. Default: Halt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,
    /// After a rollback, an undo or a hotfix: `Hold` starts nothing until `echelon retry`, `Continue` takes the next
    /// commit. Default: Hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_rollback: Option<AfterRollback>,
    /// How a rollback goes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback: Option<RollbackSettings>,
    /// What `echelon expedite` may do beyond skipping bakes and windows. Default: nothing more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expedite: Option<ExpediteSettings>,
    /// When a cluster departs from what was deployed: `Report` says so, `Repair` also syncs it
    /// back, within its stage's budget and windows. Default: Report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift: Option<Drift>,
    /// How often an app that is behind the branch is synced to what it runs again, without hooks.
    /// Such an app reads OutOfSync whatever it runs, so drift hides there. Default: never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reapply_every: Option<String>,
    /// How many finished runs to remember, from 1 to 50. Default: 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_limit: Option<i32>,
    /// How long a cluster must stay Healthy before it counts as done. Default: 5s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_healthy: Option<String>,
    /// A cluster that is Degraded this long after its sync has failed. Default: 2m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_degraded: Option<String>,
    /// A cluster that is not done this long after it was admitted has failed. Waiting for a person,
    /// a window or peers does not count. Default: 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_deadline: Option<String>,
    /// Which clusters are drained, and how long to wait for them. Default: none is drained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue: Option<Requeue>,
    /// When syncs may start: never in a Deny window and, if there are Allow windows, only in one of
    /// them. Default: at any time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub windows: Option<Vec<Window>>,
    /// The stages that a release passes, in order: from 1 to 50. A rollout without `policyRef` must
    /// have them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stages: Option<Vec<Stage>>,
}

/// Names an ApplicationSet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SourceRef {
    /// `argoproj.io`, with or without `/v1alpha1`. That is also the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_group: Option<String>,
    /// `ApplicationSet`, which is also the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The ApplicationSet's name.
    pub name: String,
}

/// Names the rollout that goes first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct After {
    /// The name of a ProgressiveRollout in the same namespace.
    pub rollout: String,
}

/// Names a rollout that goes first on each cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DependsOn {
    /// The name of another ProgressiveRollout in the same namespace.
    pub rollout: String,
}

/// Names a RolloutPolicy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PolicyRef {
    /// The name of a RolloutPolicy in the same namespace.
    pub name: String,
}

/// How each Application is synced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SyncSettings {
    /// Delete resources that are no longer in the source. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prune: Option<bool>,
    /// Sync a release even if it leaves an Application without resources, or without pods. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_empty: Option<bool>,
    /// How Argo CD retries a sync that fails. Default: the Application's own policy, else 2 retries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
}

/// Argo CD's retry policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Retry {
    /// Retries after the first try; -1 retries until `progressDeadline`. Default: 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<i64>,
    /// The wait between tries. Default: Argo CD's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff: Option<Backoff>,
}

/// The wait between the tries of a sync.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Backoff {
    /// The wait that `factor` multiplies. Default: 5s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<String>,
    /// Multiplies the wait after each try. Default: 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub factor: Option<i64>,
    /// The longest wait. Default: 3m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_duration: Option<String>,
}

/// A Kubernetes label selector. An empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LabelSelector {
    /// Labels that must all be present, with these values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_labels: Option<BTreeMap<String, String>>,
    /// Requirements that must all hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_expressions: Option<Vec<LabelRequirement>>,
}

/// A requirement on one label.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LabelRequirement {
    /// The label's key.
    pub key: String,
    /// `In`, `NotIn`, `Exists` or `DoesNotExist`. `NotIn` also matches when the label is absent.
    pub operator: Operator,
    /// The values for `In` and `NotIn`; the other operators take none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<Vec<String>>,
}

/// Declares a field's choices. The first is the default; the field's own comment explains them.
macro_rules! choices {
    ($(#[$doc:meta])* $name:ident: $default:ident $(| $other:ident)+) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[non_exhaustive]
        pub enum $name {
            #[default]
            $default,
            $($other),+
        }
    };
}
use choices;

choices! {
    /// How a requirement compares a label.
    Operator: In | NotIn | Exists | DoesNotExist
}
choices! {
    /// What a newer release does to a run.
    OnNewRelease: Restart | Finish | Pipeline
}
choices! {
    /// What follows a failed run.
    OnFailure: Halt | RollbackFailed | RollbackStage | RollbackAll
}
choices! {
    /// What follows a rollback.
    AfterRollback: Hold | Continue
}
choices! {
    /// What is done about drift.
    Drift: Report | Repair
}
