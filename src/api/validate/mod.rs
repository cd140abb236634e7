//! From a spec as written to a [`Strategy`], or to everything that is wrong with it.

mod budget;
pub(super) mod field;
mod gates;
mod merge;
mod stage;

use std::fmt;

use serde::Serialize;
use sha2::{Digest, Sha256};

pub use self::budget::{SharedBudget, SharedLimits, budget_errors};
use self::field::{At, collect};
use super::spec::{self, Backoff, ProgressiveRolloutSpec, Retry, RolloutPolicySpec};
use super::strategy::{Claim, Stage, Strategy};
use super::value::{self, Budget};

/// The bounds that both the schema and the code enforce.
pub mod limits {
    use std::ops::RangeInclusive;

    pub const STAGES: usize = 50;
    pub const DEPENDENCIES: usize = 32;
    pub const CHECKS: usize = 16;
    pub const WINDOWS: usize = 32;
    pub const BATCHES: usize = 32;
    pub const SELECTOR_TERMS: usize = 32;
    pub const LABEL_VALUES: usize = 1_000;
    pub const NAME: usize = 63;
    pub const REASON: usize = 200;
    pub const SCHEDULE: usize = 100;
    pub const URL: usize = 1_024;
    pub const QUERY: usize = 2_048;
    pub const HISTORY: RangeInclusive<i64> = 1..=50;
    pub const ROLLOUTS_PER_CLUSTER: RangeInclusive<i64> = 1..=1_000;
    pub const FAILURE_LIMIT: RangeInclusive<i64> = 0..=100;
    pub const ATTEMPTS: RangeInclusive<i64> = 1..=1_000_000;
    pub const RETRIES: RangeInclusive<i64> = -1..=1_000;
    pub const BACKOFF_FACTOR: RangeInclusive<i64> = 1..=100;
}

/// What is wrong with one field, and the cure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldError {
    /// Such as `spec.stages[0].bake`.
    pub path: String,
    pub message: String,
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.message)
    }
}

impl std::error::Error for FieldError {}

/// The policy that a rollout names, at two times.
#[derive(Clone, Copy, Debug)]
pub struct Policies<'a> {
    /// As it was when the run began. It supplies every field but the Deny windows.
    pub of_run: &'a RolloutPolicySpec,
    /// As it is now. Its Deny windows apply, so a freeze begins and ends at once.
    pub current: &'a RolloutPolicySpec,
}

/// Validates a rollout and its policy, and merges them. `policy` is `None` when there is none.
pub fn resolve(spec: &ProgressiveRolloutSpec, policy: Option<Policies<'_>>) -> Result<Strategy, Vec<FieldError>> {
    let policy = policy.filter(|_| spec.policy_ref.is_some());
    // Each is read as written first, so that an error names the place where it can be fixed.
    collect("spec", |at| {
        read_rollout(at, spec);
        let Some(spec::PolicyRef { name }) = &spec.policy_ref else {
            return;
        };
        let Some(Policies { of_run, current }) = policy else {
            let cure = "does not exist in this namespace; create it, or remove policyRef";
            return at.key("policyRef").key("name").refuse(format_args!("RolloutPolicy {name} {cure}"));
        };
        let root = format!("RolloutPolicy {name}: spec");
        read_settings(at.root(&root), current);
        let has_stages = spec.settings.stages.is_some() || of_run.stages.is_some();
        at.key("stages").require(has_stages, format_args!("add stages here or to RolloutPolicy {name}"));
    })?;
    collect("spec", |at| read_merged(at, spec, policy))
}

/// Everything that can be said about a rollout without its policy.
pub fn rollout_errors(spec: &ProgressiveRolloutSpec) -> Vec<FieldError> {
    collect("spec", |at| read_rollout(at, spec)).err().unwrap_or_default()
}

pub fn policy_errors(spec: &RolloutPolicySpec) -> Vec<FieldError> {
    collect("spec", |at| read_settings(at, spec)).err().unwrap_or_default()
}

/// The apps that a rollout asks for, even when its stages are invalid.
pub fn claim(spec: &ProgressiveRolloutSpec) -> Option<Claim> {
    collect("spec", |at| read_claim(at, spec)).ok()
}

fn read_claim(at: At<'_>, spec: &ProgressiveRolloutSpec) -> Claim {
    let claims = spec.source_ref.is_some() || spec.application_selector.is_some();
    at.require(claims, "give sourceRef, applicationSelector or both, to say which apps to govern");
    let set = spec.source_ref.as_ref().map(|source| {
        let at = at.key("sourceRef");
        let group = source.api_group.as_deref();
        let known = matches!(group, None | Some("argoproj.io" | "argoproj.io/v1alpha1"));
        at.key("apiGroup").require(known, "must be argoproj.io or argoproj.io/v1alpha1");
        let known = matches!(source.kind.as_deref(), None | Some("ApplicationSet"));
        at.key("kind").require(known, "must be ApplicationSet");
        at.key("name").object_name(&source.name)
    });
    let selector = at.key("applicationSelector").selector(spec.application_selector.as_ref());
    Claim { set, selector }
}

fn read_rollout(at: At<'_>, spec: &ProgressiveRolloutSpec) {
    read_claim(at, spec);
    if let Some(after) = &spec.after {
        at.key("after").key("rollout").object_name(&after.rollout);
    }
    let mut named = std::collections::HashSet::new();
    at.key("dependsOn").list(spec.depends_on.as_deref(), limits::DEPENDENCIES, |at, spec::DependsOn { rollout }| {
        let at = at.key("rollout");
        at.require(named.insert(at.object_name(rollout)), format_args!("{rollout:?} is named twice; remove one"));
        Some(())
    });
    match &spec.policy_ref {
        Some(policy) => drop(at.key("policyRef").key("name").object_name(&policy.name)),
        None => (at.key("stages")).require(spec.settings.stages.is_some(), "add at least one stage, or a policyRef"),
    }
    read_settings(at, &spec.settings);
}

fn read_settings(at: At<'_>, spec: &RolloutPolicySpec) {
    read_retry(at, spec);
    at.key("historyLimit").number::<usize>(spec.history_limit, limits::HISTORY);
    read_rollback_budget(at, spec);
    if let Some(name) = spec.expedite.as_ref().and_then(|expedite| expedite.first_stage.as_ref()) {
        at.key("expedite").key("firstStage").text(name, limits::NAME);
    }
    at.key("reapplyEvery").positive_duration(spec.reapply_every.as_deref());
    at.key("minHealthy").duration(spec.min_healthy.as_deref());
    at.key("maxDegraded").duration(spec.max_degraded.as_deref());
    at.key("progressDeadline").positive_duration(spec.progress_deadline.as_deref());
    if let Some(requeue) = &spec.requeue {
        stage::requeue(at.key("requeue"), requeue);
    }
    gates::windows(at.key("windows"), spec.windows.as_deref());
    if let Some(stages) = &spec.stages {
        let at = at.key("stages");
        at.require(!stages.is_empty(), "add at least one stage");
        at.unique_names(stages.iter().map(|stage| stage.name.as_str()));
        at.list(Some(stages), limits::STAGES, |at, spec| Some(stage::stage(at, spec)));
    }
}

/// The retry policy, with its limit filled in and its durations in the spelling that Argo CD reads.
fn read_retry(at: At<'_>, spec: &RolloutPolicySpec) -> Option<Retry> {
    let retry = spec.sync.as_ref()?.retry.as_ref()?;
    let at = at.key("sync");
    let at = at.key("retry");
    let backoff = retry.backoff.as_ref().map(|backoff| {
        let at = at.key("backoff");
        let respell = |key, text: &Option<String>| {
            let length = at.key(key).positive_duration(text.as_deref())?;
            let plain = length.num_days() == 0 && length.subsec_nanos() == 0;
            Some(if plain { value::span(length) } else { format!("{}ms", length.num_milliseconds()) })
        };
        Backoff {
            duration: respell("duration", &backoff.duration),
            factor: at.key("factor").number(backoff.factor, limits::BACKOFF_FACTOR),
            max_duration: respell("maxDuration", &backoff.max_duration),
        }
    });
    let limit = at.key("limit").number(retry.limit, limits::RETRIES).or(Some(2));
    Some(Retry { limit, backoff })
}

fn read_rollback_budget(at: At<'_>, spec: &RolloutPolicySpec) -> Option<Budget> {
    at.key("rollback").key("maxUnavailable").budget(spec.rollback.as_ref()?.max_unavailable.as_ref())
}

/// The position of `expedite.firstStage`.
fn read_latest_start(at: At<'_>, spec: &RolloutPolicySpec, stages: &[Stage]) -> Option<usize> {
    let name = spec.expedite.as_ref()?.first_stage.as_ref()?;
    let position = stages.iter().position(|stage| stage.name == *name);
    let names: Vec<_> = stages.iter().map(|stage| stage.name.as_str()).collect();
    let cure = format!("{name:?} is not a stage; name one of: {}", names.join(", "));
    at.key("expedite").key("firstStage").require(position.is_some(), cure);
    position
}

fn read_merged(at: At<'_>, spec: &ProgressiveRolloutSpec, policy: Option<Policies<'_>>) -> Strategy {
    let mut settings = match policy {
        Some(policy) => merge::settings(&spec.settings, policy.of_run),
        None => spec.settings.clone(),
    };
    let written = settings.stages.take().unwrap_or_default().into_iter();
    let written: Vec<_> = written.map(|stage| merge::stage(stage, &settings)).collect();
    let stages = at.key("stages").list(Some(&written), limits::STAGES, |at, spec| {
        let mut stage = Stage { hash: hash(spec), ..stage::stage(at, spec) };
        let freeze = policy.iter().flat_map(|policy| merge::freeze(policy.current, &spec.name));
        stage.windows.extend(freeze.filter_map(|window| gates::window(at, window)));
        Some(stage)
    });
    // The windows are in the stages' hashes already.
    settings.windows = None;
    let of_stages: Vec<_> = stages.iter().map(|stage| &stage.hash).collect();
    let prune = settings.sync.as_ref().and_then(|sync| sync.prune).unwrap_or(false);
    Strategy {
        hash: hash(&(&spec.source_ref, &spec.application_selector, &spec.after, &settings, of_stages)),
        claim: read_claim(at, spec),
        after: spec.after.as_ref().map(|after| after.rollout.clone()),
        prune,
        allow_empty: settings.sync.as_ref().and_then(|sync| sync.allow_empty).unwrap_or(false),
        retry: read_retry(at, &settings),
        on_new_release: settings.on_new_release.unwrap_or_default(),
        on_failure: settings.on_failure.unwrap_or_default(),
        after_rollback: settings.after_rollback.unwrap_or_default(),
        rollback_budget: read_rollback_budget(at, &settings),
        rollback_prunes: settings.rollback.as_ref().and_then(|rollback| rollback.prune).unwrap_or(prune),
        latest_start: read_latest_start(at, &settings, &stages).unwrap_or(0),
        any_revision: settings.expedite.as_ref().and_then(|expedite| expedite.any_revision).unwrap_or(false),
        drift: settings.drift.unwrap_or_default(),
        reapply_every: at.key("reapplyEvery").positive_duration(settings.reapply_every.as_deref()),
        history_limit: (at.key("historyLimit").number(settings.history_limit, limits::HISTORY)).unwrap_or(10),
        stages,
    }
}

/// Absent fields are not serialized, so a field that a later version adds changes no hash.
fn hash(value: &impl Serialize) -> String {
    let digest = Sha256::digest(serde_json::to_vec(value).unwrap_or_default());
    hex::encode(&digest[..6])
}
