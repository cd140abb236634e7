//! Decides whether a wait is over. Success needs proof; in doubt it waits, or ends another way.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::sightings::{Revision, Sightings};
use crate::api::request::Verb;
use crate::api::status::{Concern, Outcome, Phase, Run};
use crate::cli::clusters::Ledger;
use crate::cli::exit::Exit;
use crate::cli::output::some_of;
use crate::cli::rollout::Rollout;
use crate::cli::wording;
use crate::model::ledger::Standing;
use crate::model::{App, Health, SyncStatus, Target};

/// Time for the controller to react to what Argo CD has seen.
const REACTION: Duration = Duration::from_secs(5);
/// Time for Argo CD to look at Git by itself, which by default it does within three minutes.
const POLL: Duration = Duration::from_secs(200);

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

pub struct Evidence<'a> {
    pub rollout: &'a Rollout,
    pub ledger: Option<&'a Ledger>,
    /// Read before the rollout was. `None` if they were not needed, or may not be read.
    pub apps: Option<&'a [App]>,
}

pub struct Wait {
    revision: Option<Revision>,
    stage: Option<String>,
    /// Runs before this one had ended when the wait began, so they may be about an earlier push.
    first_live: u32,
    /// Runs from this one on looked up their release after the wait began.
    first_later: u32,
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
            first_later: next.saturating_add(u32::from(rollout.status.next_run.is_some())),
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
        let Evidence {
            rollout,
            ledger,
            apps,
        } = *evidence;
        if !rollout.is_observed() {
            let progress = "The controller has not seen the latest edit of the spec.";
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
            (Some(run), _) if run.number + 1 == self.first_live => self.of_ended_run(evidence, run),
            (earlier, Some(revision)) => self.of_no_run(evidence, revision, earlier),
            (_, None) => None,
        };
        Ok(verdict.unwrap_or_else(|| Verdict::Pending(rollout.status.message.clone())))
    }

    fn carrier<'a>(&mut self, rollout: &'a Rollout, ledger: Option<&Ledger>) -> Option<&'a Run> {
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
            Outcome::Superseded
                if is_latest && self.revision.is_some() && is_another_owed(rollout) =>
            {
                None
            }
            _ => Some(Verdict::Ended(failure(run))),
        }
    }

    /// The run that had ended last when the wait began. It is the answer only if no other is coming.
    fn of_ended_run(&self, evidence: &Evidence, run: &Run) -> Option<Verdict> {
        let rollout = evidence.rollout;
        let is_latest = run.number == rollout.run_number();
        let succeeded = run.outcome == Some(Outcome::Succeeded);
        let stands =
            run.rollback.is_none() && (succeeded || is_latest && self.has_passed_stage(rollout));
        // A run for another revision takes nothing from this one's success. The apps tell which it is.
        let apps_decide = succeeded && self.revision.is_some() && evidence.apps.is_some();
        if is_asked_for_another(rollout) || is_another_owed(rollout) && !apps_decide {
            return None;
        }
        if !stands {
            return Some(Verdict::Unless(failure(run), REACTION));
        }
        let is_due = |app: &&App| match (&self.revision, &app.comparison.target) {
            (Some(revision), Some(Target { revisions, .. })) => {
                revisions.iter().any(|it| revision.matches(it)) && !is_synced(app)
            }
            (Some(_), None) => app.comparison.status == SyncStatus::Stale,
            (None, _) => !is_synced(app),
        };
        let due: Vec<_> = covered(evidence)
            .filter(is_due)
            .map(|app| &app.name)
            .collect();
        let drifted = rollout
            .status
            .attention_totals
            .get(&format!("{:?}", Concern::Drifted));
        if is_latest && due.len() > drifted.map_or(0, |count| *count as usize) {
            return Some(Verdict::Pending(format!(
                "Not Synced, and no run has begun: {}.",
                some_of(&due, 3)
            )));
        }
        let mut ending = self.success(run);
        if self.revision.is_none() {
            ending.message += " That was before this wait began: for a commit that Argo CD has yet to see, pass --revision.";
        }
        Some(Verdict::Ended(ending))
    }

    /// No run of this wait carries the revision: it is not seen yet, changes nothing, or is too late.
    fn of_no_run(
        &self,
        evidence: &Evidence,
        revision: &Revision,
        earlier: Option<&Run>,
    ) -> Option<Verdict> {
        let rollout = evidence.rollout;
        let latest = rollout.status.run.as_ref()?;
        if is_another_owed(rollout) {
            return None;
        }
        // The push came before the wait, so a branch that was looked up since is at it or beyond.
        if latest.number >= self.first_later && revision.is_commit() && latest.follows.is_none() {
            let message = format!(
                "No run carried {revision}, and {} has begun since.",
                wording::run(latest)
            );
            return Some(Verdict::Unless(
                ending(Exit::Superseded, latest, message),
                REACTION,
            ));
        }
        if self.sightings.is_empty() {
            return Some(match earlier {
                Some(run) => {
                    let message = format!(
                        "{revision} was run {}, and {} has replaced it.",
                        run.number,
                        wording::run(latest)
                    );
                    // Going back to a release that worked is common, and Argo CD may not know yet.
                    let worked = run.outcome == Some(Outcome::Succeeded);
                    Verdict::Unless(
                        ending(Exit::Superseded, run, message),
                        if worked { POLL } else { REACTION },
                    )
                }
                None => Verdict::Pending(format!("No Application has reported {revision} yet.")),
            });
        }
        self.of_seen_revision(evidence, revision, latest)
    }

    fn of_seen_revision(
        &self,
        evidence: &Evidence,
        revision: &Revision,
        latest: &Run,
    ) -> Option<Verdict> {
        let rollout = evidence.rollout;
        let halted = latest.outcome == Some(Outcome::Failed) || latest.rollback.is_some();
        let passed = latest.rollback.is_none() && self.has_passed_stage(rollout);
        if !(passed || halted || latest.outcome == Some(Outcome::Succeeded)) {
            return None;
        }
        let all = evidence.apps?.iter();
        let apps: Vec<_> = if halted && !passed {
            all.collect()
        } else {
            covered(evidence).collect()
        };
        let apps: Vec<_> = apps
            .into_iter()
            .filter(|app| self.sightings.could_change(app))
            .collect();
        let deaf = apps
            .iter()
            .filter(|app| !self.sightings.has_heard(revision, app));
        let deaf: Vec<_> = deaf.map(|app| &app.name).collect();
        if !deaf.is_empty() {
            let progress = format!(
                "Argo CD has yet to compare {} with {revision}.",
                some_of(&deaf, 3)
            );
            return Some(Verdict::Pending(progress));
        }
        let is_sound = |app: &&App| app.health == Health::Healthy;
        // After a rollback, a revert changes no app and is what the fleet runs.
        let is_whole = !halted
            || passed
            || rollout.status.phase == Phase::RolledBack && apps.iter().all(is_sound);
        if is_whole && !apps.is_empty() && apps.iter().all(|app| is_synced(app)) {
            let message = format!("{revision} needs no run: every app is Synced at it.");
            return Some(Verdict::Ended(Ending {
                outcome: Exit::Done,
                run: None,
                message,
            }));
        }
        let message = format!("{revision} starts no run. {}", rollout.status.message);
        halted.then(|| Verdict::Unless(ending(Exit::Failed, latest, message), REACTION))
    }

    /// In the latest run, every part of it included.
    fn has_passed_stage(&self, rollout: &Rollout) -> bool {
        let stages = rollout.status.stages.iter();
        let mut parts = stages
            .filter(|it| Some(&it.name) == self.stage.as_ref())
            .peekable();
        parts.peek().is_some() && parts.all(|part| part.state.is_cleared())
    }

    fn success(&self, run: &Run) -> Ending {
        let message = match &self.stage {
            Some(stage) => format!("{} has passed stage {stage}.", wording::run(run)),
            None => format!("{} has succeeded.", wording::run(run)),
        };
        ending(Exit::Done, run, message)
    }
}

fn ending(outcome: Exit, run: &Run, message: String) -> Ending {
    Ending {
        outcome,
        run: Some(run.number),
        message,
    }
}

fn failure(run: &Run) -> Ending {
    let (outcome, fate) = match (run.outcome, &run.rollback) {
        (Some(Outcome::Succeeded), Some(_)) => (Exit::Failed, "was taken back"),
        (Some(Outcome::Superseded), None) => (Exit::Superseded, "gave way to a newer release"),
        _ => (Exit::Failed, "has failed"),
    };
    let cause = Some(&run.message).filter(|_| run.outcome != Some(Outcome::Succeeded));
    let message = format!(
        "{} {fate}. {}",
        wording::run(run),
        cause.map_or("", String::as_str)
    );
    ending(outcome, run, message.trim_end().to_owned())
}

fn is_asked_for_another(rollout: &Rollout) -> bool {
    let mut verbs = [Verb::Retry, Verb::Expedite, Verb::Rollback].into_iter();
    verbs.any(|verb| rollout.unanswered(verb).is_some())
        || rollout
            .status
            .next_run
            .as_ref()
            .is_some_and(|next| next.requested)
}

fn is_another_owed(rollout: &Rollout) -> bool {
    rollout.status.next_run.is_some() || is_asked_for_another(rollout)
}

/// The apps that the latest run has dealt with, which leaves out the drained, the skipped and those
/// of no stage. Without the roster, all of them.
fn covered<'a>(evidence: &Evidence<'a>) -> impl Iterator<Item = &'a App> {
    let ledger = evidence.ledger;
    evidence.apps.into_iter().flatten().filter(move |app| {
        ledger.is_none_or(|it| {
            it.entry(&app.name)
                .is_some_and(|entry| entry.standing != Standing::Pending)
        })
    })
}

fn is_synced(app: &App) -> bool {
    app.comparison.status(false) == SyncStatus::Synced
}
