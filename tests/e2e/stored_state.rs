//! What a released version stored must open in every later one, even in the middle of a run.
//!
//! Each `stored/VERSION-MOMENT.json` is what one version held at one moment, captured on the real Argo CD.
//! They are never edited: a new format adds files. The members and repositories behind them are
//! gone, so a stand-in plays Argo CD's application controller when they are picked up again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::ensure;
use serde_json::Value;
use testbed::json_api::{APPLICATION, APPLICATION_SET, BUDGET, CONTROLLER_REVISION, ROLLOUT, SECRET, items, text};
use testbed::services::{Mood, ServiceHost, Services, notifier_for};
use testbed::wait::eventually;
use testbed::{Echelon, Fleet, Hub, Kind, NAMESPACE, Record, User, manifests};

use crate::leader::sharded_fleet;
use crate::prelude::*;

const REFRESH: &str = "argocd.argoproj.io/refresh";
const NOTIFIER: Kind = Kind("echelon.dev/v1alpha1", "RolloutNotifier");

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/stored")
}

/// The moments that a version has captured, by the names of their files.
fn moments_of(version: &str) -> Result<BTreeMap<String, Value>> {
    let mut moments = BTreeMap::new();
    for file in std::fs::read_dir(folder())? {
        let name = file?.file_name().to_string_lossy().into_owned();
        if name.starts_with(&format!("{version}-")) {
            moments.insert(name.clone(), serde_json::from_slice(&std::fs::read(folder().join(name))?)?);
        }
    }
    Ok(moments)
}

#[test]
fn every_moment_of_0_1_0_is_picked_up_and_finished() {
    shared(async |test| finish_the_moments_of(test, "0.1.0", 5).await);
}

#[test]
fn every_moment_of_0_2_0_is_picked_up_and_finished() {
    shared(async |test| finish_the_moments_of(test, "0.2.0", 8).await);
}

/// Each version has a hub of its own, since their fleets have the same names.
async fn finish_the_moments_of(test: &Test, version: &str, count: usize) -> Result<()> {
    let moments = moments_of(version)?;
    assert_eq!(moments.len(), count);
    let (hub, sink) = (Hub::start().await?, ServiceHost::start().await?);
    Echelon::install_crds(&hub, test.binary).await?;
    for object in moments.values().flat_map(|moment| items(moment, "/objects")) {
        let mut object = object.clone();
        if is_a_sinks_secret(&object) {
            object["stringData"] = notifier_for("webhook", &sink.url, "").1;
        }
        restore(&hub, &object).await?;
    }
    let syncs = Mutex::default();
    play_argo_cd(&hub, &syncs).await?;
    let flags = ["--allow-notify-url", &sink.url];
    let _echelon = Echelon::spawn(&hub, test.binary, &hub.server.kubeconfig(User::Echelon)?, &flags, &[])?;

    for (file, moment) in &moments {
        let (stored, then) = (&moment["objects"][0], &moment["then"]);
        let name = text(stored, "/metadata/name");
        let synced = || syncs.lock().unwrap().get(name).cloned().unwrap_or_default();
        let ended = eventually(&format!("{file} ends"), || async {
            play_argo_cd(&hub, &syncs).await?;
            let rollout = hub.api.get(ROLLOUT, NAMESPACE, name).await?;
            let has_ended =
                rollout["status"]["phase"] == then["phase"] && synced().len() >= items(then, "/syncs").len();
            ensure!(has_ended, "it has {}", rollout["status"]);
            Ok(rollout)
        })
        .await?;
        assert_eq!(json!(synced()), then["syncs"], "{file}");
        assert_carried_on(file, &stored["status"], &ended["status"]);

        if let Some(events) = then.get("events") {
            let has_told_all = |told: &Services| told.event_names().last().is_some_and(|last| last == "RunSucceeded");
            sink.until("the notifier has told of the end", has_told_all).await?;
            assert_eq!(json!(sink.services().event_names()), *events, "{file}");
        }
    }
    Ok(())
}

fn is_a_sinks_secret(object: &Value) -> bool {
    object["metadata"]["labels"]["echelon.dev/secret-type"] == "notifier"
}

/// A controller that could not read what was stored would start over from the apps, and might make the same syncs.
fn assert_carried_on(file: &str, stored: &Value, ended: &Value) {
    let rebuilt = items(ended, "/log").iter().find(|entry| entry["kind"] == "RosterRebuilt");
    assert_eq!(rebuilt, None, "{file}");
    for kept in ["/run/number", "/run/startedAt", "/specHash"] {
        assert_eq!(ended.pointer(kept), stored.pointer(kept), "{file}: {kept}");
    }
    let (earlier, history) = items(ended, "/history").split_at(items(stored, "/earlierRuns").len());
    assert!(earlier.iter().all(|run| run["outcome"] == "Succeeded"), "{file}: {earlier:?}");
    assert_eq!(history, items(stored, "/history"), "{file}");
}

/// Stored state names rollouts and apps by UID, which only a write to etcd itself can keep.
async fn restore(hub: &Hub, object: &Value) -> Result<()> {
    let resource = match text(object, "/kind") {
        "ProgressiveRollout" => "echelon.dev/progressiverollouts",
        "RolloutBudget" => "echelon.dev/rolloutbudgets",
        "RolloutNotifier" => "echelon.dev/rolloutnotifiers",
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

/// How a moment's run must end, and its syncs on the way.
fn then(fleet: &Fleet, phase: &str, syncs: &[(&str, &str)]) -> Value {
    let syncs = syncs.iter().map(|(cluster, revision)| format!("{} {revision}", fleet.app_name(cluster)));
    json!({"phase": phase, "syncs": Vec::from_iter(syncs)})
}

/// Writes `stored/VERSION-MOMENT.json`, unless it exists. `request` is made while echelon is away.
async fn capture(fleet: &Fleet, moment: &str, request: Value, then: Value) -> Result<()> {
    fleet.settle().await?;
    let mut objects = Vec::new();
    for kind in [ROLLOUT, CONTROLLER_REVISION, APPLICATION_SET, APPLICATION, SECRET, BUDGET, NOTIFIER] {
        for mut object in fleet.hub().list(kind, NAMESPACE, "").await? {
            if !text(&object, "/metadata/name").starts_with(&fleet.name) {
                continue;
            }
            (object["apiVersion"], object["kind"]) = (json!(kind.0), json!(kind.1));
            let mut dropped = json!({"metadata": {"managedFields": null, "resourceVersion": null}});
            // The drain ends while echelon is away, and one controller takes all the moments.
            dropped["metadata"]["labels"] = json!({"drained": null, "echelon.dev/shard": null});
            if kind.1 == SECRET.1 {
                // The credentials are the bed's.
                dropped["data"] = if is_a_sinks_secret(&object) { Value::Null } else { json!({"config": "e30="}) };
            }
            objects.push(manifests::merged(object, &dropped));
        }
    }
    objects[0]["metadata"]["annotations"] = request;
    let file = json!({"then": then, "objects": objects});
    let path = folder().join(format!("{}-{moment}.json", env!("CARGO_PKG_VERSION")));
    if !path.exists() {
        std::fs::write(path, format!("{file:#}\n"))?;
    }
    Ok(())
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
        capture(&fleet, "canary-in-flight", json!({}), then(&fleet, "Healthy", &[("prod-1", &v2)])).await?;

        let stages = [manifests::stage("canary", json!({})), manifests::stage("prod", json!({"approval": "Manual"}))];
        let requeue = json!({"selector": {"matchLabels": {"drained": "true"}}});
        let (fleet, _) = on_v1(test, json!({"stages": stages, "requeue": requeue})).await?;
        fleet.label("prod-1", json!({"drained": "true"})).await?;
        let v2 = fleet.release("v2").await?;
        fleet.until_says("needs an approval").await?;
        fleet.annotate_rollout(json!({"echelon.dev/approve": "2/prod"})).await?;
        fleet.until_says("is drained").await?;
        capture(&fleet, "approved-and-drained", json!({}), then(&fleet, "Healthy", &[("prod-1", &v2)])).await?;

        let (fleet, v1) = on_v1(test, json!({})).await?;
        fleet.release("v2-bad").await?;
        fleet.until_phase("Failed").await?;
        capture(&fleet, "halted", rollback.clone(), then(&fleet, "RolledBack", &[("canary", &v1)])).await?;

        let (fleet, v1) = on_v1(test, json!({})).await?;
        fleet.release("v2").await?;
        fleet.until_released("v2").await?;
        capture(&fleet, "succeeded", rollback.clone(), then(&fleet, "RolledBack", &[("prod-1", &v1), ("canary", &v1)]))
            .await?;

        let (fleet, v1) = on_v1(test, json!({})).await?;
        fleet.release("v2").await?;
        fleet.until_released("v2").await?;
        fleet.set_fate("prod-1", "v1", Fate::Hangs).await?;
        fleet.annotate_rollout(rollback).await?;
        fleet.until_says("Progressing").await?;
        capture(&fleet, "rolling-back", json!({}), then(&fleet, "RolledBack", &[("canary", &v1)])).await?;

        let (fleet, _) = on_v1(test, json!({"onNewRelease": "Pipeline"})).await?;
        fleet.set_fate("prod-1", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_given("prod-1", "v2").await?;
        let v3 = fleet.release("v3").await?;
        let waits_its_turn = |seen: &Record| {
            let status = &seen.rollout()["status"];
            status["run"]["number"] == 3 && status["stages"][0]["state"] == "Passed"
        };
        fleet.until("run 3 has left the canary", waits_its_turn).await?;
        capture(&fleet, "two-runs", json!({}), then(&fleet, "Healthy", &[("prod-1", &v3)])).await?;

        let (fleet, _) = on_v1(test, json!({})).await?;
        let skip = |run: u32| format!("{run}/{}", fleet.full_name("prod-1"));
        fleet.annotate_rollout(json!({"echelon.dev/skip": skip(1)})).await?;
        fleet.until("it is skipped", |seen| !items(seen.rollout(), "/status/skips").is_empty()).await?;
        let v2 = fleet.release("v2").await?;
        fleet.until_says("run 2 succeeded").await?;
        let unskip = json!({"echelon.dev/skip": skip(1), "echelon.dev/unskip": skip(2)});
        capture(&fleet, "skipped", unskip, then(&fleet, "Healthy", &[("prod-1", &v2)])).await?;

        capture_a_budget_and_a_notifier(test).await
    });
}

/// The canary has passed and production is in flight. The sink has heard of the start, and was down for the rest.
async fn capture_a_budget_and_a_notifier(test: &Test) -> Result<()> {
    let sink = ServiceHost::start().await?;
    let (fleet, release) = sharded_fleet(test, FleetSpec::small(), json!({"allowedNotifyUrls": [sink.url]})).await?;
    let _echelon = release.start(&test.bed.hub, test.binary, &fleet.name, "only").await?;
    let label = json!({"metadata": {"labels": {"fleet": fleet.name}}});
    fleet.hub().patch(ROLLOUT, NAMESPACE, &fleet.name, &label).await?;
    let rollouts = json!({"selector": {"matchLabels": {"fleet": fleet.name}}});
    let budget = manifests::budget(&fleet.name, &json!({"rollouts": rollouts, "maxUnavailable": 1}));
    fleet.hub().create(&budget).await?;
    let spec = json!({"rollouts": rollouts, "events": ["RunStarted", "StagePassed", "RunSucceeded"]});
    let notifier = json!({"metadata": {"labels": {"echelon.dev/shard": fleet.name}}, "spec": spec});
    sink.add_notifier(fleet.hub(), &fleet.name, "webhook", &notifier).await?;
    let until_notifier = async |what: &str, holds: fn(&Value) -> bool| {
        eventually(what, || async {
            let status = fleet.hub().get(NOTIFIER, NAMESPACE, &fleet.name).await?["status"].take();
            ensure!(holds(&status), "it has {status}");
            Ok(())
        })
        .await
    };
    fleet.until_phase("Healthy").await?;
    fleet.settle().await?;

    fleet.set_fate("canary", "v2", Fate::Hangs).await?;
    fleet.set_fate("prod-1", "v2", Fate::Hangs).await?;
    fleet.release("v2").await?;
    until_notifier("run 2's start is told", |status| text(status, "/lastDelivery/message").contains("run 2")).await?;
    sink.services().mood = Mood::Down;
    fleet.set_fate("canary", "v2", Fate::Works).await?;
    fleet.until_given("prod-1", "v2").await?;
    until_notifier("an event is queued", |status| !items(status, "/queue").is_empty()).await?;
    let mut then = then(&fleet, "Healthy", &[]);
    then["events"] = json!(["StagePassed", "StagePassed", "RunSucceeded"]);
    capture(&fleet, "budgeted-and-followed", json!({}), then).await
}
