//! Argo CD's objects into the model, and the writes that echelon makes to an Application.
//!
//! Each decoder takes one object's JSON and never fails: what is wrong becomes its `problem`.

mod access;
mod app;
mod cluster;
mod dry_run;
mod fleet;
mod hydrator;
mod operation;
pub mod patch;
mod project;
mod settings;
mod sources;
#[cfg(test)]
mod tests;
mod wire;

pub use self::access::{Access, Writer};
pub use self::app::{Application, SimilarApps, app, app_set};
pub use self::cluster::cluster;
pub use self::fleet::Fleet;
pub use self::project::{AppProject, project, projects};
pub use self::settings::{Settings, Tracking, TrackingMethod, settings};

const REFRESH: &str = "argocd.argoproj.io/refresh";
const HYDRATE: &str = "argocd.argoproj.io/hydrate";
const SKIP_RECONCILE: &str = "argocd.argoproj.io/skip-reconcile";
const ATTEMPTS: &str = "echelon.dev/attempts";
const REQUEUED_AT: &str = "echelon.dev/requeued-at";

/// Go's `strconv.ParseBool`, with which Argo CD reads its annotations.
fn is_true(value: &str) -> bool {
    matches!(value, "1" | "t" | "T" | "true" | "True" | "TRUE")
}
