//! Finding the revisions that a release is pinned to. echelon never reads Git: it asks an app.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::status::WaitReason;
use crate::model::{PinKey, Pins, SyncStatus, Target, Time};

use super::Planner;
use super::member::Member;

/// Past this many that do not answer, it is Argo CD that is down, and asking more apps helps nobody.
const SILENT_PROBES: usize = 3;
pub const NO_ANSWER: &str = "; it has not answered: check its application controller";

/// How recent an answer must be. `None` takes any refresh of ours.
pub struct Demand {
    /// When the first app turned OutOfSync. Enough for an app that shows the release itself.
    pub noticed: Option<Time>,
    /// When the oldest of the reports that stand was made.
    pub reported: Option<Time>,
}

impl<'a> Planner<'a> {
    /// The covered members, in the order in which the release reaches them. Each comes once.
    fn in_turn(&self) -> impl Iterator<Item = usize> {
        let legs = self.legs.iter().enumerate();
        let apps = legs.flat_map(|(at, leg)| leg.groups.iter().flat_map(|group| &group.apps).map(move |&i| (at, i)));
        apps.filter(|&(at, i)| self.members[i].first == Some(at)).map(|(_, i)| i)
    }

    /// What the apps report, unrefreshed. The earliest stage has the word.
    pub(super) fn reported_pins(&self) -> Pins {
        let mut pins = Pins::new();
        let mut order: Vec<_> = self.in_turn().map(|i| &self.members[i]).collect();
        order.sort_by_key(|member| (member.skipped, member.status != SyncStatus::OutOfSync));
        for (key, revision) in order.into_iter().filter_map(Member::reported).flat_map(Target::pins) {
            if !pins.contains_key(key) {
                pins.insert(key.clone(), revision.clone());
            }
        }
        pins
    }

    /// For each key, the app of the earliest stage that uses it and can be asked.
    fn probes(&mut self) -> BTreeMap<&'a PinKey, usize> {
        let mut probes = BTreeMap::new();
        let mut silent = 0;
        for i in self.in_turn().collect::<Vec<_>>() {
            let member = &self.members[i];
            let keys = member.app.sources.keys();
            let is_usable = !member.skipped
                && !member.entry.undone
                && !member.drained_somewhere
                && member.problem().is_none()
                && member.status != SyncStatus::Unknown;
            if !is_usable || keys.iter().all(|key| probes.contains_key(key)) {
                continue;
            }
            if silent < SILENT_PROBES && self.out.is_silent(member) {
                silent += 1;
                continue;
            }
            for key in keys {
                probes.entry(key).or_insert(i);
            }
        }
        probes
    }

    pub(super) fn refresh_probes(&mut self, since: Time) {
        for i in self.probes().into_values() {
            if !self.members[i].was_refreshed_since(since) {
                self.out.refresh(self.members[i].app);
            }
        }
    }

    /// The newest release's pins, and the upstream run that they come from. `None` while it is waiting.
    pub(super) fn resolve_pins(&mut self, demand: &Demand, triggers: &[usize]) -> Option<(Pins, Option<u32>)> {
        let (offered, follows) = self.offered_pins(triggers)?;
        let mut pins = self.reported_pins();
        let mut is_complete = true;
        for (key, i) in self.probes().into_iter().filter(|(key, _)| !offered.contains_key(key)) {
            let member = &self.members[i];
            let since = if triggers.binary_search(&i).is_ok() { demand.noticed } else { demand.reported };
            let is_fresh = member.was_refreshed_since(since.unwrap_or(Time::MIN_UTC));
            if let Some(revision) = member.reported().and_then(|target| target.revision_of(key)).filter(|_| is_fresh) {
                pins.insert(key.clone(), revision.clone());
                continue;
            }
            is_complete = false;
            if !is_fresh {
                self.out.refresh(member.app);
            }
            let cure = if self.out.is_silent(member) { NO_ANSWER } else { "" };
            self.out.wait(WaitReason::Refresh, Some(member.cluster_name()), None, || {
                format!("asking Argo CD for the newest release, through app {}{cure}", member.app.name)
            });
        }
        let used: BTreeSet<_> = self
            .members
            .iter()
            .filter(|member| member.home.is_some())
            .flat_map(|member| member.app.sources.keys())
            .collect();
        pins.extend(offered.into_iter().filter(|(key, _)| used.contains(key)));
        if pins.is_empty() && is_complete {
            self.wait_for_any_comparison();
        }
        (is_complete && !pins.is_empty()).then_some((pins, follows))
    }

    fn wait_for_any_comparison(&mut self) {
        let first = self.in_turn().next();
        match first.map(|i| &self.members[i]) {
            Some(member) => self.out.wait(WaitReason::Comparison, Some(member.cluster_name()), None, || {
                format!("no release can be read from {}. {}", member.title(), Self::why_unknown(member))
            }),
            None => self.stall = Some(
                "spec.stages: no stage selects any of the apps; correct the selectors, or add the clusters' secrets"
                    .to_owned(),
            ),
        }
    }

    /// A stage can only vouch for a pin that it has seen, and on a busy branch the pin is soon history.
    /// So one app of each later stage is asked while it is still the newest.
    pub(super) fn find_witnesses(&mut self) {
        let (Some(current), Some(started)) = (self.current_leg(), self.run().map(|run| run.started_at)) else {
            return;
        };
        if self.stall.is_some() {
            return;
        }
        // The last leg vouches to nobody.
        for leg in self.legs.iter().take(self.legs.len() - 1).skip(current + 1) {
            let members = || {
                leg.groups
                    .iter()
                    .flat_map(|group| &group.apps)
                    .map(|&i| &self.members[i])
                    .filter(|member| member.is_in_stages())
            };
            let has_looked = |member: &&Member<'_>| {
                member.entry.vouches
                    || member.reported() == member.target.as_ref()
                    || member.was_refreshed_since(started)
            };
            let mut seen: BTreeSet<_> =
                members().filter(has_looked).map(|member| member.record.sources.keys()).collect();
            for member in members().filter(|member| {
                !member.drained_somewhere && member.problem().is_none() && member.status != SyncStatus::Unknown
            }) {
                if seen.insert(member.record.sources.keys()) {
                    self.out.refresh(member.app);
                }
            }
        }
    }
}
