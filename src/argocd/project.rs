//! AppProjects, for their sync windows.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::cluster::strings;
use crate::api::selector::{Labels, Selector};
use crate::api::spec::LabelSelector;
use crate::model::{Project, ProjectWindow};

/// A project by itself, before it inherits from the global ones.
#[derive(Clone, Debug, PartialEq)]
pub struct AppProject {
    name: String,
    labels: Labels,
    windows: Vec<ProjectWindow>,
}

/// An entry of `globalProjects` in argocd-cm: the projects that it selects inherit from the one it names.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GlobalProject {
    project_name: String,
    #[serde(default)]
    label_selector: LabelSelector,
}

pub fn project(json: &str) -> AppProject {
    let project: Value = serde_json::from_str(json).unwrap_or_default();
    let windows = project.pointer("/spec/syncWindows").and_then(Value::as_array);
    // One that does not decode must not vanish. It stays as a window whose schedule cannot be read.
    let unreadable =
        || ProjectWindow { kind: "deny".into(), applications: vec!["*".into()], ..ProjectWindow::default() };
    let windows = windows.into_iter().flatten().map(|window| {
        let mut window = window.clone();
        if let Value::Object(fields) = &mut window {
            fields.retain(|_, field| !field.is_null());
        }
        ProjectWindow::deserialize(window).unwrap_or_else(|_| unreadable())
    });
    AppProject {
        name: project.pointer("/metadata/name").and_then(Value::as_str).unwrap_or("").to_owned(),
        labels: strings(project.pointer("/metadata/labels")),
        windows: windows.collect(),
    }
}

/// Reads argocd-cm. As for Argo CD, a setting that does not parse means no global project.
pub fn global_projects(json: &str) -> Vec<GlobalProject> {
    let settings: Value = serde_json::from_str(json).unwrap_or_default();
    let yaml = settings.pointer("/data/globalProjects").and_then(Value::as_str);
    yaml.and_then(|yaml| serde_saphyr::from_str(yaml).ok()).unwrap_or_default()
}

/// The projects that have sync windows, their own or inherited, in order of name.
pub fn projects<'a>(all: impl Iterator<Item = &'a AppProject> + Clone, globals: &[GlobalProject]) -> Vec<Arc<Project>> {
    let globals = globals.iter().filter_map(|global| {
        let parent = all.clone().find(|project| project.name == global.project_name)?;
        Some((parent, Selector::from(&global.label_selector)))
    });
    let globals: Vec<_> = globals.collect();
    let merged = all.map(|project| {
        let parents = globals
            .iter()
            .filter(|(parent, selector)| parent.name != project.name && selector.matches(&project.labels));
        let inherited = parents.flat_map(|(parent, _)| &parent.windows);
        Project { name: project.name.clone(), windows: project.windows.iter().chain(inherited).cloned().collect() }
    });
    let mut merged: Vec<_> = merged.filter(|project| !project.windows.is_empty()).map(Arc::new).collect();
    merged.sort_by(|a, b| a.name.cmp(&b.name));
    merged
}
