//! What a run knows of each app that would not fit in a status. Never edited: a change makes a new one.

use std::sync::Arc;

use crate::api::spec::{ProgressiveRolloutSpec, RolloutPolicySpec};

use super::{PinKey, Pins, Placement, Sources, Target, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Roster {
    pub pins: Pins,
    /// The pins of the last successful run, which joining apps get. `None` before there is one.
    pub good_pins: Option<Pins>,
    /// Some app's sources are not those that it had in that run.
    pub edited_since_good: bool,
    /// The stages that passed that run's release, or were unchanged by it. `None` in format 1.
    pub good_stages: Option<Vec<String>>,
    /// The UID of the rollout that wrote it. `None` in format 1.
    pub owner: Option<String>,
    /// The policy as it stood when the run began.
    pub policy: Option<RolloutPolicySpec>,
    /// The brakes work from this while the spec is invalid, or its policy is missing.
    pub last_valid: Option<Arc<Written>>,
    /// Of a hotfix: the newest release when it began, which it went round.
    pub bypassed: Option<Pins>,
    /// In order of app name. The packed state has one entry for each.
    pub records: Vec<Arc<Record>>,
}

/// A spec with its policy.
#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Written {
    pub spec: ProgressiveRolloutSpec,
    pub policy: Option<RolloutPolicySpec>,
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
    /// [`super::App::operation_mark`] when a run last succeeded. A sync of some resources leaves no other trace.
    pub operation_mark: Option<u16>,
    /// Where a rollback takes it.
    pub good: Option<Target>,
    /// A successful run has left it at `good`. Otherwise it was merely found Healthy there.
    pub proved: bool,
    /// How many successful runs in a row have gone by without it.
    pub missed: u8,
    /// `None` in format 1.
    pub placements: Option<Placements>,
    /// When it came with a cluster that was new to the rollout.
    pub joined: Option<Time>,
    /// The stage in which it failed an earlier run, until it has passed again.
    pub failed_in: Option<String>,
    /// It has not been Synced since the run before began, so its being OutOfSync means nothing.
    pub never_synced: bool,
}

/// An app's placement at each of the three targets of its record.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Placements {
    /// The one that the run fixed for it.
    pub fixed: Placement,
    pub deployed: Placement,
    pub good: Placement,
}

impl Placements {
    pub fn all(placement: Placement) -> Self {
        Self { fixed: placement, deployed: placement, good: placement }
    }
}

impl Roster {
    pub fn without_records(&self) -> Self {
        Self {
            pins: self.pins.clone(),
            good_pins: self.good_pins.clone(),
            edited_since_good: self.edited_since_good,
            good_stages: self.good_stages.clone(),
            owner: self.owner.clone(),
            policy: self.policy.clone(),
            last_valid: self.last_valid.clone(),
            bypassed: self.bypassed.clone(),
            records: Vec::new(),
        }
    }

    /// False if the last successful run has proved this pin.
    pub fn is_new(&self, key: &PinKey) -> bool {
        self.good_pins.as_ref().and_then(|pins| pins.get(key)) != self.pins.get(key)
    }

    /// The runs under way know the same of most apps, so their rosters need only one copy of such a record.
    pub fn share_records_with(&mut self, other: &Self) {
        let mut theirs = other.records.iter().peekable();
        for record in &mut self.records {
            // Both lists are in order of name.
            while theirs.next_if(|other| other.app < record.app).is_some() {}
            if let Some(same) = theirs.next_if(|other| Arc::ptr_eq(other, record) || *other == record) {
                record.clone_from(same);
            }
        }
    }

    pub fn position(&self, app: &str) -> Option<usize> {
        self.records.binary_search_by(|record| record.app.as_str().cmp(app)).ok()
    }
}
