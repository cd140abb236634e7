//! The argument of `--revision`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail};

use crate::api::status::Run;
use crate::model::revision::is_hex;
use crate::model::{App, PinKey};
use crate::view::wording;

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
        app.compared_pins().any(|(_, reported)| self.matches(reported))
    }

    /// Refuses a dry commit whose arrival nobody could tell: only Git knows what a promotion has carried.
    pub fn check_traceable(&self, apps: &[App], carrier: Option<&Run>) -> Result<()> {
        let hydrations = || apps.iter().filter_map(|app| Some((app, app.hydration.as_deref()?)));
        let hydrated = hydrations().filter_map(|(_, it)| Some((it.dry.clone(), &it.last.as_ref()?.dry)));
        let pinned = carrier.iter().flat_map(|run| &run.pins).map(|pin| (PinKey::of(pin), &pin.revision));
        let keys = BTreeSet::from_iter(hydrated.chain(pinned).filter(|(_, it)| self.matches(it)).map(|(key, _)| key));
        match hydrations().find(|(_, it)| it.hydrate_to.is_some() && keys.contains(&it.dry)) {
            Some((app, _)) => bail!(
                "{self} is a dry commit, and app {} has hydrateTo, so it gets only what is promoted: wait for the commit of its syncSource.targetBranch",
                app.name
            ),
            None => Ok(()),
        }
    }

    /// Only a commit may be cut short: chart 1.2.3 is not 1.2.30.
    pub fn matches(&self, revision: &str) -> bool {
        let start = revision.get(..self.0.len());
        let shortens = self.is_commit() && revision.len() >= WHOLE_COMMIT;
        revision == self.0 || (shortens && start.is_some_and(|it| it.eq_ignore_ascii_case(&self.0)))
    }
}
