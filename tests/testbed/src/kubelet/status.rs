//! The status that a pod's fate gives it.

use serde_json::{Value, json};

use super::Fate;
use crate::json_api::{condition, items, text};

/// A strategic merge patch of the status, unless the pod has that status already.
pub(super) fn patch(pod: &Value, fate: Fate, now: &str) -> Option<Value> {
    let runs_once = pod["spec"]["restartPolicy"] == "Never";
    let phase = match (fate, runs_once) {
        (Fate::Hangs, _) => return None,
        (Fate::Works, true) => "Succeeded",
        (Fate::Fails | Fate::Crashes, true) => "Failed",
        (_, false) => "Running",
    };
    let was = text(pod, "/status/phase");
    if matches!(was, "Succeeded" | "Failed") {
        return None;
    }
    let works = fate == Fate::Works && !runs_once;
    let is_open = |gate: &Value| condition(pod, text(gate, "/conditionType"))["status"] == "True";
    let is_ready = works && items(pod, "/spec/readinessGates").iter().all(is_open);
    // A condition that stays as it is keeps its time, which `minReadySeconds` counts from.
    let conditions: Vec<_> = [("ContainersReady", works), ("Ready", is_ready)]
        .into_iter()
        .map(|(kind, holds)| (kind, if holds { "True" } else { "False" }))
        .filter(|(kind, status)| condition(pod, kind)["status"] != *status)
        .map(|(kind, status)| json!({"type": kind, "status": status, "lastTransitionTime": now}))
        .collect();
    let containers = items(pod, "/spec/containers");
    let images = |list: &[Value]| list.iter().map(|it| it["image"].clone()).collect::<Vec<_>>();
    let has_started = runs_once || images(containers) == images(items(pod, "/status/containerStatuses"));
    if was == phase && conditions.is_empty() && has_started {
        return None;
    }
    let mut status = json!({"phase": phase, "conditions": conditions});
    if !runs_once {
        status["containerStatuses"] = containers.iter().map(|it| container_status(it, works, now)).collect();
    }
    // The watch may be behind. A second patch from an older version would give `Ready` a later time, which
    // no kubelet does, and which echelon rightly reads as a spell of not being ready that it has missed.
    Some(json!({"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status}))
}

/// Kruise takes an update in place for finished once the `imageID` has changed.
fn container_status(container: &Value, works: bool, now: &str) -> Value {
    let state =
        if works { json!({"running": {"startedAt": now}}) } else { json!({"waiting": {"reason": "CrashLoopBackOff"}}) };
    json!({
        "name": container["name"],
        "image": container["image"],
        "imageID": format!("testbed://{}", text(container, "/image")),
        "ready": works,
        "restartCount": 0,
        "state": state,
    })
}
