//! One test's clusters, repository, ApplicationSet and rollout.

mod actions;
mod spec;
mod waits;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};

pub(crate) use self::actions::REFRESH;
use self::spec::CLUSTER_LABEL;
pub(crate) use self::spec::FLEET_LABEL;
pub use self::spec::FleetSpec;
use crate::doubles::{ARGO_ROLLOUT, CLONE_SET, KRUISE_ROLLOUT};
use crate::json_api::{APPLICATION, APPLICATION_SET, DEPLOYMENT, POD, ROLLOUT, SECRET, SERVICE, STATEFUL_SET, text};
use crate::manifests::{self, merged};
use crate::wait::eventually;
use crate::{Bed, GitRepo, JsonApi, NAMESPACE, Port, Record, User};

/// A cluster is a forwarded port to the bed's member API server, and a namespace there.
///
/// Methods take a cluster's short name, such as `canary`. In the fleet `f7`, that cluster, its
/// secret and its namespace are called `f7-canary`, and its Application `f7-canary-web`. The
/// ApplicationSet and the rollout are called `f7`.
pub struct Fleet {
    pub name: String,
    pub git: GitRepo,
    pub bed: Arc<Bed>,
    spec: FleetSpec,
    /// The fleet that the clusters belong to. Only a guest's is another.
    host: String,
    ports: Arc<Mutex<BTreeMap<String, Arc<Port>>>>,
    record: Arc<Mutex<Record>>,
}

impl Fleet {
    /// Commits version `v1`, and stores nothing on the bed yet.
    pub async fn new(bed: &Arc<Bed>, name: &str, spec: FleetSpec) -> Result<Self> {
        ensure!(!name.contains('-'), "a fleet's name ends at the first dash");
        let fleet = Self {
            name: name.to_owned(),
            git: GitRepo::create(&bed.hub.sandbox, name).await?,
            bed: bed.clone(),
            spec,
            host: name.to_owned(),
            ports: Arc::default(),
            record: bed.recorder.follow(name),
        };
        fleet.write_version("v1")?;
        for (path, contents) in &fleet.spec.files {
            fleet.git.write(path, contents)?;
        }
        fleet.git.commit("Release v1").await?;
        Ok(fleet)
    }

    /// A fleet on this one's clusters, with a repository, namespaces and a record of its own. This one's spec
    /// must name it as a guest, and this one alone adds, labels and removes clusters.
    pub(crate) async fn guest(&self, name: &str, spec: FleetSpec) -> Result<Self> {
        let fleet = Self::new(&self.bed, name, spec.clusters(&[])).await?;
        Ok(Self { host: self.name.clone(), ports: self.ports.clone(), ..fleet })
    }

    /// Stores the clusters and the ApplicationSet, and waits until Argo CD has compared each app.
    pub async fn create_apps(&self) -> Result<()> {
        let clusters = self.spec.clusters.iter();
        try_join_all(clusters.map(|(name, labels)| self.add_cluster(name, labels.clone()))).await?;
        self.create_set().await?;
        let expected = self.clusters().len() * self.spec.apps.len();
        self.until("the set has made its apps", |seen| seen.apps().len() == expected).await?;
        eventually("Argo CD has compared every app", || async {
            let seen = self.seen().clone();
            let mut compared = true;
            for app in seen.apps() {
                let status = text(app, "/status/sync/status");
                // Argo CD may meet an app before its cluster's secret, and would not look again.
                if status == "Unknown" {
                    self.request_refresh(text(app, "/metadata/name"), "normal").await?;
                }
                compared &= matches!(status, "Synced" | "OutOfSync");
            }
            ensure!(compared, "some are Unknown");
            Ok(())
        })
        .await
    }

    pub async fn create_set(&self) -> Result<()> {
        self.hub().apply(&self.spec.application_set(&self.name, &self.host, &self.git.url())?).await.map(drop)
    }

    /// Syncs every app by hand, all at once, and waits until they are Synced and Healthy.
    pub async fn deploy(&self) -> Result<()> {
        let apps = self.app_names(&self.clusters());
        try_join_all(apps.iter().map(|app| self.request_sync(app, json!({})))).await?;
        self.record().await?;
        let settled = |app: &&Value| {
            app["operation"].is_null()
                && text(app, "/status/sync/status") == "Synced"
                && text(app, "/status/health/status") == "Healthy"
        };
        self.until("every app is Synced and Healthy", |seen| seen.apps().iter().all(settled)).await?;
        self.forget_history().await
    }

    /// The rollout as the [`FleetSpec`] describes it.
    pub fn rollout_manifest(&self) -> Value {
        manifests::rollout(&self.name, &self.spec.rollout_spec(&self.name))
    }

    pub async fn create_rollout(&self) -> Result<()> {
        self.hub().create(&self.rollout_manifest()).await.map(drop)
    }

    /// Adds a cluster, labelled `env` with its name up to the first dash, and with `labels`.
    pub async fn add_cluster(&self, cluster: &str, labels: Value) -> Result<()> {
        let (name, member) = (self.full_name(cluster), &self.bed.member);
        let port = Port::forward_to(member.port).await?;
        let mut labels = merged(json!({FLEET_LABEL: self.name, "env": cluster.split('-').next()}), &labels);
        if !self.spec.guests.is_empty() {
            labels[CLUSTER_LABEL] = cluster.into();
        }
        let mut secret = manifests::cluster_secret(&name, &port.url(), &member.token(User::ArgoCd), &labels);
        self.ports.lock().unwrap().insert(cluster.to_owned(), Arc::new(port));
        let namespaces = self.namespaces(cluster);
        for name in &namespaces {
            member.api.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await?;
        }
        secret["stringData"]["namespaces"] = namespaces.join(",").into();
        self.hub().create(&secret).await.map(drop)
    }

    /// Deletes a cluster's secret, upon which the set deletes its apps.
    pub async fn remove_cluster(&self, cluster: &str) -> Result<()> {
        self.hub().delete(SECRET, NAMESPACE, &self.full_name(cluster)).await?;
        self.ports.lock().unwrap().remove(cluster);
        Ok(())
    }

    /// The clusters' short names, sorted.
    pub fn clusters(&self) -> Vec<String> {
        self.ports.lock().unwrap().keys().cloned().collect()
    }

    /// A cluster's name as Argo CD and echelon know it, which is also its namespace.
    pub fn full_name(&self, cluster: &str) -> String {
        format!("{}-{cluster}", self.name)
    }

    /// The name of a cluster's (first) Application.
    pub fn app_name(&self, cluster: &str) -> String {
        self.app_names(&[cluster]).into_iter().next().unwrap_or_default()
    }

    /// The way to a cluster, which can be cut.
    #[track_caller]
    pub fn port(&self, cluster: &str) -> Arc<Port> {
        let port = self.ports.lock().unwrap().get(cluster).cloned();
        port.expect("the fleet has a cluster of this name")
    }

    pub fn hub(&self) -> &JsonApi {
        &self.bed.hub.api
    }

    /// Reaches every cluster, even one that is cut off.
    pub fn member(&self) -> &JsonApi {
        &self.bed.member.api
    }

    /// What happened, and the rollouts' status: the first things to read when a test fails.
    pub fn report(&self) -> String {
        let seen = self.seen();
        format!("{seen}status: {:#}\n", seen.rollout()["status"])
    }

    /// Removes what would cost the bed work: rollouts, apps, clusters and workloads.
    pub async fn remove(&self) -> Result<()> {
        let (hub, ours) = (self.hub(), format!("{FLEET_LABEL}={}", self.name));
        for rollout in self.live(ROLLOUT).await? {
            let name = text(&rollout, "/metadata/name");
            hub.delete(ROLLOUT, NAMESPACE, name).await?;
            // Fails if it is gone already.
            let _ = hub.patch(ROLLOUT, NAMESPACE, name, &json!({"metadata": {"finalizers": null}})).await;
        }
        hub.delete(APPLICATION_SET, NAMESPACE, &self.name).await?;
        hub.delete_all(APPLICATION, NAMESPACE, &ours).await?;
        hub.delete_all(SECRET, NAMESPACE, &ours).await?;
        for cluster in self.clusters() {
            self.port(&cluster).close().await;
            for namespace in self.namespaces(&cluster) {
                for kind in [KRUISE_ROLLOUT, ARGO_ROLLOUT, CLONE_SET, STATEFUL_SET, DEPLOYMENT, SERVICE, POD] {
                    match self.member().delete_all(kind, &namespace, "").await {
                        Err(error) if waits::is_unknown_kind(&error) => {}
                        deleted => deleted?,
                    }
                }
            }
        }
        Ok(())
    }

    fn namespaces(&self, cluster: &str) -> Vec<String> {
        let name = self.full_name(cluster);
        let spare = self.spec.spare_namespace.then(|| format!("{name}-spare"));
        let of_guests = self.spec.guests.iter().map(|guest| format!("{guest}-{cluster}"));
        [name].into_iter().chain(spare).chain(of_guests).collect()
    }

    fn app_names(&self, clusters: &[impl AsRef<str>]) -> Vec<String> {
        let clusters = clusters.iter().map(|cluster| self.full_name(cluster.as_ref()));
        clusters.flat_map(|cluster| self.spec.apps.iter().map(move |app| format!("{cluster}-{app}"))).collect()
    }

    /// The record as far as the watches have come.
    pub(crate) fn seen(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
