//! What a team or an operator does to a mixed fleet.

use futures::future::try_join_all;
use serde_json::Value;
use testbed::Output;

use super::Mixed;
use crate::prelude::*;
use crate::rollback::ask;

impl Mixed {
    pub(super) async fn commit(&self, version: &str) -> Result<String> {
        for (cluster, app) in &self.clusters {
            let documents: Vec<_> = app.manifests(version).iter().map(|object| format!("---\n{object}\n")).collect();
            self.git.write(&format!("{cluster}/app.yaml"), format!("# {version}\n{}", documents.concat()))?;
        }
        self.git.commit(&format!("Release {version}")).await
    }

    pub async fn release(&self, version: &str) -> Result<()> {
        self.commit(version).await?;
        self.refresh_all().await
    }

    /// Releases a version under automatic steps, and waits until it is everywhere.
    pub async fn roll_out(&self, version: &str) -> Result<()> {
        self.release(version).await?;
        self.until_all(version, "Healthy").await.map(drop)
    }

    /// Releases a version, and waits until each cluster stands at its first step with it.
    pub async fn release_to_first_steps(&self, version: &str) -> Result<()> {
        self.release(version).await?;
        self.until_first_steps(version).await
    }

    /// Asks for a rollback, and waits until it has brought `version` back to every pod.
    pub async fn roll_back_to(&self, version: &str) -> Result<()> {
        ask(self, "rollback", "").await?;
        self.until_all(version, "RolledBack").await.map(drop)
    }

    /// `echelon VERB ROLLOUT --yes FLAGS`
    pub async fn command(&self, verb: &str, flags: &[&str]) -> Result<Output> {
        self.echelon().cli(&[&[verb, &self.name, "--yes", "--timeout", "2m"], flags].concat()).await
    }

    /// What `echelon status` prints.
    pub async fn status(&self) -> Result<String> {
        self.echelon().cli(&["status", &self.name]).await?.success()
    }

    /// Undoes every cluster. Each must be back on `version` by the time that its command ends.
    pub async fn undo_to(&self, version: &str) -> Result<()> {
        let undo = async |cluster| {
            let said = self.command("undo", &["--cluster", &self.full_name(cluster)]).await?.success()?;
            let pods = self.pods_now(cluster).await?;
            anyhow::ensure!(pods.ready_on(version) >= 4, "{cluster} has {pods} after: {said}");
            self.until_pods(cluster, version).await
        };
        try_join_all(self.names().map(undo)).await.map(drop)
    }

    /// Lets the run fail at its `progressDeadline`. A deadline that was short from the start would
    /// also fail what is merely slow on a busy machine.
    pub async fn let_the_deadline_pass(&self) -> Result<()> {
        self.edit_rollout(json!({"progressDeadline": "1s"})).await?;
        self.until_phase("Failed").await?;
        self.edit_rollout(json!({"progressDeadline": null})).await
    }

    pub async fn set_fate_everywhere(&self, version: &str, fate: Fate) -> Result<()> {
        try_join_all(self.names().map(|cluster| self.set_fate(cluster, version, fate))).await.map(drop)
    }

    /// Patches the object that has a cluster's steps.
    pub async fn edit_object(&self, cluster: &str, patch: Value) -> Result<()> {
        let (kind, namespace) = (self.runs(cluster).kind(), self.full_name(cluster));
        self.member().patch(kind, &namespace, "web", &patch).await.map(drop)
    }
}
