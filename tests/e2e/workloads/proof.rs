//! A step is approved only for the release's own template, on pods that work, in an app that is well.

use testbed::doubles::manifests::{argo_canary, stateful_set};
use testbed::json_api::{DEPLOYMENT, items};
use testbed::manifests::{IMAGE, deployment};

use super::prelude::*;

#[test]
fn a_step_whose_pod_crashes_during_its_hold_is_not_approved() {
    shared(async |test| {
        let clusters = [("prod-argo", Runs::Argo), ("prod-kruise", Runs::Kruise)];
        let fleet = Mixed::start(test, &clusters, all_at_once(json!({"stepHold": "1h"}))).await?;
        fleet.release_to_first_steps("v2").await?;
        fleet.set_fate_everywhere("v2", Fate::Crashes).await?;
        // The hold ends only once the crash has had time to be heard of.
        for cluster in fleet.names() {
            fleet.until_pods_are(cluster, "a crashed pod", |pods| pods.ready_on("v2") == 0).await?;
        }
        fleet.settle().await?;
        fleet.edit_rollout(all_at_once(json!({"stepHold": "3s"}))).await?;

        let none_is_approved = |_: &Record| {
            let approvals: Vec<_> = fleet.names().flat_map(|cluster| fleet.approvals(cluster)).collect();
            ensure!(approvals.is_empty(), "{approvals:?} were approved");
            Ok(())
        };
        fleet.throughout(5, none_is_approved).await?;
        fleet.let_the_deadline_pass().await?;
        fleet.ensure_first_steps_held("v2")
    });
}

#[test]
fn an_approval_is_not_kept_for_a_rollout_of_a_later_wave() {
    shared(async |test| {
        let steps = || json!([{"setWeight": 25}, {"pause": {}}]);
        let api = move |version: &str| {
            let patches =
                [named("api"), canary(json!({"steps": steps()})), annotated("argocd.argoproj.io/sync-wave", "1")];
            patches.iter().fold(argo_canary(&format!("api-{version}")), merged)
        };
        let fleet = at_first_steps(test, &[("prod-1", Runs::Argo.app().with_steps(steps()).beside(api))]).await?;
        fleet.command("approve", &[]).await?.success()?;
        fleet.until_pods_are("prod-1", "a new pod of the later wave", |pods| pods.ready_on("api-v2") > 0).await?;
        fleet.holds_first_steps(4, "api-v2").await?;

        let is_asked = |entry: &&Value| entry["needsApproval"] == true && entry["object"].to_string().contains("/api");
        fleet.until("a person is asked again", |seen| fleet.listed(seen, "prod-1").iter().any(is_asked)).await?;
        fleet.command("approve", &[]).await?.success()?;
        fleet.until_all("v2", "Healthy").await.map(drop)
    });
}

#[test]
fn an_image_that_was_set_by_hand_is_not_stepped_on() {
    shared(async |test| {
        let fleet = at_first_steps(test, &[("prod-argo", Runs::Argo), ("prod-set", Runs::CloneSet)]).await?;
        let containers = json!([{"name": "app", "image": format!("{IMAGE}:stray")}]);
        for cluster in fleet.names() {
            fleet.edit_object(cluster, json!({"spec": {"template": {"spec": {"containers": containers}}}})).await?;
        }
        fleet.until_pods_are("prod-argo", "a stray pod", |pods| pods.ready_on("stray") > 0).await?;
        fleet.edit_rollout(automatic()).await?;
        fleet.holds_first_steps(5, "stray").await
    });
}

#[test]
fn steps_stop_when_a_deployment_of_the_same_app_has_missed_its_deadline() {
    shared(async |test| {
        let app = Runs::Argo.app().beside(|version| deployment("api", if version == "v1" { "v1" } else { "bad" }));
        let fleet = Mixed::start(test, &[("prod-1", app)], merged(manual(), &json!({"maxDegraded": "1h"}))).await?;
        fleet.release("v2").await?;
        fleet.until_pauses("prod-1", 2).await?;
        fleet
            .until("the app is Degraded", |seen| seen.app("prod-1")["status"]["health"]["status"] == "Degraded")
            .await?;
        fleet.edit_rollout(automatic()).await?;
        fleet.holds_first_steps(4, "v2").await
    });
}

#[test]
fn a_workload_that_never_starts_is_not_hidden_by_one_that_argo_cd_misreads() {
    shared(async |test| {
        let app =
            Runs::KruiseBlueGreen.app().beside(|version| merged(stateful_set(&format!("db-{version}")), &named("db")));
        let fleet = Mixed::start(test, &[("canary", app.clone()), ("prod-1", app)], canary_first(&json!({}))).await?;
        fleet.set_fate("canary", "db-v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_pauses("canary", 1).await?;

        // Either the steps stop, or they go to their end and the cluster still does not pass.
        fleet.throughout(3, prod_is_untouched).await?;
        if !fleet.approvals("canary").is_empty() {
            fleet.until_kruise_is("canary", &["Completed"]).await?;
            fleet.throughout(4, prod_is_untouched).await?;
        }
        fleet.let_the_deadline_pass().await?;
        prod_is_untouched(&fleet.record().await?)
    });
}

#[test]
fn scaling_a_clone_set_down_and_up_does_not_widen_its_batch() {
    shared(async |test| {
        let replicas = |count: usize| json!({"spec": {"replicas": count}});
        let rollout = all_at_once(json!({"resume": "Manual", "cloneSetBatches": [2, "50%", "100%"]}));
        let fleet = Mixed::start(test, &[("prod-1", Runs::CloneSet.app().with(replicas(10)))], rollout).await?;
        fleet.release("v2").await?;
        fleet.until_waits("prod-1", 1).await?;
        for count in [4, 10] {
            fleet.edit_object("prod-1", replicas(count)).await?;
            let is_scaled = |pods: &testbed::in_cluster::Pods| {
                pods.total() == count && pods.ready_on("v1") + pods.ready_on("v2") == count
            };
            fleet.until_pods_are("prod-1", &format!("{count} ready pods"), is_scaled).await?;
            fleet.settle().await?;
        }
        fleet.until_pods_are("prod-1", "two new pods or more", |pods| pods.on("v2") >= 2).await?;
        assert_eq!(fleet.pods_now("prod-1").await?.on("v2"), 2);
        fleet.until_waits("prod-1", 1).await
    });
}

#[test]
fn a_release_that_prunes_every_pod_fails_at_the_canary() {
    shared(async |test| {
        let app = Runs::ArgoWorkloadRef.app().edited(|version, objects| {
            objects[1] = merged(objects[1].take(), &json!({"spec": {"replicas": null}}));
            if version != "v1" {
                objects.remove(0);
            }
        });
        let rollout = merged(canary_first(&json!({})), &json!({"sync": {"prune": true}}));
        let fleet = Mixed::start(test, &[("canary", app.clone()), ("prod-1", app)], rollout).await?;
        // As the Rollout's `scaleDown` does, once it has taken over.
        for cluster in fleet.names() {
            fleet
                .member()
                .patch(DEPLOYMENT, &fleet.full_name(cluster), "web", &json!({"spec": {"replicas": 0}}))
                .await?;
            fleet.until_pods_are(cluster, "only the Rollout's pods", |pods| pods.total() == 4).await?;
        }
        fleet.release("v2").await?;

        fleet
            .until("the canary is judged", |seen| seen.phase() == "Failed" || prod_is_untouched(seen).is_err())
            .await?;
        let seen = fleet.record().await?;
        prod_is_untouched(&seen)?;
        assert_eq!(items(seen.rollout(), "/status/stages")[0]["state"], "Failed");
        Ok(())
    });
}
