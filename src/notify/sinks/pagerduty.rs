//! PagerDuty's Events API v2. A rollout has one alert, which each further failure joins.

use chrono::TimeDelta;
use http::StatusCode;
use serde_json::json;
use url::Url;

use super::{Keys, Manner, Profile, Request, Sink, below, refusal};
use crate::api::notifier::NotifierEvent::{RollbackFailed, RunFailed};
use crate::notify::letter::{Act, Fault, Letter, Outcome, Receipt};
use crate::notify::message::{Tone, plain};
use crate::outbound::Reply;

const SUMMARY_BYTES: usize = 1024;

pub struct PagerDuty;

impl Sink for PagerDuty {
    fn profile(&self) -> Profile {
        Profile {
            manner: Manner::Alert,
            usual_events: &[RunFailed, RollbackFailed],
            // A key takes about 120 calls a minute.
            pause: TimeDelta::milliseconds(600),
            default_url: Some("https://events.pagerduty.com"),
            needs: Some("routingKey"),
        }
    }

    fn request(&self, Letter { message, act }: &Letter, api: Url, keys: &Keys) -> Request {
        let mut body = json!({
            "routing_key": keys.get("routingKey").map(|key| key.trim()),
            "dedup_key": format!("echelon-{}", message.uid),
            "event_action": if *act == Act::Resolve { "resolve" } else { "trigger" },
        });
        if let Some(occasion) = message.occasion.as_ref().filter(|_| *act != Act::Resolve) {
            let severity = match (occasion.event, message.tone) {
                (Some(RollbackFailed), _) => "critical",
                (_, Tone::Bad) => "error",
                (_, Tone::NeedsPerson) => "warning",
                _ => "info",
            };
            let changes = message.changes();
            body["payload"] = json!({
                "summary": plain(&message.line(), SUMMARY_BYTES),
                "source": format!("{}/{}", message.namespace, message.rollout),
                "severity": severity,
                "timestamp": occasion.at,
                "custom_details": {
                    "changes": Vec::from_iter(changes.iter().map(|change| &change.text)),
                    "stages": message.stages,
                    "commands": message.commands,
                },
            });
            let compare = changes.iter().filter_map(|change| Some((change.compare.as_ref()?, "Compare")));
            let links = message.page.iter().map(|page| (page, "Open the rollout")).chain(compare);
            body["links"] = links.map(|(href, text)| json!({"href": href, "text": text})).collect();
            body["client"] = "echelon".into();
        }
        Request::post(below(api, ["v2", "enqueue"]), &body)
    }

    fn read(&self, _: &Letter, reply: &Reply) -> Outcome {
        match reply.status {
            status if status.is_success() => Ok(Receipt::Taken),
            // The key is the one part of the event that echelon has not made itself.
            StatusCode::BAD_REQUEST => Err(Fault::Refused
                .because("HTTP 400 Bad Request; the routingKey in the Secret is wrong, or has been revoked")),
            status => Err(refusal(status)),
        }
    }
}
