//! What a wait is for, and what it remembers from one look to the next.

use super::answer::{Ending, ending};
use super::observation::is_pipeline;
use super::revision::Revision;
use super::sightings::Sightings;
use crate::api::status::{Outcome, Run, good_runs};
use crate::cli::exit::Exit;
use crate::view::{Rollout, RunApps, wording};

pub struct Wait {
    pub revision: Option<Revision>,
    pub stage: Option<String>,
    /// Runs before this one had ended when the wait began, so they may be about an earlier push.
    pub first_live_run: u32,
    /// The exceptions: earlier runs that were still under way.
    earlier_at_start: Vec<u32>,
    /// The last run that had succeeded by then, unless it had been taken back.
    good_at_start: Option<u32>,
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
            earlier_at_start: rollout.status.earlier_runs.iter().map(|it| it.run.number).collect(),
            good_at_start: good_runs(rollout.runs()).next().map(|run| run.number),
            first_later_run: next.saturating_add(u32::from(rollout.is_run_announced())),
            run_at_start: is_live.then_some(rollout.run_number()),
            carrier: None,
            sightings: Sightings::default(),
            successor: None,
        }
    }

    /// True if the run was under way at some time during the wait.
    pub fn is_live(&self, run: &Run) -> bool {
        // Without a revision the wait is for the newest release, which no earlier run has.
        run.number >= self.first_live_run || (self.revision.is_some() && self.earlier_at_start.contains(&run.number))
    }

    /// True if the run had ended when the wait began, and no other had taken its place. In a pipeline newer runs are
    /// always under way, and the last good one is replaced only when one of them succeeds.
    pub fn had_the_last_word(&self, run: &Run, is_pipeline: bool) -> bool {
        run.number.saturating_add(1) == self.first_live_run || (is_pipeline && Some(run.number) == self.good_at_start)
    }

    /// False while a run's own progress is all that matters.
    pub fn needs_apps(&mut self, rollout: &Rollout, run_apps: Option<&RunApps>) -> bool {
        let carrier = self.carrier(rollout, run_apps);
        // Parents are judged from the first sight of the revision, and again before any success.
        let needs_parents =
            |run| self.revision.is_some() && (self.sightings.since.is_none() || self.has_arrived(rollout, run));
        self.successor.is_some() || carrier.is_none_or(|run| !self.is_live(run) || needs_parents(run))
    }

    /// Goes on to the run that has taken the place of the release. False if this ending has no such run.
    pub fn follow(&mut self, ending: &Ending) -> bool {
        let run = ending.run.filter(|_| ending.outcome == Exit::Superseded && self.successor.is_none());
        // The ending names the run that gave way or, if none carried the release, the one that overtook it.
        let first = run.map(|run| run.saturating_add(u32::from(Some(run) == self.carrier)));
        self.successor = self.successor.or(first);
        first.is_some()
    }

    /// The run that carries what is waited for. Of several, the newest, unless an older one of a pipeline is ahead.
    pub fn carrier<'a>(&mut self, rollout: &'a Rollout, run_apps: Option<&RunApps>) -> Option<&'a Run> {
        // Without a revision, the run that was under way at the start may be about an earlier push.
        // Once it succeeds, it is treated as a run that had ended: it counts only if no other is coming.
        // In a pipeline the same goes for passing the stage, since no newer commit would have restarted it.
        let is_pipeline = is_pipeline(rollout, run_apps);
        let is_through =
            |run: &&Run| run.outcome == Some(Outcome::Succeeded) || (is_pipeline && self.has_arrived(rollout, run));
        let run_at_start = rollout.runs().find(|run| Some(run.number) == self.run_at_start);
        if let Some(run) = run_at_start.filter(is_through)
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
                // A status lists only the first few pins. The run's roster has them all.
                let all = run_apps.into_iter().flat_map(|it| it.revisions(run.number));
                let mut pins = run.pins.iter().map(|pin| &pin.revision).chain(all);
                Some(run.number) == self.carrier || pins.any(|pin| revision.matches(pin))
            }
            None => run.number <= self.first_live_run,
        };
        let carriers: Vec<_> = rollout.runs().filter(carries).collect();
        // A chart's version stays in run after run while the commits move on, and the newest run is never done.
        let live = carriers.iter().filter(|run| is_pipeline && self.revision.is_some() && self.is_live(run));
        let ahead = live.clone().find(|run| self.has_arrived(rollout, run));
        let run = ahead.or(live.clone().find(|run| run.outcome.is_none())).or(carriers.first()).copied();
        self.carrier = run.map(|run| run.number);
        run
    }

    /// True if the run has come as far as is waited for, and neither a rollback nor an earlier run's failure has
    /// taken that back.
    pub fn has_arrived(&self, rollout: &Rollout, run: &Run) -> bool {
        let both = self.stage.as_ref().zip(rollout.lane(run.number));
        let has_passed_stage = both.is_some_and(|(stage, lane)| lane.has_passed(stage));
        run.stands() || (has_passed_stage && run.rollback.is_none() && run.stopped_by.is_none())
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
