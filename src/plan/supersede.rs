//! When a run has to give way to a newer one.

use crate::api::spec::OnNewRelease;
use crate::model::SyncStatus;
use crate::model::ledger::{Purpose, Standing, Step};
use crate::model::proof::Contents;

use super::Planner;
use super::member::Member;

impl Planner<'_> {
    pub(super) fn supersede_if_outdated(&mut self) {
        if !self.is_active() {
            return;
        }
        let restarts = self.strategy.on_new_release == OnNewRelease::Restart;
        let takes_commits = restarts && (self.strategy.after.is_none() || self.upstream_has_news());
        let guards = self.guards_against_emptying();
        // Once a new app has replaced an old one, the run has nothing left to finish.
        let takes_new_apps = restarts || !self.absent.is_empty();
        let untried = self.members.iter().find(|member| member.entry.proof.untried && member.calls_for_a_run());
        if let Some(member) = untried.filter(|_| takes_new_apps) {
            return self.supersede(format!("app {} is new", member.app.name));
        }
        let cause = |member: &Member<'_>| {
            if member.has_had_it() && member.overwritten_with().is_some() {
                Some("was synced to another release by someone else")
            } else if member.is_redirected() && (restarts || member.is_pending()) {
                Some("has a new destination")
            } else if (restarts && member.is_edited()) || member.has_outgrown_the_run() {
                Some("has new sources")
            } else if member.has_hidden_health() {
                Some("lacks a resource of a newer release, which hides its health")
            } else if guards && member.is_emptied_by_an_old_pin() {
                Some("would be emptied by the release, and there is a newer one")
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

    fn is_emptied_by_an_old_pin(&self) -> bool {
        let is_held = self.entry.flight.is_some_and(|flight| flight.step == Step::Queued);
        let has_moved_on = self.reported().is_some() && self.reported() != self.target.as_ref();
        is_held && self.entry.proof.contents == Contents::Nothing && has_moved_on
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
