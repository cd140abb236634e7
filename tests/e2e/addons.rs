//! Several rollouts on the same clusters: `dependsOn` and `RolloutBudget`.

use std::sync::Arc;

use anyhow::{Context, ensure};
use serde_json::Value;
use testbed::chart::Release;
use testbed::json_api::{APPLICATION, BUDGET, ROLLOUT, items, text};
use testbed::manifests::{self, merged, stage};
use testbed::wait::eventually;
use testbed::{Echelon, Fleet, NAMESPACE, Record, Signal};

use crate::prelude::*;

const ADDONS: [&str; 2] = ["certs", "ingress"];

async fn fleet_of_addons(test: &Test, clusters: &[&str]) -> Result<Arc<Fleet>> {
    test.echelon().await?;
    test.fleet_without_rollout(FleetSpec::default().clusters(clusters).apps(&ADDONS)).await
}

/// The rollout `FLEET-ADDON`, with the label `fleet`.
async fn govern(fleet: &Fleet, addon: &str, spec: Value, labels: Value) -> Result<()> {
    let own = json!({"spec": {"applicationSelector": {"matchLabels": {"app": addon}}}});
    let metadata = merged(json!({"labels": {"fleet": fleet.name}}), &json!({"labels": labels}));
    let patch = json!({"metadata": merged(metadata, &json!({"name": fleet.full_name(addon)})), "spec": spec});
    fleet.hub().create(&merged(merged(fleet.rollout_manifest(), &own), &patch)).await.map(drop)
}

fn status<'a>(seen: &'a Record, fleet: &Fleet, addon: &str) -> &'a Value {
    &seen.rollout_named(&fleet.full_name(addon))["status"]
}

async fn until_says(fleet: &Fleet, addon: &str, words: &str) -> Result<()> {
    let says = |seen: &Record| text(status(seen, fleet, addon), "/message").contains(words);
    fleet.until(&format!("{addon} says {words:?}"), says).await
}

/// When an add-on's Deployment on a cluster was given the version, and when it was ready on it.
fn span(seen: &Record, cluster: &str, addon: &str, version: &str) -> Option<(u64, Option<u64>)> {
    let mut ran = seen.ran().into_iter();
    ran.find(|it| (&*it.cluster, &*it.deployment, &*it.version) == (cluster, addon, version))
        .map(|it| (it.started, it.ready))
}

/// When the add-on's sync was first requested on a cluster.
fn requested(seen: &Record, cluster: &str, addon: &str) -> Option<u64> {
    seen.syncs_of(cluster).into_iter().find(|sync| sync.app.ends_with(addon)).map(|sync| sync.requested)
}

#[track_caller]
fn assert_before(seen: &Record, cluster: &str, first: &str, then: &str) {
    let (ready, asked) =
        (span(seen, cluster, first, "v2").and_then(|(_, ready)| ready), requested(seen, cluster, then));
    assert!(
        ready.is_some() && ready < asked,
        "on {cluster}, {first} was ready at {ready:?} and {then} synced at {asked:?}"
    );
}

#[test]
fn a_dependency_goes_first_on_each_cluster_although_only_the_dependent_hears_of_the_commit() {
    shared(async |test| {
        let fleet = fleet_of_addons(test, &["canary", "prod-1"]).await?;
        let (certs, ingress) = (fleet.full_name("certs"), fleet.full_name("ingress"));
        let asks = json!({"stages": [stage("canary", json!({})), stage("prod", json!({"approval": "Manual"}))]});
        govern(&fleet, "ingress", json!({"dependsOn": [{"rollout": certs}]}), json!({})).await?;
        until_says(&fleet, "ingress", &format!("spec.dependsOn[0].rollout: {certs} does not exist")).await?;
        govern(&fleet, "certs", asks, json!({})).await?;
        for addon in ADDONS {
            until_says(&fleet, addon, "run 1 succeeded").await?;
        }

        fleet.commit_version("v2").await?;
        let refresh = json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}});
        fleet.hub().patch(APPLICATION, NAMESPACE, &fleet.full_name("canary-ingress"), &refresh).await?;
        let prod = fleet.full_name("prod-1");
        until_says(&fleet, "ingress", &format!("cluster {prod} waits for rollout {certs}")).await?;
        until_says(&fleet, "certs", "needs an approval").await?;
        // The dependent's canary has not waited for the dependency's whole fleet.
        let seen = fleet.record().await?;
        assert_before(&seen, "canary", "certs", "ingress");
        seen.assert_untouched(&["prod-1"]);

        let echelon = test.echelon().await?;
        assert!(echelon.get("/metrics").await?.1.contains(&format!(r#"dependency="{certs}""#)));
        let picture = eventually("status follows the wait to the approval", || async {
            let picture = echelon.cli(&["status", &ingress]).await?.success()?;
            ensure!(picture.contains(&format!("Because   {certs} is Waiting")), "{picture}");
            Ok(picture)
        })
        .await?;
        let next = picture.lines().find_map(|line| line.strip_prefix("Next")).context("no command is suggested")?;
        echelon.paste(next).await?.success()?;
        until_says(&fleet, "ingress", "run 2 succeeded").await?;
        assert_before(&fleet.record().await?, "prod-1", "certs", "ingress");

        fleet.add_cluster("prod-2", json!({})).await?;
        fleet.until("the new cluster has both", |seen| span(seen, "prod-2", "ingress", "v2").is_some()).await?;
        let seen = fleet.record().await?;
        assert_before(&seen, "prod-2", "certs", "ingress");
        seen.assert_syncs_each(1);
        Ok(())
    });
}

async fn budget_status(fleet: &Fleet, what: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    eventually(what, || async {
        let status = fleet.hub().get(BUDGET, NAMESPACE, &fleet.name).await?["status"].take();
        ensure!(holds(&status), "{status}");
        Ok(status)
    })
    .await
}

async fn until_leads(replica: &Echelon) -> Result<()> {
    eventually("the replica counts the budget", || async {
        ensure!(replica.get("/metrics").await?.1.contains("echelon_budget_waiting_rollouts{"), "it does not");
        Ok(())
    })
    .await
}

#[test]
fn no_two_rollouts_overlap_on_a_cluster_through_a_kill_and_a_change_of_leader() {
    shared(async |test| {
        let (hub, clusters) = (&test.bed.hub, ["prod-1", "prod-2"]);
        let fleet = fleet_of_addons(test, &clusters).await?;
        let values = json!({"shards": [fleet.name], "admissionPolicy": {"enabled": false}});
        let release = Release::install(hub, &fleet.name, values).await?;
        let first = release.start(hub, test.binary, &fleet.name, "first").await?;
        for addon in ADDONS {
            let spec = json!({"stages": [{"name": "all", "maxUnavailable": "100%"}]});
            govern(&fleet, addon, spec, json!({"echelon.dev/shard": fleet.name})).await?;
            until_says(&fleet, addon, "run 1 succeeded").await?;
        }
        let ours = json!({"selector": {"matchLabels": {"fleet": fleet.name}}});
        let spec = json!({"rollouts": ours, "clusters": ours, "maxRolloutsPerCluster": 1});
        hub.api.create(&manifests::budget(&fleet.name, &spec)).await?;
        budget_status(&fleet, "the budget is kept", |it| it["rollouts"] == 2 && it["clusters"] == 2).await?;

        // Whichever rollout gets a cluster keeps it, since its pods do not start.
        for cluster in clusters {
            fleet.set_fate(cluster, "v2", Fate::Hangs).await?;
        }
        fleet.release("v2").await?;
        let is_contended = |it: &Value| it["changing"] == 2 && !items(it, "/waiters").is_empty();
        budget_status(&fleet, "each cluster is held, and a rollout waits", is_contended).await?;
        for cluster in clusters {
            fleet.until_given(cluster, "v2").await?;
        }

        first.process.kill();
        first.process.start()?;
        until_leads(&first).await?;
        let second = release.start(hub, test.binary, &fleet.name, "second").await?;
        fleet.set_fate("prod-1", "v2", Fate::Works).await?;
        fleet.until("both add-ons are on prod-1", |seen| seen.versions("prod-1").len() == 2).await?;
        first.process.signal(Signal::SIGTERM)?;
        until_leads(&second).await?;
        assert_eq!(fleet.settle().await?.syncs_of("prod-2").len(), 1);

        fleet.set_fate("prod-2", "v2", Fate::Works).await?;
        for addon in ADDONS {
            until_says(&fleet, addon, "run 2 succeeded").await?;
        }
        let seen = fleet.record().await?;
        for cluster in clusters {
            let mut order = ADDONS;
            order.sort_by_key(|addon| requested(&seen, cluster, addon));
            assert_before(&seen, cluster, order[0], order[1]);
        }
        seen.assert_syncs_each(1);
        budget_status(&fleet, "the budget is free", |it| it["changing"] == 0 && it["waiting"] == 0).await?;

        // Across shards it stalls its rollouts, and deleting it frees them.
        let moved = json!({"metadata": {"labels": {"echelon.dev/shard": null}}});
        hub.api.patch(ROLLOUT, NAMESPACE, &fleet.full_name("certs"), &moved).await?;
        for addon in ADDONS {
            until_says(&fleet, addon, &format!("RolloutBudget {}: spec.rollouts selects", fleet.name)).await?;
        }
        budget_status(&fleet, "the budget says so", |it| it["conditions"][0]["reason"] == "AcrossShards").await?;
        hub.api.delete(BUDGET, NAMESPACE, &fleet.name).await?;
        for addon in ADDONS {
            until_says(&fleet, addon, "run 2 succeeded").await?;
        }
        Ok(())
    });
}

#[test]
fn the_api_server_refuses_a_dependency_or_a_budget_that_cannot_work() {
    shared(async |test| {
        test.echelon().await?;
        let depending = |names: &[&str]| {
            let names = Vec::from_iter(names.iter().map(|name| json!({"rollout": name})));
            manifests::rollout(
                "self",
                &json!({"sourceRef": {"name": "a"}, "stages": [{"name": "a"}], "dependsOn": names}),
            )
        };
        let budget = |spec| manifests::budget("refused", &spec);
        let cases = [
            (depending(&["certs", "dns"]), ""),
            (depending(&["certs", "self"]), "spec.dependsOn names the rollout itself"),
            (depending(&["certs", "certs"]), "a rollout is named twice"),
            (depending(&["Certs"]), "spec.dependsOn[0].rollout"),
            (budget(json!({"clusters": {"topologyKey": "region"}, "maxUnavailablePerDomain": "10%"})), ""),
            (budget(json!({"maxRolloutsPerCluster": 0})), "spec.maxRolloutsPerCluster"),
            (budget(json!({"maxUnavailable": "0%"})), "spec.maxUnavailable"),
            (budget(json!({"maxUnavailablePerDomain": 1})), "needs clusters.topologyKey"),
            (budget(json!({"maxRolloutPerCluster": 1})), "the keys here are"),
            (budget(json!({"rollouts": {"matchLabels": {"a": "b"}}})), "spec.rollouts"),
        ];
        for (object, words) in cases {
            let flags = ["create", "--dry-run=server", "--validate=false", "--filename=-"];
            let said = test.bed.hub.server.kubectl(&flags, &object.to_string()).await?;
            let is_as_wanted = (said.code == Some(0)) == words.is_empty() && said.stderr.contains(words);
            ensure!(is_as_wanted, "{object}: {}", said.stderr);
        }
        Ok(())
    });
}
