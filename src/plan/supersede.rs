//! When a run has to give way to a newer one.

use crate::api::spec::OnNewRelease;
use crate::model::SyncStatus;
use crate::model::ledger::{Purpose, Standing, Step};

use super::Planner;
use super::member::Member;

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
