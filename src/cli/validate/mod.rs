//! `echelon validate`: everything that is wrong with manifests, without a cluster.

pub(super) mod advice;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use kube::Resource;
use serde::Serialize;

use super::files::{self, Document, Finding, Index};
use super::output::{self, Line, Page, Tone, count};
use crate::api::decode;
use crate::api::selector::is_object_name;
use crate::api::spec::ProgressiveRollout;
use crate::api::validate::{self, FieldError, Policies};

const ROLLOUT: &str = "ProgressiveRollout";
const POLICY: &str = "RolloutPolicy";

/// Check manifests, without a cluster
///
/// Applies the rules of the API server and the controller, and warns about what is legal but
/// probably a mistake. Give it the ApplicationSet and the RolloutPolicy too, and it checks how they
/// fit together. Other kinds are skipped. Exits with 1 if there is an error; warnings do not count.
#[derive(clap::Args)]
#[command(after_help = super::examples(&[
    ("Check a folder of manifests", "validate deploy/*.yaml"),
    ("Check what is on standard input", "validate -"),
]))]
pub struct Args {
    /// YAML or JSON files; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    format: output::FormatFlag,
}

#[derive(Serialize)]
pub(super) struct Report {
    valid: bool,
    /// How many rollouts and policies were found.
    checked: usize,
    findings: Vec<Finding>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (documents, unreadable) = files::read_all(&args.files);
    let report = examine(&documents, unreadable);
    args.format.show(&report, draw)?;
    Ok(if report.valid { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub(super) fn examine(documents: &[Document], mut findings: Vec<Finding>) -> Report {
    let index = Index::new(documents);
    let ours: Vec<_> = documents.iter().filter(|it| is_meant_for_echelon(it)).collect();
    for document in &ours {
        let mut found = check(document, &index);
        found.sort_by_key(|finding| (finding.file != *document.file, finding.line));
        findings.append(&mut found);
    }
    // Rollouts that share a set or a policy find the same things in it.
    let mut seen = HashSet::new();
    findings.retain(|it| seen.insert((it.file.clone(), it.line, it.field.clone(), it.message.clone())));
    let valid = !ours.is_empty() && !findings.iter().any(Finding::is_error);
    Report { valid, checked: ours.len(), findings }
}

/// Also when its group or its kind is misspelt, or it is a predecessor's.
fn is_meant_for_echelon(document: &Document) -> bool {
    decode::nearest(document.group(), &["echelon.dev"]).is_some()
        || decode::nearest(document.kind(), &[ROLLOUT, "ProgressiveSync"]).is_some()
}

fn check(document: &Document, index: &Index<'_>) -> Vec<Finding> {
    if document.group().ends_with("skyscanner.net") {
        return vec![document.error("apiVersion", "belongs to another tool; convert it with echelon import")];
    }
    let mut findings = envelope(document);
    let spec = &document.value["spec"];
    let errors = match document.kind() {
        ROLLOUT => decode::all_rollout_errors(spec),
        POLICY => decode::all_policy_errors(spec),
        _ => return vec![document.error("kind", format!("must be {ROLLOUT} or {POLICY}"))],
    };
    if errors.is_empty() && document.kind() == ROLLOUT {
        findings.extend(in_context(document, index));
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
fn in_context(rollout: &Document, index: &Index<'_>) -> Vec<Finding> {
    let Ok(spec) = decode::rollout(&rollout.value["spec"]) else {
        return Vec::new();
    };
    let mut findings: Vec<_> = cycle(rollout, index).into_iter().collect();
    let source = spec.source_ref.as_ref();
    let set = source.and_then(|source| index.find(rollout, "ApplicationSet", &source.name));
    findings.extend(set.into_iter().flat_map(advice::on_set));

    let policy = spec.policy_ref.as_ref().map(|it| index.find(rollout, POLICY, &it.name));
    let settings = match policy {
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
    let stages_in = policy.flatten().filter(|_| spec.settings.stages.is_none()).unwrap_or(rollout);
    match validate::resolve(&spec, policies) {
        Ok(strategy) => findings.extend(advice::on_stages(stages_in, &strategy.stages)),
        Err(errors) => {
            let located = |FieldError { path, message }| rollout.error(&path, message);
            findings.extend(errors.into_iter().map(located));
        }
    }
    findings
}

fn cycle(rollout: &Document, index: &Index<'_>) -> Option<Finding> {
    const LONGEST: usize = 100;
    let upstream = |it: &&Document| index.find(it, ROLLOUT, it.value["spec"]["after"]["rollout"].as_str()?);
    let chain: Vec<_> = std::iter::successors(Some(rollout), upstream).take(LONGEST).collect();
    let length = chain.iter().skip(1).position(|it| std::ptr::eq(*it, rollout))?;
    let names: Vec<_> = chain.iter().take(length + 2).map(|it| it.name()).collect();
    let message = format!("is a cycle ({}), so none would start; remove one after", names.join(" after "));
    Some(rollout.error("spec.after.rollout", message))
}

fn draw(report: &Report, page: &mut Page) {
    for finding in &report.findings {
        page.line(finding.draw());
    }
    let errors = report.findings.iter().filter(|it| it.is_error()).count();
    let warnings = count(report.findings.len() - errors, "warning");
    let tone = if report.valid { Tone::Good } else { Tone::Bad };
    let summary = match (report.checked, errors) {
        (0, 0) => format!("no {ROLLOUT} or {POLICY} in these files"),
        (checked, _) => format!("{} checked: {}, {warnings}", count(checked, "resource"), count(errors, "error")),
    };
    page.line(Line::toned(tone, summary));
}
