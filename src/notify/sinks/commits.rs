//! What the commit statuses of GitHub and GitLab have in common.

use chrono::TimeDelta;
use http::StatusCode;
use serde_json::{Value, json};
use url::Url;

use super::{Manner, Profile, refusal};
use crate::api::notifier::validate::CommitSettings;
use crate::api::notifier::{NotifierEvent, RunState};
use crate::api::status::Pin;
use crate::model::revision::is_commit;
use crate::notify::letter::{Act, Failure, Fault, Letter};
use crate::notify::message::{Message, Tone, plain};
use crate::view::links;

/// Of a status's name, and on GitLab of its link too.
const FIELD_BYTES: usize = 255;
/// GitHub's limit. GitLab's is higher.
const DESCRIPTION_BYTES: usize = 140;

pub struct Forge {
    settings: CommitSettings,
    default_url: &'static str,
    /// Where its repositories are.
    host: String,
}

impl Forge {
    pub fn new(settings: CommitSettings, url: Option<&Url>, default_url: &'static str) -> Self {
        let api = url.cloned().or_else(|| Url::parse(default_url).ok());
        let host = api.as_ref().and_then(Url::host_str).unwrap_or_default();
        Self { settings, default_url, host: host.strip_prefix("api.").unwrap_or(host).to_owned() }
    }

    pub fn profile(&self) -> Profile {
        Profile {
            manner: Manner::Commits,
            usual_events: &[NotifierEvent::RunStarted],
            // GitHub asks for a second between two writes.
            pause: TimeDelta::seconds(1),
            default_url: Some(self.default_url),
            needs: Some("token"),
        }
    }

    pub fn repository(&self, pin: &Pin) -> Option<String> {
        if !pin.chart.is_empty() || !is_commit(&pin.revision) {
            return None;
        }
        match &self.settings.repository {
            Some(path) => links::ends_in_path(&pin.repository, path).then(|| path.clone()),
            None => {
                links::location(&pin.repository).filter(|(host, _)| *host == self.host).map(|(_, path)| path.to_owned())
            }
        }
    }

    /// `name_key` is what the service calls a status's name.
    pub fn body(&self, message: &Message, name_key: &str, state: &str, description: &str) -> Value {
        let name = match message.is_sample() {
            true => format!("{}/test", self.settings.context),
            false => format!("{}/{}/{}", self.settings.context, message.namespace, message.rollout),
        };
        let mut body = json!({"state": state, name_key: fit(&name, FIELD_BYTES), "description": description});
        if let Some(page) = message.page.as_deref().filter(|page| page.len() <= FIELD_BYTES) {
            body["target_url"] = page.into();
        }
        body
    }
}

/// The repository and the commit.
pub fn target(letter: &Letter) -> (&str, &str) {
    match &letter.act {
        Act::Mark(commit) => (&commit.repository, &commit.sha),
        _ => ("", ""),
    }
}

/// `prod: 37 of 120 clusters`, or how the run has ended and why.
pub fn description(message: &Message) -> String {
    let headline = message.headline();
    let text = match (message.state, &message.progress) {
        (RunState::UnderWay, Some(progress)) if message.tone == Tone::NeedsPerson => format!("{progress}; {headline}"),
        (RunState::UnderWay, Some(progress)) => progress.clone(),
        (RunState::UnderWay | RunState::Succeeded, _) => headline.to_owned(),
        _ if message.text.is_empty() => headline.to_owned(),
        _ if message.text.starts_with(headline) => message.text.clone(),
        _ => format!("{headline}: {}", message.text),
    };
    fit(&text, DESCRIPTION_BYTES)
}

pub fn failure(letter: &Letter, status: StatusCode) -> Failure {
    let (repository, _) = target(letter);
    let cure = match status.as_u16() {
        301 | 307 => format!("the repository {repository} has moved; correct the apps' repoURL"),
        403 => format!("the token may not write commit statuses in {repository}"),
        404 => format!("the repository {repository} or its commit does not exist, or the token cannot see it"),
        _ => return refusal(status),
    };
    Fault::Repository.because(format!("HTTP {status}; {cure}"))
}

/// GitHub refuses characters of four bytes, which most emoji are.
fn fit(text: &str, bytes: usize) -> String {
    plain(&text.replace(|c: char| c.len_utf8() == 4, "\u{fffd}"), bytes)
}
