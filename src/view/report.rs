//! All that is shown of one rollout. This is the JSON of `echelon status`: fields may be added, and none removed.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::clusters::ClusterReport;
use super::invocation::Invocation;
use super::rollout::Rollout;
use super::run_apps::RunApps;
use crate::api::status::{
    Attention, Outcome, Phase, Run, StageStatus, UndoStatus, WaitReason, WaitingOn, WorkloadStatus,
};

/// All that a list shows.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub namespace: String,
    pub name: String,
    /// `None` if only a newer echelon knows it.
    #[serde(skip)]
    pub phase: Option<Phase>,
    #[serde(rename = "phase")]
    pub phase_name: String,
    pub message: String,
    pub up_to_date: bool,
    pub needs_person: bool,
    pub stage: Option<String>,
    pub progress: Option<String>,
    pub waiting_on: Option<WaitingOn>,
    /// The commands that would end the wait.
    pub commands: Vec<String>,
    pub run: Option<Run>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    pub stages: Vec<StageStatus>,
    pub clusters: Vec<ClusterReport>,
    /// Why `clusters` is empty, if it could not be read.
    pub clusters_error: Option<String>,
    pub workloads: Vec<WorkloadStatus>,
    pub undos: Vec<UndoStatus>,
    pub attention: Vec<Attention>,
    pub attention_totals: BTreeMap<String, u32>,
}

impl Summary {
    pub fn new(rollout: &Rollout, invocation: &Invocation) -> Self {
        let status = &rollout.status;
        let message = match status.message.as_str() {
            "" => "No controller has seen it yet: check that `echelon controller` is running.",
            message => message,
        };
        Self {
            namespace: rollout.namespace.clone(),
            name: rollout.name.clone(),
            phase: rollout.foreign_phase.is_none().then_some(status.phase),
            phase_name: rollout.phase_name(),
            message: message.to_owned(),
            up_to_date: rollout.is_observed(),
            needs_person: rollout.needs_a_person(),
            stage: status.stage.clone(),
            progress: status.progress.clone(),
            waiting_on: status.waiting_on.clone(),
            commands: commands(rollout, invocation),
            run: status.run.clone(),
        }
    }
}

impl Report {
    pub fn new(rollout: &Rollout, run_apps: &Result<RunApps>, invocation: &Invocation) -> Self {
        let status = &rollout.status;
        let clusters = run_apps.as_ref().map(|it| it.clusters(&status.stages));
        Self {
            summary: Summary::new(rollout, invocation),
            stages: status.stages.clone(),
            clusters_error: run_apps.as_ref().err().map(|error| format!("{error:#}")),
            clusters: clusters.unwrap_or_default(),
            workloads: status.workloads.clone(),
            undos: status.undos.clone(),
            attention: status.attention.clone(),
            attention_totals: status.attention_totals.clone(),
        }
    }
}

fn commands(rollout: &Rollout, invocation: &Invocation) -> Vec<String> {
    let status = &rollout.status;
    let command = |verb, arguments: &[&str]| invocation.command(verb, rollout, arguments);
    let reason = rollout.wait_reason();
    let failed = status.run.as_ref();
    let failed = failed.filter(|run| run.outcome == Some(Outcome::Failed));
    let mut commands = Vec::new();
    if rollout.is_paused_by_request() {
        commands.push(command("resume", &[]));
    }
    match (reason, rollout.current_stage()) {
        (Some(WaitReason::Approval), Some(stage)) => {
            commands.push(command("approve", &["--stage", &stage.name]));
        }
        (Some(WaitReason::StepApproval), _) => commands.push(command("approve", &[])),
        _ if reason == Some(WaitReason::Retry) || status.phase == Phase::Failed => {
            commands.push(command("retry", &[]));
            if failed.is_some_and(|run| run.rollback.is_none()) {
                commands.push(command("rollback", &[]));
            }
        }
        _ => {}
    }
    commands
}
