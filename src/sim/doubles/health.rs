//! What Argo CD's own health scripts make of each kind, which is often not how it is.

use serde_json::Value;

use super::json::Json;
use super::{clone_set, deployment, stateful_set};

pub const IGNORED: &str = "argocd.argoproj.io/ignore-healthcheck";

/// From best to worst. An Application shows its worst resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Healthy,
    Suspended,
    Progressing,
    Degraded,
    /// The script itself has failed.
    Unknown,
}

pub fn of(object: &Value) -> Health {
    match object.text("kind") {
        _ if object.annotation(IGNORED).is_some() => Health::Healthy,
        "Deployment" => of_deployment(object),
        "StatefulSet" => of_stateful_set(object),
        "CloneSet" => of_clone_set(object),
        _ if object.text("apiVersion").starts_with("argoproj.io") => of_argo_rollout(object),
        _ => of_kruise_rollout(object),
    }
}

fn of_deployment(deployment: &Value) -> Health {
    if deployment.flag("spec/paused") {
        Health::Suspended
    } else if !deployment.is_observed() {
        Health::Progressing
    } else if deployment.condition("Progressing")["reason"] == deployment::TIMED_OUT {
        Health::Degraded
    } else if deployment::is_complete(deployment) {
        Health::Healthy
    } else {
        Health::Progressing
    }
}

/// A set that has updated all that its partition allows is Healthy.
fn of_stateful_set(set: &Value) -> Health {
    let due = set.replicas() - set.count(stateful_set::PARTITION);
    let is_there = set.count("status/readyReplicas") >= set.replicas() && set.count("status/updatedReplicas") >= due;
    if set.is_observed() && is_there { Health::Healthy } else { Health::Progressing }
}

fn of_clone_set(set: &Value) -> Health {
    let status = &set["status"];
    if !set.is_observed() {
        Health::Progressing
    } else if set.flag("spec/updateStrategy/paused") || status["updatedAvailableReplicas"].is_null() {
        Health::Suspended
    } else if *set.at(clone_set::PARTITION) != 0 && set.count("metadata/generation") > 1 {
        match status["expectedUpdatedReplicas"].as_i64() {
            None => Health::Unknown,
            Some(expected) if status.count("updatedReplicas") >= expected => Health::Suspended,
            Some(_) => Health::Progressing,
        }
    } else if status["updatedAvailableReplicas"] == status["replicas"] {
        Health::Healthy
    } else {
        Health::Degraded
    }
}

fn of_argo_rollout(rollout: &Value) -> Health {
    match rollout.text("status/phase") {
        _ if rollout.text("status/observedGeneration").parse() != Ok(rollout.count("metadata/generation")) => {
            Health::Progressing
        }
        "Healthy" => Health::Healthy,
        "Paused" => Health::Suspended,
        "Degraded" => Health::Degraded,
        _ => Health::Progressing,
    }
}

/// A cancelled release keeps its last step state, and so reads Progressing until the next one has ended.
fn of_kruise_rollout(rollout: &Value) -> Health {
    match (rollout.text("status/phase"), rollout.at("status/canaryStatus/currentStepState").as_str()) {
        _ if !rollout.is_observed() => Health::Progressing,
        (_, None) => Health::Unknown,
        ("Progressing", Some("StepPaused")) => Health::Suspended,
        ("Healthy", Some("Completed")) => Health::Healthy,
        _ => Health::Progressing,
    }
}
