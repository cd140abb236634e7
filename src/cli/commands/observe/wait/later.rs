//! The answer of later runs: for `--or-later`, and for an edit that the revision made after its own run.

use super::answer::{Answer, ending, failure};
use super::observation::Observation;
use super::state::Wait;
use crate::api::status::{Outcome, Run};
use crate::cli::exit::Exit;
use crate::view::wording;

/// `first` is the number of the first run that may stand in for it.
pub fn of_later_runs(wait: &Wait, observation: &Observation, first: u32) -> Option<Answer> {
    let rollout = observation.rollout;
    let latest = rollout.status.run.as_ref()?;
    // A run that was replaced before the wait began may have been rolled back past.
    let is_pipeline = observation.is_pipeline();
    let is_current = |run: &Run| run.number == latest.number || (is_pipeline && wait.had_the_last_word(run, true));
    let counts = |run: &&Run| run.number >= first && (wait.is_live(run) || is_current(run));
    let later: Vec<_> = rollout.runs().filter(counts).filter(|run| !run.hotfix).collect();
    if let Some(run) = later.iter().find(|run| wait.has_arrived(rollout, run)) {
        return Some(Answer::Ended(wait.success(rollout, run)));
    }
    // It may yet arrive, whatever has become of the runs after it.
    if later.iter().any(|run| run.outcome.is_none()) {
        return None;
    }
    if latest.hotfix && latest.number >= first {
        let message = format!("{} has taken its place, and is a hotfix that may lack it", wording::run(latest));
        return Some(Answer::Ended(ending(Exit::Superseded, latest, message)));
    }
    if latest.is_halted() && latest.number >= first.max(wait.first_live_run) {
        return Some(Answer::Ended(failure(latest)));
    }
    let is_over = latest.is_halted() || latest.outcome == Some(Outcome::Superseded);
    let is_last = is_over && !rollout.is_run_announced() && !observation.expects_a_run(None);
    is_last.then(|| Answer::Unless(failure(latest), observation.patience()))
}
