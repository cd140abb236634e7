//! What becomes of an earlier run that has ended. The run after it takes its apps, and answers for them.

use super::{Happening, Lane, Parts, RunEvent, StageEvent, history};
use crate::api::status::{Outcome, StageState};
use crate::model::state::{AppEvent, AppState, Custody, Flight, Illegal, Progress, Purpose, Role, WayBack};
use crate::model::{Placements, Record, Target};
use crate::plan::facts::app::GovernedApp;
use crate::plan::facts::draft::Draft;
use crate::plan::facts::fleet::absentee_named;
use crate::plan::facts::position::{LaneIndex, LegIndex};

impl<'a> Parts<'a> {
    pub(super) fn retire(&mut self, position: LaneIndex) -> Result<(), Illegal> {
        if position >= self.latest() || self.lanes[position].run().is_under_way() {
            return Err(Illegal);
        }
        let ended = self.lanes.remove(position);
        let newer = &mut self.lanes[position..].raw;
        revise_good_targets(&ended, newer)?;
        let heir = newer.first_mut().ok_or(Illegal)?;
        // Its own view of each app is what the history keeps, and what its ending is told from.
        heir.take_everything_from(&mut ended.clone())?;
        match ended.run().outcome() {
            Some(Outcome::Succeeded) => newer.iter_mut().for_each(|lane| lane.build_on(&ended)),
            Some(Outcome::Failed) => heir.answer_for(&ended)?,
            _ => heir.go_on_watching(&ended)?,
        }
        // Its pause now holds the runs after it, which their facts do not say yet. A failure has stopped them anyway.
        self.shared.has_stale_facts |= ended.facts.paused && !ended.run().is_halted();
        self.put_away(ended);
        Ok(())
    }

    pub(super) fn drop_earlier_runs(&mut self, cause: &str) -> Result<(), Illegal> {
        for mut lane in Vec::from_iter(self.lanes.drain(..self.latest())) {
            if lane.run().is_under_way() {
                let (run, outcome, why) = (lane.run().number(), Outcome::Superseded, cause.to_owned());
                lane.run.apply(RunEvent::Ended(outcome, why.clone()), lane.facts.now)?;
                lane.this_plan.happenings.push(Happening::RunEnded { run, outcome, why });
            }
            self.put_away(lane);
        }
        Ok(())
    }

    fn put_away(&mut self, lane: Lane<'a>) {
        let (limit, earlier_runs) = (lane.facts.strategy.history_limit, self.latest().into());
        history::add(&mut self.shared.history, lane.run().stored(), limit, earlier_runs, lane.facts.now);
        self.retired.push(lane);
    }
}

/// The newer runs took what this one had passed for good. Now that it has ended, its own records say what is.
fn revise_good_targets<'a>(ended: &Lane<'a>, newer: &mut [Lane<'a>]) -> Result<(), Illegal> {
    let has_succeeded = ended.run().stands();
    let present = ended.apps.iter().map(|app| (&*app.record, &app.state));
    let all = present.chain(ended.absent.iter().map(|absentee| (&*absentee.record, &absentee.state)));
    for (last_word, _) in all.filter(|(_, state)| state.has_moved_on()) {
        let (mut handed, mut revised) = (None, None::<Draft<'_>>);
        for lane in newer.iter_mut() {
            let now = lane.facts.now;
            let left_over = lane.app_named(&last_word.app).and_then(|app| app.left_over(now));
            let Some((record, state)) = lane.entry(&last_word.app).filter(|(_, it)| it.custody != Custody::Awaited)
            else {
                break;
            };
            // A run in between has passed something of its own.
            if record.good != *handed.get_or_insert_with(|| record.good.clone()) {
                break;
            }
            let is_returning = state.way_back != WayBack::No;
            if record.good == last_word.good || !(has_succeeded && is_returning) {
                let has_changed = take_good_target(record.to_mut(), last_word, has_succeeded);
                // Otherwise each run would hold a copy of every record at once.
                *record = revised.take().filter(|same| **same == **record).unwrap_or_else(|| record.clone());
                revised = Some(record.clone());
                if has_changed && is_returning {
                    if state.flies_for(Purpose::Rollback) {
                        state.apply(AppEvent::GivenUp(left_over), now)?;
                    }
                    let way_back = if record.good.is_some() { WayBack::Due } else { WayBack::NoTarget };
                    state.apply(AppEvent::WayBackReset(way_back), now)?;
                }
                lane.this_plan.roster_changed = true;
            }
        }
    }
    Ok(())
}

/// True if that is another target than it had.
fn take_good_target(record: &mut Record, from: &Record, has_succeeded: bool) -> bool {
    let before: Option<Target> = std::mem::replace(&mut record.good, from.good.clone());
    // A success records an app that it left unchanged at its own pins.
    if has_succeeded && from.missed == 0 && before.is_some() && record.deployed == before {
        record.deployed.clone_from(&from.good);
    }
    (record.proved, record.missed, record.operation_mark) = (from.proved, from.missed, from.operation_mark);
    let good = from.placements.map(|it| it.good);
    record.placements = record.placements.map(|own| Placements { good: good.unwrap_or(own.good), ..own });
    before != record.good
}

impl<'a> Lane<'a> {
    /// The record and the state of an app, present or not.
    fn entry(&mut self, name: &str) -> Option<(&mut Draft<'a>, &mut AppState)> {
        if let Some(index) = self.app_named(name).filter(|app| app.enrolled).map(|app| app.index) {
            let app = &mut self.apps[index];
            return Some((&mut app.record, &mut app.state));
        }
        let absentee = absentee_named(&mut self.absent, name)?;
        Some((&mut absentee.record, &mut absentee.state))
    }

    /// Those that the ended run was still awaiting stay with a run before it.
    fn take_everything_from(&mut self, ended: &mut Self) -> Result<(), Illegal> {
        let (closing, now) = (ended.closing(), self.facts.now);
        let mut is_due = |state: &AppState, name: &str| {
            state.custody == Custody::Awaited && ended.entry(name).is_none_or(|(_, theirs)| theirs.is_kept())
        };
        let apps =
            Vec::from_iter(self.apps.iter().filter(|app| is_due(&app.state, &app.live.name)).map(|app| app.index));
        let absent = Vec::from_iter(self.absent.iter().map(|it| is_due(&it.state, &it.record.app)));
        apps.into_iter().try_for_each(|index| self.take_from(ended, index, &closing))?;
        for (absentee, _) in self.absent.iter_mut().zip(absent).filter(|(_, is_due)| *is_due) {
            match ended.bequeath(&absentee.record.app, &closing)? {
                Some(bequest) => bequest.leave_to(absentee.record.to_mut(), &mut absentee.state, now)?,
                None => absentee.state.apply(AppEvent::TakenOver(Box::default()), now)?,
            }
        }
        self.this_plan.roster_changed = true;
        Ok(())
    }

    /// That run's release is the good one from now on.
    fn build_on(&mut self, success: &Self) {
        let is_edited = |app: &GovernedApp<'_>| match success.counterpart(app).filter(|then| then.enrolled) {
            Some(then) => {
                then.record.sources != app.record.sources
                    || then.state.role == Role::Untried
                    || !then.placements().fixed.agrees_with(app.placements().fixed)
            }
            None => app.enrolled,
        };
        self.release.edited_since_good = self.apps.iter().any(is_edited);
        self.release.good_pins.clone_from(&success.release.good_pins);
        self.release.good_stages.clone_from(&success.release.good_stages);
        self.this_plan.roster_changed = true;
    }

    /// An app that this run found unchanged runs the superseded release, so its health now speaks for this one.
    fn go_on_watching(&mut self, superseded: &Self) -> Result<(), Illegal> {
        for theirs in superseded.apps.iter().filter(|app| app.is_watched()) {
            let stage = self.same_leg(superseded, theirs.leg());
            if let Some(index) = self.counterpart(theirs).filter(|own| own.state.is_unchanged()).map(|own| own.index) {
                let inherited = AppEvent::Inherited { progress: theirs.state.progress, stage, attempt: 0 };
                self.apps[index].state.apply(inherited, self.facts.now)?;
                self.run.apply(RunEvent::HealthSeen(superseded.run().health_seen()), self.facts.now).ok();
            }
        }
        Ok(())
    }

    /// The failed stage, the failed apps and whatever is to be rolled back all become this run's.
    fn answer_for(&mut self, failed: &Self) -> Result<(), Illegal> {
        let now = self.facts.now;
        let has_failed = |leg: Option<LegIndex>| {
            leg.and_then(|leg| failed.run().stages().get(leg)).is_some_and(|it| it.state == StageState::Failed)
        };
        for (leg, status) in failed.run().stages().iter_enumerated().filter(|(leg, _)| has_failed(Some(*leg))) {
            if let Some(own) = LegIndex::from_stored(self.same_leg(failed, Some(leg))) {
                self.run.apply(RunEvent::Stage(own, StageEvent::FailedAs(Box::new(status.clone()))), now)?;
            }
            self.this_plan.has_stage_failed = true;
        }
        let present = failed.apps.iter().map(|app| (&app.record.app, &app.state));
        for (name, theirs) in present.chain(failed.absent.iter().map(|it| (&it.record.app, &it.state))) {
            let leg = LegIndex::from_stored(theirs.stage);
            let stage = self.same_leg(failed, leg);
            let Some((_, own)) =
                self.entry(name).filter(|_| theirs.attempt > 0 || theirs.is_done() || theirs.has_failed())
            else {
                continue;
            };
            let is_untouched = own.attempt == 0 && own.flight.is_none() && !own.has_failed();
            let progress = match theirs.progress {
                Progress::Failed(_) if theirs.failed_a_stage() => theirs.progress,
                Progress::Done(_) if is_untouched => theirs.progress,
                _ => own.progress,
            };
            let stage = if has_failed(leg) || theirs.failed_a_stage() { stage } else { own.stage.or(stage) };
            own.apply(AppEvent::Inherited { progress, stage, attempt: theirs.attempt }, now)?;
            // Its workloads are yet to be held, and the time for that counts from now.
            if let Some(flight) = own.flight.filter(|flight| flight.purpose == Purpose::Earlier) {
                own.apply(AppEvent::GivenUp(Some(Flight { since: now, ..flight })), now)?;
            }
            if theirs.failed_a_stage() {
                own.apply(AppEvent::RoleChanged(Role::InStages), now)?;
            }
        }
        if failed.run().is_held() {
            self.run.apply(RunEvent::Held, now)?;
        }
        Ok(())
    }

    /// This run's position for a leg of another's.
    fn same_leg(&self, other: &Self, leg: Option<LegIndex>) -> Option<u16> {
        let status = other.run().stages().get(leg?)?;
        self.facts.legs.iter().find(|own| own.is(status))?.index.stored()
    }
}
