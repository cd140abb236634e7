//! Several runs at once: which there are, which of them a fact belongs to, and what one leaves to the next.

use super::grounds::Ground;
use super::history::Version;
use super::memory::{Memory, Request};
use super::runs::RunMemory;
use super::{Case, Ruling, ensure};
use crate::api::request::{ONLY, Verb, split_run};
use crate::api::status::{Outcome, RolloutStatus, Run, StageState, StageStatus, TransitionKind};
use crate::model::Time;
use crate::sim::agenda::AppId;
use crate::sim::git::Manifest;

/// A run with its stages, as one status has them.
#[derive(Clone, Copy)]
pub struct Lane<'a> {
    /// Its position among the runs that the judge remembers.
    pub position: usize,
    pub run: &'a Run,
    pub stages: &'a [StageStatus],
}

/// Oldest first. `positions` are in the status's order.
pub fn lanes<'a>(positions: &[usize], status: &'a RolloutStatus) -> Vec<Lane<'a>> {
    let lanes = positions.iter().zip(status.lanes());
    let mut lanes = Vec::from_iter(
        lanes.filter_map(|(&position, lane)| Some(Lane { position, run: lane.run?, stages: lane.stages })),
    );
    lanes.reverse();
    lanes
}

impl Lane<'_> {
    /// It has left for the history in one write, which keeps no stages. Its outcome and the log say what it claims of them.
    pub fn ending<'s>(
        &self,
        before: &RolloutStatus,
        status: &'s RolloutStatus,
    ) -> Ruling<Option<(&'s Run, Vec<StageStatus>)>> {
        let number = self.run.number;
        let run = status.history.iter().find(|run| (run.number, run.started_at) == (number, self.run.started_at));
        ensure!(run.is_some_and(|run| run.outcome.is_some()), Truth, "run {number} is gone, and has not ended");
        let promotion = status.answer_to(Verb::Promote.name()).filter(|answer| {
            let is_new = Some(*answer) != before.answer_to(Verb::Promote.name());
            is_new && answer.accepted && split_run(&answer.value).is_some_and(|(run, _)| run == number)
        });
        let mut stages = self.stages.to_vec();
        for stage in stages.iter_mut().filter(|stage| !stage.state.is_cleared()) {
            let is_logged = status.log.iter().any(|entry| {
                (entry.kind, entry.run) == (TransitionKind::StagePassed, number)
                    && entry.stage == Some(stage.title())
                    && !before.log.contains(entry)
            });
            if is_logged || run.is_some_and(|run| run.outcome == Some(Outcome::Succeeded)) {
                stage.state = if stage.matched == 0 { StageState::Empty } else { StageState::Passed };
            }
            stage.promoted_at = stage.promoted_at.or(promotion.map(|answer| answer.at));
        }
        Ok(run.map(|run| (run, stages)))
    }
}

impl Memory {
    pub fn lanes(&self) -> Vec<Lane<'_>> {
        lanes(&self.open, &self.status)
    }

    /// A write to a workload names no run. It is for the release that the workload has, from its last sync on.
    pub fn lane_of_write(&self, app: AppId, manifest: Manifest) -> Option<Lane<'_>> {
        let (lanes, synced_by) = (self.lanes(), self.apps[app].syncs.last().map(|sync| sync.run));
        let has_it = |lane: &&Lane<'_>| {
            let release = self.runs[lane.position].release_of(app);
            Some(lane.position) >= synced_by && release.is_some_and(|release| release.manifest == manifest)
        };
        let syncer = || lanes.iter().find(|lane| Some(lane.position) == synced_by);
        lanes.iter().find(has_it).or_else(syncer).or(lanes.last()).copied()
    }

    /// From this sync on, the app no longer speaks for the runs before the one that sent it.
    pub fn overtake(&mut self, app: AppId, by: usize, now: Time) {
        for &older in self.open.iter().filter(|position| **position < by) {
            if let Some(in_run) = self.runs[older].apps.get_mut(&app) {
                in_run.overtaken.get_or_insert((now, by));
            }
        }
    }

    /// A claim comes just before a sync, and already changes the app's health. No run claims what it has synced and passed.
    pub fn note_claim(&mut self, app: AppId, now: Time) {
        let has_passed = |run: &usize| self.runs[*run].apps.get(&app).is_some_and(|it| it.passed && it.is_followed);
        // After a join it has yet to get the run's release, and may be claimed for that.
        let has_synced = |run: &usize| {
            let last = self.apps[app].syncs.iter().rfind(|sync| sync.run == *run);
            last.is_some_and(|sync| sync.ground != Ground::Join)
        };
        let newest = self.open.iter().position(|run| has_passed(run) && has_synced(run));
        if let Some(next) = newest.and_then(|nth| nth.checked_sub(1)) {
            self.overtake(app, self.open[next], now);
        }
    }

    /// The latest run answers for a failure of an earlier one, and rolls it back.
    pub fn bequeath(&mut self, failed: usize) {
        let Some(Ok([from, heir])) = self.latest().map(|latest| self.runs.get_disjoint_mut([failed, latest])) else {
            return;
        };
        heir.answers_for.push(failed);
        heir.since = heir.since.min(from.since);
        heir.blames_more |= from.blames_more;
        heir.checks.extend(from.checks.iter().cloned());
        for (title, part) in &from.parts {
            heir.parts.entry(title.clone()).or_insert_with(|| part.clone()).widen(part);
        }
        for (id, app) in &from.apps {
            if let Some(own) = heir.apps.get_mut(id) {
                own.blamed |= app.blamed;
                own.selected_by.extend(app.selected_by.iter().cloned());
            }
        }
    }
}

impl<'a> Case<'a> {
    pub(super) fn is_latest(&self) -> bool {
        self.memory.latest() == Some(self.position)
    }

    /// The same moment, as another run sees it.
    pub(super) fn of_lane(&self, lane: Lane<'a>) -> Self {
        let Lane { position, run, stages } = lane;
        Self { position, run, stages, this: &self.memory.runs[position], ..*self }
    }

    /// The runs before this one that are still under way, oldest first.
    pub(super) fn older(&self) -> impl DoubleEndedIterator<Item = Self> {
        let lanes = self.memory.lanes().into_iter();
        lanes.filter(|lane| lane.position < self.position).map(|lane| self.of_lane(lane))
    }

    /// Another run that has stages, if it is the one at this position.
    pub(super) fn other(&self, position: usize) -> Option<Self> {
        let is_other = !self.this.owns(self.position, position) && self.memory.open.contains(&position);
        let lanes = is_other.then(|| self.memory.lanes())?;
        lanes.into_iter().find(|lane| lane.position == position).map(|lane| self.of_lane(lane))
    }

    pub(super) fn is_overtaken(&self, app: AppId) -> bool {
        self.this.overtaken_at(app).is_some()
    }

    /// An app counts for a run only until a newer one syncs it.
    pub(super) fn until(&self, app: AppId) -> Time {
        self.this.overtaken_at(app).unwrap_or(self.now)
    }

    /// An earlier stage has passed the release on it, and a newer run has since come to a stage that selects it.
    pub(super) fn may_be_handed_on(&self, app: AppId) -> bool {
        self.this.apps.get(&app).is_some_and(|app| app.passed && app.is_followed)
    }

    /// What runs before this one have passed on the app, with another run behind them, and have not failed since. Newest first.
    pub(super) fn passes(&self, app: AppId) -> impl Iterator<Item = (usize, &'a RunMemory, &'a Version)> + use<'a> {
        let syncs = &self.of(app).syncs;
        self.memory.runs[..self.position].iter().enumerate().rev().filter_map(move |(position, run)| {
            let in_run = run.apps.get(&app).filter(|app| run.was_followed && run.is_sound() && !app.blamed)?;
            let has_caught_up = || syncs.iter().any(|it| it.run == position && it.ground == Ground::CatchUp);
            Some((position, run, run.release_of(app)?)).filter(|_| in_run.passed || has_caught_up())
        })
    }

    /// A brake or an undo may name any run under way. With `only`, it spares those before the one that it names.
    pub(super) fn asked_of_all(&self, verb: Verb) -> impl Iterator<Item = &'a Request> {
        let reaches = |request: &&Request| {
            let is_confined = request.argument.split('/').any(|word| word == ONLY);
            !is_confined || request.run < self.run.number
        };
        let others = self.this.beside.iter().flat_map(move |other| self.asked(verb, self.memory.runs[*other].number));
        let others = others.filter(|request| self.is_recent(Some(request.at))).filter(reaches);
        self.asked(verb, self.run.number).chain(others)
    }
}
