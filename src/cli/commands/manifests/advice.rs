//! Warnings about what is legal, but probably not meant.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use serde_json::Value;

use crate::api::selector::Selector;
use crate::api::spec::OnNewRelease;
use crate::api::strategy::{Stage, Strategy};
use crate::api::value::{Budget, span};
use crate::cli::files::{Document, Finding};

/// A service that is worked on every day often gets another commit within this time.
const LONG_BAKES: TimeDelta = TimeDelta::hours(1);

pub fn on_stages(document: &Document, stages: &[Stage]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut warn = |index: usize, field: &str, message: String| {
        findings.push(document.warning(&format!("spec.stages[{index}]{field}"), message));
    };
    if let Some(index) = remainder(stages) {
        let cure = "add a stage that selects them too, and has no limit on its clusters";
        warn(
            index,
            "",
            format!("no stage takes the remainder: clusters beyond this stage's quota get no release; {cure}"),
        );
    }
    let drains = stages.iter().any(|stage| stage.requeue.is_some());
    for (index, stage) in stages.iter().enumerate() {
        if drains && stage.requeue.is_none() {
            let cure = "move requeue to the top of the spec, where it covers every stage";
            warn(index, "", format!("has no requeue, as others do, so it would sync a drained cluster; {cure}"));
        }
        if stage.min_healthy >= stage.progress_deadline {
            let (healthy, deadline) = (span(stage.min_healthy), span(stage.progress_deadline));
            let cure = "raise the deadline, or wait with bake";
            warn(
                index,
                ".minHealthy",
                format!("{healthy} cannot pass within a progressDeadline of {deadline}; {cure}"),
            );
        }
    }
    findings
}

/// Suggests `Pipeline` where a run takes so long that the next commit is likely to land before it ends.
pub fn on_new_release(document: &Document, strategy: &Strategy) -> Option<Finding> {
    let bakes: TimeDelta = strategy.stages.iter().map(|stage| stage.bake).sum();
    let [first, .., last] = strategy.stages.as_slice() else { return None };
    // A restart costs the last stage nothing once the release has reached it.
    let (bakes, harm) = match strategy.on_new_release {
        OnNewRelease::Restart => (
            bakes - last.bake,
            format!("under Restart, a commit in that time starts over, so a busy branch starves stage {}", last.name),
        ),
        OnNewRelease::Finish => {
            (bakes - first.bake, format!("under Finish, stage {} gets no commit in that time", first.name))
        }
        OnNewRelease::Pipeline => return None,
    };
    let which = if strategy.on_new_release == OnNewRelease::Restart { "before the last" } else { "after the first" };
    let cure = "Pipeline keeps every stage moving, and `echelon simulate --commit-every 20m` compares the three";
    let message = format!("the stages {which} bake for {}: {harm}; {cure}", span(bakes));
    (bakes >= LONG_BAKES).then(|| document.note("spec.onNewRelease", message))
}

/// The last stage whose quota leaves clusters that no other stage is sure to take. That a cluster matches no
/// selector cannot be told from the files: `echelon plan` and the status list those.
fn remainder(stages: &[Stage]) -> Option<usize> {
    let takes_all_it_selects = |stage: &&Stage| {
        let whole = Budget::Percent(100);
        stage.max_clusters == whole && stage.max_clusters_per_domain.is_none_or(|it| it == whole)
    };
    let includes =
        |wide: &Selector, narrow: &Selector| wide.requirements().iter().all(|it| narrow.requirements().contains(it));
    let covered = |clusters: &Selector, apps: &Selector| {
        let mut whole = stages.iter().filter(takes_all_it_selects);
        whole.any(|it| includes(&it.clusters, clusters) && includes(&it.applications, apps))
    };
    stages.iter().rposition(|it| !covered(&it.clusters, &it.applications))
}

/// A set whose generators can be narrowed by a selector or a path, and whose apps take their workloads with them.
pub fn on_removal(set: &Document) -> Option<Finding> {
    let spec = &set.value["spec"];
    let mut finalizers = spec["template"]["metadata"]["finalizers"].as_array().into_iter().flatten();
    let cascades = spec["syncPolicy"]["preserveResourcesOnDeletion"] != true
        || finalizers
            .any(|it| it.as_str().is_some_and(|name| name.starts_with("resources-finalizer.argocd.argoproj.io")));
    let deletes = !matches!(spec["syncPolicy"]["applicationsSync"].as_str(), Some("create-only" | "create-update"));
    let mut texts = Vec::new();
    gather_texts(&spec["generators"], "spec.generators".to_owned(), &mut texts);
    let narrowing = texts.iter().filter(|(path, _)| !path.contains(".template.")).find_map(|(path, _)| {
        let mut keys = [".selector.match", ".git.directories", ".git.files"].into_iter();
        keys.find_map(|key| path.get(..path.find(key)? + key.trim_end_matches(".match").len()))
    })?;
    let message = "removal is not staged: narrowing this deletes the apps and their workloads from all those clusters at \
        once; to keep the workloads, set syncPolicy.preserveResourcesOnDeletion, with no resources finalizer in the template";
    (cascades && deletes).then(|| set.warning(narrowing, message))
}

pub fn on_set(set: &Document) -> Vec<Finding> {
    let mut findings = bypasses(set);
    let spec = &set.value["spec"];
    let mut texts = Vec::new();
    gather_texts(spec, "spec".to_owned(), &mut texts);
    for (path, text) in &texts {
        if text.contains("ARGOCD_APP_REVISION") {
            let message =
                "uses ARGOCD_APP_REVISION, so every commit to the repository changes every app and is a release";
            findings.push(set.warning(path, message));
        }
        if path.starts_with("spec.template.") && path.ends_with(".targetRevision") && varies(path, text, &texts) {
            let message =
                "may differ between apps: an earlier stage on one branch does not vouch for a later stage on another";
            findings.push(set.warning(path, message));
        }
    }
    findings
}

/// The lines of an ApplicationSet that would sync its apps past the stages.
fn bypasses(set: &Document) -> Vec<Finding> {
    let mut texts = Vec::new();
    let spec = &set.value["spec"];
    if is_automated(set) {
        texts.push(("spec.template.spec.syncPolicy.automated", "automated sync"));
    }
    if spec["templatePatch"].as_str().is_some_and(|patch| patch.contains("automated")) {
        texts.push(("spec.templatePatch", "the automated sync in this patch"));
    }
    if spec["strategy"]["type"] == "RollingSync" {
        texts.push(("spec.strategy", "RollingSync"));
    }
    let warning = |(path, what)| {
        set.warning(path, format!("remove {what}: it bypasses the stages, so the rollout is Stalled until it is gone"))
    };
    texts.into_iter().map(warning).collect()
}

pub fn is_automated(set: &Document) -> bool {
    let automated = &set.value["spec"]["template"]["spec"]["syncPolicy"]["automated"];
    automated.is_object() && automated["enabled"] != false
}

/// Whether a template's `targetRevision` is overridden by a generator, or is a parameter that the
/// file does not show to have just one value.
fn varies(path: &str, revision: &str, texts: &[(String, &str)]) -> bool {
    let of_generators = |suffix: &str| -> BTreeSet<&str> {
        let found = texts.iter().filter(|(path, _)| path.starts_with("spec.generators") && path.ends_with(suffix));
        found.map(|(_, text)| *text).collect()
    };
    match revision.split_once("{{").and_then(|(_, rest)| rest.split_once("}}")) {
        Some((parameter, _)) => {
            let values = of_generators(&format!(".{}", parameter.trim().trim_start_matches('.')));
            values.len() != 1 || values.iter().any(|value| value.contains("{{"))
        }
        None => of_generators(path.trim_start_matches("spec")).iter().any(|it| *it != revision),
    }
}

/// Every string in a value, with its path.
fn gather_texts<'a>(value: &'a Value, path: String, texts: &mut Vec<(String, &'a str)>) {
    match value {
        Value::String(text) => texts.push((path, text)),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                gather_texts(item, format!("{path}[{index}]"), texts);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                gather_texts(field, format!("{path}.{key}"), texts);
            }
        }
        _ => {}
    }
}
