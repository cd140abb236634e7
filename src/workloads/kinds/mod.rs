//! What each kind's state means, and what to write to it. Nothing here does I/O.
//!
//! A new kind is a file that implements [`Kind`], and a line in [`of`].

mod argo_rollout;
mod clone_set;
mod deployment;
mod kruise_rollout;
mod subject;
#[cfg(test)]
pub(super) mod tests;

use serde_json::Value;

use crate::model::{WorkloadKind, WorkloadState};

pub use self::subject::Subject;
use super::history::{Past, TEMPLATE, identity};
use super::object::{Fields, Object, Write};

const CLAIMED_BY: &str = "echelon.dev/claimed-by";
const STASHED_PARTITION: &str = "echelon.dev/stashed-partition";
const SUSPENDED_BY: &str = "echelon.dev/suspended-by";

pub fn of(kind: WorkloadKind) -> Option<&'static dyn Kind> {
    match kind {
        WorkloadKind::KruiseRollout => Some(&kruise_rollout::KruiseRollout),
        WorkloadKind::ArgoRollout => Some(&argo_rollout::ArgoRollout),
        WorkloadKind::CloneSet => Some(&clone_set::CloneSet),
        WorkloadKind::Deployment => Some(&deployment::Deployment),
        WorkloadKind::StatefulSet | WorkloadKind::DaemonSet => None,
    }
}

/// [`Subject::write_for`] has checked the template, the state and the step before any write is
/// asked for. Each write is `None` once there is nothing left to do.
pub trait Kind: Sync {
    /// As in its manifest.
    fn name(&self) -> &'static str;

    /// The best first.
    fn api_versions(&self) -> &'static [&'static str];

    fn progress(&self, subject: &Subject) -> Progress;

    /// The first write of an undo.
    fn restore(&self, subject: &Subject, past: &Past) -> Option<Write>;

    /// Ends the wait that it is at.
    fn approve(&self, _: &Subject) -> Option<Write> {
        None
    }

    /// The flag that suspends it, if echelon does so on a pause.
    fn suspension(&self) -> Option<&'static str> {
        None
    }

    fn claim(&self, _: &Subject) -> Result<Option<Write>, String> {
        Ok(None)
    }

    fn release(&self, _: &Subject) -> Option<Write> {
        None
    }

    /// Why this object is not to be driven at all, and the cure.
    fn stands_aside(&self, _: &Object) -> Option<String> {
        None
    }

    /// The object that holds its pod template, if that is another.
    fn reference(&self, _: &Object) -> Option<Reference> {
        None
    }

    /// The object that owns its ReplicaSets or ControllerRevisions.
    fn history_keeper<'a>(&self, subject: &'a Subject) -> &'a Object {
        subject.holder()
    }

    /// The identity of its present template.
    fn template(&self, subject: &Subject) -> String {
        identity(subject.holder().at(TEMPLATE))
    }

    /// The identity of an earlier one.
    fn past_template(&self, past: &Past) -> String {
        identity(&past.template)
    }

    /// While a release is under way, the [`Past::hash`] of the revision that it replaces.
    fn stable<'a>(&self, _: &'a Subject) -> Option<&'a str> {
        None
    }
}

#[derive(Debug, PartialEq)]
pub struct Progress {
    pub state: WorkloadState,
    pub step: u16,
    pub steps: u16,
    pub message: String,
    pub misread_by_argo: bool,
}

/// A `workloadRef`.
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

impl Reference {
    fn read(reference: &Value) -> Option<Self> {
        reference.is_object().then(|| Self {
            api_version: reference.text("/apiVersion").to_owned(),
            kind: reference.text("/kind").to_owned(),
            name: reference.text("/name").to_owned(),
        })
    }
}

/// It is a CloneSet that echelon steps at present.
pub fn is_claimed(object: &Object) -> bool {
    object.annotation(CLAIMED_BY).is_some() && !kruise_rollout::controls(object)
}

/// A step's number, or a count of steps, from outside.
fn small(number: impl TryInto<u16>) -> u16 {
    number.try_into().unwrap_or(0)
}
