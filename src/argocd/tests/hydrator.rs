//! Applications with `spec.sourceHydrator`.

use super::*;
use crate::model::{Hydrated, PinKind};

/// It makes the source of [`synced`].
fn settings() -> Value {
    json!({
        "drySource": {"repoURL": source()["repoURL"], "targetRevision": "dry", "path": "base"},
        "syncSource": {"targetBranch": "main", "path": "app"},
    })
}

fn hydrated(edits: &[(&str, Value)]) -> App {
    let success = json!({"drySHA": "d1", "hydratedSHA": "a1", "sourceHydrator": settings()});
    let status = json!({"currentOperation": {"phase": "Hydrated"}, "lastSuccessfulOperation": success});
    let usual = [
        ("/spec/source", json!({"repoURL": "https://git.test/ignored"})),
        ("/spec/sourceHydrator", settings()),
        ("/status/sourceHydrator", status),
    ];
    read(&[&usual, edits].concat())
}

fn compared(app: &App) -> Vec<(PinKind, &str)> {
    app.compared_pins().map(|(key, revision)| (key.kind, revision.as_str())).collect()
}

#[test]
fn its_source_is_the_hydrated_branch_and_it_names_the_dry_commit() {
    let app = hydrated(&[]);
    assert_eq!((&app.problem, &app.sources), (&None, &read(&[]).sources));
    assert_eq!(compared(&app), [(PinKind::Synced, "a1"), (PinKind::Dry, "d1")]);
    assert!(!format!("{:?}", app.hydration).contains("s3cret"));
    let elsewhere = hydrated(&[("/spec/sourceHydrator/syncSource/repoURL", json!("https://git.test/rendered"))]);
    assert_eq!(elsewhere.sources.keys()[0].repository, "https://git.test/rendered");
}

#[test]
fn a_dry_commit_is_claimed_only_for_the_commit_that_was_made_of_it() {
    let to_staging = json!({"targetBranch": "main-next"});
    let cases = [
        vec![("/status/sourceHydrator/lastSuccessfulOperation/hydratedSHA", json!("a2"))],
        vec![("/spec/sourceHydrator/drySource/targetRevision", json!("another"))],
        vec![("/status/sourceHydrator/lastSuccessfulOperation/sourceHydrator/hydrateTo", to_staging.clone())],
        vec![
            ("/spec/sourceHydrator/hydrateTo", to_staging.clone()),
            ("/status/sourceHydrator/lastSuccessfulOperation/sourceHydrator/hydrateTo", to_staging),
        ],
    ];
    for edits in cases {
        assert_eq!(compared(&hydrated(&edits)), [(PinKind::Synced, "a1")], "{edits:?}");
    }
}

#[test]
fn a_hydration_that_fails_or_is_pending_leaves_the_last_success() {
    let failed = json!({"phase": "Failed", "message": "no such file", "drySHA": "d2"});
    let hydration = hydrated(&[("/status/sourceHydrator/currentOperation", failed)]).hydration.unwrap();
    assert_eq!((hydration.failure.as_deref(), hydration.is_pending), (Some("no such file"), false));
    assert_eq!(hydration.last, Some(Hydrated { dry: "d1".into(), commit: "a1".into() }));
    for edit in [
        ("/status/sourceHydrator/currentOperation/phase", json!("Hydrating")),
        ("/metadata/annotations", json!({HYDRATE: "normal"})),
    ] {
        assert!(hydrated(&[edit]).hydration.unwrap().is_pending);
    }
}
