//! Follows each flight to its end: is the app done, or has it failed?

use chrono::TimeDelta;

use crate::api::status::WaitReason;
use crate::api::strategy::Stage;
use crate::model::ledger::{Back, Cause, Flight, Purpose, Standing, Step};
use crate::model::proof::Excuse;
use crate::model::{Blocked, OperationId, STALE_STATUS, SyncStatus, Target};

use super::Planner;
use super::evidence::{NEXT_COMPARISON, Running, SyncProgress};
use super::output::aside;
use super::steps::Steps;

pub enum Verdict {
    /// The deadline's clock runs.
    Going,
    /// It waits for a person, a window or its peers, and the clock stands still.
    Held,
    Done(Excuse),
    Failed(Cause),
}

impl<'a> Planner<'a> {
    /// The leg whose settings apply to an app's flight.
    pub(super) fn leg_of(&self, i: usize) -> usize {
        let member = &self.members[i];
        member.leg().or(member.home).unwrap_or(self.legs.len() - 1)
    }

    pub(super) fn stage_of(&self, i: usize) -> &'a Stage {
        self.legs[self.leg_of(i)].stage
    }

    pub(super) fn destination(&self, i: usize, purpose: Purpose) -> Option<Target> {
        let member = &self.members[i];
        match purpose {
            Purpose::Release | Purpose::CatchUp => member.target.clone(),
            Purpose::Join => Target::pinned(&member.record.sources, self.release.good_pins.as_ref()?),
            Purpose::Repair => member.deployed().cloned(),
            Purpose::Rollback => member.record.good.clone(),
            Purpose::Earlier => None,
        }
    }

    pub(super) fn operation_id(&self, i: usize) -> OperationId {
        OperationId { rollout: self.uid.clone(), run: self.run_number(), attempt: self.members[i].entry.attempt }
    }

    /// An operation of echelon's, of any run or earlier rollout, that has not ended.
    pub(super) fn own_running(&self, i: usize) -> Option<Running<'a>> {
        self.members[i].running_for_us()
    }

    pub(super) fn set_step(&mut self, i: usize, step: Step) {
        if let Some(flight) = &mut self.members[i].entry.flight {
            flight.step = step;
        }
    }

    pub(super) fn judge_flights(&mut self) {
        let (active, guards) = (self.is_active(), self.guards_against_emptying());
        let unreachable = self.unreachable();
        for i in 0..self.members.len() {
            let member = &mut self.members[i];
            if active && member.enrolled {
                member.entry.was_synced |= member.status == SyncStatus::Synced;
                member.entry.vouches = member.vouches_now();
                // Once the branch has moved on, only a dry run could tell.
                if let Some(contents) = member.compared_contents().filter(|_| guards && member.is_pending()) {
                    member.entry.proof.contents = contents;
                }
            }
            // One that becomes done in this plan has no change of health to answer for yet.
            let was_done = member.entry.standing == Standing::Done;
            match member.entry.flight {
                Some(_) if member.cluster.is_none() => member.entry.flight = None,
                Some(flight) if flight.step == Step::Ending || flight.purpose == Purpose::Earlier => {
                    self.wind_down(i, flight)
                }
                Some(flight) if member.skipped && flight.step != Step::Queued => self.abandon(i),
                Some(flight) if flight.step != Step::Queued => self.judge(i),
                _ => {}
            }
            let entry = &self.members[i].entry;
            if active && was_done && entry.standing == Standing::Done && !entry.late {
                self.watch_done(i, unreachable.contains(&i));
            }
        }
    }

    fn judge(&mut self, i: usize) {
        if self.members[i].needs_a_sync_after_all(self.run_number()) {
            // One that was admitted for a sync has passed the stage's gates, and keeps its slot.
            let entry = &mut self.members[i].entry;
            let flight = entry.flight.filter(|_| entry.attempt > 0);
            entry.flight = flight.map(|flight| Flight { step: Step::Queued, ..flight });
            self.members[i].entry.vouches = self.members[i].vouches_now();
            return;
        }
        let verdict = self.follow_operation(i).unwrap_or(Verdict::Going);
        let member = &mut self.members[i];
        let Some(mut flight) = member.entry.flight else {
            return;
        };
        flight.turned_synced |= member.has_been_synced_since(Some(flight.since));
        member.entry.flight = Some(flight);
        // The spec may have been edited before Argo CD began the sync, which then brings anything.
        let cannot_arrive = flight.purpose == Purpose::Rollback && !member.can_return();
        let verdict = match (verdict, flight.step) {
            (failed @ Verdict::Failed(_), _) => failed,
            // `launch` has the word on a sync that may still have to be written.
            (_, Step::Admitted { .. }) => return,
            (_, Step::Settling) if cannot_arrive => return member.entry.flight = None,
            (verdict, _) if cannot_arrive => verdict,
            (verdict, step) => match self.drive_steps(i, flight) {
                Steps::Failed => Verdict::Failed(Cause::Workload),
                Steps::Parked if step == Step::Settling => {
                    return self.members[i].entry.flight = None;
                }
                Steps::Held => Verdict::Held,
                steps if step == Step::Settling => self.judge_health(i, flight, steps),
                _ => verdict,
            },
        };
        self.conclude_flight(i, verdict);
    }

    /// Moves the flight on to Syncing and Settling. Has a verdict while the operation is what it waits for.
    fn follow_operation(&mut self, i: usize) -> Option<Verdict> {
        let flight = self.members[i].entry.flight.filter(|flight| flight.step != Step::Settling)?;
        let destination = self.destination(i, flight.purpose);
        match self.members[i].sync_progress(flight, &self.operation_id(i), destination.as_ref()) {
            SyncProgress::Unsent => return None,
            SyncProgress::Behind => {
                self.wait_for_other_operation(i);
                return None;
            }
            SyncProgress::Running(running) => {
                self.set_step(i, Step::Syncing);
                return Some(self.judge_operation(i, running));
            }
            SyncProgress::Failed => {
                self.set_step(i, Step::Syncing);
                return Some(Verdict::Failed(Cause::Sync));
            }
            SyncProgress::Arrived => {
                let entry = &mut self.members[i].entry;
                (entry.unsettled, entry.proof.lost_sync) = (false, false);
                entry.vouches |= matches!(flight.purpose, Purpose::Release | Purpose::CatchUp);
            }
            SyncProgress::Replaced => {}
        }
        self.set_step(i, Step::Settling);
        self.reopen_overdue_rollback(i);
        None
    }

    fn judge_operation(&mut self, i: usize, running: Running<'_>) -> Verdict {
        if let Some(blocked) = running.blocked {
            return self.wait_while_blocked(i, blocked);
        }
        // Whatever has stopped the clock, such as a drain, is what it waits for.
        if self.members[i].entry.flight.is_some_and(|flight| flight.held.is_none()) {
            self.wait_in_flight(i, WaitReason::Sync, || format!("is syncing{}", aside(running.message)));
        }
        Verdict::Going
    }

    pub(super) fn wait_while_blocked(&mut self, i: usize, blocked: Blocked) -> Verdict {
        let hint = self.confirm_hint(i);
        match blocked {
            Blocked::PruneConfirmation => self.wait_in_flight(i, WaitReason::PruneConfirmation, || {
                format!("waits for a person to confirm pruning: {hint}")
            }),
            Blocked::SyncWindow => self.wait_in_flight(i, WaitReason::Window, || {
                "is held by its project's sync window, and goes on when that opens".to_owned()
            }),
        }
        Verdict::Held
    }

    pub(super) fn wait_for_other_operation(&mut self, i: usize) {
        let hint = self.terminate_hint(i);
        self.wait_in_flight(i, WaitReason::OtherOperation, || {
            format!("waits for another operation to end; to end it: {hint}")
        });
    }

    pub(super) fn terminate_hint(&self, i: usize) -> String {
        format!("argocd app terminate-op {}", self.qualified_name(i))
    }

    pub(super) fn confirm_hint(&self, i: usize) -> String {
        format!("argocd app confirm-deletion {}", self.qualified_name(i))
    }

    /// Without the namespace, `argocd` looks for the app in its own.
    fn qualified_name(&self, i: usize) -> String {
        let namespace = self.snapshot.rollout.metadata.namespace.as_deref().unwrap_or_default();
        format!("{namespace}/{}", self.members[i].app.name)
    }

    /// Names a flight as what the rollout waits for. One on the side holds nothing up, so it is not named.
    pub(super) fn wait_in_flight(&mut self, i: usize, reason: WaitReason, predicate: impl FnOnce() -> String) {
        let member = &self.members[i];
        let Some(flight) = member
            .entry
            .flight
            .filter(|flight| reason.needs_a_person() || matches!(flight.purpose, Purpose::Release | Purpose::Rollback))
        else {
            return;
        };
        let deadline = flight.since + self.stage_of(i).progress_deadline;
        let until = (flight.held.is_none() && deadline > self.now).then_some(deadline);
        self.out.wait(reason, Some(member.cluster_name()), until, || format!("{} {}", member.title(), predicate()));
    }

    /// Applies a verdict, and with it the deadline.
    pub(super) fn conclude_flight(&mut self, i: usize, verdict: Verdict) {
        let stage = self.stage_of(i);
        let (limit, now) = (stage.progress_deadline, self.now);
        let member = &mut self.members[i];
        let watched_since = member.watched_since();
        let Some(flight) = &mut member.entry.flight else {
            return;
        };
        // The wait that this plan names was given the deadline from before the clock stopped or started.
        if flight.step != Step::Queued && flight.held.is_some() != matches!(verdict, Verdict::Held) {
            self.out.plan_again();
        }
        match verdict {
            Verdict::Failed(cause) => self.fail_app(i, cause),
            Verdict::Done(excuse) => self.finish_flight(i, excuse),
            Verdict::Held => {
                flight.held.get_or_insert(now);
            }
            Verdict::Going => {
                flight.since += flight.held.take().map_or(TimeDelta::zero(), |held| now - held);
                let is_overdue = matches!(member.entry.back, Back::Failed(_));
                // Health is timed anew after a restart, and an outage of echelon's must not fail a sound app.
                let grace = limit.min(stage.min_healthy + STALE_STATUS + NEXT_COMPARISON);
                let deadline = (flight.since + limit).max(watched_since + grace);
                if !is_overdue && self.out.reached(deadline) {
                    self.fail_app(i, Cause::Deadline);
                }
            }
        }
    }

    fn finish_flight(&mut self, i: usize, excuse: Excuse) {
        let member = &mut self.members[i];
        let Some(flight) = member.entry.flight.take() else {
            return;
        };
        member.entry.unsettled &= member.newly_synced_to().is_none();
        match flight.purpose {
            Purpose::Release if member.never_left_good() => member.entry.standing = Standing::Unchanged,
            Purpose::Release | Purpose::CatchUp => member.entry.standing = Standing::Done,
            // Its old version runs, but in the place that the release moved it to.
            Purpose::Rollback if !member.placement.agrees_with(member.placements().good) => {
                member.entry.back = Back::NoTarget
            }
            Purpose::Rollback => member.entry.back = Back::Returned,
            Purpose::Join | Purpose::Repair | Purpose::Earlier => {}
        }
        if let Some(at) =
            member.leg().filter(|_| flight.purpose == Purpose::Release && member.entry.standing == Standing::Done)
        {
            self.status.stages[at].done_at = Some(self.now);
        }
        if matches!(flight.purpose, Purpose::Release | Purpose::CatchUp)
            && self.members[i].entry.standing == Standing::Done
        {
            self.begin_watch(i, excuse);
        }
    }
}
