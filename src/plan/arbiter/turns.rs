//! Who goes next. The longest wait goes first, and an expedited run before all.
//!
//! A rollout that cannot go yet stands in line at each limit that stops it, and nobody behind it passes that limit.
//! Otherwise rollouts that join one another on a changing cluster could keep it changing for ever.

use std::collections::BTreeSet;

use super::pool::Pool;
use super::{Account, Arbiter};

/// Everything goes by position.
#[derive(Clone, Copy, PartialEq)]
pub struct Refusal {
    pub pool: usize,
    pub cluster: usize,
    pub limit: Option<&'static str>,
    pub behind: usize,
}

/// What one limit counts: the rollouts on a cluster, or the clusters that are changing in a domain or in all.
#[derive(Clone, Copy, Default)]
struct Counter {
    count: usize,
    holder: usize,
    last_in_line: Option<usize>,
}

/// The counters of one budget: of each cluster, then of each domain, and last of the whole.
struct Tally<'a> {
    pool: &'a Pool,
    counters: Vec<Counter>,
    /// A rollout that may be changing any cluster.
    uncounted: Option<usize>,
}

/// The counter that stops a rollout, its field, and the rollout ahead.
type Stop = (Option<usize>, Option<&'static str>, usize);

impl<'a> Tally<'a> {
    fn new(pool: &'a Pool, accounts: &[Account]) -> Self {
        let counters = vec![Counter::default(); pool.domain_of.len() + pool.per_domain.len() + 1];
        Self { pool, counters, uncounted: pool.members.iter().copied().find(|&at| accounts[at].stored.is_none()) }
    }

    /// The counters of the cluster's domain and of the whole, if the budget selects it.
    fn above(&self, cluster: usize) -> Option<[usize; 2]> {
        Some([self.pool.domain_of.len() + self.pool.domain_of[cluster]?, self.counters.len() - 1])
    }

    fn add(&mut self, cluster: usize, rollout: usize) {
        let Some(above) = self.above(cluster) else {
            return;
        };
        let is_first = self.counters[cluster].count == 0;
        for at in std::iter::once(cluster).chain(above.into_iter().filter(|_| is_first)) {
            let counter = &mut self.counters[at];
            counter.holder = if counter.count == 0 { rollout } else { counter.holder };
            counter.count += 1;
        }
    }

    /// `is_held` says that the rollout is counted on this cluster already.
    fn stop(&self, cluster: usize, is_held: bool) -> Option<Stop> {
        let [domain, whole] = self.above(cluster)?;
        if let Some(uncounted) = self.uncounted {
            return Some((None, None, uncounted));
        }
        let (on_it, pool) = (self.counters[cluster].count, self.pool);
        // A cluster that is changing already needs no second slot. But a rollback may have taken it without one.
        let is_full = |at: usize, limit| self.counters[at].count - usize::from(on_it > 0) >= limit;
        let limits = [
            (cluster, "maxRolloutsPerCluster", on_it.saturating_sub(is_held.into()) >= pool.per_cluster),
            (domain, "maxUnavailablePerDomain", is_full(domain, pool.per_domain[domain - pool.domain_of.len()])),
            (whole, "maxUnavailable", is_full(whole, pool.total)),
        ];
        limits.into_iter().find_map(|(at, field, is_full)| {
            let Counter { holder, last_in_line, .. } = self.counters[at];
            Some((Some(at), Some(field), last_in_line.or(is_full.then_some(holder))?))
        })
    }
}

impl Arbiter {
    /// Grants what fits, and says to each of the others what stops it.
    pub(super) fn arbitrate(&mut self) {
        let queue = self.queue();
        let (mut refusals, mut grants) = (vec![None; self.accounts.len()], Vec::new());
        if !queue.is_empty() {
            let (mut tallies, mut lines) = (self.tallies(), Vec::new());
            for at in queue {
                let (granted, refusal) = self.answer(at, &mut tallies, &mut lines);
                refusals[at] = refusal;
                grants.extend((!granted.is_empty()).then_some((at, granted)));
            }
        }
        self.accounts.iter_mut().zip(refusals).for_each(|(account, refusal)| account.refusal = refusal);
        for (at, granted) in grants {
            self.woken.insert(self.accounts[at].name.clone());
            (self.accounts[at].granted, self.is_busy) = (granted, true);
        }
    }

    /// For each budget, what is held or granted so far.
    fn tallies(&self) -> Vec<Tally<'_>> {
        let mut tallies = Vec::from_iter(self.pools.iter().map(|pool| Tally::new(pool, &self.accounts)));
        let holders = self.accounts.iter().enumerate().filter(|(_, it)| !it.held.is_empty() || !it.granted.is_empty());
        for (at, account) in holders {
            for cluster in self.locate(account.held.union(&account.granted)) {
                account.pools.iter().for_each(|&pool| tallies[pool].add(cluster, at));
            }
        }
        tallies
    }

    /// The rollouts that wait, in the order of their turns.
    pub(super) fn queue(&self) -> Vec<usize> {
        let waits = |account: &Account| {
            let is_sound = account.pools.iter().all(|&pool| self.pools[pool].fault.is_none());
            !account.wanted.is_empty() && account.granted.is_empty() && is_sound
        };
        let waiters = self.accounts.iter().enumerate().filter(|(_, account)| waits(account));
        let mut queue = Vec::from_iter(waiters.map(|(at, account)| (!account.wish.is_expedited, account.since, at)));
        queue.sort_unstable();
        queue.into_iter().map(|(.., at)| at).collect()
    }

    /// `lines` is room to note the budgets and counters at which it would stand in line.
    fn answer(
        &self,
        at: usize,
        tallies: &mut [Tally<'_>],
        lines: &mut Vec<(usize, usize)>,
    ) -> (BTreeSet<String>, Option<Refusal>) {
        let account = &self.accounts[at];
        let is_held = |cluster: usize| account.held.contains(&self.clusters[cluster].name);
        let (mut granted, mut refusal) = (BTreeSet::new(), None);
        lines.clear();
        for &cluster in &account.wanted {
            if granted.len() >= account.wish.count {
                break;
            }
            // In a long queue nearly every wish meets a line, and then there is nothing to work out.
            if let (Some(_), &[pool]) = (refusal, &account.pools[..])
                && tallies[pool].counters[cluster].last_in_line.is_some()
            {
                lines.push((pool, cluster));
                continue;
            }
            let (is_held, mut is_stopped) = (is_held(cluster), false);
            for &pool in &account.pools {
                if let Some((counter, limit, behind)) = tallies[pool].stop(cluster, is_held) {
                    refusal.get_or_insert(Refusal { pool, cluster, limit, behind });
                    lines.extend(counter.map(|counter| (pool, counter)));
                    is_stopped = true;
                }
            }
            if !is_stopped && granted.insert(self.clusters[cluster].name.clone()) && !is_held {
                account.pools.iter().for_each(|&pool| tallies[pool].add(cluster, at));
            }
        }
        let Some(Refusal { cluster, .. }) = refusal.filter(|_| granted.is_empty()) else {
            return (granted, None);
        };
        // Under two budgets, others could take turns at filling the one while it waits for the other.
        for &pool in account.pools.iter().filter(|_| !is_held(cluster)) {
            if tallies[pool].stop(cluster, false).is_none() {
                tallies[pool].add(cluster, at);
            }
        }
        for &(pool, counter) in &*lines {
            tallies[pool].counters[counter].last_in_line = Some(at);
        }
        (granted, refusal)
    }
}
