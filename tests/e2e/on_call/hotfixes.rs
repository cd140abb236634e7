//! An urgent fix gets past an ordinary commit and a broken stage, as far as the spec allows.

use super::*;

#[test]
fn an_expedited_fix_arrives_before_a_commit_that_lands_behind_it() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small().rollout(stages(json!({"bake": "1h"}), json!({})))).await?;
        fleet.set_fate("canary", "fix", Fate::Hangs).await?;
        fleet.commit_version("fix").await?;
        on(test, &fleet, "expedite --reason outage").await?.success()?;
        fleet.until_given("canary", "fix").await?;

        fleet.release("v3").await?;
        assert_eq!(fleet.settle().await?.reached("v3"), [""; 0]);
        fleet.set_fate("canary", "fix", Fate::Works).await?;
        let seen = until_run_waits(&fleet, 3, "Bake").await?;
        assert_eq!((seen.versions("canary"), seen.versions("prod-1")), (vec!["fix", "v3"], vec!["fix"]));
        assert!(seen.running_since("prod-1", "fix") < Some(seen.syncs_of("canary")[1].requested));
        Ok(())
    });
}

#[test]
fn a_fix_that_is_cut_from_the_good_release_goes_round_a_broken_stage() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small().rollout(stages(json!({}), json!({"bake": "1h"})))).await?;
        let refused = async |flags: &str, words: &str| {
            assert_refused_at_once(test, &fleet, &format!("expedite --reason outage {flags}"), words).await
        };
        let good = fleet.git.head().await?;
        let bad = fleet.release("bad").await?;
        fleet.until_phase("Failed").await?;
        fleet.git.git(&["switch", "--create", "hotfix", &good]).await?;
        let fix = fleet.commit_version("fix").await?;
        fleet.git.git(&["switch", "main"]).await?;

        refused("--from prod", "it may begin at: canary").await?;
        refused("--from prdo", "the nearest are: prod").await?;
        refused(&format!("--revision {fix}"), "anyRevision is not set").await?;
        refused(&format!("--revision {}", &bad[..7]), "the release that run 2 failed on").await?;
        assert_ends(&on(test, &fleet, "expedite --reason outage").await?, 1, "still the one that run 2 failed on");
        fleet.annotate_rollout(json!({"echelon.dev/expedite": format!("2/from/prod/revision/{fix}")})).await?;
        fleet.until_reports("does not let a run begin at stage prod").await?;

        fleet.edit_rollout(json!({"expedite": {"firstStage": "prod", "anyRevision": true}})).await?;
        // The edit replaces the roster, and a command that finds none leaves its checks to the controller.
        fleet.until("the edit is seen", |seen| seen.rollout()["status"]["observedGeneration"] == 2).await?;
        refused("--revision hotfix", "a whole commit hash").await?;
        refused(&format!("--revision elsewhere={fix}"), &fleet.git.url()).await?;
        let line = format!("expedite --reason outage --run 2 --from prod --revision {}={fix}", fleet.git.url());
        assert_ends(&on(test, &fleet, &line).await?, 0, &format!("run 3 starts on {} at stage prod", &fix[..7]));
        fleet.until_runs("prod-1", "fix").await?;
        fleet.until_phase("Healthy").await?;

        let seen = fleet.settle().await?;
        assert_eq!((seen.versions("canary"), seen.versions("prod-1")), (vec!["bad"], vec!["fix"]));
        assert_eq!(seen.rollout()["status"]["stages"][0]["state"], "Skipped");
        Ok(())
    });
}
