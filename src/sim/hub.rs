//! What the API server stores, other than Applications and cluster secrets.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{TimeDelta, Timelike};

use super::agenda::RolloutId;
use crate::api::spec::{ProgressiveRollout, ProgressiveRolloutSpec, RolloutPolicySpec};
use crate::api::status::RolloutStatus;
use crate::api::validate::SharedBudget;
use crate::model::{Project, ProjectWindow, Roster, Time};

const DAY: i64 = 86_400;

#[derive(Default)]
pub struct Hub {
    pub rollouts: Vec<Stored>,
    pub rosters: HashMap<String, Arc<Roster>>,
    pub backups: HashMap<RolloutId, Backup>,
    /// Rollouts that are to be applied again once they are gone, and under which name.
    pub successors: HashMap<RolloutId, String>,
    pub policy: Option<Arc<RolloutPolicySpec>>,
    /// In order of name.
    pub budgets: Vec<Arc<SharedBudget>>,
    /// Those that some rollouts have in place of `policy`. They never change.
    pub own_policies: HashMap<RolloutId, RolloutPolicySpec>,
    pub projects: Vec<Arc<Project>>,
    /// When the default project's daily deny window first began, and its length.
    deny_window: Option<(Time, TimeDelta)>,
    version: u64,
}

#[derive(Clone)]
pub struct Stored {
    pub object: Arc<ProgressiveRollout>,
    pub status: Arc<RolloutStatus>,
    pub version: u64,
    /// The version at which the status was last written.
    pub status_version: u64,
    pub deleted: bool,
}

/// A rollout's status, and the rosters, as they once were.
#[derive(Clone)]
pub struct Backup {
    pub status: Arc<RolloutStatus>,
    pub rosters: HashMap<String, Arc<Roster>>,
}

impl Stored {
    pub fn new(name: &str, uid: String, spec: ProgressiveRolloutSpec, version: u64) -> Self {
        let mut object = ProgressiveRollout::new(name, spec);
        object.metadata.namespace = Some("argocd".to_owned());
        object.metadata.uid = Some(uid);
        object.metadata.generation = Some(1);
        Self { object: Arc::new(object), status: Arc::default(), version, status_version: 0, deleted: false }
    }

    pub fn uid(&self) -> &str {
        self.object.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.object.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn has_finalizer(&self) -> bool {
        self.object.metadata.finalizers.is_some()
    }
}

impl Hub {
    pub fn next_version(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    pub fn roster(&self, names: &[String]) -> Option<&Arc<Roster>> {
        self.rosters.get(names.first()?)
    }

    pub fn roster_of(&self, status: &RolloutStatus) -> Option<&Arc<Roster>> {
        self.roster(&status.run.as_ref()?.roster)
    }

    /// Gives the default project a deny window that begins in this minute, every day.
    pub fn deny_syncs(&mut self, now: Time, minutes: i64, manual_sync: bool) {
        let from = Time::from_timestamp(now.timestamp() / 60 * 60, 0).unwrap_or(now);
        self.deny_window = Some((from, TimeDelta::minutes(minutes))).filter(|_| !manual_sync);
        self.projects = vec![Arc::new(Project {
            name: "default".to_owned(),
            windows: vec![ProjectWindow {
                kind: "deny".to_owned(),
                schedule: format!("{} {} * * *", from.minute(), from.hour()),
                duration: format!("{minutes}m"),
                applications: vec!["*".to_owned()],
                manual_sync,
                ..ProjectWindow::default()
            }],
        })];
    }

    /// When that window ends, if it now blocks syncs.
    pub fn sync_window_opens(&self, now: Time) -> Option<Time> {
        let (first, length) = self.deny_window?;
        let began = first + TimeDelta::days((now - first).num_seconds() / DAY);
        Some(began + length).filter(|ends| now < *ends)
    }
}
