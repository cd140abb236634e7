//! Apps that come, go and come back between the beginnings of two runs.

use std::collections::HashSet;

use chrono::{DurationRound, TimeDelta};

use crate::api::status::{StageState, WaitReason};
use crate::model::ledger::{Back, Entry, Flight, Purpose, Standing, Step};
use crate::model::proof::Proof;
use crate::model::{Health, Record, SyncStatus, Time};

use super::Planner;
use super::fleet::Absentee;
use super::link::{Targets, uid_mark};
use super::member::Member;
use super::output::clock;
use super::release::quiet_at;

/// An ApplicationSet makes a deleted app again well within this time.
const RETURNS_WITHIN: TimeDelta = TimeDelta::minutes(1);
/// A deleted app's record is kept this long, unless a run succeeds without it or it has failed.
const REMEMBERED_FOR: TimeDelta = TimeDelta::days(1);
/// A new cluster's apps need not all be generated at once.
const NEW_FOR: TimeDelta = TimeDelta::minutes(5);

impl Planner<'_> {
    /// Brings the roster up to date with the apps that there are.
    pub(super) fn enrol(&mut self) {
        if self.status.run.is_none() {
            return;
        }
        let now = self.now.duration_round_up(TimeDelta::seconds(1)).unwrap_or(self.now);
        for absentee in &mut self.absent {
            let gone = &mut absentee.entry.proof.gone;
            *gone = gone.or(Some(now)).filter(|_| !absentee.is_terminating);
        }
        for i in 0..self.members.len() {
            self.members[i].entry.proof.gone = None;
            if self.members[i].is_a_namesake {
                self.adopt_namesake(i);
            }
            if self.members[i].entry.proof.remade && self.members[i].status != SyncStatus::Stale {
                self.take_stock_of_namesake(i);
            }
        }
        let arrivals = self.members.iter().filter(|member| !member.enrolled).map(Member::edited_at);
        // They may come with a template edit that has yet to reach the other apps.
        if quiet_at(arrivals).is_some_and(|quiet| self.out.reached(quiet)) {
            self.enrol_arrivals();
        }
        self.mark_missed_turns();
    }

    fn enrol_arrivals(&mut self) {
        let has_opened = !self.is_active() || self.status.stages.iter().any(|stage| stage.state != StageState::Pending);
        // They come from the template as it is now, which the stages that this run has passed never had.
        let is_ahead_of_the_run =
            self.is_active() && self.covered().any(|member| member.enrolled && member.is_edited());
        let (untried, mut targets) = (self.untried_arrivals(), Targets::default());
        for (i, member) in self.members.iter_mut().enumerate().filter(|(_, member)| !member.enrolled) {
            member.enrolled = true;
            member.target = targets.of(&member.record.sources, &self.release.pins);
            let is_untried = is_ahead_of_the_run || untried.contains(&i);
            member.record.to_mut().joined = Some(self.now).filter(|_| !is_untried);
            member.entry.proof.untried = is_untried;
            (member.entry.newcomer, member.entry.late) = (has_opened || is_untried, has_opened || is_untried);
            // One that was labelled out of the rollout and back in must not use an id twice.
            let own = member
                .last_own()
                .filter(|id| id.rollout == self.uid && Some(id.run) == self.status.run.as_ref().map(|run| run.number));
            member.entry.attempt = own.map_or(0, |id| id.attempt);
        }
        self.roster_changed = true;
    }

    /// The new apps that did not come with a new cluster, such as a new component or a renamed app.
    pub(super) fn untried_arrivals(&self) -> HashSet<usize> {
        let is_established = |record: &&Record| record.joined.is_none_or(|joined| joined + NEW_FOR <= self.now);
        let present = self.members.iter().filter(|member| member.enrolled).map(|member| &*member.record);
        let known = present.clone().chain(self.absent.iter().map(|absentee| &*absentee.record)).filter(is_established);
        let known: HashSet<_> = known.filter_map(|record| Some(record.placements?.fixed.cluster)).collect();
        // With none of the earlier apps left, nothing would show that the template was edited too.
        let is_replaced = present.clone().next().is_none();
        let arrivals = self.members.iter().enumerate().filter(|(_, member)| !member.enrolled);
        arrivals
            .filter(|(_, member)| {
                is_replaced || (member.cluster.is_some() && known.contains(&member.placement.cluster))
            })
            .map(|(i, _)| i)
            .collect()
    }

    /// An Application that was made again keeps the old one's record, but Argo CD's history went with the old one.
    fn adopt_namesake(&mut self, i: usize) {
        let (is_recorded, now) = (self.has_succeeded(), self.now);
        let member = &mut self.members[i];
        let entry = &member.entry;
        let deployed = match entry.standing {
            _ if entry.unsettled || entry.back != Back::No => None,
            Standing::Done if !is_recorded || entry.late => member.target.clone(),
            Standing::Pending | Standing::Failed(_) if entry.attempt > 0 => None,
            _ => member.record.deployed.clone(),
        };
        let record = member.record.to_mut();
        (record.uid, record.deployed, record.sync_mark) = (uid_mark(member.app), deployed, 0);
        let entry = &mut member.entry;
        entry.proof.remade = true;
        entry.proof.lost_sync |= entry.unsettled;
        // A sync that was under way is asked for again, under a new id.
        let is_cut_short = |flight: &Flight| matches!(flight.step, Step::Admitted { .. } | Step::Syncing);
        if let Some(flight) = entry.flight.filter(|flight| is_cut_short(flight) && flight.purpose != Purpose::Earlier) {
            entry.attempt = entry.attempt.saturating_add(1);
            entry.flight = Some(Flight { step: Step::Queued, since: now, held: None, ..flight });
        }
        self.roster_changed = true;
    }

    /// Argo CD has compared it, so it is known whether its resources went with the old Application.
    fn take_stock_of_namesake(&mut self, i: usize) {
        let current = self.current_leg().filter(|_| self.is_active());
        let member = &mut self.members[i];
        member.entry.proof.remade = false;
        self.roster_changed = true;
        if member.app.health != Health::Missing {
            // Someone may have synced it by hand, which only the lost history knew.
            if member.status == SyncStatus::Synced && member.newly_synced_to().is_none() {
                member.record.to_mut().deployed = member.reported().cloned();
            }
            return;
        }
        let placements = member.placements();
        let record = member.record.to_mut();
        (record.deployed, record.placements) = (None, Some(placements));
        let entry = &mut member.entry;
        if entry.back == Back::Returned {
            entry.back = Back::Due;
        }
        if entry.has_failed()
            || entry.back != Back::No
            || entry.flight.is_some_and(|flight| flight.step == Step::Queued)
        {
            return;
        }
        // It needs everything again: in its stage if that is under way, and otherwise as if it had just joined.
        let is_in_turn =
            current.is_some() && (member.leg().or(member.first) == current || member.record.failed_in.is_some());
        let Entry { stage, attempt, undone, late, newcomer, proof, .. } = std::mem::take(&mut member.entry);
        let proof = Proof { untried: proof.untried, ..Proof::default() };
        member.entry = match is_in_turn && !late {
            true => Entry { stage, attempt, undone, newcomer, proof, ..Entry::default() },
            false => Entry { undone, late: true, newcomer: true, proof, ..Entry::default() },
        };
    }

    /// True while an app that the leg took may be about to come back, so that no other cluster may take its place or its slot.
    pub(super) fn keeps_a_place(&mut self, at: usize) -> bool {
        let is_taken = |entry: &Entry| entry.stage.is_some_and(|leg| usize::from(leg) == at);
        self.awaits_a_remake(is_taken)
    }

    /// Like [`Self::awaits_a_return`], for the apps that vanished during this run from a cluster that stays.
    pub(super) fn awaits_a_remake(&mut self, matters: impl Fn(&Entry) -> bool) -> bool {
        let started = self.run().map(|run| run.started_at);
        let is_recent = |entry: &Entry| matters(entry) && entry.proof.gone.is_none_or(|gone| Some(gone) > started);
        let absent = self.absent.iter().filter(|absentee| is_recent(&absentee.entry));
        let homes: HashSet<_> = absent.map(|absentee| &absentee.record.cluster).collect();
        let may_return = !homes.is_empty() && self.snapshot.clusters.all().iter().any(|it| homes.contains(&it.name));
        may_return && self.awaits_a_return(is_recent)
    }

    /// True while an app that `matters` has only just been deleted, and may be about to come back.
    pub(super) fn awaits_a_return(&mut self, matters: impl Fn(&Entry) -> bool) -> bool {
        let absent = self.absent.iter().filter(|absentee| matters(&absentee.entry));
        if let Some(Absentee { record, .. }) = absent.clone().find(|absentee| absentee.is_terminating) {
            self.out.wait(WaitReason::TemplateEdits, Some(&record.cluster), None, || {
                format!(
                    "app {} is being deleted, and may then be made again; if that hangs, look at its finalizers",
                    record.app
                )
            });
            return true;
        }
        let Some((Absentee { record, .. }, until)) =
            absent.map(|it| (it, it.awaited_until(self.now))).max_by_key(|(_, until)| *until)
        else {
            return false;
        };
        let is_awaited = !self.out.reached(until);
        if is_awaited {
            self.out.wait(WaitReason::TemplateEdits, Some(&record.cluster), Some(until), || {
                format!("app {} was deleted; waiting until {} in case it is made again", record.app, clock(until))
            });
        }
        is_awaited
    }
}

impl Absentee<'_> {
    pub fn awaited_until(&self, now: Time) -> Time {
        self.entry.proof.gone.unwrap_or(now) + RETURNS_WITHIN
    }

    pub fn is_remembered(&self, now: Time) -> bool {
        let has_failed = self.entry.has_failed() || self.record.failed_in.is_some();
        has_failed || self.entry.proof.gone.is_none_or(|gone| now < gone + REMEMBERED_FOR)
    }
}
