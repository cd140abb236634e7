//! Waits for the controller's answer to a stored request, and then for what the request has begun.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::time::{Instant, timeout_at};

use super::flags::RequestFlags;
use crate::api::request::Signature;
use crate::api::status::{Acknowledgement, RolloutStatus};
use crate::cli::client::RolloutWatch;
use crate::cli::exit::{Exit, ExitError};
use crate::view::Rollout;

const ONE_LOOK: Duration = Duration::from_secs(2);

/// A request that is stored on its rollout.
pub struct Sent {
    annotation: &'static str,
    id: Option<String>,
    at: Instant,
    patience: Duration,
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

impl Sent {
    pub fn new(watch: RolloutWatch, annotation: &'static str, id: Option<String>, flags: &RequestFlags) -> Self {
        Self { annotation, id, at: Instant::now(), patience: flags.patience(), timeout: flags.timeout, watch }
    }

    pub async fn answer(mut self) -> Result<Accepted> {
        let limit = self.patience;
        // When many rollouts are paused at once, the deadline may have passed before this one's turn.
        let deadline = (self.at + limit).max(Instant::now() + limit.min(ONE_LOOK));
        let Ok(answer) = timeout_at(deadline, self.acknowledgement()).await else {
            let problem = format!(
                "the controller has not answered in {}: check that it is running, and what `echelon status` says. The request is stored, and is answered as soon as the controller can",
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
            let status = rollout.readable_status().context("the request is stored")?;
            if let Some(answer) = answer_with(status, self.id.as_ref()).cloned() {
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

/// `status.requests` has only the last answer of each verb. One that has given way there is still in the log.
fn answer_with<'a>(status: &'a RolloutStatus, id: Option<&String>) -> Option<&'a Acknowledgement> {
    let logged = status.log.iter().filter_map(|entry| entry.request.as_ref());
    status.requests.iter().chain(logged).find(|answer| answer.id.as_ref() == id)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::fixtures::{at, rollout};

    #[test]
    fn an_answer_that_a_later_one_has_replaced_is_found_in_the_log() {
        let answer = |id: &str| json!({"verb": "undo", "id": id, "at": at(0), "accepted": true, "message": id});
        let entry = json!({"number": 1, "at": at(0), "kind": "RequestAccepted", "run": 7, "message": "", "request": answer("first")});
        let status = rollout(json!({"requests": [answer("second")], "log": [entry]})).status;
        let found = ["first", "second", "third"].map(|id| Some(&*answer_with(&status, Some(&id.to_owned()))?.message));
        assert_eq!(found, [Some("first"), Some("second"), None]);
    }
}
