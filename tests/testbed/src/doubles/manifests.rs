//! The objects that in-cluster controllers act on, each for an app named `web` with four pods.

use serde_json::{Value, json};

use super::{ARGO_ROLLOUT, CLONE_SET, KRUISE_ROLLOUT};
use crate::Kind;
use crate::json_api::{DEPLOYMENT, STATEFUL_SET};
use crate::manifests::{self, merged};

/// Waits at step 1 with one new pod, and at step 2 with two. `strategy` is canary or blueGreen.
pub fn kruise_rollout(Kind(api_version, kind): Kind, strategy: &str) -> Value {
    let mut metadata = json!({"name": "web"});
    // Argo CD's health script fails on blue-green, and Argo CD then refuses to sync the app.
    if strategy == "blueGreen" {
        metadata["annotations"] = json!({"argocd.argoproj.io/ignore-healthcheck": "true"});
    }
    json!({
        "apiVersion": KRUISE_ROLLOUT.0,
        "kind": "Rollout",
        "metadata": metadata,
        "spec": {
            "workloadRef": {"apiVersion": api_version, "kind": kind, "name": "web"},
            "strategy": {strategy: {"steps": [{"replicas": 1}, {"replicas": "50%"}]}},
        },
    })
}

/// Waits at step 2 with one new pod, and at step 4 with two.
pub fn argo_canary(version: &str) -> Value {
    let steps = json!([{"setWeight": 25}, {"pause": {}}, {"setWeight": 50}, {"pause": {}}]);
    workload(ARGO_ROLLOUT, version, json!({"strategy": {"canary": {"steps": steps}}}))
}

/// Waits for its promotion, which is step 1. It needs [`service`].
pub fn argo_blue_green(version: &str) -> Value {
    let settings = json!({"activeService": "web", "autoPromotionEnabled": false, "scaleDownDelaySeconds": 1});
    workload(ARGO_ROLLOUT, version, json!({"strategy": {"blueGreen": settings}}))
}

pub fn clone_set(version: &str) -> Value {
    workload(CLONE_SET, version, json!({}))
}

pub fn deployment(version: &str) -> Value {
    workload(DEPLOYMENT, version, json!({}))
}

/// Its pods are managed in parallel, so a broken one does not keep a newer template out.
pub fn stateful_set(version: &str) -> Value {
    workload(STATEFUL_SET, version, json!({"serviceName": "web", "podManagementPolicy": "Parallel"}))
}

pub fn service() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "web"},
        "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]},
    })
}

pub fn ingress() -> Value {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        // Nothing gives it an address, for which Argo CD would wait.
        "metadata": {"name": "web", "annotations": {"argocd.argoproj.io/ignore-healthcheck": "true"}},
        "spec": {"ingressClassName": "nginx", "rules": [{"host": "web.example.invalid", "http": {"paths": paths}}]},
    })
}

/// An analysis that asks a [`Webhook`](crate::Webhook) `count` times, a second apart. It passes on `Pass`,
/// fails on `Fail`, and is inconclusive on any other answer.
pub fn analysis_template(name: &str, url: &str, count: u32) -> Value {
    json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "AnalysisTemplate",
        "metadata": {"name": name},
        "spec": {"metrics": [{
            "name": "verdict",
            "interval": "1s",
            "count": count,
            "successCondition": "result == 'Pass'",
            "failureCondition": "result == 'Fail'",
            "provider": {"web": {"url": url, "method": "POST", "jsonBody": {"from": name}, "jsonPath": "{$.verdict}"}},
        }]},
    })
}

fn workload(Kind(api_version, kind): Kind, version: &str, mut spec: Value) -> Value {
    spec["replicas"] = json!(4);
    spec["progressDeadlineSeconds"] = Value::Null;
    let patch = json!({"apiVersion": api_version, "kind": kind, "spec": spec});
    merged(manifests::deployment("web", version), &patch)
}
