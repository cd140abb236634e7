//! Steps inside the clusters. The controllers of Kruise and Argo Rollouts are doubles.

pub mod mixed;
mod undo;

use testbed::NAMESPACE;
use testbed::doubles::Happening::{Approved, Waits};
use testbed::json_api::{ROLLOUT, items};
use testbed::manifests::{hook, merged, stage};
use testbed::wait::until;

use self::mixed::{Mixed, Runs, all_at_once};
use crate::prelude::*;
use crate::rollback::ask;

/// One cluster of each kind that has steps.
const THREE_KINDS: [(&str, Runs); 3] =
    [("prod-argo", Runs::Argo), ("prod-kruise", Runs::Kruise), ("prod-set", Runs::CloneSet)];

/// Three kinds, each with some pods of `v2`, waiting for a person.
async fn at_their_first_steps(test: &Test) -> Result<Mixed> {
    let fleet = Mixed::start(test, &THREE_KINDS, all_at_once(json!({"resume": "Manual"}))).await?;
    fleet.release("v2").await?;
    for (cluster, step) in [("prod-argo", 2), ("prod-kruise", 1), ("prod-set", 1)] {
        fleet.until_waits(cluster, step).await?;
    }
    Ok(fleet)
}

#[test]
fn every_kind_is_stepped_to_its_end_even_while_the_sync_waits_for_it() {
    shared(async |test| {
        let clusters = [
            ("prod-argo", Runs::Argo),
            ("prod-argo-blue", Runs::ArgoBlueGreen),
            ("prod-kruise", Runs::Kruise),
            ("prod-kruise-blue", Runs::KruiseBlueGreen),
            ("prod-kruise-set", Runs::KruiseCloneSet),
            ("prod-set", Runs::CloneSet),
        ];
        let fleet = Mixed::start(test, &clusters, all_at_once(json!({}))).await?;
        // A hook after the sync keeps the operation running for as long as a step waits.
        for cluster in ["prod-argo", "prod-kruise"] {
            fleet.git.write(&format!("{cluster}/hook.yaml"), hook("PostSync", "hook"))?;
        }
        fleet.release("v2").await?;
        let seen = fleet.until_all("v2", "Healthy").await?;

        seen.assert_syncs_each(1);
        assert_eq!(fleet.approvals("prod-argo"), ["v2/2", "v2/4"]);
        assert_eq!(fleet.approvals("prod-argo-blue"), ["v2/1"]);
        for cluster in ["prod-kruise", "prod-kruise-blue", "prod-kruise-set"] {
            assert_eq!(fleet.approvals(cluster), ["v2/1", "v2/2"], "{cluster}");
        }
        assert_eq!(fleet.partitions("prod-set"), json!(["100%", "99%", "50%", 0]));
        assert_eq!(fleet.partitions("prod-kruise-set"), json!(["100%", 3, 2, 0]), "Kruise's own");
        for cluster in ["prod-argo", "prod-kruise"] {
            assert!(Some(fleet.when(cluster, Approved(2))) < seen.syncs_of(cluster)[0].ended);
        }
        fleet.assert_unmarked("prod-set").await
    });
}

#[test]
fn a_person_approves_steps_and_a_pause_holds_them_all() {
    shared(async |test| {
        let fleet = at_their_first_steps(test).await?;
        let kruise = fleet.full_name("prod-kruise");
        ask(&fleet, "approve", &format!("prod/step/1/{kruise}")).await?;
        fleet.until_waits("prod-kruise", 2).await?;
        assert_eq!(fleet.approvals("prod-kruise"), ["v2/1"]);
        assert_eq!(fleet.approvals("prod-argo"), [""; 0]);
        assert_eq!(fleet.partitions("prod-set"), json!(["100%", "99%"]));

        // One is paused by a person already, and must stay so after echelon resumes.
        fleet.edit_object("prod-argo", json!({"spec": {"paused": true}})).await?;
        fleet.annotate_rollout(json!({"echelon.dev/pause": "true"})).await?;
        fleet.until_suspended("prod-kruise", true).await?;
        fleet.edit_rollout(all_at_once(json!({"resume": "Auto"}))).await?;
        fleet.settle().await?;
        assert_eq!(fleet.approvals("prod-kruise"), ["v2/1"]);
        assert_eq!(fleet.doubles.pods(&fleet, "prod-set").await?, ["v1", "v1", "v1", "v2"]);

        fleet.annotate_rollout(json!({"echelon.dev/pause": null})).await?;
        fleet.until_pods("prod-kruise", "v2").await?;
        fleet.until_pods("prod-set", "v2").await?;
        assert_eq!(fleet.object("prod-argo").await?["spec"]["paused"], true);
        assert_eq!(fleet.approvals("prod-argo"), [""; 0]);

        fleet.edit_object("prod-argo", json!({"spec": {"paused": false}})).await?;
        fleet.until_all("v2", "Healthy").await?.assert_syncs_each(1);
        fleet.assert_unmarked("prod-kruise").await
    });
}

#[test]
fn an_abort_holds_the_steps_and_a_rollback_approves_none_of_them() {
    shared(async |test| {
        let fleet = at_their_first_steps(test).await?;
        ask(&fleet, "abort", "").await?;
        fleet.until_phase("Failed").await?;
        fleet.until_suspended("prod-kruise", true).await?;
        fleet.until_suspended("prod-argo", true).await?;

        ask(&fleet, "rollback", "").await?;
        fleet.until_all("v1", "RolledBack").await?.assert_syncs_each(2);
        for cluster in fleet.names() {
            assert_eq!(fleet.approvals(cluster), [""; 0], "{cluster}");
            fleet.until_suspended(cluster, false).await?;
            fleet.assert_unmarked(cluster).await?;
        }

        // Kruise still reports the release that it cancelled, and Argo CD still misreads it.
        fleet.edit_rollout(all_at_once(json!({"resume": "Auto"}))).await?;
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
        let fleet = at_their_first_steps(test).await?;
        fleet.release("v3").await?;
        fleet.until("v3 is synced", |seen| seen.syncs().len() == 6).await?;
        let partitions = json!(["100%", "99%", "100%", "99%"]);
        until("the CloneSet has been held again", || fleet.partitions("prod-set") == partitions).await?;

        fleet.release("v1").await?;
        fleet.until("the revert is synced", |seen| seen.syncs().len() == 9).await?;
        fleet.edit_rollout(all_at_once(json!({"resume": "Auto"}))).await?;
        fleet.until_all("v1", "Healthy").await?;
        for cluster in fleet.names() {
            let approvals = fleet.approvals(cluster);
            assert!(approvals.iter().all(|step| step.starts_with("v1/")), "{approvals:?}");
        }
        Ok(())
    });
}

#[test]
fn deleting_the_rollout_removes_its_marks_and_ships_nothing() {
    shared(async |test| {
        let fleet = at_their_first_steps(test).await?;
        fleet.edit_rollout(json!({"paused": true})).await?;
        fleet.until_suspended("prod-kruise", true).await?;
        fleet.until_suspended("prod-argo", true).await?;
        let seen = fleet.record().await?;
        assert_eq!(items(seen.rollout(), "/metadata/finalizers"), ["echelon.dev/workloads"]);

        fleet.hub().delete(ROLLOUT, NAMESPACE, &fleet.name).await?;
        fleet.until("the rollout is gone", |seen| seen.rollout().is_null()).await?;
        for cluster in fleet.names() {
            fleet.assert_unmarked(cluster).await?;
            assert_eq!(fleet.approvals(cluster), [""; 0]);
        }
        fleet.until_suspended("prod-kruise", true).await?;
        fleet.until_suspended("prod-argo", true).await?;
        assert_eq!(fleet.partitions("prod-set"), json!(["100%", "99%"]));
        fleet.record().await?.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn in_lockstep_no_cluster_leaves_a_step_before_its_wave_has_reached_it() {
    shared(async |test| {
        let clusters = [("prod-1", Runs::Kruise), ("prod-2", Runs::Kruise)];
        let workloads = json!({"lockstep": true, "stepHold": "200ms"});
        let fleet = Mixed::start(test, &clusters, all_at_once(workloads)).await?;
        fleet.set_fate("prod-2", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_waits("prod-1", 1).await?;
        fleet.settle().await?;

        fleet.set_fate("prod-2", "v2", Fate::Works).await?;
        fleet.until_all("v2", "Healthy").await?;
        for step in [1, 2] {
            for (one, other) in [("prod-1", "prod-2"), ("prod-2", "prod-1")] {
                assert!(fleet.when(other, Waits(step)) < fleet.when(one, Approved(step)));
            }
        }
        Ok(())
    });
}

#[test]
fn when_the_second_argo_rollout_fails_the_third_never_starts_and_the_first_two_return() {
    shared(async |test| {
        let clusters = ["prod-1", "prod-2", "prod-3"].map(|cluster| (cluster, Runs::Argo));
        let rollout = json!({"onFailure": "RollbackAll", "stages": [stage("prod", json!({"workloads": {}}))]});
        let fleet = Mixed::start(test, &clusters, rollout).await?;
        fleet.set_fate("prod-2", "v2", Fate::Fails).await?;
        fleet.release("v2").await?;

        fleet.until_phase("RolledBack").await?.assert_untouched(&["prod-3"]);
        for cluster in fleet.names() {
            fleet.until_pods(cluster, "v1").await?;
        }
        // To a Rollout that had finished, the old version is a new release, with every step.
        assert_eq!(fleet.approvals("prod-1"), ["v2/2", "v2/4", "v1/2", "v1/4"]);
        assert_eq!(fleet.approvals("prod-2"), [""; 0]);
        Ok(())
    });
}

#[test]
fn killed_at_every_step_out_and_back_it_repeats_and_skips_nothing() {
    exclusive(async |test| {
        let rollout = merged(all_at_once(json!({})), &json!({"maxDegraded": "1m"}));
        let fleet = Mixed::start(test, &THREE_KINDS, rollout).await?;
        let echelon = test.echelon().await?;
        let happened = || -> usize {
            let journals = fleet.names().map(|cluster| fleet.doubles.journal(&fleet, cluster).len());
            journals.sum()
        };
        // Every entry of a journal is a step reached or approved, so each kill falls between two.
        let kill_at_each_step = async {
            loop {
                let before = happened();
                until("a step is reached or approved", || happened() > before).await?;
                echelon.process.restart()?;
            }
        };
        let out_and_back = async {
            fleet.release("v2").await?;
            fleet.until_all("v2", "Healthy").await?;
            ask(&fleet, "rollback", "").await?;
            fleet.until_all("v1", "RolledBack").await
        };
        let seen = tokio::select! {
            failed = kill_at_each_step => return failed,
            seen = out_and_back => seen?,
        };

        seen.assert_syncs_each(2);
        assert_eq!(fleet.approvals("prod-argo"), ["v2/2", "v2/4", "v1/2", "v1/4"]);
        assert_eq!(fleet.approvals("prod-kruise"), ["v2/1", "v2/2", "v1/1", "v1/2"]);
        assert_eq!(fleet.partitions("prod-set"), json!(["100%", "99%", "50%", 0]));
        fleet.assert_unmarked("prod-set").await
    });
}
