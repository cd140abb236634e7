//! Where one app stands in a run. Anyone may read it, and only [`AppState::apply`] changes it.

mod flight;
mod transitions;
mod watch;
mod workload;

use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

pub use self::flight::{Flight, FlightPhase, Purpose};
pub use self::transitions::{AppEvent, Illegal};
pub use self::watch::{Debt, Excuse, Trend, Watch};
pub use self::workload::{Good, Print, Stand, WorkloadRecord};
use super::{ObjectRef, Time};

/// Most apps of a run stand alike, so they share one copy until an event changes it.
#[derive(Clone, Debug, PartialEq)]
pub struct AppState(Arc<AppFields>);

/// The parts of an [`AppState`]. They are side by side because they move independently: an app
/// can be done, have a repair in flight and be due for a rollback, all at once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AppFields {
    pub progress: Progress,
    pub flight: Option<Flight>,
    pub way_back: WayBack,
    pub role: Role,
    pub presence: Presence,
    pub custody: Custody,
    /// The position in `status.stages` of the stage that took it, or passed it over.
    pub stage: Option<u16>,
    /// Syncs that it was admitted to in this run.
    pub attempt: u32,
    /// Set after a repair of drift, until the app has stayed Synced for a while.
    pub repairs: Option<Attempts>,
    /// Failures of each of its stage's checks.
    pub strikes: Vec<u8>,
    pub known: Known,
    pub in_cluster: InCluster,
    pub workloads: Vec<WorkloadRecord>,
    /// The workloads that it listed when it was marked, so that the marks are found even if it leaves the rollout.
    pub marked_among: Option<Arc<[ObjectRef]>>,
}

/// How far it has come with the run's release.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Progress {
    /// Not reached yet, or in flight.
    #[default]
    Pending,
    /// Still pending: its cluster is drained or, with no attempt counted, Argo CD cannot compare it.
    PassedOver(Attempts),
    Unchanged,
    Done(Watch),
    Failed(Cause),
}

/// Stored by position, so a new one goes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cause {
    Sync,
    Degraded,
    Deadline,
    Replaced,
    NotComparable,
    Workload,
    Check,
    Undone,
    /// It was done, and then unwell for too long.
    Unwell,
    /// It was done, and then its cluster stopped answering.
    Unreachable,
    /// What it was synced to has no resources for it, and the old ones were not pruned.
    Emptied,
    /// It had pods, and the release has left it nothing that would run any.
    NoPods,
}

/// Its part in a rollback. Stored by position, so a new one goes last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum WayBack {
    #[default]
    No,
    Due,
    Returned,
    Failed(Cause),
    NoTarget,
}

/// Whether the stages count it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    InStages,
    /// It joined during the run or missed its turn, so it catches up after the last stage that selects it.
    Late,
    /// It is a new app that may not simply join, so only the next run can bring it a release.
    Untried,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Presence {
    #[default]
    Here,
    /// Its Application has been missing since then.
    Gone(Time),
    /// Its Application was made again, and Argo CD has yet to say what is left in the cluster.
    Remade,
}

/// Of several runs under way, one at a time may act on an app. It passes only from an older run to a newer one, so no
/// cluster goes back. Stored by position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Custody {
    #[default]
    Kept,
    /// An older run still has it.
    Awaited,
    /// A newer run has it, and has not synced it. This run still watches its health.
    HandedOn,
    /// A newer run has synced it, so nothing that it does speaks for this run any more.
    Overtaken,
}

/// What the run has found out about it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Known {
    /// It was not there when the run began.
    pub newcomer: bool,
    /// It was Synced at the run's pins, or synced to them.
    pub vouches: bool,
    /// It was OutOfSync at the run's pins, so being Synced at a later commit means that this has reverted them.
    pub differs: bool,
    /// It has been Synced at some time in this run.
    pub was_synced: bool,
    /// A sync was requested and has not succeeded, so nobody knows what it runs.
    pub unsettled: bool,
    /// The outcome of its last sync was deleted with its Application.
    pub lost_sync: bool,
    /// A sync of this run has been sent to the placement that the run fixed.
    pub placed: bool,
    /// It had the release without a sync that is known to have changed it, so it fills no place in a quota.
    pub bystander: bool,
    pub contents: Contents,
}

/// What the run's release leaves of the app's resources. Stored by position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Contents {
    #[default]
    Unknown,
    Some,
    Nothing,
}

/// What echelon has done, or is to do, to its workloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InCluster {
    /// They may carry echelon's marks.
    pub marked: bool,
    /// One of them may have begun a release and not finished it.
    pub part_way: bool,
    /// Someone undid its cluster. Nothing more is asked of it in this run.
    pub undone: bool,
    /// One release changed each of them, so their previous revisions are its good ones.
    pub one_step_from_good: bool,
    /// Its rollback sync could not run, so they are to be undone instead.
    pub owes_undo: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attempts {
    pub count: u32,
    /// When the last one was counted.
    pub at: Time,
}

impl Default for AppState {
    fn default() -> Self {
        static BLANK: LazyLock<Arc<AppFields>> = LazyLock::new(Arc::default);
        Self(BLANK.clone())
    }
}

impl Deref for AppState {
    type Target = AppFields;

    fn deref(&self) -> &AppFields {
        &self.0
    }
}

impl AppState {
    /// For reading a stored state back.
    pub fn restore(fields: AppFields) -> Self {
        Self(Arc::new(fields))
    }

    /// True if both are one copy. Equal states need not be.
    pub fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl AppFields {
    pub fn is_pending(&self) -> bool {
        matches!(self.progress, Progress::Pending | Progress::PassedOver(_))
    }

    pub fn is_unchanged(&self) -> bool {
        self.progress == Progress::Unchanged
    }

    pub fn is_done(&self) -> bool {
        matches!(self.progress, Progress::Done(_))
    }

    /// It is done, or the release leaves it as it is.
    pub fn is_through(&self) -> bool {
        self.is_done() || self.is_unchanged()
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.progress, Progress::Failed(_))
    }

    /// It failed in a stage, as opposed to while it caught up.
    pub fn failed_a_stage(&self) -> bool {
        self.has_failed() && !self.is_late()
    }

    pub fn has_failed_to_return(&self) -> bool {
        matches!(self.way_back, WayBack::Failed(_))
    }

    /// Why its rollback failed, or else why it did.
    pub fn failure(&self) -> Option<Cause> {
        match (self.way_back, self.progress) {
            (WayBack::Failed(cause), _) | (_, Progress::Failed(cause)) => Some(cause),
            _ => None,
        }
    }

    pub fn is_kept(&self) -> bool {
        self.custody == Custody::Kept
    }

    /// A newer run has it.
    pub fn has_moved_on(&self) -> bool {
        matches!(self.custody, Custody::HandedOn | Custody::Overtaken)
    }

    pub fn is_late(&self) -> bool {
        self.role != Role::InStages
    }

    pub fn passed_over(&self) -> Option<Attempts> {
        if let Progress::PassedOver(attempts) = self.progress { Some(attempts) } else { None }
    }

    pub fn watch(&self) -> Option<&Watch> {
        if let Progress::Done(watch) = &self.progress { Some(watch) } else { None }
    }

    pub fn debt(&self) -> Option<Debt> {
        self.watch()?.debt
    }

    pub fn flies_for(&self, purpose: Purpose) -> bool {
        self.flight.is_some_and(|flight| flight.purpose == purpose)
    }

    /// It is in flight for the run's release, and has not failed.
    pub fn is_getting_the_release(&self) -> bool {
        self.is_pending() && self.flies_for(Purpose::Release)
    }

    /// A stage has sent it the release, and it is not done. A join is a sync too, but no stage's.
    pub fn is_in_its_turn(&self) -> bool {
        self.is_pending() && self.known.placed && self.stage.is_some()
    }

    /// Its flight ended in the middle of its turn, as when its Application is deleted.
    pub fn has_lost_its_turn(&self) -> bool {
        self.is_in_its_turn() && self.flight.is_none() && self.is_kept()
    }

    /// True while it keeps its place in its stage, whatever its cluster's labels say.
    pub fn is_taken(&self) -> bool {
        self.flight.is_some() || !self.is_pending()
    }

    /// Its workloads are followed whether or not it has a flight.
    pub fn has_unfinished_workloads(&self) -> bool {
        self.in_cluster.marked || self.in_cluster.part_way
    }

    /// Replaces the records of its workloads, and nothing else.
    pub fn recording(&self, workloads: Vec<WorkloadRecord>) -> AppEvent {
        AppEvent::Recorded { workloads, part_way: self.in_cluster.part_way }
    }

    pub fn is_in_phase(&self, phase: FlightPhase) -> bool {
        self.flight.is_some_and(|flight| flight.phase == phase)
    }
}
