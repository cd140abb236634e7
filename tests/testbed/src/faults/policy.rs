//! What each team's rollout asks for, and what its releases are made of.

use std::time::Duration;

use serde_json::{Value, json};

use crate::FleetSpec;
use crate::doubles::{ARGO_ROLLOUT, manifests::argo_canary};
use crate::kubelet::SHORT_LIFE;
use crate::manifests::{self, is_bad, merged, stage};

pub const CANARY: &str = "canary";
/// First in its stage. Some releases fail here alone.
pub const FRAGILE: &str = "prod-1";
/// The stage of every cluster but the canary.
pub const PRODUCTION: &str = "prod";
/// The canary's. A release that crashes does so well within it, and one that skips it is early by a clear margin.
pub const BAKE: Duration = SHORT_LIFE.saturating_mul(3);
pub const PROGRESS_DEADLINE: Duration = Duration::from_secs(60);
/// How many production clusters the rollouts of the budget may be changing at once. Each takes one rollout at a time.
pub const SHARED_SLOTS: usize = 2;
/// The steps at which an Argo Rollout pauses. It has one new pod at the first, and two at the second.
pub const PAUSES: [i64; 2] = [2, 4];

/// At the canary. A release that crashes does so while it waits at its first pause.
const STEP_HOLD: Duration = SHORT_LIFE.saturating_add(Duration::from_secs(1));
/// A release that crashes keeps the canary until then, and under `Pipeline` every later one waits.
const CANARY_DEADLINE: Duration = Duration::from_secs(40);
const BUDGET: &str = "shared";

#[derive(Clone, Copy)]
pub struct Policy {
    pub on_failure: &'static str,
    /// How many production clusters go at once.
    pub max_unavailable: usize,
    pub is_pipeline: bool,
    /// Its workloads are Argo Rollouts. echelon approves the canary's steps, and a person those of production.
    pub has_steps: bool,
    pub shares_the_budget: bool,
}

impl Policy {
    pub const PLAIN: Self = Self {
        on_failure: "RollbackAll",
        max_unavailable: 1,
        is_pipeline: false,
        has_steps: false,
        shares_the_budget: false,
    };

    /// The first two have every feature between them.
    const ALL: [Self; 5] = [
        Self { is_pipeline: true, shares_the_budget: true, ..Self::PLAIN },
        Self { max_unavailable: 2, has_steps: true, shares_the_budget: true, ..Self::PLAIN },
        Self { on_failure: "Halt", max_unavailable: 2, shares_the_budget: true, ..Self::PLAIN },
        Self { on_failure: "RollbackFailed", ..Self::PLAIN },
        Self::PLAIN,
    ];

    pub fn of_team(number: usize) -> Self {
        Self::ALL[number % Self::ALL.len()]
    }

    /// A new release is in its bake within seconds, since neither steps nor an earlier run come first.
    pub fn bakes_soon(self) -> bool {
        !self.is_pipeline && !self.has_steps
    }

    pub fn fleet(self) -> FleetSpec {
        let mut canary = stage(CANARY, json!({"bake": seconds(BAKE), "progressDeadline": seconds(CANARY_DEADLINE)}));
        let mut production = stage(PRODUCTION, json!({"maxUnavailable": self.max_unavailable}));
        let mut fleet = FleetSpec::default();
        if self.has_steps {
            canary["workloads"] = json!({"stepHold": seconds(STEP_HOLD)});
            production["workloads"] = json!({"resume": "Manual"});
            fleet = fleet.workload(ARGO_ROLLOUT, argo_rollout);
        }
        fleet.rollout(json!({
            "onFailure": self.on_failure,
            "onNewRelease": if self.is_pipeline { "Pipeline" } else { "Restart" },
            "minHealthy": "1s",
            "progressDeadline": seconds(PROGRESS_DEADLINE),
            "requeue": {"selector": {"matchLabels": {"drained": "true"}}, "interval": "3s", "attempts": 1, "onExhausted": "Skip"},
            "stages": [canary, production],
        }))
    }

    /// Of its rollout.
    pub fn labels(self) -> Value {
        json!({"budget": if self.shares_the_budget { BUDGET } else { "none" }})
    }
}

pub fn budget() -> Value {
    let spec = json!({
        "rollouts": {"selector": {"matchLabels": {"budget": BUDGET}}},
        "clusters": {"selector": {"matchLabels": {"env": PRODUCTION}}},
        "maxRolloutsPerCluster": 1,
        "maxUnavailable": SHARED_SLOTS,
    });
    manifests::budget(BUDGET, &spec)
}

/// False of a version whose pods never become ready in that cluster.
pub fn works(version: &str, cluster: &str) -> bool {
    !(version.ends_with("-bad") || (version.ends_with("-fragile") && cluster == FRAGILE))
}

/// The bed declares only a Deployment's deadline over, so a version that is to fail brings a short one.
fn argo_rollout(_app: &str, version: &str) -> Value {
    let deadline = match version {
        _ if is_bad(version) => 2,
        _ if !works(version, FRAGILE) => 5,
        _ => 600,
    };
    merged(argo_canary(version), &json!({"spec": {"replicas": PAUSES.len() + 1, "progressDeadlineSeconds": deadline}}))
}

fn seconds(length: Duration) -> String {
    format!("{}s", length.as_secs())
}
