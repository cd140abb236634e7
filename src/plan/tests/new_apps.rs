//! Apps that are new, renamed or made again.

use super::debt::baking;
use super::*;

#[test]
fn making_the_canarys_application_again_does_not_shorten_its_bake() {
    for (after, syncs) in [("0s", "canary=v2"), ("20s", "canary=v2"), ("10m", "canary=v2")] {
        let mut s = baking("1h");
        s.release("v2").until_waiting(WaitReason::Bake).run("1m").recreate_app("canary", after).run("55m");
        assert_eq!(s.syncs(), syncs, "{after}");
        assert_eq!((s.run("1h").syncs().as_str(), s.run_number()), (ALL_V2, 2), "{after}");
    }
}

#[test]
fn a_middle_stage_waits_for_its_only_app_to_come_back() {
    let stages = "stages: [{name: canary, env: canary}, {name: mid, env: mid, bake: 1h}, {name: prod, env: prod}]";
    let mut s = Scenario::new(Fleet::of("canary mid prod"), stages);
    s.release("v2").until_waiting(WaitReason::Bake).recreate_app("mid", "20s").run("55m");
    assert_eq!(s.syncs(), "canary=v2 mid=v2");
    assert_eq!(s.settle().versions(), "v2 v2 v2");
}

#[test]
fn an_app_that_is_made_again_keeps_its_failure_and_its_good_target() {
    let mut s = standard("");
    s.commit(Change::flawed("v2", Flaw::PostSyncFails)).settle().recreate_app("canary", "5s").run("1m");
    s.commit(Change::unrelated()).settle().assert_says(Phase::Failed, "push a fix");
    assert_eq!(s.request(Verb::Retry, "").settle().syncs(), "canary=v2 canary=docs");
    assert_eq!(s.request(Verb::Rollback, "").settle().versions(), "v1 v1 v1 v1");
}

#[test]
fn a_sync_that_is_deleted_with_its_application_is_made_again() {
    let mut s = standard("");
    s.commit(Change::flawed("v2", Flaw::PostSyncFails))
        .until_runs("canary", "v2")
        .recreate_app("canary", "1s")
        .settle();
    assert_eq!((s.syncs().as_str(), s.status().phase), ("canary=v2 canary=v2", Phase::Failed));
}

#[test]
fn a_sync_by_hand_is_not_forgotten_with_the_applications_history() {
    let mut s = baking("1h");
    s.request(Verb::Pause, "").release("v2").run("5s").sync_by_hand("canary").run("1m");
    s.recreate_app("canary", "1s").run("1m").resume().run("55m");
    assert_eq!((s.syncs().as_str(), s.waiting_on()), ("", Some(WaitReason::Bake)));
}

#[test]
fn an_app_whose_resources_went_with_it_gets_them_back() {
    let mut s = baking("1h");
    s.recreate_app_with_cascade("prod-1", "1s").settle();
    assert_eq!((s.syncs().as_str(), s.run_number()), ("prod-1=v1", 1));
    s.release("v2").until_waiting(WaitReason::Bake).run("50m").recreate_app_with_cascade("canary", "1s").run("55m");
    assert_eq!(s.syncs(), "prod-1=v1 canary=v2 canary=v2");
    assert_eq!(s.settle().versions(), "v2 v2 v2 v2");
}

#[test]
fn renamed_apps_and_new_components_stop_at_the_canary() {
    let edits: [(Move, &str); 2] = [
        (|s| s.rename_apps("2", Some(Change::flawed("v2", Flaw::Degraded))), "canary-web2=v1"),
        (|s| s.add_component("db", Some(Change::flawed("v2", Flaw::Degraded))), "canary-db=v1"),
    ];
    for (edit, syncs) in edits {
        let mut s = standard("");
        edit(&mut s).settle().assert_says(Phase::Failed, "in stage canary");
        assert_eq!(s.syncs(), syncs);
    }
}

#[test]
fn a_new_component_supersedes_a_run_or_follows_it_and_a_renaming_always_supersedes() {
    let cases: [(&str, Move, bool); 3] = [
        ("Restart", |s| s.add_component("db", None), true),
        ("Finish", |s| s.add_component("db", None), false),
        ("Finish", |s| s.rename_apps("2", None), true),
    ];
    for (policy, edit, supersedes) in cases {
        let stages = "stages: [{name: canary, env: canary, bake: 5m}, {name: prod, env: prod}]";
        let mut s = Scenario::new(Fleet::of("canary prod"), &format!("{{onNewRelease: {policy}, {stages}}}"));
        edit(s.release("v2").until_waiting(WaitReason::Bake)).settle().assert_says(Phase::Healthy, "run 3 succeeded");
        assert_eq!(s.events().contains(&TransitionKind::RunSuperseded), supersedes, "{policy}");
        assert!(s.versions().split(' ').all(|version| version == "v2"));
    }
}

#[test]
fn the_first_cluster_of_a_stage_that_was_empty_passes_its_gates() {
    let stages = "stages: [{name: canary, env: canary}, {name: gpu, env: gpu, approval: Manual}]";
    let mut s = Scenario::new(Fleet::of("canary"), stages);
    s.release("v2").settle().add_cluster("gpu-1").settle();
    assert_eq!((s.syncs().as_str(), s.waiting_on(), s.run_number()), ("canary=v2", Some(WaitReason::Approval), 3));
    s.request(Verb::Approve, "gpu").settle().add_cluster("gpu-2").settle();
    assert_eq!((s.versions().as_str(), s.run_number()), ("v2 v2 v2", 3));
}

#[test]
fn a_cluster_that_joins_gets_its_apps_in_the_stages_order() {
    let stage = |app: &str| format!("{{name: {app}, applications: {{selector: {{matchLabels: {{app: {app}}}}}}}}}");
    let mut s =
        Scenario::new(Fleet::of("a").with_apps("db web"), &format!("stages: [{}, {}]", stage("web"), stage("db")));
    let joiner = Fleet::of("b").with_apps("db web");
    s.act(Action::AddCluster(Box::new(joiner.clusters[0].clone()), joiner.apps)).settle();
    assert_eq!(s.syncs(), "b=v1 b-db=v1");
    assert!(s.applied_at("b-db", "v1") - s.applied_at("b-web", "v1") > span("15s"));
}

#[test]
fn once_more_joiners_have_failed_than_max_failures_allows_no_more_start() {
    let mut s = standard("");
    s.commit(Change::flawed("v2", Flaw::Degraded).only_in("prod-7")).settle();
    s.add_cluster("prod-7").add_cluster("prod-8").settle();
    assert_eq!(s.runs("prod-8"), "nothing");
    assert!(s.explanation(Concern::Joining).contains("more than maxFailures"));
    assert_eq!(s.act(Action::RemoveCluster("prod-7".into())).settle().runs("prod-8"), "v2");
}

#[test]
fn a_middle_stage_that_loses_its_only_app_waits_for_the_deletion_and_then_stops() {
    let stages = "stages: [{name: canary, env: canary}, {name: mid, env: mid, bake: 1h}, {name: prod, env: prod}]";
    let mut s = Scenario::new(Fleet::of("canary mid prod"), stages);
    s.release("v2").until_waiting(WaitReason::Bake).edit_app("mid", |app| app.deleting = true).run("2h");
    s.assert_says(Phase::Progressing, "is being deleted");
    s.act(Action::RemoveCluster("mid".into())).settle().assert_says(Phase::Failed, "has proved nothing");
    assert_eq!(s.syncs(), "canary=v2 mid=v2");
    assert_eq!(s.request(Verb::Retry, "").settle().versions(), "v2 v2");
}

#[test]
fn no_cluster_takes_the_place_of_a_canary_whose_application_is_being_made_again() {
    let mut s = Scenario::new(Fleet::of("a b c"), "stages: [{name: one, maxClusters: 1}, {name: rest}]");
    s.commit(Change::flawed("v2", Flaw::NeverReady)).until_runs("a", "v2").run("5s").recreate_app("a", "20s").settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v2 v1 v1", Phase::Failed));
}

#[test]
fn an_app_that_is_made_again_is_no_canary_for_a_release_that_does_not_change_it() {
    let mut s = Scenario::new(Fleet::of("a b c"), "stages: [{name: one, maxClusters: 1, bake: 1h}, {name: rest}]");
    s.recreate_app("b", "1s").commit(Change::to("v2").touching("c-web").unheard()).run("10s").refresh("c").run("10m");
    assert_eq!((s.syncs().as_str(), s.stages()[0]), ("c=v2", StageState::Baking));
}

#[test]
fn a_stage_waits_for_an_app_that_vanishes_before_its_turn() {
    let mut s = Scenario::new(Fleet::of("canary-1 canary-2 prod"), "");
    s.commit(Change::flawed("v2", Flaw::Degraded).only_in("canary-2")).until_runs("canary-1", "v2");
    s.recreate_app("canary-2", "55s").settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v2 v2 v1", Phase::Failed));
}

#[test]
fn a_cluster_that_joins_with_sources_which_the_run_does_not_carry_waits_for_the_next() {
    let stages = "stages: [{name: canary, env: canary, bake: 5m}, {name: prod, env: prod}]";
    let mut s = Scenario::new(Fleet::of("canary prod-1"), &format!("{{onNewRelease: Finish, {stages}}}"));
    s.release("v2").until_waiting(WaitReason::Bake);
    s.act(Action::EditTemplate(Change::flawed("v3", Flaw::Degraded), None)).run("10s").add_cluster("prod-2").settle();
    assert_eq!((s.runs("prod-2").as_str(), s.status().phase), ("nothing", Phase::Failed));
}

#[test]
fn a_rollback_to_a_run_does_not_install_a_component_that_came_during_it() {
    let stages = "[{name: canary, env: canary, approval: Manual}, {name: prod, env: prod, minHealthy: 1m}]";
    let mut s = standard(&format!("{{onNewRelease: Finish, stages: {stages}}}"));
    s.release("v2").settle().request(Verb::Approve, "canary").until_runs("prod-1", "v2");
    s.add_component("api", None).settle().request(Verb::Rollback, "2").settle();
    assert!(!s.applied().contains("api"), "{}", s.applied());
}
