//! `chat.postMessage`, `chat.update`, `conversations.history` and an incoming webhook. Of the blocks, only `rich_text`.

use serde_json::{Value, json};

use super::{CHANNEL, Call, HOOK_KEY, Judged, Services, Time, answer, keys, link, one_of, require, string};
use crate::json_api::{items, text};

const COMMON: [&str; 4] = ["channel", "text", "blocks", "parse"];
const OF_A_POST: [&str; 5] = ["thread_ts", "reply_broadcast", "mrkdwn", "unfurl_links", "unfurl_media"];

#[derive(Clone, Debug)]
pub struct SlackMessage {
    pub ts: String,
    /// The message that it replies to.
    pub thread: Option<String>,
    /// As it was last written.
    pub body: Value,
    /// When it was posted and edited, and what it then said.
    pub writes: Vec<(Time, String)>,
}

impl SlackMessage {
    pub fn shown(&self) -> String {
        shown_by_slack(&self.body)
    }
}

/// A message's blocks as lines of text, with a link as `[text](url)`.
pub fn shown_by_slack(body: &Value) -> String {
    fn show(node: &Value) -> String {
        let inner = items(node, "/elements").iter().map(show);
        match text(node, "/type") {
            "text" => text(node, "/text").to_owned(),
            "emoji" => format!(":{}:", text(node, "/name")),
            "link" => format!("[{}]({})", text(node, "/text"), text(node, "/url")),
            "rich_text" | "rich_text_list" => Vec::from_iter(inner).join("\n"),
            _ => inner.collect(),
        }
    }
    items(body, "/blocks").iter().map(show).collect()
}

impl Services {
    pub(super) fn slack_api(&mut self, call: &Call<'_>, method: &str) -> Judged {
        let refuse = |code: &str| Ok(answer(200, json!({"ok": false, "error": code})));
        let parameter = |name: &str| call.query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let body = &call.body;
        if !call.has_token {
            return refuse(if self.has_revoked { "token_revoked" } else { "invalid_auth" });
        }
        if body["channel"].as_str().or(parameter("channel")) != Some(CHANNEL) {
            return refuse("channel_not_found");
        }
        let ts = match method {
            "conversations.history" if self.hides_history => return refuse("missing_scope"),
            "conversations.history" => {
                let number = |name| parameter(name).and_then(|it| it.parse::<f64>().ok());
                let span = number("oldest").unwrap_or(0.0)..number("latest").unwrap_or(f64::MAX);
                let within = self.slack.iter().rev().filter(|it| it.ts.parse().is_ok_and(|ts: f64| span.contains(&ts)));
                let listed = within.take(number("limit").unwrap_or(100.0) as usize);
                let messages = Value::from_iter(listed.map(|it| json!({"ts": it.ts, "blocks": it.body["blocks"]})));
                return Ok(answer(200, json!({"ok": true, "messages": messages})));
            }
            "chat.postMessage" => {
                check(body, &OF_A_POST)?;
                if let Some(refusal) = self.throttle("slack post", call.now, 1000) {
                    return Ok(refusal);
                }
                let ts = format!("{}.{:06}", call.now.timestamp(), self.calls.len());
                let (thread, writes) =
                    (body["thread_ts"].as_str().map(str::to_owned), vec![(call.now, shown_by_slack(body))]);
                self.slack.push(SlackMessage { ts: ts.clone(), thread, body: body.clone(), writes });
                ts
            }
            "chat.update" => {
                check(body, &["ts"])?;
                if let Some(refusal) = self.throttle("slack update", call.now, 1200) {
                    return Ok(refusal);
                }
                let Some(message) = self.slack.iter_mut().find(|it| body["ts"] == it.ts) else {
                    return refuse("message_not_found");
                };
                message.body = body.clone();
                message.writes.push((call.now, shown_by_slack(body)));
                message.ts.clone()
            }
            _ => return refuse("unknown_method"),
        };
        Ok(answer(200, json!({"ok": true, "channel": CHANNEL, "ts": ts})))
    }

    pub(super) fn slack_webhook(&mut self, call: &Call<'_>, key: &str) -> Judged {
        if key != HOOK_KEY || self.has_revoked {
            return Ok(answer(404, "no_service"));
        }
        check(&call.body, &OF_A_POST)?;
        Ok(self.throttle("slack webhook", call.now, 1000).unwrap_or_else(|| {
            self.slack_hook.push(call.body.clone());
            answer(200, "ok")
        }))
    }
}

fn check(body: &Value, more: &[&str]) -> Result<(), String> {
    keys(body, &[&COMMON[..], more].concat())?;
    // Slack would take this, and notify whomever it names.
    require(!string(body, "text", 4000)?.contains(['<', '>']), "text holds a control sequence")?;
    require(body["parse"] == "none" && body["mrkdwn"] != true, "text would be read as markup")?;
    require((1..=50).contains(&items(body, "/blocks").len()), "a message has 1 to 50 blocks")?;
    for block in items(body, "/blocks") {
        string(block, "block_id", 255)?;
        element(block, &["rich_text"])?;
    }
    Ok(())
}

fn element(node: &Value, allowed: &[&str]) -> Result<(), String> {
    let inside: &[_] = match one_of(node, "type", allowed)? {
        "text" => return string(node, "text", 3000).map(drop),
        "emoji" => return string(node, "name", 100).map(drop),
        "link" => return link(node, "url", 3000),
        "rich_text" => &["rich_text_section", "rich_text_list", "rich_text_preformatted"],
        "rich_text_list" => one_of(node, "style", &["bullet", "ordered"]).map(|_| &["rich_text_section"])?,
        _ => &["text", "link", "emoji"],
    };
    require(!items(node, "/elements").is_empty(), "elements must not be empty")?;
    items(node, "/elements").iter().try_for_each(|inner| element(inner, inside))
}
