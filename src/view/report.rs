//! All that is shown of one rollout. This is the JSON of `echelon status`: fields may be added, and none removed.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Serialize, Serializer};

use super::chain::Awaited;
use super::clusters::ClusterReport;
use super::invocation::Invocation;
use super::links::LinkedRun;
use super::pipeline::{EarlierSummary, StageReport};
use super::rollout::Rollout;
use super::run_apps::RunApps;
use super::running::Running;
use super::{next_steps, timeline};
use crate::api::status::{Attention, Phase, Release, Run, Skip, StageStatus, UndoStatus, WaitingOn, WorkloadStatus};
use crate::model::Time;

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
    /// Those of the latest run, while `message` and `waiting_on` are an earlier one's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest_waiting_on: Option<WaitingOn>,
    /// The commands that would end the wait, the one that fits best first.
    pub commands: Vec<String>,
    #[serde(serialize_with = "with_links")]
    pub run: Option<Run>,
    /// Why the run started, in words.
    #[serde(skip)]
    pub cause: Option<String>,
    /// Newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier_runs: Vec<EarlierSummary>,
    pub releases: Vec<Release>,
    pub skips: Vec<Skip>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    /// The rollout that it waits for, the one that this waits for, and so on. The last is the cause.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waits_for: Vec<Awaited>,
    /// Those of the latest run.
    pub stages: Vec<StageStatus>,
    /// While earlier runs are under way: each stage with the run that has it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pipeline: Vec<StageReport>,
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
            latest_message: status.latest_message.clone(),
            latest_waiting_on: status.latest_waiting_on.clone(),
            commands: next_steps::commands(rollout, invocation),
            run: status.run.clone(),
            cause: status.run.as_ref().and_then(|run| timeline::cause(rollout, run)),
            earlier_runs: EarlierSummary::all(rollout, invocation),
            releases: status.releases.clone(),
            skips: status.skips.clone(),
        }
    }

    /// When its wait began, or else when its run ended or began.
    pub fn since(&self) -> Option<Time> {
        let of_run = self.run.as_ref().map(|run| run.ended_at.unwrap_or(run.started_at));
        self.waiting_on.as_ref().map(|wait| wait.since).or(of_run)
    }

    /// The message, and what any other run needs a person for.
    pub fn in_one_line(&self) -> String {
        let spoken_for = self.waiting_on.as_ref().and_then(|wait| wait.run);
        let others = self.earlier_runs.iter().filter(|it| Some(it.run.number) != spoken_for);
        match Vec::from_iter(others.filter_map(EarlierSummary::need)).join("; ").as_str() {
            "" => self.message.clone(),
            others => format!("{} ({others})", self.message),
        }
    }
}

impl Report {
    pub fn new(rollout: &Rollout, run_apps: &Result<RunApps>, invocation: &Invocation) -> Self {
        let status = &rollout.status;
        let clusters = run_apps.as_ref().map(|it| it.clusters(status)).unwrap_or_default();
        Self {
            summary: Summary::new(rollout, invocation),
            waits_for: Vec::new(),
            stages: status.stages.clone(),
            pipeline: StageReport::all(rollout),
            clusters_error: run_apps.as_ref().err().map(|error| format!("{error:#}")),
            clusters,
            workloads: status.workloads.clone(),
            undos: status.undos.clone(),
            attention: status.attention.clone(),
            attention_totals: status.attention_totals.clone(),
        }
    }

    /// Gives each cluster its apps. Those that the run does not know belong to no cluster here.
    pub fn add_apps(&mut self, apps: Vec<Running>, run_apps: &RunApps) {
        for app in apps {
            let name = run_apps.cluster_of(&app.app).unwrap_or_default();
            let position = self.clusters.binary_search_by(|cluster| cluster.name.as_str().cmp(name));
            if let Some(cluster) = position.ok().and_then(|position| self.clusters.get_mut(position)) {
                cluster.apps.push(app);
            }
        }
    }
}

fn with_links<S: Serializer>(run: &Option<Run>, serializer: S) -> Result<S::Ok, S::Error> {
    run.as_ref().map(LinkedRun).serialize(serializer)
}
