//! Bringing a fleet back, by policy and on request.

use std::sync::Arc;

use anyhow::{Context, ensure};
use serde_json::Value;
use testbed::json_api::{items, text};
use testbed::manifests::stage;
use testbed::{Fleet, Record};

use crate::prelude::*;

/// Makes a request of the present run, and returns the answer.
async fn request(fleet: &Fleet, verb: &str, argument: &str) -> Result<Value> {
    let seen = fleet.record().await?;
    let (run, id) = (&seen.rollout()["status"]["run"]["number"], seen.now().to_string());
    let key = format!("echelon.dev/{verb}");
    let value = format!("{run}/{argument}");
    fleet.annotate_rollout(json!({&key: value.trim_end_matches('/'), format!("{key}-id"): id})).await?;
    let answer = |seen: &Record| {
        let mut answers = items(seen.rollout(), "/status/requests").iter();
        answers.find(|answer| answer["verb"] == verb && answer["id"] == id).cloned()
    };
    fleet.until(&format!("{verb} is answered"), |seen| answer(seen).is_some()).await?;
    answer(&fleet.record().await?).context("the answer has gone")
}

/// Makes a request that must be accepted.
pub async fn ask(fleet: &Fleet, verb: &str, argument: &str) -> Result<()> {
    let answer = request(fleet, verb, argument).await?;
    ensure!(answer["accepted"] == true, "{answer}");
    Ok(())
}

/// `v2` passes the canary and prod-1, and fails in prod-2.
async fn fail_in_prod_2(test: &Test, rollout: Value) -> Result<Arc<Fleet>> {
    let fleet = test.fleet(FleetSpec::default().rollout(rollout)).await?;
    fleet.set_fate("prod-2", "v2", Fate::Fails).await?;
    fleet.release("v2").await?;
    Ok(fleet)
}

/// The clusters that went back to `v1`, by name.
async fn until_rolled_back(fleet: &Fleet) -> Result<Vec<String>> {
    let seen = fleet.until_phase("RolledBack").await?;
    seen.assert_untouched(&["prod-3"]);
    let mut returned = seen.reached("v1");
    returned.sort();
    for cluster in ["canary", "prod-1", "prod-2"] {
        let (version, syncs) = if returned.contains(&cluster) { ("v1", 2) } else { ("v2", 1) };
        assert!(seen.runs(cluster, version), "{cluster}");
        assert_eq!(seen.syncs_of(cluster).len(), syncs, "{cluster}");
    }
    Ok(returned.into_iter().map(str::to_owned).collect())
}

#[test]
fn rollback_failed_returns_the_failed_cluster_and_can_continue_with_the_next_commit() {
    shared(async |test| {
        let policy = json!({"onFailure": "RollbackFailed", "afterRollback": "Continue", "drift": "Repair"});
        let fleet = fail_in_prod_2(test, policy).await?;
        assert_eq!(until_rolled_back(&fleet).await?, ["prod-2"]);
        // It is OutOfSync now, which is no drift.
        assert_eq!(fleet.settle().await?.versions("prod-2"), ["v2", "v1"]);

        fleet.release("v3").await?;
        let seen = fleet.until_released("v3").await?;
        seen.assert_sequence("v3", &["canary", "prod-2", "prod-1", "prod-3"]);
        Ok(())
    });
}

#[test]
fn rollback_stage_returns_the_stage_and_holds_until_a_retry() {
    shared(async |test| {
        let fleet = fail_in_prod_2(test, json!({"onFailure": "RollbackStage"})).await?;
        assert_eq!(until_rolled_back(&fleet).await?, ["prod-1", "prod-2"]);

        fleet.release("v3").await?;
        let seen = fleet.settle().await?;
        assert_eq!(seen.reached("v3"), [""; 0]);
        assert!(seen.message().contains("retry"), "{}", seen.message());
        ask(&fleet, "retry", "").await?;
        fleet.until_released("v3").await.map(drop)
    });
}

#[test]
fn rollback_all_goes_latest_stage_first_and_survives_a_kill_at_each_sync() {
    exclusive(async |test| {
        let fleet = fail_in_prod_2(test, json!({"onFailure": "RollbackAll"})).await?;
        for syncs in 4..=6 {
            fleet.until("a sync back is requested", |seen| seen.syncs().len() >= syncs).await?;
            test.echelon().await?.process.restart()?;
        }
        assert_eq!(until_rolled_back(&fleet).await?, ["canary", "prod-1", "prod-2"]);
        // The failed cluster goes at once, and nobody waits for it.
        let seen = fleet.record().await?;
        let canary = seen.syncs_of("canary")[1].requested;
        assert!(seen.running_since("prod-1", "v1") < Some(canary));
        assert!(seen.syncs_of("prod-2")[1].requested < canary);
        Ok(())
    });
}

#[test]
fn a_person_rolls_back_to_any_run_of_the_history() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        let first = fleet.git.head().await?;
        for version in ["v2", "v3"] {
            fleet.release(version).await?;
            fleet.until_released(version).await?;
        }
        fleet.forget_history().await?;

        let refusal = request(&fleet, "rollback", "9").await?;
        assert_eq!(refusal["accepted"], false);
        assert!(text(&refusal, "/message").contains("not an earlier successful run"), "{refusal}");

        let command = ["rollback", &fleet.name, "--to", "1", "--yes"];
        let said = test.echelon().await?.cli(&command).await?.success()?;
        assert!(said.contains("2 of 2 apps returned"), "{said}");
        let seen = fleet.until_phase("RolledBack").await?;
        seen.assert_sequence("v1", &["prod-1", "canary"]);
        seen.assert_syncs_each(1);
        assert!(seen.syncs().iter().all(|sync| sync.pins() == [&first]));
        Ok(())
    });
}

#[test]
fn a_rollback_that_fails_names_the_cluster_holds_up_no_other_and_never_loops() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        fleet.release("v2").await?;
        fleet.until_released("v2").await?;
        fleet.set_fate("prod-1", "v1", Fate::Fails).await?;
        ask(&fleet, "rollback", "").await?;

        let seen = fleet.until_phase("Failed").await?;
        assert!(seen.message().contains(&fleet.full_name("prod-1")), "{}", seen.message());
        assert!(seen.runs("canary", "v1"));
        fleet.settle().await?.assert_syncs_each(2);
        Ok(())
    });
}

#[test]
fn a_cluster_that_fell_silent_in_its_sync_holds_up_no_other_and_returns_when_it_is_back() {
    shared(async |test| {
        let stages = [stage("canary", json!({})), stage("prod", json!({"progressDeadline": "5s"}))];
        let rollout = json!({"onFailure": "RollbackAll", "stages": stages});
        let fleet = test.fleet(FleetSpec::small().rollout(rollout)).await?;
        let good = fleet.git.head().await?;
        fleet.set_fate("canary", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_given("canary", "v2").await?;
        fleet.port("prod-1").black_hole().await?;
        fleet.set_fate("canary", "v2", Fate::Works).await?;

        fleet.until("the canary is back", |seen| seen.versions("canary") == ["v2", "v1"]).await?;
        let seen = fleet.until_says(&fleet.full_name("prod-1")).await?;
        assert_eq!(seen.syncs_of("prod-1").len(), 1, "its old operation has not ended");

        // The short deadline has done its work, and must not fail the way back on a busy machine.
        fleet.edit_rollout(json!({"stages": [stage("canary", json!({})), stage("prod", json!({}))]})).await?;
        fleet.port("prod-1").open().await?;
        let seen = fleet.until_phase("RolledBack").await?;
        assert!(seen.runs("prod-1", "v1"));
        assert_eq!(seen.syncs_of("prod-1")[1].pins(), [&good]);
        Ok(())
    });
}
