//! Lays the stages over the fleet, and joins each leg with what is stored about it.

use std::ops::Deref;
use std::sync::Arc;

use typed_index_collections::{TiSlice, TiVec};

use super::app::GovernedApp;
pub use super::arrangement::Group;
use super::arrangement::{Lineup, Lineups, Membership, value_by_labels};
use super::memo::Arranged;
use super::position::{AppIndex, LegIndex};
use crate::api::status::{StageState, StageStatus, StoredLane};
use crate::api::strategy::{Stage, Strategy};
use crate::api::value::Budget;
use crate::model::state::AppEvent;

type Apps<'a> = TiSlice<AppIndex, GovernedApp<'a>>;

/// A stage, or one value of a split stage: what has its own quota, budgets, bake and checks.
pub struct Leg<'a> {
    pub index: LegIndex,
    pub stage: &'a Stage,
    pub split: Option<String>,
    lineup: Arc<Lineup>,
}

impl Deref for Leg<'_> {
    type Target = Lineup;

    fn deref(&self) -> &Lineup {
        &self.lineup
    }
}

/// Returns the legs, and the stored status of each. The apps' states follow their legs to new positions.
pub fn lay_out<'a>(
    strategy: &'a Strategy,
    apps: &mut Apps<'a>,
    status: StoredLane<'_>,
    (arranged, lineups): (&mut Arranged, &mut Lineups),
) -> Result<(TiVec<LegIndex, Leg<'a>>, Vec<StageStatus>), String> {
    let earlier = TiSlice::<LegIndex, _>::from_ref(status.stages);
    let membership = find_membership(strategy, apps, earlier);
    let arrangement = arranged.get(strategy, apps, membership, lineups)?;
    let leg = |(index, (stage, split, lineup)): (usize, &(usize, Option<String>, Arc<Lineup>))| Leg {
        index: index.into(),
        stage: &strategy.stages[*stage],
        split: split.clone(),
        lineup: lineup.clone(),
    };
    let legs: TiVec<LegIndex, _> = arrangement.legs.iter().enumerate().map(leg).collect();
    let successors: TiVec<LegIndex, _> = earlier.iter().map(|old| legs.position(|leg| leg.is(old))).collect();
    for (app, place) in apps.iter_mut().zip(&arrangement.places) {
        (app.first_leg, app.last_leg) = place.first_and_last().unzip();
        app.drained_somewhere = place.is_drained;
        // An app lets go of a leg that no longer holds it.
        let leg = app.leg().and_then(|old| *successors.get(old)?).filter(|leg| place.is_in(*leg));
        if app.leg() != leg {
            // This is legal in every state, and reads no clock.
            let _ = app.state.apply(AppEvent::StageChanged(leg.and_then(LegIndex::stored)), Default::default());
        }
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

/// A cluster that a stage has taken keeps its place when its labels change. Such apps are marked `relabelled`.
fn find_membership(strategy: &Strategy, apps: &mut Apps<'_>, earlier: &TiSlice<LegIndex, StageStatus>) -> Membership {
    let unedited = |old: &StageStatus| strategy.stages.iter().position(|it| it.name == old.name && it.hash == old.hash);
    let stages: TiVec<LegIndex, _> = earlier.iter().map(unedited).collect();
    let opened = earlier.iter().zip(&stages).filter(|(old, _)| old.state != StageState::Pending);
    let mut membership = Membership {
        apps: apps.iter().map(|app| (app.cluster_index, app.selected_by)).collect(),
        opened: opened.filter_map(|(old, number)| number.zip(old.split.clone())).collect(),
        ..Membership::default()
    };
    for app in apps.iter_mut().filter(|app| app.cluster.is_some() && app.state.is_taken()) {
        let Some((number, old)) = app.leg().and_then(|leg| stages.get(leg)?.zip(earlier.get(leg))) else {
            continue;
        };
        let kept = old.split.as_deref().unwrap_or("");
        if value_by_labels(app, number, &strategy.stages[number]) != Some(kept) {
            app.relabelled = true;
            membership.kept.insert((number, app.index), kept.to_owned());
        }
    }
    membership
}

impl Leg<'_> {
    /// True if both have the very same apps in the same order, as the stages of a ramp do.
    pub fn is_lined_up_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.lineup, &other.lineup)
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
