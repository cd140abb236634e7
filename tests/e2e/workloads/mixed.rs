//! A fleet whose clusters each run their own kind of in-cluster rollout.

use std::ops::Deref;
use std::sync::Arc;

use anyhow::ensure;
use futures::future::try_join_all;
use serde_json::Value;
use testbed::doubles::{self, Doubles, Happening, manifests};
use testbed::json_api::{items, text};
use testbed::manifests::{deployment, merged, stage};
use testbed::wait::eventually;
use testbed::{Fleet, Kind};
use tokio::sync::OnceCell;

use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runs {
    /// A Kruise Rollout on a Deployment.
    Kruise,
    KruiseBlueGreen,
    KruiseCloneSet,
    Argo,
    ArgoBlueGreen,
    CloneSet,
}

impl Runs {
    fn manifests(self, version: &str) -> Vec<Value> {
        let web = || deployment("web", version);
        match self {
            Self::Kruise => vec![web(), manifests::kruise_rollout("Deployment", "canary")],
            Self::KruiseBlueGreen => {
                vec![web(), manifests::kruise_rollout("Deployment", "blueGreen")]
            }
            Self::KruiseCloneSet => {
                vec![manifests::clone_set(version), manifests::kruise_rollout("CloneSet", "canary")]
            }
            Self::Argo => vec![manifests::argo_canary(version)],
            Self::ArgoBlueGreen => vec![manifests::argo_blue_green(version)],
            Self::CloneSet => vec![manifests::clone_set(version)],
        }
    }

    fn kind(self) -> Kind<'static> {
        match self {
            Self::Kruise | Self::KruiseBlueGreen | Self::KruiseCloneSet => doubles::KRUISE_ROLLOUT,
            Self::Argo | Self::ArgoBlueGreen => doubles::ARGO_ROLLOUT,
            Self::CloneSet => doubles::CLONE_SET,
        }
    }
}

pub struct Mixed {
    fleet: Arc<Fleet>,
    pub doubles: &'static Doubles,
    clusters: Vec<(&'static str, Runs)>,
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

impl Mixed {
    /// On `v1` everywhere, under a Healthy rollout.
    pub async fn start(test: &Test, clusters: &[(&'static str, Runs)], rollout: Value) -> Result<Self> {
        static DOUBLES: OnceCell<Doubles> = OnceCell::const_new();
        let doubles = DOUBLES.get_or_try_init(|| Doubles::start(&test.bed)).await?;
        test.echelon().await?;
        let mut spec = FleetSpec::default()
            .clusters(&[])
            .template(json!({"source": {"path": "{{metadata.labels.folder}}"}}))
            .rollout(rollout);
        for (cluster, _) in clusters {
            spec = spec.cluster(cluster, json!({"folder": cluster}));
        }
        let fleet = Self { fleet: test.empty_fleet(spec).await?, doubles, clusters: clusters.to_vec() };
        fleet.commit("v1").await?;
        fleet.create_apps().await?;
        try_join_all(clusters.iter().map(|(cluster, _)| fleet.install(cluster))).await?;
        fleet.create_rollout().await?;
        fleet.until_phase("Healthy").await?;
        fleet.forget_history().await?;
        Ok(fleet)
    }

    async fn install(&self, cluster: &str) -> Result<()> {
        self.sync_by_hand(cluster, json!({})).await?;
        self.until_pods(cluster, "v1").await?;
        self.until("the first sync has settled", |seen| {
            let status = &seen.app(cluster)["status"];
            status["sync"]["status"] == "Synced" && status["health"]["status"] == "Healthy"
        })
        .await
    }

    async fn commit(&self, version: &str) -> Result<String> {
        for (cluster, runs) in &self.clusters {
            for (index, manifest) in runs.manifests(version).iter().enumerate() {
                self.git.write(&format!("{cluster}/{index}.yaml"), manifest)?;
            }
        }
        self.git.commit(&format!("Release {version}")).await
    }

    pub async fn release(&self, version: &str) -> Result<()> {
        self.commit(version).await?;
        self.refresh_all().await
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.clusters.iter().map(|(cluster, _)| *cluster)
    }

    fn runs(&self, cluster: &str) -> Runs {
        let found = self.clusters.iter().find(|(name, _)| *name == cluster);
        found.expect("the fleet has this cluster").1
    }

    /// The object that has a cluster's steps.
    pub async fn object(&self, cluster: &str) -> Result<Value> {
        let kind = self.runs(cluster).kind();
        self.member().get(kind, &self.full_name(cluster), "web").await
    }

    pub async fn edit_object(&self, cluster: &str, patch: Value) -> Result<()> {
        let (kind, namespace) = (self.runs(cluster).kind(), self.full_name(cluster));
        self.member().patch(kind, &namespace, "web", &patch).await.map(drop)
    }

    pub async fn until_suspended(&self, cluster: &str, wanted: bool) -> Result<()> {
        eventually(&format!("{cluster} is suspended: {wanted}"), || async {
            let spec = &self.object(cluster).await?["spec"];
            ensure!((spec["paused"] == true || spec["strategy"]["paused"] == true) == wanted);
            Ok(())
        })
        .await
    }

    pub async fn assert_unmarked(&self, cluster: &str) -> Result<()> {
        let annotations = self.object(cluster).await?["metadata"]["annotations"].to_string();
        assert!(!annotations.contains("echelon.dev/"), "{cluster}: {annotations}");
        Ok(())
    }

    pub fn approvals(&self, cluster: &str) -> Vec<String> {
        self.doubles.approvals(self, cluster)
    }

    /// Each partition that a cluster's CloneSet was given.
    pub fn partitions(&self, cluster: &str) -> Value {
        let journal = self.doubles.journal(self, cluster).into_iter();
        let partitions = journal.filter_map(|entry| match entry.what {
            Happening::Partition(partition) => Some(partition),
            _ => None,
        });
        partitions.collect()
    }

    /// The revision at which something first happened in a cluster.
    #[track_caller]
    pub fn when(&self, cluster: &str, what: Happening) -> u64 {
        let journal = self.doubles.journal(self, cluster);
        let found = journal.iter().find(|entry| entry.what == what);
        found.unwrap_or_else(|| panic!("no {what:?} in {cluster}: {journal:?}")).revision
    }

    /// Waits until a cluster has pods, all of `version`.
    pub async fn until_pods(&self, cluster: &str, version: &str) -> Result<()> {
        eventually(&format!("{cluster} has only pods of {version}"), || async {
            let pods = self.doubles.pods(self, cluster).await?;
            ensure!(!pods.is_empty() && pods.iter().all(|pod| pod == version), "{pods:?}");
            Ok(())
        })
        .await
    }

    /// Waits until every cluster has only pods of `version`, and the rollout is in `phase`.
    pub async fn until_all(&self, version: &str, phase: &str) -> Result<testbed::Record> {
        try_join_all(self.names().map(|cluster| self.until_pods(cluster, version))).await?;
        self.until_phase(phase).await
    }

    /// Waits until the rollout's status shows a cluster waiting at a step.
    pub async fn until_waits(&self, cluster: &str, step: u16) -> Result<()> {
        self.until(&format!("{cluster} waits at step {step}"), |seen| {
            items(seen.rollout(), "/status/workloads").iter().any(|workload| {
                text(workload, "/cluster") == self.full_name(cluster)
                    && workload["state"] == "Waiting"
                    && workload["step"].as_u64().unwrap_or(0) == u64::from(step)
            })
        })
        .await
    }
}
