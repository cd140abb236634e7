//! An AppProject's window that leaves people a way round.

use testbed::NAMESPACE;
use testbed::json_api::APP_PROJECT;
use testbed::manifests::project;

use super::sparing;
use crate::prelude::*;

/// Argo CD takes the first pass of every sync for an automated one, and must then let the urgent ones through.
#[test]
fn a_freeze_that_allows_manual_syncs_holds_all_but_an_expedited_run_and_a_rollback() {
    shared(async |test| {
        let (hub, echelon) = (&test.bed.hub.api, test.echelon().await?);
        hub.apply(&project("lenient")).await?;
        let fleet = test.fleet(FleetSpec::small().template(json!({"project": "lenient"}))).await?;
        let always = json!({"kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["*"], "manualSync": true});
        hub.patch(APP_PROJECT, NAMESPACE, "lenient", &json!({"spec": {"syncWindows": [always]}})).await?;

        fleet.release("v2").await?;
        sparing(&fleet, &["canary", "prod-1"], "it waits for the window", |seen| seen.waits_for() == "Window").await?;

        echelon.cli(&["expedite", &fleet.name, "--reason", "urgent"]).await?.success()?;
        fleet.until_released("v2").await?.assert_sequence("v2", &["canary", "prod-1"]);

        echelon.cli(&["rollback", &fleet.name, "--yes"]).await?.success()?;
        let seen = fleet.until_phase("RolledBack").await?;
        seen.assert_sequence("v1", &["prod-1", "canary"]);
        seen.assert_syncs_each(2);
        Ok(())
    });
}
