//! No field of a command's JSON may disappear. `src/cli/manual/promises.rs` tests the other kinds of name.
//!
//! Each command is run on input that makes it print all its fields, those that read a cluster against a stand-in.

mod list;

use std::path::Path;
use std::process::Command;

use axum::Json;
use http::{StatusCode, Uri};
use serde_json::{Value, json};
use testbed::json_api::{items, text};
use testbed::manifests::merged;

use self::list::{Names, assert_kept};

/// These are as in the rollout's status, whose fields have a list of their own.
const OF_THE_STATUS: [&str; 9] = [
    "waitingOn",
    "latestWaitingOn",
    "stages",
    "workloads",
    "undos",
    "attention",
    "attentionTotals",
    "releases",
    "skips",
];

const ROLLOUT: &str = "fleet003";

fn add_fields(path: &str, value: &Value, opaque: &[&str], names: &mut Names) {
    for item in value.as_array().into_iter().flatten() {
        add_fields(&format!("{path}[]"), item, opaque, names);
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        if !opaque.contains(&name.as_str()) {
            add_fields(&path, field, opaque, names);
        }
        names.insert(path);
    }
}

/// A rollout whose canary has failed, and two more: one with an earlier run, and the one that this waits for.
fn objects() -> Vec<Value> {
    let moment: Value = serde_json::from_str(include_str!("../e2e/stored/0.1.0-halted.json")).unwrap();
    let mut objects = items(&moment, "/objects").to_vec();
    let moved = json!({"repository": "https://github.com/acme/shop", "from": "1".repeat(40)});
    let pin = merged(objects[0]["status"]["run"]["pins"][0].clone(), &moved);
    objects[0]["status"]["run"]["pins"] = json!([pin]);
    let status = &objects[0]["status"];
    let wait = merged(status["waitingOn"].clone(), &json!({"reason": "Dependency", "rollout": ROLLOUT}));
    let earlier = json!({
        "run": merged(status["run"].clone(), &json!({"number": 1})),
        "stages": status["stages"], "packed": status["packed"], "message": "it waits",
    });
    let status =
        json!({"earlierRuns": [earlier], "waitingOn": wait, "latestWaitingOn": wait, "latestMessage": "it waits"});
    objects.push(merged(objects[0].clone(), &json!({"metadata": {"name": "busy"}, "status": status})));
    let canary = objects.iter_mut().find(|object| object["kind"] == "Application").unwrap();
    canary["status"]["operationState"]["phase"] = json!("Failed");
    objects
}

/// Answers a get or a list from these objects. Returns its URL.
async fn serve(objects: Vec<Value>) -> String {
    let answer = async move |uri: Uri| {
        let mut parts = uri.path().split('/').skip_while(|part| *part != "namespaces").skip(2);
        let (resource, name) = (parts.next().unwrap_or_default(), parts.next());
        let mut found =
            objects.iter().filter(|object| format!("{}s", text(object, "/kind").to_lowercase()) == resource);
        Ok::<_, StatusCode>(Json(match name {
            Some(name) => found.find(|object| object["metadata"]["name"] == name).ok_or(StatusCode::NOT_FOUND)?.clone(),
            None => json!({"metadata": {"resourceVersion": "1"}, "items": Vec::from_iter(found)}),
        }))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(answer)).await });
    url
}

fn write_files(folder: &Path, server: &str) {
    let kubeconfig = json!({
        "current-context": "hub",
        "contexts": [{"name": "hub", "context": {"cluster": "hub", "namespace": "argocd"}}],
        "clusters": [{"name": "hub", "cluster": {"server": server}}],
    });
    let rollout =
        |name, spec| testbed::manifests::rollout(name, &merged(json!({"sourceRef": {"name": ROLLOUT}}), &spec));
    let clusters = json!({"selector": {"matchLabels": {"env": "canary"}}, "splitBy": {"key": "env"}});
    let canary = json!({"name": "canary", "clusters": clusters, "workloads": {}});
    let one = rollout("one", json!({"stages": [canary]}));
    let other = json!({"sourceRef": {"name": "other"}, "dependsOn": [{"rollout": "one"}], "stages": [{"name": "all"}]});
    // More mistakes than `validate` lists.
    let wrong = rollout("wrong", json!({"stages": vec![json!({"name": "all", "checks": vec![0; 500]}); 101]}));
    let mut fleet = objects();
    fleet.retain(|object| object["kind"] != "ProgressiveRollout");
    let mut app = fleet.iter().find(|object| object["kind"] == "Application").unwrap().clone();
    (app["metadata"]["name"], app["metadata"]["ownerReferences"][0]["name"]) = (json!("other"), json!("other"));
    fleet.push(app);
    let files = [
        ("kubeconfig", kubeconfig),
        ("fleet", json!(fleet)),
        ("several", json!([one, rollout("other", other)])),
        ("one", one),
        ("wrong", wrong),
    ];
    for (name, contents) in files {
        std::fs::write(folder.join(name), contents.to_string()).unwrap();
    }
    let seed = include_str!("../../fuzz/seeds/import-rolling-sync");
    std::fs::write(folder.join("set"), seed.split_once('\n').unwrap().1).unwrap();
}

#[test]
fn every_promised_field_of_a_commands_json_exists() {
    let (runtime, folder) = (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    write_files(folder.path(), &runtime.block_on(serve(objects())));
    let mut names = Names::new();
    for (form, line, opaque) in [
        ("status", "status -o json", &OF_THE_STATUS[..]),
        ("status NAME", "status fleet003 -o json", &OF_THE_STATUS),
        ("status NAME", "status busy -o json", &OF_THE_STATUS),
        ("status NAME -o wide-json", "status fleet003 -o wide-json", &OF_THE_STATUS),
        ("history", "history fleet003 -o json", &[]),
        ("history --run", "history fleet003 --run 2 -o json", &["runs"]),
        ("wait", "wait fleet003 --timeout 0s -o json", &[]),
        ("detach", "detach fleet003 -o json", &[]),
        ("validate", "validate wrong -o json", &[]),
        ("import", "import set -o json", &["items"]),
        ("plan", "plan -f one --fleet fleet -o json", &[]),
        ("plan of several", "plan -f several --fleet fleet -o json", &["rollouts"]),
        ("simulate", "simulate -f one --clusters 2 -o json", &[]),
        ("simulate of several", "simulate -f several --clusters 2 -o json", &[]),
        ("simulate --commit-every", "simulate -f one --clusters 2 --commit-every 1h -o json", &[]),
    ] {
        let mut echelon = Command::new(env!("CARGO_BIN_EXE_echelon"));
        echelon.args(line.split(' ')).current_dir(&folder).env_clear().env("KUBECONFIG", "kubeconfig");
        let output = echelon.output().unwrap();
        let printed = serde_json::from_slice(&output.stdout);
        let printed = printed.unwrap_or_else(|_| panic!("{line}: {}", String::from_utf8_lossy(&output.stderr)));
        add_fields(&format!("{form}: "), &printed, opaque, &mut names);
    }
    assert_kept("json", &names);
}
