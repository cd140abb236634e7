//! The stages as the judge works them out for itself, from the spec and the labels.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::Case;
use crate::api::request::Verb;
use crate::api::status::StageStatus;
use crate::api::strategy::Stage;
use crate::model::{Cluster, SKIP_LABEL, Time};
use crate::sim::agenda::AppId;

/// Longer than any watch in a trial runs late: what happened since may not have been seen yet.
pub const UNSEEN: TimeDelta = TimeDelta::minutes(1);

/// A stage, or one value of a split stage.
pub struct Part<'a> {
    pub stage: &'a Stage,
    pub split: Option<&'a str>,
    pub title: String,
    pub places: Vec<Place<'a>>,
}

/// A cluster, with those of its apps that the stage selects.
pub struct Place<'a> {
    pub cluster: &'a Cluster,
    pub apps: Vec<AppId>,
}

impl<'a> Part<'a> {
    pub fn domain(&self, place: &Place<'a>) -> Option<&'a String> {
        place.cluster.labels.get(self.stage.topology_key.as_ref()?)
    }

    pub fn place_of(&self, app: AppId) -> Option<&Place<'a>> {
        self.places.iter().find(|place| place.apps.contains(&app))
    }

    /// The most clusters that its quota can be.
    pub fn quota(&self) -> usize {
        self.stage.max_clusters.of(self.places.len()).min(self.places.len())
    }

    pub fn tolerated(&self) -> usize {
        self.stage.max_failures.of_or_zero(self.quota())
    }
}

impl<'a> Case<'a> {
    pub(super) fn parts(&self) -> Vec<Part<'a>> {
        let stages = self.strategy.stages.iter();
        stages.flat_map(|stage| self.parts_of(stage)).collect()
    }

    fn parts_of(&self, stage: &'a Stage) -> impl Iterator<Item = Part<'a>> + use<'a> {
        let mut by_value: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for member in self.world.members.iter().filter(|member| !member.deleted) {
            let cluster = &*member.secret;
            let selected = |app: &AppId| stage.applications.matches(&self.world.apps[*app].object.labels);
            let apps: Vec<_> = member.apps.iter().copied().filter(selected).collect();
            if stage.clusters.matches(&cluster.labels) && !apps.is_empty() {
                let rank = stage.split_by.as_ref().map(|split| {
                    let value = cluster.labels.get(&split.key).map_or("", String::as_str);
                    let listed = split.order.iter().position(|first| first == value);
                    (listed.unwrap_or(usize::MAX), value.is_empty(), value)
                });
                by_value.entry(rank).or_default().push(Place { cluster, apps });
            }
        }
        by_value.into_iter().map(move |(rank, places)| {
            let split = rank.map(|(.., value)| value);
            let status =
                StageStatus { name: stage.name.clone(), split: split.map(str::to_owned), ..StageStatus::default() };
            Part { stage, split, title: status.title(), places }
        })
    }

    /// The position of the part that the ledger names, or else of the last one that selects the app.
    pub(super) fn part_of(&self, parts: &[Part<'_>], app: AppId) -> Option<usize> {
        match self.memory.stage_of(self.name(app)) {
            Some(title) => parts.iter().position(|part| part.title == title),
            None => parts.iter().rposition(|part| part.place_of(app).is_some()),
        }
    }

    /// True if it happened during this run, or so shortly before that the run may not have known.
    pub(super) fn is_recent(&self, time: Option<Time>) -> bool {
        time.is_some_and(|time| time + UNSEEN >= self.run.started_at)
    }

    pub(super) fn was_skipped(&self, app: AppId) -> bool {
        let labels = [&self.world.apps[app].object.labels, &self.world.member_of(app).secret.labels];
        labels.iter().any(|labels| labels.contains_key(SKIP_LABEL)) || self.is_recent(self.memory.apps[app].skipped_at)
    }

    pub(super) fn was_drained(&self, app: AppId) -> bool {
        self.world.member_of(app).secret.labels.contains_key("drained")
            || self.is_recent(self.memory.apps[app].drained_at)
    }

    /// Argo CD's health is then the last that it heard, or is late, and nothing can tell.
    pub(super) fn was_cut_off(&self, app: AppId) -> bool {
        self.world.member_of(app).reach != crate::sim::Reach::Up
            || self.was_lagging(app)
            || self.is_recent(self.memory.apps[app].cut_off_at)
    }

    /// Argo CD may then call it Synced, for what it ran before its last sync.
    pub(super) fn was_lagging(&self, app: AppId) -> bool {
        !self.world.member_of(app).lag.is_zero() || self.is_recent(self.memory.apps[app].lagged_at)
    }

    pub(super) fn was_meddled_with(&self, app: AppId) -> bool {
        // An undo sets the whole cluster aside, also the apps that it has no need to write to.
        let is_set_aside = self.entry(app).is_some_and(|entry| entry.undone)
            && self.memory.asked(Verb::Undo, self.run.number).next().is_some();
        is_set_aside || self.is_recent(self.memory.apps[app].meddled_at)
    }

    pub(super) fn is_blamed(&self, place: &Place<'_>) -> bool {
        let mut entries = place.apps.iter().filter_map(|app| self.entry(*app));
        entries.any(|entry| entry.has_failed())
    }
}
