//! Decides whether a wait is over. Success needs proof; in doubt it waits, or ends another way.

mod no_run;

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::evidence::{Evidence, is_another_owed, is_asked_for_another};
use super::sightings::{Revision, Sightings};
use crate::api::status::{Outcome, Run};
use crate::cli::clusters::Ledger;
use crate::cli::exit::Exit;
use crate::cli::output::some_of;
use crate::cli::rollout::Rollout;
use crate::cli::wording;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Ending {
    pub outcome: Exit,
    pub run: Option<u32>,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// With what it waits for.
    Pending(String),
    /// It ends so, unless something changes within this time. Never a success.
    Unless(Ending, Duration),
    Ended(Ending),
}

pub struct Wait {
    revision: Option<Revision>,
    stage: Option<String>,
    /// Runs before this one had ended when the wait began, so they may be about an earlier push.
    first_live: u32,
    /// Runs from this one on looked up their release after the wait began.
    first_later: u32,
    /// The run that was under way when the wait began.
    inherited: Option<u32>,
    /// The newest run that is known to carry what is waited for.
    carrier: Option<u32>,
    sightings: Sightings,
}

impl Wait {
    pub fn new(rollout: &Rollout, revision: Option<Revision>, stage: Option<String>) -> Self {
        let next = rollout.run_number().saturating_add(1);
        // A run that is about to be replaced is not the one that the caller means.
        let is_live = rollout.run_under_way().is_ok() && !is_asked_for_another(rollout);
        Self {
            revision,
            stage,
            first_live: next - u32::from(is_live),
            first_later: next.saturating_add(u32::from(is_another_owed(rollout))),
            inherited: is_live.then_some(rollout.run_number()),
            carrier: None,
            sightings: Sightings::default(),
        }
    }

    /// False while a run's own progress is all that matters.
    pub fn needs_apps(&mut self, rollout: &Rollout, ledger: Option<&Ledger>) -> bool {
        let carrier = self.carrier(rollout, ledger);
        carrier.is_none_or(|run| run.number < self.first_live)
    }

    pub fn judge(&mut self, evidence: &Evidence) -> Result<Verdict> {
        let Evidence { rollout, ledger, apps } = *evidence;
        if !rollout.is_observed() {
            let progress = "the controller has not seen the latest edit of the spec";
            return Ok(Verdict::Pending(progress.to_owned()));
        }
        if let (Some(stage), false) = (&self.stage, rollout.status.stages.is_empty()) {
            rollout.require_stage(stage)?;
        }
        if let (Some(revision), Some(apps)) = (&self.revision, apps) {
            self.sightings.note(revision, apps);
        }
        let verdict = match (self.carrier(rollout, ledger), &self.revision) {
            (Some(run), _) if run.number >= self.first_live => self.of_live_run(rollout, run),
            (Some(run), _) if run.number == self.first_live - 1 => self.of_ended_run(evidence, run),
            (earlier, Some(revision)) => self.of_no_run(evidence, revision, earlier),
            (_, None) => None,
        };
        Ok(verdict.unwrap_or_else(|| Verdict::Pending(rollout.status.message.clone())))
    }

    fn carrier<'a>(&mut self, rollout: &'a Rollout, ledger: Option<&Ledger>) -> Option<&'a Run> {
        // Without a revision, a run that began earlier may be about an earlier push. So its success
        // counts only as that of an ended run does: if no other is coming.
        let inherited = rollout.runs().find(|run| Some(run.number) == self.inherited);
        if let Some(run) = inherited.filter(|run| run.outcome == Some(Outcome::Succeeded))
            && self.revision.is_none()
        {
            self.first_live = run.number.saturating_add(1);
        }
        let carries = |run: &&Run| match &self.revision {
            Some(revision) => {
                // A status lists only the first few pins. The latest run's roster has them all.
                let roster = ledger.filter(|_| run.number == rollout.run_number());
                let all = roster.into_iter().flat_map(|it| it.roster.pins.values());
                let mut pins = run.pins.iter().map(|pin| &pin.revision).chain(all);
                Some(run.number) == self.carrier || pins.any(|pin| revision.matches(pin))
            }
            None => run.number <= self.first_live,
        };
        let run = rollout.runs().find(carries);
        self.carrier = run.map(|run| run.number);
        run
    }

    /// A run that was under way during the wait, so its outcome is the answer.
    fn of_live_run(&self, rollout: &Rollout, run: &Run) -> Option<Verdict> {
        let is_latest = run.number == rollout.run_number();
        if run.rollback.is_none() && is_latest && self.has_passed_stage(rollout) {
            return Some(Verdict::Ended(self.success(run)));
        }
        match run.outcome? {
            Outcome::Succeeded if run.rollback.is_none() => Some(Verdict::Ended(self.success(run))),
            // The next run may carry the same revision, as after an edit of the template.
            Outcome::Superseded if is_latest && self.revision.is_some() && is_another_owed(rollout) => None,
            _ => Some(Verdict::Ended(failure(run))),
        }
    }

    /// The run that had ended last when the wait began. It is the answer only if no other is coming.
    fn of_ended_run(&self, evidence: &Evidence, run: &Run) -> Option<Verdict> {
        let rollout = evidence.rollout;
        let is_latest = run.number == rollout.run_number();
        let succeeded = run.outcome == Some(Outcome::Succeeded);
        let stands = run.rollback.is_none() && (succeeded || is_latest && self.has_passed_stage(rollout));
        // A run for another revision takes nothing from this one's success. The apps tell which it is.
        let apps_decide = succeeded && self.revision.is_some() && evidence.apps.is_some();
        if is_asked_for_another(rollout) || is_another_owed(rollout) && !apps_decide {
            return None;
        }
        if !stands {
            let is_mended = self.revision.is_none() && evidence.shows_a_fix();
            return (!is_mended).then(|| Verdict::Unless(failure(run), evidence.patience()));
        }
        let due = evidence.due(self.revision.as_ref());
        if is_latest && !due.is_empty() {
            let progress = format!("not Synced, and no run has begun: {}", some_of(&due, 3));
            return Some(Verdict::Pending(progress));
        }
        let mut ending = self.success(run);
        if self.revision.is_none() && self.inherited != Some(run.number) {
            ending.message += " before this wait began; for a commit that Argo CD has yet to see, pass --revision";
        }
        Some(Verdict::Ended(ending))
    }

    /// In the latest run, every part of it included.
    fn has_passed_stage(&self, rollout: &Rollout) -> bool {
        let stages = rollout.status.stages.iter();
        let mut parts = stages.filter(|it| Some(&it.name) == self.stage.as_ref()).peekable();
        parts.peek().is_some() && parts.all(|part| part.state.is_cleared())
    }

    fn success(&self, run: &Run) -> Ending {
        let message = match &self.stage {
            Some(stage) => format!("{} has passed stage {stage}", wording::run(run)),
            None => format!("{} succeeded", wording::run(run)),
        };
        ending(Exit::Done, run, message)
    }
}

fn ending(outcome: Exit, run: &Run, message: String) -> Ending {
    Ending { outcome, run: Some(run.number), message }
}

fn failure(run: &Run) -> Ending {
    let (name, cause) = (wording::run(run), &run.message);
    match (run.outcome, &run.rollback) {
        (Some(Outcome::Succeeded), Some(_)) => ending(Exit::Failed, run, format!("{name} was taken back")),
        (Some(Outcome::Superseded), None) => ending(Exit::Superseded, run, format!("{name}: {cause}")),
        _ => ending(Exit::Failed, run, format!("{name}: {cause}")),
    }
}
