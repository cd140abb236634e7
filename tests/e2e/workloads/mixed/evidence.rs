//! What the clusters of a mixed fleet ran, as their own API server tells it.

use anyhow::ensure;
use serde_json::Value;
use testbed::in_cluster::{Happening, Pods};
use testbed::json_api::POD;

use super::Mixed;
use crate::prelude::*;

impl Mixed {
    /// The object that has a cluster's steps.
    pub async fn object(&self, cluster: &str) -> Result<Value> {
        self.member().get(self.runs(cluster).kind(), &self.full_name(cluster), "web").await
    }

    /// As far as the watch has come.
    pub fn pods(&self, cluster: &str) -> Pods {
        self.witness.pods(&self.full_name(cluster))
    }

    pub async fn pods_now(&self, cluster: &str) -> Result<Pods> {
        Ok(Pods::from_list(&self.member().list(POD, &self.full_name(cluster), "").await?))
    }

    /// The most pods that ever ran a version at once.
    pub fn most_on(&self, cluster: &str, version: &str) -> usize {
        self.witness.pod_history(&self.full_name(cluster)).iter().map(|pods| pods.on(version)).max().unwrap_or(0)
    }

    /// No cluster has ever had more pods of a version than its first step allows.
    pub fn ensure_first_steps_held(&self, version: &str) -> Result<()> {
        self.names().try_for_each(|cluster| {
            let (most, (_, allowed)) = (self.most_on(cluster, version), self.runs(cluster).first_stop());
            ensure!(most <= allowed, "{cluster} has had {most} pods of {version}, past its first step");
            Ok(())
        })
    }

    /// Since the count of a version's pods was at its highest, it has only fallen.
    pub fn ensure_never_returns(&self, version: &str) -> Result<()> {
        self.ensure_never_returns_after(version, 0)
    }

    /// The same, from one of etcd's revisions on.
    pub fn ensure_never_returns_after(&self, version: &str, revision: u64) -> Result<()> {
        self.names().try_for_each(|cluster| {
            let history = self.witness.pod_history(&self.full_name(cluster));
            let later = history.iter().filter(|pods| pods.revision >= revision);
            let mut counts: Vec<_> = later.map(|pods| pods.on(version)).collect();
            counts.dedup();
            let most = counts.iter().max();
            let since_the_peak = counts.iter().skip_while(|count| Some(*count) != most);
            ensure!(since_the_peak.is_sorted_by(|a, b| a > b), "{version} has come back in {cluster}: {counts:?}");
            Ok(())
        })
    }

    /// Each step that was approved in a cluster, such as `v2/1`. A repeat of a lost write counts once.
    pub fn approvals(&self, cluster: &str) -> Vec<String> {
        let steps = self.witness.steps(&self.full_name(cluster)).into_iter();
        let approvals = steps.filter_map(|step| match step.what {
            Happening::Approved(number) => Some(format!("{}/{number}", step.version)),
            _ => None,
        });
        let mut approvals: Vec<_> = approvals.collect();
        approvals.dedup();
        approvals
    }

    /// Each partition that a cluster's CloneSet was given.
    pub fn partitions(&self, cluster: &str) -> Vec<Value> {
        let steps = self.witness.steps(&self.full_name(cluster)).into_iter();
        let partitions = steps.filter_map(|step| match step.what {
            Happening::Partition(partition) => Some(partition),
            _ => None,
        });
        partitions.collect()
    }

    /// The revision at which something first happened in a cluster.
    pub fn when(&self, cluster: &str, what: &Happening) -> Option<u64> {
        let steps = self.witness.steps(&self.full_name(cluster));
        steps.iter().find(|step| step.what == *what).map(|step| step.revision)
    }

    /// How many steps were reached or approved, in all clusters.
    pub fn happenings(&self) -> usize {
        self.names().map(|cluster| self.witness.steps(&self.full_name(cluster)).len()).sum()
    }
}
