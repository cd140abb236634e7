//! A dependency's apps, each joined with what that rollout has stored about it, by cluster.

use std::collections::BTreeMap;

use super::evidence::{Lack, Prerequisite};
use super::fleet::RETURNS_WITHIN;
use super::position::ClusterIndex;
use crate::model::state::{AppState, Presence};
use crate::model::{Cluster, Dependency, Snapshot, Time};
use crate::plan::decide::EDITS_PAUSE;
use crate::store::packed;

pub struct Prerequisites<'a> {
    dependency: &'a Dependency,
    /// In order of cluster.
    apps: Vec<(ClusterIndex, Prerequisite<'a>)>,
    /// The clusters from which one of its apps has vanished, and when it noticed that.
    vanished: BTreeMap<&'a str, Option<Time>>,
    lacks_a_roster: bool,
    /// When an edit of its template last reached one of its apps.
    edited_at: Option<Time>,
}

impl<'a> Prerequisites<'a> {
    pub fn of_all(snapshot: &Snapshot<'a>) -> Vec<Self> {
        snapshot.peers.dependencies.iter().map(|dependency| Self::of(snapshot, dependency)).collect()
    }

    fn of(snapshot: &Snapshot<'a>, dependency: &'a Dependency) -> Self {
        let (mut lanes, mut lacks_a_roster) = (Vec::new(), false);
        for (at, lane) in dependency.status().lanes().enumerate() {
            let Some(run) = lane.run else { continue };
            let roster = dependency.rosters.get(at).and_then(Option::as_deref);
            let stored = roster.zip(packed::unpack(lane.packed).ok());
            match stored.filter(|(roster, states)| roster.records.len() == states.len()) {
                Some((roster, states)) => lanes.push((run, roster, states)),
                None => lacks_a_roster = true,
            }
        }
        let mut vanished = BTreeMap::new();
        let records = lanes.first().into_iter().flat_map(|(_, roster, states)| roster.records.iter().zip(states));
        for (record, state) in records {
            if dependency.apps.binary_search_by(|app| app.name.cmp(&record.app)).is_err() {
                let since = if let Presence::Gone(since) = state.presence { Some(since) } else { None };
                let latest = vanished.entry(record.cluster.as_str()).or_insert(since);
                *latest = latest.zip(since).map(|(a, b): (Time, Time)| a.max(b));
            }
        }
        let mut apps = Vec::new();
        let claimed =
            dependency.apps.iter().filter(|app| dependency.claim.as_ref().is_some_and(|it| app.is_claimed_by(it)));
        for live in claimed {
            let Some((position, cluster)) = snapshot.clusters.find(&live.destination) else { continue };
            let views = lanes.iter_mut().filter_map(|(run, roster, states)| {
                let (run, roster) = (*run, *roster);
                let at = roster.position(&live.name)?;
                Some((run, roster, &*roster.records[at], std::mem::take::<AppState>(&mut states[at])))
            });
            apps.push((position.into(), Prerequisite::new(dependency, live, cluster, views)));
        }
        apps.sort_by_key(|(cluster, _)| *cluster);
        let edited_at = apps.iter().filter_map(|(_, app)| app.edited_at()).max();
        Self { dependency, apps, vanished, lacks_a_roster, edited_at }
    }

    pub fn name(&self) -> &'a str {
        &self.dependency.name
    }

    /// What is wrong with it on every cluster. Without any app, it probably names a set that does not exist.
    /// An edit reaches apps one by one, so while it goes on, one that it has yet to reach only looks up to date.
    pub fn lack(&self, now: Time) -> Option<Lack> {
        let quiet_at = self.edited_at.map(|at| at + EDITS_PAUSE).filter(|quiet_at| now < *quiet_at);
        let lasting = self.lacks_a_roster.then_some(Lack::NoRoster).or(self.apps.is_empty().then_some(Lack::NoApps));
        lasting.or(quiet_at.map(Lack::BeingEdited))
    }

    pub fn on(&self, cluster: ClusterIndex) -> impl Iterator<Item = &Prerequisite<'a>> {
        let from = self.apps.partition_point(|(own, _)| *own < cluster);
        self.apps[from..].iter().take_while(move |(own, _)| *own == cluster).map(|(_, app)| app)
    }

    /// Until when an app that was deleted from this cluster may be made again.
    pub fn awaits_an_app_on(&self, cluster: &Cluster, now: Time) -> Option<Time> {
        Some(self.vanished.get(cluster.name.as_str())?.unwrap_or(now) + RETURNS_WITHIN)
    }
}
