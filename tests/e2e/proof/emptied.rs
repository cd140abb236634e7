//! Releases that would prune everything that an app has.

use testbed::json_api::text;
use testbed::manifests::deployment;
use testbed::{Record, SyncRequest};

use super::sparing;
use crate::prelude::*;

#[test]
fn a_release_that_empties_an_app_waits_until_that_is_allowed() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small().rollout(json!({"sync": {"prune": true}}))).await?;
        fleet.git.git(&["mv", "web/deployment.yaml", "web/deployment.yaml.old"]).await?;
        fleet.git.commit("Set the manifest aside").await?;
        fleet.refresh_all().await?;
        let names_the_cure = |seen: &Record| seen.message().contains("allowEmpty");
        let seen = sparing(&fleet, &["canary", "prod-1"], "it names allowEmpty", names_the_cure).await?;
        assert_eq!((seen.phase(), seen.waits_for()), ("Waiting", "Configuration"));
        assert_eq!([seen.emptied("canary"), seen.emptied("prod-1")], [None, None]);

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
        let mended = fleet.git.commit("Bring production's manifest back").await?;
        fleet.refresh(&["prod-1"]).await?;
        fleet.set_fate("canary", "v2", Fate::Works).await?;

        // The run cannot finish, so it gives way to the commit that mends it.
        fleet.until_runs("prod-1", "v3").await?;
        let seen = fleet.until_phase("Healthy").await?;
        assert_eq!(Vec::from_iter(seen.syncs_of("prod-1").into_iter().map(SyncRequest::pins)), [[&mended]]);
        assert!(seen.dry_runs_of("prod-1").iter().any(|dry_run| dry_run.pins() == [&pin]));
        assert!(text(seen.rollout(), "/status/history/0/message").contains("would be emptied"));
        Ok(())
    });
}
