//! Which commits become releases, and the order in which clusters get them.

use testbed::json_api::{EVENT, condition, text};
use testbed::{NAMESPACE, manifests, wait};

use crate::prelude::*;

const PRODUCTION: [&str; 3] = ["prod-1", "prod-2", "prod-3"];
const IN_ORDER: [&str; 4] = ["canary", "prod-1", "prod-2", "prod-3"];

#[test]
fn a_release_crosses_the_fleet_in_order_with_one_pinned_sync_each() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::default()).await?;
        let sha = fleet.release("v2").await?;

        let seen = fleet.until_released("v2").await?;
        seen.assert_sequence("v2", &IN_ORDER);
        seen.assert_syncs_each(1);
        assert_eq!(seen.most_in_flight(&IN_ORDER), 1);
        for sync in seen.syncs() {
            assert_eq!(sync.pins(), [&sha]);
            assert_eq!(sync.operation["sync"]["source"], seen.app(&sync.cluster)["spec"]["source"]);
        }
        assert_eq!(seen.condition("Ready")["status"], "True");
        wait::eventually("the rollout has an Event", || async {
            let events = fleet.hub().list(EVENT, NAMESPACE, "").await?;
            let ours = |event: &serde_json::Value| event["regarding"]["uid"] == seen.rollout()["metadata"]["uid"];
            anyhow::ensure!(events.iter().any(ours), "it has none");
            Ok(())
        })
        .await
    });
}

#[test]
fn ready_turns_false_before_the_first_sync() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        assert_eq!(fleet.record().await?.condition("Ready")["status"], "True");
        fleet.release("v2").await?;

        let seen = fleet.until_released("v2").await?;
        let first_sync = seen.syncs()[0].requested;
        let history = seen.rollout_history();
        let stored = history.iter().rfind(|change| change.revision < first_sync);
        let stored = stored.expect("status is written before the first sync");
        assert_eq!(condition(&stored.object, "Ready")["status"], "False");
        Ok(())
    });
}

#[test]
fn the_canary_goes_first_though_only_production_has_heard() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::default()).await?;
        fleet.commit_version("v2").await?;
        fleet.refresh(&["prod-2"]).await?;

        let seen = fleet.until_released("v2").await?;
        seen.assert_sequence("v2", &IN_ORDER);
        seen.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn a_commit_that_nobody_has_heard_of_does_not_ride_along() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        fleet.set_fate("canary", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_given("canary", "v2").await?;
        // Argo CD looks at Git once more when the sync ends.
        fleet.settle().await?;
        fleet.commit_version("v3").await?;
        fleet.set_fate("canary", "v2", Fate::Works).await?;
        fleet.until("production is synced", |seen| !seen.versions("prod-1").is_empty()).await?;

        fleet.refresh_all().await?;
        fleet.until_released("v3").await?.assert_sequence("v3", &["canary", "prod-1"]);
        Ok(())
    });
}

#[test]
fn a_newer_release_starts_again_at_the_canary_within_the_budget() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::default()).await?;
        fleet.set_fate("prod-2", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_given("prod-2", "v2").await?;
        fleet.release("v3").await?;
        fleet.settle().await?;
        fleet.set_fate("prod-2", "v2", Fate::Works).await?;

        let seen = fleet.until_released("v3").await?;
        seen.assert_order("v3", &[&["canary"], &PRODUCTION]);
        seen.assert_never_ran("v2", &["prod-3"]);
        assert_eq!(seen.most_in_flight(&PRODUCTION), 1);
        Ok(())
    });
}

#[test]
fn under_finish_a_run_ends_before_the_newest_release_starts() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small().rollout(json!({"onNewRelease": "Finish"}))).await?;
        fleet.set_fate("canary", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_given("canary", "v2").await?;
        fleet.settle().await?;
        fleet.set_fate("prod-1", "v2", Fate::Hangs).await?;
        fleet.set_fate("canary", "v2", Fate::Works).await?;
        fleet.until_given("prod-1", "v2").await?;
        fleet.release("v3").await?;
        fleet.release("v4").await?;
        assert_eq!(fleet.settle().await?.versions("canary"), ["v2"]);
        fleet.set_fate("prod-1", "v2", Fate::Works).await?;

        let seen = fleet.until_released("v4").await?;
        assert_eq!(seen.versions("canary"), ["v2", "v4"]);
        assert_eq!(seen.versions("prod-1"), ["v2", "v4"]);
        Ok(())
    });
}

#[test]
fn a_commit_reverted_before_the_canary_heard_of_it_runs_nowhere() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        // The pause keeps echelon from telling the canary in between.
        fleet.edit_rollout(json!({"paused": true})).await?;
        fleet.until_phase("Paused").await?;
        let bad = fleet.commit_version("v2-bad").await?;
        fleet.refresh(&["prod-1"]).await?;
        fleet.git.revert(&bad).await?;
        fleet.edit_rollout(json!({"paused": false})).await?;

        fleet.until_phase("Healthy").await?;
        fleet.settle().await?.assert_untouched(&["canary", "prod-1"]);
        Ok(())
    });
}

#[test]
fn a_revert_during_the_canarys_sync_is_no_pass() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        fleet.set_fate("canary", "migration", Fate::Hangs).await?;
        fleet.git.write("web/hook.yaml", manifests::hook("PreSync", "migration"))?;
        let sha = fleet.release("v2").await?;
        fleet
            .until("the canary waits for its hook", |seen| {
                text(seen.app("canary"), "/status/operationState/message").contains("hook")
            })
            .await?;
        fleet.git.revert(&sha).await?;
        fleet.refresh_all().await?;
        let seen = fleet.settle().await?;
        assert_eq!(text(seen.app("canary"), "/status/sync/status"), "Synced");
        fleet.set_fate("canary", "migration", Fate::Works).await?;
        fleet.until_given("canary", "v2").await?;

        let seen = fleet.until_released("v1").await?;
        assert_eq!(seen.versions("canary"), ["v2", "v1"]);
        seen.assert_untouched(&["prod-1"]);
        Ok(())
    });
}

#[test]
fn a_force_push_back_is_a_release() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        let first = fleet.git.head().await?;
        fleet.release("v2").await?;
        fleet.until_released("v2").await?;
        fleet.git.force_push(&first).await?;
        fleet.refresh_all().await?;

        let seen = fleet.until_released("v1").await?;
        seen.assert_sequence("v1", &["canary", "prod-1"]);
        seen.assert_syncs_each(2);
        Ok(())
    });
}

#[test]
fn a_paused_rollout_holds_a_release_until_it_is_resumed() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        fleet.set_fate("canary", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_given("canary", "v2").await?;
        fleet.edit_rollout(json!({"paused": true})).await?;
        fleet.until_phase("Paused").await?;
        fleet.set_fate("canary", "v2", Fate::Works).await?;
        fleet.until_runs("canary", "v2").await?;
        fleet.settle().await?.assert_untouched(&["prod-1"]);

        fleet.edit_rollout(json!({"paused": false})).await?;
        fleet.until_released("v2").await?.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn the_first_run_of_a_fleet_that_was_never_synced_is_an_ordinary_one() {
    shared(async |test| {
        test.echelon().await?;
        let fleet = test.empty_fleet(FleetSpec::small()).await?;
        fleet.create_apps().await?;
        fleet.create_rollout().await?;

        let seen = fleet.until_released("v1").await?;
        seen.assert_sequence("v1", &["canary", "prod-1"]);
        seen.assert_syncs_each(1);
        Ok(())
    });
}
