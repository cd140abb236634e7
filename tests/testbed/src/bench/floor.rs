//! The least that any controller could do: one sync request as soon as a slot frees, and nothing else.

use std::collections::HashSet;

use anyhow::{Context, Result};
use futures::{Stream, StreamExt};
use serde_json::json;
use tokio::task::JoinSet;

use super::app_controller::is_healthy_on;
use super::objects::{CANARIES, Service, commit};
use crate::json_api::{APPLICATION, Seen, text};
use crate::{JsonApi, NAMESPACE};

/// `events` is a watch of the Applications that has already listed them.
pub async fn release(
    api: JsonApi,
    service: Service,
    release: usize,
    mut events: impl Stream<Item = Seen> + Unpin,
) -> Result<()> {
    let commit = commit(release);
    let mut writes = JoinSet::new();
    let canaries = CANARIES.min(service.clusters);
    for (mut waiting, slots) in [
        (0..canaries, 1),
        (canaries..service.clusters, service.wave()),
    ] {
        let mut in_flight = HashSet::new();
        while !(waiting.is_empty() && in_flight.is_empty()) {
            for cluster in waiting.by_ref().take(slots - in_flight.len()) {
                let (api, name) = (api.clone(), service.app_name(cluster));
                let request = json!({"operation": {"sync": {"revision": commit}}, "status": {"operationState": null}});
                in_flight.insert(name.clone());
                writes.spawn(async move {
                    api.patch(APPLICATION, NAMESPACE, &name, &request)
                        .await
                        .map(drop)
                });
            }
            if let Seen::Applied(app) = events.next().await.context("the watch ended")?
                && is_healthy_on(&app, &commit)
            {
                in_flight.remove(text(&app, "/metadata/name"));
            }
        }
    }
    writes.join_all().await.into_iter().collect()
}
