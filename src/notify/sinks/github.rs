//! A commit status on GitHub.

use http::StatusCode;
use url::Url;

use super::commits::{Forge, description, failure, target};
use super::{Keys, Profile, Request, Sink, below, is_out_of_quota};
use crate::api::notifier::RunState;
use crate::api::notifier::validate::CommitSettings;
use crate::api::status::Pin;
use crate::notify::letter::{Fault, Letter, Outcome, Receipt};
use crate::notify::message::Message;
use crate::outbound::Reply;

pub struct GitHub(Forge);

impl GitHub {
    pub fn new(settings: CommitSettings, url: Option<&Url>) -> Self {
        Self(Forge::new(settings, url, "https://api.github.com"))
    }
}

impl Sink for GitHub {
    fn profile(&self) -> Profile {
        self.0.profile()
    }

    fn request(&self, letter: &Letter, api: Url, _: &Keys) -> Request {
        let ((repository, sha), message) = (target(letter), &letter.message);
        let url = below(api, ["repos"].into_iter().chain(repository.split('/')).chain(["statuses", sha]));
        let mut request = Request::post(url, &self.0.body(message, "context", state(message), &description(message)));
        request.headers.push(("accept", "application/vnd.github+json".to_owned()));
        request
    }

    fn read(&self, letter: &Letter, reply: &Reply) -> Outcome {
        let is_throttled = || {
            reply.headers.contains_key("retry-after")
                || is_out_of_quota(&reply.headers)
                || String::from_utf8_lossy(&reply.body).contains("rate limit")
        };
        match reply.status {
            status if status.is_success() => Ok(Receipt::Taken),
            StatusCode::FORBIDDEN if is_throttled() => {
                Err(Fault::Refused.because("HTTP 403 Forbidden; the token has used up its rate limit"))
            }
            status @ StatusCode::UNPROCESSABLE_ENTITY => {
                let (repository, sha) = target(letter);
                Err(Fault::Rejected
                    .because(format!("HTTP {status}; {repository} lacks the commit {sha}, or it has 1,000 statuses")))
            }
            status => Err(failure(letter, status)),
        }
    }

    fn gist(&self, message: &Message) -> String {
        format!("{} {}", state(message), description(message))
    }

    fn repository(&self, pin: &Pin) -> Option<String> {
        self.0.repository(pin)
    }
}

/// GitHub has no state for a run that was called off, and `success` would be untrue.
fn state(message: &Message) -> &'static str {
    match message.state {
        RunState::UnderWay => "pending",
        RunState::Succeeded => "success",
        RunState::Superseded | RunState::Abandoned => "error",
        RunState::Failed | RunState::RollingBack | RunState::RolledBack | RunState::RollbackFailed => "failure",
    }
}
