//! Decides whether a wait is over. Success needs proof; in doubt it waits, or ends another way.

use anyhow::Result;

use super::answer::{Answer, failure};
use super::no_run::of_no_run;
use super::observation::Observation;
use super::state::Wait;
use crate::api::status::{Outcome, Run};
use crate::view::Rollout;
use crate::view::wording::some_of;

pub fn decide(wait: &mut Wait, observation: &Observation) -> Result<Answer> {
    let Observation { rollout, run_apps, apps, .. } = *observation;
    if !rollout.is_observed() {
        let progress = "the controller has not seen the latest edit of the spec";
        return Ok(Answer::Pending(progress.to_owned()));
    }
    if let (Some(stage), false) = (&wait.stage, rollout.status.stages.is_empty()) {
        rollout.require_stage(stage)?;
    }
    if let (Some(revision), Some(apps)) = (&wait.revision, apps) {
        wait.sightings.note(revision, apps);
    }
    let answer = match (wait.carrier(rollout, run_apps), &wait.revision) {
        (Some(run), _) if run.number >= wait.first_live_run => of_live_run(wait, rollout, run),
        (Some(run), _) if run.number == wait.first_live_run - 1 => of_ended_run(wait, observation, run),
        (earlier, Some(revision)) => of_no_run(wait, observation, revision, earlier),
        (_, None) => None,
    };
    Ok(answer.unwrap_or_else(|| Answer::Pending(rollout.status.message.clone())))
}

/// A run that was under way during the wait, so its outcome is the answer.
fn of_live_run(wait: &Wait, rollout: &Rollout, run: &Run) -> Option<Answer> {
    let is_latest = run.number == rollout.run_number();
    if run.rollback.is_none() && is_latest && wait.has_passed_stage(rollout) {
        return Some(Answer::Ended(wait.success(run)));
    }
    match run.outcome? {
        Outcome::Succeeded if run.rollback.is_none() => Some(Answer::Ended(wait.success(run))),
        // The next run may carry the same revision, as after an edit of the template.
        Outcome::Superseded if is_latest && wait.revision.is_some() && rollout.is_run_announced() => None,
        _ => Some(Answer::Ended(failure(run))),
    }
}

/// The run that had ended last when the wait began. It is the answer only if no other is coming.
fn of_ended_run(wait: &Wait, observation: &Observation, run: &Run) -> Option<Answer> {
    let rollout = observation.rollout;
    let is_latest = run.number == rollout.run_number();
    let succeeded = run.outcome == Some(Outcome::Succeeded);
    let is_passed = run.rollback.is_none() && (succeeded || is_latest && wait.has_passed_stage(rollout));
    // A coming run matters only if it is for the same revision, and the apps show whether it is.
    let apps_decide = succeeded && wait.revision.is_some() && observation.apps.is_some();
    if rollout.is_run_requested() || rollout.is_run_announced() && !apps_decide {
        return None;
    }
    if !is_passed {
        let is_fixed = wait.revision.is_none() && observation.expects_a_run(None);
        return (!is_fixed).then(|| Answer::Unless(failure(run), observation.patience()));
    }
    let unsynced = observation.unsynced(wait.revision.as_ref());
    if is_latest && !unsynced.is_empty() {
        let progress = format!("not Synced, and no run has begun: {}", some_of(&unsynced, 3));
        return Some(Answer::Pending(progress));
    }
    if is_latest && observation.expects_a_run(wait.revision.as_ref()) {
        return Some(Answer::Pending("a new or edited app needs a run, which has not begun".to_owned()));
    }
    let mut ending = wait.success(run);
    if wait.revision.is_none() && wait.run_at_start != Some(run.number) {
        ending.message += " before this wait began; for a commit that Argo CD has yet to see, pass --revision";
    }
    Some(Answer::Ended(ending))
}
