//! What can be told of an app that no record speaks for. None of it is proof.

use std::collections::HashMap;

use crate::model::state::Purpose;
use crate::model::{App, OperationId, OperationPhase, Placement, Placements, Record, STALE_STATUS, SyncStatus, Time};
use crate::plan::facts::app::{GovernedApp, looks_healthy};
use crate::plan::facts::link::uid_mark;

/// It may be rolled back to what it runs, if it is Healthy there and echelon did not release that to it.
/// A release that echelon brought may be one that never passed, and health from before an edit may be that of another namespace.
pub fn first_sight(app: &App, status: SyncStatus, placement: Placement) -> Record {
    let synced = app.comparison.target.clone().filter(|_| status == SyncStatus::Synced && !app.comparison.empties);
    let is_void = app.operation.as_ref().is_some_and(|operation| operation.is_void);
    let deployed = synced.or_else(|| app.last_sync.as_ref().filter(|_| !is_void).map(|sync| sync.target.clone()));
    Record {
        app: app.name.clone(),
        uid: uid_mark(app),
        cluster: String::new(),
        region: String::new(),
        sources: app.sources.clone(),
        good: deployed
            .clone()
            .filter(|_| looks_healthy(app) && released_by(app).is_none() && status != SyncStatus::Stale),
        deployed,
        sync_mark: app.sync_mark(),
        proved: false,
        missed: 0,
        placements: Some(Placements::all(placement)),
        joined: None,
        failed_in: None,
        operation_mark: Some(app.operation_mark()),
        never_synced: false,
    }
}

/// The app's last operation, if echelon asked for it and it may have brought what no run has passed.
fn released_by(app: &App) -> Option<&OperationId> {
    let operation = app.operation.as_ref()?;
    let is_safe = matches!(operation.purpose, Some(Purpose::Rollback | Purpose::Join))
        && operation.phase == OperationPhase::Succeeded;
    operation.id.as_ref().filter(|_| !is_safe)
}

/// True if no two of them were last synced to different revisions of one source: no release is half-way.
pub fn were_synced_alike<'a>(mut apps: impl Iterator<Item = &'a GovernedApp<'a>>) -> bool {
    let mut revisions = HashMap::new();
    apps.all(|app| {
        app.live.last_sync.as_ref().is_some_and(|sync| {
            sync.target.sources == app.live.sources
                && sync.target.pins().all(|(key, revision)| *revisions.entry(key).or_insert(revision) == revision)
        })
    })
}

/// False if someone has synced it by hand since this record of another rollout's was written.
pub fn is_as_recorded(app: &App, record: &Record) -> bool {
    app.operation.as_ref().is_some_and(|operation| operation.id.is_some()) || record.sync_mark == app.sync_mark()
}

impl GovernedApp<'_> {
    /// The sync with which echelon released to it what it now runs in good health.
    pub fn healthy_release(&self) -> Option<&OperationId> {
        let has_worked = self.live.operation.as_ref().is_some_and(|op| op.phase == OperationPhase::Succeeded);
        released_by(self.live).filter(|_| has_worked && looks_healthy(self.live))
    }

    /// Synced and Healthy, with no operation running and none of echelon's that failed.
    pub fn is_at_rest(&self, now: Time) -> bool {
        // Synced may be from before a sync to something else that has only just ended.
        let is_fresh = self.live.seen.witnessed_operation && now < self.operated_at() + STALE_STATUS;
        (!is_fresh || self.was_synced_to(self.reported()))
            && self.is_synced_at(self.reported())
            // With no manifests it reads Synced whatever it runs, and wherever that is.
            && !self.live.comparison.empties
            && looks_healthy(self.live)
            && !self.live.is_busy()
            && !self.failed_for_us()
    }
}
