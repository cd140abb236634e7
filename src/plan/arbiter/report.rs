//! A budget's status.

use std::collections::BTreeSet;

use super::Arbiter;
use super::pool::Pool;
use crate::api::budget::{BudgetHolder, BudgetStatus, BudgetWaiter};
use crate::api::status::Condition;
use crate::model::Time;
use crate::plan::text::{counted, to_u32};

const ROLLOUTS_LISTED: usize = 32;
const CLUSTERS_LISTED: usize = 5;

impl Arbiter {
    /// The shard that writes the budget's status: that of its first rollout. `None` if it selects none.
    pub fn shard_of(&self, budget: &str) -> Option<&str> {
        let pool = self.pools.iter().find(|pool| pool.budget.name == budget)?;
        Some(&self.accounts[*pool.members.first()?].shard)
    }

    /// `None` if there is no such budget, or while some of its rollouts have yet to be counted.
    pub fn status(&self, budget: &str, generation: i64, before: &BudgetStatus, now: Time) -> Option<BudgetStatus> {
        let at = self.pools.iter().position(|pool| pool.budget.name == budget)?;
        let pool = &self.pools[at];
        let members = pool.members.iter().map(|&member| &self.accounts[member]);
        if pool.fault.is_none() && members.clone().any(|account| account.stored.is_none()) {
            return None;
        }
        let (mut changing, mut holders) = (BTreeSet::new(), Vec::new());
        for account in members {
            let mut held = self.locate(&account.held);
            held.retain(|&cluster| pool.domain_of[cluster].is_some());
            let names = held.iter().take(CLUSTERS_LISTED).map(|&cluster| self.clusters[cluster].name.clone());
            holders.extend((!held.is_empty() && holders.len() < ROLLOUTS_LISTED).then(|| BudgetHolder {
                rollout: account.name.clone(),
                changing: to_u32(held.len()),
                clusters: names.collect(),
            }));
            changing.extend(held);
        }
        let waiters = self.queue().into_iter().map(|waiter| &self.accounts[waiter]).filter_map(|account| {
            let refusal = account.refusal.filter(|refusal| refusal.pool == at)?;
            Some(BudgetWaiter {
                rollout: account.name.clone(),
                cluster: self.clusters[refusal.cluster].name.clone(),
                behind: self.accounts[refusal.behind].name.clone(),
                since: account.since?,
                expedited: account.wish.is_expedited,
            })
        });
        let mut waiters = Vec::from_iter(waiters);
        let (trouble, waiting) = (trouble(pool), waiters.len());
        waiters.truncate(ROLLOUTS_LISTED);
        let (reason, trouble) = trouble.map_or(("Kept", None), |(reason, message)| (reason, Some(message)));
        let (ready, message) = (("Ready", trouble.is_none()), trouble.clone().unwrap_or_default());
        Some(BudgetStatus {
            observed_generation: generation,
            conditions: vec![Condition::after(&before.conditions, ready, reason, message, generation, now)],
            message: trouble.unwrap_or_else(|| {
                let (clusters, waiting) = (counted(pool.clusters, "cluster"), counted(waiting, "rollout"));
                format!("{} of {clusters} changing, {waiting} waiting", changing.len())
            }),
            rollouts: to_u32(pool.members.len()),
            clusters: to_u32(pool.clusters),
            changing: to_u32(changing.len()),
            waiting: to_u32(waiting),
            holders,
            waiters,
        })
    }
}

/// The reason, and the message.
fn trouble(pool: &Pool) -> Option<(&'static str, String)> {
    let nothing = |field, what| {
        Some(("SelectsNothing", format!("spec.{field} selects no {what}, so it limits nothing; correct its selector")))
    };
    match &pool.fault {
        Some(fault) if pool.budget.limits.is_err() => Some(("Invalid", fault.clone())),
        Some(fault) => Some(("AcrossShards", fault.clone())),
        None if pool.members.is_empty() => nothing("rollouts", "rollout of this namespace"),
        None if pool.clusters == 0 => nothing("clusters", "cluster"),
        None => None,
    }
}
