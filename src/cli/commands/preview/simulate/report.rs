//! Plays the release, and puts what happened in the shape of `simulate -o json`.

use anyhow::Result;
use serde::Serialize;

use super::fleet::FleetFlags;
use crate::api::status::Phase;
use crate::api::strategy::Strategy;
use crate::argocd;
use crate::cli::commands::preview::proposal::Proposal;
use crate::model::Time;
use crate::plan::Itinerary;
use crate::sim::Fleet;
use crate::sim::rehearsal::{self, Kind, Moment, Rehearsal, Release, Stride};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub rollout: String,
    pub clusters: usize,
    pub apps: usize,
    pub timeline: Vec<TimelineEntry>,
    pub phase: Phase,
    pub message: String,
    pub seconds: i64,
    pub reached: usize,
    pub remaining: usize,
    pub bad_release_reaches: usize,
    /// False if several waves were taken as one.
    pub exact: bool,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TimelineEntry {
    pub at_seconds: i64,
    /// If several are played.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<String>,
    pub kind: String,
    #[serde(skip)]
    pub is_warning: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<String>,
}

pub fn report(proposal: &Proposal, flags: &FleetFlags, start: Time) -> Result<Report> {
    let strategy = proposal.strategy()?;
    let fleet = flags.fleet(proposal, &strategy)?;
    let itinerary = proposal.itinerary(&strategy, &fleet)?;
    let play = |release, waves: Vec<Stride>| {
        let strides = rehearsal::strides(&waves, itinerary.apps);
        let rehearsal = Rehearsal {
            name: proposal.name(),
            spec: &proposal.rollout.spec,
            policy: proposal.policy.as_ref(),
            strategy: &strategy,
            strides: &strides,
            release,
            start,
        };
        (rehearsal.play(copy(&fleet)), strides)
    };
    let (outcome, strides) = play(Release::FailingIn(&flags.fail), waves(&strategy, &itinerary, |_| usize::MAX));
    // A release that fails everywhere ends with the wave that exceeds the first `maxFailures`.
    let (bad, bad_strides) = play(Release::FailingEverywhere, waves(&strategy, &itinerary, |tolerated| tolerated + 1));
    Ok(Report {
        rollout: proposal.name().to_owned(),
        clusters: itinerary.clusters,
        apps: itinerary.apps,
        timeline: outcome.moments.into_iter().map(entry).collect(),
        phase: outcome.status.phase,
        message: outcome.status.message,
        seconds: outcome.took.num_seconds(),
        reached: outcome.reached,
        remaining: outcome.remaining,
        bad_release_reaches: bad.reached,
        exact: strides.iter().chain(&bad_strides).all(|stride| *stride == Stride::EXACT),
        notes: assumptions(proposal, flags, &strategy, &strides),
    })
}

/// Where the simulation departs from the manifest, or from the fleet.
pub fn assumptions(proposal: &Proposal, flags: &FleetFlags, strategy: &Strategy, strides: &[Stride]) -> Vec<String> {
    let gathered = strategy.stages.iter().zip(strides).filter(|(_, stride)| **stride != Stride::EXACT);
    let mut notes: Vec<_> = gathered
        .map(|(stage, stride)| {
            let parts = [(stride.waves, "waves"), (stride.turns, "turns of a cluster's apps")];
            let parts = parts.into_iter().filter(|(count, _)| *count > 1).map(|(count, of)| format!("{count} {of}"));
            let parts = Vec::from_iter(parts).join(" and ");
            format!("stage {} is played {parts} at a time, so its times and counts are rounded up", stage.name)
        })
        .collect();
    notes.extend(proposal.rollout.spec.paused.filter(|paused| *paused).map(|_| "spec.paused is ignored".to_owned()));
    notes.extend(
        strategy.after.iter().map(|upstream| format!("rollout {upstream} is taken to have completed the release")),
    );
    let dependencies = proposal.rollout.spec.dependencies();
    notes.extend(dependencies.map(|name| format!("rollout {name} is taken to be ready on every cluster")));
    if flags.fleet.is_none() && rehearsal::invent::is_divided_by_apps(strategy) {
        notes
            .push("each stage's apps are put on clusters of their own; if they share clusters, use --fleet".to_owned());
    }
    notes
}

/// For each stage, the waves that it takes to reach so many clusters, given how many may fail.
/// This only estimates the cost of a rehearsal, to choose its strides. The planner decides the outcome.
pub fn waves(strategy: &Strategy, itinerary: &Itinerary, clusters: impl Fn(usize) -> usize) -> Vec<Stride> {
    let mut waves = vec![Stride { waves: 0, turns: 1 }; strategy.stages.len()];
    for passage in &itinerary.passages {
        let wanted = clusters(strategy.stages[passage.stage].max_failures.of_or_zero(passage.matched));
        let width = passage.waves.first().map_or(1, Vec::len);
        let whole = &mut waves[passage.stage];
        whole.waves += passage.waves.len().min(wanted.div_ceil(width));
        whole.turns = whole.turns.max(passage.turns);
    }
    waves
}

pub fn entry(moment: Moment) -> TimelineEntry {
    TimelineEntry {
        at_seconds: moment.at.num_seconds(),
        rollout: None,
        kind: match moment.kind {
            Kind::Wait(reason) => format!("Wait{reason:?}"),
            Kind::Event(kind) => format!("{kind:?}"),
            other => format!("{other:?}"),
        },
        is_warning: matches!(moment.kind, Kind::Event(kind) if kind.is_warning()),
        message: moment.message,
        clusters: moment.clusters,
    }
}

pub fn copy(fleet: &argocd::Fleet) -> Fleet {
    Fleet {
        clusters: fleet.clusters.all().iter().map(|cluster| (**cluster).clone()).collect(),
        apps: fleet.apps.iter().map(|app| (**app).clone()).collect(),
        projects: fleet.projects.iter().map(|project| (**project).clone()).collect(),
        ..Fleet::default()
    }
}
