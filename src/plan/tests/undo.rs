use super::*;
use crate::api::status::UndoState;

fn undo_states(s: &Scenario) -> Vec<UndoState> {
    s.status().undos.iter().map(|undo| undo.state).collect()
}

#[test]
fn an_undo_is_done_when_the_workload_is_back_whatever_its_kind() {
    for kind in [Shape::KruisePartition, Shape::ArgoCanary, Shape::CloneSet] {
        let mut s = stepped(kind, "a b", "", "workloads: {resume: Manual, cloneSetBatches: [1, 100%]}");
        s.release("v2").until_waiting(WaitReason::StepApproval).request(Verb::Undo, "a").run("3s");
        if kind != Shape::CloneSet {
            assert_eq!(undo_states(&s), [UndoState::Writing], "{kind:?}");
        }
        s.settle().assert_says(Phase::Failed, "was undone");
        assert_eq!((undo_states(&s), s.versions().as_str()), (vec![UndoState::Done], "v1 v1"), "{kind:?}");
        assert_eq!(s.listed(Concern::Undone), ["a"]);
    }
}

#[test]
fn an_undo_ends_the_sync_that_would_apply_the_release_again() {
    let mut s = Scenario::new(Fleet::of("canary"), "");
    s.release("v2").settle().commit(Change::flawed("v3", Flaw::SlowPreSync)).run("10s");
    s.request(Verb::Undo, "canary/dry-run").run("5s");
    assert!(s.app("canary").is_busy() && undo_states(&s) == [UndoState::Done]);
    s.request(Verb::Undo, "canary").settle();
    assert_eq!((s.applied().as_str(), s.status().phase), ("canary=v2 canary=v1", Phase::Failed));
}

#[test]
fn an_undo_touches_no_other_cluster_and_does_not_keep_it_from_its_own() {
    let mut s = standard("");
    s.release("v2").settle().request(Verb::Undo, "prod-1").run("1m");
    assert_eq!((s.versions().as_str(), s.listed(Concern::Undone)), ("v2 v1 v2 v2", vec!["prod-1"]));
    s.act(Action::SetReach("prod-2".into(), Reach::Silent)).request(Verb::Undo, "prod-2").run("1s");
    assert!(s.request(Verb::Undo, "prod-2").run("1s").answer().accepted);
    s.request(Verb::Undo, "prod-2/revision/1").run("1s").assert_refused("is under way");
    assert_eq!(s.request(Verb::Undo, "prod-3").settle().versions(), "v2 v1 v2 v1");
    assert_eq!(undo_states(&s), [UndoState::Done, UndoState::Failed, UndoState::Done]);
}

#[test]
fn an_undo_of_an_app_that_is_deleted_fails_and_holds_no_run() {
    let mut s = standard("");
    s.release("v2").settle().act(Action::SetReach("prod-1".into(), Reach::Silent));
    s.request(Verb::Undo, "prod-1").run("1s").act(Action::RemoveCluster("prod-1".into())).run("1s");
    assert_eq!(s.status().undos[0].message, "the app is gone");
    assert_eq!(s.release("v3").settle().versions(), "v3 v3 v3");
}

#[test]
fn a_sync_back_that_fails_is_made_up_for_by_an_undo_where_the_stage_has_workloads() {
    for (stage, want) in [("workloads: {}", "v2"), ("", "v3")] {
        let mut s = stepped(Shape::Deployment, "a", "", &format!("bake: 30m, {stage}"));
        s.release("v2").settle().release("v3").until_waiting(WaitReason::Bake);
        // Both commits are dropped, and Argo CD's cache forgets them, so the good pin can no longer be synced.
        s.request(Verb::Pause, "").run("1s");
        s.act(Action::ForcePush("main".into(), Hearing::Never)).act(Action::ForcePush("main".into(), Hearing::Never));
        s.run("10m").request(Verb::Rollback, "").settle().assert_says(Phase::Failed, "the rollback failed on a");
        assert_eq!((s.runs("a").as_str(), s.listed(Concern::RollbackFailed)), (want, vec!["a"]));
        assert!(s.events().contains(&TransitionKind::RollbackFailed) && s.listed(Concern::Undone).is_empty());
    }
}

#[test]
fn a_fix_for_an_undone_app_alone_waits_for_the_retry_that_the_status_names() {
    let mut s = standard("");
    s.release("v2").settle().request(Verb::Undo, "prod-1").settle();
    s.commit(Change::to("v3").touching("prod-1-web")).settle().assert_says(Phase::Healthy, "echelon retry web");
    assert_eq!(s.versions(), "v2 v1 v2 v2");
    assert_eq!(s.request(Verb::Retry, "").settle().versions(), "v2 v3 v2 v2");
}

#[test]
fn a_release_that_an_undo_has_brought_back_must_still_prove_itself() {
    let mut s = Scenario::new(Fleet::of("canary prod"), "");
    s.commit(Change::flawed("v2", Flaw::NeverReady)).until_runs("canary", "v2").run("5s");
    s.request(Verb::Rollback, "").settle().request(Verb::Undo, "canary").settle();
    assert_eq!(s.runs("canary"), "v1", "only a revision that is named leads back to the bad one");
    assert_eq!(s.request(Verb::Undo, "canary/revision/2").settle().runs("canary"), "v2");
    assert_eq!(s.request(Verb::Retry, "").settle().runs("prod"), "v1");
}
