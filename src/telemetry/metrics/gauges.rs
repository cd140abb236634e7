//! Gauges are read off each rollout's status at the scrape, so none can outlive what it describes.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

use super::ROLLOUT_LABELS;
use crate::api::budget::BudgetStatus;
use crate::api::status::{Phase, RolloutStatus, StageStatus, WaitReason, WorkloadStatus};
use crate::view::{Held, Lane};

const PHASES: [Phase; 9] = [
    Phase::Initial,
    Phase::Healthy,
    Phase::Progressing,
    Phase::Waiting,
    Phase::Paused,
    Phase::Failed,
    Phase::RollingBack,
    Phase::RolledBack,
    Phase::Terminating,
];

/// A name and its help.
type Gauge = (&'static str, &'static str);
type Labels = Vec<(&'static str, String)>;

const PHASE: Gauge = ("echelon_rollout_phase", "1 for the phase that the rollout is in, 0 for the others.");
const STALLED: Gauge = ("echelon_rollout_stalled", "1 while the Stalled condition is true.");
const PROGRESS: Gauge = ("echelon_rollout_last_progress_timestamp_seconds", "When any run last moved.");
const WAITING_SINCE: Gauge =
    ("echelon_rollout_waiting_since_timestamp_seconds", "When the oldest wait for this reason began.");
const WAITING_UNTIL: Gauge = ("echelon_rollout_waiting_until_timestamp_seconds", "When it ends by itself, or fails.");
const ATTENTION: Gauge = ("echelon_rollout_attention", "Clusters or apps that need a look.");
const ATTEMPTS: Gauge = ("echelon_rollout_requeue_attempts", "The most that a drained cluster has been passed over.");
const RUN: Gauge = ("echelon_run_number", "The latest run, with the first revision that it is pinned to.");
const RUN_START: Gauge = ("echelon_run_start_timestamp_seconds", "When the latest run started.");
const RUN_END: Gauge = ("echelon_run_end_timestamp_seconds", "When the latest run ended.");
const UNDER_WAY: Gauge = ("echelon_runs_under_way", "How many runs are under way.");
const RESTARTS: Gauge =
    ("echelon_run_restarts", "Runs in a row before the latest that a restart kept from the last stage.");
const STAGE_RUN: Gauge = ("echelon_stage_run_number", "The newest run that has begun the stage.");
const STAGE_PROGRESS: Gauge = (
    "echelon_stage_last_progress_timestamp_seconds",
    "When the run in the stage last moved, unless it waits by design.",
);
const STAGE_STATE: Gauge = ("echelon_stage_state", "1, with the state that the stage is in.");
const STAGE_CLUSTERS: Gauge = ("echelon_stage_clusters", "The stage's clusters in each state.");
const STAGE_QUOTA: Gauge = ("echelon_stage_quota_clusters", "Clusters that the stage is to carry the release to.");
const STAGE_START: Gauge = ("echelon_stage_start_timestamp_seconds", "When the stage opened.");
const STAGE_END: Gauge = ("echelon_stage_end_timestamp_seconds", "When the stage passed or failed.");
const CHECK_FAILURES: Gauge = ("echelon_check_failures", "A check's failures in this run, with its latest verdict.");
const CLUSTER_ATTENTION: Gauge = ("echelon_cluster_attention", "1 for each cluster that status.attention lists.");
const CLUSTER_ATTEMPTS: Gauge = ("echelon_cluster_requeue_attempts", "How often the cluster has been passed over.");

const WORKLOADS: Gauge = ("echelon_workloads", "The in-cluster rollouts that status lists, by state and analysis.");
const WORKLOAD_PODS: Gauge = ("echelon_workload_pods", "Their pods, by version and readiness.");
const WORKLOAD_WEIGHT: Gauge = ("echelon_workload_weight_percent", "The most that their steps give the new version.");
const PAUSE_END: Gauge = ("echelon_workload_pause_end_timestamp_seconds", "When the last of their pauses is over.");

const BUDGET_READY: Gauge = ("echelon_budget_ready", "0 while the budget is invalid, spans shards or selects nothing.");
const BUDGET_CHANGING: Gauge = ("echelon_budget_changing_clusters", "The budget's clusters that are changing.");
const BUDGET_WAITING: Gauge = ("echelon_budget_waiting_rollouts", "The rollouts that wait for the budget.");
const BUDGET_SINCE: Gauge =
    ("echelon_budget_waiting_since_timestamp_seconds", "When the longest of those waits began.");

/// Series by gauge and labels. A map, since Prometheus refuses a series that is given twice.
#[derive(Default)]
pub struct Gauges(BTreeMap<Gauge, BTreeMap<Labels, f64>>);

impl Gauges {
    pub fn describe(&mut self, rollout: [&str; 2], status: &RolloutStatus, per_cluster: bool) {
        let rollout: Labels = ROLLOUT_LABELS.into_iter().zip(rollout.map(String::from)).collect();
        self.describe_state(&rollout, status);
        self.describe_run(&rollout, status);
        self.describe_stages(&rollout, status);
        for workload in &status.workloads {
            self.describe_workload(&rollout, workload, per_cluster);
        }
        if per_cluster {
            self.describe_clusters(&rollout, status);
        }
    }

    pub fn describe_stalled(&mut self, rollout: [&str; 2]) {
        self.set(STALLED, ROLLOUT_LABELS.into_iter().zip(rollout.map(String::from)).collect(), true);
    }

    pub fn describe_budget(&mut self, budget: [&str; 2], status: &BudgetStatus) {
        let budget: Labels = ["budget_namespace", "budget"].into_iter().zip(budget.map(String::from)).collect();
        self.set(BUDGET_READY, budget.clone(), status.conditions.iter().all(|it| it.status == "True"));
        self.set(BUDGET_CHANGING, budget.clone(), status.changing);
        self.set(BUDGET_WAITING, budget.clone(), status.waiting);
        self.set_time(BUDGET_SINCE, &budget, status.waiters.iter().map(|waiter| waiter.since).min());
    }

    fn describe_state(&mut self, rollout: &Labels, status: &RolloutStatus) {
        for phase in PHASES {
            self.set(PHASE, with(rollout, "phase", format!("{phase:?}")), phase == status.phase);
        }
        let mut conditions = status.conditions.iter();
        let stalled = conditions.any(|condition| condition.kind == "Stalled" && condition.status == "True");
        self.set(STALLED, rollout.clone(), stalled);
        // Runs that wait for the same reason share a series, which shows the wait that began first.
        let mut waits: Vec<_> = status.lanes().filter_map(|lane| lane.waiting_on).collect();
        waits.sort_by_key(|wait| (wait.reason, wait.since));
        waits.dedup_by_key(|wait| wait.reason);
        for wait in waits {
            let labels = with(rollout, "reason", format!("{:?}", wait.reason));
            let mut labels = with(&labels, "needs_person", wait.reason.needs_a_person());
            let dependency = wait.rollout.clone().filter(|_| wait.reason == WaitReason::Dependency);
            labels.extend(dependency.map(|name| ("dependency", name)));
            self.set_time(WAITING_SINCE, &labels, Some(wait.since));
            self.set_time(WAITING_UNTIL, &labels, wait.until);
        }
        for (kind, total) in &status.attention_totals {
            self.set(ATTENTION, with(rollout, "kind", kind), *total);
        }
        let attempts = status.attention.iter().filter_map(|entry| entry.attempts);
        self.set(ATTEMPTS, rollout.clone(), attempts.max().unwrap_or(0));
    }

    fn describe_run(&mut self, rollout: &Labels, status: &RolloutStatus) {
        self.set(UNDER_WAY, rollout.clone(), status.runs_under_way().count() as f64);
        let Some(run) = &status.run else { return };
        self.set(RESTARTS, rollout.clone(), run.restarts);
        let revision = run.pins.first().map_or("", |pin| &pin.revision);
        self.set(RUN, with(rollout, "revision", revision), run.number);
        self.set_time(RUN_START, rollout, Some(run.started_at));
        self.set_time(RUN_END, rollout, run.ended_at);
        self.set_time(PROGRESS, rollout, Lane::all(status).filter_map(last_move).max());
    }

    /// One run at a time has a stage, so its series show that run, and no label holds a run's number.
    fn describe_stages(&mut self, rollout: &Labels, status: &RolloutStatus) {
        // Padded, so that sorting the label as text puts the stages in order.
        let labels = |position: u32, stage: &StageStatus| {
            with(&with(rollout, "stage", stage.title()), "position", format!("{position:03}"))
        };
        for (position, stage) in (1..).zip(&status.stages).filter(|_| status.run.is_none()) {
            self.describe_stage(labels(position, stage), stage);
        }
        for (position, held @ Held { stage, lane }) in (1..).zip(Held::all(status)) {
            let labels = labels(position, stage);
            if held.has_begun() {
                self.set(STAGE_RUN, labels.clone(), lane.number());
            }
            if lane.open_stage() == Some(stage) && should_move(lane) {
                self.set_time(STAGE_PROGRESS, &labels, last_move(lane));
            }
            self.describe_stage(labels, stage);
        }
    }

    fn describe_stage(&mut self, labels: Labels, stage: &StageStatus) {
        self.set(STAGE_STATE, with(&labels, "state", format!("{:?}", stage.state)), 1);
        self.set(STAGE_QUOTA, labels.clone(), stage.quota);
        self.set_time(STAGE_START, &labels, stage.started_at);
        self.set_time(STAGE_END, &labels, stage.ended_at);
        for (state, clusters) in [
            ("Done", stage.done),
            ("Unchanged", stage.unchanged),
            ("InFlight", stage.in_flight),
            ("Failed", stage.failed),
            ("Deferred", stage.deferred),
        ] {
            self.set(STAGE_CLUSTERS, with(&labels, "state", state), clusters);
        }
        for check in &stage.checks {
            let labels = with(&with(&labels, "check", &check.name), "verdict", format!("{:?}", check.verdict));
            self.set(CHECK_FAILURES, labels, check.failures);
        }
    }

    /// Without their own labels, the workloads of a rollout share their series.
    fn describe_workload(&mut self, rollout: &Labels, workload: &WorkloadStatus, per_cluster: bool) {
        let labels = match per_cluster {
            true => with(&with(rollout, "member", &workload.cluster), "workload", &workload.object),
            false => rollout.clone(),
        };
        let state = with(&with(&labels, "state", &workload.state), "analysis", workload.analysis.is_some());
        *self.series(WORKLOADS, state) += 1.0;
        for pods in &workload.pods {
            let version = with(&labels, "version", if pods.new { "new" } else { "old" });
            *self.series(WORKLOAD_PODS, with(&version, "ready", true)) += f64::from(pods.ready);
            *self.series(WORKLOAD_PODS, with(&version, "ready", false)) +=
                f64::from(pods.count.saturating_sub(pods.ready));
        }
        let ends = workload.pause_ends.map(|time| (time - DateTime::UNIX_EPOCH).as_seconds_f64());
        for (gauge, value) in [(WORKLOAD_WEIGHT, workload.weight.map(f64::from)), (PAUSE_END, ends)] {
            if let Some(value) = value {
                let highest = self.series(gauge, labels.clone());
                *highest = highest.max(value);
            }
        }
    }

    fn describe_clusters(&mut self, rollout: &Labels, status: &RolloutStatus) {
        for entry in &status.attention {
            let Some(cluster) = &entry.cluster else {
                continue;
            };
            // Not `cluster`, which fleets of Prometheus servers use for the server's own.
            let labels = with(rollout, "member", cluster);
            self.set(CLUSTER_ATTENTION, with(&labels, "kind", format!("{:?}", entry.kind)), 1);
            if let Some(attempts) = entry.attempts {
                self.set(CLUSTER_ATTEMPTS, labels, attempts);
            }
        }
    }

    fn set(&mut self, gauge: Gauge, labels: Labels, value: impl Into<f64>) {
        *self.series(gauge, labels) = value.into();
    }

    fn series(&mut self, gauge: Gauge, labels: Labels) -> &mut f64 {
        self.0.entry(gauge).or_default().entry(labels).or_default()
    }

    fn set_time(&mut self, gauge: Gauge, labels: &Labels, time: Option<DateTime<Utc>>) {
        if let Some(time) = time {
            self.set(gauge, labels.clone(), (time - DateTime::UNIX_EPOCH).as_seconds_f64());
        }
    }

    pub fn into_families(self) -> impl Iterator<Item = MetricFamily> {
        self.0.into_iter().map(|((name, help), series)| {
            let mut family = MetricFamily::default();
            family.set_name(name.into());
            family.set_help(help.into());
            family.set_field_type(MetricType::GAUGE);
            family.set_metric(series.into_iter().map(metric).collect());
            family
        })
    }
}

fn last_move(Lane { run, stages, .. }: Lane) -> Option<DateTime<Utc>> {
    let moves = stages.iter().flat_map(|stage| [stage.started_at, stage.approved_at, stage.done_at, stage.ended_at]);
    let rollback = run.rollback.iter().flat_map(|rollback| [Some(rollback.started_at), rollback.ended_at]);
    moves.chain(rollback).chain([Some(run.started_at), run.ended_at]).max().flatten()
}

/// True if the run is under way, and waits neither for a person, nor for a time that is set, nor for another rollout.
fn should_move(lane: Lane) -> bool {
    use WaitReason::{Bake, Budget, Dependency, Turn, Upstream, Window};
    let is_by_design = lane.wait_reason().is_some_and(|reason| {
        reason.needs_a_person() || matches!(reason, Bake | Window | Upstream | Turn | Budget | Dependency)
    });
    lane.is_under_way() && !is_by_design
}

fn with(labels: &Labels, name: &'static str, value: impl ToString) -> Labels {
    labels.iter().cloned().chain([(name, value.to_string())]).collect()
}

fn metric((labels, value): (Labels, f64)) -> Metric {
    let pair = |(name, value): (&str, String)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value);
        pair
    };
    let mut gauge = proto::Gauge::default();
    gauge.set_value(value);
    let mut metric = Metric::from_gauge(gauge);
    metric.set_label(labels.into_iter().map(pair).collect());
    metric
}
