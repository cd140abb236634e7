//! One cluster's sync: pruning, waves, retries, and when it counts as done.

use serde_json::Value;
use testbed::json_api::{APPLICATION, CONFIG_MAP, text};
use testbed::manifests::{config_map, deployment, hook, merged};
use testbed::{NAMESPACE, harness};

use crate::prelude::*;

fn annotated(object: Value, key: &str, value: &str) -> Value {
    merged(object, &json!({"metadata": {"annotations": {key: value}}}))
}

/// Just after each sync, Argo CD says Succeeded while its Healthy is still the old version's.
#[test]
fn a_succeeded_operation_is_not_done_until_the_new_version_is_healthy() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::default()).await?;
        let order = ["canary", "prod-1", "prod-2", "prod-3"];
        for cluster in order {
            fleet.set_fate(cluster, "v2", Fate::Hangs).await?;
        }
        fleet.release("v2").await?;
        for (index, cluster) in order.into_iter().enumerate() {
            let succeeded =
                |seen: &testbed::Record| seen.syncs_of(cluster).iter().any(|sync| sync.outcome == "Succeeded");
            fleet.until(&format!("the sync of {cluster} has succeeded"), succeeded).await?;
            fleet.settle().await?.assert_untouched(&order[index + 1..]);
            fleet.set_fate(cluster, "v2", Fate::Works).await?;
        }
        fleet.until_released("v2").await?.assert_sequence("v2", &order);
        Ok(())
    });
}

#[test]
fn a_leftover_that_is_not_pruned_costs_one_sync_and_a_note() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small().file("web/old.yaml", config_map("old", "1"))).await?;
        fleet.git.remove("web/old.yaml")?;
        fleet.release("v2").await?;
        let seen = fleet.until_released("v2").await?;
        assert_eq!(text(seen.app("canary"), "/status/sync/status"), "OutOfSync");
        fleet.until_concern("AwaitingPrune", "canary").await?;

        fleet.unrelated_commit().await?;
        let seen = fleet.settle().await?;
        seen.assert_sequence("v2", &["canary", "prod-1"]);
        seen.assert_syncs_each(1);
        fleet.until_phase("Healthy").await?;
        fleet.member().get(CONFIG_MAP, &fleet.full_name("prod-1"), "old").await.map(drop)
    });
}

#[test]
fn a_prune_that_needs_confirming_is_shown_as_waiting_for_a_person() {
    const APPROVED: &str = "argocd.argoproj.io/deletion-approved";
    shared(async |test| {
        if test.bed.argocd.version < (2, 14) {
            harness::say_skipped("Prune=confirm, which this Argo CD lacks");
            return Ok(());
        }
        let guarded = annotated(config_map("data", "1"), "argocd.argoproj.io/sync-options", "Prune=confirm");
        let spec = FleetSpec::small()
            .file("web/data.yaml", guarded)
            .set(json!({"preservedFields": {"annotations": [APPROVED]}}))
            .rollout(json!({"sync": {"prune": true}}));
        let fleet = test.fleet(spec).await?;
        fleet.git.remove("web/data.yaml")?;
        fleet.release("v2").await?;

        for cluster in ["canary", "prod-1"] {
            let name = fleet.full_name(cluster);
            fleet
                .until(&format!("the rollout waits for a confirmation on {cluster}"), |seen| {
                    seen.phase() == "Waiting" && seen.message().contains("confirm") && seen.message().contains(&name)
                })
                .await?;
            let patch = json!({"metadata": {"annotations": {APPROVED: chrono::Utc::now().to_rfc3339()}}});
            fleet.hub().patch(APPLICATION, NAMESPACE, &fleet.app_name(cluster), &patch).await?;
        }
        let seen = fleet.until_released("v2").await?;
        seen.assert_sequence("v2", &["canary", "prod-1"]);
        seen.assert_syncs_each(1);
        assert_eq!(fleet.member().find(CONFIG_MAP, &fleet.full_name("prod-1"), "data").await?, None);
        Ok(())
    });
}

#[test]
fn one_operation_runs_through_every_sync_wave() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        fleet.set_fate("canary", "db1", Fate::Hangs).await?;
        let early = annotated(deployment("db", "db1"), "argocd.argoproj.io/sync-wave", "-1");
        fleet.git.write("web/db.yaml", early)?;
        fleet.release("v2").await?;
        fleet.until_given("canary", "db1").await?;
        assert_eq!(fleet.settle().await?.reached("v2"), [""; 0]);
        // The early wave's health must not pass for the last one's.
        fleet.set_fate("canary", "v2", Fate::Hangs).await?;
        fleet.set_fate("canary", "db1", Fate::Works).await?;
        fleet.until_given("canary", "v2").await?;
        fleet.settle().await?.assert_untouched(&["prod-1"]);
        fleet.set_fate("canary", "v2", Fate::Works).await?;
        fleet.until_given("prod-1", "v2").await?;

        let seen = fleet.until_phase("Healthy").await?;
        seen.assert_syncs_each(1);
        seen.assert_sequence("v2", &["canary", "prod-1"]);
        assert_eq!(seen.versions("prod-1"), ["db1", "v2"]);
        Ok(())
    });
}

/// Argo CD merges a new operation into the stored one, so an old `resources` list could survive.
#[test]
fn an_earlier_partial_sync_does_not_narrow_the_next() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small().file("web/settings.yaml", config_map("settings", "1"))).await?;
        let only = json!({"resources": [{"kind": "ConfigMap", "name": "settings"}]});
        fleet.sync_by_hand("canary", only).await?;
        fleet.forget_history().await?;
        fleet.git.write("web/settings.yaml", config_map("settings", "2"))?;
        fleet.release("v2").await?;

        let seen = fleet.until_released("v2").await?;
        seen.assert_syncs_each(1);
        let stored = &seen.app("canary")["status"]["operationState"]["operation"]["sync"];
        assert_eq!(stored["resources"], Value::Null);
        Ok(())
    });
}

#[test]
fn a_sync_that_works_on_its_retry_passes() {
    shared(async |test| {
        let retry = json!({"limit": 100, "backoff": {"duration": "1s", "factor": 1}});
        let fleet = test.fleet(FleetSpec::small().template(json!({"syncPolicy": {"retry": retry}}))).await?;
        fleet.set_fate("canary", "migration", Fate::Fails).await?;
        fleet.git.write("web/hook.yaml", hook("PreSync", "migration"))?;
        fleet.release("v2").await?;
        fleet
            .until("the canary's sync has failed once", |seen| {
                seen.app("canary")["status"]["operationState"]["retryCount"].as_u64() >= Some(1)
            })
            .await?;
        fleet.set_fate("canary", "migration", Fate::Works).await?;

        let seen = fleet.until_released("v2").await?;
        seen.assert_sequence("v2", &["canary", "prod-1"]);
        seen.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn a_sync_by_hand_to_the_pin_is_not_repeated() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        fleet.set_fate("canary", "v2", Fate::Hangs).await?;
        let sha = fleet.release("v2").await?;
        fleet.until_given("canary", "v2").await?;
        fleet.sync_by_hand("prod-1", json!({"revision": sha})).await?;
        fleet.until_runs("prod-1", "v2").await?;
        fleet.refresh(&["prod-1"]).await?;
        fleet.set_fate("canary", "v2", Fate::Works).await?;

        fleet.until_released("v2").await?.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn drift_is_reported_and_left_alone() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small().file("web/settings.yaml", config_map("settings", "1"))).await?;
        let edit = json!({"data": {"value": "edited on the cluster"}});
        fleet.member().patch(CONFIG_MAP, &fleet.full_name("prod-1"), "settings", &edit).await?;

        fleet.until_concern("Drifted", "prod-1").await?;
        fleet.settle().await?.assert_syncs_each(0);
        Ok(())
    });
}
