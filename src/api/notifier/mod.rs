//! The `RolloutNotifier` as people write it. Every doc comment here is shown by `kubectl explain`.

mod status;
pub(crate) mod validate;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::status::{FollowedRollout, FollowedRun, Note, NotifierStatus, QueuedEvent, RunState, TestResult};
use super::spec::LabelSelector;

/// A new value of this annotation has the controller send a sample.
pub(crate) const TEST_ANNOTATION: &str = "echelon.dev/test";

/// Tells a chat, a pager, a Git host or a service of your own about the releases of some rollouts.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "echelon.dev",
    version = "v1alpha1",
    kind = "RolloutNotifier",
    category = "echelon",
    namespaced,
    status = "NotifierStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "non_exhaustive",
    doc = "Tells a chat, a pager, a Git host or a service of your own about the releases of some rollouts.",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[0].status"}"#,
    printcolumn = r#"{"name":"Delivered","type":"date","jsonPath":".status.lastDelivery.at"}"#,
    printcolumn = r#"{"name":"Dropped","type":"integer","jsonPath":".status.dropped"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[0].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RolloutNotifierSpec {
    /// The rollouts to tell of. Default: every rollout of the namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollouts: Option<NotifiedRollouts>,
    /// The events to tell of. `github` and `gitlab` take none. Default: those that suit the sink.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<NotifierEvent>>,
    /// Post each event as a CloudEvent. Give exactly one of the six sinks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<WebhookSink>,
    /// Keep one Slack message for each run up to date, or post each event to an incoming webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slack: Option<SlackSink>,
    /// Post each event as a card to a Microsoft Teams workflow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub teams: Option<TeamsSink>,
    /// Trigger a PagerDuty alert on a failure, and resolve it when the rollout is Healthy again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pager_duty: Option<PagerDutySink>,
    /// Keep a status on the released commit, on GitHub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub github: Option<CommitSink>,
    /// Keep a status on the released commit, on GitLab.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gitlab: Option<CommitSink>,
}

/// Picks rollouts of the notifier's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NotifiedRollouts {
    /// Selects rollouts by their labels. Default: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum NotifierEvent {
    RunStarted,
    StagePassed,
    PersonNeeded,
    ClusterFailed,
    RunFailed,
    RunSucceeded,
    RunSuperseded,
    RollbackStarted,
    RolledBack,
    RollbackFailed,
    RequestAccepted,
}

impl NotifierEvent {
    pub(crate) const ALL: &[Self] = &[
        Self::RunStarted,
        Self::StagePassed,
        Self::PersonNeeded,
        Self::ClusterFailed,
        Self::RunFailed,
        Self::RunSucceeded,
        Self::RunSuperseded,
        Self::RollbackStarted,
        Self::RolledBack,
        Self::RollbackFailed,
        Self::RequestAccepted,
    ];
}

/// A service of your own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WebhookSink {
    /// Where to post. The controller must allow it with `--allow-notify-url`. Default: the Secret's key `url`,
    /// which is the place for a URL that holds a token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// A Secret with any of `url`, `hmacKey`, `token`, `username` and `password`, and `header.NAME`. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<NotifierSecretRef>,
}

/// A Slack channel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SlackSink {
    /// The ID of the channel that a bot posts to, such as C0123456789. Leave it out for an incoming webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    /// The base URL of the API that the bot calls. Default: `https://slack.com/api`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// A Secret with the bot's `token`, or without `channel` the incoming webhook's `url`.
    pub secret_ref: NotifierSecretRef,
}

/// A Microsoft Teams workflow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TeamsSink {
    /// A Secret with the workflow's `url`.
    pub secret_ref: NotifierSecretRef,
}

/// A PagerDuty service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PagerDutySink {
    /// The base URL of the Events API. Default: `https://events.pagerduty.com`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// A Secret with the integration's `routingKey`.
    pub secret_ref: NotifierSecretRef,
}

/// A Git host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CommitSink {
    /// The base URL of the API. Default: `https://api.github.com`, or `https://gitlab.com/api/v4`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Only this repository, such as acme/shop. The apps may read it from any URL that ends so, as from a mirror.
    /// Default: every repository that they read from the host of `url`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// What the status's name begins with. The rollout's namespace and name follow. Default: echelon.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// A Secret with a `token` that may write commit statuses.
    pub secret_ref: NotifierSecretRef,
}

/// Names a Secret for a notifier.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NotifierSecretRef {
    /// A Secret of the notifier's namespace, labelled `echelon.dev/secret-type: notifier`. For a server with a
    /// private CA, it may also hold `ca.crt`.
    pub name: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_of_all_events_leaves_none_out() {
        let schema = schemars::schema_for!(NotifierEvent);
        assert_eq!(schema.get("enum"), Some(&serde_json::json!(NotifierEvent::ALL)));
    }
}
