use super::*;

fn paused_at_a_step(clusters: &str) -> Scenario {
    let mut s = stepped(kinds::KRUISE_ROLLOUT, clusters, "", "maxUnavailable: 9, workloads: {resume: Manual}");
    s.release("v2").until_waiting(WaitReason::StepApproval).request(Verb::Pause, "").run("1m");
    s
}

#[test]
fn a_rollout_that_is_deleted_leaves_an_unfinished_release_paused_and_goes_at_once() {
    let mut s = paused_at_a_step("a");
    s.act(Action::DeleteRollout(0)).run("5s");
    assert_eq!((s.driven().as_str(), s.world.hub.rollouts[0].deleted), ("a=Suspend a=Disown", true));
    assert!(!s.events().contains(&TransitionKind::MarksLeft));
}

#[test]
fn a_cluster_that_does_not_answer_holds_a_deletion_for_ten_minutes() {
    let mut s = paused_at_a_step("a b");
    s.act(Action::SetReach("b".into(), Reach::Refusing)).act(Action::DeleteRollout(0)).run("9m");
    s.assert_says(Phase::Terminating, "marks from cluster b, for");
    assert!(s.run("2m").world.hub.rollouts[0].deleted && s.events().contains(&TransitionKind::MarksLeft));
}

#[test]
fn a_workload_that_has_no_release_under_way_is_let_go_unless_a_sync_may_bring_one() {
    let cases = [
        (kinds::CLONE_SET, false, "a=Claim a=Release"),
        (kinds::CLONE_SET, true, "a=Claim a=Disown"),
        (kinds::KRUISE_ROLLOUT, false, "a=Suspend a=Resume"),
        (kinds::KRUISE_ROLLOUT, true, "a=Suspend a=Disown"),
    ];
    for (kind, still_syncs, want) in cases {
        let mut s = stepped(kind, "a", "", "workloads: {cloneSetBatches: [1, 100%]}");
        s.commit(Change::flawed("v2", Flaw::SlowPreSync)).until(|s| s.app("a").is_busy()).run("1s");
        s.request(Verb::Pause, "").run("2s");
        if !still_syncs {
            s.act(Action::Crash(span("10s"))).act(Action::Terminate("a-web".into()));
        }
        assert_eq!(s.act(Action::DeleteRollout(0)).run("30s").driven(), want);
    }
}
