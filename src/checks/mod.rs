//! Calls checks: Prometheus queries and webhooks.
//!
//! A call keeps the rules of [`crate::outbound`], and uses no proxy.

mod prometheus;
mod slots;
#[cfg(test)]
mod tests;
mod webhook;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{RequestBuilder, StatusCode};
use url::Url;

use self::slots::Slots;
use crate::api::check::{Check, Probe};
use crate::api::status::Verdict;
use crate::api::strategy::Strategy;
use crate::api::template::{Placeholder, Template};
use crate::api::validate::FieldError;
use crate::model::{CheckAnswer, CheckCall};
use crate::outbound::{self, Credentials, Keyring, Purpose, Reply, TIMEOUT, UrlPrefix};
use crate::quote;

const PURPOSE: Purpose = Purpose { label: "check", own_keys: &[], uses_proxy: false };
const MAX_VALUE_CHARS: usize = 200;

/// Clones share their connections and their limit on calls in flight.
#[derive(Clone)]
pub struct Checker {
    allowed: Arc<[UrlPrefix]>,
    keyring: Arc<Keyring>,
    slots: Arc<Slots>,
    timeout: Duration,
}

/// A verdict and its value, or why there is no answer.
type Outcome = Result<(Verdict, String), String>;

impl Checker {
    /// `hub` is where the checks' Secrets are read.
    pub fn new(allowed: Vec<UrlPrefix>, hub: kube::Client) -> Self {
        Self {
            allowed: allowed.into(),
            keyring: Arc::new(Keyring::new(hub, PURPOSE)),
            slots: Arc::default(),
            timeout: TIMEOUT,
        }
    }

    /// Waits for a slot, then calls. Whatever goes wrong is [`Verdict::NoAnswer`], and says why.
    pub async fn call(&self, call: &CheckCall) -> CheckAnswer {
        let context = &call.context;
        let _slot = self.slots.acquire(&context.namespace, &context.rollout).await;
        let credentials = self.keyring.get(&context.namespace, call.check.secret.as_deref()).await;
        let outcome = match &credentials {
            Ok(credentials) => self.ask(call, credentials).await,
            Err(error) => Err(format!("secretRef: {}", error.message)),
        };
        let (verdict, value) = outcome.unwrap_or_else(|why| (Verdict::NoAnswer, why));
        // A server may echo what it was sent.
        let value = credentials.iter().fold(value, |text, it| it.redact(text));
        let printable = value.chars().map(|c| if quote::is_control(c) { ' ' } else { c });
        CheckAnswer { verdict, value: printable.take(MAX_VALUE_CHARS).collect() }
    }

    /// What will keep a strategy's checks from being called, found before any cluster is touched.
    /// A Secret that could not be read just now is not among them.
    pub async fn preflight(&self, namespace: &str, strategy: &Strategy) -> Vec<FieldError> {
        let (mut errors, mut read) = (Vec::new(), HashSet::new());
        for (stage, checks) in strategy.stages.iter().map(|stage| &stage.checks).enumerate() {
            for (index, check) in checks.iter().enumerate() {
                let kind = match check.probe {
                    Probe::Prometheus { .. } => "prometheus",
                    Probe::Webhook => "webhook",
                };
                let mut refuse = |field, message| {
                    let path = format!("spec.stages[{stage}].checks[{index}].{kind}.{field}");
                    errors.push(FieldError { path, message });
                };
                if let Err(why) = self.could_allow(check) {
                    refuse("url", why);
                }
                if let Some(secret) = check.secret.as_ref().filter(|secret| read.insert(*secret))
                    && let Err(error) = self.keyring.get(namespace, Some(secret)).await
                    && error.lasting
                {
                    refuse("secretRef", error.message);
                }
            }
        }
        errors
    }

    /// With placeholders, only a call can tell for certain; this refuses what no value could allow.
    fn could_allow(&self, check: &Check) -> Result<(), String> {
        let sample = check.url.expand(|_| Some("x")).map_err(|error| error.to_string())?;
        let head = check.url.before_placeholder();
        let could_match = |head| self.allowed.iter().any(|prefix| prefix.could_follow(head));
        match head.is_some_and(could_match) {
            true => Ok(()),
            false => self.endpoint(check, &sample).map(drop),
        }
    }

    /// The URL that is really called, if it is allowed.
    fn endpoint(&self, check: &Check, url: &str) -> Result<Url, String> {
        let mut url = Url::parse(url).map_err(|error| format!("is no URL: {error}"))?;
        if let Probe::Prometheus { .. } = check.probe {
            url.set_path(&format!("{}/api/v1/query", url.path().trim_end_matches('/')));
        }
        if self.allowed.iter().any(|prefix| prefix.allows(&url)) {
            return Ok(url);
        }
        // The query is left out: people put tokens there.
        let place = url.origin().ascii_serialization() + url.path();
        Err(format!("{place} is not allowed; add it to the controller's --allow-check-url"))
    }

    async fn ask(&self, call: &CheckCall, credentials: &Credentials) -> Outcome {
        let url = expand(&call.check.url, call).and_then(|url| self.endpoint(&call.check, &url));
        let url = url.map_err(|why| format!("url: {why}"))?;
        match &call.check.probe {
            Probe::Prometheus { query, bounds } => {
                let query = expand(query, call).map_err(|why| format!("query: {why}"))?;
                let request = || prometheus::request(&credentials.client, url.clone(), &query);
                let mut reply = self.send(prometheus::insisting_on_all_data(request()), credentials).await?;
                // Google's API refuses a parameter that it does not know. A bad query is only refused twice.
                if reply.status == StatusCode::BAD_REQUEST {
                    reply = self.send(request(), credentials).await?;
                }
                prometheus::judge(&reply, *bounds)
            }
            Probe::Webhook => {
                let request = webhook::request(&credentials.client, url, call);
                webhook::judge(&self.send(request, credentials).await?)
            }
        }
    }

    async fn send(&self, request: RequestBuilder, credentials: &Credentials) -> Result<Reply, String> {
        outbound::send(request, credentials, self.timeout).await.map_err(|error| error.to_string())
    }
}

impl Reply {
    /// The body of an unexpected reply is never shown: it is not the rollout's author's to read.
    fn require_success(&self) -> Result<(), String> {
        let cure = match self.status.as_u16() {
            200..=299 => return Ok(()),
            300..=399 => "; redirects are not followed, so give the final URL",
            401 | 403 => "; check the Secret in secretRef",
            404 | 405 => "; check the url",
            _ => "",
        };
        Err(format!("HTTP {}{cure}", self.status))
    }
}

fn expand(template: &Template, call: &CheckCall) -> Result<String, String> {
    let value_of = |placeholder: &Placeholder| match placeholder {
        Placeholder::Cluster => Some(call.cluster.as_ref()?.name.as_str()),
        Placeholder::App => call.app.as_deref(),
        Placeholder::Label(key) => call.cluster.as_ref()?.labels.get(key).map(String::as_str),
    };
    template.expand(value_of).map_err(|error| error.to_string())
}
