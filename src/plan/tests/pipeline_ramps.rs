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
fn a_run_that_has_left_the_canary_catches_up_with_one_that_queues_for_a_slow_stage() {
    let stages =
        "[{name: a, maxClusters: 1, bake: 3m}, {name: b, maxClusters: 2, bake: 5m}, {name: c, minHealthy: 8m}]";
    let mut s = Scenario::new(Fleet::of("a b c d e f"), &format!("{{onNewRelease: Pipeline, stages: {stages}}}"));
    s.release("v2").until_runs("b", "v2").release("v3").until_runs("a", "v3").release("v4").run("2h");
    assert_eq!((s.outcome_of(3), s.versions().as_str()), (Some(Outcome::Superseded), "v4 v4 v4 v4 v4 v4"));
    assert!(!s.syncs().contains("f=v3"), "{}", s.syncs());
}

#[test]
fn a_newer_run_keeps_its_slot_while_its_app_is_made_again() {
    let stages = "[{name: a, minHealthy: 5m, maxClusters: 1}, {name: b, approval: Manual}]";
    let mut s = Scenario::new(Fleet::of("a b"), &format!("{{onNewRelease: Pipeline, stages: {stages}}}"));
    s.release("v2").settle().release("v3").until_runs("a", "v3").ask(Verb::Approve, "2/b");
    assert_eq!(s.run("10s").recreate_app("a", "20s").run("1m").versions(), "v3 v1");
    assert_eq!(s.settle().versions(), "v3 v2");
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

#[test]
fn a_stage_with_one_slot_keeps_it_while_argo_cd_compares_its_next_cluster() {
    let stages = "[{name: a, minHealthy: 5m, maxClusters: 2, maxUnavailable: 2}, {name: b, minHealthy: 5m}]";
    let timing = Timing { compare: 10..=5_000, ..Timing::default() };
    let mut s =
        Scenario::unstarted(Fleet::of("a b c"), &format!("{{onNewRelease: Pipeline, stages: {stages}}}"), timing);
    s.settle().release("v2");
    for release in 2..8 {
        let (older, newer) = (format!("v{release}"), format!("v{}", release + 1));
        s.until_runs("b", &older).run("1m").release(&newer).until_runs("a", &newer);
        assert_eq!(s.runs("c"), older, "{}", s.applied());
    }
}

#[test]
fn two_runs_that_bake_on_one_cluster_take_turns_with_their_dry_runs() {
    let stages = "[{name: a, maxClusters: 1, bake: 1m}, {name: b, maxClusters: 2}, {name: c, bake: 2m}]";
    let spec = format!("{{onNewRelease: Pipeline, stages: {stages}}}");
    for seconds in (0..80).step_by(10) {
        let mut s =
            Scenario::unstarted(Fleet::of("a b c"), &spec, Timing { compare: 9_000..=9_000, ..Timing::default() });
        s.settle().release("v2").until(|s| s.run_number() == 2 && s.stages()[1] == StageState::Passed);
        s.run(&format!("{seconds}s")).commit(Change::to("v3").touching("a-web")).run("20m");
        assert_eq!([2, 3].map(|run| s.outcome_of(run)), [Some(Outcome::Succeeded); 2], "after {seconds} s");
    }
}

#[test]
fn a_stage_with_one_cluster_left_goes_before_a_newer_run_that_needs_two() {
    let stages = "[{name: a, minHealthy: 5m, maxClusters: 2}, {name: b, minHealthy: 5m}]";
    let mut s = Scenario::new(Fleet::of("a b c d"), &format!("{{onNewRelease: Pipeline, stages: {stages}}}"));
    s.release("v2").until_runs("c", "v2").release("v3").until_runs("a", "v3");
    assert_eq!(s.runs("d"), "v2", "{}", s.applied());
}

#[test]
fn an_app_that_queues_behind_another_runs_sync_in_its_cluster_says_so() {
    let of = |app| format!("name: {app}, applications: {{maxParallel: 1, selector: {{matchLabels: {{app: {app}}}}}}}");
    let stages = format!("[{{{}, minHealthy: 5m}}, {{{}, approval: Manual}}]", of("db"), of("web"));
    let mut s =
        Scenario::new(Fleet::of("a").with_apps("db web"), &format!("{{onNewRelease: Pipeline, stages: {stages}}}"));
    s.release("v2").settle().release("v3").until_runs("a-db", "v3").ask(Verb::Approve, "2/web");
    let message = &s.status().earlier_runs[0].message;
    assert!(message.ends_with("waits for another run's sync in its cluster"), "{message}");
}

#[test]
fn runs_that_begin_do_not_start_an_older_runs_wait_for_health_again() {
    let stages = "[{name: a, env: canary, workloads: {}}, {name: b, env: prod, minHealthy: 2m, workloads: {}}]";
    let fleet = Fleet::of("canary prod").with_workload(Shape::ArgoBlueGreen);
    let mut s = Scenario::new(fleet, &format!("{{onNewRelease: Pipeline, stages: {stages}}}"));
    s.release("v2").until_runs("prod", "v2");
    for minute in 0..5 {
        s.release(&format!("v{}", minute + 3)).run("1m");
    }
    assert_eq!(s.outcome_of(2), Some(Outcome::Succeeded));
}

#[test]
fn a_superseded_run_keeps_its_slot_until_its_pods_have_come_to_a_stand() {
    let spec = |mode| {
        let stages = "[{name: a, maxClusters: 1, workloads: {}}, {name: b, approval: Manual, workloads: {}}]";
        format!("{{onNewRelease: {mode}, stages: {stages}}}")
    };
    let timing = Timing { pods: 60_000..=60_000, ..Timing::default() };
    let mut s = Scenario::unstarted(Fleet::of("a b").with_workload(Shape::ArgoCanary), &spec("Pipeline"), timing);
    s.settle().release("v2").settle().release("v3").until_runs("a", "v3").ask(Verb::Approve, "2/b");
    s.edit_spec(&spec("Restart")).release("v4").run("30s");
    assert_eq!((s.outcome_of(3), s.runs("b").as_str()), (Some(Outcome::Superseded), "v1"));
}

#[test]
fn a_run_whose_canary_has_no_slot_in_its_region_starts_later_on_a_newer_commit() {
    let last =
        "name: b, minHealthy: 5m, maxUnavailable: 2, clusters: {topologyKey: region, maxUnavailablePerDomain: 1}";
    let spec = format!("{{onNewRelease: Pipeline, stages: [{{name: a, minHealthy: 1m, maxClusters: 1}}, {{{last}}}]}}");
    let mut s = Scenario::new(Fleet::of("a:region=eu b:region=ap c:region=eu d:region=eu"), &spec);
    s.release("v2").until_runs("c", "v2").release("v3").until_runs("a", "v3");
    s.release("v4").until_runs("d", "v2").run("1m").release("v5").settle();
    assert!(!s.applied().contains("v4") && s.versions() == "v5 v5 v5 v5", "{}", s.applied());
}

#[test]
fn a_run_without_a_slot_does_not_blame_argo_cd_for_clusters_that_it_has_not_asked_about() {
    let stages = "[{name: a, minHealthy: 5m, maxClusters: 1}, {name: b}]";
    let mut s = Scenario::new(Fleet::of("a b c d e f g h"), &format!("{{onNewRelease: Pipeline, stages: {stages}}}"));
    s.release("v2").until_runs("a", "v2").release("v3").until_runs("a", "v3").run("2m");
    let older = &s.status().earlier_runs[0];
    assert_eq!(older.waiting_on.as_ref().map(|wait| wait.reason), Some(WaitReason::Turn), "{}", older.message);
}
