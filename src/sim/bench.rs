//! The soak and the planner's benchmark, which `benches/simulation.rs` runs.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use chrono::TimeDelta;
use clap::Parser;
use serde_json::json;

use super::rehearsal::invent;
use super::{Action, Change, Timing, World, trial};
use crate::api::validate;
use crate::model::Time;
use crate::plan::Memo;

const SAMPLES: usize = 21;

#[derive(Parser)]
struct Args {
    /// Instead of timing the planner, run trials for so many seconds
    #[arg(long, value_name = "SECONDS")]
    soak: Option<u64>,
    /// Instead of timing the planner, run so many trials
    #[arg(long, value_name = "N", conflicts_with = "soak")]
    seeds: Option<u64>,
    /// The seed of the first trial
    #[arg(long, value_name = "SEED", default_value_t = 0)]
    from: u64,
    /// The fleet on which to time the planner
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    clusters: usize,
    /// Instead of timing the planner, release to so many clusters while they keep scaling
    #[arg(long, value_name = "N", conflicts_with_all = ["soak", "seeds"])]
    scaling: Option<usize>,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

/// For this crate's own benchmarks. It is unstable, and may change or go in any release.
pub fn main() -> ExitCode {
    let args = Args::parse();
    if let Some(clusters) = args.scaling {
        return if super::false_alarm::holds(clusters) { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    match (args.soak, args.seeds) {
        (Some(seconds), _) => soak(args.from, u64::MAX, Duration::from_secs(seconds)),
        (_, Some(seeds)) => soak(args.from, seeds, Duration::MAX),
        _ => time_planner(args.clusters).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS),
    }
}

fn soak(first: u64, seeds: u64, length: Duration) -> ExitCode {
    let began = Instant::now();
    let findings = trial::run_from(first, |seed| seed - first < seeds && began.elapsed() < length);
    println!("ran {} seeds from {first} in {:.0?}, and {} failed", findings.seeds, began.elapsed(), findings.failures);
    println!("{}", findings.tally);
    findings.shortest.map_or(ExitCode::SUCCESS, |failure| {
        println!("{failure}");
        ExitCode::FAILURE
    })
}

fn time_planner(clusters: usize) -> Option<()> {
    let (world, largest) = halfway(clusters)?;
    let mut memo = Memo::default();
    let time = |_| {
        let began = Instant::now();
        std::hint::black_box(world.plan(0, &mut memo));
        began.elapsed()
    };
    let mut samples: Vec<_> = (0..SAMPLES).map(time).collect();
    samples.sort();
    println!("{clusters} clusters: {}", world.hub.rollouts[0].status.message);
    println!("one plan: median {:.1?}, longest {:.1?} of {SAMPLES}", samples[SAMPLES / 2], samples[SAMPLES - 1]);
    println!("largest status: {largest} bytes");
    Some(())
}

/// A run with half of its clusters done and a tenth in flight, and the size of its largest status so far.
fn halfway(clusters: usize) -> Option<(World, usize)> {
    let spec = serde_json::from_value(json!({
        "sourceRef": {"name": "web"},
        "stages": [
            {"name": "canary", "maxClusters": 1},
            {"name": "regions", "maxUnavailable": "100%", "clusters": {"topologyKey": "region", "maxClustersPerDomain": 1}},
            {"name": "everywhere", "maxUnavailable": "10%", "clusters": {"topologyKey": "region"}},
        ],
    }));
    let spec = spec.ok()?;
    let fleet = invent::fleet(&validate::resolve(&spec, None).ok()?, clusters, 10);
    let timing = Timing { pods: 2_000..=8_000, gather: 250, ..Timing::default() };
    let mut world = World::new(fleet, timing, Time::UNIX_EPOCH + TimeDelta::days(21_000), 0);
    world.add_rollout("web", spec);
    world.act_after(TimeDelta::minutes(1), Action::Commit(Change::to("v2")));
    let (mut largest, mut version) = (0, 0);
    while world.step(Time::MAX_UTC) {
        world.timeline.clear();
        let stored = &world.hub.rollouts[0];
        if std::mem::replace(&mut version, stored.version) != stored.version {
            largest = largest.max(serde_json::to_vec(&stored.status).ok()?.len());
            if stored.status.stages.last().is_some_and(|stage| stage.done as usize * 2 >= clusters) {
                return Some((world, largest));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_status_of_a_thousand_clusters_in_mid_run_is_small() {
        let (_, largest) = super::halfway(1_000).unwrap();
        assert!((1_000..8_192).contains(&largest), "{largest}");
    }
}
