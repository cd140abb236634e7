//! Edits of where an app's resources go, which no sync can pin.

use super::*;

const APPROVED: &str = "stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]";

#[test]
fn a_new_destination_is_a_release_and_no_repair_carries_it_past_the_canary() {
    let mut s = standard(&format!("{{drift: Repair, {APPROVED}}}"));
    s.edit_destination("shop").settle();
    assert_eq!((s.moved().as_str(), s.waiting_on()), ("canary=shop", Some(WaitReason::Approval)));
    s.request(Verb::Approve, "prod").settle().assert_says(Phase::Healthy, "run 2 succeeded");
    assert_eq!(s.moved(), "canary=shop prod-1=shop prod-2=shop prod-3=shop");
}

#[test]
fn new_metadata_for_the_namespace_is_a_release_even_while_the_apps_read_synced() {
    let mut s = standard(APPROVED);
    for app in ["canary", "prod-1", "prod-2", "prod-3"] {
        s.edit_app(app, |app| app.namespace_metadata = 7);
    }
    assert_eq!((s.settle().syncs().as_str(), s.waiting_on()), ("canary=v1", Some(WaitReason::Approval)));
}

#[test]
fn an_older_run_that_would_carry_the_edit_is_superseded_even_under_finish() {
    let mut s = standard(&format!("{{onNewRelease: Finish, {APPROVED}}}"));
    s.release("v2").until_waiting(WaitReason::Approval).edit_destination("shop").run("1s");
    s.request(Verb::Approve, "prod").settle();
    assert_eq!((s.moved().as_str(), s.run_number()), ("canary=shop", 3));
}

#[test]
fn a_rollback_lists_the_apps_that_it_would_move_and_returns_them_once_the_edit_is_reverted() {
    let mut s = standard("");
    s.release("v2").settle().request(Verb::Pause, "").edit_destination("shop").run("1m");
    s.request(Verb::Rollback, "").settle();
    assert_eq!((s.moved().as_str(), s.listed(Concern::NoGoodTarget).len()), ("", 4));
    assert!(s.explanation(Concern::NoGoodTarget).contains("revert the template"));
    s.edit_destination("web").run("1m").request(Verb::Rollback, "").settle();
    assert_eq!(s.versions(), "v1 v1 v1 v1");
}

#[test]
fn a_canary_that_has_moved_gets_its_old_version_back_and_is_listed() {
    let mut s = standard("onFailure: RollbackAll");
    s.edit_destination("shop").commit(Change::flawed("v2", Flaw::Degraded)).settle();
    assert_eq!((s.versions().as_str(), s.moved().as_str()), ("v1 v1 v1 v1", "canary=shop"));
    assert_eq!(s.listed(Concern::NoGoodTarget), ["canary"]);
}

#[test]
fn a_release_that_only_prunes_is_not_taken_for_drift_after_an_edit_of_the_destination_is_taken_back() {
    let stages = "stages: [{name: canary, env: canary, approval: Manual}, {name: prod, env: prod}]";
    let mut s = standard(&format!("{{drift: Repair, sync: {{prune: true}}, {stages}}}"));
    s.commit(Change::flawed("v2", Flaw::Empties)).run("5m");
    s.edit_destination("shop").run("1m").edit_destination("web").run("5m");
    assert_eq!(s.syncs(), "");
}

#[test]
fn an_app_that_a_rollback_left_for_its_destination_returns_once_the_edit_is_reverted() {
    let mut s = standard("");
    s.release("v2").settle().request(Verb::Pause, "").edit_destination("elsewhere").run("1m");
    assert_eq!(s.request(Verb::Rollback, "").settle().listed(Concern::NoGoodTarget).len(), 4);
    assert_eq!(s.edit_destination("web").settle().versions(), "v1 v1 v1 v1");
}

#[test]
fn a_new_rollout_does_not_take_an_app_with_no_manifests_to_be_where_its_spec_points() {
    let mut s = Scenario::new(Fleet::of("canary prod-1"), "{reapplyEvery: 5m}");
    s.commit(Change::flawed("v2", Flaw::Empties).only_in("prod-1")).run("2m").edit_destination("shop").run("2m");
    s.recreate_rollout(None).run("2m").commit(Change::flawed("v3", Flaw::Degraded)).run("20m");
    assert_eq!(s.moved(), "canary=shop");
}

#[test]
fn a_sync_that_still_runs_keeps_its_slot_when_its_rollback_turns_out_to_have_no_way() {
    let mut s = Scenario::new(Fleet::of("a b"), "stages: [{name: all}]");
    s.commit(Change::flawed("v2", Flaw::SlowPreSync).only_in("b")).until(|s| s.app("b").is_busy());
    s.world.agenda.timing.pass = 20_000..=20_000;
    s.run("1s").request(Verb::Rollback, "").run("1s").edit_destination("shop").run("2s");
    assert!(s.app("b").is_busy());
    assert!(!s.request(Verb::Retry, "").run("8s").syncs().ends_with("a=v2"), "{}", s.syncs());
}

#[test]
fn an_app_whose_destination_is_edited_on_its_way_back_keeps_its_slot_while_its_pods_move() {
    let mut s = Scenario::new(Fleet::of("a b"), "stages: [{name: all}]");
    s.release("v2").settle();
    (s.world.agenda.timing.pods, s.world.agenda.timing.compare) = (20_000..=20_000, 3_000..=3_000);
    s.request(Verb::Rollback, "").until_runs("b", "v1").run("8s");
    let b = s.app("b").name.clone();
    assert_eq!(s.act(Action::EditNamespace(b, "shop".into())).run("2s").versions(), "v2 v1");
    assert_eq!(s.settle().versions(), "v1 v1");
}

#[test]
fn a_relabelled_cluster_gives_up_its_place_in_the_plan_that_ends_its_flight() {
    let mut s = standard("");
    s.release("v2").until_runs("canary", "v2").label("canary", "env=prod").request(Verb::Rollback, "");
    s.until_phase(Phase::RolledBack).run("1m");
    let next = s.world.plan(0, &mut Default::default()).unwrap();
    assert_eq!(next.status.packed, s.status().packed);
}

#[test]
fn a_repair_does_not_carry_what_was_synced_by_hand_to_another_destination() {
    let mut s = standard(&format!("{{drift: Repair, {APPROVED}}}"));
    s.request(Verb::Pause, "").run("1s").edit_destination("shop").release("v2").run("1m");
    s.sync_by_hand("prod-1").run("5m").edit_destination("web").run("5m").resume().settle();
    assert_eq!((s.syncs().as_str(), s.waiting_on()), ("canary=v2", Some(WaitReason::Approval)));
}
