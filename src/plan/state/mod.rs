//! All that a rollout remembers, and the only code that changes it.
//!
//! Deciders see a `&State` and return [`Event`]s. [`State::apply`] is the one way in.

mod event;
mod handover;
mod history;
mod records;
mod run;

use std::collections::BTreeSet;
use std::ops::Deref;

use typed_index_collections::TiVec;

pub use self::event::{Event, Happening};
pub use self::run::{Run, RunEvent, StageEvent};
use super::facts::Facts;
use super::facts::app::GovernedApp;
use super::facts::fleet::{Absentee, Fleet};
use super::facts::position::{AppIndex, LegIndex};
use crate::api::status::{
    self, Acknowledgement, NextRun, Outcome, RolloutStatus, Skip, StageStatus, UndoStatus, good_runs,
};
use crate::model::state::{AppEvent, Illegal, Purpose, WayBack, WorkloadRecord};
use crate::model::{Roster, Time};

pub struct State<'a>(Parts<'a>);

impl<'a> Deref for State<'a> {
    type Target = Parts<'a>;

    fn deref(&self) -> &Parts<'a> {
        &self.0
    }
}

/// The parts of a [`State`].
pub struct Parts<'a> {
    pub apps: TiVec<AppIndex, GovernedApp<'a>>,
    pub absent: Vec<Absentee<'a>>,
    /// The runs that have stages, newest first. For now that is only the latest.
    runs: Vec<Run>,
    pub history: Vec<status::Run>,
    pub next_run: Option<NextRun>,
    /// The roster's pins and policy. Its records are with the apps.
    pub release: Roster,
    pub requests: Vec<Acknowledgement>,
    pub looking_since: Option<Time>,
    pub skips: Vec<Skip>,
    pub undos: Vec<UndoStatus>,
    pub spec_hash: String,
    pub this_plan: ThisPlan,
}

/// What is known only within one plan.
#[derive(Default)]
pub struct ThisPlan {
    pub happenings: Vec<Happening>,
    /// The effects may rest on something that has changed.
    pub store_first: bool,
    pub roster_changed: bool,
    /// There is a run, and no roster for it yet.
    pub lacks_roster: bool,
    pub was_rebuilt: bool,
    /// Why nothing can be done until the configuration is mended.
    pub stall: Option<String>,
    pub has_stage_failed: bool,
    /// Apps that were away, and are here again.
    pub came_back: BTreeSet<AppIndex>,
    pub returned_to: Option<u32>,
    /// Drained apps that were passed over once more.
    pub passed_over: Vec<AppIndex>,
    /// The facts were gathered for an earlier run, or before a cluster was skipped.
    pub has_stale_facts: bool,
}

impl<'a> State<'a> {
    pub fn restore(status: &RolloutStatus, stages: Vec<StageStatus>, fleet: Fleet<'a>, stall: Option<String>) -> Self {
        Self(Parts {
            apps: fleet.apps,
            absent: fleet.absent,
            runs: vec![Run::restore(status.run.clone(), stages)],
            history: status.history.clone(),
            next_run: status.next_run.clone(),
            release: fleet.roster.map(Roster::without_records).unwrap_or_default(),
            requests: status.requests.clone(),
            looking_since: status.looking_since,
            skips: status.skips.clone(),
            undos: status.undos.clone(),
            spec_hash: status.spec_hash.clone(),
            this_plan: ThisPlan {
                lacks_roster: status.run.is_some() && fleet.roster.is_none(),
                stall,
                ..ThisPlan::default()
            },
        })
    }

    pub fn apply(&mut self, facts: &Facts<'a>, event: Event) -> Result<(), Illegal> {
        self.0.apply(facts, event)
    }
}

impl<'a> Parts<'a> {
    fn apply(&mut self, facts: &Facts<'a>, event: Event) -> Result<(), Illegal> {
        self.this_plan.store_first |= event.must_be_stored_first();
        match event {
            Event::App(index, event) => return self.apply_to_app(facts, index, event),
            Event::Absentee(record, event) => {
                let at =
                    self.absent.binary_search_by_key(&record, |absentee| absentee.record_index).map_err(|_| Illegal)?;
                let Absentee { record, state, .. } = &mut self.absent[at];
                if event == AppEvent::Vanished {
                    let (app, cluster) = (record.app.clone(), record.cluster.clone());
                    self.this_plan.happenings.push(Happening::AppRemoved { app, cluster });
                }
                return state.apply(event, facts.now);
            }
            Event::Run(event) => return self.apply_to_run(facts, event),
            Event::RunBegan { number, pins, follows, untried } => {
                self.begin_run(facts, number, pins, follows, &untried)?
            }
            Event::NextRunChanged(next_run) => self.next_run = next_run,
            Event::Enrolled { app, is_untried } => self.enrol(facts, app, is_untried)?,
            Event::Remade(app) => self.adopt_namesake(facts, app)?,
            Event::Recounted(app) => self.recount_namesake(facts, app)?,
            Event::RecordsForgotten(pins) => self.forget_records(facts, pins)?,
            Event::FoundAtRest => self.record_success(facts)?,
            Event::RosterAdopted => self.adopt_roster(facts)?,
            Event::ReturnedTo { run, stands } => self.adopt_as_good(facts, run, stands)?,
            Event::CheckFailed => {}
            Event::SpecSeen => self.adopt_spec(facts),
            Event::Looking(waits) => self.looking_since = waits.then_some(facts.now),
            Event::SkipsChanged(skips) => (self.skips, self.this_plan.has_stale_facts) = (skips, true),
            Event::Stalled(why) => self.this_plan.stall = Some(why),
            Event::Answered(answer) => self.record_answer(facts, answer)?,
            Event::UndosChanged(undos) => self.undos = undos,
            Event::Noted(happening) => self.this_plan.happenings.push(happening),
        }
        Ok(())
    }

    fn apply_to_app(&mut self, facts: &Facts<'a>, index: AppIndex, event: AppEvent) -> Result<(), Illegal> {
        let app = &mut self.apps[index];
        let (had_debt, is_release) = (app.state.debt().is_some(), app.state.flies_for(Purpose::Release));
        let is_on_the_side = app.state.flies_for(Purpose::Join) || app.state.flies_for(Purpose::CatchUp);
        // An approval, a template or a debt must outlive a crash. When a pod last changed need not.
        let gist =
            |record: &WorkloadRecord| (record.release, record.allowed, record.debt.is_some(), record.has_skipped);
        if let AppEvent::Recorded { workloads, .. } = &event {
            self.this_plan.store_first |= !workloads.iter().map(gist).eq(app.state.workloads.iter().map(gist));
        }
        app.state.apply(event.clone(), facts.now)?;
        self.this_plan.store_first |= !had_debt && app.state.debt().is_some();
        match event {
            AppEvent::Failed(_) => self.this_plan.happenings.push(Happening::AppFailed(index)),
            AppEvent::Present => _ = self.this_plan.came_back.insert(index),
            AppEvent::PassedOver(attempts) if attempts.count > 0 => self.this_plan.passed_over.push(index),
            AppEvent::Landed { .. } if is_on_the_side => {
                self.this_plan.happenings.push(Happening::AppJoined(index));
                // Only this run has gone by without it, so only this run's release can have changed it.
                if self.runs[0].stands() && app.has_left_a_good_target() && app.record.missed == 1 {
                    self.runs[0].apply(RunEvent::SameAs(None), facts.now)?;
                }
            }
            AppEvent::Landed { .. } if is_release && app.state.is_done() && self.runs[0].is_under_way() => {
                // It has no earlier change of health to answer for.
                self.runs[0].apply(RunEvent::HealthSeen(app.live.health_changed), facts.now)?;
                if let Some(leg) = app.leg() {
                    self.runs[0].apply(RunEvent::Stage(leg, StageEvent::AppDone), facts.now)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn apply_to_run(&mut self, facts: &Facts<'a>, event: RunEvent) -> Result<(), Illegal> {
        let run = self.run().number();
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
        self.runs[0].apply(event, facts.now)?;
        self.this_plan.store_first |= happening.is_some();
        self.this_plan.happenings.extend(happening);
        if has_succeeded {
            // An app that had missed the last release may have changed only by catching up with that.
            let is_changed = |app: &GovernedApp<'_>| {
                app.record.missed == 0
                    && (app.has_left_a_good_target() || (app.is_watched() && app.record.good.is_none()))
            };
            let may_differ =
                self.release.good_pins.as_ref() != Some(&self.release.pins) || self.release.edited_since_good;
            self.settle_release(facts, may_differ && self.apps.iter().any(is_changed))?;
            self.record_success(facts)?;
        }
        Ok(())
    }

    fn record_answer(&mut self, facts: &Facts<'a>, answer: Acknowledgement) -> Result<(), Illegal> {
        // A resume ends the pause, so that the same pause can be asked for again.
        self.requests
            .retain(|earlier| earlier.verb != answer.verb && (answer.verb != "resume" || earlier.verb != "pause"));
        self.requests.push(answer.clone());
        self.looking_since.take_if(|_| answer.verb == "expedite");
        if answer.accepted && self.run().has_started() {
            self.runs[0].apply(RunEvent::Acted(Acknowledgement { id: None, ..answer.clone() }), facts.now)?;
        }
        self.this_plan.happenings.push(Happening::Answered(answer));
        Ok(())
    }

    /// The apps that some stage selects, and that are not skipped.
    pub fn covered(&self) -> impl Iterator<Item = &GovernedApp<'a>> + Clone {
        self.apps.iter().filter(|app| app.is_covered())
    }

    /// The latest run.
    pub fn run(&self) -> &Run {
        &self.runs[0]
    }

    /// The first leg that has not let the release through, while the run is under way.
    pub fn current_leg(&self) -> Option<LegIndex> {
        self.run().stages().position(|stage| !stage.state.is_cleared()).filter(|_| self.run().is_under_way())
    }

    /// The number of the latest run that succeeded and was not rolled back, and when it ended.
    pub fn last_standing(&self) -> Option<(u32, Option<Time>)> {
        let earlier = || good_runs(&self.history).next().map(|run| (run.number, run.ended_at));
        self.run().stands().then(|| (self.run().number(), self.run().ended_at())).or_else(earlier)
    }
}
