//! Many steps and many clusters in lockstep, through lost writes and crashes.

use std::time::Duration;

use testbed::in_cluster::Happening::{Approved, Waits};
use testbed::wait::{eventually, until};

use super::prelude::*;

#[test]
fn no_cluster_leaves_a_step_before_its_wave_has_reached_it() {
    shared(async |test| {
        let clusters = [("prod-1", Runs::Kruise), ("prod-2", Runs::Kruise)];
        let fleet = Mixed::start(test, &clusters, all_at_once(json!({"lockstep": true, "stepHold": "200ms"}))).await?;
        fleet.set_fate("prod-2", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_waits("prod-1", 1).await?;
        fleet.settle().await?;

        fleet.set_fate("prod-2", "v2", Fate::Works).await?;
        fleet.until_all("v2", "Healthy").await?;
        for step in [1, 2] {
            for (one, other) in [("prod-1", "prod-2"), ("prod-2", "prod-1")] {
                let (reached, left) = (fleet.when(other, &Waits(step)), fleet.when(one, &Approved(step)));
                assert!(reached.is_some() && reached < left, "{one} at step {step}");
            }
        }
        Ok(())
    });
}

/// Argo Rollouts loses about one in twenty of the approvals that come within a moment of the pause.
#[test]
fn an_approval_that_is_lost_hangs_no_wave() {
    shared(async |test| {
        let steps: Value = [json!({"setWeight": 25})].into_iter().chain(vec![json!({"pause": {}}); 15]).collect();
        let app = Runs::Argo.app().with_steps(steps);
        let clusters = ["prod-1", "prod-2", "prod-3", "prod-4"].map(|cluster| (cluster, app.clone()));
        Mixed::start(test, &clusters, all_at_once(json!({"lockstep": true}))).await?.roll_out("v2").await
    });
}

#[test]
fn killed_at_every_step_out_and_back_it_repeats_and_skips_nothing() {
    shared(async |test| {
        let fleet = Mixed::start_apart(test, &THREE_KINDS, merged(automatic(), &json!({"maxDegraded": "1m"}))).await?;
        let kill_at_each_step = async {
            loop {
                let before = fleet.happenings();
                until("a step is reached or approved", || fleet.happenings() > before).await?;
                fleet.echelon().process.restart()?;
            }
        };
        let out_and_back = async {
            fleet.roll_out("v2").await?;
            assert_eq!(fleet.approvals("prod-argo"), ["v2/2", "v2/4"]);
            assert_eq!(fleet.approvals("prod-kruise"), ["v2/1", "v2/2"]);
            assert_eq!(json!(fleet.partitions("prod-set")[..3]), json!(["100%", "99%", "50%"]));
            fleet.roll_back_to("v1").await
        };
        tokio::select! {
            failed = kill_at_each_step => return failed,
            outcome = out_and_back => outcome?,
        };
        fleet.record().await?.assert_syncs_each(2);
        fleet.until_unmarked().await
    });
}

/// Five releases, with a person at each step. The clusters take turns at `kinds`, which stop at
/// these `steps` with one new pod and then two. `CRASH_SEED` picks other moments for the kills.
async fn twenty_clusters_under_fire(test: &Test, kinds: &[Runs], steps: [u16; 2]) -> Result<()> {
    let names = (1..=20).map(|number| &*format!("prod-{number:02}").leak());
    let clusters: Vec<_> = names.zip(kinds.iter().copied().cycle()).collect();
    let rollout = merged(all_at_once(json!({"resume": "Manual", "lockstep": true})), &json!({"maxDegraded": "2m"}));
    let fleet = Mixed::start_apart(test, &clusters, rollout).await?;
    let seed = std::env::var("CRASH_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let (mut random, mut kills) = (fastrand::Rng::with_seed(seed), 0);
    let kill_at_random = async {
        loop {
            tokio::time::sleep(Duration::from_millis(random.u64(..8000))).await;
            fleet.echelon().process.restart()?;
            kills += 1;
        }
    };
    let releases = async {
        for version in ["v2", "v3", "v4", "v5", "v6"] {
            fleet.release(version).await?;
            for (step, allowed) in steps.into_iter().zip(1..) {
                approve_for_all(&fleet, version, step, allowed).await?;
            }
            fleet.until_all(version, "Healthy").await?;
            fleet.until_unmarked().await?;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        failed = kill_at_random => return failed,
        outcome = releases => outcome?,
    };
    println!("seed {seed}: {kills} kills");
    fleet.record().await?.assert_syncs_each(5);
    Ok(())
}

/// Sees that no cluster has passed a step unapproved, and then that none hangs at it.
async fn approve_for_all(fleet: &Mixed, version: &str, step: u16, allowed: usize) -> Result<()> {
    for cluster in fleet.names() {
        fleet.until_pods_are(cluster, "the pods of its step", |pods| pods.ready_on(version) >= allowed).await?;
        fleet.until_waits(cluster, step).await?;
    }
    for cluster in fleet.names() {
        ensure!(fleet.most_on(cluster, version) == allowed, "{cluster} took {version} past step {step} unapproved");
    }
    // Just after a restart echelon may not know of every cluster that waits, so a person asks again.
    eventually("every cluster has left the step", || async {
        let seen = fleet.record().await?;
        let is_asking = |entry: &Value| entry["needsApproval"] == true && entry["step"] == step;
        if fleet.names().flat_map(|cluster| fleet.listed(&seen, cluster)).any(is_asking) {
            ask(fleet, "approve", &format!("prod/step/{step}")).await?;
        }
        let waiting: Vec<_> = fleet.names().filter(|cluster| fleet.pods(cluster).on(version) <= allowed).collect();
        ensure!(waiting.is_empty(), "{waiting:?} have not");
        Ok(())
    })
    .await
}

#[test]
fn twenty_argo_rollouts_keep_step_through_five_releases_and_random_kills() {
    real_only(exclusive, async |test| twenty_clusters_under_fire(test, &[Runs::Argo], [2, 4]).await);
}

#[test]
fn twenty_kruise_rollouts_and_clone_sets_keep_step_through_five_releases_and_random_kills() {
    real_only(exclusive, async |test| twenty_clusters_under_fire(test, &[Runs::Kruise, Runs::CloneSet], [1, 2]).await);
}
