//! Where a release that changes every app would go, if nothing failed and every cluster took equally long.
//!
//! Planning such a run step by step would read the whole fleet for each wave. This reads it once.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::TimeDelta;
use typed_index_collections::{TiSlice, TiVec};

use crate::api::spec::{ProgressiveRollout, RolloutPolicySpec};
use crate::api::status::{Concern, WaitReason};
use crate::model::{App, AppSet, Clusters, OlderRollout, Snapshot, Time};

use super::admission::budget::Places;
use super::facts::app::GovernedApp;
use super::facts::layout::{self, Group, Leg};
use super::facts::memo::LaneMemo;
use super::facts::position::AppIndex;
use super::facts::{fleet, limits};
use super::text::and_more;

pub struct Itinerary {
    /// How many the rollout governs.
    pub apps: usize,
    pub clusters: usize,
    pub passages: Vec<Passage>,
    pub left_out: Vec<LeftOut>,
    /// What would keep a run from starting, with the cure.
    pub obstacles: Vec<String>,
}

/// A stage, or one value of a split stage.
#[derive(Default)]
pub struct Passage {
    /// Its position in the strategy.
    pub stage: usize,
    pub split: Option<String>,
    pub title: String,
    pub matched: usize,
    pub reached_earlier: usize,
    pub waves: Vec<Vec<String>>,
    /// The most turns that one cluster's apps take under `maxParallel`.
    pub turns: usize,
    /// Drained, and another takes its place.
    pub passed_over: Vec<String>,
    /// Drained, and the quota cannot be met without it.
    pub awaited: Vec<String>,
    /// If pods were ready at once.
    pub shortest: TimeDelta,
}

pub struct LeftOut {
    pub app: String,
    pub cluster: Option<String>,
    pub why: Concern,
}

pub fn itinerary(
    rollout: &ProgressiveRollout,
    policy: Option<&RolloutPolicySpec>,
    set: Option<AppSet>,
    apps: &[Arc<App>],
    clusters: &Clusters,
    older_rollouts: &[OlderRollout],
) -> Result<Itinerary, String> {
    let snapshot = Snapshot { policy, set, older_rollouts, ..Snapshot::bare(rollout, apps, clusters) };
    let strategy = super::strategy_of(&snapshot)?;
    let (mut memo, lineups) = (LaneMemo::default(), &mut Default::default());
    let (links, arranged) = memo.update(&snapshot, &strategy, None);
    let fleet::Fleet { mut apps, claimed, .. } = fleet::gather(&snapshot, None, links);
    let claims = claimed.first().map(|(app, older)| {
        let more = and_more(claimed.len());
        format!("app {app}{more} belongs to the older rollout {older}: narrow the applicationSelector of one of them")
    });
    if let Some(claims) = claims.as_ref().filter(|_| apps.is_empty()) {
        return Err(claims.clone());
    }
    limits::check(&apps)?;
    let (legs, _) = layout::lay_out(&strategy, &mut apps, snapshot.status.latest_lane(), (arranged, lineups))?;
    let mut reached: TiVec<AppIndex, _> = vec![false; apps.len()].into();
    let passage = |leg: &Leg<'_>| Passage {
        stage: strategy.stages.element_offset(leg.stage).unwrap_or_default(),
        ..travel(leg, &apps, &mut reached)
    };
    let passages: Vec<_> = legs.iter().map(passage).collect();

    let mut obstacles = Vec::from_iter(bypass(&snapshot).into_iter().chain(claims));
    if passages.iter().all(|passage| passage.stage > 0 || passage.matched == 0) {
        obstacles
            .push("the first stage matches no cluster, so no release would start: correct its selectors".to_owned());
    }
    let problems: BTreeSet<_> =
        apps.iter().filter_map(|app| Some(format!("{}: {}", app.title(), app.problem()?))).collect();
    obstacles.extend(problems.first().map(|first| format!("{first}{}", and_more(problems.len()))));
    let clusters = apps.iter().filter(|app| app.cluster.is_some());
    let left_out = apps.iter().zip(reached).filter(|(_, reached)| !reached);
    Ok(Itinerary {
        apps: apps.len(),
        clusters: clusters.map(|app| app.cluster_index).collect::<BTreeSet<_>>().len(),
        passages,
        left_out: left_out.map(|(app, _)| left_out_of_all(app)).collect(),
        obstacles,
    })
}

/// What the first plan would be Stalled by. Whether the rollouts that it names exist is not known here.
fn bypass(snapshot: &Snapshot<'_>) -> Option<String> {
    let mut rollout = snapshot.rollout.clone();
    (rollout.spec.after, rollout.spec.depends_on, rollout.spec.paused) = (None, None, None);
    let status = super::plan(&Snapshot { rollout: &rollout, ..*snapshot }, Time::default()).status;
    status.waiting_on.filter(|wait| wait.reason == WaitReason::Configuration).map(|_| status.message)
}

fn left_out_of_all(app: &GovernedApp<'_>) -> LeftOut {
    LeftOut {
        app: app.live.name.clone(),
        cluster: app.cluster.map(|cluster| cluster.name.clone()),
        why: match () {
            () if app.skipped => Concern::Skipped,
            () if app.cluster.is_none() => Concern::NoCluster,
            () if app.last_leg.is_none() => Concern::NoStage,
            () => Concern::BeyondQuota,
        },
    }
}

/// An awaited cluster is taken to come back, so later stages count it.
fn travel(leg: &Leg<'_>, apps: &TiSlice<AppIndex, GovernedApp<'_>>, reached: &mut TiSlice<AppIndex, bool>) -> Passage {
    let stage = leg.stage;
    let lacking = |group: &Group| group.apps.iter().filter(|&&index| !apps[index].skipped && !reached[index]).count();
    let groups = leg.groups.iter().filter(|group| group.apps.iter().any(|&index| !apps[index].skipped));
    let mut sizes = vec![0; leg.domains];
    groups.clone().for_each(|group| sizes[group.domain] += 1);
    let quota = leg.quota(&sizes);

    let mut places = Places::new(quota, stage.max_clusters_per_domain, &sizes);
    let (earlier, open): (Vec<_>, Vec<_>) = groups.partition(|group| lacking(group) == 0);
    earlier.iter().for_each(|group| places.fill(group));
    let (mut chosen, mut drained) = (Vec::new(), Vec::new());
    for group in open {
        if !group.apps.iter().any(|&index| apps[index].is_drained(stage)) {
            chosen.extend(places.take(group).then_some(group));
        } else if places.has_room_for(group) {
            drained.push(group);
        }
    }
    let (awaited, passed_over): (Vec<_>, Vec<_>) = drained.into_iter().partition(|group| places.take(group));

    let waves = pack(leg, quota, &sizes, &chosen);
    let turns = |group: &&Group| lacking(group).div_ceil(stage.max_parallel.of(lacking(group)));
    let rounds: usize = waves.iter().filter_map(|wave| wave.iter().map(turns).min()).sum();
    let most_turns = chosen.iter().map(turns).max().unwrap_or(1);
    let syncing = i32::try_from(rounds).ok().and_then(|rounds| stage.min_healthy.checked_mul(rounds));
    let bake = if rounds > 0 { stage.bake } else { TimeDelta::zero() };
    for &index in chosen.iter().chain(&awaited).flat_map(|group| &group.apps) {
        reached[index] |= !apps[index].skipped;
    }
    let names = |groups: &[&Group]| groups.iter().map(|group| group.cluster.name.clone()).collect();
    Passage {
        split: leg.split.clone(),
        title: leg.fresh_status().title(),
        matched: sizes.iter().sum(),
        reached_earlier: earlier.len(),
        waves: waves.iter().map(|wave| names(wave)).collect(),
        turns: most_turns,
        passed_over: names(&passed_over),
        awaited: names(&awaited),
        shortest: syncing.and_then(|syncing| syncing.checked_add(&bake)).unwrap_or(TimeDelta::MAX),
        ..Passage::default()
    }
}

/// Each cluster goes in the first wave that has a slot for it, in all and in its domain.
fn pack<'a>(leg: &Leg<'_>, quota: usize, sizes: &[usize], chosen: &[&'a Group]) -> Vec<Vec<&'a Group>> {
    let slots = leg.stage.max_unavailable.of(quota);
    let mut waves: Vec<Vec<_>> = Vec::new();
    let mut first_open = 0;
    // For each domain, the wave that it is filling and how many it has there.
    let mut filling = vec![(0, 0); leg.domains];
    for &group in chosen {
        let per_domain =
            leg.stage.max_unavailable_per_domain.map_or(usize::MAX, |budget| budget.of(sizes[group.domain]));
        let (last, there) = filling[group.domain];
        let mut wave = first_open.max(last + usize::from(there == per_domain));
        while waves.get(wave).is_some_and(|wave| wave.len() == slots) {
            first_open += usize::from(wave == first_open);
            wave += 1;
        }
        waves.resize(waves.len().max(wave + 1), Vec::new());
        waves[wave].push(group);
        filling[group.domain] = (wave, if wave == last { there + 1 } else { 1 });
    }
    waves
}
