//! What is the same for every kind: reading a workload, and the write that each verb needs.

use crate::api::value::Budget;
use crate::model::{Revision, Time, Workload, WorkloadState, WorkloadVerb};
use crate::workloads::history::Past;
use crate::workloads::object::{Fields, Object, Write};

use super::{CLAIMED_BY, Kind, Progress, STASHED_PARTITION, SUSPENDED_BY};

const MAX_MESSAGE: usize = 300;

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

    pub(super) fn holder(&self) -> &Object {
        self.referred.as_ref().unwrap_or(&self.own)
    }

    pub(super) fn has_own(&self, mark: &str) -> bool {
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
