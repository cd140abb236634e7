//! Counts what has ended between one status of a rollout and the next.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, Result};

use super::{ROLLOUT_LABELS, register};
use crate::api::status::{Outcome, RolloutStatus, Run, StageState, StageStatus, TransitionKind};
use crate::view::Lane;

const OUTCOMES: [Outcome; 3] = [Outcome::Succeeded, Outcome::Failed, Outcome::Superseded];
const ROLLBACK_OUTCOMES: [Outcome; 2] = [Outcome::Succeeded, Outcome::Failed];

/// From half a minute to three days. Few, since each stage of each rollout has them all.
const BUCKETS: [f64; 8] = [30.0, 120.0, 600.0, 1800.0, 3600.0, 14_400.0, 86_400.0, 259_200.0];

#[derive(Clone)]
pub struct Totals {
    runs: IntCounterVec,
    rollbacks: IntCounterVec,
    run_duration: HistogramVec,
    stage_duration: HistogramVec,
}

impl Totals {
    pub fn new(registry: &Registry) -> Result<Self> {
        let [namespace, rollout] = ROLLOUT_LABELS;
        let by_outcome = |name, help| {
            let counter = IntCounterVec::new(Opts::new(name, help), &[namespace, rollout, "outcome"]);
            register(registry, counter?)
        };
        let duration = |name, help, labels: &[&str]| {
            let options = HistogramOpts::new(name, help).buckets(BUCKETS.into());
            register(registry, HistogramVec::new(options, labels)?)
        };
        Ok(Self {
            runs: by_outcome("echelon_runs_total", "Runs that have ended.")?,
            rollbacks: by_outcome("echelon_rollbacks_total", "Rollbacks that have ended.")?,
            run_duration: duration(
                "echelon_run_duration_seconds",
                "Time that a successful run took.",
                &ROLLOUT_LABELS,
            )?,
            stage_duration: duration(
                "echelon_stage_duration_seconds",
                "Time that a stage took to pass. Each value of a split stage counts once.",
                &[namespace, rollout, "stage"],
            )?,
        })
    }

    pub fn count(&self, rollout: [&str; 2], before: Option<&RolloutStatus>, after: &RolloutStatus) {
        self.start_at_zero(rollout, after);
        if let Some(before) = before {
            self.count_runs(rollout, before, after);
            self.count_stages(rollout, before, after);
        }
    }

    pub fn remove(&self, rollout @ [namespace, name]: [&str; 2], last: &RolloutStatus) {
        for outcome in OUTCOMES.map(label) {
            self.runs.remove_label_values(&[namespace, name, &outcome]).ok();
            self.rollbacks.remove_label_values(&[namespace, name, &outcome]).ok();
        }
        self.run_duration.remove_label_values(&rollout).ok();
        for stage in stage_names(last) {
            self.stage_duration.remove_label_values(&[namespace, name, stage]).ok();
        }
    }

    /// Prometheus sees no increase in a series that is born at 1, and releases are rare.
    fn start_at_zero(&self, rollout @ [namespace, name]: [&str; 2], status: &RolloutStatus) {
        for outcome in OUTCOMES.map(label) {
            self.runs.with_label_values(&[namespace, name, &outcome]);
        }
        for outcome in ROLLBACK_OUTCOMES.map(label) {
            self.rollbacks.with_label_values(&[namespace, name, &outcome]);
        }
        self.run_duration.with_label_values(&rollout);
        for stage in stage_names(status) {
            self.stage_duration.with_label_values(&[namespace, name, stage]);
        }
    }

    fn count_runs(&self, rollout @ [namespace, name]: [&str; 2], before: &RolloutStatus, after: &RolloutStatus) {
        let latest = before.run.as_ref();
        for run in after.runs() {
            // Only a run that had stages can still change, but by now it may be in the history.
            let was = Lane::all(before).map(|lane| lane.run).find(|was| was.number == run.number);
            if was.is_none() && latest.is_some_and(|latest| run.number < latest.number) {
                continue;
            }
            // A fleet that is found in sync is recorded as a run, but nothing was released.
            let found_done = latest.is_none() && run.outcome == Some(Outcome::Succeeded);
            if let Some(outcome) = run.outcome
                && was.is_none_or(|was| was.outcome.is_none())
                && !found_done
            {
                self.runs.with_label_values(&[namespace, name, &label(outcome)]).inc();
                if let (Outcome::Succeeded, Some(took)) = (outcome, seconds(Some(run.started_at), run.ended_at)) {
                    self.run_duration.with_label_values(&rollout).observe(took);
                }
            }
            if let Some(ended @ (_, outcome)) = ended_rollback(run)
                && was.and_then(ended_rollback) != Some(ended)
            {
                self.rollbacks.with_label_values(&[namespace, name, &label(outcome)]).inc();
            }
        }
    }

    fn count_stages(&self, [namespace, name]: [&str; 2], before: &RolloutStatus, after: &RolloutStatus) {
        let passed = |stage: &StageStatus, at: Option<DateTime<Utc>>| {
            if let Some(took) = seconds(stage.started_at, at) {
                self.stage_duration.with_label_values(&[namespace, name, &stage.name]).observe(took);
            }
        };
        for lane in Lane::all(after) {
            let stages = Lane::all(before).filter(|was| was.number() == lane.number()).flat_map(|was| was.stages);
            let was: HashMap<_, _> = stages.map(|stage| ((&stage.name, &stage.split), stage.state)).collect();
            let now_passed = lane.stages.iter().filter(|stage| stage.state == StageState::Passed);
            let is_news = |stage: &&StageStatus| was.get(&(&stage.name, &stage.split)) != Some(&StageState::Passed);
            now_passed.filter(is_news).for_each(|stage| passed(stage, stage.ended_at));
        }
        // An earlier run gives up its stages in the write in which it passes the last, so only the log shows that.
        for was in Lane::all(before).filter(|was| Lane::all(after).all(|lane| lane.number() != was.number())) {
            let Some(stage) = was.open_stage() else { continue };
            let mut entries =
                after.log.iter().filter(|it| it.run == was.number() && it.kind == TransitionKind::StagePassed);
            passed(stage, entries.rfind(|entry| entry.stage == Some(stage.title())).map(|entry| entry.at));
        }
        for gone in stage_names(before).difference(&stage_names(after)) {
            self.stage_duration.remove_label_values(&[namespace, name, gone]).ok();
        }
    }
}

fn label(outcome: Outcome) -> String {
    format!("{outcome:?}")
}

fn stage_names(status: &RolloutStatus) -> HashSet<&str> {
    status.stages.iter().map(|stage| stage.name.as_str()).collect()
}

/// The start tells one rollback of a run from the next.
fn ended_rollback(run: &Run) -> Option<(DateTime<Utc>, Outcome)> {
    let rollback = run.rollback.as_ref().filter(|rollback| rollback.ended_at.is_some())?;
    let outcome = if rollback.failed == 0 { Outcome::Succeeded } else { Outcome::Failed };
    Some((rollback.started_at, outcome))
}

fn seconds(from: Option<DateTime<Utc>>, to: Option<DateTime<Utc>>) -> Option<f64> {
    Some((to? - from?).as_seconds_f64().max(0.0))
}
