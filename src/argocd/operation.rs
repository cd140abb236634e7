//! An app's operation, and its last successful sync.

use std::sync::Arc;

use super::sources::Reader;
use super::wire::{Application, OperationState, Request, Sync};
use crate::model::{Applied, Blocked, FullSync, Operation, OperationId, OperationPhase, Sources, Target};
use crate::quote::excerpt;

pub const USERNAME: &str = "echelon";
/// The names in an operation's `info`. Argo CD's UI shows them.
pub const INFO_ROLLOUT: &str = "echelon.dev/rollout";
pub const INFO_RUN: &str = "echelon.dev/run";
pub const INFO_ATTEMPT: &str = "echelon.dev/attempt";

pub fn operation<'a>(app: &Application<'a>, spec: &Arc<Sources>, reader: &mut Reader<'a>) -> Option<Operation> {
    let state = app.status.operation_state.as_ref();
    let stored = state.map(|state| stored(state, spec, reader));
    // The write that ends an operation removes its request, so one beside an ended state is new.
    match &app.operation {
        Some(request) if stored.as_ref().is_none_or(Operation::has_ended) => Some(Operation {
            id: id(request),
            phase: OperationPhase::Requested,
            started: None,
            finished: None,
            message: String::new(),
            target: requested_target(&request.sync, spec, reader),
            blocked: None,
            applied: Vec::new(),
        }),
        _ => stored,
    }
}

/// A new request clears the operation's state, so the history must give the same answer.
pub fn last_sync<'a>(app: &Application<'a>, reader: &mut Reader<'a>) -> Option<FullSync> {
    let state = app.status.operation_state.as_ref();
    let succeeded = state.filter(|state| state.phase == "Succeeded" && is_full(&state.operation.sync));
    let from_state = succeeded.and_then(|state| {
        Some(FullSync { started: state.started_at.seconds()?, target: reader.target_of(&state.sync_result)? })
    });
    from_state.or_else(|| {
        let newest = *app.status.history.last()?;
        let entry: Sync<'a> = serde_json::from_str(newest.get()).ok()?;
        Some(FullSync {
            started: entry.deploy_started_at.seconds().or(entry.deployed_at.seconds())?,
            target: reader.target_of(&entry)?,
        })
    })
}

fn stored<'a>(state: &OperationState<'a>, spec: &Arc<Sources>, reader: &mut Reader<'a>) -> Operation {
    let (phase, ended) = match &*state.phase {
        "Succeeded" => (OperationPhase::Succeeded, true),
        "Failed" | "Error" => (OperationPhase::Failed, true),
        "Terminating" => (OperationPhase::Terminating, false),
        _ => (OperationPhase::Running, false),
    };
    let blocked =
        [("blocked by sync window", Blocked::SyncWindow), ("pruning confirmation", Blocked::PruneConfirmation)];
    let blocked = blocked.into_iter().find(|(sign, _)| !ended && state.message.contains(sign));
    let results = state.sync_result.resources.iter();
    let applied = results.filter(|result| result.status == "Synced" && !state.operation.sync.dry_run);
    let applied = applied.filter_map(|result| {
        Some(Applied { object: result.workload()?, changed: !result.message.ends_with(" unchanged") })
    });
    let mut applied: Vec<_> = applied.collect();
    applied.shrink_to_fit();
    let request = &state.operation.sync;
    let resolved = is_full(request).then(|| reader.target_of(&state.sync_result)).flatten();
    Operation {
        id: id(&state.operation),
        phase,
        started: state.started_at.seconds(),
        // It is also set between retries.
        finished: state.finished_at.seconds().filter(|_| ended),
        message: match phase {
            OperationPhase::Succeeded => String::new(),
            _ => excerpt(&state.message),
        },
        target: resolved.or_else(|| requested_target(request, spec, reader)),
        blocked: blocked.map(|(_, blocked)| blocked),
        applied,
    }
}

fn requested_target<'a>(sync: &Sync<'a>, spec: &Arc<Sources>, reader: &mut Reader<'a>) -> Option<Target> {
    let sources = reader.copy(sync.source, &sync.sources).unwrap_or_else(|| spec.clone());
    reader.target(sources, &sync.revision, &sync.revisions).filter(|_| is_full(sync))
}

fn is_full(sync: &Sync<'_>) -> bool {
    !sync.dry_run && sync.resources.is_empty() && sync.manifests.is_empty()
}

fn id(request: &Request<'_>) -> Option<OperationId> {
    // Someone who does not clear the old state inherits its `info`, but overwrites who asked.
    if request.initiated_by.username != USERNAME || request.initiated_by.automated {
        return None;
    }
    let info = |name| request.info.iter().find(|info| info.name == name).map(|info| &*info.value);
    Some(OperationId {
        rollout: info(INFO_ROLLOUT)?.into(),
        run: info(INFO_RUN)?.parse().ok()?,
        attempt: info(INFO_ATTEMPT)?.parse().ok()?,
    })
}
