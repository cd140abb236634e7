//! Lays the stages over the fleet: which clusters each one holds, and in what order.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::api::status::{RolloutStatus, StageState, StageStatus};
use crate::api::strategy::{SplitBy, Stage, Strategy};
use crate::model::Cluster;

use super::member::Member;

/// Each has an entry in the status, which must stay small.
const MAX_LEGS: usize = 100;

/// A stage, or one value of a split stage: what has its own quota, budgets, bake and checks.
pub struct Leg<'a> {
    pub stage: &'a Stage,
    pub split: Option<String>,
    /// In the order of their turns.
    pub groups: Vec<Group<'a>>,
    pub domains: usize,
    /// Positions in `groups`, by site.
    index: OnceCell<HashMap<usize, usize>>,
}

/// One cluster's apps in one leg.
pub struct Group<'a> {
    pub cluster: &'a Arc<Cluster>,
    pub site: usize,
    /// Numbers its value of the topology key. Unlabelled clusters form a domain of their own.
    pub domain: usize,
    /// Positions among the members.
    pub apps: SmallVec<[usize; 2]>,
}

/// Also brings `status.stages`, and the entries that point into it, in line with the legs.
pub fn lay_out<'a>(
    strategy: &'a Strategy,
    members: &mut [Member<'a>],
    status: &mut RolloutStatus,
) -> Result<Vec<Leg<'a>>, String> {
    let mut by_cluster: Vec<usize> = (0..members.len()).filter(|&i| members[i].cluster.is_some()).collect();
    by_cluster.sort_by_key(|&i| members[i].site);
    let earlier = std::mem::take(&mut status.stages);
    let mut legs = Vec::new();
    // An entry follows its leg to a new position, and lets go of one that no longer holds it.
    let mut moved = vec![None; members.len()];
    for (number, stage) in strategy.stages.iter().enumerate() {
        for (split, apps) in select(number, stage, members, &by_cluster, &earlier) {
            if legs.len() == MAX_LEGS {
                return Err(format!(
                    "spec.stages[{number}]: splitBy makes more than {MAX_LEGS} stages in all; split by a label with fewer values"
                ));
            }
            for &i in &apps {
                let member = &mut members[i];
                member.first.get_or_insert(legs.len());
                member.home = Some(legs.len());
                member.drained_somewhere |= member.is_drained(stage);
                let taken_by = member.leg().and_then(|old| earlier.get(old));
                if taken_by.is_some_and(|old| old.name == stage.name && old.split == split) {
                    moved[i] = u16::try_from(legs.len()).ok();
                }
            }
            legs.push(arrange(stage, split, &apps, members));
        }
    }

    for (member, stage) in members.iter_mut().zip(moved) {
        member.entry.stage = stage;
    }
    let active = status.run.as_ref().is_some_and(|run| run.outcome.is_none());
    let carried = |leg: &Leg<'_>| match earlier.iter().find(|old| leg.is(old)) {
        // An edited stage is planned again, and needs a new approval. Its bake is not begun again.
        Some(old) if active && old.hash != leg.stage.hash => StageStatus { done_at: old.done_at, ..leg.fresh_status() },
        Some(old) => old.clone(),
        None => {
            let sibling = earlier.iter().find(|old| old.name == leg.stage.name && old.hash == leg.stage.hash);
            StageStatus { approved_at: sibling.and_then(|old| old.approved_at), ..leg.fresh_status() }
        }
    };
    status.stages = legs.iter().map(carried).collect();
    Ok(legs)
}

impl<'a> Leg<'a> {
    pub fn group_at(&self, site: usize) -> Option<&Group<'a>> {
        let index = || self.groups.iter().map(|group| group.site).zip(0..).collect();
        self.groups.get(*self.index.get_or_init(index).get(&site)?)
    }

    fn is(&self, status: &StageStatus) -> bool {
        status.name == self.stage.name && status.split == self.split
    }

    pub fn fresh_status(&self) -> StageStatus {
        StageStatus {
            name: self.stage.name.clone(),
            split: self.split.clone(),
            hash: self.stage.hash.clone(),
            ..StageStatus::default()
        }
    }
}

/// The stage's apps in order of cluster, for each of its split values in turn.
fn select(
    number: usize,
    stage: &Stage,
    members: &mut [Member<'_>],
    by_cluster: &[usize],
    earlier: &[StageStatus],
) -> Vec<(Option<String>, Vec<usize>)> {
    let mut legs: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for &i in by_cluster {
        let member = &mut members[i];
        let Some(cluster) = member.cluster else {
            continue;
        };
        // A cluster that the stage has taken keeps its place when its labels change.
        let taken = member.entry.flight.is_some() || !member.is_pending();
        let kept = member
            .leg()
            .and_then(|leg| earlier.get(leg))
            .filter(|old| taken && old.name == stage.name && old.hash == stage.hash);
        let kept = kept.map(|old| old.split.as_deref().unwrap_or(""));
        let label = stage.split_by.as_ref().and_then(|split| cluster.labels.get(&split.key));
        let by_labels = member.selected_by.has(number).then(|| label.map_or("", String::as_str));
        member.relabelled |= kept.is_some() && kept != by_labels;
        if let Some(value) = kept.or(by_labels) {
            legs.entry(value).or_default().push(i);
        }
    }
    let Some(SplitBy { order, .. }) = stage.split_by.as_ref().filter(|_| !legs.is_empty()) else {
        return vec![(None, legs.into_values().next().unwrap_or_default())];
    };
    let opened = earlier
        .iter()
        .filter(|old| old.name == stage.name && old.hash == stage.hash && old.state != StageState::Pending);
    for value in opened.filter_map(|old| old.split.as_deref()) {
        legs.entry(value).or_default();
    }
    let mut legs: Vec<_> = legs.into_iter().collect();
    legs.sort_by_key(|(value, _)| {
        (order.iter().position(|first| first == value).unwrap_or(usize::MAX), value.is_empty())
    });
    legs.into_iter().map(|(value, apps)| (Some(value.to_owned()), apps)).collect()
}

/// By name; with a topology key, round-robin over its values: a1, b1, a2, b2, then the unlabelled.
fn arrange<'a>(stage: &'a Stage, split: Option<String>, apps: &[usize], members: &[Member<'a>]) -> Leg<'a> {
    let group = |apps: &[usize]| {
        let member = &members[*apps.first()?];
        Some(Group { cluster: member.cluster?, site: member.site, domain: 0, apps: apps.into() })
    };
    let groups: Vec<_> = apps.chunk_by(|&a, &b| members[a].site == members[b].site).filter_map(group).collect();
    let Some(key) = &stage.topology_key else {
        return Leg { stage, split, groups, domains: 1, index: OnceCell::new() };
    };

    let values: BTreeSet<_> = groups.iter().filter_map(|group| group.cluster.labels.get(key)).collect();
    let values: Vec<_> = values.into_iter().collect();
    let mut rounds = vec![0_usize; values.len() + 1];
    let turn = |mut group: Group<'a>| {
        let labelled = group.cluster.labels.get(key).and_then(|value| values.binary_search(&value).ok());
        group.domain = labelled.unwrap_or(values.len());
        rounds[group.domain] += 1;
        ((labelled.is_none(), rounds[group.domain], group.domain), group)
    };
    let mut turns: Vec<_> = groups.into_iter().map(turn).collect();
    turns.sort_unstable_by_key(|(turn, _)| *turn);
    Leg {
        stage,
        split,
        groups: turns.into_iter().map(|(_, group)| group).collect(),
        domains: values.len() + 1,
        index: OnceCell::new(),
    }
}
