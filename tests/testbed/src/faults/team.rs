//! One fleet, and the people who release to it. What they did is kept for the judge.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::json;
use tokio::time::sleep;

use crate::json_api::{APPLICATION, text};
use crate::kubelet::SHORT_LIFE;
use crate::manifests::{crashes_late, stage};
use crate::{Bed, Fate, Fleet, FleetSpec, NAMESPACE};

pub const CANARY: &str = "canary";
/// First in its stage. Some releases fail here alone.
pub const FRAGILE: &str = "prod-1";
/// The canary's. A release that crashes does so well within it, and one that skips it is early by a clear margin.
pub const BAKE: Duration = SHORT_LIFE.saturating_mul(3);
/// Each team takes the next: what a failure leads to, and how many production clusters go at once.
const POLICIES: [(&str, usize); 3] = [("RollbackAll", 1), ("Halt", 2), ("RollbackFailed", 1)];

pub struct Team {
    pub fleet: Fleet,
    pub story: Story,
    /// The last request, which must not be made twice.
    retried: Option<(String, u64)>,
    added: usize,
}

/// What the judge cannot see in the clusters.
#[derive(Default)]
pub struct Story {
    pub max_unavailable: usize,
    /// Oldest first.
    pub versions: Vec<String>,
    pub version_of_commit: HashMap<String, String>,
    pub drains: Vec<Drain>,
}

pub struct Drain {
    pub cluster: String,
    /// How many versions had been committed when it began.
    pub after_versions: usize,
    pub ended: Option<u64>,
}

/// False of a version whose pods never become ready in that cluster.
pub fn works(version: &str, cluster: &str) -> bool {
    !(version.ends_with("-bad") || (version.ends_with("-fragile") && cluster == FRAGILE))
}

impl Team {
    pub async fn start(bed: &Arc<Bed>, number: usize) -> Result<Self> {
        let (on_failure, max_unavailable) = POLICIES[number % POLICIES.len()];
        let spec = FleetSpec::default().rollout(json!({
            "onFailure": on_failure,
            "minHealthy": "1s",
            "progressDeadline": "60s",
            "requeue": {"selector": {"matchLabels": {"drained": "true"}}, "interval": "3s", "attempts": 1, "onExhausted": "Skip"},
            "stages": [stage(CANARY, json!({"bake": format!("{}s", BAKE.as_secs())})), stage("prod", json!({"maxUnavailable": max_unavailable}))],
        }));
        let fleet = Fleet::new(bed, &format!("team{number}"), spec).await?;
        fleet.create_apps().await?;
        fleet.deploy().await?;
        fleet.create_rollout().await?;
        fleet.until_phase("Healthy").await?;
        let mut story = Story { max_unavailable, ..Story::default() };
        story.commit(fleet.git.head().await?, "v1".to_owned());
        Ok(Self { fleet, story, retried: None, added: 0 })
    }

    pub fn is_in_mid_run(&self) -> bool {
        let seen = self.fleet.seen();
        matches!(seen.phase(), "Progressing" | "RollingBack")
            || matches!(seen.waits_for(), "Bake" | "SignOfLife" | "Health")
    }

    /// `suffix` is empty, `-bad`, `-fragile` or `-crash`.
    pub async fn release(&mut self, suffix: &str) -> Result<()> {
        let version = format!("v{}{suffix}", self.story.versions.len() + 1);
        if suffix == "-fragile" {
            self.fleet.set_fate(FRAGILE, &version, Fate::Fails).await?;
        }
        let commit = self.fleet.commit_version(&version).await?;
        self.story.commit(commit, version);
        self.poll(|_| true).await;
        Ok(())
    }

    /// Releases, and waits until the canary bakes. False if other faults have kept it from doing so.
    pub async fn release_into_bake(&mut self, suffix: &str) -> Result<bool> {
        self.release(suffix).await?;
        let began = Instant::now();
        while began.elapsed() < Duration::from_secs(15) {
            if self.is_baking() {
                return Ok(true);
            }
            self.look_after().await?;
            sleep(Duration::from_millis(500)).await;
        }
        Ok(false)
    }

    fn is_baking(&self) -> bool {
        let seen = self.fleet.seen();
        seen.runs(CANARY, self.story.newest()) && seen.waits_for() == "Bake"
    }

    /// A commit that changes no app.
    pub async fn edit_notes(&mut self) -> Result<()> {
        let commit = self.fleet.git.commit("Edit the notes").await?;
        self.story.version_of_commit.insert(commit, self.story.newest().to_owned());
        self.poll(|_| true).await;
        Ok(())
    }

    /// Stands in for Argo CD's timer, which is off on the bed, and for a person who reads the status.
    pub async fn look_after(&mut self) -> Result<()> {
        let head = self.fleet.git.head().await?;
        self.poll(|sync| text(sync, "/status") == "Unknown" || text(sync, "/revision") != head).await;

        let rollout = self.fleet.seen().rollout().clone();
        let run = rollout["status"]["run"]["number"].as_u64().unwrap_or_default();
        let request = Some((text(&rollout, "/metadata/uid").to_owned(), run));
        let is_fixed = works(self.story.newest(), FRAGILE) && !crashes_late(self.story.newest());
        let asks_for_retry = text(&rollout, "/status/message").contains("echelon retry");
        if is_fixed && asks_for_retry && self.retried != request {
            self.fleet.annotate_rollout(json!({"echelon.dev/retry": run.to_string()})).await?;
            self.retried = request;
        }
        Ok(())
    }

    /// Refreshes the apps whose `status.sync` is `stale`, without waiting for an answer.
    async fn poll(&self, stale: impl Fn(&serde_json::Value) -> bool) {
        let apps: Vec<_> = self.fleet.seen().apps().into_iter().cloned().collect();
        for app in apps.iter().filter(|app| stale(&app["status"]["sync"])) {
            // Fails if the app has been deleted meanwhile.
            let _ = self.fleet.request_refresh(text(app, "/metadata/name"), "normal").await;
        }
    }

    /// A production cluster that no release depends on failing in.
    pub fn ordinary_cluster(&self, random: &mut Rng) -> Option<String> {
        let clusters = self.fleet.clusters().into_iter();
        random.choice(clusters.filter(|name| ![CANARY, FRAGILE].contains(&name.as_str())).collect::<Vec<_>>())
    }

    pub async fn add_cluster(&mut self) -> Result<()> {
        self.added += 1;
        self.fleet.add_cluster(&format!("prod-new{}", self.added), json!({})).await
    }

    pub async fn recreate_app(&self, cluster: &str) -> Result<()> {
        // The set may not have caught up with an earlier fault.
        self.fleet.until("the cluster has an app", |seen| !seen.app(cluster).is_null()).await?;
        self.fleet.recreate_app(cluster).await
    }

    pub async fn drain(&mut self, cluster: String) -> Result<()> {
        self.fleet.label(&cluster, json!({"drained": "true"})).await?;
        self.story.drains.push(Drain { cluster, after_versions: self.story.versions.len(), ended: None });
        Ok(())
    }

    pub async fn undrain_all(&mut self) -> Result<()> {
        let (now, clusters) = (self.fleet.seen().now(), self.fleet.clusters());
        for drain in self.story.drains.iter_mut().filter(|drain| drain.ended.is_none()) {
            drain.ended = Some(now);
            if clusters.contains(&drain.cluster) {
                self.fleet.label(&drain.cluster, json!({"drained": null})).await?;
            }
        }
        Ok(())
    }

    /// Syncs an app to the branch's head. Like Argo CD's API, it replaces no operation.
    pub async fn sync_by_hand(&self, cluster: &str) -> Result<()> {
        let (hub, name) = (self.fleet.hub(), self.fleet.app_name(cluster));
        let app = hub.get(APPLICATION, NAMESPACE, &name).await?;
        ensure!(app["operation"].is_null(), "{name} has an operation");
        let patch = json!({
            "metadata": {"resourceVersion": app["metadata"]["resourceVersion"]},
            "operation": {
                "initiatedBy": {"username": "oncall"},
                "sync": {"revision": self.fleet.git.head().await?, "syncOptions": ["Validate=false"]},
            },
            "status": {"operationState": null},
        });
        hub.patch(APPLICATION, NAMESPACE, &name, &patch).await.map(drop)
    }

    /// Every cluster is ready on the newest version, and the rollout says so.
    pub fn has_arrived(&self) -> bool {
        let (seen, newest) = (self.fleet.seen(), self.story.newest());
        seen.phase() == "Healthy" && self.fleet.clusters().iter().all(|cluster| seen.runs(cluster, newest))
    }
}

impl Story {
    pub fn newest(&self) -> &str {
        self.versions.last().map_or("", String::as_str)
    }

    pub fn commit(&mut self, commit: String, version: String) {
        self.version_of_commit.insert(commit, version.clone());
        self.versions.push(version);
    }
}
