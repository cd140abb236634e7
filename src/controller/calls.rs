//! One rollout's calls of its checks, in the background.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;

use super::Shell;
use super::cache::Urgency;
use crate::api::status::{RolloutStatus, Verdict};
use crate::model::{CheckAnswer, CheckCall, CheckKey, CheckLog, Obstacle, Snapshot, Time};

/// Checks' Secrets are not watched, so one that is missing is looked for again.
const PREFLIGHT_AGAIN: Duration = Duration::from_secs(10);

pub struct Calls {
    shell: Arc<Shell>,
    log: Arc<CheckLog>,
    tasks: JoinSet<(CheckKey, CheckAnswer)>,
    /// The runs that the log is about.
    runs: Vec<u32>,
    preflight: Option<Preflight>,
}

struct Preflight {
    /// Of the strategy that was looked at.
    hash: String,
    obstacle: Option<Obstacle>,
    again_at: Option<Instant>,
}

impl Calls {
    pub fn new(shell: Arc<Shell>) -> Self {
        Self { shell, log: Arc::default(), tasks: JoinSet::new(), runs: Vec::new(), preflight: None }
    }

    pub fn log(&self) -> Arc<CheckLog> {
        self.log.clone()
    }

    /// What would keep a check from being called, found before the release reaches a cluster.
    pub async fn obstacle(&mut self, snapshot: &Snapshot<'_>, namespace: &str) -> Option<Obstacle> {
        let settings = [
            Some(&snapshot.rollout.spec.settings),
            snapshot.policy,
            snapshot.roster.and_then(|roster| roster.policy.as_ref()),
        ];
        let mut stages = settings.into_iter().flatten().flat_map(|settings| settings.stages.iter().flatten());
        let has_checks = stages.any(|stage| stage.checks.is_some());
        let known = self.preflight.take();
        let strategy = has_checks.then(|| crate::plan::strategy_of(snapshot))?.ok()?;
        let is_current =
            |known: &Preflight| known.hash == strategy.hash && known.again_at.is_none_or(|at| Instant::now() < at);
        let preflight = match known.filter(is_current) {
            Some(known) => known,
            None => {
                let errors = self.shell.checker.preflight(namespace, &strategy).await;
                Preflight {
                    hash: strategy.hash,
                    obstacle: errors.first().map(|error| Obstacle { message: error.to_string(), stalls: true }),
                    again_at: errors.first().map(|_| Instant::now() + PREFLIGHT_AGAIN),
                }
            }
        };
        self.preflight.insert(preflight).obstacle.clone()
    }

    pub fn retry_at(&self) -> Option<Instant> {
        self.preflight.as_ref()?.again_at
    }

    pub fn forget_preflight(&mut self) {
        self.preflight = None;
    }

    /// Drops the answers of the runs that have ended, and the calls too once none goes on.
    pub fn follow(&mut self, status: &RolloutStatus) {
        let runs: Vec<_> = status.runs_under_way().map(|run| run.number).collect();
        if runs != self.runs {
            if self.runs.iter().all(|run| !runs.contains(run)) {
                self.tasks = JoinSet::new();
            }
            Arc::make_mut(&mut self.log).keep_runs(&runs);
            self.runs = runs;
        }
    }

    pub fn start(&mut self, call: CheckCall, now: Time) {
        if !self.log.is_running(&call.key) {
            Arc::make_mut(&mut self.log).begin(&call.key, now);
            let checker = self.shell.checker.clone();
            self.tasks.spawn(async move {
                let answer = checker.call(&call).await;
                (call.key, answer)
            });
        }
    }

    /// Takes the answers that are in.
    pub fn collect(&mut self) {
        while let Some(answered) = self.tasks.try_join_next() {
            self.record(answered);
        }
    }

    /// Waits for an answer. Only a failure or the last of a round can decide anything. May be cancelled.
    pub async fn next(&mut self) -> Urgency {
        let Some(answered) = self.tasks.join_next().await else {
            return std::future::pending().await;
        };
        match self.record(answered) == Verdict::Fail || self.tasks.is_empty() {
            true => Urgency::Progress,
            false => Urgency::Routine,
        }
    }

    fn record(&mut self, answered: Result<(CheckKey, CheckAnswer), JoinError>) -> Verdict {
        let (key, answer) = crate::task::joined(answered);
        let verdict = answer.verdict;
        self.shell.metrics.checked(verdict);
        Arc::make_mut(&mut self.log).finish(&key, answer, self.shell.cache.clock.now());
        verdict
    }
}
