//! The least that any controller could do: one sync request as soon as a slot frees, and nothing else.

use std::collections::HashSet;

use anyhow::{Context, Result};
use futures::StreamExt;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::app_controller::is_healthy_on;
use super::objects::{CANARIES, Service, commit};
use crate::json_api::{APPLICATION, Seen, text};
use crate::{JsonApi, NAMESPACE, Task};

pub struct Floor {
    api: JsonApi,
    /// Each app that turns Healthy, and its commit.
    arrivals: mpsc::UnboundedReceiver<(String, String)>,
    _watch: Task,
}

impl Floor {
    /// Like any controller it watches every Application. Returns once it has listed this many.
    pub async fn start(api: &JsonApi, apps: usize) -> Self {
        let mut events = api.watch(APPLICATION, NAMESPACE);
        events.by_ref().take(apps).count().await;
        let (sender, arrivals) = mpsc::unbounded_channel();
        let _watch = Task::spawn(async move {
            while let Some(Seen::Applied(app) | Seen::Deleted(app)) = events.next().await {
                let commit = text(&app, "/status/sync/revision");
                if is_healthy_on(&app, commit) {
                    let _ = sender.send((text(&app, "/metadata/name").to_owned(), commit.to_owned()));
                }
            }
        });
        Self { api: api.clone(), arrivals, _watch }
    }

    pub async fn release(&mut self, service: &Service, release: usize) -> Result<()> {
        let commit = commit(release);
        let mut writes = JoinSet::new();
        let canaries = CANARIES.min(service.clusters);
        for (mut waiting, slots) in [(0..canaries, 1), (canaries..service.clusters, service.wave())] {
            let mut in_flight = HashSet::new();
            while !(waiting.is_empty() && in_flight.is_empty()) {
                for cluster in waiting.by_ref().take(slots - in_flight.len()) {
                    let (api, name) = (self.api.clone(), service.app_name(cluster));
                    let request =
                        json!({"operation": {"sync": {"revision": commit}}, "status": {"operationState": null}});
                    in_flight.insert(name.clone());
                    writes.spawn(async move { api.patch(APPLICATION, NAMESPACE, &name, &request).await.map(drop) });
                }
                let (app, arrived_at) = self.arrivals.recv().await.context("the watch ended")?;
                if arrived_at == commit {
                    in_flight.remove(&app);
                }
            }
        }
        writes.join_all().await.into_iter().collect()
    }
}
