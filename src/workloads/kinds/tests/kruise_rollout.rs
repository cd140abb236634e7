use super::deployment::deployment;
use super::*;
use crate::model::WorkloadState::*;
use crate::model::WorkloadVerb::*;

const IN_PROGRESS: &str = "rollouts.kruise.io/in-progressing";
const SUSPENDED_BY: &str = "echelon.dev/suspended-by";

/// At step 1 of 2 of v2, on a Deployment.
pub fn waiting(rollout: Value, workload: Value) -> Subject {
    let usual = json!({
        "spec": {"strategy": {"canary": {"steps": [{"replicas": 1}, {"replicas": "100%"}]}}},
        "status": {
            "observedGeneration": 5,
            "phase": "Progressing",
            "conditions": [{"type": "Progressing", "reason": "InRolling"}],
            "canaryStatus": {
                "observedWorkloadGeneration": 5, "stableRevision": "h1",
                "currentStepIndex": 1, "currentStepState": "StepPaused",
            },
        },
    });
    let held = json!({"metadata": {"annotations": {IN_PROGRESS: "{}"}}, "spec": {"paused": true}});
    let workload = deployment(&merged(held, &workload));
    subject(object(WorkloadKind::KruiseRollout, usual, &rollout), Some(workload))
}

fn release(fields: Value) -> Value {
    json!({"status": {"canaryStatus": fields}})
}

fn reason(reason: &str) -> Value {
    json!({"status": {"conditions": [{"type": "Progressing", "reason": reason}]}})
}

fn healthy(succeeded: &str, step_state: &str) -> Value {
    json!({"status": {
        "phase": "Healthy",
        "conditions": [{"type": "Succeeded", "status": succeeded}],
        "canaryStatus": {"currentStepState": step_state},
    }})
}

fn suspended(by: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {SUSPENDED_BY: by}}, "spec": {"strategy": {"paused": true}}})
}

fn blue_green() -> Value {
    json!({
        "spec": {"strategy": {"canary": null, "blueGreen": {"steps": [{"replicas": "100%"}]}}},
        "status": {"canaryStatus": null, "blueGreenStatus": {"observedWorkloadGeneration": 5, "currentStepIndex": 1, "currentStepState": "StepPaused"}},
    })
}

/// The workload has a newer template than the one that the Rollout's status is about.
fn changed_to(version: &str) -> Value {
    json!({"metadata": {"generation": 6}, "spec": {"template": template(version)}, "status": {"observedGeneration": 6}})
}

#[test]
fn states() {
    let same = || json!({});
    let free = || json!({"metadata": {"annotations": {IN_PROGRESS: ""}}, "spec": {"paused": false}});
    let converged = || merged(free(), &json!({"status": {"replicas": 3, "updatedReplicas": 3}}));
    let late = json!({"status": {"conditions": [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]}});
    let timed = json!({"spec": {"strategy": {"canary": {"steps": [{"pause": {"duration": 60}}]}}}});
    let refusing = json!({"status": {"message": "new version releasing detected, please rollback first"}});
    let done = || healthy("True", "Completed");
    for (rule, rollout, workload, state, step) in [
        ("at a gate", same(), same(), Waiting, 1),
        ("pods are coming", release(json!({"currentStepState": "StepUpgrade"})), same(), Moving, 1),
        ("approved", release(json!({"currentStepState": "StepReady"})), same(), Moving, 1),
        ("a timed pause", timed, same(), Moving, 1),
        ("a last step of every pod", release(json!({"currentStepIndex": 2})), same(), Moving, 2),
        ("blue-green waits even there", blue_green(), same(), Waiting, 1),
        ("blue-green with a third template", refusing, changed_to("v3"), NeedsPerson, 0),
        ("the gate of the last template", same(), changed_to("v3"), Stale, 0),
        ("the workload is not observed", same(), json!({"status": {"observedGeneration": 4}}), Stale, 0),
        ("the Rollout is not observed", json!({"metadata": {"generation": 6}}), same(), Stale, 0),
        ("the last release's success", done(), same(), Stale, 0),
        ("starting, with the old status", reason("Initializing"), same(), Stale, 0),
        ("not managing yet", json!({"status": {"phase": "Initial"}}), converged(), Stale, 0),
        ("paused", suspended(None), same(), Held, 1),
        ("paused, and blind to a new template", suspended(None), changed_to("v1"), Held, 0),
        ("just unpaused", reason("Paused"), same(), Moving, 1),
        ("cancelling", reason("Cancelling"), same(), Moving, 1),
        ("finishing", reason("Finalising"), free(), Moving, 1),
        ("Healthy before its pods are", done(), free(), Moving, 1),
        ("and they never come", done(), merged(free(), &late), Failed, 1),
        ("done", done(), converged(), Done, 1),
        ("done, and paused for the next", merged(done(), &suspended(None)), converged(), Done, 1),
        ("cancelled", healthy("False", "StepPaused"), converged(), RolledBack, 1),
        (
            "an ungated release after that",
            healthy("False", "StepPaused"),
            merged(converged(), &changed_to("v3")),
            Done,
            0,
        ),
    ] {
        let seen = waiting(rollout, workload).seen();
        assert_eq!((seen.state, seen.step), (state, step), "{rule}");
    }
}

#[test]
fn argo_cd_misreads_it_after_a_rollback_and_in_blue_green() {
    let misread = |rollout| waiting(rollout, json!({})).seen().misread_by_argo;
    assert!(misread(healthy("False", "StepPaused")));
    assert!(misread(blue_green()));
    assert!(!misread(healthy("True", "Completed")));
}

#[test]
fn an_approval_ends_one_wait_of_one_release() {
    let approve = Approve { step: 1 };
    let v2 = history::identity(&template("v2"));
    let ready = |field: &str| json!(["KruiseRollout/status", {"status": {field: {"currentStepState": "StepReady"}}}]);
    let at_gate_2 = json!({
        "spec": {"strategy": {"canary": {"steps": [{}, {}]}}},
        "status": {"canaryStatus": {"currentStepIndex": 2}},
    });
    let caught_up = release(json!({"observedWorkloadGeneration": 6}));
    for (rule, rollout, workload, write) in [
        ("canary", json!({}), json!({}), ready("canaryStatus")),
        ("blue-green", blue_green(), json!({}), ready("blueGreenStatus")),
        ("repeated at once", release(json!({"currentStepState": "StepReady"})), json!({}), Value::Null),
        ("repeated at the next gate", at_gate_2, json!({}), Value::Null),
        ("the same gate of another release", caught_up, changed_to("v3"), Value::Null),
        ("paused meanwhile", suspended(None), json!({}), Value::Null),
    ] {
        assert_eq!(waiting(rollout, workload).on_template(&v2, &approve), write, "{rule}");
    }
}

#[test]
fn a_suspension_is_lifted_only_by_its_author_and_approves_nothing() {
    let write = |by: Option<&str>, paused| json!(["KruiseRollout", {"metadata": {"annotations": {SUSPENDED_BY: by}}, "spec": {"strategy": {"paused": paused}}}]);
    let unmark = json!(["KruiseRollout", {"metadata": {"annotations": {SUSPENDED_BY: null}}}]);
    for (rule, rollout, verb, write) in [
        ("at a gate", json!({}), Suspend, write(Some(US), true)),
        ("before its release has started", healthy("True", "Completed"), Suspend, write(Some(US), true)),
        ("a person's is not taken over", suspended(None), Suspend, Value::Null),
        ("ours, at a gate", suspended(Some(US)), Resume, write(None, false)),
        ("a person's", suspended(None), Resume, Value::Null),
        ("another rollout's", suspended(Some("other")), Resume, Value::Null),
        ("repeated", json!({}), Resume, Value::Null),
        ("deletion leaves it standing", suspended(Some(US)), Disown, unmark),
        ("and leaves another's mark", suspended(Some("other")), Disown, Value::Null),
    ] {
        assert_eq!(waiting(rollout, json!({})).on(verb), write, "{rule}");
    }
}

#[test]
fn an_undo_restores_then_unpauses_and_approves_only_the_restored_template() {
    let restore = json!(["Deployment", {"spec": {"template": {"spec": {"containers": [{"image": "v1"}]}}}}]);
    let unpause = json!(["KruiseRollout", {"spec": {"strategy": {"paused": false}}}]);
    let approve = json!(["KruiseRollout/status", release(json!({"currentStepState": "StepReady"}))]);
    let unobserved = merged(changed_to("v1"), &json!({"status": {"observedGeneration": 5}}));
    let replaying = release(json!({"observedWorkloadGeneration": 6}));
    for (rule, rollout, workload, write) in [
        ("the template first", suspended(None), json!({}), restore),
        ("nothing until it is observed", suspended(None), unobserved, Value::Null),
        ("then the pause", suspended(None), changed_to("v1"), unpause),
        ("the bad version's gate stays shut", json!({}), changed_to("v1"), Value::Null),
        ("the restored version's opens", replaying, changed_to("v1"), approve),
    ] {
        assert_eq!(waiting(rollout, workload).on_undo(), write, "{rule}");
    }
    let bad = waiting(json!({}), json!({}));
    let to = bad.seen().template;
    assert_eq!(bad.on(Undo { to }), Value::Null, "to the present revision");
}

#[test]
fn a_release_that_replaced_an_unfinished_one_goes_back_to_the_stable_revision() {
    assert_eq!(waiting(json!({}), changed_to("v3")).previous(), [1]);
}
