//! A rollback and an undo are short and sure, and a cluster that was left part-way comes first.

use super::*;

const AUTOMATIC: &str = "workloads: {batches: [1, 50%, 100%]}";
const MANUAL: &str = "workloads: {resume: Manual, batches: [1, 50%, 100%]}";
const WAYS: [(Verb, &str); 2] = [(Verb::Rollback, ""), (Verb::Undo, "a")];

#[test]
fn every_shape_comes_back_from_a_step_and_from_the_end_with_no_more_bad_pods() {
    for (shape, (verb, argument)) in Shape::STEPPED.into_iter().flat_map(|shape| WAYS.map(|way| (shape, way))) {
        for (stage, most) in [(MANUAL, first_step(shape)), (AUTOMATIC, 4)] {
            let mut s = stepped(shape, "a", "", stage);
            let before = s.release("v2").run("30m").most_pods("a", "v2");
            s.request(verb, argument).run("5m");
            assert_eq!((s.pods("a").as_str(), s.most_pods("a", "v2")), ("v1:4", before), "{shape:?} {verb:?} {stage}");
            assert!(before >= most && !s.is_marked("a"), "{shape:?} {verb:?} {stage}");
        }
    }
}

#[test]
fn the_way_back_skips_pauses_and_an_analysis_that_the_outage_fails() {
    for (verb, argument) in WAYS {
        let blueprint = Blueprint { pause: Some(span("30m")), ..Shape::ArgoCanary.analysing(Analysis::Background) };
        let mut s = stepped(blueprint, "a", "", "workloads: {}");
        s.world.checks_see_flaws = false;
        s.commit(Change::flawed("v2", Flaw::BadMetric)).run("2h").world.checks_see_flaws = true;
        assert_eq!(s.pods("a"), "v2:4");
        assert_eq!(s.request(verb, argument).run("2m").pods("a"), "v1:4", "{verb:?}");
    }
}

#[test]
fn a_kruise_rollout_comes_back_although_its_sync_waits_for_health() {
    let fleet = Fleet::of("a").with_workload(Shape::KruisePartition).with_hook();
    let mut s = Scenario::new(fleet, &format!("stages: [{{name: s, {MANUAL}}}]"));
    s.release("v2").run("5m").request(Verb::Rollback, "").run("5m");
    assert_eq!((s.pods("a").as_str(), s.status().phase), ("v1:4", Phase::RolledBack));
}

#[test]
fn a_second_undo_keeps_the_target_of_one_that_a_crash_or_a_silent_member_cut_short() {
    for cut in [Action::Crash(span("20m")), Action::SetReach("a".into(), Reach::Silent)] {
        let mut s = stepped(Shape::ArgoCanary, "a", "", AUTOMATIC);
        s.release("v2").run("30m").request(Verb::Undo, "a").until(|s| s.driven().contains("Undo")).act(cut).run("30m");
        s.act(Action::SetReach("a".into(), Reach::Up)).run("1m").request(Verb::Undo, "a").run("10m");
        assert_eq!((s.pods("a").as_str(), s.driven().matches("Undo").count()), ("v1:4", 1));
    }
}

#[test]
fn the_pod_that_keeps_a_stateful_set_from_returning_is_named() {
    let mut s = stepped(Shape::OrderedStatefulSet, "a", "onFailure: RollbackAll", AUTOMATIC);
    s.commit(Change::flawed("v2", Flaw::NeverReady)).until_phase(Phase::RollingBack).run("2m");
    assert!(s.status().message.contains("kubectl delete pod web-3 -n web"), "{}", s.status().message);
}

#[test]
fn clusters_that_were_left_part_way_are_shown_and_take_the_fix_in_one_wave() {
    let stage = "maxUnavailable: 2, workloads: {resume: Manual, lockstep: true}";
    let mut s = stepped(Shape::ArgoCanary, "a b c d", "", stage);
    s.commit(Change::to("v2").touching("c-web d-web")).run("10m").request(Verb::Abort, "").run("10m");
    assert_eq!(s.listed(Concern::PartWay), ["c", "d"]);
    s.release("v3").run("1m").request(Verb::Retry, "").run("10m");
    assert_eq!(["a", "b", "c", "d"].map(|cluster| s.most_pods(cluster, "v3")), [0, 0, 1, 1]);
}

#[test]
fn a_fix_gets_past_old_pods_that_are_broken_by_the_command_that_the_status_names() {
    let mut s = stepped(Shape::ArgoCanary, "a", "", AUTOMATIC);
    s.commit(Change::flawed("v2", Flaw::CrashesLater)).run("1h").release("v3").run("1h");
    s.assert_says(Phase::Failed, "promote --full");
    s.request(Verb::Retry, "").run("1m").request(Verb::Promote, "s/full").run("10m");
    assert_eq!((s.pods("a").as_str(), s.status().phase), ("v3:4", Phase::Healthy));
}

#[test]
fn a_kruise_blue_green_with_a_third_version_is_sent_back_by_a_command_that_works() {
    let mut s = stepped(Shape::KruiseBlueGreen, "a b", "", "maxUnavailable: 2, workloads: {stepHold: 5m}");
    s.release("v2").run("2m").release("v3").run("5m").assert_says(Phase::Waiting, "to go back: echelon rollback");
    assert_eq!(s.request(Verb::Rollback, "").run("5m").pods("a"), "v1:4");

    // Here v2 has become stable in `a` although its run failed, so Kruise would not take v1.
    let mut s = stepped(Shape::KruiseBlueGreen, "a b", "", "workloads: {stepHold: 5m}");
    s.release("v2").until_runs("b", "v2").request(Verb::Undo, "b").run("5m").release("v3").run("1m");
    s.request(Verb::Retry, "").until_runs("a", "v3").run("1m").release("v4").run("20m");
    s.assert_says(Phase::Waiting, "to go back: echelon undo web --cluster a");
    assert_eq!(s.request(Verb::Undo, "a").run("5m").pods("a"), "v2:4");
}

#[test]
fn a_part_way_cluster_of_a_later_stage_does_not_become_the_canary() {
    let stages = "stages: [{name: one, maxClusters: 1, workloads: {}}, {name: rest, workloads: {resume: Manual}}]";
    let mut s = Scenario::new(Fleet::of("a b").with_workload(Shape::ArgoCanary), stages);
    s.release("v2").run("30m").release("v3").run("30m");
    assert_eq!(s.syncs(), "a=v2 b=v2 a=v3 b=v3");
}

#[test]
fn a_rollback_does_not_finish_the_bad_template_of_a_workload_that_its_sync_has_left_alone() {
    let mut s = stepped(Shape::ArgoCanary, "a", "", MANUAL);
    s.release("v2").run("10m").request(Verb::Rollback, "").until(|s| s.applied().ends_with("v1"));
    s.set_image("a", "v2").run("5m").assert_says(Phase::RollingBack, "that its sync did not bring");
    assert_eq!((s.run("30m").status().phase, s.most_pods("a", "v2")), (Phase::Failed, 1));
}
