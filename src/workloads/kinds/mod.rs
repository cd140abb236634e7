//! What each kind's state means, and what to write to it. Nothing here does I/O.
//!
//! A new kind is a file that implements [`Kind`], and a line in [`of`].

mod argo_rollout;
mod clone_set;
mod deployment;
mod kruise_rollout;
#[cfg(test)]
pub(super) mod tests;

use serde_json::Value;

use crate::api::value::Budget;
use crate::model::{Revision, Time, Workload, WorkloadKind, WorkloadState, WorkloadVerb};

use super::history::{Past, TEMPLATE, identity};
use super::object::{Fields, Object, Write};

const CLAIMED_BY: &str = "echelon.dev/claimed-by";
const STASHED_PARTITION: &str = "echelon.dev/stashed-partition";
const SUSPENDED_BY: &str = "echelon.dev/suspended-by";

const MAX_MESSAGE: usize = 300;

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

/// One workload as it was read, and who asks about it.
pub struct Subject {
    pub kind: &'static dyn Kind,
    pub own: Object,
    pub referred: Option<Object>,
    /// Newest first. Empty unless revisions were asked for.
    pub history: Vec<Past>,
    pub batches: Vec<Budget>,
    /// The UID of the ProgressiveRollout.
    pub rollout: String,
}

/// It is a CloneSet that echelon steps at present.
pub fn is_claimed(object: &Object) -> bool {
    object.annotation(CLAIMED_BY).is_some() && !kruise_rollout::controls(object)
}

/// A step's number, or a count of steps, from outside.
fn small(number: impl TryInto<u16>) -> u16 {
    number.try_into().unwrap_or(0)
}

impl Subject {
    pub fn workload(&self, now: Time) -> Workload {
        let progress = self.kind.progress(self);
        let mark = |key| self.own.annotation(key).map(str::to_owned);
        Workload {
            object: self.own.id.clone(),
            template_holder: self.holder().id.clone(),
            template: self.kind.template(self),
            state: progress.state,
            since: now,
            step: progress.step,
            steps: progress.steps,
            message: progress.message.chars().take(MAX_MESSAGE).collect(),
            suspended_by: mark(SUSPENDED_BY).filter(|_| self.is_suspended()),
            claimed_by: mark(CLAIMED_BY),
            misread_by_argo: progress.misread_by_argo,
            revisions: self.revisions(),
        }
    }

    /// The next write that a verb needs, if it was decided on `template` and still applies.
    pub fn write_for(&self, template: &str, verb: &WorkloadVerb) -> Result<Option<Write>, String> {
        let present = self.kind.template(self);
        Ok(match verb {
            // Naming the present revision must not hurry its release on.
            WorkloadVerb::Undo { to } if to == template => None,
            WorkloadVerb::Undo { to } if *to == present => self.finish_undo(),
            _ if present != template => None,
            WorkloadVerb::Undo { to } => self.kind.restore(self, self.past(to)?),
            WorkloadVerb::Approve { step } => self.approve(|at| at == *step),
            WorkloadVerb::Suspend => self.suspend(),
            WorkloadVerb::Resume if self.has_own(SUSPENDED_BY) => self.unpause(),
            WorkloadVerb::Resume => None,
            WorkloadVerb::Claim => self.kind.claim(self)?,
            WorkloadVerb::Release => self.kind.release(self),
            WorkloadVerb::Disown => self.disown(),
        })
    }

    pub fn has_lapsed_suspension(&self) -> bool {
        self.has_own(SUSPENDED_BY) && self.kind.suspension().is_some() && !self.is_suspended()
    }

    fn holder(&self) -> &Object {
        self.referred.as_ref().unwrap_or(&self.own)
    }

    fn has_own(&self, mark: &str) -> bool {
        self.own.annotation(mark) == Some(&self.rollout)
    }

    fn is_suspended(&self) -> bool {
        let flag = self.kind.suspension();
        flag.is_some_and(|flag| self.own.is_true(flag))
    }

    fn approve(&self, is_meant: impl Fn(u16) -> bool) -> Option<Write> {
        let Progress { state, step, .. } = self.kind.progress(self);
        (state == WorkloadState::Waiting && is_meant(step)).then(|| self.kind.approve(self))?
    }

    /// Someone else's suspension gets no mark, so that echelon never lifts it.
    fn suspend(&self) -> Option<Write> {
        let flag = self.kind.suspension().filter(|_| !self.is_suspended())?;
        let edit = self.own.edit().set(flag, true);
        edit.annotate(SUSPENDED_BY, Some(&self.rollout)).write()
    }

    /// Not before its controller knows of a restored template, or it would go on with the bad one.
    fn unpause(&self) -> Option<Write> {
        let flag = self.kind.suspension()?;
        let edit = self.own.edit().clear(flag).annotate(SUSPENDED_BY, None);
        edit.write().filter(|_| self.holder().is_observed())
    }

    fn disown(&self) -> Option<Write> {
        let mut edit = self.own.edit();
        if self.has_own(SUSPENDED_BY) {
            edit = edit.annotate(SUSPENDED_BY, None);
        }
        if self.has_own(CLAIMED_BY) {
            edit = edit.annotate(CLAIMED_BY, None).annotate(STASHED_PARTITION, None);
        }
        edit.write()
    }

    /// The template is back. To its controller that may be a new release, with every gate.
    fn finish_undo(&self) -> Option<Write> {
        self.unpause().or_else(|| self.kind.release(self)).or_else(|| self.approve(|_| true))
    }

    fn past(&self, template: &str) -> Result<&Past, String> {
        let mut history = self.history.iter();
        let found = history.find(|past| self.kind.past_template(past) == template);
        found.ok_or_else(|| {
            let id = &self.own.id;
            format!("{id} no longer has the revision to return to: undo to another one")
        })
    }

    /// The previous revision is not simply the second: a paused Deployment has none yet for its
    /// present template, and a release that replaced an unfinished one goes back to the stable one.
    fn revisions(&self) -> Vec<Revision> {
        let (present, stable) = (self.kind.template(self), self.kind.stable(self));
        let history = self.history.iter();
        let mut others = history.clone().filter(|past| self.kind.past_template(past) != present);
        let previous = others.clone().find(|past| Some(past.hash.as_str()) == stable);
        let previous = previous.or_else(|| others.next()).map(|past| past.number);
        history
            .map(|past| Revision {
                number: past.number,
                template: self.kind.past_template(past),
                previous: Some(past.number) == previous,
                images: past.images(),
            })
            .collect()
    }
}
