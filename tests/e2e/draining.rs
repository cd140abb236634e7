//! Nothing is asked of a cluster while it is drained or skipped.

use serde_json::Value;
use testbed::Record;
use testbed::manifests::merged;

use crate::prelude::*;

const ATTEMPTS: &str = "echelon.dev/attempts";
const REQUEUED_AT: &str = "echelon.dev/requeued-at";

/// `spec`, with these clusters drained and a `requeue` that has these fields.
fn draining(spec: FleetSpec, clusters: &[&str], requeue: Value) -> FleetSpec {
    let requeue = merged(json!({"selector": {"matchLabels": {"drained": "true"}}}), &requeue);
    let drain = |spec: FleetSpec, cluster: &&str| spec.cluster(cluster, json!({"drained": "true"}));
    clusters
        .iter()
        .fold(spec, drain)
        .set(json!({"preservedFields": {"annotations": [ATTEMPTS, REQUEUED_AT]}}))
        .rollout(json!({"requeue": requeue}))
}

fn annotation<'a>(seen: &'a Record, cluster: &str, key: &str) -> &'a Value {
    &seen.app(cluster)["metadata"]["annotations"][key]
}

#[test]
fn drained_clusters_are_passed_over_and_picked_up_as_soon_as_they_return() {
    shared(async |test| {
        let spec = draining(FleetSpec::default(), &["prod-1", "prod-2"], json!({"interval": "1h"}));
        let fleet = test.fleet(spec).await?;
        fleet.release("v2").await?;
        fleet.until_runs("prod-3", "v2").await?;
        let seen = fleet.until_concern("Drained", "prod-1").await?;
        assert_eq!(seen.concern("Drained", "prod-1")["attempts"], 1);
        fleet
            .until("both have had their first attempt", |seen| {
                ["prod-1", "prod-2"].iter().all(|cluster| annotation(seen, cluster, ATTEMPTS) == "1")
            })
            .await?;
        fleet.until_phase("Waiting").await?.assert_untouched(&["prod-1", "prod-2"]);

        fleet.label("prod-2", json!({"drained": null})).await?;
        fleet.until_runs("prod-2", "v2").await?;
        fleet
            .until("the marks of the wait are gone", |seen| {
                [ATTEMPTS, REQUEUED_AT].iter().all(|key| annotation(seen, "prod-2", key).is_null())
            })
            .await?;
        fleet.settle().await?.assert_untouched(&["prod-1"]);

        fleet.label("prod-1", json!({"drained": null})).await?;
        let seen = fleet.until_released("v2").await?;
        seen.assert_sequence("v2", &["canary", "prod-3", "prod-2", "prod-1"]);
        seen.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn a_cluster_that_stays_drained_fails_the_run_after_its_attempts() {
    shared(async |test| {
        let spec = draining(FleetSpec::small(), &["prod-1"], json!({"interval": "1s", "attempts": 3}));
        let fleet = test.fleet(spec).await?;
        fleet.release("v2").await?;

        let seen = fleet.until_phase("Failed").await?;
        assert!(seen.message().contains(&fleet.full_name("prod-1")), "{}", seen.message());
        seen.assert_untouched(&["prod-1"]);
        let history = seen.app_history(&fleet.app_name("prod-1"));
        let counts = history.iter().filter_map(|change| change.object["metadata"]["annotations"][ATTEMPTS].as_str());
        let counts: Vec<u32> = counts.map(str::parse).collect::<Result<_, _>>()?;
        assert!(counts.is_sorted() && matches!(counts.last(), Some(1..=3)), "{counts:?}");
        Ok(())
    });
}

#[test]
fn a_cluster_skipped_after_its_attempts_catches_up_when_it_returns() {
    shared(async |test| {
        let spec = FleetSpec::default().clusters(&["canary", "prod-1", "prod-2"]);
        let requeue = json!({"interval": "1s", "attempts": 2, "onExhausted": "Skip"});
        let fleet = test.fleet(draining(spec, &["prod-1"], requeue)).await?;
        fleet.release("v2").await?;
        fleet.until_runs("prod-2", "v2").await?;
        fleet.until_phase("Healthy").await?.assert_untouched(&["prod-1"]);

        fleet.label("prod-1", json!({"drained": null})).await?;
        fleet.until_runs("prod-1", "v2").await?;
        fleet.settle().await?.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn a_cluster_labelled_to_be_skipped_is_reported_and_catches_up() {
    const SKIP: &str = "echelon.dev/skip";
    shared(async |test| {
        let spec = FleetSpec::small().cluster("prod-2", json!({})).cluster("prod-1", json!({SKIP: "true"}));
        let fleet = test.fleet(spec).await?;
        fleet.release("v2").await?;
        fleet.until_runs("prod-2", "v2").await?;
        let seen = fleet.until_phase("Healthy").await?;
        seen.assert_untouched(&["prod-1"]);
        fleet.until_concern("Skipped", "prod-1").await?;

        fleet.label("prod-1", json!({SKIP: null})).await?;
        fleet.until_runs("prod-1", "v2").await?;
        fleet.settle().await?.assert_syncs_each(1);
        Ok(())
    });
}
