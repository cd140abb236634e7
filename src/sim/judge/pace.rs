//! Budget, Drained and Once.

use chrono::TimeDelta;

use super::memory::AppMemory;
use super::parts::{Part, Place, UNSEEN};
use super::{Case, Ruling, ensure};
use crate::api::selector::Labels;
use crate::api::status::Outcome;
use crate::model::ledger::{Back, Purpose};
use crate::model::{OperationId, SKIP_LABEL};
use crate::sim::agenda::AppId;

/// A sync may be sent this long after the news that admitted it, if its first request meets a conflict.
const ADMITTED: TimeDelta = TimeDelta::seconds(3);

impl Case<'_> {
    pub(super) fn is_first_request(&self, app: AppId, id: &OperationId, purpose: Purpose) -> Ruling {
        let name = self.name(app);
        // A rebuilt roster begins its count of attempts again.
        if self.memory.rosters_lost {
            return Ok(());
        }
        let repeated = self.memory.operations.contains(&(app, id.clone()));
        ensure!(!repeated, Once, "{name} is synced twice for run {} attempt {}", id.run, id.attempt);
        let syncs = self.memory.apps[app].run.syncs.iter();
        let earlier = syncs.filter(|(earlier, _)| *earlier == purpose).count();
        let allowed = match purpose {
            Purpose::Repair => usize::MAX,
            // One that could not reach its cluster is tried again.
            Purpose::Rollback if self.was_cut_off(app) => usize::MAX,
            Purpose::Rollback => self.memory.run.rollbacks.len(),
            _ => 1,
        };
        // A skip gives up the flight, so a new attempt follows if that sync did not do its work.
        ensure!(
            earlier < allowed || self.was_skipped(app),
            Once,
            "{name} gets a second {purpose:?} sync in run {}",
            id.run
        );
        Ok(())
    }

    pub(super) fn is_untouchable(&self, app: AppId) -> Ruling {
        let cache = &self.controller.cache;
        let Some(cached) = cache.apps.get(self.name(app)) else {
            return Ok(());
        };
        let cluster = cache.surroundings.clusters.find(&cached.destination);
        let labels = cluster.map(|(_, cluster)| &cluster.labels);
        let skips = |labels: &Labels| labels.contains_key(SKIP_LABEL);
        ensure!(!skips(&cached.labels) && !labels.is_some_and(skips), Drained, "{} is skipped", cached.name);
        let drained = self.strategy.stages.iter().all(|stage| {
            let requeue = stage.requeue.as_ref().zip(labels);
            requeue.is_some_and(|(requeue, labels)| requeue.selector.matches(labels))
        });
        ensure!(!drained, Drained, "the cluster of {} is drained", cached.name);
        Ok(())
    }

    /// A change of the spec or of a stage's clusters moves the budget under clusters that are in
    /// flight already, so such a run is not held to it. Failed clusters roll back at once.
    pub(super) fn is_within_budget(&self, app: AppId, purpose: Purpose) -> Ruling {
        let parts = self.parts();
        let part = self.part_of(&parts, app).map(|position| &parts[position]);
        let Some((part, place)) = part.and_then(|part| Some((part, part.place_of(app)?))) else {
            return Ok(());
        };
        let goes_at_once = |place: &Place<'_>| purpose == Purpose::Rollback && self.has_failed(place);
        // Returning an app that is unavailable already takes nothing away.
        let is_down = self.world.apps[app].live.workload.as_ref().is_some_and(|workload| !workload.is_well());
        let was_down = self.memory.apps[app].recovered_at.is_some_and(|at| self.world.now() <= at + ADMITTED);
        let is_free = goes_at_once(place) || (purpose == Purpose::Rollback && (is_down || was_down));
        if self.memory.run.reshaped || self.memory.rosters_lost || is_free {
            return Ok(());
        }
        let name = self.name(app);
        let is_other = |other: &&Place<'_>| other.cluster.name != place.cluster.name && !goes_at_once(other);
        // Outside a release, a cluster that several stages select counts in the one that it belongs to.
        let counts = |app: AppId| {
            purpose == Purpose::Release || self.part_of(&parts, app).is_some_and(|own| parts[own].title == part.title)
        };
        let flying =
            |other: &&Place<'_>| other.apps.iter().any(|app| counts(*app) && self.is_in_flight(*app, part, purpose));
        let others: Vec<_> = part.places.iter().filter(is_other).filter(flying).collect();
        let names: Vec<_> = others.iter().map(|other| &other.cluster.name).collect();
        let slots = part.stage.max_unavailable.of(part.quota());
        ensure!(
            others.len() < slots,
            Budget,
            "{name} is synced while {names:?} fill the {slots} slots of {}",
            part.title
        );
        if purpose != Purpose::Release {
            return Ok(());
        }
        if let Some(per_domain) = part.stage.max_unavailable_per_domain {
            let is_near = |other: &&Place<'_>| part.domain(other) == part.domain(place);
            let slots = per_domain.of(part.places.iter().filter(is_near).count());
            let near = others.iter().copied().filter(is_near).count();
            ensure!(near < slots, Budget, "{name} is synced while {names:?} fill the slots of its domain");
        }
        let siblings = place.apps.iter().filter(|other| **other != app);
        let parallel = siblings.filter(|other| self.is_in_flight(**other, part, purpose)).count();
        let slots = part.stage.max_parallel.of(place.apps.len());
        ensure!(parallel < slots, Budget, "{name} is synced beside {parallel} more apps of its cluster");
        let taken = |other: &&Place<'_>| {
            other.apps.iter().any(|app| self.was_synced_for(*app, part) && !self.was_skipped(*app))
        };
        let taken = part.places.iter().filter(is_other).filter(taken).count();
        // A cluster that failed here has its place, even if the quota has shrunk since.
        let fits =
            taken < part.quota() || place.apps.iter().any(|app| self.memory.apps[*app].failed_in.contains(&part.title));
        ensure!(fits, Budget, "{name} is synced although {} has taken {taken} clusters", part.title);
        Ok(())
    }

    pub(super) fn was_synced_for(&self, app: AppId, part: &Part<'_>) -> bool {
        let mut syncs = self.memory.apps[app].run.syncs.iter();
        syncs.any(|(purpose, title)| *purpose == Purpose::Release && *title == part.title)
    }

    fn has_failed(&self, place: &Place<'_>) -> bool {
        let all = &self.world.member_of(place.apps[0]).apps;
        all.iter().filter_map(|app| self.entry(*app)).any(|entry| entry.has_failed())
    }

    /// From the request until the app is in good health, or has failed and its operation has ended.
    fn is_in_flight(&self, app: AppId, part: &Part<'_>, purpose: Purpose) -> bool {
        let run = &self.memory.apps[app].run;
        let last = run.syncs.last();
        let entry = self.entry(app);
        let gave_up = entry.is_none_or(|entry| match purpose {
            Purpose::Rollback => matches!(entry.back, Back::Failed(_)),
            _ => {
                entry.has_failed()
                    || entry.undone
                    || entry.flight.is_none() && last.is_some_and(|(purpose, _)| *purpose != Purpose::Release)
                    // A failed run parks its clusters at their steps.
                    || entry.flight.is_none() && self.run.outcome == Some(Outcome::Failed)
            }
        });
        // A cluster whose old operation has not ended holds up no rollback.
        if purpose == Purpose::Rollback
            && last.is_none_or(|(last, title)| *last != purpose || *title != part.title || gave_up)
        {
            return false;
        }
        let object = &self.world.apps[app].object;
        let ours = object.operation.as_ref().is_some_and(|operation| operation.id.is_some());
        let settling =
            run.unwell && !gave_up && !self.was_cut_off(app) && !self.was_meddled_with(app) && !self.was_skipped(app);
        // echelon may not end the operation of a skipped or drained cluster, and stops waiting at the deadline.
        let AppMemory { skipped_at, drained_at, synced_at, .. } = self.memory.apps[app];
        let was_set_aside = skipped_at.max(drained_at).is_some_and(|at| at + UNSEEN >= synced_at);
        let is_let_go = was_set_aside && entry.is_some_and(|entry| entry.flight.is_none());
        (ours && object.is_busy() && !is_let_go) || settling
    }
}
