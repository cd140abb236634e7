//! Rollouts and policies go through `echelon validate`, and the chart's values through Helm.

use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};

use super::page::{Mistake, Page, root};
use crate::cli::commands::examine;
use crate::cli::files::Catalog;

pub fn check(page: &Page) -> Vec<Mistake> {
    let mistakes = page.blocks.iter().filter_map(|(language, block)| {
        let outcome = match language.as_str() {
            "yaml" if block.text.starts_with("# values.yaml") => check_values(&block.text),
            "yaml" => check_objects(&block.text),
            "json" => serde_json::from_str::<Value>(&block.text).map(drop).map_err(|it| format!("not JSON: {it}")),
            "sh" | "console" | "text" | "mermaid" | "rust" | "csv" => Ok(()),
            other => Err(format!("the block's language is {other:?}, which no test knows")),
        };
        outcome.err().map(|what| block.mistake(what))
    });
    mistakes.collect()
}

/// Objects of other programs only have to be YAML.
fn check_objects(text: &str) -> Result<(), String> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(text).map_err(|error| format!("not YAML: {error}"))?;
    let mut file = String::new();
    for object in objects {
        file += &format!("---\n{}\n", if object["kind"].is_string() { object } else { complete(&object)? });
    }
    let report = json!(examine(&Catalog::from_text(&file), Vec::new()));
    let error = report["findings"].as_array().into_iter().flatten().find(|finding| finding["severity"] == "error");
    error.map_or(Ok(()), |error| Err(format!("{}: {}", error["field"], error["message"])))
}

/// A rollout around some fields of a `spec`.
fn complete(fragment: &Value) -> Result<Value, String> {
    let is_alone = fragment.as_object().is_some_and(|keys| keys.len() == 1);
    let fields = fragment["spec"].as_object().filter(|_| is_alone);
    let fields = fields.ok_or("this cannot be checked: give it a kind, or begin with `spec:` or `# values.yaml`")?;
    let mut spec = json!({"sourceRef": {"name": "web"}, "stages": [{"name": "all"}]});
    for (key, value) in fields {
        spec[key] = value.clone();
    }
    let metadata = json!({"name": "web"});
    Ok(json!({"apiVersion": "echelon.dev/v1alpha1", "kind": "ProgressiveRollout", "metadata": metadata, "spec": spec}))
}

fn check_values(text: &str) -> Result<(), String> {
    if !has_helm() {
        return Ok(());
    }
    let mut values = tempfile::NamedTempFile::new().unwrap();
    values.write_all(text.as_bytes()).unwrap();
    let mut helm = Command::new("helm");
    helm.arg("template").arg(root().join("charts/echelon")).arg("--values").arg(values.path());
    let output = helm.output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}

pub fn has_helm() -> bool {
    let present = testbed::folder_of("helm").is_some();
    if !present {
        assert!(!std::env::var("CI").is_ok_and(|ci| ci == "true"), "CI needs helm on PATH");
        eprintln!("SKIPPED: the chart's values in the manual, since helm is not on PATH");
    }
    present
}
