//! Waiting on a mixed fleet.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures::future::try_join_all;
use serde_json::Value;
use testbed::Record;
use testbed::in_cluster::{Happening, Pods};
use testbed::json_api::{condition, items, text};
use testbed::wait::{eventually, until};

use super::Mixed;
use crate::prelude::*;

impl Mixed {
    pub async fn until_pods_are(&self, cluster: &str, what: &str, condition: impl Fn(&Pods) -> bool) -> Result<()> {
        let reached = until(&format!("{cluster} has {what}"), || condition(&self.pods(cluster))).await;
        reached.with_context(|| format!("{cluster} has {}", self.pods(cluster)))
    }

    /// Waits until a cluster has pods, all ready on `version`.
    pub async fn until_pods(&self, cluster: &str, version: &str) -> Result<()> {
        self.until_pods_are(cluster, &format!("only ready pods of {version}"), |pods| pods.of("web").all_run(version))
            .await
    }

    /// Waits until each cluster has at least `count` pods of a version, ready or not.
    pub async fn until_each_has(&self, count: usize, version: &str) -> Result<()> {
        let what = format!("{count} pods of {version}");
        let reached = |cluster| self.until_pods_are(cluster, &what, |pods| pods.on(version) >= count);
        try_join_all(self.names().map(reached)).await.map(drop)
    }

    /// Waits until every cluster has only ready pods of `version`, and the rollout is in `phase`.
    /// It gives up at once if the rollout fails meanwhile.
    pub async fn until_all(&self, version: &str, phase: &str) -> Result<Record> {
        let arrival = async {
            try_join_all(self.names().map(|cluster| self.until_pods(cluster, version))).await?;
            self.until_phase(phase).await
        };
        let failure = async {
            // After `retry`, the failure of the run before may still show.
            self.until("the rollout moves", |seen| seen.phase() != "Failed").await?;
            self.until_phase("Failed").await
        };
        tokio::select! {
            seen = arrival => seen,
            Ok(seen) = failure => anyhow::bail!("{version} has not arrived: {}", seen.message()),
        }
    }

    /// A cluster's entries in `status.workloads`.
    pub fn listed<'a>(&self, seen: &'a Record, cluster: &str) -> Vec<&'a Value> {
        let entries = items(seen.rollout(), "/status/workloads").iter();
        entries.filter(|entry| text(entry, "/cluster") == self.full_name(cluster)).collect()
    }

    /// Waits until the rollout's status shows a cluster waiting at a step.
    pub async fn until_waits(&self, cluster: &str, step: u16) -> Result<()> {
        self.until(&format!("{cluster} waits at step {step}"), |seen| {
            self.listed(seen, cluster).iter().any(|entry| entry["state"] == "Waiting" && entry["step"] == step)
        })
        .await
    }

    /// Waits until each cluster has the ready pods of its first step, and the status shows it waiting there.
    pub async fn until_first_steps(&self, version: &str) -> Result<()> {
        for cluster in self.names() {
            let (step, count) = self.runs(cluster).first_stop();
            self.until_pods_are(cluster, "the pods of its first step", |pods| pods.ready_on(version) >= count).await?;
            self.ensure_first_steps_held(version)?;
            self.until_waits(cluster, step).await?;
        }
        Ok(())
    }

    /// Waits until a cluster's own controller has paused at a step, whatever echelon makes of it.
    pub async fn until_pauses(&self, cluster: &str, step: u16) -> Result<()> {
        let pause = Happening::Waits(step.into());
        until(&format!("{cluster} pauses at step {step}"), || self.when(cluster, &pause).is_some()).await
    }

    /// Waits on the object that has a cluster's steps.
    pub async fn until_object(&self, cluster: &str, what: &str, condition: impl Fn(&Value) -> bool) -> Result<()> {
        eventually(&format!("in {cluster}, {what}"), || async {
            let object = self.object(cluster).await?;
            ensure!(
                condition(&object),
                "{} {} {}",
                object["metadata"]["annotations"],
                object["spec"],
                object["status"]
            );
            Ok(())
        })
        .await
    }

    /// Waits until Kruise gives one of these reasons for its Rollout's progress.
    pub async fn until_kruise_is(&self, cluster: &str, reasons: &[&str]) -> Result<()> {
        let has_reason = |rollout: &Value| reasons.contains(&text(condition(rollout, "Progressing"), "/reason"));
        self.until_object(cluster, &format!("Kruise is {reasons:?}"), has_reason).await
    }

    pub async fn until_unmarked(&self) -> Result<()> {
        for cluster in self.names() {
            self.until_unmarked_in(cluster).await?;
        }
        Ok(())
    }

    pub async fn until_unmarked_in(&self, cluster: &str) -> Result<()> {
        let is_unmarked = |object: &Value| {
            let annotations = object["metadata"]["annotations"].as_object();
            !annotations
                .into_iter()
                .flatten()
                .any(|(key, _)| key.starts_with("echelon.dev/") && !key.ends_with("/skip-resume"))
        };
        self.until_object(cluster, "echelon's marks are gone", is_unmarked).await
    }

    /// Gives echelon time to do something wrong, and fails as soon as `check` does. A slow machine
    /// can make this miss a fault, but never invent one.
    pub async fn throughout(&self, seconds: u64, check: impl Fn(&Record) -> Result<()>) -> Result<()> {
        let end = Instant::now() + Duration::from_secs(seconds);
        let mut outcome = Ok(());
        self.until("the time is up", |seen| {
            outcome = check(seen);
            outcome.is_err() || Instant::now() > end
        })
        .await?;
        outcome
    }

    /// For some seconds, no cluster takes a version past its first step.
    pub async fn holds_first_steps(&self, seconds: u64, version: &str) -> Result<()> {
        self.throughout(seconds, |_| self.ensure_first_steps_held(version)).await
    }
}
