//! One look at a rollout and its apps.

use std::time::Duration;

use serde::Deserialize;

use super::editors::Editors;
use super::revision::Revision;
use crate::api::spec::OnNewRelease;
use crate::api::status::Concern;
use crate::model::{App, Health, SyncStatus, Time};
use crate::view::{Rollout, RunApps};

pub struct Observation<'a> {
    pub rollout: &'a Rollout,
    /// `None` if the roster may not be read.
    pub run_apps: Option<&'a RunApps>,
    /// Read before the rollout was. `None` if they were not needed, or may not be read.
    pub apps: Option<&'a [App]>,
    /// Read with the apps.
    pub editors: Option<&'a Editors>,
    pub now: Time,
}

impl<'a> Observation<'a> {
    pub fn all_apps(&self) -> impl Iterator<Item = &'a App> {
        self.apps.into_iter().flatten()
    }

    pub fn parents(&self) -> impl Iterator<Item = &'a App> {
        self.editors.into_iter().flat_map(|editors| &editors.parents).map(|parent| &parent.app)
    }

    pub fn is_pipeline(&self) -> bool {
        is_pipeline(self.rollout, self.run_apps)
    }

    /// False for an app that the latest run has left out: it is drained, skipped or in no stage.
    pub fn is_reached(&self, app: &App) -> bool {
        self.run_apps.is_none_or(|run_apps| run_apps.is_reached(&app.name))
    }

    /// The reached apps that are not Synced, at this revision or at any. Empty if the controller
    /// reports that as many have drifted, because a pipeline does not wait for drift to be mended.
    pub fn unsynced(&self, revision: Option<&Revision>) -> Vec<&'a str> {
        let is_unsynced = |app: &&App| match (revision, &app.comparison.target) {
            (Some(revision), Some(_)) => revision.is_reported_by(app) && !is_synced(app),
            (Some(_), None) => app.comparison.status == SyncStatus::Stale,
            (None, _) => !is_synced(app),
        };
        let unsynced = self.all_apps().filter(|app| self.is_reached(app)).filter(is_unsynced);
        let names: Vec<_> = unsynced.map(|app| app.name.as_str()).collect();
        if names.len() > self.rollout.total_of(Concern::Drifted) { names } else { Vec::new() }
    }

    /// True if the planner would start a run, with this revision or with any. The status does not
    /// always show that: after a failure it says Failed while the controller looks up the fix.
    pub fn expects_a_run(&self, revision: Option<&Revision>) -> bool {
        let both = self.run_apps.zip(self.apps);
        let pins = both.and_then(|(run_apps, apps)| run_apps.next_run(self.rollout, apps, self.now));
        pins.is_some_and(|pins| revision.is_none_or(|revision| pins.values().any(|pin| revision.matches(pin))))
    }

    /// How long to give the controller to start a run that nothing announces. Without the roster or
    /// the apps the planner cannot be asked, so the controller gets time to look up a fix.
    pub fn patience(&self) -> Duration {
        let sees_all = self.run_apps.is_some() && self.apps.is_some();
        Duration::from_secs(if sees_all { 3 } else { 30 })
    }
}

/// True if a newer run may begin before the one ahead of it has ended.
pub fn is_pipeline(rollout: &Rollout, run_apps: Option<&RunApps>) -> bool {
    let own = OnNewRelease::deserialize(&rollout.spec["onNewRelease"]).ok();
    let mode = own.or(run_apps.and_then(RunApps::policy).and_then(|policy| policy.on_new_release));
    mode == Some(OnNewRelease::Pipeline) || !rollout.status.earlier_runs.is_empty()
}

pub fn is_synced(app: &App) -> bool {
    app.comparison.status(false) == SyncStatus::Synced
}

/// An app that a run went round may be Synced on the very release that failed there.
pub fn is_synced_and_healthy(app: &App) -> bool {
    is_synced(app) && app.health == Health::Healthy
}
