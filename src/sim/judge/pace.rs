//! Budget, Drained and Once.

use chrono::TimeDelta;

use super::allowance::Allowance;
use super::grounds::Ground;
use super::memory::Sync;
use super::parts::{Part, Place, UNSEEN};
use super::watch::cached;
use super::{Case, Ruling, ensure};
use crate::api::request::{Return, Verb};
use crate::api::status::Outcome;
use crate::model::OperationId;
use crate::sim::agenda::AppId;

/// A sync may be sent this long after the news that admitted it, if its first request meets a conflict.
const ADMITTED: TimeDelta = TimeDelta::seconds(3);

impl<'a> Case<'a> {
    pub(super) fn is_first_request(&self, app: AppId, id: &OperationId, ground: &Ground) -> Ruling {
        let (name, memory) = (self.name(app), self.of(app));
        // Each loss of the app or of what was stored of it may cost one more.
        let is_remembered = |sync: &Sync| !self.allow(Allowance::Forgotten, Some(sync.at) <= memory.forgotten_at);
        let repeated = memory.syncs.iter().any(|sync| sync.id == *id && is_remembered(sync));
        ensure!(!repeated, Once, "{name} is synced twice for run {} attempt {}", id.run, id.attempt);
        let allowed = match ground {
            Ground::Repair => return Ok(()),
            Ground::Rollback => self.this.rollbacks.len() + self.this.lost_targets,
            _ => 1,
        };
        let is_alike =
            |sync: &&Sync| sync.ground == *ground || (sync.ground.part().is_some() && ground.part().is_some());
        let earlier: Vec<_> = self.syncs(app).filter(is_alike).filter(|sync| is_remembered(sync)).collect();
        let Some(last) = earlier.last().filter(|_| earlier.len() >= allowed) else {
            return Ok(());
        };
        // A skip gives up the flight, and a sync back that could not reach its cluster is tried again.
        let was_skipped = memory.skipped_at.is_some_and(|at| at + UNSEEN >= last.at);
        let was_cut_off =
            *ground == Ground::Rollback && memory.history.was(last.at, self.now, |state| !state.reachable);
        let was_moved_again = *ground == Ground::Rollback && memory.meddled_at > Some(last.at);
        ensure!(
            self.allow(Allowance::SetAside, was_skipped)
                || self.allow(Allowance::Unreachable, was_cut_off)
                || self.allow(Allowance::Meddled, was_moved_again),
            Once,
            "{name} gets a second sync in run {}",
            id.run
        );
        Ok(())
    }

    pub(super) fn is_touchable(&self, app: AppId) -> Ruling {
        let Some(cached) = cached(self.world, app) else {
            return Ok(());
        };
        ensure!(!self.is_skipped(app), Drained, "{} is skipped", cached.name);
        let cluster = self.controller.cache.surroundings.clusters.find(&cached.destination);
        let drained = self.strategy.stages.iter().all(|stage| {
            let requeue = stage.requeue.as_ref().zip(cluster);
            requeue.is_some_and(|(requeue, (_, cluster))| requeue.selector.matches(&cluster.labels))
        });
        ensure!(!drained, Drained, "the cluster of {} is drained", cached.name);
        Ok(())
    }

    /// Its cluster has failed or is unavailable already, so a sync takes nothing away.
    pub(super) fn needs_cure(&self, app: AppId, ground: &Ground) -> bool {
        let is_down = |app: &AppId| {
            let history = &self.of(*app).history;
            self.of(*app).is_wiped
                || history
                    .was(self.now - ADMITTED, self.now, |it| it.version.is_some() && (!it.well || it.looks_unwell()))
        };
        // A release that has left another app of the cluster down is what a rollback cures.
        let is_its_own_doing = |sync: &Sync| !sync.is_cure && (*ground != Ground::Rollback || sync.ground == *ground);
        let is_in_flight = |app: &AppId| self.syncs(*app).next_back().is_some_and(is_its_own_doing);
        // A cluster is admitted whole, and its apps may then take turns.
        let is_same_flight = |sync: &Sync| !sync.settled || (sync.ground == *ground && *ground != Ground::Repair);
        let apps = &self.world.member_of(app).apps;
        let has_failed = self.run.rollback.is_some() && apps.iter().any(|app| self.may_have_failed(*app));
        has_failed
            || is_down(&app)
            || apps.iter().any(|app| !is_in_flight(app) && is_down(app))
            || apps
                .iter()
                .any(|app| self.syncs(*app).next_back().is_some_and(|sync| sync.is_cure && is_same_flight(sync)))
    }

    /// This very plan took more clusters, and this is the first sync that the cluster gets for it.
    pub(super) fn is_fresh_admission(&self, part: &Part<'_>, app: AppId) -> bool {
        let is_first = |place: &Place<'_>| place.apps.iter().all(|app| !self.was_synced_for(*app, part));
        self.this.admitted_at == Some(self.now) && part.place_of(app).is_some_and(is_first)
    }

    pub(super) fn is_within_budget(&self, parts: &[Part<'a>], app: AppId, ground: &Ground, part: &Part<'a>) -> Ruling {
        let Some(place) = part.place_of(app) else {
            return Ok(());
        };
        if !self.needs_cure(app, ground) {
            self.has_a_slot(parts, app, ground, part, place)?;
            if ground.part().is_some() && self.is_fresh_admission(part, app) {
                self.older().try_for_each(|older| older.has_room_for(app, ground))?;
            }
        }
        if ground.part().is_none() {
            return Ok(());
        }
        let name = self.name(app);
        let siblings = place.apps.iter().filter(|other| **other != app);
        let parallel = siblings.filter(|other| self.is_in_flight(**other, part, ground)).count();
        let slots = part.stage.max_parallel.of(place.apps.len());
        ensure!(parallel < slots, Budget, "{name} is synced beside {parallel} more apps of its cluster");
        let is_taken = |other: &&Place<'_>| {
            let counts = |app: &AppId| self.was_synced_for(*app, part) && self.excuse(*app).is_none();
            other.id != place.id && other.apps.iter().any(counts)
        };
        let taken = part.places.iter().filter(is_taken).count();
        // A cluster that failed before has its place, even if the quota has shrunk since.
        let has_failed = place.apps.iter().any(|app| self.of(*app).has_failed_before);
        ensure!(
            taken < self.most_quota(part) || self.allow(Allowance::FailedElsewhere, has_failed),
            Budget,
            "{name} is synced although {} has taken {taken} clusters",
            part.title
        );
        Ok(())
    }

    /// A newer run's sync takes a cluster out of each stage that this run is in, if that selects it.
    fn has_room_for(&self, app: AppId, ground: &Ground) -> Ruling {
        let parts = self.parts();
        let mut open = parts.iter().filter(|part| self.is_in(&part.title));
        open.try_for_each(|part| part.place_of(app).map_or(Ok(()), |it| self.has_a_slot(&parts, app, ground, part, it)))
    }

    fn has_a_slot(
        &self,
        parts: &[Part<'a>],
        app: AppId,
        ground: &Ground,
        part: &Part<'a>,
        place: &Place<'a>,
    ) -> Ruling {
        let (name, is_release) = (self.name(app), ground.part().is_some());
        let is_fresh = is_release && self.is_fresh_admission(part, app);
        // Outside a release, a cluster that several stages select counts in the one that it belongs to.
        let counts = |app: AppId| {
            let taker = self.of(app).syncs.last().and_then(|sync| self.other(sync.run)).unwrap_or(*self);
            is_release || taker.part_of(parts, app).is_some_and(|own| own.title == part.title)
        };
        let holds_a_slot = |app: &AppId| {
            let is_cure = self.of(*app).syncs.last().is_some_and(|sync| sync.is_cure);
            ((counts(*app) && !is_cure && self.is_in_flight(*app, part, ground))
                || (is_fresh && self.holds_a_slot_unwell(*app, part)))
                && !self.allow(Allowance::Reshaped, self.is_recent(self.of(*app).relabelled_at))
        };
        let others = part.places.iter().filter(|other| other.id != place.id && other.apps.iter().any(holds_a_slot));
        let others: Vec<_> = others.collect();
        let names: Vec<_> = others.iter().map(|other| &other.cluster.name).collect();
        let slots = part.stage.max_unavailable.of(part.quota());
        let asked = self.asked_of_all(Verb::Rollback).filter_map(|it| Return::parse(&it.argument)?.max_unavailable);
        let own = asked.chain(self.strategy.rollback_budget).filter(|_| *ground == Ground::Rollback);
        let slots = own.map(|budget| budget.of(self.most_quota(part).max(part.places.len()))).fold(slots, usize::max);
        // Without a sync in this run, any stage that selects it may be the one that took it.
        let is_own = |other: &&Part<'_>| {
            other.title == part.title
                || (!self.was_synced_for(app, part) && !is_release && other.place_of(app).is_some())
        };
        let widest = parts.iter().filter(is_own).map(|part| {
            let known = self.this.parts.get(&part.title).map_or(0, |known| known.most_slots);
            known.max(part.stage.max_unavailable.of(self.most_quota(part)))
        });
        let widest = widest.max().unwrap_or(slots);
        ensure!(
            others.len() < slots
                || self.allow(Allowance::WiderBudget, others.len() < widest)
                || self.allow(Allowance::Reshaped, self.is_recent(self.of(app).relabelled_at)),
            Budget,
            "{name} is synced while {names:?} fill the {slots} slots of {}",
            part.title
        );
        if let Some(per_domain) = part.stage.max_unavailable_per_domain.filter(|_| is_release) {
            let is_near = |other: &&Place<'_>| part.domain(other) == part.domain(place);
            let slots = per_domain.of(part.places.iter().filter(is_near).count());
            ensure!(
                others.into_iter().filter(is_near).count() < slots
                    || self.allow(Allowance::Reshaped, self.is_recent(self.of(app).relabelled_at)),
                Budget,
                "{name} is synced while {names:?} fill the slots of its domain"
            );
        }
        Ok(())
    }

    /// A sync in the open stage may fit a join or a repair as well, if the app was made again or has had that version.
    fn is_for_a_later_part(&self, app: AppId, sync: &Sync, than: &Part<'_>) -> bool {
        let is_open =
            |part: &Part<'_>| part.title != than.title && self.is_in(&part.title) && part.place_of(app).is_some();
        match &sync.ground {
            Ground::Join | Ground::Repair => {
                self.this.release_of(app) == Some(&sync.version) && self.parts().iter().any(is_open)
            }
            ground => ground.part().is_some_and(|title| title != than.title),
        }
    }

    /// From the request until the app is in good health, or has failed and its operation has ended.
    /// `ground` is that of the sync which asks for a slot beside it.
    fn is_in_flight(&self, app: AppId, part: &Part<'_>, ground: &Ground) -> bool {
        let (memory, object) = (self.of(app), &self.world.apps[app].object);
        let Some(sync) = memory.syncs.last().filter(|_| !self.world.apps[app].deleted) else {
            return false;
        };
        if let Some(other) = self.other(sync.run) {
            // An older run's later stage has a budget of its own, or a ramp would keep every newer run from its canary.
            let is_further_on = other.position < self.position && other.is_for_a_later_part(app, sync, part);
            // A rollback waits for no other run, nor an older run's join for a newer, so either may begin between a cluster's admission and its sync.
            let came_later = ground.part().is_some()
                && (sync.ground == Ground::Rollback || (sync.ground == Ground::Join && other.position < self.position))
                && self.this.admitted_at.is_some_and(|admitted| admitted < sync.at);
            let is_in_the_way = *ground != Ground::Rollback && !is_further_on && !came_later;
            return is_in_the_way && other.is_in_flight(app, part, ground);
        }
        let is_this_run = self.this.owns(self.position, sync.run);
        // The deadline counts from the admission, which may be well before the request.
        let is_overdue = self.now >= sync.at + part.stage.progress_deadline / 2;
        let has_gone_wrong = memory.sync_failed_at > Some(sync.at)
            || is_overdue
            || memory.history.was(sync.at, self.now, |state| state.degraded);
        let has_steps = self.world.apps[app].live.workloads.iter().any(|it| it.controlled().is_some());
        let has_stood = |since| has_gone_wrong || memory.history.was(since, self.now, |state| !state.looks_unwell());
        let gave_up = match &sync.ground {
            Ground::Stage(_) | Ground::CatchUp => {
                self.this.blames(app)
                    || (has_gone_wrong && self.this.blames_more)
                    // A failed run parks its clusters at their steps.
                    || self.run.outcome == Some(Outcome::Failed)
                    // So does a superseded one, once their pods have come to a stand.
                    || (self.run.outcome == Some(Outcome::Superseded) && has_steps && self.run.ended_at.is_some_and(has_stood))
            }
            _ => has_gone_wrong,
        };
        // A cluster whose old operation has not ended holds up no rollback, and nor does one that has failed on its way back.
        let has_failed = || self.world.member_of(app).apps.iter().any(|app| self.this.blames(*app));
        if *ground == Ground::Rollback && (sync.ground != Ground::Rollback || !is_this_run || gave_up || has_failed()) {
            return false;
        }
        let was_set_aside = memory.skipped_at.max(memory.drained_at).is_some_and(|at| at + UNSEEN >= sync.at);
        let is_ours = object.operation.as_ref().is_some_and(|operation| operation.id.as_ref() == Some(&sync.id));
        if is_ours && object.is_busy() {
            // echelon may not end the operation of a skipped or drained cluster, and stops waiting at the deadline.
            return !self.allow(Allowance::SetAside, was_set_aside && is_overdue);
        }
        (is_this_run && !sync.settled && !gave_up)
            && !self.allow(Allowance::Meddled, memory.meddled_at > Some(sync.at) || self.was_undone(app))
            && !self.allow(Allowance::SetAside, self.was_skipped(app))
            && !self.allow(Allowance::Forgotten, memory.forgotten_at > Some(sync.at) && self.memory.at_first_sight)
    }
}
