//! What one run, or one plan, leaves behind for the next.

use super::*;

const STEPPED: &str = "stages: [{name: all, workloads: {resume: Manual}}]";

#[test]
fn no_member_is_observed_once_the_last_flight_has_ended() {
    let fleet = Fleet::of("one").with_workload(Shape::ArgoCanary);
    let mut s = Scenario::new(fleet, &STEPPED.replace("Manual", "Auto"));
    s.release("v2").settle();
    assert_eq!(s.runs("one"), "v2");
    assert!(s.status().workloads.is_empty());
    assert!(s.world.controller.as_ref().unwrap().reconcilers[0].visits.observed.is_empty());
}

#[test]
fn a_wait_for_a_person_names_no_deadline() {
    let fleet = Fleet::of("one").with_workload(Shape::ArgoCanary);
    let mut s = Scenario::new(fleet, STEPPED);
    s.release("v2").settle();
    let wait = s.status().waiting_on.as_ref().unwrap();
    assert_eq!((wait.reason, wait.until), (WaitReason::StepApproval, None));
}

#[test]
fn an_earlier_runs_sync_counts_against_max_parallel() {
    let spec = "stages: [{name: all, applications: {maxParallel: 1}}]";
    let mut s = Scenario::new(Fleet::of("one").with_apps("db web"), spec);
    s.commit(Change::flawed("v2", Flaw::SlowPreSync)).until(|s| s.app("one-web").is_busy());
    s.commit(Change::to("v3").touching("one-db")).until(|s| s.run_number() == 3).settle();
    assert!(s.applied_at("one-db", "v3") > s.applied_at("one-web", "v2"));
}

#[test]
fn a_run_does_not_finish_on_values_that_it_can_no_longer_pin() {
    let spec =
        "{onNewRelease: Finish, stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]}";
    let mut s = Scenario::new(Fleet::standard().with_layout(Layout::Chart), spec);
    s.release("v2").until_waiting(WaitReason::Approval);
    let single = Some(Layout::Branch("main".into()));
    s.commit(Change::flawed("v3", Flaw::Degraded)).act(Action::EditTemplate(Change::to("v1"), single));
    s.run("1s").act(Action::Request(0, Verb::Approve, "2/prod".into())).settle();
    assert_eq!(s.versions(), "v3 v1 v1 v1");
}

#[test]
fn a_crash_before_any_one_write_repeats_no_sync() {
    for nth in 1..=12 {
        let mut s = Scenario::new(Fleet::of("canary prod-1"), "");
        s.act(Action::Mishap(nth, Mishap::Crash(span("5s"))));
        s.release("v2").settle();
        assert_eq!(s.syncs(), "canary=v2 prod-1=v2", "write {nth}");
    }
}

#[test]
fn a_commit_that_only_some_apps_have_heard_of_is_not_recorded_as_a_success() {
    let mut s = Scenario::unstarted(Fleet::standard(), "", Timing::default());
    s.commit(Change::to("v2").touching("prod-3-web").unheard());
    s.refresh("canary").settle();
    assert_eq!(s.versions(), "v1 v1 v1 v2");
}

#[test]
fn a_fix_reaches_apps_that_failed_while_they_caught_up() {
    let mut s = Scenario::new(Fleet::of("canary"), "");
    s.commit(Change::flawed("v2", Flaw::DegradesLater)).settle();
    s.act(Action::LoseRosters).settle().release("v3").settle();
    assert_eq!(s.runs("canary"), "v3");
}

#[test]
fn a_rollback_that_misses_its_deadline_in_the_queue_is_reported() {
    let mut s = Scenario::new(Fleet::of("canary"), "onFailure: RollbackAll");
    s.commit(Change::flawed("v2", Flaw::NeverReady)).until_runs("canary", "v2");
    s.commit(Change::flawed("v3", Flaw::DoesNotRender)).settle();
    assert_ne!(s.status().phase, Phase::RollingBack);
}

#[test]
fn an_earlier_runs_wait_for_a_person_is_named_and_stops_the_clock() {
    let mut s = Scenario::new(Fleet::of("canary"), "sync: {prune: true}");
    s.commit(Change::flawed("v2", Flaw::PruneConfirm)).until_waiting(WaitReason::PruneConfirmation);
    s.act(Action::EditTemplate(Change::to("v3"), None)).run("1h");
    assert_eq!((s.run_number(), s.waiting_on()), (3, Some(WaitReason::PruneConfirmation)));
}

#[test]
fn a_sync_keeps_its_slot_through_several_superseded_runs() {
    let mut s = Scenario::new(Fleet::of("a b"), "stages: [{name: all}]");
    s.commit(Change::flawed("v2", Flaw::SlowPreSync).touching("b-web")).until(|s| s.app("b").is_busy());
    s.request(Verb::Expedite, "").until(|s| s.run_number() == 3).run("2s");
    s.act(Action::EditTemplate(Change::to("v3"), None)).until(|s| s.syncs().contains("a="));
    assert!(s.applied().starts_with("b=v2"), "{}", s.applied());
}

#[test]
fn rollback_failed_leaves_a_cluster_that_only_queued_behind_a_superseded_sync() {
    let mut s = Scenario::new(
        Fleet::of("a b"),
        "{onFailure: RollbackFailed, sync: {prune: true}, stages: [{name: s, maxUnavailable: 2}]}",
    );
    s.commit(Change::flawed("v2", Flaw::PruneConfirm).only_in("b")).run("1m");
    s.commit(Change::flawed("v3", Flaw::PreSyncFails)).settle();
    assert_eq!(s.syncs(), "a=v2 b=v2 a=v3 a=v1");
}
