//! A step is approved only for the release's template, on pods that work, in an app that is well.

use super::*;

const MANUAL: &str = "workloads: {resume: Manual, batches: [1, 50%, 100%]}";
const HELD: &str = "workloads: {stepHold: 5m, batches: [1, 50%, 100%]}";

fn with_two(first: Shape, second: Blueprint, stage: &str) -> Scenario {
    let fleet = Fleet::of("a b").with_workloads(&[first.into(), second]);
    Scenario::new(fleet, &format!("stages: [{{name: s, {stage}}}]"))
}

#[test]
fn every_shape_goes_out_step_by_step_and_leaves_no_mark() {
    for shape in Shape::STEPPED {
        let mut s = stepped(shape, "a", "", MANUAL);
        s.release("v2").run("3h");
        assert_eq!((s.waiting_on(), s.most_pods("a", "v2")), (Some(WaitReason::StepApproval), first_step(shape)));
        s.edit_spec(&format!("stages: [{{name: s, {HELD}}}]")).run("1h");
        assert_eq!((s.pods("a").as_str(), s.status().phase), ("v2:4", Phase::Healthy), "{shape:?}");
        assert!(!s.is_marked("a") && !s.world.hub.rollouts[0].has_finalizer(), "{shape:?}");
    }
}

#[test]
fn a_step_whose_pods_crash_or_flap_during_its_hold_fails_the_cluster() {
    for (shape, flaw) in
        Shape::STEPPED.into_iter().flat_map(|shape| [(shape, Flaw::CrashesLater), (shape, Flaw::Flaps)])
    {
        let mut s = stepped(shape, "a b", "", HELD);
        s.commit(Change::flawed("v2", flaw)).run("2h");
        assert_eq!((s.status().phase, s.syncs().as_str()), (Phase::Failed, "a=v2"), "{shape:?} {flaw:?}");
        assert_eq!(s.most_pods("a", "v2"), first_step(shape), "{shape:?} {flaw:?}");
    }
}

#[test]
fn pods_that_crash_while_a_person_is_asked_fail_the_cluster_without_an_answer() {
    let mut s = stepped(Shape::ArgoCanary, "a", "", MANUAL);
    assert_eq!(s.commit(Change::flawed("v2", Flaw::CrashesLater)).run("20m").status().phase, Phase::Failed);
}

#[test]
fn an_approval_is_not_kept_for_a_workload_that_did_not_wait_yet() {
    let mut s = with_two(Shape::ArgoCanary, Shape::ArgoCanary.named("-api").in_later_wave(), MANUAL);
    s.release("v2").run("10m").request(Verb::Approve, "s/step/2").run("10m").request(Verb::Approve, "s/step/4");
    assert_eq!(s.run("1h").pods("a"), "v2:4, v1:3 v2:1");
    assert_eq!(s.waiting_on(), Some(WaitReason::StepApproval));
}

#[test]
fn an_image_that_was_set_by_hand_is_not_stepped_on() {
    for shape in [Shape::ArgoCanary, Shape::KruisePartition, Shape::CloneSet, Shape::StatefulSet] {
        let mut s = stepped(shape, "a", "", HELD);
        s.release("v2").run("2m").set_image("a", "stray").run("2h");
        assert!(s.most_pods("a", "stray") <= 1 && !s.driven().contains("stray/"), "{shape:?}: {}", s.driven());
        assert_eq!(s.status().phase, Phase::Failed, "{shape:?}");
    }
}

#[test]
fn steps_stop_while_another_workload_of_the_app_is_unwell() {
    let others = [(Shape::Deployment, Flaw::Degraded), (Shape::StatefulSet, Flaw::NeverReady)];
    for (shape, (other, flaw)) in [Shape::ArgoCanary, Shape::KruiseBlueGreen].into_iter().zip(others) {
        let mut s = with_two(shape, other.named("-api"), "workloads: {}");
        s.commit(Change::flawed("v2", flaw).only_of("-api")).run("2h");
        assert_eq!((s.status().phase, s.syncs().as_str()), (Phase::Failed, "a=v2"), "{shape:?}");
        assert!(!s.driven().contains("v2/"), "{}", s.driven());
    }
}

#[test]
fn scaling_down_and_up_changes_neither_the_step_nor_its_batch() {
    let mut s = stepped(Shape::CloneSet, "a", "", "workloads: {resume: Manual, batches: [2, 50%, 100%]}");
    s.resize("a", 10).run("5m").release("v2").run("5m").resize("a", 4).run("5m").resize("a", 10).run("5m");
    assert_eq!((s.pods("a").as_str(), s.status().workloads[0].step), ("v1:8 v2:2", 1));
}

#[test]
fn a_write_that_its_controller_loses_is_made_again() {
    let losses = [
        (Shape::ArgoCanary, Action::MissApproval("a-web".into())),
        (Shape::ArgoCanary, Action::OverwriteStatus("a-web".into())),
        (Shape::KruisePartition, Action::OverwriteStatus("a-web".into())),
    ];
    for (shape, loss) in losses {
        let mut s = stepped(shape, "a", "", "workloads: {}");
        s.act(loss).release("v2").run("5m");
        assert_eq!((s.pods("a").as_str(), s.status().phase), ("v2:4", Phase::Healthy), "{shape:?}");
    }
}

#[test]
fn a_release_waits_while_kruise_ends_the_one_before() {
    let mut s = stepped(Shape::KruiseCanary, "a", "", MANUAL);
    s.release("v2").run("5m").request(Verb::Approve, "s/step/1").run("5m").request(Verb::Approve, "s/step/2");
    s.until(|s| s.driven().contains("v2/2")).release("v3").run("1h");
    assert_eq!((s.waiting_on(), s.most_pods("a", "v3")), (Some(WaitReason::StepApproval), 1));
}

#[test]
fn batches_of_a_stateful_set_are_refused_before_a_later_wave() {
    let mut s = with_two(Shape::StatefulSet, Shape::Deployment.named("-api").in_later_wave(), MANUAL);
    s.release("v2").run("1h").assert_says(Phase::Waiting, "put it in the last wave");
    assert_eq!((s.syncs().as_str(), s.driven().as_str()), ("", ""));
}

#[test]
fn clone_set_batches_leave_a_stateful_set_alone() {
    let mut s = stepped(Shape::StatefulSet, "a", "", "workloads: {resume: Manual, cloneSetBatches: [1, 100%]}");
    s.release("v2").run("1h");
    assert_eq!((s.pods("a").as_str(), s.driven().as_str(), s.status().phase), ("v2:4", "", Phase::Healthy));
}

#[test]
fn a_stateful_set_whose_claim_is_given_back_is_not_done_on_the_health_that_it_had_under_it() {
    let mut s = stepped(Shape::StatefulSet, "a", "minHealthy: 0s", MANUAL);
    s.release("v2")
        .run("30m")
        .act(Action::MemberLag("a".into(), span("1m")))
        .edit_spec("{minHealthy: 0s, stages: [{name: s}]}");
    assert_eq!(s.until_phase(Phase::Healthy).pods("a"), "v2:4");
}

#[test]
fn a_release_that_was_undone_after_its_last_step_needs_the_person_again() {
    let mut s = stepped(Shape::ArgoBlueGreen, "a", "", "workloads: {resume: Manual}");
    s.commit(Change::flawed("v2", Flaw::PostSyncFails)).until_waiting(WaitReason::StepApproval);
    s.request(Verb::Approve, "s/step/1").until_phase(Phase::Failed).run("10m").request(Verb::Undo, "a").run("10m");
    s.request(Verb::Retry, "").run("30m");
    assert_eq!((s.waiting_on(), s.pods("a").as_str()), (Some(WaitReason::StepApproval), "v1:4"));
}

#[test]
fn lockstep_does_not_hold_an_early_wave_for_the_lower_step_of_another_apps_later_one() {
    let workloads = [Shape::ArgoCanary.into(), Shape::CloneSet.named("-api").in_later_wave()];
    let stage = "{name: s, maxUnavailable: 2, workloads: {lockstep: true, stepHold: 30s, batches: [1, 50%, 100%]}}";
    let fleet = Fleet::of("a b").with_apps("db web").with_workloads(&workloads);
    let mut s = Scenario::new(fleet, &format!("stages: [{stage}]"));
    s.release("v2").until(|s| s.pods("b-db").starts_with("v1:2 v2:2")).run("20s").scale("b-db", "20s").run("1h");
    assert_eq!(s.status().phase, Phase::Healthy);
}

#[test]
fn a_steps_debt_is_repaid_although_the_controller_keeps_restarting() {
    let mut s = stepped(Shape::CloneSet, "a", "", HELD);
    s.world.flaps = 1;
    s.commit(Change::flawed("v2", Flaw::Flaps)).until(|s| s.pods("a") == "v1:3 v2:1").run("1m");
    s.edit_workload("a", |workload| workload.builds.cure());
    for _ in 0..30 {
        s.run("20s").act(Action::Crash(span("1s")));
    }
    assert!(s.driven().contains("v2/1"), "{}", s.driven());
}

#[test]
fn a_stateful_set_that_opts_out_half_way_is_not_taken_for_done() {
    let mut s = stepped(Shape::StatefulSet, "a", "", "workloads: {batches: [1, 100%], stepHold: 10m}");
    s.settle().release("v2").until_runs("a", "v2").run("2m");
    s.edit_workload("a", |workload| workload.annotate("echelon.dev/skip-resume", "true"));
    s.settle().assert_says(Phase::Failed, "remove its annotation echelon.dev/skip-resume");
}
