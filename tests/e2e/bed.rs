//! The bed itself, without echelon: the other tests are only as good as what it records.

use std::panic::{AssertUnwindSafe, catch_unwind};

use testbed::json_api::text;

use crate::prelude::*;

#[test]
fn the_record_catches_a_release_that_breaks_the_promises() {
    shared(async |test| {
        let fleet = test.fleet_without_rollout(FleetSpec::small()).await?;
        fleet.set_fate("canary", "v2", Fate::Hangs).await?;
        let pin = json!({"revision": fleet.release("v2").await?});
        fleet.sync_by_hand("canary", pin.clone()).await?;
        fleet.sync_by_hand("prod-1", pin.clone()).await?;
        fleet.until_runs("prod-1", "v2").await?;
        fleet.set_fate("canary", "v2", Fate::Works).await?;
        fleet.until_runs("canary", "v2").await?;

        let seen = fleet.record().await?;
        seen.assert_syncs_each(1);
        seen.assert_order("v2", &[&["canary", "prod-1"]]);
        assert_eq!(seen.most_in_flight(&["canary", "prod-1"]), 2);
        let fails = |check: &dyn Fn()| catch_unwind(AssertUnwindSafe(check)).is_err();
        assert!(fails(&|| seen.assert_sequence("v2", &["canary", "prod-1"])));
        assert!(fails(&|| seen.assert_sequence("v2", &["canary"])));
        assert!(fails(&|| seen.assert_never_ran("v2", &["prod-1"])));
        assert!(fails(&|| seen.assert_untouched(&["prod-1"])));

        fleet.sync_by_hand("prod-1", pin).await?;
        let seen = fleet.record().await?;
        assert!(fails(&|| seen.assert_syncs_each(1)));
        Ok(())
    });
}

#[test]
fn a_version_can_fail_in_one_cluster_or_in_all() {
    shared(async |test| {
        let fleet = test.fleet_without_rollout(FleetSpec::small()).await?;
        fleet.set_fate("prod-1", "v2", Fate::Fails).await?;
        for (version, cluster, health) in
            [("v2", "prod-1", "Degraded"), ("v2", "canary", "Healthy"), ("v3-bad", "canary", "Degraded")]
        {
            let sha = fleet.release(version).await?;
            fleet.sync_by_hand(cluster, json!({"revision": sha})).await?;
            fleet
                .until(&format!("{cluster} is {health} on {version}"), |seen| {
                    let app = seen.app(cluster);
                    text(app, "/status/sync/status") == "Synced" && text(app, "/status/health/status") == health
                })
                .await?;
        }
        assert_eq!(fleet.record().await?.versions("canary"), ["v2", "v3-bad"]);
        Ok(())
    });
}

#[test]
fn argo_cd_comes_back_after_an_exclusive_test_kills_it() {
    exclusive(async |test| {
        let fleet = test.fleet_without_rollout(FleetSpec::default().clusters(&["canary"])).await?;
        test.bed.argocd.application_controller.kill();
        test.bed.argocd.redis.kill();
        test.bed.restore().await?;
        fleet.release("v2").await?;
        fleet.sync_by_hand("canary", json!({})).await?;
        fleet.until_runs("canary", "v2").await
    });
}
