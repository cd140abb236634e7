//! Requests that meet: none is lost, and the safer one wins.

use futures::future::try_join_all;
use testbed::json_api::{DEPLOYMENT, items, text};
use testbed::manifests::{merged, version_of};
use testbed::{Echelon, User};

use super::*;

#[test]
fn undos_that_are_asked_for_at_once_are_all_carried_out() {
    shared(async |test| {
        let spec = FleetSpec::default().clusters(&["prod-1", "prod-2", "prod-3", "prod-4"]);
        let fleet = test.fleet(spec.rollout(json!({"stages": [{"name": "all", "maxUnavailable": "100%"}]}))).await?;
        fleet.release("v2").await?;
        fleet.until_released("v2").await?;

        let undo = async |(cluster, more): (&str, &str)| {
            on(test, &fleet, &format!("undo --run 2 --timeout 2m --cluster {}{more}", fleet.full_name(cluster))).await
        };
        let asked = [("prod-1", ""), ("prod-2", ""), ("prod-3", ""), ("prod-4", " --dry-run")];
        let outputs = try_join_all(asked.map(undo)).await?;
        for ((cluster, dry_run), output) in asked.into_iter().zip(outputs) {
            assert_ends(&output, 0, "back to revision 1");
            let web = fleet.member().get(DEPLOYMENT, &fleet.full_name(cluster), "web").await?;
            assert_eq!(version_of(&web), if dry_run.is_empty() { "v1" } else { "v2" }, "{cluster}");
        }
        Ok(())
    });
}

#[test]
fn while_the_controller_is_down_no_request_is_overwritten_and_a_rollback_voids_a_retry() {
    shared(async |test| {
        test.echelon().await?;
        let fleet =
            test.fleet_without_rollout(FleetSpec::small().rollout(stages(json!({"bake": "1h"}), json!({})))).await?;
        // In a shard of its own, so that its controller can be killed beside other tests.
        let kubeconfig = test.bed.hub.server.kubeconfig(User::Echelon)?;
        let echelon = Echelon::spawn(&test.bed.hub, test.binary, &kubeconfig, &["--shard", &fleet.name], &[])?;
        let shard = json!({"metadata": {"labels": {"echelon.dev/shard": fleet.name}}});
        fleet.hub().create(&merged(fleet.rollout_manifest(), &shard)).await?;
        fleet.until_phase("Healthy").await?;
        fleet.release("v2").await?;
        until_run_waits(&fleet, 2, "Bake").await?;
        on(test, &fleet, "abort").await?.success()?;

        echelon.process.kill();
        let unanswered = async |line: &str| on(test, &fleet, &format!("{line} --timeout 1s")).await;
        assert_ends(&unanswered("retry").await?, 5, "The request is stored");
        assert_ends(&unanswered("rollback").await?, 5, "The request is stored");
        assert_refused_at_once(test, &fleet, "retry", "the safer one wins").await?;
        // It names a revision that does not exist, so that nothing but the rollback moves a cluster.
        let undo = format!("undo --cluster {}", fleet.full_name("prod-1"));
        assert_ends(&unanswered(&format!("{undo} --to-revision 9")).await?, 5, "The request is stored");
        let stored = annotations(&fleet).await?;
        assert_ends(&unanswered(&format!("{undo} --dry-run")).await?, 5, "this request is not stored");
        assert_eq!(annotations(&fleet).await?, stored);

        echelon.process.start()?;
        fleet.until_phase("RolledBack").await?;
        let seen = fleet.settle().await?;
        assert_eq!(seen.versions("canary"), ["v2", "v1"]);
        seen.assert_untouched(&["prod-1"]);
        let answer = |verb: &str| items(seen.rollout(), "/status/requests").iter().find(|it| it["verb"] == verb);
        assert!(answer("retry").is_some_and(|it| text(it, "/message").contains("the safer one wins")));
        assert!(answer("undo").is_some_and(|it| it["id"] == stored["echelon.dev/undo-id"]));
        Ok(())
    });
}
