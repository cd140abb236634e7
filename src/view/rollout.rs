//! A rollout as the API server holds it. One whose spec does not decode is read all the same: its
//! status says what is wrong with it, and it can still be paused.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::Resource;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::lane::Lane;
use crate::api::foreign::{self, Foreign};
use crate::api::request::{Verb, only_run, standing_pause};
use crate::api::spec::{ProgressiveRollout, ProgressiveRolloutSpec};
use crate::api::status::{Concern, Phase, RolloutStatus, Run, WaitReason};
use crate::api::strategy::Claim;
use crate::api::validate;
use crate::plan::unknown;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rollout {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub generation: i64,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub spec: Value,
    pub status: RolloutStatus,
    /// Its status lacks a part that tells what has happened, and its message says so.
    pub is_unreadable: bool,
    /// A phase that only a newer echelon knows. `status` then has the default.
    pub foreign_phase: Option<String>,
}

/// What a list or a watch decodes. It takes any spec and any status.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = ProgressiveRollout)]
pub struct RawRollout {
    pub metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    status: Option<Value>,
}

impl From<RawRollout> for Rollout {
    fn from(raw: RawRollout) -> Self {
        let read = foreign::read_status(raw.status.unwrap_or_else(|| json!({})));
        let is_unreadable = read.as_ref().map_or(true, |(_, foreign)| foreign.iter().any(Foreign::hides_state));
        let (mut status, foreign) = read.unwrap_or_else(|error| {
            let message = format!("Its status does not decode ({error}): use the controller's version of echelon.");
            (RolloutStatus { message, ..RolloutStatus::default() }, Vec::new())
        });
        // A new field takes nothing from what is shown.
        let values = || foreign.iter().filter(|foreign| foreign.value.is_some());
        if let Some(worst) = values().find(|foreign| foreign.hides_state()).or(values().next()) {
            status.message += &format!(" (This echelon does not know {worst}: use the controller's version.)");
        }
        let foreign_phase = values().find(|foreign| foreign.path == "status.phase").and_then(|it| it.value.clone());
        Self {
            name: raw.metadata.name.unwrap_or_default(),
            namespace: raw.metadata.namespace.unwrap_or_default(),
            uid: raw.metadata.uid.unwrap_or_default(),
            generation: raw.metadata.generation.unwrap_or_default(),
            labels: raw.metadata.labels.unwrap_or_default(),
            annotations: raw.metadata.annotations.unwrap_or_default(),
            spec: raw.spec,
            status,
            is_unreadable,
            foreign_phase,
        }
    }
}

impl Rollout {
    /// For a command that would take an unreadable status for an empty one.
    pub fn readable_status(&self) -> Result<&RolloutStatus> {
        ensure!(!self.is_unreadable, "rollout {}: {}", self.name, self.status.message);
        Ok(&self.status)
    }

    pub fn decoded_spec(&self) -> Result<ProgressiveRolloutSpec> {
        serde_json::from_value(self.spec.clone()).with_context(|| self.invalid_spec())
    }

    /// Which Applications it asks for.
    pub fn claim(&self) -> Result<Claim> {
        validate::claim(&self.decoded_spec()?).with_context(|| self.invalid_spec())
    }

    fn invalid_spec(&self) -> String {
        format!("the spec of {0} is invalid, and `echelon status {0}` says where", self.name)
    }

    pub fn phase_name(&self) -> String {
        self.foreign_phase.clone().unwrap_or_else(|| format!("{:?}", self.status.phase))
    }

    /// False until the controller has seen the latest edit of the spec.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.generation
    }

    pub fn is_paused_by_spec(&self) -> bool {
        self.spec.get("paused") == Some(&Value::Bool(true))
    }

    /// The pause of one run outlasts it, and then holds the runs after it.
    pub fn is_paused_by_request(&self) -> bool {
        standing_pause(&self.annotations, &self.status).is_some()
    }

    /// The run that `pause --only` has named. It may have ended since.
    pub fn paused_run(&self) -> Option<u32> {
        only_run(standing_pause(&self.annotations, &self.status)?)
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused_by_spec() || self.is_paused_by_request()
    }

    /// The value of a request of this verb that the controller has yet to answer.
    pub fn unanswered(&self, verb: Verb) -> Option<&str> {
        verb.pending_in(&self.annotations, &self.status.requests)
    }

    /// Every stored run, newest first. One that has ended may be newer than one that is under way.
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        let mut runs: Vec<_> = self.status.runs().collect();
        runs.sort_by_key(|run| Reverse(run.number));
        runs.into_iter()
    }

    /// The latest run, and the earlier ones that are under way. Newest first.
    pub fn lanes(&self) -> impl DoubleEndedIterator<Item = Lane<'_>> + Clone {
        Lane::all(&self.status)
    }

    pub fn lane(&self, run: u32) -> Option<Lane<'_>> {
        self.lanes().find(|lane| lane.number() == run)
    }

    pub fn latest_lane(&self) -> Result<Lane<'_>> {
        self.lane(self.latest_run()?.number).context("its status has no run")
    }

    /// Oldest first.
    pub fn runs_under_way(&self) -> Vec<&Run> {
        self.lanes().rev().filter(|lane| lane.is_under_way()).map(|lane| lane.run).collect()
    }

    pub fn is_under_way(&self, run: u32) -> bool {
        self.lane(run).is_some_and(Lane::is_under_way)
    }

    /// 0 before the first run.
    pub fn run_number(&self) -> u32 {
        self.status.run.as_ref().map_or(0, |run| run.number)
    }

    pub fn latest_run(&self) -> Result<&Run> {
        let name = &self.name;
        let run = self.readable_status()?.run.as_ref();
        run.ok_or_else(|| anyhow!("{name} has had no run yet: `echelon status {name}` says why"))
    }

    /// The latest run, unless it has ended. Earlier ones may go on even then.
    pub fn run_under_way(&self) -> Result<&Run> {
        let run = self.latest_run()?;
        if let Some(outcome) = run.outcome {
            let (name, number) = (&self.name, run.number);
            bail!("{name} has no run under way: run {number} has ended ({outcome:?})");
        }
        Ok(run)
    }

    /// True if a person has asked for a run or a rollback that has not begun.
    pub fn is_run_requested(&self) -> bool {
        let mut verbs = [Verb::Retry, Verb::Expedite, Verb::Rollback].into_iter();
        let next = self.status.next_run.as_ref();
        verbs.any(|verb| self.unanswered(verb).is_some()) || next.is_some_and(|next| next.requested)
    }

    /// True if the status or a request shows that another run is coming.
    pub fn is_run_announced(&self) -> bool {
        let looks_one_up = matches!(self.wait_reason(), Some(WaitReason::Refresh | WaitReason::TemplateEdits));
        self.status.next_run.is_some() || self.is_run_requested() || (looks_one_up && self.run_under_way().is_err())
    }

    pub fn wait_reason(&self) -> Option<WaitReason> {
        self.status.waiting_on.as_ref().map(|wait| wait.reason)
    }

    /// How many apps have this concern, including those that the status has no room to list.
    pub fn total_of(&self, concern: Concern) -> usize {
        self.status.attention_totals.get(&format!("{concern:?}")).map_or(0, |total| *total as usize)
    }

    /// True if the run began at a later stage than this one.
    pub fn left_out(&self, run: &Run, stage: &str) -> bool {
        let mut before = self.status.stages.iter().take_while(|part| Some(&part.name) != run.first_stage.as_ref());
        run.first_stage.is_some() && before.any(|part| part.name == stage)
    }

    /// Refuses a name that is no stage's, with the nearest of those that are.
    pub fn require_stage(&self, name: &str) -> Result<()> {
        let stages = self.status.stages.iter().map(|stage| stage.name.as_str());
        ensure!(stages.clone().any(|it| it == name), unknown(&format!("stage of {}", self.name), name, stages));
        Ok(())
    }

    /// True if it goes no further until somebody acts.
    pub fn needs_a_person(&self) -> bool {
        self.wait_reason().into_iter().chain(self.lanes().filter_map(Lane::wait_reason)).any(WaitReason::needs_a_person)
            || matches!(self.status.phase, Phase::Failed | Phase::Paused)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(status: Value) -> Rollout {
        RawRollout { metadata: ObjectMeta::default(), spec: Value::Null, status: Some(status) }.into()
    }

    #[test]
    fn a_newer_status_is_shown_and_is_judged_only_if_no_state_is_hidden() {
        let mut run = json!({"number": 4, "startedAt": "2027-01-01T00:00:00Z"});
        let described = read(json!({"phase": "Eclipsed", "message": "it is dark", "run": run}));
        assert_eq!((described.phase_name().as_str(), described.run_under_way().unwrap().number), ("Eclipsed", 4));
        assert!(described.status.message.starts_with("it is dark (This echelon does not know the value Eclipsed"));

        run["outcome"] = "Eclipsed".into();
        let hidden = read(json!({"phase": "Failed", "run": run}));
        assert_eq!(hidden.phase_name(), "Failed");
        assert!(hidden.run_under_way().unwrap_err().to_string().contains("status.run.outcome"));
    }
}
