//! What a wait is for, and what it remembers from one look to the next.

use super::answer::{Ending, ending};
use super::revision::Revision;
use super::sightings::Sightings;
use crate::api::status::{Outcome, Run};
use crate::cli::exit::Exit;
use crate::view::{Rollout, RunApps, wording};

pub struct Wait {
    pub revision: Option<Revision>,
    pub stage: Option<String>,
    /// Runs before this one had ended when the wait began, so they may be about an earlier push.
    pub first_live_run: u32,
    /// Runs from this one on looked up their release after the wait began.
    pub first_later_run: u32,
    /// The run that was under way when the wait began.
    pub run_at_start: Option<u32>,
    /// The last answer of [`Self::carrier`]. Once a run is history, its roster no longer shows all its pins.
    carrier: Option<u32>,
    pub sightings: Sightings,
    /// With `--or-later`, once the release has given way: the first run that may stand in for it.
    pub successor: Option<u32>,
}

impl Wait {
    pub fn new(rollout: &Rollout, revision: Option<Revision>, stage: Option<String>) -> Self {
        let next = rollout.run_number().saturating_add(1);
        // A run that is about to be replaced is not the one that the caller means.
        let is_live = rollout.run_under_way().is_ok() && !rollout.is_run_requested();
        Self {
            revision,
            stage,
            first_live_run: next - u32::from(is_live),
            first_later_run: next.saturating_add(u32::from(rollout.is_run_announced())),
            run_at_start: is_live.then_some(rollout.run_number()),
            carrier: None,
            sightings: Sightings::default(),
            successor: None,
        }
    }

    /// False while a run's own progress is all that matters.
    pub fn needs_apps(&mut self, rollout: &Rollout, run_apps: Option<&RunApps>) -> bool {
        let carrier = self.carrier(rollout, run_apps);
        // Parents are judged from the first sight of the revision, and again before any success.
        let needs_parents =
            |run| self.revision.is_some() && (self.sightings.since.is_none() || self.has_arrived(rollout, run));
        self.successor.is_some() || carrier.is_none_or(|run| run.number < self.first_live_run || needs_parents(run))
    }

    /// Goes on to the run that has taken the place of the release. False if this ending has no such run.
    pub fn follow(&mut self, ending: &Ending) -> bool {
        let run = ending.run.filter(|_| ending.outcome == Exit::Superseded && self.successor.is_none());
        // The ending names the run that gave way or, if none carried the release, the one that overtook it.
        let first = run.map(|run| run.saturating_add(u32::from(Some(run) == self.carrier)));
        self.successor = self.successor.or(first);
        first.is_some()
    }

    /// The newest run that carries what is waited for.
    pub fn carrier<'a>(&mut self, rollout: &'a Rollout, run_apps: Option<&RunApps>) -> Option<&'a Run> {
        // Without a revision, the run that was under way at the start may be about an earlier push.
        // Once it succeeds, it is treated as a run that had ended: it counts only if no other is coming.
        let run_at_start = rollout.runs().find(|run| Some(run.number) == self.run_at_start);
        if let Some(run) = run_at_start.filter(|run| run.outcome == Some(Outcome::Succeeded))
            && self.revision.is_none()
        {
            self.first_live_run = run.number.saturating_add(1);
        }
        // Nor is a hotfix the newest release, so its success is judged in the same way.
        let is_hotfix = |run: &Run| run.number == self.first_live_run && run.hotfix && run.stands();
        if self.revision.is_none() && rollout.runs().any(is_hotfix) {
            self.first_live_run = self.first_live_run.saturating_add(1);
        }
        let carries = |run: &&Run| match &self.revision {
            Some(revision) => {
                // A status lists only the first few pins. The latest run's roster has them all.
                let roster = run_apps.filter(|_| run.number == rollout.run_number());
                let all = roster.into_iter().flat_map(RunApps::revisions);
                let mut pins = run.pins.iter().map(|pin| &pin.revision).chain(all);
                Some(run.number) == self.carrier || pins.any(|pin| revision.matches(pin))
            }
            None => run.number <= self.first_live_run,
        };
        let run = rollout.runs().find(carries);
        self.carrier = run.map(|run| run.number);
        run
    }

    /// True if the wait is for a stage, and the latest run has passed it.
    pub fn has_passed_stage(&self, rollout: &Rollout) -> bool {
        self.stage.as_ref().is_some_and(|stage| rollout.has_passed(stage))
    }

    /// True if the run has come as far as is waited for, and nobody has taken it back.
    pub fn has_arrived(&self, rollout: &Rollout, run: &Run) -> bool {
        let is_latest = run.number == rollout.run_number();
        run.stands() || (run.rollback.is_none() && is_latest && self.has_passed_stage(rollout))
    }

    /// The ending for a run that has arrived. It is no success if the run went round the stage that is waited for.
    pub fn success(&self, rollout: &Rollout, run: &Run) -> Ending {
        let name = wording::run(run);
        let (outcome, message) = match (&self.stage, &run.first_stage) {
            (Some(stage), _) if rollout.left_out(run, stage) => {
                (Exit::Failed, format!("{name} left stage {stage} out"))
            }
            (Some(stage), _) => (Exit::Done, format!("{name} has passed stage {stage}")),
            (None, Some(first)) => (Exit::Done, format!("{name} succeeded, without the stages before {first}")),
            (None, None) => (Exit::Done, format!("{name} succeeded")),
        };
        ending(outcome, run, message)
    }
}
