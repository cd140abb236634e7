//! Argo CD's objects at one moment, for a command that does not watch them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::hub::{Hub, HubError, Identity, Kind};
use crate::model::{App, AppSet, Clusters, Project};

pub struct Fleet {
    /// In order of name.
    pub apps: Vec<Arc<App>>,
    pub clusters: Clusters,
    pub sets: BTreeMap<String, AppSet>,
    pub projects: Vec<Arc<Project>>,
    /// Those of the apps' namespace, which may claim some of them.
    pub rollouts: Vec<serde_json::Value>,
}

impl Fleet {
    /// The apps and sets of one namespace, with the clusters and projects of Argo CD's.
    pub async fn read(hub: &Hub, namespace: &str, argocd_namespace: &str) -> Result<Self, HubError> {
        let now = chrono::Utc::now();
        let (mut apps, mut clusters, mut projects, mut globals) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut sets = BTreeMap::new();
        tokio::try_join!(
            hub.list(Kind::APPLICATION, namespace, |json| {
                let mut app = super::app(json, super::SimilarApps::default());
                app.witness(None, false, now);
                apps.push(Arc::new(app));
            }),
            hub.list(Kind::APPLICATION_SET, namespace, |json| {
                sets.insert(Identity::of(json).name, super::app_set(json));
            }),
            hub.list(Kind::CLUSTER_SECRET, argocd_namespace, |json| {
                clusters.push(Arc::new(super::cluster(json)));
            }),
            hub.list(Kind::PROJECT, argocd_namespace, |json| {
                projects.push(super::project(json));
            }),
        )?;
        let settings = hub.list(Kind::SETTINGS, argocd_namespace, |json| {
            globals = super::settings(json).global_projects;
        });
        if let Err(error) = settings.await
            && !error.is_forbidden()
        {
            return Err(error);
        }
        // Before echelon is installed, the server does not know the kind.
        let mut rollouts = Vec::new();
        let listed = hub.list(Kind::ROLLOUT, namespace, |json| rollouts.extend(serde_json::from_str(json).ok()));
        if let Err(error) = listed.await
            && !error.is_forbidden()
            && !error.is_not_found()
        {
            return Err(error);
        }
        apps.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self {
            apps,
            clusters: Clusters::new(clusters),
            sets,
            rollouts,
            projects: super::projects(projects.iter(), &globals),
        })
    }
}
