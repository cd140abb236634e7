//! The brakes hold when the rollout itself is damaged.

use testbed::json_api::{APPLICATION, DEPLOYMENT, text};
use testbed::manifests::{merged, version_of};
use testbed::{GitRepo, Kind};

use super::*;
use crate::chart::until_app;

const POLICY: Kind = Kind("echelon.dev/v1alpha1", "RolloutPolicy");

#[test]
fn every_brake_works_without_the_policy_and_under_an_invalid_spec() {
    shared(async |test| {
        test.echelon().await?;
        let own = json!({"policyRef": {"name": "vanishing"}, "stages": null});
        let policy = json!({
            "apiVersion": POLICY.0, "kind": POLICY.1, "metadata": {"name": "vanishing", "namespace": NAMESPACE},
            "spec": stages(json!({}), json!({"bake": "1h"})),
        });
        test.bed.hub.api.apply(&policy).await?;
        let fleet = test.fleet(FleetSpec::small().rollout(own)).await?;
        let cli = async |line: &str| on(test, &fleet, line).await;
        fleet.release("v2").await?;
        until_run_waits(&fleet, 2, "Bake").await?;
        fleet.hub().delete(POLICY, NAMESPACE, "vanishing").await?;
        until_run_waits(&fleet, 2, "Configuration").await?;

        assert_ends(&cli("pause --run 2").await?, 0, "paused");
        assert_ends(&cli("abort --run 2").await?, 0, "admits nothing more");
        let prod = fleet.full_name("prod-1");
        cli(&format!("undo --run 2 --cluster {prod}")).await?.success()?;
        assert_eq!(version_of(&fleet.member().get(DEPLOYMENT, &prod, "web").await?), "v1");

        // The API server cannot know that no stage has this name.
        fleet.edit_rollout(json!({"expedite": {"firstStage": "nowhere"}})).await?;
        fleet.hub().apply(&policy).await?;
        fleet.until_says("firstStage").await?;
        cli("rollback --run 2 --timeout 2m").await?.success()?;
        assert_all_run(&fleet, &fleet.record().await?, "v1");
        fleet.hub().delete(POLICY, NAMESPACE, "vanishing").await
    });
}

#[test]
fn a_pause_outlasts_a_sync_that_replaces_the_rollout() {
    shared(async |test| {
        test.echelon().await?;
        let hub = &test.bed.hub;
        let fleet = test.fleet(FleetSpec::default().clusters(&["canary"])).await?;
        on(test, &fleet, "pause --reason incident").await?.success()?;
        fleet.release("v2").await?;
        let has = |seen: &Record, key: &str| seen.rollout()["metadata"]["annotations"][key].is_string();
        fleet.until("the pause has its witness", |seen| has(seen, "echelon.dev/witness")).await?;

        let git = GitRepo::create(&hub.sandbox, "replaced").await?;
        let replace = json!({"metadata": {"annotations": {"argocd.argoproj.io/sync-options": "Replace=true"}}});
        git.write("rollout.json", merged(fleet.rollout_manifest(), &replace))?;
        git.commit("Add the rollout").await?;
        let manager = format!("manager-of-{}", fleet.name);
        let app = json!({
            "apiVersion": APPLICATION.0, "kind": APPLICATION.1, "metadata": {"name": manager, "namespace": NAMESPACE},
            "operation": {"sync": {}},
            "spec": {
                "project": "default",
                "source": {"repoURL": git.url(), "targetRevision": "main", "path": "."},
                "destination": {"server": "https://kubernetes.default.svc", "namespace": NAMESPACE},
            },
        });
        hub.api.create(&app).await?;
        until_app(hub, &manager, "the sync has ended", |app| text(app, "/status/operationState/phase") == "Succeeded")
            .await?;
        let is_put_back = |seen: &Record| has(seen, "echelon.dev/pause") && !has(seen, "echelon.dev/pause-reason");
        fleet.until("the wiped pause is put back", is_put_back).await?;
        let seen = fleet.settle().await?;
        assert_eq!(seen.phase(), "Paused");
        seen.assert_untouched(&["canary"]);

        as_suggested(test, &fleet, "resume").await?.success()?;
        fleet.until_released("v2").await?;
        hub.api.delete(APPLICATION, NAMESPACE, &manager).await
    });
}
