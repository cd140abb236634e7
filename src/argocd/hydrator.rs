//! `spec.sourceHydrator`. To a sync, such an app has one plain source: a folder of the hydrated branch.

use std::sync::Arc;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::HYDRATE;
use super::sources::Reader;
use super::wire::Application;
use crate::model::{Hydrated, Hydration, PinKey, PinKind, Sources, fingerprint};
use crate::quote::{excerpt, scrub};

pub const INCOMPLETE: &str = "has an incomplete spec.sourceHydrator; set drySource.repoURL and syncSource.targetBranch";

/// The settings that say what is hydrated to where.
#[derive(PartialEq)]
struct Route<'v> {
    dry_repository: &'v str,
    dry_revision: &'v str,
    repository: &'v str,
    branch: &'v str,
    path: &'v str,
    hydrate_to: &'v str,
}

impl<'v> Route<'v> {
    fn of(settings: &'v Value) -> Self {
        let text = |part: &str, key: &str| settings[part][key].as_str().unwrap_or_default();
        let (dry_repository, own) = (text("drySource", "repoURL"), text("syncSource", "repoURL"));
        Self {
            dry_repository,
            dry_revision: text("drySource", "targetRevision"),
            repository: if own.is_empty() { dry_repository } else { own },
            branch: text("syncSource", "targetBranch"),
            path: text("syncSource", "path"),
            hydrate_to: text("hydrateTo", "targetBranch"),
        }
    }
}

/// The source that Argo CD syncs, and how its hydration stands. `None` if the settings are [`INCOMPLETE`].
pub fn read(app: &Application<'_>, written: &RawValue, reader: &mut Reader<'_>) -> Option<(Arc<Sources>, Hydration)> {
    let settings = parse(Some(written));
    let route = Route::of(&settings);
    if route.dry_repository.is_empty() || route.branch.is_empty() {
        return None;
    }
    let source = json!({"repoURL": route.repository, "path": route.path, "targetRevision": route.branch});
    let status = &app.status.source_hydrator;
    let (current, success) = (&status.current_operation, &status.last_successful_operation);
    let is_complete = !success.dry_sha.is_empty() && !success.hydrated_sha.is_empty();
    let hydration = Hydration {
        dry: PinKey {
            kind: PinKind::Dry,
            repository: scrub(route.dry_repository),
            target_revision: route.dry_revision.to_owned(),
            ..PinKey::default()
        },
        hydrate_to: Some(route.hydrate_to).filter(|to| !to.is_empty() && *to != route.branch).map(str::to_owned),
        settings: fingerprint([written.get()]),
        last: (is_complete && Route::of(&parse(success.source_hydrator)) == route)
            .then(|| Hydrated { dry: success.dry_sha.to_string(), commit: success.hydrated_sha.to_string() }),
        is_pending: current.phase == "Hydrating" || app.metadata.annotations.contains_key(HYDRATE),
        failure: (current.phase == "Failed").then(|| excerpt(&current.message)),
    };
    Some((reader.derived(&source)?, hydration))
}

fn parse(settings: Option<&RawValue>) -> Value {
    settings.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
}
