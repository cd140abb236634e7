use super::*;
use crate::model::{DryRunId, DryRunRequest};

fn id() -> DryRunId {
    DryRunId { rollout: "r".into(), run: 3, question: 9, failures: 1, was_unreachable: true }
}

/// The object once echelon has asked for a dry run of it, and Argo CD has answered with this state.
fn after_a_dry_run(mut object: Value, state: Option<Value>) -> Value {
    let before = Arc::new(app(&object.to_string(), SimilarApps::default()));
    let target = before.comparison.target.clone().unwrap();
    let Patch::Json(steps) = patch::dry_run(&DryRunRequest { app: before, id: id(), target }) else { panic!() };
    assert_eq!(steps[3], json!({"op": "remove", "path": "/status/operationState"}));
    let request = steps[1]["value"].clone();
    match state {
        None => (object["operation"], object["status"]["operationState"]) = (request, Value::Null),
        Some(mut state) => {
            state["operation"] = request;
            object["status"]["operationState"] = state;
        }
    }
    object
}

fn answered(state: Value) -> App {
    app(&after_a_dry_run(synced(), Some(state)).to_string(), SimilarApps::default())
}

#[test]
fn a_dry_run_hides_nothing_of_the_operation_that_it_replaces_however_often_it_is_repeated() {
    let own = sync_steps(read(&[]))[1]["value"].clone();
    let applied = json!([
        {"group": "apps", "kind": "Deployment", "namespace": "web", "name": "web", "status": "Synced", "message": "x configured"},
        {"kind": "Secret", "name": "old", "status": "PruneSkipped"},
    ]);
    let kept =
        json!([{"kind": "Secret", "name": "old", "status": "OutOfSync", "requiresPruning": true}, {"kind": "Service"}]);
    let state = |phase: &str| {
        [("/status/operationState/operation", own.clone()), ("/status/operationState/phase", json!(phase))]
    };
    let cases = [
        edited(&[]),
        edited(&[("/status/history", Value::Null)]),
        edited(&[&state("Failed")[..], &[("/status/operationState/message", json!("a hook failed"))]].concat()),
        edited(
            &[
                &state("Succeeded")[..],
                &[
                    ("/status/operationState/syncResult/resources", applied),
                    ("/status/resources", kept),
                    ("/status/sync/status", json!("OutOfSync")),
                ],
            ]
            .concat(),
        ),
    ];
    for object in cases {
        let before = app(&object.to_string(), SimilarApps::default());
        let once = after_a_dry_run(object.clone(), Some(json!({"phase": "Succeeded"})));
        for object in [after_a_dry_run(object, None), after_a_dry_run(once.clone(), None), once] {
            let after = app(&object.to_string(), SimilarApps::default());
            assert_eq!(after.dry_run.as_ref().map(|dry_run| &dry_run.id), Some(&id()));
            assert_eq!(App { dry_run: None, ..after }, before);
        }
    }
}

#[test]
fn a_dry_run_prunes_nothing_runs_no_hook_and_lists_every_resource() {
    let options = json!({"syncOptions": ["ApplyOutOfSyncOnly=true", "Validate=false"], "retry": {"limit": 9}});
    let operation = &after_a_dry_run(edited(&[("/spec/syncPolicy", options)]), None)["operation"];
    let sync = json!({"dryRun": true, "revision": "a1", "source": source(), "syncOptions": ["Validate=false"], "syncStrategy": {"apply": {}}});
    assert_eq!((&operation["sync"], operation.get("retry")), (&sync, None));
}

#[test]
fn only_a_failure_to_reach_the_cluster_is_taken_for_one() {
    let cases = [
        ("failed to discover server resources for group version apps/v1: dial tcp: connection refused", true),
        ("ComparisonError: Failed to load live state: error synchronizing cache state : i/o timeout", true),
        ("ComparisonError: failed to generate manifest: rpc error: dial tcp: connection refused", false),
        ("one or more objects failed to apply (dry run)", false),
    ];
    for (message, is_unreachable) in cases {
        let dry_run = answered(json!({"phase": "Failed", "message": message})).dry_run.unwrap();
        assert_eq!(dry_run.is_unreachable, is_unreachable, "{message}");
        let results = json!({"resources": [{"status": "SyncFailed", "message": message}]});
        let state = json!({"phase": "Failed", "message": "one or more tasks are not valid", "syncResult": results});
        assert_eq!(answered(state).dry_run.unwrap().is_unreachable, is_unreachable, "{message}");
    }
}

#[test]
fn a_release_empties_an_app_if_all_that_is_listed_would_be_pruned() {
    let (gone, stays) = (json!({"status": "PruneSkipped"}), json!({"status": "Synced"}));
    let namespace = json!({"kind": "Namespace", "status": "Synced", "syncPhase": "PreSync"});
    for (results, empties) in
        [(json!([gone]), true), (json!([namespace, gone]), true), (json!([gone, stays]), false), (json!([]), false)]
    {
        let app = answered(json!({"phase": "Succeeded", "syncResult": {"resources": results}}));
        assert_eq!(app.dry_run.unwrap().empties, empties, "{results}");
    }
    let (gone, hook) = (json!({"status": "OutOfSync", "requiresPruning": true}), json!({"hook": true}));
    for (resources, empties) in [(json!([gone, hook]), true), (json!([gone, {"status": "Synced"}]), false)] {
        let app = read(&[("/status/resources", resources), ("/status/sync/status", json!("OutOfSync"))]);
        assert_eq!(app.comparison.empties, empties);
    }
}

#[test]
fn sources_that_differ_only_in_their_tag_prefix_get_a_pin_each() {
    let key = |prefix: &str| read(&[("/spec/source/tagPrefix", json!(prefix))]).sources.keys()[0].clone();
    assert_ne!(key("staging/"), key("prod/"));
    assert_eq!(key(""), read(&[]).sources.keys()[0]);
}

#[test]
fn the_namespaces_metadata_counts_by_what_it_says() {
    let mark = |metadata: Value| {
        read(&[("/spec/syncPolicy", json!({"managedNamespaceMetadata": metadata}))]).namespace_metadata
    };
    assert_eq!(mark(json!({"labels": {}})), read(&[]).namespace_metadata);
    assert_ne!(mark(json!({"labels": {"a": "1"}})), mark(json!({"labels": {"a": "2"}})));
    assert_ne!(mark(json!({"labels": {"a": "1"}})), mark(json!({"annotations": {"a": "1"}})));
}
