//! The services that a notifier can tell. A sink makes no call itself.

mod commits;
mod github;
mod gitlab;
mod pagerduty;
mod slack;
mod teams;
mod webhook;

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta};
use http::{HeaderMap, Method, StatusCode};
use serde_json::Value;
use url::Url;

use super::letter::{Failure, Fault, Letter, Outcome};
use super::message::Message;
use crate::api::notifier::NotifierEvent;
use crate::api::notifier::validate::{Settings, SinkSettings, parse_url};
use crate::api::status::Pin;
use crate::model::Time;
use crate::outbound::Reply;

/// A service that asks for longer is asked again after this.
const LONGEST_RETRY_AFTER: TimeDelta = TimeDelta::hours(1);

/// What a channel gets when each event is a message of its own.
const WORTH_A_MESSAGE: &[NotifierEvent] = {
    use NotifierEvent::*;
    &[RunStarted, PersonNeeded, RunFailed, RunSucceeded, RolledBack, RollbackFailed]
};

/// The keys of a Secret that sinks read. Its `token` and its headers are also sent with every call.
pub type Keys = BTreeMap<&'static str, String>;
pub const KEYS: &[&str] = &["url", "hmacKey", "routingKey"];

pub trait Sink: Send + Sync {
    fn profile(&self) -> Profile;

    /// `address` is the URL that was given for it, or else its default.
    fn request(&self, letter: &Letter, address: Url, keys: &Keys) -> Request;

    fn read(&self, letter: &Letter, reply: &Reply) -> Outcome;

    /// All that it shows of a run's message. It is sent again whenever this changes.
    fn gist(&self, message: &Message) -> String {
        format!("{}\n{}\n{}", message.line(), message.stages.join("\n"), message.commands.join("\n"))
    }

    /// The repository in which this pin's commit gets a status, if it gets one.
    fn repository(&self, _pin: &Pin) -> Option<String> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct Profile {
    pub manner: Manner,
    /// What it is told of, unless the spec has `events`.
    pub usual_events: &'static [NotifierEvent],
    /// The least time between two calls.
    pub pause: TimeDelta,
    /// The service's public API. A sink without one calls a hook, whose whole URL is a credential.
    pub default_url: Option<&'static str>,
    /// The key that its Secret must have.
    pub needs: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// Each event is posted.
    Events,
    /// Each run has a message, which is posted, found and edited. Events are replies to it.
    Thread,
    /// Each event is posted, and the rollout's recovery resolves them.
    Alert,
    /// Each run marks its commits.
    Commits,
}

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

/// A notifier's settings, and the sink that they name.
pub struct Route {
    pub settings: Settings,
    pub sink: Box<dyn Sink>,
    pub profile: Profile,
}

impl Route {
    pub fn new(settings: Settings) -> Self {
        let url = settings.url.as_ref();
        let sink: Box<dyn Sink> = match settings.sink.clone() {
            SinkSettings::Webhook => Box::new(webhook::Webhook),
            SinkSettings::Slack { channel: Some(channel) } => Box::new(slack::Bot { channel }),
            SinkSettings::Slack { channel: None } => Box::new(slack::IncomingWebhook),
            SinkSettings::Teams => Box::new(teams::Teams),
            SinkSettings::PagerDuty => Box::new(pagerduty::PagerDuty),
            SinkSettings::GitHub(commits) => Box::new(github::GitHub::new(commits, url)),
            SinkSettings::GitLab(commits) => Box::new(gitlab::GitLab::new(commits, url)),
        };
        Self { profile: sink.profile(), sink, settings }
    }

    pub fn wants(&self, event: NotifierEvent) -> bool {
        self.settings.events.as_deref().unwrap_or(self.profile.usual_events).contains(&event)
    }

    /// Where its calls go, or what the Secret lacks.
    pub fn address(&self, keys: &Keys) -> Result<Url, String> {
        match (&self.settings.url, self.profile.default_url, keys.get("url")) {
            (Some(url), ..) => Ok(url.clone()),
            (None, Some(default), _) => parse_url(default).map_err(str::to_owned),
            (None, None, Some(hook)) => parse_url(hook.trim()).map_err(|rule| format!("has a url that {rule}")),
            (None, None, None) if matches!(self.settings.sink, SinkSettings::Slack { .. }) => {
                Err("lacks the key url; add the incoming webhook's, or give a bot's channel in the spec".to_owned())
            }
            (None, None, None) => Err("lacks the key url; add it".to_owned()),
        }
    }

    pub fn read(&self, letter: &Letter, reply: &Reply, now: Time) -> Outcome {
        self.sink
            .read(letter, reply)
            .map_err(|failure| Failure { retry_after: retry_after(&reply.headers, now), ..failure })
    }
}

impl Request {
    fn post(url: Url, body: &Value) -> Self {
        let headers = vec![("content-type", "application/json; charset=utf-8".to_owned())];
        Self { method: Method::POST, url, headers, body: body.to_string().into() }
    }
}

/// Each segment is escaped, slashes included.
fn below<'a>(mut url: Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// What a status other than 2xx means at most services.
fn refusal(status: StatusCode) -> Failure {
    let (fault, cure) = match status.as_u16() {
        300..=399 => (Fault::Refused, "redirects are not followed, so give the final URL"),
        400 | 413 | 422 => (Fault::Rejected, "it will not take this message"),
        401 | 403 => (Fault::Refused, "the credential in the Secret is wrong, or has been revoked"),
        404 | 405 | 410 => (Fault::Refused, "the URL is wrong, or has been revoked"),
        429 => (Fault::Refused, "it asks for fewer calls"),
        500.. => (Fault::Uncertain, "it is down, or in trouble"),
        _ => (Fault::Refused, "check the URL"),
    };
    fault.because(format!("HTTP {status}; {cure}"))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// `Retry-After` is seconds or a date. GitHub may instead say when its quota returns.
fn retry_after(headers: &HeaderMap, now: Time) -> Option<TimeDelta> {
    let wait = match header(headers, "retry-after") {
        Some(value) => match value.parse::<u64>() {
            Ok(seconds) => TimeDelta::seconds(u32::try_from(seconds).unwrap_or(u32::MAX).into()),
            Err(_) => DateTime::parse_from_rfc2822(value).ok()?.to_utc() - now,
        },
        None => {
            let reset = header(headers, "x-ratelimit-reset").filter(|_| is_out_of_quota(headers))?;
            Time::from_timestamp(reset.parse().ok()?, 0)? - now
        }
    };
    Some(wait.clamp(TimeDelta::zero(), LONGEST_RETRY_AFTER))
}

fn is_out_of_quota(headers: &HeaderMap) -> bool {
    header(headers, "x-ratelimit-remaining") == Some("0")
}
