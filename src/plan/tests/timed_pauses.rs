//! Pauses that end by themselves, and analysis.

use super::*;

const TIMED: [Shape; 4] = [Shape::ArgoCanary, Shape::ArgoBlueGreen, Shape::KruisePartition, Shape::KruiseBlueGreen];

#[test]
fn without_gates_a_timed_pause_is_left_to_end_and_uses_up_no_deadline() {
    for shape in TIMED {
        let mut s = stepped(shape.pausing("1h"), "a", "", "workloads: {}");
        assert_eq!(s.release("v2").run("50m").most_pods("a", "v2"), first_step(shape), "{shape:?}");
        assert_eq!(s.run("2h").status().phase, Phase::Healthy, "{shape:?}");
        assert!(!s.driven().contains("HoldPause"), "{}", s.driven());
    }
}

#[test]
fn a_timed_pause_waits_for_a_person_and_for_its_own_time() {
    for shape in TIMED {
        let mut s = stepped(shape.pausing("10m"), "a", "", "workloads: {resume: Manual}");
        s.release("v2").run("3h");
        assert_eq!((s.waiting_on(), s.most_pods("a", "v2")), (Some(WaitReason::StepApproval), first_step(shape)));
        let mut s = stepped(shape.pausing("10m"), "a", "", "workloads: {resume: Manual}");
        s.release("v2").run("2m").request(Verb::Approve, "s/step/2").run("5m");
        assert_eq!(s.most_pods("a", "v2"), first_step(shape), "{shape:?}");
        assert!(s.run("5m").most_pods("a", "v2") > first_step(shape), "{shape:?}");
    }
}

#[test]
fn a_timed_pause_waits_for_the_wave_and_for_the_checks() {
    let check = "checks: [{name: errors, webhook: {url: 'http://gate/${cluster}'}}]";
    for (stage, change) in [
        ("maxUnavailable: 2, workloads: {lockstep: true}".into(), Change::flawed("v2", Flaw::NeverReady).only_in("b")),
        (format!("workloads: {{}}, {check}"), Change::flawed("v2", Flaw::BadMetric)),
    ] {
        let mut s = stepped(Shape::ArgoCanary.pausing("30s"), "a b", "", &stage);
        s.commit(change).run("3h");
        assert_eq!((s.status().phase, s.most_pods("a", "v2")), (Phase::Failed, 1), "{stage}");
    }
}

#[test]
fn pauses_that_ran_out_while_the_controller_was_down_still_need_the_person() {
    let mut s = stepped(Shape::ArgoCanary.pausing("30s"), "a b", "", "workloads: {resume: Manual}");
    s.release("v2").until_runs("a", "v2").act(Action::Crash(span("10m"))).run("1h");
    assert_eq!((s.pods("a").as_str(), s.syncs().as_str()), ("v2:4", "a=v2"));
    assert_eq!((s.waiting_on(), s.listed(Concern::StepsSkipped)), (Some(WaitReason::StepApproval), vec!["a"]));
    assert_eq!(s.request(Verb::Approve, "s/step/4").run("5m").syncs(), "a=v2 b=v2");
}

#[test]
fn a_held_pause_stays_held_when_the_rollout_is_deleted() {
    let mut s = stepped(Shape::ArgoCanary.pausing("1m"), "a", "", "workloads: {resume: Manual}");
    s.release("v2").run("10m").act(Action::DeleteRollout(0)).run("3h");
    assert!(s.world.hub.rollouts[0].deleted);
    assert_eq!(s.pods("a"), "v1:3 v2:1");
    assert_eq!(s.edit_workload("a", |workload| workload.end_pause()).run("10m").pods("a"), "v2:4");
}

#[test]
fn an_analysis_uses_up_no_deadline_and_only_a_full_promotion_ends_it() {
    let mut s = stepped(Shape::ArgoCanary.analysing(Analysis::Inline(span("5h"))), "a", "", "workloads: {}");
    s.release("v2").run("1h").request(Verb::Promote, "s").run("1h");
    assert_eq!((s.pods("a").as_str(), s.status().phase), ("v1:3 v2:1", Phase::Progressing));
    assert!(s.status().workloads[0].analysis.as_ref().is_some_and(|it| it.ends_with("Running")));
    assert_eq!(s.request(Verb::Promote, "s/full").run("5m").status().phase, Phase::Healthy);
}

#[test]
fn a_promotion_ends_holds_and_timed_pauses_and_asks_the_person_all_the_same() {
    let mut s = stepped(Shape::KruisePartition.pausing("5h"), "a", "", "workloads: {stepHold: 5h}");
    assert_eq!(s.release("v2").run("5m").request(Verb::Promote, "s").run("5m").status().phase, Phase::Healthy);
    let mut s = stepped(Shape::KruisePartition.pausing("5h"), "a", "", "workloads: {resume: Manual}");
    s.release("v2").run("5m").request(Verb::Promote, "s").run("5m");
    assert_eq!((s.waiting_on(), s.most_pods("a", "v2")), (Some(WaitReason::StepApproval), 1));
}

#[test]
fn an_inconclusive_analysis_names_a_command_of_the_cluster() {
    let mut s = stepped(Shape::ArgoCanary.analysing(Analysis::Inline(span("1m"))), "a", "", "workloads: {}");
    s.commit(Change::flawed("v2", Flaw::UnclearMetric)).run("2h");
    s.assert_says(Phase::Waiting, "kubectl argo rollouts promote web -n web");
    assert_eq!(s.waiting_on(), Some(WaitReason::InCluster));
}

#[test]
fn a_retry_lifts_the_abort_of_a_failed_analysis() {
    let mut s = stepped(Shape::ArgoCanary.analysing(Analysis::Inline(span("1m"))), "a", "", "workloads: {}");
    s.commit(Change::flawed("v2", Flaw::BadMetric)).until_phase(Phase::Failed).run("5m");
    assert_eq!(s.pods("a"), "v1:4");
    s.edit_workload("a", |workload| workload.builds.cure()).request(Verb::Retry, "").run("30m");
    assert_eq!((s.pods("a").as_str(), s.status().phase), ("v2:4", Phase::Healthy));
}

#[test]
fn a_retry_does_not_forgive_pauses_that_ran_out_while_the_cluster_was_silent() {
    let mut s = stepped(Shape::ArgoCanary.pausing("30s"), "a b", "", "workloads: {resume: Manual}");
    s.release("v2").until(|s| s.applied() == "a=v2").act(Action::SetReach("a".into(), Reach::Refusing));
    s.until_phase(Phase::Failed).run("5m").act(Action::Crash(span("1s"))).act(Action::SetReach("a".into(), Reach::Up));
    s.request(Verb::Retry, "").run("1h");
    assert_eq!((s.waiting_on(), s.runs("b").as_str()), (Some(WaitReason::StepApproval), "v1"));
}

#[test]
fn the_abort_of_a_fix_is_not_lifted_as_if_it_were_the_one_before() {
    let mut s = stepped(Shape::ArgoCanary.analysing(Analysis::Inline(span("1m"))), "a", "", "workloads: {}");
    s.commit(Change::flawed("v2", Flaw::BadMetric)).until_phase(Phase::Failed).run("5m");
    s.commit(Change::flawed("v3", Flaw::BadMetric)).until(|s| s.applied().ends_with("v3"));
    s.act(Action::Crash(span("5m"))).run("30m").assert_says(Phase::Failed, "is aborted");
    assert!(!s.driven().contains("Retry"), "{}", s.driven());
}
