//! One pass of the double of Kruise Rollouts, beside Kubernetes' real Deployment and StatefulSet controllers.

use anyhow::Result;
use chrono::Utc;
use serde_json::{Value, json};

use super::member::{Member, child_of, name, namespace};
use super::model::json::Json;
use super::model::kruise_rollout::{self as model, Driven};
use super::model::kruise_styles::CONTROL_INFO;
use super::model::{Time, Version};
use super::replica_sets::ReplicaSets;
use crate::Kind;
use crate::json_api::DEPLOYMENT;

pub(super) async fn reconcile(member: &Member, rollout: &mut Value) -> Result<Option<Time>> {
    let reference = rollout.at("spec/workloadRef");
    let kind = Kind(reference.text("apiVersion"), reference.text("kind"));
    let Some(old) = member.api.find(kind, namespace(rollout), reference.text("name")).await? else {
        return Ok(model::reconcile(rollout, None, Utc::now()));
    };
    let (mut sets, stored) = tokio::try_join!(ReplicaSets::of(member, &old), member.owned(DEPLOYMENT, rollout))?;
    let (mut workload, mut canaries) = (old.clone(), stored.iter().map(version).collect());
    let driven = Driven { workload: &mut workload, versions: &mut sets.versions, canaries: &mut canaries };
    let alarm = model::reconcile(rollout, Some(driven), Utc::now());
    member.store(&old, &workload).await?;
    sets.store(member, &workload).await?;
    for (position, canary) in canaries.iter().enumerate() {
        match stored.get(position) {
            Some(stored) if canary.wanted == 0 => {
                member.api.delete(DEPLOYMENT, namespace(stored), name(stored)).await?
            }
            Some(stored) if canary.wanted == stored.replicas() => {}
            Some(stored) => member.patch(DEPLOYMENT, stored, json!({"spec": {"replicas": canary.wanted}})).await?,
            None => drop(member.api.create(&second_deployment(rollout, canary)).await?),
        }
    }
    Ok(alarm)
}

fn version(canary: &Value) -> Version {
    Version {
        template: canary.at("spec/template").clone(),
        wanted: canary.replicas(),
        pods: canary.count("status/replicas"),
        ready: canary.count("status/readyReplicas"),
        ..Version::default()
    }
}

fn second_deployment(rollout: &Value, canary: &Version) -> Value {
    let labels = canary.template.at("metadata/labels");
    let mut metadata = child_of(rollout, &canary.hash, labels);
    metadata["annotations"][CONTROL_INFO] = json!({"kind": "BatchRelease", "name": name(rollout)}).to_string().into();
    let spec = json!({"replicas": canary.wanted, "selector": {"matchLabels": labels}, "template": canary.template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
}
