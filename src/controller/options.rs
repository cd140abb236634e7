//! The flags of `echelon controller`.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use url::Url;

use super::cache::FeedId;
use super::shard::Shard;
use crate::api::notifier::validate::parse_url;
use crate::api::selector::{is_label_value, is_object_name};
use crate::hub::ALL_NAMESPACES;
use crate::outbound::UrlPrefix;
use crate::telemetry::logs::LogFormat;

#[derive(clap::Args)]
pub struct Options {
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    pub(super) listen: SocketAddr,
    /// The namespace of Argo CD's cluster secrets and projects. Its rollouts are always watched
    #[arg(long, value_name = "NAME", default_value = "argocd", value_parser = namespace)]
    pub(super) argocd_namespace: String,
    /// Also watch the rollouts and Applications of this namespace, or of all with '*'. Repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = namespace_or_all)]
    pub(super) watch_namespace: Vec<String>,
    /// Act only while holding a Lease in Argo CD's namespace, so that several replicas can run
    #[arg(long)]
    pub(super) leader_elect: bool,
    /// Look after the rollouts and notifiers labelled echelon.dev/shard=NAME. Those without the label are in 'default'
    #[arg(long, value_name = "NAME", default_value = "default")]
    pub(super) shard: Shard,
    /// How to write the log. RUST_LOG sets its level
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    pub(super) log_format: LogFormat,
    /// Export a metric series for each cluster that needs attention
    #[arg(long)]
    pub(super) cluster_metrics: bool,
    /// Let checks call URLs that start with this. Repeatable; without it no check runs
    #[arg(long, value_name = "PREFIX")]
    pub(super) allow_check_url: Vec<UrlPrefix>,
    /// Let notifiers call URLs that start with this. Repeatable; without it nothing is sent
    #[arg(long, value_name = "PREFIX")]
    pub(super) allow_notify_url: Vec<UrlPrefix>,
    /// Have notifications link to URL/rollouts/NAMESPACE/NAME
    #[arg(long, value_name = "URL", value_parser = page_url)]
    pub(super) ui_url: Option<Url>,
    /// Let a cluster secret's exec provider run this command. Repeatable
    #[arg(long, value_name = "COMMAND")]
    pub(super) allow_exec_command: Vec<String>,
}

impl Options {
    /// The namespaces that hold rollouts, none of them twice.
    pub(super) fn namespaces(&self) -> Vec<String> {
        let mut all: BTreeSet<_> = self.watch_namespace.iter().chain([&self.argocd_namespace]).cloned().collect();
        match all.take(ALL_NAMESPACES) {
            Some(every) => vec![every],
            None => all.into_iter().collect(),
        }
    }

    pub(super) fn feeds(&self) -> Vec<FeedId> {
        let feed = |kind, namespace: &String| FeedId { kind, namespace: namespace.clone() };
        let mut feeds = Vec::from(FeedId::GLOBAL.map(|kind| feed(kind, &self.argocd_namespace)));
        for namespace in self.namespaces() {
            feeds.extend(FeedId::LOCAL.map(|kind| feed(kind, &namespace)));
        }
        feeds
    }
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let valid = is_object_name(text) && is_label_value(text) && !text.contains('.');
    valid.then(|| text.to_owned()).ok_or("a namespace is up to 63 lower-case letters, digits and dashes")
}

fn page_url(text: &str) -> Result<Url, &'static str> {
    let url = Some(parse_url(text)?).filter(|url| url.query().is_none() && url.as_str().len() <= 200);
    url.ok_or("must have no query and at most 200 characters, such as https://echelon.example.com")
}

fn namespace_or_all(text: &str) -> Result<String, &'static str> {
    match text {
        ALL_NAMESPACES => Ok(text.to_owned()),
        _ => namespace(text),
    }
}
