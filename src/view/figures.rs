//! How releases have fared, over the runs that the statuses still hold.

use chrono::TimeDelta;

use super::rollout::Rollout;
use crate::api::status::{Outcome, Run, Trigger};
use crate::model::Time;

#[derive(Debug, Default, PartialEq)]
pub struct Figures {
    /// From the start of each release that succeeded to its end.
    lead_times: Vec<TimeDelta>,
    /// From each failure to the end of its rollback, or else of the next run that succeeded.
    restorations: Vec<TimeDelta>,
    /// Releases that succeeded or failed. One that was superseded did neither.
    pub ended: usize,
    /// Those that failed, were aborted or were rolled back.
    pub failed: usize,
    /// When the oldest run that is kept began.
    pub since: Option<Time>,
}

impl Figures {
    pub fn of<'a>(rollouts: impl IntoIterator<Item = &'a Rollout>) -> Self {
        let mut figures = Self::default();
        for rollout in rollouts {
            let mut runs = Vec::from_iter(rollout.runs());
            runs.reverse();
            figures.since = runs.iter().map(|run| run.started_at).chain(figures.since).min();
            // Failures in a row are one outage.
            let mut broken_since = None;
            for run in runs {
                figures.count(run);
                broken_since = broken_since.or(failed_at(run));
                if let Some((start, end)) = broken_since.zip(restored_at(run)) {
                    figures.restorations.push(end - start);
                    broken_since = None;
                }
            }
        }
        figures
    }

    fn count(&mut self, run: &Run) {
        let is_a_release = run.trigger != Some(Trigger::FirstSight) && run.same_as.is_none();
        let has_succeeded = run.outcome == Some(Outcome::Succeeded);
        let has_failed = failed_at(run).is_some();
        self.ended += usize::from(has_failed || (is_a_release && has_succeeded));
        self.failed += usize::from(has_failed);
        self.lead_times.extend(run.ended_at.filter(|_| is_a_release && has_succeeded).map(|end| end - run.started_at));
    }

    /// How many releases reached every stage.
    pub fn released(&self) -> usize {
        self.lead_times.len()
    }

    pub fn restored(&self) -> usize {
        self.restorations.len()
    }

    pub fn lead_time(&self) -> Option<TimeDelta> {
        median(&self.lead_times)
    }

    pub fn time_to_restore(&self) -> Option<TimeDelta> {
        median(&self.restorations)
    }

    /// Less than a day counts as one, so that a first release is not taken for hundreds a day.
    pub fn releases_a_day(&self, now: Time) -> Option<f64> {
        let days = ((now - self.since?).as_seconds_f64() / 86_400.0).max(1.0);
        (self.released() > 0).then(|| self.released() as f64 / days)
    }

    /// In per cent.
    pub fn failure_rate(&self) -> Option<f64> {
        (self.ended > 0).then(|| 100.0 * self.failed as f64 / self.ended as f64)
    }
}

/// A run that an earlier one's failure has stopped did not fail by itself.
fn failed_at(run: &Run) -> Option<Time> {
    match run.outcome {
        _ if run.stopped_by.is_some() => None,
        Some(Outcome::Failed) => run.ended_at,
        _ => run.rollback.as_ref().map(|back| back.started_at),
    }
}

fn restored_at(run: &Run) -> Option<Time> {
    match &run.rollback {
        Some(back) => back.ended_at.filter(|_| back.failed == 0 && back.returned >= back.total),
        None => run.ended_at.filter(|_| run.stands()),
    }
}

fn median(lengths: &[TimeDelta]) -> Option<TimeDelta> {
    let mut sorted = lengths.to_vec();
    sorted.sort();
    Some((*sorted.get(sorted.len().checked_sub(1)? / 2)? + *sorted.get(sorted.len() / 2)?) / 2)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::view::fixtures::{at, rollout, run};

    #[test]
    fn only_releases_count_and_failures_in_a_row_are_one_outage() {
        let ended = |number, outcome: &str, start, end, more: Value| {
            run(number, &[json!({"outcome": outcome, "startedAt": at(start), "endedAt": at(end)}), more])
        };
        let back = json!({"rollback": {"startedAt": at(5_000), "endedAt": at(5_060), "total": 2, "returned": 2}});
        let history = [
            ended(8, "Succeeded", 4_000, 4_300, back),
            ended(7, "Succeeded", 3_000, 3_001, json!({"sameAs": 6})),
            ended(6, "Succeeded", 1_900, 2_100, json!({})),
            ended(5, "Failed", 1_500, 1_600, json!({})),
            ended(4, "Failed", 1_000, 1_100, json!({})),
            ended(3, "Superseded", 900, 1_000, json!({})),
            ended(2, "Succeeded", 100, 200, json!({})),
            ended(1, "Succeeded", 0, 1, json!({"trigger": "FirstSight"})),
        ];
        let figures =
            Figures::of([&rollout(json!({"run": run(9, &[json!({"startedAt": at(6_000)})]), "history": history}))]);
        assert_eq!((figures.released(), figures.failed, figures.ended), (3, 3, 5));
        assert_eq!(figures.lead_time(), Some(TimeDelta::seconds(200)));
        assert_eq!(figures.restorations, [1_000, 60].map(TimeDelta::seconds));
        assert_eq!([7_000, 2 * 86_400].map(|now| figures.releases_a_day(at(now))), [Some(3.0), Some(1.5)]);
        assert_eq!(figures.failure_rate(), Some(60.0));
    }

    #[test]
    fn without_a_release_there_is_no_figure() {
        let figures = Figures::of([&rollout(json!({"run": run(1, &[])}))]);
        assert_eq!((figures.lead_time(), figures.time_to_restore()), (None, None));
        assert_eq!((figures.releases_a_day(at(0)), figures.failure_rate()), (None, None));
    }
}
