//! Syncs outside the stages: apps that join, clusters that catch up, and drift.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use crate::api::spec::Drift;
use crate::api::status::{Concern, StageState};
use crate::model::SyncStatus;
use crate::model::ledger::{Back, Deferral, Purpose, Standing, Step};

use super::Planner;
use super::link::Targets;
use super::outlook::Outlook;
use super::release::quiet_at;

const FIRST_BACKOFF: TimeDelta = TimeDelta::seconds(30);
/// An app that stays Synced this long after a repair starts again from the first backoff.
const LONGEST_BACKOFF: TimeDelta = TimeDelta::minutes(30);

impl Planner<'_> {
    /// Writes new apps into the roster, and marks those that have missed their turn.
    pub(super) fn enrol(&mut self) {
        if self.status.run.is_none() {
            return;
        }
        let has_opened = !self.is_active() || self.status.stages.iter().any(|stage| stage.state != StageState::Pending);
        let arrivals =
            self.members.iter().filter(|member| !member.enrolled).map(|member| member.app.seen.sources_since);
        // They may come with a template edit that has yet to reach the other apps.
        if quiet_at(arrivals).is_some_and(|quiet| self.out.reached(quiet)) {
            let mut targets = Targets::default();
            for member in self.members.iter_mut().filter(|member| !member.enrolled) {
                member.enrolled = true;
                member.target = targets.of(&member.record.sources, &self.release.pins);
                (member.entry.newcomer, member.entry.late) = (has_opened, has_opened);
            }
            self.roster_changed = true;
        }
        self.mark_missed_turns();
    }

    fn mark_missed_turns(&mut self) {
        let active = self.is_active();
        for member in self.members.iter_mut().filter(|member| member.is_pending() && member.entry.flight.is_none()) {
            let turn_is_ahead =
                active && member.first.is_some_and(|first| self.status.stages[first].state == StageState::Pending);
            if turn_is_ahead {
                member.entry.late &= member.entry.newcomer;
            } else if member.skipped || member.home.is_none() {
                member.entry.late = member.enrolled;
            }
        }
    }

    pub(super) fn admit_latecomers(&mut self) {
        if self.status.run.is_none() {
            return;
        }
        // A stage may have opened in this very plan.
        self.mark_missed_turns();
        let edited =
            self.members.iter().any(|member| member.enrolled && member.home.is_some() && member.sources_changed());
        let may_join = !edited && !self.release.edited_since_good;
        let mut wanted: BTreeMap<usize, BTreeMap<usize, Purpose>> = BTreeMap::new();
        for i in 0..self.members.len() {
            let member = &self.members[i];
            let is_free = member.is_in_play() && member.entry.flight.is_none() && member.entry.back == Back::No;
            let Some(home) = member.home.filter(|_| is_free && !member.entry.has_failed()) else {
                continue;
            };
            let purpose = if member.entry.late && member.is_pending() {
                self.latecomer_needs(i, home, edited, may_join)
            } else {
                self.repair_due(i)
            };
            let may_go = !self.only_watches() && self.status.next_run.is_none() && !self.members[i].drained_somewhere;
            if let Some(purpose) = purpose.filter(|_| may_go) {
                wanted.entry(home).or_default().insert(i, purpose);
            }
        }
        for (at, apps) in wanted {
            self.admit_within_budgets(at, &apps);
        }
    }

    /// Each needs a slot in its last stage and in the one under way. A repair also needs one in the stage that took it.
    fn admit_within_budgets(&mut self, home: usize, apps: &BTreeMap<usize, Purpose>) {
        let (legs, current) = (self.legs, self.current_leg().filter(|_| self.is_active()));
        let mut slots = BTreeMap::new();
        for (site, &i) in legs[home].groups.iter().flat_map(|group| group.apps.iter().map(|i| (group.site, i))) {
            let Some(&purpose) = apps.get(&i) else {
                continue;
            };
            let took_it = (purpose == Purpose::Repair).then(|| self.leg_of(i));
            let places = [Some(home), current, took_it].into_iter().flatten();
            let places = places.filter_map(|at| Some((at, legs[at].group_at(site)?)));
            let fits = places.clone().all(|(at, group)| {
                slots.entry(at).or_insert_with(|| self.slots(at, &self.domain_sizes(&legs[at]))).has_room_for(group)
            });
            if fits && self.window_is_open(i, purpose, home) {
                for (&at, slots) in &mut slots {
                    legs[at].group_at(site).into_iter().for_each(|group| slots.fill(group));
                }
                self.admit_on_the_side(i, purpose);
            }
        }
    }

    fn admit_on_the_side(&mut self, i: usize, purpose: Purpose) {
        self.admit(i, purpose, Step::Queued);
        let entry = &mut self.members[i].entry;
        if purpose == Purpose::Repair {
            let attempts = entry.repair.map_or(1, |repair| repair.attempts.saturating_add(1));
            entry.repair = Some(Deferral { attempts, at: self.now });
        } else {
            entry.stage = None;
        }
    }

    fn latecomer_needs(&mut self, i: usize, home: usize, edited: bool, may_join: bool) -> Option<Purpose> {
        let member = &self.members[i];
        let is_comparable = member.status == SyncStatus::OutOfSync && member.problem().is_none();
        let good = self.destination(i, Purpose::Join).filter(|_| may_join);
        let lacks_good = member.entry.attempt == 0 && good.is_some() && member.deployed() != good.as_ref();
        let joins = (member.entry.newcomer && !self.has_succeeded()) || self.is_halted();
        if joins && lacks_good && is_comparable {
            return Some(Purpose::Join);
        }
        let has_passed = self.has_succeeded() || (self.is_active() && self.status.stages[home].state.is_cleared());
        if !has_passed || edited || member.target.is_none() {
            if member.entry.newcomer && member.entry.attempt == 0 && is_comparable {
                let cure = if self.is_active() {
                    String::new()
                } else {
                    format!("; echelon retry {} starts one", self.name())
                };
                self.out.note(Concern::Joining, Some(member), || {
                    format!("it is new, and no successful run has pins for today's sources: it waits for a run to pass its stage{cure}")
                });
            }
            return None;
        }
        match self.need(i) {
            Outlook::Unchanged => self.members[i].entry.standing = Standing::Unchanged,
            Outlook::Unjudged if !self.only_watches() && !self.members[i].drained_somewhere => self.refresh_if_due(i),
            // Its stage had nothing to sync, so nobody was asked.
            Outlook::Sync if !self.is_approved(home) && !self.members[i].entry.newcomer => self.wait_for_approval(home),
            Outlook::Sync | Outlook::Verify => return Some(Purpose::CatchUp),
            _ => {}
        }
        None
    }

    fn repair_due(&mut self, i: usize) -> Option<Purpose> {
        let member = &self.members[i];
        if self.strategy.drift != Drift::Repair {
            return None;
        }
        let repair = member.entry.repair;
        let is_calm = repair.is_some_and(|repair| member.app.seen.status_since >= repair.at + LONGEST_BACKOFF);
        // Syncing what an unfinished run left behind would give that release another go, in the next run too.
        let is_left_over = self.is_halted() || (member.is_pending() && !self.has_succeeded());
        let is_safe = member.deployed().is_some() && !(is_left_over && member.is_unproven());
        if !member.has_drifted() || !is_safe || member.app.is_busy() || member.problem().is_some() {
            return None;
        }
        if is_calm {
            self.members[i].entry.repair = None;
            return Some(Purpose::Repair);
        }
        let backoff =
            |repair: Deferral| (FIRST_BACKOFF * (1 << repair.attempts.saturating_sub(1).min(6))).min(LONGEST_BACKOFF);
        repair.is_none_or(|repair| self.out.reached(repair.at + backoff(repair))).then_some(Purpose::Repair)
    }
}
