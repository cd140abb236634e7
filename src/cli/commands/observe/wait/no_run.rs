//! A revision that no run of this wait carries: it is not seen yet, changes nothing, or came too late.

use std::time::Duration;

use super::answer::{Answer, Ending, ending};
use super::observation::{Observation, is_synced, is_synced_and_healthy};
use super::revision::Revision;
use super::state::Wait;
use crate::api::status::{Outcome, Phase, Run, Trigger};
use crate::cli::exit::Exit;
use crate::model::{App, Health};
use crate::view::wording::{self, some_of};

/// Time for Argo CD to look at Git by itself, which by default it does within three minutes.
const POLL: Duration = Duration::from_secs(200);

/// `earlier` is a run that carried it, and had been replaced before the wait began.
pub fn of_no_run(wait: &Wait, observation: &Observation, revision: &Revision, earlier: Option<&Run>) -> Option<Answer> {
    let latest = observation.rollout.status.run.as_ref()?;
    let successor = wording::run(latest);
    if observation.rollout.is_run_announced() {
        return None;
    }
    // The push came before the wait, so a run that looked up the branch later has this commit or a newer one.
    let looked_it_up = latest.follows.is_none() && !latest.hotfix;
    let is_overtaken = latest.number >= wait.first_later_run && revision.is_commit() && looked_it_up;
    let is_head = observation.all_apps().chain(observation.parents()).any(|app| revision.is_reported_by(app));
    if is_overtaken && !is_head {
        // In a pipeline, the first of them to begin is the first to arrive.
        let since = observation.rollout.runs_under_way().into_iter().find(|run| run.number >= wait.first_later_run);
        let since = since.unwrap_or(latest);
        let message = format!("no run carried {revision}, and {} has begun since", wording::run(since));
        let superseded = ending(Exit::Superseded, since, message);
        return Some(Answer::Unless(superseded, observation.patience()));
    }
    if !wait.sightings.is_empty() {
        return of_seen_revision(wait, observation, revision, latest);
    }
    let Some(run) = earlier else {
        let progress = format!("no Application has reported {revision} yet");
        return observation.apps.map(|_| Answer::Pending(progress));
    };
    // Going back to a release that worked is common, and Argo CD may not know of it yet.
    let worked = run.outcome == Some(Outcome::Succeeded);
    let patience = if worked { POLL } else { observation.patience() };
    let message = format!("{revision} was run {}, and {successor} has replaced it", run.number);
    Some(Answer::Unless(ending(Exit::Superseded, run, message), patience))
}

/// Once the latest run has settled, the apps say whether the revision adds anything to it.
fn of_seen_revision(wait: &Wait, observation: &Observation, revision: &Revision, latest: &Run) -> Option<Answer> {
    let status = &observation.rollout.status;
    let succeeded = latest.outcome == Some(Outcome::Succeeded);
    let is_passed = wait.has_arrived(observation.rollout, latest);
    let is_left_out = wait.stage.as_ref().is_some_and(|stage| observation.rollout.left_out(latest, stage));
    let is_halted = !is_passed && latest.is_halted();
    if (!is_passed && !is_halted) || observation.expects_a_run(None) {
        return None;
    }
    // Such a run has left apps as they were, and that they have not been reached does not excuse them.
    let went_round = latest.hotfix || is_left_out || (succeeded && latest.first_stage.is_some());
    let counts =
        |app: &&App| wait.sightings.could_change(app) && (is_halted || went_round || observation.is_reached(app));
    let apps: Vec<_> = observation.all_apps().filter(counts).collect();
    let unheard = apps.iter().filter(|app| !wait.sightings.has_heard(revision, app));
    let unheard: Vec<_> = unheard.map(|app| &app.name).collect();
    if !unheard.is_empty() {
        let progress = format!("Argo CD has yet to compare {} with {revision}", some_of(&unheard, 3));
        return Some(Answer::Pending(progress));
    }
    // After a rollback, a revert changes no app and is what the fleet runs.
    let is_restored = status.phase == Phase::RolledBack && apps.iter().all(|app| app.health == Health::Healthy);
    let has_it = if went_round { is_synced_and_healthy } else { is_synced };
    // An earlier run that goes on has yet to change its apps, to the revision's content or away from it.
    if is_restored && !status.earlier_runs.is_empty() {
        return None;
    }
    if (is_passed || is_restored) && !apps.is_empty() && apps.iter().all(|app| has_it(app)) {
        return Some(Answer::Ended(at_rest(wait, &apps, revision, latest)));
    }
    let message = format!("{revision} starts no run: {}", status.message);
    (is_halted || went_round).then(|| Answer::Unless(ending(Exit::Failed, latest, message), observation.patience()))
}

/// Every app is Synced, at the revision or at a later one.
fn at_rest(wait: &Wait, apps: &[&App], revision: &Revision, latest: &Run) -> Ending {
    let nothing_ran = latest.number < wait.first_live_run;
    let (outcome, message) = match nothing_ran && apps.iter().any(|app| wait.sightings.would_have_changed(app)) {
        true => (Exit::Superseded, format!("{revision} was reverted before any run carried it")),
        false if wait.sightings.is_parents && latest.trigger == Some(Trigger::TemplateEdit) => (
            Exit::Done,
            format!("{revision} needs no further run: the apps have every edit, as of {}", wording::run(latest)),
        ),
        false => (Exit::Done, format!("{revision} needs no run: it changes no app")),
    };
    Ending { outcome, run: None, message }
}
