//! Lays the stages over the fleet: which clusters each one holds, and in what order.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use smallvec::SmallVec;
use typed_index_collections::{TiSlice, TiVec};

use super::app::GovernedApp;
use super::position::{AppIndex, ClusterIndex, LegIndex};
use crate::api::status::{StageState, StageStatus, StoredLane};
use crate::api::strategy::{SplitBy, Stage, Strategy};
use crate::api::value::Budget;
use crate::model::Cluster;
use crate::model::state::AppEvent;

type Apps<'a> = TiSlice<AppIndex, GovernedApp<'a>>;

/// Each has an entry in the status, which must stay small.
const MAX_LEGS: usize = 100;

/// A stage, or one value of a split stage: what has its own quota, budgets, bake and checks.
#[derive(Clone)]
pub struct Leg<'a> {
    pub index: LegIndex,
    pub stage: &'a Stage,
    pub split: Option<String>,
    /// In the order of their turns.
    pub groups: Rc<[Group<'a>]>,
    pub domains: usize,
    /// Positions in `groups`, by cluster.
    by_cluster: Rc<OnceCell<HashMap<ClusterIndex, usize>>>,
}

/// The legs that this plan has laid out so far. The stages of a ramp, and the same stage in each run, share their groups.
#[derive(Default)]
pub struct Layouts<'a>(Vec<Leg<'a>>);

impl<'a> Layouts<'a> {
    fn share(&mut self, leg: Leg<'a>) -> Leg<'a> {
        let is_same = |(a, b): (&Group<'_>, &Group<'_>)| {
            (a.cluster_index, a.domain, &a.apps) == (b.cluster_index, b.domain, &b.apps)
        };
        let is_alike = |known: &&Leg<'_>| {
            known.groups.len() == leg.groups.len() && known.groups.iter().zip(&*leg.groups).all(is_same)
        };
        if let Some(known) = self.0.iter().find(is_alike) {
            return Leg { groups: known.groups.clone(), by_cluster: known.by_cluster.clone(), ..leg };
        }
        self.0.push(leg.clone());
        leg
    }
}

/// One cluster's apps in one leg.
pub struct Group<'a> {
    pub cluster: &'a Arc<Cluster>,
    pub cluster_index: ClusterIndex,
    /// Numbers its value of the topology key. Unlabelled clusters form a domain of their own.
    pub domain: usize,
    pub apps: SmallVec<[AppIndex; 2]>,
}

/// Returns the legs, and the stored status of each. The apps' states follow their legs to new positions.
pub fn lay_out<'a>(
    strategy: &'a Strategy,
    apps: &mut Apps<'a>,
    status: StoredLane<'_>,
    layouts: &mut Layouts<'a>,
) -> Result<(TiVec<LegIndex, Leg<'a>>, Vec<StageStatus>), String> {
    let mut by_cluster: Vec<_> = apps.iter().filter(|app| app.cluster.is_some()).map(|app| app.index).collect();
    by_cluster.sort_by_key(|&index| apps[index].cluster_index);
    let (earlier, mut legs) = (TiSlice::<LegIndex, _>::from_ref(status.stages), TiVec::new());
    // An app lets go of a leg that no longer holds it.
    let mut moved: TiVec<AppIndex, Option<LegIndex>> = vec![None; apps.len()].into();
    for (number, stage) in strategy.stages.iter().enumerate() {
        for (split, selected) in select(number, stage, apps, &by_cluster, earlier) {
            if legs.len() == MAX_LEGS {
                return Err(format!(
                    "spec.stages[{number}]: splitBy makes more than {MAX_LEGS} stages in all; split by a label with fewer values"
                ));
            }
            let leg = legs.next_key();
            for &index in &selected {
                let app = &mut apps[index];
                (app.first_leg, app.last_leg) = (app.first_leg.or(Some(leg)), Some(leg));
                app.drained_somewhere |= app.is_drained(stage);
                if app
                    .leg()
                    .and_then(|old| earlier.get(old))
                    .is_some_and(|old| old.name == stage.name && old.split == split)
                {
                    moved[index] = Some(leg);
                }
            }
            legs.push(layouts.share(arrange(leg, stage, split, &selected, apps)));
        }
    }
    for (app, leg) in apps.iter_mut().zip(moved).filter(|(app, leg)| app.leg() != *leg) {
        // This is legal in every state, and reads no clock.
        let _ = app.state.apply(AppEvent::StageChanged(leg.and_then(LegIndex::stored)), Default::default());
    }
    let is_under_way = status.run.is_some_and(|run| run.outcome.is_none());
    let carried = |leg: &Leg<'_>| match earlier.iter().find(|old| leg.is(old)) {
        // An edited stage is planned again, and needs a new approval. Its bake is not begun again.
        Some(old) if is_under_way && old.hash != leg.stage.hash => {
            StageStatus { done_at: old.done_at, judged_by_time: old.judged_by_time, ..leg.fresh_status() }
        }
        Some(old) => old.clone(),
        None => {
            let sibling = earlier.iter().find(|old| old.name == leg.stage.name && old.hash == leg.stage.hash);
            StageStatus { approved_at: sibling.and_then(|old| old.approved_at), ..leg.fresh_status() }
        }
    };
    let stages = legs.iter().map(carried).collect();
    Ok((legs, stages))
}

impl<'a> Leg<'a> {
    pub fn group_at(&self, cluster_index: ClusterIndex) -> Option<&Group<'a>> {
        let index = || self.groups.iter().map(|group| group.cluster_index).zip(0..).collect();
        self.groups.get(*self.by_cluster.get_or_init(index).get(&cluster_index)?)
    }

    pub fn apps(&self) -> impl Iterator<Item = AppIndex> + Clone {
        self.groups.iter().flat_map(|group| group.apps.iter().copied())
    }

    /// `maxClusters` of its clusters, as far as the limit for each domain allows. `sizes` are the domains'.
    pub fn quota(&self, sizes: &[usize]) -> usize {
        let capped =
            |&size: &usize| self.stage.max_clusters_per_domain.map_or(size, |budget| budget.of(size).min(size));
        self.stage.max_clusters.of(sizes.iter().sum()).min(sizes.iter().map(capped).sum())
    }

    pub fn takes_everyone(&self) -> bool {
        self.stage.max_clusters == Budget::Percent(100) && self.stage.max_clusters_per_domain.is_none()
    }

    pub fn is(&self, status: &StageStatus) -> bool {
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
    apps: &mut Apps<'_>,
    by_cluster: &[AppIndex],
    earlier: &TiSlice<LegIndex, StageStatus>,
) -> Vec<(Option<String>, Vec<AppIndex>)> {
    let mut legs: BTreeMap<&str, Vec<AppIndex>> = BTreeMap::new();
    for &index in by_cluster {
        let app = &mut apps[index];
        let Some(cluster) = app.cluster else {
            continue;
        };
        // A cluster that the stage has taken keeps its place when its labels change.
        let taken = app.state.flight.is_some() || !app.state.is_pending();
        let kept = app
            .leg()
            .and_then(|leg| earlier.get(leg))
            .filter(|old| taken && old.name == stage.name && old.hash == stage.hash);
        let kept = kept.map(|old| old.split.as_deref().unwrap_or(""));
        let label = stage.split_by.as_ref().and_then(|split| cluster.labels.get(&split.key));
        let by_labels = app.selected_by.has(number).then(|| label.map_or("", String::as_str));
        app.relabelled |= kept.is_some() && kept != by_labels;
        if let Some(value) = kept.or(by_labels) {
            legs.entry(value).or_default().push(index);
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
fn arrange<'a>(
    index: LegIndex,
    stage: &'a Stage,
    split: Option<String>,
    selected: &[AppIndex],
    apps: &Apps<'a>,
) -> Leg<'a> {
    let group = |of_cluster: &[AppIndex]| {
        let app = &apps[*of_cluster.first()?];
        Some(Group { cluster: app.cluster?, cluster_index: app.cluster_index, domain: 0, apps: of_cluster.into() })
    };
    let groups: Vec<_> =
        selected.chunk_by(|&a, &b| apps[a].cluster_index == apps[b].cluster_index).filter_map(group).collect();
    let Some(key) = &stage.topology_key else {
        return Leg { stage, split, groups: groups.into(), domains: 1, index, by_cluster: Rc::default() };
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
        index,
        by_cluster: Rc::default(),
    }
}
