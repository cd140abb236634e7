//! One run that has stages, with its view of every app.

use std::collections::BTreeSet;

use typed_index_collections::TiVec;

use super::{Event, Happening, Run, RunEvent, Shared, StageEvent};
use crate::api::status::{Outcome, StageStatus, good_runs};
use crate::model::state::{AppEvent, Illegal, Purpose, WayBack, WorkloadRecord};
use crate::model::{Roster, Time};
use crate::plan::facts::Facts;
use crate::plan::facts::app::GovernedApp;
use crate::plan::facts::fleet::{Absentee, Fleet};
use crate::plan::facts::position::{AppIndex, LegIndex};

#[derive(Clone)]
pub struct Lane<'a> {
    pub facts: &'a Facts<'a>,
    pub apps: TiVec<AppIndex, GovernedApp<'a>>,
    pub absent: Vec<Absentee<'a>>,
    pub(super) run: Run,
    /// The roster's pins and policy. Its records are with the apps.
    pub release: Roster,
    pub this_plan: ThisPlan,
}

/// What is known only within one plan.
#[derive(Clone, Default)]
pub struct ThisPlan {
    pub happenings: Vec<Happening>,
    pub roster_changed: bool,
    /// There is a run, and no roster for it yet.
    pub lacks_roster: bool,
    pub was_rebuilt: bool,
    pub has_stage_failed: bool,
    /// Apps that were away, and are here again.
    pub came_back: BTreeSet<AppIndex>,
    pub returned_to: Option<u32>,
    /// Drained apps that were passed over once more.
    pub passed_over: Vec<AppIndex>,
}

impl<'a> Lane<'a> {
    pub fn restore(facts: &'a Facts<'a>, stages: Vec<StageStatus>, fleet: Fleet<'a>) -> Self {
        let lacks_roster = facts.stored.run.is_some() && fleet.roster.is_none();
        Self {
            facts,
            apps: fleet.apps,
            absent: fleet.absent,
            run: Run::restore(facts.stored.run.cloned(), stages),
            release: fleet.roster.map(Roster::without_records).unwrap_or_default(),
            this_plan: ThisPlan { lacks_roster, ..ThisPlan::default() },
        }
    }

    /// For an event that concerns no other run.
    pub(super) fn apply(&mut self, shared: &mut Shared, event: Event) -> Result<(), Illegal> {
        let facts = self.facts;
        match event {
            Event::App(index, event) => return self.apply_to_app(shared, index, event),
            Event::Absentee(record, event) => {
                let at =
                    self.absent.binary_search_by_key(&record, |absentee| absentee.record_index).map_err(|_| Illegal)?;
                let Absentee { record, state, .. } = &mut self.absent[at];
                if event == AppEvent::Vanished && state.is_kept() {
                    let (app, cluster) = (record.app.clone(), record.cluster.clone());
                    self.this_plan.happenings.push(Happening::AppRemoved { app, cluster });
                }
                return state.apply(event, facts.now);
            }
            Event::Run(event) => return self.apply_to_run(shared, event),
            Event::Remade(app) => self.adopt_namesake(facts, app)?,
            Event::Recounted(app) => self.recount_namesake(facts, app)?,
            Event::RecordsForgotten(pins) => self.forget_records(shared, pins)?,
            Event::FoundAtRest => self.record_success(facts)?,
            Event::RosterAdopted => self.adopt_roster(shared)?,
            Event::ReturnedTo { run, stands } => self.adopt_as_good(facts, run, stands)?,
            Event::SpecSeen => self.adopt_spec(shared),
            Event::Noted(happening) => self.this_plan.happenings.push(happening),
            event => return shared.apply(event, facts.now),
        }
        Ok(())
    }

    fn apply_to_app(&mut self, shared: &mut Shared, index: AppIndex, event: AppEvent) -> Result<(), Illegal> {
        let (facts, app) = (self.facts, &mut self.apps[index]);
        let (had_debt, is_release) = (app.state.debt().is_some(), app.state.flies_for(Purpose::Release));
        let is_on_the_side = app.state.flies_for(Purpose::Join) || app.state.flies_for(Purpose::CatchUp);
        // An approval, a template or a debt must outlive a crash. When a pod last changed need not.
        let gist =
            |record: &WorkloadRecord| (record.release, record.allowed, record.debt.is_some(), record.has_skipped);
        if let AppEvent::Recorded { workloads, .. } = &event {
            shared.store_first |= !workloads.iter().map(gist).eq(app.state.workloads.iter().map(gist));
        }
        app.state.apply(event.clone(), facts.now)?;
        shared.store_first |= !had_debt && app.state.debt().is_some();
        match event {
            AppEvent::Failed(_) => self.this_plan.happenings.push(Happening::AppFailed(index)),
            AppEvent::Present => _ = self.this_plan.came_back.insert(index),
            AppEvent::PassedOver(attempts) if attempts.count > 0 => self.this_plan.passed_over.push(index),
            AppEvent::Landed { .. } if is_on_the_side => {
                self.this_plan.happenings.push(Happening::AppJoined(index));
                // Only this run has gone by without it, so only this run's release can have changed it.
                if self.run.stands() && app.has_left_a_good_target() && app.record.missed == 1 {
                    self.run.apply(RunEvent::SameAs(None), facts.now)?;
                }
            }
            AppEvent::Landed { .. } if is_release && app.state.is_done() && self.run.is_under_way() => {
                // It has no earlier change of health to answer for.
                self.run.apply(RunEvent::HealthSeen(app.live.health_changed), facts.now)?;
                if let Some(leg) = app.leg() {
                    self.run.apply(RunEvent::Stage(leg, StageEvent::AppDone), facts.now)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn apply_to_run(&mut self, shared: &mut Shared, event: RunEvent) -> Result<(), Illegal> {
        let (facts, run) = (self.facts, self.run().number());
        let happening = match &event {
            RunEvent::Ended(outcome, why) => Some(Happening::RunEnded { run, outcome: *outcome, why: why.clone() }),
            RunEvent::Stage(leg, StageEvent::Cleared(..)) => Some(Happening::StageCleared(*leg)),
            RunEvent::RollbackBegan(_) => {
                let due = self.apps.iter().filter(|app| app.state.way_back == WayBack::Due);
                Some(Happening::RollbackStarted { apps: due.count() })
            }
            RunEvent::RollbackCounted(rollback)
                if rollback.ended_at != self.run().rollback().and_then(|it| it.ended_at) =>
            {
                rollback.ended_at.map(|_| Happening::RollbackEnded)
            }
            _ => None,
        };
        self.this_plan.has_stage_failed |= matches!(event, RunEvent::Stage(_, StageEvent::Failed(_)));
        let has_succeeded = matches!(event, RunEvent::Ended(Outcome::Succeeded, _));
        self.run.apply(event, facts.now)?;
        shared.store_first |= happening.is_some();
        self.this_plan.happenings.extend(happening);
        if has_succeeded {
            // An app that had missed the last release may have changed only by catching up with that.
            let is_changed = |app: &GovernedApp<'_>| {
                app.record.missed == 0
                    && (app.has_left_a_good_target() || (app.is_watched() && app.record.good.is_none()))
            };
            let may_differ =
                self.release.good_pins.as_ref() != Some(&self.release.pins) || self.release.edited_since_good;
            self.settle_release(shared, may_differ && self.apps.iter().any(is_changed))?;
            self.record_success(facts)?;
        }
        Ok(())
    }

    /// The apps that some stage selects, and that are not skipped.
    pub fn covered(&self) -> impl Iterator<Item = &GovernedApp<'a>> + Clone {
        self.apps.iter().filter(|app| app.is_covered())
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    /// This run's view of an app of another run's.
    pub fn counterpart(&self, other: &GovernedApp<'_>) -> Option<&GovernedApp<'a>> {
        // The lists differ only while an app that has left the rollout holds a slot.
        let is_same = |app: &&GovernedApp<'_>| std::ptr::eq(app.live, other.live);
        self.apps.get(other.index).filter(is_same).or_else(|| self.app_named(&other.live.name))
    }

    pub fn app_named(&self, name: &str) -> Option<&GovernedApp<'a>> {
        Some(&self.apps[self.apps.binary_search_by(|app| app.live.name.as_str().cmp(name)).ok()?])
    }

    /// The first leg that has not let the release through, while the run is under way.
    pub fn current_leg(&self) -> Option<LegIndex> {
        self.run().stages().position(|stage| !stage.state.is_cleared()).filter(|_| self.run().is_under_way())
    }

    /// The number of the latest run that succeeded and was not rolled back, and when it ended.
    pub fn last_standing(&self, shared: &Shared) -> Option<(u32, Option<Time>)> {
        let earlier = || good_runs(&shared.history).next().map(|run| (run.number, run.ended_at));
        self.run().stands().then(|| (self.run().number(), self.run().ended_at())).or_else(earlier)
    }
}
