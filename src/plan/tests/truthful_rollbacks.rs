use super::*;

const ALL_V1: &str = "v1 v1 v1 v1";

#[test]
fn a_rollback_passes_over_runs_that_changed_nothing() {
    let mut s = standard("historyLimit: 2");
    s.release("v2").settle().request(Verb::Expedite, "").settle();
    s.commit(Change::unrelated()).request(Verb::Retry, "").settle().request(Verb::Retry, "").settle();
    s.request(Verb::Rollback, "4").run("1s").assert_refused("has the release that the fleet runs now");
    assert_eq!(s.request(Verb::Rollback, "").settle().versions(), ALL_V1);
    assert!(s.answer().message.ends_with("to v1, as in run 1"), "{:?}", s.answer());
}

#[test]
fn a_rollback_is_refused_when_no_release_differs() {
    let mut s = standard("");
    s.request(Verb::Retry, "")
        .settle()
        .request(Verb::Rollback, "")
        .settle()
        .assert_refused("no earlier successful run");
    s.release("v2")
        .settle()
        .request(Verb::Rollback, "")
        .settle()
        .revert(Hearing::Webhook)
        .request(Verb::Retry, "")
        .settle();
    s.request(Verb::Rollback, "").settle().assert_refused("no earlier successful run");
}

#[test]
fn a_rollback_of_a_run_that_has_changed_nothing_stops_it_and_says_so() {
    let mut s = standard("stages: [{name: all, approval: Manual}]");
    s.release("v2").settle().request(Verb::Approve, "all").settle().release("v3").settle();
    s.request(Verb::Rollback, "").settle().assert_refused("echelon rollback web --to 1 --run 3");
    assert_eq!((s.status().phase, s.versions().as_str()), (Phase::Failed, "v2 v2 v2 v2"));
}

#[test]
fn the_history_keeps_the_last_successful_run() {
    let mut s = standard("historyLimit: 1");
    for version in ["v2", "v3", "v4"] {
        s.commit(Change::flawed(version, Flaw::Degraded)).settle();
    }
    assert_eq!(Vec::from_iter(s.status().history.iter().map(|run| run.number)), [3, 1]);
}

#[test]
fn a_retry_waits_until_what_is_due_has_returned() {
    let mut s = standard("stages: [{name: canary, env: canary, approval: Manual}, {name: prod, env: prod}]");
    s.release("v2").settle().request(Verb::Approve, "canary").settle();
    s.request(Verb::Rollback, "").until_runs("prod-3", "v1").request(Verb::Retry, "").settle();
    assert_eq!((s.versions().as_str(), s.run_number()), (ALL_V1, 3));
}

#[test]
fn a_rollback_goes_a_stage_at_a_time_on_request() {
    for (settings, argument) in [("rollback: {maxUnavailable: 100%}", ""), ("", "max-unavailable/3")] {
        let mut s = standard(settings);
        s.release("v2").settle().request(Verb::Rollback, argument).run("1s");
        assert_eq!(s.syncs().matches("=v1").count(), 3, "{}", s.syncs());
        assert_eq!((s.runs("canary").as_str(), s.settle().versions().as_str()), ("v2", ALL_V1));
    }
}

#[test]
fn a_failed_rollback_gives_its_cause_and_is_finished_by_another() {
    let mut s = standard("");
    s.release("v2")
        .settle()
        .act(Action::SetReach("prod-2".into(), Reach::Refusing))
        .request(Verb::Rollback, "")
        .settle();
    s.assert_says(Phase::Failed, "the rollback failed on prod-2: app prod-2-web on cluster prod-2 failed to sync");
    s.assert_says(Phase::Failed, "once that is mended, echelon rollback web --run 2");
    s.act(Action::SetReach("prod-2".into(), Reach::Up)).run("5m").request(Verb::Rollback, "").settle();
    assert_eq!((s.status().phase, s.versions().as_str()), (Phase::RolledBack, ALL_V1));
}

#[test]
fn status_says_why_a_run_started_what_it_changes_and_what_runs_where() {
    use crate::api::status::Trigger;
    let mut s = standard("stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]");
    let run = s.release("v2").settle().status().run.clone().unwrap();
    assert_eq!((run.trigger, run.pins[0].from.as_deref()), (Some(Trigger::Commit), Some("v1")));
    let releases = Vec::from_iter(s.status().releases.iter().map(|it| (it.revisions[0].as_str(), it.clusters)));
    assert_eq!(releases, [("v1", 3), ("v2", 1)]);
    let trigger = |s: &mut Scenario| s.settle().status().run.as_ref().unwrap().trigger.unwrap();
    assert_eq!(trigger(s.act(Action::EditTemplate(Change::to("v3"), None))), Trigger::TemplateEdit);
    assert_eq!(trigger(s.request(Verb::Expedite, "")), Trigger::Request);
}

#[test]
fn apps_that_are_removed_are_named_until_a_run_has_succeeded_without_them() {
    let mut s = standard("");
    s.act(Action::RemoveCluster("prod-2".into()))
        .settle()
        .assert_says(Phase::Healthy, "app prod-2-web on cluster prod-2 was deleted");
    assert!(s.release("v2").settle().status().attention.is_empty());
}

#[test]
fn a_rollback_never_goes_to_a_release_that_an_earlier_one_has_passed_over() {
    let mut s = standard("");
    s.release("v2").settle().release("v3").settle().request(Verb::Rollback, "1").settle();
    s.release("v4").request(Verb::Retry, "").settle().request(Verb::Rollback, "").settle();
    assert_eq!(s.versions(), ALL_V1);
}

#[test]
fn a_run_in_which_a_cluster_only_catches_up_is_no_other_release() {
    let mut s = standard("");
    s.request(Verb::Skip, "prod-2").run("1s").release("v2").settle().request(Verb::Pause, "").run("1s");
    s.request(Verb::Unskip, "prod-2").commit(Change::unrelated()).request(Verb::Retry, "").run("1s").resume().settle();
    assert_eq!((s.run_number(), s.runs("prod-2").as_str()), (3, "v2"));
    assert_eq!(s.request(Verb::Rollback, "").settle().versions(), ALL_V1);
}

#[test]
fn a_renamed_app_does_not_return_to_an_earlier_run_with_the_sources_of_a_later_template() {
    let mut s = standard("");
    s.request(Verb::Pause, "")
        .act(Action::EditTemplate(Change::to("v2"), None))
        .run("1s")
        .rename_apps("x", None)
        .run("1m");
    s.resume().settle().request(Verb::Rollback, "").settle();
    assert_eq!(s.listed(Concern::NoGoodTarget).len(), 4);
}
