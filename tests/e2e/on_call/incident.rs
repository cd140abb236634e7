//! A whole incident, by someone who knows no command but `echelon status`.

use super::*;

#[test]
fn a_release_that_fails_in_production_is_found_rolled_back_fixed_and_shipped_as_status_suggests() {
    shared(async |test| {
        let spec = FleetSpec::default().clusters(&["canary", "prod-1", "prod-2"]);
        let fleet = test.fleet(spec.rollout(stages(json!({}), json!({"approval": "Manual"})))).await?;
        let good = fleet.git.head().await?;
        fleet.set_fate("prod-2", "v2", Fate::Fails).await?;
        let bad = fleet.release("v2").await?;
        until_run_waits(&fleet, 2, "Approval").await?;
        as_suggested(test, &fleet, "approve").await?.success()?;

        fleet.until_phase("Failed").await?.assert_sequence("v2", &["canary", "prod-1", "prod-2"]);
        let status = on(test, &fleet, "status").await?;
        assert_ends(&status, 0, &format!("on cluster {} turned Degraded", fleet.full_name("prod-2")));

        let rollback = as_suggested(test, &fleet, "rollback").await?;
        assert_ends(&rollback, 0, &format!("from {} to {}", &bad[..7], &good[..7]));
        assert_all_run(&fleet, &fleet.record().await?, "v1");

        fleet.release("v3").await?;
        as_suggested(test, &fleet, "retry").await?.success()?;
        until_run_waits(&fleet, 3, "Approval").await?.assert_never_ran("v3", &["prod-1", "prod-2"]);
        as_suggested(test, &fleet, "approve").await?.success()?;
        let seen = fleet.until_released("v3").await?;
        for cluster in fleet.clusters() {
            assert_eq!(seen.versions(&cluster), ["v2", "v1", "v3"], "{cluster}");
        }
        Ok(())
    });
}
