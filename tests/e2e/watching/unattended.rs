//! What could go wrong unseen: drift behind a release, a re-created upstream, and a shard that nobody runs.

use std::collections::BTreeSet;

use testbed::json_api::{DEPLOYMENT, POD, ROLLOUT, text};
use testbed::manifests::{hook, merged, stage};
use testbed::{NAMESPACE, Record};

use super::{assert_ends, cli};
use crate::leader::sharded_fleet;
use crate::prelude::*;

#[test]
fn a_cluster_that_waits_for_its_approval_gets_back_what_it_ran() {
    shared(async |test| {
        let stages = [stage("canary", json!({})), stage("prod", json!({"approval": "Manual"}))];
        let spec = FleetSpec::small().file("web/hook.yaml", hook("PreSync", "migration"));
        let fleet = test.fleet(spec.rollout(json!({"drift": "Repair", "stages": stages}))).await?;
        let prod = fleet.full_name("prod-1");
        let is_at_rest = |seen: &Record| {
            let app = seen.app("prod-1");
            let is_seen = seen.rollout()["status"]["observedGeneration"] == seen.rollout()["metadata"]["generation"];
            let is_idle = app["operation"].is_null() && text(app, "/status/health/status") == "Healthy";
            is_seen && is_idle && seen.waits_for() == "Approval" && seen.concern("Drifted", "prod-1").is_null()
        };
        let lose_the_deployment = async || {
            fleet.record().await?;
            fleet.until("production is at rest, and waits", is_at_rest).await?;
            fleet.member().delete(DEPLOYMENT, &prod, "web").await
        };
        let is_back = |seen: &Record| {
            let has_synced = seen.syncs_of("prod-1").iter().any(|sync| sync.outcome == "Succeeded");
            has_synced && seen.emptied("prod-1").is_none() && seen.runs("prod-1", "v1") && is_at_rest(seen)
        };
        let hooks = async || {
            let pods = fleet.member().list(POD, &prod, "").await?;
            let hooks = pods.iter().filter(|pod| text(pod, "/metadata/name").starts_with("hook-"));
            anyhow::Ok(BTreeSet::from_iter(hooks.map(|pod| text(pod, "/metadata/uid").to_owned())))
        };
        fleet.release("v2").await?;

        lose_the_deployment().await?;
        fleet.until("v1 is back", is_back).await?;
        fleet.record().await?.assert_never_ran("v2", &["prod-1"]);
        assert_ends(&cli(test, &fleet, "status").await?, 0, &["Approval of stage prod", "--stage prod --run 2"]);

        fleet.edit_rollout(json!({"drift": "Report"})).await?;
        fleet.forget_history().await?;
        lose_the_deployment().await?;
        assert!(fleet.until_concern("Drifted", "prod-1").await?.syncs_of("prod-1").is_empty());
        assert_ends(&cli(test, &fleet, "status").await?, 0, &[&format!("Drifted {prod} its resources are missing")]);

        // An edit by hand leaves the app Healthy, and OutOfSync as it was. Only a reapply mends it.
        fleet.edit_rollout(json!({"drift": "Repair"})).await?;
        fleet.until("v1 is back", is_back).await?;
        let before = hooks().await?;
        let edit = json!({"spec": {"progressDeadlineSeconds": 77}});
        fleet.member().patch(DEPLOYMENT, &prod, "web", &edit).await?;
        fleet.forget_history().await?;
        fleet.edit_rollout(json!({"reapplyEvery": "3s"})).await?;
        fleet.until("v1 is applied again", |seen| seen.syncs_of("prod-1").iter().any(|it| it.ended.is_some())).await?;
        let deployment = fleet.member().get(DEPLOYMENT, &prod, "web").await?;
        assert_eq!(deployment["spec"]["progressDeadlineSeconds"], 600);
        assert!(!before.is_empty() && hooks().await? == before, "a hook has run");
        fleet.record().await?.assert_never_ran("v2", &["prod-1"]);
        Ok(())
    });
}

#[test]
fn a_rollout_follows_an_upstream_that_was_made_again() {
    shared(async |test| {
        test.echelon().await?;
        let fleet =
            test.fleet_without_rollout(FleetSpec::default().clusters(&["prod"]).apps(&["staging", "web"])).await?;
        let name = format!("{}-staging", fleet.name);
        let of = |app: &str| {
            let spec = json!({"applicationSelector": {"matchLabels": {"app": app}}, "stages": [{"name": "all"}]});
            merged(fleet.rollout_manifest(), &json!({"spec": spec}))
        };
        let create_upstream = async || {
            let made = fleet.hub().create(&merged(of("staging"), &json!({"metadata": {"name": name}}))).await?;
            fleet
                .until("the upstream is Healthy", |seen| {
                    let upstream = seen.rollout_named(&name);
                    upstream["metadata"]["uid"] == made["metadata"]["uid"] && upstream["status"]["phase"] == "Healthy"
                })
                .await
        };
        create_upstream().await?;
        fleet.hub().create(&merged(of("web"), &json!({"spec": {"after": {"rollout": name}}}))).await?;
        fleet.until_phase("Healthy").await?;
        let wait = async |revision: String| cli(test, &fleet, &format!("wait --revision {revision}")).await;
        assert_ends(&wait(fleet.release("v2").await?).await?, 0, &["run 2"]);

        // The new upstream's run 2 is another than the run 2 that has been followed.
        fleet.hub().delete(ROLLOUT, NAMESPACE, &name).await?;
        create_upstream().await?;
        fleet.forget_history().await?;
        assert_ends(&wait(fleet.release("v3").await?).await?, 0, &["run 3"]);
        let seen = fleet.record().await?;
        assert_eq!(seen.rollout_named(&name)["status"]["run"]["number"], 2);
        assert_eq!(
            Vec::from_iter(seen.ran().iter().map(|ran| (&*ran.deployment, &*ran.version))).last(),
            Some(&("web", "v3"))
        );
        Ok(())
    });
}

#[test]
fn a_rollout_in_a_shard_that_nobody_runs_is_stalled_until_its_label_is_corrected() {
    shared(async |test| {
        let hub = &test.bed.hub;
        let spec =
            || FleetSpec::default().clusters(&["canary"]).rollout(json!({"stages": [stage("canary", json!({}))]}));
        // This shard does run. The default shard may read its Lease, as it could if one chart had installed both.
        let (served, release) = sharded_fleet(test, spec(), json!({})).await?;
        let role = format!("lease-of-{}", served.name);
        for line in [
            format!("create role {role} --verb=get --resource=leases --resource-name=echelon-{}", served.name),
            format!("create rolebinding {role} --role={role} --group=system:serviceaccounts"),
        ] {
            hub.server.kubectl(&Vec::from_iter(line.split(' ')), "").await?.success()?;
        }
        let _replica = release.start(hub, test.binary, &served.name, "only").await?;
        served.until_phase("Healthy").await?;
        served.forget_history().await?;

        let fleet = test.fleet(spec()).await?;
        let label = async |shard: Option<&str>| {
            let patch = json!({"metadata": {"labels": {"echelon.dev/shard": shard}}});
            hub.api.patch(ROLLOUT, NAMESPACE, &fleet.name, &patch).await
        };
        label(Some("paymnets")).await?;
        let seen = fleet.until_says("no controller runs the shard paymnets").await?;
        assert_eq!(
            (&seen.condition("Stalled")["status"], &seen.condition("Ready")["status"]),
            (&json!("True"), &json!("False"))
        );
        assert_ends(&cli(test, &fleet, "status").await?, 0, &["Waiting", "correct the label echelon.dev/shard"]);
        let seen = served.record().await?;
        assert!(seen.phase() == "Healthy" && !seen.reports("no controller runs"));

        fleet.release("v2").await?;
        label(None).await?;
        fleet.until_released("v2").await?.assert_syncs_each(1);
        Ok(())
    });
}
