//! A branch that goes back and forth while syncs are under way.

use super::*;

const ONE_THEN_ALL: &str = "{name: first, maxClusters: 1, workloads: {cloneSetBatches: [1, 100%]}},
    {name: rest, maxUnavailable: 100%}";

/// Takes v2 back, and starts a run on a commit that leaves cluster a alone.
fn change_course(s: &mut Scenario) {
    s.revert(Hearing::Webhook).commit(Change::to("v3").touching("b-web c-web")).request(Verb::Expedite, "").settle();
    assert_eq!(s.versions(), "v1 v3 v3");
    assert!(s.applied_at("c", "v3") - s.applied_at("b", "v3") > span("10s"), "b is no canary for c");
}

#[test]
fn a_cluster_whose_sync_was_never_sent_is_no_canary_for_what_does_not_change_it() {
    let mut s = Scenario::new(Fleet::of("a b c"), &format!("stages: [{ONE_THEN_ALL}]"));
    s.release("v2").until(|s| s.refreshed() == "a").act(Action::Mishap(3, Mishap::Crash(span("10s"))));
    s.until(|s| s.world.controller.is_none());
    assert_eq!((s.waiting_on(), s.syncs().as_str()), (Some(WaitReason::Sync), ""));
    change_course(&mut s);
}

#[test]
fn a_clone_set_that_was_only_claimed_is_no_canary_for_what_does_not_change_it() {
    let fleet = Fleet::of("a b c").with_workload(Shape::CloneSet);
    let mut s = Scenario::new(fleet, &format!("stages: [{ONE_THEN_ALL}]"));
    s.release("v2").until(|s| s.driven() == "a=Claim").act(Action::Crash(span("10s")));
    change_course(&mut s);
    assert!(s.driven().starts_with("a=Claim a=Release"), "{}", s.driven());
}

#[test]
fn an_app_that_only_a_later_commit_changes_gets_no_sync_to_what_it_runs() {
    let spec = "{onNewRelease: Finish, stages: [{name: canary, env: canary, bake: 1m}, {name: prod, env: prod}]}";
    let mut s = Scenario::new(Fleet::of("canary prod-1"), spec);
    s.commit(Change::to("v2").touching("canary-web")).until_waiting(WaitReason::Bake);
    s.commit(Change::to("v3").touching("prod-1-web")).settle();
    assert_eq!(s.syncs(), "canary=v2 prod-1=v3");
}

#[test]
fn synced_from_before_a_rollback_does_not_spare_an_app_the_retry() {
    let spec =
        "{onNewRelease: Finish, stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]}";
    let timing = Timing { pass: 10..=10, member_watch: 1_000..=1_000, ..Timing::default() };
    let mut s = Scenario::unstarted(Fleet::of("canary prod-1"), spec, timing);
    s.until_phase(Phase::Healthy).release("v2").until_waiting(WaitReason::Approval).request(Verb::Approve, "prod");
    s.settle().request(Verb::Rollback, "").until_runs("prod-1", "v1").request(Verb::Retry, "");
    s.until_waiting(WaitReason::Approval).run("1m").commit(Change::to("v3").touching("prod-1-web")).run("1m");
    s.request(Verb::Approve, "prod").settle();
    assert_eq!(s.applied(), "canary=v2 prod-1=v2 prod-1=v1 canary=v1 canary=v2 prod-1=v2");
}

#[test]
fn having_been_synced_at_the_pin_counts_for_nothing_once_an_earlier_sync_has_landed() {
    let mut s = stepped(Shape::KruisePartition, "a", "onNewRelease: Finish", "workloads: {}");
    s.commit(Change::flawed("v2", Flaw::SlowPreSync)).until(|s| s.app("a").is_busy());
    s.revert(Hearing::Webhook).request(Verb::Expedite, "").until(|s| s.run_number() == 3).run("5s");
    s.revert(Hearing::Webhook).request(Verb::Pause, "").run("2m").resume().run("1m");
    assert_eq!((s.applied().as_str(), s.driven().as_str()), ("a=v2 a=v1", "a=Mend"));
}

#[test]
fn a_partial_sync_does_not_hide_the_whole_one_before_it_from_a_rollback() {
    let mut s = stepped(Shape::KruisePartition, "a", "minHealthy: 1m", "workloads: {}");
    s.release("v2").settle().request(Verb::Rollback, "").until(|s| s.pods("a") == "v1:4").run("5s");
    let before = s.driven();
    s.sync_by_hand("a").run("20s").assert_says(Phase::RollingBack, "was synced by someone else since");
    s.act(Action::SyncByHand { app: "a-web".into(), partial: true }).settle();
    assert_eq!((s.driven(), s.pods("a").as_str()), (before, "v1:3 v2:1"));
}

#[test]
fn a_commit_that_does_not_render_is_not_taken_for_a_silent_cluster() {
    let mut s = Scenario::new(Fleet::of("canary"), "{onFailure: RollbackAll, onNewRelease: Finish}");
    s.act(Action::SetReach("canary".into(), Reach::Silent)).release("v2").until(|s| s.app("canary").is_busy());
    s.commit(Change::flawed("v3", Flaw::DoesNotRender)).until_phase(Phase::RollingBack);
    s.act(Action::SetReach("canary".into(), Reach::Up)).settle();
    assert_eq!(s.syncs(), "canary=v2 canary=v1");
}

#[test]
fn a_retry_after_an_undo_takes_the_steps_again() {
    let mut s = stepped(Shape::ArgoCanary, "a", "", "workloads: {resume: Manual}");
    s.release("v2").until_waiting(WaitReason::StepApproval).request(Verb::Undo, "a").settle();
    assert_eq!(s.pods("a"), "v1:4");
    s.request(Verb::Retry, "").settle();
    assert_eq!((s.waiting_on(), s.pods("a").as_str()), (Some(WaitReason::StepApproval), "v1:3 v2:1"));
}

#[test]
fn a_release_that_was_reverted_before_any_cluster_had_it_reaches_no_cluster_that_joins() {
    let mut s = Scenario::new(Fleet::of("a"), "stages: [{name: s, approval: Manual}]");
    s.commit(Change::flawed("v2", Flaw::Degraded)).until_waiting(WaitReason::Approval);
    s.revert(Hearing::Webhook).settle().add_cluster("b").settle();
    assert_eq!((s.applied().as_str(), s.status().phase), ("b=v1", Phase::Healthy));
}

#[test]
fn a_lost_roster_takes_a_restored_commit_past_no_canary() {
    let spec = "stages: [{name: canary, env: canary, approval: Manual}, {name: prod, env: prod}]";
    let mut s = Scenario::new(Fleet::of("canary-1 canary-2 prod-1 prod-2"), spec);
    s.commit(Change::to("v2").touching("canary-2-web prod-2-web")).until_waiting(WaitReason::Approval);
    s.revert(Hearing::Webhook).settle().revert(Hearing::Webhook).until_waiting(WaitReason::Refresh);
    s.act(Action::LoseRosters).run("1m");
    assert_eq!((s.syncs().as_str(), s.waiting_on()), ("", Some(WaitReason::Approval)));
}
