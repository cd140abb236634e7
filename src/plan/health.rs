//! Whether an app is healthy on what it was synced to.

use chrono::TimeDelta;

use crate::api::status::WaitReason;
use crate::api::value::span;
use crate::model::ledger::{Cause, Flight, Purpose};
use crate::model::proof::Excuse;
use crate::model::{Health, STALE_STATUS, SyncStatus, Time};

use super::Planner;
use super::judge::Verdict;
use super::member::has_steps;
use super::output::clock;
use super::steps::Steps;

/// Degraded that a sync inherits lingers until the workload's controller has reacted.
const INHERITED_DEGRADED: TimeDelta = TimeDelta::seconds(10);

/// Time for Argo CD to finish a comparison that a sync overtook, and to make the next.
pub const NEXT_COMPARISON: TimeDelta = TimeDelta::seconds(10);

impl Planner<'_> {
    pub(super) fn judge_health(&mut self, i: usize, flight: Flight, steps: Steps) -> Verdict {
        let (member, stage) = (&self.members[i], self.stage_of(i));
        let (app, seen) = (member.app, &member.app.seen);
        if app.is_busy() {
            self.wait_for_other_operation(i);
            return Verdict::Going;
        }
        if flight.purpose == Purpose::Release && member.was_taken_back() {
            return Verdict::Failed(Cause::Replaced);
        }
        let since = seen.health_since.max(seen.operation_since);
        let misread = matches!(steps, Steps::Done { misread: true, .. });
        if app.health == Health::Degraded && !member.has_clone_set() && !misread {
            let inherited = if flight.began_degraded { INHERITED_DEGRADED } else { TimeDelta::zero() };
            if self.out.reached((since + stage.max_degraded).max(seen.operation_since + inherited)) {
                return Verdict::Failed(Cause::Degraded);
            }
        }
        // Another operation replaced ours unseen, so only Synced tells that the release is there.
        let is_replaced = member.entry.unsettled && member.status != SyncStatus::Synced;
        if is_replaced && self.out.reached(seen.operation_since + STALE_STATUS) {
            return Verdict::Failed(Cause::Replaced);
        }

        let compared = matches!(member.status, SyncStatus::Synced | SyncStatus::OutOfSync);
        let idle = app.health == Health::Suspended && flight.began_suspended && !has_steps(app);
        let destination = self.destination(i, flight.purpose);
        let proof = !flight.began_synced && member.is_synced_at(destination.as_ref());
        // Health that recovered while the operation ran may be an early wave's, with the last
        // wave not compared yet. If it compares with the pin, the proof is likely on its way.
        let disturbed = seen.disturbed && !idle;
        let recovered_late = seen.health_since > seen.operation_since;
        let proof_may_come = !flight.began_synced && member.reported() == destination.as_ref();
        let healthy_since = match steps {
            Steps::Done { since: done, misread: true } => Some(done),
            _ if is_replaced || !compared || !(app.health == Health::Healthy || idle) => None,
            Steps::Done { since: done, .. } => Some(since.max(done)),
            Steps::NotDriven => Some(since),
            _ => None,
        };
        let done_at = healthy_since.map(|since| {
            if proof {
                since.max(seen.status_since) + stage.min_healthy
            } else if misread {
                since + stage.min_healthy
            } else if disturbed && (recovered_late || !proof_may_come) {
                // Even a late recovery may be the release before's, in a comparison that the sync overtook.
                since + stage.min_healthy.max(NEXT_COMPARISON)
            } else {
                since + stage.min_healthy.max(STALE_STATUS)
            }
        });
        if done_at.is_some_and(|done_at| self.out.reached(done_at)) {
            return Verdict::Done(match () {
                () if misread => Excuse::Misread,
                () if idle => Excuse::Suspended,
                () => Excuse::None,
            });
        }
        if matches!(steps, Steps::NotDriven | Steps::Done { .. }) {
            self.wait_for_health(i, done_at);
        }
        Verdict::Going
    }

    fn wait_for_health(&mut self, i: usize, done_at: Option<Time>) {
        let (member, stage) = (&self.members[i], self.stage_of(i));
        let why_unknown = (member.status == SyncStatus::Unknown).then(|| Self::why_unknown(member));
        let (health, has_clone_set) = (member.app.health, member.has_clone_set());
        self.wait_in_flight(i, WaitReason::Health, || match (done_at, why_unknown) {
            (Some(done_at), _) => format!("is synced, and is done if it stays Healthy until {}", clock(done_at)),
            (_, Some(why)) => format!("is synced, but cannot be compared. {why}"),
            _ if health == Health::Suspended && stage.workloads.is_none() => {
                "is Suspended: resume it in the cluster, or give the stage `workloads` so that echelon steps it"
                    .to_owned()
            }
            _ if health == Health::Degraded && !has_clone_set => {
                format!("is Degraded, and fails if that lasts {}", span(stage.max_degraded))
            }
            _ => format!("is synced and {health:?}; waiting for it to be Healthy"),
        });
    }
}
