//! One app as a plan sees it, and what can be told of it without looking at the others.

use std::sync::Arc;

use chrono::TimeDelta;

use crate::api::strategy::Stage;
use crate::model::state::{AppState, Attempts, Custody, Flight, FlightPhase, Print, Purpose, Role, WayBack};
use crate::model::{
    App, AtAStep, Cluster, Health, ObjectRef, Placement, Placements, SyncStatus, Target, Time, WorkloadKind,
};

use crate::plan::text::aside;

use super::draft::Draft;
use super::evidence::Glance;
use super::link::StageSet;
use super::position::{AppIndex, ClusterIndex, LegIndex, RecordIndex};

/// An app that stays Synced this long after a repair starts again from the first backoff.
pub const LONGEST_BACKOFF: TimeDelta = TimeDelta::minutes(30);

#[derive(Clone)]
pub struct GovernedApp<'a> {
    pub index: AppIndex,
    /// The Application, as Argo CD has it now.
    pub live: &'a Arc<App>,
    /// Part of `live`, for code that looks at every app.
    pub glance: &'a Glance,
    pub cluster: Option<&'a Arc<Cluster>>,
    pub cluster_index: ClusterIndex,
    /// `None` if the stored roster does not have it.
    pub record_index: Option<RecordIndex>,
    /// False for a new app until it is written into the roster.
    pub enrolled: bool,
    /// Its record is that of an earlier Application of the same name, on the same cluster.
    pub is_a_namesake: bool,
    /// Where its spec points now.
    pub placement: Placement,
    pub record: Draft<'a>,
    pub state: AppState,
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
    pub first_leg: Option<LegIndex>,
    pub last_leg: Option<LegIndex>,
    /// One of the stages that select it calls its cluster drained.
    pub drained_somewhere: bool,
    /// It keeps a place in this run that its labels no longer give it.
    pub relabelled: bool,
}

impl<'a> GovernedApp<'a> {
    pub fn cluster_name(&self) -> &'a str {
        self.cluster.map_or(&self.live.name, |cluster| &cluster.name)
    }

    /// "app web-eu on cluster eu".
    pub fn title(&self) -> String {
        format!("app {} on cluster {}", self.live.name, self.cluster_name())
    }

    /// False while nothing at all may be asked of it.
    pub fn is_in_play(&self) -> bool {
        self.enrolled && !self.skipped && !self.state.in_cluster.undone && self.cluster.is_some()
    }

    /// True if the stages that select it count it among their clusters.
    pub fn is_in_stages(&self) -> bool {
        self.is_in_play() && !self.state.is_late() && !(self.state.has_moved_on() && self.state.is_pending())
    }

    pub fn is_drained(&self, stage: &Stage) -> bool {
        let both = stage.requeue.as_ref().zip(self.cluster);
        both.is_some_and(|(requeue, cluster)| requeue.selector.matches(&cluster.labels))
    }

    /// What is wrong with the app or its cluster secret.
    pub fn problem(&self) -> Option<&'a str> {
        let has_one = self.glance.is_unreadable || self.glance.is_its_cluster_unreadable;
        has_one.then(|| self.live.problem.as_deref().or(self.cluster.and_then(|cluster| cluster.problem.as_deref())))?
    }

    pub fn reads_degraded_while_updating(&self) -> bool {
        self.live.workloads.iter().any(|object| object.kind.reads_degraded_while_updating)
    }

    /// The kinds of those of its workloads that the stage takes through steps.
    fn kinds_stepped_by(&self, stage: &Stage) -> impl Iterator<Item = WorkloadKind> {
        let kinds = self.live.workloads.iter().map(|object| object.kind);
        kinds.filter(|kind| {
            stage.workloads.as_ref().is_some_and(|it| kind.has_own_steps || !(kind.batches)(&it.batches).is_empty())
        })
    }

    pub fn is_stepped_by(&self, stage: &Stage) -> bool {
        self.kinds_stepped_by(stage).next().is_some()
    }

    /// Argo CD's Healthy does not say that it is through the stage's steps.
    pub fn may_wait_as_healthy(&self, stage: &Stage) -> bool {
        self.kinds_stepped_by(stage).any(|kind| kind.reads_at_a_step == AtAStep::Healthy)
    }

    /// An operation that waits behind a step which nobody will approve would wait for ever.
    pub fn waits_at_a_step(&self) -> bool {
        (self.live.health == Health::Suspended && has_steps(self.live))
            || (self.state.in_cluster.part_way && self.state.workloads.iter().any(|record| record.pause().is_some()))
    }

    pub fn print_of(&self, object: &ObjectRef) -> Print {
        Print::of_object(object, &self.live.destination.namespace)
    }

    /// An error of Argo CD's as an aside, with the cure if it is the doing of one of its workloads.
    pub fn with_cure(&self, error: &str) -> String {
        let cure = self.live.workloads.iter().find_map(|object| (object.kind.cure_for)(error));
        // Before the error, which is long, and cut short where the message ends.
        cure.map(|cure| format!(" ({cure})")).unwrap_or_default() + &aside(error)
    }

    /// Its sources or its placement are not those that the run fixed for it.
    pub fn is_edited(&self) -> bool {
        (!self.glance.is_unreadable && self.glance.sources != self.record.sources) || self.is_redirected()
    }

    /// Its placement is not the one that the run fixed for it.
    pub fn is_redirected(&self) -> bool {
        !self.glance.is_unreadable && !self.placement.agrees_with(self.placements().fixed)
    }

    /// Only a new run can bring it what its spec now says.
    pub fn calls_for_a_run(&self) -> bool {
        self.enrolled
            && self.last_leg.is_some()
            && (self.is_edited() || (self.state.role == Role::Untried && self.is_in_play()))
    }

    /// Argo CD would render a `ref` source with the values of whatever the spec's one source names.
    pub fn can_be_pinned_to(&self, target: &Target) -> bool {
        !target.sources.has_ref() || self.live.sources.is_multiple() || self.glance.is_unreadable
    }

    /// The leg that took it, or passed it over.
    pub fn leg(&self) -> Option<LegIndex> {
        LegIndex::from_stored(self.state.stage)
    }

    /// Some stage selects it, and it is not skipped.
    pub fn is_covered(&self) -> bool {
        self.last_leg.is_some() && !self.skipped
    }

    /// It is done, and its health speaks for the run's release.
    pub fn is_watched(&self) -> bool {
        self.state.is_done() && self.is_in_stages() && !self.is_overtaken()
    }

    /// A newer run has synced it.
    pub fn is_overtaken(&self) -> bool {
        self.state.custody == Custody::Overtaken
    }

    /// A sync back must not carry an edit of its placement that no stage has brought it. And one
    /// that has only moved has nothing to return to: the sync would go to the new place again.
    pub fn can_return(&self) -> bool {
        let Placements { deployed, good, .. } = self.placements();
        let is_in_place = self.placement.agrees_with(good) || self.glance.is_unreadable;
        let has_more_to_undo = self.deployed() != self.record.good.as_ref() || self.state.way_back != WayBack::No;
        self.record.good.as_ref().is_some_and(|good| self.can_be_pinned_to(good))
            && (is_in_place || (self.placement.agrees_with(deployed) && has_more_to_undo))
    }

    /// What stays of its flight if that is given up. A queued one may have taken over the slot of a sync that still runs.
    pub fn left_over(&self, now: Time) -> Option<Flight> {
        let flight = Flight { purpose: Purpose::Earlier, ..self.state.flight? };
        // Its request was repeated until its clock stopped, or until now, and the last may still be on its way.
        if self.awaits_its_request() && !self.state.flies_for(Purpose::Earlier) {
            return Some(Flight { since: flight.clock_stopped.unwrap_or(now), clock_stopped: None, ..flight });
        }
        match flight.phase {
            FlightPhase::Queued => {
                self.running_for_us().map(|_| Flight { phase: FlightPhase::Syncing, clock_stopped: None, ..flight })
            }
            _ => Some(flight),
        }
    }

    /// The repairs that still count toward its backoff.
    pub fn recent_repairs(&self) -> Option<Attempts> {
        self.state.repairs.filter(|repairs| self.status_changed_at() < repairs.at + LONGEST_BACKOFF)
    }

    /// Why Argo CD cannot compare it, and the cure.
    pub fn why_unknown(&self) -> String {
        match (self.problem(), &self.live.error) {
            (Some(problem), _) => problem.to_owned(),
            (None, Some(error)) => format!("Argo CD says{}", self.with_cure(error)),
            _ if self.live.refresh_pending => {
                "Argo CD has not answered a refresh: check its application controller".to_owned()
            }
            _ if self.target.is_none() => "one of its sources has no pin in this run".to_owned(),
            _ => "Argo CD has not compared it: check the app's conditions".to_owned(),
        }
    }
}

/// Healthy, or Suspended by something that is not a release, such as a CronJob.
pub fn looks_healthy(app: &App) -> bool {
    app.health == Health::Healthy || (app.health == Health::Suspended && !has_steps(app))
}

/// Argo CD's Suspended may mean that it waits at a step.
pub fn has_steps(app: &App) -> bool {
    app.workloads.iter().any(|object| object.kind.suspends_at_steps())
}

pub fn can_wait(app: &App) -> bool {
    app.workloads.iter().any(|object| object.kind.can_wait())
}
