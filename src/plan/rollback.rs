//! Returning apps to their good targets.

use std::collections::{BTreeSet, HashSet};

use crate::api::request::{Verb, split_run};
use crate::api::spec::{AfterRollback, OnFailure, ProgressiveRollout};
use crate::api::status::{Outcome, Rollback, RolloutStatus, Run, WaitReason};
use crate::model::ledger::{Back, Cause, Purpose, Step};
use crate::model::{EventKind, Health, Placements, Roster, Target, Time};

use super::budget::Slots;
use super::member::Member;
use super::output::{and_more, counted, to_u32};
use super::{Planner, last_standing, requests, stands};

/// A cluster that keeps coming back and going silent again is not tried for ever.
const MAX_ATTEMPTS: u32 = 5;

/// The roster of an earlier run that a pending rollback returns to.
pub fn roster_wanted<'a>(rollout: &ProgressiveRollout, status: &'a RolloutStatus) -> Option<&'a [String]> {
    let (_, argument) = split_run(requests::pending(rollout, status, Verb::Rollback)?)?;
    Some(&run_to_return_to(status, argument).ok()??.roster)
}

/// `None` stands for the good targets that the latest roster holds.
fn run_to_return_to<'a>(status: &'a RolloutStatus, argument: &str) -> Result<Option<&'a Run>, String> {
    if !argument.is_empty() {
        // A rollback passes no gate, so it may only bring a release that has passed them all.
        let passed = || status.history.iter().filter(|run| run.outcome == Some(Outcome::Succeeded));
        let found = passed().find(|run| argument.parse() == Ok(run.number));
        return found.map(Some).ok_or_else(|| {
            let known: Vec<_> = passed().map(|run| run.number.to_string()).collect();
            format!("{argument:?} is not an earlier successful run in the history, which has: {}", known.join(", "))
        });
    }
    if !status.run.as_ref().is_some_and(stands) {
        return Ok(None);
    }
    let found = status.history.iter().find(|run| stands(run));
    found.map(Some).ok_or_else(|| "the history has no earlier successful run to return to".to_owned())
}

impl Planner<'_> {
    pub(super) fn begin_rollback_by_policy(&mut self, at: usize) {
        let policy = self.strategy.on_failure;
        let (failed, good_since) = (self.failed_sites(), self.good_since());
        let is_named = |member: &Member<'_>| match policy {
            OnFailure::Halt => false,
            OnFailure::RollbackFailed => failed.contains(&(member.site, member.entry.stage)),
            OnFailure::RollbackStage => member.leg() == Some(at) && !member.entry.late,
            OnFailure::RollbackAll => true,
        };
        if self.members.iter().any(|member| is_named(member) && member.is_away(good_since)) {
            self.begin_rollback(is_named, Rollback::default());
        }
    }

    /// When the good targets were taken, if the history reaches back so far.
    fn good_since(&self) -> Option<Time> {
        last_standing(&self.status)?.ended_at
    }

    fn failed_sites(&self) -> HashSet<(usize, Option<u16>)> {
        self.members
            .iter()
            .filter(|member| member.failed_a_stage())
            .map(|member| (member.site, member.entry.stage))
            .collect()
    }

    pub(super) fn roll_back_on_request(&mut self, argument: &str) -> Result<String, String> {
        let to = run_to_return_to(self.snapshot.status, argument)?;
        let past = to.map(|run| {
            self.snapshot
                .past_roster
                .ok_or_else(|| format!("the roster of run {} is lost, so its targets are unknown", run.number))
        });
        let past = past.transpose()?;
        if self.is_active() {
            self.end_run(Outcome::Failed, "it was rolled back on request".to_owned());
        }
        if let Some((run, past)) = to.zip(past) {
            self.adopt_as_good(past, stands(run));
        }
        self.status.next_run = None;
        let due = self.begin_rollback(
            |_| true,
            Rollback { to: to.map(|run| run.number), requested: true, ..Rollback::default() },
        );
        let whither = to.map_or("their good targets".to_owned(), |run| format!("run {}", run.number));
        Ok(format!("returning {} to {whither}", counted(due, "app")))
    }

    /// From now on that run is the good one: for this rollback, for later ones, and for apps that join.
    fn adopt_as_good(&mut self, past: &Roster, succeeded: bool) {
        let then = |member: &Member<'_>| past.position(&member.app.name).and_then(|at| past.records.get(at));
        let is_edited = |member: &Member<'_>| {
            then(member).map_or(member.record.joined.is_none(), |record| {
                let is_moved = record.placements.is_some_and(|then| !then.fixed.agrees_with(member.placements().fixed));
                record.sources != member.record.sources || is_moved
            })
        };
        let was_edited = self.covered().any(is_edited);
        for member in &mut self.members {
            let stood = then(member).filter(|record| succeeded && record.good.is_some());
            // An app that has joined since would have had the same sources then, unless the template has changed.
            let sources =
                then(member).map(|record| &record.sources).or((!was_edited).then_some(&member.record.sources));
            let good = stood.map_or_else(|| Target::pinned(sources?, &past.pins), |record| record.good.clone());
            let mut placements = member.placements();
            placements.good =
                then(member).and_then(|record| record.placements).map_or(placements.good, |then| then.fixed);
            let record = member.record.to_mut();
            record.proved = good.is_some() && stood.is_none_or(|record| record.proved);
            (record.good, record.placements) = (good, Some(placements));
            member.entry.back = Back::No;
        }
        self.release.good_pins = Some(past.pins.clone());
        self.release.good_stages = past.good_stages.clone().or(self.release.good_stages.take());
        self.release.edited_since_good = was_edited;
        self.roster_changed = true;
    }

    /// Returns how many apps are due.
    fn begin_rollback(&mut self, is_named: impl Fn(&Member<'_>) -> bool, rollback: Rollback) -> usize {
        let (mut due, good_since) = (0, self.good_since());
        for member in self.members.iter_mut().filter(|member| is_named(member) && member.is_away(good_since)) {
            member.call_back();
            due += usize::from(member.entry.back == Back::Due);
        }
        if let Some(run) = &mut self.status.run {
            run.rollback = Some(Rollback { started_at: self.now, ..rollback });
            run.held |= self.strategy.after_rollback == AfterRollback::Hold;
        }
        self.out.event(
            EventKind::RollbackStarted,
            format!("run {}: rolling back {}", self.run_number(), counted(due, "app")),
        );
        due
    }

    pub(super) fn roll_back(&mut self) {
        if self.run().is_none_or(|run| run.rollback.is_none()) {
            return;
        }
        if self.strategy.on_failure != OnFailure::Halt {
            // Those that were in flight when the run failed can fail after it.
            let (failed, good_since) = (self.failed_sites(), self.good_since());
            let stragglers =
                self.members.iter_mut().filter(|member| failed.contains(&(member.site, member.entry.stage)));
            stragglers
                .filter(|member| member.entry.back == Back::No && member.is_away(good_since))
                .for_each(Member::call_back);
        }
        for member in &mut self.members {
            if !member.can_return() && member.entry.back == Back::Due && member.entry.flight.is_none() {
                member.entry.back = Back::NoTarget;
            }
        }
        if self.may_act(Purpose::Rollback) {
            self.admit_returns();
        }
        self.count_returns();
    }

    fn admit_returns(&mut self) {
        // These are unavailable already: they go at once, and hold up no other.
        let mut failed = HashSet::new();
        for i in 0..self.members.len() {
            let entry = &self.members[i].entry;
            // Its sync back makes any app Progressing, which says nothing of how it was before.
            let is_returning =
                entry.flight.is_some_and(|it| it.purpose == Purpose::Rollback && it.step != Step::Queued);
            if self.members[i].is_failed_and_called_back()
                || (entry.back == Back::Due && !is_returning && self.is_down(i))
            {
                failed.insert(self.members[i].site);
            }
        }
        let mut latest = None;
        for i in 0..self.members.len() {
            let member = &self.members[i];
            if member.entry.back != Back::Due || !member.is_in_play() {
                continue;
            }
            let is_flying = member.entry.flies_for(Purpose::Rollback);
            if !is_flying && member.is_drained(self.stage_of(i)) {
                self.out.wait(WaitReason::Drained, Some(member.cluster_name()), None, || {
                    format!("{} is drained, and returns when it no longer is", member.title())
                });
                continue;
            }
            let at_once = failed.contains(&member.site) || member.entry.flight.is_some() || member.home.is_none();
            let is_waiting = is_flying && member.entry.flight.is_some_and(|flight| flight.step == Step::Queued);
            if !failed.contains(&member.site)
                && !is_waiting
                && (is_flying || self.window_is_open(i, Purpose::Rollback, self.leg_of(i)))
            {
                latest = latest.max(Some(self.leg_of(i)));
            }
            if at_once && !is_flying {
                self.admit(i, Purpose::Rollback, Step::Queued);
            }
        }
        let Some(at) = latest else { return };
        let (leg, sizes) = (&self.legs[at], self.domain_sizes(&self.legs[at]));
        let counts = |member: &&Member<'_>| {
            // What waits for a person, as in a pause, would keep its slot for ever.
            member.entry.flight.is_some_and(|flight| flight.purpose == Purpose::Rollback || flight.held.is_none())
                && !failed.contains(&member.site)
                && !matches!(member.entry.back, Back::Failed(_))
        };
        let mut slots = Slots::new(
            leg,
            self.quota(at, &sizes),
            &sizes,
            self.members.iter().filter(counts).map(|member| member.site).collect(),
        );
        for (group, &i) in leg.groups.iter().rev().flat_map(|group| group.apps.iter().map(move |i| (group, i))) {
            let member = &self.members[i];
            let is_due = member.entry.back == Back::Due
                && member.entry.flight.is_none()
                && member.is_in_play()
                && self.leg_of(i) == at;
            if is_due
                && !member.is_drained(leg.stage)
                && slots.has_room_for(group)
                && self.window_is_open(i, Purpose::Rollback, at)
                && slots.take(group)
            {
                self.admit(i, Purpose::Rollback, Step::Queued);
            }
        }
    }

    /// A rollback that is merely late is named as failed, and carries on: the cluster may come back.
    pub(super) fn fail_rollback(&mut self, i: usize, cause: Cause) {
        // The returns may have been counted already.
        self.out.plan_again();

        let has_workloads = self.stage_of(i).workloads.is_some();
        let member = &mut self.members[i];
        member.entry.back = Back::Failed(cause);
        let is_silent = member.went_silent();
        match member.entry.flight.map(|flight| flight.step) {
            Some(step) if cause == Cause::Deadline && step != Step::Settling => {}
            _ if cause == Cause::Sync && is_silent && member.entry.attempt < MAX_ATTEMPTS => {
                self.admit(i, Purpose::Rollback, Step::Queued)
            }
            _ => {
                member.entry.flight = None;
                member.entry.owes_undo = cause == Cause::Sync && has_workloads;
            }
        }
    }

    /// One that was late has given its slot to another, so it asks for one again. True if it must.
    pub(super) fn requeue_overdue_rollback(&mut self, i: usize) -> bool {
        let member = &mut self.members[i];
        let must = matches!(member.entry.back, Back::Failed(_)) && !member.is_failed_and_called_back();
        if must {
            (member.entry.flight, member.entry.back) = (None, Back::Due);
            self.out.plan_again();
        }
        must
    }

    /// A rebuilt roster does not say whom the rollback was for, so it takes whatever may have the release.
    pub(super) fn rebuild_rollback(&mut self) {
        if self.run().is_some_and(|run| run.rollback.is_some()) {
            let good_since = self.good_since();
            self.members.iter_mut().filter(|member| member.is_away(good_since)).for_each(Member::call_back);
        }
    }

    /// Its sync has succeeded at last, so it gets a new deadline to become healthy.
    pub(super) fn reopen_overdue_rollback(&mut self, i: usize) {
        let entry = &mut self.members[i].entry;
        if let (Some(flight), Back::Failed(_)) = (&mut entry.flight, entry.back) {
            (flight.since, flight.held, entry.back) = (self.now, None, Back::Due);
        }
    }

    fn count_returns(&mut self) {
        let count = |wanted: fn(&Member<'_>) -> bool| self.members.iter().filter(|member| wanted(member)).count();
        let due = count(|member| member.entry.back == Back::Due && member.is_in_play());
        let returned = count(|member| member.entry.back == Back::Returned);
        let failed = count(|member| matches!(member.entry.back, Back::Failed(_)));
        let summary = self.describe_rollback();
        let Some(rollback) = self.status.run.as_mut().and_then(|run| run.rollback.as_mut()) else {
            return;
        };
        (rollback.total, rollback.returned, rollback.failed) =
            (to_u32(due + returned + failed), to_u32(returned), to_u32(failed));
        if due > 0 {
            rollback.ended_at = None;
        } else if rollback.ended_at.is_none() {
            rollback.ended_at = Some(self.now);
            self.out.event(if failed > 0 { EventKind::RollbackFailed } else { EventKind::RolledBack }, summary);
            self.out.plan_again();
        }
    }

    pub(super) fn describe_rollback(&self) -> String {
        let with = |wanted: fn(Back) -> bool| self.members.iter().filter(move |member| wanted(member.entry.back));
        let failed: BTreeSet<_> = with(|back| matches!(back, Back::Failed(_))).map(Member::cluster_name).collect();
        if !failed.is_empty() {
            let named: Vec<_> = failed.iter().take(3).copied().collect();
            return format!("the rollback failed on {}{}", named.join(", "), and_more(failed.len() + 1 - named.len()));
        }
        let left = with(|back| back == Back::NoTarget).count();
        let left =
            if left > 0 { format!(", and left {} with no good target", counted(left, "app")) } else { String::new() };
        format!("rolled back {}{left}", counted(with(|back| back == Back::Returned).count(), "app"))
    }
}

impl Member<'_> {
    /// A sync back must not carry an edit of its placement that no stage has brought it. And one
    /// that has only moved has nothing to return to: the sync would go to the new place again.
    pub fn can_return(&self) -> bool {
        let Placements { deployed, good, .. } = self.placements();
        let is_in_place = self.placement.agrees_with(good) || self.app.problem.is_some();
        let has_more_to_undo = self.deployed() != self.record.good.as_ref() || self.entry.back != Back::No;
        self.record.good.as_ref().is_some_and(|good| self.can_be_pinned_to(good))
            && (is_in_place || (self.placement.agrees_with(deployed) && has_more_to_undo))
    }

    fn is_failed_and_called_back(&self) -> bool {
        self.entry.has_failed() && self.entry.back != Back::No
    }

    fn call_back(&mut self) {
        // One that is only being watched is available, so it waits its turn like any other.
        let is_watched = self.entry.flies_for(Purpose::Release) && self.entry.attempt == 0;
        if is_watched && self.app.health == Health::Healthy && !self.app.is_busy() {
            self.entry.flight = None;
        }
        self.entry.back = if self.can_return() { Back::Due } else { Back::NoTarget };
        self.entry.one_step_from_good = self.is_one_step_from_good();
    }
}
