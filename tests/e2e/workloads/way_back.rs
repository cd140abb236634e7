//! A rollback and an undo are short and sure, and never bring the bad version back.

use std::time::Instant;

use testbed::NAMESPACE;
use testbed::doubles::REPLICA_SET;
use testbed::in_cluster::Pods;
use testbed::json_api::{POD, ROLLOUT, items, text};
use testbed::manifests::version_of;
use testbed::wait::eventually;

use super::prelude::*;

/// One cluster, in which `v2` has replaced `v1`.
async fn on_v2(test: &Test, app: App, rollout: Value) -> Result<Mixed> {
    let fleet = Mixed::start(test, &[("prod-1", app)], rollout).await?;
    fleet.roll_out("v2").await?;
    Ok(fleet)
}

async fn v2_stays_away(fleet: &Mixed) -> Result<()> {
    fleet.throughout(4, |_| fleet.ensure_never_returns("v2")).await
}

/// `v2` is everywhere, and has caused an outage that fails every analysis from now on.
async fn in_an_outage(test: &Test, app: App) -> Result<Mixed> {
    let fleet = on_v2(test, app.with(canary(analysis("endless"))), automatic()).await?;
    fleet.verdicts.answer("Fail");
    Ok(fleet)
}

#[test]
fn a_rollback_is_not_aborted_by_the_outage_that_it_ends() {
    shared(async |test| in_an_outage(test, Runs::Argo.app()).await?.roll_back_to("v1").await);
}

#[test]
fn an_undo_is_not_aborted_by_the_outage_that_it_ends() {
    shared(async |test| in_an_outage(test, Runs::Argo.app()).await?.undo_to("v1").await);
}

/// Only the good version has them, so that the bad one can go out at once.
fn with_an_hour_of_pauses() -> App {
    let pause = json!({"pause": {"duration": "30m"}});
    let steps = json!([{"setWeight": 25}, pause, {"setWeight": 50}, pause]);
    Runs::Argo.app().with_in(|version| version == "v1", canary(json!({"steps": steps})))
}

#[test]
fn a_rollback_skips_timed_pauses() {
    shared(async |test| on_v2(test, with_an_hour_of_pauses(), automatic()).await?.roll_back_to("v1").await);
}

#[test]
fn a_rollback_skips_an_hour_of_pauses_and_a_failing_analysis() {
    shared(async |test| {
        let fleet = in_an_outage(test, with_an_hour_of_pauses()).await?;
        let asked = Instant::now();
        fleet.roll_back_to("v1").await?;
        println!("the rollback took {:.1?}", asked.elapsed());
        Ok(())
    });
}

/// The pods trail their ReplicaSets, so those are asked first.
async fn until_one_version_rests(fleet: &Mixed) -> Result<Pods> {
    eventually("the pods of one version are at rest", || async {
        let sets = fleet.member().list(REPLICA_SET, &fleet.full_name("prod-1"), "").await?;
        let is_at_rest = |set: &Value| {
            [json!(0), json!(4)].contains(&set["spec"]["replicas"])
                && set["status"]["replicas"] == set["spec"]["replicas"]
                && set["status"]["observedGeneration"] == set["metadata"]["generation"]
        };
        anyhow::ensure!(sets.iter().all(is_at_rest), "a ReplicaSet is being scaled");
        let pods = fleet.pods_now("prod-1").await?;
        anyhow::ensure!(pods.total() == 4 && (pods.all_run("v1") || pods.all_run("v2")), "it has {pods}");
        Ok(pods)
    })
    .await
}

/// Argo Rollouts may begin the good version's first step and abort it before echelon has seen the template, which
/// puts back the pod that this step replaced. Here it is given the time to.
#[test]
fn a_rollback_that_argo_rollouts_has_aborted_goes_on_and_brings_no_bad_pod_back() {
    shared(async |test| {
        let fleet = in_an_outage(test, with_an_hour_of_pauses()).await?;
        let syncs = fleet.record().await?.syncs().len();
        ask(&fleet, "rollback", "").await?;
        fleet.until("the sync back is asked for", |seen| seen.syncs().len() > syncs).await?;
        fleet.echelon().process.kill();
        // On a busy machine the kill can come after echelon has skipped the steps, and then nothing is aborted.
        let is_at_rest = |rollout: &Value| {
            let status = &rollout["status"];
            let has_ended = status["abortedAt"].is_string() || status["stableRS"] == status["currentPodHash"];
            let is_current =
                text(status, "/observedGeneration").parse().ok() == rollout["metadata"]["generation"].as_u64();
            version_of(rollout) == "v1" && is_current && has_ended
        };
        fleet.until_object("prod-1", "the way back is aborted or over", is_at_rest).await?;
        let before = until_one_version_rests(&fleet).await?.revision;

        fleet.echelon().process.start()?;
        fleet.until_all("v1", "RolledBack").await?;
        fleet.ensure_never_returns_after("v2", before)
    });
}

#[test]
fn the_good_version_stays_when_its_hook_fails_on_the_way_back() {
    shared(async |test| {
        let rollout = merged(automatic(), &json!({"sync": {"retry": {"limit": 0}}}));
        let fleet = on_v2(test, Runs::Argo.app().before_a_hook(), rollout).await?;
        fleet.set_fate("prod-1", "hook-v1", Fate::Fails).await?;
        ask(&fleet, "rollback", "").await?;
        fleet
            .until("the sync back has failed", |seen| seen.syncs().iter().any(|sync| sync.outcome == "Failed"))
            .await?;
        fleet.until_phase("Failed").await?;
        v2_stays_away(&fleet).await?;
        fleet.until_pods("prod-1", "v1").await
    });
}

#[test]
fn an_argo_rollout_with_anti_affinity_is_undone_after_its_promotion() {
    shared(async |test| {
        let apart = json!({"antiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": {"weight": 1}}});
        // The first revision has no other to keep away from, so only the second gets a rule.
        let fleet = on_v2(test, Runs::Argo.app().with(canary(apart)), automatic()).await?;
        fleet.roll_out("v3").await?;
        fleet.undo_to("v2").await
    });
}

/// An undo has restored `v1`, whose pods are slow to start.
async fn in_a_slow_undo(test: &Test) -> Result<Mixed> {
    let fleet = Mixed::start_apart(test, &[("prod-1", Runs::Argo)], automatic()).await?;
    fleet.roll_out("v2").await?;
    fleet.set_fate("prod-1", "v1", Fate::Hangs).await?;
    ask(&fleet, "undo", &fleet.full_name("prod-1")).await?;
    fleet.until_each_has(1, "v1").await?;
    Ok(fleet)
}

async fn a_second_undo_keeps_the_target(fleet: &Mixed) -> Result<()> {
    fleet.set_fate("prod-1", "v1", Fate::Works).await?;
    fleet.undo_to("v1").await?;
    fleet.undo_to("v1").await?;
    fleet.ensure_never_returns("v2")
}

#[test]
fn an_undo_keeps_its_target_when_the_member_drops_out() {
    shared(async |test| {
        let fleet = in_a_slow_undo(test).await?;
        fleet.port("prod-1").close().await;
        // echelon bears with a silent member for 15 s. Whether it then gives up is its own affair.
        let closed = Instant::now();
        let has_given_up = |seen: &Record| seen.rollout()["status"]["undos"][0]["state"] == "Failed";
        fleet.until("the undo is in trouble", |seen| has_given_up(seen) || closed.elapsed().as_secs() > 16).await?;
        fleet.port("prod-1").open().await?;
        a_second_undo_keeps_the_target(&fleet).await
    });
}

#[test]
fn an_undo_keeps_its_target_through_a_restart() {
    shared(async |test| {
        let fleet = in_a_slow_undo(test).await?;
        fleet.echelon().process.kill();
        // As if the pods had been starting for minutes.
        let mut undos = items(&fleet.hub().get(ROLLOUT, NAMESPACE, &fleet.name).await?, "/status/undos").to_vec();
        for undo in &mut undos {
            undo["since"] = json!(chrono::Utc::now() - chrono::TimeDelta::minutes(3));
        }
        fleet.hub().patch_status(ROLLOUT, NAMESPACE, &fleet.name, &json!({"status": {"undos": undos}})).await?;
        fleet.echelon().process.start()?;
        fleet.echelon().until_ready().await?;
        fleet.settle().await?;
        a_second_undo_keeps_the_target(&fleet).await
    });
}

#[test]
fn the_broken_pod_that_keeps_a_stateful_set_from_returning_is_named() {
    shared(async |test| {
        let ordered = Runs::StatefulSet.app().with(json!({"spec": {"podManagementPolicy": "OrderedReady"}}));
        let fleet = Mixed::start(test, &[("prod-1", ordered)], automatic()).await?;
        fleet.release("v2-bad").await?;
        fleet.until_each_has(1, "v2-bad").await?;
        fleet.let_the_deadline_pass().await?;
        ask(&fleet, "rollback", "").await?;

        assert!(fleet.until_reports("web-3").await?.reports("delete"));
        fleet.member().delete(POD, &fleet.full_name("prod-1"), "web-3").await?;
        fleet.until_all("v1", "RolledBack").await.map(drop)
    });
}

#[test]
fn a_rollback_does_not_wait_for_kruise_to_finish_with_crashing_pods() {
    shared(async |test| {
        let one_step = json!({"steps": [{"replicas": 1}]});
        let clusters = [
            ("prod-canary", Runs::KruiseCanary.app().with(canary(one_step.clone()))),
            ("prod-blue", Runs::KruiseBlueGreen.app().with(json!({"spec": {"strategy": {"blueGreen": one_step}}}))),
        ];
        let fleet = at_first_steps(test, &clusters).await?;
        fleet.set_fate_everywhere("v2", Fate::Hangs).await?;
        ask(&fleet, "approve", "prod/step/1").await?;
        for cluster in fleet.names() {
            fleet.until_kruise_is(cluster, &["Finalising"]).await?;
        }
        fleet.until_each_has(2, "v2").await?;
        fleet.set_fate_everywhere("v2", Fate::Crashes).await?;
        fleet.roll_back_to("v1").await
    });
}

/// Kruise takes no jump to the step that is next anyway, and this Rollout has two.
#[test]
fn a_rollback_does_not_wait_for_the_pods_of_kruises_last_step_but_one() {
    shared(async |test| {
        let fleet = on_v2(test, Runs::Kruise.app(), automatic()).await?;
        fleet.set_fate("prod-1", "v1", Fate::Hangs).await?;
        ask(&fleet, "rollback", "").await?;
        let is_at_the_last_step = |rollout: &Value| {
            let status = &rollout["status"]["canaryStatus"];
            status["currentStepIndex"] == 2 && status["currentStepState"] == "StepUpgrade"
        };
        fleet.until_object("prod-1", "the last step waits for its pods", is_at_the_last_step).await?;

        fleet.set_fate("prod-1", "v1", Fate::Works).await?;
        fleet.until_all("v1", "RolledBack").await.map(drop)
    });
}

#[test]
fn when_the_second_argo_rollout_fails_the_third_never_starts_and_the_first_two_return() {
    shared(async |test| {
        let app = Runs::Argo.app().with(canary(analysis("endless")));
        let clusters = [("prod-1", Runs::Argo.app()), ("prod-2", app), ("prod-3", Runs::Argo.app())];
        let stage = testbed::manifests::stage("prod", json!({"workloads": {}}));
        let fleet = Mixed::start(test, &clusters, json!({"onFailure": "RollbackAll", "stages": [stage]})).await?;
        fleet.verdicts.answer("Fail");
        fleet.set_fate("prod-2", "v2", Fate::Fails).await?;
        fleet.release("v2").await?;

        fleet.until_phase("RolledBack").await?.assert_untouched(&["prod-3"]);
        fleet.until_all("v1", "RolledBack").await?;
        assert_eq!(fleet.most_on("prod-1", "v2"), 4);
        assert_eq!(fleet.approvals("prod-2"), [""; 0]);
        fleet.ensure_never_returns("v2")
    });
}
