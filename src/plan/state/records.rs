//! Changes to the roster between the beginnings of two runs: new apps, namesakes, and a roster that is lost.

use std::sync::Arc;

use super::{Lane, Shared};
use crate::api::status::StageState;
use crate::model::state::{AppEvent, Illegal, Progress, Role, WayBack};
use crate::model::{Health, OperationId, Pins, Placements, Roster, SyncStatus, Target, Written, has_finalizer};
use crate::plan::facts::Facts;
use crate::plan::facts::app::{GovernedApp, can_wait};
use crate::plan::facts::draft::Draft;
use crate::plan::facts::evidence::first_sight;
use crate::plan::facts::link::uid_mark;
use crate::plan::facts::position::AppIndex;

impl<'a> Lane<'a> {
    pub(super) fn enrol(&mut self, index: AppIndex, is_untried: bool) -> Result<(), Illegal> {
        let (facts, run) = (self.facts, &self.run);
        let has_opened = !run.is_under_way() || run.stages().iter().any(|stage| stage.state != StageState::Pending);
        let role = match () {
            () if is_untried => Role::Untried,
            () if has_opened => Role::Late,
            () => Role::InStages,
        };
        let app = &mut self.apps[index];
        (app.enrolled, app.target) = (true, Target::pinned(&app.record.sources, &self.release.pins));
        app.record.to_mut().joined = Some(facts.now).filter(|_| !is_untried);
        // One that was labelled out of the rollout and back in must not use an id twice.
        let own = app.last_own().filter(|id| id.rollout == facts.uid && id.run == run.number());
        self.this_plan.roster_changed = true;
        app.distrust_the_release();
        app.state.apply(AppEvent::Enrolled { role, attempt: own.map_or(0, |id| id.attempt) }, facts.now)
    }

    /// Argo CD's history went with the old Application, so only the run's own state says what it runs.
    pub(super) fn adopt_namesake(&mut self, facts: &Facts<'a>, index: AppIndex) -> Result<(), Illegal> {
        let is_recorded = self.run().stands();
        let app = &mut self.apps[index];
        let deployed = match app.state.progress {
            _ if app.state.known.unsettled || app.state.way_back != WayBack::No => None,
            // What it has from an earlier run is in its record.
            Progress::Done(_) if app.state.known.bystander && !app.state.known.vouches => app.record.deployed.clone(),
            Progress::Done(_) if !is_recorded || app.state.is_late() => app.target.clone(),
            _ if app.state.attempt > 0 && !app.state.is_through() => None,
            _ => app.record.deployed.clone(),
        };
        let record = app.record.to_mut();
        (record.uid, record.deployed, record.sync_mark) = (uid_mark(app.live), deployed, 0);
        (app.is_a_namesake, self.this_plan.roster_changed) = (false, true);
        self.this_plan.came_back.insert(index);
        app.state.apply(AppEvent::Remade, facts.now)
    }

    pub(super) fn recount_namesake(&mut self, facts: &Facts<'a>, index: AppIndex) -> Result<(), Illegal> {
        let current = self.current_leg();
        let app = &mut self.apps[index];
        let has_resources = app.live.health != Health::Missing;
        if !has_resources {
            let placements = app.placements();
            let record = app.record.to_mut();
            (record.deployed, record.placements) = (None, Some(placements));
        } else if app.status == SyncStatus::Synced && app.newly_synced_to().is_none() && !app.live.comparison.empties {
            // Someone may have synced it by hand, which only the lost history knew.
            app.record.to_mut().deployed = app.reported().cloned();
        }
        let in_turn = current.is_some() && (app.leg().or(app.first_leg) == current || app.record.failed_in.is_some());
        self.this_plan.roster_changed = true;
        app.state.apply(AppEvent::Recounted { has_resources, in_turn }, facts.now)
    }

    /// Starts again from what the apps show. The pins in the status are cut short, so they are not read.
    pub(super) fn forget_records(&mut self, shared: &Shared, pins: Pins) -> Result<(), Illegal> {
        let facts = self.facts;
        let (has_marks, run) = (has_finalizer(facts.snapshot.rollout), self.run().number());
        let (passed, owner) = (self.last_standing(shared).map(|(run, _)| run), self.release.owner.take());
        // Each rollout numbers its runs from 1, so the history speaks only for the one that wrote it.
        let has_passed =
            |id: &OperationId| Some(id.run) == passed && *id.rollout == *owner.as_deref().unwrap_or(&facts.uid);
        for app in &mut self.apps {
            app.record = Draft::new(first_sight(app.live, app.status, app.placement));
            (app.enrolled, app.is_a_namesake) = (true, false);
            app.target = Target::pinned(&app.record.sources, &pins);
            if app.healthy_release().is_some_and(has_passed) {
                app.fall_back_on_deployed();
            }
            // A claim comes just before a sync, and shows in the health only later, if at all.
            let may_be_claimed = app.live.workloads.iter().any(|it| it.kind.can_wait() && !it.kind.has_own_steps);
            let may_be_held = can_wait(app.live) && (app.live.health != Health::Healthy || app.live.is_busy());
            let marked = has_marks && (may_be_claimed || may_be_held);
            // Attempts count on from the last one that Argo CD shows, so that no id is used twice.
            let attempt = app.last_own().filter(|id| id.run == run).map_or(0, |id| id.attempt);
            app.state.apply(AppEvent::Rebuilt { marked, unsettled: app.is_left_half_way(), attempt }, facts.now)?;
            if app.live.health == Health::Progressing || app.running_for_us().is_some() {
                app.hold_a_slot(facts)?;
            }
        }
        self.release = Roster { pins, owner: Some(facts.uid.to_string()), ..Roster::default() };
        self.absent.clear();
        self.apps.iter_mut().for_each(GovernedApp::distrust_the_release);
        (self.this_plan.roster_changed, self.this_plan.lacks_roster, self.this_plan.was_rebuilt) = (true, false, true);
        Ok(())
    }

    pub(super) fn adopt_spec(&mut self, shared: &mut Shared) {
        let facts = self.facts;
        let (spec, policy) = (facts.snapshot.rollout.spec.clone(), facts.snapshot.policy.cloned());
        shared.spec_hash.clone_from(&facts.strategy.hash);
        (self.release.last_valid, self.this_plan.roster_changed) = (Some(Arc::new(Written { spec, policy })), true);
    }

    /// Format 1 knew neither where the apps point nor which stages had passed. Both are taken from today's fleet.
    pub(super) fn adopt_roster(&mut self, shared: &Shared) -> Result<(), Illegal> {
        let facts = self.facts;
        if self.release.owner.is_none() && self.run().stands() {
            self.settle_release(shared, self.apps.iter().any(|app| app.state.is_done()))?;
        }
        for app in self.apps.iter_mut().filter(|app| app.record.placements.is_none()) {
            app.record.to_mut().placements = Some(Placements::all(app.placement));
        }
        let tried = facts.legs.iter().filter(|leg| leg.apps().any(|index| self.apps[index].record.proved));
        self.release.good_stages.get_or_insert_with(|| tried.map(|leg| leg.stage.name.clone()).collect());
        (self.release.owner, self.this_plan.roster_changed) = (Some(facts.uid.to_string()), true);
        Ok(())
    }
}
