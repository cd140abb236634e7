//! Watching the apps that are done, and what their debts hold up: a bake, a slot, the later stages.

use std::collections::BTreeSet;

use chrono::{DurationRound, TimeDelta};

use crate::api::status::{StageState, WaitReason};
use crate::api::value::span;
use crate::model::ledger::{Cause, Standing};
use crate::model::proof::{Excuse, Trend};
use crate::model::{Health, Time};

use super::Planner;
use super::evidence::Account;
use super::layout::Group;
use super::output::{aside, clock};

impl<'a> Planner<'a> {
    pub(super) fn account(&self, i: usize) -> Account<'a> {
        self.members[i].account(self.stage_of(i), self.now)
    }

    /// True of an app whose health speaks for the run's release.
    pub(super) fn is_watched(&self, i: usize) -> bool {
        self.members[i].entry.standing == Standing::Done && self.members[i].is_in_stages()
    }

    pub(super) fn begin_watch(&mut self, i: usize, excuse: Excuse) {
        let proof = &mut self.members[i].entry.proof;
        (proof.debt, proof.faltered, proof.excuse) = (None, false, excuse);
        // It is stored in whole seconds.
        proof.done_at = self.now.duration_round_up(TimeDelta::seconds(1)).ok();
    }

    /// `is_unreachable` says that its cluster has failed to show a sign of life.
    pub(super) fn watch_done(&mut self, i: usize, is_unreachable: bool) {
        let (member, stage) = (&self.members[i], self.stage_of(i));
        if !member.skipped && member.app.health == Health::Degraded && !member.has_clone_set() {
            return self.fail_app(i, Cause::Degraded);
        }
        if !member.skipped && member.was_taken_back() {
            return self.fail_app(i, Cause::Replaced);
        }
        let vitals = member.vitals(stage, is_unreachable, self.run().and_then(|run| run.health_seen), self.now);
        let (debt, health) = (self.account(i).after(&vitals), member.app.health);
        let proof = &mut self.members[i].entry.proof;
        proof.faltered |= debt.is_some();
        // Progressing may only have been the last of its update.
        if health != Health::Progressing {
            proof.excuse = proof.excuse.min(Excuse::Suspended);
        }
        let before = std::mem::replace(&mut proof.debt, debt);
        self.out.store_first |= before.is_none() && debt.is_some();
        if debt.is_none() {
            return;
        }
        self.account(i).turning_points().for_each(|time| _ = self.out.reached(time));
        if self.fails_at(i).is_some_and(|time| self.out.reached(time)) {
            let cause = match health {
                Health::Degraded => Cause::Degraded,
                _ if is_unreachable => Cause::Unreachable,
                _ => Cause::Unwell,
            };
            self.fail_app(i, cause);
        }
    }

    fn fails_at(&self, i: usize) -> Option<Time> {
        self.account(i).fails_at(self.status.stages[self.leg_of(i)].state.is_cleared())
    }

    /// Records how far health has been accounted for, and drops the times that no rule needs any more.
    pub(super) fn close_watch(&mut self) {
        let is_active = self.is_active();
        let done = self.members.iter().filter(|member| member.entry.standing == Standing::Done);
        let latest = done.filter_map(|member| member.app.health_changed).max();
        if let Some(run) = &mut self.status.run {
            run.health_seen = run.health_seen.max(latest).filter(|_| is_active);
        }
        // Tidying up is not worth a write of its own.
        for i in (0..self.members.len()).filter(|_| self.out.store_first) {
            let oldest = self.now - self.stage_of(i).max_degraded;
            self.members[i].entry.proof.done_at.take_if(|done_at| !is_active || *done_at < oldest);
        }
    }

    fn watched_in(&self, group: &'a Group<'a>) -> impl Iterator<Item = usize> {
        group.apps.iter().copied().filter(|&i| self.is_watched(i))
    }

    /// True if each of the leg's clusters has been free of debt at some time since its bake ended.
    pub(super) fn has_repaid(&mut self, at: usize, end: Time) -> bool {
        let apps = self.legs[at].groups.iter().flat_map(|group| self.watched_in(group));
        let indebted = apps.filter(|&i| self.members[i].entry.proof.debt.is_some_and(|debt| debt.opened <= end));
        let Some(i) = indebted.max_by_key(|&i| self.account(i).owed()) else {
            return true;
        };
        self.wait_for_recovery(i, self.account(i).repaid_at(), "the stage passes");
        false
    }

    /// The apps whose debt takes a slot of the leg that released to them.
    pub(super) fn slot_debtors(&self, at: usize) -> impl Iterator<Item = usize> {
        let has_debt =
            move |&i: &usize| self.members[i].entry.proof.debt.is_some() && self.members[i].leg() == Some(at);
        let debtors = self.legs[at].groups.iter().flat_map(|group| &group.apps).copied().filter(has_debt);
        debtors.filter(|&i| self.is_active() && self.is_watched(i) && self.account(i).takes_a_slot())
    }

    /// True of an app that is down already, so that a sync which may cure it needs no slot.
    pub(super) fn is_down(&mut self, i: usize) -> bool {
        self.members[i].down_at(self.stage_of(i)).is_some_and(|time| self.out.reached(time))
    }

    /// The apps whose cluster has stopped answering are named before the dry runs that go on.
    pub(super) fn wait_for_the_unreachable(&mut self) {
        for i in self.unreachable() {
            self.wait_for_recovery(i, None, "the stage passes");
        }
    }

    /// False while the stages that the run has passed no longer speak for its release.
    pub(super) fn earlier_stages_stand(&mut self, at: usize) -> bool {
        if let Some(i) = self.heavy_debtor_before(at) {
            self.wait_for_recovery(i, None, "the release goes on");
            return false;
        }
        // Deleting its Application must not clear a debt.
        if self
            .awaits_a_return(|entry| entry.proof.debt.is_some() && entry.stage.is_some_and(|leg| usize::from(leg) < at))
        {
            return false;
        }
        let has_begun = self.members.iter().any(|member| member.leg() == Some(at) && member.entry.attempt > 0);
        has_begun || self.has_steady_forerunner(at)
    }

    /// An app of an earlier leg in which `maxFailures` has no room for the failed and the heavily indebted.
    pub(super) fn heavy_debtor_before(&self, at: usize) -> Option<usize> {
        let has_debt = |&i: &usize| self.members[i].entry.proof.debt.is_some() && self.is_watched(i);
        let heavy: Vec<_> = (0..self.members.len()).filter(has_debt).filter(|&i| self.account(i).is_heavy()).collect();
        let legs: BTreeSet<_> = heavy.iter().map(|&i| self.leg_of(i)).filter(|&leg| leg < at).collect();
        legs.into_iter().find_map(|leg| {
            let debtors = || heavy.iter().copied().filter(|&i| self.leg_of(i) == leg);
            let failed = self.members.iter().filter(|member| member.failed_a_stage() && member.leg() == Some(leg));
            let sites: BTreeSet<_> = debtors().map(|i| &self.members[i]).chain(failed).map(|it| it.site).collect();
            let room = self.legs[leg].stage.max_failures.of_or_zero(self.status.stages[leg].quota as usize);
            debtors().next().filter(|_| sites.len() > room)
        })
    }

    /// True if some cluster of the stage before is well and has been for long enough, or there is no such stage.
    fn has_steady_forerunner(&mut self, at: usize) -> bool {
        // A cluster is as steady as its least steady app. `None` sorts last here: it is unwell.
        let rank = |&(_, steady_at): &(usize, Option<Time>)| steady_at.unwrap_or(Time::MAX_UTC);
        let steadiest = |leg: usize| {
            let weakest = |group| {
                let apps = self.watched_in(group).filter(|&i| self.leg_of(i) <= leg);
                apps.map(|i| (i, self.members[i].steady_at(self.stage_of(i)))).max_by_key(rank)
            };
            // A cluster that the release may not have changed speaks for it only if no other can.
            let is_bystander = |&(i, _): &(usize, _)| self.members[i].entry.proof.bystander;
            self.legs[leg].groups.iter().filter_map(weakest).min_by_key(|app| (is_bystander(app), rank(app)))
        };
        let passed = (0..at).rev().filter(|&leg| self.status.stages[leg].state == StageState::Passed);
        let Some((i, steady_at)) = passed.filter_map(steadiest).next() else {
            return true;
        };
        let is_steady = steady_at.is_some_and(|time| self.out.reached(time));
        if !is_steady {
            self.wait_for_recovery(i, steady_at, "the release goes on");
        }
        is_steady
    }

    /// `ends` is when the wait is over if the app stays well, and `then` what follows.
    pub(super) fn wait_for_recovery(&mut self, i: usize, ends: Option<Time>, then: &str) {
        let (member, fails_at, name) = (&self.members[i], self.fails_at(i), self.name().to_owned());
        let (title, debt) = (member.title(), member.entry.proof.debt);
        let owed = span(TimeDelta::seconds(debt.map_or(0, |debt| debt.milliseconds.div_ceil(1_000).into())));
        let message = || match (fails_at, ends) {
            (Some(fails_at), _) if !member.is_unwell() => format!(
                "{title} does not answer a dry run{}; it fails unless it answers by {}",
                aside(member.dry_run_trouble().unwrap_or_default()),
                clock(fails_at)
            ),
            (Some(fails_at), _) => format!(
                "{title} has turned {:?} since it was done, and fails unless it recovers by {}",
                member.app.health,
                clock(fails_at)
            ),
            _ if debt.is_some_and(|debt| debt.trend == Trend::Still) => format!(
                "{title} was unwell before it was drained: {then} once it is undrained and has stayed well, or is labelled echelon.dev/skip=true"
            ),
            (_, Some(ends)) => {
                format!("{title} was unwell after it was done: {then} if it stays well until {}", clock(ends))
            }
            _ => format!(
                "{title} owes {owed} of being unwell: {then} once it has stayed well for long enough; if it keeps relapsing, echelon rollback {name}"
            ),
        };
        self.out.wait(WaitReason::Health, Some(member.cluster_name()), fails_at.or(ends), message);
    }
}
