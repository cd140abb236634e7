//! Releases that would prune everything that an app has.

use testbed::manifests::deployment;
use testbed::{Fleet, Record};

use super::sparing;
use crate::prelude::*;

/// Waits until the rollout refuses to empty `spared`, and says how to allow it.
async fn until_refused(fleet: &Fleet, spared: &[&str]) -> Result<Record> {
    let seen = sparing(fleet, spared, "it names allowEmpty", |seen| seen.message().contains("allowEmpty")).await?;
    assert_eq!((seen.phase(), seen.waits_for()), ("Waiting", "Configuration"));
    for cluster in spared {
        assert_eq!(seen.emptied(cluster), None, "{cluster} has lost its Deployment");
    }
    Ok(seen)
}

#[test]
fn a_release_that_empties_an_app_waits_until_that_is_allowed() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small().rollout(json!({"sync": {"prune": true}}))).await?;
        fleet.git.git(&["mv", "web/deployment.yaml", "web/deployment.yaml.old"]).await?;
        fleet.git.commit("Set the manifest aside").await?;
        fleet.refresh_all().await?;
        until_refused(&fleet, &["canary", "prod-1"]).await?;

        fleet.edit_rollout(json!({"sync": {"allowEmpty": true}})).await?;
        fleet.until("production is empty", |seen| seen.emptied("prod-1").is_some()).await?;
        let seen = fleet.until_phase("Healthy").await?;
        assert!(seen.emptied("canary").is_some_and(|emptied| emptied < seen.syncs_of("prod-1")[0].requested));
        seen.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn an_app_is_not_emptied_at_a_pin_that_the_branch_has_left_behind() {
    shared(async |test| {
        let spec = FleetSpec::small()
            .file("canary/deployment.yaml", deployment("web", "v1"))
            .file("prod/deployment.yaml", deployment("web", "v1"))
            .template(json!({"source": {"path": "{{metadata.labels.env}}"}}))
            .rollout(json!({"onNewRelease": "Finish", "sync": {"prune": true}}));
        let fleet = test.fleet(spec).await?;
        fleet.set_fate("canary", "v2", Fate::Hangs).await?;
        fleet.git.write("canary/deployment.yaml", deployment("web", "v2"))?;
        fleet.git.git(&["mv", "prod/deployment.yaml", "prod/deployment.yaml.old"]).await?;
        let pin = fleet.git.commit("Release v2, and set production's manifest aside").await?;
        fleet.refresh(&["canary"]).await?;
        fleet.until_given("canary", "v2").await?;

        // Production first hears of the branch when it has a manifest again, so no comparison shows the danger.
        fleet.git.write("prod/deployment.yaml", deployment("web", "v3"))?;
        fleet.git.commit("Bring production's manifest back").await?;
        fleet.refresh(&["prod-1"]).await?;
        fleet.set_fate("canary", "v2", Fate::Works).await?;

        let seen = until_refused(&fleet, &["prod-1"]).await?;
        assert!(seen.dry_runs_of("prod-1").iter().any(|dry_run| dry_run.pins() == [&pin]));
        Ok(())
    });
}
