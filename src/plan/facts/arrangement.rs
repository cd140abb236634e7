//! Which clusters each leg holds, and in what order. Few changes affect that, so plans share it through the memo.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use typed_index_collections::{TiSlice, TiVec};

use super::app::GovernedApp;
use super::link::StageSet;
use super::position::{AppIndex, ClusterIndex, LegIndex};
use crate::api::strategy::{SplitBy, Stage, Strategy};
use crate::model::Cluster;

type Apps<'a> = TiSlice<AppIndex, GovernedApp<'a>>;

/// Each has an entry in the status, which must stay small.
const MAX_LEGS: usize = 100;

/// All that an [`Arrangement`] depends on, besides the strategy and the clusters.
#[derive(Debug, Default, PartialEq)]
pub struct Membership {
    /// Each app's cluster, and the stages that its labels give it.
    pub apps: Vec<(ClusterIndex, StageSet)>,
    /// The apps that keep a place which their labels no longer give them: in which stage, under which split value.
    pub kept: BTreeMap<(usize, AppIndex), String>,
    /// The split values that have opened, by stage. Each stays a leg even if its clusters have gone.
    pub opened: Vec<(usize, String)>,
}

#[derive(Debug, PartialEq)]
pub struct Arrangement {
    /// The position of each leg's stage, its split value and its clusters.
    pub legs: Vec<(usize, Option<String>, Arc<Lineup>)>,
    pub places: TiVec<AppIndex, Place>,
}

/// The legs that hold an app.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Place {
    legs: [u8; MAX_LEGS.div_ceil(8)],
    first_and_last: Option<(u8, u8)>,
    /// One of their stages calls its cluster drained.
    pub is_drained: bool,
}

/// One leg's clusters.
#[derive(Debug)]
pub struct Lineup {
    /// In the order of their turns.
    pub groups: Vec<Group>,
    pub domains: usize,
    /// Positions in `groups`, by cluster.
    by_cluster: OnceLock<HashMap<ClusterIndex, usize>>,
}

/// One cluster's apps in one leg.
#[derive(Debug)]
pub struct Group {
    pub cluster: Arc<Cluster>,
    pub cluster_index: ClusterIndex,
    /// Numbers its value of the topology key. Unlabelled clusters form a domain of their own.
    pub domain: usize,
    pub apps: SmallVec<[AppIndex; 2]>,
}

/// Those that this plan has met so far. The stages of a ramp, and the same stage in each run, share one.
#[derive(Default)]
pub struct Lineups(Vec<Arc<Lineup>>);

impl Lineups {
    /// Takes note of those of an arrangement from an earlier plan.
    pub fn adopt(&mut self, arrangement: &Arrangement) {
        for (_, _, lineup) in &arrangement.legs {
            if !self.0.iter().any(|known| Arc::ptr_eq(known, lineup)) {
                self.0.push(lineup.clone());
            }
        }
    }

    fn share(&mut self, lineup: Lineup) -> Arc<Lineup> {
        self.0.iter().find(|known| ***known == lineup).cloned().unwrap_or_else(|| {
            let lineup = Arc::new(lineup);
            self.0.push(lineup.clone());
            lineup
        })
    }
}

/// Within one list of clusters, the position says which.
impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        (self.cluster_index, self.domain, &self.apps) == (other.cluster_index, other.domain, &other.apps)
    }
}

impl PartialEq for Lineup {
    fn eq(&self, other: &Self) -> bool {
        self.domains == other.domains && self.groups == other.groups
    }
}

impl Lineup {
    pub fn group_at(&self, cluster_index: ClusterIndex) -> Option<&Group> {
        let index = || self.groups.iter().map(|group| group.cluster_index).zip(0..).collect();
        self.groups.get(*self.by_cluster.get_or_init(index).get(&cluster_index)?)
    }

    pub fn apps(&self) -> impl Iterator<Item = AppIndex> + Clone {
        self.groups.iter().flat_map(|group| group.apps.iter().copied())
    }

    /// By name; with a topology key, round-robin over its values: a1, b1, a2, b2, then the unlabelled.
    fn new(stage: &Stage, selected: &[AppIndex], apps: &Apps<'_>) -> Self {
        let group = |of_cluster: &[AppIndex]| {
            let app = &apps[*of_cluster.first()?];
            let cluster = app.cluster?.clone();
            Some(Group { cluster, cluster_index: app.cluster_index, domain: 0, apps: of_cluster.into() })
        };
        let mut groups: Vec<_> =
            selected.chunk_by(|&a, &b| apps[a].cluster_index == apps[b].cluster_index).filter_map(group).collect();
        groups.shrink_to_fit();
        let Some(key) = &stage.topology_key else {
            return Self { groups, domains: 1, by_cluster: OnceLock::new() };
        };

        let values: BTreeSet<_> = groups.iter().filter_map(|group| group.cluster.labels.get(key)).collect();
        let values: Vec<_> = values.into_iter().cloned().collect();
        let mut rounds = vec![0_usize; values.len() + 1];
        let turn = |mut group: Group| {
            let labelled = group.cluster.labels.get(key).and_then(|value| values.binary_search(value).ok());
            group.domain = labelled.unwrap_or(values.len());
            rounds[group.domain] += 1;
            ((labelled.is_none(), rounds[group.domain], group.domain), group)
        };
        let mut turns: Vec<_> = groups.into_iter().map(turn).collect();
        turns.sort_unstable_by_key(|(turn, _)| *turn);
        let groups = turns.into_iter().map(|(_, group)| group).collect();
        Self { groups, domains: values.len() + 1, by_cluster: OnceLock::new() }
    }
}

impl Place {
    pub fn is_in(&self, leg: LegIndex) -> bool {
        let leg = usize::from(leg);
        self.legs.get(leg / 8).is_some_and(|bits| bits & (1 << (leg % 8)) != 0)
    }

    pub fn first_and_last(&self) -> Option<(LegIndex, LegIndex)> {
        self.first_and_last.map(|(first, last)| (usize::from(first).into(), usize::from(last).into()))
    }

    /// Legs come in order.
    fn add(&mut self, leg: u8) {
        self.legs[usize::from(leg / 8)] |= 1 << (leg % 8);
        self.first_and_last = Some((self.first_and_last.map_or(leg, |(first, _)| first), leg));
    }
}

pub fn arrange(
    strategy: &Strategy,
    apps: &Apps<'_>,
    membership: &Membership,
    lineups: &mut Lineups,
) -> Result<Arrangement, String> {
    let mut by_cluster: Vec<_> = apps.iter().filter(|app| app.cluster.is_some()).map(|app| app.index).collect();
    by_cluster.sort_by_key(|&index| apps[index].cluster_index);
    let (mut legs, mut places) = (Vec::new(), TiVec::from(vec![Place::default(); apps.len()]));
    for (number, stage) in strategy.stages.iter().enumerate() {
        for (split, selected) in select(number, stage, apps, &by_cluster, membership) {
            let Some(leg) = u8::try_from(legs.len()).ok().filter(|_| legs.len() < MAX_LEGS) else {
                return Err(format!(
                    "spec.stages[{number}]: splitBy makes more than {MAX_LEGS} stages in all; split by a label with fewer values"
                ));
            };
            for &index in &selected {
                let place: &mut Place = &mut places[index];
                place.add(leg);
                place.is_drained |= apps[index].is_drained(stage);
            }
            legs.push((number, split, lineups.share(Lineup::new(stage, &selected, apps))));
        }
    }
    Ok(Arrangement { legs, places })
}

/// The split value under which its labels put an app into the stage, if they do. Empty if there is none.
pub fn value_by_labels<'a>(app: &GovernedApp<'a>, number: usize, stage: &Stage) -> Option<&'a str> {
    let cluster = app.cluster.filter(|_| app.selected_by.has(number))?;
    Some(stage.split_by.as_ref().and_then(|split| cluster.labels.get(&split.key)).map_or("", String::as_str))
}

/// The stage's apps in order of cluster, for each of its split values in turn.
fn select(
    number: usize,
    stage: &Stage,
    apps: &Apps<'_>,
    by_cluster: &[AppIndex],
    membership: &Membership,
) -> Vec<(Option<String>, Vec<AppIndex>)> {
    let mut legs: BTreeMap<&str, Vec<AppIndex>> = BTreeMap::new();
    for &index in by_cluster {
        let kept = membership.kept.get(&(number, index)).map(String::as_str);
        if let Some(value) = kept.or_else(|| value_by_labels(&apps[index], number, stage)) {
            legs.entry(value).or_default().push(index);
        }
    }
    let Some(SplitBy { order, .. }) = stage.split_by.as_ref().filter(|_| !legs.is_empty()) else {
        return vec![(None, legs.into_values().next().unwrap_or_default())];
    };
    for (_, value) in membership.opened.iter().filter(|(stage, _)| *stage == number) {
        legs.entry(value).or_default();
    }
    let mut legs: Vec<_> = legs.into_iter().collect();
    legs.sort_by_key(|(value, _)| {
        (order.iter().position(|first| first == value).unwrap_or(usize::MAX), value.is_empty())
    });
    legs.into_iter().map(|(value, apps)| (Some(value.to_owned()), apps)).collect()
}
