//! Argo CD's source hydrator, with its real commit server and a branch for each environment.

use serde_json::Value;
use testbed::harness::say_skipped;
use testbed::json_api::APPLICATION;
use testbed::{Fleet, NAMESPACE, Record};

use crate::cli::{assert_ends, on};
use crate::prelude::*;

/// Tells one cluster's app of a dry commit. The other branch hears of it only if echelon asks.
async fn hydrate(fleet: &Fleet, cluster: &str) -> Result<()> {
    let request = json!({"metadata": {"annotations": {"argocd.argoproj.io/hydrate": "normal"}}});
    fleet.hub().patch(APPLICATION, NAMESPACE, &fleet.app_name(cluster), &request).await.map(drop)
}

async fn heads(fleet: &Fleet) -> Result<[String; 2]> {
    Ok([fleet.git.git(&["rev-parse", "env/canary"]).await?, fleet.git.git(&["rev-parse", "env/prod"]).await?])
}

fn last_pins(seen: &Record) -> [String; 2] {
    ["canary", "prod-1"]
        .map(|cluster| seen.syncs_of(cluster).last().map(|sync| sync.pins().concat()).unwrap_or_default())
}

#[test]
fn a_dry_commit_goes_through_the_stages_on_each_branch_and_is_rolled_back() {
    shared(async |test| {
        if !test.bed.argocd.start_hydrator(&test.bed.hub).await? {
            say_skipped("the source hydrator, which this version of Argo CD lacks");
            return Ok(());
        }
        test.echelon().await?;
        let template = json!({"source": null, "sourceHydrator": {
            "drySource": {"repoURL": "$REPO", "targetRevision": "main", "path": "web"},
            "syncSource": {"targetBranch": "env/{{metadata.labels.env}}", "path": "{{name}}"},
        }});
        let spec = FleetSpec::small().template(template).rollout(json!({"onFailure": "RollbackAll"}));
        let fleet = test.empty_fleet(spec).await?;
        fleet.create_apps().await?;
        fleet.deploy().await?;
        fleet.create_rollout().await?;
        fleet.until_phase("Healthy").await?.assert_syncs_each(0);
        fleet.forget_history().await?;

        // Production's branch is hydrated first, and is the only one that is told.
        let dry = fleet.commit_version("v2").await?;
        hydrate(&fleet, "prod-1").await?;
        assert_ends(&on(test, &fleet, &format!("wait --revision {dry}")).await?, 0, &dry[..7]);
        let (seen, good) = (fleet.until_released("v2").await?, heads(&fleet).await?);
        seen.assert_sequence("v2", &["canary", "prod-1"]);
        seen.assert_syncs_each(1);
        assert_eq!(last_pins(&seen), good);
        let first: &Value = &seen.rollout()["status"]["run"]["pins"][0];
        assert_eq!((&first["revision"], &first["dry"]), (&json!(dry), &json!(true)));
        assert_ends(&on(test, &fleet, "status").await?, 0, "(main), dry");
        fleet.forget_history().await?;

        fleet.set_fate("prod-1", "v3", Fate::Fails).await?;
        let dry = fleet.commit_version("v3").await?;
        hydrate(&fleet, "canary").await?;
        assert_ends(&on(test, &fleet, &format!("wait --revision {dry}")).await?, 3, &dry[..7]);
        let seen = fleet.until_phase("RolledBack").await?;
        for cluster in ["canary", "prod-1"] {
            assert!(seen.versions(cluster).ends_with(&["v3", "v2"]), "{cluster}");
        }
        assert_eq!(last_pins(&seen), good);
        assert_ne!(heads(&fleet).await?, good);
        Ok(())
    });
}
