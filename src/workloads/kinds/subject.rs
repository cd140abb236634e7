//! What is the same for every kind: reading a workload, and the write that each verb needs.

use std::sync::Arc;

use serde_json::Value;

use crate::api::strategy::Batches;
use crate::api::value::Budget;
use crate::model::{Progress, Revision, Time, Workload, WorkloadState, WorkloadVerb};
use crate::quote::{clip, excerpt};
use crate::workloads::history::{self, Past, controller_of, hash_of};
use crate::workloads::object::{Edit, Fields, Object, Write};
use crate::workloads::pods;

use super::marks::{CLAIMED_BY, SUSPENDED_BY};
use super::{Kind, batches, behaviour};

const MAX_ANALYSIS: usize = 160;

/// One workload as it was read, and who asks about it.
pub struct Subject {
    pub kind: &'static dyn Kind,
    pub own: Object,
    pub referred: Option<Object>,
    /// Newest first.
    pub history: Vec<Known>,
    /// Those that its selector matches, which may be another's.
    pub pods: Vec<Arc<Value>>,
    pub batches: Vec<Budget>,
    /// The UID of the ProgressiveRollout.
    pub rollout: String,
    /// The identity of its present template.
    template: String,
}

/// A revision, and what it is to the workload.
pub struct Known {
    pub past: Past,
    pub is_present: bool,
    /// The identity of its template. `None` if it is not the workload's own, so that nothing can return to it.
    template: Option<String>,
}

impl Subject {
    pub fn new(own: Object, referred: Option<Object>, batches: &Batches, rollout: &str) -> Self {
        let (kind, batches) = (behaviour(own.id.kind), (own.id.kind.batches)(batches).to_vec());
        let (history, pods, rollout) = (Vec::new(), Vec::new(), rollout.to_owned());
        let subject = Self { kind, own, referred, history, pods, batches, rollout, template: String::new() };
        Self { template: kind.template(&subject), ..subject }
    }

    /// Takes what its selector matches.
    pub fn learn(&mut self, history: impl Iterator<Item = Past>, pods: Vec<Arc<Value>>) {
        let keeper = self.keeper();
        // A revision may spell a template differently from its workload, so its name counts too.
        let update = hash_of(keeper.text("/status/updateRevision"));
        let known = |past: Past| {
            if controller_of(&past.0) != keeper.text("/metadata/uid") {
                let specs = [past.template(), self.holder().at(history::TEMPLATE)];
                let [theirs, ours] = specs.map(|template| history::identity(template.at("/spec")));
                let is_beside = self.kind.has_beside(self, &past);
                return is_beside.then_some(Known { past, is_present: theirs == ours, template: None });
            }
            let is_named = !update.is_empty() && past.hash() == update && keeper.is_observed();
            let template = if is_named { self.template.clone() } else { self.kind.past_template(&past) };
            Some(Known { is_present: template == self.template, past, template: Some(template) })
        };
        let mut history = Vec::from_iter(history.filter(|past| past.template().is_object()).filter_map(known));
        history.sort_by_key(|known| std::cmp::Reverse(known.past.number()));
        (self.history, self.pods) = (history, pods);
    }

    pub fn workload(&self, now: Time) -> Workload {
        let mut progress = self.kind.progress(self);
        progress.message = excerpt(&progress.message);
        progress.analysis = progress.analysis.map(|analysis| clip(excerpt(&analysis), MAX_ANALYSIS));
        let mark = |key| self.own.annotation(key).map(str::to_owned);
        Workload {
            object: self.own.id.clone(),
            template_holder: self.holder().id.clone(),
            template: self.template.clone(),
            since: now,
            pods: pods::count(self),
            suspended_by: mark(SUSPENDED_BY).filter(|_| self.is_suspended()),
            claimed_by: mark(CLAIMED_BY),
            has_a_lapsed_mark: self.has_a_lapsed_mark(),
            needs_mending: self.mend().is_some(),
            can_be_finished: self.finish().is_some(),
            revisions: self.revisions(),
            progress,
        }
    }

    /// The next write that a verb needs, if it was decided on `template` and still applies.
    pub fn write_for(&self, template: &str, verb: &WorkloadVerb) -> Result<Option<Write>, String> {
        use WorkloadState::{Analysing, Moving, Waiting};
        let Progress { state, step, timed, has_given_up, .. } = self.kind.progress(self);
        let is_sound = || !has_given_up && !pods::count(self).are_lacking();
        let (kind, partitioned) = (self.kind, self.kind.partitioned());
        Ok(match verb {
            _ if self.template != template => None,
            WorkloadVerb::Approve { step: meant } if state == Waiting && step == *meant && is_sound() => {
                kind.approve(self)
            }
            WorkloadVerb::SkipSteps if matches!(state, Waiting | Analysing | Moving) && is_sound() => {
                kind.skip_steps(self)
            }
            WorkloadVerb::HoldPause if timed.is_some() => kind.hold_pause(self),
            WorkloadVerb::Suspend if state != Waiting => self.suspend(),
            WorkloadVerb::Resume if self.has_own(SUSPENDED_BY) => self.unpause(),
            WorkloadVerb::Retry if has_given_up => kind.retry(self),
            WorkloadVerb::Claim => partitioned.and_then(|kind| batches::claim(kind, self)),
            WorkloadVerb::Release => partitioned.and_then(|kind| batches::release(kind, self)),
            WorkloadVerb::Disown => self.disown(),
            WorkloadVerb::Mend => self.mend(),
            WorkloadVerb::Undo { to } if to != template => kind.restore(self, self.past(to)?),
            WorkloadVerb::Finish => self.finish(),
            _ => None,
        })
    }

    pub fn holder(&self) -> &Object {
        self.referred.as_ref().unwrap_or(&self.own)
    }

    pub fn keeper(&self) -> &Object {
        self.kind.keeper(self)
    }

    pub fn keeper_kind(&self) -> &'static dyn Kind {
        behaviour(self.keeper().id.kind)
    }

    pub(super) fn has_own(&self, mark: &str) -> bool {
        self.own.annotation(mark) == Some(&self.rollout)
    }

    fn is_suspended(&self) -> bool {
        self.kind.suspension().is_some_and(|flag| self.own.is_true(flag))
    }

    /// Someone else's suspension gets no mark, so that echelon never lifts it on the way forward.
    fn suspend(&self) -> Option<Write> {
        let flag = self.kind.suspension().filter(|_| !self.is_suspended())?;
        self.own.edit().set(flag, true).annotate(SUSPENDED_BY, Some(&self.rollout)).write()
    }

    /// Not before its controller knows of a restored template, or it would go on with the bad one.
    fn unpause(&self) -> Option<Write> {
        let flag = self.kind.suspension()?;
        let edit = self.own.edit().clear(flag).annotate(SUSPENDED_BY, None);
        edit.write().filter(|_| self.holder().is_observed())
    }

    fn disown(&self) -> Option<Write> {
        let unmark = |edit: Edit<'_>| match self.has_own(SUSPENDED_BY) {
            true => edit.annotate(SUSPENDED_BY, None).write(),
            false => edit.write(),
        };
        match self.kind.partitioned().filter(|_| self.has_own(CLAIMED_BY)) {
            Some(kind) => unmark(batches::disowned(kind, self)),
            None => unmark(self.own.edit()),
        }
    }

    /// The mark of a suspension that someone has lifted would make their next one pass for echelon's.
    fn has_a_lapsed_mark(&self) -> bool {
        self.has_own(SUSPENDED_BY) && self.kind.suspension().is_some() && !self.is_suspended()
    }

    fn mend(&self) -> Option<Write> {
        if self.has_a_lapsed_mark() {
            self.own.edit().annotate(SUSPENDED_BY, None).write()
        } else {
            self.kind.mend(self)
        }
    }

    fn finish(&self) -> Option<Write> {
        if self.is_suspended() { self.unpause() } else { self.kind.finish(self).or_else(|| self.mend()) }
    }

    fn past(&self, template: &str) -> Result<&Past, String> {
        let found = self.history.iter().find(|known| known.template.as_deref() == Some(template));
        let gone = || format!("{} no longer has the revision to return to: undo to another one", self.own.id);
        found.map(|known| &known.past).ok_or_else(gone)
    }

    /// The previous revision is not simply the second: a paused Deployment has none yet for its
    /// present template, and a release that replaced an unfinished one goes back to the stable one.
    fn revisions(&self) -> Vec<Revision> {
        let own = self.history.iter().filter(|known| known.template.is_some());
        let (mut others, stable) = (own.clone().filter(|known| !known.is_present), self.kind.stable(self));
        let previous = others.clone().find(|known| Some(known.past.hash()) == stable);
        let previous = previous.or_else(|| others.next()).map(|known| known.past.number());
        let present = own.clone().find(|known| known.is_present).map(|known| known.past.created());
        own.map(|Known { past, template, .. }| Revision {
            number: past.number(),
            template: template.clone().unwrap_or_default(),
            previous: Some(past.number()) == previous,
            was_left: present.is_some_and(|present| past.created() > present),
            images: history::images(past.template()),
        })
        .collect()
    }
}
