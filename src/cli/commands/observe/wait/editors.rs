//! What may turn a commit into an edit of the apps: the Applications above them, and their sets' Git generators.

use std::collections::HashSet;

use chrono::TimeDelta;
use serde::Deserialize;
use serde_json::Value;

use crate::argocd;
use crate::model::{App, Time};

/// How often the ApplicationSet controller reads Git, unless the generator says otherwise.
pub const USUAL_INTERVAL: TimeDelta = TimeDelta::minutes(3);

#[derive(Debug, Default)]
pub struct Editors {
    pub parents: Vec<Parent>,
    /// `None` if the sets may not be read.
    pub generators: Option<Vec<Generator>>,
    /// When Argo CD last compared any Application, on its own clock.
    pub compared_at: Option<Time>,
}

/// An Application that manages one of the apps, their set, or another parent.
#[derive(Debug)]
pub struct Parent {
    pub app: App,
    pub compared_at: Option<Time>,
    /// A sync of it would edit one of those, or add an app that the rollout may select.
    pub has_edits: bool,
}

#[derive(Debug, PartialEq)]
pub struct Generator {
    pub set: String,
    pub repository: String,
    pub branch: String,
    pub interval: TimeDelta,
}

/// A kind, a namespace and a name.
type Object = (String, String, String);

/// Takes in Applications one at a time, and keeps those that manage Applications or ApplicationSets.
#[derive(Default)]
pub struct Survey {
    managers: Vec<(App, Application)>,
    existing: HashSet<Object>,
    compared_at: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Application {
    metadata: Resource,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    reconciled_at: Option<Time>,
    resources: Option<Vec<Resource>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    group: String,
    kind: String,
    namespace: String,
    name: String,
    status: String,
    requires_pruning: bool,
}

impl Resource {
    fn object(&self) -> Object {
        (self.kind.clone(), self.namespace.clone(), self.name.clone())
    }
}

impl Application {
    fn object(&self) -> Object {
        ("Application".to_owned(), self.metadata.namespace.clone(), self.metadata.name.clone())
    }

    fn children(&self) -> impl Iterator<Item = &Resource> {
        let resources = self.status.resources.iter().flatten();
        resources.filter(|it| it.group == "argoproj.io" && matches!(&*it.kind, "Application" | "ApplicationSet"))
    }
}

impl Survey {
    pub fn add(&mut self, json: &str) {
        let application: Application = serde_json::from_str(json).unwrap_or_default();
        self.compared_at = self.compared_at.max(application.status.reconciled_at);
        self.existing.insert(application.object());
        if application.children().next().is_some() {
            self.managers.push((argocd::app(json, argocd::SimilarApps::default()), application));
        }
    }

    /// Those above `apps`, which are in `namespace`.
    pub fn editors(mut self, namespace: &str, apps: &[App], generators: Option<Vec<Generator>>) -> Editors {
        let named = |kind: &str, namespace: &str, name: &str| (kind.to_owned(), namespace.to_owned(), name.to_owned());
        let mut family = HashSet::new();
        let adopt = |family: &mut HashSet<Object>, namespace: &str, app: &App| {
            family.insert(named("Application", namespace, &app.name));
            family.extend(app.set.iter().map(|set| named("ApplicationSet", namespace, set)));
        };
        apps.iter().for_each(|app| adopt(&mut family, namespace, app));
        let mut above = Vec::new();
        while let Some(position) =
            self.managers.iter().position(|(_, it)| it.children().any(|child| family.contains(&child.object())))
        {
            let (app, application) = self.managers.swap_remove(position);
            adopt(&mut family, &application.metadata.namespace, &app);
            above.push((app, application));
        }
        // Only a rollout that goes by labels can select an app that a parent adds.
        let has_loose_apps = apps.iter().any(|app| app.set.is_none());
        let is_edit = |child: &Resource| {
            let is_new = || {
                child.kind == "Application" && child.namespace == namespace && !self.existing.contains(&child.object())
            };
            child.status == "OutOfSync"
                && !child.requires_pruning
                && (family.contains(&child.object()) || (has_loose_apps && is_new()))
        };
        let parent = |(app, application): (App, Application)| Parent {
            app,
            compared_at: application.status.reconciled_at,
            has_edits: application.children().any(is_edit),
        };
        let mut parents: Vec<_> = above.into_iter().map(parent).collect();
        parents.sort_by(|a, b| a.app.name.cmp(&b.app.name));
        Editors { parents, generators, compared_at: self.compared_at }
    }
}

/// The Git generators of an ApplicationSet, however deep in a matrix or a merge.
pub fn generators(set: &Value) -> Vec<Generator> {
    let name = set["metadata"]["name"].as_str().unwrap_or_default();
    let (mut lists, mut found) = (vec![&set["spec"]["generators"]], Vec::new());
    while let Some(list) = lists.pop() {
        for generator in list.as_array().into_iter().flatten() {
            lists.extend([&generator["matrix"]["generators"], &generator["merge"]["generators"]]);
            let git = &generator["git"];
            let seconds = git["requeueAfterSeconds"].as_i64().filter(|seconds| (1..=86_400).contains(seconds));
            found.extend(git["repoURL"].as_str().map(|repository| Generator {
                set: name.to_owned(),
                repository: repository.to_owned(),
                branch: git["revision"].as_str().unwrap_or_default().to_owned(),
                interval: seconds.map_or(USUAL_INTERVAL, TimeDelta::seconds),
            }));
        }
    }
    found
}
