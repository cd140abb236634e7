//! The stages as the judge works them out for itself, from the spec and the labels that the controller knows.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::Case;
use super::memory::{Request, Sync};
use super::runs::PartMemory;
use super::watch::cached;
use crate::api::request::Verb;
use crate::api::status::StageStatus;
use crate::api::strategy::Stage;
use crate::model::{Cluster, SKIP_LABEL, Time};
use crate::sim::agenda::{AppId, ClusterId};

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
    pub id: ClusterId,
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

    pub fn apps(&self) -> impl Iterator<Item = AppId> {
        self.places.iter().flat_map(|place| &place.apps).copied()
    }

    /// The most clusters that its quota can be.
    pub fn quota(&self) -> usize {
        self.stage.max_clusters.of(self.places.len()).min(self.places.len())
    }
}

impl<'a> Case<'a> {
    pub(super) fn parts(&self) -> Vec<Part<'a>> {
        // What the run left out still has its budget for a rollback.
        let stages = self.strategy.stages.iter().skip(if self.run.rollback.is_none() { self.left_out() } else { 0 });
        stages.flat_map(|stage| self.parts_of(stage)).collect()
    }

    fn parts_of(&self, stage: &'a Stage) -> impl Iterator<Item = Part<'a>> + use<'a> {
        let mut by_value: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for cluster in self.controller.cache.surroundings.clusters.all() {
            let Some(id) = self.world.members.iter().position(|member| member.secret.name == cluster.name) else {
                continue;
            };
            let selected = |app: &AppId| {
                self.is_expected(*app) && stage.applications.matches(&self.world.apps[*app].object.labels)
            };
            let apps: Vec<_> = self.world.members[id].apps.iter().copied().filter(selected).collect();
            if stage.clusters.matches(&cluster.labels) && !apps.is_empty() {
                let rank = stage.split_by.as_ref().map(|split| {
                    let value = cluster.labels.get(&split.key).map_or("", String::as_str);
                    let listed = split.order.iter().position(|first| first == value);
                    (listed.unwrap_or(usize::MAX), value.is_empty(), value)
                });
                by_value.entry(rank).or_default().push(Place { id, cluster, apps });
            }
        }
        by_value.into_iter().map(move |(rank, places)| {
            let split = rank.map(|(.., value)| value);
            let status =
                StageStatus { name: stage.name.clone(), split: split.map(str::to_owned), ..StageStatus::default() };
            Part { stage, split, title: status.title(), places }
        })
    }

    /// An app of the run still belongs to its stage while its set makes it again.
    fn is_expected(&self, app: AppId) -> bool {
        cached(self.world, app).is_some()
            || (self.this.apps.contains_key(&app) && self.world.templated(self.name(app)) == Some(app))
    }

    /// Its title, its apps and its limits as they are now.
    pub(super) fn measure(&self, part: &Part<'_>) -> (String, Vec<AppId>, PartMemory) {
        let counts = |place: &&Place<'_>| {
            place.apps.iter().any(|app| cached(self.world, *app).is_some() && self.excuse(*app).is_none())
        };
        let mut domains = BTreeMap::new();
        part.places.iter().filter(counts).for_each(|place| *domains.entry(part.domain(place)).or_insert(0) += 1);
        let capped = |&size: &usize| part.stage.max_clusters_per_domain.map_or(size, |cap| cap.of(size).min(size));
        let limits = PartMemory {
            clusters: part.places.iter().map(|place| place.id).collect(),
            least_quota: part.stage.max_clusters.of(domains.values().sum()).min(domains.values().map(capped).sum()),
            most_quota: part.quota(),
            most_slots: part.stage.max_unavailable.of(self.most_quota(part)),
        };
        (part.title.clone(), part.apps().collect(), limits)
    }

    pub(super) fn most_quota(&self, part: &Part<'_>) -> usize {
        self.this.parts.get(&part.title).map_or(0, |known| known.most_quota).max(part.quota())
    }

    pub(super) fn tolerated(&self, part: &Part<'_>) -> usize {
        part.stage.max_failures.of_or_zero(self.most_quota(part))
    }

    /// The part that synced it in this run, or else the last one that selects it.
    pub(super) fn part_of<'p>(&self, parts: &'p [Part<'a>], app: AppId) -> Option<&'p Part<'a>> {
        let mut parts = parts.iter().rev();
        let own = parts.clone().find(|part| self.was_synced_for(app, part));
        own.or_else(|| parts.find(|part| part.place_of(app).is_some()))
    }

    /// The syncs that echelon has asked for in this run, or in a failed one that it answers for.
    pub(super) fn syncs(&self, app: AppId) -> impl DoubleEndedIterator<Item = &'a Sync> + use<'a> {
        let (this, position) = (self.this, self.position);
        self.of(app).syncs.iter().filter(move |sync| this.owns(position, sync.run))
    }

    pub(super) fn was_synced_for(&self, app: AppId, part: &Part<'_>) -> bool {
        self.syncs(app).any(|sync| sync.ground.part() == Some(&part.title))
    }

    pub(super) fn asked(&self, verb: Verb, run: u32) -> impl Iterator<Item = &'a Request> + use<'a> {
        let uids = [&self.memory.uid, &self.this.uid];
        let requests = self.memory.requests.iter();
        requests.filter(move |request| (request.verb, request.run) == (verb, run) && uids.contains(&&request.uid))
    }

    pub(super) fn was_asked(&self, verb: Verb) -> bool {
        self.asked_of_all(verb).next().is_some()
    }

    /// True if it happened during this run, or so shortly before that the run may not have known.
    pub(super) fn is_recent(&self, time: Option<Time>) -> bool {
        time.is_some_and(|time| time + UNSEEN >= self.this.since)
    }

    pub(super) fn is_skipped(&self, app: AppId) -> bool {
        let clusters = &self.controller.cache.surroundings.clusters;
        let own = &self.world.member_of(app).secret.name;
        self.memory.status.skips.iter().any(|skip| skip.cluster == *own)
            || cached(self.world, app).is_some_and(|app| {
                let cluster = clusters.find(&app.destination);
                app.labels.contains_key(SKIP_LABEL) || cluster.is_some_and(|(_, it)| it.labels.contains_key(SKIP_LABEL))
            })
    }

    pub(super) fn was_skipped(&self, app: AppId) -> bool {
        // Until its set has made it again, a deleted app stands as it last was.
        let left_skipped =
            cached(self.world, app).is_none() && self.world.apps[app].object.labels.contains_key(SKIP_LABEL);
        self.is_skipped(app) || left_skipped || self.is_recent(self.of(app).skipped_at)
    }

    pub(super) fn was_drained(&self, app: AppId) -> bool {
        self.world.member_of(app).secret.labels.contains_key("drained") || self.is_recent(self.of(app).drained_at)
    }

    /// An undo sets the whole cluster aside for the run, also the apps that it has no need to write to.
    pub(super) fn was_undone(&self, app: AppId) -> bool {
        let cluster = &self.world.member_of(app).secret.name;
        self.asked_of_all(Verb::Undo).any(|request| request.argument.split("/revision/").next() == Some(cluster))
    }

    pub(super) fn was_meddled_with(&self, app: AppId) -> bool {
        self.was_undone(app) || self.is_recent(self.of(app).meddled_at)
    }

    pub(super) fn was_reshaped(&self, app: AppId) -> bool {
        let memory = self.of(app);
        let has_arrived = self.this.apps.get(&app).is_none_or(|app| app.arrived_at.is_some());
        // Its Application is gone for good, and the watch has yet to show that.
        let lingers = self.world.apps[app].deleted && self.world.templated(self.name(app)) != Some(app);
        // A hotfix leaves out an app that the good release lacks.
        has_arrived
            || (self.run.hotfix && memory.may_join)
            || (lingers && cached(self.world, app).is_some())
            || self.is_recent(memory.relabelled_at)
            || self.world.member_of(app).deleted
    }
}
