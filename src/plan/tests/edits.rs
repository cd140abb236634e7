//! The spec, the labels or the apps change under a run.

use super::*;

#[test]
fn an_edit_of_a_baking_stage_does_not_begin_its_bake_again() {
    let stages =
        |more| format!("stages: [{{name: canary, env: canary, bake: 10m, {more}}}, {{name: prod, env: prod}}]");
    let mut s = standard(&stages(""));
    s.release("v2").until_waiting(WaitReason::Bake).run("8m").edit_spec(&stages("maxUnavailable: 2")).run("4m");
    assert_eq!(s.syncs(), ALL_V2);
}

#[test]
fn a_value_that_appears_in_a_split_stage_shares_its_approval_and_no_other_stages() {
    let split = "approval: Manual, bake: 5m, clusters: {splitBy: {key: zone}}";
    let spec = format!("stages: [{{name: one, env: a, {split}}}, {{name: two, env: b, {split}}}]");
    let mut s = Scenario::new(Fleet::of("a-1:zone=x a-2:zone=y b-1:zone=x"), &spec);
    s.release("v2").settle().request(Verb::Approve, "one").until_runs("a-1", "v2");
    s.label("a-2", "zone=z").label("b-1", "zone=z").settle();
    assert_eq!((s.syncs().as_str(), s.waiting_on()), ("a-1=v2 a-2=v2", Some(WaitReason::Approval)));
}

#[test]
fn a_canary_that_is_relabelled_in_its_bake_still_speaks_for_its_stage() {
    let mut s = standard("stages: [{name: canary, env: canary, bake: 10m}, {name: prod, env: prod}]");
    s.commit(Change::flawed("v2", Flaw::DegradesLater)).until_waiting(WaitReason::Bake);
    s.label("canary", "env=other").settle().assert_says(Phase::Failed, "in stage canary");
}

#[test]
fn a_cluster_that_no_stage_selected_gets_the_release_when_one_does() {
    for (when, run) in [("prod-1", "5s"), ("prod-2", "1m")] {
        let stages = "[{name: canary, env: canary}, {name: prod, env: prod}, {name: last, env: last, bake: 5m}]";
        let mut s = Scenario::new(Fleet::of("canary last other prod-1 prod-2"), &format!("stages: {stages}"));
        s.release("v2").until_runs(when, "v2").run(run).label("other", "env=prod").settle();
        assert_eq!((s.versions().as_str(), s.run_number()), ("v2 v2 v2 v2 v2", 2), "{when}");
    }
}

#[test]
fn a_run_waits_for_a_cluster_whose_stage_was_removed() {
    let mut s = Scenario::new(Fleet::of("canary prod"), "");
    s.commit(Change::flawed("v2", Flaw::NeverReady).only_in("prod")).until_runs("prod", "v2");
    s.edit_spec("stages: [{name: canary, env: canary}]").run("1m");
    assert_eq!(s.status().run.as_ref().unwrap().outcome, None);
}

#[test]
fn an_edit_that_brings_no_app_into_the_stages_starts_no_run() {
    let mut s = Scenario::new(Fleet::of("canary prod other"), "");
    s.release("v2").settle().act(Action::Drift("prod-web".into())).settle().edit_spec("minHealthy: 1s").settle();
    assert_eq!(s.run_number(), 2);
}

#[test]
fn an_app_that_is_labelled_to_be_skipped_gets_no_sync() {
    let mut s = standard("");
    s.act(Action::LabelApp { app: "prod-1-web".into(), key: "echelon.dev/skip".into(), value: Some("true".into()) });
    assert_eq!(s.release("v2").settle().versions(), "v2 v1 v2 v2");
}

#[test]
fn someone_elses_sync_to_another_release_ends_the_run_only_where_the_release_had_been() {
    for (cluster, run) in [("canary", 3), ("prod-1", 2)] {
        let mut s = standard(
            "{onNewRelease: Finish, stages: [{name: canary, env: canary, bake: 1h}, {name: prod, env: prod}]}",
        );
        s.release("v2").until_waiting(WaitReason::Bake).release("v3").run("5s").sync_by_hand(cluster).run("1m");
        assert_eq!(s.run_number(), run, "{cluster}");
    }
}

#[test]
fn a_fleet_that_is_not_at_rest_is_not_recorded_as_a_success() {
    let unrest: [Move; 2] = [
        |s| s.act(Action::Drift("canary-web".into())),
        |s| s.commit(Change::flawed("v2", Flaw::NeverReady)).sync_by_hand("canary"),
    ];
    for disturb in unrest {
        let mut s = Scenario::unstarted(Fleet::of("canary"), "", Timing::default());
        disturb(&mut s).until(|s| s.run_number() == 1);
        assert_eq!(s.status().phase, Phase::Progressing);
    }
}

#[test]
fn a_cluster_that_is_labelled_into_a_stage_for_everyone_pushes_no_other_out() {
    let spec = "stages: [{name: prod, env: prod}, {name: rest, approval: Manual}]";
    let mut s = Scenario::new(Fleet::of("a prod-1 prod-2"), spec);
    s.release("v2").until_runs("prod-1", "v2").label("a", "env=prod").settle();
    assert_eq!(s.versions(), "v2 v2 v2");
}

#[test]
fn after_the_roster_is_lost_a_cluster_that_was_left_behind_catches_up_and_no_other_is_synced() {
    let mut s = standard("");
    s.label("prod-1", "echelon.dev/skip=true").release("v2").settle().act(Action::LoseRosters).settle();
    assert_eq!(s.status().progress.as_deref(), Some("3/3"));
    s.label("prod-1", "echelon.dev/skip-").settle();
    assert_eq!((s.syncs().as_str(), s.run_number()), ("canary=v2 prod-2=v2 prod-3=v2 prod-1=v2", 3));
}

#[test]
fn a_new_run_drops_a_split_value_whose_clusters_have_gone_without_being_woken() {
    let stages =
        "[{name: canary, env: canary, approval: Manual}, {name: prod, env: prod, clusters: {splitBy: {key: zone}}}]";
    let mut s = Scenario::new(Fleet::of("canary prod-1:zone=x prod-2:zone=y"), &format!("stages: {stages}"));
    s.release("v2").settle().request(Verb::Approve, "canary").settle().request(Verb::Pause, "");
    s.act(Action::RemoveCluster("prod-1".into())).release("v3").settle().resume().settle();
    assert_eq!((s.run_number(), s.stages().len()), (3, 2));
}
