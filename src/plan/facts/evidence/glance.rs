//! The little that every plan reads of every app.
//!
//! An `App` is large and may lie anywhere in memory, so with thousands of them most of a plan's time went on fetching
//! each, round after round. These copies lie side by side in the memo. An app that no run is working on needs no more.

use std::sync::Arc;

use crate::model::{App, Cluster, Health, Leftovers, Sources, SyncStatus, Target};

#[derive(Debug, PartialEq)]
pub struct Glance {
    pub sources: Arc<Sources>,
    /// Its sync status, not counting resources that only await pruning.
    pub status: SyncStatus,
    pub health: Health,
    pub is_automated: bool,
    pub is_busy: bool,
    pub is_deleting: bool,
    pub is_hydrated: bool,
    pub is_unreadable: bool,
    pub is_its_cluster_unreadable: bool,
    pub has_leftovers: bool,
    pub has_requeue_marks: bool,
    /// The run and the attempt of the last operation of echelon's that it carried, for whichever rollout.
    pub last_attempt: Option<(u32, u32)>,
    pub(super) reported: Option<Target>,
    pub(super) is_void: bool,
    /// Its running or last operation is not echelon's.
    pub(super) is_operated_by_others: bool,
    pub(super) empties: bool,
    /// It was Synced where it is now OutOfSync, and not only for resources that await pruning. With those alone it
    /// counted as Synced when it rested, and nothing has happened to it since.
    pub(super) has_left_its_rest: bool,
}

impl Glance {
    pub fn at(app: &App, cluster: Option<&Cluster>, prune: bool) -> Self {
        let comparison = &app.comparison;
        Self {
            sources: app.sources.clone(),
            status: comparison.status(prune),
            health: app.health,
            is_automated: app.automated,
            is_deleting: app.deleting,
            is_hydrated: app.hydration.is_some(),
            is_unreadable: app.problem.is_some(),
            is_its_cluster_unreadable: cluster.is_some_and(|cluster| cluster.problem.is_some()),
            has_leftovers: comparison.leftovers != Leftovers::No,
            has_requeue_marks: app.has_requeue_marks,
            last_attempt: app.seen.last_own.as_ref().map(|id| (id.run, id.attempt)),
            reported: comparison.target.clone(),
            is_busy: app.is_busy(),
            is_void: app.operation.as_ref().is_some_and(|operation| operation.is_void),
            is_operated_by_others: app.operation.as_ref().is_some_and(|operation| operation.id.is_none()),
            empties: comparison.empties,
            has_left_its_rest: app.seen.rested_at == comparison.target
                && comparison.status(false) == SyncStatus::OutOfSync,
        }
    }
}
