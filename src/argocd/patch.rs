//! The writes to an Application.

use chrono::SecondsFormat;
use serde_json::{Value, json};

use super::operation::{INFO_ATTEMPT, INFO_PURPOSE, INFO_ROLLOUT, INFO_RUN, USERNAME};
use super::{ATTEMPTS, HYDRATE, REFRESH, REQUEUED_AT};
use crate::hub::Patch;
use crate::model::{App, DryRunRequest, SyncRequest, Target, Time};

const DEFAULT_RETRIES: i64 = 2;

/// Guarded by the app's version.
pub fn sync(request: &SyncRequest) -> Patch {
    ask(&request.app, operation(request))
}

/// Guarded by the app's version. It runs no hook, prunes nothing and is not retried.
pub fn dry_run(request: &DryRunRequest) -> Patch {
    let mut sync = pinned(&request.target, &sync_policy(&request.app));
    sync["dryRun"] = json!(true);
    sync["syncStrategy"] = json!({"apply": {}});
    if let Some(options) = sync.get_mut("syncOptions").and_then(Value::as_array_mut) {
        // With it, the result would leave out the resources that stay as they are.
        options.retain(|option| option != "ApplyOutOfSyncOnly=true");
    }
    let info = info(&request.id.rollout, request.id.run, super::dry_run::info(request));
    ask(&request.app, json!({"initiatedBy": {"username": USERNAME}, "info": info, "sync": sync}))
}

/// A JSON patch, since a merge patch would lose a null among Helm values.
fn ask(app: &App, operation: Value) -> Patch {
    let mut steps = vec![
        json!({"op": "replace", "path": "/metadata/resourceVersion", "value": app.version.to_string()}),
        json!({"op": "add", "path": "/operation", "value": operation}),
    ];
    if app.operation.is_some() || app.dry_run.is_some() {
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

pub fn hydrate() -> Patch {
    Patch::Merge(json!({"metadata": {"annotations": {HYDRATE: "normal"}}}))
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

fn sync_policy(app: &App) -> Value {
    app.sync_policy.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

/// Argo CD's controller takes nothing from the spec's `syncPolicy`: whoever asks must copy it.
fn pinned(target: &Target, policy: &Value) -> Value {
    let sources: Vec<Value> = serde_json::from_str(target.sources.json()).unwrap_or_default();
    let mut sync = if target.sources.is_multiple() {
        json!({"sources": sources, "revisions": target.revisions})
    } else {
        json!({"source": sources.first(), "revision": target.revisions.first()})
    };
    if let Some(options) = policy.get("syncOptions").filter(|options| options.is_array()) {
        sync["syncOptions"] = options.clone();
    }
    sync
}

fn info(rollout: &str, run: u32, more: impl IntoIterator<Item = (&'static str, String)>) -> Value {
    let entries = [(INFO_ROLLOUT, rollout.to_owned()), (INFO_RUN, run.to_string())].into_iter().chain(more);
    entries.map(|(name, value)| json!({"name": name, "value": value})).collect()
}

fn operation(SyncRequest { app, id, purpose, target, prune, runs_hooks, retry }: &SyncRequest) -> Value {
    let policy = sync_policy(app);
    let mut sync = pinned(target, &policy);
    sync["prune"] = json!(prune);
    sync["syncStrategy"] = if *runs_hooks { json!({"hook": {}}) } else { json!({"apply": {}}) };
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
        "info": info(&id.rollout, id.run, [(INFO_ATTEMPT, id.attempt.to_string()), (INFO_PURPOSE, format!("{purpose:?}"))]),
        "retry": retry,
        "sync": sync,
    })
}
