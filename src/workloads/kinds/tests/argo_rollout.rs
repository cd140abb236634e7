use super::deployment::deployment;
use super::*;
use crate::model::WorkloadState::*;
use crate::model::WorkloadVerb::*;

/// At step 2 of 3 of v2.
pub fn waiting(change: Value) -> Subject {
    let steps = json!([{"setWeight": 25}, {"pause": {}}, {"pause": {"duration": "1m"}}]);
    let usual = json!({
        "spec": {"replicas": 4, "template": template("v2"), "strategy": {"canary": {"steps": steps}}},
        "status": {
            "observedGeneration": "5", "phase": "Paused", "currentPodHash": "h2", "stableRS": "h1",
            "currentStepIndex": 1, "controllerPause": true, "pauseConditions": [{"reason": "CanaryPauseStep"}],
            "replicas": 4, "availableReplicas": 4, "updatedReplicas": 1,
        },
    });
    subject(object(WorkloadKind::ArgoRollout, usual, &change), None)
}

fn status(fields: Value) -> Value {
    json!({"status": fields})
}

fn paused(mut change: Value) -> Value {
    change["spec"]["paused"] = json!(true);
    change
}

fn blue_green(automatic: bool) -> Value {
    json!({
        "spec": {"strategy": {"canary": null, "blueGreen": {"autoPromotionEnabled": automatic}}},
        "status": {"currentStepIndex": null, "pauseConditions": [{"reason": "BlueGreenPause"}]},
    })
}

fn promoted(phase: &str) -> Value {
    status(
        json!({"phase": phase, "stableRS": "h2", "currentStepIndex": 3, "updatedReplicas": 4, "pauseConditions": null}),
    )
}

fn aborted(updated: i64) -> Value {
    status(
        json!({"phase": "Degraded", "abort": true, "abortedAt": "now", "currentStepIndex": 0, "updatedReplicas": updated}),
    )
}

#[test]
fn states() {
    let newer = |mut change: Value| {
        change["metadata"]["generation"] = json!(6);
        change
    };
    let restored = status(json!({"currentPodHash": "h1", "currentStepIndex": 3, "updatedReplicas": 3}));
    for (rule, change, state, step) in [
        ("at a gate", json!({}), Waiting, (2, 3)),
        ("a timed pause", status(json!({"currentStepIndex": 2})), Moving, (3, 3)),
        ("approved", status(json!({"pauseConditions": null})), Moving, (2, 3)),
        ("the gate of the last template", newer(json!({})), Stale, (0, 3)),
        ("the last release's success", newer(promoted("Healthy")), Stale, (0, 3)),
        ("paused", paused(json!({})), Held, (2, 3)),
        ("paused on its way back", paused(restored), Held, (3, 3)),
        (
            "inconclusive",
            status(json!({"pauseConditions": [{"reason": "InconclusiveAnalysisRun"}]})),
            NeedsPerson,
            (2, 3),
        ),
        ("past its deadline", status(json!({"phase": "Degraded"})), Failed, (2, 3)),
        ("aborted, with new pods left", aborted(1), Moving, (1, 3)),
        ("aborted, and blocked by a pause", paused(aborted(1)), Held, (1, 3)),
        ("aborted", aborted(0), RolledBack, (1, 3)),
        ("done", promoted("Healthy"), Done, (3, 3)),
        ("done, and paused for the next", paused(promoted("Paused")), Done, (3, 3)),
        ("blue-green, by hand", blue_green(false), Waiting, (1, 1)),
        ("blue-green, after some seconds", blue_green(true), Moving, (1, 1)),
    ] {
        let seen = waiting(change).seen();
        assert_eq!((seen.state, (seen.step, seen.steps)), (state, step), "{rule}");
    }
}

#[test]
fn an_approval_ends_one_wait_and_never_skips_a_step() {
    let write = json!(["ArgoRollout/status", {"status": {"pauseConditions": null}}]);
    for (rule, change, step, write) in [
        ("canary", json!({}), 2, write.clone()),
        ("blue-green", blue_green(false), 1, write),
        ("repeated", status(json!({"pauseConditions": null})), 2, Value::Null),
        ("meant for an earlier step", json!({}), 1, Value::Null),
        ("meant for another release", status(json!({"currentPodHash": "h3"})), 2, Value::Null),
        ("paused meanwhile", paused(json!({})), 2, Value::Null),
    ] {
        assert_eq!(waiting(change).on_template("h2", &Approve { step }), write, "{rule}");
    }
}

#[test]
fn an_undo_aborts_before_it_unpauses_and_restores_only_what_is_promoted() {
    let restore = json!({"spec": {"template": {"spec": {"containers": [{"image": "v1"}]}}}});
    let replaying = status(json!({"currentPodHash": "h1", "stableRS": "h2"}));
    for (rule, change, write) in [
        ("under way", paused(json!({})), json!(["ArgoRollout/status", {"status": {"abort": true}}])),
        ("aborted", paused(aborted(1)), json!(["ArgoRollout", {"spec": {"paused": false}}])),
        ("repeated", aborted(0), Value::Null),
        ("promoted", promoted("Healthy"), json!(["ArgoRollout", restore])),
        ("not observed yet", json!({"metadata": {"generation": 6}}), Value::Null),
        ("its steps again", replaying, json!(["ArgoRollout/status", {"status": {"pauseConditions": null}}])),
    ] {
        assert_eq!(waiting(change).on_undo(), write, "{rule}");
    }
}

#[test]
fn a_workload_ref_holds_the_template() {
    let referring = |observed: &str| {
        let mut change = promoted("Healthy");
        change["status"]["workloadObservedGeneration"] = json!(observed);
        Subject { referred: Some(deployment(&json!({}))), ..waiting(change) }
    };
    assert_eq!(referring("4").seen().state, Stale);
    assert_eq!(referring("5").seen().state, Done);
    assert_eq!(referring("5").on_undo()[0], "Deployment");
}
