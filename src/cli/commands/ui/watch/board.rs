//! The rollouts and budgets as they were last seen, and whether that is still how they are.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::lookups::Lookups;
use super::readings::Readings;
use crate::cli::commands::ui::address::Key;
use crate::model::Time;
use crate::store::Budget;
use crate::view::{Category, Invocation, Report, Rollout, RunApps};

#[derive(Clone, Default)]
pub struct Board {
    pub rollouts: BTreeMap<Key, Arc<Entry>>,
    pub budgets: BTreeMap<Key, Arc<Budget>>,
    /// The watch of rollouts in each namespace.
    pub links: BTreeMap<String, Link>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Link {
    Loading,
    Live,
    Lost { since: Time, why: String },
    Forbidden(String),
}

/// One version of a rollout.
pub struct Entry {
    pub rollout: Rollout,
    /// Without its clusters, which are read only for a screen that shows them.
    pub report: Report,
    pub category: Category,
    pub readings: Readings,
    pub(super) version: u64,
    pub(super) lookups: Arc<Lookups>,
}

impl Entry {
    /// What has been learnt of the version `before` is kept, unless that was a namesake.
    pub fn new(rollout: Rollout, version: u64, before: Option<&Self>, invocation: &Invocation) -> Self {
        let before = before.filter(|before| before.rollout.uid == rollout.uid);
        let report = Report::new(&rollout, &Ok(RunApps::default()), invocation);
        Self {
            category: Category::of(&report.summary),
            readings: Readings::after(before.map(|it| &it.readings), &rollout),
            lookups: before.map(|it| it.lookups.clone()).unwrap_or_default(),
            report,
            rollout,
            version,
        }
    }

    pub fn key(&self) -> Key {
        Key::of(&self.rollout)
    }
}

impl Board {
    pub fn is_lost(&self) -> bool {
        self.links.values().any(|link| matches!(link, Link::Lost { .. }))
    }

    pub fn is_loading(&self) -> bool {
        self.links.values().any(|link| *link == Link::Loading)
    }

    pub fn has_several_namespaces(&self) -> bool {
        let namespace = |key: Option<&Key>| key.map(|key| key.namespace.clone());
        namespace(self.rollouts.keys().next()) != namespace(self.rollouts.keys().next_back())
    }
}
