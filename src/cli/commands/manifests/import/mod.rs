//! `echelon import`: a rollout from another tool's manifest.

mod draft;
mod retries;
mod rolling_sync;
mod skyscanner;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::{Value, json};

use self::draft::Draft;
use super::advice;
use crate::api::spec::ProgressiveRolloutSpec;
use crate::cli::args::examples;
use crate::cli::files::{Catalog, Document, Finding};
use crate::cli::output;

/// Convert another tool's manifests to ProgressiveRollouts
///
/// Reads an ApplicationSet with the RollingSync strategy, a ProgressiveSync, or a ProgressiveRollout
/// of deployment.skyscanner.net. The result goes to standard output. What could not be carried over,
/// and the lines to remove from the ApplicationSet, go to standard error.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Replace a set's RollingSync steps", "import applicationset.yaml > rollout.yaml"),
]))]
pub struct Args {
    /// YAML or JSON files; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    format: output::FormatFlag,
}

/// A rollout, with its fields in the order in which people write them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    api_version: &'static str,
    kind: &'static str,
    metadata: Value,
    spec: ProgressiveRolloutSpec,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (catalog, unreadable) = Catalog::read(&args.files);
    let mut findings = unreadable.into_iter().map(Finding::from).collect();
    let manifests = convert(&catalog, &mut findings);
    let mut page = output::page();
    findings.iter().for_each(|finding| page.line(finding.draw()));
    output::note(&page);
    // Half a result in a redirected file could be taken for the whole.
    if findings.iter().any(Finding::is_error) {
        return Ok(ExitCode::FAILURE);
    }
    if manifests.is_empty() {
        bail!(
            "nothing to import: expected an ApplicationSet with the RollingSync strategy, a \
             ProgressiveSync, or a ProgressiveRollout of deployment.skyscanner.net"
        );
    }
    match args.format.output {
        output::Format::Text => output::verbatim(&to_yaml(&manifests)?)?,
        output::Format::Json => output::json(&json!({"apiVersion": "v1", "kind": "List", "items": manifests}))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Imports a file's bytes. Panics unless what would be printed reads back as the same valid rollouts.
#[cfg(any(test, fuzzing))]
pub fn round_trip(bytes: &[u8]) {
    let catalog = Catalog::from_bytes(bytes).unwrap_or_default();
    super::validate::examine(&catalog, Vec::new());
    let manifests = convert(&catalog, &mut Vec::new());
    let printed = Catalog::from_bytes(to_yaml(&manifests).unwrap().as_bytes()).unwrap_or_default();
    let printed: Vec<_> = printed.documents().collect();
    assert_eq!(
        Vec::from_iter(printed.iter().map(|it| &it.value)),
        Vec::from_iter(json!(manifests).as_array().unwrap())
    );
    for document in printed {
        assert_eq!(crate::api::decode::all_rollout_errors(&document.value["spec"]), []);
    }
}

fn to_yaml(manifests: &[Manifest]) -> Result<String> {
    let documents: Result<Vec<_>, _> = manifests.iter().map(serde_saphyr::to_string).collect();
    Ok(documents?.join("---\n"))
}

fn convert(catalog: &Catalog, findings: &mut Vec<Finding>) -> Vec<Manifest> {
    let mut manifests = Vec::new();
    for document in catalog.documents() {
        let document = &document;
        let mut draft = Draft::new(document);
        let spec = match (document.group(), document.kind()) {
            ("argoproj.io", "ApplicationSet") if rolling_sync::applies(document) => rolling_sync::spec(&mut draft),
            ("deployment.skyscanner.net" | "argoproj.skyscanner.net", "ProgressiveRollout" | "ProgressiveSync") => {
                skyscanner::spec(&mut draft)
            }
            _ => continue,
        };
        let Some(spec) = draft.finish(&spec, findings) else {
            continue;
        };
        let name = spec.source_ref.as_ref().map_or("", |source| &source.name);
        let set = match document.kind() {
            "ApplicationSet" => Some(document.clone()),
            _ => catalog.find(document, "ApplicationSet", name),
        };
        match set {
            Some(set) => findings.extend(advice::on_set(&set).into_iter().chain(retries::cut_short(&set, &spec))),
            None => findings.push(document.warning(
                "spec",
                format!("ApplicationSet {name} is not among the files; if it has automated sync, remove that"),
            )),
        }
        let (api_version, kind) = ("echelon.dev/v1alpha1", "ProgressiveRollout");
        manifests.push(Manifest { api_version, kind, metadata: metadata(document), spec });
    }
    manifests
}

/// Labels and annotations stay behind: they hold the tracking marks of the old object.
fn metadata(document: &Document) -> Value {
    let fields = [("name", Some(document.name())), ("namespace", document.namespace())];
    fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}
