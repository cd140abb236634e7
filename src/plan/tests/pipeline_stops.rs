//! `onNewRelease: Pipeline`: failures, brakes and lost state while several runs are under way.

use super::pipeline::{piped, two_stages, two_under_way};
use super::*;
use crate::api::status::Outcome;

#[test]
fn a_release_that_fails_at_the_canary_returns_to_the_older_run_which_goes_on() {
    let mut s = piped("canary prod-1 prod-2", "onFailure: RollbackAll", "");
    s.release("v2").until_runs("prod-1", "v2").commit(Change::flawed("v3", Flaw::Degraded));
    s.until_phase(Phase::RolledBack).assert_says(Phase::RolledBack, "also under way: run 2 in stage prod");
    assert_eq!((s.settle().versions().as_str(), s.outcome_of(2)), ("v2 v2 v2", Some(Outcome::Succeeded)));
    assert_eq!(s.applied().matches("prod").count(), 2);
    s.release("v4").request(Verb::Retry, "").settle().assert_says(Phase::Healthy, "run 4 succeeded");
}

#[test]
fn a_failure_in_production_stops_every_newer_run_and_takes_it_back_too() {
    for (policy, versions) in [
        ("Halt", "v3 v2 v2"),
        ("RollbackFailed", "v3 v2 v1"),
        ("RollbackStage", "v3 v1 v1"),
        ("RollbackAll", "v1 v1 v1"),
    ] {
        let mut s = two_under_way(&format!("onFailure: {policy}"));
        s.run("2m").scale("prod-2", "11m").settle();
        assert_eq!((s.versions().as_str(), s.under_way()), (versions, vec![]), "{policy}");
        assert_eq!([2, 3].map(|run| s.outcome_of(run)), [Some(Outcome::Failed); 2]);
        assert_eq!(s.status().run.as_ref().and_then(|run| run.stopped_by), Some(2));
        assert!(s.status().message.contains("fault of run 2: in stage prod, app prod-2-web"), "{}", s.status().message);
        assert_eq!(s.stages()[1], StageState::Failed);
    }
}

#[test]
fn after_such_a_failure_only_a_commit_that_changes_the_failed_app_starts_a_run() {
    let mut s = piped("canary prod-1 prod-2", "", "");
    s.commit(Change::flawed("v2", Flaw::Degraded).only_in("prod-2")).until_runs("prod-1", "v2");
    s.commit(Change::to("v3").touching("canary-web")).until_phase(Phase::Failed);
    assert_eq!(s.commit(Change::to("v4").touching("canary-web")).settle().run_number(), 3);
    s.release("v5").settle().assert_says(Phase::Healthy, "run 4 succeeded");
    assert!(s.applied().ends_with("canary=v5 prod-2=v5 prod-1=v5"), "{}", s.applied());
}

#[test]
fn an_older_runs_failure_is_stored_before_its_fix_starts_a_run() {
    let mut s = piped("canary prod-1 prod-2", "", "");
    s.release("v2").until_runs("prod-2", "v2").commit(Change::flawed("v3", Flaw::Degraded).touching("canary-web"));
    s.until_phase(Phase::Failed).commit(Change::to("v4").touching("prod-2-web")).run("1m");
    assert_eq!((s.run_number(), s.outcome_of(2)), (3, None));
    s.scale("prod-2", "11m").until(|s| s.outcome_of(2).is_some());
    assert_eq!((s.run_number(), s.outcome_of(2)), (3, Some(Outcome::Failed)));
    assert_eq!(s.run("1m").run_number(), 4);
}

#[test]
fn a_cluster_that_had_returned_to_a_run_goes_further_back_when_that_fails() {
    let mut s = piped("canary prod-1", "onFailure: RollbackAll", "");
    s.release("v2").until_runs("prod-1", "v2").commit(Change::flawed("v3", Flaw::Degraded));
    assert_eq!(s.until_phase(Phase::RolledBack).versions(), "v2 v2");
    assert_eq!(s.scale("prod-1", "11m").settle().versions(), "v1 v1");
    s.assert_says(Phase::RolledBack, "run 3 failed");
}

#[test]
fn a_cluster_that_turns_unwell_after_a_newer_sync_does_not_hold_the_older_run() {
    let mut s = two_under_way("");
    s.run("45s").scale("canary", "11m").settle();
    assert_eq!([2, 3].map(|run| s.outcome_of(run)), [Some(Outcome::Succeeded), Some(Outcome::Failed)]);
}

#[test]
fn a_newer_sync_does_not_hide_that_the_canary_was_unwell_on_the_older_release() {
    let mut s = piped("canary prod-1", "", "approval: Manual");
    s.release("v2").until_waiting(WaitReason::Approval).scale("canary", "4m").run("5s").release("v3").run("1m");
    assert_eq!(s.versions(), "v2 v1");
    assert_eq!(s.until_runs("canary", "v3").outcome_of(2), Some(Outcome::Superseded));
}

#[test]
fn a_run_that_left_the_canary_unchanged_watches_it_once_the_run_that_changed_it_is_superseded() {
    let mut s = two_under_way("");
    s.run("2m").commit(Change::to("v4").touching("prod-1-web")).run("30s");
    assert_eq!((s.under_way(), s.stages()[0]), (vec![2, 4], StageState::Unchanged));
    s.scale("canary", "11m").settle();
    assert_eq!((s.versions().as_str(), s.outcome_of(4)), ("v3 v2 v2", Some(Outcome::Failed)));
}

#[test]
fn a_brake_acts_on_every_run_or_only_from_the_one_that_it_names() {
    use Outcome::{Failed, Succeeded};
    for (verb, value, versions, older) in [
        (Verb::Abort, "3", "v3 v2 v2", Failed),
        (Verb::Abort, "2/only", "v3 v2 v2", Failed),
        (Verb::Abort, "3/only", "v3 v2 v2", Succeeded),
        (Verb::Rollback, "3", "v1 v1 v1", Failed),
        (Verb::Rollback, "2", "v1 v1 v1", Failed),
        (Verb::Rollback, "2/only", "v1 v1 v1", Failed),
        (Verb::Rollback, "3/only", "v2 v2 v2", Succeeded),
    ] {
        let mut s = two_under_way("");
        s.ask(verb, value).release("v4").settle();
        assert!(s.answer().accepted, "{:?}", s.answer());
        let found = (s.versions(), s.outcome_of(2), s.outcome_of(3), s.run_number());
        assert_eq!(found, (versions.to_owned(), Some(older), Some(Failed), 3), "{verb:?} {value}");
    }
}

#[test]
fn a_pause_holds_every_run_or_only_the_one_that_it_names() {
    for (value, stage, older) in [("3", StageState::Progressing, None), ("2/only", StageState::Passed, None)]
        .into_iter()
        .chain([("3/only", StageState::Progressing, Some(Outcome::Succeeded))])
    {
        let mut s = two_under_way("");
        s.ask(Verb::Pause, value).settle();
        assert_eq!((s.status().phase, s.stages()[0], s.outcome_of(2)), (Phase::Paused, stage, older), "{value}");
        assert_eq!(s.resume().settle().versions(), "v3 v3 v3");
    }
}

#[test]
fn promote_ends_the_bake_of_the_run_that_it_names() {
    let mut s = two_under_way("");
    s.run("1m").ask(Verb::Promote, "3/prod").assert_refused("not under way");
    assert_eq!(s.ask(Verb::Promote, "2/prod").run("30s").outcome_of(2), Some(Outcome::Succeeded));
}

#[test]
fn an_expedited_run_supersedes_those_under_way() {
    let mut s = two_under_way("");
    s.release("v4").request(Verb::Expedite, "").run("3m").assert_says(Phase::Healthy, "run 4 succeeded");
    assert_eq!([2, 3].map(|run| s.outcome_of(run)), [Some(Outcome::Superseded); 2]);
    assert_eq!(s.versions(), "v4 v4 v4");
}

#[test]
fn a_rollback_after_both_have_succeeded_returns_to_the_older() {
    let mut s = two_under_way("");
    assert_eq!(s.settle().request(Verb::Rollback, "").settle().versions(), "v2 v2 v2");
}

#[test]
fn an_undone_cluster_fails_the_run_whose_release_it_had() {
    let mut s = two_under_way("");
    s.run("1m").request(Verb::Undo, "prod-1").settle();
    assert_eq!((s.versions().as_str(), s.outcome_of(2)), ("v3 v1 v2", Some(Outcome::Failed)));
}

#[test]
fn when_the_stored_state_is_lost_the_newest_release_bakes_again() {
    let moves: [Move; 2] = [|s| s.act(Action::LoseRosters), |s| s.back_up().run("11m").restore()];
    for lose in moves {
        let mut s = two_under_way("");
        lose(&mut s).settle().assert_says(Phase::Healthy, "succeeded");
        assert!(s.run_number() > 3);
        assert_eq!((s.versions().as_str(), s.stages()[0]), ("v3 v3 v3", StageState::Passed));
    }
}

#[test]
fn deleting_the_rollout_removes_the_marks_of_every_run() {
    let steps = "workloads: {resume: Manual, batches: [1, 100%]}";
    let stages = format!("[{{name: a, maxClusters: 1}}, {{name: b, maxUnavailable: 2, {steps}}}]");
    let fleet = Fleet::of("a b").with_workload(Shape::CloneSet);
    let mut s = Scenario::new(fleet, &format!("{{onNewRelease: Pipeline, stages: {stages}}}"));
    s.release("v2").until_waiting(WaitReason::StepApproval).release("v3").until_runs("a", "v3");
    assert!(s.is_marked("b"));
    assert_eq!(s.status().workloads.first().and_then(|workload| workload.run), Some(2));
    assert!(!s.act(Action::DeleteRollout(0)).settle().is_marked("b"));
}

#[test]
fn the_timed_pauses_of_an_earlier_run_that_is_aborted_are_held() {
    let stages = "[{name: c, env: canary}, {name: p, env: prod, workloads: {}}]";
    let fleet = Fleet::of("canary prod-1").with_workload(Shape::ArgoCanary.pausing("5m"));
    let mut s = Scenario::new(fleet, &format!("{{onNewRelease: Pipeline, progressDeadline: 1h, stages: {stages}}}"));
    s.release("v2").until_runs("prod-1", "v2").release("v3").run("1m").ask(Verb::Abort, "3").run("1h");
    assert_eq!(s.pods("prod-1"), "v1:3 v2:1");
}

#[test]
fn a_run_that_is_paused_alone_is_not_carried_past_the_pause_by_a_newer_one() {
    let mut s = two_under_way("");
    s.run("2m").ask(Verb::Pause, "3/only").release("v4").settle();
    assert_eq!(s.runs("prod-1"), "v2");
    let mut s = two_under_way("");
    s.run("2m").release("v4").until_runs("canary", "v4").ask(Verb::Pause, "3/only").settle();
    assert_eq!((s.versions().as_str(), s.under_way()), ("v4 v2 v2", vec![3, 4]));
    s.release("v5").request(Verb::Expedite, "").settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v4 v2 v2", Phase::Paused));
}

#[test]
fn a_second_failure_also_returns_the_clusters_that_it_leaves_in_flight() {
    let mut s = piped(
        "canary prod-1 prod-2",
        "onFailure: RollbackFailed, maxDegraded: 5s",
        "approval: Manual, maxUnavailable: 2",
    );
    s.commit(Change::flawed("v2", Flaw::PreSyncFails).only_in("prod-1")).until_waiting(WaitReason::Approval);
    s.commit(Change::flawed("v3", Flaw::Degraded)).until_phase(Phase::RolledBack);
    s.act(Action::MemberLag("prod-2".into(), span("25s")));
    assert_eq!(s.scale("prod-2", "5m").ask(Verb::Approve, "2/prod").settle().versions(), "v1 v1 v1");
}

#[test]
fn a_cluster_does_not_join_on_a_release_that_an_older_run_has_in_doubt() {
    let stages = "[{name: c, env: canary, maxUnavailable: 2}, {name: p, env: prod, approval: Manual}]";
    let mut s = Scenario::new(Fleet::of("canary prod-1"), &format!("{{onNewRelease: Pipeline, stages: {stages}}}"));
    s.release("v2").until_waiting(WaitReason::Approval).commit(Change::to("v3").touching("prod-1-web")).run("1m");
    s.scale("canary", "8m").run("3m").add_cluster("canary-2").run("3m");
    assert_eq!(s.runs("canary-2"), "v1");
}

#[test]
fn the_rollback_that_status_suggests_after_a_failure_at_the_canary_spares_the_older_run() {
    let mut s = piped("canary prod-1", "", "approval: Manual");
    s.release("v2").until_waiting(WaitReason::Approval).commit(Change::flawed("v3", Flaw::Degraded));
    s.until_phase(Phase::Failed).assert_says(Phase::Failed, "echelon rollback web --run 3 --only takes it back");
    let answer = &s.ask(Verb::Rollback, "3/only").answer().message;
    assert_eq!(answer, "returning 1 app from run 3 to the newest release that has passed on each");
    assert_eq!((s.settle().versions().as_str(), s.under_way()), ("v2 v1", vec![2]));
}

#[test]
fn a_newer_run_that_has_no_canary_holds_no_older_run() {
    let mut s = piped("canary prod-1 prod-2", "", "minHealthy: 2m");
    s.release("v2").until_runs("prod-1", "v2").label("canary", "echelon.dev/skip=true").release("v3");
    s.until(|s| s.run_number() == 3).run("1m");
    assert!(s.status().message.contains("nothing would test the release"), "{}", s.status().message);
    s.settle();
    assert_eq!((s.outcome_of(2), s.versions().as_str()), (Some(Outcome::Succeeded), "v2 v2 v2"));
    assert_eq!(s.waiting_on(), Some(WaitReason::Configuration));
}

#[test]
fn a_retry_that_must_wait_for_an_older_run_says_so() {
    let mut s = two_under_way("");
    s.ask(Verb::Abort, "3/only").edit_spec(&two_stages("Finish", "", "")).run("5s").ask(Verb::Retry, "3").run("1m");
    assert_eq!(s.status().latest_message.as_deref(), Some("the next run starts once run 2 has ended"));
    assert_eq!(s.settle().versions(), "v3 v3 v3");
}

#[test]
fn a_slow_run_that_fails_stays_in_the_history_behind_the_newer_ones() {
    let mut s = piped("canary prod", "historyLimit: 2", "approval: Manual");
    for version in ["v2", "v3", "v4", "v5", "v6"] {
        s.release(version).settle();
    }
    s.ask(Verb::Abort, "2").settle();
    assert_eq!(s.outcome_of(2), Some(Outcome::Failed));
}

#[test]
fn the_pause_of_a_run_that_is_aborted_is_named_at_once_for_the_next() {
    let mut s = two_under_way("");
    s.ask(Verb::Pause, "2/only").ask(Verb::Abort, "2/only");
    s.assert_says(Phase::Failed, "it is also paused");
}

#[test]
fn an_older_run_does_not_make_good_what_a_newer_one_has_brought_to_a_new_cluster() {
    let mut s = piped("canary prod-1", "onFailure: RollbackAll", "");
    s.release("v2").until_runs("prod-1", "v2").add_cluster("canary-9");
    s.act(Action::EditTemplate(Change::flawed("v3", Flaw::Degraded).only_in("prod-1"), None)).settle();
    assert_eq!([2, 3].map(|run| s.outcome_of(run)), [Some(Outcome::Succeeded), Some(Outcome::Failed)]);
    assert_eq!(s.listed(Concern::NoGoodTarget), ["canary-9"]);
}

#[test]
fn a_rollback_that_could_not_begin_does_not_keep_a_slot_from_an_older_run_for_ever() {
    let mut s = super::pipeline::ramp("{name: a, maxClusters: 1, minHealthy: 5m}, {name: b, approval: Manual}");
    s.release("v2").settle().release("v3").until_runs("a", "v3").run("1m");
    s.act(Action::SetReach("a".into(), Reach::Silent)).sync_by_hand("a").run("5s");
    s.ask(Verb::Rollback, "3/only").ask(Verb::Approve, "2/b").run("1m");
    assert_eq!(s.runs("b"), "v1");
    assert_eq!(s.run("1h").versions(), "v3 v2 v2 v2");
}

#[test]
fn no_run_claims_to_bake_while_nothing_can_be_planned() {
    let mut s = two_under_way("");
    s.run("2m").act(Action::LoseRosters).edit_spec("minHealthy: soon").run("1h");
    let status = s.status();
    let waits = [&status.waiting_on, &status.earlier_runs[0].waiting_on];
    assert_eq!(waits.map(|wait| wait.as_ref().map(|wait| wait.reason)), [Some(WaitReason::Configuration); 2]);
    assert_eq!((&status.earlier_runs[0].message, &status.latest_message), (&status.message, &None));
}
