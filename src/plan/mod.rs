//! Every decision, as one pure function.

mod windows;

use crate::api::spec::ProgressiveRollout;
use crate::api::status::RolloutStatus;
use crate::model::{Plan, Snapshot, Time};

/// Decides the next status, the effects, and when to wake.
pub fn plan(snapshot: &Snapshot<'_>, _now: Time) -> Plan {
    Plan {
        status: snapshot.status.clone(),
        roster: None,
        store_first: false,
        finalizer: false,
        effects: Vec::new(),
        observe: Vec::new(),
        events: Vec::new(),
        wake: None,
        in_flight: 0,
    }
}

/// The roster of an earlier run that a pending rollback returns to.
pub fn roster_wanted<'a>(
    _rollout: &ProgressiveRollout,
    _status: &'a RolloutStatus,
) -> Option<&'a [String]> {
    None
}
