//! How runs follow one another: no cluster goes back, one run at a time is in a stage, and a failure stops those behind.

use super::allowance::Allowance;
use super::claims::find;
use super::grounds::Ground;
use super::history::Version;
use super::lanes::Lane;
use super::runs::RunMemory;
use super::{Case, Ruling, ensure};
use crate::api::spec::OnNewRelease;
use crate::api::status::{Outcome, StageState, StageStatus};
use crate::model::Target;
use crate::sim::agenda::AppId;

impl Case<'_> {
    /// Holds for every sync but a rollback's. A revert is a newer run, whatever it renders to.
    pub(super) fn goes_forward(&self, app: AppId, target: &Target, version: &Version) -> Ruling {
        let (name, memory) = (self.name(app), self.of(app));
        let last = memory.syncs.last().filter(|sync| match sync.ground {
            Ground::Stage(_) | Ground::CatchUp => true,
            // A new cluster's catch-up fits a join as well.
            Ground::Join => self.memory.runs[sync.run].release_of(app) == Some(&sync.version),
            Ground::Repair | Ground::Rollback => false,
        });
        let runs = Version::of(&self.world.apps[app].live);
        let Some(last) = last.filter(|last| last.version != *version && runs.as_ref() == Some(&last.version)) else {
            return Ok(());
        };
        let brings =
            |run: &RunMemory| run.apps.get(&app).and_then(|it| it.release.as_ref()).is_some_and(|it| it.0 == *target);
        let (older, newer) = self.memory.runs.split_at(last.run);
        ensure!(
            newer.iter().any(brings)
                || !older.iter().any(brings)
                || self.allow(Allowance::Forgotten, memory.forgotten_at >= Some(last.at))
                || self.allow(
                    Allowance::SetAside,
                    (newer[0].outcome != Some(Outcome::Succeeded) || newer[0].is_taken_back)
                        && self.was_left_behind(app)
                ),
            Forward,
            "{name} goes back from run {} to {}",
            newer[0].number,
            self.world.git.label(version.manifest)
        );
        Ok(())
    }

    /// `before` are its stages in the last status.
    pub(super) fn has_waited_its_turn(&self, before: &[StageStatus]) -> Ruling {
        let number = self.run.number;
        let is_open = |stage: &StageStatus| !matches!(stage.state, StageState::Pending | StageState::Failed);
        let is_new =
            |stage: &&StageStatus| is_open(stage) && !before.iter().any(|it| it.name == stage.name && is_open(it));
        for older in self.older() {
            for stage in self.stages.iter().filter(is_new) {
                ensure!(
                    older.stages.iter().all(|it| it.name != stage.name || it.state.is_cleared()),
                    Order,
                    "run {number} enters {}, which run {} has not cleared",
                    stage.title(),
                    older.run.number
                );
            }
            ensure!(
                self.run.outcome != Some(Outcome::Succeeded) && !self.run.expedited,
                Order,
                "run {number} has succeeded or is expedited, and run {} is still under way",
                older.run.number
            );
        }
        Ok(())
    }

    /// For a run that has just begun, while this one was the latest.
    pub(super) fn may_begin_behind(&self, last: &Lane<'_>) -> Ruling {
        let goes_on = self.memory.open.contains(&last.position);
        ensure!(
            !goes_on || (self.strategy.on_new_release == OnNewRelease::Pipeline && !last.run.expedited),
            Order,
            "run {} begins while run {} is under way",
            self.run.number,
            last.run.number
        );
        Ok(())
    }

    /// It has just failed. Each newer release probably holds the fault. An older run that fails needs a cause of its own.
    pub(super) fn has_stopped_those_behind(&self, all: &[Lane<'_>]) -> Ruling {
        for newer in all.iter().filter(|lane| lane.position > self.position) {
            let has_given_way =
                newer.run.outcome == Some(Outcome::Superseded) && !self.memory.open.contains(&newer.position);
            ensure!(
                newer.run.is_halted() || has_given_way,
                Stops,
                "run {} has failed, and run {} behind it has not",
                self.run.number,
                newer.run.number
            );
        }
        Ok(())
    }

    /// It names an older run as its cause, and that one has failed beside it.
    pub(super) fn was_stopped_by_an_older_run(&self) -> bool {
        self.this.beside.iter().any(|&other| {
            let run = &self.memory.runs[other];
            other < self.position && Some(run.number) == self.run.stopped_by && run.outcome == Some(Outcome::Failed)
        })
    }

    /// It has opened the part with this title, and has not cleared it.
    pub(super) fn is_in(&self, title: &str) -> bool {
        find(self.stages, title).is_some_and(|it| matches!(it.state, StageState::Progressing | StageState::Baking))
    }
}
