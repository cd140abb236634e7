//! Reading a fleet's record, and waiting on it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::Fleet;
use crate::json_api::{APPLICATION, ROLLOUT, revision, text};
use crate::{Kind, NAMESPACE, Record, wait};

impl Fleet {
    /// The record, complete up to this moment.
    pub async fn record(&self) -> Result<Record> {
        for kind in [ROLLOUT, APPLICATION, self.spec.workload_kind] {
            let live = self.live(kind).await?;
            let caught_up = |seen: &Record| live.iter().all(|object| seen.has_seen(kind, object));
            self.until("the record has caught up", caught_up).await?;
        }
        Ok(self.seen().clone())
    }

    /// Starts the record's history afresh, so that assertions see only what follows.
    pub async fn forget_history(&self) -> Result<()> {
        self.record().await?;
        self.seen().forget_history();
        Ok(())
    }

    /// Waits until `condition` holds. `what` completes the sentence "gave up waiting until".
    pub async fn until(&self, what: &str, mut condition: impl FnMut(&Record) -> bool) -> Result<()> {
        wait::until(what, || condition(&self.seen())).await
    }

    /// Waits until the rollout is in `phase`, which it may be already.
    pub async fn until_phase(&self, phase: &str) -> Result<Record> {
        self.until(&format!("the rollout is {phase}"), |seen| seen.phase() == phase).await?;
        self.record().await
    }

    /// Waits until the rollout's message contains `words`.
    pub async fn until_says(&self, words: &str) -> Result<Record> {
        let what = format!("the rollout says {words:?}");
        self.until(&what, |seen| seen.message().contains(words)).await?;
        self.record().await
    }

    /// Waits until `words` stand anywhere in the rollout's status.
    pub async fn until_reports(&self, words: &str) -> Result<Record> {
        let what = format!("the status mentions {words:?}");
        self.until(&what, |seen| seen.reports(words)).await?;
        self.record().await
    }

    /// Waits until the rollout lists a cluster under `attention`, as `kind`.
    pub async fn until_concern(&self, kind: &str, cluster: &str) -> Result<Record> {
        let what = format!("the status lists {cluster} as {kind}");
        self.until(&what, |seen| !seen.concern(kind, cluster).is_null()).await?;
        self.record().await
    }

    /// Waits until a cluster is ready on `version`.
    pub async fn until_runs(&self, cluster: &str, version: &str) -> Result<()> {
        self.until(&format!("{cluster} runs {version}"), |seen| seen.runs(cluster, version)).await
    }

    /// Waits until a cluster has been given `version`, ready or not.
    pub async fn until_given(&self, cluster: &str, version: &str) -> Result<()> {
        let what = format!("{cluster} is given {version}");
        self.until(&what, |seen| seen.versions(cluster).contains(&version)).await
    }

    /// Waits until every cluster is ready on `version`, and the rollout has turned Healthy since.
    pub async fn until_released(&self, version: &str) -> Result<Record> {
        let clusters = self.clusters();
        self.until(&format!("{version} is everywhere and the rollout is Healthy"), |seen| {
            let reported = revision(seen.rollout());
            let arrived = |cluster: &String| seen.running_since(cluster, version).is_some_and(|ready| ready < reported);
            seen.phase() == "Healthy" && clusters.iter().all(arrived)
        })
        .await?;
        self.record().await
    }

    /// Gives echelon time to do something wrong: waits until no sync has been requested for two
    /// seconds. A slow machine can make this miss a fault, but never invent one.
    pub async fn settle(&self) -> Result<Record> {
        let deadline = Instant::now() + wait::patience();
        let mut before = self.record().await?;
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            let after = self.record().await?;
            if after.syncs().len() == before.syncs().len() {
                return Ok(after);
            }
            ensure!(Instant::now() < deadline, "syncs keep being requested");
            before = after;
        }
    }

    /// The fleet's objects of a recorded kind, from the API server.
    pub(super) async fn live(&self, kind: Kind<'_>) -> Result<Vec<Value>> {
        let (listed, starts_with_fleet) = match kind {
            APPLICATION => {
                let ours = format!("{}={}", super::FLEET_LABEL, self.name);
                (self.hub().list(kind, NAMESPACE, &ours).await, "/metadata/name")
            }
            ROLLOUT => (self.hub().list(kind, NAMESPACE, "").await, "/metadata/name"),
            _ => (self.member().list(kind, "", "").await, "/metadata/namespace"),
        };
        let mut objects = match listed {
            Err(error) if is_unknown_kind(&error) => Vec::new(),
            other => other?,
        };
        objects.retain(|object| text(object, starts_with_fleet).split('-').next() == Some(&self.name));
        Ok(objects)
    }
}

/// A bed has no CRDs for a controller that has not started.
pub(super) fn is_unknown_kind(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404)
}
