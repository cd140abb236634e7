//! An app's objects as its cluster's API server would list them, for echelon's own survey.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::{Controlled, Workload, object};
use crate::model::Time;
use crate::sim::doubles::json::{Json, stamp};
use crate::sim::doubles::{Version, argo_rollout, clone_set, deployment, kruise_styles};
use crate::sim::git::Git;
use crate::workloads::{Failure, Selector, Shelf, Source};

const TRACKING_LABEL: &str = "app.kubernetes.io/instance";

#[derive(Default)]
pub struct Listing {
    /// Each with the name of its workload, which is also what that one's selector asks for.
    objects: Vec<(String, Arc<Value>)>,
}

impl Shelf for Listing {
    fn list(&self, source: &Source) -> Option<Result<Vec<Arc<Value>>, Failure>> {
        let wanted = match &source.selector {
            Selector::Name(name) => name,
            Selector::Labels(labels) => labels.strip_prefix("app=").unwrap_or(labels),
        };
        let is_listed = |object: &Value| object["kind"] == source.kind && object["apiVersion"] == source.api_version;
        let listed = self.objects.iter().filter(|(name, object)| name == wanted && is_listed(object));
        Some(Ok(listed.map(|(_, object)| object.clone()).collect()))
    }
}

impl Listing {
    /// Adds a workload that the Application `app` tracks.
    pub fn add(&mut self, workload: &Workload, name: &str, app: &str, git: &Git, now: Time) {
        let mut objects = Vec::new();
        let mut own = match workload {
            Workload::Plain(plain) => {
                let (deployment, versions) = plain.render(name, git, now);
                add_replica_sets(&mut objects, &deployment, &versions, &[]);
                vec![deployment]
            }
            Workload::Controlled(controlled) => {
                add_dependents(&mut objects, controlled);
                controlled.objects.clone()
            }
        };
        own.iter_mut().for_each(|object| object.mark("labels", TRACKING_LABEL, Some(app)));
        self.objects.extend(own.into_iter().chain(objects).map(|object| (name.to_owned(), Arc::new(object))));
    }
}

fn add_dependents(objects: &mut Vec<Value>, workload: &Controlled) {
    let (keeper, holder) = (&workload.objects[workload.sized()], &workload.objects[workload.holder()]);
    let (pods, others) = (&workload.pods, &workload.other_pods);
    if matches!(keeper.text("kind"), "CloneSet" | "StatefulSet") {
        return add_controller_revisions(objects, keeper, workload);
    }
    add_replica_sets(objects, keeper, &pods.versions, &pods.changed);
    if workload.blueprint.shape.is_argo() {
        return add_replica_sets(objects, holder, &others.versions, &others.changed);
    }
    // Kruise's second Deployment goes with its last pod, and its ReplicaSet inherits the mark of its Rollout.
    for (position, version) in others.versions.iter().enumerate().filter(|(_, version)| version.pods > 0) {
        let name = format!("{}-canary", holder.text("metadata/name"));
        let canary = json!({"kind": "Deployment", "metadata": {"name": name, "uid": name}});
        let first = objects.len();
        add_replica_sets(objects, &canary, std::slice::from_ref(version), &others.changed[position..]);
        let driver = json!({"kind": "BatchRelease", "name": workload.objects[0].text("metadata/name")});
        objects[first].mark("annotations", kruise_styles::CONTROL_INFO, Some(&driver.to_string()));
    }
}

fn add_replica_sets(objects: &mut Vec<Value>, owner: &Value, versions: &[Version], changed: &[Time]) {
    let (label, annotation) = match owner.text("kind") {
        "Deployment" => (deployment::HASH_LABEL, deployment::REVISION),
        _ => (argo_rollout::HASH_LABEL, argo_rollout::REVISION),
    };
    for (position, version) in versions.iter().enumerate() {
        let mut template = version.template.clone();
        template.mark("labels", label, Some(&version.hash));
        let mut set = revision("ReplicaSet", owner, version, position);
        set.mark("labels", label, Some(&version.hash));
        set.mark("annotations", annotation, Some(&version.revision.to_string()));
        set.put("spec", object([("replicas", version.wanted.into()), ("template", template)]));
        let changed = changed.get(position).copied().unwrap_or_default();
        let pods = (0..version.pods).map(|number| {
            let name = format!("{}-{number}", set.text("metadata/name"));
            pod(&set, name, version, (label, &version.hash), (number < version.ready, changed))
        });
        let pods: Vec<_> = pods.collect();
        objects.push(set);
        objects.extend(pods);
    }
}

fn add_controller_revisions(objects: &mut Vec<Value>, set: &Value, workload: &Controlled) {
    for (position, version) in workload.pods.versions.iter().enumerate() {
        let mut revision = revision("ControllerRevision", set, version, position);
        revision.put("revision", version.revision);
        revision.put("data/spec/template", version.template.clone());
        revision.put("data/spec/template/$patch", "replace");
        // A StatefulSet updates from the highest ordinal down, so the lowest of a version is its youngest pod.
        let mut ordinals = workload.ordinals.iter().enumerate().rev().filter(|(_, of)| **of == position);
        let hash = revision.text("metadata/name");
        for number in 0..version.pods {
            let name = match ordinals.next() {
                Some((ordinal, _)) => format!("{}-{ordinal}", set.text("metadata/name")),
                None => format!("{hash}-{number}"),
            };
            let readiness = (number < version.ready, workload.pods.changed[position]);
            objects.push(pod(set, name, version, (clone_set::HASH_LABEL, hash), readiness));
        }
        objects.push(revision);
    }
}

/// Only the order of the times of creation means anything.
fn revision(kind: &str, owner: &Value, version: &Version, position: usize) -> Value {
    let name = clone_set::revision_name(owner, version);
    let mut revision = owned("apps/v1", kind, owner, name.clone());
    revision.put("metadata/uid", format!("{}-{name}", owner.text("kind")));
    revision.put("metadata/creationTimestamp", stamp(Time::UNIX_EPOCH + TimeDelta::days(position as i64)));
    revision
}

fn pod(owner: &Value, name: String, version: &Version, hash: (&str, &str), (is_ready, since): (bool, Time)) -> Value {
    let mut pod = owned("v1", "Pod", owner, name);
    pod.mark("labels", hash.0, Some(hash.1));
    pod.put("spec", version.template["spec"].clone());
    let status = if is_ready { "True" } else { "False" };
    let ready =
        object([("type", "Ready".into()), ("status", status.into()), ("lastTransitionTime", stamp(since).into())]);
    pod.put("status", object([("phase", "Running".into()), ("conditions", vec![ready].into())]));
    pod
}

fn owned(api_version: &str, kind: &str, owner: &Value, name: String) -> Value {
    let reference = object([("uid", owner.at("metadata/uid").clone()), ("controller", true.into())]);
    let metadata = object([("name", name.into()), ("ownerReferences", vec![reference].into())]);
    object([("apiVersion", api_version.into()), ("kind", kind.into()), ("metadata", metadata)])
}
