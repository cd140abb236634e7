//! What every command that acts does: say what it will do, ask, annotate, and wait for the answer.
//!
//! The controller carries a request out, so the only permission that acting takes is to patch the rollout.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::Api;
use kube::api::PostParams;
use tokio::time::{Instant, timeout_at};

use crate::api::request::{RESUME, Signature, Verb};
use crate::api::status::Acknowledgement;
use crate::cli::args;
use crate::cli::client::{RolloutWatch, Session, rollouts};
use crate::cli::exit::{Exit, ExitError};
use crate::cli::output::{self, Line, Page, Tone};
use crate::view::Rollout;

const ANSWER_WITHIN: Duration = Duration::from_secs(30);
const ONE_LOOK: Duration = Duration::from_secs(2);
/// The status cuts a longer reason short.
const LONGEST_REASON: usize = 200;

/// The flags of every command that acts.
#[derive(Clone, Debug, clap::Args)]
pub struct RequestFlags {
    /// Why, for the history and the audit log
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    pub reason: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// How long to wait [default: 30s for the answer, no limit for a rollback or an undo to end]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    pub timeout: Option<Duration>,
}

fn reason(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("it is empty".to_owned()),
        text if text.len() > LONGEST_REASON => Err(format!("keep it to {LONGEST_REASON} bytes")),
        text => Ok(text.to_owned()),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// With the annotation's value.
    Set(Verb, String),
    Resume,
}

impl Request {
    /// It names the run that the user was shown, so the controller refuses it if another has begun.
    pub fn new(verb: Verb, rollout: &Rollout, argument: Option<String>) -> Self {
        let mut value = rollout.run_number().to_string();
        value.extend(argument.map(|argument| format!("/{argument}")));
        Self::Set(verb, value)
    }

    fn annotation(&self) -> &'static str {
        match self {
            Self::Set(verb, _) => verb.annotation(),
            Self::Resume => RESUME,
        }
    }

    /// A part that the signature lacks is removed, or the last request's would be taken for it.
    fn annotations(&self, signature: &Signature) -> BTreeMap<String, Option<String>> {
        let signed = |key: &str, Signature { by, reason, id }: Signature| {
            let parts = [("by", by), ("reason", reason), ("id", id)];
            parts.map(|(part, value)| (format!("{key}-{part}"), value))
        };
        let mut annotations = BTreeMap::from(signed(self.annotation(), signature.clone()));
        let (verb, value) = match self {
            Self::Set(verb, value) => (*verb, Some(value.clone())),
            Self::Resume => (Verb::Pause, None),
        };
        annotations.insert(verb.annotation().to_owned(), value);
        // Pause and resume each clear the other's signature.
        if verb == Verb::Pause {
            let other = if *self == Self::Resume { verb.annotation() } else { RESUME };
            annotations.extend(signed(other, Signature::default()));
        }
        annotations
    }
}

/// A request that is stored on its rollout.
pub struct Sent {
    annotation: &'static str,
    id: Option<String>,
    at: Instant,
    timeout: Option<Duration>,
    watch: RolloutWatch,
}

/// A request that the controller has accepted.
pub struct Accepted {
    /// As it was when it held the answer.
    pub rollout: Rollout,
    pub message: String,
    watch: RolloutWatch,
    deadline: Option<Instant>,
}

/// Confirms a request, sends it, and prints the answer. A refusal is an error.
pub async fn make(
    session: &Session,
    rollout: &Rollout,
    request: Request,
    mut intent: Page,
    flags: &RequestFlags,
) -> Result<Accepted> {
    if let Request::Set(verb, _) = request
        && let Some(value) = rollout.unanswered(verb)
    {
        let warning = format!("It replaces a request that has no answer yet: {} {value}", verb.name());
        intent.text(Line::toned(Tone::Warn, warning));
    }
    output::confirm(&intent, flags.yes)?;
    let sent = store(session, rollout, request, whoami(session).await, flags).await?;
    let accepted = sent.answer().await?;
    output::say(Line::toned(Tone::Good, "✓ ").and(&accepted.message))?;
    Ok(accepted)
}

/// The user's name, as the API server knows it. If it will not say, the request is sent without a name.
pub async fn whoami(session: &Session) -> Option<String> {
    let api = Api::<SelfSubjectReview>::all(session.client.clone());
    let (params, question) = (PostParams::default(), SelfSubjectReview::default());
    let review = session.call("ask who you are", api.create(&params, &question));
    review.await.ok()?.status?.user_info?.username
}

pub async fn store(
    session: &Session,
    rollout: &Rollout,
    request: Request,
    by: Option<String>,
    flags: &RequestFlags,
) -> Result<Sent> {
    let signature = Signature { by, reason: flags.reason.clone(), id: Some(format!("{:016x}", fastrand::u64(..))) };
    rollouts::annotate(session, rollout, &request.annotations(&signature)).await?;
    Ok(Sent {
        annotation: request.annotation(),
        id: signature.id,
        at: Instant::now(),
        timeout: flags.timeout,
        watch: RolloutWatch::new(session, rollout),
    })
}

impl Sent {
    pub async fn answer(mut self) -> Result<Accepted> {
        let limit = self.timeout.unwrap_or(ANSWER_WITHIN);
        // When many rollouts are paused at once, the deadline may have passed before this one's turn.
        let deadline = (self.at + limit).max(Instant::now() + limit.min(ONE_LOOK));
        let Ok(answer) = timeout_at(deadline, self.acknowledgement()).await else {
            let problem = format!(
                "the controller has not answered in {}: check that it is running, and that `echelon status` reports no invalid spec. The request is stored, and is carried out once both hold",
                humantime::format_duration(limit),
            );
            bail!(ExitError(Exit::TimedOut, problem));
        };
        let (rollout, answer) = answer?;
        ensure!(answer.accepted, "the controller refused: {}", answer.message);
        Ok(Accepted {
            rollout,
            message: answer.message,
            watch: self.watch,
            deadline: self.timeout.map(|limit| self.at + limit),
        })
    }

    async fn acknowledgement(&mut self) -> Result<(Rollout, Acknowledgement)> {
        loop {
            let rollout = self.watch.changed().await;
            let rollout = rollout.context("the request is stored, but its answer is unknown")?;
            let mut answers = rollout.readable_status().context("the request is stored")?.requests.iter();
            if let Some(answer) = answers.find(|answer| answer.id == self.id).cloned() {
                return Ok((rollout, answer));
            }
            ensure!(
                Signature::read(self.annotation, &rollout.annotations).id == self.id,
                "another request replaced this one before it was answered: see `echelon history {}`",
                rollout.name
            );
        }
    }
}

impl Accepted {
    /// Follows the rollout until `look` has its result. `what` completes "… is still under way".
    pub async fn until<T>(&mut self, what: &str, mut look: impl FnMut(&Rollout) -> Result<Option<T>>) -> Result<T> {
        loop {
            if let Some(result) = look(&self.rollout)? {
                return Ok(result);
            }
            let changed = match self.deadline {
                Some(deadline) => timeout_at(deadline, self.watch.changed()).await,
                None => Ok(self.watch.changed().await),
            };
            let Ok(rollout) = changed else {
                let name = &self.rollout.name;
                let problem = format!("{what} is still under way: `echelon status {name} --watch` follows it");
                bail!(ExitError(Exit::TimedOut, problem));
            };
            self.rollout = rollout?;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_request_leaves_nothing_of_the_one_before() {
        let signature = Signature { id: Some("new".into()), ..Signature::default() };
        let retry = Request::Set(Verb::Retry, "7".into());
        assert_eq!(
            json!(retry.annotations(&signature)),
            json!({
                "echelon.dev/retry": "7", "echelon.dev/retry-id": "new",
                "echelon.dev/retry-by": null, "echelon.dev/retry-reason": null,
            })
        );
        assert_eq!(
            json!(Request::Resume.annotations(&signature)),
            json!({
                "echelon.dev/pause": null, "echelon.dev/pause-id": null,
                "echelon.dev/pause-by": null, "echelon.dev/pause-reason": null,
                "echelon.dev/resume-id": "new",
                "echelon.dev/resume-by": null, "echelon.dev/resume-reason": null,
            })
        );
    }
}
