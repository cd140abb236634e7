//! Logs the moment at which a run comes to need a person. A stall has an entry of its own kind.

use crate::api::status::{Phase, RolloutStatus, Transition, TransitionKind, WaitReason};
use crate::model::Time;

/// It names no cluster, so a hundred clusters that wait at the same step are one need.
#[derive(PartialEq)]
struct Need {
    run: u32,
    reason: WaitReason,
    stage: Option<String>,
}

/// An entry for each need that `after` has and `before` had not, oldest run first.
pub fn note(before: &RolloutStatus, after: &mut RolloutStatus, now: Time) -> Vec<Transition> {
    forget_granted(after);
    let known = needs(before);
    let mut entries = Vec::new();
    for Need { run, reason, stage } in needs(after).into_iter().filter(|need| !known.contains(need)) {
        // The wait for an approval gives way whenever Argo CD compares the stage's apps, as after each commit.
        if let Some(run) = after.run_mut(run).filter(|_| reason == WaitReason::Approval)
            && std::mem::replace(&mut run.approval_asked, stage.clone()) == stage
        {
            continue;
        }
        let lane = after.lanes().find(|lane| lane.run.is_some_and(|it| it.number == run));
        let current = lane.and_then(|lane| lane.stages.iter().find(|stage| !stage.state.is_cleared()));
        entries.push(Transition {
            stage: stage.or(current.map(|stage| stage.title())),
            ..Transition::new(TransitionKind::PersonNeeded, run, now, after.message_of(run).to_owned())
        });
    }
    entries
}

/// A pause is none, since a person has asked for it. Nor is a failure that the next commit may mend.
fn needs(status: &RolloutStatus) -> Vec<Need> {
    let waits = status.lanes().rev().filter_map(|lane| {
        let wait = lane.waiting_on.filter(|wait| wait.reason.needs_a_person() && wait.reason > WaitReason::Retry)?;
        Some(Need { run: lane.run?.number, reason: wait.reason, stage: wait.stage.clone() })
    });
    let is_at_rest = matches!(status.phase, Phase::Failed | Phase::RolledBack | Phase::Healthy);
    let held = status.run.as_ref().filter(|run| run.held && is_at_rest);
    waits.chain(held.map(|run| Need { run: run.number, reason: WaitReason::Retry, stage: None })).collect()
}

/// An edit of the stage takes its approval back, and it is then asked for again.
fn forget_granted(status: &mut RolloutStatus) {
    let earlier = status.earlier_runs.iter_mut().map(|earlier| (&mut earlier.run, &earlier.stages));
    for (run, stages) in status.run.iter_mut().map(|run| (run, &status.stages)).chain(earlier) {
        run.approval_asked.take_if(|asked| stages.iter().any(|it| it.name == *asked && it.approved_at.is_some()));
    }
}
