//! `validate`, `import` and the examples, held against the real API server.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::Value;
use testbed::json_api::{APPLICATION_SET, ROLLOUT, items, parse_yaml, text};
use testbed::manifests::{merged, rollout};
use testbed::wait::eventually;
use testbed::{Echelon, NAMESPACE, Output, Record, argocd, run};

use crate::prelude::*;

async fn echelon(test: &Test, args: &[&str], input: &str) -> Result<Output> {
    let mut command = test.bed.hub.sandbox.command(ECHELON);
    command.args(args);
    run(command, input).await
}

async fn install_crds(test: &Test) -> Result<()> {
    Echelon::install_crds(&test.bed.hub, test.binary).await
}

/// Why the server refuses an object, if it does, without strict validation as under Argo CD.
pub async fn refusal(test: &Test, object: &Value) -> Result<Option<String>> {
    let kind = testbed::json_api::Kind(ROLLOUT.0, text(object, "/kind"));
    let object = merged(object.clone(), &json!({"metadata": {"namespace": NAMESPACE}}));
    let dry_run = kube::api::PostParams { dry_run: true, ..Default::default() };
    let api = test.bed.hub.api.api(kind, NAMESPACE);
    match api.create(&dry_run, &serde_json::from_value(object)?).await {
        Ok(_) => Ok(None),
        Err(kube::Error::Api(status)) if status.code == 422 => Ok(Some(status.message)),
        Err(error) => Err(error.into()),
    }
}

fn yaml_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths: Vec<_> = paths.collect::<Result<_>>()?;
    paths.retain(|path| path.extension().is_some_and(|it| it == "yaml"));
    paths.sort();
    Ok(paths)
}

/// One case a line: `ok`, `no`, or `late` for what only echelon can tell; then where it goes, and YAML.
const CASES: &str = r#"
ok spec {}
no spec {stages: []}
no spec {stages: null}
ok spec {stages: null, policyRef: {name: standard}}
no spec {policyRef: {name: Standard}}
no spec {policyRef: {}}
no spec {applicationSelector: null}
no spec {sourceRef: {name: web}, applicationSelector: null}
ok spec {sourceRef: {name: web, apiGroup: argoproj.io}}
no spec {sourceRef: {name: web, kind: Application}}
no spec {sourceRef: {name: web, namespace: other}}
no spec {pasued: true}
no spec {paused: "true"}
ok spec {paused: null, windows: null, minHealthy: null}
no spec {onFailure: Rollback}
ok spec {historyLimit: 50}
no spec {historyLimit: 51}
no spec {historyLimit: 0}
ok spec {sync: {retry: {limit: -1, backoff: {duration: 1 min, factor: 1}}}}
no spec {sync: {retry: {refresh: true}}}
no spec {sync: {retry: {backoff: {maxDuration: 0s}}}}
no spec {requeue: {}}
no spec {requeue: {selector: {}}}
no spec {requeue: {selector: {matchLabels: {}, matchExpressions: []}}}
no spec {requeue: {selector: {matchLabels: {a: b}}, attempts: 0}}
no spec {stages: [{name: a}, {name: a}]}
no spec {stages: [null]}
ok stage {name: "canary in 東京/1"}
no stage {name: ""}
no stage {name: "a "}
no stage {name: "a\nb"}
no stage {aproval: Manual}
ok stage {maxClusters: "3", maxUnavailable: 100%, maxFailures: 0%}
no stage {maxClusters: 0}
no stage {maxClusters: "0"}
no stage {maxClusters: 0%}
no stage {maxClusters: 00%}
no stage {maxClusters: 101%}
no stage {maxClusters: 2.5%}
no stage {maxClusters: 2.5}
no stage {maxClusters: all}
no stage {maxClusters: 4294967297}
no stage {maxFailures: -1}
no stage {workloads: {cloneSetBatches: [1, 0]}}
no stage {workloads: {batches: [1, 0]}}
ok stage {bake: 1.5h, minHealthy: "0", maxDegraded: 90 min, progressDeadline: 1d 2h, workloads: {stepHold: 5µs}}
no stage {bake: 5M}
no stage {bake: 30}
no stage {bake: "30"}
no stage {bake: 1 30m}
no stage {bake: -1s}
no stage {progressDeadline: 0s}
late stage {bake: 400d}
no stage {clusters: {maxClustersPerDomain: 1}}
ok stage {clusters: {topologyKey: topology.kubernetes.io/region, maxClustersPerDomain: 1}}
no stage {clusters: {topologyKey: "a b"}}
no stage {clusters: {splitBy: {key: region, order: [a, a]}}}
no stage {clusters: {selector: null}}
no stage {applications: {selector: null}}
ok selector {}
ok selector {matchLabels: {example.com/a: "", b: C_d}}
no selector {matchLabel: {a: b}}
no selector {matchLabels: null}
no selector {matchExpressions: null}
no selector {matchLabels: {a: null}}
no selector {matchLabels: {a: true}}
no selector {matchLabels: {a: "b,c"}}
no selector {matchLabels: {"a=b": c}}
ok selector {matchExpressions: [{key: a, operator: Exists}]}
no selector {matchExpressions: [{key: a, operator: Exists, values: [b]}]}
no selector {matchExpressions: [{key: a, operator: NotIn}]}
no selector {matchExpressions: [{key: a, operator: in, values: [b]}]}
no selector {matchExpressions: [{key: a, operator: In, values: [b], value: c}]}
ok window {schedule: "*/15 9-17 1,15 jan-JUN MON-fri", duration: 5m, timeZone: America/Argentina/Buenos_Aires}
ok window {schedule: "05 0 ? * 0/2", duration: 1h, timeZone: UTC}
no window {schedule: "0 9 * *", duration: 1h}
no window {schedule: "0 24 * * *", duration: 1h}
no window {schedule: "60 9 * * *", duration: 1h}
no window {schedule: "0 9 * * 7", duration: 1h}
no window {schedule: "@daily", duration: 1h}
late window {schedule: "0 9 30 2 *", duration: 1h}
late window {schedule: "0 9 * * FRI-MON", duration: 1h}
no window {schedule: "0 9 * * *"}
no window {}
no window {schedule: "0 9 * * *", duration: 1h, until: "2027-01-01T00:00:00Z"}
no window {schedule: "0 9 * * *", duration: 1h, timeZone: Europe/Londn}
no window {schedule: "0 9 * * *", duration: 1h, timeZone: "+01:00"}
no window {schedule: "0 9 * * *", duration: 1h, timeZone: UTC, timeZoneFrom: zone}
ok window {from: "2027-01-01T00:00:00+01:00", until: "2027-01-01T00:00:00Z"}
ok window {until: "2027-01-01T00:00:00", timeZoneFrom: example.com/zone}
no window {from: "2027-01-01"}
no window {from: "2027-02-30T00:00:00Z"}
no window {from: "2027-01-02T00:00:00Z", until: "2027-01-01T00:00:00Z"}
no window {from: "2027-01-01T00:00:00", until: "2027-01-02T00:00:00Z"}
no check {}
no check {webhook: {url: "http://a"}, prometheus: {url: "http://a", query: up, min: 1}}
ok check {webhook: {url: "https://${labels.example.com/zone}.a:8443/${app}?c=${cluster}"}, failureLimit: 100}
no check {webhook: {url: "a/b"}}
no check {webhook: {url: "http://user:word@a"}}
no check {webhook: {url: "http://a/${region}"}}
late check {webhook: {url: "http://a:port"}}
ok check {prometheus: {url: "http://a", query: "up{c=~\"${cluster}$\"}\n", min: 0.5, max: 1}}
no check {prometheus: {url: "http://a", query: up}}
no check {prometheus: {url: "http://a", query: up, min: 2, max: 1.5}}
no check {prometheus: {url: "http://a", query: "up{c='${clustr}'}", min: 1}}
late check {prometheus: {url: "http://a", query: "up > ${cluster}", min: 1}}
"#;

/// A valid spec with `fields` put in at `place`. Unlike a merge patch, this keeps nulls.
fn spec_with(place: &str, fields: Value) -> Value {
    let over = |mut base: Value| {
        base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        base
    };
    match place {
        "spec" => over(json!({"applicationSelector": {}, "stages": [{"name": "a"}]})),
        "stage" => spec_with("spec", json!({"stages": [over(json!({"name": "a"}))]})),
        "selector" => spec_with("stage", json!({"clusters": {"selector": fields}})),
        "window" => spec_with("stage", json!({"windows": [over(json!({"kind": "Deny"}))]})),
        "check" => spec_with("stage", json!({"checks": [over(json!({"name": "a"}))]})),
        _ => panic!("no place {place}"),
    }
}

#[test]
fn validate_and_the_api_server_agree() {
    shared(async |test| {
        install_crds(test).await?;
        let (mut cases, mut file) = (Vec::new(), String::new());
        for (index, line) in CASES.trim().lines().enumerate() {
            let [want, place, fields] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!("{line}");
            };
            let mut object = rollout(&format!("case-{index}"), &json!({}));
            object["spec"] = spec_with(place, serde_saphyr::from_str(fields)?);
            file += &format!("{object}\n");
            cases.push((line, want, object));
        }
        let report = echelon(test, &["validate", "-o", "json", "-"], &file).await?;
        assert_eq!(report.code, Some(1));
        let report: Value = serde_json::from_str(&report.stdout)?;
        let mut disagreements = Vec::new();
        for (number, (line, want, object)) in (1..).zip(cases) {
            let mut findings = items(&report, "/findings").iter();
            let error = findings.find(|it| it["line"] == number && it["severity"] == "error");
            let refusal = refusal(test, &object).await?;
            if (refusal.is_some(), error.is_some()) != (want == "no", want != "ok") {
                disagreements.push(format!("{line}\n  server: {refusal:?}\n  validate: {error:?}"));
            }
        }
        assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
        Ok(())
    });
}

/// The server also limits what its rules may cost when they run.
#[test]
fn a_spec_with_the_most_stages_and_checks_is_accepted() {
    shared(async |test| {
        install_crds(test).await?;
        let query = format!("up{{cluster=\"${{cluster}}\"}}{}", " + up".repeat(100));
        let check = |n| json!({"name": format!("check {n}"), "interval": "1m", "prometheus": {"url": "http://a", "query": query, "max": 1}});
        let window =
            json!({"kind": "Allow", "schedule": "0 9 * * MON-THU", "duration": "7h", "timeZone": "Europe/London"});
        let stage = |n| json!({"name": format!("stage {n}"), "checks": Value::from_iter((0..16).map(check)), "windows": vec![&window; 32]});
        let with_stages =
            |count| rollout("large", &spec_with("spec", json!({"stages": Value::from_iter((0..count).map(stage))})));
        assert_eq!(refusal(test, &with_stages(50)).await?, None);
        echelon(test, &["validate", "-"], &with_stages(50).to_string()).await?.success()?;
        assert!(refusal(test, &with_stages(51)).await?.is_some());
        echelon(test, &["validate", "-"], &with_stages(51).to_string()).await?.failure()?;
        Ok(())
    });
}

#[test]
fn every_example_is_accepted() {
    shared(async |test| {
        install_crds(test).await?;
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
        let examples = [yaml_files(&folder)?, yaml_files(&folder.join("notifiers"))?].concat();
        assert!(examples.len() >= 7, "{examples:?}");
        for path in examples {
            let yaml = std::fs::read_to_string(&path)?;
            let said = echelon(test, &["validate", "-"], &yaml).await?.success()?;
            assert!(said.contains("0 warnings") || path.ends_with("demo.yaml"), "{path:?}: {said}");
            let apply = ["apply", "--dry-run=server", "--validate=strict", "--filename=-"];
            test.bed.hub.server.kubectl(&apply, &yaml).await?.success()?;
        }
        Ok(())
    });
}

#[test]
fn the_other_tools_own_samples_are_imported() {
    let Some(folder) = std::env::var_os("ECHELON_SAMPLES").filter(|name| !name.is_empty()) else {
        return eprintln!("skipped: ECHELON_SAMPLES names no folder of other tools' manifests");
    };
    shared(async |test| {
        install_crds(test).await?;
        let (mut imported, mut corrected) = (0, 0);
        for path in yaml_files(Path::new(&folder))? {
            let mut yaml = std::fs::read_to_string(&path)?;
            if !yaml.contains("skyscanner.net") && !yaml.contains("RollingSync") {
                continue;
            }
            if yaml.contains("matchExpression:") {
                let said = echelon(test, &["import", "-"], &yaml).await?.failure()?;
                assert!(said.contains("did you mean matchExpressions?"), "{path:?}: {said}");
                yaml = yaml.replace("matchExpression:", "matchExpressions:");
                corrected += 1;
            }
            let result = echelon(test, &["import", "-"], &yaml).await?.success()?;
            echelon(test, &["validate", "-"], &result).await?.success()?;
            assert_eq!(refusal(test, &parse_yaml(&result)?[0]).await?, None, "{path:?}");
            imported += 1;
        }
        assert_eq!((imported, corrected), (9, 2));
        Ok(())
    });
}

#[test]
fn an_imported_rolling_sync_keeps_its_order() {
    const STEPS: [&str; 3] = ["queue", "web", "api"];
    let order = |seen: &Record| -> Vec<String> {
        seen.syncs().into_iter().filter_map(|sync| sync.app.rsplit('-').next()).map(str::to_owned).collect()
    };
    exclusive(async |test| {
        test.echelon().await?;
        let spec = FleetSpec::default().clusters(&["prod"]).apps(&STEPS);
        let fleet = test.fleet_without_rollout(spec).await?;
        let edit_set = async |strategy: Value| {
            let patch = json!({"spec": {"strategy": strategy}});
            fleet.hub().patch(APPLICATION_SET, NAMESPACE, &fleet.name, &patch).await
        };
        let all = |seen: &Record, sync: &str, sha: &str| {
            seen.apps().iter().all(|app| {
                let fields = ["/status/sync/status", "/status/sync/revision", "/status/health/status"];
                fields.map(|field| text(app, field)) == [sync, sha, "Healthy"] && app["operation"].is_null()
            })
        };

        // Every app hears of the commit first, since RollingSync takes one that has not for done.
        let sha = fleet.release("v2").await?;
        fleet.until("every app is OutOfSync", |seen| all(seen, "OutOfSync", &sha)).await?;
        test.bed.argocd.set_controller.kill();
        let steps = STEPS.map(|app| json!({"matchExpressions": [{"key": "app", "operator": "In", "values": [app]}]}));
        let set = edit_set(json!({"type": "RollingSync", "rollingSync": {"steps": steps}})).await?;
        let rolling = argocd::set_controller(&test.bed.hub, &["--enable-progressive-syncs"])?;
        // It asks again and again for each sync, so the apps may look finished when it is not. A
        // request that outlived it would name no revision, and take the next release out of turn.
        eventually("RollingSync has ended", || async {
            let set = fleet.hub().get(APPLICATION_SET, NAMESPACE, &fleet.name).await?;
            let states = items(&set, "/status/applicationStatus").iter().map(|app| text(app, "/status"));
            let states = Vec::from_iter(states);
            ensure!(states == ["Healthy"; STEPS.len()], "its apps are {states:?}");
            Ok(())
        })
        .await?;
        rolling.kill();
        fleet.record().await?;
        fleet.until("its last sync has ended", |seen| all(seen, "Synced", &sha)).await?;
        let mut original = order(&fleet.record().await?);
        original.dedup();

        let imported = echelon(test, &["import", "-"], &set.to_string()).await?.success()?;
        edit_set(Value::Null).await?;
        let quick = json!({"spec": {"minHealthy": "0s"}});
        fleet.hub().create(&merged(parse_yaml(&imported)?.remove(0), &quick)).await?;
        fleet.until_phase("Healthy").await?;
        fleet.forget_history().await?;
        let sha = fleet.release("v3").await?;
        fleet.until("the rollout has ended", |seen| all(seen, "Synced", &sha)).await?;
        assert_eq!([original, order(&fleet.record().await?)], [STEPS, STEPS]);
        Ok(())
    });
}
