//! What echelon leaves on a workload while it holds it.

use chrono::{Datelike, SecondsFormat, TimeDelta};

use crate::model::Time;
use crate::workloads::object::{Fields, Object};

pub const CLAIMED_BY: &str = "echelon.dev/claimed-by";
pub const STASHED_PARTITION: &str = "echelon.dev/stashed-partition";
/// How many batches echelon has let through. It is written together with the partition.
pub const BATCH: &str = "echelon.dev/batch";
pub const SUSPENDED_BY: &str = "echelon.dev/suspended-by";

/// A held pause begins this much later, so the one write that holds it also stores when it really began.
const HOLD: TimeDelta = TimeDelta::days(36_525);
const FIRST_HELD_YEAR: i32 = 2110;

pub fn is_marked_by(object: &Object, rollout: &str) -> bool {
    [CLAIMED_BY, SUSPENDED_BY].iter().any(|mark| object.annotation(mark) == Some(rollout))
}

/// echelon takes it through batches at present.
pub fn is_claimed(object: &Object) -> bool {
    object.annotation(CLAIMED_BY).is_some() && super::controller_of(object).is_none()
}

pub fn is_held(start: &str) -> bool {
    start.parse().is_ok_and(|start: Time| start.year() >= FIRST_HELD_YEAR)
}

/// The start that holds a pause. `None` if it is held already.
pub fn held(start: &str) -> Option<String> {
    moved(start, HOLD).filter(|_| !is_held(start))
}

/// The start that a held pause had. `None` if it is not held.
pub fn original(start: &str) -> Option<String> {
    moved(start, -HOLD).filter(|_| is_held(start))
}

fn moved(start: &str, by: TimeDelta) -> Option<String> {
    Some(start.parse::<Time>().ok()?.checked_add_signed(by)?.to_rfc3339_opts(SecondsFormat::Secs, true))
}
