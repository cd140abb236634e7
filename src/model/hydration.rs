//! Argo CD's source hydrator, which renders a *dry* commit and commits the result to the branch that an app syncs.

use super::{App, PinKey, Target};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hydration {
    /// The repository and the revision that are rendered.
    pub dry: PinKey,
    /// The branch that gets the result, if something else promotes it from there to the app's own.
    pub hydrate_to: Option<String>,
    /// A fingerprint of `spec.sourceHydrator`.
    pub settings: u64,
    /// The last success, unless that was for another dry revision or another branch. Argo CD keeps no earlier one.
    pub last: Option<Hydrated>,
    /// It is asked for, or under way.
    pub is_pending: bool,
    /// Argo CD's words, if the last attempt failed.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hydrated {
    pub dry: String,
    /// A dry commit that changes nothing on a branch gets the branch's last commit.
    pub commit: String,
}

impl App {
    /// Its hydration, if that writes to the very branch that it syncs.
    pub fn direct_hydration(&self) -> Option<&Hydration> {
        self.hydration.as_deref().filter(|hydration| hydration.hydrate_to.is_none())
    }

    pub fn dry_key(&self) -> Option<&PinKey> {
        self.direct_hydration().map(|hydration| &hydration.dry)
    }

    /// All that a release of it fixes a revision for: its sources, and the dry source behind them.
    pub fn followed_keys(&self) -> impl Iterator<Item = &PinKey> {
        self.sources.keys().iter().chain(self.dry_key())
    }

    /// The revisions that Argo CD last compared it with, and the dry commit that they are known to come from.
    pub fn compared_pins(&self) -> impl Iterator<Item = (&PinKey, &String)> {
        let target = self.comparison.target.as_ref();
        let dry = self.direct_hydration().and_then(|Hydration { dry, last, .. }| {
            let last = last.as_ref()?;
            target?.revisions.contains(&last.commit).then_some((dry, &last.dry))
        });
        target.into_iter().flat_map(Target::pins).chain(dry)
    }

    pub fn compared_revision(&self, key: &PinKey) -> Option<&String> {
        self.compared_pins().find(|(own, _)| *own == key).map(|(_, revision)| revision)
    }
}
