//! Nothing passes a gate that has not opened for this run.

use chrono::TimeDelta;

use super::parts::Part;
use super::{Case, Ruling, ensure};
use crate::api::request::Verb;
use crate::api::spec::WindowKind;
use crate::api::window::{Moment, When};
use crate::model::Time;
use crate::model::ledger::Purpose;
use crate::sim::agenda::AppId;

impl Case<'_> {
    pub(super) fn has_open_gates(&self, app: AppId, purpose: Purpose) -> Ruling {
        let (name, now, hub) = (self.name(app), self.world.now(), &self.world.hub);
        let is_known = self.controller.cache.surroundings.projects == hub.projects;
        ensure!(
            !is_known || hub.sync_window_opens(now).is_none(),
            Gates,
            "{name} is synced in its project's deny window"
        );
        let on_request = self.memory.asked(Verb::Rollback, self.run.number).next().is_some();
        ensure!(
            !self.is_paused() || (purpose == Purpose::Rollback && on_request),
            Gates,
            "{name} is synced during a pause"
        );
        let parts = self.parts();
        // A new app that gets what has succeeded passes no gate.
        let joins = purpose == Purpose::Join || (purpose == Purpose::CatchUp && !self.world.apps[app].is_founder);
        let position = self.part_of(&parts, app).filter(|_| purpose != Purpose::Rollback && !joins);
        let Some(stage) = position.map(|position| parts[position].stage) else {
            return Ok(());
        };
        let mut approvals = self.memory.asked(Verb::Approve, self.run.number);
        // An edit that adds an approval cannot take back a cluster's admission.
        let needs_approval = stage.needs_approval && purpose == Purpose::Release && !self.memory.run.reshaped;
        ensure!(
            !needs_approval || approvals.any(|approved| approved == stage.name),
            Gates,
            "{name} is synced without an approval of {}",
            stage.name
        );
        let denied = stage.windows.iter().any(|window| match window.when {
            When::Between { from: Some(Moment::Exact(from)), until: Some(Moment::Exact(until)) } => {
                (from..until).contains(&now) == (window.kind == WindowKind::Deny)
            }
            _ => false,
        });
        ensure!(!denied || self.is_expedited(), Gates, "{name} is synced while a window of {} is closed", stage.name);
        Ok(())
    }

    pub(super) fn is_paused(&self) -> bool {
        let mut known = self.controller.reconcilers.iter().map(|reconciler| &reconciler.known.object);
        known.next().is_some_and(|rollout| {
            let mut annotations = rollout.metadata.annotations.iter();
            rollout.spec.paused == Some(true) || annotations.any(|all| all.contains_key(Verb::Pause.annotation()))
        })
    }

    fn is_expedited(&self) -> bool {
        let mut runs = self.run.number.saturating_sub(1)..=self.run.number;
        self.run.expedited && runs.any(|run| self.memory.asked(Verb::Expedite, run).next().is_some())
    }

    /// Each cluster that the stage synced has been well for the bake, and has passed each check since.
    pub(super) fn has_baked(&self, part: &Part<'_>) -> Ruling {
        let stage = part.stage;
        let bake = if self.is_expedited() { TimeDelta::zero() } else { stage.bake };
        for place in part.places.iter().filter(|place| !self.is_blamed(place)) {
            let cluster = &place.cluster.name;
            let Some(well_at) = place.apps.iter().filter_map(|app| self.baking_since(*app, part)).max() else {
                continue;
            };
            let baked = well_at + stage.min_healthy + bake;
            ensure!(baked <= self.world.now(), Gates, "{} has passed, and {cluster} has not baked", part.title);
            for check in &stage.checks {
                let passed = self.memory.run.passes.iter().any(|(at, call)| {
                    let context = &call.context;
                    let covers = call
                        .cluster
                        .as_ref()
                        .map_or_else(|| context.clusters.contains(cluster), |own| own.name == *cluster);
                    (call.check.name == check.name && *at >= baked && covers)
                        && (context.stage == stage.name && context.split.as_deref() == part.split)
                });
                ensure!(
                    passed,
                    Gates,
                    "{} has passed, and {cluster} has not passed {} since its bake",
                    part.title,
                    check.name
                );
            }
        }
        Ok(())
    }

    fn baking_since(&self, app: AppId, part: &Part<'_>) -> Option<Time> {
        let memory = &self.memory.apps[app];
        let knowable = !(self.was_cut_off(app) || self.was_meddled_with(app) || self.was_skipped(app));
        let changed = memory.applied_at > self.run.started_at;
        memory
            .run
            .well_at
            .filter(|_| knowable && changed && self.was_synced_for(app, part) && !self.memory.rosters_lost)
    }
}
