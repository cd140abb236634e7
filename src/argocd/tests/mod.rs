mod dry_runs;
mod hydrator;

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::hub::Patch;
use crate::model::state::Purpose;
use crate::model::{App, Blocked, Leftovers, OperationId, OperationPhase, SyncRequest, SyncStatus};

const STARTED: &str = "2027-01-01T00:00:00Z";

fn source() -> Value {
    json!({"repoURL": "https://ci:s3cret@git.test/web", "path": "app", "targetRevision": "main"})
}

/// Synced at `a1`, after a sync by hand.
fn synced() -> Value {
    let destination = json!({"server": "https://east.test/", "namespace": "web"});
    json!({
        "metadata": {
            "name": "web", "uid": "u", "resourceVersion": "7", "labels": {"team": "web"},
            "ownerReferences": [{"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "name": "webs"}],
        },
        "spec": {"project": "default", "source": source(), "destination": destination},
        "status": {
            "sync": {"status": "Synced", "revision": "a1", "comparedTo": {"source": source(), "destination": destination}},
            "health": {"status": "Healthy"},
            "history": [{"revision": "a1", "source": source(), "deployStartedAt": STARTED, "deployedAt": "2027-01-01T00:00:09Z"}],
            "operationState": {
                "phase": "Succeeded", "startedAt": STARTED, "finishedAt": "2027-01-01T00:00:09Z",
                "operation": {"sync": {}},
                "syncResult": {"revision": "a1", "source": source()},
            },
        },
    })
}

/// Each edit sets the value at a JSON pointer, whose parent must exist.
fn edited(edits: &[(&str, Value)]) -> Value {
    let mut object = synced();
    for (pointer, value) in edits {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        object.pointer_mut(parent).unwrap()[key] = value.clone();
    }
    object
}

fn read(edits: &[(&str, Value)]) -> App {
    app(&edited(edits).to_string(), SimilarApps::default())
}

fn sync_steps(app: App) -> Value {
    let request = SyncRequest {
        id: OperationId { rollout: "r".into(), run: 3, attempt: 2 },
        target: app.comparison.target.clone().unwrap(),
        app: Arc::new(app),
        purpose: Purpose::Rollback,
        prune: true,
        runs_hooks: true,
        retry: None,
    };
    match patch::sync(&request) {
        Patch::Json(steps) => steps,
        Patch::Merge(_) => panic!("a merge patch loses nulls"),
    }
}

#[test]
fn every_copy_of_the_sources_is_one_allocation_across_versions_too() {
    let mut padded = source();
    padded["directory"] = json!({"jsonnet": {}, "recurse": false});
    padded["chart"] = json!("");
    let first = read(&[("/spec/source", padded)]);
    let second = app(&synced().to_string(), SimilarApps::of(&first));
    for app in [&first, &second] {
        let operation = app.operation.clone().unwrap().target;
        for target in [app.comparison.target.clone(), operation, app.last_sync.clone().map(|sync| sync.target)] {
            assert!(Arc::ptr_eq(&target.unwrap().sources, &first.sources));
        }
    }
    assert!(Arc::ptr_eq(&first.labels, &second.labels));
}

#[test]
fn apps_at_one_commit_share_its_revision() {
    let latest = read(&[]);
    let next = app(&synced().to_string(), SimilarApps { previous: None, latest: Some(&latest) });
    assert!(Arc::ptr_eq(&latest.comparison.target.unwrap().revisions, &next.comparison.target.unwrap().revisions));
}

#[test]
fn a_null_added_to_the_values_is_compared_although_the_status_looks_as_before() {
    let helm = |values| json!({"repoURL": "r", "helm": {"valuesObject": values}});
    let compared = ("/status/sync/comparedTo/source", helm(json!({"a": 1})));
    let before = read(&[("/spec/source", helm(json!({"a": 1}))), compared.clone()]);
    let after = edited(&[("/spec/source", helm(json!({"a": 1, "b": null}))), compared]);
    assert_eq!(app(&after.to_string(), SimilarApps::of(&before)).comparison.status, SyncStatus::Synced);
}

#[test]
fn empty_values_that_mean_something_reach_the_sync() {
    for meaningful in [
        json!({"plugin": {}}),
        json!({"plugin": {"env": [{"name": "A", "value": ""}], "parameters": [{"name": "p", "string": ""}]}}),
        json!({"helm": {"valuesObject": {"enabled": false, "name": "", "limits": null, "list": []}}}),
        json!({"kustomize": {"commonLabels": {"a": ""}, "replicas": [{"name": "web", "count": 0}]}}),
    ] {
        let mut source = meaningful;
        source["repoURL"] = json!("https://git.test/web");
        let app = read(&[("/spec/source", source.clone()), ("/status/sync/comparedTo/source", source.clone())]);
        assert_eq!(sync_steps(app)[1]["value"]["sync"]["source"], source);
    }
}

#[test]
fn a_comparison_counts_only_if_it_is_of_this_spec() {
    let helm = |values| json!({"repoURL": "r", "helm": {"valuesObject": values}});
    let two = json!([source(), {"repoURL": "r", "ref": "values"}]);
    let multiple = |revisions| {
        vec![
            ("/spec/sources", two.clone()),
            ("/status/sync/comparedTo/sources", two.clone()),
            ("/status/sync/revisions", revisions),
        ]
    };
    let cases = [
        ("as it is", vec![], SyncStatus::Synced, true),
        ("never compared", vec![("/status", Value::Null)], SyncStatus::Stale, false),
        ("another path", vec![("/spec/source/path", json!("new"))], SyncStatus::Stale, false),
        ("another namespace", vec![("/spec/destination/namespace", json!("new"))], SyncStatus::Stale, false),
        ("unresolved", vec![("/status/sync/status", json!("Unknown"))], SyncStatus::Unknown, false),
        ("several sources", multiple(json!(["a1", "b2"])), SyncStatus::Synced, true),
        ("a revision short", multiple(json!(["a1"])), SyncStatus::Synced, false),
        (
            "a null that the status lost",
            vec![
                ("/spec/source", helm(json!({"a": 1, "b": null}))),
                ("/status/sync/comparedTo/source", helm(json!({"a": 1}))),
            ],
            SyncStatus::Synced,
            true,
        ),
    ];
    for (case, edits, status, has_target) in cases {
        let comparison = read(&edits).comparison;
        assert_eq!((comparison.status, comparison.target.is_some()), (status, has_target), "{case}");
    }
}

#[test]
fn the_last_sync_is_the_same_from_the_operation_and_from_the_history() {
    let want = read(&[]).last_sync;
    assert!(want.is_some());
    let other = ("/status/operationState/syncResult/revision", json!("b2"));
    for edits in [
        vec![("/status/history", Value::Null)],
        vec![("/status/operationState", Value::Null)],
        vec![other.clone(), ("/status/operationState/phase", json!("Error"))],
        vec![other.clone(), ("/status/operationState/operation/sync/dryRun", json!(true))],
        vec![other, ("/status/operationState/operation/sync/resources", json!([{"kind": "Pod"}]))],
    ] {
        assert_eq!(read(&edits).last_sync, want, "{edits:?}");
    }
}

#[test]
fn a_request_beside_a_finished_state_is_a_new_operation() {
    let steps = sync_steps(read(&[]));
    assert_eq!(steps[0]["value"], "7");
    assert_eq!(steps[3], json!({"op": "remove", "path": "/status/operationState"}));
    let request = steps[1]["value"].clone();
    let operation = read(&[("/operation", request.clone())]).operation.unwrap();
    assert_eq!((operation.phase, operation.started), (OperationPhase::Requested, None));
    assert_eq!(operation.id, Some(OperationId { rollout: "r".into(), run: 3, attempt: 2 }));
    assert_eq!(operation.target, read(&[]).comparison.target);

    let inherited = [
        ("/status/operationState/operation", request),
        ("/status/operationState/operation/initiatedBy/username", json!("oncall")),
    ];
    assert_eq!(read(&inherited).operation.unwrap().id, None);
}

#[test]
fn a_running_operation_says_what_holds_it_and_what_it_applied() {
    let result = |name, message, hook| json!({"group": "apps", "kind": "Deployment", "name": name, "status": "Synced", "message": message, "hookType": hook});
    let operation = read(&[
        ("/operation", json!({"sync": {}})),
        ("/status/operationState/phase", json!("Running")),
        ("/status/operationState/message", json!("Waiting for pruning confirmation of /Pod/a")),
        (
            "/status/operationState/syncResult/resources",
            json!([
                result("a", "deployment.apps/a unchanged", ""),
                result("b", "deployment.apps/b configured", ""),
                result("c", "", "PreSync")
            ]),
        ),
    ]);
    let operation = operation.operation.unwrap();
    assert_eq!((operation.blocked, operation.finished), (Some(Blocked::PruneConfirmation), None));
    let applied: Vec<_> =
        operation.applied.iter().map(|applied| (applied.object.name.as_str(), applied.changed)).collect();
    assert_eq!(applied, [("a", false), ("b", true)]);
}

#[test]
fn a_sync_names_the_workloads_that_it_has_left_unpruned() {
    let result = |kind, name, status| json!({"group": "apps", "kind": kind, "name": name, "status": status});
    let results = json!([
        result("Deployment", "kept", "Synced"),
        result("Deployment", "dropped", "PruneSkipped"),
        result("Deployment", "pruned", "Pruned"),
        result("ControllerRevision", "other", "PruneSkipped"),
    ]);
    let operation = read(&[("/status/operationState/syncResult/resources", results)]).operation.unwrap();
    assert_eq!(Vec::from_iter(operation.unpruned.iter().map(|object| object.name.as_str())), ["dropped"]);
}

#[test]
fn an_operation_that_has_lost_its_request_has_failed_and_the_next_sync_clears_it() {
    for phase in ["Running", "Terminating"] {
        let app = read(&[
            ("/status/operationState/phase", json!(phase)),
            ("/status/operationState/message", json!("blocked by sync window")),
        ]);
        let operation = app.operation.clone().unwrap();
        assert_eq!((operation.phase, operation.blocked, app.is_busy()), (OperationPhase::Failed, None, false));
        assert_eq!(sync_steps(app)[3], json!({"op": "remove", "path": "/status/operationState"}));
    }
}

#[test]
fn a_sync_copies_the_policy_but_never_a_retry_that_would_unpin_it() {
    let policy = json!({"automated": {"enabled": false}, "syncOptions": ["CreateNamespace=true"], "retry": {"limit": 5, "refresh": true}});
    let app = read(&[("/spec/syncPolicy", policy)]);
    assert!(!app.automated && read(&[("/spec/syncPolicy", json!({"automated": {}}))]).automated);
    let operation = &sync_steps(app)[1]["value"];
    assert_eq!(operation["retry"], json!({"limit": 5}));
    assert_eq!(operation["sync"]["syncOptions"], json!(["CreateNamespace=true"]));
    assert_eq!(sync_steps(read(&[]))[1]["value"]["retry"], json!({"limit": 2}));
}

#[test]
fn leftovers_are_told_from_real_differences() {
    let resource =
        |name, prunable| json!({"kind": "ConfigMap", "name": name, "status": "OutOfSync", "requiresPruning": prunable});
    let cases = [
        (json!([resource("a", true), resource("b", false)]), true, Leftovers::No),
        (json!([resource("a", true)]), false, Leftovers::Prunable),
        (json!([resource("a", true)]), true, Leftovers::Kept),
        (json!([resource("a", true), resource("b", true)]), true, Leftovers::Prunable),
    ];
    for (resources, pruned, want) in cases {
        let app = read(&[
            ("/status/sync/status", json!("OutOfSync")),
            ("/status/resources", resources),
            ("/status/operationState/operation/sync/prune", json!(pruned)),
            (
                "/status/operationState/syncResult/resources",
                json!([{"kind": "ConfigMap", "name": "a", "status": "PruneSkipped"}]),
            ),
        ]);
        assert_eq!(app.comparison.leftovers, want);
    }
}

#[test]
fn an_app_that_cannot_be_acted_on_says_why_and_keeps_its_place() {
    let cases = [
        ("/status/sync/revisions", json!("s3cret"), "status.sync.revisions must be a sequence"),
        ("/spec/syncPolicy", json!(7), "spec.syncPolicy must be"),
        ("/spec/source", json!("text"), "without a repoURL"),
        ("/spec/sourceHydrator", json!({}), "sourceHydrator"),
        ("/metadata/annotations", json!({SKIP_RECONCILE: "true"}), "skip-reconcile"),
    ];
    for (pointer, value, words) in cases {
        let app = read(&[(pointer, value)]);
        let problem = app.problem.unwrap();
        assert!(problem.contains(words) && problem.contains("web") && !problem.contains("s3cret"), "{problem}");
        assert_eq!((app.version, app.set.as_deref(), app.labels.len()), (7, Some("webs"), 1));
        assert_eq!(app.destination.server, "https://east.test");
    }
}

#[test]
fn no_value_of_any_type_at_any_place_loses_the_app() {
    fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
        for (key, child) in value.as_object().into_iter().flatten() {
            all.push(format!("{at}/{key}"));
            pointers(child, &format!("{at}/{key}"), all);
        }
    }
    let mut all = Vec::new();
    pointers(&synced(), "", &mut all);
    for pointer in all.iter().filter(|pointer| !["/metadata", "/metadata/name"].contains(&pointer.as_str())) {
        for value in [json!(null), json!(-1.5), json!("é"), json!([[]]), json!({"a": {}})] {
            assert_eq!(read(&[(pointer, value)]).name, "web", "{pointer}");
        }
    }
}

#[test]
fn credentials_stay_only_in_what_is_handed_back_to_argo_cd() {
    let message = "failed to fetch https://ci:s3cret@git.test/web";
    let app = read(&[
        (
            "/status/conditions",
            json!([{"type": "OrphanedResourceWarning"}, {"type": "ComparisonError", "message": message}]),
        ),
        ("/status/operationState/phase", json!("Error")),
        ("/status/operationState/message", json!(message)),
    ]);
    assert_eq!(app.error.unwrap(), "ComparisonError: failed to fetch https://git.test/web");
    assert_eq!(app.operation.unwrap().message, "failed to fetch https://git.test/web");
    assert_eq!(app.sources.keys()[0].repository, "https://git.test/web");
    assert!(app.sources.json().contains("s3cret"));

    let config = r#"{"bearerToken":"s3cret"}"#;
    let copy = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"config": config}}).to_string();
    let secret = json!({
        "metadata": {"name": "east", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": copy, "zone": "Europe/London"}},
        "data": {"server": "aHR0cHM6Ly9lYXN0LnRlc3Qv"},
        "stringData": {"config": config},
    });
    let cluster = cluster(&secret.to_string());
    assert!(!format!("{cluster:?}").contains("s3cret"));
    assert_eq!(
        (&*cluster.name, &*cluster.server, cluster.annotations.len(), cluster.problem),
        ("east", "https://east.test", 1, None)
    );
}

#[test]
fn a_malformed_cluster_secret_names_the_key() {
    for (data, words) in [(json!({}), "no server"), (json!({"server": "s", "config": "{s3cret"}), "config")] {
        let problem = cluster(&json!({"metadata": {"name": "east"}, "stringData": data}).to_string()).problem.unwrap();
        assert!(problem.contains("east") && problem.contains(words) && !problem.contains("s3cret"), "{problem}");
    }
}

#[test]
fn an_agents_cluster_is_not_supported_and_must_keep_its_annotation() {
    let skipped = json!({SKIP_RECONCILE: "true"});
    let problem = |labels, annotations: &Value, server| {
        let metadata = json!({"name": "east", "labels": labels, "annotations": annotations});
        cluster(&json!({"metadata": metadata, "stringData": {"server": server}}).to_string()).problem.unwrap()
    };
    let labelled = json!({"argocd-agent.argoproj-labs.io/agent-name": "east"});
    for problem in [
        problem(labelled.clone(), &skipped, "https://proxy.test"),
        problem(labelled, &json!({}), "https://proxy.test"),
        problem(json!({}), &skipped, "https://proxy.test?agentName=east"),
    ] {
        assert!(problem.contains("does not support") && !problem.contains("remove"), "{problem}");
    }
    assert!(problem(json!({}), &skipped, "https://east.test").contains("unless another controller"));
}

#[test]
fn a_project_inherits_the_windows_of_the_global_projects_that_select_it() {
    let project = |name: &str, labels, windows| {
        project(&json!({"metadata": {"name": name, "labels": labels}, "spec": {"syncWindows": windows}}).to_string())
    };
    let all = [
        project("shop", json!({"tier": "prod"}), json!([{"kind": "allow", "clusters": null}])),
        project("lab", json!({}), Value::Null),
        project("freeze", json!({"tier": "prod"}), json!([{"kind": "deny"}])),
    ];
    let yaml = "- projectName: freeze\n  labelSelector:\n    matchLabels: {tier: prod}\n- projectName: missing\n";
    let globals = settings(&json!({"data": {"globalProjects": yaml}}).to_string()).global_projects;
    let merged = projects(all.iter(), &globals);
    let kinds: Vec<(_, Vec<_>)> = merged
        .iter()
        .map(|project| (&*project.name, project.windows.iter().map(|window| &*window.kind).collect()))
        .collect();
    assert_eq!(kinds, [("freeze", vec!["deny"]), ("shop", vec!["allow", "deny"])]);
}
