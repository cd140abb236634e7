//! An app's operation, and its last successful sync.

use std::sync::Arc;

use super::sources::Reader;
use super::wire::{Application, OperationState, Request, Resource, Sync};
use crate::model::state::Purpose;
use crate::model::{Applied, Blocked, FullSync, ObjectRef, Operation, OperationId, OperationPhase, Sources, Target};
use crate::quote::excerpt;

pub const USERNAME: &str = "echelon";
/// The names in an operation's `info`. Argo CD's UI shows them.
pub const INFO_ROLLOUT: &str = "echelon.dev/rollout";
pub const INFO_RUN: &str = "echelon.dev/run";
pub const INFO_ATTEMPT: &str = "echelon.dev/attempt";
pub const INFO_PURPOSE: &str = "echelon.dev/purpose";

/// The operation that is requested or running, or else the last one, with its state once Argo CD has taken it up.
pub fn latest<'b, 'a>(app: &'b Application<'a>) -> Option<(&'b Request<'a>, Option<&'b OperationState<'a>>)> {
    let state = app.status.operation_state.as_ref();
    // The write that ends an operation removes its request, so one beside an ended state is new.
    match &app.operation {
        Some(request) if state.is_none_or(|state| phase(app, state).has_ended()) => Some((request, None)),
        _ => state.map(|state| (&state.operation, Some(state))),
    }
}

pub fn operation<'a>(app: &Application<'a>, spec: &Arc<Sources>, reader: &mut Reader<'a>) -> Option<Operation> {
    Some(match latest(app)? {
        (_, Some(state)) => stored(app, state, spec, reader),
        (request, None) => Operation {
            id: id(request),
            purpose: purpose(request),
            phase: OperationPhase::Requested,
            started: None,
            finished: None,
            message: String::new(),
            target: requested_target(&request.sync, spec, reader),
            blocked: None,
            changed: false,
            applied: Vec::new(),
            unpruned: Vec::new(),
            is_void: false,
            has_stumbled: false,
            ran_a_post_sync_hook: false,
            left_behind: None,
        },
    })
}

pub fn phase(app: &Application<'_>, state: &OperationState<'_>) -> OperationPhase {
    match &*state.phase {
        "Succeeded" => OperationPhase::Succeeded,
        "Failed" | "Error" => OperationPhase::Failed,
        // Argo CD works only on an app that has a request, so this state will never change. It is left when an app is
        // deleted in the middle of a sync, and Argo CD writes that sync's next state to the one that is made in its place.
        _ if app.operation.is_none() => OperationPhase::Failed,
        "Terminating" => OperationPhase::Terminating,
        _ => OperationPhase::Running,
    }
}

pub fn blocked(app: &Application<'_>, state: &OperationState<'_>) -> Option<Blocked> {
    let signs = [("blocked by sync window", Blocked::SyncWindow), ("pruning confirmation", Blocked::PruneConfirmation)];
    let is_running = !phase(app, state).has_ended();
    signs.into_iter().find(|(sign, _)| is_running && state.message.contains(sign)).map(|(_, blocked)| blocked)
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

fn stored<'a>(
    app: &Application<'a>,
    state: &OperationState<'a>,
    spec: &Arc<Sources>,
    reader: &mut Reader<'a>,
) -> Operation {
    let phase = phase(app, state);
    let ended = phase.has_ended();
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
        purpose: purpose(&state.operation),
        phase,
        started: state.started_at.seconds(),
        // It is also set between retries.
        finished: state.finished_at.seconds().filter(|_| ended),
        message: match phase {
            OperationPhase::Succeeded => String::new(),
            OperationPhase::Failed => excerpt(&culprit(state).unwrap_or_else(|| state.message.to_string())),
            _ => excerpt(&state.message),
        },
        target: resolved.or_else(|| requested_target(request, spec, reader)),
        blocked: blocked(app, state),
        changed: !request.dry_run && state.sync_result.resources.iter().any(was_changed),
        applied,
        unpruned: unpruned(state),
        is_void: is_void(app, state),
        has_stumbled: !ended && (!state.finished_at.is_empty() || culprit(state).is_some()),
        ran_a_post_sync_hook: state.sync_result.resources.iter().any(|result| result.hook_type == "PostSync"),
        left_behind: (purpose(&state.operation) == Some(Purpose::Rollback)).then(|| left_behind(state)).flatten(),
    }
}

/// The first resource that failed to apply, or hook that failed, with Argo CD's words on it.
fn culprit(state: &OperationState<'_>) -> Option<String> {
    let has_failed =
        |it: &&Resource<'_>| it.status == "SyncFailed" || it.hook_phase == "Failed" || it.hook_phase == "Error";
    let resource = state.sync_result.resources.iter().find(has_failed)?;
    Some(format!(
        "{}: {}",
        resource.title(),
        &**if resource.message.is_empty() { &state.message } else { &resource.message }
    ))
}

/// `ApplyOutOfSyncOnly` leaves unchanged resources out of the result, so each workload must be listed as not pruned.
fn is_void(app: &Application<'_>, state: &OperationState<'_>) -> bool {
    let is_listed =
        |own: &Resource<'_>| state.sync_result.resources.iter().any(|result| result.identity() == own.identity());
    let mut workloads = app.status.resources.iter().filter(|resource| resource.workload().is_some()).peekable();
    is_full(&state.operation.sync)
        && super::dry_run::empties(state)
        && workloads.peek().is_some()
        && workloads.all(is_listed)
}

fn not_pruned<'b, 'a>(state: &'b OperationState<'a>) -> impl Iterator<Item = &'b Resource<'a>> {
    state.sync_result.resources.iter().filter(|result| result.status == "PruneSkipped")
}

pub fn unpruned(state: &OperationState<'_>) -> Vec<ObjectRef> {
    not_pruned(state).filter_map(Resource::workload).collect()
}

fn left_behind(state: &OperationState<'_>) -> Option<String> {
    let mut left = not_pruned(state);
    let named: Vec<_> = left.by_ref().take(3).map(Resource::title).collect();
    let more = Some(left.count()).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    (!named.is_empty()).then(|| excerpt(&(named.join(", ") + &more.unwrap_or_default())))
}

fn requested_target<'a>(sync: &Sync<'a>, spec: &Arc<Sources>, reader: &mut Reader<'a>) -> Option<Target> {
    let sources = reader.copy(sync.source, &sync.sources).unwrap_or_else(|| spec.clone());
    reader.target(sources, &sync.revision, &sync.revisions).filter(|_| is_full(sync))
}

fn is_full(sync: &Sync<'_>) -> bool {
    !sync.dry_run && sync.resources.is_empty() && sync.manifests.is_empty()
}

/// A server-side apply reads the same whether or not it changed anything, so it is not known to have.
fn was_changed(result: &Resource<'_>) -> bool {
    let is_written = [" created", " configured"].iter().any(|word| result.message.ends_with(word));
    result.hook_type.is_empty() && (result.status == "Pruned" || (result.status == "Synced" && is_written))
}

/// An entry of the `info` of an operation that echelon asked for.
pub fn info<'b>(request: &'b Request<'_>, name: &str) -> Option<&'b str> {
    // Someone who does not clear the old state inherits its `info`, but overwrites who asked.
    let is_ours = request.initiated_by.username == USERNAME && !request.initiated_by.automated;
    request.info.iter().find(|info| is_ours && info.name == name).map(|info| &*info.value)
}

fn id(request: &Request<'_>) -> Option<OperationId> {
    Some(OperationId {
        rollout: info(request, INFO_ROLLOUT)?.into(),
        run: info(request, INFO_RUN)?.parse().ok()?,
        attempt: info(request, INFO_ATTEMPT)?.parse().ok()?,
    })
}

fn purpose(request: &Request<'_>) -> Option<Purpose> {
    serde_json::from_value(info(request, INFO_PURPOSE)?.into()).ok()
}
