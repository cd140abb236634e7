//! Order, and Stops.

use std::collections::BTreeMap;

use super::parts::{Part, Place};
use super::{Case, Ruling, ensure};
use crate::api::request::Verb;
use crate::api::spec::{AfterRollback, OnExhausted};
use crate::api::status::{Outcome, Phase, Run};
use crate::model::ledger::Purpose;
use crate::model::{OperationPhase, Target};
use crate::sim::agenda::AppId;
use crate::sim::git::Manifest;

#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    /// It got the release and ran it in good health.
    Proves,
    /// The release does not change it.
    Unchanged,
    /// It is out of the quota, or people have made its part unknowable.
    Excused,
    Lacking,
}

impl Case<'_> {
    pub(super) fn is_in_order(&self, app: AppId, target: &Target) -> Ruling {
        let (name, memory) = (self.name(app), &self.memory.apps[app]);
        let pinned = match &memory.run.release {
            Some((release, _)) => release == target,
            None => target.pins().all(|(key, pin)| self.memory.run.pins.get(key) == Some(pin)),
        };
        ensure!(pinned || self.memory.rosters_lost, Order, "{name} is synced to other than the run's release");
        let parts = self.parts();
        let position = self.part_of(&parts, app);
        let selected = position.is_some_and(|position| parts[position].place_of(app).is_some());
        ensure!(
            selected || self.memory.run.reshaped || self.was_meddled_with(app),
            Order,
            "{name} is not in its stage"
        );
        let earlier = &parts[..position.unwrap_or(0)];
        earlier.iter().try_for_each(|part| self.has_vouched(part))?;
        self.has_cleared(earlier)
    }

    pub(super) fn pins_its_values(&self, app: AppId, target: &Target) -> Ruling {
        let (name, cache) = (self.name(app), &self.controller.cache);
        let is_single = cache.apps.get(name).is_some_and(|cached| !cached.sources.is_multiple());
        ensure!(
            !(is_single && target.sources.has_ref()),
            Order,
            "{name} is synced to sources whose values Argo CD would not pin"
        );
        Ok(())
    }

    /// Each of these parts has met its quota, and its bake and its checks.
    pub(super) fn has_cleared(&self, parts: &[Part<'_>]) -> Ruling {
        parts.iter().try_for_each(|part| {
            self.has_met_quota(part)?;
            self.has_no_culprit(part)?;
            self.has_baked(part)
        })
    }

    fn has_met_quota(&self, part: &Part<'_>) -> Ruling {
        let mut domains = BTreeMap::new();
        let (mut proving, mut excused) = (0, 0);
        for place in &part.places {
            let evidence = self.evidence(part, place);
            proving += usize::from(evidence == Evidence::Proves);
            excused += usize::from(evidence == Evidence::Excused);
            let (size, changed) = domains.entry(part.domain(place)).or_insert((0, 0));
            *size += 1;
            *changed += usize::from(evidence != Evidence::Unchanged);
        }
        let cap = |size| part.stage.max_clusters_per_domain.map_or(size, |cap| cap.of(size));
        let available: usize = domains.values().map(|(size, changed)| cap(*size).min(*changed)).sum();
        let (mut needed, mut tolerated) = (part.quota().min(available), part.tolerated());
        if self.memory.run.reshaped {
            // The quota is fixed when the stage opens, and a cluster that it has taken keeps its place.
            let stored = self.memory.status.stages.iter().find(|stage| stage.title() == part.title);
            needed = needed.min(stored.map_or(needed, |stage| stage.quota as usize));
            tolerated =
                tolerated.max(stored.map_or(0, |stage| part.stage.max_failures.of_or_zero(stage.quota as usize)));
            excused += self.departed_from(part);
        }
        ensure!(
            proving + excused + tolerated >= needed,
            Order,
            "{} needs {needed} clusters: {proving} have run the release well, {excused} are excused",
            part.title
        );
        Ok(())
    }

    /// How many clusters the part took that have since been relabelled out of it, or deleted.
    fn departed_from(&self, part: &Part<'_>) -> usize {
        let has_left = |app: &AppId| {
            let is_held = self.memory.stage_of(self.name(*app)).is_some_and(|title| title == part.title);
            let is_deleted = self.world.apps[*app].deleted && self.memory.apps[*app].run.well_at.is_some();
            part.place_of(*app).is_none() && (is_deleted || (is_held && self.was_meddled_with(*app)))
        };
        self.world.members.iter().filter(|member| member.apps.iter().any(has_left)).count()
    }

    /// An app that is Synced at a later commit is left alone, but then another must have had the release.
    fn has_vouched(&self, part: &Part<'_>) -> Ruling {
        let vouches =
            |app: &AppId| self.memory.apps[*app].run.matched || self.app_evidence(part, *app) == Evidence::Excused;
        let vouched = part.places.iter().flat_map(|place| &place.apps).any(vouches);
        let vouched = vouched || self.departed_from(part) > 0;
        ensure!(vouched || part.tolerated() > 0, Order, "no app of {} has had the release", part.title);
        Ok(())
    }

    fn evidence(&self, part: &Part<'_>, place: &Place<'_>) -> Evidence {
        let each: Vec<_> = place.apps.iter().map(|app| self.app_evidence(part, *app)).collect();
        [Evidence::Excused, Evidence::Lacking, Evidence::Proves]
            .into_iter()
            .find(|evidence| each.contains(evidence))
            .unwrap_or(Evidence::Unchanged)
    }

    fn app_evidence(&self, part: &Part<'_>, app: AppId) -> Evidence {
        let memory = &self.memory.apps[app];
        let run = &memory.run;
        let taken_back_from = self.memory.reinstated.map_or(u32::MAX, |run| run + 1);
        let last_success = self.memory.successes.range(..self.run.number.min(taken_back_from)).next_back();
        let synced = run.syncs.iter().any(|(purpose, _)| *purpose == Purpose::Release);
        let received = synced
            || self.memory.rosters_lost
            || memory.meddled_at.is_some()
            || memory.was_tolerated
            || memory.applied_at.max(memory.synced_at)
                > last_success.map(|(_, success)| success.at).unwrap_or_default();
        let skips = part.stage.requeue.as_ref().is_some_and(|requeue| requeue.on_exhausted == OnExhausted::Skip);
        let joined_late = memory.meddled_at.is_some() && self.entry(app).is_none_or(|entry| entry.late);
        // Its failure counts against the stage that synced it, and no other.
        let failed_elsewhere =
            self.entry(app).is_some_and(|entry| entry.has_failed()) && !self.was_synced_for(app, part);
        if received && run.well_at.is_some() && !failed_elsewhere {
            Evidence::Proves
        } else if self.was_skipped(app)
            || (skips && self.was_drained(app))
            || self.was_meddled_with(app)
            || joined_late
            || failed_elsewhere
            || (run.matched && self.was_cut_off(app))
            || (self.was_lagging(app) && self.entry(app).is_some_and(|entry| entry.vouches))
        {
            Evidence::Excused
        } else if !synced && (run.matched || run.matched_head) {
            Evidence::Unchanged
        } else {
            Evidence::Lacking
        }
    }

    /// A cluster that failed an earlier run has had no sync since, and the release would leave it as it is.
    fn has_no_culprit(&self, part: &Part<'_>) -> Ruling {
        let unfixed = |app: &&AppId| {
            let memory = &self.memory.apps[**app];
            let release = memory.run.release.as_ref().map(|(_, release)| *release);
            let culprit = memory.culprit.as_ref();
            culprit.is_some_and(|(title, version)| *title == part.title && Some(*version) == release)
                && !(self.was_skipped(**app) || self.was_drained(**app) || self.was_meddled_with(**app))
        };
        let places = part.places.iter();
        let culprits: Vec<_> = places.filter_map(|place| place.apps.iter().find(unfixed)).collect();
        ensure!(
            culprits.len() <= part.tolerated() || self.memory.rosters_lost,
            Stops,
            "the release has passed {}, where it failed {} before",
            part.title,
            self.name(*culprits[0])
        );
        Ok(())
    }

    pub(super) fn has_not_stopped(&self, app: AppId, purpose: Purpose) -> Ruling {
        let name = self.name(app);
        let ended = match self.run.outcome {
            Some(Outcome::Succeeded) => purpose == Purpose::Release,
            outcome => outcome.is_some(),
        };
        ensure!(!ended && self.run.rollback.is_none(), Stops, "{name} is synced for a run that has ended");
        if purpose == Purpose::CatchUp {
            return Ok(());
        }
        ensure!(self.memory.status.phase != Phase::Healthy, NeverSilent, "{name} is synced while the phase is Healthy");
        for part in self.parts() {
            let failed = |place: &&Place<'_>| place.apps.iter().any(|app| self.shows_failed_sync(*app, &part));
            let failures = part.places.iter().filter(failed).count();
            ensure!(
                failures <= part.tolerated() || self.memory.run.reshaped,
                Stops,
                "{name} is synced although {failures} clusters of {} have failed",
                part.title
            );
        }
        Ok(())
    }

    fn shows_failed_sync(&self, app: AppId, part: &Part<'_>) -> bool {
        let cached = self.controller.cache.apps.get(self.name(app));
        let operation = cached.and_then(|cached| cached.operation.as_ref());
        let syncs = self.memory.apps[app].run.syncs.last();
        syncs.is_some_and(|(purpose, title)| *purpose == Purpose::Release && *title == part.title)
            && !self.was_skipped(app)
            && operation.is_some_and(|operation| {
                operation.phase == OperationPhase::Failed
                    && operation.id.as_ref().is_some_and(|id| id.run == self.run.number)
            })
    }

    /// After an abort, and after a rollback under `Hold`, only a person starts a run.
    pub(super) fn may_follow(&self, before: &Run) -> Ruling {
        let accepted = |verb: Verb| before.actions.iter().any(|action| action.accepted && action.verb == verb.name());
        let rolled_back = before.rollback.as_ref().is_some_and(|rollback| rollback.total > 0);
        let held = (accepted(Verb::Abort) && before.outcome == Some(Outcome::Failed))
            || (rolled_back && self.strategy.after_rollback == AfterRollback::Hold);
        let mut asked =
            [Verb::Retry, Verb::Expedite].into_iter().flat_map(|verb| self.memory.asked(verb, before.number));
        ensure!(!held || asked.next().is_some(), Stops, "run {} was held, and nobody asked for another", before.number);
        Ok(())
    }

    /// A join gets what last succeeded, and a repair what the app has had already.
    pub(super) fn brings_nothing_new(&self, app: AppId, target: &Target, purpose: Purpose) -> Ruling {
        let name = self.name(app);
        let known = match purpose {
            Purpose::Join => self
                .memory
                .standing_success()
                .is_some_and(|success| target.pins().all(|(key, pin)| success.pins.get(key) == Some(pin))),
            _ => {
                let (memory, manifest) = (&self.memory.apps[app], self.world.git.render(name, target));
                // Drift includes a sync by hand that applied and then failed, and a difference that a late watch hid from the run.
                let had = manifest == Manifest::default() || memory.versions.contains(&manifest);
                self.world.apps[app].live.manifest() == Some(manifest)
                    || (had && (memory.meddled_at.is_some() || self.was_lagging(app)))
            }
        };
        ensure!(known || self.memory.rosters_lost, Order, "a {purpose:?} brings {name} a version that has not passed");
        Ok(())
    }
}
