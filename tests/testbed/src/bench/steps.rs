//! Plays Argo Rollouts for a service, as far as it takes to bring each cluster to a step.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::objects::Service;
use crate::doubles::{ARGO_ROLLOUT, manifests::argo_canary};
use crate::json_api::{POD, Seen, items, text};
use crate::manifests::merged;
use crate::wait::patience;
use crate::{JsonApi, NAMESPACE};

/// The controller's hash of the one template that has pods.
const HASH: &str = "new";
/// The clusters reach their step one after another, this far apart.
const STAGGER: Duration = Duration::from_millis(100);
/// For echelon to take in what came before a measurement.
const SETTLING: Duration = Duration::from_secs(5);
/// Nothing else in the benchmark asks for these while the members wait.
const MEMBER_RESOURCES: [&str; 3] = ["rollouts", "replicasets", "pods"];

/// A Rollout that has finished, with its ReplicaSet and one ready pod.
pub async fn create(api: &JsonApi, name: &str) -> Result<()> {
    let labels = json!({"app": name, "app.kubernetes.io/instance": name, "rollouts-pod-template-hash": HASH});
    let metadata = |owner: Option<&Value>| {
        let owners = owner.map(|owner| {
            let (api_version, kind, uid) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]["uid"]);
            json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true}])
        });
        json!({"name": name, "namespace": NAMESPACE, "labels": labels, "ownerReferences": owners})
    };
    let mut spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": labels}}});
    let rollout = api.create(&merged(argo_canary("v1"), &json!({"metadata": metadata(None), "spec": spec}))).await?;
    let pod = &rollout["spec"]["template"]["spec"];
    spec["template"]["spec"] = pod.clone();
    let set =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata(Some(&rollout)), "spec": spec});
    let set = api.create(&set).await?;
    api.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata(Some(&set)), "spec": pod})).await?;
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    api.patch_status(POD, NAMESPACE, name, &ready).await?;
    finish(api, name).await
}

/// Every Rollout is on its way to its first pause.
pub async fn begin(api: &JsonApi, service: &Service) -> Result<()> {
    for name in names(service) {
        set_status(api, &name, json!({"phase": "Progressing", "stableRS": "old", "currentStepIndex": 0})).await?;
    }
    Ok(())
}

/// Pauses each Rollout, and finishes them once all are approved. Both ends of each time are from one watch.
pub async fn time_approvals(api: &JsonApi, service: &Service) -> Result<Vec<Duration>> {
    let mut events = api.watch(ARGO_ROLLOUT, NAMESPACE);
    let watch = async {
        let (mut paused, mut times) = (HashMap::new(), Vec::new());
        while times.len() < service.clusters {
            let event = timeout(patience(), events.next()).await.ok().flatten();
            let (Seen::Applied(rollout) | Seen::Deleted(rollout)) = event.context("a step was never approved")?;
            let name = text(&rollout, "/metadata/name").to_owned();
            match items(&rollout, "/status/pauseConditions") {
                [] => times.extend(paused.remove(&name).map(|at: Instant| at.elapsed())),
                _ => _ = paused.entry(name).or_insert_with(Instant::now),
            }
        }
        anyhow::Ok(times)
    };
    let (times, ()) = tokio::try_join!(watch, pause_all(api, service))?;
    for name in names(service) {
        finish(api, &name).await?;
    }
    Ok(times)
}

/// Pauses each Rollout, and returns the requests a minute that all members together get from then on.
pub async fn count_requests_while_waiting(api: &JsonApi, service: &Service, time: Duration) -> Result<f64> {
    pause_all(api, service).await?;
    sleep(SETTLING).await;
    let before = requests_begun(api).await?;
    sleep(time).await;
    Ok((requests_begun(api).await? - before) * 60.0 / time.as_secs_f64())
}

async fn pause_all(api: &JsonApi, service: &Service) -> Result<()> {
    sleep(SETTLING).await;
    let pause = json!([{"reason": "CanaryPauseStep", "startTime": super::objects::timestamp()}]);
    for name in names(service) {
        set_status(api, &name, json!({"phase": "Paused", "currentStepIndex": 1, "pauseConditions": pause})).await?;
        sleep(STAGGER).await;
    }
    Ok(())
}

/// By the API server's own count, which has a watch in one series while it runs and in another once it has ended.
async fn requests_begun(api: &JsonApi) -> Result<f64> {
    let metrics = api.get_path("/metrics").await?;
    let is_counted = |line: &&str| {
        ["apiserver_request_total{", "apiserver_longrunning_requests{"].iter().any(|name| line.starts_with(name))
            && MEMBER_RESOURCES.iter().any(|resource| line.contains(&format!(",resource=\"{resource}\"")))
    };
    let values = metrics.lines().filter(is_counted).map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
    values.sum::<Option<f64>>().filter(|sum| *sum > 0.0).context("the API server's metrics count no requests")
}

async fn finish(api: &JsonApi, name: &str) -> Result<()> {
    let status = json!({
        "observedGeneration": "1", "phase": "Healthy", "currentPodHash": HASH, "stableRS": HASH, "currentStepIndex": 4,
    });
    set_status(api, name, status).await
}

async fn set_status(api: &JsonApi, name: &str, status: Value) -> Result<()> {
    api.patch_status(ARGO_ROLLOUT, NAMESPACE, name, &json!({"status": status})).await.map(drop)
}

fn names(service: &Service) -> impl Iterator<Item = String> {
    (0..service.clusters).map(|cluster| service.app_name(cluster))
}
