//! Argo CD's objects.

use serde_json::Value;

use super::{Tried, lines};
use crate::argocd::{self, Access, SimilarApps, Writer};
use crate::model::PinKind;
use crate::quote::is_control;

/// An Application, and a line with another. Sharing memory with that one, or with itself, changes nothing.
pub fn application(text: &str) -> Tried {
    let [json, other] = lines(text);
    let [app, other] = [json, other].map(|json| argocd::app(json, SimilarApps::default()));
    assert_eq!(argocd::app(json, SimilarApps::of(&app)), app);
    // An earlier version of the same app is meant to lend its last sync.
    let previous = Some(&other).filter(|other| other.uid != app.uid);
    let beside_another = argocd::app(json, SimilarApps { previous, latest: Some(&other) });
    assert_eq!((&beside_another, beside_another.sources.keys()), (&app, app.sources.keys()));

    let failure = app.hydration.as_ref().and_then(|hydration| hydration.failure.as_ref());
    let dry_run = app.dry_run.as_ref().map(|dry_run| &dry_run.message);
    for quoted in [app.error.as_ref(), app.degraded.as_ref(), failure, dry_run].into_iter().flatten() {
        assert!(!quoted.contains(is_control), "{quoted:?}");
    }
    if let Some(hydration) = &app.hydration {
        let synced = Vec::from_iter(app.sources.keys().iter().map(|key| key.kind));
        assert_eq!((hydration.dry.kind, &synced[..]), (PinKind::Dry, &[PinKind::Synced][..]));
    }
    app.problem.is_none().then_some(())
}

/// A line each for an AppProject, `argocd-cm` and an Application. No sync window is lost, however it is written, and
/// only a service account is ever impersonated.
pub fn project(text: &str) -> Tried {
    let [json, settings, app] = lines(text);
    let (projects, settings) = ([argocd::project(json)], argocd::settings(settings));
    let app = argocd::app(app, SimilarApps::default());
    let cluster = crate::sim::Fleet::cluster("east", Default::default());
    if let Writer::Account(user) = Access::new(projects.iter(), &settings).writer(Some(&app), "argocd", &cluster) {
        assert!(user.starts_with("system:serviceaccount:"), "{user}");
    }
    let written = serde_json::from_str::<Value>(json).ok()?.pointer("/spec/syncWindows")?.as_array()?.len();
    let read = argocd::projects(projects.iter(), &settings.global_projects);
    assert_eq!(read.iter().map(|project| project.windows.len()).sum::<usize>(), written);
    Some(())
}
