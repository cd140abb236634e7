use super::*;

#[test]
fn a_bad_release_stops_at_the_canary_whatever_unrelated_commits_follow() {
    let cases = [
        (Flaw::Degraded, "turned Degraded"),
        (Flaw::NeverReady, "was not done within 10m"),
        (Flaw::PostSyncFails, "failed to sync"),
        (Flaw::PreSyncFails, "failed to sync"),
    ];
    for (flaw, cause) in cases {
        let mut s = standard("");
        s.commit(Change::flawed("v2", flaw)).settle().assert_says(Phase::Failed, cause);
        s.commit(Change::unrelated()).settle().assert_says(Phase::Failed, "canary");
        assert!(!s.syncs().contains("prod"), "{flaw:?}: {}", s.syncs());
        assert_eq!(s.release("v3").settle().versions(), "v3 v3 v3 v3", "{flaw:?}");
    }
}

#[test]
fn a_cluster_that_failed_goes_first_and_alone_in_the_next_run() {
    let mut s = standard("stages: [{name: canary, env: canary}, {name: prod, env: prod}]");
    s.commit(Change::flawed("v2", Flaw::PreSyncFails).only_in("prod-2")).settle();
    s.edit_spec("stages: [{name: canary, env: canary}, {name: prod, env: prod, maxUnavailable: 3}]");
    s.commit(Change::unrelated()).settle();
    assert_eq!(s.syncs(), "canary=v2 prod-1=v2 prod-2=v2 prod-2=docs");
}

#[test]
fn retry_syncs_the_failed_cluster_again_even_if_it_is_synced() {
    let mut s = standard("");
    s.commit(Change::flawed("v2", Flaw::PostSyncFails)).settle().request(Verb::Retry, "").settle();
    assert_eq!((s.syncs().as_str(), s.run_number(), s.status().phase), ("canary=v2 canary=v2", 3, Phase::Failed));
}

#[test]
fn deleting_the_failed_cluster_does_not_let_the_release_through() {
    let mut s = Scenario::new(Fleet::of("canary-1 canary-2 prod"), "");
    s.commit(Change::flawed("v2", Flaw::Degraded)).settle().act(Action::RemoveCluster("canary-1".into())).run("1m");
    s.commit(Change::unrelated()).settle().assert_says(Phase::Failed, "until echelon retry web");
    assert_eq!(s.syncs(), "canary-1=v2");
}

#[test]
fn failures_within_max_failures_are_tolerated() {
    const SPEC: &str = "stages: [{name: canary, env: canary}, {name: prod, env: prod, maxFailures: 1}]";
    let mut s = standard(SPEC);
    s.commit(Change::flawed("v2", Flaw::Degraded).only_in("prod-1")).settle();
    assert_eq!((s.status().phase, s.listed(Concern::Failed)), (Phase::Healthy, vec!["prod-1"]));
    let mut s = standard(SPEC);
    s.commit(Change::flawed("v2", Flaw::Degraded).only_in("prod-1 prod-2")).settle();
    assert_eq!((s.status().phase, s.versions().as_str()), (Phase::Failed, "v2 v2 v2 v1"));
}

#[test]
fn a_cluster_that_turns_degraded_after_it_was_done_fails_the_run() {
    let mut s = standard("stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]");
    s.commit(Change::flawed("v2", Flaw::DegradesLater)).settle().assert_says(Phase::Failed, "in stage canary, app");
}

#[test]
fn a_canary_that_someone_rolls_back_by_hand_fails() {
    let mut s =
        standard("{onNewRelease: Finish, stages: [{name: canary, env: canary, bake: 10m}, {name: prod, env: prod}]}");
    s.release("v2").until_waiting(WaitReason::Bake);
    s.act(Action::ForcePush("main".into(), Hearing::Never)).sync_by_hand("canary").settle();
    assert_eq!(s.syncs(), "canary=v2");
}

#[test]
fn the_next_cluster_waits_for_min_healthy() {
    let mut s = standard("minHealthy: 3m");
    s.release("v2").settle();
    let gap = s.applied_at("prod-1", "v2") - s.applied_at("canary", "v2");
    assert!(gap >= span("190s") && gap < span("200s"), "{gap}");
}

#[test]
fn a_sync_that_works_on_its_retry_passes() {
    let mut s = standard("");
    assert_eq!(s.commit(Change::flawed("v2", Flaw::FailsOnce)).settle().syncs(), ALL_V2);
}

#[test]
fn resources_that_await_pruning_are_a_note_and_start_nothing() {
    let mut s = standard("");
    s.commit(Change::flawed("v2", Flaw::RemovesResource)).settle().commit(Change::unrelated()).settle();
    assert_eq!((s.syncs().as_str(), s.run_number()), (ALL_V2, 2));
    assert_eq!(s.listed(Concern::AwaitingPrune).len(), 4);
}

#[test]
fn waiting_for_a_person_to_confirm_pruning_stops_the_clock() {
    let mut s = Scenario::new(Fleet::of("canary"), "sync: {prune: true}");
    s.commit(Change::flawed("v2", Flaw::PruneConfirm))
        .run("5h")
        .assert_says(Phase::Waiting, "confirm-deletion argocd/canary-web");
    s.act(Action::ConfirmPruning("canary-web".into())).settle();
    assert_eq!((s.syncs().as_str(), s.status().phase), ("canary=v2", Phase::Healthy));
}

#[test]
fn an_unreachable_canary_is_named_and_fails_at_the_deadline() {
    let mut s = standard("progressDeadline: 1m");
    s.release("v2").until(|s| !s.syncs().is_empty()).act(Action::SetReach("canary".into(), Reach::Silent)).run("30s");
    assert_eq!(s.status().waiting_on.as_ref().unwrap().cluster.as_deref(), Some("canary"));
    s.settle().assert_says(Phase::Failed, "canary");
    assert!(!s.app("canary").is_busy() && s.syncs() == "canary=v2");
}

#[test]
fn someone_elses_full_sync_is_waited_for_and_counts_and_a_partial_one_does_not() {
    for (partial, syncs) in [(false, "prod=v2"), (true, "canary=v2 prod=v2")] {
        let mut s = Scenario::new(Fleet::of("canary prod"), "");
        s.commit(Change::flawed("v2", Flaw::SlowPreSync)).act(Action::SyncByHand { app: "canary-web".into(), partial });
        assert_eq!(s.settle().syncs(), syncs);
    }
}

#[test]
fn pause_admits_nothing_and_abort_holds_until_retry() {
    let mut s = standard("");
    s.release("v2").until_runs("canary", "v2").request(Verb::Pause, "").run("2h");
    s.assert_says(Phase::Paused, "echelon resume web");
    s.resume().until_runs("prod-1", "v2").request(Verb::Abort, "").settle().release("v3").settle();
    s.assert_says(Phase::Failed, "aborted");
    assert_eq!(s.syncs(), "canary=v2 prod-1=v2");
    assert_eq!(s.request(Verb::Retry, "").settle().versions(), "v3 v3 v3 v3");
}

#[test]
fn a_canary_that_someone_elses_failed_sync_left_synced_has_not_passed() {
    let mut s = standard("");
    s.request(Verb::Pause, "").commit(Change::flawed("v2", Flaw::PostSyncFails)).run("5s");
    s.sync_by_hand("canary").run("5m").resume().settle();
    assert_eq!((s.syncs().as_str(), s.status().phase), ("canary=v2", Phase::Failed));
}

#[test]
fn an_outage_of_the_controller_that_outlasts_the_deadline_fails_no_healthy_cluster() {
    let mut s = standard("");
    s.release("v2").until_runs("canary", "v2").act(Action::Crash(span("2h"))).run("3h");
    assert_eq!((s.syncs().as_str(), s.status().phase), (ALL_V2, Phase::Healthy));
}

#[test]
fn a_hook_that_fails_after_its_run_was_superseded_still_stops_the_release() {
    let mut s = standard("");
    s.commit(Change::flawed("v2", Flaw::PostSyncFails)).until_runs("canary", "v2");
    s.request(Verb::Expedite, "").settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v2 v1 v1 v1", Phase::Failed));
}

#[test]
fn a_tolerated_failure_is_no_pass_while_no_cluster_has_passed() {
    let mut s = standard("stages: [{name: canary, env: canary, maxFailures: 1}, {name: prod, env: prod}]");
    s.commit(Change::flawed("v2", Flaw::Degraded))
        .settle()
        .assert_says(Phase::Failed, "every cluster that got the release failed: app canary-web");
    assert_eq!(s.syncs(), "canary=v2");
}

#[test]
fn an_abort_between_two_runs_says_what_it_holds() {
    let mut s = standard("");
    s.release("v2").until_runs("prod-1", "v2").request(Verb::Pause, "").release("v3").run("1m");
    s.request(Verb::Abort, "").resume().settle().assert_says(Phase::Failed, "until echelon retry web");
}

#[test]
fn a_clone_set_that_degrades_in_its_bake_holds_the_stage_and_fails_at_the_deadline() {
    let spec = "stages: [{name: canary, env: canary, bake: 3m}, {name: prod, env: prod}]";
    let mut s = Scenario::new(Fleet::standard().with_workload(Shape::CloneSet), spec);
    s.commit(Change::flawed("v2", Flaw::DegradesLater)).run("9m").assert_says(Phase::Progressing, "unless it recovers");
    s.settle().assert_says(Phase::Failed, "was done, and then unwell for 10m");
    assert_eq!(s.syncs(), "canary=v2");
}

#[test]
fn a_stage_does_not_pass_without_the_cluster_that_failed_it_even_if_its_quota_has_shrunk() {
    let spec = "stages: [{name: one, maxClusters: 1}, {name: half, maxClusters: 50%}, {name: rest, maxUnavailable: 9}]";
    let mut s = Scenario::new(Fleet::of("a b c d"), spec);
    s.commit(Change::flawed("v2", Flaw::Degraded).only_in("b")).until_phase(Phase::Failed);
    s.label("d", "echelon.dev/skip=true").request(Verb::Retry, "").settle().assert_says(Phase::Failed, "in stage half");
    assert_eq!(s.syncs(), "a=v2 b=v2 b=v2");
}

#[test]
fn a_cluster_that_failed_goes_before_others_that_precede_it_and_only_until_it_has_passed() {
    let mut s = Scenario::new(Fleet::of("a b c"), "stages: [{name: s, maxUnavailable: 2}]");
    s.commit(Change::flawed("v2", Flaw::Degraded).only_in("c")).settle();
    s.release("v3").until_runs("a", "v3").release("v4").settle();
    assert_eq!(s.syncs(), "a=v2 b=v2 c=v2 c=v3 a=v3 b=v3 a=v4 b=v4 c=v4");
}

#[test]
fn an_app_may_be_degraded_for_max_degraded() {
    let mut s = standard("maxDegraded: 3m");
    s.commit(Change::flawed("v2", Flaw::Degraded)).run("3m").assert_says(Phase::Progressing, "fails if that lasts 3m");
    assert_eq!(s.run("30s").status().phase, Phase::Failed);
}

#[test]
fn a_fix_is_not_blamed_for_the_degraded_that_it_inherits() {
    let mut s = standard("maxDegraded: 0s");
    s.commit(Change::flawed("v2", Flaw::Degraded)).settle().act(Action::MemberLag("canary".into(), span("5s")));
    assert_eq!(s.release("v3").settle().status().phase, Phase::Healthy);
}

#[test]
fn without_proof_the_old_versions_health_is_not_taken_for_the_new_ones() {
    let mut s = standard("minHealthy: 0s");
    s.act(Action::MemberLag("canary".into(), span("20s"))).commit(Change::flawed("v2", Flaw::Degraded)).settle();
    assert_eq!(s.syncs(), "canary=v2");
}

#[test]
fn health_that_has_recovered_without_proof_must_last_ten_seconds() {
    let mut s = standard("minHealthy: 0s");
    s.act(Action::Mutate("canary-web".into(), true)).release("v2").settle();
    let gap = s.applied_at("prod-1", "v2") - s.applied_at("canary", "v2");
    assert!(gap >= span("20s") && gap < span("25s"), "{gap}");
}

#[test]
fn an_app_that_is_suspended_for_reasons_of_its_own_is_at_rest_unless_it_has_steps() {
    for (kind, is_at_rest) in [(Shape::Deployment, true), (Shape::ArgoCanary, false)] {
        let mut s = Scenario::unstarted(Fleet::of("canary").with_workload(kind), "", Timing::default());
        s.edit_app("canary-web", |app| app.health = Health::Suspended).until(|s| s.run_number() == 1);
        assert_eq!(s.refreshed().is_empty(), is_at_rest, "{kind:?}");
    }
}

#[test]
fn an_operation_that_misses_the_deadline_is_ended_unless_its_cluster_is_drained_or_skipped() {
    for (label, is_ended) in [("zone=a", true), ("drained=true", false), ("echelon.dev/skip=true", false)] {
        let mut s = standard("{progressDeadline: 40s, requeue: {selector: {matchLabels: {drained: 'true'}}}}");
        s.commit(Change::flawed("v2", Flaw::SlowPreSync)).run("5s").label("canary", label).run("45s");
        assert_eq!(s.app("canary").is_busy(), !is_ended, "{label}");
    }
}

#[test]
fn a_canary_that_is_rolled_back_by_hand_before_it_is_done_fails_at_once() {
    let mut s = standard("{onNewRelease: Finish, minHealthy: 5m}");
    s.release("v2").run("1m").act(Action::ForcePush("main".into(), Hearing::Never)).sync_by_hand("canary").run("1m");
    s.assert_says(Phase::Failed, "was synced elsewhere");
}

#[test]
fn a_cluster_with_one_app_done_and_one_failed_has_not_passed_the_release() {
    let stages = "stages: [{name: canary, env: canary, maxFailures: 1}, {name: prod, env: prod}]";
    let mut s = Scenario::new(Fleet::of("canary prod").with_apps("db web"), stages);
    s.commit(Change::flawed("v2", Flaw::NeverReady).touching("canary-web prod-web").unheard());
    s.commit(Change::to("v3").touching("canary-db")).settle();
    assert_eq!((s.runs("prod-web").as_str(), s.status().phase), ("v1", Phase::Failed));
}

#[test]
fn min_healthy_does_not_count_pods_that_may_have_started_between_two_comparisons() {
    let timing = Timing { compare: 4_000..=4_000, pods: 2_000..=2_000, ..Timing::default() };
    let mut s = Scenario::unstarted(Fleet::of("a b"), "{minHealthy: 1m, stages: [{name: s}]}", timing);
    s.settle().act(Action::Mutate("a-web".into(), true)).release("v2").settle();
    let gap = s.applied_at("b", "v2") - s.applied_at("a", "v2");
    assert!(gap >= span("62s") && gap < span("80s"), "{gap}");
}
