//! What the API server and the controller would say of one rollout, policy or budget.

use kube::Resource;

use super::together::{Neighbours, missing_dependencies};
use crate::api::decode;
use crate::api::selector::is_object_name;
use crate::api::spec::ProgressiveRollout;
use crate::api::validate::{self, FieldError, Policies};
use crate::cli::commands::manifests::advice;
use crate::cli::files::{Catalog, Document, Finding};

pub const ROLLOUT: &str = "ProgressiveRollout";
const POLICY: &str = "RolloutPolicy";
pub const BUDGET: &str = "RolloutBudget";
pub const NOTIFIER: &str = "RolloutNotifier";

pub fn check(document: &Document, catalog: &Catalog, neighbours: &Neighbours) -> Vec<Finding> {
    if document.group().ends_with("skyscanner.net") {
        return vec![document.error("apiVersion", "belongs to another tool; convert it with echelon import")];
    }
    let mut findings = envelope(document);
    let spec = &document.value["spec"];
    let errors = match document.kind() {
        ROLLOUT => decode::all_rollout_errors(spec),
        POLICY => decode::all_policy_errors(spec),
        BUDGET => decode::budget_spec(spec).1,
        NOTIFIER => decode::all_notifier_errors(spec),
        _ => return vec![document.error("kind", format!("must be {ROLLOUT}, {POLICY}, {BUDGET} or {NOTIFIER}"))],
    };
    if errors.is_empty() && document.kind() == ROLLOUT {
        findings.extend(in_context(document, catalog, neighbours));
    }
    if errors.is_empty() && document.kind() == BUDGET {
        findings.extend(neighbours.check_budget(document));
    }
    if errors.is_empty() && document.kind() == POLICY {
        findings.extend(first_stage(document, catalog));
    }
    findings.extend(errors.into_iter().map(|error| document.error(&error.path, error.message)));
    findings
}

/// All that is outside `spec`.
fn envelope(document: &Document) -> Vec<Finding> {
    let mut findings = Vec::new();
    let api_version = ProgressiveRollout::api_version(&());
    if document.value["apiVersion"] != *api_version {
        findings.push(document.error("apiVersion", format!("must be {api_version}")));
    }
    let metadata = &document.value["metadata"];
    if !is_object_name(document.name()) && !metadata["generateName"].is_string() {
        let rule = "must be an object's name: lower-case letters, digits, '-' and '.'";
        findings.push(document.error("metadata.name", format!("{} {rule}", metadata["name"])));
    }
    for map in ["labels", "annotations"] {
        for (key, value) in metadata[map].as_object().into_iter().flatten() {
            if !value.is_string() && !value.is_null() {
                let field = format!("metadata.{map}.{key}");
                findings.push(document.error(&field, "must be text: put it in quotes"));
            }
        }
    }
    for key in document.value.as_object().into_iter().flat_map(|fields| fields.keys()) {
        if !["apiVersion", "kind", "metadata", "spec", "status"].contains(&key.as_str()) {
            findings.push(document.error(key, "is not a known key here; does it belong under spec?"));
        }
    }
    findings
}

/// What the controller would say of a rollout that is valid by itself.
fn in_context(rollout: &Document, catalog: &Catalog, neighbours: &Neighbours) -> Vec<Finding> {
    let Ok(spec) = decode::rollout(&rollout.value["spec"]) else {
        return Vec::new();
    };
    let mut findings = missing_dependencies(rollout, &spec, catalog);
    findings.extend(neighbours.cycle(rollout, &spec));
    let source = spec.source_ref.as_ref();
    let set = source.and_then(|source| catalog.find(rollout, "ApplicationSet", &source.name));
    findings.extend(set.iter().flat_map(advice::on_set));
    findings.extend(set.iter().filter_map(advice::on_removal));

    let policy = spec.policy_ref.as_ref().map(|it| catalog.find(rollout, POLICY, &it.name));
    let settings = match &policy {
        None => None,
        Some(Some(policy)) if decode::all_policy_errors(&policy.value["spec"]).is_empty() => {
            decode::policy(&policy.value["spec"]).ok()
        }
        // Its errors are reported where it stands.
        Some(Some(_)) => return findings,
        Some(None) => {
            let message = "this policy is not among the files, so what it supplies was not checked";
            findings.push(rollout.warning("spec.policyRef.name", message));
            return findings;
        }
    };
    let policies = settings.as_ref().map(|it| Policies { of_run: it, current: it });
    let policy = policy.flatten();
    let stages_in = policy.as_ref().filter(|_| spec.settings.stages.is_none());
    match validate::resolve(&spec, policies) {
        Ok(strategy) => {
            findings.extend(advice::on_stages(stages_in.unwrap_or(rollout), &strategy.stages));
            let is_policys = settings.as_ref().is_some_and(|it| it.on_new_release.is_some() || stages_in.is_some());
            let mode_in = policy.as_ref().filter(|_| is_policys && spec.settings.on_new_release.is_none());
            findings.extend(advice::on_new_release(mode_in.unwrap_or(rollout), &strategy));
        }
        Err(errors) => {
            let located = |error| {
                let (document, FieldError { path, message }) = rollout.blame(policy.as_ref(), error);
                document.error(&path, message)
            };
            findings.extend(errors.into_iter().map(located));
        }
    }
    findings
}

/// A policy's `expedite.firstStage` that is none of its own stages. Where a rollout among the files uses the policy,
/// that rollout is checked instead, since it may bring its own stages.
fn first_stage(policy: &Document, catalog: &Catalog) -> Option<Finding> {
    let spec = &policy.value["spec"];
    let (name, stages) = (spec["expedite"]["firstStage"].as_str()?, spec["stages"].as_array()?);
    let names: Vec<_> = stages.iter().filter_map(|stage| stage["name"].as_str()).collect();
    let is_used = || catalog.documents().any(|it| it.value["spec"]["policyRef"]["name"] == policy.name());
    let message = format!("{name:?} is not one of this policy's stages, which are: {}", names.join(", "));
    (!names.contains(&name) && !is_used()).then(|| policy.warning("spec.expedite.firstStage", message))
}
