//! What people did, which the judge cannot see in the clusters. Time is etcd's revision.

use std::collections::HashMap;

use super::policy::{FRAGILE, Policy, works};
use crate::manifests::crashes_late;

/// One team's.
pub struct Story {
    pub policy: Policy,
    /// Oldest first.
    pub versions: Vec<String>,
    pub version_of_commit: HashMap<String, String>,
    pub drains: Vec<Drain>,
    /// For each cluster that was deleted, a moment just before.
    pub removals: HashMap<String, u64>,
    pub approvals: Vec<Approval>,
}

pub struct Drain {
    pub cluster: String,
    /// How many versions had been committed when it began.
    pub after_versions: usize,
    pub ended: Option<u64>,
}

/// A person let a version past one step in one cluster.
pub struct Approval {
    pub cluster: String,
    pub version: String,
    pub step: i64,
    /// The rollout's UID, and the run that the request named.
    pub run: [String; 2],
    pub given: u64,
}

impl Story {
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            versions: Vec::new(),
            version_of_commit: HashMap::new(),
            drains: Vec::new(),
            removals: HashMap::new(),
            approvals: Vec::new(),
        }
    }

    pub fn newest(&self) -> &str {
        self.versions.last().map_or("", String::as_str)
    }

    /// The newest version works everywhere.
    pub fn is_fixed(&self) -> bool {
        works(self.newest(), FRAGILE) && !crashes_late(self.newest())
    }

    pub fn commit(&mut self, commit: String, version: String) {
        self.version_of_commit.insert(commit, version.clone());
        self.versions.push(version);
    }
}
