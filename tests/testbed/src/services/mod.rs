//! **Doubles** of the services that notifiers tell, written from their API descriptions.
//!
//! Each holds a request to the service's schema and limits, and answers with its errors. [`Services`] makes no call
//! and reads no clock, so unit tests drive it on a virtual one. [`ServiceHost`] serves it on loopback.

mod commits;
mod host;
mod others;
mod slack;

use std::collections::{BTreeSet, HashMap};

use chrono::{DateTime, TimeDelta, Utc};
use http::{HeaderMap, Request, Response, StatusCode};
use serde_json::{Value, json};

pub use self::commits::CommitStatus;
pub use self::host::ServiceHost;
pub use self::slack::{SlackMessage, shown_by_slack};

/// Every credential has this in it, so that one search finds a leak of any.
pub const MARK: &str = "s3cret";
pub const TOKEN: &str = "xoxb-s3cret-token";
pub const HOOK_KEY: &str = "s3cret-hook";
pub const HMAC_KEY: &str = "s3cret-hmac";
pub const ROUTING_KEY: &str = "s3cret0routing0key00000000000000";
pub const CHANNEL: &str = "C0123456789";

type Time = DateTime<Utc>;
pub type Answer = Response<String>;
/// What the request breaks, if the service would take it for malformed.
type Judged = Result<Answer, String>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mood {
    #[default]
    Up,
    /// Answers 503.
    Down,
    /// Answers 429, and asks for this many seconds.
    Busy(i64),
    /// Does nothing, and never answers.
    Silent,
    /// Does what it is asked, and never answers.
    Mute,
}

#[derive(Default)]
pub struct Services {
    pub mood: Mood,
    /// No credential is accepted.
    pub has_revoked: bool,
    /// The bot lacks the scope to read the channel.
    pub hides_history: bool,
    /// The paths that GitHub and GitLab know.
    pub repositories: BTreeSet<String>,
    /// When each request came.
    pub calls: Vec<Time>,
    /// Each way in which a request has broken a schema or a limit. A test expects none.
    pub violations: Vec<String>,
    /// How many requests came faster than the service allows.
    pub throttled: usize,
    pub cloud_events: Vec<Value>,
    /// What the bot has posted, replies included.
    pub slack: Vec<SlackMessage>,
    /// What was posted to Slack's incoming webhook.
    pub slack_hook: Vec<Value>,
    pub teams: Vec<Value>,
    pub pager_events: Vec<Value>,
    pub open_alerts: BTreeSet<String>,
    pub github: Vec<CommitStatus>,
    pub gitlab: Vec<CommitStatus>,
    last_calls: HashMap<&'static str, Time>,
}

struct Call<'a> {
    now: Time,
    headers: &'a HeaderMap,
    query: &'a str,
    bytes: &'a [u8],
    /// Null unless it was posted, as JSON.
    body: Value,
    has_token: bool,
}

/// A notifier's `spec` for this sink, and the `stringData` of its Secret. `slackHook` is Slack's incoming webhook.
pub fn notifier_for(sink: &str, base: &str, secret: &str) -> (Value, Value) {
    let (field, mut spec, data) = match sink {
        "webhook" => (sink, json!({}), json!({"url": format!("{base}/events/{HOOK_KEY}"), "hmacKey": HMAC_KEY})),
        "slack" => (sink, json!({"channel": CHANNEL, "url": format!("{base}/slack/api")}), json!({"token": TOKEN})),
        "slackHook" => ("slack", json!({}), json!({"url": format!("{base}/slack/services/{HOOK_KEY}")})),
        "teams" => (sink, json!({}), json!({"url": format!("{base}/teams/invoke?sig={HOOK_KEY}")})),
        "pagerDuty" => (sink, json!({"url": format!("{base}/pagerduty")}), json!({"routingKey": ROUTING_KEY})),
        _ => (sink, json!({"url": format!("{base}/{sink}")}), json!({"token": TOKEN})),
    };
    spec["secretRef"] = json!({"name": secret});
    (json!({field: spec}), data)
}

impl Services {
    /// `None` if no answer ever comes.
    pub fn answer(&mut self, request: &Request<Vec<u8>>, now: Time) -> Option<Answer> {
        self.calls.push(now);
        match self.mood {
            Mood::Down => return Some(answer(503, "upstream is away")),
            Mood::Busy(seconds) => return Some(too_many(seconds)),
            Mood::Silent => return None,
            Mood::Up | Mood::Mute => {}
        }
        let (headers, bytes) = (request.headers(), request.body());
        let is_json = request.method() == "POST" && header(headers, "content-type").contains("json");
        let call = Call {
            now,
            headers,
            query: request.uri().query().unwrap_or_default(),
            bytes,
            body: serde_json::from_slice(bytes).ok().filter(|_| is_json).unwrap_or_default(),
            has_token: header(headers, "authorization") == format!("Bearer {TOKEN}") && !self.has_revoked,
        };
        let path = request.uri().path();
        let judged = match Vec::from_iter(path.split('/').skip(1)).as_slice() {
            ["events", key] => self.cloud_event(&call, key),
            ["slack", "api", method] => self.slack_api(&call, method),
            ["slack", "services", key] => self.slack_webhook(&call, key),
            ["teams", "invoke"] => self.teams_card(&call),
            ["pagerduty", "v2", "enqueue"] => self.pager_event(&call),
            ["github", "repos", owner, name, "statuses", sha] => {
                self.github_status(&call, &format!("{owner}/{name}"), sha)
            }
            ["gitlab", "projects", id, "statuses", sha] => self.gitlab_status(&call, &id.replace("%2F", "/"), sha),
            // As some servers do, it repeats what it was asked.
            _ => Ok(answer(404, format!("Cannot POST {}", request.uri()))),
        };
        let answer = judged.unwrap_or_else(|violation| {
            self.violations.push(format!("{path}: {violation}"));
            answer(400, "invalid_payload")
        });
        (self.mood != Mood::Mute).then_some(answer)
    }

    /// The answer to a call that follows the last of its kind within so many milliseconds.
    fn throttle(&mut self, kind: &'static str, now: Time, milliseconds: i64) -> Option<Answer> {
        if self.last_calls.get(kind).is_some_and(|last| now - *last < TimeDelta::milliseconds(milliseconds)) {
            self.throttled += 1;
            return Some(too_many(1));
        }
        self.last_calls.insert(kind, now);
        None
    }
}

fn answer(status: u16, body: impl ToString) -> Answer {
    let mut answer = Response::new(body.to_string());
    *answer.status_mut() = StatusCode::from_u16(status).expect("a status");
    answer
}

fn too_many(seconds: i64) -> Answer {
    let mut answer = answer(429, "rate_limited");
    answer.headers_mut().insert("retry-after", seconds.into());
    answer
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn require(holds: bool, rule: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(rule.to_owned()) }
}

/// A field of 1 to `most` characters.
fn string<'a>(object: &'a Value, key: &str, most: usize) -> Result<&'a str, String> {
    let text = object[key].as_str().filter(|text| (1..=most).contains(&text.chars().count()));
    text.ok_or_else(|| format!("{key} must be 1 to {most} characters, and is {}", object[key]))
}

fn one_of<'a>(object: &'a Value, key: &str, values: &[&str]) -> Result<&'a str, String> {
    let text = object[key].as_str().filter(|text| values.contains(text));
    text.ok_or_else(|| format!("{key} must be one of {values:?}, and is {}", object[key]))
}

fn link(object: &Value, key: &str, most: usize) -> Result<(), String> {
    let url = reqwest::Url::parse(string(object, key, most)?);
    require(url.is_ok_and(|url| url.scheme().starts_with("http")), &format!("{key} must be a URL"))
}

/// An object with none but these keys.
fn keys(object: &Value, known: &[&str]) -> Result<(), String> {
    let mut given = object.as_object().ok_or("an object is expected")?.keys();
    given.find(|key| !known.contains(&key.as_str())).map_or(Ok(()), |key| Err(format!("{key} is not a known key")))
}
