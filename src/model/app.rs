//! An Argo CD Application, cut down to what decisions need.

use std::sync::Arc;

use crate::api::selector::Labels;
use crate::api::strategy::Claim;

use super::state::Purpose;
use super::{DryRun, Hydration, ObjectRef, Seen, Sources, Target, fingerprint};

#[derive(Clone, Debug, PartialEq)]
pub struct App {
    pub name: String,
    pub uid: String,
    /// Its resourceVersion, which guards every write.
    pub version: u64,
    pub labels: Arc<Labels>,
    /// The ApplicationSet that owns it.
    pub set: Option<Arc<str>>,
    pub project: Arc<str>,
    pub destination: Destination,
    pub sources: Arc<Sources>,
    /// With `spec.sourceHydrator`, whose hydrated branch is then its one source.
    pub hydration: Option<Box<Hydration>>,
    /// `spec.syncPolicy` without `automated`, as JSON: a sync must copy its options and its retry.
    pub sync_policy: Option<Arc<str>>,
    /// A fingerprint of `managedNamespaceMetadata`. 0 if there is none.
    pub namespace_metadata: u64,
    pub automated: bool,
    pub deleting: bool,
    /// Why echelon cannot act on it (it does not decode, say), and the cure.
    pub problem: Option<String>,
    pub comparison: Comparison,
    pub health: Health,
    /// `health.lastTransitionTime`, in seconds on Argo CD's clock.
    pub health_changed: Option<i64>,
    /// Argo CD's first error condition.
    pub error: Option<String>,
    /// The first resource that Argo CD calls Degraded, and its words. Since version 3 it rarely stores them.
    pub degraded: Option<String>,
    /// The refresh annotation is there, whoever set it.
    pub refresh_pending: bool,
    /// The operation that is requested or running, or else the last one. Never a dry run of echelon's.
    pub operation: Option<Operation>,
    /// A dry run of echelon's that came after `operation`.
    pub dry_run: Option<DryRun>,
    pub last_sync: Option<FullSync>,
    /// Its resources that have pods or step them, hooks left out.
    pub workloads: Arc<[ObjectRef]>,
    /// Those of them that Argo CD would call Healthy at a step, and after which it has a later wave to sync.
    pub before_a_wave: Arc<[ObjectRef]>,
    /// It carries one of the requeue annotations.
    pub has_requeue_marks: bool,
    pub seen: Seen,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Destination {
    /// Without a trailing slash. Empty if it goes by name.
    pub server: String,
    pub name: String,
    pub namespace: String,
}

/// Argo CD's last comparison of the app with its target.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Comparison {
    pub status: SyncStatus,
    /// `None` if the revisions did not resolve, or `comparedTo` is not the spec's sources.
    pub target: Option<Target>,
    pub leftovers: Leftovers,
    /// Tells one set of [`Leftovers::Kept`] resources from another.
    pub kept_mark: Option<u32>,
    /// Every resource of the app awaits pruning.
    pub empties: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SyncStatus {
    /// Never compared, or not since its sources or destination changed.
    #[default]
    Stale,
    Unknown,
    Synced,
    OutOfSync,
}

/// Whether an app is OutOfSync only for resources that await pruning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Leftovers {
    #[default]
    No,
    Prunable,
    /// The last sync pruned, and skipped every one of them (`Prune=false`).
    Kept,
}

impl Comparison {
    /// Resources that no sync of ours would remove do not make an app OutOfSync.
    pub fn status(&self, prune: bool) -> SyncStatus {
        match (self.status, self.leftovers) {
            (SyncStatus::OutOfSync, Leftovers::Kept) => SyncStatus::Synced,
            (SyncStatus::OutOfSync, Leftovers::Prunable) if !prune => SyncStatus::Synced,
            (status, _) => status,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Health {
    Healthy,
    Suspended,
    Progressing,
    Missing,
    Degraded,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    /// From its `info`, if echelon asked for it.
    pub id: Option<OperationId>,
    /// Likewise.
    pub purpose: Option<Purpose>,
    pub phase: OperationPhase,
    /// In seconds on Argo CD's clock. `None` while it is only requested.
    pub started: Option<i64>,
    pub finished: Option<i64>,
    /// Argo CD's message, cut short. Empty once it has succeeded.
    pub message: String,
    /// What it syncs to, if it is a full sync (no dry run, no subset) and that is known.
    pub target: Option<Target>,
    pub blocked: Option<Blocked>,
    /// Argo CD said of some resource that it created, changed or pruned it.
    pub changed: bool,
    /// Those of the app's workloads that it has applied so far.
    pub applied: Vec<Applied>,
    /// Those that its target lacks, and that it did not prune.
    pub unpruned: Vec<ObjectRef>,
    /// Its target has no resources, and it has left the app's workloads as they were.
    pub is_void: bool,
    /// It has not ended, and something has failed, so that Argo CD tries again or is about to give up.
    pub has_stumbled: bool,
    pub ran_a_post_sync_hook: bool,
    /// For people, of a rollback: the resources that its target lacks, and that it did not prune.
    pub left_behind: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OperationId {
    /// The rollout's UID.
    pub rollout: Arc<str>,
    pub run: u32,
    pub attempt: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperationPhase {
    Requested,
    Running,
    Terminating,
    Succeeded,
    /// Failed or Error.
    Failed,
}

impl OperationPhase {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocked {
    PruneConfirmation,
    SyncWindow,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Applied {
    pub object: ObjectRef,
    /// False only if Argo CD said "unchanged".
    pub changed: bool,
}

/// The app's last successful full sync.
#[derive(Clone, Debug, PartialEq)]
pub struct FullSync {
    /// When it started, in seconds on Argo CD's clock.
    pub started: i64,
    pub target: Target,
}

impl Operation {
    pub fn has_ended(&self) -> bool {
        self.phase.has_ended()
    }
}

impl App {
    pub fn is_claimed_by(&self, claim: &Claim) -> bool {
        claim.set.as_deref().is_none_or(|set| self.set.as_deref() == Some(set)) && claim.selector.matches(&self.labels)
    }

    pub fn has_sync_option(&self, option: &str) -> bool {
        let policy: serde_json::Value =
            self.sync_policy.as_deref().and_then(|json| json.parse().ok()).unwrap_or_default();
        policy["syncOptions"].as_array().is_some_and(|options| options.iter().any(|it| it == option))
    }

    pub fn is_busy(&self) -> bool {
        self.operation.as_ref().is_some_and(|operation| !operation.has_ended())
    }

    /// No other operation can be asked for until it has ended.
    pub fn is_in_a_dry_run(&self) -> bool {
        self.dry_run.as_ref().is_some_and(|dry_run| !dry_run.has_ended())
    }

    /// Argo CD renders only once the cluster has told its version, so this error is not the cluster's.
    pub fn fails_to_render(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.contains("failed to generate manifest"))
    }

    /// Tells one ended operation from the next.
    pub fn operation_mark(&self) -> u16 {
        let Some(operation) = &self.operation else {
            return 0;
        };
        let (run, attempt) = operation.id.as_ref().map_or((0, 0), |id| (id.run, id.attempt));
        let parts = [operation.started.unwrap_or(0), operation.finished.unwrap_or(0), run.into(), attempt.into()];
        (fingerprint(parts.map(i64::to_le_bytes)) >> 32) as u16
    }

    /// Tells one successful full sync from the next. 0 if there is none.
    pub fn sync_mark(&self) -> u64 {
        self.last_sync.as_ref().map_or(0, |FullSync { started, target }| {
            let own = [started.to_le_bytes(), target.sources.digest().to_le_bytes()];
            fingerprint(own.iter().map(|bytes| &bytes[..]).chain(target.revisions.iter().map(String::as_bytes)))
        })
    }
}
