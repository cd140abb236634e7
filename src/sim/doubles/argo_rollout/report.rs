//! A Rollout's counters, its progress deadline and its phase.

use chrono::TimeDelta;
use serde_json::Value;

use super::super::json::{Json, set_condition};
use super::super::versions::total;
use super::blue_green::ACTIVE;
use super::{INDEX, PAUSES, Pass};

const DEFAULT_DEADLINE: i64 = 600;
const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const ABORTED: &str = "RolloutAborted";
const UPDATING: &str = "ReplicaSetUpdated";

/// What a status must gain for the deadline to start again.
pub(super) struct Milestones {
    release: (String, i64),
    /// Updated pods, ready pods, and the negative of the old ones.
    counts: [i64; 3],
}

impl Milestones {
    pub(super) fn of(rollout: &Value) -> Self {
        let [all, updated, ready] =
            ["replicas", "updatedReplicas", "readyReplicas"].map(|counter| rollout["status"].count(counter));
        let release = (rollout.text("status/currentPodHash").to_owned(), rollout.count(INDEX));
        Self { release, counts: [updated, ready, updated - all] }
    }

    fn is_beyond(&self, earlier: &Self) -> bool {
        self.release != earlier.release || self.counts.iter().zip(earlier.counts).any(|(now, then)| *now > then)
    }
}

impl Pass<'_, '_> {
    pub(super) fn report(&mut self, before: Milestones) {
        // Blue-green counts only the pods that get traffic as ready.
        let active = self.versions.iter().find(|version| version.hash == self.rollout.text(ACTIVE));
        let ready = active.map_or(total(self.versions, |version| version.ready), |version| version.ready);
        self.rollout.put_count("status/replicas", total(self.versions, |version| version.pods));
        self.rollout.put_count("status/updatedReplicas", self.versions[self.new].pods);
        self.rollout.put_count("status/readyReplicas", ready);
        self.rollout.put_count("status/availableReplicas", ready);
        self.rollout.put("status/observedGeneration", self.rollout.count("metadata/generation").to_string());
        self.follow_progress(Milestones::of(self.rollout).is_beyond(&before));
        let (phase, message) = self.phase();
        self.rollout.put("status/phase", phase);
        self.rollout.put("status/message", (!message.is_empty()).then_some(message));
    }

    fn follow_progress(&mut self, has_progressed: bool) {
        let reason = self.rollout.condition("Progressing").text("reason");
        let is_paused = self.rollout.flag("spec/paused") || !self.rollout.list(PAUSES).is_empty();
        let (holds, next, message) = if self.is_aborted() {
            let cause = self.failure.as_ref().map(|failure| format!(": {failure}")).unwrap_or_default();
            let revision = self.versions[self.new].revision;
            (Some(false), ABORTED, format!("Rollout aborted update to revision {revision}{cause}"))
        } else if is_paused {
            (None, "RolloutPaused", "Rollout is paused".to_owned())
        } else if self.shortfall().is_none() {
            (Some(true), "NewReplicaSetAvailable", format!("{} has successfully progressed.", self.replica_set()))
        } else if has_progressed || ![UPDATING, TIMED_OUT].contains(&reason) {
            let message = format!("{} is progressing.", self.replica_set());
            set_condition(self.rollout, "Progressing", Some(true), UPDATING, &message, self.now);
            return self.watch_deadline();
        } else {
            return self.watch_deadline();
        };
        if reason != next {
            set_condition(self.rollout, "Progressing", holds, next, &message, self.now);
        }
    }

    /// The deadline stands still in an analysis step.
    fn watch_deadline(&mut self) {
        let step = usize::try_from(self.rollout.count(INDEX)).ok().and_then(|index| self.steps().get(index));
        let condition = self.rollout.condition("Progressing");
        if step.is_some_and(|step| step["setWeight"].is_null()) || condition["reason"] == TIMED_OUT {
            return;
        }
        let seconds = self.rollout.at("spec/progressDeadlineSeconds").as_i64().unwrap_or(DEFAULT_DEADLINE);
        let end = condition.time("lastUpdateTime").unwrap_or(self.now) + TimeDelta::seconds(seconds);
        if self.versions[self.new].is_overdue || self.has_reached(end) {
            let message = format!("{} has timed out progressing.", self.replica_set());
            set_condition(self.rollout, "Progressing", Some(false), TIMED_OUT, &message, self.now);
            if self.rollout.flag("spec/progressDeadlineAbort") && !self.is_promoted() {
                self.rollout.put("status/abort", true);
            }
        }
    }

    fn phase(&self) -> (&'static str, String) {
        let condition = self.rollout.condition("Progressing");
        let reason = condition.text("reason");
        if [ABORTED, TIMED_OUT].contains(&reason) {
            ("Degraded", format!("{reason}: {}", condition.text("message")))
        } else if self.rollout.flag("spec/paused") {
            ("Paused", "manually paused".to_owned())
        } else if let Some(pause) = self.rollout.list(PAUSES).first() {
            ("Paused", pause.text("reason").to_owned())
        } else {
            self.shortfall().map_or(("Healthy", String::new()), |lack| ("Progressing", lack.to_owned()))
        }
    }

    /// What keeps it from being Healthy.
    fn shortfall(&self) -> Option<&'static str> {
        let [all, updated, available] =
            ["replicas", "updatedReplicas", "availableReplicas"].map(|counter| self.rollout["status"].count(counter));
        if updated < self.rollout.replicas() {
            Some("more replicas need to be updated")
        } else if available < updated {
            Some("updated replicas are still becoming available")
        } else if self.is_blue_green() {
            (self.rollout.text(ACTIVE) != self.hash()).then_some("active service cutover pending")
        } else if all > updated {
            Some("old replicas are pending termination")
        } else {
            (!self.is_promoted()).then_some("waiting for all steps to complete")
        }
    }

    fn replica_set(&self) -> String {
        format!("ReplicaSet \"{}-{}\"", self.rollout.text("metadata/name"), self.hash())
    }
}
