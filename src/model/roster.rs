//! What a run knows of each app that would not fit in a status. Never edited: a change makes a new one.

use std::sync::Arc;

use crate::api::spec::RolloutPolicySpec;

use super::{Pins, Sources, Target};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Roster {
    pub pins: Pins,
    /// The pins of the last successful run, which joining apps get. `None` before there is one.
    pub good_pins: Option<Pins>,
    /// Some app's sources are not those that it had in that run.
    pub edited_since_good: bool,
    /// The policy as it stood when the run began.
    pub policy: Option<RolloutPolicySpec>,
    /// In order of app name. The packed state has one entry for each.
    pub records: Vec<Record>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub app: String,
    /// A fingerprint of the app's UID, which tells a namesake from the app itself.
    pub uid: u32,
    /// For display only: decisions follow the live secrets.
    pub cluster: String,
    /// For display only: the cluster's topology domain, or its region.
    pub region: String,
    /// The sources that the run fixed for it.
    pub sources: Arc<Sources>,
    /// What it ran when this was written. `None` if unknown, as after a sync that failed half-way.
    pub deployed: Option<Target>,
    /// [`super::App::sync_mark`] at that time: a different one means a later sync.
    pub sync_mark: u64,
    /// Where it stood when a run last succeeded.
    pub good: Option<Target>,
    /// The stage in which it failed an earlier run, until it has passed again.
    pub failed_in: Option<String>,
    /// It has not been Synced since the run before began, so its being OutOfSync means nothing.
    pub restless: bool,
}

impl Roster {
    pub fn without_records(&self) -> Self {
        Self {
            pins: self.pins.clone(),
            good_pins: self.good_pins.clone(),
            edited_since_good: self.edited_since_good,
            policy: self.policy.clone(),
            records: Vec::new(),
        }
    }

    pub fn position(&self, app: &str) -> Option<usize> {
        self.records.binary_search_by(|record| record.app.as_str().cmp(app)).ok()
    }
}
