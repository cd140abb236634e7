//! Prometheus metrics. `docs/metrics.md` lists them.

mod gauges;
mod notifiers;
mod process;
#[cfg(test)]
mod tests;
mod totals;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, Registry, Result, TextEncoder};

use crate::api::budget::BudgetStatus;
use crate::api::status::{RolloutStatus, Verdict};
use gauges::Gauges;
pub use notifiers::NotifierMetrics;
use notifiers::Notifiers;
use process::Process;
use totals::Totals;

/// Not `namespace`, which Prometheus gives to the pod that it scrapes.
const ROLLOUT_LABELS: [&str; 2] = ["rollout_namespace", "rollout"];

const LATENCY_BUCKETS: [f64; 12] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

/// How one pass over one rollout ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reconciled {
    Done,
    /// Something changed meanwhile, and the rollout is planned again.
    Conflict,
    Error,
}

impl Reconciled {
    fn label(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Conflict => "conflict",
            Self::Error => "error",
        }
    }
}

/// Every metric of the process. Clones share their state.
#[derive(Clone)]
pub struct Metrics {
    registry: Registry,
    /// The last status of each rollout, by namespace and name. `None` if it cannot be read.
    rollouts: Arc<Mutex<BTreeMap<[String; 2], Option<RolloutStatus>>>>,
    /// Likewise of each budget.
    budgets: Arc<Mutex<BTreeMap<[String; 2], BudgetStatus>>>,
    per_cluster: bool,
    totals: Totals,
    notifiers: Notifiers,
    process: Process,
    leader: IntGauge,
    reconciles: IntCounterVec,
    reconcile_duration: Histogram,
    handoff_duration: Histogram,
    requests: IntCounterVec,
    checks: IntCounterVec,
    dropped_lines: Arc<dyn Fn() -> u64 + Send + Sync>,
}

impl Metrics {
    /// `per_cluster` adds series for the clusters that need attention.
    pub fn new(shard: &str, per_cluster: bool) -> Result<Self> {
        let registry = Registry::new();
        let gauge = |name, help, label, value| {
            let options = Opts::new(name, help).const_label(label, value);
            register(&registry, IntGauge::with_opts(options)?)
        };
        let counter =
            |name, help, labels: &[&str]| register(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let latency = |name, help| {
            let options = HistogramOpts::new(name, help).buckets(LATENCY_BUCKETS.into());
            register(&registry, Histogram::with_opts(options)?)
        };
        gauge("echelon_build_info", "The version that runs.", "version", env!("CARGO_PKG_VERSION"))?.set(1);
        let metrics = Self {
            rollouts: Arc::default(),
            budgets: Arc::default(),
            per_cluster,
            totals: Totals::new(&registry)?,
            notifiers: Notifiers::new(&registry)?,
            process: Process::new(&registry)?,
            leader: gauge("echelon_leader", "1 while this replica may act for its shard.", "shard", shard)?,
            reconciles: counter("echelon_reconciles_total", "Passes over a rollout.", &["result"])?,
            reconcile_duration: latency("echelon_reconcile_duration_seconds", "Time for one pass over one rollout.")?,
            handoff_duration: latency(
                "echelon_handoff_duration_seconds",
                "Time from the news that frees a slot to the next sync request.",
            )?,
            requests: counter(
                "echelon_api_requests_total",
                "Requests to the API server that Argo CD runs on.",
                &["verb", "resource", "code"],
            )?,
            checks: counter("echelon_check_calls_total", "Answers to checks.", &["verdict"])?,
            dropped_lines: Arc::new(|| 0),
            registry,
        };
        // A counter that is born at 1 shows no increase.
        for result in [Reconciled::Done, Reconciled::Conflict, Reconciled::Error] {
            metrics.reconciles.with_label_values(&[result.label()]);
        }
        for verdict in [Verdict::Pass, Verdict::NoAnswer, Verdict::Fail] {
            metrics.checks.with_label_values(&[format!("{verdict:?}")]);
        }
        Ok(metrics)
    }

    /// `count` tells how many lines the log has dropped so far.
    pub fn with_dropped_lines(self, count: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        Self { dropped_lines: Arc::new(count), ..self }
    }

    /// Takes in a stored status. The first of each rollout counts nothing: an earlier leader did that.
    pub fn observe(&self, namespace: &str, name: &str, status: &RolloutStatus) {
        let mut rollouts = self.rollouts();
        let key = [namespace.to_owned(), name.to_owned()];
        self.totals.count([namespace, name], rollouts.get(&key).and_then(Option::as_ref), status);
        rollouts.insert(key, Some(status.clone()));
    }

    /// Of a rollout whose status cannot be read, all that is known is that it is stalled.
    pub fn left_alone(&self, namespace: &str, name: &str) {
        self.forget(namespace, name);
        self.rollouts().insert([namespace.to_owned(), name.to_owned()], None);
    }

    /// Removes every series of a rollout.
    pub fn forget(&self, namespace: &str, name: &str) {
        if let Some(Some(last)) = self.rollouts().remove(&[namespace.to_owned(), name.to_owned()]) {
            self.totals.remove([namespace, name], &last);
        }
    }

    /// Replaces all that is known of budgets.
    pub fn observe_budgets(&self, budgets: BTreeMap<[String; 2], BudgetStatus>) {
        *self.budgets.lock().unwrap_or_else(PoisonError::into_inner) = budgets;
    }

    /// For a replica that no longer leads.
    pub fn forget_all(&self) {
        self.observe_budgets(BTreeMap::new());
        let all: Vec<_> = self.rollouts().keys().cloned().collect();
        all.iter().for_each(|[namespace, name]| self.forget(namespace, name));
    }

    pub fn of_notifier(&self, namespace: &str, name: &str) -> NotifierMetrics {
        self.notifiers.of(namespace, name)
    }

    pub fn reconciled(&self, result: Reconciled, took: Duration) {
        self.reconciles.with_label_values(&[result.label()]).inc();
        self.reconcile_duration.observe(took.as_secs_f64());
    }

    pub fn handed_off(&self, took: Duration) {
        self.handoff_duration.observe(took.as_secs_f64());
    }

    pub fn checked(&self, verdict: Verdict) {
        self.checks.with_label_values(&[format!("{verdict:?}")]).inc();
    }

    /// `code` is `None` if no answer came.
    pub fn requested(&self, verb: &str, resource: &str, code: Option<http::StatusCode>) {
        let code = code.as_ref().map_or("none", http::StatusCode::as_str);
        self.requests.with_label_values(&[verb, resource, code]).inc();
    }

    pub fn set_leader(&self, leads: bool) {
        self.leader.set(leads.into());
    }

    /// The text that Prometheus scrapes.
    pub fn render(&self) -> Result<String> {
        self.process.measure();
        let mut gauges = Gauges::default();
        for ([namespace, name], status) in self.rollouts().iter() {
            match status {
                Some(status) => gauges.describe([namespace, name], status, self.per_cluster),
                None => gauges.describe_stalled([namespace, name]),
            }
        }
        for ([namespace, name], status) in self.budgets.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            gauges.describe_budget([namespace, name], status);
        }
        let mut families = self.registry.gather();
        let dropped = IntCounter::new("echelon_log_lines_dropped_total", "Log lines that were not read in time.")?;
        dropped.inc_by((self.dropped_lines)());
        families.extend(dropped.collect());
        families.extend(gauges.into_families());
        TextEncoder::new().encode_to_string(&families)
    }

    fn rollouts(&self) -> MutexGuard<'_, BTreeMap<[String; 2], Option<RolloutStatus>>> {
        self.rollouts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn register<M: Collector + Clone + 'static>(registry: &Registry, metric: M) -> Result<M> {
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
