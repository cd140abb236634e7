use super::*;

fn paused_between_steps(clusters: &str) -> Scenario {
    let mut s = stepped(Shape::KruisePartition, clusters, "", "maxUnavailable: 9, workloads: {resume: Manual}");
    s.release("v2").run("8s").request(Verb::Pause, "").run("1m");
    s
}

#[test]
fn a_rollout_that_is_deleted_leaves_an_unfinished_release_paused_and_goes_at_once() {
    let mut s = paused_between_steps("a");
    s.act(Action::DeleteRollout(0)).run("5s");
    assert_eq!((s.driven().as_str(), s.world.hub.rollouts[0].deleted), ("a=Suspend a=Disown", true));
    assert!(!s.events().contains(&TransitionKind::MarksLeft));
}

#[test]
fn a_cluster_that_does_not_answer_holds_a_deletion_for_ten_minutes() {
    let mut s = paused_between_steps("a b");
    s.act(Action::SetReach("b".into(), Reach::Refusing)).act(Action::DeleteRollout(0)).run("9m");
    s.assert_says(Phase::Terminating, "marks from cluster b, for");
    assert!(s.run("2m").world.hub.rollouts[0].deleted && s.events().contains(&TransitionKind::MarksLeft));
}

#[test]
fn a_workload_that_has_no_release_under_way_is_let_go_unless_a_sync_may_bring_one() {
    let cases = [
        (Shape::CloneSet, false, "a=Claim a=Release"),
        (Shape::CloneSet, true, "a=Claim a=Disown"),
        (Shape::KruisePartition, false, "a=Suspend a=Resume"),
        (Shape::KruisePartition, true, "a=Suspend a=Disown"),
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

#[test]
fn a_claim_is_removed_although_the_roster_went_before_the_rollout() {
    let mut s = stepped(Shape::CloneSet, "a b", "", "workloads: {resume: Manual, batches: [1, 100%]}");
    s.release("v2").until_waiting(WaitReason::StepApproval).act(Action::Crash(span("1m")));
    s.act(Action::LoseRosters).act(Action::DeleteRollout(0)).run("2m");
    assert!(s.world.hub.rollouts[0].deleted && !s.is_marked("a"));
    assert_eq!(s.run("1h").pods("a"), "v1:3 v2:1");
}

#[test]
fn a_workload_that_is_left_between_batches_is_named_with_the_command_that_ends_that() {
    for shape in [Shape::CloneSet, Shape::StatefulSet] {
        let mut s = stepped(shape, "a", "", "workloads: {resume: Manual, batches: [1, 100%]}");
        s.release("v2").until_waiting(WaitReason::StepApproval).act(Action::DeleteRollout(0)).run("1m");
        let told = s.status().log.last().filter(|entry| entry.kind == TransitionKind::LeftHeld);
        assert!(told.is_some_and(|entry| entry.message.contains("kubectl patch")), "{shape:?}");
    }
}
