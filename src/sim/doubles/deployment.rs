//! Kubernetes' Deployment controller. The test bed runs the real one.
//!
//! Left out: `Recreate`, and the proportional scaling of a Deployment that is paused part-way.

use chrono::TimeDelta;
use serde_json::Value;

use super::json::{Json, set_condition};
use super::versions::{Leeway, adopt, find, roll, total};
use super::{Time, Version};

pub const HASH_LABEL: &str = "pod-template-hash";
pub const REVISION: &str = "deployment.kubernetes.io/revision";
pub const TIMED_OUT: &str = "ProgressDeadlineExceeded";
/// The message that goes with it.
pub const LATE: &str = "the ReplicaSet has timed out progressing";

const DEFAULT_DEADLINE: i64 = 600;
const COMPLETE: &str = "NewReplicaSetAvailable";
const UPDATING: &str = "ReplicaSetUpdated";
/// A `minReadySeconds` from here on means never. A shorter one is ignored.
const NEVER: i64 = 1_000_000;

/// One pass. Returns when to make the next one at the latest.
pub fn reconcile(deployment: &mut Value, versions: &mut Vec<Version>, now: Time) -> Option<Time> {
    let (template, replicas) = (deployment.at("spec/template"), deployment.replicas());
    let is_paused = deployment.flag("spec/paused");
    // A paused Deployment makes no ReplicaSet for a new template.
    let new = (!is_paused || find(versions, template).is_some()).then(|| adopt(versions, template));
    match new.filter(|_| !is_paused) {
        Some(new) => update(deployment, versions, new),
        None => {
            let mut active = versions.iter_mut().filter(|version| version.wanted > 0);
            if let (Some(only), None) = (active.next(), active.next()) {
                only.wanted = replicas;
            }
        }
    }
    let counters = |deployment: &Value| ["updatedReplicas", "readyReplicas"].map(|it| deployment["status"].count(it));
    let (before, is_news) = (counters(deployment), !deployment.is_observed());
    count_pods(deployment, versions, new);
    let has_progressed = is_news || counters(deployment).iter().zip(before).any(|(now, then)| *now > then);
    follow_progress(deployment, new.map(|new| &versions[new]), has_progressed, now)
}

fn update(deployment: &Value, versions: &mut [Version], new: usize) {
    let replicas = deployment.replicas();
    let leeway = Leeway::of(deployment.at("spec/strategy/rollingUpdate"), replicas);
    if deployment.count("spec/minReadySeconds") < NEVER {
        return roll(versions, replicas, leeway, |position| if position == new { replicas } else { 0 });
    }
    // No new pod ever counts as available, so no old one goes.
    let room = replicas + leeway.surge - total(versions, |version| version.wanted);
    versions[new].wanted = (versions[new].wanted + room.max(0)).min(replicas);
}

/// Writes the counters of the status. `new` is the position of the present template, if it has one.
pub fn count_pods(deployment: &mut Value, versions: &[Version], new: Option<usize>) {
    let ready = total(versions, |version| version.ready);
    let available = if deployment.count("spec/minReadySeconds") < NEVER { ready } else { 0 };
    deployment.put("status/observedGeneration", deployment.count("metadata/generation"));
    deployment.put_count("status/replicas", total(versions, |version| version.pods));
    deployment.put_count("status/updatedReplicas", new.map_or(0, |new| versions[new].pods));
    deployment.put_count("status/readyReplicas", ready);
    deployment.put_count("status/availableReplicas", available);
}

pub fn is_complete(deployment: &Value) -> bool {
    let counters = ["replicas", "updatedReplicas", "availableReplicas"];
    counters.iter().all(|counter| deployment["status"].count(counter) == deployment.replicas())
}

/// A Deployment that has completed has no deadline, whatever becomes of its pods.
fn follow_progress(deployment: &mut Value, new: Option<&Version>, has_progressed: bool, now: Time) -> Option<Time> {
    let condition = deployment.condition("Progressing");
    let reason = condition.text("reason");
    let seconds = deployment.at("spec/progressDeadlineSeconds").as_i64().unwrap_or(DEFAULT_DEADLINE);
    let since = condition.time("lastUpdateTime").filter(|_| reason == UPDATING && !has_progressed);
    let end = since.unwrap_or(now) + TimeDelta::seconds(seconds);
    let has_one_version = deployment.at("status/replicas") == deployment.at("status/updatedReplicas");
    let (holds, next) = if deployment.flag("spec/paused") {
        (None, "DeploymentPaused")
    } else if is_complete(deployment) {
        (Some(true), COMPLETE)
    } else if seconds < NEVER && (now >= end || new.is_some_and(|new| new.is_overdue)) {
        (Some(false), TIMED_OUT)
    } else if (reason == COMPLETE && has_one_version) || (reason == TIMED_OUT && !has_progressed) {
        return None;
    } else {
        (Some(true), UPDATING)
    };
    if reason != next || (next == UPDATING && has_progressed) {
        let message = if next == TIMED_OUT { LATE } else { "" };
        set_condition(deployment, "Progressing", holds, next, message, now);
    }
    (next == UPDATING && seconds < NEVER).then_some(end)
}
