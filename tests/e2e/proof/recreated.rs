//! Apps and rollouts that are deleted and come back, with nothing stored or from a backup.

use std::sync::Arc;
use std::time::Instant;

use anyhow::ensure;
use serde_json::Value;
use testbed::json_api::{CONTROLLER_REVISION, ROLLOUT, revision, text};
use testbed::manifests::{merged, stage};
use testbed::wait::eventually;
use testbed::{Echelon, Fleet, NAMESPACE, Record, User, Webhook};

use super::{BAKE, baking, release_into_bake, run_number, sparing, until_stopped_at_canary};
use crate::prelude::*;

/// The rollout, for the controller that [`with_own_echelon`] starts.
fn sharded(fleet: &Fleet) -> Value {
    merged(fleet.rollout_manifest(), &json!({"metadata": {"labels": {"echelon.dev/shard": fleet.name}}}))
}

/// A fleet under a controller that the test may stop, or give `flags`.
async fn with_own_echelon(test: &Test, spec: FleetSpec, flags: &[&str]) -> Result<(Arc<Fleet>, Echelon)> {
    test.echelon().await?;
    let (hub, fleet) = (&test.bed.hub, test.fleet_without_rollout(spec).await?);
    let flags = [&["--shard", &fleet.name], flags].concat();
    let echelon = Echelon::spawn(hub, test.binary, &hub.server.kubeconfig(User::Echelon)?, &flags, &[])?;
    hub.api.create(&sharded(&fleet)).await?;
    fleet.until_phase("Healthy").await?;
    fleet.forget_history().await?;
    Ok((fleet, echelon))
}

#[test]
fn a_recreated_canary_app_skips_no_bake() {
    shared(async |test| {
        let fleet = test.fleet(baking(json!({}))).await?;
        release_into_bake(&fleet).await?;
        fleet.recreate_app("canary").await?;

        fleet.until_released("v2").await?.assert_baked("v2", "canary", BAKE);
        Ok(())
    });
}

#[test]
fn a_recreated_rollout_bakes_the_canary_again_without_a_sync() {
    shared(async |test| {
        let fleet = test.fleet(baking(json!({}))).await?;
        release_into_bake(&fleet).await?;
        fleet.delete_rollout().await?;
        // Now the canary is Synced at a commit that no operation names, as if the release had not changed it.
        fleet.unrelated_commit().await?;
        let created = Instant::now();
        fleet.create_rollout().await?;

        let seen = fleet.until_released("v2").await?;
        let waited = seen.syncs_of("prod-1")[0].requested_at.saturating_duration_since(created);
        assert!(waited >= BAKE, "production was synced after {waited:.1?}");
        seen.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn a_recreated_rollout_runs_the_check_that_failed_again() {
    shared(async |test| {
        let hook = Webhook::start("Fail").await?;
        let check = json!({"name": "errors", "interval": "1s", "webhook": {"url": hook.url}});
        let spec = baking(json!({"bake": "2s", "checks": [check]}));
        let (fleet, echelon) = with_own_echelon(test, spec, &["--allow-check-url", &hook.url]).await?;
        fleet.release("v2").await?;
        until_stopped_at_canary(&fleet).await?;

        fleet.unrelated_commit().await?;
        fleet.delete_rollout().await?;
        let calls = hook.calls().len();
        fleet.hub().create(&sharded(&fleet)).await?;
        let seen = until_stopped_at_canary(&fleet).await?;
        assert!(hook.calls().len() > calls, "the check was not called again");
        assert_eq!(seen.syncs_of("canary").len(), 1);

        // What the canary ran before went with the old rollout, and the command must not hide that.
        let answer = echelon.cli(&["rollback", &fleet.name, "--yes"]).await?;
        assert_eq!(answer.code, Some(3), "{answer:#?}");
        let seen = fleet.settle().await?;
        assert_eq!(seen.versions("canary"), ["v2"]);
        seen.assert_untouched(&["prod-1"]);
        Ok(())
    });
}

#[test]
fn a_rollout_that_is_recreated_after_a_rollback_starts_held() {
    shared(async |test| {
        let (fleet, echelon) = (test.fleet(FleetSpec::small()).await?, test.echelon().await?);
        fleet.release("v2").await?;
        fleet.until_released("v2").await?;
        echelon.cli(&["rollback", &fleet.name, "--yes"]).await?.success()?;
        fleet.until_phase("RolledBack").await?;
        fleet.delete_rollout().await?;
        fleet.forget_history().await?;

        fleet.create_rollout().await?;
        let seen = sparing(&fleet, &["canary", "prod-1"], "it is held", |seen| seen.phase() == "Failed").await?;
        assert_eq!((run_number(&seen), &seen.rollout()["status"]["run"]["held"]), (1, &json!(true)));
        fleet.unrelated_commit().await?;
        fleet.settle().await?.assert_untouched(&["canary", "prod-1"]);

        echelon.cli(&["retry", &fleet.name, "--yes"]).await?.success()?;
        fleet.until_released("v2").await?.assert_sequence("v2", &["canary", "prod-1"]);
        Ok(())
    });
}

async fn rosters(fleet: &Fleet) -> Result<Vec<Value>> {
    let mut all = fleet.hub().list(CONTROLLER_REVISION, NAMESPACE, "").await?;
    all.retain(|roster| text(roster, "/metadata/ownerReferences/0/name") == fleet.name);
    Ok(all)
}

/// Stores a rollout under a new UID, then its rosters, then its status. Returns the last revision.
async fn restore(fleet: &Fleet, rollout: &Value, rosters: Vec<Value>) -> Result<u64> {
    let fresh = json!({"metadata": {"uid": null, "resourceVersion": null, "managedFields": null}});
    let created = fleet.hub().create(&merged(rollout.clone(), &fresh)).await?;
    for roster in rosters {
        let mut roster = merged(roster, &fresh);
        (roster["apiVersion"], roster["kind"]) = (json!(CONTROLLER_REVISION.0), json!(CONTROLLER_REVISION.1));
        roster["metadata"]["ownerReferences"][0]["uid"] = created["metadata"]["uid"].clone();
        fleet.hub().create(&roster).await?;
    }
    let status = json!({"status": rollout["status"]});
    Ok(revision(&fleet.hub().patch_status(ROLLOUT, NAMESPACE, &fleet.name, &status).await?))
}

#[test]
fn a_backup_from_before_a_rollback_does_not_send_the_release_on() {
    shared(async |test| {
        // The drain holds the run after the canary, by something that the backup does not bring back.
        let spec = FleetSpec::small().cluster("prod-1", json!({"drained": "true"})).rollout(json!({
            "requeue": {"selector": {"matchLabels": {"drained": "true"}}, "interval": "1h"},
            "stages": [stage("canary", json!({})), stage("prod", json!({}))],
        }));
        let (fleet, echelon) = with_own_echelon(test, spec, &[]).await?;
        fleet.release("v2").await?;
        let has_passed = |seen: &Record| seen.runs("canary", "v2") && seen.waits_for() == "Drained";
        sparing(&fleet, &["prod-1"], "the canary has passed", has_passed).await?;
        let backup = (fleet.hub().get(ROLLOUT, NAMESPACE, &fleet.name).await?, rosters(&fleet).await?);
        assert_eq!(text(&backup.0, "/status/stages/0/state"), "Passed");
        assert!(!backup.1.is_empty());

        echelon.cli(&["rollback", &fleet.name, "--yes"]).await?.success()?;
        fleet.until_runs("canary", "v1").await?;
        fleet.delete_rollout().await?;
        echelon.process.kill();
        eventually("the rosters are collected", || async {
            ensure!(rosters(&fleet).await?.is_empty(), "some are left");
            Ok(())
        })
        .await?;
        fleet.label("prod-1", json!({"drained": null})).await?;
        fleet.forget_history().await?;

        let restored = restore(&fleet, &backup.0, backup.1).await?;
        echelon.process.start()?;
        let has_stopped =
            |seen: &Record| revision(seen.rollout()) > restored && matches!(seen.phase(), "Failed" | "RolledBack");
        let seen = sparing(&fleet, &["canary", "prod-1"], "the restored run stops", has_stopped).await?;
        assert!(has_stopped(&seen), "{}", seen.message());

        fleet.edit_rollout(json!({"historyLimit": 1})).await?;
        echelon.cli(&["retry", &fleet.name, "--yes"]).await?.success()?;
        fleet.until_released("v2").await?;
        let name = text(&backup.0, "/status/run/roster/0");
        eventually("the restored roster is deleted with its run", || async {
            ensure!(rosters(&fleet).await?.iter().all(|it| text(it, "/metadata/name") != name), "it is still there");
            Ok(())
        })
        .await
    });
}
