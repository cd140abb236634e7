//! Windows and checks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::choices;

/// A time in which syncs are allowed or denied: by `schedule` and `duration`, or by dates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Window {
    /// `Allow` or `Deny`. Where they overlap, Deny wins.
    pub kind: WindowKind,
    /// When the window begins, as five cron fields: minute, hour, day, month, weekday. For example
    /// "0 9 * * MON-THU".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// How long the window lasts each time. Goes with `schedule`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<String>,
    /// When the window begins: "2027-11-25T00:00:00Z", or without an offset for local time in the
    /// window's time zone. Default: it has begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// When the window ends, written like `from`. Default: never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    /// An IANA time zone, such as Europe/London. Default: UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// Instead of `timeZone`: the annotation of each cluster secret that holds the cluster's own
    /// time zone. A cluster without it gets no sync.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone_from: Option<String>,
    /// Shown in status while this window holds a sync back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A question that a release must pass: give `prometheus` or `webhook`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Check {
    /// Free text of up to 63 characters, unique in the stage.
    pub name: String,
    /// Compare an instant query with a threshold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<PrometheusCheck>,
    /// Ask a service of your own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<WebhookCheck>,
    /// The time between two calls. Default: 1m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
    /// How many failures are tolerated, up to 100. Default: 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_limit: Option<i32>,
}

/// An instant query, every series of which must lie between `min` and `max`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PrometheusCheck {
    /// The server's base URL, without /api/v1/query. The controller must allow it with
    /// `--allow-check-url`. It may hold placeholders, like `query`.
    pub url: String,
    /// PromQL that gives a scalar or a vector. With `${cluster}`, `${app}` or `${labels.KEY}`
    /// inside a quoted string, the check runs for each cluster.
    pub query: String,
    /// The lowest value that passes. Give `min`, `max` or both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    /// The highest value that passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// Credentials, headers and a CA for the call. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
}

/// A POST that describes the run, answered with pass, fail or not yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WebhookCheck {
    /// Where to post. The controller must allow it with `--allow-check-url`. With `${cluster}`,
    /// `${app}` or `${labels.KEY}`, the check runs for each cluster.
    pub url: String,
    /// Credentials, headers and a CA for the call. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
}

/// Names a Secret for a check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SecretRef {
    /// A Secret of the rollout's namespace, labelled `echelon.dev/secret-type: check`. Its keys,
    /// all optional: `token`, or `username` and `password`; `ca.crt`; `header.NAME`.
    pub name: String,
}

choices! {
    /// Whether a window opens or closes.
    WindowKind: Allow | Deny
}
