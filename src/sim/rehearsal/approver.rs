//! The person in a rehearsal, who gives every approval at once.

use crate::api::request::{Approval, Verb};
use crate::api::status::{RolloutStatus, StageState, WaitReason};
use crate::api::strategy::Strategy;
use crate::model::Time;
use crate::sim::agenda::RolloutId;
use crate::sim::{Action, World};
use crate::view::Lane;

pub struct Approver<'a> {
    pub rollout: RolloutId,
    strategy: &'a Strategy,
    /// The last request that was made, and when.
    last: Option<(String, Time)>,
}

impl<'a> Approver<'a> {
    pub fn new(strategy: &'a Strategy) -> Self {
        Self::of(0, strategy)
    }

    pub fn of(rollout: RolloutId, strategy: &'a Strategy) -> Self {
        Self { rollout, strategy, last: None }
    }

    /// There is one annotation, so of several runs that wait, the others are approved after the answer.
    pub fn look_at(&mut self, status: &RolloutStatus, at: Time, world: &mut World) {
        let Some(value) = Lane::all(status).rev().find_map(|lane| self.approval(lane)) else { return };
        if self.last.replace((value.clone(), at)) != self.last {
            world.act(Action::Request(self.rollout, Verb::Approve, value));
        }
    }

    /// The value of the annotation that would end the run's wait, if the wait is for an approval.
    fn approval(&self, lane: Lane) -> Option<String> {
        let (stage, step) = match lane.wait_reason()? {
            // It is the stage under way, or else one that has passed and has a cluster to catch up.
            WaitReason::Approval => {
                let is_manual = |name| self.strategy.stages.iter().any(|it| it.name == name && it.needs_approval);
                let opened = lane.stages.iter().filter(|stage| stage.state != StageState::Pending);
                (opened.rev().find(|stage| stage.approved_at.is_none() && is_manual(stage.name.as_str()))?, None)
            }
            WaitReason::StepApproval => {
                (lane.stages.iter().find(|stage| stage.in_flight > 0)?, Some(lane.waiting_steps().next()?.step))
            }
            _ => return None,
        };
        Some(format!("{}/{}", lane.number(), Approval { stage: stage.name.clone(), step, cluster: None }))
    }
}
