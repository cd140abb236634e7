//! The ReplicaSets of a Rollout or a Deployment, as the model's versions.

use anyhow::Result;
use serde_json::{Value, json};

use super::REPLICA_SET;
use super::member::{Member, child_of};
use super::model::json::{Json, stamp};
use super::model::{Version, argo_rollout, deployment};
use crate::manifests::merged;

const SCALE_DOWN_AT: &str = "scale-down-deadline";

pub(super) struct ReplicaSets {
    stored: Vec<Value>,
    pub versions: Vec<Version>,
    /// The label that holds a version's hash, and the annotation that holds its number.
    keys: (&'static str, &'static str),
}

impl ReplicaSets {
    pub async fn of(member: &Member, owner: &Value) -> Result<Self> {
        let keys = match owner.text("kind") {
            "Deployment" => (deployment::HASH_LABEL, deployment::REVISION),
            _ => (argo_rollout::HASH_LABEL, argo_rollout::REVISION),
        };
        let stored = member.owned(REPLICA_SET, owner).await?;
        Ok(Self { versions: stored.iter().map(|set| version(set, keys)).collect(), stored, keys })
    }

    /// Creates and scales them as the versions now ask.
    pub async fn store(&self, member: &Member, owner: &Value) -> Result<()> {
        let (label, annotation) = self.keys;
        for (position, wanted) in self.versions.iter().enumerate() {
            let annotations =
                json!({annotation: wanted.revision.to_string(), SCALE_DOWN_AT: wanted.scale_down_at.map(stamp)});
            let patch = json!({"metadata": {"annotations": annotations}, "spec": {"replicas": wanted.wanted}});
            match self.stored.get(position) {
                Some(set) if version(set, self.keys) == *wanted => {}
                Some(set) => member.patch(REPLICA_SET, set, patch).await?,
                None => drop(member.api.create(&merged(manifest(owner, wanted, label), &patch)).await?),
            }
        }
        Ok(())
    }
}

fn version(set: &Value, (label, annotation): (&str, &str)) -> Version {
    let mut template = set.at("spec/template").clone();
    template.mark("labels", label, None);
    Version {
        hash: set.label(label).unwrap_or_default().to_owned(),
        template,
        revision: set.annotation(annotation).and_then(|number| number.parse().ok()).unwrap_or(0),
        wanted: set.replicas(),
        pods: set.count("status/replicas"),
        ready: set.count("status/readyReplicas"),
        scale_down_at: set.annotation(SCALE_DOWN_AT).and_then(|time| time.parse().ok()),
        is_overdue: false,
    }
}

fn manifest(owner: &Value, version: &Version, label: &str) -> Value {
    let mut template = version.template.clone();
    template.mark("labels", label, Some(&version.hash));
    let labels = &template["metadata"]["labels"];
    json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": child_of(owner, &version.hash, labels),
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    })
}
