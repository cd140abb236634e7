//! The emergency brake.

use testbed::json_api::DEPLOYMENT;
use testbed::wait::eventually;
use testbed::{Fleet, Output};

use super::prelude::*;

async fn undo(test: &Test, fleet: &Fleet, cluster: &str, flags: &[&str]) -> Result<Output> {
    let cluster = fleet.full_name(cluster);
    let command = ["undo", &fleet.name, "--cluster", &cluster, "--yes", "--timeout", "2m"];
    test.echelon().await?.cli(&[&command, flags].concat()).await
}

#[test]
fn a_deployment_is_undone_without_the_repo_server_and_then_left_alone() {
    exclusive(async |test| {
        let fleet = test.fleet(FleetSpec::small().rollout(json!({"drift": "Repair"}))).await?;
        for version in ["v2", "v3"] {
            fleet.release(version).await?;
            fleet.until_released(version).await?;
        }
        fleet.forget_history().await?;
        test.bed.argocd.repo_server.kill();

        let missing = undo(test, &fleet, "canary", &["--to-revision", "9"]).await?;
        assert_ne!(missing.code, Some(0));
        let said = missing.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        let canary = fleet.full_name("canary");
        let refusal = format!("{canary} Deployment {canary}/web it has no revision 9: name one of 3, 2, 1");
        assert!(said.contains(&refusal), "{said}");
        let dry = undo(test, &fleet, "canary", &["--dry-run"]).await?.success()?;
        assert!(dry.contains("app:v2"), "{dry}");
        assert_eq!(fleet.record().await?.ran().len(), 0);

        // Asked for twice, it does not go on to what is now the previous revision.
        for _ in 0..2 {
            undo(test, &fleet, "canary", &[]).await?.success()?;
            fleet.until_runs("canary", "v2").await?;
        }

        let (namespace, pause) = (fleet.full_name("prod-1"), json!({"spec": {"paused": true}}));
        fleet.member().patch(DEPLOYMENT, &namespace, "web", &pause).await?;
        undo(test, &fleet, "prod-1", &["--to-revision", "1"]).await?.success()?;
        fleet.until_runs("prod-1", "v1").await?;

        // Neither a restart nor the repair of drift brings the bad version back.
        test.bed.restore().await?;
        test.echelon().await?.process.restart()?;
        // A comparison without the repo server may leave the old result standing, so Argo CD is asked until it has one.
        eventually("Argo CD sees the difference", || async {
            fleet.refresh_all().await?;
            let seen = fleet.record().await?;
            let differs = seen.apps().iter().all(|app| app["status"]["sync"]["status"] == "OutOfSync");
            anyhow::ensure!(differs, "an app is not OutOfSync");
            Ok(())
        })
        .await?;
        let seen = fleet.settle().await?;
        seen.assert_syncs_each(0);
        assert_eq!([seen.versions("canary"), seen.versions("prod-1")], [["v2"], ["v1"]]);
        Ok(())
    });
}

#[test]
fn every_kind_is_undone_in_the_middle_of_its_steps() {
    shared(async |test| {
        let fleet = at_first_steps(test, &THREE_KINDS).await?;
        fleet.command("pause", &[]).await?.success()?;
        fleet.undo_to("v1").await?;
        fleet.settle().await?.assert_syncs_each(1);
        fleet.ensure_first_steps_held("v2")
    });
}
