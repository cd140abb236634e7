//! What every command that acts does: say what it will do, ask, annotate, and wait for the answer.
//!
//! The controller carries a request out, so the only permission that acting takes is to patch the rollout.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::answer::Accepted;
use super::delivery;
use super::flags::{RequestFlags, require_run};
use crate::api::request::{ONLY, RESUME, Signature, Undo, Verb, as_stored, split_run};
use crate::cli::client::Session;
use crate::cli::output::{self, Line, Page, Tone};
use crate::plan::shell_word;
use crate::view::Rollout;

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// `None` is a resume, which removes the pause.
    verb: Option<Verb>,
    argument: String,
    /// The run that must still be the latest, or under way, when the request is stored.
    run: Option<u32>,
    /// The cluster whose undo must have ended by then.
    after_undo_in: Option<String>,
}

/// A request that has not been sent, and what it will do.
pub struct Draft {
    pub request: Request,
    pub intent: Page,
}

impl Request {
    /// It names the latest run that the user was shown, so it is refused if another has taken that one's place.
    pub fn new(verb: Verb, rollout: &Rollout, argument: impl ToString) -> Self {
        Self::for_run(verb, rollout.run_number(), argument)
    }

    pub fn for_run(verb: Verb, run: u32, argument: impl ToString) -> Self {
        Self::lasting(verb, Some(run), argument)
    }

    /// One that outlasts the run, so that only `--run` ties it to one.
    pub fn lasting(verb: Verb, run: Option<u32>, argument: impl ToString) -> Self {
        Self { verb: Some(verb), argument: argument.to_string(), run, after_undo_in: None }
    }

    pub fn resume(run: Option<u32>) -> Self {
        Self { verb: None, argument: String::new(), run, after_undo_in: None }
    }

    /// The controller refuses a dry run while an undo is under way in its cluster, so that one waits.
    pub fn undo(rollout: &Rollout, undo: &Undo) -> Self {
        Self { after_undo_in: undo.dry_run.then(|| undo.cluster.clone()), ..Self::new(Verb::Undo, rollout, undo) }
    }

    pub fn annotation(&self) -> &'static str {
        self.verb.map_or(RESUME, Verb::annotation)
    }

    /// Refuses it if its run is over, or if a brake that would void it waits for the controller.
    pub fn check(&self, rollout: &Rollout) -> Result<()> {
        self.run.map_or(Ok(()), |run| require_run(rollout, run))?;
        if let Some(run) = self.run.filter(|_| self.verb == Some(Verb::Pause) && self.argument == ONLY) {
            require_no_other_pause(rollout, run)?;
        }
        let waits = |brake: &Verb| {
            rollout.unanswered(*brake).and_then(split_run).is_some_and(|(run, _)| require_run(rollout, run).is_ok())
        };
        match [Verb::Abort, Verb::Rollback].into_iter().find(waits) {
            Some(brake) if self.verb.is_some_and(Verb::moves_a_release_on) => bail!(
                "a request for {} has no answer yet, and the safer one wins, so nothing was changed",
                brake.name()
            ),
            _ => Ok(()),
        }
    }

    /// What storing it now would overwrite or disturb.
    pub fn obstacle(&self, rollout: &Rollout) -> Option<String> {
        let verb = self.verb?;
        if let Some(value) = rollout.unanswered(verb) {
            let value = shell_word(&as_stored(value));
            return Some(format!("the answer to an earlier request ({}={value})", verb.annotation()));
        }
        let cluster = self.after_undo_in.as_ref()?;
        let is_busy = rollout.status.undos.iter().any(|it| it.cluster == *cluster && !it.dry_run && it.is_under_way());
        is_busy.then(|| format!("the end of the undo in {cluster}"))
    }

    /// A part that the signature lacks is removed, or the last request's would be taken for it.
    pub fn annotations(&self, latest: u32, signature: &Signature) -> BTreeMap<String, Option<String>> {
        let run = self.run.unwrap_or(latest);
        let signed = |key: &str, Signature { by, reason, id }: Signature| {
            let parts = [("by", by), ("reason", reason), ("id", id)];
            parts.map(|(part, value)| (format!("{key}-{part}"), value))
        };
        let mut annotations = BTreeMap::from(signed(self.annotation(), signature.clone()));
        let value = self.verb.map(|_| match self.argument.as_str() {
            "" => run.to_string(),
            argument => format!("{run}/{argument}"),
        });
        let verb = self.verb.unwrap_or(Verb::Pause);
        annotations.insert(verb.annotation().to_owned(), value);
        // Pause and resume each clear the other's signature.
        if verb == Verb::Pause {
            let other = if self.verb.is_none() { verb.annotation() } else { RESUME };
            annotations.extend(signed(other, Signature::default()));
        }
        annotations
    }
}

/// A rollout holds one pause, so the pause of one run would lift any other.
fn require_no_other_pause(rollout: &Rollout, run: u32) -> Result<()> {
    let name = &rollout.name;
    match rollout.paused_run() {
        _ if !rollout.is_paused_by_request() => Ok(()),
        Some(paused) if paused == run => Ok(()),
        Some(paused) if !rollout.is_under_way(paused) => {
            bail!(
                "the pause of run {paused} of {name} holds the runs after it, and pausing one would let the others go on"
            )
        }
        Some(paused) => bail!(
            "run {paused} of {name} is paused, and only one run can be paused by itself: leave out --only to pause them all"
        ),
        None => bail!("all of {name} is paused, and pausing one run would let the others go on"),
    }
}

/// Confirms a request, sends it, and prints the answer. A refusal is an error.
pub async fn make(session: &Session, rollout: &Rollout, draft: Draft, flags: &RequestFlags) -> Result<Accepted> {
    let Draft { request, intent } = draft;
    request.check(rollout)?;
    output::confirm(&intent, flags.yes)?;
    let sent = delivery::store(session, rollout, request, delivery::whoami(session).await, flags).await?;
    let accepted = sent.answer().await?;
    output::say(Line::toned(Tone::Good, "✓ ").and(&accepted.message))?;
    Ok(accepted)
}

/// A command for the user to copy, which is refused once another run has begun.
pub fn suggestion(session: &Session, rollout: &Rollout, verb: &str, arguments: &[&str]) -> String {
    format!("`{}`", session.invocation.command_for_run(verb, rollout, arguments))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::fixtures::{self, at, pipeline, rollout};

    fn on_run_7(annotations: &[(Verb, &str)]) -> Rollout {
        let annotations = annotations.iter().map(|(verb, value)| (verb.annotation().to_owned(), (*value).to_owned()));
        let undo = json!({"cluster": "a", "app": "a-web", "state": "Writing", "since": at(0)});
        Rollout {
            annotations: annotations.collect(),
            ..rollout(json!({"run": fixtures::run(7, &[]), "undos": [undo]}))
        }
    }

    #[test]
    fn a_request_leaves_nothing_of_the_one_before() {
        let signature = Signature { id: Some("new".into()), ..Signature::default() };
        assert_eq!(
            json!(Request::lasting(Verb::Retry, None, "").annotations(7, &signature)),
            json!({
                "echelon.dev/retry": "7", "echelon.dev/retry-id": "new",
                "echelon.dev/retry-by": null, "echelon.dev/retry-reason": null,
            })
        );
        assert_eq!(
            json!(Request::resume(None).annotations(7, &signature)),
            json!({
                "echelon.dev/pause": null, "echelon.dev/pause-id": null,
                "echelon.dev/pause-by": null, "echelon.dev/pause-reason": null,
                "echelon.dev/resume-id": "new",
                "echelon.dev/resume-by": null, "echelon.dev/resume-reason": null,
            })
        );
    }

    #[test]
    fn a_request_is_refused_for_another_run_and_beside_a_brake_that_would_void_it() {
        let is_refused = |verb, run, waiting: &[_]| Request::lasting(verb, run, "").check(&on_run_7(waiting)).is_err();
        assert!(is_refused(Verb::Pause, Some(6), &[]) && !is_refused(Verb::Pause, None, &[]));
        assert!(is_refused(Verb::Approve, Some(7), &[(Verb::Abort, "7")]));
        assert!(!is_refused(Verb::Approve, Some(7), &[(Verb::Abort, "6")]));
        assert!(!is_refused(Verb::Rollback, Some(7), &[(Verb::Abort, "7"), (Verb::Retry, "7")]));
    }

    #[test]
    fn a_request_waits_for_one_of_its_verb_and_a_dry_run_for_the_undo_of_its_cluster() {
        let waits = |cluster: &str, dry_run, waiting: &[_]| {
            let (rollout, undo) = (on_run_7(waiting), Undo { cluster: cluster.into(), revision: None, dry_run });
            Request::undo(&rollout, &undo).obstacle(&rollout).is_some()
        };
        assert!(waits("b", false, &[(Verb::Undo, "7/c")]) && !waits("b", false, &[(Verb::Retry, "7")]));
        assert!(waits("a", true, &[]) && !waits("b", true, &[]));
    }

    #[test]
    fn a_request_names_its_own_run_and_undoes_no_brake_on_another() {
        let check = |request: &Request, (verb, value): (Verb, &str)| {
            let mut rollout = pipeline(&[(7, "canary", "Bake"), (5, "prod", "Approval")]);
            rollout.annotations.insert(verb.annotation().into(), value.into());
            request.check(&rollout).is_ok()
        };
        let approve = Request::for_run(Verb::Approve, 5, "prod");
        assert_eq!(json!(approve.annotations(7, &Signature::default()))["echelon.dev/approve"], "5/prod");
        assert_eq!(["7", "5/only", "6"].map(|abort| check(&approve, (Verb::Abort, abort))), [false, false, true]);

        let (one, all) = (Request::for_run(Verb::Pause, 5, ONLY), Request::lasting(Verb::Pause, None, ""));
        assert_eq!(["7", "7/only", "4/only"].map(|pause| check(&one, (Verb::Pause, pause))), [false; 3]);
        assert!(check(&one, (Verb::Pause, "5/only")));
        assert!(check(&all, (Verb::Pause, "7/only")));
    }
}
