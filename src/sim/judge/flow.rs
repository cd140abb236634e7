//! Flow: while releases are good and the gates are open, a busy branch starves no stage.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::runs::RunMemory;
use super::{Judge, Ruling, ensure};
use crate::api::status::Outcome;
use crate::model::Time;
use crate::sim::World;

/// What a restart may cost beyond the outage: the waits that were only witnessed begin again.
const RESTART: TimeDelta = TimeDelta::minutes(1);

/// What a calm trial did to a busy branch.
#[derive(Default)]
pub struct Traffic {
    /// Every commit, oldest first.
    pub commits: Vec<Commit>,
    /// When the controller died, and for how long.
    pub outages: Vec<(Time, TimeDelta)>,
}

pub struct Commit {
    pub at: Time,
    pub revision: String,
    /// One that leaves some apps alone may call for no run, so it has no deadline of its own.
    pub touches_all: bool,
}

/// How long a release that has the fleet to itself takes from its commit.
#[derive(Clone, Copy)]
pub struct Lengths {
    pub first_stage: TimeDelta,
    pub pipeline: TimeDelta,
}

impl Traffic {
    /// The run carries the commit at this position, itself or inside a later one.
    fn is_in(&self, commit: usize, run: &RunMemory) -> bool {
        self.commits[commit..].iter().any(|commit| run.pins.values().any(|pin| *pin == commit.revision))
    }

    fn lost_between(&self, from: Time, until: Time) -> TimeDelta {
        let outages = self.outages.iter().filter(|(at, length)| *at <= until && from <= *at + *length);
        outages.map(|(_, length)| *length + RESTART).sum()
    }
}

impl Judge {
    /// `None` until a run that carries the first commit has succeeded. Each of its waves counts for `more` than it took.
    pub fn lengths(&self, traffic: &Traffic, more: TimeDelta) -> Option<Lengths> {
        let (memory, first) = (&self.memory, &self.memory.strategy.as_ref()?.stages.first()?.name);
        let success = memory.successes.iter().find(|success| traffic.is_in(0, &memory.runs[success.run]))?;
        let cleared = memory.runs[success.run].cleared.iter().filter(|(title, _)| title.starts_with(first));
        let syncs = memory.apps.iter().flat_map(|app| &app.syncs).filter(|sync| sync.run == success.run);
        let waves = BTreeSet::from_iter(syncs.map(|sync| sync.at));
        let length = |end| end - traffic.commits[0].at + waves.range(..end).map(|_| more).sum::<TimeDelta>();
        Some(Lengths { first_stage: length(*cleared.map(|(_, at)| at).max()?), pipeline: length(success.at) })
    }

    /// To be asked once the branch has come to rest.
    pub fn has_kept_moving(&self, world: &World, traffic: &Traffic, lengths: Lengths) -> Ruling {
        let Some(case) = self.case(world) else {
            return Ok(());
        };
        let (parts, stages) = (case.parts(), &case.strategy.stages);
        let (first, last) = (&stages[0].name, &stages[stages.len() - 1].name);
        let (canaries, others): (Vec<_>, Vec<_>) = parts.iter().partition(|part| part.stage.name == *first);
        // A later stage that selects a canary too may need its slot, or need it on the older release for a bake.
        let is_later = |id| others.iter().flat_map(|part| &part.places).any(|place| place.id == id);
        let is_shared = canaries.iter().flat_map(|part| &part.places).any(|place| is_later(place.id));
        let to_the_canary = if is_shared { lengths.pipeline } else { lengths.first_stage };
        for (position, commit) in traffic.commits.iter().enumerate().filter(|(_, commit)| commit.touches_all) {
            for (stage, length) in [(last, lengths.pipeline), (first, to_the_canary)] {
                let runs = self.memory.runs.iter().enumerate().filter(|(_, run)| traffic.is_in(position, run));
                let reached = runs.filter_map(|(run, _)| self.reached(run, stage)).min().unwrap_or(world.now());
                let (taken, allowed) = (reached - commit.at, length * 2 + traffic.lost_between(commit.at, reached));
                self.tally.count_ruling();
                ensure!(
                    taken <= allowed,
                    Flow,
                    "{} takes {} s to reach {stage}, and may take {} s",
                    commit.revision,
                    taken.num_seconds(),
                    allowed.num_seconds()
                );
            }
        }
        for run in &self.memory.runs {
            ensure!(run.outcome != Some(Outcome::Failed), Flow, "run {} has failed", run.number);
        }
        for sync in self.memory.apps.iter().flat_map(|app| &app.syncs) {
            let run = &self.memory.runs[sync.run];
            let mut begun =
                parts.iter().filter(|it| sync.ground.part().is_some_and(|own| own.starts_with(&it.stage.name)));
            let is_finished = begun.all(|part| run.cleared.contains_key(&part.title));
            ensure!(is_finished, Flow, "run {} has not finished a stage that it had begun", run.number);
        }
        Ok(())
    }

    /// When the run first synced a cluster for the stage, or cleared it without a sync.
    fn reached(&self, run: usize, stage: &str) -> Option<Time> {
        let syncs = self.memory.apps.iter().flat_map(|app| &app.syncs).filter(|sync| sync.run == run);
        let synced = syncs.filter_map(|sync| Some((sync.ground.part()?, sync.at)));
        let cleared = self.memory.runs[run].cleared.iter().map(|(title, at)| (title.as_str(), *at));
        let succeeded = self.memory.successes.iter().filter(|success| success.run == run).map(|success| success.at);
        synced.chain(cleared).filter(|(title, _)| title.starts_with(stage)).map(|(_, at)| at).chain(succeeded).min()
    }
}
