//! The argument of `--revision`.

use std::fmt;
use std::str::FromStr;

use crate::model::{App, Target};
use crate::view::wording::{self, is_hex};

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
