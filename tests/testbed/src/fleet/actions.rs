//! What a team, an operator or bad luck does to a fleet.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::Fleet;
use crate::json_api::{APPLICATION, APPLICATION_SET, ROLLOUT, SECRET, revision};
use crate::manifests::merged;
use crate::{Fate, NAMESPACE};

pub(crate) const REFRESH: &str = "argocd.argoproj.io/refresh";

impl Fleet {
    /// Commits `version` for every app and tells them all, as a webhook would. Returns the SHA.
    pub async fn release(&self, version: &str) -> Result<String> {
        let sha = self.commit_version(version).await?;
        self.refresh_all().await?;
        Ok(sha)
    }

    /// Commits `version`, with any other changed files, and tells nobody.
    pub async fn commit_version(&self, version: &str) -> Result<String> {
        self.write_version(version)?;
        self.git.commit(&format!("Release {version}")).await
    }

    /// Commits a change that touches no app, and tells them all.
    pub async fn unrelated_commit(&self) -> Result<String> {
        self.git.write("NOTES", self.git.head().await?)?;
        let sha = self.git.commit("Edit the notes").await?;
        self.refresh_all().await?;
        Ok(sha)
    }

    pub(super) fn write_version(&self, version: &str) -> Result<()> {
        let workload = self.spec.workload;
        let write = |app: &String| self.git.write(&format!("{app}/deployment.yaml"), workload(app, version));
        self.spec.apps.iter().try_for_each(write)
    }

    /// Makes the apps of these clusters look at Git, and waits until they have.
    pub async fn refresh(&self, clusters: &[&str]) -> Result<()> {
        self.refresh_apps(&self.app_names(clusters), "normal").await
    }

    pub async fn refresh_all(&self) -> Result<()> {
        self.refresh_apps(&self.app_names(&self.clusters()), "normal").await
    }

    /// Also renders afresh, and reads a chart repository's index again.
    pub async fn hard_refresh_all(&self) -> Result<()> {
        self.refresh_apps(&self.app_names(&self.clusters()), "hard").await
    }

    async fn refresh_apps(&self, apps: &[String], kind: &str) -> Result<()> {
        let answered = |app: &str, asked: u64, seen: &crate::Record| {
            let mut since = seen.app_history(app).into_iter().filter(|change| change.revision > asked);
            since.any(|change| change.object["metadata"]["annotations"][REFRESH].is_null())
        };
        let refresh = |app| async move {
            // A refresh that is under way may have read Git before the caller's commit, and a
            // second request would be merged with it.
            let asked = loop {
                let before = self.hub().get(APPLICATION, NAMESPACE, app).await?;
                if before["metadata"]["annotations"][REFRESH].is_null() {
                    break self.request_refresh(app, kind).await?;
                }
                self.until("an earlier refresh ends", |seen| answered(app, revision(&before), seen)).await?;
            };
            self.until(&format!("{app} is refreshed"), |seen| answered(app, asked, seen)).await
        };
        try_join_all(apps.iter().map(String::as_str).map(refresh)).await.map(drop)
    }

    pub(crate) async fn request_refresh(&self, app: &str, kind: &str) -> Result<u64> {
        let patch = json!({"metadata": {"annotations": {REFRESH: kind}}});
        Ok(revision(&self.hub().patch(APPLICATION, NAMESPACE, app, &patch).await?))
    }

    /// Syncs a cluster's (first) app as a person would, and waits for the operation to end.
    /// `sync` may hold a `revision`, a list of `resources`, and so on.
    pub async fn sync_by_hand(&self, cluster: &str, sync: Value) -> Result<()> {
        let asked = self.request_sync(&self.app_name(cluster), sync).await?;
        self.until("the sync by hand ends", |seen| {
            seen.syncs_of(cluster).iter().any(|sync| sync.requested == asked && sync.ended.is_some())
        })
        .await
    }

    pub(super) async fn request_sync(&self, app: &str, sync: Value) -> Result<u64> {
        let sync = merged(json!({"syncOptions": ["Validate=false"]}), &sync);
        // As Argo CD's own API does; otherwise fields of the last operation would survive.
        let patch = json!({
            "operation": {"initiatedBy": {"username": "oncall"}, "sync": sync},
            "status": {"operationState": null},
        });
        Ok(revision(&self.hub().patch(APPLICATION, NAMESPACE, app, &patch).await?))
    }

    /// Decides what becomes of a cluster's pods of one version, the present ones included.
    pub async fn set_fate(&self, cluster: &str, version: &str, fate: Fate) -> Result<()> {
        self.bed.kubelet.set_fate(&self.full_name(cluster), version, fate).await
    }

    /// Merges labels into a cluster's secret; `null` removes one.
    pub async fn label(&self, cluster: &str, labels: Value) -> Result<()> {
        let patch = json!({"metadata": {"labels": labels}});
        self.hub().patch(SECRET, NAMESPACE, &self.full_name(cluster), &patch).await.map(drop)
    }

    /// Merges a patch into the rollout's `spec`.
    pub async fn edit_rollout(&self, patch: Value) -> Result<()> {
        self.hub().patch(ROLLOUT, NAMESPACE, &self.name, &json!({"spec": patch})).await.map(drop)
    }

    /// Merges annotations into the rollout; `null` removes one.
    pub async fn annotate_rollout(&self, annotations: Value) -> Result<()> {
        let patch = json!({"metadata": {"annotations": annotations}});
        self.hub().patch(ROLLOUT, NAMESPACE, &self.name, &patch).await.map(drop)
    }

    /// Deletes a cluster's (first) Application, but not its workloads, and waits until the set has made it again.
    pub async fn recreate_app(&self, cluster: &str) -> Result<()> {
        let name = self.app_name(cluster);
        let old = self.hub().get(APPLICATION, NAMESPACE, &name).await?;
        self.hub().delete(APPLICATION, NAMESPACE, &name).await?;
        let is_new = |app: &Value| !app.is_null() && app["metadata"]["uid"] != old["metadata"]["uid"];
        self.until("the set has made the app again", |seen| is_new(seen.app(cluster))).await
    }

    /// Waits until the record, too, has no rollout: whatever status it shows next is another's.
    pub async fn delete_rollout(&self) -> Result<()> {
        self.hub().delete(ROLLOUT, NAMESPACE, &self.name).await?;
        self.until("the rollout is gone", |seen| seen.rollout().is_null()).await
    }

    /// Merges a patch into the `spec` of the ApplicationSet's template.
    pub async fn edit_template(&self, patch: Value) -> Result<()> {
        let patch = json!({"spec": {"template": {"spec": patch}}});
        self.hub().patch(APPLICATION_SET, NAMESPACE, &self.name, &patch).await.map(drop)
    }
}
