use std::ops::Range;
use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::json;

use super::draw::{self, Template};
use super::series::REPLAY;
use super::{Failure, Trial, run, run_from};
use crate::api::spec::ProgressiveRollout;
use crate::api::validate;
use crate::model::{Clusters, Time};
use crate::plan;
use crate::sim::Blueprint;
use crate::sim::judge::{Invariant, Tally};
use crate::sim::rehearsal::{Kind, Rehearsal, Release};

/// Few, since this build is not optimised. `scripts/trials` runs thousands.
const SEEDS: u64 = 150;

/// One seed, or `FIRST..END`.
fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var(REPLAY) else {
        return 0..SEEDS;
    };
    let number = |text: &str| text.parse::<u64>().unwrap();
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// Runs only the second stories of one kind.
pub(super) fn soak(is_drawn_for: fn(u64) -> bool, run: fn(u64) -> Result<(), Box<Failure>>) {
    let failures = seeds().filter(|seed| is_drawn_for(*seed)).filter_map(|seed| run(seed).err());
    let told = failures.inspect(|failure| println!("seed {} breaks {}", failure.seed, failure.violation));
    if let Some(failure) = told.min_by_key(|failure| failure.story.len()) {
        panic!("{failure}");
    }
}

#[test]
fn every_invariant_holds_in_every_trial() {
    let seeds = seeds();
    let findings = run_from(seeds.start, |seed| seeds.contains(&seed));
    assert_eq!(findings.seeds, seeds.end - seeds.start);
    if let Some(failure) = findings.shortest {
        panic!("{failure}");
    }
}

#[test]
fn a_seed_tells_the_same_story_each_time() {
    let story = |seed| run(seed, &Tally::default()).map_or_else(|failure| failure.story, |world| world.story());
    for seed in 0..3 {
        assert_eq!(story(seed), story(seed));
        assert_ne!(story(seed), story(seed + 1));
    }
}

/// `Restart` starves the last stage of a busy branch, and `Finish` the first.
#[test]
fn a_calm_trial_tells_a_starved_stage() {
    for (mode, stage) in [("Restart", "stage 1"), ("Finish", "stage 0")] {
        let mut calm = (0..1_000).map(Trial::draw).filter_map(|mut trial| {
            let mut busy = trial.busy.clone().filter(|busy| busy.is_calm)?;
            trial.stay_calm(&mut busy, mode).err()
        });
        assert!(calm.any(|it| it.invariant == Invariant::Flow && it.detail.contains(&format!("to reach {stage}"))));
    }
}

/// The itinerary is worked out in one pass. Here the planner takes every step.
#[test]
fn the_itinerary_names_the_waves_that_a_run_then_makes() {
    for seed in 0..60 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let template = Template { blueprints: vec![Blueprint::default()], ..Template::draw(random) };
        let mut written = draw::spec(random, &template, Time::default());
        written["requeue"] = json!({"selector": {"matchLabels": {"drained": "true"}}});
        for stage in written["stages"].as_array_mut().unwrap() {
            stage["applications"]["maxParallel"] = json!("100%");
        }
        let rollout = ProgressiveRollout::new("web", serde_json::from_value(written).unwrap());
        let mut fleet = draw::fleet(random, &template);
        if random.bool() {
            fleet.clusters[0].labels.insert("drained".into(), "true".into());
        }
        let apps: Vec<_> = fleet.apps.iter().cloned().map(Arc::new).collect();
        let clusters = Clusters::new(fleet.clusters.iter().cloned().map(Arc::new));
        let passages = plan::itinerary(&rollout, None, None, &apps, &clusters, &[]).unwrap().passages;
        let stuck = passages.iter().position(|passage| !passage.awaited.is_empty());
        let reachable = passages.into_iter().take(stuck.map_or(usize::MAX, |at| at + 1));
        let mut expected: Vec<_> = reachable.flat_map(|passage| passage.waves).collect();
        expected.iter_mut().for_each(|wave| wave.sort());

        let rehearsal = Rehearsal {
            name: "web",
            spec: &rollout.spec,
            policy: None,
            strategy: &validate::resolve(&rollout.spec, None).unwrap(),
            strides: &[],
            release: Release::FailingIn(&[]),
            start: Time::default() + TimeDelta::days(1),
        };
        let moments = rehearsal.play(fleet).moments.into_iter();
        let syncs = moments.filter(|moment| moment.kind == Kind::Sync);
        let waves: Vec<_> = syncs.map(|moment| moment.clusters).collect();
        assert_eq!(waves, expected, "seed {seed}: {}", json!(rollout.spec));
    }
}
