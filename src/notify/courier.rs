//! Carries out a [`Job`]. It keeps the rules of [`crate::outbound`], and honours `HTTPS_PROXY`.

use std::sync::Arc;

use http::header::AUTHORIZATION;
use url::Url;

use super::desk::Job;
use super::letter::{Act, Failure, Fault, Outcome, Receipt};
use super::sinks::{KEYS, Route};
use crate::outbound::{self, Credentials, Keyring, NoReply, Purpose, TIMEOUT, UrlPrefix};

const PURPOSE: Purpose = Purpose { label: "notifier", own_keys: KEYS, uses_proxy: true };

pub struct Courier {
    allowed: Vec<UrlPrefix>,
    keyring: Keyring,
}

impl Courier {
    /// `hub` is where the notifiers' Secrets are read.
    pub fn new(allowed: Vec<UrlPrefix>, hub: kube::Client) -> Self {
        Self { allowed, keyring: Keyring::new(hub, PURPOSE) }
    }

    /// `leads` is asked at the last moment before the call, and if it says no there is no outcome.
    pub async fn carry_out(&self, namespace: &str, job: &Job, leads: impl Fn() -> bool) -> Option<Outcome> {
        let route = &job.route;
        let (credentials, address) = match self.prepare(namespace, route).await {
            Ok(prepared) => prepared,
            Err(failure) => return Some(Err(failure)),
        };
        let Some(letter) = &job.letter else { return Some(Ok(Receipt::Taken)) };
        let request = route.sink.request(letter, address.clone(), &credentials.values);
        if !self.allowed.iter().any(|prefix| prefix.allows(&request.url)) {
            // An operator may allow some of a Git host's repositories, and not others.
            return Some(Err(match &letter.act {
                Act::Mark(commit) => {
                    Fault::Repository.because(not_allowed(route, &format!(", for {},", commit.repository)))
                }
                _ => Fault::Refused.because(not_allowed(route, ", for one of its calls,")),
            }));
        }
        let call = credentials.client.request(request.method, request.url).body(request.body);
        let call = request.headers.into_iter().fold(call, |call, (name, value)| call.header(name, value));
        if !leads() {
            return None;
        }
        let outcome = match outbound::send(call, &credentials, TIMEOUT).await {
            Ok(reply) => route.read(letter, &reply, chrono::Utc::now()),
            Err(error @ NoReply::Unreachable(_)) => Err(Fault::Refused.because(error.to_string())),
            Err(error @ NoReply::TooLarge) => Err(Fault::Rejected.because(error.to_string())),
            Err(error) => Err(Fault::Uncertain.because(error.to_string())),
        };
        Some(outcome.map_err(|failure| {
            // An error of TLS names the host, and at some services that is the secret part.
            let host = address.host_str().filter(|host| route.profile.default_url.is_none() && host.contains('.'));
            let message = host.iter().fold(credentials.redact(failure.message), |text, host| text.replace(host, "***"));
            Failure { message: format!("{}: {message}", route.settings.field), ..failure }
        }))
    }

    async fn prepare(&self, namespace: &str, route: &Route) -> Result<(Arc<Credentials>, Url), Failure> {
        let (field, secret) = (route.settings.field, route.settings.secret.as_deref());
        let of_secret = |why: String| Fault::Setup.because(format!("spec.{field}.secretRef: {why}"));
        let lacking = |why: String| of_secret(format!("Secret {namespace}/{} {why}", secret.unwrap_or_default()));
        let credentials = self.keyring.get(namespace, secret).await.map_err(|error| of_secret(error.message))?;
        let has = |key: &&str| match *key {
            "token" => credentials.headers.contains_key(AUTHORIZATION),
            key => credentials.values.contains_key(key),
        };
        if let Some(key) = route.profile.needs.filter(|key| !has(key)) {
            return Err(lacking(format!("lacks the key {key}; add it")));
        }
        let address = route.address(&credentials.values).map_err(lacking)?;
        let is_api = route.profile.default_url.is_some();
        let may_allow =
            |prefix: &UrlPrefix| prefix.allows(&address) || (is_api && prefix.could_follow(address.as_str()));
        if !self.allowed.iter().any(may_allow) {
            return Err(Fault::Setup.because(not_allowed(route, "")));
        }
        Ok((credentials, address))
    }
}

/// It quotes no URL that a user has written.
fn not_allowed(route: &Route, remark: &str) -> String {
    let field = route.settings.field;
    let which = match (route.profile.default_url, &route.settings.url) {
        (Some(default), None) => format!("spec.{field}: {default}"),
        (_, Some(_)) => format!("spec.{field}.url"),
        (None, None) => format!("spec.{field}.secretRef: the url in that Secret"),
    };
    format!("{which}{remark} is not allowed; add its beginning to the controller's --allow-notify-url")
}
