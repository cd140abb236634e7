//! Where one version of an app belongs: its record, its cluster, and the stages that select it.

use std::sync::Arc;

use super::evidence::Glance;
use super::position::{ClusterIndex, RecordIndex};
use crate::api::strategy::Strategy;
use crate::api::validate::limits::STAGES;
use crate::model::{App, Clusters, Pins, Placement, Record, Roster, Sources, Target, fingerprint, is_skipped};

#[derive(Debug, PartialEq)]
pub struct Link {
    pub record: Option<RecordIndex>,
    pub cluster_index: Option<ClusterIndex>,
    pub is_a_namesake: bool,
    pub placement: Placement,
    pub is_claimed: bool,
    pub is_skipped: bool,
    /// Its record's sources at the roster's pins.
    pub target: Option<Target>,
    /// [`App::sync_mark`].
    pub sync_mark: u64,
    pub selected_by: StageSet,
    pub glance: Glance,
}

/// Stages, by their position in the strategy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StageSet(u64);

const _: () = assert!(STAGES <= u64::BITS as usize);

impl StageSet {
    pub fn has(self, stage: usize) -> bool {
        self.0 & (1 << stage) != 0
    }
}

impl FromIterator<bool> for StageSet {
    fn from_iter<T: IntoIterator<Item = bool>>(members: T) -> Self {
        Self(members.into_iter().zip(0..STAGES).map(|(is_in, stage)| u64::from(is_in) << stage).sum())
    }
}

pub struct Linker<'a> {
    strategy: &'a Strategy,
    clusters: &'a Clusters,
    roster: Option<&'a Roster>,
    targets: Targets,
}

impl<'a> Linker<'a> {
    pub fn new(strategy: &'a Strategy, clusters: &'a Clusters, roster: Option<&'a Roster>) -> Self {
        Self { strategy, clusters, roster, targets: Targets::default() }
    }

    /// `None` for an app that is none of the rollout's business.
    pub fn link(&mut self, app: &App) -> Option<Link> {
        let named = self.roster.and_then(|roster| {
            let position = roster.position(&app.name)?;
            Some((position, roster.records.get(position)?))
        });
        let is_claimed = app.is_claimed_by(&self.strategy.claim);
        if !is_claimed && named.is_none() {
            return None;
        }
        let (cluster_index, cluster) = self.clusters.find(&app.destination).unzip();
        let placement = Placement::of(app, cluster.map(Arc::as_ref));
        let is_on_its_cluster = |record: &Record| match record.placements {
            Some(placements) => placements.fixed.cluster == placement.cluster || cluster.is_none(),
            None => cluster.is_some_and(|cluster| cluster.name == record.cluster),
        };
        let known = named.filter(|(_, record)| record.uid == uid_mark(app) || is_on_its_cluster(record));
        let sources = known.map_or(&app.sources, |(_, record)| &record.sources);
        let selections = self.strategy.stages.iter().map(|stage| {
            cluster.is_some_and(|cluster| stage.clusters.matches(&cluster.labels))
                && stage.applications.matches(&app.labels)
        });
        Some(Link {
            record: known.map(|(position, _)| position.into()),
            cluster_index: cluster_index.map(ClusterIndex::from),
            is_a_namesake: known.is_some_and(|(_, record)| record.uid != uid_mark(app)),
            placement,
            is_claimed,
            is_skipped: is_skipped(&app.labels) || cluster.is_some_and(|cluster| is_skipped(&cluster.labels)),
            target: self.roster.and_then(|roster| self.targets.of(sources, &roster.pins)),
            sync_mark: app.sync_mark(),
            selected_by: selections.collect(),
            glance: Glance::at(app, cluster.map(Arc::as_ref), self.strategy.prune),
        })
    }
}

pub fn uid_mark(app: &App) -> u32 {
    (fingerprint([&app.uid]) >> 32) as u32
}

/// Pins sources. Neighbours nearly always use the same keys, and then share one list of revisions.
#[derive(Default)]
pub struct Targets {
    last: Option<Target>,
}

impl Targets {
    pub fn of(&mut self, sources: &Arc<Sources>, pins: &Pins) -> Option<Target> {
        if self.last.as_ref().is_none_or(|last| last.sources.keys() != sources.keys()) {
            self.last = Target::pinned(sources, pins);
        }
        Some(Target { sources: sources.clone(), revisions: self.last.as_ref()?.revisions.clone() })
    }
}
