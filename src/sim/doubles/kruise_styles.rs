//! What Kruise's BatchRelease does to a workload, in each style.

use serde_json::{Value, json};

use super::json::{Json, percent, share};
use super::kruise_webhook::STABLE_REVISION;
use super::versions::{Leeway, adopt, find, roll, total};
use super::{Version, clone_set, stateful_set};

pub const CONTROL_INFO: &str = "batchrelease.rollouts.kruise.io/control-info";
pub const STRATEGY: &str = "rollouts.kruise.io/deployment-strategy";
pub const ORIGINAL_STRATEGY: &str = "rollouts.kruise.io/original-deployment-strategy";

/// The `minReadySeconds` that keeps blue-green's pods from ever counting as available.
const NEVER_AVAILABLE: i64 = i32::MAX as i64 - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// The partition of a CloneSet or a StatefulSet falls.
    Partition,
    /// The Deployment stays paused with the strategy `Recreate`, and Kruise scales its ReplicaSets.
    ReplicaSets,
    /// The Deployment stays paused, and a second one runs the new pods.
    Canary,
    /// The Deployment's `maxSurge` grows.
    BlueGreen,
}

impl Style {
    pub fn of(rollout: &Value, workload: &Value) -> Self {
        if workload["kind"] != "Deployment" {
            Self::Partition
        } else if rollout.at("spec/strategy/blueGreen").is_object() {
            Self::BlueGreen
        } else if rollout.flag("spec/strategy/canary/enableExtraWorkloadForCanary") {
            Self::Canary
        } else {
            Self::ReplicaSets
        }
    }
}

/// The workload that a Rollout refers to, with its pods.
pub struct Driven<'a> {
    pub workload: &'a mut Value,
    /// A Deployment's ReplicaSets. Without any, the other kinds are read from their status.
    pub versions: &'a mut Vec<Version>,
    /// The second Deployments of the canary style, one version each. One that wants no pods is deleted.
    pub canaries: &'a mut Vec<Version>,
}

impl Driven<'_> {
    /// Releases a step's pods. True once they are ready.
    pub(super) fn upgrade(&mut self, style: Style, rollout: &Value, amount: &Value) -> bool {
        if self.workload.annotation(CONTROL_INFO).is_none() {
            self.take_control(style, rollout);
        }
        let replicas = self.workload.replicas();
        let due = share(amount, replicas).unwrap_or(0).min(replicas);
        match style {
            Style::Partition if self.workload["kind"] == "CloneSet" => {
                let kept = replicas - due;
                let as_percent = percent(amount).map(|_| format!("{}%", kept * 100 / replicas.max(1)));
                self.workload.put(clone_set::PARTITION, as_percent.map_or(kept.into(), Value::from));
            }
            Style::Partition => self.workload.put(stateful_set::PARTITION, replicas - due),
            Style::ReplicaSets => edit_strategy(self.workload, |strategy| strategy.put("partition", amount.clone())),
            Style::Canary => {
                let canary = adopt(self.canaries, self.workload.at("spec/template"));
                self.canaries[canary].wanted = due;
            }
            Style::BlueGreen => {
                self.workload.put("spec/paused", false);
                self.workload.put("spec/strategy/rollingUpdate/maxSurge", amount.clone());
            }
        }
        self.updated(style).1 >= due
    }

    /// The pods of the present template, and how many of them are ready.
    pub(super) fn updated(&self, style: Style) -> (i64, i64) {
        if style == Style::Partition && self.versions.is_empty() {
            let [pods, ready, updated] =
                ["replicas", "readyReplicas", "updatedReplicas"].map(|counter| self.workload["status"].count(counter));
            let stated = self.workload.at("status/updatedReadyReplicas").as_i64();
            return (updated, stated.unwrap_or((updated - (pods - ready)).max(0)));
        }
        let versions = if style == Style::Canary { &*self.canaries } else { &*self.versions };
        find(versions, self.workload.at("spec/template"))
            .map_or((0, 0), |new| (versions[new].pods, versions[new].ready))
    }

    fn take_control(&mut self, style: Style, rollout: &Value) {
        let owner = json!({
            "apiVersion": "rollouts.kruise.io/v1beta1", "kind": "BatchRelease",
            "name": rollout.text("metadata/name"), "uid": rollout.text("metadata/uid"), "controller": true,
        });
        let workload = &mut *self.workload;
        workload.mark("annotations", CONTROL_INFO, Some(&owner.to_string()));
        let rolling_update = workload.at("spec/strategy/rollingUpdate").clone();
        match style {
            Style::Partition => workload.put("spec/updateStrategy/paused", Value::Null),
            Style::Canary => {}
            Style::ReplicaSets => {
                edit_strategy(workload, |strategy| {
                    let kept = if rolling_update.is_null() { strategy["rollingUpdate"].take() } else { rolling_update };
                    *strategy = json!({"rollingStyle": "Partition", "rollingUpdate": kept, "partition": 0});
                });
                workload.put("spec/paused", true);
                workload.put("spec/strategy", json!({"type": "Recreate"}));
            }
            Style::BlueGreen => {
                let mut original = rolling_update;
                for field in ["minReadySeconds", "progressDeadlineSeconds"] {
                    original.put(field, workload["spec"][field].clone());
                }
                workload.mark("annotations", ORIGINAL_STRATEGY, Some(&original.to_string()));
                workload.put("spec/strategy/rollingUpdate/maxUnavailable", 0);
                workload.put("spec/minReadySeconds", NEVER_AVAILABLE);
                workload.put("spec/progressDeadlineSeconds", NEVER_AVAILABLE + 1);
            }
        }
    }

    /// Ends the batches of a release that another has replaced. The pods stay held.
    pub(super) fn abandon(&mut self) {
        self.workload.mark("annotations", CONTROL_INFO, None);
        self.remove_canaries();
    }

    pub(super) fn remove_canaries(&mut self) {
        self.canaries.iter_mut().for_each(|canary| canary.wanted = 0);
    }

    /// Gives the workload back to its own controller, which takes every pod to its template.
    pub(super) fn release(&mut self, style: Style) {
        let workload = &mut *self.workload;
        workload.mark("annotations", CONTROL_INFO, None);
        match style {
            Style::Partition if workload["kind"] == "CloneSet" => {
                return workload.put(clone_set::PARTITION, Value::Null);
            }
            Style::Partition => return workload.put(stateful_set::PARTITION, Value::Null),
            Style::Canary => return workload.put("spec/paused", Value::Null),
            Style::ReplicaSets if workload.annotation(STRATEGY).is_some() => {
                let rolling_update = stored(workload, STRATEGY)["rollingUpdate"].take();
                workload.put("spec/strategy/type", "RollingUpdate");
                workload.put("spec/strategy/rollingUpdate", rolling_update);
                workload.mark("annotations", STRATEGY, None);
            }
            Style::BlueGreen if workload.annotation(ORIGINAL_STRATEGY).is_some() => {
                let mut original = stored(workload, ORIGINAL_STRATEGY);
                for field in ["minReadySeconds", "progressDeadlineSeconds"] {
                    workload["spec"].put(field, original[field].clone());
                    original.put(field, Value::Null);
                }
                workload.put("spec/strategy/rollingUpdate", original);
                workload.mark("annotations", ORIGINAL_STRATEGY, None);
            }
            Style::ReplicaSets | Style::BlueGreen => {}
        }
        workload.put("spec/paused", Value::Null);
        workload.mark("labels", STABLE_REVISION, None);
    }

    /// Kruise's own Deployment controller, which follows the partition in the annotation.
    pub(super) fn scale_replica_sets(&mut self) {
        if self.workload.annotation(CONTROL_INFO).is_none() || self.workload.annotation(STRATEGY).is_none() {
            return;
        }
        let (strategy, replicas) = (stored(self.workload, STRATEGY), self.workload.replicas());
        if strategy.flag("paused") {
            return;
        }
        let new = adopt(self.versions, self.workload.at("spec/template"));
        let old = total(self.versions, |version| version.wanted) - self.versions[new].wanted;
        let allowed = share(&strategy["partition"], replicas).unwrap_or(0).max(self.versions[new].wanted);
        let updated = if old == 0 { replicas } else { allowed.min(replicas) };
        // The pods that stay old are those that are ready, of the oldest versions. A larger size adds to the first of them.
        let mut goals = vec![0; self.versions.len()];
        let mut left = replicas - updated;
        for only_ready in [true, false] {
            for (position, version) in self.versions.iter().enumerate().filter(|(position, _)| *position != new) {
                let pods = if only_ready { version.ready.min(version.wanted) } else { version.wanted };
                let kept = (pods - goals[position]).min(left);
                goals[position] += kept;
                left -= kept;
            }
        }
        if let Some(first) = goals.iter_mut().find(|goal| **goal > 0) {
            *first += left;
        }
        goals[new] = updated;
        roll(self.versions, replicas, Leeway::of(&strategy["rollingUpdate"], replicas), |position| goals[position]);
    }
}

pub(super) fn hold_every_pod(workload: &mut Value) {
    match workload.text("kind") {
        "Deployment" => workload.put("spec/paused", true),
        "CloneSet" => workload.put(clone_set::PARTITION, "100%"),
        _ => workload.put(stateful_set::PARTITION, i16::MAX),
    }
}

pub(super) fn edit_strategy(deployment: &mut Value, edit: impl FnOnce(&mut Value)) {
    let mut strategy = stored(deployment, STRATEGY);
    edit(&mut strategy);
    deployment.mark("annotations", STRATEGY, Some(&strategy.to_string()));
}

fn stored(workload: &Value, annotation: &str) -> Value {
    serde_json::from_str(workload.annotation(annotation).unwrap_or_default()).unwrap_or_default()
}
