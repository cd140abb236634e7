//! What the apps have shown of a revision. echelon never reads Git, so this is all that it can know
//! of a commit that no run carries.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::observation::is_synced;
use super::revision::Revision;
use crate::model::{App, PinKey, Target};

#[derive(Debug, Default)]
pub struct Sightings {
    /// The sources on which some app has reported the revision.
    sources: BTreeSet<PinKey>,
    /// The apps that have reported it, and whether they were Synced at it when they last did.
    reported_by: HashMap<String, bool>,
    /// The revisions that those apps reported next. An app that is compared late never reports the
    /// revision itself, only one of these.
    successors: HashSet<String>,
}

impl Sightings {
    pub fn note(&mut self, revision: &Revision, apps: &[App]) {
        for app in apps {
            for (key, reported) in app.comparison.target.iter().flat_map(Target::pins) {
                if revision.matches(reported) {
                    self.sources.insert(key.clone());
                    self.reported_by.insert(app.name.clone(), is_synced(app));
                } else if self.reported_by.contains_key(&app.name) && self.concerns(key) {
                    self.successors.insert(reported.clone());
                }
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    /// A chart's version is in its `targetRevision`, so an app that has yet to be edited counts too.
    fn concerns(&self, key: &PinKey) -> bool {
        self.sources.iter().any(|known| {
            (&known.repository, &known.chart) == (&key.repository, &key.chart)
                && (!key.chart.is_empty() || known == key)
        })
    }

    pub fn could_change(&self, app: &App) -> bool {
        app.sources.keys().iter().any(|key| self.concerns(key))
    }

    pub fn would_have_changed(&self, app: &App) -> bool {
        self.reported_by.get(&app.name) == Some(&false)
    }

    /// True if Argo CD has compared the app with the revision, or with a later one.
    pub fn has_heard(&self, revision: &Revision, app: &App) -> bool {
        let mut pins = app.comparison.target.iter().flat_map(Target::pins);
        pins.any(|(_, reported)| revision.matches(reported) || self.successors.contains(reported))
    }
}
