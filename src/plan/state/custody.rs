//! How an app passes from an older run to a newer one while both are under way.

use super::handover::Closing;
use super::{Lane, Parts};
use crate::model::state::{AppEvent, AppState, Custody, Debt, Illegal, Trend, Watch};
use crate::model::{Placements, Record, Time};
use crate::plan::facts::app::GovernedApp;
use crate::plan::facts::fleet::absentee_named;
use crate::plan::facts::position::{AppIndex, LaneIndex};

/// What a run leaves of one app to the next: its record and its state, as a run that began now would find them.
pub(super) struct Bequest {
    pub record: Record,
    pub state: AppState,
}

impl Bequest {
    /// The heir keeps the sources and the placement that it has fixed.
    pub fn leave_to(self, record: &mut Record, state: &mut AppState, now: Time) -> Result<(), Illegal> {
        let fixed = record.placements.map(|own| own.fixed);
        let placements = self.record.placements.map(|it| Placements { fixed: fixed.unwrap_or(it.fixed), ..it });
        *record = Record { sources: record.sources.clone(), placements, ..self.record };
        state.apply(AppEvent::TakenOver(Box::new(self.state)), now)
    }
}

impl<'a> Parts<'a> {
    /// An app that has just been written into this lane's roster belongs to the oldest run, unless a newer one has it.
    pub(super) fn find_keeper(&mut self, lane: LaneIndex, index: AppIndex) -> Result<(), Illegal> {
        let (app, now) = (&self.lanes[lane].apps[index], self.lanes[lane].facts.now);
        let keeps = |other: &Lane<'_>| other.counterpart(app).is_some_and(|it| it.enrolled && it.state.is_kept());
        let mut others = self.lanes.iter_enumerated().filter(|(position, _)| *position != lane);
        let event = match others.find(|(_, other)| keeps(other)) {
            Some((keeper, _)) if keeper < lane => AppEvent::Awaited,
            Some(_) => AppEvent::HandedOn,
            None => return Ok(()),
        };
        self.lanes[lane].apps[index].state.apply(event, now)
    }

    /// They pass through every run in between, so that each run's record builds on that of the run before.
    pub(super) fn take_over(&mut self, taker: LaneIndex, apps: &[AppIndex]) -> Result<(), Illegal> {
        let wanted: Vec<_> = apps.iter().map(|&index| self.lanes[taker].apps[index].clone()).collect();
        for position in 0..usize::from(taker) {
            let [older, heir] = self.lanes.raw.get_disjoint_mut([position, position + 1]).map_err(|_| Illegal)?;
            let closing = older.closing();
            for app in &wanted {
                let awaited = heir.counterpart(app).filter(|it| it.state.custody == Custody::Awaited);
                if let Some(index) = awaited.map(|it| it.index) {
                    heir.take_from(older, index, &closing)?;
                }
            }
        }
        Ok(())
    }

    /// From its sync on, the app speaks for no older run. A debt that it has there stays as it is.
    pub(super) fn overtake(&mut self, lane: LaneIndex, index: AppIndex) -> Result<(), Illegal> {
        let (older, rest) = self.lanes.split_at_mut(lane);
        let taken = &rest.first().ok_or(Illegal)?.apps[index];
        for lane in older {
            let Some(index) = lane.counterpart(taken).filter(|it| it.state.has_moved_on()).map(|it| it.index) else {
                continue;
            };
            let (facts, app) = (lane.facts, &mut lane.apps[index]);
            let account = app.account(facts.leg_of(app).stage, facts.now);
            if let Some(&watch) = app.state.watch() {
                let milliseconds = u32::try_from(account.owed().num_milliseconds()).unwrap_or(u32::MAX);
                let debt = watch.debt.map(|debt| Debt { trend: Trend::Still, since: facts.now, milliseconds, ..debt });
                app.state.apply(AppEvent::Watched(Watch { debt, ..watch }), facts.now)?;
            }
            app.state.apply(AppEvent::Overtaken, facts.now)?;
        }
        Ok(())
    }
}

impl<'a> Lane<'a> {
    pub(super) fn await_every_app(&mut self) -> Result<(), Illegal> {
        let present = self.apps.iter_mut().map(|app| &mut app.state);
        let mut states = present.chain(self.absent.iter_mut().map(|absentee| &mut absentee.state));
        states.try_for_each(|state| state.apply(AppEvent::Awaited, self.facts.now))
    }

    /// Takes one of its awaited apps from the run before it.
    pub(super) fn take_from(&mut self, older: &mut Self, index: AppIndex, closing: &Closing) -> Result<(), Illegal> {
        let (app, now) = (&mut self.apps[index], self.facts.now);
        let bequest = older.bequeath(&app.live.name, closing)?;
        let bequest =
            bequest.unwrap_or_else(|| Bequest { record: Record::clone(&app.record), state: AppState::default() });
        // An app that is behind the branch is never Synced at the pin, but the pin may be the very one that it runs.
        let runs_the_pin = bequest.record.proved && bequest.record.good.is_some() && bequest.record.good == app.target;
        let has_it = runs_the_pin && bequest.record.deployed == app.target;
        bequest.leave_to(app.record.to_mut(), &mut app.state, now)?;
        let known = app.state.known;
        let vouches = known.vouches || has_it;
        app.state.apply(AppEvent::Observed { vouches, was_synced: known.was_synced, contents: known.contents }, now)?;
        self.this_plan.roster_changed = true;
        Ok(())
    }

    /// Gives the app up. `None` if this run has never had it.
    pub(super) fn bequeath(&mut self, name: &str, closing: &Closing) -> Result<Option<Bequest>, Illegal> {
        let facts = self.facts;
        if let Some(app) = self.app_named(name).filter(|app| app.enrolled && app.state.is_kept()) {
            let (index, mut closed) = (app.index, app.clone());
            closed.close_its_run(facts, closing)?;
            let mut record = Record::clone(&closed.record);
            if self.has_passed(app) && record.deployed.is_some() {
                // A later stage of the same cluster has yet to pass it, so a newer run may not find it unchanged.
                record.proved = app.last_leg.is_some_and(|leg| self.run.stages()[leg].state.is_cleared());
                record.good.clone_from(&record.deployed);
                record.placements = record.placements.map(|it| Placements { good: it.deployed, ..it });
            }
            self.apps[index].state.apply(AppEvent::HandedOn, facts.now)?;
            return Ok(Some(Bequest { record, state: closed.state }));
        }
        let Some(absentee) = absentee_named(&mut self.absent, name).filter(|it| it.state.is_kept()) else {
            return Ok(None);
        };
        let mut closed = absentee.clone();
        closed.close_its_run(&self.run, facts.now)?;
        absentee.state.apply(AppEvent::HandedOn, facts.now)?;
        Ok(Some(Bequest { record: Record::clone(&closed.record), state: closed.state }))
    }

    /// It runs what this run has passed on it, and nothing speaks against that so far.
    fn has_passed(&self, app: &GovernedApp<'_>) -> bool {
        let leg = self.facts.leg_of(app);
        self.run.is_under_way()
            && self.run.stages()[leg.index].state.is_cleared()
            && app.state.is_done()
            && app.newly_synced_to().is_none_or(|to| Some(to) == app.target.as_ref())
            && !app.state.has_unfinished_workloads()
            && !app.account(leg.stage, self.facts.now).is_heavy()
    }
}
