use super::deployment::deployment;
use super::*;

/// At step 2 of 3 of v2.
pub fn waiting(change: Value) -> Subject {
    let steps = json!([{"setWeight": 25}, {"pause": {}}, {"pause": {"duration": "1m"}}]);
    let usual = json!({
        "spec": {"replicas": 4, "template": template("v2"), "strategy": {"canary": {"steps": steps}}},
        "status": {
            "observedGeneration": "5", "phase": "Paused", "currentPodHash": "h2", "stableRS": "h1",
            "currentStepIndex": 1, "controllerPause": true, "pauseConditions": [{"reason": "CanaryPauseStep", "startTime": STARTED}],
            "replicas": 4, "availableReplicas": 4, "updatedReplicas": 1,
        },
    });
    subject(object(ARGO_ROLLOUT, usual, &change), None)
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
        "spec": {"strategy": {"canary": null, "blueGreen": {"autoPromotionEnabled": automatic, "autoPromotionSeconds": 30}}},
        "status": {"currentStepIndex": null, "pauseConditions": [{"reason": "BlueGreenPause", "startTime": STARTED}]},
    })
}

fn promoted(phase: &str) -> Value {
    status(
        json!({"phase": phase, "stableRS": "h2", "currentStepIndex": 3, "updatedReplicas": 4, "pauseConditions": null}),
    )
}

fn analysing() -> Value {
    let canary = json!({"currentStepAnalysisRunStatus": {"name": "web-1", "status": "Running"}});
    status(json!({"currentStepIndex": 0, "pauseConditions": null, "controllerPause": null, "canary": canary}))
}

fn timed(start: &str) -> Value {
    status(json!({"currentStepIndex": 2, "pauseConditions": [{"reason": "CanaryPauseStep", "startTime": start}]}))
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
        ("a timed pause", status(json!({"currentStepIndex": 2})), Waiting, (3, 3)),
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
        ("a pause of a later version", status(json!({"pauseConditions": [{"reason": "Other"}]})), NeedsPerson, (2, 3)),
        ("a phase of a later version", status(json!({"phase": "Other"})), NeedsPerson, (2, 3)),
        ("in an analysis", analysing(), Analysing, (1, 3)),
        ("past its deadline", status(json!({"phase": "Degraded"})), Failed, (2, 3)),
        ("aborted, with new pods left", aborted(1), Moving, (1, 3)),
        ("aborted, and blocked by a pause", paused(aborted(1)), Held, (1, 3)),
        ("aborted", aborted(0), RolledBack, (1, 3)),
        ("done", promoted("Healthy"), Done, (3, 3)),
        ("done, and paused for the next", paused(promoted("Paused")), Done, (3, 3)),
        ("blue-green, by hand", blue_green(false), Waiting, (1, 1)),
        ("blue-green, after some seconds", blue_green(true), Waiting, (1, 1)),
    ] {
        let seen = waiting(change).seen().progress;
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
fn it_shows_its_pauses_its_weight_and_its_analysis() {
    let progress = waiting(analysing()).seen().progress;
    assert_eq!(
        (progress.pauses, progress.weight, progress.analysis.as_deref()),
        (vec![2, 3], Some(25), Some("web-1: Running"))
    );
    for (duration, seconds) in [(json!("1h30m"), 5400), (json!(45), 45), (json!("45"), 45)] {
        let steps = json!([{}, {"pause": {"duration": duration}}]);
        let timed = waiting(json!({"spec": {"strategy": {"canary": {"steps": steps}}}})).seen().progress.timed;
        assert_eq!(timed.map(|pause| pause.length.num_seconds()), Some(seconds), "{duration}");
    }
}

#[test]
fn a_timed_pause_is_held_and_ended_by_its_start_and_never_by_a_suspension() {
    let start = |change, verb| waiting(change).on(verb)[1]["status"]["pauseConditions"][0]["startTime"].clone();
    assert_eq!(start(timed(STARTED), HoldPause), HELD);
    assert_eq!([waiting(timed(HELD)).on(HoldPause), waiting(timed(STARTED)).on(Suspend)], [Value::Null, Value::Null]);
    assert!(waiting(timed(HELD)).seen().has_a_held_pause() && !waiting(timed(STARTED)).seen().has_a_held_pause());
    let ended = start(timed(HELD), Approve { step: 3 });
    assert_eq!(waiting(timed(ended.as_str().unwrap())).seen().state(), Moving);
    assert_eq!(start(blue_green(true), Approve { step: 1 }), ended);
}

#[test]
fn a_controller_that_has_missed_an_approval_is_woken_again_and_again() {
    assert_eq!([waiting(json!({})).on(Mend), waiting(analysing()).on(Mend)], [Value::Null, Value::Null]);
    let missed = status(json!({"pauseConditions": null}));
    let first = waiting(missed.clone()).on(Mend)[1].clone();
    let second = waiting(merged(missed, &first)).on(Mend)[1].clone();
    assert!(first["status"]["message"].is_string() && second["status"]["message"].is_string() && first != second);
}

#[test]
fn the_way_back_restores_then_unpauses_then_skips_every_step() {
    let skip = json!(["ArgoRollout/status", {"status": {"promoteFull": true}}]);
    assert_eq!(waiting(paused(json!({}))).on_undo(), json!(["ArgoRollout", back_to_v1()]));
    assert_eq!(waiting(json!({"metadata": {"generation": 6}})).on_undo(), Value::Null);
    for (rule, change, write) in [
        ("anyone's pause", paused(json!({})), json!(["ArgoRollout", {"spec": {"paused": false}}])),
        ("its steps", json!({}), skip.clone()),
        ("an abort by the outage itself", aborted(0), skip),
        ("not observed yet", json!({"metadata": {"generation": 6}}), Value::Null),
        ("the stable template has no steps", promoted("Progressing"), Value::Null),
    ] {
        assert_eq!(waiting(change).on(Finish), write, "{rule}");
    }
}

#[test]
fn on_the_way_forward_only_a_retry_lifts_an_abort() {
    assert_eq!(waiting(aborted(1)).on(SkipSteps), Value::Null);
    assert_eq!(waiting(aborted(0)).on(Retry), json!(["ArgoRollout/status", {"status": {"abort": false}}]));
}

#[test]
fn an_undo_leaves_out_what_the_controller_has_put_into_a_replica_set() {
    let term = json!({"labelSelector": {"matchExpressions": [{"key": "rollouts-pod-template-hash"}]}});
    for (rules, left) in [
        (json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]}), Value::Null),
        (
            json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm": term}]}),
            json!({"podAntiAffinity": {}}),
        ),
    ] {
        let injected = json!({
            "metadata": {"annotations": {"rollout.argoproj.io/ephemeral-metadata": r#"{"labels": {"role": "stable"}}"#}},
            "spec": {"template": {"metadata": {"labels": {"role": "stable"}}, "spec": {"affinity": {"podAntiAffinity": rules}}}},
        });
        let mut subject = waiting(promoted("Healthy"));
        subject.give(&[injected, json!({})], &[]);
        let patch = merged(back_to_v1(), &json!({"spec": {"template": {"spec": {"affinity": left}}}}));
        assert_eq!(subject.on_undo(), json!(["ArgoRollout", patch]));
    }
}

#[test]
fn a_workload_ref_holds_the_template() {
    let referring = |observed: &str| {
        let mut change = promoted("Healthy");
        change["status"]["workloadObservedGeneration"] = json!(observed);
        subject(waiting(change).own, Some(deployment(&json!({}))))
    };
    assert_eq!(referring("4").seen().state(), Stale);
    assert_eq!(referring("5").seen().state(), Done);
    assert_eq!(referring("5").on_undo()[0], "Deployment");
}
