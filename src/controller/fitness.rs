//! Whether this replica is fit to act: it has every permission, and CRDs that keep what it stores.
//!
//! One that is not stays out of the election, so that the replicas which it was to replace carry on.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use crate::telemetry::Health;

const WHILE_IN_DOUBT: Duration = Duration::from_secs(3);

/// The answer to one look at a requirement.
pub enum Finding {
    Met,
    /// What is missing, and the cure.
    Unmet(String),
    /// Why there is no answer. The last one stands, so an outage costs no leader its Lease.
    Unknown(String),
}

/// Clones share their state.
#[derive(Clone)]
pub struct Fitness {
    /// The requirements that were not met when they were last answered for, or never have been.
    unmet: watch::Sender<Vec<&'static str>>,
    health: Health,
}

/// Rung by whoever meets a sign that a requirement has changed.
#[derive(Clone, Default)]
pub struct Doubts {
    pub permissions: Arc<Notify>,
    pub crds: Arc<Notify>,
}

impl Fitness {
    pub fn new(health: Health) -> Self {
        Self { unmet: watch::Sender::default(), health }
    }

    /// Unmet from this call on. The future keeps looking: often while the requirement is not met,
    /// and otherwise whenever `until_in_doubt` returns.
    pub fn require<L, D, Found, Doubted>(
        &self,
        part: &'static str,
        look: L,
        until_in_doubt: D,
    ) -> impl Future<Output = ()> + use<L, D, Found, Doubted>
    where
        L: Fn() -> Found,
        Found: Future<Output = Finding>,
        D: Fn() -> Doubted,
        Doubted: Future<Output = ()>,
    {
        self.health.fail(part, "not checked yet");
        self.set(part, false);
        let fitness = self.clone();
        async move {
            loop {
                if fitness.note(part, look().await) {
                    until_in_doubt().await;
                }
                sleep(WHILE_IN_DOUBT).await;
            }
        }
    }

    pub async fn until_fit(&self) {
        self.unmet.subscribe().wait_for(Vec::is_empty).await.ok();
    }

    pub async fn until_unfit(&self) {
        self.unmet.subscribe().wait_for(|unmet| !unmet.is_empty()).await.ok();
    }

    /// Returns true if the requirement is met.
    fn note(&self, part: &'static str, finding: Finding) -> bool {
        let problem = match finding {
            Finding::Met => {
                self.health.clear(part);
                self.set(part, true);
                return true;
            }
            Finding::Unmet(problem) => {
                self.set(part, false);
                problem
            }
            Finding::Unknown(problem) => problem,
        };
        if self.health.fail(part, &problem) {
            tracing::error!("{problem}");
        }
        false
    }

    fn set(&self, part: &'static str, is_met: bool) {
        self.unmet.send_modify(|unmet| {
            unmet.retain(|other| *other != part);
            unmet.extend((!is_met).then_some(part));
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn only_an_answer_changes_whether_a_replica_is_fit() {
        let health = Health::default();
        let fitness = Fitness::new(health.clone());
        drop(fitness.require("crds", async || Finding::Met, async || ()));
        for (finding, is_fit, is_ready) in [
            (Finding::Unknown("away".into()), false, false),
            (Finding::Met, true, true),
            (Finding::Unknown("away".into()), true, false),
            (Finding::Unmet("old".into()), false, false),
        ] {
            fitness.note("crds", finding);
            assert_eq!((fitness.until_fit().now_or_never().is_some(), health.problems().is_none()), (is_fit, is_ready));
        }
    }
}
