//! A stored object that cannot work shows in its rollout's status, and disturbs no other.

use serde_json::Value;
use testbed::json_api::{APPLICATION, APPLICATION_SET, CRD, ROLLOUT, SECRET, condition, text};
use testbed::manifests::{merged, rollout};
use testbed::wait::eventually;
use testbed::{Echelon, Fleet, Hub, NAMESPACE, Record, User};

use crate::prelude::*;

async fn until_stalled(fleet: &Fleet, words: &str) -> Result<Record> {
    let stalled = |seen: &Record| seen.condition("Stalled")["status"] == "True" && seen.message().contains(words);
    fleet.until(&format!("the rollout is Stalled, saying {words:?}"), stalled).await?;
    fleet.record().await
}

#[test]
fn automated_sync_stalls_the_rollout_until_it_is_removed() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        fleet.edit_template(json!({"syncPolicy": {"automated": {}}})).await?;
        let seen = until_stalled(&fleet, "syncPolicy.automated").await?;
        assert!(seen.message().contains(&fleet.name), "{}", seen.message());

        fleet.edit_template(json!({"syncPolicy": {"automated": null}})).await?;
        let manual = |app: &&Value| app["spec"]["syncPolicy"]["automated"].is_null();
        fleet.until("no app syncs by itself", |seen| seen.apps().iter().all(manual)).await?;
        fleet.release("v2").await?;
        fleet.until_released("v2").await?.assert_sequence("v2", &["canary", "prod-1"]);
        Ok(())
    });
}

#[test]
fn a_rolling_sync_strategy_stalls_the_rollout() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::default().clusters(&["canary"])).await?;
        let strategy = json!({"spec": {"strategy": {"type": "RollingSync"}}});
        fleet.hub().patch(APPLICATION_SET, NAMESPACE, &fleet.name, &strategy).await?;
        until_stalled(&fleet, "RollingSync").await?;

        fleet.release("v2").await?;
        fleet.settle().await?.assert_syncs_each(0);
        Ok(())
    });
}

#[test]
fn of_two_rollouts_that_claim_an_app_the_older_keeps_it() {
    shared(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        // Creation times are whole seconds.
        fleet.settle().await?;
        let younger = format!("{}-reckless", fleet.name);
        let spec = json!({
            "applicationSelector": {"matchLabels": {"fleet": fleet.name}},
            "stages": [{"name": "all at once", "maxUnavailable": "100%"}],
        });
        fleet.hub().create(&rollout(&younger, &spec)).await?;
        fleet
            .until("the younger rollout names the older", |seen| {
                let message = text(seen.rollout_named(&younger), "/status/message");
                message.split(|c: char| !c.is_alphanumeric() && c != '-').any(|word| word == fleet.name)
            })
            .await?;

        fleet.release("v2").await?;
        let seen = fleet.until_released("v2").await?;
        seen.assert_sequence("v2", &["canary", "prod-1"]);
        seen.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn a_missing_application_set_is_named_and_waited_for() {
    shared(async |test| {
        test.echelon().await?;
        let fleet = test.empty_fleet(FleetSpec::small()).await?;
        fleet.create_rollout().await?;
        let seen = fleet.until_says("ApplicationSet").await?;
        assert_eq!(seen.phase(), "Initial");
        assert!(seen.message().contains(&fleet.name), "{}", seen.message());

        fleet.create_apps().await?;
        fleet.until_released("v1").await?.assert_syncs_each(1);
        Ok(())
    });
}

#[test]
fn a_malformed_cluster_secret_is_reported_and_disturbs_no_other_rollout() {
    shared(async |test| {
        let one = FleetSpec::default().clusters(&["canary"]);
        let (fleet, other) = tokio::try_join!(test.fleet(FleetSpec::small()), test.fleet(one))?;
        // The set would delete the cluster's app if it could no longer read the secret.
        let keep = json!({"spec": {"generators": [{"list": {"elements": fleet.clusters().iter().map(|cluster| {
            json!({"name": fleet.full_name(cluster), "server": fleet.port(cluster).url(), "app": "web"})
        }).collect::<Vec<_>>()}}]}});
        fleet.hub().patch(APPLICATION_SET, NAMESPACE, &fleet.name, &keep).await?;
        let secret = fleet.full_name("prod-1");
        fleet.hub().patch(SECRET, NAMESPACE, &secret, &json!({"data": {"server": null}})).await?;

        fleet.until_reports(&secret).await?;
        other.release("v2").await?;
        assert!(!other.until_released("v2").await?.reports(&secret));
        fleet.record().await?.assert_syncs_each(0);
        Ok(())
    });
}

/// Takes the schema off a CRD, as if its objects had been stored under an older one.
async fn drop_schema(hub: &Hub, crd: &str) -> Result<()> {
    let mut versions = hub.api.get(CRD, "", crd).await?["spec"]["versions"].take();
    versions[0]["schema"] =
        json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    hub.api.patch(CRD, "", crd, &json!({"spec": {"versions": versions}})).await.map(drop)
}

/// An app of `team` that Argo CD would call Synced and Healthy.
pub fn synced_app(team: &str) -> Value {
    let source = json!({"repoURL": "https://git.example.invalid/apps", "targetRevision": "main", "path": team});
    let destination = json!({"server": "https://kubernetes.default.svc", "namespace": team});
    json!({
        "apiVersion": APPLICATION.0, "kind": APPLICATION.1,
        "metadata": {"name": format!("{team}-app"), "namespace": NAMESPACE, "labels": {"team": team}},
        "spec": {"project": "default", "source": source, "destination": destination},
        "status": {
            "sync": {"status": "Synced", "revision": "a".repeat(40), "comparedTo": {"source": source, "destination": destination}},
            "health": {"status": "Healthy"},
            "reconciledAt": "2020-01-01T00:00:00Z",
        },
    })
}

/// On a hub of its own, without Argo CD, whose watch an ill-typed app would stop for every test.
#[test]
fn objects_that_do_not_decode_show_in_their_own_rollouts_only() {
    shared(async |test| {
        let hub = Hub::start().await?;
        Echelon::install_crds(&hub, test.binary).await?;
        drop_schema(&hub, "applications.argoproj.io").await?;
        drop_schema(&hub, "progressiverollouts.echelon.dev").await?;
        let rollout_of = |team: &str, stage: Value| {
            let spec =
                json!({"applicationSelector": {"matchLabels": {"team": team}}, "minHealthy": "0s", "stages": [stage]});
            rollout(team, &spec)
        };
        for object in [
            synced_app("sound"),
            merged(synced_app("odd"), &json!({"spec": {"source": "not an object"}})),
            rollout_of("sound", json!({"name": "all"})),
            rollout_of("odd", json!({"name": "all"})),
            rollout_of("zero", json!({"name": "all", "maxUnavailable": 0})),
            rollout_of("ill-typed", json!({"name": "all", "clusters": ["canary"]})),
        ] {
            eventually("the server has dropped the schema", || hub.api.create(&object)).await?;
        }

        let kubeconfig = hub.server.kubeconfig(User::Echelon)?;
        let echelon = Echelon::spawn(&hub, test.binary, &kubeconfig, &[], &[])?;
        echelon.until_ready().await?;
        for (name, condition_type, words) in [
            ("sound", Some("Ready"), ""),
            ("odd", None, "odd-app"),
            ("zero", Some("Stalled"), "spec.stages[0].maxUnavailable"),
            ("ill-typed", Some("Stalled"), "spec.stages[0].clusters"),
        ] {
            eventually(&format!("the rollout {name} tells how it stands"), || async {
                let stored = hub.api.get(ROLLOUT, NAMESPACE, name).await?;
                let holds = condition_type.is_none_or(|kind| condition(&stored, kind)["status"] == "True");
                let status = stored["status"].to_string();
                anyhow::ensure!(holds && status.contains(words), "its status is {status}");
                Ok(())
            })
            .await?;
        }
        Ok(())
    });
}
