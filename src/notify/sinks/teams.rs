//! An Adaptive Card, posted to a Microsoft Teams workflow.
//!
//! Teams reads Markdown in a `TextBlock` and in a `FactSet`. So all text is in a `TextRun`, where it does not.

use chrono::TimeDelta;
use http::StatusCode;
use serde_json::{Value, json};
use url::Url;

use super::{Keys, Manner, Profile, Request, Sink, WORTH_A_MESSAGE, refusal};
use crate::notify::letter::{Fault, Letter, Outcome, Receipt};
use crate::notify::message::Tone;
use crate::outbound::Reply;

pub struct Teams;

impl Sink for Teams {
    fn profile(&self) -> Profile {
        // A workflow's posts are throttled well below the four calls a second that its URL takes.
        let pause = TimeDelta::seconds(1);
        Profile { manner: Manner::Events, usual_events: WORTH_A_MESSAGE, pause, default_url: None, needs: None }
    }

    fn request(&self, Letter { message, .. }: &Letter, url: Url, _: &Keys) -> Request {
        let colour = match message.tone {
            Tone::Neutral => "Default",
            Tone::Good => "Good",
            Tone::NeedsPerson => "Warning",
            Tone::Bad => "Attention",
        };
        let changes = message.changes();
        let mut body = vec![line(&message.title, json!({"weight": "Bolder", "size": "Medium", "color": colour}))];
        body.extend(changes.iter().map(|change| line(&change.text, json!({"isSubtle": true}))));
        body.extend([&message.text].into_iter().chain(&message.stages).map(|text| line(text, json!({}))));
        body.extend(message.commands.iter().map(|command| line(command, json!({"fontType": "Monospace"}))));
        let open = |title: &str, url: &String| json!({"type": "Action.OpenUrl", "title": title, "url": url});
        let compare = changes.iter().filter_map(|change| Some(open("Compare", change.compare.as_ref()?)));
        let actions = Vec::from_iter(message.page.iter().map(|url| open("Open the rollout", url)).chain(compare));
        let card = json!({"type": "AdaptiveCard", "version": "1.4", "msteams": {"width": "Full"}, "body": body, "actions": actions});
        let attachment = json!({"contentType": "application/vnd.microsoft.card.adaptive", "content": card});
        Request::post(url, &json!({"type": "message", "attachments": [attachment]}))
    }

    fn read(&self, _: &Letter, reply: &Reply) -> Outcome {
        match reply.status {
            status if status.is_success() => Ok(Receipt::Taken),
            // The URL answers before the workflow reads the card, so this is about the workflow.
            StatusCode::BAD_REQUEST => {
                Err(Fault::Refused.because("HTTP 400 Bad Request; check that the workflow is turned on, and its URL"))
            }
            status => Err(refusal(status)),
        }
    }
}

fn line(text: &str, mut run: Value) -> Value {
    // A card turns `{{DATE(…)}}` and `{{TIME(…)}}` into dates, unless a space of no width parts the braces.
    let text = text.replace("{{DATE", "{\u{200b}{DATE").replace("{{TIME", "{\u{200b}{TIME");
    (run["type"], run["text"]) = ("TextRun".into(), text.into());
    json!({"type": "RichTextBlock", "spacing": "Small", "inlines": [run]})
}
