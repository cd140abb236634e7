//! Plays the kubelet: no container runs, but pods report that theirs do.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use futures::StreamExt;
use serde_json::{Value, json};

use crate::json_api::{DEPLOYMENT, POD, Seen, items, text};
use crate::manifests::{is_bad, version_of};
use crate::{JsonApi, Task};

/// What becomes of a pod. Unless a test says otherwise, a version that contains `bad` fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// Ready; or Succeeded, for a pod that runs once, as a hook does.
    Works,
    /// Never ready; or Failed.
    Fails,
    /// Pending, until its fate changes.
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
}

impl Kubelet {
    pub fn start(api: JsonApi) -> Self {
        let node = Arc::new(Node { api, fates: Mutex::default() });
        // A write fails only when the object has changed or gone, and then another event follows.
        let tasks = [POD, DEPLOYMENT].map(|kind| {
            let node = node.clone();
            Task::spawn(async move {
                let mut changes = node.api.watch(kind, "");
                while let Some(change) = changes.next().await {
                    let _ = match change {
                        Seen::Applied(pod) if kind == POD => node.report(&pod).await,
                        Seen::Applied(deployment) => node.expire_deadline(&deployment).await,
                        Seen::Deleted(_) => Ok(()),
                    };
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
    fn chosen_fate(&self, object: &Value) -> Option<Fate> {
        let namespace = text(object, "/metadata/namespace");
        let key = (namespace.to_owned(), version_of(object).to_owned());
        self.fates.lock().unwrap().get(&key).copied()
    }

    async fn report(&self, pod: &Value) -> Result<()> {
        let usual = if is_bad(version_of(pod)) { Fate::Fails } else { Fate::Works };
        let runs_once = pod["spec"]["restartPolicy"] == "Never";
        let (phase, ready) = match (self.chosen_fate(pod).unwrap_or(usual), runs_once) {
            (Fate::Hangs, _) => return Ok(()),
            (Fate::Works, true) => ("Succeeded", "False"),
            (Fate::Fails, true) => ("Failed", "False"),
            (Fate::Works, false) => ("Running", "True"),
            (Fate::Fails, false) => ("Running", "False"),
        };
        let (was, was_ready) = (text(pod, "/status/phase"), text(pod, "/status/conditions/0/status"));
        if matches!(was, "Succeeded" | "Failed") || (was, was_ready) == (phase, ready) {
            return Ok(());
        }
        let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
        let patch = json!({
            "metadata": {"uid": pod["metadata"]["uid"]},
            "status": {"phase": phase, "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": now}]},
        });
        let (namespace, name) = (text(pod, "/metadata/namespace"), text(pod, "/metadata/name"));
        self.api.patch_status(POD, namespace, name, &patch).await.map(drop)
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
