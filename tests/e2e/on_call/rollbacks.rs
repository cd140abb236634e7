//! A rollback moves what it says that it moves, and says what it leaves.

use testbed::json_api::DEPLOYMENT;
use testbed::manifests::deployment;

use super::*;

#[test]
fn a_rollback_passes_over_a_run_that_changed_nothing_and_lists_what_it_did_not_prune() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        let cli = async |line: &str| on(test, &fleet, line).await;
        let extras = async || {
            let mut found = 0;
            for cluster in fleet.clusters() {
                found += fleet.member().find(DEPLOYMENT, &fleet.full_name(&cluster), "extra").await?.iter().count();
            }
            anyhow::Ok(found)
        };
        let good = fleet.git.head().await?;
        assert_refused_at_once(test, &fleet, "rollback", "no earlier successful run").await?;

        fleet.git.write("web/extra.yaml", deployment("extra", "v2"))?;
        let bad = fleet.release("v2").await?;
        fleet.until_released("v2").await?;
        cli("expedite --reason early").await?.success()?;
        let has_ended = |run: &Value| run["number"] == 3 && run["outcome"] == "Succeeded";
        fleet.until("a run has changed nothing", |seen| has_ended(&seen.rollout()["status"]["run"])).await?;
        assert_refused_at_once(test, &fleet, "rollback --to 2", "nothing would go back").await?;
        assert_ends(&cli("rollback --max-unavailable 0").await?, 2, "no cluster would ever return");

        let rollback = cli("rollback --run 3 --prune=false").await?;
        assert_ends(&rollback, 0, &format!("from run 3 ({}) back to run 1 ({})", &bad[..7], &good[..7]));
        assert_ends(
            &rollback,
            0,
            &format!("Left behind: {}: the good release lacks Deployment", fleet.app_name("canary")),
        );
        for cluster in fleet.clusters() {
            let web = fleet.member().get(DEPLOYMENT, &fleet.full_name(&cluster), "web").await?;
            assert_eq!(testbed::manifests::version_of(&web), "v1", "{cluster}");
        }
        assert_eq!(extras().await?, 2);
        assert_ends(&cli("rollback").await?, 1, "nothing went back");

        let pruned = as_suggested(test, &fleet, "rollback").await?.success()?;
        assert!(!pruned.contains("Left behind"), "{pruned}");
        assert_eq!(extras().await?, 0);
        Ok(())
    });
}

#[test]
fn a_rollback_takes_a_stage_in_one_wave_on_request_and_a_retry_does_not_cut_it_short() {
    shared(async |test| {
        const PROD: [&str; 3] = ["prod-1", "prod-2", "prod-3"];
        let spec = FleetSpec::default().rollout(stages(json!({"approval": "Manual"}), json!({})));
        let fleet = test.fleet(spec).await?;
        fleet.release("v2").await?;
        until_run_waits(&fleet, 2, "Approval").await?;
        on(test, &fleet, "approve").await?.success()?;
        assert_eq!(fleet.until_released("v2").await?.most_in_flight(&PROD), 1);
        for cluster in PROD {
            fleet.set_fate(cluster, "v1", Fate::Hangs).await?;
        }

        let meanwhile = async {
            for cluster in PROD {
                fleet.until_given(cluster, "v1").await?;
            }
            assert_ends(&on(test, &fleet, "retry").await?, 0, "once the rollback has ended");
            assert!(fleet.record().await?.runs("canary", "v2"), "the earlier stage goes last");
            for cluster in PROD {
                fleet.set_fate(cluster, "v1", Fate::Works).await?;
            }
            Ok(())
        };
        let (rollback, ()) = tokio::try_join!(on(test, &fleet, "rollback --max-unavailable 100%"), meanwhile)?;
        assert_ends(&rollback, 0, "4 of 4 apps returned");
        let seen = until_run_waits(&fleet, 3, "Approval").await?;
        seen.assert_order("v1", &[&PROD, &["canary"]]);
        assert_all_run(&fleet, &seen, "v1");
        Ok(())
    });
}
