//! The writes to an Application.

use chrono::SecondsFormat;
use serde_json::{Value, json};

use super::operation::{INFO_ATTEMPT, INFO_ROLLOUT, INFO_RUN, USERNAME};
use super::{ATTEMPTS, REFRESH, REQUEUED_AT};
use crate::hub::Patch;
use crate::model::{App, SyncRequest, Time};

const DEFAULT_RETRIES: i64 = 2;

/// Guarded by the app's version. A JSON patch, since a merge patch would lose a null among Helm values.
pub fn sync(request: &SyncRequest) -> Patch {
    let version = request.app.version.to_string();
    let mut steps = vec![
        json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}),
        json!({"op": "add", "path": "/operation", "value": operation(request)}),
    ];
    if request.app.operation.is_some() {
        // Argo CD merges a new state into the old, whose fields would then steer this sync.
        // Adding first makes a stale request fail for its version, and not for a missing path.
        steps.push(json!({"op": "add", "path": "/status/operationState", "value": {}}));
        steps.push(json!({"op": "remove", "path": "/status/operationState"}));
    }
    Patch::Json(steps.into())
}

pub fn refresh() -> Patch {
    Patch::Merge(json!({"metadata": {"annotations": {REFRESH: "normal"}}}))
}

/// Guarded by the app's version, so that it ends no other operation.
pub fn terminate(app: &App) -> Patch {
    Patch::Merge(json!({
        "metadata": {"resourceVersion": app.version.to_string()},
        "status": {"operationState": {"phase": "Terminating"}},
    }))
}

/// Sets the requeue annotations, or removes them.
pub fn requeue(attempt: Option<(u32, Time)>) -> Patch {
    Patch::Merge(json!({"metadata": {"annotations": {
        ATTEMPTS: attempt.map(|(count, _)| count.to_string()),
        REQUEUED_AT: attempt.map(|(_, at)| at.to_rfc3339_opts(SecondsFormat::Secs, true)),
    }}}))
}

/// Argo CD's controller takes nothing from the spec's `syncPolicy`: whoever asks must copy it.
fn operation(SyncRequest { app, id, target, prune, retry }: &SyncRequest) -> Value {
    let policy: Value = app.sync_policy.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let sources: Vec<Value> = serde_json::from_str(target.sources.json()).unwrap_or_default();
    let mut sync = if target.sources.is_multiple() {
        json!({"sources": sources, "revisions": target.revisions})
    } else {
        json!({"source": sources.first(), "revision": target.revisions.first()})
    };
    sync["prune"] = json!(prune);
    sync["syncStrategy"] = json!({"hook": {}});
    if let Some(options) = policy.get("syncOptions").filter(|options| options.is_array()) {
        sync["syncOptions"] = options.clone();
    }
    let own = policy.get("retry").and_then(Value::as_object).cloned();
    let retry = match (retry, own) {
        (Some(retry), _) => json!(retry),
        (None, Some(mut own)) => {
            // A retry with `refresh` drops the pinned revision.
            own.remove("refresh");
            own.into()
        }
        (None, None) => json!({"limit": DEFAULT_RETRIES}),
    };
    json!({
        "initiatedBy": {"username": USERNAME},
        "info": [
            {"name": INFO_ROLLOUT, "value": id.rollout},
            {"name": INFO_RUN, "value": id.run.to_string()},
            {"name": INFO_ATTEMPT, "value": id.attempt.to_string()},
        ],
        "retry": retry,
        "sync": sync,
    })
}
