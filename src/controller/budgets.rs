//! Keeps the status and the metrics of each `RolloutBudget` up to date, and what its waiters say that they wait
//! for. No decision rests on any of these.

use std::convert::Infallible;
use std::time::Duration;

use super::Shell;
use super::shard::Shard;
use crate::quote::excerpt;
use crate::store;

/// A busy budget changes hands many times a second.
const BETWEEN_WRITES: Duration = Duration::from_secs(1);
const AFTER_A_FAILURE: Duration = Duration::from_secs(10);

pub async fn report(shell: &Shell, shard: &Shard) -> Infallible {
    loop {
        let (budgets, mut has_failed) = (shell.cache.budgets(shard), false);
        let named = budgets.iter().map(|(it, status)| ([it.namespace.clone(), it.shared.name.clone()], status.clone()));
        shell.metrics.observe_budgets(named.collect());
        for (budget, status) in budgets.iter().filter(|(budget, status)| budget.status != *status) {
            match store::write_budget_status(&shell.hub, budget, status).await {
                // Otherwise the watch brings the version that was in the way.
                Err(error) if !error.is_conflict() && !error.is_not_found() => {
                    tracing::warn!("{}", excerpt(&error.to_string()));
                    has_failed = true;
                }
                _ => {}
            }
        }
        tokio::time::sleep(BETWEEN_WRITES).await;
        tokio::select! {
            () = shell.cache.budgets_changed.notified() => {}
            () = tokio::time::sleep(AFTER_A_FAILURE), if has_failed => {}
        }
    }
}
