//! AppProjects, for their sync windows and service accounts.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::cluster::strings;
use super::settings::GlobalProject;
use crate::api::selector::{Labels, Selector};
use crate::model::{Project, ProjectWindow};

/// A project by itself, before it inherits from the global ones.
#[derive(Clone, Debug, PartialEq)]
pub struct AppProject {
    name: String,
    labels: Labels,
    windows: Vec<ProjectWindow>,
    pub(super) accounts: Vec<ServiceAccount>,
}

/// An entry of `destinationServiceAccounts`. The server and the namespace are patterns.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ServiceAccount {
    pub server: String,
    pub namespace: String,
    pub name: String,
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
    let accounts = project.pointer("/spec/destinationServiceAccounts").and_then(Value::as_array);
    let accounts = accounts.into_iter().flatten().map(|account| {
        let text = |key| account.get(key).and_then(Value::as_str).unwrap_or("").to_owned();
        ServiceAccount { server: text("server"), namespace: text("namespace"), name: text("defaultServiceAccount") }
    });
    AppProject {
        name: project.pointer("/metadata/name").and_then(Value::as_str).unwrap_or("").to_owned(),
        labels: strings(project.pointer("/metadata/labels")),
        windows: windows.collect(),
        accounts: accounts.collect(),
    }
}

/// Each project's name, with the project itself and then the global ones that it inherits from.
pub(super) fn lineages<'a>(
    all: impl Iterator<Item = &'a AppProject> + Clone,
    globals: &[GlobalProject],
) -> impl Iterator<Item = (&'a str, Vec<&'a AppProject>)> {
    let globals = globals.iter().filter_map(|global| {
        let parent = all.clone().find(|project| project.name == global.project_name)?;
        Some((parent, Selector::from(&global.label_selector)))
    });
    let globals: Vec<_> = globals.collect();
    all.map(move |project| {
        let parents = globals
            .iter()
            .filter(|(parent, selector)| parent.name != project.name && selector.matches(&project.labels));
        (project.name.as_str(), [project].into_iter().chain(parents.map(|(parent, _)| *parent)).collect())
    })
}

/// The projects that have sync windows, their own or inherited, in order of name.
pub fn projects<'a>(all: impl Iterator<Item = &'a AppProject> + Clone, globals: &[GlobalProject]) -> Vec<Arc<Project>> {
    let merged = lineages(all, globals).map(|(name, lineage)| Project {
        name: name.to_owned(),
        windows: lineage.iter().flat_map(|project| project.windows.clone()).collect(),
    });
    let mut merged: Vec<_> = merged.filter(|project| !project.windows.is_empty()).map(Arc::new).collect();
    merged.sort_by(|a, b| a.name.cmp(&b.name));
    merged
}
