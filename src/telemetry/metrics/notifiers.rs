//! The series of each notifier.

use prometheus::{IntCounterVec, IntGaugeVec, Opts, Registry, Result};

use super::register;
use crate::api::notifier::NotifierStatus;

const LABELS: [&str; 2] = ["notifier_namespace", "notifier"];
const RESULTS: [&str; 2] = ["taken", "failed"];

#[derive(Clone)]
pub struct Notifiers {
    calls: IntCounterVec,
    dropped: IntCounterVec,
    queued: IntGaugeVec,
    failing: IntGaugeVec,
}

/// One notifier's. Its series go when this is dropped.
pub struct NotifierMetrics {
    all: Notifiers,
    labels: [String; 2],
}

impl Notifiers {
    pub fn new(registry: &Registry) -> Result<Self> {
        let counter =
            |name, help, labels: &[&str]| register(registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let gauge = |name, help| register(registry, IntGaugeVec::new(Opts::new(name, help), &LABELS)?);
        Ok(Self {
            calls: counter(
                "echelon_notifier_calls_total",
                "Calls to a notifier's sink.",
                &[LABELS[0], LABELS[1], "result"],
            )?,
            dropped: counter("echelon_notifier_dropped_total", "Messages that a notifier has given up.", &LABELS)?,
            queued: gauge("echelon_notifier_queued_events", "Events that a notifier's sink has yet to take.")?,
            failing: gauge("echelon_notifier_failing", "1 while a notifier is not Ready, or cannot store its status.")?,
        })
    }

    pub fn of(&self, namespace: &str, name: &str) -> NotifierMetrics {
        // A counter that is born at 1 shows no increase.
        for result in RESULTS {
            self.calls.with_label_values(&[namespace, name, result]);
        }
        self.dropped.with_label_values(&[namespace, name]);
        NotifierMetrics { all: self.clone(), labels: [namespace.to_owned(), name.to_owned()] }
    }
}

impl NotifierMetrics {
    pub fn describe(&self, status: &NotifierStatus, is_unstored: bool) {
        self.all.queued.with_label_values(&self.labels).set(status.queue.len().try_into().unwrap_or(i64::MAX));
        self.set_failing(is_unstored || status.conditions.iter().any(|condition| condition.status == "False"));
    }

    pub fn set_failing(&self, is_failing: bool) {
        self.all.failing.with_label_values(&self.labels).set(is_failing.into());
    }

    pub fn called(&self, was_taken: bool) {
        let [namespace, name] = &self.labels;
        self.all.calls.with_label_values(&[namespace, name, RESULTS[usize::from(!was_taken)]]).inc();
    }

    pub fn dropped(&self, count: u64) {
        self.all.dropped.with_label_values(&self.labels).inc_by(count);
    }
}

impl Drop for NotifierMetrics {
    fn drop(&mut self) {
        let (Notifiers { calls, dropped, queued, failing }, [namespace, name]) = (&self.all, &self.labels);
        // Removing fails only for a series that was never set.
        for result in RESULTS {
            calls.remove_label_values(&[namespace, name, result]).ok();
        }
        dropped.remove_label_values(&self.labels).ok();
        for gauge in [queued, failing] {
            gauge.remove_label_values(&self.labels).ok();
        }
    }
}
