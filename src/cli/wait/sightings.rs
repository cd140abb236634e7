//! What the apps have shown of a revision. echelon never reads Git, so this is all that it can know
//! of a commit that no run carries.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::str::FromStr;

use super::evidence::is_synced;
use crate::cli::wording::{self, is_hex};
use crate::model::{App, PinKey, Target};

const SHORTEST_COMMIT: usize = 7;
const WHOLE_COMMIT: usize = 40;

/// A revision as a person types it.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision(String);

impl FromStr for Revision {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            "" => Err("it is empty"),
            "HEAD" | "main" | "master" => Err("echelon never reads Git: give the commit, from `git rev-parse`"),
            text => Ok(Self(text.to_owned())),
        }
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(wording::short(&self.0))
    }
}

impl Revision {
    pub fn is_commit(&self) -> bool {
        self.0.len() >= SHORTEST_COMMIT && is_hex(&self.0)
    }

    pub fn is_reported_by(&self, app: &App) -> bool {
        let mut pins = app.comparison.target.iter().flat_map(Target::pins);
        pins.any(|(_, reported)| self.matches(reported))
    }

    /// Only a commit may be cut short: chart 1.2.3 is not 1.2.30.
    pub fn matches(&self, revision: &str) -> bool {
        let start = revision.get(..self.0.len());
        let shortens = self.is_commit() && revision.len() >= WHOLE_COMMIT;
        revision == self.0 || (shortens && start.is_some_and(|it| it.eq_ignore_ascii_case(&self.0)))
    }
}

#[derive(Debug, Default)]
pub struct Sightings {
    /// The sources on which some app has reported the revision.
    sources: BTreeSet<PinKey>,
    /// The apps that have reported it, and whether they were Synced at it when they last did.
    witnesses: HashMap<String, bool>,
    /// What one of them reported next. An app that looks late sees only these.
    successors: HashSet<String>,
}

impl Sightings {
    pub fn note(&mut self, revision: &Revision, apps: &[App]) {
        for app in apps {
            for (key, reported) in app.comparison.target.iter().flat_map(Target::pins) {
                if revision.matches(reported) {
                    self.sources.insert(key.clone());
                    self.witnesses.insert(app.name.clone(), is_synced(app));
                } else if self.witnesses.contains_key(&app.name) && self.concerns(key) {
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
        self.witnesses.get(&app.name) == Some(&false)
    }

    /// True if Argo CD has compared the app with the revision, or with a later one.
    pub fn has_heard(&self, revision: &Revision, app: &App) -> bool {
        let mut pins = app.comparison.target.iter().flat_map(Target::pins);
        pins.any(|(_, reported)| revision.matches(reported) || self.successors.contains(reported))
    }
}
