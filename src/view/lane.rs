//! A run with its stages: the latest, or an earlier one that is still under way.

use crate::api::status::{RolloutStatus, Run, StageState, StageStatus, WaitReason, WaitingOn, WorkloadStatus};

#[derive(Clone, Copy)]
pub struct Lane<'a> {
    pub run: &'a Run,
    pub stages: &'a [StageStatus],
    /// The status names one wait only, so the latest run has none here while an earlier run's is more urgent.
    pub waiting_on: Option<&'a WaitingOn>,
    status: &'a RolloutStatus,
}

/// A stage, or one value of a split stage, as the run that has it sees it.
#[derive(Clone, Copy)]
pub struct Held<'a> {
    pub stage: &'a StageStatus,
    pub lane: Lane<'a>,
}

impl<'a> Lane<'a> {
    /// Newest first. None before the first run.
    pub fn all(status: &'a RolloutStatus) -> impl DoubleEndedIterator<Item = Self> + Clone {
        let lanes = status.lanes();
        lanes.filter_map(move |it| Some(Self { run: it.run?, stages: it.stages, waiting_on: it.waiting_on, status }))
    }

    pub fn number(self) -> u32 {
        self.run.number
    }

    pub fn is_latest(self) -> bool {
        self.status.run.as_ref().is_some_and(|latest| latest.number == self.number())
    }

    pub fn is_under_way(self) -> bool {
        self.run.outcome.is_none()
    }

    pub fn wait_reason(self) -> Option<WaitReason> {
        self.waiting_on.map(|wait| wait.reason)
    }

    /// A split stage has passed when all its parts have.
    pub fn has_passed(self, stage: &str) -> bool {
        let mut parts = self.stages.iter().filter(|part| part.name == stage).peekable();
        parts.peek().is_some() && parts.all(|part| part.state.is_cleared())
    }

    /// The stage that it is in, waits to enter, or stopped in.
    pub fn current_stage(self) -> Option<&'a StageStatus> {
        self.stages.iter().find(|stage| !stage.state.is_cleared())
    }

    /// The stage that it is in, or stopped in.
    pub fn open_stage(self) -> Option<&'a StageStatus> {
        self.current_stage().filter(|stage| stage.state != StageState::Pending)
    }

    /// The stage that it cannot enter until an older run has left it.
    pub fn queued_at(self) -> Option<&'a StageStatus> {
        let next = self.current_stage().filter(|stage| self.is_under_way() && stage.state == StageState::Pending)?;
        Self::all(self.status).any(|it| it.number() < self.number() && !it.has_passed(&next.name)).then_some(next)
    }

    /// The stage whose approval it waits for. That may have passed already, and have a cluster to catch up.
    pub fn stage_to_approve(self) -> Option<&'a str> {
        let wait = self.waiting_on.filter(|wait| wait.reason == WaitReason::Approval)?;
        // A status in format 1 does not name it.
        wait.stage.as_deref().or(self.current_stage().map(|stage| stage.name.as_str()))
    }

    /// The older run that waits for approval at the stage where this one waits for its turn.
    /// Approving this one supersedes that one.
    pub fn unapproved_ahead(self) -> Option<Self> {
        let stage = self.queued_at()?.name.as_str();
        Self::all(self.status).find(|it| it.number() < self.number() && it.stage_to_approve() == Some(stage))
    }

    /// Its in-cluster rollouts, as far as the status lists them.
    pub fn workloads(self) -> impl Iterator<Item = &'a WorkloadStatus> {
        self.status.workloads.iter().filter(move |it| it.run.map_or(self.is_latest(), |run| run == self.number()))
    }

    /// Those of them that wait for `echelon approve`.
    pub fn waiting_steps(self) -> impl Iterator<Item = &'a WorkloadStatus> {
        self.workloads().filter(|it| it.needs_approval)
    }
}

impl<'a> Held<'a> {
    /// Each stage with the newest run that has begun it. One that none has begun is with the run that will come first.
    pub fn all(status: &'a RolloutStatus) -> Vec<Self> {
        let Some(latest) = Lane::all(status).next() else { return Vec::new() };
        let in_lane = |lane: Lane<'a>, position: usize, like: &StageStatus| {
            let is_it = |stage: &&StageStatus| (&stage.name, &stage.split) == (&like.name, &like.split);
            let stage = lane.stages.get(position).filter(is_it).or_else(|| lane.stages.iter().find(is_it));
            stage.map(|stage| Self { stage, lane })
        };
        let holder = |(position, stage): (usize, &'a StageStatus)| {
            let mut views = Lane::all(status).filter_map(|lane| in_lane(lane, position, stage));
            let begun = views.clone().find(|it| it.stage.state != StageState::Pending);
            begun.or(views.next_back()).unwrap_or(Self { stage, lane: latest })
        };
        let mut held: Vec<_> = latest.stages.iter().enumerate().map(holder).collect();
        // An earlier run may be in a value of a split stage that the latest run does not have.
        for lane in Lane::all(status).skip(1) {
            let is_listed = |stage: &StageStatus| held.iter().any(|it| it.stage.title() == stage.title());
            if let Some(stage) = lane.open_stage().filter(|stage| !is_listed(stage)) {
                held.push(Self { stage, lane });
            }
        }
        held
    }

    pub fn has_begun(self) -> bool {
        self.stage.state != StageState::Pending
    }
}
