//! What is done to the clusters, which all teams share.

use anyhow::Result;
use serde_json::json;

use super::Storm;
use super::story::Drain;
use crate::json_api::SECRET;
use crate::manifests::cluster_secret;
use crate::{Fleet, NAMESPACE, User};

impl Storm {
    /// The other teams are its guests.
    fn host(&self) -> &Fleet {
        &self.teams[0].fleet
    }

    pub(super) async fn add_cluster(&mut self) -> Result<()> {
        self.added += 1;
        self.host().add_cluster(&format!("prod-new{}", self.added), json!({})).await
    }

    pub(super) async fn remove_cluster(&mut self, cluster: &str) -> Result<()> {
        let now = self.now();
        for team in &mut self.teams {
            team.story.removals.insert(cluster.to_owned(), now);
        }
        self.host().remove_cluster(cluster).await
    }

    pub(super) async fn give_credentials(&self, cluster: &str, user: User) -> Result<()> {
        let (name, port) = (self.host().full_name(cluster), self.host().port(cluster));
        let secret = cluster_secret(&name, &port.url(), &self.bed.member.token(user), &json!({}));
        let patch = json!({"stringData": {"config": secret["stringData"]["config"]}});
        self.bed.hub.api.patch(SECRET, NAMESPACE, &name, &patch).await.map(drop)
    }

    pub(super) async fn drain(&mut self, cluster: &str) -> Result<()> {
        self.host().label(cluster, json!({"drained": "true"})).await?;
        for story in self.teams.iter_mut().map(|team| &mut team.story) {
            story.drains.push(Drain { cluster: cluster.to_owned(), after_versions: story.versions.len(), ended: None });
        }
        Ok(())
    }

    pub(super) async fn undrain_all(&mut self) -> Result<()> {
        let (now, mut drained) = (self.now(), Vec::new());
        for drain in self.teams.iter_mut().flat_map(|team| &mut team.story.drains).filter(|it| it.ended.is_none()) {
            drain.ended = Some(now);
            drained.push(drain.cluster.clone());
        }
        for cluster in self.host().clusters().iter().filter(|cluster| drained.contains(cluster)) {
            self.host().label(cluster, json!({"drained": null})).await?;
        }
        Ok(())
    }
}
