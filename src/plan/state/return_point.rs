//! Makes an earlier run the good one, for a rollback that names it.

use super::Lane;
use crate::model::state::{AppEvent, Illegal, Purpose, WayBack};
use crate::model::{Placements, Record, Roster, SyncStatus, Target};
use crate::plan::facts::Facts;
use crate::plan::facts::app::GovernedApp;

/// The roster of the run to return to.
struct Past<'a> {
    roster: &'a Roster,
    /// It was not rebuilt, so an app that it has not proved is one that the run did not carry.
    is_whole: bool,
}

impl<'a> Past<'a> {
    fn new(roster: &'a Roster) -> Self {
        Self { roster, is_whole: roster.owner.is_some() && roster.records.iter().any(|then| then.proved) }
    }

    /// The roster also took in the apps that came during the run or after it, perhaps from an edited template.
    /// It has nothing to say of those.
    fn record_of(&self, now: &Record) -> Option<&'a Record> {
        let then = self.roster.records.get(self.roster.position(&now.app)?)?;
        let is_untried = !then.proved && (then.missed == 0 || (then.good.is_none() && then.deployed.is_none()));
        (!(self.is_whole && is_untried)).then_some(then)
    }

    fn shows_an_edit_of(&self, app: &GovernedApp<'_>) -> bool {
        self.record_of(&app.record).map_or(app.record.joined.is_none(), |then| {
            let is_moved = then.placements.is_some_and(|then| !then.fixed.agrees_with(app.placements().fixed));
            then.sources != app.record.sources || is_moved
        })
    }

    /// A rebuilt record has its app where the spec points. Only being Synced there shows that it has moved since.
    fn correct_the_guessed_placement_of(&self, app: &mut GovernedApp<'_>) {
        let is_a_guess = !app.record.proved && !app.state.known.placed && app.status != SyncStatus::Synced;
        let (now, then) = (app.placements(), self.record_of(&app.record).and_then(|then| then.placements));
        if let Some(then) = then.filter(|then| is_a_guess && !then.fixed.agrees_with(now.good)) {
            app.record.to_mut().placements = Some(Placements { deployed: then.fixed, ..now });
        }
    }
}

impl<'a> Lane<'a> {
    /// From now on that run is the good one: for this rollback, for later ones, and for apps that join.
    pub(super) fn adopt_as_good(&mut self, facts: &Facts<'a>, run: u32, stands: bool) -> Result<(), Illegal> {
        let past = Past::new(facts.snapshot.past_roster.ok_or(Illegal)?);
        // A roster that was rebuilt has the pins that the apps reported, which may never have passed.
        let pins = if stands { past.roster.good_pins.as_ref() } else { Some(&past.roster.pins) };
        let was_edited = self.covered().any(|app| past.shows_an_edit_of(app));
        self.apps.iter_mut().for_each(|app| past.correct_the_guessed_placement_of(app));

        let present = self.apps.iter_mut();
        let present = present.map(|it| (Some(it.placements()), it.left_over(facts.now), &mut it.record, &mut it.state));
        let absent = self.absent.iter_mut().map(|it| (it.record.placements, None, &mut it.record, &mut it.state));
        for (placements, left_over, record, state) in present.chain(absent) {
            let (then, record) = (past.record_of(record), record.to_mut());
            let stood = then.filter(|then| stands && then.good.is_some());
            // An app that has joined since would have had the same sources then, unless the template has changed.
            let sources = then.map(|then| &then.sources).or((!was_edited).then_some(&record.sources));
            let good = stood.map_or_else(|| Target::pinned(sources?, pins?), |then| then.good.clone());
            // A sync back to the old good target must not count as the return to this one.
            if std::mem::replace(&mut record.good, good) != record.good && state.flies_for(Purpose::Rollback) {
                state.apply(AppEvent::GivenUp(left_over), facts.now)?;
            }
            record.proved = record.good.is_some() && stood.is_none_or(|then| then.proved);
            let placed_then = then.and_then(|then| then.placements).map(|then| then.fixed);
            record.placements = placements.map(|now| Placements { good: placed_then.unwrap_or(now.good), ..now });
            state.apply(AppEvent::WayBackReset(WayBack::No), facts.now)?;
        }
        self.release.good_pins = pins.cloned();
        self.release.good_stages = past.roster.good_stages.clone().or(self.release.good_stages.take());
        self.release.edited_since_good = was_edited;
        (self.this_plan.roster_changed, self.this_plan.returned_to) = (true, Some(run));
        Ok(())
    }
}
