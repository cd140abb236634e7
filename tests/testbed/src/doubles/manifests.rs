//! The objects that the doubles control, each for an app named `web`.

use serde_json::{Value, json};

use crate::manifests::{deployment, merged};

/// Waits at steps 1 and 2. `kind` is Deployment or CloneSet, and `strategy` canary or blueGreen.
pub fn kruise_rollout(kind: &str, strategy: &str) -> Value {
    let api_version = if kind == "CloneSet" { super::CLONE_SET.0 } else { "apps/v1" };
    let mut metadata = json!({"name": "web"});
    // Argo CD's health script fails on blue-green, and Argo CD then refuses to sync the app.
    if strategy == "blueGreen" {
        metadata["annotations"] = json!({"argocd.argoproj.io/ignore-healthcheck": "true"});
    }
    json!({
        "apiVersion": super::KRUISE_ROLLOUT.0,
        "kind": "Rollout",
        "metadata": metadata,
        "spec": {
            "workloadRef": {"apiVersion": api_version, "kind": kind, "name": "web"},
            "strategy": {strategy: {"steps": [{"replicas": 1}, {"replicas": "50%"}]}},
        },
    })
}

/// Two replicas. Waits at steps 2 and 4.
pub fn argo_canary(version: &str) -> Value {
    let steps = json!([{"setWeight": 50}, {"pause": {}}, {"setWeight": 100}, {"pause": {}}]);
    workload(super::ARGO_ROLLOUT, version, json!({"replicas": 2, "strategy": {"canary": {"steps": steps}}}))
}

/// One replica. Waits for its promotion, which is step 1.
pub fn argo_blue_green(version: &str) -> Value {
    let strategy = json!({"blueGreen": {"activeService": "web", "autoPromotionEnabled": false}});
    workload(super::ARGO_ROLLOUT, version, json!({"strategy": strategy}))
}

/// Four replicas.
pub fn clone_set(version: &str) -> Value {
    workload(super::CLONE_SET, version, json!({"replicas": 4}))
}

fn workload(crate::Kind(api_version, kind): crate::Kind, version: &str, mut spec: Value) -> Value {
    spec["progressDeadlineSeconds"] = Value::Null;
    let patch = json!({"apiVersion": api_version, "kind": kind, "spec": spec});
    merged(deployment("web", version), &patch)
}
