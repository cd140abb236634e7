//! The goal of a rollback and of an undo: the good template reaches every pod, past its steps, pauses and analysis.

use super::Scene;
use super::holding::hold_its_pause;
use super::reading::act_on;
use super::records::Tracked;
use crate::model::{Workload, WorkloadState, WorkloadVerb};
use crate::plan::facts::evidence::Steps;
use crate::plan::{Decision, GovernedApp};

/// The sync brings the template back.
pub fn bring_back<'a>(scene: &Scene<'_, 'a>, out: &mut Decision<'a>, tracked: &Tracked<'_>) -> Steps {
    let workload = tracked.workload;
    if !workload.object.kind.can_wait() {
        return Steps::NotDriven;
    }
    if let Some(steps) = scene.await_the_release(out, tracked) {
        if tracked.is_applied {
            hold_its_pause(out, scene.app, workload);
        }
        return steps;
    }
    let is_there = workload.is_finished() && !workload.progress.has_given_up && !workload.pods.are_lacking();
    if hasten(out, scene.app, workload) && is_there { Steps::done(workload) } else { scene.wait_for(out, workload) }
}

/// For a workload that is known to have the good template. True if there is nothing left to write.
pub fn hasten(out: &mut Decision<'_>, app: &GovernedApp<'_>, workload: &Workload) -> bool {
    // Until its controller has seen the template, whatever is lifted would let the bad one on.
    if workload.can_be_finished && workload.state() != WorkloadState::Stale {
        act_on(out, app, workload, WorkloadVerb::Finish);
    }
    !workload.can_be_finished
}
