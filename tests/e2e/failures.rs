//! A failed release goes no further.

use testbed::json_api::text;
use testbed::manifests::{hook, stage};

use crate::prelude::*;

#[test]
fn a_degraded_canary_stops_the_release_whatever_unrelated_commits_follow() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        fleet.release("v2-bad").await?;
        let seen = fleet.until_phase("Failed").await?;
        assert!(seen.message().contains(&fleet.full_name("canary")), "{}", seen.message());
        assert_eq!(seen.condition("Ready")["status"], "False");

        for _ in 0..2 {
            fleet.unrelated_commit().await?;
        }
        let seen = fleet.settle().await?;
        seen.assert_untouched(&["prod-1"]);
        assert_eq!((seen.phase(), seen.syncs_of("canary").len()), ("Failed", 1));

        fleet.release("v3").await?;
        let seen = fleet.until_released("v3").await?;
        seen.assert_sequence("v3", &["canary", "prod-1"]);
        assert_eq!(seen.versions("prod-1"), ["v3"]);
        Ok(())
    });
}

#[test]
fn a_failed_hook_fails_the_run_though_the_app_is_synced_and_healthy() {
    shared(async |test| {
        let spec = FleetSpec::small().rollout(json!({"sync": {"retry": {"limit": 0}}}));
        let fleet = test.fleet(spec).await?;
        fleet.set_fate("canary", "smoke", Fate::Fails).await?;
        fleet.git.write("web/hook.yaml", hook("PostSync", "smoke"))?;
        fleet.release("v2").await?;
        fleet.until_phase("Failed").await?;

        fleet.unrelated_commit().await?;
        let seen = fleet.settle().await?;
        assert_eq!(text(seen.app("canary"), "/status/sync/status"), "Synced");
        assert_eq!(text(seen.app("canary"), "/status/health/status"), "Healthy");
        assert_eq!(seen.phase(), "Failed");
        seen.assert_untouched(&["prod-1"]);

        // Once the cause is gone, a retry syncs the canary again, so that its hook runs again.
        fleet.set_fate("canary", "smoke", Fate::Works).await?;
        test.echelon().await?.cli(&["retry", &fleet.name, "--yes"]).await?.success()?;
        let seen = fleet.until_released("v2").await?;
        let outcomes: Vec<_> = seen.syncs().iter().map(|sync| (&*sync.cluster, &*sync.outcome)).collect();
        assert_eq!(outcomes, [("canary", "Failed"), ("canary", "Succeeded"), ("prod-1", "Succeeded")]);
        Ok(())
    });
}

#[test]
fn an_unreachable_canary_is_named_and_fails_at_the_deadline() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small().rollout(json!({"progressDeadline": "5s"}))).await?;
        fleet.port("canary").black_hole().await?;
        fleet.release("v2").await?;

        let seen = fleet.until_phase("Failed").await?;
        assert!(seen.message().contains(&fleet.full_name("canary")), "{}", seen.message());
        assert!(seen.message().contains("within 5s"), "{}", seen.message());
        assert_eq!(text(seen.app("canary"), "/status/health/status"), "Healthy");
        let seen = fleet.settle().await?;
        assert_eq!(seen.syncs_of("canary").len(), 1);
        seen.assert_untouched(&["prod-1"]);
        Ok(())
    });
}

#[test]
fn manifests_that_do_not_render_get_no_sync_and_argo_cds_error() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        fleet.git.write("web/broken.yaml", "apiVersion: v1\nkind: [ConfigMap\nmetadata: {}\n")?;
        fleet.release("v2").await?;
        fleet.until_reports("broken.yaml").await?;
        fleet.settle().await?.assert_syncs_each(0);

        fleet.git.remove("web/broken.yaml")?;
        fleet.release("v3").await?;
        let seen = fleet.until_released("v3").await?;
        seen.assert_sequence("v3", &["canary", "prod-1"]);
        seen.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn a_stage_goes_on_until_it_has_more_failures_than_it_allows() {
    shared(async |test| {
        let spec = FleetSpec::default()
            .clusters(&["prod-1", "prod-2", "prod-3", "prod-4"])
            .rollout(json!({"stages": [stage("prod", json!({"maxFailures": 1}))]}));
        let fleet = test.fleet(spec).await?;
        for cluster in ["prod-1", "prod-3"] {
            fleet.set_fate(cluster, "v2", Fate::Fails).await?;
        }
        fleet.release("v2").await?;
        fleet.until_phase("Failed").await?;
        assert_eq!(fleet.settle().await?.reached("v2"), ["prod-1", "prod-2", "prod-3"]);

        // Those that failed go first in the next run.
        fleet.release("v3").await?;
        let seen = fleet.until_released("v3").await?;
        seen.assert_order("v3", &[&["prod-1", "prod-3"], &["prod-2", "prod-4"]]);
        Ok(())
    });
}

#[test]
fn a_cluster_that_joins_behind_a_halted_release_gets_the_last_good_one() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        fleet.release("v2-bad").await?;
        fleet.until_phase("Failed").await?;
        fleet.add_cluster("prod-2", json!({})).await?;
        fleet.until_runs("prod-2", "v1").await?;

        let seen = fleet.settle().await?;
        assert_eq!(seen.versions("prod-2"), ["v1"]);
        assert_eq!(seen.syncs_of("prod-2").len(), 1);
        assert_eq!(seen.phase(), "Failed");
        seen.assert_untouched(&["prod-1"]);
        Ok(())
    });
}
