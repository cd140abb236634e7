//! The admission webhook of Kruise Rollouts, which holds a new template back in the very write that brings it.
//!
//! It marks a workload whatever its Rollout is doing. But a Rollout that is finishing or cancelling wipes the mark,
//! so such a template is either not gated at all or left held by nobody.

use serde_json::{Value, json};

use super::Version;
use super::json::Json;
use super::kruise_styles::{ORIGINAL_STRATEGY, STRATEGY, edit_strategy, hold_every_pod};
use super::versions::find;

pub const IN_PROGRESS: &str = "rollouts.kruise.io/in-progressing";
pub const STABLE_REVISION: &str = "rollouts.kruise.io/stable-revision";
pub const WORKLOAD_TYPE: &str = "rollouts.kruise.io/workload-type";
const ROLLOUT_ID: &str = "rollouts.kruise.io/rollout-id";

/// Edits an update of the workload that `rollout` refers to. Only a Deployment needs its `versions`.
pub fn admit(new: &mut Value, old: &Value, rollout: &Value, versions: &[Version]) {
    if old.is_null() || new.label(WORKLOAD_TYPE).is_none() || rollout.flag("spec/disabled") {
        return;
    }
    let is_release = match new.annotation(ROLLOUT_ID) {
        Some(id) => old.annotation(ROLLOUT_ID) != Some(id),
        None => new.at("spec/template") != old.at("spec/template"),
    };
    let is_deployment = new["kind"] == "Deployment";
    if is_deployment && new.annotation(IN_PROGRESS).is_some() {
        return keep_held(new, is_release);
    }
    if !is_release || new.replicas() == 0 {
        return;
    }
    if is_deployment {
        let present = find(versions, new.at("spec/template"));
        let active = versions.iter().enumerate().filter(|(_, version)| version.wanted > 0);
        if active.clone().next().is_none() {
            return;
        }
        let others = active.filter(|(position, _)| Some(*position) != present);
        if let Some((_, stable)) = others.min_by_key(|(_, version)| version.revision) {
            new.mark("labels", STABLE_REVISION, Some(&stable.hash));
        }
    }
    hold_every_pod(new);
    let state = json!({"rolloutName": rollout.text("metadata/name")});
    new.mark("annotations", IN_PROGRESS, Some(&state.to_string()));
}

/// Only blue-green lets a Deployment run unpaused during a release.
fn keep_held(deployment: &mut Value, is_release: bool) {
    if is_release || deployment.annotation(ORIGINAL_STRATEGY).is_none() {
        deployment.put("spec/paused", true);
    }
    if deployment.annotation(STRATEGY).is_some() {
        deployment.put("spec/strategy", json!({"type": "Recreate"}));
        if is_release {
            edit_strategy(deployment, |strategy| strategy.put("paused", true));
        }
    }
}
