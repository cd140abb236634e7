//! What each kind's state means, and what to write to it. Nothing here does I/O.
//!
//! A new kind is a file that implements [`Kind`], a line in [`ALL`], and a table in `tests/`. No kind
//! imports another: one that drives a workload asks [`behaviour`] about it.

mod argo_rollout;
mod batches;
mod clone_set;
mod daemon_set;
mod deployment;
mod kruise_rollout;
mod marks;
mod stateful_set;
mod subject;
#[cfg(test)]
pub(super) mod tests;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::model::{Progress, WorkloadKind};

pub use self::argo_rollout::ARGO_ROLLOUT;
use self::batches::Partitioned;
pub use self::clone_set::CLONE_SET;
pub use self::deployment::DEPLOYMENT;
pub use self::kruise_rollout::KRUISE_ROLLOUT;
pub use self::marks::{is_claimed, is_marked_by};
pub use self::stateful_set::STATEFUL_SET;
pub use self::subject::Subject;
use super::history::{CONTROLLER_REVISION, Past, TEMPLATE, identity};
use super::object::{Edit, Fields, Object, Write};

const ALL: [(WorkloadKind, &dyn Kind); 8] = [
    (DEPLOYMENT, &deployment::Deployment),
    (KRUISE_ROLLOUT, &kruise_rollout::KruiseRollout),
    (ARGO_ROLLOUT, &argo_rollout::ArgoRollout),
    (CLONE_SET, &clone_set::CloneSet),
    (STATEFUL_SET, &stateful_set::StatefulSet),
    (stateful_set::ADVANCED, &stateful_set::StatefulSet),
    (daemon_set::DAEMON_SET, &daemon_set::DaemonSet),
    (daemon_set::ADVANCED, &daemon_set::DaemonSet),
];

/// The kind of a manifest, if it is a workload.
pub fn of(group: &str, kind: &str) -> Option<WorkloadKind> {
    ALL.iter().map(|(known, _)| *known).find(|known| known.kind == kind && known.group() == group)
}

pub(super) fn behaviour(kind: WorkloadKind) -> &'static dyn Kind {
    ALL.iter().find(|(known, _)| *known == kind).unwrap_or(&ALL[0]).1
}

/// Why this object is not to be driven at all, and the cure.
pub(super) fn stands_aside(object: &Object) -> Option<String> {
    let controlled = controller_of(object).map(|driver| {
        format!(
            "{} is left to the {driver:?} that controls it: list that one in the same Application, or step it yourself",
            object.id
        )
    });
    controlled.or_else(|| behaviour(object.id.kind).stands_aside(object))
}

fn controller_of(object: &Object) -> Option<WorkloadKind> {
    ALL.iter().find(|(_, kind)| kind.controls(object)).map(|(driver, _)| *driver)
}

/// [`Subject::write_for`] has checked the template, the state and the step before any write is
/// asked for. Each write is `None` once there is nothing left to do.
pub trait Kind: Sync {
    fn progress(&self, subject: &Subject) -> Progress;

    // How it is stepped.

    /// How to move its partition, if echelon can take it through batches.
    fn partitioned(&self) -> Option<&dyn Partitioned> {
        None
    }

    /// Ends the pause that it is at.
    fn approve(&self, subject: &Subject) -> Option<Write> {
        batches::approve(self.partitioned()?, subject)
    }

    /// Keeps the timed pause that it is at from ending by itself.
    fn hold_pause(&self, _: &Subject) -> Option<Write> {
        None
    }

    /// Skips the steps that remain.
    fn skip_steps(&self, subject: &Subject) -> Option<Write> {
        batches::open(self.partitioned()?, subject, subject.own.edit()).write()
    }

    /// The flag that suspends it between pauses.
    fn suspension(&self) -> Option<&'static str> {
        None
    }

    /// Lifts its controller's abort.
    fn retry(&self, _: &Subject) -> Option<Write> {
        None
    }

    /// Makes an earlier write take effect, or clears what is left of one.
    fn mend(&self, subject: &Subject) -> Option<Write> {
        batches::refit(self.partitioned()?, subject)
    }

    // Its way back.

    /// Puts an earlier template back.
    fn restore(&self, subject: &Subject, past: &Past) -> Option<Write> {
        let edit = subject.holder().edit().set(TEMPLATE, past.bare_template());
        match self.partitioned() {
            Some(kind) => batches::open_for_good(kind, subject, edit).write(),
            None => edit.write(),
        }
    }

    /// The next write that takes its template to every pod. Its suspension has been lifted.
    fn finish(&self, subject: &Subject) -> Option<Write> {
        batches::finish(self.partitioned()?, subject)
    }

    // What it drives.

    /// Why this object is not to be driven at all, and the cure.
    fn stands_aside(&self, _: &Object) -> Option<String> {
        None
    }

    /// The object that holds its pod template, if that is another.
    fn reference(&self, _: &Object) -> Option<Reference> {
        None
    }

    /// One of this kind has taken that workload over.
    fn controls(&self, _workload: &Object) -> bool {
        false
    }

    /// The object that owns its revisions, and says how many pods there are to be.
    fn keeper<'a>(&self, subject: &'a Subject) -> &'a Object {
        subject.holder()
    }

    /// A ReplicaSet that the keeper does not own, and that has pods of this workload all the same.
    fn has_beside(&self, _: &Subject, _: &Past) -> bool {
        false
    }

    // Its templates.

    /// The identity of its present template.
    fn template(&self, subject: &Subject) -> String {
        identity(subject.holder().at(TEMPLATE))
    }

    /// The identity of an earlier one.
    fn past_template(&self, past: &Past) -> String {
        identity(past.template())
    }

    /// While a release is under way, the [`Past::hash`] of the revision that it replaces.
    fn stable<'a>(&self, _: &'a Subject) -> Option<&'a str> {
        None
    }

    // As the keeper of pods, for itself or under a kind that drives it.

    fn history_kind(&self) -> &'static str {
        CONTROLLER_REVISION
    }

    fn wanted(&self, keeper: &Object) -> i64 {
        keeper.replicas()
    }

    /// How many pods its partition lets update.
    fn admitted(&self, keeper: &Object) -> i64 {
        self.partitioned().map_or(0, |kind| kind.admits(batches::partition(kind, keeper), keeper))
    }

    /// Every pod runs its template and is available.
    fn has_converged(&self, keeper: &Object) -> bool {
        keeper.counts_all(&["replicas", "updatedReplicas", "availableReplicas"])
    }

    /// Argo CD will not call it Healthy, even once it has converged.
    fn is_misread(&self, _keeper: &Object) -> bool {
        false
    }

    /// Lifts the pause or the partition with which a driver has held it.
    fn unhold<'a>(&self, keeper: &'a Object) -> Edit<'a> {
        match self.partitioned().filter(|_| self.admitted(keeper) < self.wanted(keeper)) {
            Some(kind) => keeper.edit().set(&kind.field(keeper, "partition"), 0),
            None => keeper.edit(),
        }
    }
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

/// The words of its controller, if it has missed its own deadline.
fn missed_deadline(workload: &Object) -> Option<&str> {
    let progressing = workload.condition("Progressing");
    (progressing.text("/reason") == "ProgressDeadlineExceeded").then(|| progressing.text("/message"))
}

/// What to say of a status that a later version of its controller may have.
fn unknown(field: &str, value: &str) -> String {
    format!("its {field} is {value:?}, which echelon does not know: step it yourself, or upgrade echelon")
}

/// A step's number, or a count of steps, from outside.
fn small(number: impl TryInto<u16>) -> u16 {
    number.try_into().unwrap_or(0)
}

fn percentage(part: i64, whole: i64) -> Option<u8> {
    u8::try_from(part.saturating_mul(100).checked_div(whole)?.min(100)).ok()
}

impl Serialize for WorkloadKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl<'de> Deserialize<'de> for WorkloadKind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let found = ALL.iter().map(|(kind, _)| *kind).find(|kind| kind.name == name);
        found.ok_or_else(|| D::Error::custom("no such kind of workload"))
    }
}
