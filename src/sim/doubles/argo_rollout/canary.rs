//! A canary's steps. Without traffic routing, a weight is a share of the pods.

use chrono::TimeDelta;
use serde_json::Value;

use super::super::json::Json;
use super::super::versions::{Leeway, roll};
use super::{BACKGROUND_RUN, INDEX, Pass, STEP_RUN};

impl Pass<'_, '_> {
    pub(super) fn move_canary(&mut self) {
        if self.rollout.flag("status/promoteFull") {
            self.clear_pauses();
            self.go_to(self.steps().len());
        } else if !self.is_aborted() && !self.is_promoted() {
            self.analyse_in_background();
        }
        let (replicas, goal) = (self.rollout.replicas(), self.goal());
        if !self.is_halted() {
            let leeway = Leeway::of(self.rollout.at("spec/strategy/canary"), replicas);
            roll(self.versions, replicas, leeway, &goal);
        }
        if self.is_aborted() {
            return;
        }
        let Some(step) = self.steps().get(self.index()).cloned() else {
            if self.is_promoted() || self.versions[self.new].ready >= replicas {
                self.promote();
            }
            return;
        };
        let is_complete = if step["analysis"].is_object() {
            self.analyse(STEP_RUN, &step["analysis"])
        } else if self.is_halted() {
            false
        } else if step["pause"].is_object() {
            self.waits_out("CanaryPauseStep", duration(step.at("pause/duration")))
        } else {
            let mut versions = self.versions.iter().enumerate();
            versions.all(|(position, version)| version.wanted == goal(position) && version.ready == version.wanted)
        };
        if is_complete && !self.is_halted() {
            self.rollout.put(STEP_RUN, Value::Null);
            self.clear_pauses();
            self.go_to(self.index() + 1);
        }
    }

    fn analyse_in_background(&mut self) {
        let spec = self.rollout.at("spec/strategy/canary/analysis").clone();
        if spec.is_object() && self.rollout.count(INDEX) >= spec.count("startingStep") {
            self.analyse(BACKGROUND_RUN, &spec);
        }
    }

    fn index(&self) -> usize {
        self.rollout.count(INDEX).try_into().unwrap_or(0)
    }

    /// How many pods each position should end this step with.
    fn goal(&self) -> impl Fn(usize) -> i64 + use<> {
        let so_far = self.steps().iter().take(self.index() + 1);
        let weight = match so_far.filter_map(|step| step["setWeight"].as_i64()).next_back() {
            _ if self.is_aborted() => 0,
            _ if self.is_promoted() || self.index() >= self.steps().len() => 100,
            weight => weight.unwrap_or(0),
        };
        let replicas = self.rollout.replicas();
        // A weight between the two ends gives each side a pod, even if that makes one too many.
        let updated = ((weight * replicas + 50) / 100).max(i64::from(weight > 0 && replicas > 0));
        let updated = updated.min(if weight < 100 { (replicas - 1).max(1) } else { replicas });
        let kept = (replicas - updated).max(i64::from(weight < 100 && replicas > 0));
        let (new, stable) = (self.new, self.stable());
        move |position| match position {
            _ if position == new => updated,
            _ if Some(position) == stable => kept,
            _ => 0,
        }
    }
}

/// Seconds as a number or a text, or a text such as `1h30m`.
fn duration(written: &Value) -> Option<TimeDelta> {
    let Some(text) = written.as_str() else {
        return TimeDelta::try_seconds(written.as_i64()?);
    };
    let seconds = text.split_inclusive(['h', 'm', 's']).map(|part| {
        let unit = [('h', 3_600), ('m', 60)].into_iter().find(|(letter, _)| part.ends_with(*letter));
        let count: i64 = part.trim_end_matches(['h', 'm', 's']).parse().ok()?;
        count.checked_mul(unit.map_or(1, |(_, seconds)| seconds))
    });
    TimeDelta::try_seconds(seconds.sum::<Option<i64>>()?)
}
