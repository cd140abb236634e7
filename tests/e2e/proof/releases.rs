//! What is a release, and so must pass the canary, and what is only drift.

use serde_json::Value;
use testbed::json_api::{APPLICATION_SET, DEPLOYMENT, revision};
use testbed::manifests::{IMAGE, deployment, stage};
use testbed::{Fleet, Kind, NAMESPACE, Record};

use super::{run_number, sparing, until_stopped_at_canary};
use crate::prelude::*;

#[test]
fn renamed_apps_start_a_run_that_stops_at_the_canary() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small().file("next/deployment.yaml", deployment("web", "v2-bad"))).await?;
        let template = json!({"metadata": {"name": "{{name}}-renamed"}, "spec": {"source": {"path": "next"}}});
        fleet.hub().patch(APPLICATION_SET, NAMESPACE, &fleet.name, &json!({"spec": {"template": template}})).await?;

        assert_eq!(until_stopped_at_canary(&fleet).await?.reached("v2-bad"), ["canary"]);
        Ok(())
    });
}

/// A fleet that has had a release since it was first seen, and whose production waits for a person.
async fn after_a_release(test: &Test, spec: FleetSpec) -> Result<std::sync::Arc<Fleet>> {
    let fleet = test.fleet(spec).await?;
    fleet.release("v2").await?;
    fleet.until_released("v2").await?;
    let stages = [stage("canary", json!({})), stage("prod", json!({"approval": "Manual"}))];
    fleet.edit_rollout(json!({"stages": stages})).await?;
    let has_read =
        |seen: &Record| seen.rollout()["status"]["observedGeneration"] == seen.rollout()["metadata"]["generation"];
    fleet.record().await?;
    fleet.until("echelon has read the edit", has_read).await?;
    fleet.forget_history().await?;
    Ok(fleet)
}

/// Waits until a run asks for production's approval, or until it is clear that none will.
async fn until_asked(fleet: &Fleet, production: &[&str]) -> Result<Record> {
    let seen = sparing(fleet, production, "a run waits for approval", |seen| seen.waits_for() == "Approval").await?;
    assert_eq!(run_number(&seen), 3);
    Ok(seen)
}

async fn approve(fleet: &Fleet) -> Result<()> {
    fleet.annotate_rollout(json!({"echelon.dev/approve": "3/prod"})).await
}

async fn moves_the_canary_first(test: &Test, drift: &str) -> Result<()> {
    let fleet = after_a_release(test, FleetSpec::small().spare_namespace().rollout(json!({"drift": drift}))).await?;
    fleet.edit_template(json!({"destination": {"namespace": "{{name}}-spare"}})).await?;
    assert_eq!(until_asked(&fleet, &["prod-1", "prod-1-spare"]).await?.reached("v2"), ["canary-spare"]);

    approve(&fleet).await?;
    fleet.until_runs("prod-1-spare", "v2").await?;
    let seen = fleet.until_phase("Healthy").await?;
    seen.assert_sequence("v2", &["canary-spare", "prod-1-spare"]);
    seen.assert_syncs_each(1);
    Ok(())
}

#[test]
fn another_destination_namespace_is_a_release() {
    shared(async |test| moves_the_canary_first(test, "Report").await);
}

#[test]
fn another_destination_namespace_is_a_release_and_not_repaired() {
    shared(async |test| moves_the_canary_first(test, "Repair").await);
}

async fn labels_the_canary_first(test: &Test, drift: &str) -> Result<()> {
    let policy = |level: &str| {
        let options = ["Validate=false", "CreateNamespace=true"];
        json!({"syncPolicy": {"syncOptions": options, "managedNamespaceMetadata": {"labels": {"level": level}}}})
    };
    let spec = FleetSpec::small().template(policy("lax")).rollout(json!({"drift": drift}));
    let fleet = after_a_release(test, spec).await?;
    let namespace = async |cluster| fleet.member().get(Kind("v1", "Namespace"), "", &fleet.full_name(cluster)).await;
    let level = |namespace: &Value| namespace["metadata"]["labels"]["level"].clone();

    fleet.edit_template(policy("strict")).await?;
    until_asked(&fleet, &["prod-1"]).await?;
    assert_eq!([level(&namespace("canary").await?), level(&namespace("prod-1").await?)], ["strict", "lax"]);

    approve(&fleet).await?;
    fleet.until_phase("Healthy").await?.assert_syncs_each(1);
    let (canary, production) = (namespace("canary").await?, namespace("prod-1").await?);
    assert_eq!(level(&production), "strict");
    assert!(revision(&canary) < revision(&production));
    Ok(())
}

#[test]
fn another_label_for_the_namespace_is_a_release() {
    shared(async |test| labels_the_canary_first(test, "Report").await);
}

#[test]
fn another_label_for_the_namespace_is_a_release_and_not_repaired() {
    shared(async |test| labels_the_canary_first(test, "Repair").await);
}

#[test]
fn an_edit_by_hand_after_an_unrelated_commit_is_drift() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        fleet.release("v2").await?;
        let run = run_number(&fleet.until_released("v2").await?);
        fleet.forget_history().await?;

        fleet.unrelated_commit().await?;
        let containers = json!([{"name": "app", "image": format!("{IMAGE}:by-hand")}]);
        let edit = json!({"spec": {"template": {"spec": {"containers": containers}}}});
        fleet.member().patch(DEPLOYMENT, &fleet.full_name("prod-1"), "web", &edit).await?;
        let has_noticed = |seen: &Record| !seen.concern("Drifted", "prod-1").is_null() || run_number(seen) != run;
        fleet.until("echelon has noticed", has_noticed).await?;

        let seen = fleet.settle().await?;
        assert_eq!(seen.versions("prod-1"), ["by-hand"]);
        assert_eq!((seen.syncs().len(), run_number(&seen)), (0, run));
        assert!(!seen.concern("Drifted", "prod-1").is_null());
        Ok(())
    });
}
