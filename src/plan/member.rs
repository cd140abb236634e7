//! One app as a plan sees it, and what can be told of it without looking at the others.

use std::borrow::Cow;
use std::sync::Arc;

use crate::api::strategy::Stage;
use crate::model::ledger::{Cause, Entry, Flight, Standing, Step};
use crate::model::{App, Cluster, Health, OperationPhase, Record, SyncStatus, Target, WorkloadKind};

use super::link::StageSet;

pub struct Member<'a> {
    pub app: &'a Arc<App>,
    pub cluster: Option<&'a Arc<Cluster>>,
    /// Its cluster's position among all clusters, which is their order by name.
    pub site: usize,
    /// Its position in the stored roster.
    pub slot: Option<usize>,
    /// False for a new app until it is written into the roster.
    pub enrolled: bool,
    pub record: Cow<'a, Record>,
    pub entry: Entry,
    /// Where the latest run takes it. `None` if one of its sources has no pin.
    pub target: Option<Target>,
    /// [`App::sync_mark`].
    pub sync_mark: u64,
    /// Its sync status, not counting resources that only await pruning.
    pub status: SyncStatus,
    pub skipped: bool,
    /// The stages whose selectors match its labels and its cluster's.
    pub selected_by: StageSet,
    /// The first and the last leg that select it.
    pub first: Option<usize>,
    pub home: Option<usize>,
    /// One of the stages that select it calls its cluster drained.
    pub drained_somewhere: bool,
    /// It keeps a place in this run that its labels no longer give it.
    pub relabelled: bool,
}

impl<'a> Member<'a> {
    pub fn cluster_name(&self) -> &'a str {
        self.cluster.map_or(&self.app.name, |cluster| &cluster.name)
    }

    /// "app web-eu on cluster eu".
    pub fn title(&self) -> String {
        format!("app {} on cluster {}", self.app.name, self.cluster_name())
    }

    /// False while nothing at all may be asked of it.
    pub fn is_in_play(&self) -> bool {
        self.enrolled && !self.skipped && !self.entry.undone && self.cluster.is_some()
    }

    /// True if the stages that select it count it among their clusters.
    pub fn is_in_stages(&self) -> bool {
        self.is_in_play() && !self.entry.late
    }

    pub fn is_drained(&self, stage: &Stage) -> bool {
        let both = stage.requeue.as_ref().zip(self.cluster);
        both.is_some_and(|(requeue, cluster)| requeue.selector.matches(&cluster.labels))
    }

    /// What is wrong with the app or its cluster secret.
    pub fn problem(&self) -> Option<&'a str> {
        self.app.problem.as_deref().or(self.cluster.and_then(|cluster| cluster.problem.as_deref()))
    }

    pub fn has_clone_set(&self) -> bool {
        self.app.workloads.iter().any(|object| object.kind == WorkloadKind::CloneSet)
    }

    /// An operation that waits behind a step which nobody will approve would wait for ever.
    pub fn waits_at_a_step(&self) -> bool {
        self.app.health == Health::Suspended && has_steps(self.app)
    }

    /// The target that Argo CD last compared it with.
    pub fn reported(&self) -> Option<&'a Target> {
        self.app.comparison.target.as_ref()
    }

    pub fn is_synced_at(&self, target: Option<&Target>) -> bool {
        self.status == SyncStatus::Synced && target.is_some() && self.reported() == target
    }

    pub fn sources_changed(&self) -> bool {
        self.app.problem.is_none() && self.app.sources != self.record.sources
    }

    /// Argo CD would render a `ref` source with the values of whatever the spec's one source names.
    pub fn can_be_pinned_to(&self, target: &Target) -> bool {
        !target.sources.has_ref() || self.app.sources.is_multiple() || self.app.problem.is_some()
    }

    /// Where a successful full sync has taken it since its record was written.
    pub fn newly_synced_to(&self) -> Option<&'a Target> {
        let sync = self.app.last_sync.as_ref().filter(|_| self.sync_mark != self.record.sync_mark);
        sync.map(|sync| &sync.target)
    }

    pub fn deployed(&self) -> Option<&Target> {
        self.newly_synced_to().or(self.record.deployed.as_ref()).filter(|_| !self.entry.unsettled)
    }

    /// It runs something that no successful run has left it at.
    pub fn is_unproven(&self) -> bool {
        self.entry.marked || self.record.good.is_none() || self.deployed() != self.record.good.as_ref()
    }

    /// Someone else's full sync to this target is its last operation, and it worked.
    pub fn was_synced_for_us(&self, target: Option<&Target>) -> bool {
        let operation = self.app.operation.as_ref();
        operation.is_some_and(|op| {
            op.phase == OperationPhase::Succeeded && op.target.is_some() && op.target.as_ref() == target
        })
    }

    /// Its sync is admitted, and no operation has shown since: the request is on its way, or was never sent.
    pub fn awaits_its_request(&self) -> bool {
        let is_unseen = |flight: Flight| match flight.step {
            Step::Admitted { before } => before == self.app.operation_mark(),
            _ => false,
        };
        self.entry.flight.is_some_and(is_unseen)
    }

    /// Its last operation is echelon's, and failed: it may have applied a part.
    pub fn failed_for_us(&self) -> bool {
        self.app.operation.as_ref().is_some_and(|op| op.id.is_some() && op.phase == OperationPhase::Failed)
    }

    /// Argo CD has compared it with neither its deployed target nor the run's.
    pub fn reports_another_release(&self) -> bool {
        self.reported().is_some_and(|at| Some(at) != self.target.as_ref() && Some(at) != self.deployed())
    }

    /// OutOfSync at a target where it had been Synced, with no sync since.
    pub fn has_drifted(&self) -> bool {
        let Some(reported) = self.reported().filter(|_| self.status == SyncStatus::OutOfSync) else {
            return false;
        };
        let rested = self.app.seen.rested_at.as_ref() == Some(reported);
        rested || (self.entry.was_synced && !self.app.is_busy() && self.deployed() == Some(reported))
    }

    /// Its sync hung until the deadline, and Argo CD cannot compare it, for another cause than a commit that does not render.
    pub fn went_silent(&self) -> bool {
        let hung = self.entry.standing == Standing::Failed(Cause::Deadline) && self.entry.unsettled;
        hung && self.status == SyncStatus::Unknown && !self.app.fails_to_render()
    }

    /// It failed in a stage, as opposed to while it caught up.
    pub fn failed_a_stage(&self) -> bool {
        self.entry.has_failed() && !self.entry.late
    }

    pub fn is_pending(&self) -> bool {
        self.entry.standing == Standing::Pending
    }

    pub fn leg(&self) -> Option<usize> {
        self.entry.stage.map(usize::from)
    }

    pub fn join_leg(&mut self, leg: usize) {
        self.entry.stage = u16::try_from(leg).ok();
    }
}

/// Healthy, or Suspended by something that is not a release, such as a CronJob.
pub fn is_at_ease(app: &App) -> bool {
    app.health == Health::Healthy || (app.health == Health::Suspended && !has_steps(app))
}

pub fn has_steps(app: &App) -> bool {
    app.workloads.iter().any(|object| object.kind.has_steps())
}
