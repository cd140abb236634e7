//! Doubles of the controllers of Kruise Rollouts, CloneSets and Argo Rollouts.
//!
//! They run against the real member API server, and follow the order of states and writes of the
//! programs that they stand for. Each file says what its double leaves out.

mod argo_rollout;
mod clone_set;
mod journal;
mod kruise_rollout;
pub mod manifests;
mod webhook;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use futures::future::join_all;
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use self::journal::Journal;
use crate::json_api::{DEPLOYMENT, POD, Seen, items, text};
use crate::{Bed, JsonApi, Kind, Task, argocd};

pub const ARGO_ROLLOUT: Kind = Kind("argoproj.io/v1alpha1", "Rollout");
pub const CLONE_SET: Kind = Kind("apps.kruise.io/v1alpha1", "CloneSet");
pub const KRUISE_ROLLOUT: Kind = Kind("rollouts.kruise.io/v1beta1", "Rollout");
const REPLICA_SET: Kind = Kind("apps/v1", "ReplicaSet");

const CRDS: [(&str, &str); 3] = [
    ("argo-rollout.yaml", include_str!("../../crds/argo-rollout.yaml")),
    ("kruise-cloneset.yaml", include_str!("../../crds/kruise-cloneset.yaml")),
    ("kruise-rollout.yaml", include_str!("../../crds/kruise-rollout.yaml")),
];

pub struct Doubles {
    _tasks: Vec<Task>,
}

impl Doubles {
    /// Installs the CRDs too, which must be there before Argo CD meets a cluster that uses them.
    pub async fn start(bed: &Bed) -> Result<Self> {
        let api = bed.member.api.clone();
        for (file, minimal) in CRDS {
            let real = argocd::upstream_crd(file)?;
            api.install_crds(real.as_deref().unwrap_or(minimal)).await?;
        }
        api.install_crds(include_str!("../../crds/argo-analysis-template.yaml")).await?;
        let member = Member { api, journal: Arc::default() };
        let tasks = vec![
            webhook::start(&bed.member).await?,
            Task::spawn(member.clone().control(ARGO_ROLLOUT, &[REPLICA_SET, POD])),
            Task::spawn(member.clone().control(CLONE_SET, &[POD])),
            Task::spawn(member.control(KRUISE_ROLLOUT, &[DEPLOYMENT, CLONE_SET, REPLICA_SET])),
        ];
        Ok(Self { _tasks: tasks })
    }
}

/// What each double works with.
#[derive(Clone)]
struct Member {
    api: JsonApi,
    journal: Arc<Journal>,
}

impl Member {
    /// Reconciles each object of `kind` whenever it or an `other` in its namespace changes.
    async fn control(self, kind: Kind<'static>, others: &'static [Kind<'static>]) {
        let watches = [&kind].into_iter().chain(others).map(|&watched| {
            let changes = self.api.watch(watched, "");
            changes.map(move |seen| (watched == kind, seen)).boxed()
        });
        let mut changes = stream::select_all(watches.collect::<Vec<_>>()).ready_chunks(256);
        let mut known = BTreeSet::new();
        while let Some(batch) = changes.next().await {
            let mut stirred = BTreeSet::new();
            for (is_own, seen) in batch {
                let (Seen::Applied(object) | Seen::Deleted(object)) = &seen;
                let key = (namespace(object).to_owned(), name(object).to_owned());
                stirred.insert(key.0.clone());
                match seen {
                    _ if !is_own => {}
                    Seen::Deleted(_) => drop(known.remove(&key)),
                    Seen::Applied(_) => drop(known.insert(key)),
                }
            }
            let due = known.iter().filter(|key| stirred.contains(&key.0));
            let passes = due.map(|(namespace, name)| self.reconcile(kind, namespace, name));
            for error in join_all(passes).await.into_iter().filter_map(Result::err) {
                // After a conflict another event follows. Anything else is worth seeing.
                if !format!("{error:#}").contains("has been modified") {
                    eprintln!("the double for {kind:?}: {error:#}");
                }
            }
        }
    }

    async fn reconcile(&self, kind: Kind<'_>, namespace: &str, name: &str) -> Result<()> {
        let Some(mut object) = self.api.find(kind, namespace, name).await? else {
            return Ok(());
        };
        let status = match kind {
            ARGO_ROLLOUT => argo_rollout::reconcile(self, &object).await?,
            CLONE_SET => clone_set::reconcile(self, &object).await?,
            _ => kruise_rollout::reconcile(self, &object).await?,
        };
        // Merging drops the nulls, as Go's `omitempty` would.
        let status = crate::manifests::merged(Value::Null, &status);
        if !status.is_null() && status != object["status"] {
            object["status"] = status;
            let object = kube::api::DynamicObject::deserialize(object)?;
            let api = self.api.api(kind, namespace);
            api.replace_status(name, &Default::default(), &object).await?;
        }
        Ok(())
    }

    /// The objects of a kind that `owner` controls.
    async fn owned(&self, kind: Kind<'_>, owner: &Value) -> Result<Vec<Value>> {
        let mut all = self.api.list(kind, namespace(owner), "").await?;
        all.retain(|object| object["metadata"]["ownerReferences"][0]["uid"] == owner["metadata"]["uid"]);
        Ok(all)
    }

    /// A merge patch that fails if the object has changed.
    async fn patch(&self, kind: Kind<'_>, object: &Value, mut patch: Value) -> Result<()> {
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        let patched = self.api.patch(kind, namespace(object), name(object), &patch);
        patched.await.map(drop)
    }

    async fn scale(&self, set: &Value, replicas: i64) -> Result<()> {
        if number(set, "/spec/replicas") == replicas {
            return Ok(());
        }
        self.patch(REPLICA_SET, set, json!({"spec": {"replicas": replicas}})).await
    }
}

fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

fn namespace(object: &Value) -> &str {
    text(object, "/metadata/namespace")
}

fn number(object: &Value, pointer: &str) -> i64 {
    object.pointer(pointer).and_then(Value::as_i64).unwrap_or(0)
}

/// A count, or a percentage of `total` rounded up.
fn scaled(amount: &Value, total: i64) -> i64 {
    let percent = amount.as_str().and_then(|text| text.trim_end_matches('%').parse::<i64>().ok());
    let count = percent.map(|percent| (percent * total + 99) / 100);
    count.or(amount.as_i64()).unwrap_or(0).clamp(0, total)
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions = items(pod, "/status/conditions").iter();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

fn now() -> String {
    chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// The metadata of an object that `owner` controls.
fn child_of(owner: &Value, suffix: &str, labels: &Value) -> Value {
    json!({
        "name": format!("{}-{suffix}", name(owner)),
        "namespace": namespace(owner),
        "labels": labels,
        "ownerReferences": [{
            "apiVersion": owner["apiVersion"], "kind": owner["kind"],
            "name": name(owner), "uid": owner["metadata"]["uid"], "controller": true,
        }],
    })
}

/// A ReplicaSet of no pods yet, which `label: hash` tells from the others of its owner.
fn replica_set(owner: &Value, template: &Value, label: &str, hash: &str) -> Value {
    let mut template = template.clone();
    template["metadata"]["labels"][label] = json!(hash);
    let labels = &template["metadata"]["labels"];
    json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": child_of(owner, hash, labels),
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
    })
}

/// A ReplicaSet's template is this one, but for its hash `label`.
fn has_template(set: &Value, template: &Value, label: &str) -> bool {
    let unlabelled = json!({"metadata": {"labels": {label: null}}});
    crate::manifests::merged(set["spec"]["template"].clone(), &unlabelled) == *template
}
