//! Shared budget: its rollouts take turns in each production cluster, and change only so many at once.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};

use super::{Case, Sync};
use crate::faults::policy::{CANARY, PROGRESS_DEADLINE, SHARED_SLOTS};
use crate::json_api::text;

/// A sync that needs the budget's leave. A rollback needs none, and may begin after another has been given it.
struct Turn<'a> {
    team: &'a str,
    case: &'a Case<'a>,
    sync: &'a Sync<'a>,
    /// When its rollout or its cluster was deleted, after which the budget does not count it.
    lapsed: Option<u64>,
}

/// Returns how many syncs it has judged.
pub fn judge(cases: &[(&str, Case<'_>)], horizon: u64) -> Result<usize> {
    let mut turns = Vec::new();
    for (team, case) in cases.iter().filter(|(_, case)| case.story.policy.shares_the_budget) {
        let deletions = deletions(case);
        for sync in case.syncs.iter().filter(|sync| sync.cluster != CANARY && !sync.is_rollback()) {
            let lapsed = deletions.get(sync.id[0]).into_iter().chain(case.story.removals.get(sync.cluster)).min();
            turns.push(Turn { team, case, sync, lapsed: lapsed.copied() });
        }
    }
    turns.retain(|turn| turn.sync.request.requested <= horizon && turn.counts_at(turn.sync.request.requested));
    for turn in &turns {
        let (team, Sync { cluster, version, .. }) = (turn.team, turn.sync);
        let changing = Vec::from_iter(turns.iter().filter(|other| other.is_changing_beside(turn.sync)));
        if let Some(other) = changing.iter().find(|other| other.sync.cluster == *cluster && other.team != team) {
            bail!("Shared budget: {team} brought {version} to {cluster} while {} was changing it", other.team);
        }
        let others = BTreeSet::from_iter(changing.iter().map(|other| other.sync.cluster).filter(|it| it != cluster));
        ensure!(
            others.len() < SHARED_SLOTS,
            "Shared budget: {team} brought {version} to {cluster} while {others:?} were changing"
        );
    }
    Ok(turns.len())
}

impl Turn<'_> {
    fn counts_at(&self, now: u64) -> bool {
        self.lapsed.is_none_or(|lapsed| now < lapsed)
    }

    /// A run that has ended holds a cluster only while its operation runs, and no longer than its deadline.
    fn is_changing_beside(&self, later: &Sync<'_>) -> bool {
        let (Self { case, sync, .. }, now) = (self, later.request.requested);
        let is_overdue = later.request.requested_at > sync.request.requested_at + PROGRESS_DEADLINE;
        self.counts_at(now)
            && ((sync.is_running_at(now) && !is_overdue)
                || (case.is_settling(sync, now) && case.has_run_gone_on(sync, now)))
    }
}

/// When the deletion of each of the team's rollouts began, by UID.
fn deletions<'a>(case: &Case<'a>) -> HashMap<&'a str, u64> {
    let changes = case.seen.rollout_history().into_iter().rev();
    let deleted = changes.filter(|change| change.deleted || change.object["metadata"]["deletionTimestamp"].is_string());
    deleted.map(|change| (text(&change.object, "/metadata/uid"), change.revision)).collect()
}
