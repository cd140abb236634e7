//! State that is missing, damaged or older than the fleet.

use std::sync::Arc;

use super::debt::baking;
use super::*;
use crate::model::{PinKey, Sources};

const CHECKED: &str = "stages: [{name: canary, env: canary, bake: 5m, checks: [{name: errors, webhook: {url: 'http://gate'}}]}, {name: prod, env: prod}]";

#[test]
fn a_rollout_that_is_made_again_checks_the_canary_again_and_knows_no_good_target_for_it() {
    for name in [None, Some("shop")] {
        let mut s = standard(CHECKED);
        s.commit(Change::flawed("v2", Flaw::BadMetric)).settle().commit(Change::unrelated()).settle();
        s.recreate_rollout(name).settle().assert_says(Phase::Failed, "check errors failed");
        assert_eq!(s.syncs(), "canary=v2");
        assert_eq!(s.request(Verb::Rollback, "").settle().listed(Concern::NoGoodTarget), ["canary"]);
    }
}

#[test]
fn a_rollout_that_is_made_again_after_a_rollback_starts_held() {
    let mut s = standard("");
    s.release("v2").settle().request(Verb::Rollback, "").settle().recreate_rollout(None).settle();
    s.commit(Change::unrelated()).settle().assert_says(Phase::Failed, "was rolled back before this rollout was made");
    assert_eq!(s.versions(), "v1 v1 v1 v1");
    assert_eq!(s.request(Verb::Retry, "").settle().versions(), "v2 v2 v2 v2");
}

#[test]
fn a_rollout_that_is_made_again_takes_a_release_no_further_than_the_cluster_that_is_degraded_on_it() {
    let mut s = standard("");
    s.commit(Change::flawed("v2", Flaw::Degraded).only_in("prod-1")).settle();
    s.edit_spec("stages: [{name: canary, env: canary}, {name: prod, env: prod, maxUnavailable: 2}]").settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v2 v2 v1 v1", Phase::Failed));
    // After the restart nobody knows for how long it has been Degraded, so it does not fail at once.
    s.act(Action::Crash(span("1s"))).recreate_rollout(None).settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v2 v2 v1 v1", Phase::Failed));
}

#[test]
fn a_rollout_that_is_made_again_may_return_to_what_the_whole_fleet_ran() {
    let mut s = standard("onFailure: RollbackAll");
    s.release("v2").settle().request(Verb::Pause, "").commit(Change::flawed("v3", Flaw::Degraded)).run("1m");
    assert_eq!(
        (s.recreate_rollout(None).settle().versions().as_str(), s.status().phase),
        ("v2 v2 v2 v2", Phase::RolledBack)
    );
}

#[test]
fn a_cluster_that_no_sync_is_known_to_have_changed_is_verified_and_is_no_canary() {
    let spec = "stages: [{name: one, maxClusters: 1, bake: 1h}, {name: rest, maxUnavailable: 9}]";
    let mut s = Scenario::unstarted(Fleet::of("a b c"), spec, Timing::default());
    s.request(Verb::Pause, "").commit(Change::to("v2").touching("b-web c-web")).run("1s").resume().run("50m");
    assert_eq!((s.syncs().as_str(), s.status().stages[0].done), ("b=v2", 2));
    assert_eq!(s.settle().syncs(), "b=v2 c=v2");
}

#[test]
fn a_lost_roster_makes_no_pin_good_even_one_that_the_status_does_not_show() {
    // Eight pins that sort first hide the canary's from the status.
    let fleet = Fleet::of("canary prod-1 prod-2 prod-3 prod-4 prod-5 prod-6 prod-7 prod-8 prod-9").each_app(|app| {
        if !["canary-web", "prod-9-web"].contains(&app.name.as_str()) {
            let key = PinKey { target_revision: format!("branch-{}", app.name), ..app.sources.keys()[0].clone() };
            app.sources = Arc::new(Sources::new(format!("[{:?}]", app.name), false, false, vec![key]));
        }
    });
    let mut s = Scenario::new(fleet, "stages: [{name: canary, env: canary, bake: 1h}, {name: prod, env: prod}]");
    s.release("v2").until_waiting(WaitReason::Bake).run("10m").act(Action::LoseRosters).run("55m");
    assert_eq!((s.syncs().as_str(), s.waiting_on()), ("canary=v2", Some(WaitReason::Bake)));
    assert!(s.status().history[0].message.contains("was lost"));
    assert!(s.request(Verb::Rollback, "").settle().listed(Concern::NoGoodTarget).contains(&"canary"));
}

#[test]
fn damaged_state_bakes_again() {
    let mut s = baking("1h");
    s.release("v2").until_waiting(WaitReason::Bake).run("50m").back_up();
    Arc::make_mut(&mut s.world.hub.backups.get_mut(&0).unwrap().status).packed = "2:AAAA".into();
    assert_eq!(s.restore().run("55m").syncs(), "canary=v2");
    assert_eq!(s.settle().syncs(), ALL_V2);
}

#[test]
fn state_from_before_a_rollback_stops_and_says_why() {
    let mut s = standard("");
    s.release("v2").until_runs("prod-1", "v2").back_up().request(Verb::Rollback, "").settle();
    s.restore().settle().assert_says(Phase::Failed, "is older than the apps' operations");
    assert_eq!(s.versions(), "v1 v1 v1 v1");
}

#[test]
fn state_from_an_earlier_run_bakes_the_newest_release_again_under_a_later_number() {
    let mut s = baking("1h");
    s.back_up().release("v2").run("2h").release("v3").run("50m").restore().run("55m");
    assert_eq!((s.versions().as_str(), s.run_number()), ("v3 v2 v2 v2", 5));
    assert_eq!(s.settle().versions(), "v3 v3 v3 v3");
}

#[test]
fn a_run_that_is_restored_into_a_new_rollout_bakes_again_and_keeps_its_good_targets() {
    let mut s = baking("1h");
    s.release("v2").until_waiting(WaitReason::Bake).run("50m").back_up().act(Action::Crash(span("1m")));
    s.recreate_rollout(None).restore().run("55m");
    assert_eq!((s.syncs().as_str(), s.run_number()), ("canary=v2", 3));
    assert_eq!(s.request(Verb::Rollback, "").settle().versions(), "v1 v1 v1 v1");
}

#[test]
fn a_sync_that_an_earlier_rollout_left_running_holds_a_slot() {
    let mut s = Scenario::new(Fleet::of("a b"), "stages: [{name: all, maxUnavailable: 1}]");
    s.commit(Change::flawed("v2", Flaw::SlowPreSync).touching("b-web")).until(|s| s.syncs() == "b=v2").run("2s");
    s.release("v3").recreate_rollout(None).run("30s");
    assert_eq!(s.syncs(), "b=v2");
    assert_eq!(s.settle().versions(), "v3 v3");
}

#[test]
fn a_status_from_before_the_canary_turned_unwell_does_not_end_its_bake() {
    let mut s =
        standard("{progressDeadline: 1h, stages: [{name: canary, env: canary, bake: 2m}, {name: prod, env: prod}]}");
    s.release("v2").until_waiting(WaitReason::Bake).run("5s").back_up().scale("canary", "30m");
    assert_eq!(s.run("3m").restore().run("20s").stages()[0], StageState::Baking);
}

#[test]
fn a_lost_roster_lets_no_change_for_a_skipped_cluster_pass_for_good() {
    let mut s = standard("stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]");
    s.label("prod-1", "echelon.dev/skip=true").commit(Change::to("v2").touching("prod-1-web")).settle();
    assert_eq!(s.act(Action::LoseRosters).act(Action::Crash(span("1s"))).settle().run_number(), 2);
}

#[test]
fn a_rollback_of_a_restored_run_does_not_take_back_the_run_that_replaces_it() {
    let mut s = standard("");
    s.release("v2").until_runs("prod-1", "v2").back_up().settle().release("v3").until_runs("prod-1", "v3");
    s.request(Verb::Abort, "").settle().act(Action::Crash(span("1m"))).restore();
    s.act(Action::Request(0, Verb::Rollback, "2".to_owned())).settle();
    assert!(!s.status().answer_to("rollback").unwrap().accepted);
    assert_eq!(s.runs("canary"), "v3");
}

#[test]
fn a_rollback_to_a_run_after_a_lost_roster_moves_no_app_to_a_namespace_that_has_not_reached_it() {
    let mut s = standard("stages: [{name: canary, env: canary, bake: 1h}, {name: prod, env: prod}]");
    s.release("v2").run("2h").back_up().edit_destination("shop").run("5m").restore().run("1m");
    s.request(Verb::Rollback, "1").settle();
    assert_eq!((s.answer().accepted, s.moved().as_str()), (true, "canary=shop"));
}

#[test]
fn a_backup_from_before_another_rollouts_rollback_is_held() {
    let mut s = standard("");
    s.back_up().recreate_rollout(None).settle();
    s.release("v2").until_runs("prod-1", "v2").request(Verb::Rollback, "").settle();
    s.recreate_rollout(None).settle().restore().release("v3").settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v1 v1 v1 v1", Phase::Failed));
}
