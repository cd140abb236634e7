//! Objects that tests store or commit. A *version* is an image's tag.

use serde_json::{Value, json};

use crate::NAMESPACE;
use crate::json_api::text;

/// The image of every workload. Nothing ever pulls it.
pub const IMAGE: &str = "example.invalid/app";

pub(crate) fn is_bad(version: &str) -> bool {
    version.contains("bad")
}

pub(crate) fn crashes_late(version: &str) -> bool {
    version.contains("crash")
}

/// The version of a pod, or of a workload's pod template.
pub fn version_of(object: &Value) -> &str {
    let pod = object.pointer("/spec/template").unwrap_or(object);
    let image = text(pod, "/spec/containers/0/image");
    image.rsplit_once(':').map_or("", |(_, tag)| tag)
}

/// One replica. A bad version turns Degraded in two seconds.
pub fn deployment(name: &str, version: &str) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": 1,
            "progressDeadlineSeconds": if is_bad(version) { 2 } else { 600 },
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers(version)}},
        },
    })
}

/// A pod that Argo CD runs in `phase` (`PreSync`, `PostSync`) of each sync. It ends as the
/// [`Fate`](crate::Fate) of `version` says.
pub fn hook(phase: &str, version: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "hook-", "annotations": {"argocd.argoproj.io/hook": phase}},
        "spec": {"restartPolicy": "Never", "containers": containers(version)},
    })
}

pub fn budget(name: &str, spec: &Value) -> Value {
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    json!({"apiVersion": "echelon.dev/v1alpha1", "kind": "RolloutBudget", "metadata": metadata, "spec": spec})
}

pub fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}})
}

/// An AppProject that allows everything.
pub fn project(name: &str) -> Value {
    json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "AppProject",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        },
    })
}

/// Argo CD's secret for a cluster, limited to the namespace of the same name.
pub fn cluster_secret(name: &str, server: &str, token: &str, labels: &Value) -> Value {
    let mut labels = labels.clone();
    labels["argocd.argoproj.io/secret-type"] = json!("cluster");
    let config = json!({"bearerToken": token, "tlsClientConfig": {"insecure": true}, "disableCompression": true});
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels},
        "stringData": {"name": name, "server": server, "namespaces": name, "config": config.to_string()},
    })
}

pub fn rollout(name: &str, spec: &Value) -> Value {
    json!({
        "apiVersion": "echelon.dev/v1alpha1",
        "kind": "ProgressiveRollout",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": spec,
    })
}

/// A stage for the clusters labelled `env: NAME`, with `fields` merged over it.
pub fn stage(name: &str, fields: Value) -> Value {
    merged(json!({"name": name, "clusters": {"selector": {"matchLabels": {"env": name}}}}), &fields)
}

/// `base` after a JSON merge patch.
pub fn merged(base: Value, patch: &Value) -> Value {
    let Value::Object(fields) = patch else {
        return patch.clone();
    };
    let mut object = match base {
        Value::Object(object) => object,
        _ => Default::default(),
    };
    for (key, value) in fields {
        let old = object.remove(key).unwrap_or_default();
        if !value.is_null() {
            object.insert(key.clone(), merged(old, value));
        }
    }
    Value::Object(object)
}

fn containers(version: &str) -> Value {
    json!([{"name": "app", "image": format!("{IMAGE}:{version}")}])
}
