//! Two things at once: a run and what the last one left, a release and a repair, echelon and a person.

use super::*;

#[test]
fn clusters_left_over_from_a_wide_stage_go_through_a_narrow_one_in_turn() {
    let spec = "stages: [{name: db, applications: {selector: {matchLabels: {app: db}}}},
        {name: web, applications: {selector: {matchLabels: {app: web}}}, maxUnavailable: 100%}]";
    let mut s = Scenario::new(Fleet::of("a b").with_apps("db web"), spec);
    s.release("v2").until_runs("b-web", "v2").release("v3").settle();
    assert!(s.applied_at("b-db", "v3") - s.applied_at("a-db", "v3") > span("10s"));
}

#[test]
fn a_repair_waits_for_a_slot_in_the_stage_under_way() {
    let spec = "{drift: Repair, stages: [{name: canary, maxClusters: 1}, {name: all, maxUnavailable: 100%}]}";
    let mut s = Scenario::new(Fleet::of("a b"), spec);
    s.release("v2").until_runs("a", "v2").act(Action::Drift("b-web".into())).run("5s");
    assert_eq!(s.syncs(), "a=v2");
}

#[test]
fn a_cluster_relabelled_during_one_run_is_no_canary_in_the_next() {
    let mut s = Scenario::new(Fleet::of("canary-1 canary-2"), "onNewRelease: Finish");
    s.release("v2").until_runs("canary-2", "v2").label("canary-2", "env=nothing").release("v3").settle();
    assert_eq!(s.versions(), "v3 v2");
}

#[test]
fn a_retry_during_a_rollback_does_not_take_the_canarys_old_status_for_the_release() {
    let timing = Timing { pass: 10..=10, compare: 1_000..=1_000, ..Timing::default() };
    let mut s = Scenario::unstarted(Fleet::of("canary prod-1"), "", timing);
    s.until_phase(Phase::Healthy).release("v2").settle().run("1m");
    s.request(Verb::Rollback, "").until(|s| s.syncs().ends_with("canary=v1")).request(Verb::Retry, "").settle();
    assert_eq!(s.applied(), "canary=v2 prod-1=v2 prod-1=v1 canary=v1 canary=v2 prod-1=v2");
}

#[test]
fn a_rollback_names_an_app_that_someone_elses_sync_keeps_on_the_release() {
    let fleet = Fleet::of("canary").with_workload(Shape::ArgoCanary);
    let mut s = Scenario::new(fleet, "onFailure: RollbackAll");
    s.commit(Change::flawed("v2", Flaw::PostSyncFails).unheard()).sync_by_hand("canary").run("1m");
    s.request(Verb::Retry, "").settle();
    s.assert_says(Phase::Failed, "the rollback failed on canary");
}

#[test]
fn a_rebuilt_roster_takes_no_release_of_an_unfinished_run_for_a_good_one() {
    let spec = "stages: [{name: canary, env: canary, bake: 1h}, {name: prod, env: prod}]";
    let mut s = Scenario::new(Fleet::of("canary prod-1"), spec);
    s.release("v2").until_waiting(WaitReason::Bake);
    s.commit(Change::flawed("v3", Flaw::PreSyncFails)).until_phase(Phase::Failed);
    s.act(Action::LoseRosters).run("1m").request(Verb::Rollback, "").settle();
    assert_eq!(s.listed(Concern::NoGoodTarget), ["canary"]);
}

#[test]
fn a_failure_that_the_run_tolerated_says_how_to_sync_it_again() {
    let mut s = Scenario::new(Fleet::of("a b"), "stages: [{name: all, maxFailures: 1}]");
    s.commit(Change::flawed("v2", Flaw::Degraded).only_in("b")).settle();
    s.assert_says(Phase::Healthy, "echelon retry web --run 2 syncs it again");
}

#[test]
fn a_canary_that_is_synced_at_a_revert_does_not_prove_the_release_that_it_never_had() {
    let spec =
        "{onNewRelease: Finish, stages: [{name: canary, env: canary, approval: Manual}, {name: prod, env: prod}]}";
    let mut s = Scenario::new(Fleet::of("canary prod-1"), spec);
    s.release("v2").until_waiting(WaitReason::Approval).request(Verb::Approve, "canary").until_runs("canary", "v2");
    s.commit(Change::flawed("v3", Flaw::Degraded)).request(Verb::Expedite, "").until(|s| s.run_number() == 3);
    s.run("1m").revert(Hearing::Webhook).run("1m").request(Verb::Approve, "canary").settle();
    assert_eq!(s.applied(), "canary=v2 canary=v3");
}

#[test]
fn a_sync_that_waits_behind_the_step_of_a_drained_cluster_names_the_drain() {
    let spec = "{requeue: {selector: {matchLabels: {drained: 'true'}}}, stages: [{name: all, workloads: {}}]}";
    let mut s = Scenario::new(Fleet::of("one").with_workload(Shape::ArgoCanary), spec);
    s.commit(Change::flawed("v2", Flaw::PostSyncFails)).until_runs("one", "v2").label("one", "drained=true").settle();
    assert_eq!(s.waiting_on(), Some(WaitReason::Drained));
}

#[test]
fn a_repair_counts_against_max_parallel() {
    let spec = "{drift: Repair, stages: [{name: a, env: a}, {name: b, env: b, applications: {maxParallel: 1}}]}";
    let mut s = Scenario::new(Fleet::of("a b").with_apps("db web"), spec);
    s.commit(Change::to("v2").touching("a-web b-web")).until_runs("a-web", "v2").run("12s");
    s.act(Action::Drift("b-db".into())).until(|s| s.syncs().contains("b-db"));
    let repaired = s.world.now();
    assert!(s.settle().applied_at("b-web", "v2") - repaired > span("5s"));
}

#[test]
fn a_rollback_approves_no_step_of_what_someone_has_synced_since() {
    let fleet = Fleet::of("one").with_workload(Shape::ArgoCanary);
    let mut s = Scenario::new(fleet, "{minHealthy: 1m, stages: [{name: all, workloads: {resume: Manual}}]}");
    s.release("v2").until_waiting(WaitReason::StepApproval).request(Verb::Rollback, "").until_runs("one", "v1");
    s.run("5s").release("v3").sync_by_hand("one").settle();
    assert!(!s.driven().contains("v3/"), "{}", s.driven());
}

#[test]
fn a_rebuilt_roster_remembers_that_a_clone_set_is_claimed() {
    let fleet = Fleet::of("one").with_workload(Shape::CloneSet);
    let mut s = Scenario::new(fleet, "stages: [{name: all, workloads: {resume: Manual, cloneSetBatches: [1, 100%]}}]");
    s.release("v2").until_waiting(WaitReason::StepApproval).act(Action::LoseRosters).run("1m");
    s.edit_spec("stages: [{name: all}]").settle();
    assert!(s.driven().ends_with("one=Release"), "{}", s.driven());
}

#[test]
fn an_app_that_reads_synced_only_because_its_cluster_lags_is_synced_after_all() {
    let fleet = Fleet::of("a").with_workload(Shape::KruisePartition);
    let mut s = Scenario::new(fleet, "stages: [{name: s, workloads: {stepHold: 1m}}]");
    s.act(Action::MemberLag("a".into(), span("15s"))).release("v2").until_runs("a", "v2");
    s.revert(Hearing::Webhook).request(Verb::Expedite, "").settle();
    assert_eq!((s.versions().as_str(), s.driven().as_str(), s.status().phase), ("v1", "a=Mend", Phase::Healthy));
}

#[test]
fn clusters_that_a_retry_only_watches_return_within_the_budget() {
    let mut s = Scenario::new(Fleet::of("a b"), "{minHealthy: 1m, stages: [{name: s, bake: 9h}]}");
    s.release("v2").until_waiting(WaitReason::Bake).request(Verb::Abort, "").run("1m");
    s.act(Action::Crash(span("1s"))).request(Verb::Retry, "").run("10s").request(Verb::Rollback, "").settle();
    assert!(s.applied_at("a", "v1") - s.applied_at("b", "v1") > span("1m"));
}

#[test]
fn a_join_that_a_pause_holds_keeps_no_rollback_waiting() {
    let mut s = Scenario::new(Fleet::of("a"), "stages: [{name: s, bake: 1h}]");
    s.commit(Change::flawed("v2", Flaw::SlowPreSync)).until_waiting(WaitReason::Bake);
    s.add_cluster("b").sync_by_hand("b").run("10s").request(Verb::Pause, "").run("2m");
    assert_eq!((s.syncs().as_str(), s.listed(Concern::Joining)), ("a=v2", vec!["b"]));
    assert_eq!(s.request(Verb::Rollback, "").settle().runs("a"), "v1");
}

#[test]
fn a_sync_that_another_replaced_unseen_fails_unless_the_app_is_synced_and_vouches_for_nothing() {
    for (later, words) in [(None, "no app has seen v2"), (Some("v4"), "synced elsewhere")] {
        let mut s = Scenario::new(Fleet::of("a"), "{onNewRelease: Finish, stages: [{name: s}]}");
        s.release("v2").until(|s| s.app("a").is_busy()).run("100ms").act(Action::Crash(span("1m")));
        s.run("20s").release("v3").sync_by_hand("a").run("20s");
        later.into_iter().for_each(|version| _ = s.release(version));
        s.until(|s| s.status().run.as_ref().is_some_and(|run| run.outcome.is_some()));
        let run = s.status().run.as_ref().unwrap();
        assert!(run.message.contains(words), "{}", run.message);
    }
}

#[test]
fn a_repair_that_outlasts_a_run_makes_its_cluster_no_canary_for_the_next() {
    let stages = "[{name: first, maxClusters: 1, bake: 1m}, {name: rest, maxUnavailable: 100%}]";
    let mut s = Scenario::new(Fleet::of("a b c"), &format!("{{drift: Repair, stages: {stages}}}"));
    s.commit(Change::flawed("v2", Flaw::SlowPreSync)).settle();
    s.commit(Change::to("v3").touching("b-web")).until_waiting(WaitReason::Bake).run("30s");
    s.act(Action::Drift("a-web".into())).until_phase(Phase::Healthy);
    assert!(s.app("a").is_busy());
    s.settle().commit(Change::to("v4").touching("b-web c-web")).settle();
    assert!(s.applied_at("c", "v4") - s.applied_at("b", "v4") > span("1m"), "b is no canary for c");
}

#[test]
fn a_claim_that_a_rebuilt_roster_missed_is_found_again() {
    let fleet = Fleet::of("one").with_workload(Shape::CloneSet);
    let spec = "stages: [{name: all, workloads: {resume: Manual, cloneSetBatches: [1, 100%]}}]";
    let mut s = Scenario::new(fleet, spec);
    s.release("v2").until_waiting(WaitReason::StepApproval).run("1m");
    s.edit_app("one", |app| app.health = Health::Healthy).run("100ms").act(Action::LoseRosters).run("1m");
    s.until_waiting(WaitReason::StepApproval).edit_spec("stages: [{name: all}]").settle();
    assert!(s.driven().ends_with("one=Release"), "{}", s.driven());
}

#[test]
fn a_sync_that_a_brief_skip_has_outlasted_still_counts() {
    let mut s = standard("onNewRelease: Finish");
    s.commit(Change::flawed("v2", Flaw::SlowPreSync)).run("10s").label("canary", "echelon.dev/skip=true").run("5s");
    s.label("canary", "echelon.dev/skip-").release("v3").settle();
    assert!(!s.events().contains(&TransitionKind::ClusterFailed), "{}", s.status().message);
}

#[test]
fn a_sync_by_hand_that_applied_and_failed_has_proved_nothing() {
    let mut s = Scenario::new(Fleet::of("canary"), "stages: [{name: all, bake: 9h}]");
    s.request(Verb::Pause, "").commit(Change::flawed("v2", Flaw::PostSyncFails)).sync_by_hand("canary").run("5m");
    s.commit(Change::unrelated())
        .resume()
        .request(Verb::Retry, "")
        .settle()
        .assert_says(Phase::Failed, "failed to sync");
}
