//! A fleet whose clusters each run their own kind of in-cluster rollout.

mod actions;
mod apps;
mod evidence;
mod waits;

use std::ops::Deref;
use std::sync::Arc;

use anyhow::ensure;
use futures::future::try_join_all;
use serde_json::Value;
use testbed::doubles::{KRUISE_ROLLOUT, manifests};
use testbed::in_cluster::Witness;
use testbed::manifests::{merged, stage};
use testbed::wait::eventually;
use testbed::{Echelon, Fleet, User, Webhook};

pub use self::apps::{App, Runs, analysis, annotated, canary, named};
use crate::prelude::*;

pub struct Mixed {
    fleet: Arc<Fleet>,
    /// What every analysis of the fleet asks, and a check may. It begins with `Pass`.
    pub verdicts: Webhook,
    witness: &'static Witness,
    shared_echelon: &'static Echelon,
    own_echelon: Option<Echelon>,
    clusters: Vec<(&'static str, App)>,
}

impl Deref for Mixed {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}

/// A rollout whose one stage, `prod`, takes every cluster at once.
pub fn all_at_once(workloads: Value) -> Value {
    let workloads = merged(json!({"cloneSetBatches": [1, "50%", "100%"]}), &workloads);
    json!({"stages": [stage("prod", json!({"maxUnavailable": "100%", "workloads": workloads}))]})
}

pub fn automatic() -> Value {
    all_at_once(json!({"resume": "Auto"}))
}

pub fn manual() -> Value {
    all_at_once(json!({"resume": "Manual"}))
}

/// With `batches`, which steps StatefulSets too.
pub fn in_batches(resume: &str) -> Value {
    all_at_once(json!({"resume": resume, "cloneSetBatches": null, "batches": [1, "50%", "100%"]}))
}

/// The stages `canary` and `prod`, with the same `workloads`.
pub fn canary_first(workloads: &Value) -> Value {
    json!({"stages": (["canary", "prod"].map(|name| stage(name, json!({"workloads": workloads}))))})
}

impl Mixed {
    /// On `v1` everywhere, under a Healthy rollout whose run is number 1.
    pub async fn start(
        test: &Test,
        clusters: &[(&'static str, impl Into<App> + Clone)],
        rollout: Value,
    ) -> Result<Self> {
        let fleet = Self::install(test, clusters, rollout).await?;
        fleet.create_rollout().await?;
        fleet.adopted().await
    }

    /// Under an echelon of its own, which the test may kill while others run, and which may call [`Self::verdicts`].
    pub async fn start_apart(
        test: &Test,
        clusters: &[(&'static str, impl Into<App> + Clone)],
        rollout: Value,
    ) -> Result<Self> {
        let mut fleet = Self::install(test, clusters, rollout).await?;
        let (hub, flags) = (&test.bed.hub, ["--shard", &fleet.name, "--allow-check-url", &fleet.verdicts.url]);
        let echelon = Echelon::spawn(hub, test.binary, &hub.server.kubeconfig(User::Echelon)?, &flags, &[])?;
        echelon.until_ready().await?;
        fleet.own_echelon = Some(echelon);
        let shard = json!({"metadata": {"labels": {"echelon.dev/shard": fleet.name}}});
        fleet.hub().create(&merged(fleet.rollout_manifest(), &shard)).await?;
        fleet.adopted().await
    }

    async fn install(test: &Test, clusters: &[(&'static str, impl Into<App> + Clone)], rollout: Value) -> Result<Self> {
        // Kruise drops a stated `paused: false`, which would keep the app OutOfSync.
        let dropped =
            json!({"group": "apps.kruise.io", "kind": "CloneSet", "jsonPointers": ["/spec/updateStrategy/paused"]});
        let mut spec = FleetSpec::default()
            .clusters(&[])
            .template(json!({"source": {"path": "{{metadata.labels.folder}}"}, "ignoreDifferences": [dropped]}))
            .set(json!({"template": {"metadata": {"labels": {"cluster": "{{metadata.labels.folder}}"}}}}))
            .rollout(rollout);
        for (cluster, _) in clusters {
            spec = spec.cluster(cluster, json!({"folder": cluster}));
        }
        let fleet = Self {
            witness: &test.in_cluster().await?.witness,
            shared_echelon: test.echelon().await?,
            own_echelon: None,
            verdicts: Webhook::start("Pass").await?,
            fleet: test.empty_fleet(spec).await?,
            clusters: clusters.iter().map(|(cluster, app)| (*cluster, app.clone().into())).collect(),
        };
        fleet.commit("v1").await?;
        fleet.create_apps().await?;
        try_join_all(fleet.names().map(|cluster| fleet.install_in(cluster))).await?;
        Ok(fleet)
    }

    async fn install_in(&self, cluster: &str) -> Result<()> {
        let (runs, url) = (self.runs(cluster), &self.verdicts.url);
        let analyses =
            [("once", 1), ("endless", 9999)].map(|(name, count)| manifests::analysis_template(name, url, count));
        let service = (runs == Runs::ArgoBlueGreen).then(manifests::service);
        for mut object in analyses.into_iter().chain(service) {
            object["metadata"]["namespace"] = self.full_name(cluster).into();
            self.member().create(&object).await?;
        }
        // Argo CD's health script fails on a Kruise Rollout that is only just starting, and may fail the sync with it.
        eventually("the first sync has succeeded", || async {
            self.sync_by_hand(cluster, json!({})).await?;
            let seen = self.record().await?;
            let operation = &seen.app(cluster)["status"]["operationState"];
            ensure!(operation["phase"] == "Succeeded", "{}", operation["message"]);
            Ok(())
        })
        .await?;
        self.until_pods(cluster, "v1").await?;
        if runs.kind() == KRUISE_ROLLOUT {
            self.until_object(cluster, "Kruise has taken it up", |it| it["status"]["phase"] == "Healthy").await?;
        }
        self.until("the first sync has settled", |seen| {
            let status = &seen.app(cluster)["status"];
            status["sync"]["status"] == "Synced" && status["health"]["status"] == "Healthy"
        })
        .await
    }

    async fn adopted(self) -> Result<Self> {
        self.until_phase("Healthy").await?;
        self.forget_history().await?;
        Ok(self)
    }

    pub fn echelon(&self) -> &Echelon {
        self.own_echelon.as_ref().unwrap_or(self.shared_echelon)
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.clusters.iter().map(|(cluster, _)| *cluster)
    }

    pub fn runs(&self, cluster: &str) -> Runs {
        let found = self.clusters.iter().find(|(name, _)| *name == cluster);
        found.expect("the fleet has this cluster").1.runs
    }
}
