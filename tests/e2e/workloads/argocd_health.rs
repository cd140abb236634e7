//! Argo CD's own health scripts misread some workloads, and a sync with a hook or a later wave waits on them.

use testbed::in_cluster::Happening::Approved;

use super::prelude::*;

#[test]
fn steps_are_approved_while_the_sync_waits_for_them() {
    shared(async |test| {
        let clusters = [("prod-argo", Runs::Argo), ("prod-kruise", Runs::Kruise)];
        let fleet =
            Mixed::start(test, &clusters.map(|(name, runs)| (name, runs.app().before_a_hook())), automatic()).await?;
        fleet.roll_out("v2").await?;

        let seen = fleet.record().await?;
        seen.assert_syncs_each(1);
        assert_eq!(fleet.approvals("prod-argo"), ["v2/2", "v2/4"]);
        assert_eq!(fleet.approvals("prod-kruise"), ["v2/1", "v2/2"]);
        for cluster in fleet.names() {
            assert!(fleet.when(cluster, &Approved(2)) < seen.syncs_of(cluster)[0].ended);
        }
        Ok(())
    });
}

#[test]
fn a_kruise_rollout_is_rolled_back_before_a_hook_or_a_later_wave() {
    shared(async |test| {
        let kruise = Runs::Kruise.app();
        let clusters = [("prod-hook", kruise.clone().before_a_hook()), ("prod-wave", kruise.before_a_later_wave())];
        let fleet = at_first_steps(test, &clusters).await?;
        fleet.roll_back_to("v1").await?;

        let seen = fleet.record().await?;
        for cluster in fleet.names() {
            assert_eq!(seen.syncs_of(cluster).last().map(|sync| &*sync.outcome), Some("Succeeded"), "{cluster}");
        }
        fleet.ensure_first_steps_held("v2")
    });
}

#[test]
fn a_clone_sets_slow_last_batch_does_not_fail_the_sync_that_waits_for_it() {
    shared(async |test| {
        let rollout = merged(manual(), &json!({"sync": {"retry": {"limit": 0}}}));
        let fleet = Mixed::start(test, &[("prod-1", Runs::CloneSet.app().before_a_hook())], rollout).await?;
        fleet.release_to_first_steps("v2").await?;
        ask(&fleet, "approve", "prod/step/1").await?;
        fleet.until_waits("prod-1", 2).await?;
        fleet.set_fate("prod-1", "v2", Fate::Hangs).await?;
        ask(&fleet, "approve", "prod/step/2").await?;
        fleet.until_each_has(3, "v2").await?;

        fleet.refresh_all().await?;
        let is_waiting = |seen: &Record| {
            ensure!(seen.syncs()[0].ended.is_none(), "the sync has ended: {}", seen.syncs()[0].outcome);
            Ok(())
        };
        fleet.throughout(3, is_waiting).await?;
        fleet.set_fate("prod-1", "v2", Fate::Works).await?;
        let seen = fleet.until_all("v2", "Healthy").await?;
        seen.assert_syncs_each(1);
        assert_eq!(seen.syncs()[0].outcome, "Succeeded");
        assert!(fleet.partitions("prod-1").contains(&json!("0%")));
        fleet.until_unmarked().await
    });
}

#[test]
fn a_clone_set_without_replicas_is_done() {
    shared(async |test| {
        let standby = Runs::CloneSet.app().with_in(|version| version != "v1", json!({"spec": {"replicas": 0}}));
        let fleet = Mixed::start(test, &[("prod-1", standby)], automatic()).await?;
        // The first release scales it down, and the second finds it so.
        for (run, version) in [(2, "v2"), (3, "v3")] {
            fleet.release(version).await?;
            fleet.until(&format!("run {run} begins"), |seen| seen.rollout()["status"]["run"]["number"] == run).await?;
            fleet.until_phase("Healthy").await?.assert_syncs_each(run - 1);
        }
        fleet.until_unmarked().await
    });
}
