//! What a released version stored must open in every later one, even in the middle of a run.
//!
//! Each file in `stored/` is what one version held at one moment, captured on the real Argo CD.
//! They are never edited: a new format adds files. The members and repositories behind them are
//! gone, so a stand-in plays Argo CD's application controller when they are picked up again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::ensure;
use serde_json::Value;
use testbed::json_api::{APPLICATION, APPLICATION_SET, CONTROLLER_REVISION, ROLLOUT, SECRET, items, text};
use testbed::wait::eventually;
use testbed::{Echelon, Fleet, Hub, NAMESPACE, User, manifests};

use crate::prelude::*;

const REFRESH: &str = "argocd.argoproj.io/refresh";

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/stored")
}

#[test]
fn every_stored_moment_is_picked_up_and_finished() {
    shared(async |test| {
        let mut moments = Vec::new();
        for file in std::fs::read_dir(folder())? {
            let path = file?.path();
            let moment: Value = serde_json::from_slice(&std::fs::read(&path)?)?;
            moments.push((path, moment));
        }
        assert!(moments.len() >= 5);

        let hub = Hub::start().await?;
        Echelon::install_crds(&hub, test.binary).await?;
        for object in moments.iter().flat_map(|(_, moment)| items(moment, "/objects")) {
            restore(&hub, object).await?;
        }
        let syncs = Mutex::default();
        play_argo_cd(&hub, &syncs).await?;
        let _echelon = Echelon::spawn(&hub, test.binary, &hub.server.kubeconfig(User::Echelon)?, &[], &[])?;

        for (path, moment) in &moments {
            let stored = &moment["objects"][0];
            let name = text(stored, "/metadata/name");
            let ended = eventually(&format!("{} ends", path.display()), || async {
                play_argo_cd(&hub, &syncs).await?;
                let rollout = hub.api.get(ROLLOUT, NAMESPACE, name).await?;
                ensure!(rollout["status"]["phase"] == moment["then"]["phase"], "it has {}", rollout["status"]);
                Ok(rollout)
            })
            .await?;
            assert_eq!(
                json!(syncs.lock().unwrap().get(name).cloned().unwrap_or_default()),
                moment["then"]["syncs"],
                "{path:?}"
            );
            for kept in ["/status/run/number", "/status/specHash", "/status/history"] {
                assert_eq!(ended.pointer(kept), stored.pointer(kept), "{path:?}: {kept}");
            }
        }
        Ok(())
    });
}

/// Stored state names rollouts and apps by UID, which only a write to etcd itself can keep.
async fn restore(hub: &Hub, object: &Value) -> Result<()> {
    let resource = match text(object, "/kind") {
        "ProgressiveRollout" => "echelon.dev/progressiverollouts",
        "Application" => "argoproj.io/applications",
        _ => return hub.api.create(object).await.map(drop),
    };
    let key = format!("/hub/{resource}/{NAMESPACE}/{}", text(object, "/metadata/name"));
    let mut command = hub.sandbox.command("etcdctl");
    command.args(["--endpoints", &hub.etcd.url, "put", &key]);
    testbed::run(command, &object.to_string()).await?.success().map(drop)
}

/// Answers refreshes, ends operations, and lets whatever was Progressing become Healthy.
async fn play_argo_cd(hub: &Hub, syncs: &Mutex<BTreeMap<String, Vec<String>>>) -> Result<()> {
    let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
    let healthy = json!({"status": "Healthy", "lastTransitionTime": now});
    for app in hub.api.list(APPLICATION, NAMESPACE, "").await? {
        let name = text(&app, "/metadata/name");
        let patch = if let Some(operation) = app.get("operation") {
            let (revision, source) = (&operation["sync"]["revision"], &operation["sync"]["source"]);
            let set = text(&app, "/metadata/ownerReferences/0/name").to_owned();
            syncs.lock().unwrap().entry(set).or_default().push(format!("{name} {}", text(operation, "/sync/revision")));
            json!({"operation": null, "status": {
                "health": {"status": "Progressing"},
                "sync": {"status": "Synced", "revision": revision},
                "operationState": {
                    "operation": operation, "phase": "Succeeded", "startedAt": now, "finishedAt": now,
                    "syncResult": {"revision": revision, "source": source},
                },
            }})
        } else if app["metadata"]["annotations"].get(REFRESH).is_some() {
            json!({"metadata": {"annotations": {REFRESH: null}}})
        } else if text(&app, "/status/health/status") == "Progressing" {
            json!({"status": {"health": healthy}})
        } else {
            continue;
        };
        hub.api.patch(APPLICATION, NAMESPACE, name, &patch).await?;
    }
    Ok(())
}

/// Writes `stored/VERSION-MOMENT.json`. `then` is how the run must end, and its syncs on the way.
async fn capture(fleet: &Fleet, moment: &str, request: Value, phase: &str, then: &[(&str, &str)]) -> Result<()> {
    fleet.settle().await?;
    let mut objects = Vec::new();
    for kind in [ROLLOUT, CONTROLLER_REVISION, APPLICATION_SET, APPLICATION, SECRET] {
        for mut object in fleet.hub().list(kind, NAMESPACE, "").await? {
            if !text(&object, "/metadata/name").starts_with(&fleet.name) {
                continue;
            }
            (object["apiVersion"], object["kind"]) = (json!(kind.0), json!(kind.1));
            let mut dropped = json!({"metadata": {"managedFields": null, "resourceVersion": null}});
            if kind.1 == SECRET.1 {
                // The token is the bed's, and the drain ends while echelon is away.
                dropped["data"] = json!({"config": "e30="});
                dropped["metadata"]["labels"] = json!({"drained": null});
            }
            objects.push(manifests::merged(object, &dropped));
        }
    }
    objects[0]["metadata"]["annotations"] = request;
    let syncs: Vec<_> =
        then.iter().map(|(cluster, revision)| format!("{} {revision}", fleet.app_name(cluster))).collect();
    let file = json!({"then": {"phase": phase, "syncs": syncs}, "objects": objects});
    std::fs::create_dir_all(folder())?;
    let path = folder().join(format!("{}-{moment}.json", env!("CARGO_PKG_VERSION")));
    Ok(std::fs::write(path, format!("{file:#}\n"))?)
}

async fn on_v1(test: &Test, rollout: Value) -> Result<(Arc<Fleet>, String)> {
    let fleet = test.fleet(FleetSpec::small().rollout(rollout)).await?;
    let v1 = text(fleet.record().await?.rollout(), "/status/run/pins/0/revision").to_owned();
    Ok((fleet, v1))
}

#[test]
#[ignore = "writes the fixtures of this version: run it once for a release that changes what is stored"]
fn capture_this_versions_moments() {
    shared(async |test| {
        let rollback = json!({"echelon.dev/rollback": "2"});

        let (fleet, _) = on_v1(test, json!({})).await?;
        fleet.set_fate("canary", "v2", Fate::Hangs).await?;
        let v2 = fleet.release("v2").await?;
        fleet.until_says("Progressing").await?;
        capture(&fleet, "canary-in-flight", json!({}), "Healthy", &[("prod-1", &v2)]).await?;

        let stages = [manifests::stage("canary", json!({})), manifests::stage("prod", json!({"approval": "Manual"}))];
        let requeue = json!({"selector": {"matchLabels": {"drained": "true"}}});
        let (fleet, _) = on_v1(test, json!({"stages": stages, "requeue": requeue})).await?;
        fleet.label("prod-1", json!({"drained": "true"})).await?;
        let v2 = fleet.release("v2").await?;
        fleet.until_says("needs an approval").await?;
        fleet.annotate_rollout(json!({"echelon.dev/approve": "2/prod"})).await?;
        fleet.until_says("is drained").await?;
        capture(&fleet, "approved-and-drained", json!({}), "Healthy", &[("prod-1", &v2)]).await?;

        let (fleet, v1) = on_v1(test, json!({})).await?;
        fleet.release("v2-bad").await?;
        fleet.until_phase("Failed").await?;
        capture(&fleet, "halted", rollback.clone(), "RolledBack", &[("canary", &v1)]).await?;

        let (fleet, v1) = on_v1(test, json!({})).await?;
        fleet.release("v2").await?;
        fleet.until_released("v2").await?;
        capture(&fleet, "succeeded", rollback.clone(), "RolledBack", &[("prod-1", &v1), ("canary", &v1)]).await?;

        let (fleet, v1) = on_v1(test, json!({})).await?;
        fleet.release("v2").await?;
        fleet.until_released("v2").await?;
        fleet.set_fate("prod-1", "v1", Fate::Hangs).await?;
        fleet.annotate_rollout(rollback).await?;
        fleet.until_says("Progressing").await?;
        capture(&fleet, "rolling-back", json!({}), "RolledBack", &[("canary", &v1)]).await
    });
}
