//! What an app's manifests say of one workload.

use chrono::TimeDelta;
use serde_json::{Value, json};

use crate::model::{ObjectRef, WorkloadKind};
use crate::sim::doubles::health;
use crate::sim::doubles::json::Json;
use crate::workloads::kinds::{ARGO_ROLLOUT, CLONE_SET, DEPLOYMENT, KRUISE_ROLLOUT, STATEFUL_SET};

pub const REPLICAS: i64 = 4;
/// The share of the pods at each of a Rollout's two steps, in percent. Each step ends in a pause.
const WEIGHTS: [i64; 2] = [25, 50];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    #[default]
    Deployment,
    /// With `podManagementPolicy: Parallel`.
    StatefulSet,
    OrderedStatefulSet,
    CloneSet,
    ArgoCanary,
    /// Its one step is its promotion.
    ArgoBlueGreen,
    /// A canary that takes its template from a Deployment of no pods.
    ArgoWorkloadRef,
    KruisePartition,
    KruiseCanary,
    KruiseBlueGreen,
    KruiseCloneSet,
    KruiseStatefulSet,
}

/// When an Argo Rollout judges a version by its metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Analysis {
    /// For so long, before its first pause.
    Inline(TimeDelta),
    Background,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Blueprint {
    pub shape: Shape,
    /// Is added to the name of the app's first workload, which has none.
    pub suffix: &'static str,
    /// Argo CD applies it once the others are Healthy.
    pub is_in_later_wave: bool,
    /// How long each pause lasts. `None` is until someone ends it.
    pub pause: Option<TimeDelta>,
    pub analysis: Option<Analysis>,
}

impl Shape {
    /// Those that can have steps. An ordered StatefulSet is left out, since only a person gets it past a broken pod.
    pub const STEPPED: [Self; 10] = [
        Self::ArgoCanary,
        Self::ArgoBlueGreen,
        Self::ArgoWorkloadRef,
        Self::KruisePartition,
        Self::KruiseCanary,
        Self::KruiseBlueGreen,
        Self::KruiseCloneSet,
        Self::KruiseStatefulSet,
        Self::CloneSet,
        Self::StatefulSet,
    ];

    /// The usual one for an app that lists this kind first.
    pub fn of(kind: WorkloadKind) -> Self {
        let usual = [Self::KruisePartition, Self::ArgoCanary, Self::CloneSet, Self::StatefulSet];
        usual.into_iter().find(|shape| shape.kinds()[0] == kind).unwrap_or_default()
    }

    /// The kinds of its objects, which all have one name. The last holds the template.
    pub fn kinds(self) -> &'static [WorkloadKind] {
        match self {
            Self::Deployment => &[DEPLOYMENT],
            Self::StatefulSet | Self::OrderedStatefulSet => &[STATEFUL_SET],
            Self::CloneSet => &[CLONE_SET],
            Self::ArgoCanary | Self::ArgoBlueGreen => &[ARGO_ROLLOUT],
            Self::ArgoWorkloadRef => &[ARGO_ROLLOUT, DEPLOYMENT],
            Self::KruisePartition | Self::KruiseCanary | Self::KruiseBlueGreen => &[KRUISE_ROLLOUT, DEPLOYMENT],
            Self::KruiseCloneSet => &[KRUISE_ROLLOUT, CLONE_SET],
            Self::KruiseStatefulSet => &[KRUISE_ROLLOUT, STATEFUL_SET],
        }
    }

    pub fn is_argo(self) -> bool {
        self.kinds()[0] == ARGO_ROLLOUT
    }

    pub fn is_kruise(self) -> bool {
        self.kinds()[0] == KRUISE_ROLLOUT
    }

    /// It has steps of its own, which someone must approve.
    pub fn is_rollout(self) -> bool {
        self.is_argo() || self.is_kruise()
    }
}

impl From<Shape> for Blueprint {
    fn from(shape: Shape) -> Self {
        Self { shape, ..Self::default() }
    }
}

impl Blueprint {
    /// What its Application lists, if the app's first workload has this name.
    pub fn references(&self, namespace: &str, first: &str) -> impl Iterator<Item = ObjectRef> + use<> {
        let (namespace, name) = (namespace.to_owned(), format!("{first}{}", self.suffix));
        self.shape.kinds().iter().map(move |&kind| ObjectRef { kind, namespace: namespace.clone(), name: name.clone() })
    }

    /// Of a Rollout.
    pub fn pauses(&self) -> u16 {
        if self.shape == Shape::ArgoBlueGreen { 1 } else { WEIGHTS.len() as u16 }
    }

    /// How many pauses it has up to the step of this number. An Argo Rollout numbers its weights and analyses too.
    pub fn pauses_up_to(&self, step: u16) -> u16 {
        match self.analysis {
            _ if !self.shape.is_argo() || self.shape == Shape::ArgoBlueGreen => step,
            Some(Analysis::Inline(_)) => step.saturating_sub(1) / 2,
            _ => step / 2,
        }
    }

    /// Its objects, in the order of [`Shape::kinds`], before any controller has seen them.
    pub fn objects(&self, name: &str, template: &Value) -> Vec<Value> {
        let kinds = self.shape.kinds();
        let mut objects: Vec<_> = kinds.iter().map(|kind| object(*kind, name, self.spec(*kind, name))).collect();
        let holder = &mut objects[kinds.len() - 1];
        holder.put("spec/template", template.clone());
        let reference = json!({"apiVersion": holder["apiVersion"], "kind": holder["kind"], "name": name});
        if kinds.len() > 1 {
            objects[0].put("spec/workloadRef", reference);
        }
        // Argo CD's health script fails on these, and Argo CD then refuses to sync the app.
        if self.shape == Shape::KruiseBlueGreen {
            objects[0].mark("annotations", health::IGNORED, Some("true"));
        }
        objects
    }

    fn spec(&self, kind: WorkloadKind, name: &str) -> Value {
        let mut spec = json!({"replicas": REPLICAS, "selector": {"matchLabels": {"app": name}}});
        match kind {
            _ if kind == KRUISE_ROLLOUT => return json!({"strategy": self.kruise_strategy()}),
            _ if kind == ARGO_ROLLOUT => spec.put("strategy", self.argo_strategy()),
            _ if kind == CLONE_SET => spec.put("updateStrategy", json!({"partition": 0, "maxUnavailable": "50%"})),
            _ if kind == STATEFUL_SET => {
                let is_ordered = self.shape == Shape::OrderedStatefulSet;
                spec.put("podManagementPolicy", if is_ordered { "OrderedReady" } else { "Parallel" });
                spec.put("updateStrategy", json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}));
            }
            _ if self.shape.is_argo() => spec.put("replicas", 0),
            _ => spec.put("strategy/type", "RollingUpdate"),
        }
        spec
    }

    fn kruise_strategy(&self) -> Value {
        let steps = WEIGHTS.map(|weight| json!({"replicas": format!("{weight}%"), "pause": self.pause()}));
        match self.shape {
            Shape::KruiseBlueGreen => json!({"blueGreen": {"steps": steps}}),
            Shape::KruiseCanary => json!({"canary": {"steps": steps, "enableExtraWorkloadForCanary": true}}),
            _ => json!({"canary": {"steps": steps}}),
        }
    }

    fn argo_strategy(&self) -> Value {
        let analysis = || json!({"templates": [{"templateName": "errors"}]});
        if self.shape == Shape::ArgoBlueGreen {
            let mut strategy = json!({"activeService": "active", "autoPromotionEnabled": self.pause.is_some()});
            strategy.put("autoPromotionSeconds", self.pause.map(|length| length.num_seconds()));
            strategy.put("prePromotionAnalysis", self.analysis.map(|_| analysis()));
            return json!({"blueGreen": strategy});
        }
        let step = |weight| [json!({"setWeight": weight}), json!({"pause": self.pause()})];
        let mut steps: Vec<_> = WEIGHTS.into_iter().flat_map(step).collect();
        if let Some(Analysis::Inline(_)) = self.analysis {
            steps.insert(1, json!({"analysis": analysis()}));
        }
        let mut strategy = json!({"canary": {"steps": steps}});
        strategy.put("canary/analysis", (self.analysis == Some(Analysis::Background)).then(analysis));
        strategy
    }

    fn pause(&self) -> Value {
        self.pause.map_or_else(|| json!({}), |length| json!({"duration": length.num_seconds()}))
    }
}

fn object(kind: WorkloadKind, name: &str, spec: Value) -> Value {
    let (uid, api_version, kind) = (format!("{kind:?}-{name}"), kind.api_versions[0], kind.kind);
    let metadata = json!({"name": name, "uid": uid, "generation": 1, "resourceVersion": "1"});
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    object.put("spec", spec);
    object
}

/// The pod template of a version, whose label is its image.
pub fn template(name: &str, image: &str) -> Value {
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": image}]}})
}

pub fn image_of(template: &Value) -> &str {
    template["spec"]["containers"][0].text("image")
}
