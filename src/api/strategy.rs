//! A spec after validation: parsed, merged with its policy, every default filled in.
//!
//! Nothing downstream checks a value again.

use chrono::TimeDelta;

use super::check::Check;
use super::selector::Selector;
use super::spec::{AfterRollback, Drift, OnExhausted, OnFailure, OnNewRelease, Resume, Retry};
use super::value::Budget;
use super::window::Window;

/// Which Applications of its namespace a rollout asks for.
#[derive(Clone, Debug)]
pub struct Claim {
    pub set: Option<String>,
    pub selector: Selector,
}

#[derive(Clone, Debug)]
pub struct Strategy {
    pub claim: Claim,
    pub after: Option<String>,
    pub prune: bool,
    pub allow_empty: bool,
    /// `None` leaves it to the app's own retry policy.
    pub retry: Option<Retry>,
    pub on_new_release: OnNewRelease,
    pub on_failure: OnFailure,
    pub after_rollback: AfterRollback,
    /// `None` leaves a rollback to each stage's own budgets.
    pub rollback_budget: Option<Budget>,
    pub rollback_prunes: bool,
    /// The position of the latest stage at which an expedited run may begin.
    pub latest_start: usize,
    pub any_revision: bool,
    pub drift: Drift,
    pub reapply_every: Option<TimeDelta>,
    pub history_limit: usize,
    /// Never empty, and no two share a name.
    pub stages: Vec<Stage>,
    /// Changes with anything here but a policy's freeze, and is the same in every release of echelon.
    pub hash: String,
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub max_clusters: Budget,
    pub max_unavailable: Budget,
    pub max_failures: Budget,
    pub clusters: Selector,
    pub topology_key: Option<String>,
    pub max_clusters_per_domain: Option<Budget>,
    pub max_unavailable_per_domain: Option<Budget>,
    pub split_by: Option<SplitBy>,
    pub applications: Selector,
    pub max_parallel: Budget,
    pub min_healthy: TimeDelta,
    pub max_degraded: TimeDelta,
    pub progress_deadline: TimeDelta,
    pub requeue: Option<Requeue>,
    pub needs_approval: bool,
    /// The stage's own or inherited windows, and the policy's freeze.
    pub windows: Vec<Window>,
    pub bake: TimeDelta,
    pub checks: Vec<Check>,
    pub workloads: Option<Workloads>,
    /// Like [`Strategy::hash`], for this stage and what it inherits.
    pub hash: String,
}

#[derive(Clone, Debug)]
pub struct SplitBy {
    pub key: String,
    pub order: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Requeue {
    pub selector: Selector,
    pub interval: TimeDelta,
    pub attempts: Option<u32>,
    pub on_exhausted: OnExhausted,
}

#[derive(Clone, Debug)]
pub struct Workloads {
    pub resume: Resume,
    pub step_hold: TimeDelta,
    pub lockstep: bool,
    pub batches: Batches,
}

/// The stage's two lists of batches. Each kind of workload says which it takes, and an empty one means no steps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Batches {
    pub general: Vec<Budget>,
    pub of_clone_sets: Vec<Budget>,
}
