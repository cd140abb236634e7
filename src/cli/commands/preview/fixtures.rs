//! Manifests for unit tests.

use super::proposal::Proposal;
use crate::cli::files::Catalog;

pub fn proposal(text: &str) -> anyhow::Result<Proposal> {
    Proposal::pick(&Catalog::from_text(text), None)
}

/// The rollout `web`, for the ApplicationSet `web`, with these further lines of its spec.
pub fn manifest(spec: &str) -> String {
    let head = "apiVersion: echelon.dev/v1alpha1\nkind: ProgressiveRollout\nmetadata: {name: web}";
    format!("{head}\nspec:\n  sourceRef: {{name: web}}{spec}")
}
