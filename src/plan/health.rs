//! Whether an app is healthy on what it was synced to.

use crate::api::status::WaitReason;
use crate::api::value::span;
use crate::model::ledger::{Cause, Flight, Purpose};
use crate::model::{Health, SyncStatus, Time};

use super::Planner;
use super::evidence::Arrival;
use super::judge::Verdict;
use super::output::clock;
use super::steps::Steps;

impl Planner<'_> {
    pub(super) fn judge_health(&mut self, i: usize, flight: Flight, steps: Steps) -> Verdict {
        let member = &self.members[i];
        if member.app.is_busy() {
            self.wait_for_other_operation(i);
            return Verdict::Going;
        }
        if flight.purpose == Purpose::Release && member.was_taken_back() {
            return Verdict::Failed(Cause::Replaced);
        }
        let destination = self.destination(i, flight.purpose);
        let Arrival { degraded_at, replaced_at, done_at, excuse } =
            member.arrival(flight, self.stage_of(i), destination.as_ref(), steps);
        let verdicts = [
            (degraded_at, Verdict::Failed(Cause::Degraded)),
            (replaced_at, Verdict::Failed(Cause::Replaced)),
            (done_at, Verdict::Done(excuse)),
        ];
        if let Some((_, verdict)) = verdicts.into_iter().find(|(at, _)| at.is_some_and(|at| self.out.reached(at))) {
            return verdict;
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
