//! A CloudEvent 1.0 in structured mode. `docs/notifications.md` documents it: fields may be added, and none removed.

use chrono::{SecondsFormat, TimeDelta};
use http::Method;
use ring::hmac;
use serde_json::{Value, json};
use url::Url;

use super::{Keys, Manner, Profile, Request, Sink, refusal};
use crate::api::notifier::NotifierEvent;
use crate::notify::letter::{Letter, Outcome, Receipt};
use crate::notify::message::Message;
use crate::outbound::Reply;
use crate::view::links;

pub struct Webhook;

impl Sink for Webhook {
    fn profile(&self) -> Profile {
        let pause = TimeDelta::milliseconds(50);
        Profile { manner: Manner::Events, usual_events: NotifierEvent::ALL, pause, default_url: None, needs: None }
    }

    fn request(&self, letter: &Letter, url: Url, keys: &Keys) -> Request {
        let body = cloud_event(&letter.message).to_string().into_bytes();
        let mut headers = vec![("content-type", "application/cloudevents+json; charset=utf-8".to_owned())];
        if let Some(key) = keys.get("hmacKey") {
            let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), &body);
            headers.push(("x-signature", format!("sha256={}", hex::encode(tag))));
        }
        Request { method: Method::POST, url, headers, body }
    }

    fn read(&self, _: &Letter, reply: &Reply) -> Outcome {
        if reply.status.is_success() { Ok(Receipt::Taken) } else { Err(refusal(reply.status)) }
    }
}

fn cloud_event(message: &Message) -> Value {
    let Message { namespace, rollout, .. } = message;
    let occasion = message.occasion.as_ref();
    let name = occasion.and_then(|it| it.event).map_or("Test".to_owned(), |event| format!("{event:?}"));
    let pins = message.pins.iter().map(|pin| {
        let mut linked = json!(pin);
        if let Some(link) = links::compare(pin) {
            linked["compare"] = link.into();
        }
        linked
    });
    let collection = format!("/apis/echelon.dev/v1alpha1/namespaces/{namespace}/progressiverollouts");
    json!({
        "specversion": "1.0",
        "id": message.id,
        "source": if message.is_sample() { collection } else { format!("{collection}/{rollout}") },
        "type": format!("dev.echelon.{name}"),
        "time": occasion.map(|it| it.at.to_rfc3339_opts(SecondsFormat::Millis, true)),
        "datacontenttype": "application/json",
        "data": {
            "namespace": namespace,
            "rollout": rollout,
            "run": message.run,
            "stage": occasion.and_then(|it| it.stage.as_ref()),
            "cluster": occasion.and_then(|it| it.cluster.as_ref()),
            "message": message.text,
            "pins": Value::from_iter(pins),
            "commands": message.commands,
            "url": message.page,
        },
    })
}
