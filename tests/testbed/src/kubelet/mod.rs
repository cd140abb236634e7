//! Plays the kubelet: no container runs, but pods report that theirs do.

mod status;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::StreamExt;
use kube::api::{DeleteParams, Patch, Preconditions};
use serde_json::{Value, json};

use crate::json_api::{DEPLOYMENT, POD, Seen, items, text};
use crate::manifests::{crashes_late, is_bad, version_of};
use crate::wait::eventually;
use crate::{JsonApi, Kind, Task};

/// How long a pod works if its version contains `crash`.
pub(crate) const SHORT_LIFE: Duration = Duration::from_secs(3);

/// Kruise counts a pod with this label as available only once it is on a node. Other pods get none, which
/// saves two writes for each.
const KRUISE_LIFECYCLE: &str = "lifecycle.apps.kruise.io/state";

/// What becomes of a pod. Unless a test says otherwise, a version that contains `bad` fails, and
/// one that contains `crash` works for three seconds and then crashes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// Ready; or Succeeded, for a pod that runs once, as a hook does.
    Works,
    /// Never ready; or Failed.
    Fails,
    /// As `Fails`, but no deadline is declared over. A Deployment that has rolled out has none, so
    /// Argo CD reads it as Progressing for as long as this lasts.
    Crashes,
    /// Pending, until its fate changes. A pod that has started stays as it is.
    Hangs,
}

pub(crate) struct Kubelet {
    node: Arc<Node>,
    _tasks: [Task; 2],
}

struct Node {
    api: JsonApi,
    /// By namespace and version.
    fates: Mutex<HashMap<(String, String), Fate>>,
    /// When each short-lived pod crashes, by UID.
    crashes: Mutex<HashMap<String, Instant>>,
}

impl Kubelet {
    pub fn start(api: JsonApi) -> Self {
        let node = Arc::new(Node { api, fates: Mutex::default(), crashes: Mutex::default() });
        let tasks = [POD, DEPLOYMENT].map(|kind| {
            let node = node.clone();
            Task::spawn(async move {
                let mut changes = node.api.watch(kind, "");
                while let Some(change) = changes.next().await {
                    if let Seen::Applied(object) = change
                        && node.tend(kind, &object).await.is_err()
                    {
                        tokio::spawn(node.clone().tend_again(kind, object));
                    }
                }
            })
        });
        Self { node, _tasks: tasks }
    }

    pub async fn set_fate(&self, namespace: &str, version: &str, fate: Fate) -> Result<()> {
        let node = &self.node;
        node.fates.lock().unwrap().insert((namespace.to_owned(), version.to_owned()), fate);
        for pod in node.api.list(POD, namespace, "").await? {
            let _ = node.report(&pod).await;
        }
        for deployment in node.api.list(DEPLOYMENT, namespace, "").await? {
            let _ = node.expire_deadline(&deployment).await;
        }
        Ok(())
    }
}

impl Node {
    async fn tend(self: &Arc<Self>, kind: Kind<'_>, object: &Value) -> Result<()> {
        if kind == POD { self.report(object).await } else { self.expire_deadline(object).await }
    }

    /// For when no event will follow, as after a write that has failed because etcd was down.
    async fn tend_again(self: Arc<Self>, kind: Kind<'static>, object: Value) -> Result<()> {
        let (namespace, name) = (text(&object, "/metadata/namespace"), text(&object, "/metadata/name"));
        eventually("the kubelet's write has landed", || async {
            match self.api.find(kind, namespace, name).await? {
                Some(object) => self.tend(kind, &object).await,
                None => Ok(()),
            }
        })
        .await
    }

    fn chosen_fate(&self, object: &Value) -> Option<Fate> {
        let namespace = text(object, "/metadata/namespace");
        let key = (namespace.to_owned(), version_of(object).to_owned());
        self.fates.lock().unwrap().get(&key).copied()
    }

    fn usual_fate(self: &Arc<Self>, pod: &Value) -> Fate {
        match version_of(pod) {
            version if is_bad(version) => Fate::Fails,
            version if crashes_late(version) && self.time_of_crash(pod) <= Instant::now() => Fate::Crashes,
            _ => Fate::Works,
        }
    }

    /// No event marks that time, so the first call sets an alarm for it.
    fn time_of_crash(self: &Arc<Self>, pod: &Value) -> Instant {
        let mut crashes = self.crashes.lock().unwrap();
        *crashes.entry(text(pod, "/metadata/uid").to_owned()).or_insert_with(|| {
            let (node, pod, time) = (self.clone(), pod.clone(), Instant::now() + SHORT_LIFE);
            tokio::spawn(async move {
                tokio::time::sleep_until(time.into()).await;
                node.tend_again(POD, pod).await
            });
            time
        })
    }

    async fn report(self: &Arc<Self>, pod: &Value) -> Result<()> {
        self.report_as(pod, self.chosen_fate(pod).unwrap_or_else(|| self.usual_fate(pod))).await
    }

    async fn report_as(&self, pod: &Value, fate: Fate) -> Result<()> {
        let (pods, name) = (self.api.api(POD, text(pod, "/metadata/namespace")), text(pod, "/metadata/name"));
        let uid = text(pod, "/metadata/uid");
        if !pod["metadata"]["deletionTimestamp"].is_null() {
            // A pod on a node stays until its kubelet says that it has stopped.
            let this_one = Preconditions { uid: Some(uid.to_owned()), resource_version: None };
            pods.delete(name, &DeleteParams::default().grace_period(0).preconditions(this_one)).await?;
        } else if pod["spec"]["nodeName"].is_null() && pod["metadata"]["labels"][KRUISE_LIFECYCLE].is_string() {
            let binding = json!({
                "apiVersion": "v1", "kind": "Binding",
                "metadata": {"name": name, "uid": uid}, "target": {"name": "testbed"},
            });
            pods.create_subresource::<_, Value>("binding", name, &Default::default(), &binding).await?;
        } else {
            let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
            if let Some(patch) = status::patch(pod, fate, &now) {
                pods.patch_status(name, &Default::default(), &Patch::Strategic(patch)).await?;
            }
        }
        Ok(())
    }

    /// A version that is bad everywhere carries a short progress deadline. One that fails in a
    /// single cluster cannot, or a busy machine would fail it in the others too. So its deadline
    /// is declared over; the Deployment controller keeps that verdict until it sees progress.
    async fn expire_deadline(&self, deployment: &Value) -> Result<()> {
        let status = &deployment["status"];
        let stuck = self.chosen_fate(deployment) == Some(Fate::Fails)
            && status["observedGeneration"] == deployment["metadata"]["generation"]
            && status["unavailableReplicas"].as_u64() > Some(0);
        let mut conditions = items(status, "/conditions").to_vec();
        let hopeful = |c: &&mut Value| c["type"] == "Progressing" && c["status"] == "True";
        let Some(condition) = conditions.iter_mut().find(hopeful).filter(|_| stuck) else {
            return Ok(());
        };
        condition["status"] = json!("False");
        condition["reason"] = json!("ProgressDeadlineExceeded");
        let patch = json!({
            "metadata": {"resourceVersion": deployment["metadata"]["resourceVersion"]},
            "status": {"conditions": conditions},
        });
        let (namespace, name) = (text(deployment, "/metadata/namespace"), text(deployment, "/metadata/name"));
        self.api.patch_status(DEPLOYMENT, namespace, name, &patch).await.map(drop)
    }
}
