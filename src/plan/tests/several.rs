//! Apps with several workloads.

use super::*;

fn beside_a_canary(other: Blueprint, clusters: &str, stage: &str) -> Scenario {
    let fleet = Fleet::of(clusters).with_workloads(&[Shape::ArgoCanary.into(), other]);
    Scenario::new(fleet, &format!("stages: [{{name: s, {stage}}}]"))
}

#[test]
fn each_workload_holds_its_own_step() {
    let slower = Blueprint { suffix: "-api", ..Shape::ArgoCanary.analysing(Analysis::Inline(span("30s"))) };
    let mut s = beside_a_canary(slower, "a", "workloads: {stepHold: 1m}");
    assert_eq!(s.release("v2").run("80s").driven(), "a=v2/1");
    assert_eq!(s.settle().driven(), "a=v2/1 a=api:v2/1 a=v2/2 a=api:v2/2");
}

#[test]
fn one_failed_workload_fails_the_app_and_no_step_of_the_other_is_approved() {
    let mut s = beside_a_canary(Shape::ArgoCanary.named("-api"), "a", "workloads: {stepHold: 1m}");
    s.release("v2").until_waiting(WaitReason::Bake).edit_workload("a", |it| it.set("status/abort", true)).settle();
    assert_eq!((s.status().phase, s.pods("a").as_str()), (Phase::Failed, "v1:4, v1:3 v2:1"));
}

#[test]
fn a_tolerated_failure_of_one_workload_approves_no_step_of_the_other() {
    let mut s = beside_a_canary(Shape::ArgoCanary.named("-api"), "a b", "maxFailures: 1, workloads: {stepHold: 1m}");
    s.release("v2").until_waiting(WaitReason::Bake).edit_workload("a", |it| it.set("status/abort", true)).settle();
    assert_eq!((s.pods("a").as_str(), s.pods("b").as_str()), ("v1:4, v1:3 v2:1", "v2:4, v2:4"));
}

#[test]
fn an_app_is_as_far_as_its_slowest_workload() {
    let analysed = Blueprint { suffix: "-api", ..Shape::ArgoCanary.analysing(Analysis::Inline(span("10m"))) };
    let cases = [
        ("both are done", Shape::ArgoCanary.named("-api"), Change::to("v2"), Phase::Healthy),
        ("one still moves", analysed, Change::to("v2"), Phase::Progressing),
        (
            "one waits for a person",
            Blueprint { analysis: Some(Analysis::Background), ..analysed },
            Change::flawed("v2", Flaw::UnclearMetric),
            Phase::Waiting,
        ),
    ];
    for (case, other, change, phase) in cases {
        let mut s = beside_a_canary(other, "a", "minHealthy: 50s, workloads: {}");
        assert_eq!(s.commit(change).run("5m").status().phase, phase, "{case}");
    }
}

#[test]
fn where_argo_cds_health_is_set_aside_a_deployment_answers_for_itself() {
    for (flaw, phase) in [(Flaw::BadMetric, Phase::Healthy), (Flaw::NeverReady, Phase::Failed)] {
        let fleet = Fleet::of("a").with_workloads(&[Shape::CloneSet.into(), Shape::Deployment.named("-api")]);
        let mut s = Scenario::new(fleet, "stages: [{name: s, workloads: {cloneSetBatches: [1, 100%]}}]");
        // With a partition of its own it reads Suspended even when every pod is updated.
        s.edit_workload("a", |workload| workload.set("spec/updateStrategy/partition", "0%")).run("1s");
        assert_eq!(s.commit(Change::flawed("v2", flaw).only_of("-api")).settle().status().phase, phase, "{flaw:?}");
    }
}

#[test]
fn a_wave_goes_on_when_its_last_peer_returns_to_the_queue() {
    let fleet = Fleet::of("one").with_apps("db web").with_workload(Shape::KruisePartition);
    let stage = "{name: s, applications: {maxParallel: 1}, workloads: {lockstep: true, resume: Manual}}";
    let slow = Timing { compare: 3_000..=3_000, ..Timing::default() };
    let mut s = Scenario::unstarted(fleet, &format!("stages: [{stage}]"), slow);
    s.until_phase(Phase::Healthy)
        .release("v2")
        .until_waiting(WaitReason::StepApproval)
        .run("1m")
        .commit(Change::unrelated());
    s.until(|s| s.app("one-web").refresh_pending).request(Verb::Approve, "s/step/1").run("1m");
    assert_eq!(s.driven(), "one-db=v2/1");
}
