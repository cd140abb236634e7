//! Calls of checks, and their answers.

use std::collections::HashMap;
use std::sync::Arc;

use crate::api::check::Check;
use crate::api::status::{Pin, Verdict};

use super::{Cluster, Time};

/// Names one series of calls, within one rollout.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CheckKey {
    pub run: u32,
    /// A fingerprint of the stage's name, split value and spec, and of the check's name.
    pub check: u64,
    /// The app, for a check that runs for each app; one of its apps, for each cluster; else empty.
    pub subject: String,
}

#[derive(Clone, Debug)]
pub struct CheckCall {
    pub key: CheckKey,
    pub check: Arc<Check>,
    pub context: Arc<CheckContext>,
    /// What `${cluster}` and `${labels.KEY}` stand for.
    pub cluster: Option<Arc<Cluster>>,
    /// What `${app}` stands for.
    pub app: Option<String>,
}

/// What a webhook is told.
#[derive(Clone, Debug, Default)]
pub struct CheckContext {
    pub namespace: String,
    pub rollout: String,
    pub run: u32,
    pub stage: String,
    pub split: Option<String>,
    pub pins: Vec<Pin>,
    /// The stage's clusters that have the release. A call for one cluster names that one alone.
    pub clusters: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CheckAnswer {
    pub verdict: Verdict,
    /// The value that was read, or why there is none. Short, and free of credentials.
    pub value: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answered {
    pub answer: CheckAnswer,
    pub asked: Time,
    pub answered: Time,
    /// Since when no call has passed or failed.
    pub silent_since: Option<Time>,
}

/// One rollout's calls, as far as this process remembers them.
#[derive(Clone, Debug, Default)]
pub struct CheckLog {
    series: HashMap<CheckKey, Series>,
    latest: Option<Time>,
}

#[derive(Clone, Debug, Default)]
struct Series {
    running: Option<Time>,
    last: Option<Answered>,
}

impl CheckLog {
    pub fn begin(&mut self, key: &CheckKey, now: Time) {
        self.series.entry(key.clone()).or_default().running = Some(now);
    }

    pub fn finish(&mut self, key: &CheckKey, answer: CheckAnswer, now: Time) {
        let Some(series) = self.series.get_mut(key) else {
            return;
        };
        let Some(asked) = series.running.take() else {
            return;
        };
        // Status counts failures up to a time, so no two answers may share one.
        let answered = self.latest.map_or(now, |latest| now.max(latest + chrono::TimeDelta::nanoseconds(1)));
        self.latest = Some(answered);
        let earlier = series.last.as_ref().and_then(|last| last.silent_since);
        let silent_since = (answer.verdict == Verdict::NoAnswer).then(|| earlier.unwrap_or(asked));
        series.last = Some(Answered { answer, asked, answered, silent_since });
    }

    /// Forgets every other run.
    pub fn keep_runs(&mut self, runs: &[u32]) {
        self.series.retain(|key, _| runs.contains(&key.run));
    }

    pub fn is_running(&self, key: &CheckKey) -> bool {
        self.series.get(key).is_some_and(|series| series.running.is_some())
    }

    pub fn last(&self, key: &CheckKey) -> Option<&Answered> {
        self.series.get(key)?.last.as_ref()
    }
}
