use super::*;

fn failed_on_second(settings: &str) -> Scenario {
    let mut s = standard(&format!("{{{settings}}}"));
    s.commit(Change::flawed("v2", Flaw::Degraded).only_in("prod-2")).settle();
    s
}

#[test]
fn each_policy_returns_the_clusters_that_it_names_latest_first() {
    let cases = [
        ("Halt", "", Phase::Failed),
        ("RollbackFailed", " prod-2=v1", Phase::RolledBack),
        ("RollbackStage", " prod-1=v1 prod-2=v1", Phase::RolledBack),
        ("RollbackAll", " prod-1=v1 prod-2=v1 canary=v1", Phase::RolledBack),
    ];
    for (policy, back, phase) in cases {
        let s = failed_on_second(&format!("onFailure: {policy}"));
        let syncs = s.syncs().replace("prod-2=v1 prod-1=v1", "prod-1=v1 prod-2=v1");
        assert_eq!((syncs, s.status().phase), (format!("canary=v2 prod-1=v2 prod-2=v2{back}"), phase), "{policy}");
        assert!(s.listed(Concern::Drifted).is_empty());
    }
}

#[test]
fn after_a_rollback_hold_waits_for_retry_and_continue_for_a_commit() {
    let mut s = failed_on_second("onFailure: RollbackAll");
    assert_eq!(s.release("v3").settle().versions(), "v1 v1 v1 v1");
    assert_eq!(s.request(Verb::Retry, "").settle().versions(), "v3 v3 v3 v3");

    let mut s = failed_on_second("onFailure: RollbackAll, afterRollback: Continue");
    assert_eq!(s.run_number(), 2);
    assert_eq!(s.release("v3").settle().versions(), "v3 v3 v3 v3");
}

#[test]
fn rollback_all_returns_what_superseded_runs_left_behind() {
    let mut s = standard("onFailure: RollbackAll");
    s.release("v2").until_runs("prod-2", "v2").commit(Change::flawed("v3", Flaw::Degraded)).settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v1 v1 v1 v1", Phase::RolledBack));
    assert!(!s.syncs().contains("prod-3"));
}

#[test]
fn a_rollback_on_request_goes_to_the_last_good_run_or_a_named_one() {
    let mut s = standard("");
    s.request(Verb::Rollback, "").settle().assert_refused("no earlier successful run");
    s.release("v2").settle().release("v3").settle();
    s.request(Verb::Rollback, "9").settle().assert_refused("which has: 2, 1");
    assert_eq!(s.request(Verb::Pause, "").request(Verb::Rollback, "").settle().versions(), "v2 v2 v2 v2");
    assert_eq!(s.resume().request(Verb::Rollback, "1").settle().versions(), "v1 v1 v1 v1");
    assert_eq!(s.add_cluster("prod-9").settle().runs("prod-9"), "v1");
    assert_eq!(s.status().phase, Phase::RolledBack);
}

#[test]
fn a_silent_cluster_holds_up_no_other_and_returns_when_it_is_back() {
    let mut s = standard("{onFailure: RollbackAll, progressDeadline: 1m}");
    s.release("v2").until(|s| s.syncs().contains("prod-2")).act(Action::SetReach("prod-2".into(), Reach::Silent));
    s.run("3m");
    assert_eq!(s.versions(), "v1 v1 v1 v1");
    assert!(s.status().message.contains("prod-2"), "{}", s.status().message);
    s.run("10m").act(Action::SetReach("prod-2".into(), Reach::Up)).refresh("prod-2").settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v1 v1 v1 v1", Phase::RolledBack));
}

#[test]
fn a_rollback_that_fails_names_the_cluster_and_does_not_loop() {
    let mut s = standard("onFailure: RollbackAll");
    s.commit(Change::flawed("v2", Flaw::Degraded)).until_phase(Phase::RollingBack);
    s.act(Action::SetReach("canary".into(), Reach::Silent)).run("24h");
    s.assert_says(Phase::Failed, "the rollback failed on canary");
    assert_eq!(s.syncs(), "canary=v2 canary=v1");
}

#[test]
fn undo_returns_one_cluster_stops_the_run_and_does_not_toggle() {
    let mut s = standard("{drift: Repair, stages: [{name: canary, env: canary, bake: 10m}, {name: prod, env: prod}]}");
    s.release("v2").until_waiting(WaitReason::Bake).request(Verb::Undo, "canary/dry-run").run("1m");
    assert!(s.status().undos[0].message.starts_with("would go back") && s.driven().is_empty());
    s.request(Verb::Undo, "canary/revision/99").run("1m");
    assert!(s.status().undos[0].message.contains("no revision 99") && s.waiting_on() == Some(WaitReason::Bake));
    s.request(Verb::Undo, "canary").run("1m").request(Verb::Undo, "canary").settle();
    s.commit(Change::unrelated()).settle().assert_says(Phase::Failed, "was undone");
    assert_eq!((s.versions().as_str(), s.syncs().as_str()), ("v1 v1 v1 v1", "canary=v2"));
    s.request(Verb::Undo, "nowhere").settle().assert_refused("names no cluster");
}

#[test]
fn a_cluster_returns_even_if_an_edit_has_taken_it_out_of_its_stage() {
    let mut s = failed_on_second("onFailure: Halt");
    s.edit_spec("stages: [{name: canary, env: canary}, {name: prod, env: none}]");
    s.request(Verb::Rollback, "").settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v1 v1 v1 v1", Phase::RolledBack));
}

#[test]
fn a_rollback_never_brings_a_release_that_did_not_pass() {
    let mut s = failed_on_second("onFailure: Halt");
    s.release("v3").settle().request(Verb::Rollback, "2").settle().assert_refused("which has: 1");
}

#[test]
fn an_unrelated_commit_does_not_bring_back_what_was_undone_after_a_failure() {
    let mut s = failed_on_second("onFailure: Halt");
    s.request(Verb::Undo, "prod-2").settle().commit(Change::unrelated()).settle();
    assert_eq!((s.versions().as_str(), s.run_number()), ("v2 v2 v1 v1", 2));
}

#[test]
fn rollback_all_returns_an_app_that_someone_elses_failed_sync_changed() {
    let mut s = standard("onFailure: RollbackAll");
    s.commit(Change::flawed("v2", Flaw::PostSyncFails)).sync_by_hand("prod-3").settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v1 v1 v1 v1", Phase::RolledBack));
}

#[test]
fn a_commit_that_does_not_render_keeps_no_reachable_cluster_from_returning() {
    let mut s = standard("onFailure: RollbackAll");
    s.commit(Change::flawed("v2", Flaw::NeverReady)).until_runs("canary", "v2").run("1m");
    s.commit(Change::flawed("v3", Flaw::DoesNotRender)).settle();
    assert_eq!(s.syncs(), "canary=v2 canary=v1");
}

#[test]
fn a_skip_after_the_sync_back_causes_no_second_one() {
    let mut s = Scenario::new(Fleet::of("canary"), "minHealthy: 1m");
    s.release("v2").settle().request(Verb::Rollback, "").until_runs("canary", "v1").run("10s");
    s.label("canary", "echelon.dev/skip=true").run("5m").label("canary", "echelon.dev/skip-").settle();
    assert_eq!((s.syncs().as_str(), s.status().phase), ("canary=v2 canary=v1", Phase::RolledBack));
}

#[test]
fn a_stalled_rollout_still_rolls_back_on_request() {
    let mut s = standard("");
    s.release("v2").settle().edit_spec("after: {rollout: missing}").until_waiting(WaitReason::Configuration);
    s.request(Verb::Rollback, "").until_phase(Phase::RollingBack).settle();
    assert_eq!(s.versions(), "v1 v1 v1 v1");
}

#[test]
fn undoing_the_only_canary_before_its_turn_ends_the_run() {
    let mut s = standard("stages: [{name: canary, env: canary, approval: Manual}, {name: prod, env: prod}]");
    s.release("v2").settle().request(Verb::Approve, "canary").settle().release("v3").settle();
    s.request(Verb::Undo, "canary").settle().assert_says(Phase::Failed, "was undone, so nothing would test");
    s.request(Verb::Retry, "").settle().request(Verb::Approve, "canary").settle();
    assert_eq!(s.versions(), "v3 v3 v3 v3");
}

#[test]
fn a_cluster_that_fails_after_its_run_has_failed_is_returned_too() {
    let mut s =
        Scenario::new(Fleet::of("a b c"), "{onFailure: RollbackFailed, stages: [{name: s, maxUnavailable: 2}]}");
    s.commit(Change::flawed("v2", Flaw::Degraded).only_in("b c")).settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v2 v1 v1", Phase::RolledBack));
}

#[test]
fn a_failed_cluster_returns_at_once_and_takes_no_slot_from_the_others() {
    let s = failed_on_second("onFailure: RollbackAll");
    assert!((s.applied_at("prod-1", "v1") - s.applied_at("prod-2", "v1")).abs() < span("2s"));
}

#[test]
fn a_drained_cluster_is_named_and_returns_when_it_is_undrained() {
    let mut s = standard("requeue: {selector: {matchLabels: {drained: 'true'}}}");
    s.release("v2").settle().label("prod-2", "drained=true").request(Verb::Rollback, "").settle();
    s.assert_says(Phase::RollingBack, "prod-2 is drained, and returns");
    assert_eq!(
        (s.versions(), s.label("prod-2", "drained-").settle().versions()),
        ("v1 v1 v2 v1".into(), "v1 v1 v1 v1".into())
    );
}

#[test]
fn an_app_that_no_run_has_left_healthy_is_named_and_left() {
    let mut s = Scenario::unstarted(Fleet::of("canary"), "", Timing::default());
    s.commit(Change::flawed("v2", Flaw::NeverReady)).sync_by_hand("canary").act(Action::Crash(span("1m"))).settle();
    s.commit(Change::flawed("v3", Flaw::Degraded)).settle().request(Verb::Rollback, "").settle();
    assert!(s.status().message.contains("left 1 app with no good target"), "{}", s.status().message);
    assert!(s.explanation(Concern::NoGoodTarget).contains("it has no good target"));
}

#[test]
fn a_rollback_ends_a_sync_of_the_release_that_still_runs() {
    let mut s = Scenario::new(Fleet::of("canary"), "");
    s.commit(Change::flawed("v2", Flaw::SlowPreSync)).run("5s").request(Verb::Rollback, "").settle();
    assert_eq!((s.applied().as_str(), s.status().phase), ("", Phase::RolledBack));
}

#[test]
fn a_cluster_that_has_caught_up_returns_to_that_release() {
    let mut s = standard("onFailure: RollbackAll");
    s.label("canary", "echelon.dev/skip=true").label("prod-1", "env=canary").release("v2").settle();
    s.label("canary", "echelon.dev/skip-").settle().commit(Change::flawed("v3", Flaw::Degraded)).settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v2 v2 v2 v2", Phase::RolledBack));
}

#[test]
fn a_cluster_that_is_slow_to_return_keeps_its_slot() {
    let mut s = Scenario::new(Fleet::of("a b"), "{maxDegraded: 2s, stages: [{name: all, maxUnavailable: 1}]}");
    s.release("v2").settle().request(Verb::Rollback, "").until_runs("b", "v1").run("8s");
    assert_eq!(s.versions(), "v2 v1");
    assert_eq!(s.settle().versions(), "v1 v1");
}

#[test]
fn an_earlier_stage_with_a_wider_budget_still_waits_for_the_last_cluster_of_a_later_one() {
    let stages = "stages: [{name: canary, env: canary, maxUnavailable: 2}, {name: prod, env: prod}]";
    let mut s = Scenario::new(Fleet::of("canary-1 canary-2 prod"), stages);
    s.release("v2").settle().request(Verb::Rollback, "").until_runs("prod", "v1").run("2s");
    assert_eq!(s.versions(), "v2 v2 v1");
}

#[test]
fn a_second_rollback_to_another_run_also_takes_the_clusters_that_are_on_their_way_back() {
    let mut s = standard("{minHealthy: 1m}");
    s.release("v2").settle().release("v3").settle().request(Verb::Rollback, "");
    s.until(|s| s.versions().contains("v2")).request(Verb::Rollback, "1").settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v1 v1 v1 v1", Phase::RolledBack));
}

#[test]
fn a_cluster_that_was_cured_without_a_slot_waits_for_one_to_go_back() {
    let mut s = Scenario::new(Fleet::of("a b"), "{minHealthy: 5m, maxDegraded: 10s, stages: [{name: all}]}");
    s.release("v2").until_runs("a", "v2").scale("b", "20s").until_runs("b", "v2").run("1m");
    assert_eq!(s.request(Verb::Rollback, "").run("1m").versions(), "v2 v1");
    assert_eq!(s.settle().versions(), "v1 v1");
}
