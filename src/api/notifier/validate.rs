//! From a notifier's spec as written to its [`Settings`], or to everything that is wrong with it.

use url::Url;

use super::{CommitSink, NotifierEvent, NotifierSecretRef, RolloutNotifierSpec};
use crate::api::selector::Selector;
use crate::api::validate::field::{At, collect};
use crate::api::validate::{FieldError, limits};

pub const SINKS: [&str; 6] = ["webhook", "slack", "teams", "pagerDuty", "github", "gitlab"];
pub const ONE_SINK: &str = "give exactly one of webhook, slack, teams, pagerDuty, github and gitlab";
pub const NO_EVENTS: &str = "a commit status follows the whole run; remove events";
pub const URL_OR_SECRET: &str = "give url, or a secretRef whose Secret has the key url";
pub const URL_NEEDS_CHANNEL: &str =
    "url is the API that a bot calls, and needs channel; an incoming webhook's URL goes into the Secret's key url";
pub const CHANNEL_RULE: &str = "must be the channel's ID, such as C0123456789: Slack shows it in the channel's details";
pub const REPOSITORY_RULE: &str = "must be the repository's path, such as acme/shop";
pub const ALERT_RULE: &str =
    "pagerDuty takes only PersonNeeded, ClusterFailed, RunFailed, RollbackStarted and RollbackFailed";
pub const MAX_EVENTS: usize = 16;
pub const MAX_REPOSITORY: usize = 255;

/// The events that may trigger an alert.
pub const ALERTS: [NotifierEvent; 5] = {
    use NotifierEvent::*;
    [PersonNeeded, ClusterFailed, RunFailed, RollbackStarted, RollbackFailed]
};

/// A notifier, parsed. It has no `Debug`, since a webhook's URL is a credential.
#[derive(Clone)]
pub struct Settings {
    pub selector: Selector,
    pub events: Option<Vec<NotifierEvent>>,
    /// The sink's key in the spec.
    pub field: &'static str,
    pub sink: SinkSettings,
    pub url: Option<Url>,
    pub secret: Option<String>,
}

#[derive(Clone, Debug)]
pub enum SinkSettings {
    Webhook,
    Slack { channel: Option<String> },
    Teams,
    PagerDuty,
    GitHub(CommitSettings),
    GitLab(CommitSettings),
}

#[derive(Clone, Debug)]
pub struct CommitSettings {
    pub repository: Option<String>,
    pub context: String,
}

pub fn resolve(spec: &RolloutNotifierSpec) -> Result<Settings, Vec<FieldError>> {
    // `read` gives `None` only with an error.
    collect("spec", |at| read(at, spec))?.ok_or_else(Vec::new)
}

fn read(at: At<'_>, spec: &RolloutNotifierSpec) -> Option<Settings> {
    let selector =
        at.key("rollouts").key("selector").selector(spec.rollouts.as_ref().and_then(|it| it.selector.as_ref()));
    let mut sinks = Vec::new();
    let mut add = |field, sink, url: &Option<String>, secret: Option<&NotifierSecretRef>| {
        let at = at.key(field);
        let secret = secret.map(|it| at.key("secretRef").key("name").object_name(&it.name));
        let url = url.as_ref().and_then(|text| self::url(at.key("url"), text));
        sinks.push(Settings { selector: selector.clone(), events: spec.events.clone(), field, sink, url, secret });
    };
    if let Some(it) = &spec.webhook {
        at.key("webhook").require(it.url.is_some() || it.secret_ref.is_some(), URL_OR_SECRET);
        add("webhook", SinkSettings::Webhook, &it.url, it.secret_ref.as_ref());
    }
    if let Some(it) = &spec.slack {
        let at = at.key("slack");
        at.require(it.url.is_none() || it.channel.is_some(), URL_NEEDS_CHANNEL);
        at.key("channel").require(it.channel.as_deref().is_none_or(is_channel_id), CHANNEL_RULE);
        add("slack", SinkSettings::Slack { channel: it.channel.clone() }, &it.url, Some(&it.secret_ref));
    }
    if let Some(it) = &spec.teams {
        add("teams", SinkSettings::Teams, &None, Some(&it.secret_ref));
    }
    if let Some(it) = &spec.pager_duty {
        at.key("events").require(spec.events.iter().flatten().all(|event| ALERTS.contains(event)), ALERT_RULE);
        add("pagerDuty", SinkSettings::PagerDuty, &it.url, Some(&it.secret_ref));
    }
    if let Some(it) = &spec.github {
        add("github", SinkSettings::GitHub(commits(at.key("github"), it)), &it.url, Some(&it.secret_ref));
    }
    if let Some(it) = &spec.gitlab {
        add("gitlab", SinkSettings::GitLab(commits(at.key("gitlab"), it)), &it.url, Some(&it.secret_ref));
    }
    if let Some(events) = &spec.events {
        let at = at.key("events");
        at.require(spec.github.is_none() && spec.gitlab.is_none(), NO_EVENTS);
        at.require(!events.is_empty(), "is empty, so nothing would be sent; add an event, or remove the key");
        at.list(Some(events), MAX_EVENTS, |_, _| Some(()));
    }
    at.require(sinks.len() == 1, ONE_SINK);
    sinks.pop()
}

fn commits(at: At<'_>, spec: &CommitSink) -> CommitSettings {
    at.key("repository").require(spec.repository.as_deref().is_none_or(is_repository), REPOSITORY_RULE);
    let context = spec.context.as_ref().map(|text| at.key("context").text(text, limits::NAME));
    CommitSettings { repository: spec.repository.clone(), context: context.unwrap_or_else(|| "echelon".to_owned()) }
}

fn url(at: At<'_>, text: &str) -> Option<Url> {
    at.require(text.chars().count() <= limits::URL, format_args!("must be 1 to {} characters", limits::URL));
    at.require(!text.contains("${"), "has a placeholder, which only the URL of a check may have");
    at.accept(parse_url(text))
}

/// The error does not quote the text.
pub fn parse_url(text: &str) -> Result<Url, &'static str> {
    let is_plain = (text.starts_with("http://") || text.starts_with("https://"))
        && !text.contains(|c: char| c.is_whitespace() || matches!(c, '#' | '\\'));
    let url = Url::parse(text).ok().filter(|url| is_plain && !url.authority().contains('@'));
    url.ok_or("must be a URL that starts with http:// or https://, with no credentials, space or #")
}

fn is_channel_id(text: &str) -> bool {
    text.starts_with(['C', 'G', 'D'])
        && (9..=32).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
}

fn is_repository(text: &str) -> bool {
    let is_name = |part: &str| {
        part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
            && part.bytes().any(|byte| byte != b'.')
    };
    text.len() <= MAX_REPOSITORY && text.contains('/') && text.split('/').all(is_name) && !text.ends_with(".git")
}
