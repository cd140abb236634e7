//! Rollbacks during which something else goes wrong.

use super::*;

#[test]
fn a_roster_that_is_lost_in_a_rollback_leaves_no_cluster_on_the_release_unnamed() {
    let mut s = Scenario::new(Fleet::of("a b c"), "stages: [{name: s, bake: 1h}]");
    s.release("v2").until_waiting(WaitReason::Bake).request(Verb::Rollback, "").until_runs("c", "v1");
    s.run("15s").act(Action::LoseRosters).settle();
    let left: Vec<_> = ["a", "b", "c"].into_iter().filter(|cluster| s.runs(cluster) == "v2").collect();
    assert!(!left.is_empty());
    assert_eq!(s.listed(Concern::NoGoodTarget), left);
    s.assert_says(Phase::Failed, "with no good target");
}

#[test]
fn a_sync_of_the_release_that_outlives_the_roster_is_ended_and_its_app_listed() {
    let mut s = Scenario::new(Fleet::of("a"), "stages: [{name: s}]");
    s.commit(Change::flawed("v2", Flaw::SlowPreSync)).until(|s| s.app("a").is_busy()).run("5s");
    s.act(Action::SetReach("a".into(), Reach::Silent)).request(Verb::Rollback, "").until_phase(Phase::RollingBack);
    s.act(Action::LoseRosters).run("10s").act(Action::SetReach("a".into(), Reach::Up)).settle();
    assert_eq!((s.versions().as_str(), s.listed(Concern::NoGoodTarget)), ("v1", vec!["a"]));
}

#[test]
fn an_app_that_loses_its_second_source_under_the_sync_back_is_not_called_returned() {
    let mut s = Scenario::new(Fleet::of("a").with_layout(Layout::Chart), "stages: [{name: s, bake: 1h}]");
    s.commit(Change::to("v2").on("chart")).until_waiting(WaitReason::Bake);
    s.request(Verb::Rollback, "").until(|s| s.syncs().ends_with("a=v1,v1"));
    s.act(Action::EditTemplate(Change::to("v1"), Some(Layout::Branch("main".into())))).settle();
    assert_eq!(s.listed(Concern::NoGoodTarget), ["a"]);
    s.edit_spec("stages: [{name: s, approval: Manual}]").request(Verb::Retry, "").until_waiting(WaitReason::Approval);
    s.request(Verb::Rollback, "").settle();
    assert_eq!(s.listed(Concern::NoGoodTarget), ["a"], "the next rollback names it too");
}

#[test]
fn a_cluster_whose_old_sync_outlasts_the_deadline_waits_for_a_slot() {
    let mut s = Scenario::new(Fleet::of("a b"), "{progressDeadline: 5m, minHealthy: 2m, stages: [{name: s}]}");
    s.commit(Change::flawed("v2", Flaw::SlowPreSync)).until(|s| s.app("b").is_busy()).run("30s");
    s.act(Action::DenySyncs(7)).run("1s").request(Verb::Rollback, "").until(|s| s.syncs().contains("=v1")).run("1m");
    assert_eq!(s.syncs(), "a=v2 b=v2 a=v1");
    s.settle().assert_says(Phase::RolledBack, "rolled back 2 apps");
}

#[test]
fn a_later_commit_does_not_make_an_unfinished_release_good_when_the_roster_is_lost() {
    let mut s = Scenario::new(Fleet::of("a"), "stages: [{name: s, bake: 1h}]");
    s.release("v2").until_waiting(WaitReason::Bake).commit(Change::unrelated()).run("1m");
    s.request(Verb::Abort, "").run("1s").act(Action::LoseRosters).run("1m").request(Verb::Rollback, "").settle();
    assert_eq!(s.listed(Concern::NoGoodTarget), ["a"]);
}

#[test]
fn no_step_follows_a_sync_back_that_may_have_had_the_wrong_values() {
    let fleet = Fleet::of("a").with_layout(Layout::Chart).with_workload(Shape::CloneSet);
    let mut s = Scenario::new(fleet, "stages: [{name: s, workloads: {resume: Manual, cloneSetBatches: [1, 100%]}}]");
    s.commit(Change::to("v2").on("chart")).until_waiting(WaitReason::StepApproval);
    s.request(Verb::Rollback, "").until(|s| s.syncs().ends_with("a=v1,v1"));
    s.act(Action::EditTemplate(Change::to("v1"), Some(Layout::Branch("main".into())))).run("10m");
    assert_eq!((s.driven().as_str(), s.listed(Concern::NoGoodTarget)), ("a=Claim a=v2/0", vec!["a"]));
}

#[test]
fn an_app_with_no_good_target_is_named_while_an_earlier_runs_sync_still_runs() {
    let mut s = Scenario::new(Fleet::of("a"), "stages: [{name: s, bake: 1h}]");
    s.release("v2").until_waiting(WaitReason::Bake).commit(Change::flawed("v3", Flaw::SlowPreSync));
    s.until(|s| s.app("a").is_busy()).run("5s").act(Action::LoseRosters).until(|s| s.run_number() == 4);
    s.request(Verb::Rollback, "").run("5s");
    assert_eq!(s.listed(Concern::NoGoodTarget), ["a"]);
}

#[test]
fn a_rollback_in_a_pause_names_its_own_wait_and_not_the_retry_behind_it() {
    let spec = "{requeue: {selector: {matchLabels: {drained: 'true'}}}, stages: [{name: s, bake: 1h}]}";
    let mut s = Scenario::new(Fleet::of("a"), spec);
    s.release("v2").until_waiting(WaitReason::Bake).label("a", "drained=true").request(Verb::Pause, "").run("1s");
    s.request(Verb::Rollback, "").run("1s").request(Verb::Retry, "").run("1m");
    assert_eq!((s.status().phase, s.waiting_on()), (Phase::RollingBack, Some(WaitReason::Drained)));
}

#[test]
fn a_partial_sync_is_rolled_back_even_after_a_restart_unless_a_run_has_succeeded_since() {
    let partial = |app: &str| Action::SyncByHand { app: app.into(), partial: true };
    let spec = "stages: [{name: canary, env: canary, bake: 1h}, {name: prod, env: prod}]";
    let mut s = Scenario::new(Fleet::of("canary prod-1 prod-2"), spec);
    s.act(partial("prod-1-web")).run("1m").commit(Change::to("v2").touching("canary-web")).run("2h");
    s.release("v3").until_waiting(WaitReason::Bake).act(partial("prod-2-web")).run("1m");
    s.act(Action::Crash(span("10s"))).run("1m").request(Verb::Rollback, "").settle();
    assert_eq!(s.syncs(), "canary=v2 canary=v3 prod-2=v2 canary=v2");
}
