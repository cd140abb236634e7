//! Clusters that turn unwell after they were done.

use std::time::{Duration, Instant};

use testbed::json_api::{DEPLOYMENT, text};
use testbed::manifests::stage;
use testbed::{Fleet, Record};
use tokio::time::sleep;

use super::{BAKE, DEADLINE, baking, has_waited_for, release_into_bake, seconds, sparing, until_stopped_at_canary};
use crate::prelude::*;

async fn until_reads(fleet: &Fleet, cluster: &str, health: &str) -> Result<()> {
    let reads = |seen: &Record| text(seen.app(cluster), "/status/health/status") == health;
    fleet.until(&format!("Argo CD reads {cluster} as {health}"), reads).await
}

async fn crash(fleet: &Fleet, cluster: &str) -> Result<()> {
    fleet.set_fate(cluster, "v2", Fate::Crashes).await?;
    until_reads(fleet, cluster, "Progressing").await
}

async fn recover(fleet: &Fleet, cluster: &str) -> Result<()> {
    fleet.set_fate(cluster, "v2", Fate::Works).await?;
    until_reads(fleet, cluster, "Healthy").await
}

#[test]
fn a_canary_that_crashes_in_its_bake_fails() {
    shared(async |test| {
        let fleet = test.fleet(baking(json!({"progressDeadline": seconds(DEADLINE)}))).await?;
        let sha = release_into_bake(&fleet).await?;
        let baking = fleet.record().await?.now();
        crash(&fleet, "canary").await?;

        let seen = until_stopped_at_canary(&fleet).await?;
        assert!(has_waited_for(&seen, "Health", baking));
        // That Argo CD never calls this Degraded is what makes it hard to notice.
        let history = seen.app_history_of("canary");
        assert!(history.iter().all(|change| text(&change.object, "/status/health/status") != "Degraded"));
        let waited = test.echelon().await?.cli(&["wait", &fleet.name, "--revision", &sha]).await?;
        assert_eq!(waited.code, Some(3), "{waited:#?}");
        Ok(())
    });
}

#[test]
fn a_canary_that_flaps_fails() {
    const SPELL: Duration = Duration::from_secs(4);
    shared(async |test| {
        let fleet = test.fleet(baking(json!({"progressDeadline": seconds(DEADLINE)}))).await?;
        release_into_bake(&fleet).await?;
        let flap = async {
            loop {
                crash(&fleet, "canary").await?;
                sleep(SPELL).await;
                recover(&fleet, "canary").await?;
                sleep(SPELL).await;
            }
        };
        tokio::select! {
            broken = flap => broken,
            stopped = until_stopped_at_canary(&fleet) => stopped.map(drop),
        }
    });
}

#[test]
fn a_canary_that_scales_up_in_its_bake_passes_a_little_later() {
    const MAX_DEGRADED: Duration = Duration::from_secs(2);
    shared(async |test| {
        // As for any Deployment that an autoscaler owns.
        let replicas = json!([{"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"]}]);
        let spec = baking(json!({"maxDegraded": seconds(MAX_DEGRADED)}));
        let fleet = test.fleet(spec.template(json!({"ignoreDifferences": replicas}))).await?;
        release_into_bake(&fleet).await?;
        let done_at = |seen: &Record| text(seen.rollout(), "/status/stages/0/doneAt").to_owned();
        let began = done_at(&fleet.record().await?);

        fleet.set_fate("canary", "v2", Fate::Hangs).await?;
        let two = json!({"spec": {"replicas": 2}});
        fleet.member().patch(DEPLOYMENT, &fleet.full_name("canary"), "web", &two).await?;
        until_reads(&fleet, "canary", "Progressing").await?;
        sleep(Duration::from_secs(3)).await;
        let scaled = Instant::now();
        recover(&fleet, "canary").await?;

        let seen = fleet.until_released("v2").await?;
        seen.assert_syncs_each(1);
        seen.assert_baked("v2", "canary", BAKE);
        assert!(seen.syncs_of("prod-1")[0].requested_at >= scaled + MAX_DEGRADED);
        assert_eq!(done_at(&seen), began, "the bake began again");
        Ok(())
    });
}

/// Production alone, one cluster at a time and without a bake. A crash within `maxDegraded` of
/// being done counts at once, so that is long.
fn unbaked(clusters: &[&str]) -> FleetSpec {
    FleetSpec::default().clusters(clusters).rollout(json!({
        "maxDegraded": "60s",
        "requeue": {"selector": {"matchLabels": {"drained": "true"}}, "interval": "1h"},
        "stages": [stage("prod", json!({}))],
    }))
}

#[test]
fn a_cluster_that_goes_down_just_after_it_is_done_holds_the_next() {
    shared(async |test| {
        // The drain keeps the second from starting in the very moment that the first is done.
        let fleet = test.fleet(unbaked(&["prod-1", "prod-2"]).cluster("prod-2", json!({"drained": "true"}))).await?;
        fleet.release("v2").await?;
        fleet.until("prod-1 is done", |seen| seen.runs("prod-1", "v2") && seen.waits_for() == "Drained").await?;
        crash(&fleet, "prod-1").await?;
        fleet.settle().await?;
        fleet.label("prod-2", json!({"drained": null})).await?;
        sparing(&fleet, &["prod-2"], "it waits for health", |seen| seen.waits_for() == "Health").await?;

        recover(&fleet, "prod-1").await?;
        fleet.until_released("v2").await?.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn a_cluster_that_goes_down_while_the_next_is_in_flight_holds_the_third() {
    shared(async |test| {
        let fleet = test.fleet(unbaked(&["prod-1", "prod-2", "prod-3"])).await?;
        fleet.set_fate("prod-2", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_given("prod-2", "v2").await?;
        crash(&fleet, "prod-1").await?;
        recover(&fleet, "prod-2").await?;
        let is_second_done = |seen: &Record| text(seen.rollout(), "/status/waitingOn/cluster").ends_with("prod-1");
        let seen = sparing(&fleet, &["prod-3"], "it waits for prod-1", is_second_done).await?;
        assert_eq!(seen.waits_for(), "Health");

        recover(&fleet, "prod-1").await?;
        fleet.until_released("v2").await?.assert_syncs_each(1);
        Ok(())
    });
}
