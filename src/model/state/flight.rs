//! A sync and the wait for health after it. Releases, catch-ups, repairs and rollbacks all fly the same way.

use serde::{Deserialize, Serialize};

use crate::model::{Health, Time};

/// A cluster holds a slot while one of its apps has a flight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flight {
    pub purpose: Purpose,
    pub phase: FlightPhase,
    /// The deadline counts from here. It moves on by the time for which the clock has stood still.
    pub since: Time,
    /// Since when the deadline's clock has stood still.
    pub clock_stopped: Option<Time>,
    /// The in-cluster step up to which a person had approved, in a state from before workloads had records.
    pub approved_step: u16,
    /// It was Synced when its sync was requested, so being Synced afterwards proves nothing.
    pub began_synced: bool,
    pub began_suspended: bool,
    pub began_degraded: bool,
    /// It has been Synced since its sync was requested.
    pub turned_synced: bool,
}

/// Stored by position, and by name in an operation's `info`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Release,
    /// To the run's pins, after its stage has passed.
    CatchUp,
    /// To the last successful run's pins.
    Join,
    Repair,
    Rollback,
    /// Left over from a run that has ended. It only holds a slot.
    Earlier,
}

/// Stored by position, so a new one goes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FlightPhase {
    /// Its cluster is admitted, and it waits for its turn.
    Queued,
    /// The sync may or may not have been written. The mark of the operation before it tells.
    Requested { before: u16 },
    /// The operation was seen.
    Syncing,
    /// The sync has succeeded, or none was needed.
    Settling,
    /// It has failed or is called off, and its operation has yet to end.
    Ending,
}

impl Purpose {
    /// True if it brings the latest run's release.
    pub fn carries_the_release(self) -> bool {
        matches!(self, Self::Release | Self::CatchUp)
    }
}

impl Flight {
    pub fn new(purpose: Purpose, phase: FlightPhase, health: Health, now: Time) -> Self {
        Self {
            purpose,
            phase,
            since: now,
            clock_stopped: None,
            approved_step: 0,
            began_synced: false,
            began_suspended: health == Health::Suspended,
            began_degraded: health == Health::Degraded,
            turned_synced: false,
        }
    }

    pub fn is_requested(&self) -> bool {
        matches!(self.phase, FlightPhase::Requested { .. })
    }

    /// The same flight in another phase, with a whole deadline ahead.
    pub(super) fn restarted(self, phase: FlightPhase, now: Time) -> Self {
        Self { phase, since: now, clock_stopped: None, ..self }
    }

    pub(super) fn with_clock_running(self, now: Time) -> Self {
        let stood_still = self.clock_stopped.map(|stopped| now - stopped).unwrap_or_default();
        Self { since: self.since + stood_still, clock_stopped: None, ..self }
    }
}
