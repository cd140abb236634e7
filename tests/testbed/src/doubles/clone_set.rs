//! Kruise's CloneSet controller, after `calculateStatus` and `CalculatePartitionReplicas`.
//!
//! It recreates pods one at a time. Left out: updates in place, surge, and the progress deadline.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Member, child_of, is_ready, name, namespace, number, scaled};
use crate::json_api::{CONTROLLER_REVISION, POD, text};

const REVISION_LABEL: &str = "controller-revision-hash";

pub(super) async fn reconcile(member: &Member, set: &Value) -> Result<Value> {
    let update = record_revision(member, set).await?;
    let pods = member.owned(POD, set).await?;
    let replicas = number(set, "/spec/replicas");
    let expected = replicas - held(&set["spec"]["updateStrategy"]["partition"], replicas);
    let is_updated = |pod: &Value| pod["metadata"]["labels"][REVISION_LABEL] == update;
    let count = |which: &dyn Fn(&Value) -> bool| pods.iter().filter(|pod| which(pod)).count() as i64;
    let (total, updated, ready) = (count(&|_| true), count(&is_updated), count(&is_ready));
    let updated_ready = count(&|pod| is_updated(pod) && is_ready(pod));

    // A pod that is not ready can go at no cost.
    let old = pods.iter().filter(|pod| !is_updated(pod));
    let next = old.min_by_key(|pod| is_ready(pod)).filter(|pod| ready == total || !is_ready(pod));
    let may_update = updated < expected && set["spec"]["updateStrategy"]["paused"] != true;
    if total < replicas {
        member.api.create(&pod(set, &update)).await?;
    } else if let Some(old) = next.filter(|_| may_update) {
        member.api.delete(POD, namespace(old), name(old)).await?;
        member.api.create(&pod(set, &update)).await?;
    }

    // Ready or not.
    let current = match text(set, "/status/currentRevision") {
        current if current.is_empty() || (updated, total) == (replicas, replicas) => &update,
        current => current,
    };
    Ok(json!({
        "observedGeneration": set["metadata"]["generation"],
        "currentRevision": current,
        "updateRevision": update,
        "replicas": total,
        "readyReplicas": ready,
        "availableReplicas": ready,
        "updatedReplicas": updated,
        "updatedReadyReplicas": updated_ready,
        "updatedAvailableReplicas": (updated_ready > 0).then_some(updated_ready),
        "expectedUpdatedReplicas": (expected > 0).then_some(expected),
    }))
}

fn held(partition: &Value, replicas: i64) -> i64 {
    let held = scaled(partition, replicas);
    let frees_one = partition.is_string() && partition != "100%" && replicas > 1;
    held - i64::from(held == replicas && frees_one)
}

/// A template that it has had before keeps its ControllerRevision, under a new number.
async fn record_revision(member: &Member, set: &Value) -> Result<String> {
    let mut template = set["spec"]["template"].clone();
    let hash = member.journal.hash(&template);
    let metadata = child_of(set, &hash, &template["metadata"]["labels"]);
    let own_name = text(&metadata, "/name").to_owned();
    let history = member.owned(CONTROLLER_REVISION, set).await?;
    let newest = history.iter().max_by_key(|revision| number(revision, "/revision"));
    if newest.is_none_or(|newest| name(newest) != own_name) {
        template["$patch"] = json!("replace");
        let revision = json!({
            "apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": metadata,
            "revision": newest.map_or(0, |newest| number(newest, "/revision")) + 1,
            "data": {"spec": {"template": template}},
        });
        member.api.apply(&revision).await?;
    }
    Ok(own_name)
}

fn pod(set: &Value, revision: &str) -> Value {
    let template = &set["spec"]["template"];
    let mut labels = template["metadata"]["labels"].clone();
    labels[REVISION_LABEL] = json!(revision);
    let metadata = child_of(set, &format!("{:08x}", fastrand::u32(..)), &labels);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
}
