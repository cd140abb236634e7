//! One app as a plan sees it, and what can be told of it without looking at the others.

use std::borrow::Cow;
use std::sync::Arc;

use crate::api::strategy::Stage;
use crate::model::ledger::{Entry, Standing};
use crate::model::{App, Cluster, Health, Placement, Record, SyncStatus, Target, WorkloadKind};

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
    /// Its record is that of an earlier Application of the same name, on the same cluster.
    pub is_a_namesake: bool,
    /// Where its spec points now.
    pub placement: Placement,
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

    /// Its sources or its placement are not those that the run fixed for it.
    pub fn is_edited(&self) -> bool {
        (self.app.problem.is_none() && self.app.sources != self.record.sources) || self.is_redirected()
    }

    /// Its placement is not the one that the run fixed for it.
    pub fn is_redirected(&self) -> bool {
        self.app.problem.is_none() && !self.placement.agrees_with(self.placements().fixed)
    }

    /// Only a new run can bring it what its spec now says.
    pub fn calls_for_a_run(&self) -> bool {
        self.enrolled && self.home.is_some() && (self.is_edited() || (self.entry.proof.untried && self.is_in_play()))
    }

    /// Argo CD would render a `ref` source with the values of whatever the spec's one source names.
    pub fn can_be_pinned_to(&self, target: &Target) -> bool {
        !target.sources.has_ref() || self.app.sources.is_multiple() || self.app.problem.is_some()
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
