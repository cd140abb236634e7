//! Applications and ApplicationSets.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::sources::Reader;
pub use super::wire::Application;
use super::wire::{self, Resource, Status, Text};
use super::{ATTEMPTS, REFRESH, REQUEUED_AT, SKIP_RECONCILE, dry_run, hydrator, is_true, operation};
use crate::api::selector::Labels;
use crate::hub::{self, Identity};
use crate::model::{
    App, AppSet, AtAStep, Comparison, Destination, FullSync, Health, Leftovers, ObjectRef, Operation, OperationPhase,
    Seen, Sources, SyncStatus, fingerprint,
};
use crate::quote::excerpt;

/// Apps that the one being read may be like. What is equal shares their memory.
#[derive(Clone, Copy, Default)]
pub struct SimilarApps<'a> {
    /// Its last version, or else any app.
    pub previous: Option<&'a App>,
    /// One that may have heard of the same commit.
    pub latest: Option<&'a App>,
}

impl<'a> SimilarApps<'a> {
    pub fn of(previous: &'a App) -> Self {
        Self { previous: Some(previous), latest: None }
    }
}

impl Application<'_> {
    pub fn identity(&self) -> Identity {
        let wire::Metadata { namespace, name, resource_version, .. } = &self.metadata;
        let [namespace, name, resource_version] = [namespace, name, resource_version].map(|text| text.to_string());
        Identity { namespace, name, resource_version }
    }

    /// As [`app`], for one that has been decoded as part of something else.
    pub fn into_app(self, similar: SimilarApps<'_>) -> App {
        read(self, similar)
    }
}

/// [`App::seen`] is left empty.
pub fn app(json: &str, similar: SimilarApps<'_>) -> App {
    match wire::decode(json) {
        Ok(application) => read(application, similar),
        Err(fault) => {
            let mut app = read(wire::decode(&salvage(json)).unwrap_or_default(), similar);
            app.problem = Some(format!("Application {} cannot be read: {fault}; correct that field", app.name));
            app
        }
    }
}

pub fn app_set(json: &str) -> AppSet {
    #[derive(Default, Deserialize)]
    struct Set {
        spec: Spec,
    }
    #[derive(Default, Deserialize)]
    struct Spec {
        strategy: Value,
    }
    let set: Set = serde_json::from_str(json).unwrap_or_default();
    AppSet { rolling_sync: set.spec.strategy.get("type").is_some_and(|kind| kind == "RollingSync") }
}

/// The object without the fields that do not decode, among those that say whose it is and where it goes.
fn salvage(json: &str) -> String {
    let whole: Value = serde_json::from_str(json).unwrap_or_default();
    let mut kept = serde_json::json!({"metadata": {}, "spec": {}});
    let metadata = ["name", "uid", "resourceVersion", "deletionTimestamp", "labels", "ownerReferences"];
    let spec = ["project", "destination", "source", "sources", "sourceHydrator"];
    let fields = metadata.map(|key| ("metadata", key)).into_iter().chain(spec.map(|key| ("spec", key)));
    for (part, key) in fields {
        let Some(value) = whole.get(part).and_then(|part| part.get(key)) else {
            continue;
        };
        let alone = serde_json::json!({part: {key: value}}).to_string();
        if let (Ok(Application { .. }), Some(Value::Object(part))) = (wire::decode(&alone), kept.get_mut(part)) {
            part.insert(key.to_owned(), value.clone());
        }
    }
    kept.to_string()
}

fn read(mut application: Application<'_>, similar: SimilarApps<'_>) -> App {
    let previous = similar.previous;
    let mut policy = std::mem::take(&mut application.spec.sync_policy);
    let automated = policy.remove("automated").filter(|automated| !automated.is_null());
    let namespace_metadata = policy.get("managedNamespaceMetadata").map_or(0, metadata_mark);
    let policy = (!policy.is_empty()).then(|| Value::Object(policy).to_string());

    let Application { metadata, spec, status, .. } = &application;
    let itself = previous.filter(|previous| metadata.uid == previous.uid.as_str());
    let mut reader = Reader::new(similar);
    // As for Argo CD, `sourceHydrator` wins over both `source` and `sources`.
    let (written, hydration) = match spec.source_hydrator {
        Some(settings) => hydrator::read(&application, settings, &mut reader).unzip(),
        None => (reader.spec(spec.source, &spec.sources), None),
    };
    let problem = problem(&application, written.is_some());
    let sources = written.unwrap_or_else(|| Arc::new(Sources::new("[]".into(), false, false, Vec::new())));
    let set = metadata
        .owner_references
        .iter()
        .find(|owner| owner.kind == "ApplicationSet" && owner.api_version.starts_with("argoproj.io/"));
    let workloads: Vec<_> = status.resources.iter().filter_map(Resource::workload).collect();
    let before_a_wave = before_a_wave(&status.resources);
    let error = status.conditions.iter().find(|condition| condition.kind.ends_with("Error"));
    let annotated = |key: &str| metadata.annotations.contains_key(key);
    let history = operation::last_sync(&application, &mut reader);
    let (dry_run, operation, kept_mark) = match dry_run::find(&application, history.as_ref(), &mut reader) {
        Some(dry_run::Found { dry_run, last, kept_mark }) => (Some(dry_run), last, kept_mark),
        None => (None, operation::operation(&application, &sources, &mut reader), None),
    };
    App {
        name: metadata.name.to_string(),
        uid: metadata.uid.to_string(),
        version: hub::version(&metadata.resource_version),
        labels: labels(metadata, previous),
        set: set.map(|owner| shared(&*owner.name, previous.and_then(|app| app.set.as_ref()))),
        project: shared(
            if spec.project.is_empty() { "default" } else { &spec.project },
            previous.map(|app| &app.project),
        ),
        destination: Destination {
            server: spec.destination.server.trim_end_matches('/').to_owned(),
            name: spec.destination.name.to_string(),
            namespace: spec.destination.namespace.to_string(),
        },
        sync_policy: policy.map(|policy| shared(policy.as_str(), previous.and_then(|app| app.sync_policy.as_ref()))),
        namespace_metadata,
        automated: automated.is_some_and(|automated| automated.get("enabled") != Some(&Value::Bool(false))),
        deleting: !metadata.deletion_timestamp.is_empty(),
        problem,
        comparison: comparison(&application, &sources, kept_mark, &mut reader),
        health: health(&status.health.status),
        health_changed: status.health.last_transition_time.seconds(),
        degraded: (status.resources.iter().find(|resource| resource.health.status == "Degraded"))
            .map(|resource| excerpt(&format!("{}: {}", resource.title(), &*resource.health.message))),
        error: error.map(|error| excerpt(&format!("{}: {}", &*error.kind, &*error.message))),
        refresh_pending: annotated(REFRESH),
        // With `revisionHistoryLimit: 0`, the next request erases the only record of it.
        last_sync: history.or_else(|| full_sync(operation.as_ref()?)).or_else(|| itself?.last_sync.clone()),
        operation,
        dry_run,
        workloads: shared(workloads.as_slice(), previous.map(|app| &app.workloads)),
        before_a_wave: shared(before_a_wave.as_slice(), previous.map(|app| &app.before_a_wave)),
        has_requeue_marks: annotated(ATTEMPTS) || annotated(REQUEUED_AT),
        sources,
        hydration: hydration.map(Box::new),
        seen: Seen::default(),
    }
}

fn before_a_wave(resources: &[Resource<'_>]) -> Vec<ObjectRef> {
    let synced = resources.iter().filter(|resource| !resource.hook && !resource.requires_pruning);
    let last_wave = synced.clone().map(|resource| resource.sync_wave).max();
    let early = synced.filter(|resource| Some(resource.sync_wave) < last_wave).filter_map(Resource::workload);
    early.filter(|object| object.kind.reads_at_a_step == AtAStep::Healthy).collect()
}

fn full_sync(operation: &Operation) -> Option<FullSync> {
    let target = operation.target.clone().filter(|_| operation.phase == OperationPhase::Succeeded)?;
    Some(FullSync { started: operation.started?, target })
}

/// The same for every way of writing the same labels and annotations, and 0 for none.
fn metadata_mark(metadata: &Value) -> u64 {
    let pairs = |kind: &'static str| {
        let all = metadata.get(kind).and_then(Value::as_object).into_iter().flatten();
        all.map(move |(key, value)| [kind, key.as_str(), value.as_str().unwrap_or_default()])
    };
    let pairs: BTreeSet<_> = pairs("labels").chain(pairs("annotations")).collect();
    if pairs.is_empty() { 0 } else { fingerprint(pairs.into_iter().flatten()) }
}

fn shared<'a, T: PartialEq + ?Sized>(value: &'a T, known: Option<&Arc<T>>) -> Arc<T>
where
    Arc<T>: From<&'a T>,
{
    known.filter(|known| ***known == *value).cloned().unwrap_or_else(|| value.into())
}

fn labels(metadata: &wire::Metadata<'_>, previous: Option<&App>) -> Arc<Labels> {
    let pairs = || metadata.labels.iter().map(|(key, value)| (&**key, &**value));
    match previous.map(|app| &app.labels) {
        Some(known) if known.iter().map(|(key, value)| (&**key, &**value)).eq(pairs()) => known.clone(),
        _ => Arc::new(pairs().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()),
    }
}

fn problem(application: &Application<'_>, has_sources: bool) -> Option<String> {
    let Application { metadata, spec, .. } = application;
    let problem = if !has_sources && spec.source_hydrator.is_some() {
        hydrator::INCOMPLETE
    } else if !has_sources {
        "has a source without a repoURL, or no source; set spec.source or spec.sources"
    } else if metadata.annotations.get(SKIP_RECONCILE).is_some_and(|value| is_true(value)) {
        "is ignored by Argo CD; remove its annotation argocd.argoproj.io/skip-reconcile"
    } else {
        return None;
    };
    Some(format!("Application {} {problem}", &*metadata.name))
}

/// `kept_before` is the mark of the leftovers that the operation before a dry run had kept.
fn comparison<'a>(
    application: &Application<'a>,
    sources: &Arc<Sources>,
    kept_before: Option<u32>,
    reader: &mut Reader<'a>,
) -> Comparison {
    let sync = &application.status.sync;
    let status = match &*sync.status {
        "" => return Comparison::default(),
        "Synced" => SyncStatus::Synced,
        "OutOfSync" => SyncStatus::OutOfSync,
        // Its revision is then the unresolved input, and an invalid spec leaves `comparedTo` as it was.
        _ => {
            return Comparison { status: SyncStatus::Unknown, ..Comparison::default() };
        }
    };
    let compared = reader.copy(sync.compared_to.source, &sync.compared_to.sources);
    let in_place = same_place(&application.spec.destination, &sync.compared_to.destination);
    if !in_place
        || compared.is_none_or(|compared| compared != *sources || compared.is_multiple() != sources.is_multiple())
    {
        return Comparison::default();
    }
    let (leftovers, kept_mark) = match status {
        SyncStatus::OutOfSync => leftovers(&application.status, kept_before),
        _ => (Leftovers::No, None),
    };
    let mut resources = application.status.resources.iter().filter(|resource| !resource.hook);
    Comparison {
        status,
        target: reader.target(sources.clone(), &sync.revision, &sync.revisions),
        leftovers,
        kept_mark,
        empties: leftovers == Leftovers::Prunable && resources.all(|resource| resource.requires_pruning),
    }
}

/// Argo CD may fill in the server of a destination that goes by name, or the reverse.
fn same_place(spec: &wire::Destination<'_>, compared: &wire::Destination<'_>) -> bool {
    let agrees = |spec: &str, compared: &str| spec.is_empty() || spec == compared;
    *spec.namespace == *compared.namespace
        && agrees(&spec.name, &compared.name)
        && agrees(spec.server.trim_end_matches('/'), compared.server.trim_end_matches('/'))
}

fn leftovers(status: &Status<'_>, kept_before: Option<u32>) -> (Leftovers, Option<u32>) {
    let differing = || status.resources.iter().filter(|resource| resource.status == "OutOfSync" && !resource.hook);
    if differing().next().is_none() || differing().any(|resource| !resource.requires_pruning) {
        return (Leftovers::No, None);
    }
    let pruned = status.operation_state.iter().filter(|state| state.phase == "Succeeded" && state.operation.sync.prune);
    let results = pruned.flat_map(|state| &state.sync_result.resources);
    let skipped: HashSet<_> =
        results.filter(|result| result.status == "PruneSkipped").map(Resource::identity).collect();
    let mark = Some((fingerprint(differing().flat_map(Resource::identity)) >> 32) as u32);
    if mark == kept_before || differing().all(|resource| skipped.contains(&resource.identity())) {
        (Leftovers::Kept, mark)
    } else {
        (Leftovers::Prunable, None)
    }
}

fn health(status: &Text<'_>) -> Health {
    match &**status {
        "Healthy" => Health::Healthy,
        "Suspended" => Health::Suspended,
        "Progressing" => Health::Progressing,
        "Missing" => Health::Missing,
        "Degraded" => Health::Degraded,
        _ => Health::Unknown,
    }
}
