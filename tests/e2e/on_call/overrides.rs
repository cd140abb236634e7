//! A person's word over the stages holds for the run and the cluster that they named, and no other.

use testbed::json_api::APPLICATION;
use testbed::run;

use super::*;

#[test]
fn a_command_from_an_earlier_run_is_refused_and_promote_ends_one_bake() {
    shared(async |test| {
        let spec = FleetSpec::small().rollout(stages(json!({"bake": "1h"}), json!({"approval": "Manual"})));
        let (fleet, echelon) = (test.fleet(spec).await?, test.echelon().await?);
        let refused = async |line: &str, words: &str| assert_refused_at_once(test, &fleet, line, words).await;
        fleet.release("v2").await?;
        until_run_waits(&fleet, 2, "Bake").await?;
        refused("promote --stage cannary", "the nearest are: canary, prod").await?;
        refused("promote --stage prod", "stage prod is not under way").await?;
        refused("approve --stage canary", "has no `approval: Manual`").await?;
        assert_ends(&on(test, &fleet, "promote --stage canary --run 2").await?, 0, "ends now");
        until_run_waits(&fleet, 2, "Approval").await?;
        let copied = echelon.suggestion(&fleet.name, "approve").await?;

        fleet.release("v3").await?;
        until_run_waits(&fleet, 3, "Bake").await?;
        let too_late = "meant for run 2, and the latest run";
        assert_ends(&echelon.paste(&copied).await?, 1, too_late);
        let verbs = "pause,resume,abort,retry,rollback,expedite --reason r,promote --stage canary,undo --cluster c,skip --cluster c,unskip --cluster c";
        for verb in verbs.split(',') {
            refused(&format!("{verb} --run 2"), too_late).await?;
        }
        on(test, &fleet, "promote --stage canary").await?.success()?;
        until_run_waits(&fleet, 3, "Approval").await?.assert_untouched(&["prod-1"]);
        as_suggested(test, &fleet, "approve").await?.success()?;
        assert_eq!(fleet.until_released("v3").await?.versions("prod-1"), ["v3"]);
        Ok(())
    });
}

#[test]
fn skip_holds_a_cluster_whose_label_the_set_strips_and_a_rollback_names_it() {
    shared(async |test| {
        let spec = FleetSpec::default().clusters(&["canary", "prod-1", "prod-2"]);
        let fleet = test.fleet(spec.rollout(stages(json!({}), json!({"approval": "Manual"})))).await?;
        let cli = async |line: &str| on(test, &fleet, line).await;
        let (cluster, app) = (fleet.full_name("prod-2"), fleet.app_name("prod-2"));
        let label = json!({"metadata": {"labels": {"echelon.dev/skip": "true"}}});
        fleet.hub().patch(APPLICATION, NAMESPACE, &app, &label).await?;
        fleet.record().await?;
        let is_stripped = |seen: &Record| seen.app("prod-2")["metadata"]["labels"]["echelon.dev/skip"].is_null();
        fleet.until("the set has stripped the label", is_stripped).await?;

        let nearest = format!("the nearest are: {cluster}");
        assert_refused_at_once(test, &fleet, &format!("skip --cluster {cluster}x"), &nearest).await?;
        assert_refused_at_once(test, &fleet, &format!("unskip --cluster {cluster}"), "there is none").await?;
        let skip = cli(&format!("skip --cluster {cluster} --reason \x1b[2Jnew-nodes")).await?;
        assert_ends(&skip, 0, &format!("echelon unskip {} --cluster {cluster} --run 1", fleet.name));
        assert_eq!(completions(test, &["unskip", &fleet.name, "--cluster", ""]).await?, [&*cluster]);
        assert_eq!(completions(test, &["skip", &fleet.name, "--cluster", ""]).await?.len(), 3);
        assert_eq!(completions(test, &["promote", &fleet.name, "--stage", "c"]).await?, ["canary"]);

        fleet.release("v2").await?;
        until_run_waits(&fleet, 2, "Approval").await?;
        let reach = format!("up to 1 cluster, of: {} Skips {app}", fleet.full_name("prod-1"));
        assert_ends(&cli("approve").await?, 0, &reach);
        fleet.until_runs("prod-1", "v2").await?;
        fleet.until_phase("Healthy").await?.assert_untouched(&["prod-2"]);
        as_suggested(test, &fleet, "unskip").await?.success()?;
        fleet.until_released("v2").await?;

        cli(&format!("skip --cluster {cluster} --reason \x1b[2Jnew-nodes")).await?.success()?;
        let rollback = cli("rollback").await?;
        assert_ends(&rollback, 3, &format!("not returned: {cluster} {app}: skipped by admin (new-nodes)"));
        assert!(!rollback.stdout.contains('\x1b'));
        let seen = fleet.record().await?;
        assert!(seen.runs("canary", "v1") && seen.runs("prod-1", "v1") && seen.runs("prod-2", "v2"));
        as_suggested(test, &fleet, "unskip").await?.success()?;
        fleet.until_runs("prod-2", "v1").await
    });
}

/// What bash is offered for the last of these words.
async fn completions(test: &Test, words: &[&str]) -> Result<Vec<String>> {
    let mut tab = test.echelon().await?.command(&[&["--", "echelon"], words].concat());
    tab.envs([("ECHELON_COMPLETE", "bash"), ("_CLAP_COMPLETE_INDEX", &words.len().to_string())]);
    Ok(run(tab, "").await?.success()?.lines().map(str::to_owned).collect())
}
