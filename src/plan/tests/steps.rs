use super::*;

const ROLLOUTS: [Shape; 2] = [Shape::KruisePartition, Shape::ArgoCanary];

#[test]
fn each_step_is_approved_once_and_in_cluster_order() {
    for kind in ROLLOUTS {
        let mut s = stepped(kind, "a b", "", "workloads: {stepHold: 20m}");
        s.release("v2").run("30m").act(Action::Crash(span("1s"))).run("3h");
        assert_eq!(
            (s.driven().as_str(), s.status().phase),
            ("a=v2/1 a=v2/2 b=v2/1 b=v2/2", Phase::Healthy),
            "{kind:?}"
        );
        assert!(s.applied_at("b", "v2") - s.applied_at("a", "v2") > span("40m"));
    }
}

#[test]
fn manual_steps_wait_for_a_person_each() {
    let mut s = stepped(Shape::KruisePartition, "a", "", "workloads: {resume: Manual}");
    s.release("v2")
        .run("2h")
        .assert_says(Phase::Waiting, "step 1 of 2 waiting for approval: echelon approve web --cluster a");
    assert_eq!(s.request(Verb::Approve, "s/step/2/a").run("2h").driven(), "a=v2/1");
    s.request(Verb::Approve, "s/step/1").settle().assert_refused("nothing there waits");
    assert_eq!(s.request(Verb::Approve, "s/step/2").settle().status().phase, Phase::Healthy);
}

#[test]
fn lockstep_holds_a_step_until_the_whole_wave_is_there() {
    let mut s = stepped(Shape::ArgoCanary, "a b c", "", "maxUnavailable: 2, workloads: {lockstep: true}");
    s.commit(Change::flawed("v2", Flaw::SlowPreSync).only_in("b")).settle();
    let steps: String = s.driven().split(' ').filter_map(|word| word.chars().last()).collect();
    assert_eq!(steps, "112212");
}

#[test]
fn a_pause_between_steps_suspends_and_resume_only_lifts_that() {
    for kind in ROLLOUTS {
        let mut s = stepped(kind, "a", "", "workloads: {stepHold: 5m}");
        s.release("v2").run("8s").request(Verb::Pause, "").run("2h");
        assert!(s.world.hub.rollouts[0].has_finalizer());
        s.resume().settle();
        assert_eq!(s.driven(), "a=Suspend a=Resume a=v2/1 a=v2/2", "{kind:?}");
        assert!(!s.world.hub.rollouts[0].has_finalizer());
    }
}

#[test]
fn a_pause_at_a_step_writes_nothing_so_the_rollout_still_scales() {
    let mut s = stepped(Shape::ArgoCanary, "a", "", "workloads: {stepHold: 5m}");
    s.release("v2").run("1m").request(Verb::Pause, "").run("2h").resize("a", 8).run("5m");
    assert_eq!((s.driven().as_str(), s.pods("a").as_str()), ("", "v1:6 v2:2"));
}

#[test]
fn no_step_of_a_failed_release_is_approved_and_a_rollback_returns_every_cluster() {
    for kind in ROLLOUTS {
        let mut s = stepped(kind, "a b c", "onFailure: RollbackAll", "workloads: {}");
        s.commit(Change::flawed("v2", Flaw::Degraded).only_in("b")).run("3h");
        assert_eq!((s.versions().as_str(), s.status().phase), ("v1 v1 v1", Phase::RolledBack), "{kind:?}");
        assert!(!s.driven().contains("b=v2") && !s.syncs().contains("c="), "{}", s.driven());
    }
}

#[test]
fn a_rollback_at_a_step_approves_none_of_the_bad_version() {
    for kind in ROLLOUTS {
        let mut s = stepped(kind, "a", "", "workloads: {resume: Manual}");
        s.release("v2").until_waiting(WaitReason::StepApproval).request(Verb::Pause, "").run("1m");
        s.request(Verb::Rollback, "").settle();
        assert_eq!((s.versions().as_str(), s.status().phase), ("v1", Phase::RolledBack), "{kind:?}");
        assert!(!s.driven().contains("v2/"), "{}", s.driven());
    }
}

#[test]
fn a_failing_check_keeps_a_step_from_being_approved() {
    let check = "{name: errors, webhook: {url: 'http://gate/${cluster}'}}";
    let mut s = stepped(Shape::KruisePartition, "a", "", &format!("workloads: {{}}, checks: [{check}]"));
    s.commit(Change::flawed("v2", Flaw::BadMetric)).settle().assert_says(Phase::Failed, "check errors");
    assert_eq!(s.driven(), "");
    assert_eq!(s.release("v3").settle().driven(), "a=v3/1 a=v3/2");
}

#[test]
fn a_clone_set_is_claimed_before_the_sync_and_released_after_its_batches() {
    let mut s = stepped(Shape::CloneSet, "a", "", "workloads: {cloneSetBatches: [1, 100%]}");
    s.release("v2").settle();
    assert_eq!((s.driven().as_str(), s.status().phase), ("a=Claim a=v2/0 a=v2/1 a=Release", Phase::Healthy));
}

#[test]
fn deleting_a_rollout_never_ships_an_unfinished_release() {
    let mut s = stepped(Shape::CloneSet, "a b", "", "workloads: {resume: Manual, cloneSetBatches: [1, 100%]}");
    s.release("v2").until_waiting(WaitReason::StepApproval).act(Action::DeleteRollout(0)).settle();
    assert_eq!((s.driven().as_str(), s.syncs().as_str()), ("a=Claim a=v2/0 a=Disown", "a=v2"));
    assert!(s.world.hub.rollouts[0].deleted);
}

#[test]
fn without_workloads_a_suspended_app_says_what_would_move_it() {
    let mut s = stepped(Shape::ArgoCanary, "a", "", "");
    s.release("v2").run("5m").assert_says(Phase::Progressing, "give the stage `workloads`");
    assert_eq!(s.driven(), "");
}

#[test]
fn steps_of_a_cluster_that_was_synced_by_hand_wait_for_the_stages_approval() {
    let mut s = stepped(Shape::KruisePartition, "a", "", "approval: Manual, workloads: {}");
    s.release("v2").run("1m").sync_by_hand("a").settle();
    assert_eq!((s.driven().as_str(), s.waiting_on()), ("", Some(WaitReason::Approval)));
    assert_eq!(s.request(Verb::Approve, "s").settle().driven(), "a=v2/1 a=v2/2");
}

#[test]
fn the_failure_that_ends_a_run_does_not_free_its_wave() {
    let mut s = stepped(Shape::KruisePartition, "a b", "", "maxUnavailable: 2, workloads: {lockstep: true}");
    s.commit(Change::flawed("v2", Flaw::NeverReady).only_in("a")).settle();
    assert_eq!(s.status().phase, Phase::Failed);
    assert!(!s.driven().contains("v2/"), "{}", s.driven());
}

#[test]
fn a_failed_argo_rollout_fails_its_cluster_after_max_degraded_and_is_suspended() {
    let mut s = stepped(Shape::ArgoCanary, "a", "maxDegraded: 2m", "workloads: {}");
    assert_eq!(s.commit(Change::flawed("v2", Flaw::Degraded)).run("2m").status().phase, Phase::Progressing);
    s.run("30s").assert_says(Phase::Failed, "has a failed in-cluster rollout: ArgoRollout web/web is Failed");
    assert_eq!(s.driven(), "a=Suspend");
}

#[test]
fn an_argo_rollout_that_was_aborted_in_its_cluster_has_failed() {
    let mut s = stepped(Shape::ArgoCanary, "a b", "maxDegraded: 1h", "workloads: {stepHold: 5m}");
    s.release("v2").run("1m").edit_workload("a", |workload| workload.set("status/abort", true));
    s.run("1m").assert_says(Phase::Failed, "is aborted");
}

#[test]
fn a_rollout_that_a_person_has_paused_waits_for_that_person() {
    let mut s = stepped(Shape::ArgoCanary, "a", "", "workloads: {}");
    s.release("v2").run("5s").edit_workload("a", |workload| workload.set("spec/paused", true));
    s.settle().assert_says(Phase::Waiting, "waits for a person to resume ArgoRollout web/web");
    assert_eq!(s.driven(), "");
}

#[test]
fn a_cluster_that_does_not_answer_is_named_and_holds_its_wave() {
    let mut s = stepped(Shape::ArgoCanary, "a b", "", "maxUnavailable: 2, workloads: {lockstep: true}");
    s.release("v2").run("5s").act(Action::SetReach("b".into(), Reach::Refusing)).run("5m");
    s.assert_says(Phase::Waiting, "cluster b cannot be stepped");
    assert_eq!((s.driven().as_str(), s.listed(Concern::Member)), ("", vec!["b"]));
}

#[test]
fn a_lockstep_wave_is_whole_before_it_starts_and_ends_before_the_next() {
    let mut s = stepped(Shape::ArgoCanary, "a b c", "", "maxUnavailable: 2, workloads: {lockstep: true}");
    s.act(Action::MemberLag("b".into(), span("20s"))).commit(Change::to("v2").unheard()).refresh("a").settle();
    assert_eq!(s.applied_at("a", "v2"), s.applied_at("b", "v2"));
    assert!(s.applied_at("c", "v2") - s.applied_at("b", "v2") > span("50s"));
}

#[test]
fn a_clone_set_that_an_earlier_run_left_part_way_begins_its_batches_again() {
    let mut s = stepped(Shape::CloneSet, "a", "", "workloads: {stepHold: 5m, cloneSetBatches: [1, 100%]}");
    s.release("v2").run("1m").release("v3").settle();
    assert_eq!(s.driven(), "a=Claim a=v2/0 a=Claim a=v3/0 a=v3/1 a=Release");
}

#[test]
fn steps_of_a_cluster_that_was_synced_by_hand_keep_the_budget_and_the_windows() {
    let freeze = "windows: [{kind: Deny, from: '2027-01-04T00:00:00Z', until: '2027-01-04T10:30:00Z'}]";
    let mut s = stepped(Shape::KruisePartition, "a b", freeze, "workloads: {}");
    s.release("v2").run("1m").sync_by_hand("a").sync_by_hand("b").run("20m");
    assert_eq!(s.driven(), "");
    assert_eq!(s.settle().driven(), "a=v2/1 a=v2/2 b=v2/1 b=v2/2");
}

#[test]
fn a_stall_holds_the_steps() {
    let mut s = stepped(Shape::KruisePartition, "a", "", "workloads: {}");
    s.release("v2").run("5s").edit_app("a-web", |app| app.automated = true).settle();
    assert_eq!(s.driven(), "");
    assert_eq!(s.edit_app("a-web", |app| app.automated = false).settle().driven(), "a=v2/1 a=v2/2");
}

#[test]
fn a_kruise_rollout_that_someone_rolls_back_in_its_cluster_has_not_passed() {
    let mut s = stepped(Shape::KruisePartition, "a b", "", "workloads: {stepHold: 5m}");
    s.release("v2").run("1m").set_image("a", "v1").settle();
    assert_eq!((s.syncs().as_str(), s.status().phase), ("a=v2", Phase::Failed));
}

#[test]
fn lockstep_does_not_wait_for_an_app_that_queues_behind_another_of_its_cluster() {
    let fleet = Fleet::of("a b").with_apps("db web").with_workload(Shape::ArgoCanary);
    let stage = "{name: s, maxUnavailable: 2, applications: {maxParallel: 1}, workloads: {lockstep: true}}";
    let mut s = Scenario::new(fleet, &format!("stages: [{stage}]"));
    s.commit(Change::flawed("v2", Flaw::SlowPreSync).only_in("b")).settle();
    assert_eq!((s.versions().as_str(), s.status().phase), ("v2 v2 v2 v2", Phase::Healthy));
}

#[test]
fn a_step_that_waits_for_a_person_says_so_also_while_its_window_is_closed() {
    let window = "windows: [{kind: Deny, from: '2027-01-04T10:05:00Z', until: '2027-01-04T12:00:00Z'}]";
    let mut s = stepped(Shape::ArgoCanary, "one", window, "workloads: {resume: Manual}");
    s.release("v2").until_waiting(WaitReason::StepApproval).recreate_rollout(None).run("10m");
    s.edit_workload("one", |workload| workload.unpause()).run("1m");
    assert_eq!(s.waiting_on(), Some(WaitReason::StepApproval));
    assert_eq!(s.request(Verb::Approve, "s/step/2").run("1m").waiting_on(), Some(WaitReason::Window));
}

#[test]
fn a_claim_that_an_earlier_rollout_has_left_is_taken_over() {
    let mut s = stepped(Shape::CloneSet, "a", "", "workloads: {cloneSetBatches: [1, 100%]}");
    s.edit_workload("a", |workload| {
        workload.set("spec/updateStrategy/partition", "100%");
        workload.annotate("echelon.dev/claimed-by", "an-earlier-uid");
        workload.annotate("echelon.dev/stashed-partition", "0");
    });
    s.release("v2").settle().assert_says(Phase::Healthy, "run 2 succeeded");
    assert_eq!(s.versions(), "v2");
}

#[test]
fn a_workload_that_the_release_no_longer_has_gets_no_further_on_a_failed_template() {
    let mut s = stepped(Shape::ArgoCanary, "a", "sync: {allowEmpty: true}", "workloads: {stepHold: 5m}");
    s.release("v2").run("2m").request(Verb::Abort, "").commit(Change::flawed("v3", Flaw::Empties)).run("1m");
    s.request(Verb::Retry, "").run("5m").assert_says(Phase::Progressing, "no longer has ArgoRollout web/web");
    assert_eq!((s.settle().most_pods("a", "v2"), s.status().phase), (1, Phase::Failed));
}

#[test]
fn a_standby_that_takes_over_after_a_deadline_reads_the_cluster_before_it_fails_the_app() {
    let mut s = stepped(Shape::ArgoCanary, "a", "minHealthy: 1m, progressDeadline: 3m", "workloads: {}");
    s.release("v2").until(|s| s.pods("a") == "v2:4").run("10s").act(Action::Crash(span("1h"))).run("10m");
    // It has watched the apps all along.
    let watched = s.world.deceased.as_ref().unwrap().cache.apps.clone();
    s.world.start_controller();
    s.world.controller.as_mut().unwrap().cache.apps = watched;
    assert_eq!(s.run("5m").status().phase, Phase::Healthy);
}
