//! An ApplicationSet's RollingSync steps, which select Applications and not clusters.

use serde_json::{Value, json};

use super::draft::{Draft, Original};
use crate::cli::commands::manifests::advice::is_automated;
use crate::cli::files::Document;

/// RollingSync's own default, for an app with no retry policy.
const RETRIES: u32 = 5;

pub fn applies(set: &Document) -> bool {
    set.value["spec"]["strategy"]["type"] == "RollingSync"
}

pub fn spec(draft: &mut Draft<'_>) -> Value {
    let strategy = draft.spec().at("strategy");
    draft.expect_keys(&strategy, &["type", "rollingSync", "deletionOrder"]);
    draft.expect_keys(&strategy.at("rollingSync"), &["steps"]);
    let deletion = strategy.at("deletionOrder");
    if deletion.value.is_some() && !deletion.is("AllAtOnce") {
        draft.warn(&deletion, "has no equivalent: without it, the set deletes its apps all at once");
    }
    let steps = strategy.at("rollingSync.steps");
    draft.trace("spec.stages", &steps);
    let stages: Value = steps.entries().iter().enumerate().map(|(index, step)| stage(draft, index, step)).collect();
    let mut spec = json!({
        "sourceRef": {"kind": "ApplicationSet", "name": draft.document.name()},
        "stages": stages,
    });
    let policy = draft.spec().at("template.spec.syncPolicy");
    if is_automated(draft.document) {
        draft.carry((&mut spec, "spec"), "sync.prune", &policy.at("automated.prune"));
        draft.carry((&mut spec, "spec"), "sync.allowEmpty", &policy.at("automated.allowEmpty"));
        if policy.at("automated.selfHeal").value == Some(&Value::Bool(true)) {
            spec["drift"] = "Repair".into();
        }
    }
    if policy.at("retry").value.is_none() {
        spec["sync"]["retry"]["limit"] = RETRIES.into();
    }
    spec
}

fn stage(draft: &mut Draft<'_>, index: usize, step: &Original<'_>) -> Value {
    let path = format!("spec.stages[{index}]");
    let mut stage = json!({"name": format!("step {}", index + 1)});
    draft.expect_keys(step, &["matchExpressions", "maxUpdate"]);
    draft.carry((&mut stage, &path), "applications.selector.matchExpressions", &step.at("matchExpressions"));
    let limit = step.at("maxUpdate");
    if limit.value.is_none_or(Value::is_null) || limit.is("100%") {
        stage["maxUnavailable"] = "100%".into();
    } else if limit.value == Some(&json!(0)) || limit.is("0") || limit.is("0%") {
        stage["approval"] = "Manual".into();
        draft.warn(&limit, "became approval: Manual; once approved, the stage takes one cluster at a time");
    } else {
        // N clusters with one app each are never more than N apps.
        draft.carry((&mut stage, &path), "maxUnavailable", &limit);
        stage["applications"]["maxParallel"] = 1.into();
        draft.warn(
            &limit,
            "now counts clusters, each syncing one app at a time; raise applications.maxParallel if they hold several",
        );
    }
    stage
}
