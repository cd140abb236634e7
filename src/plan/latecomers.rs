//! Syncs outside the stages: apps that join, clusters that catch up, and drift.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;

use crate::api::spec::Drift;
use crate::api::status::{Concern, StageState, StageStatus};
use crate::model::SyncStatus;
use crate::model::ledger::{Back, Deferral, Purpose, Standing, Step};

use super::Planner;
use super::member::{Member, is_at_ease};
use super::outlook::Outlook;

const FIRST_BACKOFF: TimeDelta = TimeDelta::seconds(30);
/// An app that stays Synced this long after a repair starts again from the first backoff.
const LONGEST_BACKOFF: TimeDelta = TimeDelta::minutes(30);

impl Planner<'_> {
    pub(super) fn mark_missed_turns(&mut self) {
        let active = self.is_active();
        for member in self.members.iter_mut().filter(|member| member.is_pending() && member.entry.flight.is_none()) {
            let turn_is_ahead =
                active && member.first.is_some_and(|first| self.status.stages[first].state == StageState::Pending);
            if turn_is_ahead {
                member.entry.late &= member.entry.newcomer || member.entry.proof.untried;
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
        let edited = self.members.iter().any(Member::calls_for_a_run);
        let may_join = !edited && !self.release.edited_since_good;
        let mut wanted: BTreeMap<usize, BTreeMap<usize, Purpose>> = BTreeMap::new();
        for i in 0..self.members.len() {
            let member = &self.members[i];
            let is_free = member.is_in_play() && member.entry.flight.is_none() && member.entry.back == Back::No;
            let Some(home) = member.home.filter(|_| is_free && !member.entry.has_failed()) else {
                continue;
            };
            let purpose = if member.entry.proof.untried {
                self.out.note(Concern::Joining, Some(member), || {
                    "it is a new app, so it waits for the next run".to_owned()
                });
                None
            } else if member.entry.late && member.is_pending() {
                self.latecomer_needs(i, home, edited, may_join)
            } else {
                self.repair_due(i)
            };
            let may_go = !self.only_watches() && self.status.next_run.is_none() && !self.members[i].drained_somewhere;
            if let Some(purpose) = purpose.filter(|_| may_go) {
                wanted.entry(home).or_default().insert(i, purpose);
            }
        }
        if wanted.is_empty() {
            return;
        }
        let (turns, fallen) = (self.turns_of_latecomers(&wanted), self.fallen_joiners());
        for (at, mut apps) in wanted {
            let tolerated = self.legs[at].stage.max_failures.of_or_zero(self.status.stages[at].quota as usize);
            let is_in_doubt = self.is_active() && self.heavy_debtor_before(at + 1).is_some();
            apps.retain(|&i, purpose| {
                let member = &self.members[i];
                let has_turn = turns.get(&member.site).is_none_or(|&first| at <= first);
                let is_stopped = member.entry.newcomer && fallen > tolerated;
                if is_stopped && *purpose != Purpose::Repair {
                    let name = self.name().to_owned();
                    self.out.note(Concern::Joining, Some(member), || {
                        format!("more than maxFailures clusters have joined and failed: it waits until they recover, or echelon retry {name}")
                    });
                }
                *purpose == Purpose::Repair || (has_turn && !is_stopped && !(is_in_doubt && *purpose == Purpose::CatchUp))
            });
            self.admit_within_budgets(at, &apps);
        }
    }

    /// For each site, the earliest leg with an app that has yet to catch up. Those of later legs wait for it.
    fn turns_of_latecomers(&self, wanted: &BTreeMap<usize, BTreeMap<usize, Purpose>>) -> BTreeMap<usize, usize> {
        let mut turns = BTreeMap::new();
        for (i, member) in
            self.members.iter().enumerate().filter(|(_, member)| member.entry.late && member.is_in_play())
        {
            let Some(home) = member.home else { continue };
            let has_nothing = member.is_pending() && member.entry.attempt == 0 && member.deployed().is_none();
            let is_wanted = wanted.get(&home).is_some_and(|apps| apps.contains_key(&i));
            if is_wanted || has_nothing || member.entry.flight.is_some() || member.is_a_fallen_latecomer() {
                turns.entry(member.site).and_modify(|first: &mut usize| *first = home.min(*first)).or_insert(home);
            }
        }
        turns
    }

    /// How many clusters have joined, failed, and not recovered.
    pub(super) fn fallen_joiners(&self) -> usize {
        let fallen = self.members.iter().filter(|member| member.entry.newcomer && member.is_a_fallen_latecomer());
        fallen.map(|member| member.site).collect::<BTreeSet<_>>().len()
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
            let is_a_cure = purpose == Purpose::Repair && self.is_down(i);
            if (fits || is_a_cure) && self.window_is_open(i, purpose, home) {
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
        let stage = &self.legs[home].stage.name;
        let was_tried = self.release.good_stages.iter().flatten().any(|name| name == stage);
        let is_tried = |status: &StageStatus| {
            status.name == *stage && matches!(status.state, StageState::Passed | StageState::Unchanged)
        };
        let has_ended = self.has_succeeded() || self.status.stages[home].state.is_cleared();
        // Its stage matched no cluster when the release went through, so nothing has passed its gates.
        if member.entry.newcomer && has_ended && !self.is_halted() && !self.status.stages.iter().any(is_tried) {
            self.members[i].entry.proof.untried = true;
            self.out.plan_again();
            return None;
        }
        let good = self.destination(i, Purpose::Join).filter(|_| may_join && was_tried);
        let lacks_good = member.entry.attempt == 0 && good.is_some() && member.deployed() != good.as_ref();
        let joins = (member.entry.newcomer && !self.has_succeeded()) || self.is_halted();
        if joins && lacks_good && is_comparable {
            return Some(Purpose::Join);
        }
        let stands = self.has_succeeded() && self.release.good_pins.is_some();
        let has_passed = stands || (self.is_active() && self.status.stages[home].state.is_cleared());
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
        let is_calm = repair.is_some_and(|repair| member.status_changed_at() >= repair.at + LONGEST_BACKOFF);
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

impl Member<'_> {
    fn is_a_fallen_latecomer(&self) -> bool {
        let has_recovered = is_at_ease(self.app) && self.sync_trouble().is_none() && self.deployed().is_some();
        self.entry.late && self.entry.has_failed() && !self.skipped && !has_recovered
    }
}
