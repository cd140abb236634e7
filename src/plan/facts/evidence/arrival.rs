//! Whether the health that Argo CD reports after a sync is the new version's.

use chrono::TimeDelta;

use crate::api::strategy::Stage;
use crate::model::state::{Cause, Excuse, Flight, Purpose};
use crate::model::{Health, STALE_STATUS, SyncStatus, Target, Time, Workload};
use crate::plan::facts::app::{GovernedApp, has_steps};

/// Degraded that a sync inherits lingers until the workload's controller has reacted.
const INHERITED_DEGRADED: TimeDelta = TimeDelta::seconds(10);

/// Time for Argo CD to finish a comparison that a sync overtook, and to make the next.
pub const NEXT_COMPARISON: TimeDelta = TimeDelta::seconds(10);

/// How far its in-cluster rollouts are. From best to worst: an app is as far as its slowest workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Steps {
    /// It has no workload that echelon steps, so Argo CD's health decides alone.
    NotDriven,
    Done {
        misread: bool,
        since: Time,
    },
    /// It is not done, and yet keeps no deadline running for an app that waits: the sync has not reached it, or it is being scaled.
    Pending,
    /// Its run has ended, and it will move no further.
    Parked,
    /// It waits for a person, its checks or its peers.
    Gated,
    Moving,
    /// An event has changed what is stored of it, so the next round looks again.
    Changed,
    Failed(Cause),
}

impl Steps {
    pub fn done(workload: &Workload) -> Self {
        Self::Done { misread: workload.progress.misread_by_argo, since: workload.since }
    }

    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Done { misread, since }, Self::Done { misread: also, since: later }) => {
                Self::Done { misread: misread || also, since: since.max(later) }
            }
            _ => self.max(other),
        }
    }
}

/// What becomes of an app whose sync has ended, if nothing about it changes.
pub struct Arrival {
    /// When it fails for being Degraded.
    pub degraded_at: Option<Time>,
    /// When it fails because another operation replaced its sync, and it is not Synced.
    pub replaced_at: Option<Time>,
    pub done_at: Option<Time>,
    /// Nothing shows that Argo CD has seen what the sync did, so its Healthy may be all that is left of a dead cluster.
    pub is_by_time_alone: bool,
    pub excuse: Excuse,
}

impl GovernedApp<'_> {
    pub fn arrival(&self, flight: Flight, stage: &Stage, destination: Option<&Target>, steps: Steps) -> Arrival {
        let (app, seen) = (self.live, &self.live.seen);
        let since = seen.health_since.max(seen.operation_since);
        let misread = matches!(steps, Steps::Done { misread: true, .. });
        let inherited = if flight.began_degraded { INHERITED_DEGRADED } else { TimeDelta::zero() };
        let is_degraded = app.health == Health::Degraded && !self.reads_degraded_while_updating() && !misread;
        // On the way back, Degraded may be an abort that echelon is lifting. The workloads answer for themselves until they are done.
        let degraded_since = match steps {
            Steps::Done { since: done, .. } if flight.purpose == Purpose::Rollback => {
                Some(since.max(done + NEXT_COMPARISON))
            }
            Steps::Moving if flight.purpose == Purpose::Rollback => None,
            _ => Some(since),
        };
        // Another operation replaced ours unseen, so only Synced tells that the release is there.
        let is_replaced = self.state.known.unsettled && self.status != SyncStatus::Synced;

        let compared = matches!(self.status, SyncStatus::Synced | SyncStatus::OutOfSync);
        let idle = app.health == Health::Suspended && flight.began_suspended && !has_steps(app);
        let proof = !flight.began_synced && self.is_synced_at(destination);
        // Health that recovered while the operation ran may be an early wave's, with the last
        // wave not compared yet. If it compares with the pin, the proof is likely on its way.
        let disturbed = seen.disturbed && !idle;
        let recovered_late = seen.health_since > seen.operation_since;
        let proof_may_come = !flight.began_synced && self.reported() == destination;
        let healthy_since = match steps {
            Steps::Done { since: done, misread: true } => Some(done.max(seen.operation_since)),
            _ if is_replaced || !compared || !(app.health == Health::Healthy || idle) => None,
            Steps::Done { since: done, .. } => Some(since.max(done)),
            Steps::NotDriven => Some(since),
            _ => None,
        };
        // Pods that started between two comparisons leave no trace, so a Healthy that has stood since the sync may be younger.
        let has_been_seen =
            recovered_late || matches!(steps, Steps::Done { since: done, .. } if done > seen.operation_since);
        let unproved = stage.min_healthy + if has_been_seen { TimeDelta::zero() } else { NEXT_COMPARISON };
        let done_at = healthy_since.map(|since| {
            if proof {
                since.max(seen.status_since) + stage.min_healthy
            } else if misread {
                since + stage.min_healthy
            } else if disturbed && (recovered_late || !proof_may_come) {
                // Even a late recovery may be the release before's, in a comparison that the sync overtook.
                since + unproved.max(NEXT_COMPARISON)
            } else {
                since + unproved.max(STALE_STATUS)
            }
        });
        Arrival {
            degraded_at: degraded_since
                .filter(|_| is_degraded)
                .map(|since| (since + stage.max_degraded).max(seen.operation_since + inherited)),
            replaced_at: is_replaced.then(|| seen.operation_since + STALE_STATUS),
            done_at,
            is_by_time_alone: !(proof || misread || disturbed || matches!(steps, Steps::Done { .. })),
            excuse: match () {
                () if misread && app.health == Health::Progressing => Excuse::Progressing,
                () if misread || idle => Excuse::Suspended,
                () => Excuse::None,
            },
        }
    }

    /// From when its pods have stopped moving after its last sync, for better or worse. `None` while they move.
    pub fn comes_to_rest_at(&self) -> Option<Time> {
        let (app, seen) = (self.live, &self.live.seen);
        // Missing or Degraded may be from before the sync, unless it has turned so since.
        let has_moved = seen.disturbed && (app.health == Health::Healthy || seen.health_since >= seen.operation_since);
        let has_shown = has_moved || self.is_synced_at(app.last_sync.as_ref().map(|sync| &sync.target));
        let at = if has_shown { Time::MIN_UTC } else { seen.operation_since + STALE_STATUS };
        (app.health != Health::Progressing).then_some(at)
    }
}
