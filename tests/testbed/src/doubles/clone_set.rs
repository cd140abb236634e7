//! One pass of the double of Kruise's CloneSet controller, which makes and deletes real pods.

use anyhow::Result;
use serde_json::{Value, json};

use super::member::{Member, child_of, name, namespace};
use super::model::Version;
use super::model::clone_set::{self as model, HASH_LABEL, revision_name};
use super::model::json::Json;
use crate::json_api::{CONTROLLER_REVISION, POD};

pub(super) async fn reconcile(member: &Member, set: &mut Value) -> Result<()> {
    let (revisions, mut pods) = tokio::try_join!(member.owned(CONTROLLER_REVISION, set), member.owned(POD, set))?;
    pods.sort_by_key(|pod| !is_ready(pod));
    let mut versions: Vec<_> = revisions.iter().map(|revision| version(revision, &pods)).collect();
    model::reconcile(set, &mut versions);
    for (position, version) in versions.iter().enumerate() {
        if revisions.get(position).is_none_or(|revision| revision.count("revision") != version.revision) {
            member.api.apply(&revision(set, version)).await?;
        }
        let own = revision_name(set, version);
        for surplus in pods_of(&pods, &own).skip(version.wanted.try_into()?) {
            member.api.delete(POD, namespace(surplus), name(surplus)).await?;
        }
    }
    for version in &versions {
        for _ in version.pods..version.wanted {
            member.api.create(&pod(set, version)).await?;
        }
    }
    Ok(())
}

fn is_ready(pod: &Value) -> bool {
    pod.condition("Ready")["status"] == "True"
}

fn pods_of<'a>(pods: &'a [Value], revision: &'a str) -> impl Iterator<Item = &'a Value> {
    pods.iter().filter(move |pod| pod.label(HASH_LABEL) == Some(revision))
}

fn version(revision: &Value, pods: &[Value]) -> Version {
    let mut template = revision.at("data/spec/template").clone();
    template.put("$patch", Value::Null);
    let (count, ready) =
        pods_of(pods, name(revision)).fold((0, 0), |(all, ready), pod| (all + 1, ready + i64::from(is_ready(pod))));
    let hash = name(revision).rsplit('-').next().unwrap_or_default().to_owned();
    Version {
        hash,
        template,
        revision: revision.count("revision"),
        wanted: count,
        pods: count,
        ready,
        ..Version::default()
    }
}

fn revision(set: &Value, version: &Version) -> Value {
    let mut template = version.template.clone();
    template.put("$patch", "replace");
    json!({
        "apiVersion": "apps/v1",
        "kind": "ControllerRevision",
        "metadata": child_of(set, &version.hash, template.at("metadata/labels")),
        "revision": version.revision,
        "data": {"spec": {"template": template}},
    })
}

fn pod(set: &Value, version: &Version) -> Value {
    let mut labels = version.template.at("metadata/labels").clone();
    labels[HASH_LABEL] = json!(revision_name(set, version));
    let metadata = child_of(set, &format!("{:08x}", fastrand::u32(..)), &labels);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": version.template["spec"]})
}
