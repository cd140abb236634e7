//! A receiver of CloudEvents, a Teams workflow and PagerDuty's Events API v2.

use chrono::DateTime;
use ring::hmac;
use serde_json::{Value, json};

use super::{
    Call, HMAC_KEY, HOOK_KEY, Judged, ROUTING_KEY, Services, answer, header, keys, link, one_of, require, string,
};
use crate::json_api::{items, text};

impl Services {
    pub(super) fn cloud_event(&mut self, call: &Call<'_>, key: &str) -> Judged {
        let digits = header(call.headers, "x-signature").strip_prefix("sha256=").unwrap_or_default();
        let tag = (0..digits.len() / 2).filter_map(|at| u8::from_str_radix(digits.get(2 * at..2 * at + 2)?, 16).ok());
        let signer = hmac::Key::new(hmac::HMAC_SHA256, HMAC_KEY.as_bytes());
        if key != HOOK_KEY || self.has_revoked || hmac::verify(&signer, call.bytes, &Vec::from_iter(tag)).is_err() {
            return Ok(answer(401, format!("{key} is not accepted")));
        }
        let event = &call.body;
        require(
            header(call.headers, "content-type").starts_with("application/cloudevents+json"),
            "not in structured mode",
        )?;
        keys(event, &["specversion", "id", "source", "type", "time", "subject", "datacontenttype", "data"])?;
        one_of(event, "specversion", &["1.0"])?;
        ["id", "source", "type"].iter().try_for_each(|key| string(event, key, 1000).map(drop))?;
        time(event, "time")?;
        require(call.bytes.len() <= 64 * 1024, "only 64 KB must be forwarded")?;
        self.cloud_events.push(event.clone());
        Ok(answer(204, ""))
    }

    pub(super) fn teams_card(&mut self, call: &Call<'_>) -> Judged {
        if call.query != format!("sig={HOOK_KEY}") || self.has_revoked {
            return Ok(answer(401, json!({"error": {"code": "AuthorizationFailed", "message": call.query}})));
        }
        // Teams measures a message in UTF-16.
        require(
            2 * String::from_utf8_lossy(call.bytes).encode_utf16().count() <= 28_000,
            "a message has at most 28 KB",
        )?;
        let (attachment, card) = (&call.body["attachments"][0], &call.body["attachments"][0]["content"]);
        one_of(&call.body, "type", &["message"])?;
        one_of(attachment, "contentType", &["application/vnd.microsoft.card.adaptive"])?;
        one_of(card, "type", &["AdaptiveCard"])?;
        one_of(card, "version", &["1.2", "1.3", "1.4", "1.5"])?;
        for block in items(card, "/body") {
            // Teams would take a TextBlock too, and read its text as Markdown.
            one_of(block, "type", &["RichTextBlock"])?;
            for run in items(block, "/inlines") {
                one_of(run, "type", &["TextRun"])?;
                let words = string(run, "text", usize::MAX)?;
                require(!words.contains("{{DATE(") && !words.contains("{{TIME("), "text holds a function")?;
            }
        }
        require(items(card, "/actions").len() <= 6, "a card shows six actions")?;
        for action in items(card, "/actions") {
            one_of(action, "type", &["Action.OpenUrl"])?;
            link(action, "url", 2048)?;
        }
        Ok(self.throttle("teams", call.now, 250).unwrap_or_else(|| {
            self.teams.push(card.clone());
            answer(202, "")
        }))
    }

    pub(super) fn pager_event(&mut self, call: &Call<'_>) -> Judged {
        let event = &call.body;
        if event["routing_key"] != ROUTING_KEY || self.has_revoked {
            return Ok(answer(400, "Invalid routing key"));
        }
        keys(
            event,
            &["routing_key", "event_action", "dedup_key", "payload", "client", "client_url", "links", "images"],
        )?;
        let key = string(event, "dedup_key", 255)?.to_owned();
        let triggers = one_of(event, "event_action", &["trigger", "resolve"])? == "trigger";
        if triggers {
            let payload = &event["payload"];
            keys(
                payload,
                &["summary", "timestamp", "severity", "source", "component", "group", "class", "custom_details"],
            )?;
            string(payload, "summary", 1024)?;
            string(payload, "source", usize::MAX)?;
            one_of(payload, "severity", &["critical", "error", "warning", "info"])?;
            time(payload, "timestamp")?;
            items(event, "/links").iter().try_for_each(|it| link(it, "href", usize::MAX))?;
        }
        if let Some(refusal) = self.throttle("pagerduty", call.now, 500) {
            return Ok(refusal);
        }
        let _ = if triggers { self.open_alerts.insert(key.clone()) } else { self.open_alerts.remove(&key) };
        self.pager_events.push(event.clone());
        Ok(answer(202, json!({"status": "success", "message": "Event processed", "dedup_key": key})))
    }

    /// The types of the CloudEvents without their prefix, and without an event that repeats the one before.
    pub fn event_names(&self) -> Vec<String> {
        let mut events = Vec::from_iter(&self.cloud_events);
        events.dedup();
        events.iter().map(|event| text(event, "/type").trim_start_matches("dev.echelon.").to_owned()).collect()
    }
}

fn time(object: &Value, key: &str) -> Result<(), String> {
    require(DateTime::parse_from_rfc3339(string(object, key, 40)?).is_ok(), &format!("{key} must be an RFC 3339 time"))
}
