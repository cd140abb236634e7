//! Where the clusters stand, as a command shows it before or after it acts.

use std::collections::BTreeMap;

use crate::cli::client::{Session, fleet};
use crate::cli::output::{Line, Page, styled};
use crate::view::wording::{some_of, thousands};
use crate::view::{ClusterState, Rollout, RunApps};

/// Adds a line for each state that has clusters, naming the first few. Adds nothing for a user who
/// may not read the roster.
pub async fn describe(session: &Session, rollout: &Rollout, page: &mut Page) {
    if let Ok(run_apps) = fleet::run_apps(session, rollout).await {
        draw(&run_apps, rollout, page);
    }
}

/// The same for a caller that has read the roster.
pub fn draw(run_apps: &RunApps, rollout: &Rollout, page: &mut Page) {
    let mut by_state: BTreeMap<ClusterState, Vec<String>> = BTreeMap::new();
    for cluster in run_apps.clusters(&rollout.status) {
        by_state.entry(cluster.state).or_default().push(cluster.name);
    }
    for (state, names) in by_state.into_iter().rev() {
        let label = format!(" {} {}: ", thousands(names.len()), state.words());
        page.hanging(Line::from("  ").and(styled::cells(state, 1)).and(label), some_of(&names, 8));
    }
}
