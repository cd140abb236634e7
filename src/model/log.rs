//! A rollout's log: its latest transitions, numbered and stored in its status.
//!
//! Events and the audit log are read from what is stored, and not from a plan. So a status write
//! that lands without its reply loses neither.

use chrono::TimeDelta;

use super::Time;
use crate::api::status::Transition;

/// The log gives up its oldest entries before it passes this many, or this many bytes.
const ENTRIES: usize = 16;
const BYTES: usize = 4 * 1024;
/// A process that takes a rollout over repeats entries this young, which the last one may not have reported.
const REPEATED_FOR: TimeDelta = TimeDelta::minutes(2);

/// Numbers the new entries, and never drops one of them to make room.
pub fn append_to_log(log: &mut Vec<Transition>, new: Vec<Transition>) {
    if new.is_empty() {
        return;
    }
    let (last, added) = (log.last().map_or(0, |entry| entry.number), new.len());
    log.extend(new.into_iter().zip(1..).map(|(entry, nth)| Transition { number: last.saturating_add(nth), ..entry }));
    let kept = count_fitting(log.iter().rev().take(ENTRIES), BYTES).max(added);
    log.drain(..log.len() - kept);
}

/// How many of the first items take no more than `bytes` as JSON.
pub fn count_fitting(items: impl Iterator<Item = impl serde::Serialize>, bytes: usize) -> usize {
    let mut size = 0;
    let sizes = items.map(|item| serde_json::to_vec(&item).map_or(0, |json| json.len()));
    sizes
        .take_while(|own| {
            size += own;
            size <= bytes
        })
        .count()
}

/// How far one process has reported one rollout's log.
#[derive(Default)]
pub struct LogCursor {
    /// The number and the time of the last entry. Both count, since restored state uses numbers again.
    reported: Option<(u64, Time)>,
}

impl LogCursor {
    /// The entries of a stored log that have yet to be reported, and whether the process before may have reported them.
    pub fn advance<'a>(&mut self, log: &'a [Transition], now: Time) -> (&'a [Transition], bool) {
        let may_repeat = self.reported.is_none();
        let is_old = |entry: &Transition| match self.reported {
            Some((number, at)) => entry.number <= number && entry.at <= at,
            None => entry.at < now - REPEATED_FOR,
        };
        let news = &log[log.iter().rposition(is_old).map_or(0, |last| last + 1)..];
        let (newest, last) =
            (news.last().map(|entry| (entry.number, entry.at)), log.last().map(|entry| (entry.number, entry.at)));
        self.reported = newest.or(self.reported).or(last).or(Some((0, Time::MIN_UTC)));
        (news, may_repeat)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::status::TransitionKind;

    fn at(minute: i64) -> Time {
        Time::UNIX_EPOCH + TimeDelta::minutes(minute)
    }

    fn append(log: &mut Vec<Transition>, count: usize, minute: i64) {
        append_to_log(log, vec![Transition::new(TransitionKind::Stalled, 1, at(minute), String::new()); count]);
    }

    fn numbers(log: &[Transition]) -> Vec<u64> {
        log.iter().map(|entry| entry.number).collect()
    }

    #[test]
    fn the_log_is_bounded_and_keeps_all_that_one_plan_adds() {
        let mut log = Vec::new();
        append(&mut log, 20, 0);
        assert_eq!(numbers(&log), Vec::from_iter(1..=20));
        append(&mut log, 1, 0);
        assert_eq!(numbers(&log), Vec::from_iter(6..=21));
    }

    #[test]
    fn each_entry_is_reported_once_and_a_new_process_repeats_only_the_latest() {
        let (mut log, mut cursor) = (Vec::new(), LogCursor::default());
        append(&mut log, 2, 0);
        let backup = log.clone();
        append(&mut log, 1, 9);
        assert_eq!(numbers(cursor.advance(&log, at(10)).0), [3]);
        assert!(cursor.advance(&log, at(10)).0.is_empty() && cursor.advance(&backup, at(11)).0.is_empty());
        log = backup;
        append(&mut log, 1, 12);
        assert_eq!(numbers(cursor.advance(&log, at(12)).0), [3]);
    }

    #[test]
    fn a_process_that_has_seen_the_log_reports_a_new_entry_however_late_it_learns_of_it() {
        let (mut log, mut cursor) = (Vec::new(), LogCursor::default());
        append(&mut log, 1, 0);
        assert!(cursor.advance(&log, at(10)).0.is_empty());
        append(&mut log, 1, 11);
        assert_eq!(numbers(cursor.advance(&log, at(60)).0), [2]);
    }
}
