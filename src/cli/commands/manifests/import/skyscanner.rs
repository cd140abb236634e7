//! `ProgressiveSync`, and the two schemas of the `ProgressiveRollout` that came before it.

use serde_json::{Value, json};

use super::draft::{Draft, Original};

pub fn spec(draft: &mut Draft<'_>) -> Value {
    let old = draft.spec();
    draft.expect_keys(&old, &["sourceRef", "appSetRef", "syncOptions", "stages"]);
    draft.expect_keys(&old.at("syncOptions"), &["prune"]);
    let set = old.at("appSetRef").or(old.at("sourceRef"));
    draft.expect_keys(&set, &["apiGroup", "kind", "name"]);

    let stages = old.at("stages").entries();
    // Both schemas have the same apiVersion and kind, so only their keys tell them apart.
    let has_targets =
        |stage: &Original<'_>| ["targets", "maxTargets", "maxParallel"].iter().any(|key| stage.at(key).value.is_some());
    let by_targets = draft.document.kind() == "ProgressiveSync" || stages.iter().any(has_targets);
    let stages = stages.iter().enumerate().map(|(index, old)| {
        let (mut stage, path) = (json!({}), format!("spec.stages[{index}]"));
        let convert = if by_targets { with_targets } else { with_clusters };
        let quota = convert(draft, old, &mut stage, &path);
        draft.carry((&mut stage, &path), "name", &old.at("name"));
        draft.carry((&mut stage, &path), "maxClusters", &quota);
        if index > 0 && quota.value.is_some() && !quota.is("100%") {
            draft.warn(
                &quota,
                "now also counts the selected clusters that earlier stages updated; raise it if there are any",
            );
        }
        stage
    });
    let mut spec = json!({"sourceRef": {"kind": "ApplicationSet"}, "stages": stages.collect::<Value>()});
    draft.carry((&mut spec, "spec"), "sourceRef.kind", &set.at("kind"));
    draft.carry((&mut spec, "spec"), "sourceRef.name", &set.at("name"));
    if !by_targets {
        // That controller always pruned.
        spec["sync"]["prune"] = true.into();
    }
    draft.carry((&mut spec, "spec"), "sync.prune", &old.at("syncOptions.prune"));
    spec
}

/// Fills a stage in from the later schema, and returns its quota.
fn with_targets<'a>(draft: &mut Draft<'_>, old: &Original<'a>, stage: &mut Value, path: &str) -> Original<'a> {
    draft.expect_keys(old, &["name", "maxParallel", "maxTargets", "targets"]);
    draft.expect_keys(&old.at("targets"), &["clusters"]);
    draft.expect_keys(&old.at("targets.clusters"), &["selector"]);
    draft.carry((stage, path), "maxUnavailable", &old.at("maxParallel"));
    draft.carry((stage, path), "clusters.selector", &old.at("targets.clusters.selector"));
    old.at("maxTargets")
}

/// Fills a stage in from the earlier schema, and returns its quota.
fn with_clusters<'a>(draft: &mut Draft<'_>, old: &Original<'a>, stage: &mut Value, path: &str) -> Original<'a> {
    let keys = ["name", "maxUnavailable", "maxClusters", "clusters", "topologyKey", "requeue"];
    draft.expect_keys(old, &keys);
    draft.expect_keys(&old.at("clusters"), &["selector", "topologyKey"]);
    draft.expect_keys(&old.at("requeue"), &["selector", "attempts", "interval"]);
    for keys in ["maxUnavailable", "clusters.selector", "requeue.selector", "requeue.attempts", "requeue.interval"] {
        draft.carry((stage, path), keys, &old.at(keys));
    }
    let topology = old.at("clusters.topologyKey").or(old.at("topologyKey"));
    draft.carry((stage, path), "clusters.topologyKey", &topology);
    old.at("maxClusters")
}
