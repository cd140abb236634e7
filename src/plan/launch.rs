//! Turns admitted flights into sync requests: each once, and only while nothing forbids it.

use std::collections::{HashMap, HashSet};

use crate::api::status::WaitReason;
use crate::model::ledger::{Flight, Purpose, Step};
use crate::model::proof::Contents;
use crate::model::{Effect, STALE_STATUS, SyncRequest, SyncStatus};

use super::Planner;
use super::judge::Verdict;
use super::outlook::Outlook;
use super::output::clock;
use super::windows::Closed;

/// Each costs the status two bytes that do not compress, until its operation is seen. A fleet of
/// more than ten times this may have a tenth of its apps unconfirmed, or its plans would multiply.
const MAX_UNCONFIRMED: usize = 1_000;

/// One cluster's apps in one leg.
#[derive(Default)]
struct Siblings {
    total: usize,
    active: usize,
}

impl Planner<'_> {
    pub(super) fn launch(&mut self) {
        let step = |i: usize| {
            let flight = self.members[i].entry.flight.filter(|flight| flight.purpose != Purpose::Earlier)?;
            matches!(flight.step, Step::Queued | Step::Admitted { .. }).then_some((i, flight))
        };
        let waiting: Vec<_> = (0..self.members.len()).filter_map(step).collect();
        if waiting.is_empty() {
            return;
        }
        let mut unconfirmed = waiting.iter().filter(|(_, flight)| flight.step != Step::Queued).count();
        let mut siblings = self.siblings(waiting.iter().map(|&(i, _)| self.members[i].site).collect());
        let others = self.other_flights();
        let failed = self.members.iter().filter(|member| member.failed_a_stage());
        let failed: HashSet<_> = failed.map(|member| (member.site, member.entry.stage)).collect();
        for (i, flight) in waiting {
            let member = &self.members[i];
            let sibling_failed =
                flight.purpose == Purpose::Release && failed.contains(&(member.site, member.entry.stage));
            if flight.step != Step::Queued {
                self.request_again(i, flight);
                continue;
            }
            let siblings = siblings.entry((member.site, member.entry.stage)).or_default();
            let others = others.get(&member.site).filter(|_| flight.purpose == Purpose::Release).map_or(0, |n| *n);
            let limit = self.stage_of(i).max_parallel.of(siblings.total + others);
            let has_turn =
                siblings.active + others < limit && unconfirmed < MAX_UNCONFIRMED.max(self.members.len() / 10);
            if sibling_failed || self.is_called_off(i, flight.purpose) {
                self.call_off(i);
            } else if self.members[i].has_carried(&self.operation_id(i)) {
                // A request that was given up for lost has landed after all.
                self.set_step(i, Step::Syncing);
                self.out.plan_again();
            } else if let Some(verdict) = self.hindrance(i, flight, has_turn) {
                self.conclude_flight(i, verdict);
            } else {
                self.start_sync(i, flight.purpose);
                siblings.active += 1;
                unconfirmed += 1;
            }
        }
    }

    fn siblings(&self, sites: HashSet<usize>) -> HashMap<(usize, Option<u16>), Siblings> {
        let mut all: HashMap<_, Siblings> = HashMap::new();
        for member in self.members.iter().filter(|member| member.entry.attempt > 0 && sites.contains(&member.site)) {
            let siblings = all.entry((member.site, member.entry.stage)).or_default();
            siblings.total += 1;
            siblings.active += usize::from(member.entry.flight.is_some_and(|flight| flight.step != Step::Queued));
        }
        all
    }

    /// For each site, the syncs left over from earlier runs, and those on the side. They count against `maxParallel` too.
    fn other_flights(&self) -> HashMap<usize, usize> {
        let mut counts = HashMap::new();
        for (i, member) in self.members.iter().enumerate() {
            let is_other = |flight: Flight| {
                flight.purpose != Purpose::Release || (flight.step == Step::Queued && self.own_running(i).is_some())
            };
            if member.entry.flight.is_some_and(is_other) {
                *counts.entry(member.site).or_default() += 1;
            }
        }
        counts
    }

    /// False of a flight that carries the release of a run which has failed or been superseded.
    pub(super) fn is_wanted(&self, purpose: Purpose) -> bool {
        match purpose {
            Purpose::Release => self.is_active(),
            Purpose::CatchUp => self.is_active() || self.has_succeeded(),
            _ => true,
        }
    }

    /// True if the sync is no longer wanted, or must not hold a slot while it waits.
    fn is_called_off(&self, i: usize, purpose: Purpose) -> bool {
        let member = &self.members[i];
        !self.is_wanted(purpose)
            || !member.is_in_play()
            || member.is_drained(self.stage_of(i))
            || self.destination(i, purpose).is_none_or(|target| !member.can_be_pinned_to(&target))
            || match purpose {
                Purpose::Rollback => !member.can_return(),
                Purpose::Repair => member.would_move(),
                _ => member.is_redirected(),
            }
    }

    fn call_off(&mut self, i: usize) {
        // A rollback is admitted again for as long as it has a flight.
        let flight = self.left_over(i).filter(|_| !self.members[i].entry.flies_for(Purpose::Rollback));
        self.members[i].entry.flight = flight;
        self.out.plan_again();
    }

    /// A rollback that a person asks for must wait neither for a resume nor for a check's Secret.
    pub(super) fn may_act(&self, purpose: Purpose) -> bool {
        let rollback = self.run().and_then(|run| run.rollback.as_ref());
        let is_asked_for = purpose == Purpose::Rollback && rollback.is_some_and(|rollback| rollback.requested);
        is_asked_for || !self.only_watches()
    }

    /// What keeps a queued sync from being admitted.
    fn hindrance(&mut self, i: usize, flight: Flight, has_turn: bool) -> Option<Verdict> {
        if !self.may_act(flight.purpose) {
            return Some(Verdict::Held);
        }
        if self.members[i].app.is_busy() {
            if flight.purpose == Purpose::Rollback || self.members[i].waits_at_a_step() {
                self.terminate(i);
            } else if let Some(blocked) = self.own_running(i).and_then(|earlier| earlier.blocked) {
                // The wait is named with the deadline from before the clock stops.
                if flight.held.is_none() {
                    self.out.plan_again();
                }
                return Some(self.wait_while_blocked(i, blocked));
            }
            self.wait_for_other_operation(i);
            return Some(Verdict::Going);
        }
        // A sync of this run may have returned it already, and a skip cut the wait for its health short.
        let (member, id) = (&self.members[i], self.operation_id(i));
        if flight.purpose == Purpose::Rollback && member.was_synced_in_run(&id, member.record.good.as_ref()) {
            self.members[i].entry.unsettled = false;
            self.set_step(i, Step::Settling);
            self.out.plan_again();
            return Some(Verdict::Going);
        }
        let member = &self.members[i];
        let went_silent = member.went_silent();
        if flight.purpose == Purpose::Rollback && (went_silent || member.problem().is_some()) {
            let why = Self::why_unknown(member);
            self.wait_in_flight(i, WaitReason::Comparison, || format!("returns as soon as it can be reached. {why}"));
            return Some(Verdict::Going);
        }
        if flight.purpose == Purpose::Rollback && self.requeue_overdue_rollback(i) {
            return Some(Verdict::Going);
        }
        if matches!(flight.purpose, Purpose::Release | Purpose::CatchUp) {
            // What it needed when it was admitted may have changed while it queued.
            match self.need(i) {
                Outlook::Sync => {}
                Outlook::Unjudged => {
                    self.refresh_if_due(i);
                    self.wait_in_flight(i, WaitReason::Refresh, || {
                        "waits for Argo CD to compare it with the release".to_owned()
                    });
                    return Some(Verdict::Going);
                }
                Outlook::Verify => {
                    self.set_step(i, Step::Settling);
                    self.out.plan_again();
                    return Some(Verdict::Going);
                }
                _ => {
                    self.call_off(i);
                    return Some(Verdict::Going);
                }
            }
        }
        // A person's wait is named before the window is asked, since nothing wakes the planner when that closes.
        if self.members[i].entry.proof.contents == Contents::Nothing
            && let Some(verdict) = self.hold_release_if_emptying(i, flight)
        {
            return Some(verdict);
        }
        if !has_turn || !self.window_is_open(i, flight.purpose, self.leg_of(i)) {
            return Some(Verdict::Held);
        }
        if let Some(verdict) = self.hold_release_if_emptying(i, flight) {
            return Some(verdict);
        }
        if self.members[i].app.is_in_a_dry_run() {
            self.terminate(i);
            self.wait_in_flight(i, WaitReason::Sync, || "waits for a dry run to end".to_owned());
            return Some(Verdict::Going);
        }
        (!self.claim_clone_sets(i, flight)).then_some(Verdict::Going)
    }

    fn hold_release_if_emptying(&mut self, i: usize, flight: Flight) -> Option<Verdict> {
        let carries_release = matches!(flight.purpose, Purpose::Release | Purpose::CatchUp);
        let verdict = carries_release.then(|| self.hold_if_emptying(i))??;
        // Its wait was named before the clock stopped, and a run that it holds up may have to give way.
        if matches!(verdict, Verdict::Held) && flight.held.is_none() {
            self.out.plan_again();
        }
        Some(verdict)
    }

    fn start_sync(&mut self, i: usize, purpose: Purpose) {
        let member = &mut self.members[i];
        let step = member.step_before_request();
        let Some(flight) = &mut member.entry.flight else {
            return;
        };
        flight.since += flight.held.take().map(|held| self.now - held).unwrap_or_default();
        flight.step = step;
        flight.began_synced = member.status == SyncStatus::Synced;
        flight.turned_synced = flight.began_synced;
        member.entry.unsettled |= purpose != Purpose::Repair;
        member.entry.proof.bystander = false;
        member.entry.proof.placed |= matches!(purpose, Purpose::Release | Purpose::CatchUp | Purpose::Join);
        self.out.store_first = true;
        self.request(i, purpose);
    }

    fn request(&mut self, i: usize, purpose: Purpose) {
        let Some(target) = self.destination(i, purpose) else {
            return;
        };
        let (app, id) = (self.members[i].app.clone(), self.operation_id(i));
        let (prune, retry) = (self.strategy.prune, self.strategy.retry.clone());
        self.out.effects.push(Effect::Sync(SyncRequest { app, id, purpose, target, prune, retry }));
        self.wait_in_flight(i, WaitReason::Sync, || "is syncing".to_owned());
        self.conclude_flight(i, Verdict::Going);
    }

    /// The admission is stored and no operation of ours has shown. The app's version guards the repeat.
    fn request_again(&mut self, i: usize, flight: Flight) {
        let member = &self.members[i];
        let (is_busy, is_unknown) =
            (member.app.is_busy() || member.app.is_in_a_dry_run(), member.status == SyncStatus::Unknown);
        let allowed = self.may_act(flight.purpose)
            && !self.is_called_off(i, flight.purpose)
            && (!is_unknown || flight.purpose == Purpose::Rollback)
            && self.window_is_open(i, flight.purpose, self.leg_of(i));
        if allowed {
            // The clock is not set back here: `since` must stay before any request that was sent.
            self.members[i].entry.flight = Some(Flight { held: None, ..flight });
            if is_busy {
                self.conclude_flight(i, Verdict::Going);
            } else {
                self.request(i, flight.purpose);
            }
            return;
        }
        // An earlier request may still land, so the slot is kept for a while.
        self.conclude_flight(i, Verdict::Held);
        if self.out.reached(flight.held.unwrap_or(self.now) + STALE_STATUS) {
            let member = &mut self.members[i];
            member.entry.unsettled &= member.failed_for_us();
            self.set_step(i, Step::Queued);
            self.out.plan_again();
        } else {
            self.wait_in_flight(i, WaitReason::Sync, || {
                "holds a slot until it is certain that no sync was requested".to_owned()
            });
        }
    }

    pub(super) fn window_is_open(&mut self, i: usize, purpose: Purpose, at: usize) -> bool {
        let obeys_stage = match purpose {
            Purpose::Release => !self.run().is_some_and(|run| run.expedited),
            Purpose::CatchUp => !(self.members[i].entry.newcomer && self.has_succeeded()),
            Purpose::Repair => true,
            Purpose::Join | Purpose::Rollback | Purpose::Earlier => false,
        };
        self.is_open(i, purpose, obeys_stage.then_some(at))
    }

    /// An operation requested in a closed project window would start by itself later, so those hold every one.
    /// A window's `manualSync` is a way round for people, so only a rollback and an expedited run take it.
    pub(super) fn project_window(&mut self, i: usize, purpose: Purpose) -> Option<Closed> {
        let is_expedited = purpose == Purpose::Release && self.run().is_some_and(|run| run.expedited);
        let (member, is_manual) = (&self.members[i], purpose == Purpose::Rollback || is_expedited);
        self.calendar.project_closed(self.snapshot.projects, member.app, member.cluster?, is_manual)
    }

    /// By its project's windows, and by those of this leg.
    pub(super) fn is_open(&mut self, i: usize, purpose: Purpose, leg: Option<usize>) -> bool {
        let Some(cluster) = self.members[i].cluster else {
            return false;
        };
        let by_stage = leg.and_then(|at| self.calendar.stage_closed(&self.legs[at].stage.windows, cluster));
        let Some(closed) = by_stage.or_else(|| self.project_window(i, purpose)) else {
            return true;
        };
        if let Some(until) = closed.until {
            self.out.reached(until);
        }
        if matches!(purpose, Purpose::Release | Purpose::Rollback) {
            self.out.wait(WaitReason::Window, Some(&cluster.name), closed.until, || {
                let opens = closed.until.map(|until| format!("; it opens at {}", clock(until))).unwrap_or_default();
                format!("cluster {} waits for a window: {}{opens}", cluster.name, closed.why)
            });
        }
        false
    }
}
