//! A commit status on GitLab. There its text can change only with its state, so it shows no progress.

use http::StatusCode;
use url::Url;

use super::commits::{Forge, description, failure, target};
use super::{Keys, Profile, Request, Sink, below};
use crate::api::notifier::RunState;
use crate::api::notifier::validate::CommitSettings;
use crate::api::status::Pin;
use crate::notify::letter::{Letter, Outcome, Receipt};
use crate::notify::message::Message;
use crate::outbound::Reply;

pub struct GitLab(Forge);

impl GitLab {
    pub fn new(settings: CommitSettings, url: Option<&Url>) -> Self {
        Self(Forge::new(settings, url, "https://gitlab.com/api/v4"))
    }
}

impl Sink for GitLab {
    fn profile(&self) -> Profile {
        self.0.profile()
    }

    fn request(&self, letter: &Letter, api: Url, _: &Keys) -> Request {
        let ((project, sha), message) = (target(letter), &letter.message);
        let description = match message.state {
            RunState::UnderWay => "the release is under way".to_owned(),
            RunState::RollingBack => format!("run {} was stopped, and a rollback began", message.run),
            _ => description(message),
        };
        let body = self.0.body(message, "name", state(message), &description);
        Request::post(below(api, ["projects", project, "statuses", sha]), &body)
    }

    fn read(&self, letter: &Letter, reply: &Reply) -> Outcome {
        let is_repeat =
            || String::from_utf8_lossy(&reply.body).contains("Cannot transition status via :run from :running");
        match reply.status {
            status if status.is_success() => Ok(Receipt::Taken),
            StatusCode::BAD_REQUEST if is_repeat() => Ok(Receipt::Taken),
            status => Err(failure(letter, status)),
        }
    }

    /// A status that has ended is not edited, but followed by another. So there is one for each state.
    fn gist(&self, message: &Message) -> String {
        format!("{:?}", message.state)
    }

    fn repository(&self, pin: &Pin) -> Option<String> {
        self.0.repository(pin)
    }
}

fn state(message: &Message) -> &'static str {
    match message.state {
        RunState::UnderWay => "running",
        RunState::Succeeded => "success",
        RunState::Superseded | RunState::Abandoned => "canceled",
        RunState::Failed | RunState::RollingBack | RunState::RolledBack | RunState::RollbackFailed => "failed",
    }
}
