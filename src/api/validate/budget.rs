//! From a `RolloutBudget` as written to a [`SharedBudget`].

use super::field::{At, collect};
use super::{FieldError, limits};
use crate::api::budget::RolloutBudgetSpec;
use crate::api::selector::Selector;
use crate::api::value::Budget;

/// A `RolloutBudget`, valid or not.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedBudget {
    pub name: String,
    /// Everything, if the selector cannot be read: a typo must free no rollout.
    pub rollouts: Selector,
    /// Or the first thing that is wrong with the spec.
    pub limits: Result<SharedLimits, FieldError>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SharedLimits {
    pub clusters: Selector,
    pub topology_key: Option<String>,
    pub per_cluster: Option<usize>,
    pub total: Option<Budget>,
    pub per_domain: Option<Budget>,
}

impl SharedBudget {
    pub fn new(name: &str, spec: &RolloutBudgetSpec) -> Self {
        Self::with_errors(name, spec, budget_errors(spec))
    }

    /// `errors` are all that is wrong with the spec, of which `spec` is what could be decoded.
    pub fn with_errors(name: &str, spec: &RolloutBudgetSpec, errors: Vec<FieldError>) -> Self {
        // A key that is not known may be a slip for `rollouts`, and then `spec` selects everything already.
        let is_readable = errors.iter().all(|error| !error.path.starts_with("spec.rollouts"));
        let (rollouts, limits) = (collect("spec", |at| read_rollouts(at, spec)), collect("spec", |at| read(at, spec)));
        Self {
            name: name.to_owned(),
            rollouts: rollouts.ok().filter(|_| is_readable).unwrap_or_default(),
            limits: errors.into_iter().next().map_or_else(|| Ok(limits.unwrap_or_default()), Err),
        }
    }
}

pub fn budget_errors(spec: &RolloutBudgetSpec) -> Vec<FieldError> {
    collect("spec", |at| (read_rollouts(at, spec), read(at, spec))).err().unwrap_or_default()
}

fn read_rollouts(at: At<'_>, spec: &RolloutBudgetSpec) -> Selector {
    at.key("rollouts").key("selector").selector(spec.rollouts.as_ref().and_then(|it| it.selector.as_ref()))
}

fn read(at: At<'_>, spec: &RolloutBudgetSpec) -> SharedLimits {
    let (clusters, per_domain) = (at.key("clusters"), at.key("maxUnavailablePerDomain"));
    let topology_key = spec.clusters.as_ref().and_then(|it| it.topology_key.as_deref());
    per_domain.require(
        topology_key.is_some() || spec.max_unavailable_per_domain.is_none(),
        "a limit per domain needs clusters.topologyKey, the label whose values are the domains",
    );
    SharedLimits {
        clusters: clusters.key("selector").selector(spec.clusters.as_ref().and_then(|it| it.selector.as_ref())),
        topology_key: topology_key.map(|key| clusters.key("topologyKey").label_key(key)),
        per_cluster: (at.key("maxRolloutsPerCluster"))
            .number(spec.max_rollouts_per_cluster, limits::ROLLOUTS_PER_CLUSTER),
        total: at.key("maxUnavailable").budget(spec.max_unavailable.as_ref()),
        per_domain: per_domain.budget(spec.max_unavailable_per_domain.as_ref()),
    }
}
