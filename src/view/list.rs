//! Many rollouts, ordered by what they wait for. Those that need a person come first.

use serde::Serialize;

use super::invocation::Invocation;
use super::report::Summary;
use super::rollout::Rollout;
use crate::api::status::{Phase, WaitReason};

#[derive(Serialize)]
pub struct List {
    items: Vec<Summary>,
}

/// From the most urgent to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    Failed,
    Misconfigured,
    Held,
    Approval,
    Paused,
    /// Only a newer echelon knows its phase.
    Foreign,
    RollingBack,
    UnderWay,
    Waiting,
    RolledBack,
    NotStarted,
    Healthy,
}

impl Category {
    pub fn of(summary: &Summary) -> Self {
        use WaitReason::{Approval, Configuration, InCluster, PruneConfirmation, Resume, Retry, StepApproval};
        let Some(phase) = summary.phase else { return Self::Foreign };
        // After the latest run has failed, the status no longer speaks for an earlier run that needs a person.
        let own = summary.waiting_on.as_ref().map(|it| it.reason);
        let earlier = summary.earlier_runs.iter().filter_map(|it| it.wait_reason());
        let for_a_person = own.into_iter().chain(earlier).filter(|reason| reason.needs_a_person()).min();
        match (phase, for_a_person) {
            (_, Some(Configuration)) => Self::Misconfigured,
            (Phase::Failed, _) => Self::Failed,
            (_, Some(Retry | InCluster)) => Self::Held,
            (_, Some(Approval | StepApproval | PruneConfirmation)) => Self::Approval,
            (Phase::Paused, _) | (_, Some(Resume)) => Self::Paused,
            (Phase::RollingBack, _) => Self::RollingBack,
            (Phase::Progressing | Phase::Terminating, _) => Self::UnderWay,
            (Phase::Waiting, _) => Self::Waiting,
            (Phase::RolledBack, _) => Self::RolledBack,
            (Phase::Initial, _) => Self::NotStarted,
            (Phase::Healthy, _) => Self::Healthy,
        }
    }
}

impl List {
    pub fn new(rollouts: &[Rollout], invocation: &Invocation) -> Self {
        let summaries = rollouts.iter().map(|it| Summary::new(it, invocation));
        let mut items: Vec<_> = summaries.collect();
        items.sort_by_cached_key(|it| (Category::of(it), it.namespace.clone(), it.name.clone()));
        Self { items }
    }

    pub fn items(&self) -> &[Summary] {
        &self.items
    }
}
