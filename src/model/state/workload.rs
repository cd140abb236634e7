//! What is stored of each workload of an app whose rollouts echelon steps.

use serde::{Deserialize, Serialize};

use super::Debt;
use crate::model::{ObjectRef, Target, Time, fingerprint};

/// A short fingerprint of a template, an object or a target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Print(u32);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WorkloadRecord {
    /// Of the object that holds its template, so that the record outlives the coming or going of a Rollout above it.
    pub key: Print,
    pub good: Option<Good>,
    /// The template that the latest sync brought.
    pub release: Option<Print>,
    /// A flight has begun, and has yet to show which template it brings.
    pub awaits_release: bool,
    /// The last template that was through all its gates.
    pub proved: Option<Print>,
    /// The object that had pods before the sync, if one had.
    pub had_pods: Option<Print>,
    /// Its controller had aborted a release before the sync, so that abort says nothing about this run.
    pub may_retry: bool,
    /// Where an undo has sent it, since its last sync.
    pub undone_to: Option<Print>,
    /// Where it last came to a stand, and when.
    pub stand: Option<(Stand, Time)>,
    /// The step that a person has approved.
    pub allowed: u16,
    /// The last step whose gates have all opened.
    pub passed: u16,
    /// It went past a pause whose gates had not opened.
    pub has_skipped: bool,
    pub debt: Option<Debt>,
    /// [`crate::model::Census::changed`], as far as the debt accounts for it.
    pub pods_changed: Option<i64>,
}

/// Where the way back leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Good {
    pub template: Print,
    /// The app's good target, of which that is the template.
    pub target: Print,
}

/// Stored by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stand {
    Step(u16),
    End,
}

impl Print {
    fn of<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> Self {
        let whole = fingerprint(parts);
        Self((whole ^ (whole >> 32)) as u32)
    }

    pub fn of_template(identity: &str) -> Self {
        Self::of([identity])
    }

    /// The app's own namespace is left out, so that the records of a fleet are alike and compress.
    pub fn of_object(object: &ObjectRef, home: &str) -> Self {
        Self::of([object.kind.name, &object.name, if object.namespace == home { "" } else { &object.namespace }])
    }

    pub fn of_target(target: Option<&Target>) -> Self {
        let Some(Target { sources, revisions }) = target else {
            return Self::default();
        };
        Self::of([sources.json()].into_iter().chain(revisions.iter().map(String::as_str)))
    }
}

impl WorkloadRecord {
    /// The good template, unless the app's good target has changed since it was noted.
    pub fn good_for(&self, target: Option<&Target>) -> Option<Print> {
        self.good.filter(|good| good.target == Print::of_target(target)).map(|good| good.template)
    }

    /// The pause at which it stands with its gates closed, and since when.
    pub fn pause(&self) -> Option<(u16, Time)> {
        match self.stand? {
            (Stand::Step(step), since) if step > self.passed => Some((step, since)),
            _ => None,
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.stand, Some((Stand::End, _)))
    }

    pub fn before_any_step(self) -> Self {
        Self { stand: None, allowed: 0, passed: 0, has_skipped: false, debt: None, ..self }
    }

    /// A flight begins. False if the record was there for an undo alone, and can go.
    pub(super) fn take_off(&mut self) -> bool {
        (self.awaits_release, self.allowed, self.may_retry, self.undone_to) = (true, 0, false, None);
        self.release.or(self.proved).or(self.had_pods).is_some()
    }

    /// Between flights, only its templates matter.
    pub(super) fn at_rest(self) -> Self {
        Self { key: self.key, good: self.good, release: self.release, proved: self.release, ..Self::default() }
    }
}
