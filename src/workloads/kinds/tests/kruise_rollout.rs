use super::deployment::deployment;
use super::*;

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
                "observedWorkloadGeneration": 5, "stableRevision": "h1", "lastUpdateTime": STARTED,
                "currentStepIndex": 1, "currentStepState": "StepPaused",
            },
        },
    });
    let held = json!({"metadata": {"annotations": {IN_PROGRESS: "{}"}}, "spec": {"paused": true}});
    let workload = deployment(&merged(held, &workload));
    subject(object(KRUISE_ROLLOUT, usual, &rollout), Some(workload))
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

fn timed() -> Value {
    json!({"spec": {"strategy": {"canary": {"steps": [{"pause": {"duration": 60}}, {}, {}]}}}})
}

fn free() -> Value {
    json!({"metadata": {"annotations": {IN_PROGRESS: ""}}, "spec": {"paused": false}})
}

fn converged() -> Value {
    merged(free(), &json!({"status": {"replicas": 3, "updatedReplicas": 3}}))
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
    let late = json!({"status": {"conditions": [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]}});
    let refusing = json!({"status": {"message": "new version releasing detected, please rollback first"}});
    let done = || healthy("True", "Completed");
    for (rule, rollout, workload, state, step) in [
        ("at a gate", same(), same(), Waiting, 1),
        ("pods are coming", release(json!({"currentStepState": "StepUpgrade"})), same(), Moving, 1),
        ("approved", release(json!({"currentStepState": "StepReady"})), same(), Moving, 1),
        ("a timed pause", timed(), same(), Waiting, 1),
        ("a step state of a later version", release(json!({"currentStepState": "Other"})), same(), NeedsPerson, 1),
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
        let seen = waiting(rollout, workload).seen().progress;
        assert_eq!((seen.state, seen.step), (state, step), "{rule}");
    }
}

#[test]
fn a_cancelled_release_is_marked_completed_so_that_argo_cd_reads_it_well() {
    let completed = json!(["KruiseRollout/status", release(json!({"currentStepState": "Completed"}))]);
    assert_eq!(waiting(healthy("False", "StepPaused"), converged()).on(Mend), completed);
    assert_eq!(waiting(healthy("False", "StepPaused"), free()).on(Mend), Value::Null, "not before its pods are back");
    assert_eq!(waiting(json!({}), json!({})).on(Mend), Value::Null);
}

#[test]
fn it_gates_no_template_while_it_ends_a_release() {
    let last_step = release(json!({"currentStepIndex": 2, "currentStepState": "StepReady"}));
    for (rollout, is_closing) in
        [(json!({}), false), (reason("Finalising"), true), (reason("Cancelling"), true), (last_step, true)]
    {
        assert_eq!(waiting(rollout.clone(), json!({})).seen().progress.is_closing, is_closing, "{rollout}");
    }
}

#[test]
fn a_timed_pause_is_held_by_its_start_which_it_gets_back() {
    let held = || merged(timed(), &release(json!({"lastUpdateTime": HELD})));
    let wrote = |fields| json!(["KruiseRollout/status", release(fields)]);
    assert_eq!(waiting(timed(), json!({})).on(HoldPause), wrote(json!({"lastUpdateTime": HELD})));
    let approved = wrote(json!({"lastUpdateTime": STARTED, "currentStepState": "StepReady"}));
    assert_eq!(waiting(held(), json!({})).on(Approve { step: 1 }), approved);
    assert_eq!(
        waiting(merged(held(), &reason("Cancelling")), json!({})).on(Mend),
        wrote(json!({"lastUpdateTime": STARTED}))
    );
}

#[test]
fn the_pods_of_its_canary_deployment_are_counted() {
    let driver = json!({"batchrelease.rollouts.kruise.io/control-info": r#"{"name": "web"}"#});
    let beside =
        json!({"metadata": {"ownerReferences": owner("canary"), "annotations": driver}, "spec": {"replicas": 1}});
    let mut subject = waiting(json!({}), json!({}));
    subject.give(&[json!({}), beside], &[(2, false), (1, true)]);
    assert!(subject.seen().pods.are_lacking() && subject.seen().revisions.len() == 1);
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
        ("between pauses", release(json!({"currentStepState": "StepUpgrade"})), Suspend, write(Some(US), true)),
        ("a pause needs none", json!({}), Suspend, Value::Null),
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
fn the_way_back_restores_then_unpauses_and_hurries_only_the_restored_template() {
    assert_eq!(waiting(suspended(None), json!({})).on_undo(), json!(["Deployment", back_to_v1()]));
    let unpause = json!(["KruiseRollout", {"spec": {"strategy": {"paused": false}}}]);
    let wrote = |fields| json!(["KruiseRollout/status", release(fields)]);
    let unobserved = merged(changed_to("v1"), &json!({"status": {"observedGeneration": 5}}));
    let replaying = || release(json!({"observedWorkloadGeneration": 6}));
    let forgotten = merged(free(), &json!({"spec": {"paused": true}}));
    let controlled = merged(
        forgotten.clone(),
        &json!({"metadata": {"annotations": {"batchrelease.rollouts.kruise.io/control-info": "{}"}}}),
    );
    for (rule, rollout, workload, write) in [
        ("nothing until it is observed", suspended(None), unobserved, Value::Null),
        ("then the pause", suspended(None), changed_to("v1"), unpause),
        ("the bad version's gate stays shut", json!({}), changed_to("v1"), Value::Null),
        (
            "the restored version's opens",
            replaying(),
            changed_to("v1"),
            wrote(json!({"currentStepState": "StepReady"})),
        ),
        (
            "or it jumps to the last",
            merged(replaying(), &timed()),
            changed_to("v1"),
            wrote(json!({"nextStepIndex": 3})),
        ),
        (
            "or it leaves the last step but one without waiting for its pods",
            merged(replaying(), &release(json!({"currentStepState": "StepUpgrade"}))),
            changed_to("v1"),
            wrote(json!({"currentStepState": "StepReady"})),
        ),
        (
            "the last step's pods are waited for",
            merged(replaying(), &release(json!({"currentStepIndex": 2, "currentStepState": "StepUpgrade"}))),
            changed_to("v1"),
            Value::Null,
        ),
        (
            "a pause that Kruise has left",
            reason("Finalising"),
            forgotten,
            json!(["Deployment", {"spec": {"paused": false}}]),
        ),
        ("but not one that it still uses", reason("Cancelling"), controlled, Value::Null),
    ] {
        assert_eq!(waiting(rollout, workload).on(Finish), write, "{rule}");
    }
}

#[test]
fn a_release_that_replaced_an_unfinished_one_goes_back_to_the_stable_revision() {
    assert_eq!(waiting(json!({}), changed_to("v3")).previous(), [1]);
}

#[test]
fn the_stable_revision_of_a_stateful_set_has_its_whole_name() {
    let rollout = waiting(release(json!({"stableRevision": "web-h1"})), json!({})).own;
    let set = stateful_set::claimed(
        3,
        1,
        json!({"spec": {"template": template("v3")}, "status": {"updateRevision": "web-h3"}}),
    );
    assert_eq!(subject(rollout, Some(set.own)).previous(), [1]);
}
