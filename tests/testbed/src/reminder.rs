//! Reminds Argo CD of a request that it has lost.
//!
//! The application controller copies the reply to each of its writes into its cache. An operation
//! or a refresh that was asked for in that instant is overwritten there, and forgotten until the app
//! changes again. In a real installation the next poll changes it; the bed does not poll.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::fleet::{FLEET_LABEL, REFRESH};
use crate::json_api::{APPLICATION, revision, text};
use crate::{JsonApi, NAMESPACE, Task};

const INTERVAL: Duration = Duration::from_secs(5);

/// Touches each app that has had a request waiting, and no write, for a whole interval.
pub(crate) fn start(hub: JsonApi) -> Task {
    Task::spawn(async move {
        let mut waiting = HashSet::new();
        loop {
            tokio::time::sleep(INTERVAL).await;
            // A call fails if the hub is down or the app has changed, and the next round makes up for it.
            let mut apps = hub.list(APPLICATION, NAMESPACE, FLEET_LABEL).await.unwrap_or_default();
            apps.retain(has_a_request_waiting);
            for app in apps.iter().filter(|app| waiting.contains(&revision(app))) {
                let version = &app["metadata"]["resourceVersion"];
                let touch = json!({"metadata": {"resourceVersion": version, "annotations": {"reminded-at": version}}});
                let _ = hub.patch(APPLICATION, NAMESPACE, text(app, "/metadata/name"), &touch).await;
            }
            waiting = apps.iter().map(revision).collect();
        }
    })
}

fn has_a_request_waiting(app: &Value) -> bool {
    let is_at_work = matches!(text(app, "/status/operationState/phase"), "Running" | "Terminating");
    (app["operation"].is_object() && !is_at_work) || app["metadata"]["annotations"][REFRESH].is_string()
}
