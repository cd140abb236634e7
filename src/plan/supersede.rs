//! When a run has to give way to a newer one.

use std::collections::BTreeSet;

use crate::api::spec::OnNewRelease;
use crate::model::ledger::{Purpose, Standing, Step};
use crate::model::{PinKey, SyncStatus};

use super::Planner;
use super::fleet::Member;

impl Planner<'_> {
    pub(super) fn supersede_if_outdated(&mut self) {
        if !self.is_active() {
            return;
        }
        let restarts = self.strategy.on_new_release == OnNewRelease::Restart;
        let takes_commits = restarts && (self.strategy.after.is_none() || self.upstream_has_news());
        let cause = |member: &Member<'_>| {
            if member.has_had_it() && member.overwritten_with().is_some() {
                Some("was synced to another release by someone else")
            } else if (restarts && member.sources_changed()) || member.has_outgrown_the_run() {
                Some("has new sources")
            } else if member.target.is_none() && member.reported().is_some() {
                Some("can now be compared, and the run has no pin for it")
            } else if takes_commits && member.shows_newer_release() {
                Some("is OutOfSync at a newer release")
            } else {
                None
            }
        };
        let mut covered = self.members.iter().filter(|member| member.is_in_stages() && member.home.is_some());
        if let Some(cause) = covered.find_map(|member| Some(format!("app {} {}", member.app.name, cause(member)?))) {
            self.supersede(cause);
        }
    }

    /// A leg whose apps never saw a pin cannot let it through to a later one that still needs it.
    pub(super) fn unvouched_by(&self, at: usize) -> Option<String> {
        let members = || {
            let members = self.legs[at].groups.iter().flat_map(|group| &group.apps).map(|&i| &self.members[i]);
            members.filter(|member| {
                member.is_in_stages() && matches!(member.entry.standing, Standing::Done | Standing::Unchanged)
            })
        };
        let mut unvouched: BTreeSet<&PinKey> = members().flat_map(|member| member.record.sources.keys()).collect();
        for member in members() {
            let is_at_pin = |key: &&PinKey| {
                let reported =
                    member.reported().filter(|_| member.status == SyncStatus::Synced && !member.sources_changed());
                member.entry.vouches
                    || reported.and_then(|target| target.revision_of(key)) == self.release.pins.get(key)
            };
            member.record.sources.keys().iter().filter(is_at_pin).for_each(|key| _ = unvouched.remove(key));
        }
        let later = self
            .members
            .iter()
            .filter(|member| member.home > Some(at) && member.is_pending() && !member.has_rested_at_pin());
        let key = later
            .flat_map(|member| member.record.sources.keys().iter().filter(|key| self.is_new_for(member, key)))
            .find(|key| unvouched.contains(key))?;
        let (stage, pin) = (self.status.stages[at].title(), self.release.pins.get(key)?);
        Some(format!("no app of stage {stage} has seen {pin}, so it cannot vouch for it"))
    }

    /// False if the last successful run has proved this pin with these sources.
    fn is_new_for(&self, member: &Member<'_>, key: &PinKey) -> bool {
        let proved = self.release.good_pins.as_ref().and_then(|pins| pins.get(key));
        proved != self.release.pins.get(key)
            || member.record.good.as_ref().is_some_and(|good| good.sources != member.record.sources)
    }
}

impl Member<'_> {
    /// It still needs the release, and its spec has changed so that no sync can bring it.
    fn has_outgrown_the_run(&self) -> bool {
        self.is_pending() && self.target.as_ref().is_some_and(|target| !self.can_be_pinned_to(target))
    }

    fn has_had_it(&self) -> bool {
        let is_settling =
            self.entry.flight.is_some_and(|flight| flight.purpose == Purpose::Release && flight.step == Step::Settling);
        self.entry.standing == Standing::Done || (self.is_pending() && is_settling)
    }

    /// OutOfSync at another target, having been Synced or done since the run reached it.
    fn shows_newer_release(&self) -> bool {
        if self.status != SyncStatus::OutOfSync
            || self.record.restless
            || self.reported().is_none()
            || self.reported() == self.target.as_ref()
        {
            return false;
        }
        match self.entry.standing {
            Standing::Done | Standing::Unchanged => !self.has_drifted(),
            Standing::Pending => {
                self.entry.flight.is_some_and(|flight| flight.purpose == Purpose::Release && flight.turned_synced)
            }
            Standing::Failed(_) => false,
        }
    }
}
