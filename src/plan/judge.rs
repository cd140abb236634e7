//! Follows each flight to its end: is the app done, or has it failed?

use chrono::TimeDelta;

use crate::api::status::WaitReason;
use crate::api::strategy::Stage;
use crate::model::ledger::{Back, Cause, Flight, Purpose, Standing, Step};
use crate::model::proof::Excuse;
use crate::model::{Blocked, Operation, OperationId, OperationPhase, STALE_STATUS, SyncStatus, Target};

use super::Planner;
use super::health::NEXT_COMPARISON;
use super::member::Member;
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

    /// An operation of this rollout's, of any run, that has not ended.
    pub(super) fn own_running(&self, i: usize) -> Option<&'a Operation> {
        let operation = self.members[i].app.operation.as_ref();
        operation.filter(|op| !op.has_ended() && op.id.as_ref().is_some_and(|id| id.rollout == self.uid))
    }

    pub(super) fn set_step(&mut self, i: usize, step: Step) {
        if let Some(flight) = &mut self.members[i].entry.flight {
            flight.step = step;
        }
    }

    pub(super) fn judge_flights(&mut self) {
        let active = self.is_active();
        for i in 0..self.members.len() {
            let member = &mut self.members[i];
            if active && member.enrolled {
                member.entry.was_synced |= member.status == SyncStatus::Synced;
                member.note_vouching();
            }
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
            if active && entry.standing == Standing::Done && !entry.late {
                self.watch_done(i);
            }
        }
    }

    fn judge(&mut self, i: usize) {
        if self.was_misjudged(i) {
            // One that was admitted for a sync has passed the stage's gates, and keeps its slot.
            let entry = &mut self.members[i].entry;
            let flight = entry.flight.filter(|_| entry.attempt > 0);
            entry.flight = flight.map(|flight| Flight { step: Step::Queued, ..flight });
            return self.members[i].note_vouching();
        }
        let verdict = self.follow_operation(i).unwrap_or(Verdict::Going);
        let member = &mut self.members[i];
        let Some(flight) = &mut member.entry.flight else {
            return;
        };
        flight.turned_synced |=
            member.status == SyncStatus::Synced || member.app.seen.synced_until > Some(flight.since);
        let flight = *flight;
        // The spec may have lost its second source before Argo CD began the sync, which then brings anything.
        let is_astray = flight.purpose == Purpose::Rollback && !member.can_return();
        let verdict = match (verdict, flight.step) {
            (failed @ Verdict::Failed(_), _) => failed,
            // `launch` has the word on a sync that may still have to be written.
            (_, Step::Admitted { .. }) => return,
            (_, Step::Settling) if is_astray => return member.entry.flight = None,
            (verdict, _) if is_astray => verdict,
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

    /// It read Synced while Argo CD's view of its cluster trailed an earlier run's sync, and needs one after all.
    fn was_misjudged(&self, i: usize) -> bool {
        let member = &self.members[i];
        let is_earlier = |operation: &Operation| {
            operation.id.as_ref().is_some_and(|id| id.run < self.run_number()) && operation.target != member.target
        };
        member.entry.flight.is_some_and(|flight| flight.purpose == Purpose::Release && flight.step == Step::Settling)
            && member.status == SyncStatus::OutOfSync
            && member.reported() == member.target.as_ref()
            && member.app.operation.as_ref().is_some_and(is_earlier)
    }

    /// Moves the flight on to Syncing and Settling. Has a verdict while the operation is what it waits for.
    fn follow_operation(&mut self, i: usize) -> Option<Verdict> {
        let member = &self.members[i];
        let (flight, app, id) = (member.entry.flight?, member.app, self.operation_id(i));
        let own = app.operation.as_ref().filter(|operation| operation.id.as_ref() == Some(&id));
        if flight.step == Step::Settling {
            return None;
        }
        if let Some(operation) = own.filter(|operation| operation.phase != OperationPhase::Succeeded) {
            self.set_step(i, Step::Syncing);
            return Some(self.judge_operation(i, operation));
        }
        if app.is_busy() {
            self.wait_for_other_operation(i);
            return None;
        }
        // With no operation since the one before, or no version missed, ours was never written.
        let untouched = member.awaits_its_request();
        let witnessed = matches!(flight.step, Step::Admitted { .. }) && app.seen.unbroken_since < flight.since;
        let destination = self.destination(i, flight.purpose);
        let arrived = own.is_some() || (!untouched && member.was_synced_for_us(destination.as_ref()));
        if !arrived && (untouched || witnessed) && app.seen.last_own.as_ref() != Some(&id) {
            return None;
        }
        let entry = &mut self.members[i].entry;
        entry.unsettled &= !arrived;
        entry.vouches |= arrived && matches!(flight.purpose, Purpose::Release | Purpose::CatchUp);
        self.set_step(i, Step::Settling);
        self.reopen_overdue_rollback(i);
        None
    }

    pub(super) fn judge_operation(&mut self, i: usize, operation: &Operation) -> Verdict {
        let name = &self.members[i].app.name;
        match (operation.phase, operation.blocked) {
            (OperationPhase::Failed, _) => return Verdict::Failed(Cause::Sync),
            (_, Some(Blocked::PruneConfirmation)) => self.wait_in_flight(i, WaitReason::PruneConfirmation, || {
                format!("waits for a person to confirm pruning: argocd app confirm-deletion {name}")
            }),
            (_, Some(Blocked::SyncWindow)) => self.wait_in_flight(i, WaitReason::Window, || {
                "is held by its project's sync window, and goes on when that opens".to_owned()
            }),
            // Whatever has stopped the clock, such as a drain, is what it waits for.
            (_, None) if self.members[i].entry.flight.is_some_and(|flight| flight.held.is_some()) => {
                return Verdict::Going;
            }
            (_, None) => {
                self.wait_in_flight(i, WaitReason::Sync, || format!("is syncing{}", aside(&operation.message)));
                return Verdict::Going;
            }
        }
        Verdict::Held
    }

    pub(super) fn wait_for_other_operation(&mut self, i: usize) {
        let name = &self.members[i].app.name;
        self.wait_in_flight(i, WaitReason::OtherOperation, || {
            format!("waits for another operation to end; to end it: argocd app terminate-op {name}")
        });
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
                let deadline = (flight.since + limit).max(member.app.seen.unbroken_since + grace);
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
            Purpose::Release if member.was_only_unmarked() => member.entry.standing = Standing::Unchanged,
            Purpose::Release | Purpose::CatchUp => member.entry.standing = Standing::Done,
            Purpose::Rollback => member.entry.back = Back::Returned,
            Purpose::Join | Purpose::Repair | Purpose::Earlier => {}
        }
        if let Some(at) =
            member.leg().filter(|_| flight.purpose == Purpose::Release && member.entry.standing == Standing::Done)
        {
            self.status.stages[at].done_at = Some(self.now);
            self.begin_watch(i, excuse);
        }
    }
}

impl Member<'_> {
    /// It was in doubt only for a claim that no sync followed, so it has proved nothing.
    fn was_only_unmarked(&self) -> bool {
        let has_rested = self.app.operation.as_ref().is_none_or(|operation| {
            operation.phase == OperationPhase::Succeeded
                && operation.target.is_some()
                && operation.target != self.target
        });
        self.entry.attempt == 0 && has_rested && !self.is_unproven()
    }
}
