//! `echelon simulate`: a release on a virtual clock, with no cluster.

mod draw;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use serde::Serialize;

use super::output::FormatFlag;
use super::proposal::{Manifests, Proposal};
use super::wording::names_within;
use crate::api::status::Phase;
use crate::api::strategy::Strategy;
use crate::argocd;
use crate::model::{Clusters, Time};
use crate::plan::Itinerary;
use crate::sim::Fleet;
use crate::sim::rehearsal::{self, Kind, Moment, Rehearsal, Release, invent};

const MAX_CLUSTERS: i64 = 100_000;

/// Play a release on a virtual clock, with no cluster
///
/// The controller's own planner runs against a model of Argo CD. Pods take 30s to become ready,
/// checks pass, and people approve at once.
#[derive(clap::Args)]
#[command(after_help = super::examples(&[
    ("Watch a release cross 12 made-up clusters", "simulate -f rollout.yaml"),
    ("See what a failure would do", "simulate -f rollout.yaml --clusters 8 --fail cluster-3"),
    ("Use your own fleet, with one cluster drained", "simulate -f rollout.yaml --fleet fleet.yaml --drain prod-eu-1"),
]))]
pub struct Args {
    #[command(flatten)]
    manifests: Manifests,
    #[command(flatten)]
    setting: Setting,
    #[command(flatten)]
    format: FormatFlag,
}

#[derive(clap::Args)]
struct Setting {
    /// How many clusters to make up, labelled to fit the stages
    #[arg(long, value_name = "N", default_value_t = 12, value_parser = value_parser!(u32).range(1..=MAX_CLUSTERS))]
    clusters: u32,
    /// How many regions to spread them over
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=MAX_CLUSTERS))]
    regions: u32,
    /// Take cluster secrets and Applications from this file instead
    #[arg(long, value_name = "FILE", conflicts_with_all = ["clusters", "regions"])]
    fleet: Option<PathBuf>,
    /// The release's pods crash in this cluster; may be repeated
    #[arg(long, value_name = "CLUSTER")]
    fail: Vec<String>,
    /// This cluster is drained throughout; may be repeated
    #[arg(long, value_name = "CLUSTER")]
    drain: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    rollout: String,
    clusters: usize,
    apps: usize,
    timeline: Vec<Entry>,
    phase: Phase,
    message: String,
    seconds: i64,
    reached: usize,
    remaining: usize,
    bad_release_reaches: usize,
    /// False if several waves were taken as one.
    exact: bool,
    notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    at_seconds: i64,
    kind: String,
    #[serde(skip)]
    is_warning: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    clusters: Vec<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let report = report(&args.manifests.read()?, &args.setting, chrono::Utc::now())?;
    args.format.show(&report, draw::page)?;
    Ok(ExitCode::SUCCESS)
}

fn report(proposal: &Proposal, setting: &Setting, start: Time) -> Result<Report> {
    let strategy = proposal.strategy()?;
    let fleet = setting.fleet(proposal, &strategy)?;
    let itinerary = proposal.itinerary(&strategy, &fleet)?;
    let play = |release, waves: Vec<usize>| {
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
    let (outcome, strides) = play(Release::FailingIn(&setting.fail), waves(&strategy, &itinerary, |_| usize::MAX));
    // A release that fails everywhere ends with the wave that exceeds the first `maxFailures`.
    let (bad, bad_strides) = play(Release::FailingEverywhere, waves(&strategy, &itinerary, |tolerated| tolerated + 1));
    let gathered = strategy.stages.iter().zip(&strides).filter(|(_, stride)| **stride > 1);
    let mut notes: Vec<_> = gathered
        .map(|(stage, stride)| {
            format!("stage {} is played {stride} waves at a time, so its times and counts are rounded up", stage.name)
        })
        .collect();
    notes.extend(proposal.rollout.spec.paused.filter(|paused| *paused).map(|_| "spec.paused is ignored".to_owned()));
    notes.extend(
        strategy.after.iter().map(|upstream| format!("rollout {upstream} is taken to have completed the release")),
    );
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
        exact: strides.iter().chain(&bad_strides).all(|stride| *stride == 1),
        notes,
    })
}

/// For each stage, the waves that it takes to reach so many clusters, given how many may fail.
fn waves(strategy: &Strategy, itinerary: &Itinerary, clusters: impl Fn(usize) -> usize) -> Vec<usize> {
    let mut waves = vec![0; strategy.stages.len()];
    for passage in &itinerary.passages {
        let wanted = clusters(strategy.stages[passage.stage].max_failures.of_or_zero(passage.matched));
        let width = passage.waves.first().map_or(1, Vec::len);
        waves[passage.stage] += passage.waves.len().min(wanted.div_ceil(width));
    }
    waves
}

fn entry(moment: Moment) -> Entry {
    Entry {
        at_seconds: moment.at.num_seconds(),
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

fn copy(fleet: &argocd::Fleet) -> Fleet {
    Fleet {
        clusters: fleet.clusters.all().iter().map(|cluster| (**cluster).clone()).collect(),
        apps: fleet.apps.iter().map(|app| (**app).clone()).collect(),
        projects: fleet.projects.iter().map(|project| (**project).clone()).collect(),
    }
}

impl Setting {
    fn fleet(&self, proposal: &Proposal, strategy: &Strategy) -> Result<argocd::Fleet> {
        let mut fleet = match &self.fleet {
            Some(path) => proposal.read_fleet(path)?,
            None => shared(invent::fleet(strategy, self.clusters as usize, self.regions as usize)),
        };
        let mut clusters = fleet.clusters.all().to_vec();
        let position = |name: &String| {
            let all = fleet.clusters.all();
            all.binary_search_by(|cluster| cluster.name.cmp(name)).ok().with_context(|| {
                let names: Vec<_> = all.iter().map(|cluster| cluster.name.clone()).collect();
                format!("the fleet has no cluster {name}; it has {}", names_within(&names, 60))
            })
        };
        self.fail.iter().try_for_each(|name| position(name).map(drop))?;
        let requeues: Vec<_> = strategy.stages.iter().filter_map(|stage| stage.requeue.as_ref()).collect();
        ensure!(
            self.drain.is_empty() || !requeues.is_empty(),
            "--drain needs a `requeue` in the rollout, whose selector says what drained means"
        );
        for name in &self.drain {
            let labels = &mut Arc::make_mut(&mut clusters[position(name)?]).labels;
            labels.extend(requeues.iter().flat_map(|requeue| invent::labels_for(&requeue.selector, 0)));
            ensure!(
                requeues.iter().any(|requeue| requeue.selector.matches(labels)),
                "cannot drain {name}: no label that could be added makes `requeue.selector` match it"
            );
        }
        fleet.clusters = Clusters::new(clusters);
        Ok(fleet)
    }
}

fn shared(mut fleet: Fleet) -> argocd::Fleet {
    fleet.apps.sort_by(|a, b| a.name.cmp(&b.name));
    argocd::Fleet {
        apps: fleet.apps.into_iter().map(Arc::new).collect(),
        clusters: Clusters::new(fleet.clusters.into_iter().map(Arc::new)),
        sets: BTreeMap::new(),
        projects: Vec::new(),
    }
}
