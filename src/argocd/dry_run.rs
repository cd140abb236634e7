//! echelon's dry runs. Each takes the place of the app's last operation, so it carries that one along.

use serde::{Deserialize, Serialize};

use super::operation::{self, INFO_ROLLOUT, INFO_RUN};
use super::sources::Reader;
use super::wire::{Application, OperationState, Request};
use crate::model::state::Purpose;
use crate::model::{
    Applied, DryRun, DryRunId, DryRunRequest, FullSync, ObjectRef, Operation, OperationId, OperationPhase, Target,
    WorkloadKind,
};
use crate::quote::excerpt;

const INFO_QUESTION: &str = "echelon.dev/dry-run";
const INFO_LAST_OPERATION: &str = "echelon.dev/last-operation";
/// An app with more workloads than this is taken to have had the others changed.
const APPLIED_CARRIED: usize = 64;

/// What Argo CD says when it cannot reach a cluster, in lower case.
const SIGNS_OF_SILENCE: [&str; 12] = [
    "failed to discover server resources",
    "failed to get server version",
    "failed to get cluster version",
    "failed to get cluster info",
    "failed to load live state",
    "failed to load openapi",
    "error synchronizing cache state",
    "connection refused",
    "connection reset",
    "no such host",
    "i/o timeout",
    "tls handshake timeout",
];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Question {
    question: u32,
    failures: u32,
    was_unreachable: bool,
    /// [`crate::model::Comparison::kept_mark`], which rests on the results of the last real operation.
    kept: Option<u32>,
}

/// The last real operation, which had ended.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LastOperation {
    /// The rollout's UID, the run and the attempt.
    id: Option<(String, u32, u32)>,
    purpose: Option<Purpose>,
    succeeded: bool,
    changed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    left_behind: Option<String>,
    #[serde(default)]
    is_void: bool,
    #[serde(default)]
    ran_a_post_sync_hook: bool,
    started: Option<i64>,
    finished: Option<i64>,
    message: String,
    /// Absent unless it was a full sync.
    revisions: Option<Vec<String>>,
    /// Its sources were those of the dry run. If not, only the history names them.
    same_sources: bool,
    /// Kind, namespace, name, and whether it changed.
    applied: Vec<(WorkloadKind, String, String, bool)>,
}

/// The entries of a dry run's `info`, beside the rollout and the run.
pub fn info(DryRunRequest { app, id, target }: &DryRunRequest) -> Vec<(&'static str, String)> {
    let DryRunId { question, failures, was_unreachable, .. } = *id;
    let question = Question { question, failures, was_unreachable, kept: app.comparison.kept_mark };
    let last = app.operation.as_ref().map(|operation| LastOperation {
        id: operation.id.as_ref().map(|id| (id.rollout.to_string(), id.run, id.attempt)),
        purpose: operation.purpose,
        succeeded: operation.phase == OperationPhase::Succeeded,
        changed: operation.changed,
        left_behind: operation.left_behind.clone(),
        is_void: operation.is_void,
        ran_a_post_sync_hook: operation.ran_a_post_sync_hook,
        started: operation.started,
        finished: operation.finished,
        message: operation.message.clone(),
        revisions: operation.target.as_ref().map(|target| target.revisions.to_vec()),
        same_sources: operation.target.as_ref().is_some_and(|last| last.sources == target.sources),
        applied: (operation.applied.iter().take(APPLIED_CARRIED).cloned())
            .map(|Applied { object, changed }| (object.kind, object.namespace, object.name, changed))
            .collect(),
    });
    // Neither can fail: both are plain data.
    let question = serde_json::to_string(&question).ok().map(|json| (INFO_QUESTION, json));
    let last = last.and_then(|last| serde_json::to_string(&last).ok()).map(|json| (INFO_LAST_OPERATION, json));
    question.into_iter().chain(last).collect()
}

pub struct Found {
    pub dry_run: DryRun,
    /// The operation that it replaced.
    pub last: Option<Operation>,
    pub kept_mark: Option<u32>,
}

/// `None` unless the app's latest operation is a dry run of echelon's. `history` is its last full sync.
pub fn find<'a>(app: &Application<'a>, history: Option<&FullSync>, reader: &mut Reader<'a>) -> Option<Found> {
    let (request, state) = operation::latest(app)?;
    let request = Some(request).filter(|request| request.sync.dry_run)?;
    let Question { question, failures, was_unreachable, kept } =
        serde_json::from_str(operation::info(request, INFO_QUESTION)?).ok()?;
    let (rollout, run) = (operation::info(request, INFO_ROLLOUT)?, operation::info(request, INFO_RUN)?);
    let phase = state.map_or(OperationPhase::Requested, |state| operation::phase(app, state));
    let said = &state.filter(|_| phase != OperationPhase::Succeeded).map(complaint).unwrap_or_default();
    let dry_run = DryRun {
        id: DryRunId { rollout: rollout.into(), run: run.parse().ok()?, question, failures, was_unreachable },
        phase,
        blocked: state.and_then(|state| operation::blocked(app, state)),
        message: excerpt(said),
        is_unreachable: phase == OperationPhase::Failed && tells_of_silence(said),
        empties: state.is_some_and(empties),
    };
    // A dry run prunes nothing, so its own result says what the release lacks.
    let unpruned = state.map(operation::unpruned).unwrap_or_default();
    let last = last_operation(request, history, reader).map(|last| Operation { unpruned, ..last });
    Some(Found { dry_run, last, kept_mark: kept })
}

fn last_operation<'a>(request: &Request<'a>, history: Option<&FullSync>, reader: &mut Reader<'a>) -> Option<Operation> {
    let last: LastOperation = serde_json::from_str(operation::info(request, INFO_LAST_OPERATION)?).ok()?;
    let sources = match last.same_sources {
        true => reader.copy(request.sync.source, &request.sync.sources),
        false => history.filter(|_| last.succeeded).map(|sync| sync.target.sources.clone()),
    };
    let applied = last.applied.into_iter();
    Some(Operation {
        id: last.id.map(|(rollout, run, attempt)| OperationId { rollout: rollout.into(), run, attempt }),
        purpose: last.purpose,
        phase: if last.succeeded { OperationPhase::Succeeded } else { OperationPhase::Failed },
        started: last.started,
        finished: last.finished,
        message: excerpt(&last.message),
        target: sources.zip(last.revisions).map(|(sources, revisions)| Target { sources, revisions: revisions.into() }),
        blocked: None,
        changed: last.changed,
        left_behind: last.left_behind,
        is_void: last.is_void,
        unpruned: Vec::new(),
        has_stumbled: false,
        ran_a_post_sync_hook: last.ran_a_post_sync_hook,
        applied: applied
            .map(|(kind, namespace, name, changed)| Applied { object: ObjectRef { kind, namespace, name }, changed })
            .collect(),
    })
}

/// Before version 3.5, Argo CD says only that some task is not valid, and gives the cause with the resource.
fn complaint(state: &OperationState<'_>) -> String {
    let failed = state.sync_result.resources.iter().find(|result| result.status == "SyncFailed");
    match failed.filter(|result| !state.message.contains(&*result.message)) {
        Some(result) => format!("{}: {}", &*state.message, &*result.message),
        None => state.message.to_string(),
    }
}

/// A repository server that is down refuses connections too, and says nothing about the cluster.
fn tells_of_silence(message: &str) -> bool {
    let message = message.to_lowercase();
    let is_the_repository = ["failed to generate manifest", "rpc error"].iter().any(|sign| message.contains(sign));
    !is_the_repository && SIGNS_OF_SILENCE.iter().any(|sign| message.contains(sign))
}

/// The dry run does not prune, so it lists what a sync would prune as skipped.
pub fn empties(state: &OperationState<'_>) -> bool {
    // A namespace that Argo CD creates for the app is listed in the phase before.
    let results = state.sync_result.resources.iter();
    let mut results = results.filter(|result| result.hook_type.is_empty() && result.sync_phase != "PreSync").peekable();
    results.peek().is_some() && results.all(|result| result.status == "PruneSkipped")
}
