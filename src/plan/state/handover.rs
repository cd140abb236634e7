//! What one run hands on to the next: where each app stands, and which of that is good.

use super::{Happening, Lane, Run, RunEvent, Shared};
use crate::api::spec::OnNewRelease;
use crate::api::status::{self, NextRun, Outcome, Pin, StageState, Trigger, good_runs};
use crate::model::state::{AppEvent, Contents, Flight, FlightPhase, Illegal, Purpose, Role, Watch};
use crate::model::{Health, PinKey, Pins, Placements, SyncStatus, Target, Time};
use crate::plan::facts::Facts;
use crate::plan::facts::app::{GovernedApp, looks_healthy};
use crate::plan::facts::evidence::{Aftermath, newest_at, were_synced_alike};
use crate::plan::facts::fleet::Absentee;
use crate::plan::facts::layout::Leg;
use crate::plan::facts::link::Targets;
use crate::plan::facts::position::AppIndex;
use crate::plan::text::clip;

const PINS_SHOWN: usize = 8;

impl<'a> Lane<'a> {
    /// Makes this the lane of the next run. The caller has put the last run in the history, or in a lane of its own.
    pub(super) fn begin_run(
        &mut self,
        shared: &mut Shared,
        number: u32,
        pins: Pins,
        follows: Option<u32>,
        untried: &[AppIndex],
    ) -> Result<(), Illegal> {
        let facts = self.facts;
        if !self.run().has_started() {
            self.inherit(facts)?;
        }
        let is_edited = |app: &GovernedApp<'_>| app.enrolled && (app.is_edited() || app.calls_for_a_run());
        let is_edited = !untried.is_empty() || self.apps.iter().any(is_edited);
        let next = shared.next_run.take().unwrap_or_default();
        let (hotfix, good) = (!next.pins.is_empty(), self.release.good_pins.clone().unwrap_or_default());
        let named = next.pins.iter().map(|pin| (PinKey::of(pin), pin.revision.clone()));
        self.release.bypassed = hotfix.then(|| pins.clone());
        let pins = if hotfix { good.clone().into_iter().chain(named).collect() } else { pins };
        self.carry_apps_over(facts, &pins, untried)?;
        self.absent.iter_mut().try_for_each(|absentee| absentee.close_its_run(&self.run, facts.now))?;
        self.apps.iter_mut().for_each(GovernedApp::distrust_the_release);

        let shown = |(key, revision): (&PinKey, &String)| Pin {
            repository: clip(key.repository.clone(), 200),
            chart: clip(key.chart.clone(), 100),
            target_revision: clip(key.target_revision.clone(), 100),
            tag_prefix: clip(key.tag_prefix.clone(), 100),
            dry: !key.kind.is_synced(),
            revision: clip(revision.clone(), 100),
            from: good.get(key).filter(|from| *from != revision).map(|from| clip(from.clone(), 100)),
        };
        let run = status::Run {
            number,
            pins: pins.iter().take(PINS_SHOWN).map(shown).collect(),
            trigger: Some(self.trigger(shared, &next, &pins, is_edited)),
            started_at: facts.now,
            expedited: next.expedited,
            first_stage: next.first_stage,
            hotfix,
            restarts: if self.was_restarted() && !next.expedited { self.run.restarts().saturating_add(1) } else { 0 },
            follows,
            follows_uid: follows.and(facts.snapshot.peers.upstreams.first()).map(|upstream| upstream.uid.clone()),
            newest_at: facts.snapshot.peers.has_dependents.then(|| newest_at(self.apps.iter(), &pins)).flatten(),
            ..status::Run::default()
        };
        let first_pin = run.pins.first().map(|pin| pin.revision.clone()).unwrap_or_default();
        self.this_plan.happenings.push(Happening::RunStarted { run: number, first_pin, pins: pins.len() });
        self.run = Run::restore(Some(run), facts.legs.iter().map(Leg::fresh_status).collect());
        shared.undos.clear();
        self.release.pins = pins;
        self.release.edited_since_good |= is_edited;
        self.adopt_spec(shared);
        self.release.policy = facts.snapshot.policy.cloned();
        self.release.owner = Some(facts.uid.to_string());
        (self.this_plan.roster_changed, self.this_plan.has_stage_failed, self.this_plan.was_rebuilt) =
            (true, false, false);
        // The last run kept places and split values that the labels no longer give.
        let is_left_over = |leg: &Leg<'_>| leg.split.is_some() && leg.groups.is_empty();
        shared.has_stale_facts |= self.apps.iter().any(|app| app.relabelled) || facts.legs.iter().any(is_left_over);
        Ok(())
    }

    /// A newer release has sent it back to the first stage before it reached the last.
    fn was_restarted(&self) -> bool {
        self.facts.strategy.on_new_release == OnNewRelease::Restart
            && self.run.outcome() == Some(Outcome::Superseded)
            && !self.run.has_reached_its_last_stage()
    }

    /// Before the first run, an earlier rollout may have governed these apps.
    fn inherit(&mut self, facts: &Facts<'a>) -> Result<(), Illegal> {
        // A fleet that was last synced alike has no release half-way, so it may return there.
        let is_uniform = were_synced_alike(self.covered());
        for app in &mut self.apps {
            if is_uniform && app.is_covered() && app.healthy_release().is_some() {
                app.fall_back_on_deployed();
            }
            if app.running_for_us().is_some()
                || (app.aftermath() == Aftermath::OurSync && app.live.health == Health::Progressing)
            {
                app.hold_a_slot(facts)?;
            }
        }
        Ok(())
    }

    fn carry_apps_over(&mut self, facts: &Facts<'a>, pins: &Pins, untried: &[AppIndex]) -> Result<(), Illegal> {
        let closing = self.closing();
        let (mut targets, is_hotfix) = (Targets::default(), self.release.bypassed.is_some());
        let has_edits = closing.good_pins.is_none() || self.apps.iter().any(GovernedApp::calls_for_a_run);
        for app in &mut self.apps {
            let is_untried = app.state.role == Role::Untried || untried.binary_search(&app.index).is_ok();
            let keeps_its_cluster = app.cluster.is_none() && !app.is_redirected();
            app.close_its_run(facts, &closing)?;
            let placements = Placements { fixed: app.placement, ..app.placements() };
            let record = app.record.to_mut();
            if app.live.problem.is_none() {
                // A hotfix leaves out the edits of the template too.
                let good = record.good.as_ref().filter(|_| is_hotfix);
                record.sources = good.map_or(&app.live.sources, |good| &good.sources).clone();
                record.placements = record.placements.filter(|_| keeps_its_cluster).or(Some(placements));
            }
            // A run that leaves a new app out has not tried it.
            let is_left_out = if is_hotfix {
                app.record.good.is_none() && (is_untried || has_edits)
            } else {
                is_untried && !app.is_covered()
            };
            let role = if is_left_out { Role::Untried } else { Role::InStages };
            app.state.apply(AppEvent::RoleChanged(role), facts.now)?;
            (app.target, app.enrolled) = (targets.of(&app.record.sources, pins), true);
        }
        Ok(())
    }

    pub(super) fn closing(&self) -> Closing {
        Closing {
            has_failed: self.run.outcome() == Some(Outcome::Failed),
            began: self.run.started_at(),
            // The good pins with sources that no run has passed are no good target.
            good_pins: self.release.good_pins.clone().filter(|_| !self.release.edited_since_good),
        }
    }

    fn trigger(&self, shared: &Shared, next: &NextRun, pins: &Pins, is_edited: bool) -> Trigger {
        let is_asked_for = next.requested && shared.requests.iter().any(|answer| answer.at == next.since);
        match pins.iter().find(|(key, revision)| self.release.pins.get(key).is_some_and(|old| old != *revision)) {
            _ if is_asked_for => Trigger::Request,
            _ if !self.run().has_started() => Trigger::FirstSight,
            _ if is_edited => Trigger::TemplateEdit,
            Some((key, _)) if key.chart.is_empty() => Trigger::Commit,
            Some(_) => Trigger::Chart,
            None => Trigger::Repeat,
        }
    }

    /// Says of a run that has succeeded whose release the fleet now runs, so that a rollback can find one that differs.
    pub(super) fn settle_release(&mut self, shared: &Shared, is_new: bool) -> Result<(), Illegal> {
        let same_as = good_runs(&shared.history).next().filter(|_| !is_new).map(status::Run::release);
        self.run.apply(RunEvent::SameAs(same_as), self.facts.now)
    }

    /// Where each app stands now is where a later rollback returns it to.
    pub(super) fn record_success(&mut self, facts: &Facts<'a>) -> Result<(), Illegal> {
        for app in self.apps.iter_mut().filter(|app| app.enrolled) {
            // A repair that lands later brings the target that was deployed, which must still read as good then.
            let stays = app.newly_synced_to().is_none() && !app.state.flies_for(Purpose::Repair);
            let is_void = app.compared_contents().unwrap_or(app.state.known.contents) == Contents::Nothing;
            let found = app.target.clone().filter(|_| app.state.known.vouches && stays && !is_void);
            // Someone has synced it past the release since the run looked at it.
            let is_elsewhere = app
                .newly_synced_to()
                .is_some_and(|to| ![&app.target, &app.record.deployed].iter().any(|it| it.as_ref() == Some(to)));
            app.update_record(None);
            let takes_everyone =
                app.last_leg.is_some_and(|leg| facts.legs[leg].takes_everyone()) && !self.run.leaves_out(app);
            let event = match app.state.watch() {
                Some(&watch) => Some(AppEvent::Watched(Watch { debt: None, done_at: None, ..watch })),
                None if !app.state.is_pending() => None,
                None if app.state.known.vouches && app.state.flight.is_none() => Some(AppEvent::FoundUnchanged),
                // It was labelled into a stage that had passed already.
                None => (takes_everyone && !app.state.is_late()).then_some(AppEvent::RoleChanged(Role::Late)),
            };
            [AppEvent::Settled].into_iter().chain(event).try_for_each(|event| app.state.apply(event, facts.now))?;
            // What the run left out has proved nothing, and is good only for want of anything better.
            let is_fallback = app.state.is_pending()
                && app.state.is_kept()
                && looks_healthy(app.live)
                && !app.state.has_unfinished_workloads()
                && !app.record.proved
                && app.healthy_release().is_none();
            let (is_carried, placements) = (app.state.is_through() && !is_elsewhere, app.placements());
            let record = app.record.to_mut();
            record.operation_mark = Some(app.live.operation_mark());
            record.deployed = found.or(record.deployed.take());
            record.missed = if is_carried { 0 } else { record.missed.saturating_add(1) };
            if is_carried || is_fallback {
                record.proved |= is_carried && record.deployed.is_some();
                record.good = record.deployed.clone().or(record.good.take());
                record.placements = Some(Placements { good: placements.deployed, ..placements });
                record.failed_in = None;
            }
        }
        self.absent.retain(|it| it.state.in_cluster.marked || facts.now < it.awaited_until(facts.now));
        let tried = self
            .run()
            .stages()
            .iter()
            .filter(|stage| matches!(stage.state, StageState::Passed | StageState::Unchanged));
        let mut tried: Vec<_> = tried.map(|stage| stage.name.clone()).collect();
        tried.dedup();
        (self.release.good_pins, self.release.good_stages) = (Some(self.release.pins.clone()), Some(tried));
        (self.release.edited_since_good, self.this_plan.roster_changed) = (false, true);
        Ok(())
    }
}

/// What an app needs to know of the run that it leaves.
pub(super) struct Closing {
    has_failed: bool,
    began: Option<Time>,
    good_pins: Option<Pins>,
}

impl Absentee<'_> {
    /// What it was synced to in the run is not in its record, and its history may be gone when it returns.
    pub(super) fn close_its_run(&mut self, run: &Run, now: Time) -> Result<(), Illegal> {
        let stage = self.leg().and_then(|leg| run.stages().get(leg));
        let (record, state) = (self.record.to_mut(), &mut self.state);
        if run.outcome() == Some(Outcome::Failed) && state.failed_a_stage() {
            record.failed_in = Some(stage.map(|stage| stage.name.clone()).unwrap_or_default());
        }
        record.deployed.take_if(|_| state.attempt > 0 || state.is_done());
        let role = if state.role == Role::Untried { Role::Untried } else { Role::InStages };
        state.apply(
            AppEvent::RunBegan { left_over: None, unsettled: false, is_synced: false, is_absent: true, role },
            now,
        )
    }
}

impl GovernedApp<'_> {
    /// Writes into its record what the run has done to it, and leaves in its state only what outlasts the run.
    pub(super) fn close_its_run(&mut self, facts: &Facts<'_>, closing: &Closing) -> Result<(), Illegal> {
        let has_failed = closing.has_failed && self.state.failed_a_stage();
        let failed_in = has_failed.then(|| facts.leg_of(self).stage.name.clone());
        let left_over = self.left_over(facts.now);
        // If the request never lands, the app still runs what it ran. The flight that is left over finds out.
        let unsettled = self.awaits_its_request() && !self.failed_for_us();
        if unsettled {
            self.state.apply(AppEvent::Settled, facts.now)?;
        }
        self.update_record(closing.good_pins.as_ref());
        let was_synced = self.state.known.was_synced || self.has_been_synced_since(closing.began);
        let never_synced = self.enrolled && !was_synced && (self.state.is_done() || self.record.never_synced);
        let has_passed = self.state.is_done() && self.state.attempt > 0;
        let record = self.record.to_mut();
        record.failed_in = failed_in.or(record.failed_in.take().filter(|_| !has_passed));
        record.never_synced = never_synced;
        // An undo writes past Argo CD's history, and may even have brought the release.
        record.deployed.take_if(|_| self.state.in_cluster.undone);
        // No later plan need see it Synced: the next may be the one that finds it drifted.
        let (is_synced, role) = (self.status == SyncStatus::Synced, self.state.role);
        self.state.apply(AppEvent::RunBegan { left_over, unsettled, is_synced, is_absent: false, role }, facts.now)
    }

    /// Writes into its record what has happened since. One that has caught up with `good_pins` is good there.
    fn update_record(&mut self, good_pins: Option<&Pins>) {
        let (deployed, mut placements) = (self.deployed().cloned(), self.placements());
        let caught_up = good_pins.and_then(|pins| Target::pinned(&self.record.sources, pins));
        let is_well = !self.state.has_failed() && looks_healthy(self.live) && !self.state.in_cluster.part_way;
        let record = self.record.to_mut();
        if caught_up.is_some() && caught_up == deployed && is_well {
            (record.good, record.proved, record.missed, placements.good) = (caught_up, true, 0, placements.deployed);
        }
        (record.deployed, record.placements, record.sync_mark) = (deployed, Some(placements), self.sync_mark);
    }

    /// An app that was merely found on the run's release cannot be rolled back to it.
    pub(super) fn distrust_the_release(&mut self) {
        if !self.record.proved && self.record.good.is_some() && self.record.good == self.target && !self.would_move() {
            self.record.to_mut().good = None;
        }
    }

    pub(super) fn fall_back_on_deployed(&mut self) {
        let record = self.record.to_mut();
        record.good.clone_from(&record.deployed);
    }

    /// For a sync that nothing stored accounts for.
    pub(super) fn hold_a_slot(&mut self, facts: &Facts<'_>) -> Result<(), Illegal> {
        let flight = Flight::new(Purpose::Earlier, FlightPhase::Syncing, self.live.health, facts.now);
        self.state.apply(AppEvent::Admitted { flight, is_bystander: false }, facts.now)
    }
}
