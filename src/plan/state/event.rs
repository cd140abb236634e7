//! What a decider may ask to have changed, and what is worth telling people of it.

use super::run::{RunEvent, StageEvent};
use crate::api::status::{Acknowledgement, NextRun, Outcome, Skip, UndoStatus};
use crate::model::Pins;
use crate::model::state::AppEvent;
use crate::plan::facts::position::{AppIndex, LaneIndex, LegIndex, RecordIndex};

pub enum Event {
    App(AppIndex, AppEvent),
    Absentee(RecordIndex, AppEvent),
    Run(RunEvent),
    /// For the lane at this position. Any other event is for the lane whose decider has returned it.
    In(LaneIndex, Box<Event>),

    // From one run to the next.
    /// `untried` are new apps that came on clusters which the rollout knew already.
    RunBegan {
        number: u32,
        pins: Pins,
        follows: Option<u32>,
        untried: Vec<AppIndex>,
    },
    /// It takes these apps from the older runs.
    TookOver(Vec<AppIndex>),
    /// An earlier run that has ended leaves its apps to the next, and goes into the history.
    Retired,
    /// The earlier runs go into the history, for this cause, and what they knew is lost.
    EarlierRunsDropped(String),
    NextRunChanged(Option<NextRun>),

    // The roster.
    Enrolled {
        app: AppIndex,
        is_untried: bool,
    },
    /// Its Application was made again, and keeps the old one's record.
    Remade(AppIndex),
    /// Argo CD has compared such an app.
    Recounted(AppIndex),
    /// The roster is rebuilt from what the apps show, which is these pins.
    RecordsForgotten(Pins),
    /// The fleet is Synced and Healthy at the pins of a run that succeeded, so that is good again.
    FoundAtRest,
    /// The roster is in format 1, or another rollout wrote it.
    RosterAdopted,
    /// From now on this earlier run is the good one.
    ReturnedTo {
        run: u32,
        stands: bool,
    },

    // The rollout as a whole.
    /// A check has failed once more. Nothing changes beyond its count, which must outlive a crash.
    CheckFailed,
    SpecSeen,
    /// Nothing can be done until the configuration is mended.
    Stalled(String),
    Answered(Acknowledgement),
    /// Whether a request to expedite waits for Argo CD to tell the newest release.
    Looking(bool),
    SkipsChanged(Vec<Skip>),
    UndosChanged(Vec<UndoStatus>),
    /// For what the state cannot tell by itself.
    Noted(Happening),
}

/// An entry for the rollout's log. It is put into words last, from the final state.
#[derive(Clone)]
pub enum Happening {
    RunStarted {
        run: u32,
        first_pin: String,
        pins: usize,
    },
    RunEnded {
        run: u32,
        outcome: Outcome,
        why: String,
    },
    StageCleared(LegIndex),
    AppFailed(AppIndex),
    AppJoined(AppIndex),
    AppRemoved {
        app: String,
        cluster: String,
    },
    RollbackStarted {
        apps: usize,
    },
    RollbackEnded,
    Answered(Acknowledgement),
    RosterRebuilt(String),
    LeftHeld(String),
    /// In this place.
    MarksLeft(String),
}

impl Event {
    pub fn stage(leg: LegIndex, event: StageEvent) -> Self {
        Self::Run(RunEvent::Stage(leg, event))
    }

    /// False of what the next plan would find again, so that it may wait a second before it is stored.
    pub(super) fn must_be_stored_first(&self) -> bool {
        use AppEvent as E;
        match self {
            Self::App(_, E::PassedOver(attempts)) => attempts.count > 0,
            Self::App(_, event) => matches!(
                event,
                E::Admitted { .. }
                    | E::Requested { .. }
                    | E::Failed(_)
                    | E::RollbackFailed { .. }
                    | E::Struck(_)
                    | E::Aborted
                    | E::Marked(_)
            ),
            Self::Run(RunEvent::Stage(_, event)) => !matches!(
                event,
                StageEvent::AppDone | StageEvent::JudgedByTime | StageEvent::Resumed | StageEvent::Checked(_)
            ),
            Self::Run(event) => !matches!(event, RunEvent::HealthSeen(_) | RunEvent::RollbackCounted(_)),
            Self::In(_, event) => event.must_be_stored_first(),
            Self::Absentee(..) | Self::Stalled(_) => false,
            _ => true,
        }
    }
}
