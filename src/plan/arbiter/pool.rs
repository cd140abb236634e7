//! One budget, laid over the clusters and the rollouts that there are.

use std::collections::HashMap;
use std::sync::Arc;

use super::Account;
use crate::api::validate::{SharedBudget, SharedLimits};
use crate::api::value::Budget;
use crate::model::Cluster;

pub struct Pool {
    pub budget: Arc<SharedBudget>,
    /// The positions of its rollouts' accounts.
    pub members: Vec<usize>,
    /// Why it cannot be kept, with the field and the cure.
    pub fault: Option<String>,
    /// For each cluster there is, its domain. `None` if the budget does not select it.
    pub domain_of: Vec<Option<usize>>,
    pub clusters: usize,
    pub per_cluster: usize,
    pub per_domain: Vec<usize>,
    pub total: usize,
}

impl Pool {
    pub(super) fn new(at: usize, budget: Arc<SharedBudget>, accounts: &[Account], clusters: &[Arc<Cluster>]) -> Self {
        let members = Vec::from_iter((0..accounts.len()).filter(|&member| accounts[member].pools.contains(&at)));
        let SharedLimits { clusters: selector, topology_key, per_cluster, total, per_domain } =
            budget.limits.clone().unwrap_or_default();
        let (mut domains, mut sizes) = (HashMap::new(), Vec::new());
        let mut domain_of = Vec::with_capacity(clusters.len());
        for cluster in clusters {
            domain_of.push(selector.matches(&cluster.labels).then(|| {
                let value = topology_key.as_ref().and_then(|key| cluster.labels.get(key));
                let domain = *domains.entry(value).or_insert(sizes.len());
                sizes.resize(sizes.len().max(domain + 1), 0);
                sizes[domain] += 1;
                domain
            }));
        }
        let limit = |budget: Option<Budget>, size| budget.map_or(usize::MAX, |budget| budget.of(size));
        let invalid = budget.limits.as_ref().err().map(ToString::to_string);
        Self {
            fault: invalid.or_else(|| split(members.iter().map(|&member| &accounts[member]))),
            clusters: sizes.iter().sum(),
            per_cluster: per_cluster.unwrap_or(usize::MAX),
            per_domain: sizes.iter().map(|&size| limit(per_domain, size)).collect(),
            total: limit(total, sizes.iter().sum()),
            budget,
            members,
            domain_of,
        }
    }
}

/// Each shard counts by itself, so two could not keep one budget.
fn split<'a>(mut members: impl Iterator<Item = &'a Account>) -> Option<String> {
    let first = members.next()?;
    let other = members.find(|other| other.shard != first.shard)?;
    Some(format!(
        "spec.rollouts selects rollout {} of shard {} and rollout {} of shard {}; give them the same label \
         echelon.dev/shard, or give each shard a budget of its own",
        first.name, first.shard, other.name, other.shard
    ))
}
