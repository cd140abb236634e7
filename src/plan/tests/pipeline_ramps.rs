//! `onNewRelease: Pipeline`: stages that select the same clusters, and so share them between runs.

use super::pipeline::ramp;
use super::*;
use crate::api::status::Outcome;

#[test]
fn a_busy_canary_does_not_keep_the_only_slot_from_the_last_stage() {
    for (first, waves) in [("maxClusters: 1", 4), ("maxClusters: 2, maxUnavailable: 2", 2)] {
        let mut s = ramp(&format!("{{name: a, minHealthy: 5m, {first}}}, {{name: b, minHealthy: 5m}}"));
        s.release("v2").until(|s| s.stages()[0] == StageState::Passed && s.run_number() == 2);
        for minute in 0..waves * 6 {
            s.release(&format!("v{}", minute + 3)).run("1m");
        }
        assert_eq!(s.outcome_of(2), Some(Outcome::Succeeded), "{first}");
    }
}

#[test]
fn a_run_that_would_only_wait_for_a_slot_starts_later_on_a_newer_commit() {
    let mut s = ramp("{name: a, minHealthy: 1m, maxClusters: 1}, {name: b, minHealthy: 5m}");
    s.release("v2").until_runs("b", "v2").release("v3").until_runs("a", "v3");
    s.release("v4").until_runs("c", "v2").run("1m").release("v5").settle();
    assert!(!s.applied().contains("v4") && s.versions() == "v5 v5 v5 v5", "{}", s.applied());
}

#[test]
fn a_newer_run_spares_the_only_cluster_of_a_region_that_the_older_has_yet_to_bake() {
    let stages = "[{name: a, env: canary}, {name: b, bake: 5m, clusters: {splitBy: {key: region}}}]";
    let fleet = Fleet::of("prod-1:region=a canary:region=b prod-2:region=c");
    let mut s = Scenario::new(fleet, &format!("{{onNewRelease: Pipeline, stages: {stages}}}"));
    s.release("v2").until_runs("prod-1", "v2").release("v3").settle();
    assert_eq!((s.outcome_of(2), s.versions().as_str()), (Some(Outcome::Succeeded), "v3 v3 v3"));
}

#[test]
fn the_claim_of_a_newer_run_does_not_make_the_canary_unwell_for_the_older() {
    let stages = "[{name: a, maxClusters: 1, workloads: {batches: [1, 100%]}}, {name: b, bake: 10m}]";
    let fleet = Fleet::of("a b").with_workload(Shape::CloneSet);
    let timing = Timing { call: 3_000..=3_000, ..Timing::default() };
    let mut s = Scenario::unstarted(fleet, &format!("{{onNewRelease: Pipeline, stages: {stages}}}"), timing);
    s.settle().release("v2").until_runs("b", "v2").run("2m").release("v3").settle();
    assert_eq!(s.outcome_of(2), Some(Outcome::Succeeded));
}
