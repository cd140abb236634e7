//! What the apps have shown of a revision. echelon never reads Git, so this is all that it can know
//! of a commit that no run carries.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::observation::{Observation, is_synced};
use super::revision::Revision;
use crate::api::status::Run;
use crate::model::{App, PinKey, Time};

#[derive(Debug, Default)]
pub struct Sightings {
    /// The sources on which some app has reported the revision.
    sources: BTreeSet<PinKey>,
    /// Those that a run has pinned to it.
    pinned: BTreeSet<PinKey>,
    /// The apps that have reported it, and whether they were Synced at it when they last did.
    reported_by: HashMap<String, bool>,
    /// The revisions that those apps reported next. An app that is compared late never reports the
    /// revision itself, only one of these.
    successors: HashSet<String>,
    /// A parent Application has reported it, so it may change an app that never will.
    pub is_parents: bool,
    /// When it was first known to have reached Argo CD.
    pub since: Option<Time>,
    /// The latest comparison of any Application at that time, on Argo CD's clock.
    pub compared_at: Option<Time>,
    /// When a parent last had yet to apply it, or else when it was first seen.
    pub parents_busy_at: Option<Time>,
}

impl Sightings {
    /// `carrier` is a run that is pinned to the revision, which the apps may have left behind by now.
    pub fn note(&mut self, revision: &Revision, observation: &Observation, carrier: Option<&Run>) {
        let pins = carrier.iter().flat_map(|run| &run.pins).filter(|pin| revision.matches(&pin.revision));
        self.pinned.extend(pins.map(PinKey::of));
        self.is_parents |= observation.parents().any(|parent| revision.is_reported_by(parent));
        for app in observation.all_apps().chain(observation.parents()) {
            for (key, reported) in app.compared_pins() {
                if revision.matches(reported) {
                    self.sources.insert(key.clone());
                    self.reported_by.insert(app.name.clone(), is_synced(app));
                } else if self.reported_by.contains_key(&app.name) && self.concerns(key) {
                    self.successors.insert(reported.clone());
                }
            }
        }
        if self.since.is_none() && self.sources().next().is_some() {
            self.since = Some(observation.now);
            self.compared_at = observation.editors.and_then(|editors| editors.compared_at);
        }
    }

    /// The sources that are known to have had the revision.
    pub fn sources(&self) -> impl Iterator<Item = &PinKey> {
        self.sources.union(&self.pinned)
    }

    pub fn is_at_or_after(&self, revision: &Revision, reported: &str) -> bool {
        revision.matches(reported) || self.successors.contains(reported)
    }

    /// True until an Application has reported it.
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    /// A chart's version is in its `targetRevision`, so an app that has yet to be edited counts too.
    /// So does one that syncs the branch which others hydrate from.
    fn concerns(&self, key: &PinKey) -> bool {
        self.sources.iter().any(|known| {
            (&known.repository, &known.chart) == (&key.repository, &key.chart)
                && (!key.chart.is_empty() || PinKey { kind: key.kind, ..known.clone() } == *key)
        })
    }

    pub fn could_change(&self, app: &App) -> bool {
        self.is_parents || self.could_come_to(app)
    }

    fn could_come_to(&self, app: &App) -> bool {
        app.followed_keys().any(|key| self.concerns(key))
    }

    pub fn would_have_changed(&self, app: &App) -> bool {
        self.reported_by.get(&app.name) == Some(&false)
    }

    /// True if Argo CD has compared the app with the revision, or with a later one, or never will.
    pub fn has_heard(&self, revision: &Revision, app: &App) -> bool {
        let mut pins = app.compared_pins();
        !self.could_come_to(app) || pins.any(|(_, reported)| self.is_at_or_after(revision, reported))
    }
}
