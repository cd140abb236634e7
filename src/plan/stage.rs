//! A run's way through its stages: opening one, passing it, failing it.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use crate::api::status::{Outcome, StageState, WaitReason};
use crate::api::value::span;
use crate::model::ledger::{Cause, Entry, Purpose, Standing};
use crate::model::{EventKind, Time};

use super::Planner;
use super::checks::Gate;
use super::choose::Choice;
use super::member::Member;
use super::output::{and_more, clock, counted, to_u32};

impl<'a> Planner<'a> {
    /// The first leg that has not let the release through.
    pub(super) fn current_leg(&self) -> Option<usize> {
        self.status.stages.iter().position(|stage| !stage.state.is_cleared())
    }

    pub(super) fn advance_stages(&mut self) {
        while self.is_active() && !self.only_watches() {
            match self.current_leg() {
                Some(at) if self.advance(at) => {}
                Some(_) => return self.find_witnesses(),
                // An edit can leave clusters in flight for a stage that is gone.
                None if self
                    .members
                    .iter()
                    .any(|member| member.is_pending() && member.entry.flies_for(Purpose::Release)) =>
                {
                    return;
                }
                None => self.end_run(Outcome::Succeeded, String::new()),
            }
        }
    }

    /// True if the leg has let the release through.
    fn advance(&mut self, at: usize) -> bool {
        if self.status.stages[at].state == StageState::Pending && !self.open(at) {
            return false;
        }
        let missed_pins = |member: &Member<'_>| member.entry.standing == Standing::Unchanged && !member.entry.vouches;
        self.pins_may_be_reverted = self.members.iter().any(missed_pins);
        let sizes = self.domain_sizes(&self.legs[at]);
        let choice = self.choose(at, &sizes);
        self.end_deferrals(&choice);
        if choice.is_complete() {
            return self.conclude(at, &choice);
        }
        self.status.stages[at].state = StageState::Progressing;
        let approved = self.is_approved(at);
        if !approved && choice.has_syncs() {
            self.wait_for_approval(at);
        } else if let Some(cause) = self.pass_over(at, &choice) {
            self.fail_stage(at, cause);
            return false;
        }
        let may_sync = approved && (!choice.has_syncs() || (self.earlier_stages_stand(at) && !self.keeps_a_place(at)));
        let debtor = self.slot_debtors(at).next();
        if let Some(i) = debtor.filter(|_| choice.in_flight == 0) {
            self.wait_for_recovery(i, None, "it frees its slot");
        }
        self.admit_in_turn(at, &sizes, &choice, may_sync);
        false
    }

    fn open(&mut self, at: usize) -> bool {
        let leg = &self.legs[at];
        for &i in leg.groups.iter().flat_map(|group| &group.apps) {
            let member = &mut self.members[i];
            member.entry.strikes.clear();
            if member.entry.late
                && !member.entry.proof.untried
                && member.home == Some(at)
                && member.is_in_play()
                && member.is_pending()
            {
                member.entry.late = false;
                // It has not been asked whether it supersedes the run.
                self.out.plan_again();
            }
        }
        let sizes = self.domain_sizes(leg);
        let quota = self.quota(at, &sizes);
        let is_first = |leg: &super::Leg<'_>| std::ptr::eq(leg.stage, self.legs[0].stage);
        let has_clusters = |leg: &super::Leg<'_>| self.domain_sizes(leg).iter().any(|&size| size > 0);
        let first_stage = self.legs.iter().take_while(|leg| is_first(leg));
        if at == 0 && !first_stage.clone().any(has_clusters) {
            // An undo lasts until the next run, so no wait would end.
            let mut apps = first_stage.flat_map(|leg| &leg.groups).flat_map(|group| &group.apps);
            if let Some(&i) = apps.find(|&&i| self.members[i].entry.undone) {
                self.fail_app(i, Cause::Undone);
                self.fail_stage(at, format!("{}, so nothing would test the release", self.describe_failure(i)));
                return false;
            }
            self.stall = Some(format!(
                "spec.stages[0]: the first stage, {}, matches no cluster that holds one of its apps and is not skipped, so nothing would test the release; correct its selectors",
                leg.stage.name
            ));
            return false;
        }
        let status = &mut self.status.stages[at];
        status.state = StageState::Progressing;
        status.started_at = Some(self.now);
        status.matched = to_u32(sizes.iter().sum());
        status.quota = to_u32(quota);
        self.out.store_first = true;
        true
    }

    pub(super) fn is_approved(&self, at: usize) -> bool {
        !self.legs[at].stage.needs_approval || self.status.stages[at].approved_at.is_some()
    }

    pub(super) fn wait_for_approval(&mut self, at: usize) {
        let stage = &self.legs[at].stage.name;
        // The summary names the stage that is under way.
        let is_under_way = self.is_active() && self.current_leg() == Some(at);
        let subject = if is_under_way { "it".to_owned() } else { format!("stage {stage}") };
        let message =
            format!("{subject} needs an approval: echelon approve {} --stage {}", self.name(), shell_word(stage));
        self.out.wait(WaitReason::Approval, None, None, || message);
    }

    /// Every cluster is through. What is left is the vouching, the bake and the checks.
    fn conclude(&mut self, at: usize, choice: &Choice<'a>) -> bool {
        // With nobody left to speak for it, the leg may have lost an app that it had yet to take.
        let is_hollow = choice.done + choice.failed == 0;
        if self.awaits_a_return(|entry| entry.stage.map_or(is_hollow && !entry.late, |leg| usize::from(leg) == at)) {
            return false;
        }
        // The labels of an app that has vanished are gone too, so it may be one of this leg's.
        if self.awaits_a_remake(|entry| !entry.late) {
            return false;
        }
        if let Some(cause) = self.unvouched_by(at) {
            self.supersede(cause);
            return false;
        }
        if choice.done + choice.unchanged + choice.failed == 0 && self.reopen_emptied_first_stage(at) {
            return false;
        }
        let is_lost = |entry: &Entry| entry.stage.map(usize::from) == Some(at) && entry.attempt > 0;
        if is_hollow && self.absent.iter().any(|absentee| is_lost(&absentee.entry)) {
            let title = self.status.stages[at].title();
            self.hold(format!(
                "every app that stage {title} gave the release to was deleted, so it has proved nothing"
            ));
            return false;
        }
        if choice.failed > 0 && self.members.iter().all(|member| member.entry.standing != Standing::Done) {
            let first = self.members.iter().position(Member::failed_a_stage).map(|i| self.describe_failure(i));
            self.fail_stage(at, format!("every cluster that got the release failed: {}", first.unwrap_or_default()));
            return false;
        }
        if choice.done > 0 && !self.bake(at) {
            return false;
        }
        self.recount(at);
        let took_none = self.members.iter().all(|member| member.leg() != Some(at));
        let status = &mut self.status.stages[at];
        let title = status.title();
        status.ended_at = Some(self.now);
        self.out.store_first = true;
        // An edit can leave a later leg with flights, which this plan judged while that leg was not the current one.
        if self.members.iter().any(|member| member.entry.flies_for(Purpose::Release) && member.leg() > Some(at)) {
            self.out.plan_again();
        }
        if choice.done + choice.failed > 0 {
            status.state = StageState::Passed;
            if took_none {
                status.message = "its clusters had the release already".to_owned();
            }
            self.out
                .event(EventKind::StagePassed, format!("stage {title} passed on {}", counted(choice.done, "cluster")));
        } else if choice.unchanged > 0 {
            status.state = StageState::Unchanged;
            status.message = "the release changes none of its clusters".to_owned();
        } else {
            status.state = StageState::Empty;
            status.message = "matches no cluster that holds one of its apps, so it proves nothing".to_owned();
            self.out.event(EventKind::StageEmpty, format!("stage {title} {}", status.message));
        }
        true
    }

    /// A first stage whose clusters were all skipped or deleted has tested nothing, and must open again.
    fn reopen_emptied_first_stage(&mut self, at: usize) -> bool {
        let name = &self.legs[0].stage.name;
        let legs = self.legs.iter().take_while(|leg| leg.stage.name == *name).count();
        let stages = &mut self.status.stages[..legs];
        if at + 1 != legs || stages[..at].iter().any(|stage| stage.state != StageState::Empty) {
            return false;
        }
        stages.iter_mut().for_each(|stage| (stage.state, stage.quota) = (StageState::Pending, 0));
        self.out.plan_again();
        true
    }

    pub(super) fn bake_length(&self, at: usize) -> TimeDelta {
        if self.run().is_some_and(|run| run.expedited) { TimeDelta::zero() } else { self.legs[at].stage.bake }
    }

    /// True once the bake is over and, since then, every check has passed and the clusters have been well and answered.
    fn bake(&mut self, at: usize) -> bool {
        let stage = self.legs[at].stage;
        let done_at = self.last_done(at);
        let end = done_at + self.bake_length(at);
        let baked = self.out.reached(end);
        let status = &mut self.status.stages[at];
        self.out.store_first |= status.state != StageState::Baking;
        (status.state, status.done_at) = (StageState::Baking, Some(done_at));
        if !baked {
            self.out.wait(WaitReason::Bake, None, Some(end), || {
                format!("baking for {}, until {}", span(stage.bake), clock(end))
            });
        }
        let is_checked = self.stage_checks(at, end) == Gate::Open;
        let is_well = baked && self.has_repaid(at, end);
        self.wait_for_the_unreachable();
        // The sign of life comes last, so that it is as fresh as it can be.
        self.signs_of_life(at, is_checked && is_well) == Gate::Open && is_checked && is_well
    }

    /// When the last of the leg's clusters became done, in this leg or an earlier one.
    fn last_done(&self, at: usize) -> Time {
        let members = self.legs[at].groups.iter().flat_map(|group| &group.apps).map(|&i| &self.members[i]);
        let legs: BTreeSet<_> = members
            .filter(|member| member.entry.standing == Standing::Done)
            .filter_map(|member| member.leg())
            .collect();
        legs.into_iter().chain([at]).filter_map(|leg| self.status.stages[leg].done_at).max().unwrap_or(self.now)
    }

    /// More than `maxFailures` fails a stage and the run, even after the stage has passed.
    pub(super) fn enforce_failure_limits(&mut self) {
        if !self.is_active() {
            return;
        }
        if let Some(at) = self.current_leg() {
            self.tally_checks(at);
        }
        let mut failed = vec![Vec::new(); self.legs.len()];
        for (i, member) in self.members.iter().enumerate().filter(|(_, member)| member.failed_a_stage()) {
            if let Some(at) = member.leg().or(member.home) {
                failed[at].push(i);
            }
        }
        for (at, apps) in failed.iter().enumerate() {
            let Some(&first) = apps.first().filter(|_| self.is_active()) else {
                continue;
            };
            let clusters = apps.iter().map(|&i| self.members[i].site).collect::<BTreeSet<_>>().len();
            self.status.stages[at].failed = to_u32(clusters);
            let quota = self.quota(at, &self.domain_sizes(&self.legs[at]));
            if clusters > self.legs[at].stage.max_failures.of_or_zero(quota) {
                self.fail_stage(at, format!("{}{}", self.describe_failure(first), and_more(clusters)));
            }
        }
    }

    pub(super) fn fail_stage(&mut self, at: usize, cause: String) {
        let status = &mut self.status.stages[at];
        (status.state, status.ended_at) = (StageState::Failed, Some(self.now));
        let message = format!("in stage {}, {cause}", status.title());
        status.message = super::output::clip(cause, 300);
        self.end_run(Outcome::Failed, message);
        self.begin_rollback_by_policy(at);
    }
}

/// Quotes a name for a command that people will paste.
pub fn shell_word(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:".contains(c);
    if name.chars().all(is_plain) { name.to_owned() } else { format!("'{}'", name.replace('\'', r"'\''")) }
}
