//! Stored state that is missing, damaged or older than the fleet. echelon then bakes again or stops.

use std::borrow::Cow;

use crate::api::status::{NextRun, Outcome};
use crate::model::ledger::{Entry, Purpose, Standing, Step};
use crate::model::{EventKind, Health, OperationId, Pins, Placements, Roster, Target, has_finalizer};

use super::evidence::{Aftermath, first_sight, were_synced_alike};
use super::member::{Member, has_steps};
use super::{Planner, last_standing};

impl Planner<'_> {
    pub(super) fn recover(&mut self, has_roster: bool) {
        if self.status.run.is_none() {
            return;
        }
        let former_owner = self.release.owner.clone().filter(|owner| **owner != *self.uid);
        if let Some(latest) = self.run_ahead_of_the_state(has_roster, former_owner.as_deref()) {
            self.catch_up_with_the_fleet(latest);
        } else if !has_roster {
            self.rebuild_roster();
        } else if former_owner.is_some() {
            // Whatever befell the run after the backup was taken, such as an abort, has left no trace.
            self.roster_changed = true;
            self.run_again(format!("run {} was restored from a backup", self.run_number()));
        }
        self.complete_format_1();
    }

    /// The latest run that has left an operation of which the stored state knows nothing.
    fn run_ahead_of_the_state(&self, has_roster: bool, former_owner: Option<&str>) -> Option<u32> {
        let run = self.run_number();
        let ahead = |member: &Member<'_>| {
            let id = member.last_own().filter(|id| id.rollout == self.uid || Some(&*id.rollout) == former_owner)?;
            let is_counted = has_roster && member.enrolled;
            (id.run > run || (id.run == run && is_counted && id.attempt > member.entry.attempt)).then_some(id.run)
        };
        self.members.iter().filter_map(ahead).max()
    }

    /// What the stored run passed may have failed since. A new run, numbered past every operation, takes its place.
    fn catch_up_with_the_fleet(&mut self, latest: u32) {
        let cause = format!("the stored state, of run {}, is older than the apps' operations", self.run_number());
        self.out.event(EventKind::RosterRebuilt, format!("{cause}, so the roster is rebuilt from the apps"));
        let is_held = self.is_halted() || self.members.iter().any(Member::shows_a_rollback);
        self.end_run(Outcome::Superseded, cause.clone());
        self.forget_records();
        self.status.next_run = None;
        self.begin_numbered_run(latest.saturating_add(1), self.release.pins.clone(), None);
        if is_held {
            self.hold(format!("{cause}, and a release had failed or was rolled back"));
        } else {
            self.run_again(cause);
        }
    }

    /// Without its roster a run cannot tell who has had what.
    fn rebuild_roster(&mut self) {
        let (was_good, is_halted) = (self.has_succeeded(), self.is_halted());
        self.status.run.iter_mut().for_each(|run| run.held |= is_halted);
        self.forget_records();
        let cause = format!("the roster of run {} was lost, and is rebuilt from the apps", self.run_number());
        self.out.event(EventKind::RosterRebuilt, cause.clone());
        if was_good && self.pins_at_rest().is_some() {
            self.covered_mut().for_each(|member| member.entry.standing = Standing::Unchanged);
            self.record_success();
        } else {
            self.distrust_the_release();
            self.rebuild_rollback();
            if was_good {
                self.status.next_run.get_or_insert(NextRun { since: self.now, ..NextRun::default() });
            }
            self.run_again(cause.clone());
        }
        self.status.run.iter_mut().filter(|run| run.message.is_empty()).for_each(|run| run.message.clone_from(&cause));
    }

    /// Ends a run that is under way. The next passes every gate anew.
    fn run_again(&mut self, cause: String) {
        if self.is_active() {
            self.supersede(format!("{cause}, so the release bakes again"));
            self.status.next_run.iter_mut().for_each(|next| next.requested = true);
        }
    }

    /// Ends the run, so that only a person starts the next.
    pub(super) fn hold(&mut self, cause: String) {
        self.end_run(Outcome::Failed, cause);
        self.status.run.iter_mut().for_each(|run| run.held = true);
    }

    /// Starts again from what the apps show. The pins in the status are cut short, so they are not read.
    fn forget_records(&mut self) {
        let former_owner = self.release.owner.take();
        self.release = Roster { pins: self.reported_pins(), owner: Some(self.uid.to_string()), ..Roster::default() };
        self.absent.clear();
        self.roster_changed = true;
        let (has_marks, run) = (has_finalizer(self.snapshot.rollout), self.run_number());
        let passed = last_standing(&self.status).map(|run| run.number);
        for i in 0..self.members.len() {
            let member = &mut self.members[i];
            member.record = Cow::Owned(first_sight(member.app, member.status, member.placement));
            (member.enrolled, member.is_a_namesake) = (true, false);
            member.target = Target::pinned(&member.record.sources, &self.release.pins);
            let has_passed = |id: &OperationId| {
                Some(id.run) == passed && (id.rollout == self.uid || Some(&*id.rollout) == former_owner.as_deref())
            };
            if member.healthy_release().is_some_and(has_passed) {
                member.fall_back_on_deployed();
            }
            // A claim comes just before a sync, and shows in the health only later.
            let is_held = member.app.health != Health::Healthy || member.app.is_busy();
            member.entry = Entry {
                marked: member.entry.marked || (has_marks && has_steps(member.app) && is_held),
                unsettled: member.is_left_half_way(),
                // Attempts count on from the last one that Argo CD shows, so that no id is used twice.
                attempt: member.last_own().filter(|id| id.run == run).map_or(0, |id| id.attempt),
                ..Entry::default()
            };
            if member.app.health == Health::Progressing || self.own_running(i).is_some() {
                self.admit(i, Purpose::Earlier, Step::Syncing);
            }
        }
    }

    /// Before the first run: what an earlier rollout of these apps has set moving still holds a slot.
    pub(super) fn inherit_syncs(&mut self) {
        for i in 0..self.members.len() {
            let member = &self.members[i];
            let is_moving = member.aftermath() == Aftermath::OurSync && member.app.health == Health::Progressing;
            if is_moving || self.own_running(i).is_some() {
                self.admit(i, Purpose::Earlier, Step::Syncing);
            }
        }
    }

    /// Before the first run: a fleet that was last synced alike has no release half-way, so it may return there.
    pub(super) fn fall_back_on_a_uniform_fleet(&mut self) {
        if were_synced_alike(self.covered()) {
            self.covered_mut()
                .filter(|member| member.healthy_release().is_some())
                .for_each(Member::fall_back_on_deployed);
        }
    }

    /// An app that was merely found on the run's release cannot be rolled back to it.
    pub(super) fn distrust_the_release(&mut self) {
        for member in self.members.iter_mut().filter(|member| !member.record.proved) {
            if member.record.good.is_some() && member.record.good == member.target && !member.would_move() {
                member.record.to_mut().good = None;
            }
        }
    }

    /// The pins at which the whole fleet is Synced and Healthy, if it is.
    pub(super) fn pins_at_rest(&self) -> Option<Pins> {
        if self.covered().next().is_none() || !self.covered().all(Member::is_at_rest) {
            return None;
        }
        // An app that reports an older commit may yet turn out to be changed by the newer one.
        let pins = self.reported_pins();
        let agrees = |member: &Member<'_>| member.reported() == Target::pinned(&member.app.sources, &pins).as_ref();
        self.covered().all(agrees).then_some(pins)
    }

    /// Format 1 knew neither where the apps point nor which stages had passed. Both are taken from today's fleet.
    fn complete_format_1(&mut self) {
        if self.release.owner.is_some() {
            return;
        }
        for member in &mut self.members {
            let placement = member.placement;
            member.record.to_mut().placements.get_or_insert(Placements::all(placement));
        }
        let legs = self
            .legs
            .iter()
            .filter(|leg| leg.groups.iter().flat_map(|group| &group.apps).any(|&i| self.members[i].record.proved));
        self.release.good_stages.get_or_insert_with(|| legs.map(|leg| leg.stage.name.clone()).collect());
        self.roster_changed = true;
    }
}

impl Member<'_> {
    fn fall_back_on_deployed(&mut self) {
        let record = self.record.to_mut();
        record.good.clone_from(&record.deployed);
    }
}
