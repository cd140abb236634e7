//! The clusters and Applications that a world begins with.

use std::sync::Arc;

use serde_json::json;

use super::Blueprint;
use crate::api::selector::Labels;
use crate::model::{App, AtAStep, Cluster, Comparison, Destination, Health, ObjectRef, PinKey, Project, Seen, Sources};

const GIT: &str = "https://git.example.com/fleet.git";
const CHARTS: &str = "https://charts.example.com";

/// Whatever the apps' status says, each begins Synced and Healthy on the first version.
#[derive(Clone, Debug, Default)]
pub struct Fleet {
    pub clusters: Vec<Cluster>,
    pub apps: Vec<App>,
    pub projects: Vec<Project>,
    /// What each app's manifests hold. Empty if each has one workload, of the kind that it lists first.
    pub blueprints: Vec<Blueprint>,
    /// Every version has a PostSync hook, so a sync waits for health.
    pub has_hook: bool,
}

/// Where an app's manifests come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    Branch(String),
    /// A chart from a Helm repository, with values from the main branch.
    Chart,
}

impl Layout {
    pub fn of(sources: &Sources) -> Self {
        match sources.keys() {
            [key] => Self::Branch(key.target_revision.clone()),
            _ => Self::Chart,
        }
    }

    /// `image` is what an edit of the template changes.
    pub fn sources(&self, image: &str) -> Arc<Sources> {
        let key = |repository: &str, chart: &str, target_revision: &str| PinKey {
            repository: repository.to_owned(),
            chart: chart.to_owned(),
            target_revision: target_revision.to_owned(),
            ..PinKey::default()
        };
        let keys = match self {
            Self::Branch(branch) => vec![key(GIT, "", branch)],
            Self::Chart => vec![key(CHARTS, "web", "*"), key(GIT, "", "main")],
        };
        let written: Vec<_> = keys
            .iter()
            .map(|key| json!({"image": image, "repoURL": key.repository, "targetRevision": key.target_revision}))
            .collect();
        let multiple = keys.len() > 1;
        let json = json!(written).to_string();
        Arc::new(Sources::new(json, multiple, multiple, keys))
    }
}

impl Fleet {
    pub fn cluster(name: &str, labels: Labels) -> Cluster {
        Cluster {
            name: name.to_owned(),
            secret: name.to_owned(),
            server: format!("https://{name}.example.com"),
            labels,
            ..Cluster::default()
        }
    }

    /// The app `CLUSTER-COMPONENT` of the set, with the label `app: COMPONENT` and one Deployment.
    pub fn app(set: &str, cluster: &Cluster, component: &str, sources: &Arc<Sources>) -> App {
        App {
            name: format!("{}-{component}", cluster.name),
            uid: String::new(),
            version: 0,
            labels: Arc::new(Labels::from([("app".to_owned(), component.to_owned())])),
            set: Some(set.into()),
            project: "default".into(),
            destination: Destination {
                server: cluster.server.clone(),
                name: String::new(),
                namespace: component.to_owned(),
            },
            sources: sources.clone(),
            hydration: None,
            sync_policy: None,
            namespace_metadata: 0,
            automated: false,
            deleting: false,
            problem: None,
            comparison: Comparison::default(),
            health: Health::Unknown,
            health_changed: None,
            error: None,
            degraded: None,
            refresh_pending: false,
            operation: None,
            dry_run: None,
            last_sync: None,
            workloads: Blueprint::default().references(component, component).collect(),
            before_a_wave: Arc::default(),
            has_requeue_marks: false,
            seen: Seen::default(),
        }
    }

    /// Lists these workloads in an Application. The first gets this name.
    pub fn equip(app: &mut App, blueprints: &[Blueprint], name: &str) {
        let namespace = app.workloads.first().map_or(name, |first| &first.namespace).to_owned();
        let listed = |blueprint: &Blueprint| blueprint.references(&namespace, name);
        let has_waves = blueprints.iter().any(|blueprint| blueprint.is_in_later_wave);
        let early = blueprints.iter().filter(|blueprint| has_waves && !blueprint.is_in_later_wave).flat_map(listed);
        app.before_a_wave =
            early.filter(|object: &ObjectRef| object.kind.reads_at_a_step == AtAStep::Healthy).collect();
        app.workloads = blueprints.iter().flat_map(listed).collect();
    }
}
