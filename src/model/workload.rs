//! In-cluster rollouts, in terms that fit every kind.

use std::sync::Arc;

use chrono::TimeDelta;

use crate::api::strategy::Batches;

use super::{ObjectRef, Time};

/// Asks for an app's workloads to be observed, for as long as each plan repeats it.
#[derive(Clone, Debug, PartialEq)]
pub struct Observe {
    pub app: String,
    /// The name of the cluster of an app that has left the rollout. Any other is found by its destination.
    pub left_in: Option<String>,
    pub objects: Arc<[ObjectRef]>,
    /// A reading that began before this is of no use.
    pub fresh_after: Time,
    pub batches: Batches,
}

/// What a member cluster said of one app's workloads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// All of it is at least this recent.
    pub read_at: Time,
    /// No write is asked for, and this was read after the last one had ended.
    pub is_quiet: bool,
    /// A workload that another drives is listed under that one alone. Those that the app does not
    /// own, that opt out, or that do not exist are left out, and have a note.
    pub workloads: Vec<Workload>,
    /// Those that are left out, and still carry a mark of the rollout that asks.
    pub strays: Vec<Workload>,
    /// Those that do not exist.
    pub missing: Vec<ObjectRef>,
    pub notes: Vec<String>,
    /// The cluster could not be read, so `workloads` is not the whole. Names the object and the cure.
    pub read_error: Option<String>,
    /// The last write was refused. Cleared by the next one that works.
    pub write_error: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub object: ObjectRef,
    /// The object that holds its pod template: itself, or the one it refers to.
    pub template_holder: ObjectRef,
    /// The identity of that template. Every write checks that it is still the one decided on.
    pub template: String,
    pub progress: Progress,
    /// When its state, step or template was last seen to change.
    pub since: Time,
    pub pods: Census,
    /// The UID of the rollout that suspended it, while that suspension stands.
    pub suspended_by: Option<String>,
    /// The UID of the rollout that takes it through batches.
    pub claimed_by: Option<String>,
    /// Someone has lifted a suspension of the rollout that asks, and its mark is still there.
    pub has_a_lapsed_mark: bool,
    /// [`WorkloadVerb::Mend`] has something to write.
    pub needs_mending: bool,
    /// [`WorkloadVerb::Finish`] has something to write.
    pub can_be_finished: bool,
    /// Newest first.
    pub revisions: Vec<Revision>,
}

/// How far a workload has come with its present template.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub state: WorkloadState,
    /// From 1. A claimed workload waits at 0 for its first batch.
    pub step: u16,
    pub steps: u16,
    /// The steps at which it pauses, in order.
    pub pauses: Vec<u16>,
    /// Set while it waits at a pause that has a length.
    pub timed: Option<TimedPause>,
    /// The percentage of the traffic, or else of the pods, that its step gives the template.
    pub weight: Option<u8>,
    /// Its analyses, and how each stands.
    pub analysis: Option<String>,
    /// Its own words, or echelon's, when it has failed or needs a person.
    pub message: String,
    /// The command with which a person lets it go on.
    pub way_on: Option<String>,
    /// Its controller has aborted the release, which is still in its spec.
    pub has_given_up: bool,
    /// It is ending a release, and would let a new template reach every pod past the steps.
    pub is_closing: bool,
    /// It takes no template but its stable one before this release has ended.
    pub returns_only_to_stable: bool,
    /// Why a sync would undo a claim of it, and the cure.
    pub refusal: Option<Refusal>,
    /// Pods of other templates may linger without traffic.
    pub routes_traffic: bool,
    /// Argo CD will not call it Healthy in this state, even if it is.
    pub misread_by_argo: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WorkloadState {
    /// Its status is still about an earlier spec.
    #[default]
    Stale,
    Moving,
    /// Its pods stand still while its controller measures them.
    Analysing,
    /// At a pause.
    Waiting,
    /// Suspended, by echelon or by someone else, before its release has finished.
    Held,
    NeedsPerson,
    /// Every pod that gets traffic runs its template and is available, suspended or not.
    Done,
    /// It gave its last release up, and its pods are back on the stable template.
    RolledBack,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimedPause {
    pub length: TimeDelta,
    /// echelon has moved its start, so it no longer ends by itself.
    pub is_held: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub message: String,
    /// The manifest states a field, which Argo CD can be told to leave alone.
    pub can_be_ignored: bool,
}

/// A workload's pods. Those that are terminating or have ended are left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Census {
    /// The present template's first, if it has any.
    pub versions: Vec<Pods>,
    /// Its replicas.
    pub wanted: u32,
    /// How many pods of the present template there should be by now.
    pub expected: u32,
    /// When one of those last became ready or ceased to be, in seconds on the member's clock.
    pub changed: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pods {
    pub images: String,
    /// They run the workload's present template.
    pub is_new: bool,
    pub count: u32,
    pub ready: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub number: i64,
    /// As [`Workload::template`].
    pub template: String,
    /// This is where an undo goes when nothing better is known. At most one is.
    pub previous: bool,
    /// It was first made after the present template was, so the workload has been taken back from it.
    pub was_left: bool,
    /// For people: its images.
    pub images: String,
}

/// One write to a member cluster. Each is safe to repeat.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadAction {
    pub app: String,
    pub object: ObjectRef,
    /// Nothing is written unless [`Workload::template`] is still this.
    pub template: String,
    pub verb: WorkloadVerb,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WorkloadVerb {
    /// Ends the pause at this step, and at no other, if its new pods are ready.
    Approve {
        step: u16,
    },
    /// Skips every step that remains, if its new pods are ready.
    SkipSteps,
    /// Keeps the timed pause that it is at from ending by itself.
    HoldPause,
    Suspend,
    /// Lifts echelon's own suspension, and approves nothing.
    Resume,
    /// Lifts its controller's abort, so that its steps begin again.
    Retry,
    /// Holds its pods, so that a new template reaches none of them.
    Claim,
    /// Gives a claimed workload back, with the partition that it had.
    Release,
    /// Removes echelon's annotations, and leaves whatever holds the workload.
    Disown,
    /// Makes an earlier write take effect, or clears what is left of one. It approves nothing.
    Mend,
    /// Brings back this [`Revision::template`].
    Undo {
        to: String,
    },
    /// The template is the good one: lifts whatever keeps it from a pod, be it a step, a pause or an abort.
    Finish,
}

impl Workload {
    pub fn state(&self) -> WorkloadState {
        self.progress.state
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.state(), WorkloadState::Done | WorkloadState::RolledBack)
    }

    /// It has steps of its own, or batches.
    pub fn is_stepped(&self) -> bool {
        self.object.kind.has_own_steps || self.progress.steps > 0 || self.claimed_by.is_some()
    }

    /// Every pod that gets traffic runs its template and is ready.
    pub fn is_whole(&self) -> bool {
        let are_all_there = self.pods.of_template().ready >= self.pods.wanted && !self.pods.are_lacking();
        self.is_finished() && are_all_there && (self.progress.routes_traffic || !self.pods.has_old())
    }

    /// A release of it has begun and not ended. One that is only being scaled has no old pods.
    pub fn is_part_way(&self) -> bool {
        let stands =
            matches!(self.state(), WorkloadState::Waiting | WorkloadState::Analysing | WorkloadState::NeedsPerson);
        self.is_stepped() && !self.is_finished() && (stands || self.pods.has_old())
    }

    /// Its new pods are ready, and its controller waits for old ones, which may be broken for good.
    pub fn waits_for_old_pods(&self) -> bool {
        let is_old_and_down = |pods: &Pods| !pods.is_new && pods.ready < pods.count;
        let would_move = self.state() == WorkloadState::Moving || self.suspended_by.is_some();
        let waits = would_move && self.is_stepped() && !self.pods.are_lacking();
        waits && self.pods.versions.iter().any(is_old_and_down)
    }

    pub fn has_a_held_pause(&self) -> bool {
        self.progress.timed.is_some_and(|pause| pause.is_held)
    }

    /// It has an annotation of this rollout's.
    pub fn is_marked_by(&self, uid: &str) -> bool {
        [&self.claimed_by, &self.suspended_by].iter().any(|mark| mark.as_deref() == Some(uid))
    }
}

/// Pods, and how many of them are ready.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: u32,
    pub ready: u32,
}

impl Census {
    pub fn of_template(&self) -> Tally {
        let new = self.versions.iter().filter(|pods| pods.is_new);
        new.fold(Tally::default(), |sum, pods| Tally { count: sum.count + pods.count, ready: sum.ready + pods.ready })
    }

    pub fn has_old(&self) -> bool {
        self.versions.iter().any(|pods| !pods.is_new)
    }

    /// A pod of the present template is missing or not ready.
    pub fn are_lacking(&self) -> bool {
        let Tally { count, ready } = self.of_template();
        ready < count.max(self.expected)
    }
}
