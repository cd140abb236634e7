//! One rollout with its apps, and the people who release to it. What they did is kept for the judge.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::policy::{BAKE, CANARY, FRAGILE, PRODUCTION, Policy};
use super::story::{Approval, Story};
use crate::doubles::ARGO_ROLLOUT;
use crate::json_api::{APPLICATION, APPLICATION_SET, ROLLOUT, items, revision, text};
use crate::manifests::{crashes_late, merged};
use crate::wait::eventually;
use crate::{Bed, Fate, Fleet, NAMESPACE};

/// Stands in for Argo CD's timer, which is off on the bed.
const POLL_EVERY: Duration = Duration::from_secs(2);
/// The timer also corrects a health that Argo CD has missed an event for. That is rare, so it may be slower here.
const POLL_HEALTH_EVERY: Duration = Duration::from_secs(20);
/// A rollout takes a moment to begin a run, and to go from one wait to the next.
const IDLE_AFTER: Duration = Duration::from_secs(3);

pub struct Team {
    pub fleet: Fleet,
    pub story: Story,
    head: String,
    polled: Instant,
    polled_health: Instant,
    /// When it last released, or was seen in mid-run.
    busy: Instant,
    /// The last request, which must not be made twice.
    retried: Option<(String, u64)>,
}

impl Team {
    /// All on the same four clusters, which are the first one's.
    pub async fn start_all(bed: &Arc<Bed>, count: usize) -> Result<Vec<Self>> {
        let names = Vec::from_iter((0..count).map(|number| format!("team{number}")));
        let host = Fleet::new(bed, &names[0], Policy::of_team(0).fleet().guests(&names[1..])).await?;
        host.create_apps().await?;
        let guests = try_join_all((1..count).map(async |number| {
            let guest = host.guest(&names[number], Policy::of_team(number).fleet()).await?;
            guest.create_apps().await.map(|()| guest)
        }))
        .await?;
        let fleets = [host].into_iter().chain(guests).enumerate();
        try_join_all(fleets.map(|(number, fleet)| Self::start(fleet, Policy::of_team(number)))).await
    }

    async fn start(fleet: Fleet, policy: Policy) -> Result<Self> {
        fleet.deploy().await?;
        let (head, mut story) = (fleet.git.head().await?, Story::new(policy));
        story.commit(head.clone(), "v1".to_owned());
        let now = Instant::now();
        let team = Self { fleet, story, head, polled: now, polled_health: now, busy: now, retried: None };
        team.create_rollout().await?;
        team.fleet.until_phase("Healthy").await?;
        Ok(team)
    }

    pub async fn create_rollout(&self) -> Result<()> {
        let labels = json!({"metadata": {"labels": self.story.policy.labels()}});
        self.fleet.hub().create(&merged(self.fleet.rollout_manifest(), &labels)).await.map(drop)
    }

    pub fn is_in_mid_run(&self) -> bool {
        let seen = self.fleet.seen();
        let waits = ["Bake", "SignOfLife", "Health", "Budget", "Step", "StepApproval", "Turn", "EarlierRun"];
        matches!(seen.phase(), "Progressing" | "RollingBack") || waits.contains(&seen.waits_for())
    }

    pub fn is_idle(&self) -> bool {
        self.busy.elapsed() >= IDLE_AFTER && !self.is_in_mid_run()
    }

    pub fn wants_to_release(&self) -> bool {
        self.is_idle() || self.has_room_in_its_pipeline() || self.has_long_crashed()
    }

    /// echelon has had every chance to pass the crashed release, and would now only wait for its deadline.
    fn has_long_crashed(&self) -> bool {
        let (seen, newest) = (self.fleet.seen(), self.story.newest());
        let given = seen.ran().into_iter().rfind(|ran| ran.cluster == CANARY && ran.version == newest);
        crashes_late(newest) && given.is_some_and(|ran| ran.started_at.elapsed() > BAKE * 2)
    }

    /// The newest commit has left the canary and is still under way, so that the next would follow it.
    fn has_room_in_its_pipeline(&self) -> bool {
        let seen = self.fleet.seen();
        let status = &seen.rollout()["status"];
        self.story.policy.is_pipeline
            && text(status, "/run/pins/0/revision") == self.head
            && text(status, "/stages/0/state") == "Passed"
            && status["run"]["outcome"].is_null()
    }

    /// `suffix` is empty, `-bad`, `-fragile` or `-crash`.
    pub async fn release(&mut self, suffix: &str) -> Result<()> {
        let version = format!("v{}{suffix}", self.story.versions.len() + 1);
        if suffix == "-fragile" {
            self.fleet.set_fate(FRAGILE, &version, Fate::Fails).await?;
        }
        self.head = self.fleet.commit_version(&version).await?;
        self.story.commit(self.head.clone(), version);
        self.busy = Instant::now();
        self.poll().await;
        Ok(())
    }

    pub fn is_baking(&self) -> bool {
        let seen = self.fleet.seen();
        seen.runs(CANARY, self.story.newest()) && seen.waits_for() == "Bake"
    }

    /// A commit that changes no app.
    pub async fn edit_notes(&mut self) -> Result<()> {
        self.head = self.fleet.git.commit("Edit the notes").await?;
        self.story.version_of_commit.insert(self.head.clone(), self.story.newest().to_owned());
        self.poll().await;
        Ok(())
    }

    /// Stands in for a person who reads the status, and does what it asks.
    pub async fn look_after(&mut self) -> Result<()> {
        if self.is_in_mid_run() {
            self.busy = Instant::now();
        }
        if self.polled.elapsed() >= POLL_EVERY {
            self.poll().await;
        }
        let rollout = self.fleet.seen().rollout().clone();
        self.retry(&rollout).await?;
        self.roll_back_again(&rollout).await?;
        self.approve_a_step(&rollout).await?;
        self.resume_workloads(&rollout).await
    }

    async fn retry(&mut self, rollout: &Value) -> Result<()> {
        let run = rollout["status"]["run"]["number"].as_u64().unwrap_or_default();
        let request = Some((text(rollout, "/metadata/uid").to_owned(), run));
        let asks_for_retry = text(rollout, "/status/message").contains("echelon retry");
        let is_due = self.story.is_fixed() && asks_for_retry && self.retried != request;
        if is_due && self.annotate(rollout, json!({"echelon.dev/retry": run.to_string()})).await?.is_some() {
            self.retried = request;
        }
        Ok(())
    }

    /// A fault can make a rollback miss its deadline. The status then asks for another, and only after that for a retry.
    async fn roll_back_again(&self, rollout: &Value) -> Result<()> {
        let ended_at = text(rollout, "/status/run/rollback/endedAt");
        let is_asked_for = text(rollout, "/status/message").contains("once that is mended, echelon rollback");
        if is_asked_for && rollout["metadata"]["annotations"]["echelon.dev/rollback-id"] != ended_at {
            let run = rollout["status"]["run"]["number"].to_string();
            self.annotate(rollout, json!({"echelon.dev/rollback": run, "echelon.dev/rollback-id": ended_at})).await?;
        }
        Ok(())
    }

    /// A rollout holds one request of a kind, so the next waits until the last has its answer.
    async fn approve_a_step(&mut self, rollout: &Value) -> Result<()> {
        let last = &rollout["metadata"]["annotations"]["echelon.dev/approve-id"];
        let is_answered = last.is_null() || items(rollout, "/status/requests").iter().any(|it| it["id"] == *last);
        let waiting = items(rollout, "/status/workloads").iter().find(|it| it["needsApproval"] == true);
        let version = self.story.version_of_commit.get(text(rollout, "/status/run/pins/0/revision")).cloned();
        let (true, Some(workload), Some(version)) = (is_answered, waiting, version) else {
            return Ok(());
        };
        let (cluster, step) = (text(workload, "/cluster"), workload["step"].as_i64().unwrap_or_default());
        let run = rollout["status"]["run"]["number"].to_string();
        let request = json!({
            "echelon.dev/approve": format!("{run}/{PRODUCTION}/step/{step}/{cluster}"),
            "echelon.dev/approve-id": self.story.approvals.len().to_string(),
        });
        if let Some(given) = self.annotate(rollout, request).await? {
            let (cluster, run) = (short(cluster).to_owned(), [text(rollout, "/metadata/uid").to_owned(), run]);
            self.story.approvals.push(Approval { cluster, version, step, run, given });
        }
        Ok(())
    }

    /// A rollout that is deleted leaves its suspensions, and the next one asks a person to lift them.
    async fn resume_workloads(&self, rollout: &Value) -> Result<()> {
        let held = items(rollout, "/status/workloads").iter().filter(|it| it["state"] == "Held");
        for workload in held.filter(|_| rollout["status"].to_string().contains("waits for a person to resume")) {
            let (member, namespace) = (self.fleet.member(), self.fleet.full_name(short(text(workload, "/cluster"))));
            let object = member.get(ARGO_ROLLOUT, &namespace, "web").await?;
            if object["metadata"]["annotations"]["echelon.dev/suspended-by"].is_null() {
                member.patch(ARGO_ROLLOUT, &namespace, "web", &json!({"spec": {"paused": null}})).await?;
            }
        }
        Ok(())
    }

    /// Returns the revision of the write. There is none if the rollout has changed since the person read it.
    async fn annotate(&self, rollout: &Value, annotations: Value) -> Result<Option<u64>> {
        let version = &rollout["metadata"]["resourceVersion"];
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
        match self.fleet.hub().patch(ROLLOUT, NAMESPACE, &self.fleet.name, &patch).await {
            Err(error) if error.to_string().contains("has been modified") => Ok(None),
            written => written.map(|rollout| Some(revision(&rollout))),
        }
    }

    /// Refreshes the apps that have not been compared with the head, and now and then those that read Progressing.
    /// It does not wait for an answer.
    async fn poll(&mut self) {
        let is_health_due = self.polled_health.elapsed() >= POLL_HEALTH_EVERY;
        if is_health_due {
            self.polled_health = Instant::now();
        }
        let may_be_ready = |app: &Value| is_health_due && text(app, "/status/health/status") == "Progressing";
        let is_stale = |sync: &Value| text(sync, "/status") == "Unknown" || text(sync, "/revision") != self.head;
        let stale: Vec<_> = (self.fleet.seen().apps().into_iter())
            .filter(|app| is_stale(&app["status"]["sync"]) || may_be_ready(app))
            .map(|app| text(app, "/metadata/name").to_owned())
            .collect();
        for app in stale {
            // Fails if the app has been deleted meanwhile.
            let _ = self.fleet.request_refresh(&app, "normal").await;
        }
        self.remind_the_set().await;
        self.polled = Instant::now();
    }

    /// After a fault the ApplicationSet controller may miss a new cluster, and it does not look again by itself.
    async fn remind_the_set(&self) {
        if self.fleet.clusters().iter().any(|cluster| self.fleet.seen().app(cluster).is_null()) {
            let patch = json!({"metadata": {"annotations": {"argocd.argoproj.io/application-set-refresh": "true"}}});
            // Fails while the set is deleted, or the hub is down.
            let _ = self.fleet.hub().patch(APPLICATION_SET, NAMESPACE, &self.fleet.name, &patch).await;
        }
    }

    /// A production cluster that no release depends on failing in.
    pub fn ordinary_cluster(&self, random: &mut Rng) -> Option<String> {
        let clusters = self.fleet.clusters().into_iter();
        random.choice(clusters.filter(|name| ![CANARY, FRAGILE].contains(&name.as_str())).collect::<Vec<_>>())
    }

    /// Those that have been deleted too. None, if the team has no steps.
    pub fn stepped_clusters(&self) -> Vec<String> {
        let all = self.fleet.clusters().into_iter().chain(self.story.removals.keys().cloned());
        all.filter(|_| self.story.policy.has_steps).collect()
    }

    pub async fn recreate_app(&self, cluster: &str) -> Result<()> {
        // The set may not have caught up with an earlier fault.
        eventually("the cluster has an app", || async {
            self.remind_the_set().await;
            ensure!(!self.fleet.seen().app(cluster).is_null(), "{cluster} has none");
            Ok(())
        })
        .await?;
        self.fleet.recreate_app(cluster).await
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
                "sync": {"revision": self.head, "syncOptions": ["Validate=false"]},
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

    /// How often its status began to say that it waits for the budget. No ruling rests on this.
    pub fn budget_waits(&self) -> usize {
        let seen = self.fleet.seen();
        let history = seen.rollout_history();
        let waits = Vec::from_iter(history.iter().map(|it| text(&it.object, "/status/waitingOn/reason") == "Budget"));
        waits.windows(2).filter(|pair| *pair == [false, true]).count()
    }
}

/// A cluster's name without its fleet's.
fn short(cluster: &str) -> &str {
    cluster.split_once('-').map_or(cluster, |(_, short)| short)
}
