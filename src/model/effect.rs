//! What a plan asks the shell to do.

use std::sync::Arc;

use crate::api::selector::Labels;
use crate::api::spec::{ProgressiveRollout, Retry};
use crate::api::status::RolloutStatus;

use super::state::Purpose;
use super::{App, CheckCall, DryRunRequest, Observe, OperationId, Roster, Target, Time, WorkloadAction, has_finalizer};

/// The shell makes the writes of [`Plan::writes`], and only then carries out the effects.
#[derive(Debug)]
pub struct Plan {
    pub status: RolloutStatus,
    /// The rosters that have changed, each with the number of its run.
    pub rosters: Vec<(u32, Arc<Roster>)>,
    /// Annotations that the rollout is to get.
    pub annotations: Labels,
    /// The effects rest on this status. Otherwise a changed status may wait up to a second, and be lost.
    pub store_first: bool,
    /// Whether the rollout must carry [`super::FINALIZER`].
    pub finalizer: bool,
    /// Each plan repeats an effect until the snapshot shows it, so one that fails needs no memory.
    pub effects: Vec<Effect>,
    /// The member clusters to keep reading. Any other connection of this rollout can go.
    /// `None` keeps those that there are, and with them what is known of how long each workload has stood.
    pub observe: Option<Vec<Observe>>,
    /// When to plan again, if nothing changes before.
    pub wake: Option<Time>,
    /// Clusters in flight. While there are several, the shell may gather changes before it plans again.
    pub in_flight: usize,
    /// For the arbiter, if a budget selects the rollout.
    pub demand: Option<super::Demand>,
}

/// One write of what a rollout remembers. If one fails, the rest of the plan is dropped and the shell plans again.
pub enum StateWrite {
    /// Under the rollout's resourceVersion. If it is refused the plan goes on, since no brake may depend on it.
    Annotations(Labels),
    /// The shell puts the names under which it stores this into the `roster` of the run with that number.
    Roster(u32, Arc<Roster>),
    /// Under the rollout's resourceVersion, unless it is what is stored already.
    Status,
    /// The same, but no effect rests on it, so it may wait up to a second, and be lost.
    StatusLater,
    Finalizer(bool),
}

impl Plan {
    /// The order that survives a crash between any two writes. The controller and the simulation both follow it.
    pub fn writes(&self, rollout: &ProgressiveRollout) -> Vec<StateWrite> {
        // Taking the finalizer off may be the rollout's last moment.
        let flips = self.finalizer != has_finalizer(rollout);
        let is_urgent = self.store_first || !self.rosters.is_empty() || flips;
        // Kubernetes adds no finalizer to an object that is being deleted.
        let can_flip = !(self.finalizer && rollout.metadata.deletion_timestamp.is_some());
        let status = if is_urgent { StateWrite::Status } else { StateWrite::StatusLater };
        let finalizer = (flips && can_flip).then_some(StateWrite::Finalizer(self.finalizer));
        let annotations = (!self.annotations.is_empty()).then(|| StateWrite::Annotations(self.annotations.clone()));
        let rosters = self.rosters.iter().map(|(run, roster)| StateWrite::Roster(*run, roster.clone()));
        annotations.into_iter().chain(rosters).chain([status]).chain(finalizer).collect()
    }
}

/// A write to an app is guarded by [`App::version`], unless it says otherwise.
#[derive(Clone, Debug)]
pub enum Effect {
    Sync(SyncRequest),
    DryRun(DryRunRequest),
    /// Unguarded. The shell calls [`App::note_refresh`] once it has landed.
    Refresh(Arc<App>),
    /// Asks Argo CD to hydrate the newest dry commit for the app's branch. Unguarded.
    Hydrate(Arc<App>),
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
    pub runs_hooks: bool,
    /// `None` means the app's own, or else two retries.
    pub retry: Option<Retry>,
}
