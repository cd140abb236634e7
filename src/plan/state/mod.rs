//! All that a rollout remembers, and the only code that changes it.
//!
//! Deciders see a `&State` and return [`Event`]s. [`State::apply`] is the one way in.

mod custody;
mod event;
mod handover;
mod history;
mod lane;
mod records;
mod retirement;
mod return_point;
mod run;

use std::ops::Deref;

use typed_index_collections::TiVec;

pub use self::event::{Event, Happening};
pub use self::lane::Lane;
pub use self::run::{Run, RunEvent, StageEvent};
use super::facts::position::{AppIndex, LaneIndex};
use crate::api::request::split_run;
use crate::api::status::{self, Acknowledgement, NextRun, RolloutStatus, Skip, UndoStatus};
use crate::model::state::{AppEvent, AppState, Illegal, Purpose};
use crate::model::{Pins, Time};

pub struct State<'a>(Parts<'a>);

impl<'a> Deref for State<'a> {
    type Target = Parts<'a>;

    fn deref(&self) -> &Parts<'a> {
        &self.0
    }
}

/// The parts of a [`State`].
pub struct Parts<'a> {
    /// Oldest first, and never empty. The last is the latest run's.
    pub lanes: TiVec<LaneIndex, Lane<'a>>,
    /// Those that have gone into the history in this plan, and whose endings are yet to be put into words.
    pub retired: Vec<Lane<'a>>,
    pub shared: Shared,
}

/// What belongs to the rollout, and to none of its runs.
pub struct Shared {
    pub history: Vec<status::Run>,
    pub next_run: Option<NextRun>,
    pub requests: Vec<Acknowledgement>,
    pub looking_since: Option<Time>,
    pub skips: Vec<Skip>,
    pub undos: Vec<UndoStatus>,
    pub spec_hash: String,

    // The rest is known only within one plan.
    /// The effects may rest on something that has changed.
    pub store_first: bool,
    /// Why nothing can be done until the configuration is mended.
    pub stall: Option<String>,
    /// The facts were gathered for an earlier run, before a cluster was skipped, or while a relabelled one kept its place.
    pub has_stale_facts: bool,
}

impl<'a> State<'a> {
    pub fn restore(status: &RolloutStatus, lanes: TiVec<LaneIndex, Lane<'a>>, stall: Option<String>) -> Self {
        let shared = Shared {
            history: status.history.clone(),
            next_run: status.next_run.clone(),
            requests: status.requests.clone(),
            looking_since: status.looking_since,
            skips: status.skips.clone(),
            undos: status.undos.clone(),
            spec_hash: status.spec_hash.clone(),
            store_first: false,
            stall,
            has_stale_facts: false,
        };
        Self(Parts { lanes, retired: Vec::new(), shared })
    }

    /// The events of one decider, for the lane that it was asked about.
    pub fn apply(&mut self, mut lane: LaneIndex, events: Vec<Event>) -> Result<(), Option<(String, AppEvent)>> {
        for event in events {
            let is_latest = lane == self.latest();
            let about = if let Event::App(app, event) = &event { Some((*app, event.clone())) } else { None };
            if self.0.apply(lane, event).is_err() {
                return Err(about.map(|(app, event)| (self.lanes[lane].apps[app].title(), event)));
            }
            let app = about.map(|(app, _)| &self.lanes[lane].apps[app]);
            self.0.shared.has_stale_facts |= app.is_some_and(|app| app.relabelled && !app.state.is_taken());
            // Lanes may have come or gone before it.
            lane = if is_latest { self.latest() } else { lane };
        }
        Ok(())
    }
}

impl<'a> Parts<'a> {
    pub fn latest(&self) -> LaneIndex {
        LaneIndex::from(self.lanes.len().saturating_sub(1))
    }

    fn apply(&mut self, lane: LaneIndex, event: Event) -> Result<(), Illegal> {
        self.shared.store_first |= event.must_be_stored_first();
        match event {
            Event::In(other, event) => self.apply(other, *event),
            Event::RunBegan { number, pins, follows, untried } => self.begin_run(number, pins, follows, &untried),
            Event::Enrolled { app, is_untried } => {
                self.lanes[lane].enrol(app, is_untried)?;
                self.find_keeper(lane, app)
            }
            Event::TookOver(apps) => self.take_over(lane, &apps),
            Event::Retired => self.retire(lane),
            Event::EarlierRunsDropped(cause) => self.drop_earlier_runs(&cause),
            Event::Answered(answer) => self.record_answer(answer),
            event => {
                if let Event::App(app, event) = &event
                    && ends_older_evidence(&self.lanes[lane].apps[*app].state, event)
                {
                    self.overtake(lane, *app)?;
                }
                self.lanes.get_mut(lane).ok_or(Illegal)?.apply(&mut self.shared, event)
            }
        }
    }

    /// A run that has ended goes into the history. One that is under way keeps its lane and its apps.
    fn begin_run(
        &mut self,
        number: u32,
        pins: Pins,
        follows: Option<u32>,
        untried: &[AppIndex],
    ) -> Result<(), Illegal> {
        let last = self.lanes.last().ok_or(Illegal)?;
        let goes_on = last.run().is_under_way();
        let (ended, limit) = (last.run().stored().filter(|_| !goes_on), last.facts.strategy.history_limit);
        let now = last.facts.now;
        if goes_on {
            self.lanes.push(Lane { this_plan: Default::default(), ..last.clone() });
            self.shared.has_stale_facts = true;
        }
        history::add(&mut self.shared.history, ended, limit, self.lanes.len() - 1, now);
        let lane = self.lanes.last_mut().ok_or(Illegal)?;
        lane.begin_run(&mut self.shared, number, pins, follows, untried)?;
        if goes_on { lane.await_every_app() } else { Ok(()) }
    }

    fn record_answer(&mut self, answer: Acknowledgement) -> Result<(), Illegal> {
        let shared = &mut self.shared;
        // A resume ends the pause, so that the same pause can be asked for again.
        shared
            .requests
            .retain(|earlier| earlier.verb != answer.verb && (answer.verb != "resume" || earlier.verb != "pause"));
        shared.requests.push(answer.clone());
        shared.looking_since.take_if(|_| answer.verb == "expedite");
        let named = split_run(&answer.value).map(|(run, _)| run);
        let position = self.lanes.position(|lane| Some(lane.run().number()) == named).unwrap_or(self.latest());
        let lane = &mut self.lanes[position];
        if answer.accepted && lane.run().has_started() {
            lane.run.apply(RunEvent::Acted(Acknowledgement { id: None, ..answer.clone() }), lane.facts.now)?;
        }
        lane.this_plan.happenings.push(Happening::Answered(answer));
        Ok(())
    }
}

/// A sync does, and so does the claim before one, which already changes the app's health.
fn ends_older_evidence(state: &AppState, event: &AppEvent) -> bool {
    match event {
        AppEvent::Requested { .. } => !state.flies_for(Purpose::Repair),
        AppEvent::Marked(_) => state.flies_for(Purpose::Release),
        _ => false,
    }
}

impl Shared {
    fn apply(&mut self, event: Event, now: Time) -> Result<(), Illegal> {
        match event {
            Event::NextRunChanged(next_run) => self.next_run = next_run,
            Event::CheckFailed => {}
            Event::Looking(waits) => self.looking_since = waits.then_some(now),
            Event::SkipsChanged(skips) => (self.skips, self.has_stale_facts) = (skips, true),
            Event::Stalled(why) => self.stall = Some(why),
            Event::UndosChanged(undos) => self.undos = undos,
            _ => return Err(Illegal),
        }
        Ok(())
    }
}
