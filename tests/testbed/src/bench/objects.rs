//! The benchmark's clusters, ApplicationSets, Applications and rollouts.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use chrono::{SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::NAMESPACE;
use crate::manifests::{self, merged, stage};

/// The first clusters, which go one at a time.
pub const CANARIES: usize = 11;

/// An ApplicationSet with one Application in each of the first `clusters` clusters.
#[derive(Clone)]
pub struct Service {
    pub name: String,
    pub clusters: usize,
    /// Gives its Applications four labels, Helm values, 25 resources and a full history.
    pub large: bool,
    /// Each Application has an Argo Rollout of its own name, in place of the Deployment.
    pub stepped: bool,
    /// The share of its production clusters that goes at once.
    pub percent: usize,
}

/// The commit of a release. The fleet starts on release 0.
pub fn commit(release: usize) -> String {
    let mut random = fastrand::Rng::with_seed(release as u64);
    std::iter::repeat_with(|| random.digit(16)).take(40).collect()
}

/// A second ahead. RollingSync takes an operation for its own only if it starts in a later whole
/// second than its request, and would otherwise be charged for a repeat.
pub fn timestamp() -> String {
    (Utc::now() + TimeDelta::seconds(1)).to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn cluster_name(cluster: usize) -> String {
    format!("cluster-{cluster:05}")
}

pub fn server(cluster: usize) -> String {
    format!("https://{}.example.invalid", cluster_name(cluster))
}

fn env(cluster: usize) -> &'static str {
    if cluster < CANARIES { "canary" } else { "prod" }
}

pub fn cluster_secret(cluster: usize) -> Value {
    let name = cluster_name(cluster);
    let config = json!({"bearerToken": "t".repeat(900), "tlsClientConfig": {"insecure": true}});
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "name": name,
            "namespace": NAMESPACE,
            "labels": {"argocd.argoproj.io/secret-type": "cluster", "env": env(cluster)},
        },
        "data": {
            "name": BASE64.encode(&name),
            "server": BASE64.encode(server(cluster)),
            "config": BASE64.encode(config.to_string()),
        },
    })
}

impl Service {
    pub fn new(name: &str, clusters: usize) -> Self {
        Self { name: name.to_owned(), clusters, large: false, stepped: false, percent: 10 }
    }

    pub fn app_name(&self, cluster: usize) -> String {
        format!("{}-{}", self.name, cluster_name(cluster))
    }

    /// How many of the clusters after the canaries go at a time.
    pub fn wave(&self) -> usize {
        (self.clusters.saturating_sub(CANARIES) * self.percent / 100).max(1)
    }

    pub fn rollout(&self) -> Value {
        let share = format!("{}%", self.percent);
        let stages = [stage("canary", json!({"maxUnavailable": 1})), stage("prod", json!({"maxUnavailable": share}))];
        self.rollout_of(&stages)
    }

    pub fn rollout_of(&self, stages: &[Value]) -> Value {
        manifests::rollout(&self.name, &json!({"sourceRef": {"name": self.name}, "minHealthy": "0s", "stages": stages}))
    }

    pub fn set(&self, rolling_sync: bool) -> Value {
        let mut set = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "ApplicationSet",
            "metadata": {"name": self.name, "namespace": NAMESPACE},
            "spec": {
                "generators": [{"clusters": {"selector": {"matchExpressions": [{"key": "env", "operator": "Exists"}]}}}],
                "template": {
                    "metadata": {"name": format!("{}-{{{{name}}}}", self.name), "labels": {"env": "{{metadata.labels.env}}", "service": self.name}},
                    "spec": self.spec("{{name}}", "{{server}}"),
                },
            },
        });
        if rolling_sync {
            let step = |env, budget| json!({"matchExpressions": [{"key": "env", "operator": "In", "values": [env]}], "maxUpdate": budget});
            let steps = [step("canary", json!(1)), step("prod", json!(format!("{}%", self.percent)))];
            set["spec"]["strategy"] = json!({"type": "RollingSync", "rollingSync": {"steps": steps}});
        }
        set
    }

    /// As the set would make it, and Synced and Healthy on release 0.
    pub fn app(&self, cluster: usize, set_uid: &str) -> Value {
        let spec = self.spec(&cluster_name(cluster), &server(cluster));
        let (source, now) = (&spec["source"], timestamp());
        let mut labels = json!({"env": env(cluster), "service": self.name});
        if self.large {
            labels = merged(labels, &json!({"cluster": cluster_name(cluster), "team": "platform"}));
        }
        let entries = if self.large { 10 } else { 1 };
        let history = (0..entries).map(
            |id| json!({"id": id, "revision": commit(0), "source": source, "deployStartedAt": now, "deployedAt": now}),
        );
        let name = self.app_name(cluster);
        let resources = self.resources(&name, "Synced");
        json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {
                "name": name,
                "namespace": NAMESPACE,
                "labels": labels,
                "finalizers": ["resources-finalizer.argocd.argoproj.io"],
                "ownerReferences": [{
                    "apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "name": self.name, "uid": set_uid,
                    "controller": true, "blockOwnerDeletion": true,
                }],
            },
            "spec": spec,
            "status": {
                "sync": {"status": "Synced", "revision": commit(0), "comparedTo": {"source": source, "destination": spec["destination"]}},
                "health": {"status": "Healthy", "lastTransitionTime": now},
                "reconciledAt": now,
                "resources": resources,
                "history": history.collect::<Vec<_>>(),
                "operationState": {
                    "operation": {"initiatedBy": {"username": "admin"}, "sync": {"revision": commit(0)}},
                    "phase": "Succeeded", "message": "successfully synced (all tasks run)", "startedAt": now, "finishedAt": now,
                    "syncResult": {"revision": commit(0), "source": source, "resources": self.sync_results(&name)},
                },
            },
        })
    }

    /// A Deployment with this status, and ConfigMaps that no release changes.
    pub fn resources(&self, app: &str, deployment: &str) -> Vec<Value> {
        let resource = |position| {
            if position == 0 && self.stepped {
                return json!({"group": "argoproj.io", "version": "v1alpha1", "kind": "Rollout", "namespace": NAMESPACE, "name": app, "status": deployment});
            }
            let (group, kind, status) =
                if position == 0 { ("apps", "Deployment", deployment) } else { ("", "ConfigMap", "Synced") };
            json!({"group": group, "version": "v1", "kind": kind, "namespace": self.name, "name": format!("{}-{position}", self.name), "status": status})
        };
        (0..if self.large { 25 } else { 10 }).map(resource).collect()
    }

    pub fn sync_results(&self, app: &str) -> Vec<Value> {
        let result =
            json!({"hookPhase": "Running", "syncPhase": "Sync", "message": format!("{} configured", self.name)});
        self.resources(app, "Synced").into_iter().map(|resource| merged(resource, &result)).collect()
    }

    fn spec(&self, cluster: &str, server: &str) -> Value {
        let mut source = json!({"repoURL": "https://git.example.invalid/fleet.git", "targetRevision": "main", "path": format!("services/{}", self.name)});
        if self.large {
            let settings: String = (0..12).map(|line| format!("setting{line}: {}-{cluster}\n", self.name)).collect();
            source["helm"] = json!({"releaseName": self.name, "valueFiles": ["values.yaml", format!("clusters/{cluster}.yaml")], "values": settings});
        }
        json!({"project": "default", "source": source, "destination": {"server": server, "namespace": self.name}})
    }
}
