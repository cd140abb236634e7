//! The Kruise Rollout controller, after `calculateRolloutStatus` and `reconcileRolloutProgressing`.
//!
//! A CloneSet is stepped by its partition. A Deployment stays paused, in every style, while a
//! ReplicaSet beside it runs the new pods. Left out: BatchReleases, traffic routing, timed pauses,
//! rollback in batches, and the three seconds of grace between states.

use anyhow::Result;
use serde_json::{Value, json};

use super::webhook::{IN_PROGRESS, STABLE_REVISION, WORKLOAD_TYPE};
use super::{CLONE_SET, Member, REPLICA_SET, has_template, name, namespace, now, number, replica_set, scaled};
use crate::Kind;
use crate::json_api::{DEPLOYMENT, condition, items, text};

/// The field names of a strategy.
pub(super) struct Style {
    steps: &'static str,
    pub status: &'static str,
    pub revision: &'static str,
    counters: [&'static str; 2],
}

impl Style {
    pub fn of(rollout: &Value) -> Self {
        match rollout["spec"]["strategy"]["blueGreen"].is_object() {
            true => Self {
                steps: "/spec/strategy/blueGreen/steps",
                status: "blueGreenStatus",
                revision: "updatedRevision",
                counters: ["updatedReplicas", "updatedReadyReplicas"],
            },
            false => Self {
                steps: "/spec/strategy/canary/steps",
                status: "canaryStatus",
                revision: "canaryRevision",
                counters: ["canaryReplicas", "canaryReadyReplicas"],
            },
        }
    }
}

pub(super) async fn reconcile(member: &Member, rollout: &Value) -> Result<Value> {
    let reference = &rollout["spec"]["workloadRef"];
    let kind = if reference["kind"] == "CloneSet" { CLONE_SET } else { DEPLOYMENT };
    let found = member.api.find(kind, namespace(rollout), text(reference, "/name"));
    let mut status = json!({"phase": "Initial", "currentStepIndex": 0, "currentStepState": ""});
    let Some(workload) = found.await? else {
        status["observedGeneration"] = rollout["metadata"]["generation"].clone();
        return Ok(status);
    };
    if workload["metadata"]["labels"][WORKLOAD_TYPE].is_null() {
        let label = json!({"metadata": {"labels": {WORKLOAD_TYPE: kind.1.to_lowercase()}}});
        return member.patch(kind, &workload, label).await.map(|()| Value::Null);
    }
    if workload["status"]["observedGeneration"] != workload["metadata"]["generation"] {
        return Ok(Value::Null);
    }
    let mut pass = Pass {
        member,
        rollout,
        style: Style::of(rollout),
        kind,
        revision: member.journal.hash(&workload["spec"]["template"]),
        workload,
        status: crate::manifests::merged(status, rollout.get("status").unwrap_or(&json!({}))),
    };
    pass.run().await?;
    Ok(pass.status)
}

struct Pass<'a> {
    member: &'a Member,
    rollout: &'a Value,
    style: Style,
    kind: Kind<'static>,
    workload: Value,
    /// Of the workload's template.
    revision: String,
    status: Value,
}

impl Pass<'_> {
    async fn run(&mut self) -> Result<()> {
        self.status["observedGeneration"] = self.rollout["metadata"]["generation"].clone();
        if self.is_current() {
            self.release()["observedWorkloadGeneration"] = self.workload["metadata"]["generation"].clone();
        }
        let paused = self.rollout["spec"]["strategy"]["paused"] == true;
        let reason = text(condition(self.rollout, "Progressing"), "/reason");
        match (text(self.rollout, "/status/phase"), reason) {
            // The last release's status stays, for now.
            ("Healthy", _) if self.in_progress() => {
                self.status["phase"] = json!("Progressing");
                self.enter("Initializing");
            }
            ("Healthy", _) if self.release().is_null() => self.begin(self.steps().len(), "Completed"),
            ("Healthy", _) | ("Progressing", "Paused") if paused => {}
            ("Progressing", "Initializing") => {
                self.begin(1, "BeforeStepUpgrade");
                self.enter("InRolling");
            }
            ("Progressing", "InRolling") => self.roll(paused).await?,
            ("Progressing", "Paused") => self.enter("InRolling"),
            ("Progressing", "Finalising" | "Cancelling") => self.finish(reason == "Finalising").await?,
            _ => self.status["phase"] = json!("Healthy"),
        }
        Ok(())
    }

    async fn roll(&mut self, paused: bool) -> Result<()> {
        if !self.is_current() && self.is_in_rollback().await? {
            let (field, revision) = (self.style.revision, json!(self.revision));
            self.release()[field] = revision;
            self.enter("Cancelling");
        } else if paused {
            self.enter("Paused");
        } else if !self.is_current() {
            self.remove_canary_pods().await?;
            self.enter("Initializing");
        } else {
            self.step().await?;
        }
        Ok(())
    }

    async fn step(&mut self) -> Result<()> {
        let index = number(self.release(), "/currentStepIndex") as usize;
        let step = self.steps().get(index - 1).cloned().unwrap_or_default();
        let is_last = index >= self.steps().len();
        let is_whole = is_last && step["replicas"] == "100%" && self.style.status == "canaryStatus";
        let state = text(self.release(), "/currentStepState").to_owned();
        match state.as_str() {
            "BeforeStepUpgrade" => self.go_to(index, "StepUpgrade"),
            "StepUpgrade" if self.upgrade(&step).await? => self.go_to(index, "StepMetricsAnalysis"),
            // Upstream passes through StepReady by itself here, which would read as an approval.
            "StepMetricsAnalysis" if is_whole => self.go_to(index, "Completed"),
            "StepMetricsAnalysis" => self.go_to(index, "StepPaused"),
            "StepReady" if is_last => self.go_to(index, "Completed"),
            "StepReady" => self.go_to(index + 1, "BeforeStepUpgrade"),
            "Completed" => self.enter("Finalising"),
            _ => {}
        }
        Ok(())
    }

    /// True once the step's pods are ready.
    async fn upgrade(&self, step: &Value) -> Result<bool> {
        let replicas = number(&self.workload, "/spec/replicas");
        let wanted = scaled(&step["replicas"], replicas);
        if self.kind == CLONE_SET {
            if self.workload["spec"]["updateStrategy"]["partition"] != replicas - wanted {
                let partition = json!({"spec": {"updateStrategy": {"partition": replicas - wanted}}});
                self.member.patch(CLONE_SET, &self.workload, partition).await?;
            }
            return Ok(number(&self.workload, "/status/updatedReadyReplicas") >= wanted);
        }
        let Some(canary) = self.member.owned(REPLICA_SET, self.rollout).await?.pop() else {
            let template = &self.workload["spec"]["template"];
            let set = replica_set(self.rollout, template, "canary", &self.revision);
            return self.member.api.create(&set).await.map(|_| false);
        };
        self.member.scale(&canary, wanted).await?;
        Ok(number(&canary, "/status/availableReplicas") >= wanted)
    }

    /// Only a success waits for the workload's pods.
    async fn finish(&mut self, succeeded: bool) -> Result<()> {
        if self.in_progress() {
            let spec = match self.kind {
                CLONE_SET => json!({"updateStrategy": {"partition": 0}}),
                _ => json!({"paused": false}),
            };
            let free = json!({"metadata": {"annotations": {IN_PROGRESS: null}}, "spec": spec});
            return self.member.patch(self.kind, &self.workload, free).await;
        }
        let status = &self.workload["status"];
        if succeeded && status["updatedReplicas"] != self.workload["spec"]["replicas"] {
            return Ok(());
        }
        self.remove_canary_pods().await?;
        self.status["conditions"] =
            json!([new_condition("Progressing", false, "Completed"), new_condition("Succeeded", succeeded, ""),]);
        Ok(())
    }

    async fn is_in_rollback(&self) -> Result<bool> {
        let (workload, status) = (&self.workload, &self.workload["status"]);
        if self.kind == CLONE_SET {
            return Ok(status["currentRevision"] == status["updateRevision"]
                && status["updatedReplicas"] != status["replicas"]);
        }
        let sets = self.member.owned(REPLICA_SET, workload).await?;
        Ok(sets.iter().any(|set| {
            set["metadata"]["labels"]["pod-template-hash"] == self.stable()
                && has_template(set, &workload["spec"]["template"], "pod-template-hash")
        }))
    }

    async fn remove_canary_pods(&self) -> Result<()> {
        for set in self.member.owned(REPLICA_SET, self.rollout).await? {
            self.member.api.delete(REPLICA_SET, namespace(&set), name(&set)).await?;
        }
        Ok(())
    }

    fn begin(&mut self, index: usize, state: &str) {
        let [replicas, ready] = self.style.counters;
        *self.release() = json!({
            self.style.revision: self.revision,
            "stableRevision": self.stable(),
            "observedWorkloadGeneration": self.workload["metadata"]["generation"],
            "podTemplateHash": "", "finalisingStep": "", replicas: 0, ready: 0,
        });
        self.go_to(index, state);
    }

    fn go_to(&mut self, index: usize, state: &str) {
        let next = if index < self.steps().len() { index as i64 + 1 } else { -1 };
        self.release()["nextStepIndex"] = json!(next);
        for (field, value) in [("currentStepIndex", json!(index)), ("currentStepState", json!(state))] {
            self.release()[field] = value.clone();
            self.status[field] = value;
        }
    }

    fn enter(&mut self, reason: &str) {
        self.status["conditions"] = json!([new_condition("Progressing", true, reason)]);
    }

    fn release(&mut self) -> &mut Value {
        &mut self.status[self.style.status]
    }

    fn steps(&self) -> &[Value] {
        items(self.rollout, self.style.steps)
    }

    fn is_current(&self) -> bool {
        self.status[self.style.status][self.style.revision] == self.revision
    }

    fn in_progress(&self) -> bool {
        self.workload["metadata"]["annotations"][IN_PROGRESS].is_string()
    }

    fn stable(&self) -> &str {
        let label = self.workload["metadata"]["labels"][STABLE_REVISION].as_str();
        let current = text(&self.workload, "/status/currentRevision").rsplit('-').next();
        label.or(current).unwrap_or_default()
    }
}

fn new_condition(kind: &str, holds: bool, reason: &str) -> Value {
    let status = if holds { "True" } else { "False" };
    json!({"type": kind, "status": status, "reason": reason, "message": "", "lastUpdateTime": now()})
}
