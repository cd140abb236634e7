//! What is shown only while several runs have stages: the earlier runs, and the release that each stage has.

use serde::{Serialize, Serializer};

use super::invocation::Invocation;
use super::lane::{Held, Lane};
use super::links::LinkedRun;
use super::rollout::Rollout;
use super::wording;
use crate::api::status::{Run, StageStatus, WaitReason, WaitingOn};

/// A run that is under way, and is not the latest.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EarlierSummary {
    #[serde(serialize_with = "with_links")]
    pub run: Run,
    pub stage: Option<String>,
    pub message: String,
    pub waiting_on: Option<WaitingOn>,
    /// It stops this run and the newer ones, and lets the older ones go on.
    pub abort_command: String,
}

/// A stage as the run that has it sees it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StageReport {
    #[serde(flatten)]
    pub stage: StageStatus,
    /// The newest run that has begun it. `None` if only runs in the history have.
    pub run: Option<u32>,
    /// That run's first few.
    pub revisions: Vec<String>,
    /// The runs that wait for their turn at it, oldest first.
    pub waiting_runs: Vec<u32>,
}

impl EarlierSummary {
    /// Newest first.
    pub fn all(rollout: &Rollout, invocation: &Invocation) -> Vec<Self> {
        let earlier = rollout.status.earlier_runs.iter();
        let summaries = earlier.map(|it| Self {
            run: it.run.clone(),
            stage: it.stage.clone(),
            message: it.message.clone(),
            waiting_on: it.waiting_on.clone(),
            abort_command: invocation.command("abort", rollout, &["--run", &it.run.number.to_string(), "--only"]),
        });
        summaries.collect()
    }

    pub fn wait_reason(&self) -> Option<WaitReason> {
        self.waiting_on.as_ref().map(|wait| wait.reason)
    }

    /// `run 5 needs an approval at stage prod`, if it waits for a person.
    pub fn need(&self) -> Option<String> {
        let need = wording::need(self.wait_reason()?)?;
        let place = self.stage.as_ref().map(|stage| format!(" at stage {stage}"));
        Some(format!("run {} {need}{}", self.run.number, place.unwrap_or_default()))
    }
}

impl StageReport {
    /// None unless an earlier run is under way.
    pub fn all(rollout: &Rollout) -> Vec<Self> {
        if rollout.status.earlier_runs.is_empty() {
            return Vec::new();
        }
        let queue = rollout.lanes().rev().filter_map(|lane| Some((lane.number(), lane.queued_at()?.title())));
        let queue: Vec<_> = queue.collect();
        let report = |held: Held| {
            let (title, lane) = (held.stage.title(), held.has_begun().then_some(held.lane));
            Self {
                stage: held.stage.clone(),
                run: lane.map(Lane::number),
                revisions: lane.iter().flat_map(|it| &it.run.pins).map(|pin| pin.revision.clone()).collect(),
                waiting_runs: queue.iter().filter(|(_, stage)| *stage == title).map(|(run, _)| *run).collect(),
            }
        };
        Held::all(&rollout.status).into_iter().map(report).collect()
    }
}

fn with_links<S: Serializer>(run: &Run, serializer: S) -> Result<S::Ok, S::Error> {
    LinkedRun(run).serialize(serializer)
}
