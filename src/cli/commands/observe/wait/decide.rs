//! Decides whether a wait is over. Success needs proof; in doubt it waits, or ends another way.

use anyhow::Result;

use super::answer::{Answer, ending, failure};
use super::edits;
use super::later::of_later_runs;
use super::no_run::of_no_run;
use super::observation::{Observation, is_synced_and_healthy};
use super::state::Wait;
use crate::api::status::{Outcome, Run};
use crate::cli::exit::Exit;
use crate::view::Rollout;
use crate::view::wording::{self, some_of};

pub fn decide(wait: &mut Wait, observation: &Observation) -> Result<Answer> {
    let Observation { rollout, run_apps, apps, .. } = *observation;
    if !rollout.is_observed() {
        let progress = "the controller has not seen the latest edit of the spec";
        return Ok(Answer::Pending(progress.to_owned()));
    }
    if let (Some(stage), false) = (&wait.stage, rollout.status.stages.is_empty()) {
        rollout.require_stage(stage)?;
    }
    let carrier = wait.carrier(rollout, run_apps);
    if let (Some(revision), Some(apps)) = (wait.revision.clone(), apps) {
        revision.check_traceable(apps, carrier)?;
        wait.sightings.note(&revision, observation, carrier);
        edits::note(wait, observation, &revision);
    }
    let answer = match (carrier, &wait.revision) {
        _ if let Some(first) = wait.successor => of_later_runs(wait, observation, first),
        (Some(run), _) if wait.is_live(run) => of_live_run(wait, rollout, run),
        (Some(run), _) if wait.had_the_last_word(run, observation.is_pipeline()) => {
            of_ended_run(wait, observation, run)
        }
        (earlier, Some(revision)) => of_no_run(wait, observation, revision, earlier),
        (_, None) => None,
    };
    let answer = match (answer, &wait.revision) {
        (Some(Answer::Ended(ending)), Some(revision)) if ending.outcome == Exit::Done => {
            let run = rollout.runs().find(|run| Some(run.number) == ending.run);
            match edits::awaited(wait, observation, revision, run) {
                Some(progress) => Some(Answer::Pending(progress)),
                None if let Some(first) = run.and_then(|run| edits::later_run(wait, observation, run)) => {
                    of_later_runs(wait, observation, first)
                }
                None => Some(Answer::Ended(ending)),
            }
        }
        (answer, _) => answer,
    };
    let own = rollout.status.earlier_runs.iter().find(|it| wait.successor.is_none() && Some(&it.run) == carrier);
    let of_the_latest = rollout.status.latest_message.as_ref().filter(|_| carrier.is_some());
    let message = own.map(|it| &it.message).or(of_the_latest).unwrap_or(&rollout.status.message);
    Ok(answer.unwrap_or_else(|| Answer::Pending(message.clone())))
}

/// A run that was under way during the wait, so its outcome is the answer.
fn of_live_run(wait: &Wait, rollout: &Rollout, run: &Run) -> Option<Answer> {
    let is_latest = run.number == rollout.run_number();
    if wait.has_arrived(rollout, run) && (wait.revision.is_some() || !run.hotfix) {
        return Some(Answer::Ended(wait.success(rollout, run)));
    }
    match run.outcome? {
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
    let is_passed = wait.has_arrived(rollout, run);
    // A coming run matters only if it is for the same revision, and the apps show whether it is.
    let apps_decide = succeeded && wait.revision.is_some() && observation.apps.is_some();
    if rollout.is_run_requested() || rollout.is_run_announced() && !apps_decide {
        return None;
    }
    if !is_passed {
        let is_fixed = wait.revision.is_none() && observation.expects_a_run(None);
        return (!is_fixed).then(|| Answer::Unless(failure(run), observation.patience()));
    }
    if run.hotfix {
        return of_ended_hotfix(wait, observation, run);
    }
    let unsynced = observation.unsynced(wait.revision.as_ref());
    // A branch that has gone back to the revision needs a new run, since the runs in between go on.
    if (is_latest || observation.is_pipeline()) && !unsynced.is_empty() {
        let progress = format!("not Synced, and no run has begun: {}", some_of(&unsynced, 3));
        return Some(Answer::Pending(progress));
    }
    if is_latest && observation.expects_a_run(wait.revision.as_ref()) {
        return Some(Answer::Pending("a new or edited app needs a run, which has not begun".to_owned()));
    }
    let mut ending = wait.success(rollout, run);
    if ending.outcome == Exit::Done && wait.revision.is_none() && wait.run_at_start != Some(run.number) {
        ending.message += " before this wait began; for a commit that Argo CD has yet to see, pass --revision";
    }
    Some(Answer::Ended(ending))
}

/// A hotfix answers for its own revision. It answers for the newest release only if the apps show that they are the same.
fn of_ended_hotfix(wait: &Wait, observation: &Observation, run: &Run) -> Option<Answer> {
    let is_newest = observation.apps.is_some_and(|apps| apps.iter().all(is_synced_and_healthy));
    if wait.revision.is_some() || is_newest {
        return Some(Answer::Ended(wait.success(observation.rollout, run)));
    }
    let message = format!(
        "{} was a hotfix, and the newest release is not out; to wait for the hotfix, pass its --revision",
        wording::run(run)
    );
    let failed = ending(Exit::Failed, run, message);
    (!observation.expects_a_run(None)).then(|| Answer::Unless(failed, observation.patience()))
}
