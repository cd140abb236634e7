//! Pod templates, and the ReplicaSets and ControllerRevisions that remember earlier ones.

use serde_json::Value;

use crate::model::{WorkloadKind, fingerprint};

use super::object::{Fields, Object, collection_path, escape};

pub const TEMPLATE: &str = "/spec/template";

/// What controllers add to the templates of their ReplicaSets.
const HASH_LABELS: [&str; 2] = ["pod-template-hash", "rollouts-pod-template-hash"];
const REVISION_ANNOTATIONS: [&str; 2] = ["rollout.argoproj.io/revision", "deployment.kubernetes.io/revision"];

/// The same for two templates that differ only in how they spell "nothing". Statuses store it, so
/// it must not change between releases of echelon.
pub fn identity(template: &Value) -> String {
    let mut leaves = Vec::new();
    collect_leaves(template, "", &mut leaves);
    leaves.sort();
    format!("{:016x}", fingerprint(leaves))
}

fn collect_leaves(value: &Value, path: &str, leaves: &mut Vec<String>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for (key, field) in fields {
                collect_leaves(field, &format!("{path}/{key:?}"), leaves);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect_leaves(item, &format!("{path}/{index}"), leaves);
            }
        }
        leaf => leaves.push(format!("{path}={leaf}")),
    }
}

/// One revision of a workload.
#[derive(Clone, Debug)]
pub struct Past {
    pub number: i64,
    /// Its controller's name for it.
    pub hash: String,
    /// Ready to be put back.
    pub template: Value,
    pub annotations: Value,
}

impl Past {
    pub fn images(&self) -> String {
        let containers = self.template.items("/spec/containers").iter();
        let images: Vec<_> = containers.map(|container| container.text("/image")).collect();
        images.join(", ")
    }

    fn of_replica_set(set: &Value) -> Option<Self> {
        let mut template = set.pointer(TEMPLATE)?.clone();
        if let Some(Value::Object(labels)) = template.pointer_mut("/metadata/labels") {
            labels.retain(|key, _| !HASH_LABELS.contains(&key.as_str()));
        }
        let number = REVISION_ANNOTATIONS.iter().find_map(|key| set.annotation(key));
        let hash = HASH_LABELS.iter().find_map(|key| set.label(key));
        Some(Self {
            number: number?.parse().ok()?,
            hash: hash.unwrap_or_default().to_owned(),
            template,
            annotations: set.at("/metadata/annotations").clone(),
        })
    }

    fn of_controller_revision(revision: &Value) -> Option<Self> {
        let mut template = revision.at("/data/spec/template").as_object()?.clone();
        template.remove("$patch");
        Some(Self {
            number: revision.number("/revision"),
            hash: hash_of(revision.text("/metadata/name")).to_owned(),
            template: template.into(),
            annotations: Value::Null,
        })
    }
}

/// The last part of a ControllerRevision's name.
pub fn hash_of(name: &str) -> &str {
    name.rsplit('-').next().unwrap_or(name)
}

fn keeps_replica_sets(keeper: &Object) -> bool {
    matches!(keeper.id.kind, WorkloadKind::Deployment | WorkloadKind::ArgoRollout)
}

/// The URL path that lists the revisions of `keeper`, and perhaps some of others.
pub fn list_path(keeper: &Object) -> String {
    let kind = match keeps_replica_sets(keeper) {
        true => "ReplicaSet",
        false => "ControllerRevision",
    };
    let labels = keeper.at("/spec/selector/matchLabels").as_object();
    let selector: Vec<_> =
        labels.into_iter().flatten().filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?))).collect();
    let path = collection_path("apps/v1", kind, &keeper.id.namespace);
    format!("{path}?labelSelector={}", escape(&selector.join(",")))
}

/// Those of a list that `keeper` controls, newest first.
pub fn read(keeper: &Object, list: &Value) -> Vec<Past> {
    let is_own = |item: &&Value| {
        let mut owners = item.items("/metadata/ownerReferences").iter();
        owners.any(|owner| owner.is_true("/controller") && owner.text("/uid") == keeper.text("/metadata/uid"))
    };
    let read = match keeps_replica_sets(keeper) {
        true => Past::of_replica_set,
        false => Past::of_controller_revision,
    };
    let own = list.items("/items").iter().filter(is_own);
    let mut history: Vec<_> = own.filter_map(read).collect();
    history.sort_by_key(|past| std::cmp::Reverse(past.number));
    history
}
