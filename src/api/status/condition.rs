//! The conditions of a rollout, a budget or a notifier.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One aspect of the rollout's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Condition {
    /// Ready, Reconciling or Stalled.
    #[serde(rename = "type")]
    pub kind: String,
    /// True or False.
    pub status: String,
    /// The cause, in one word.
    pub reason: String,
    /// The cause, in a sentence.
    #[serde(default)]
    pub message: String,
    /// The generation of the spec that this describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// When `status` last changed.
    pub last_transition_time: DateTime<Utc>,
}

impl Condition {
    /// It keeps the time of its namesake among `before`, unless that had the other status.
    pub(crate) fn after(
        before: &[Self],
        (kind, holds): (&str, bool),
        reason: &str,
        message: String,
        observed_generation: i64,
        now: DateTime<Utc>,
    ) -> Self {
        let status = if holds { "True" } else { "False" };
        let unchanged = before.iter().find(|old| old.kind == kind && old.status == status);
        Self {
            kind: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message,
            observed_generation,
            last_transition_time: unchanged.map_or(now, |old| old.last_transition_time),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::fixtures::at;

    #[test]
    fn its_time_moves_only_with_its_own_status() {
        let before = [Condition::after(&[], ("Ready", true), "Healthy", String::new(), 1, at(0))];
        let time = |it| Condition::after(&before, it, "Other", "reworded".into(), 2, at(9)).last_transition_time;
        assert_eq!([("Ready", true), ("Ready", false), ("Stalled", true)].map(time), [0, 9, 9].map(at));
    }
}
