//! How one app has been, spell by spell: in its cluster, and in the controller's cache.

use std::sync::Arc;

use chrono::TimeDelta;

use crate::model::Time;
use crate::sim::git::Manifest;

/// Time well repays time unwell at one part in so many.
const REPAYMENT: i32 = 4;
/// The controller may gather changes for a moment before it plans.
pub const MOMENT: TimeDelta = TimeDelta::seconds(1);

/// All that a sync puts into a cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub manifest: Manifest,
    pub namespace: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Looks {
    Healthy,
    Unwell,
    /// The controller is down, or what it sees says neither.
    Unclear,
}

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    /// `None` while it has no resources.
    pub version: Option<Version>,
    /// Every pod is ready, and the last sync that echelon asked for did not fail.
    pub well: bool,
    pub reachable: bool,
    pub looks: Looks,
    /// A watch between its cluster and the controller is late or broken, so `looks` may be old news.
    pub veiled: bool,
    /// It is Degraded, and no CloneSet explains that.
    pub degraded: bool,
    /// Something keeps it from being done: its health, an operation, or a comparison that fails.
    pub troubled: bool,
}

pub struct Spell<'a> {
    pub from: Time,
    pub until: Time,
    pub state: &'a State,
}

#[derive(Clone, Default)]
pub struct History(Vec<(Time, State)>);

impl History {
    pub fn note(&mut self, now: Time, state: State) {
        if self.latest() != Some(&state) {
            self.0.push((now, state));
        }
    }

    pub fn latest(&self) -> Option<&State> {
        self.0.last().map(|(_, state)| state)
    }

    /// Oldest first, each cut to fit between the two times.
    pub fn spells(&self, from: Time, until: Time) -> impl DoubleEndedIterator<Item = Spell<'_>> + Clone {
        let spells = self.0.iter().enumerate().map(move |(at, (began, state))| Spell {
            from: from.max(*began),
            until: self.0.get(at + 1).map_or(until, |(next, _)| until.min(*next)),
            state,
        });
        spells.filter(|spell| spell.from <= spell.until)
    }

    pub fn was(&self, from: Time, until: Time, so: impl Fn(&State) -> bool) -> bool {
        self.spells(from, until).any(|spell| so(spell.state))
    }

    pub fn first(&self, from: Time, until: Time, so: impl Fn(&State) -> bool) -> Option<Time> {
        self.spells(from, until).find(|spell| so(spell.state)).map(|spell| spell.from)
    }

    pub fn total(&self, from: Time, until: Time, so: impl Fn(&State) -> bool) -> TimeDelta {
        self.spells(from, until).filter(|spell| so(spell.state)).map(|spell| spell.until - spell.from).sum()
    }

    /// Since when it has been so without a break, if it is so now.
    pub fn since(&self, so: impl Fn(&State) -> bool) -> Option<Time> {
        self.0.iter().rev().take_while(|(_, state)| so(state)).last().map(|(began, _)| *began)
    }

    pub fn has_run(&self, wanted: impl Fn(&Version) -> bool) -> bool {
        self.0.iter().any(|(_, state)| state.version.as_ref().is_some_and(&wanted))
    }

    /// Whether some bake of this length, that ended between the two times, left no debt.
    pub fn has_repaid(&self, bake: TimeDelta, from: Time, until: Time, unwell: impl Fn(&State) -> bool) -> bool {
        // Within a spell of health the last moment is the best one.
        let mut ends = self.spells(from - MOMENT, until).filter(|spell| !unwell(spell.state));
        ends.any(|end| {
            let debt = self.spells(end.until - bake, end.until).fold(TimeDelta::zero(), |debt, spell| {
                let length = spell.until - spell.from;
                if unwell(spell.state) { debt + length } else { (debt - length / REPAYMENT).max(TimeDelta::zero()) }
            });
            debt <= MOMENT
        })
    }
}

impl State {
    pub fn runs(&self, version: &Version) -> bool {
        self.version.as_ref() == Some(version)
    }

    /// It is well, or nothing could have told the controller otherwise.
    pub fn passes_for_well(&self) -> bool {
        self.well || (self.veiled && self.looks == Looks::Healthy)
    }

    pub fn looks_unwell(&self) -> bool {
        self.looks == Looks::Unwell
    }
}
