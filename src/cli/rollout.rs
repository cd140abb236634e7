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
    /// Its status did not decode, and holds only a message that says so.
    pub is_unreadable: bool,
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
        let status = stored.status.map(serde_json::from_value).transpose();
        let is_unreadable = status.is_err();
        let status = status.unwrap_or_else(|error| {
            Some(RolloutStatus {
                message: format!("Its status does not decode ({error}): use the controller's version of echelon."),
                ..RolloutStatus::default()
            })
        });
        Self {
            name: stored.metadata.name.unwrap_or_default(),
            namespace: stored.metadata.namespace.unwrap_or_default(),
            uid: stored.metadata.uid.unwrap_or_default(),
            generation: stored.metadata.generation.unwrap_or_default(),
            annotations: stored.metadata.annotations.unwrap_or_default(),
            spec: stored.spec,
            status: status.unwrap_or_default(),
            is_unreadable,
        }
    }
}

impl Rollout {
    /// For a command that would take an unreadable status for an empty one.
    pub fn readable_status(&self) -> Result<&RolloutStatus> {
        ensure!(!self.is_unreadable, "rollout {}: {}", self.name, self.status.message);
        Ok(&self.status)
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
