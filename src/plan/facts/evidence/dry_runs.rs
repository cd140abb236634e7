//! What an app's dry run has answered.

use std::sync::Arc;

use chrono::TimeDelta;

use crate::model::state::Contents;
use crate::model::{Blocked, DryRun, DryRunId, OperationPhase, Time};
use crate::plan::facts::app::GovernedApp;

const FIRST_PAUSE: TimeDelta = TimeDelta::seconds(2);
const LONGEST_PAUSE: TimeDelta = TimeDelta::minutes(1);
/// A dry run on a cluster that drops packets hangs, for minutes. Rendering takes less than this.
const HANGS_AFTER: TimeDelta = TimeDelta::minutes(2);

/// One thing that a run asks of an app by a dry run.
#[derive(Clone)]
pub struct Question {
    pub rollout: Arc<str>,
    pub run: u32,
    pub number: u32,
}

pub enum Answer<'a> {
    /// It is to be asked under this id, from this time on. `failure` is what went wrong last time.
    Due {
        id: DryRunId,
        at: Time,
        failure: Option<&'a str>,
    },
    /// A dry run or another operation has not ended.
    Awaited {
        blocked: Option<Blocked>,
        has_failed_before: bool,
    },
    Given(Contents),
}

impl<'a> GovernedApp<'a> {
    fn dry_run_for(&self, question: &Question) -> Option<&'a DryRun> {
        self.live.dry_run.as_ref().filter(|DryRun { id, .. }| {
            (&id.rollout, id.run, id.question) == (&question.rollout, question.run, question.number)
        })
    }

    pub fn was_asked(&self, question: &Question) -> bool {
        self.dry_run_for(question).is_some()
    }

    pub fn answer(&self, question: &Question) -> Answer<'a> {
        let asked = self.dry_run_for(question);
        let Question { rollout, run, number } = question.clone();
        let first = DryRunId { rollout, run, question: number, failures: 0, was_unreachable: false };
        match asked {
            _ if self.live.is_busy() || self.live.is_in_a_dry_run() => Answer::Awaited {
                blocked: asked.and_then(|asked| asked.blocked),
                has_failed_before: asked.is_some_and(|asked| asked.id.failures > 0),
            },
            None => Answer::Due { id: first, at: Time::MIN_UTC, failure: None },
            Some(asked) if asked.phase == OperationPhase::Succeeded => {
                Answer::Given(if asked.empties { Contents::Nothing } else { Contents::Some })
            }
            Some(asked) => Answer::Due {
                id: DryRunId {
                    failures: asked.id.failures.saturating_add(1),
                    was_unreachable: asked.is_unreachable,
                    ..first
                },
                at: self.live.seen.dry_run_since + (FIRST_PAUSE * (1 << asked.id.failures.min(5))).min(LONGEST_PAUSE),
                failure: Some(&asked.message),
            },
        }
    }

    /// Argo CD does not compare an app after a dry run, so until then its health may be from before a crash.
    pub fn was_compared_after_its_dry_run(&self) -> bool {
        self.was_refreshed_since(self.live.seen.dry_run_since)
    }

    /// From when the dry run for this question shows that the cluster does not answer.
    pub fn is_unreachable_at(&self, question: &Question) -> Option<Time> {
        let asked = self.dry_run_for(question).filter(|asked| asked.blocked.is_none())?;
        match asked.phase {
            OperationPhase::Succeeded => None,
            OperationPhase::Failed => asked.is_unreachable.then_some(Time::MIN_UTC),
            _ if asked.id.was_unreachable => Some(Time::MIN_UTC),
            OperationPhase::Requested => None,
            _ => Some(self.live.seen.dry_run_since + HANGS_AFTER),
        }
    }

    /// Argo CD's words on its dry run, unless that has succeeded.
    pub fn dry_run_trouble(&self) -> Option<&'a str> {
        let dry_run = self.live.dry_run.as_ref().filter(|dry_run| dry_run.phase != OperationPhase::Succeeded);
        dry_run.map(|dry_run| dry_run.message.as_str())
    }

    /// A dry run is in the way of a sync, and Argo CD has taken it up.
    pub fn has_dry_run_to_end(&self) -> bool {
        self.live.dry_run.as_ref().is_some_and(|dry_run| dry_run.phase == OperationPhase::Running)
    }

    /// What a comparison at the pin shows that the release leaves of it.
    pub fn compared_contents(&self) -> Option<Contents> {
        let is_at_pin = self.target.is_some() && self.reported() == self.target.as_ref() && !self.glance.is_busy;
        is_at_pin.then_some(if self.glance.empties { Contents::Nothing } else { Contents::Some })
    }
}
