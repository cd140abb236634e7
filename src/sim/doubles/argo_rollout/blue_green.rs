//! Blue-green: a whole second set of pods, one pause, and then the switch of `activeSelector`.

use chrono::TimeDelta;

use super::super::json::Json;
use super::{PRE_PROMOTION_RUN, Pass};

pub(super) const ACTIVE: &str = "status/blueGreen/activeSelector";
const STRATEGY: &str = "spec/strategy/blueGreen";
const DEFAULT_DELAY: i64 = 30;

impl Pass<'_, '_> {
    pub(super) fn move_blue_green(&mut self) {
        self.scale_both_colours();
        if self.is_aborted() {
            return;
        }
        self.rollout.put("status/blueGreen/previewSelector", self.hash().to_owned());
        if self.rollout.flag("status/promoteFull") {
            self.clear_pauses();
        }
        let is_ready = self.versions[self.new].ready >= self.rollout.replicas();
        if self.rollout.text(ACTIVE) == self.hash() || (is_ready && !self.is_halted() && self.may_switch()) {
            self.rollout.put(ACTIVE, self.hash().to_owned());
            self.versions[self.new].scale_down_at = None;
            self.promote();
        }
    }

    /// A version whose pods are still kept from before skips the analysis and the pause.
    fn may_switch(&mut self) -> bool {
        let is_kept = self.versions[self.new].scale_down_at.is_some();
        if is_kept || self.is_promoted() || self.rollout.flag("status/promoteFull") {
            return true;
        }
        let strategy = self.rollout.at(STRATEGY).clone();
        let analysis = &strategy["prePromotionAnalysis"];
        if analysis.is_object() && !self.analyse(PRE_PROMOTION_RUN, analysis) {
            return false;
        }
        match strategy.count("autoPromotionSeconds") {
            _ if strategy["autoPromotionEnabled"] == false => self.waits_out("BlueGreenPause", None),
            0 => true,
            seconds => self.waits_out("BlueGreenPause", TimeDelta::try_seconds(seconds)),
        }
    }

    fn scale_both_colours(&mut self) {
        let delay = |field| TimeDelta::seconds(self.rollout.at(STRATEGY)[field].as_i64().unwrap_or(DEFAULT_DELAY));
        let (after_switch, after_abort) = (delay("scaleDownDelaySeconds"), delay("abortScaleDownDelaySeconds"));
        let aborted_at = self.rollout.time("status/abortedAt").filter(|_| !after_abort.is_zero());
        let is_given_up = aborted_at.is_some_and(|at| self.has_reached(at + after_abort));
        let (replicas, stable) = (self.rollout.replicas(), self.stable());
        for position in 0..self.versions.len() {
            if position == self.new || Some(position) == stable {
                self.versions[position].wanted = if position == self.new && is_given_up { 0 } else { replicas };
            } else if self.versions[position].wanted > 0 && !self.is_halted() {
                let end = *self.versions[position].scale_down_at.get_or_insert(self.now + after_switch);
                if self.has_reached(end) {
                    (self.versions[position].wanted, self.versions[position].scale_down_at) = (0, None);
                }
            }
        }
    }
}
