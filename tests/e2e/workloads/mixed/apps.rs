//! What a cluster runs: one of the common shapes, with a test's own changes.

use std::sync::Arc;

use serde_json::{Value, json};
use testbed::Kind;
use testbed::doubles::{ARGO_ROLLOUT, CLONE_SET, KRUISE_ROLLOUT, manifests};
use testbed::json_api::{DEPLOYMENT, STATEFUL_SET};
use testbed::manifests::{config_map, hook, merged};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runs {
    Argo,
    ArgoBlueGreen,
    /// An Argo Rollout that takes its template from a Deployment.
    ArgoWorkloadRef,
    /// A Kruise Rollout that steps a Deployment's own pods.
    Kruise,
    /// One that runs the new pods in a second Deployment.
    KruiseCanary,
    KruiseBlueGreen,
    KruiseCloneSet,
    KruiseStatefulSet,
    /// A canary that gets its share of the traffic from an Ingress.
    KruiseIngress,
    /// A canary that is written as v1alpha1.
    KruiseAlpha,
    CloneSet,
    CloneSetInPlace,
    StatefulSet,
    Deployment,
}

impl Runs {
    /// The object that has the steps comes first.
    fn manifests(self, version: &str) -> Vec<Value> {
        let web = manifests::deployment(version);
        let canary = |settings: Value| {
            merged(
                manifests::kruise_rollout(DEPLOYMENT, "canary"),
                &json!({"spec": {"strategy": {"canary": settings}}}),
            )
        };
        match self {
            Self::Argo => vec![manifests::argo_canary(version)],
            Self::ArgoBlueGreen => vec![manifests::argo_blue_green(version)],
            Self::ArgoWorkloadRef => {
                let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
                let spec = json!({"spec": {"template": null, "workloadRef": reference}});
                vec![merged(manifests::argo_canary(version), &spec), merged(web, &json!({"spec": {"replicas": 0}}))]
            }
            Self::Kruise => vec![canary(json!({})), web],
            Self::KruiseCanary => vec![canary(json!({"enableExtraWorkloadForCanary": true})), web],
            Self::KruiseBlueGreen => vec![manifests::kruise_rollout(DEPLOYMENT, "blueGreen"), web],
            Self::KruiseCloneSet => vec![manifests::kruise_rollout(CLONE_SET, "canary"), manifests::clone_set(version)],
            Self::KruiseStatefulSet => {
                vec![manifests::kruise_rollout(STATEFUL_SET, "canary"), manifests::stateful_set(version)]
            }
            Self::KruiseIngress => {
                let route = json!({"service": "web", "gracePeriodSeconds": 1, "ingress": {"name": "web"}});
                let rollout = canary(json!({
                    "enableExtraWorkloadForCanary": true,
                    "steps": [{"replicas": 1, "traffic": "10%"}, {"replicas": "50%", "traffic": "50%"}],
                    "trafficRoutings": [route],
                }));
                vec![rollout, web, manifests::service(), manifests::ingress()]
            }
            Self::KruiseAlpha => {
                let mut rollout = canary(json!({}));
                let spec = json!({"workloadRef": null, "objectRef": {"workloadRef": rollout["spec"]["workloadRef"]}});
                rollout = merged(rollout, &json!({"apiVersion": "rollouts.kruise.io/v1alpha1", "spec": spec}));
                vec![rollout, web]
            }
            Self::CloneSet => vec![manifests::clone_set(version)],
            Self::CloneSetInPlace => {
                let in_place = json!({"spec": {"updateStrategy": {"type": "InPlaceIfPossible"}}});
                vec![merged(manifests::clone_set(version), &in_place)]
            }
            Self::StatefulSet => vec![manifests::stateful_set(version)],
            Self::Deployment => vec![web],
        }
    }

    /// Of the object that has the steps.
    pub(super) fn kind(self) -> Kind<'static> {
        match self {
            Self::Argo | Self::ArgoBlueGreen | Self::ArgoWorkloadRef => ARGO_ROLLOUT,
            Self::CloneSet | Self::CloneSetInPlace => CLONE_SET,
            Self::StatefulSet => STATEFUL_SET,
            Self::Deployment => DEPLOYMENT,
            _ => KRUISE_ROLLOUT,
        }
    }

    /// The step at which it first waits, and how many new pods it has by then.
    pub fn first_stop(self) -> (u16, usize) {
        match self {
            Self::Argo | Self::ArgoWorkloadRef => (2, 1),
            Self::ArgoBlueGreen => (1, 4),
            _ => (1, 1),
        }
    }

    pub fn app(self) -> App {
        self.into()
    }
}

type Edit = Arc<dyn Fn(&str, &mut Vec<Value>) + Send + Sync>;

#[derive(Clone)]
pub struct App {
    pub runs: Runs,
    edits: Vec<Edit>,
}

impl From<Runs> for App {
    fn from(runs: Runs) -> Self {
        Self { runs, edits: Vec::new() }
    }
}

impl App {
    pub(super) fn manifests(&self, version: &str) -> Vec<Value> {
        let mut objects = self.runs.manifests(version);
        for edit in &self.edits {
            edit(version, &mut objects);
        }
        objects
    }

    /// Changes the manifests of each version.
    pub fn edited(mut self, edit: impl Fn(&str, &mut Vec<Value>) + Send + Sync + 'static) -> Self {
        self.edits.push(Arc::new(edit));
        self
    }

    /// Merges a patch into the object that has the steps.
    pub fn with(self, patch: Value) -> Self {
        self.with_in(|_| true, patch)
    }

    /// The same, in some versions only.
    pub fn with_in(self, versions: fn(&str) -> bool, patch: Value) -> Self {
        self.edited(move |version, objects| {
            if versions(version) {
                objects[0] = merged(objects[0].take(), &patch);
            }
        })
    }

    /// Replaces the steps of an Argo or a Kruise canary.
    pub fn with_steps(self, steps: Value) -> Self {
        self.with(canary(json!({"steps": steps})))
    }

    pub fn beside(self, object: impl Fn(&str) -> Value + Send + Sync + 'static) -> Self {
        self.edited(move |version, objects| objects.push(object(version)))
    }

    /// The sync then waits until Argo CD reads the workload as Healthy. The hook of `v2` has the version `hook-v2`.
    pub fn before_a_hook(self) -> Self {
        self.beside(|version| hook("PostSync", &format!("hook-{version}")))
    }

    pub fn before_a_later_wave(self) -> Self {
        self.beside(|version| merged(config_map("later", version), &annotated("argocd.argoproj.io/sync-wave", "1")))
    }
}

/// A patch of the settings of an Argo or a Kruise canary.
pub fn canary(settings: Value) -> Value {
    json!({"spec": {"strategy": {"canary": settings}}})
}

pub fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

/// A patch that makes a workload `web` into another one.
pub fn named(name: &str) -> Value {
    let labels = json!({"app": name});
    json!({
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}},
    })
}

/// An Argo Rollout's analysis: `once` takes one measurement, and `endless` one a second.
pub fn analysis(template: &str) -> Value {
    json!({"analysis": {"templates": [{"templateName": template}]}})
}
