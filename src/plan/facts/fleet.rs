//! The apps that a rollout governs, each joined with its cluster, its record and its state.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::TimeDelta;
use typed_index_collections::TiVec;

use super::app::GovernedApp;
use super::draft::Draft;
use super::evidence::first_sight;
use super::memo::Linked;
use super::position::{AppIndex, ClusterIndex, LegIndex, RecordIndex};
use crate::model::state::{AppState, Presence};
use crate::model::{Roster, Snapshot, Time};

/// An ApplicationSet makes a deleted app again well within this time.
pub const RETURNS_WITHIN: TimeDelta = TimeDelta::minutes(1);
/// A deleted app's record is kept this long, unless a run succeeds without it or it has failed.
const REMEMBERED_FOR: TimeDelta = TimeDelta::days(1);

pub struct Fleet<'a> {
    /// `None` if there is none yet, or it is lost.
    pub roster: Option<&'a Roster>,
    pub apps: TiVec<AppIndex, GovernedApp<'a>>,
    pub absent: Vec<Absentee<'a>>,
    /// Apps that belong to an older rollout, each with that rollout's name.
    pub claimed: Vec<(&'a str, &'a str)>,
}

/// An app of the roster that has been deleted, or has left the rollout. It may come back.
#[derive(Clone)]
pub struct Absentee<'a> {
    pub record_index: RecordIndex,
    pub record: Draft<'a>,
    pub state: AppState,
    /// Its Application is still being deleted, from a cluster that stays. It cannot be made again before that ends.
    pub is_terminating: bool,
}

pub fn gather<'a>(
    snapshot: &Snapshot<'a>,
    stored: Option<(&'a Arc<Roster>, Vec<AppState>)>,
    links: &'a [Linked],
) -> Fleet<'a> {
    let (roster, mut states) = stored.map_or((None, Vec::new()), |(roster, states)| (Some(roster), states));
    let records = roster.map_or(&[][..], |roster| &roster.records);
    let (mut apps, mut terminating, mut claimed) = (TiVec::with_capacity(snapshot.apps.len()), Vec::new(), Vec::new());
    let skips: BTreeSet<_> = snapshot.status.skips.iter().map(|skip| &skip.cluster).collect();
    for Linked { position, link, .. } in links {
        let (live, glance) = (&snapshot.apps[*position], &link.glance);
        let state = link.record.and_then(|at| states.get_mut(usize::from(at)));
        // One that is labelled out of the rollout is treated as skipped for as long as it holds a slot.
        let holds_a_slot = state.as_ref().is_some_and(|state| state.flight.is_some());
        terminating.extend(link.record.filter(|_| glance.is_deleting && link.cluster_index.is_some()));
        if glance.is_deleting || !(link.is_claimed || holds_a_slot) {
            continue;
        }
        if let Some(older) = snapshot.older_rollouts.iter().find(|older| live.is_claimed_by(&older.claim)) {
            claimed.push((live.name.as_str(), older.name.as_str()));
            continue;
        }
        let status = glance.status;
        let record = link.record.and_then(|at| records.get(usize::from(at)));
        let cluster =
            link.cluster_index.and_then(|cluster_index| snapshot.clusters.all().get(usize::from(cluster_index)));
        let is_taken_out = cluster.is_some_and(|cluster| skips.contains(&cluster.name));
        apps.push(GovernedApp {
            index: apps.next_key(),
            live,
            glance,
            cluster,
            cluster_index: link.cluster_index.unwrap_or(ClusterIndex::NONE),
            record_index: link.record,
            enrolled: record.is_some(),
            is_a_namesake: link.is_a_namesake,
            placement: link.placement,
            record: record.map_or_else(|| Draft::new(first_sight(live, status, link.placement)), Draft::Stored),
            state: state.map(std::mem::take).unwrap_or_default(),
            target: link.target.clone(),
            sync_mark: link.sync_mark,
            status,
            skipped: !link.is_claimed || link.is_skipped || is_taken_out,
            selected_by: link.selected_by,
            first_leg: None,
            last_leg: None,
            drained_somewhere: false,
            relabelled: false,
        });
    }
    // Both lists are in order of name.
    let mut present = apps.iter().filter_map(|app: &GovernedApp<'_>| app.record_index).peekable();
    let absent = (0..records.len()).map(RecordIndex::from).filter(|index| present.next_if_eq(index).is_none());
    let absent = absent.map(|record_index| Absentee {
        record_index,
        record: Draft::Stored(&records[usize::from(record_index)]),
        state: std::mem::take(&mut states[usize::from(record_index)]),
        is_terminating: terminating.binary_search(&record_index).is_ok(),
    });
    Fleet { roster: roster.map(Arc::as_ref), absent: absent.collect(), apps, claimed }
}

/// `absent` is in order of name.
pub fn absentee_named<'s, 'a>(absent: &'s mut [Absentee<'a>], name: &str) -> Option<&'s mut Absentee<'a>> {
    let position = absent.binary_search_by(|absentee| absentee.record.app.as_str().cmp(name)).ok()?;
    absent.get_mut(position)
}

impl Absentee<'_> {
    pub fn leg(&self) -> Option<LegIndex> {
        LegIndex::from_stored(self.state.stage)
    }

    pub fn gone_since(&self, now: Time) -> Time {
        if let Presence::Gone(since) = self.state.presence { since } else { now }
    }

    pub fn awaited_until(&self, now: Time) -> Time {
        self.gone_since(now) + RETURNS_WITHIN
    }

    pub fn is_remembered(&self, now: Time) -> bool {
        self.state.has_failed()
            || self.state.in_cluster.marked
            || self.record.failed_in.is_some()
            || now < self.gone_since(now) + REMEMBERED_FOR
    }
}
