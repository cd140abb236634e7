//! Shares out one namespace's `RolloutBudget`s among its rollouts. It is pure, like a plan, and stores nothing.
//!
//! A rollout's plan says which clusters it is changing, and which it wishes for. The shell passes that on in three steps:
//! [`Arbiter::ask`] once it has planned, [`Arbiter::reserve`] before it writes the status, and [`Arbiter::settle`] when
//! the write is known to have landed. A budget grants nothing until each of its rollouts has settled once, or has failed
//! to write and said what is stored instead. That is how the count is rebuilt.

mod pool;
mod report;
#[cfg(test)]
mod tests;
mod turns;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use chrono::TimeDelta;

use self::pool::Pool;
use self::turns::Refusal;
use crate::api::selector::Labels;
use crate::api::validate::SharedBudget;
use crate::model::{Cluster, Clusters, Demand, HoldUp, Share, Time, Wish};

/// The API server has given up a write well before this.
const WRITE_MAY_LAND_FOR: TimeDelta = TimeDelta::seconds(30);

/// A gate that closes for a moment, as when a dependency is synced, must not send a rollout to the end of the queue.
const PLACE_KEPT_FOR: TimeDelta = TimeDelta::minutes(5);

/// While turns keep changing hands, a waiter's status may be left out of date for so many of the shell's looks.
const LOOKS_MISINFORMED: u8 = 30;

/// A rollout of the namespace, whichever shard it is in.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub name: &'a str,
    pub uid: &'a str,
    pub shard: &'a str,
    pub labels: &'a Labels,
}

#[derive(Default)]
pub struct Arbiter {
    pools: Vec<Pool>,
    /// Of the rollouts that some budget selects, in order of name.
    accounts: Vec<Account>,
    clusters: Vec<Arc<Cluster>>,
    positions: HashMap<String, usize>,
    /// The rollouts that have something new to plan on.
    woken: BTreeSet<String>,
    /// It has granted something since it last looked for the misinformed.
    is_busy: bool,
}

#[derive(Default)]
struct Account {
    name: String,
    uid: String,
    shard: String,
    pools: Vec<usize>,
    /// What it had in flight when it last settled. `None` until it has.
    stored: Option<BTreeSet<String>>,
    /// What its last plan found stored, to be counted if no write of its own ever lands.
    found: Option<BTreeSet<String>>,
    /// What is stored, and what a write may have added since.
    held: BTreeSet<String>,
    granted: BTreeSet<String>,
    /// A write on this version of the rollout added to `held`, and may land until then.
    doubt: Option<(u64, Time)>,
    wish: Wish,
    /// The positions of the clusters that it wishes for.
    wanted: Vec<usize>,
    /// Since when it has waited. It keeps its place in the queue until it uses a grant.
    since: Option<Time>,
    /// When it last stopped wishing, if it wishes for nothing now.
    left_at: Option<Time>,
    refusal: Option<Refusal>,
    /// The hold-up that its status names, or that it has been woken to name.
    told: Option<HoldUp>,
    /// How many looks in a row have found that out of date.
    misinformed_for: u8,
}

impl Arbiter {
    /// To be called whenever a budget, a cluster, or a rollout's existence or labels have changed.
    pub fn configure<'a>(
        &mut self,
        budgets: &[Arc<SharedBudget>],
        members: impl IntoIterator<Item = Member<'a>>,
        clusters: &Clusters,
    ) {
        if budgets.is_empty() && self.pools.is_empty() {
            return;
        }
        let said: HashMap<_, _> = self.accounts.iter().map(|it| (it.name.clone(), self.share_of(it))).collect();
        let mut known: HashMap<_, _> = self.accounts.drain(..).map(|it| (it.name.clone(), it)).collect();
        self.clusters = clusters.all().to_vec();
        self.positions = self.clusters.iter().enumerate().map(|(at, cluster)| (cluster.name.clone(), at)).collect();
        for Member { name, uid, shard, labels } in members {
            let pools = Vec::from_iter((0..budgets.len()).filter(|&at| budgets[at].rollouts.matches(labels)));
            if pools.is_empty() {
                continue;
            }
            // Another shard may have acted for it meanwhile.
            let account = known.remove(name).filter(|it| it.uid == uid && it.shard == shard).unwrap_or_default();
            let (name, uid, shard) = (name.to_owned(), uid.to_owned(), shard.to_owned());
            let wanted = self.locate(&account.wish.clusters);
            self.accounts.push(Account { name, uid, shard, pools, wanted, refusal: None, ..account });
        }
        self.accounts.sort_by(|a, b| a.name.cmp(&b.name));
        let pool = |(at, budget)| Pool::new(at, Arc::clone(budget), &self.accounts, &self.clusters);
        self.pools = budgets.iter().enumerate().map(pool).collect();
        let mut woken = std::mem::take(&mut self.woken);
        self.arbitrate();
        let has_news = |name: &&String| self.share(name).as_ref() != said.get(*name);
        woken.extend(said.keys().chain(self.accounts.iter().map(|it| &it.name)).filter(has_news).cloned());
        self.woken = woken;
    }

    /// What the rollout's next plan is to know. `None` if no budget selects it.
    pub fn share(&self, rollout: &str) -> Option<Share> {
        Some(self.share_of(&self.accounts[self.position(rollout)?]))
    }

    /// Queues the rollout. Returns true if the answer is news to a plan that has `seen` this, so that planning again
    /// saves a write.
    pub fn ask(&mut self, rollout: &str, seen: &Share, wish: &Wish, now: Time) -> bool {
        let Some(at) = self.position(rollout).filter(|_| seen.granted.is_empty() && !wish.clusters.is_empty()) else {
            return false;
        };
        if self.take_wish(at, wish, now) {
            self.arbitrate();
        }
        let account = &self.accounts[at];
        !account.granted.is_empty() || self.hold_up_of(account) != seen.hold_up
    }

    /// Counts what a status is about to put in flight, with or without a grant: a rollback has none.
    /// `version` is that of the rollout, under which the status is written.
    pub fn reserve(&mut self, rollout: &str, demand: &Demand, version: u64, now: Time) {
        let Some(account) = self.position(rollout).map(|at| &mut self.accounts[at]) else {
            return;
        };
        account.found.clone_from(&demand.found);
        // A rollout whose every write fails never settles.
        let has_lapsed = account.doubt.take_if(|(_, until)| now >= *until).is_some();
        if has_lapsed {
            account.held = account.stored.clone().unwrap_or_default();
        }
        // While an earlier write is in doubt, what it added is in `held` already, and this one may add it again.
        let is_repeat = account.doubt.is_some() && account.held == demand.changing;
        if is_repeat || !demand.changing.is_subset(&account.held) {
            account.held.extend(demand.changing.iter().cloned());
            account.doubt = Some((version, now + WRITE_MAY_LAND_FOR));
        }
        if has_lapsed {
            self.arbitrate();
        }
    }

    /// The plan that made this demand is what is stored, as this version. Returns when to settle again, if an
    /// earlier write may yet land.
    pub fn settle(&mut self, rollout: &str, seen: &Share, demand: &Demand, version: u64, now: Time) -> Option<Time> {
        let at = self.position(rollout)?;
        let account = &mut self.accounts[at];
        account.doubt.take_if(|(written_on, until)| version > *written_on || now >= *until);
        let is_in_doubt = account.doubt.is_some() && account.held != demand.changing;
        account.told.clone_from(&seen.hold_up);
        let before = account.stored.replace(demand.changing.clone());
        if before.is_none() {
            account.since = account.since.or(demand.wish.since);
            account.left_at = account.wanted.is_empty().then_some(now);
        }
        let mut has_changed = before.is_none() || !seen.granted.is_empty();
        if !is_in_doubt && account.held != demand.changing {
            account.held.clone_from(&demand.changing);
            has_changed = true;
        }
        account.granted.retain(|cluster| !seen.granted.contains(cluster));
        let was_served = !seen.granted.is_disjoint(&demand.changing);
        if was_served {
            account.since = Some(now).filter(|_| !demand.wish.clusters.is_empty());
        }
        let again = account.doubt.filter(|_| is_in_doubt).map(|(_, until)| until);
        if self.take_wish(at, &demand.wish, now) || has_changed {
            self.arbitrate();
        }
        again
    }

    /// The rollout cannot plan or write for now. It keeps what it holds, and nobody waits behind it for more.
    pub fn withdraw(&mut self, rollout: &str) {
        if let Some(account) = self.position(rollout).map(|at| &mut self.accounts[at]) {
            if let Some(found) = account.found.take().filter(|_| account.stored.is_none()) {
                account.held.extend(found.iter().cloned());
                account.stored = Some(found);
            }
            account.since.take_if(|_| !account.granted.is_empty());
            (account.wish, account.wanted, account.granted) = Default::default();
            self.arbitrate();
        }
    }

    /// Wakes the waiters whose status names a hold-up that has passed. No decision rests on that, so the shell calls this
    /// only once a second, and a busy queue puts it off: most of them have their turn meanwhile. Returns true if it has.
    pub fn wake_the_misinformed(&mut self) -> bool {
        let patience = if std::mem::take(&mut self.is_busy) { LOOKS_MISINFORMED } else { 0 };
        for at in 0..self.accounts.len() {
            let (hold_up, account) = (self.hold_up_of(&self.accounts[at]), &mut self.accounts[at]);
            let is_misinformed = hold_up.is_some() && hold_up != account.told;
            account.misinformed_for = if is_misinformed { account.misinformed_for + 1 } else { 0 };
            if account.misinformed_for > patience {
                (account.told, account.misinformed_for) = (hold_up, 0);
                self.woken.insert(account.name.clone());
            }
        }
        self.accounts.iter().any(|account| account.misinformed_for > 0)
    }

    /// The rollouts that must be planned again, since this was last asked.
    pub fn take_woken(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.woken)
    }

    /// Returns true if that may change an answer. Room for more clusters changes none for a rollout that can have none.
    fn take_wish(&mut self, at: usize, wish: &Wish, now: Time) -> bool {
        let Account { wish: before, refusal, .. } = &mut self.accounts[at];
        if (&before.clusters, before.is_expedited) == (&wish.clusters, wish.is_expedited)
            && (before.count == wish.count || refusal.is_some())
        {
            before.count = wish.count;
            return false;
        }
        let wanted = self.locate(&wish.clusters);
        let account = &mut self.accounts[at];
        if wanted.is_empty() {
            account.left_at.get_or_insert(now);
        } else {
            let has_lapsed = account.left_at.take().is_some_and(|left_at| left_at + PLACE_KEPT_FOR < now);
            account.since.take_if(|_| has_lapsed);
            account.since.get_or_insert(wish.since.unwrap_or(now));
        }
        (account.wish, account.wanted) = (wish.clone(), wanted);
        true
    }

    fn position(&self, rollout: &str) -> Option<usize> {
        self.accounts.binary_search_by(|account| account.name.as_str().cmp(rollout)).ok()
    }

    fn locate<'a>(&self, clusters: impl IntoIterator<Item = &'a String>) -> Vec<usize> {
        clusters.into_iter().filter_map(|name| self.positions.get(name).copied()).collect()
    }

    fn share_of(&self, account: &Account) -> Share {
        let pools = account.pools.iter().map(|&at| &self.pools[at]);
        let fault = |pool: &Pool| Some(format!("RolloutBudget {}: {}", pool.budget.name, pool.fault.as_ref()?));
        Share {
            budgets: pools.clone().map(|pool| pool.budget.clone()).collect(),
            fault: pools.into_iter().find_map(fault),
            is_counted: account.stored.is_some(),
            held: account.held.clone(),
            granted: account.granted.clone(),
            hold_up: self.hold_up_of(account),
        }
    }

    fn hold_up_of(&self, account: &Account) -> Option<HoldUp> {
        account.refusal.zip(account.since).map(|(Refusal { pool, cluster, limit, behind }, since)| HoldUp {
            budget: self.pools[pool].budget.name.clone(),
            cluster: self.clusters[cluster].name.clone(),
            limit,
            since,
            behind: self.accounts[behind].name.clone(),
        })
    }
}
