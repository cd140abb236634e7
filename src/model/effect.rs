//! What a plan asks the shell to do.

use std::sync::Arc;

use crate::api::spec::Retry;
use crate::api::status::RolloutStatus;

use super::ledger::Purpose;
use super::{App, CheckCall, DryRunRequest, Observe, OperationId, Roster, Target, Time, WorkloadAction};

/// The order of writes is `roster`, `status`, `finalizer`, then `effects` and `events`.
/// If the status is refused for its resourceVersion, the rest is dropped and the shell plans again.
#[derive(Debug)]
pub struct Plan {
    pub status: RolloutStatus,
    /// A new roster. The shell stores it, and puts its names in `status.run.roster`.
    pub roster: Option<Arc<Roster>>,
    /// The effects rest on this status. Otherwise a changed status may wait up to a second, and be lost.
    pub store_first: bool,
    /// Whether the rollout must carry [`super::FINALIZER`].
    pub finalizer: bool,
    /// Each plan repeats an effect until the snapshot shows it, so one that fails needs no memory.
    pub effects: Vec<Effect>,
    /// The member clusters to keep reading. Any other connection of this rollout can go.
    pub observe: Vec<Observe>,
    /// Only ever with `store_first`, so none is reported twice.
    pub events: Vec<Event>,
    /// When to plan again, if nothing changes before.
    pub wake: Option<Time>,
    /// Clusters in flight. While there are several, the shell may gather changes before it plans again.
    pub in_flight: usize,
}

/// A write to an app is guarded by [`App::version`], unless it says otherwise.
#[derive(Clone, Debug)]
pub enum Effect {
    Sync(SyncRequest),
    DryRun(DryRunRequest),
    /// Unguarded. The shell calls [`App::note_refresh`] once it has landed.
    Refresh(Arc<App>),
    Terminate(Arc<App>),
    /// Sets the requeue annotations, or removes them. Unguarded, and asked for once for each attempt.
    MarkRequeue {
        app: Arc<App>,
        attempt: Option<(u32, Time)>,
    },
    Workload(WorkloadAction),
    /// The shell records it in the rollout's [`super::CheckLog`] before it plans again.
    Check(CheckCall),
}

#[derive(Clone, Debug)]
pub struct SyncRequest {
    pub app: Arc<App>,
    pub id: OperationId,
    pub purpose: Purpose,
    pub target: Target,
    pub prune: bool,
    /// `None` means the app's own, or else two retries.
    pub retry: Option<Retry>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub kind: EventKind,
    pub message: String,
}

/// Its name is the Kubernetes Event's reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    RunStarted,
    RunSucceeded,
    RunFailed,
    RunSuperseded,
    StagePassed,
    StageEmpty,
    ClusterFailed,
    RollbackStarted,
    RolledBack,
    RollbackFailed,
    RequestAccepted,
    RequestRefused,
    RosterRebuilt,
    Stalled,
    MarksLeft,
}

impl EventKind {
    pub fn is_warning(self) -> bool {
        !matches!(
            self,
            Self::RunStarted
                | Self::RunSucceeded
                | Self::RunSuperseded
                | Self::StagePassed
                | Self::RolledBack
                | Self::RequestAccepted
        )
    }
}
