//! Reads rollouts. One whose spec does not decode is read all the same: its status says
//! what is wrong with it, and it can still be paused.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use kube::api::{ListParams, ObjectMeta, Patch, PatchParams};
use kube::{Api, Resource};
use serde::Deserialize;
use serde_json::{Value, json};

use super::completions;
use super::connect::{Session, object_name};
use crate::api::foreign::{self, Foreign};
use crate::api::request::{Signature, Verb};
use crate::api::spec::ProgressiveRollout;
use crate::api::status::{Phase, RolloutStatus, Run, StageStatus};
use crate::api::value;

/// The argument of a command that is about one rollout.
#[derive(clap::Args)]
pub struct Name {
    /// The rollout
    #[arg(value_parser = object_name, add = completions::rollout_names())]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rollout {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub generation: i64,
    pub annotations: BTreeMap<String, String>,
    pub spec: Value,
    pub status: RolloutStatus,
    /// Its status lacks a part that tells what has happened, and its message says so.
    pub is_unreadable: bool,
    /// A phase that only a newer echelon knows. `status` then has the default.
    pub foreign_phase: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = ProgressiveRollout)]
pub(super) struct Stored {
    pub metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    status: Option<Value>,
}

impl From<Stored> for Rollout {
    fn from(stored: Stored) -> Self {
        let read = foreign::read_status(stored.status.unwrap_or_else(|| json!({})));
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
            name: stored.metadata.name.unwrap_or_default(),
            namespace: stored.metadata.namespace.unwrap_or_default(),
            uid: stored.metadata.uid.unwrap_or_default(),
            generation: stored.metadata.generation.unwrap_or_default(),
            annotations: stored.metadata.annotations.unwrap_or_default(),
            spec: stored.spec,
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

    pub fn is_paused_by_request(&self) -> bool {
        self.annotations.contains_key(Verb::Pause.annotation())
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused_by_spec() || self.is_paused_by_request()
    }

    /// The value of a request of this verb that the controller has yet to answer.
    pub fn unanswered(&self, verb: Verb) -> Option<&str> {
        let value = self.annotations.get(verb.annotation())?;
        let id = Signature::read(verb.annotation(), &self.annotations).id;
        let mut answers = self.status.requests.iter();
        let answered = answers.any(|answer| {
            let cut = answer.value.strip_suffix('…');
            let same = *value == answer.value || cut.is_some_and(|start| value.starts_with(start));
            answer.verb == verb.name() && answer.id == id && same
        });
        (!answered).then_some(value)
    }

    /// The latest run and those before it, newest first.
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.status.run.iter().chain(&self.status.history)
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

    pub fn run_under_way(&self) -> Result<&Run> {
        let run = self.latest_run()?;
        if let Some(outcome) = run.outcome {
            let (name, number) = (&self.name, run.number);
            bail!("{name} has no run under way: run {number} has ended ({outcome:?})");
        }
        Ok(run)
    }

    /// The stage that the run is in, or stopped in.
    pub fn current_stage(&self) -> Option<&StageStatus> {
        let mut stages = self.status.stages.iter();
        stages.find(|stage| !stage.state.is_cleared())
    }

    /// Refuses a name that is no stage's, and lists those that are.
    pub fn require_stage(&self, name: &str) -> Result<()> {
        let stages = self.status.stages.iter().map(|stage| stage.name.as_str());
        let mut names: Vec<_> = stages.collect();
        names.dedup();
        if !names.contains(&name) {
            bail!("{} has no stage {name:?}: its stages are {names:?}", self.name);
        }
        Ok(())
    }

    /// True if it goes no further until somebody acts.
    pub fn needs_a_person(&self) -> bool {
        let wait = self.status.waiting_on.as_ref();
        wait.is_some_and(|wait| wait.reason.needs_a_person())
            || matches!(self.status.phase, Phase::Failed | Phase::Paused)
    }
}

/// Reads a `--timeout`.
pub fn duration(text: &str) -> Result<Duration> {
    Ok(value::duration(text)?.to_std()?)
}

pub(super) fn api(session: &Session, namespace: Option<&str>) -> Api<Stored> {
    match namespace {
        Some(namespace) => Api::namespaced(session.client.clone(), namespace),
        None => Api::all(session.client.clone()),
    }
}

pub async fn get(session: &Session, name: &str) -> Result<Rollout> {
    let api = api(session, Some(&session.namespace));
    let found = async {
        match api.get(name).await {
            // The answer names a missing object, and does not name a missing kind.
            Err(kube::Error::Api(status)) if status.code == 404 && status.details.is_some() => Ok(None),
            other => other.map(Some),
        }
    };
    match session.call(&format!("read rollout {name}"), found).await? {
        Some(stored) => Ok(stored.into()),
        None => bail!(
            "no rollout {name} in namespace {}: `echelon status -A` lists them, and -n picks the namespace",
            session.namespace
        ),
    }
}

/// Which rollouts a command is about, when it is about many.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Selection {
    /// In every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    pub all_namespaces: bool,
    /// Only the rollouts with these labels, such as team=web
    #[arg(short = 'l', long, value_name = "LABELS", conflicts_with = "name")]
    pub selector: Option<String>,
}

impl Selection {
    /// Completes "no rollouts …".
    pub fn describe(&self, session: &Session) -> String {
        let labels = self.selector.iter().map(|it| format!("with {it} "));
        let labels: String = labels.collect();
        match self.all_namespaces {
            true => format!("{labels}in any namespace"),
            false => format!("{labels}in namespace {}", session.namespace),
        }
    }

    pub async fn list(&self, session: &Session) -> Result<Vec<Rollout>> {
        let api = api(session, (!self.all_namespaces).then_some(&session.namespace));
        let mut query = ListParams::default().limit(200);
        query.label_selector.clone_from(&self.selector);
        let mut rollouts = Vec::new();
        loop {
            let page = session.call("list rollouts", api.list(&query)).await?;
            rollouts.extend(page.items.into_iter().map(Rollout::from));
            query.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if query.continue_token.is_none() {
                return Ok(rollouts);
            }
        }
    }
}

/// Sets annotations, or removes those that are `None`. The UID keeps them from a namesake.
pub async fn annotate(
    session: &Session,
    rollout: &Rollout,
    annotations: &BTreeMap<String, Option<String>>,
) -> Result<()> {
    let patch = json!({"metadata": {"uid": rollout.uid, "annotations": annotations}});
    let (patch, params) = (Patch::Merge(patch), PatchParams::default());
    let api = api(session, Some(&rollout.namespace));
    let call = api.patch_metadata(&rollout.name, &params, &patch);
    let doing = format!("annotate rollout {}", rollout.name);
    session.call(&doing, call).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(status: Value) -> Rollout {
        Stored { metadata: ObjectMeta::default(), spec: Value::Null, status: Some(status) }.into()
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
