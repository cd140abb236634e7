//! What the judge remembers of each run: its release, its stages, and what its success made good.

use std::collections::{BTreeMap, BTreeSet};

use super::history::Version;
use crate::api::status::{Outcome, Pin, Run, Verdict};
use crate::model::{App, CheckCall, PinKey, Pins, Target, Time};
use crate::sim::World;
use crate::sim::agenda::{AppId, ClusterId};
use crate::sim::git::Manifest;

#[derive(Default)]
pub struct RunMemory {
    /// The rollout that began it.
    pub uid: String,
    pub number: u32,
    pub started_at: Time,
    /// When it began, or the oldest of the failed runs that it answers for.
    pub since: Time,
    /// The number of the run that it followed, and of those that were under way beside that.
    pub previous: Vec<u32>,
    /// The positions of the runs that had stages while it had.
    pub beside: BTreeSet<usize>,
    /// The positions of the earlier runs whose failure it has taken over.
    pub answers_for: Vec<usize>,
    /// How often an earlier run, to which it may have returned apps, has since failed or been superseded.
    pub lost_targets: usize,
    /// A newer run began while it was under way.
    pub was_followed: bool,
    /// As the status last had it.
    pub outcome: Option<Outcome>,
    pub ended_at: Option<Time>,
    /// A rollback to an earlier run has undone its success.
    pub is_taken_back: bool,
    /// When each part was cleared, by title.
    pub cleared: BTreeMap<String, Time>,
    pub pins: Pins,
    /// Those that the controller has seen during the run.
    pub apps: BTreeMap<AppId, AppInRun>,
    /// By title.
    pub parts: BTreeMap<String, PartMemory>,
    pub checks: Vec<(Time, CheckCall, Verdict)>,
    /// When each began.
    pub rollbacks: Vec<Time>,
    /// When a stage first let the release through, and when one last took more clusters.
    pub cleared_at: Option<Time>,
    pub admitted_at: Option<Time>,
    /// More apps may have failed than the status lists.
    pub blames_more: bool,
}

pub struct AppInRun {
    /// When the controller first saw it, if that was after the run began.
    pub arrived_at: Option<Time>,
    /// The run's pins with the sources and the destination that it had then. `None` if a source has no pin.
    pub release: Option<(Target, Version)>,
    /// What it ran while Git's head rendered to the same, so that Argo CD may have called it Synced.
    pub at_head: Vec<Version>,
    /// It read Synced while a watch was late.
    pub read_synced_unseen: bool,
    /// The status has named it as failed.
    pub blamed: bool,
    /// A part that selects it was cleared while it ran the release.
    pub passed: bool,
    /// And so was the last part that selects it.
    pub has_passed_all: bool,
    /// A newer run has opened a part that selects it.
    pub is_followed: bool,
    /// When a newer run first synced it, and the position of that run.
    pub overtaken: Option<(Time, usize)>,
    /// The titles of the parts that have selected it.
    pub selected_by: BTreeSet<String>,
}

/// Edits and labels move a stage's limits under clusters that it has taken already.
#[derive(Clone)]
pub struct PartMemory {
    /// Those that it has had while it was open.
    pub clusters: BTreeSet<ClusterId>,
    pub least_quota: usize,
    pub most_quota: usize,
    pub most_slots: usize,
}

pub struct Success {
    /// Its position among the runs.
    pub run: usize,
    pub at: Time,
    /// Each target that it carried, with its namespace.
    pub carried: Vec<(Target, Version)>,
    /// The stages that had no cluster.
    pub empty: Vec<String>,
    /// For each app, what may count as its good version from then on.
    pub good: BTreeMap<AppId, Vec<Manifest>>,
}

impl RunMemory {
    pub fn new(run: &Run, uid: &str, previous: Vec<u32>) -> Self {
        let pin = |Pin { repository, chart, target_revision, revision, .. }| {
            (PinKey { repository, chart, target_revision, ..PinKey::default() }, revision)
        };
        let pins = run.pins.iter().cloned().map(pin).collect();
        let (uid, started_at) = (uid.to_owned(), run.started_at);
        Self { uid, number: run.number, started_at, since: started_at, previous, pins, ..Self::default() }
    }

    /// `own` is its position. What the run at `other` did counts as its own doing.
    pub fn owns(&self, own: usize, other: usize) -> bool {
        own == other || self.answers_for.contains(&other)
    }

    /// It has not failed, been aborted or been rolled back.
    pub fn is_sound(&self) -> bool {
        self.outcome != Some(Outcome::Failed) && self.rollbacks.is_empty() && !self.is_taken_back
    }

    pub fn overtaken_at(&self, app: AppId) -> Option<Time> {
        self.apps.get(&app)?.overtaken.map(|(at, _)| at)
    }

    pub fn is(&self, run: &Run) -> bool {
        (self.number, self.started_at) == (run.number, run.started_at)
    }

    pub fn enrol(&mut self, world: &World, id: AppId, seen: &App, arrived_at: Option<Time>) {
        let app = AppInRun {
            arrived_at,
            release: None,
            at_head: Vec::new(),
            read_synced_unseen: false,
            blamed: false,
            passed: false,
            has_passed_all: false,
            is_followed: false,
            overtaken: None,
            selected_by: BTreeSet::new(),
        };
        self.apps.insert(id, app);
        self.fix_release(world, id, seen);
    }

    pub fn fix_release(&mut self, world: &World, id: AppId, seen: &App) {
        let release = Target::pinned(&seen.sources, &self.pins).map(|target| {
            let manifest = world.git.render(&seen.name, &target);
            (target, Version { manifest, namespace: seen.destination.namespace.as_str().into() })
        });
        self.apps.entry(id).and_modify(|app| app.release = release);
    }

    pub fn release_of(&self, app: AppId) -> Option<&Version> {
        self.apps.get(&app)?.release.as_ref().map(|(_, version)| version)
    }

    pub fn has_cleared_each_part_of(&self, app: AppId) -> bool {
        let titles = self.apps.get(&app).map(|app| &app.selected_by).filter(|titles| !titles.is_empty());
        titles.is_some_and(|titles| titles.iter().all(|title| self.cleared.contains_key(title)))
    }

    pub fn blames(&self, app: AppId) -> bool {
        self.apps.get(&app).is_some_and(|app| app.blamed)
    }
}

impl PartMemory {
    pub fn widen(&mut self, other: &Self) {
        self.clusters.extend(&other.clusters);
        self.least_quota = self.least_quota.min(other.least_quota);
        self.most_quota = self.most_quota.max(other.most_quota);
        self.most_slots = self.most_slots.max(other.most_slots);
    }
}

impl Success {
    pub fn has_carried(&self, target: &Target, namespace: &str) -> bool {
        self.carried.iter().any(|(carried, version)| carried == target && *version.namespace == *namespace)
    }
}
