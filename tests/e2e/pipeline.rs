//! Several releases at once, under `onNewRelease: Pipeline`.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use testbed::json_api::{items, text};
use testbed::manifests::{deployment, merged, stage};
use testbed::{Fleet, Record};

use crate::prelude::*;

const CLUSTERS: [&str; 3] = ["canary", "prod-1", "prod-2"];

async fn piped(test: &Test, spec: FleetSpec, stages: Value, settings: Value) -> Result<Arc<Fleet>> {
    let rollout = merged(json!({"onNewRelease": "Pipeline", "stages": stages}), &settings);
    test.fleet(spec.clusters(&CLUSTERS).rollout(rollout)).await
}

fn two_stages(prod: Value) -> Value {
    json!([stage("canary", json!({})), stage("prod", merged(json!({"maxUnavailable": 2}), &prod))])
}

fn ramp() -> Value {
    json!([{"name": "one", "maxClusters": 1}, {"name": "all", "maxUnavailable": 3, "bake": "10s"}])
}

/// Oldest first.
fn under_way(status: &Value) -> Vec<u64> {
    let earlier = items(status, "/earlierRuns").iter().rev().map(|earlier| &earlier["run"]);
    let runs = earlier.chain([&status["run"]]).filter(|run| run["outcome"].is_null());
    runs.filter_map(|run| run["number"].as_u64()).collect()
}

fn outcome(seen: &Record, number: u64) -> &str {
    let status = &seen.rollout()["status"];
    let mut runs = items(status, "/history").iter().chain([&status["run"]]);
    runs.find(|run| run["number"] == number).map_or("", |run| text(run, "/outcome"))
}

async fn until_it_has_left_the_first_stage(fleet: &Fleet, sha: &str) -> Result<()> {
    let has_left = |seen: &Record| {
        let status = &seen.rollout()["status"];
        status["run"]["pins"][0]["revision"] == sha && status["stages"][0]["state"] == "Passed"
    };
    fleet.until(&format!("{sha} has passed the first stage"), has_left).await
}

/// Commits whenever the canary is free, until production has had two releases. Returns the versions.
async fn keep_committing(fleet: &Fleet) -> Result<Vec<String>> {
    let mut versions = Vec::new();
    while fleet.record().await?.versions("prod-2").len() < 2 {
        anyhow::ensure!(versions.len() < 300, "production is starved");
        let version = format!("v{}", versions.len() + 2);
        until_it_has_left_the_first_stage(fleet, &fleet.release(&version).await?).await?;
        versions.push(version);
    }
    Ok(versions)
}

async fn ensure_it_kept_up(fleet: &Fleet, versions: &[String]) -> Result<()> {
    let seen = fleet.until_released(versions.last().unwrap()).await?;
    assert_eq!(seen.versions("canary"), versions);
    for cluster in CLUSTERS {
        let order = Vec::from_iter(seen.versions(cluster).iter().map(|had| versions.iter().position(|it| it == had)));
        assert!(order.is_sorted_by(|a, b| a < b), "{cluster} went back: {:?}", seen.versions(cluster));
        assert_eq!(seen.syncs_of(cluster).len(), order.len(), "{cluster} had a sync too many");
    }
    let most = seen.rollout_history().iter().map(|change| under_way(&change.object["status"]).len()).max();
    assert!(most > Some(1), "no two runs were under way at once");
    println!("{} commits, of which production had {:?}", versions.len(), seen.versions("prod-2"));
    Ok(())
}

#[test]
fn on_a_busy_branch_the_canary_gets_each_commit_and_production_keeps_moving() {
    shared(async |test| {
        let fleet = piped(test, FleetSpec::default(), two_stages(json!({"bake": "10s"})), json!({})).await?;
        ensure_it_kept_up(&fleet, &keep_committing(&fleet).await?).await
    });
}

#[test]
fn a_ramp_keeps_up_with_a_busy_branch_through_kills_at_random_moments() {
    exclusive(async |test| {
        let fleet = piped(test, FleetSpec::default(), ramp(), json!({})).await?;
        let (echelon, mut random, mut kills) = (&test.echelon().await?.process, fastrand::Rng::with_seed(1), 0);
        // Each life lasts until a cluster or a run has moved. A restart begins the wait for health anew, so the
        // kills must end for production to get through.
        let progress = |seen: &Record| (seen.syncs().len(), under_way(&seen.rollout()["status"]));
        let killing = async {
            while kills < 6 {
                let before = progress(&fleet.record().await?);
                fleet.until("something moves", |seen| progress(seen) != before).await?;
                tokio::time::sleep(Duration::from_millis(random.u64(..300))).await;
                if random.u8(..3) == 0 {
                    echelon.kill();
                    kills += 1;
                    echelon.start()?;
                }
            }
            std::future::pending::<Result<_>>().await
        };
        let versions = tokio::select! {
            versions = keep_committing(&fleet) => versions,
            failure = killing => failure,
        }?;
        println!("{kills} kills");
        assert!(kills > 0);
        ensure_it_kept_up(&fleet, &versions).await
    });
}

/// Run 2 has brought `v2` to the canary, and waits for its approval.
async fn awaiting_approval(test: &Test, spec: FleetSpec, settings: Value) -> Result<Arc<Fleet>> {
    let fleet = piped(test, spec, two_stages(json!({"approval": "Manual"})), settings).await?;
    fleet.release("v2").await?;
    fleet.until("run 2 waits for its approval", |seen| seen.waits_for() == "Approval").await?;
    Ok(fleet)
}

async fn approve(fleet: &Fleet, run: u64) -> Result<()> {
    fleet.annotate_rollout(json!({"echelon.dev/approve": format!("{run}/prod")})).await
}

#[test]
fn approving_the_run_that_waits_behind_supersedes_the_one_that_had_the_stage() {
    shared(async |test| {
        let fleet = awaiting_approval(test, FleetSpec::default(), json!({})).await?;
        for version in ["v3", "v4"] {
            until_it_has_left_the_first_stage(&fleet, &fleet.release(version).await?).await?;
        }
        fleet.until("run 3 has given way", |seen| under_way(&seen.rollout()["status"]) == [2, 4]).await?;
        approve(&fleet, 4).await?;
        let seen = fleet.until_released("v4").await?;
        assert_eq!((seen.versions("prod-1"), outcome(&seen, 2)), (vec!["v4"], "Superseded"));
        Ok(())
    });
}

#[test]
fn a_commit_for_the_canary_alone_leaves_the_run_in_production_alone() {
    shared(async |test| {
        let own_folder = json!({"source": {"path": "{{metadata.labels.env}}"}});
        let spec = ["canary", "prod"].into_iter().fold(FleetSpec::default().template(own_folder), |spec, env| {
            spec.file(&format!("{env}/deployment.yaml"), deployment("web", "v1"))
        });
        let fleet = piped(test, spec, two_stages(json!({"approval": "Manual"})), json!({})).await?;
        for (version, folders) in [("v2", &["canary", "prod"][..]), ("v3", &["canary"])] {
            folders
                .iter()
                .try_for_each(|it| fleet.git.write(&format!("{it}/deployment.yaml"), deployment("web", version)))?;
            let sha = fleet.git.commit(version).await?;
            fleet.refresh_all().await?;
            until_it_has_left_the_first_stage(&fleet, &sha).await?;
        }
        approve(&fleet, 2).await?;
        let seen = fleet.until_phase("Healthy").await?;
        assert_eq!((outcome(&seen, 2), outcome(&seen, 3)), ("Succeeded", "Succeeded"));
        assert_eq!((seen.version("canary"), seen.version("prod-1"), seen.syncs_of("prod-1").len()), ("v3", "v2", 1));
        Ok(())
    });
}

#[test]
fn a_release_that_fails_at_the_canary_returns_to_the_older_run_which_goes_on() {
    shared(async |test| {
        let fleet = awaiting_approval(test, FleetSpec::default(), json!({"onFailure": "RollbackAll"})).await?;
        fleet.release("v3-bad").await?;
        assert_eq!(fleet.until_phase("RolledBack").await?.versions("canary"), ["v2", "v3-bad", "v2"]);
        approve(&fleet, 2).await?;
        fleet.until("run 2 succeeds", |seen| outcome(seen, 2) == "Succeeded").await?;
        let seen = fleet.record().await?;
        assert_eq!((seen.versions("prod-1"), seen.phase()), (vec!["v2"], "RolledBack"));
        Ok(())
    });
}

#[test]
fn a_failure_in_production_stops_the_newer_run_and_both_are_taken_back() {
    shared(async |test| {
        let fleet = awaiting_approval(test, FleetSpec::default(), json!({"onFailure": "RollbackAll"})).await?;
        until_it_has_left_the_first_stage(&fleet, &fleet.release("v3").await?).await?;
        fleet.set_fate("prod-2", "v2", Fate::Fails).await?;
        approve(&fleet, 2).await?;
        let seen = fleet.until_phase("RolledBack").await?;
        assert_eq!(CLUSTERS.map(|cluster| seen.version(cluster)), ["v1"; 3]);
        assert_eq!((outcome(&seen, 2), &seen.rollout()["status"]["run"]["stoppedBy"]), ("Failed", &json!(2)));
        seen.assert_never_ran("v3", &["prod-1", "prod-2"]);
        Ok(())
    });
}
