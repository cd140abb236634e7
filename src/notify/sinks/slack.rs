//! Slack, as a bot or through an incoming webhook.
//!
//! A message is one `rich_text` block. A mention, a link or a style is an element of its own there, so no text can
//! turn into one.

use chrono::TimeDelta;
use http::Method;
use serde_json::{Value, json};
use url::Url;

use super::{Keys, Manner, Profile, Request, Sink, WORTH_A_MESSAGE, below, refusal};
use crate::api::notifier::NotifierEvent::{PersonNeeded, RollbackFailed, RunFailed, RunStarted};
use crate::notify::letter::{Act, Failure, Fault, Letter, Outcome, Receipt};
use crate::notify::message::{Message, Tone, plain};
use crate::outbound::Reply;

/// A channel takes one message a second, and `chat.update` fifty calls a minute.
const PAUSE: TimeDelta = TimeDelta::milliseconds(1200);
/// Escaping makes it at most five times as long, and `chat.update` takes 4,000 characters.
const FALLBACK_BYTES: usize = 600;
/// A message is looked for this long before and after it may have been posted, since the clocks differ.
const LOOK_BACK: TimeDelta = TimeDelta::minutes(1);
const LOOK_AHEAD: TimeDelta = TimeDelta::minutes(2);
/// More than a channel takes in that time.
const LOOK_AT: &str = "200";

pub struct Bot {
    pub channel: String,
}

pub struct IncomingWebhook;

impl Sink for Bot {
    fn profile(&self) -> Profile {
        Profile {
            manner: Manner::Thread,
            usual_events: &[RunStarted, PersonNeeded, RunFailed, RollbackFailed],
            pause: PAUSE,
            default_url: Some("https://slack.com/api"),
            needs: Some("token"),
        }
    }

    fn request(&self, Letter { message, act }: &Letter, api: Url, _: &Keys) -> Request {
        let mut body = payload(message, !matches!(act, Act::Post { thread: Some(_) }));
        body["channel"] = self.channel.as_str().into();
        match act {
            Act::Find { around } => {
                let mut url = below(api, ["conversations.history"]);
                url.query_pairs_mut()
                    .append_pair("channel", &self.channel)
                    .append_pair("oldest", &(*around - LOOK_BACK).timestamp().to_string())
                    .append_pair("latest", &(*around + LOOK_AHEAD).timestamp().to_string())
                    .append_pair("limit", LOOK_AT);
                return Request { method: Method::GET, url, headers: Vec::new(), body: Vec::new() };
            }
            Act::Edit { thread } => {
                body["ts"] = thread.as_str().into();
                return Request::post(below(api, ["chat.update"]), &body);
            }
            // Only those who follow a thread hear of a plain reply.
            Act::Post { thread: Some(thread) } => {
                (body["thread_ts"], body["reply_broadcast"]) = (thread.as_str().into(), true.into());
            }
            _ => {}
        }
        Request::post(below(api, ["chat.postMessage"]), &as_new_message(body))
    }

    /// The Web API reports most errors with 200.
    fn read(&self, Letter { message, act }: &Letter, reply: &Reply) -> Outcome {
        if !reply.status.is_success() {
            return Err(refusal(reply.status));
        }
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let thread =
            |posted: &Value| posted["ts"].as_str().filter(|ts| is_ts(ts)).map(|ts| Receipt::Thread(ts.to_owned()));
        let foreign = || Fault::Uncertain.because("the reply is not one of Slack's API; check url");
        let is_about_a_message = matches!(act, Act::Edit { .. } | Act::Post { thread: Some(_) });
        match (body["ok"] == true, body["error"].as_str(), act) {
            (true, _, Act::Find { .. }) => {
                let mut all = body["messages"].as_array().into_iter().flatten();
                let found = all.find(|posted| posted["blocks"][0]["block_id"] == message.id.as_str());
                Ok(found.and_then(thread).unwrap_or(Receipt::Absent))
            }
            (true, ..) => thread(&body).ok_or_else(foreign),
            (_, Some("message_not_found" | "cant_update_message" | "edit_window_closed" | "thread_not_found"), _)
                if is_about_a_message =>
            {
                Ok(Receipt::Absent)
            }
            (_, Some(code @ ("missing_scope" | "not_in_channel")), Act::Find { .. }) => Err(Fault::Rejected.because(format!(
                "{code}; the bot cannot read the channel, so a crash may post a message twice: invite it, and give it \
                 the scope channels:history, or groups:history for a private channel"
            ))),
            (_, Some(code), _) => Err(explain(code, &format!("channel {}", self.channel)).unwrap_or_else(foreign)),
            (_, None, _) => Err(foreign()),
        }
    }
}

impl Sink for IncomingWebhook {
    fn profile(&self) -> Profile {
        Profile { manner: Manner::Events, usual_events: WORTH_A_MESSAGE, pause: PAUSE, default_url: None, needs: None }
    }

    fn request(&self, letter: &Letter, url: Url, _: &Keys) -> Request {
        Request::post(url, &as_new_message(payload(&letter.message, true)))
    }

    /// An error's body is its code.
    fn read(&self, _: &Letter, reply: &Reply) -> Outcome {
        if reply.status.is_success() {
            return Ok(Receipt::Taken);
        }
        let code = str::from_utf8(&reply.body).ok().filter(|_| reply.status.is_client_error());
        Err(code
            .and_then(|code| explain(code.trim(), "the webhook's channel"))
            .unwrap_or_else(|| refusal(reply.status)))
    }
}

/// `None` for what is no error code, and so must not be quoted.
fn explain(code: &str, channel: &str) -> Option<Failure> {
    let (fault, cure) = match code {
        "channel_not_found" => (Fault::Refused, format!("{channel} does not exist, or is private and lacks the bot")),
        "not_in_channel" => (Fault::Refused, format!("invite the bot to {channel}")),
        "is_archived" | "channel_is_archived" => (Fault::Refused, format!("{channel} is archived")),
        "invalid_auth" | "not_authed" | "token_revoked" | "token_expired" | "account_inactive" | "invalid_token"
        | "no_service" => (Fault::Refused, "the credential in the Secret is wrong, or has been revoked".to_owned()),
        "missing_scope" => (Fault::Refused, "give the bot the scope chat:write".to_owned()),
        "ratelimited" | "rate_limited" => (Fault::Refused, "it asks for fewer calls".to_owned()),
        "invalid_blocks" | "invalid_payload" | "msg_too_long" | "msg_blocks_too_long" | "cannot_reply_to_message" => {
            (Fault::Rejected, "it will not take this message".to_owned())
        }
        "internal_error" | "fatal_error" | "request_timeout" | "service_unavailable" => {
            (Fault::Uncertain, "it is down, or in trouble".to_owned())
        }
        _ if (1..=60).contains(&code.len()) && code.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_')) => {
            (Fault::Refused, "Slack's documentation explains this code".to_owned())
        }
        _ => return None,
    };
    Some(fault.because(format!("{code}; {cure}")))
}

fn is_ts(text: &str) -> bool {
    (1..=32).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}

/// These are no arguments of `chat.update`.
fn as_new_message(mut body: Value) -> Value {
    for flag in ["mrkdwn", "unfurl_links", "unfurl_media"] {
        body[flag] = false.into();
    }
    body
}

/// A reply is not `whole`: the message above it has the changes and the stages.
fn payload(message: &Message, whole: bool) -> Value {
    let text = |text: String| json!({"type": "text", "text": text});
    let link = |url: &str, text: &str| json!({"type": "link", "url": url, "text": text});
    let emoji = match message.tone {
        Tone::Neutral => "large_blue_circle",
        Tone::Good => "white_check_mark",
        Tone::NeedsPerson => "raised_hand",
        Tone::Bad => "red_circle",
    };
    let title = json!({"type": "text", "text": format!(" {}", message.title), "style": {"bold": true}});
    let mut head = vec![json!({"type": "emoji", "name": emoji}), title];
    for change in message.changes().into_iter().filter(|_| whole) {
        head.push(text(format!("\n{} ", change.text)));
        head.extend(change.compare.map(|url| link(&url, "compare")));
    }
    head.extend((!message.text.is_empty()).then(|| text(format!("\n{}", message.text))));
    head.extend(message.page.iter().flat_map(|url| [text("\n".to_owned()), link(url, "Open the rollout")]));
    let section = |elements: Vec<Value>| json!({"type": "rich_text_section", "elements": elements});
    let mut parts = vec![section(head)];
    if whole && !message.stages.is_empty() {
        let items = Vec::from_iter(message.stages.iter().map(|line| section(vec![text(line.clone())])));
        parts.push(json!({"type": "rich_text_list", "style": "bullet", "elements": items}));
    }
    let code = |command: &String| json!({"type": "rich_text_preformatted", "elements": [text(command.clone())]});
    parts.extend(message.commands.iter().map(code));
    // This is what a phone shows, and the one place where Slack looks for mentions.
    let fallback =
        plain(&message.line(), FALLBACK_BYTES).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"text": fallback, "parse": "none", "blocks": [{"type": "rich_text", "block_id": message.id, "elements": parts}]})
}
