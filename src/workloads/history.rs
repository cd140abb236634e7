//! Pod templates, and the ReplicaSets and ControllerRevisions that remember earlier ones.

use std::sync::Arc;

use serde_json::Value;

use crate::model::fingerprint;
use crate::quote::excerpt;

use super::object::Fields;

pub const TEMPLATE: &str = "/spec/template";
pub const REPLICA_SET: &str = "ReplicaSet";
pub const CONTROLLER_REVISION: &str = "ControllerRevision";

/// What controllers add to the templates of their ReplicaSets.
const HASH_LABELS: [&str; 2] = ["pod-template-hash", "rollouts-pod-template-hash"];
const REVISION_ANNOTATIONS: [&str; 2] = ["rollout.argoproj.io/revision", "deployment.kubernetes.io/revision"];

/// The same for two templates that differ only in how they spell "nothing", or in what their
/// controller has added for a revision. Statuses store it, so it must not change between releases of echelon.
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
            let is_added = |key: &str| match path {
                "" => key == "$patch",
                r#"/"metadata"/"labels""# => HASH_LABELS.contains(&key),
                _ => false,
            };
            for (key, field) in fields.iter().filter(|(key, _)| !is_added(key)) {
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

/// The images of a pod, or of a pod template.
pub fn images(pod: &Value) -> String {
    excerpt(&Vec::from_iter(pod.items("/spec/containers").iter().map(|container| container.text("/image"))).join(", "))
}

/// The UID of the object that controls this one.
pub fn controller_of(object: &Value) -> &str {
    let mut owners = object.items("/metadata/ownerReferences").iter();
    owners.find(|owner| owner.is_true("/controller")).map_or("", |owner| owner.text("/uid"))
}

/// The last part of a ControllerRevision's name.
pub fn hash_of(name: &str) -> &str {
    name.rsplit('-').next().unwrap_or(name)
}

/// One revision of a workload: a ReplicaSet or a ControllerRevision.
#[derive(Clone, Debug)]
pub struct Past(pub Arc<Value>);

impl Fields for Past {
    fn at(&self, pointer: &str) -> &Value {
        self.0.at(pointer)
    }
}

impl Past {
    pub fn is_replica_set(&self) -> bool {
        !self.has("/data")
    }

    pub fn number(&self) -> i64 {
        let annotated = REVISION_ANNOTATIONS.iter().find_map(|key| self.annotation(key)?.parse().ok());
        annotated.filter(|_| self.is_replica_set()).unwrap_or_else(|| self.0.number("/revision"))
    }

    /// Its controller's name for it.
    pub fn hash(&self) -> &str {
        match self.is_replica_set() {
            true => HASH_LABELS.iter().find_map(|key| self.label(key)).unwrap_or_default(),
            false => hash_of(self.text("/metadata/name")),
        }
    }

    /// As it is stored.
    pub fn template(&self) -> &Value {
        self.at(if self.is_replica_set() { TEMPLATE } else { "/data/spec/template" })
    }

    /// Ready to be put back.
    pub fn bare_template(&self) -> Value {
        let mut template = self.template().clone();
        if let Some(Value::Object(labels)) = template.pointer_mut("/metadata/labels") {
            labels.retain(|key, _| !HASH_LABELS.contains(&key.as_str()));
        }
        template.as_object_mut().map(|fields| fields.remove("$patch"));
        template
    }

    /// Times in this format sort as text.
    pub fn created(&self) -> &str {
        self.text("/metadata/creationTimestamp")
    }
}
