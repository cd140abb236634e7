//! What a plan knows of the other rollouts on its clusters, and what it asks of the budgets that they share.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use super::{App, Cluster, Roster, Time};
use crate::api::spec::ProgressiveRolloutSpec;
use crate::api::status::RolloutStatus;
use crate::api::strategy::Claim;
use crate::api::validate::SharedBudget;

#[derive(Clone, Default)]
pub struct Peers {
    /// The rollouts that `dependsOn` names, as far as they exist and are not being deleted.
    pub dependencies: Vec<Dependency>,
    /// What [`upstreams_of`] finds. Each has only the roster of its latest run.
    pub upstreams: Vec<Dependency>,
    /// Some rollout's `dependsOn` names this one.
    pub has_dependents: bool,
    /// What [`cycle_through`] finds.
    pub cycle: Option<Vec<String>>,
    /// `None` unless a budget selects this rollout.
    pub share: Option<Share>,
}

/// A rollout that this one waits for.
#[derive(Clone)]
pub struct Dependency {
    pub name: String,
    pub uid: String,
    /// Its spec has `after`.
    pub follows_another: bool,
    /// `None` if its spec does not say which apps are its own.
    pub claim: Option<Claim>,
    /// As it is stored.
    pub status: Arc<dyn AsRef<RolloutStatus> + Send + Sync>,
    /// One for each of its runs that has stages, newest first.
    pub rosters: Vec<Option<Arc<Roster>>>,
    /// As [`super::Snapshot::apps`].
    pub apps: Vec<Arc<App>>,
}

impl Dependency {
    pub fn status(&self) -> &RolloutStatus {
        (*self.status).as_ref()
    }

    pub fn latest_roster(&self) -> Option<&Roster> {
        self.rosters.first()?.as_deref()
    }
}

/// What the arbiter has said to one rollout. Clusters go by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Share {
    /// The budgets that select it.
    pub budgets: Vec<Arc<SharedBudget>>,
    /// Why one of them cannot be kept. The rollout is Stalled by it.
    pub fault: Option<String>,
    /// False until the arbiter knows what it has stored.
    pub is_counted: bool,
    /// The clusters that it is counted on.
    pub held: BTreeSet<String>,
    /// Those that it may begin to change. They stay reserved until a plan that has seen them is stored.
    pub granted: BTreeSet<String>,
    pub hold_up: Option<HoldUp>,
}

impl Share {
    pub fn limits(&self, cluster: &Cluster) -> bool {
        let selects = |budget: &Arc<SharedBudget>| {
            budget.limits.as_ref().map_or(true, |limits| limits.clusters.matches(&cluster.labels))
        };
        self.budgets.iter().any(selects)
    }
}

/// Why a rollout has been granted nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct HoldUp {
    pub budget: String,
    pub cluster: String,
    /// The field of the budget that leaves no room. `None` if `behind` has yet to say what it is changing.
    pub limit: Option<&'static str>,
    /// The rollout just ahead in the queue, or else one that holds the slot. Naming the holder to every waiter would
    /// make all of them write a status at each turn.
    pub behind: String,
    /// Its place in the queue, which its status keeps for a restart.
    pub since: Time,
}

/// What a plan tells the arbiter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand {
    /// The clusters that its status has in flight, whether or not a budget selects them.
    pub changing: BTreeSet<String>,
    /// Those that were in flight before this plan. Only a rollout that has yet to be counted says so.
    pub found: Option<BTreeSet<String>>,
    pub wish: Wish,
}

/// The clusters for which every other gate is open.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wish {
    /// In the order of their turns.
    pub clusters: Vec<String>,
    /// How many of them the stages have room for.
    pub count: usize,
    pub is_expedited: bool,
    /// Since when the stored status has named this wait, so that a restart keeps the order of the queue.
    pub since: Option<Time>,
}

impl ProgressiveRolloutSpec {
    /// The names in `dependsOn`.
    pub(crate) fn dependencies(&self) -> impl Iterator<Item = &str> {
        self.depends_on.iter().flatten().map(|dependency| dependency.rollout.as_str())
    }

    /// The field by which it enters a cycle that [`cycle_through`] has found.
    pub(crate) fn field_into(&self, cycle: &[String]) -> String {
        let at = self.dependencies().position(|name| cycle.get(1).is_some_and(|next| next == name));
        at.map_or("spec.after.rollout".to_owned(), |at| format!("spec.dependsOn[{at}].rollout"))
    }

    /// The rollouts that it waits for, by `dependsOn` or by `after`.
    pub(crate) fn awaited(&self) -> impl Iterator<Item = &str> {
        self.dependencies().chain(self.after.iter().map(|after| after.rollout.as_str()))
    }
}

/// The rollout that `after` names, then the one that its `after` names, and so on, as far as they exist and are new.
pub fn upstreams_of<'a>(start: &'a str, spec_of: impl Fn(&str) -> Option<&'a ProgressiveRolloutSpec>) -> Vec<&'a str> {
    let next = |name: &&str| Some(&*spec_of(name)?.after.as_ref()?.rollout).filter(|next| spec_of(next).is_some());
    let mut seen = BTreeSet::new();
    std::iter::successors(next(&start), next).take_while(|name| seen.insert(*name)).collect()
}

/// The shortest way from a rollout back to itself through `dependsOn` and `after`, with its name at both ends.
pub fn cycle_through<'a>(
    start: &'a str,
    spec_of: impl Fn(&str) -> Option<&'a ProgressiveRolloutSpec>,
) -> Option<Vec<String>> {
    let (mut reached_from, mut queue) = (HashMap::new(), VecDeque::from([start]));
    while let Some(name) = queue.pop_front() {
        for next in spec_of(name).into_iter().flat_map(ProgressiveRolloutSpec::awaited) {
            if next == start {
                let back = std::iter::successors(Some(name), |name| reached_from.get(name).copied());
                let mut path = Vec::from_iter(std::iter::once(start).chain(back).map(str::to_owned));
                path.reverse();
                return Some(path);
            }
            reached_from.entry(next).or_insert_with(|| {
                queue.push_back(next);
                name
            });
        }
    }
    None
}
