//! The Argo Rollouts controller: canary and blue-green, with an inline template or a `workloadRef`.
//!
//! Left out: Services, traffic routing, experiments, `setCanaryScale`, `rollbackWindow`, post-promotion analysis,
//! and the restart that follows an edit of the steps.

mod blue_green;
mod canary;
mod report;

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::analysis::{self, Analyst, Verdict};
use super::json::{Json, stamp};
use super::versions::adopt;
use super::{Time, Version};

pub const HASH_LABEL: &str = "rollouts-pod-template-hash";
pub const REVISION: &str = "rollout.argoproj.io/revision";
const WORKLOAD_GENERATION: &str = "rollout.argoproj.io/workload-generation";

const PAUSES: &str = "status/pauseConditions";
const INDEX: &str = "status/currentStepIndex";
const STEP_RUN: &str = "status/canary/currentStepAnalysisRunStatus";
const BACKGROUND_RUN: &str = "status/canary/currentBackgroundAnalysisRunStatus";
const PRE_PROMOTION_RUN: &str = "status/blueGreen/prePromotionAnalysisRunStatus";
const INCONCLUSIVE: &str = "InconclusiveAnalysisRun";

/// One pass. `referred` is the Deployment that a `workloadRef` names. Returns when to make the next one at the latest.
pub fn reconcile(
    rollout: &mut Value,
    referred: Option<&mut Value>,
    versions: &mut Vec<Version>,
    now: Time,
    analyst: Analyst,
) -> Option<Time> {
    let new = adopt(versions, referred.as_deref().unwrap_or(rollout).at("spec/template"));
    rollout.mark("annotations", REVISION, Some(&versions[new].revision.to_string()));
    let before = report::Milestones::of(rollout);
    let mut pass = Pass { rollout, versions, new, now, analyst, wake: None, failure: None };
    pass.run();
    pass.report(before);
    if let Some(deployment) = referred {
        pass.take_over_from(deployment);
    }
    pass.wake
}

/// Argo Rollouts can miss an approval that comes just after the pause began, and then does nothing until the
/// Rollout is written to again. A shell that wants this asks before each pass.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Attention {
    #[default]
    Awake,
    MissesNextApproval,
    /// With the Rollout's resourceVersion.
    AsleepAt(String),
}

impl Attention {
    pub fn skips_pass(&mut self, rollout: &Value) -> bool {
        let version = rollout.text("metadata/resourceVersion");
        match self {
            Self::MissesNextApproval if is_unpausing(rollout) => *self = Self::AsleepAt(version.to_owned()),
            Self::AsleepAt(slept) if slept != version => *self = Self::Awake,
            _ => {}
        }
        matches!(self, Self::AsleepAt(_))
    }
}

/// Someone has ended the controller's pause, and the controller has yet to act on that.
pub fn is_unpausing(rollout: &Value) -> bool {
    rollout.flag("status/controllerPause") && rollout.list(PAUSES).is_empty()
}

struct Pass<'a, 'b> {
    rollout: &'a mut Value,
    versions: &'a mut [Version],
    /// The position of the spec's template among them.
    new: usize,
    now: Time,
    analyst: Analyst<'b>,
    wake: Option<Time>,
    /// Why this pass has aborted the release.
    failure: Option<String>,
}

impl Pass<'_, '_> {
    fn run(&mut self) {
        if self.rollout.text("status/currentPodHash") != self.hash() {
            return self.begin_release();
        }
        if self.is_promoted() || self.rollout.flag("status/promoteFull") {
            self.rollout.put("status/abort", Value::Null);
        }
        if !self.is_aborted() && self.rollout.time("status/abortedAt").is_some() {
            self.rollout.put("status/abortedAt", Value::Null);
            self.forget_analyses();
        }
        match self.is_blue_green() {
            true => self.move_blue_green(),
            false => self.move_canary(),
        }
        if self.is_aborted() {
            self.settle_abort();
        }
        if self.rollout.list(PAUSES).is_empty() {
            self.clear_pauses();
        }
    }

    /// The stable template skips every step, and so does the first.
    fn begin_release(&mut self) {
        let hash = self.hash().to_owned();
        if self.stable().is_none() {
            self.rollout.put("status/stableRS", hash.as_str());
        }
        self.rollout.put("status/currentPodHash", hash);
        for field in ["status/abort", "status/abortedAt", "status/promoteFull"] {
            self.rollout.put(field, Value::Null);
        }
        self.clear_pauses();
        self.forget_analyses();
        self.go_to(if self.is_promoted() { self.steps().len() } else { 0 });
    }

    fn settle_abort(&mut self) {
        if self.rollout.at("status/abortedAt").is_null() {
            self.rollout.put("status/abortedAt", stamp(self.now));
        }
        self.clear_pauses();
        self.go_to(0);
    }

    fn promote(&mut self) {
        self.rollout.put("status/stableRS", self.hash().to_owned());
        self.rollout.put("status/promoteFull", Value::Null);
        self.rollout.put(BACKGROUND_RUN, Value::Null);
        self.clear_pauses();
    }

    /// Only the first revision replaces the Deployment's own pods.
    fn take_over_from(&mut self, deployment: &mut Value) {
        let generation = deployment.count("metadata/generation").to_string();
        self.rollout.mark("annotations", WORKLOAD_GENERATION, Some(&generation));
        self.rollout.put("status/workloadObservedGeneration", generation);
        let (new, is_healthy) = (&self.versions[self.new], self.rollout.text("status/phase") == "Healthy");
        let left = match self.rollout.text("spec/workloadRef/scaleDown") {
            _ if new.revision != 1 => return,
            "onsuccess" | "progressively" if is_healthy => 0,
            "progressively" => (self.rollout.replicas() - new.ready).clamp(0, deployment.replicas()),
            _ => return,
        };
        deployment.put("spec/replicas", left);
    }

    /// Starts the run or follows it, and pauses or aborts as its verdict demands. True once it has succeeded.
    fn analyse(&mut self, field: &str, spec: &Value) -> bool {
        let version = &self.versions[self.new];
        let mut run = self.rollout.at(field).clone();
        if run.is_null() || (run["status"] == "Inconclusive" && is_unpausing(self.rollout)) {
            run = analysis::begin(self.rollout, version, self.now);
        }
        let verdict = analysis::follow(&mut run, spec, field == BACKGROUND_RUN, self.analyst);
        match verdict {
            Verdict::Running(again) => again.into_iter().for_each(|time| self.wake_at(time)),
            Verdict::Successful => {}
            Verdict::Inconclusive => self.pause(INCONCLUSIVE),
            Verdict::Failed(_) => {
                let kind = match field {
                    BACKGROUND_RUN => "Background",
                    STEP_RUN => "Step-based",
                    _ => "Blue/green pre-promotion",
                };
                self.failure = Some(format!("{kind} analysis phase error/failed: {}", run.text("message")));
                self.rollout.put("status/abort", true);
            }
        }
        self.rollout.put(field, run);
        verdict == Verdict::Successful
    }

    fn forget_analyses(&mut self) {
        for field in [STEP_RUN, BACKGROUND_RUN, PRE_PROMOTION_RUN] {
            self.rollout.put(field, Value::Null);
        }
    }

    /// Begins a pause or sits in it. True once someone has ended it or its time is up.
    fn waits_out(&mut self, reason: &str, length: Option<TimeDelta>) -> bool {
        if self.pause_condition(reason).is_none() {
            if self.rollout.flag("status/controllerPause") {
                return true;
            }
            self.pause(reason);
        }
        let began = self.pause_condition(reason).and_then(|pause| pause.time("startTime"));
        let end = began.zip(length).and_then(|(began, length)| began.checked_add_signed(length));
        end.is_some_and(|end| self.has_reached(end))
    }

    fn pause(&mut self, reason: &str) {
        if self.pause_condition(reason).is_none() {
            let mut pauses = self.rollout.list(PAUSES).to_vec();
            pauses.push(json!({"reason": reason, "startTime": stamp(self.now)}));
            self.rollout.put(PAUSES, pauses);
            self.rollout.put("status/controllerPause", true);
        }
    }

    fn clear_pauses(&mut self) {
        self.rollout.put(PAUSES, Value::Null);
        self.rollout.put("status/controllerPause", Value::Null);
    }

    fn pause_condition(&self, reason: &str) -> Option<&Value> {
        self.rollout.list(PAUSES).iter().find(|pause| pause["reason"] == reason)
    }

    fn has_reached(&mut self, time: Time) -> bool {
        if self.now < time {
            self.wake_at(time);
        }
        self.now >= time
    }

    fn wake_at(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    fn go_to(&mut self, index: usize) {
        self.rollout.put(INDEX, (!self.steps().is_empty()).then_some(index));
    }

    fn steps(&self) -> &[Value] {
        self.rollout.list("spec/strategy/canary/steps")
    }

    fn hash(&self) -> &str {
        &self.versions[self.new].hash
    }

    fn stable(&self) -> Option<usize> {
        let stable = self.rollout.text("status/stableRS");
        self.versions.iter().position(|version| version.hash == stable)
    }

    fn is_blue_green(&self) -> bool {
        self.rollout.at("spec/strategy/blueGreen").is_object()
    }

    fn is_promoted(&self) -> bool {
        self.rollout.text("status/stableRS") == self.hash()
    }

    fn is_aborted(&self) -> bool {
        self.rollout.flag("status/abort")
    }

    fn is_halted(&self) -> bool {
        self.rollout.flag("spec/paused") || self.pause_condition(INCONCLUSIVE).is_some()
    }
}
