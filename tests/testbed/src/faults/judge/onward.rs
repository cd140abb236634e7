//! Onward: no cluster goes back to an older release than echelon has brought it, except by a rollback.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use super::{Case, is_by_hand};
use crate::Ran;

/// Returns how often a rollback took a cluster back.
pub fn judge(case: &Case<'_>, horizon: u64) -> Result<usize> {
    let (mut held, mut returns) = (HashMap::<&str, &Ran>::new(), 0);
    let operations = case.seen.syncs();
    for ran in case.ran.iter().filter(|ran| ran.started <= horizon) {
        let Ran { cluster, version, started, .. } = ran;
        let cause = operations.iter().rfind(|request| {
            request.cluster == *cluster && request.requested < *started && case.version_of(request) == version
        });
        // A person may put a cluster ahead of the run, which then brings it the run's own release.
        if cause.is_some_and(|request| is_by_hand(request)) {
            continue;
        }
        let Some(newer) = held.insert(cluster, ran).filter(|held| case.age(&held.version) > case.age(version)) else {
            continue;
        };
        let is_its_rollback = case.syncs.iter().any(|sync| {
            (sync.cluster, sync.version) == (cluster, version)
                && sync.is_rollback()
                && (newer.started..*started).contains(&sync.request.requested)
        });
        // Nobody here asks for a rollback.
        let may_roll_back = case.story.policy.on_failure != "Halt";
        ensure!(is_its_rollback && may_roll_back, "Onward: {cluster} went back from {} to {version}", newer.version);
        returns += 1;
    }
    Ok(returns)
}

/// A run counts from its first sync to its last, so fewer than were under way.
pub fn most_runs(case: &Case<'_>) -> usize {
    let mut spans = HashMap::new();
    for sync in case.syncs.iter().filter(|sync| sync.is_release()) {
        let requested = sync.request.requested;
        spans.entry(sync.run()).or_insert((requested, requested)).1 = requested;
    }
    let at = |moment: &u64| spans.values().filter(|(first, last)| (first..=last).contains(&moment)).count();
    spans.values().map(|(first, _)| at(first)).max().unwrap_or(0)
}
