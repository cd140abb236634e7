//! The runs that have ended, and which of them are kept.

use crate::api::status::{Run, good_runs};
use crate::model::{Time, count_fitting};

/// The history gives up its oldest timelines and requests, and then its oldest runs, before it passes this many bytes.
const BYTES: usize = 20 * 1024;
/// Each earlier run that is under way takes this many of them.
const BYTES_FOR_A_LANE: usize = 2 * 1024;

/// Runs need not end in the order of their numbers.
pub fn add(history: &mut Vec<Run>, run: Option<Run>, limit: usize, earlier_runs: usize, now: Time) {
    let position = history.partition_point(|newer| run.as_ref().is_some_and(|run| newer.number > run.number));
    let added = run.as_ref().map(|run| run.number);
    history.splice(position..position, run);
    trim(history, limit, BYTES.saturating_sub(earlier_runs * BYTES_FOR_A_LANE), added, now);
}

/// Whatever the limit, the last successful run stays. If that changed nothing, so does the one that a rollback would go to.
/// A slow run may end after many newer ones, so the run that was just `added` stays too, any other that has ended `now`, and
/// one whose failure has stopped others.
fn trim(history: &mut Vec<Run>, limit: usize, bytes: usize, added: Option<u32>, now: Time) {
    let fitting = |history: &[Run]| count_fitting(history.iter().take(limit), bytes);
    for position in (0..history.len()).rev() {
        if fitting(history) == history.len().min(limit) {
            break;
        }
        let run = &mut history[position];
        run.timeline_omits = run.timeline_omits.saturating_add(std::mem::take(&mut run.timeline).len() as u32);
        run.actions.drain(..run.actions.len().saturating_sub(2));
    }
    let mut standing = good_runs(&*history);
    let last = standing.next();
    let before = last.and_then(|last| last.same_as).and_then(|release| standing.find(|run| run.number < release));
    let oldest = fitting(history).max(1);
    let cause = history.iter().take(oldest).find_map(|run| run.stopped_by);
    let [last, before] = [last, before].map(|run| Some(run?.number));
    let needed = [last, before, added, cause];
    drop(standing);
    let mut positions = 0..;
    history.retain(|run| {
        positions.next() < Some(oldest) || needed.contains(&Some(run.number)) || run.ended_at == Some(now)
    });
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;
    use crate::api::status::Outcome;

    #[test]
    fn slow_runs_that_end_together_all_stay_until_the_next_ends() {
        let mut history = Vec::new();
        let mut end = |number, second| {
            let now = Time::UNIX_EPOCH + TimeDelta::seconds(second);
            let run = Run { number, outcome: Some(Outcome::Superseded), ended_at: Some(now), ..Run::default() };
            add(&mut history, Some(run), 1, 0, now);
            Vec::from_iter(history.iter().map(|run| run.number))
        };
        assert_eq!([end(9, 1), end(2, 2), end(3, 2), end(10, 3)], [vec![9], vec![9, 2], vec![9, 3, 2], vec![10]]);
    }
}
