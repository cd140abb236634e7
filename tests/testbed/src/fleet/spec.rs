//! The description of a fleet.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::json_api::DEPLOYMENT;
use crate::manifests::{deployment, merged, stage};
use crate::{Kind, NAMESPACE};

/// The label, on cluster secrets and Applications, that names their fleet.
pub(crate) const FLEET_LABEL: &str = "fleet";
/// The label, on the secret of a cluster that has guests, with its short name.
pub(super) const CLUSTER_LABEL: &str = "short-name";

/// By default: the cluster `canary`, then `prod-1` to `prod-3` one at a time, each with the app
/// `web`, whose manifests are the folder `web/` of the repository.
#[derive(Clone)]
pub struct FleetSpec {
    pub(super) clusters: Vec<(String, Value)>,
    pub(super) apps: Vec<String>,
    pub(super) files: Vec<(String, String)>,
    pub(super) spare_namespace: bool,
    pub(super) guests: Vec<String>,
    pub(super) workload_kind: Kind<'static>,
    /// From the app's name and a version.
    pub(super) workload: fn(&str, &str) -> Value,
    template: Value,
    set: Value,
    rollout: Value,
}

impl Default for FleetSpec {
    fn default() -> Self {
        Self {
            clusters: Vec::new(),
            apps: vec!["web".to_owned()],
            files: Vec::new(),
            spare_namespace: false,
            guests: Vec::new(),
            workload_kind: DEPLOYMENT,
            workload: deployment,
            template: json!({}),
            set: json!({}),
            rollout: json!({}),
        }
        .clusters(&["canary", "prod-1", "prod-2", "prod-3"])
    }
}

impl FleetSpec {
    /// `canary` and `prod-1` only: half the cost, where one production cluster makes the point.
    pub fn small() -> Self {
        Self::default().clusters(&["canary", "prod-1"])
    }

    /// Replaces the clusters. Each is labelled `env` with its name up to the first dash.
    pub fn clusters(mut self, names: &[&str]) -> Self {
        self.clusters = names.iter().map(|name| ((*name).to_owned(), json!({}))).collect();
        self
    }

    /// Adds labels to a cluster, and the cluster if it is new.
    pub fn cluster(mut self, name: &str, labels: Value) -> Self {
        match self.clusters.iter_mut().find(|(known, _)| known == name) {
            Some((_, known)) => *known = merged(known.take(), &labels),
            None => self.clusters.push((name.to_owned(), labels)),
        }
        self
    }

    /// Replaces the apps that each cluster holds. Each has a folder and a Deployment of its name,
    /// and its Applications carry the label `app`.
    pub fn apps(mut self, names: &[&str]) -> Self {
        self.apps = names.iter().map(|name| (*name).to_owned()).collect();
        self
    }

    /// Gives each cluster a second namespace, `{{name}}-spare`. The record shows what goes there as
    /// if it were another cluster: `canary-spare`.
    pub fn spare_namespace(mut self) -> Self {
        self.spare_namespace = true;
        self
    }

    /// Gives each cluster a namespace for each of these fleets: see [`Fleet::guest`](super::Fleet::guest).
    pub(crate) fn guests(mut self, fleets: &[String]) -> Self {
        self.guests = fleets.to_vec();
        self
    }

    /// Gives each app another workload than a Deployment. The bed must be told to record that kind.
    pub(crate) fn workload(mut self, kind: Kind<'static>, manifest: fn(&str, &str) -> Value) -> Self {
        (self.workload_kind, self.workload) = (kind, manifest);
        self
    }

    /// Adds a file to the first commit, or replaces `APP/deployment.yaml`.
    pub fn file(mut self, path: &str, contents: impl Display) -> Self {
        self.files.push((path.to_owned(), contents.to_string()));
        self
    }

    /// Merges a patch into the `spec` of the ApplicationSet's template. `$REPO` in it stands for
    /// the URL of the fleet's repository.
    pub fn template(mut self, patch: Value) -> Self {
        self.template = patch;
        self
    }

    /// Merges a patch into the `spec` of the ApplicationSet.
    pub fn set(mut self, patch: Value) -> Self {
        self.set = patch;
        self
    }

    /// Merges a patch into the `spec` of the rollout.
    pub fn rollout(mut self, patch: Value) -> Self {
        self.rollout = patch;
        self
    }

    pub(super) fn rollout_spec(&self, fleet: &str) -> Value {
        let usual = json!({
            "sourceRef": {"apiGroup": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "name": fleet},
            "minHealthy": "0s",
            "maxDegraded": "1s",
            "stages": [stage("canary", json!({})), stage("prod", json!({}))],
        });
        merged(usual, &self.rollout)
    }

    /// `host` is the fleet whose clusters it deploys to.
    pub(super) fn application_set(&self, fleet: &str, host: &str, repo: &str) -> serde_json::Result<Value> {
        let namespace = if fleet == host {
            "{{name}}".to_owned()
        } else {
            format!("{fleet}-{{{{metadata.labels.{CLUSTER_LABEL}}}}}")
        };
        let app = json!({
            "project": "default",
            "source": {"repoURL": "$REPO", "targetRevision": "main", "path": "{{app}}"},
            "destination": {"server": "{{server}}", "namespace": namespace},
            // Validation would fetch the cluster's OpenAPI document for every sync.
            "syncPolicy": {"syncOptions": ["Validate=false"]},
        });
        let apps: Vec<_> = self.apps.iter().map(|app| json!({"app": app})).collect();
        let spec = json!({
            "generators": [{"matrix": {"generators": [
                {"clusters": {"selector": {"matchLabels": {FLEET_LABEL: host}}}},
                {"list": {"elements": apps}},
            ]}}],
            // Without Argo CD's finalizer, an app can be deleted while its cluster is cut off.
            "syncPolicy": {"preserveResourcesOnDeletion": true},
            "template": {
                "metadata": {"name": format!("{namespace}-{{{{app}}}}"), "labels": {FLEET_LABEL: fleet, "app": "{{app}}"}},
                "spec": merged(app, &self.template),
            },
        });
        let set = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "ApplicationSet",
            "metadata": {"name": fleet, "namespace": NAMESPACE},
            "spec": merged(spec, &self.set),
        });
        serde_json::from_str(&set.to_string().replace("$REPO", repo))
    }
}
