//! Which clusters and apps a stage takes, and how many at once.

use testbed::json_api::text;
use testbed::manifests::stage;

use crate::prelude::*;

#[test]
fn one_canary_in_each_region_goes_before_the_rest_two_at_a_time() {
    shared(async |test| {
        let stages = json!([
            {"name": "canaries", "maxUnavailable": "100%", "clusters": {"topologyKey": "region", "maxClustersPerDomain": 1}},
            {"name": "the rest", "maxUnavailable": 2},
        ]);
        let mut spec = FleetSpec::default().clusters(&[]).rollout(json!({"stages": stages}));
        for (cluster, region) in [("eu-1", "eu"), ("eu-2", "eu"), ("eu-3", "eu"), ("us-1", "us"), ("us-2", "us")] {
            spec = spec.cluster(cluster, json!({"region": region}));
        }
        let fleet = test.fleet(spec).await?;
        let rest = ["eu-2", "eu-3", "us-2"];
        for cluster in rest {
            fleet.set_fate(cluster, "v2", Fate::Hangs).await?;
        }
        fleet.release("v2").await?;
        fleet.until_given("eu-2", "v2").await?;
        fleet.until_given("eu-3", "v2").await?;
        fleet.settle().await?.assert_untouched(&["us-2"]);

        // A slot is refilled as soon as it frees, while the other is still taken.
        fleet.set_fate("eu-3", "v2", Fate::Works).await?;
        fleet.until_given("us-2", "v2").await?;
        for cluster in rest {
            fleet.set_fate(cluster, "v2", Fate::Works).await?;
        }
        let seen = fleet.until_released("v2").await?;
        seen.assert_order("v2", &[&["eu-1", "us-1"], &rest]);
        seen.assert_syncs_each(1);
        assert_eq!(seen.most_in_flight(&rest), 2);
        Ok(())
    });
}

#[test]
fn a_stage_left_with_no_cluster_passes_and_says_why() {
    shared(async |test| {
        let stages = json!([{"name": "one canary", "maxClusters": 1}, {"name": "the rest"}]);
        let spec = FleetSpec::default().clusters(&["only"]).rollout(json!({"stages": stages}));
        let fleet = test.fleet(spec).await?;
        fleet.release("v2").await?;

        let seen = fleet.until_released("v2").await?;
        seen.assert_syncs_each(1);
        assert_ne!(text(seen.rollout(), "/status/stages/1/message"), "");
        Ok(())
    });
}

#[test]
fn a_first_stage_that_matches_nothing_does_not_open_production() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        fleet.edit_rollout(json!({"stages": [stage("cannary", json!({})), stage("prod", json!({}))]})).await?;
        fleet.release("v2").await?;

        fleet.until_says("cannary").await?;
        let seen = fleet.settle().await?;
        seen.assert_syncs_each(0);
        assert_eq!(seen.condition("Ready")["status"], "False");
        Ok(())
    });
}

#[test]
fn an_app_that_matches_no_stage_is_reported_and_never_synced() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small().cluster("lab", json!({}))).await?;
        fleet.release("v2").await?;
        fleet.until_runs("prod-1", "v2").await?;
        fleet.until_phase("Healthy").await?;

        fleet.until_concern("NoStage", "lab").await?;
        let seen = fleet.settle().await?;
        seen.assert_untouched(&["lab"]);
        assert_eq!(seen.syncs().len(), 2);
        Ok(())
    });
}

#[test]
fn seven_stages_order_ten_apps_on_one_cluster() {
    // Not in the order of their names, which is what a tie would fall back on.
    const GROUPS: [&[&str]; 7] =
        [&["network"], &["storage", "certs"], &["db"], &["queue", "cache"], &["api"], &["web", "admin"], &["docs"]];
    shared(async |test| {
        let stages = GROUPS.map(|apps| {
            let selector = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]});
            json!({"name": apps.join(" and "), "applications": {"selector": selector}})
        });
        let spec = FleetSpec::default().clusters(&["only"]).apps(&GROUPS.concat());
        let fleet = test.fleet(spec.rollout(json!({"stages": stages}))).await?;
        fleet.release("v2").await?;

        let seen = fleet.until_released("v2").await?;
        seen.assert_syncs_each(1);
        let ran = seen.ran();
        let of = |apps: &'static [&str]| ran.iter().filter(move |ran| apps.contains(&ran.deployment.as_str()));
        for pair in GROUPS.windows(2) {
            let ready = of(pair[0]).filter_map(|ran| ran.ready).max().expect("they ran");
            let started = of(pair[1]).map(|ran| ran.started).min().expect("they ran");
            assert!(ready < started, "{:?} started before {:?} were ready", pair[1], pair[0]);
        }
        Ok(())
    });
}

#[test]
fn deleting_a_cluster_in_flight_frees_its_slot() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small().cluster("prod-2", json!({}))).await?;
        fleet.set_fate("prod-1", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_given("prod-1", "v2").await?;
        fleet.remove_cluster("prod-1").await?;

        fleet.until_released("v2").await?.assert_syncs_each(1);
        Ok(())
    });
}
