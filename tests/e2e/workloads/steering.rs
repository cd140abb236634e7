//! What people do in the middle of the steps: approve, pause, abort, release again and retry.

use testbed::json_api::items;

use super::prelude::*;

#[test]
fn a_person_approves_steps_and_a_pause_holds_them_all() {
    shared(async |test| {
        let fleet = at_first_steps(test, &THREE_KINDS).await?;
        ask(&fleet, "approve", &format!("prod/step/1/{}", fleet.full_name("prod-kruise"))).await?;
        fleet.until_waits("prod-kruise", 2).await?;

        // One is paused by a person already, and must stay so after echelon resumes.
        fleet.edit_object("prod-argo", json!({"spec": {"paused": true}})).await?;
        fleet.command("pause", &[]).await?.success()?;
        fleet.edit_rollout(automatic()).await?;
        fleet.settle().await?;
        assert_eq!(THREE_KINDS.map(|(cluster, _)| fleet.most_on(cluster, "v2")), [1, 2, 1]);

        fleet.command("resume", &[]).await?.success()?;
        fleet.until_pods("prod-kruise", "v2").await?;
        fleet.until_pods("prod-set", "v2").await?;
        assert_eq!(fleet.object("prod-argo").await?["spec"]["paused"], true);
        assert_eq!(fleet.approvals("prod-argo"), [""; 0]);

        fleet.edit_object("prod-argo", json!({"spec": {"paused": false}})).await?;
        fleet.until_all("v2", "Healthy").await?.assert_syncs_each(1);
        fleet.until_unmarked().await
    });
}

#[test]
fn an_argo_rollout_that_is_held_at_a_step_still_scales() {
    shared(async |test| {
        let fleet = at_first_steps(test, &[("prod-1", Runs::Argo)]).await?;
        fleet.command("pause", &[]).await?.success()?;
        fleet.settle().await?;
        fleet.edit_object("prod-1", json!({"spec": {"replicas": 8}})).await?;
        fleet.until_pods_are("prod-1", "eight pods", |pods| (pods.ready_on("v1"), pods.ready_on("v2")) == (6, 2)).await
    });
}

#[test]
fn an_abort_holds_the_steps_and_a_rollback_approves_none_of_them() {
    shared(async |test| {
        let fleet = at_first_steps(test, &THREE_KINDS).await?;
        ask(&fleet, "abort", "").await?;
        fleet.until_phase("Failed").await?;
        fleet.edit_rollout(automatic()).await?;
        fleet.holds_first_steps(2, "v2").await?;

        fleet.roll_back_to("v1").await?;
        fleet.record().await?.assert_syncs_each(2);
        fleet.ensure_first_steps_held("v2")?;
        fleet.until_unmarked().await?;

        // Kruise still reports the release that it cancelled.
        fleet.release("v3").await?;
        ask(&fleet, "retry", "").await?;
        fleet.until_all("v3", "Healthy").await?;
        assert_eq!(fleet.approvals("prod-kruise"), ["v3/1", "v3/2"]);
        Ok(())
    });
}

#[test]
fn a_newer_release_starts_the_steps_again_and_a_revert_ends_them() {
    shared(async |test| {
        let fleet = at_first_steps(test, &THREE_KINDS).await?;
        fleet.release_to_first_steps("v3").await?;
        fleet.release("v1").await?;
        fleet.until("the revert is synced", |seen| seen.syncs().len() == 9).await?;
        fleet.edit_rollout(automatic()).await?;
        fleet.until_all("v1", "Healthy").await?;
        ["v2", "v3"].iter().try_for_each(|version| fleet.ensure_first_steps_held(version))
    });
}

#[test]
fn clusters_that_were_left_part_way_are_shown_and_take_the_fix_in_one_wave() {
    shared(async |test| {
        let clusters = ["prod-1", "prod-2", "prod-3"].map(|cluster| (cluster, Runs::Argo));
        let fleet = Mixed::start(test, &clusters, all_at_once(json!({"resume": "Manual", "lockstep": true}))).await?;
        fleet.release_to_first_steps("v2").await?;
        ask(&fleet, "abort", "").await?;
        fleet.until_phase("Failed").await?;

        let seen = fleet.settle().await?;
        let status = fleet.status().await?;
        assert!(status.contains("part-way"), "{status}");
        for cluster in fleet.names() {
            let pods = fleet.listed(&seen, cluster).into_iter().flat_map(|entry| items(entry, "/pods"));
            let new: Vec<_> = pods.filter(|pods| pods["new"] == true).map(|pods| &pods["count"]).collect();
            assert_eq!(new, [1], "{cluster}");
        }

        fleet.release("v3").await?;
        ask(&fleet, "retry", "").await?;
        fleet.until_first_steps("v3").await
    });
}

#[test]
fn a_retry_after_an_undo_runs_again() {
    shared(async |test| {
        let fleet = at_first_steps(test, &[("prod-1", Runs::Argo)]).await?;
        fleet.undo_to("v1").await?;
        fleet.until_phase("Failed").await?;
        fleet.edit_rollout(automatic()).await?;
        ask(&fleet, "retry", "").await?;
        fleet.until_all("v2", "Healthy").await.map(drop)
    });
}

#[test]
fn a_retry_after_a_failed_analysis_runs_again() {
    shared(async |test| {
        let app = Runs::Argo.app().with_steps(json!([{"setWeight": 25}, analysis("once")]));
        let fleet = Mixed::start(test, &[("prod-1", app)], automatic()).await?;
        fleet.verdicts.answer("Fail");
        fleet.release("v2").await?;
        fleet.until_phase("Failed").await?;
        fleet.ensure_first_steps_held("v2")?;

        fleet.verdicts.answer("Pass");
        ask(&fleet, "retry", "").await?;
        fleet.until_all("v2", "Healthy").await.map(drop)
    });
}
