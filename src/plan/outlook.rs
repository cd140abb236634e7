//! What an app, or a cluster, still needs in order to have the release.

use crate::model::ledger::{Purpose, Standing, Step};
use crate::model::{STALE_STATUS, SyncStatus, Time};

use super::Planner;
use super::evidence::Need;
use super::layout::Group;
use super::member::Member;

/// A cluster's outlook is the greatest of its apps'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    Unchanged,
    Done,
    /// It has the release from elsewhere, and must only prove healthy on it.
    Verify,
    Sync,
    /// Argo CD has yet to compare it with the release.
    Unjudged,
    /// Argo CD cannot compare it.
    Unknown,
    Drained,
    Failed,
    InFlight,
}

impl Outlook {
    pub fn fills_a_place(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::InFlight)
    }
}

impl Planner<'_> {
    pub(super) fn outlook(&mut self, i: usize) -> Outlook {
        let member = &self.members[i];
        match member.entry.standing {
            _ if member.entry.flies_for(Purpose::Release) && member.is_pending() => Outlook::InFlight,
            Standing::Failed(_) => Outlook::Failed,
            Standing::Done => Outlook::Done,
            Standing::Unchanged => Outlook::Unchanged,
            Standing::Pending => match member.entry.flight {
                Some(flight) if flight.purpose != Purpose::Earlier => Outlook::Unjudged,
                // What it runs, and so what it needs, depends on whether that request lands.
                Some(_) if member.awaits_its_request() => Outlook::Unjudged,
                _ => self.need(i),
            },
        }
    }

    /// The outlook of an app that the run has not reached.
    pub(super) fn need(&mut self, i: usize) -> Outlook {
        let member = &self.members[i];
        if member.target.is_none() || member.problem().is_some() || member.status == SyncStatus::Unknown {
            return Outlook::Unknown;
        }
        if member.app.is_busy() {
            // Its status says nothing until the operation has ended. It waits for that in flight.
            return Outlook::Sync;
        }
        if let Some(due) = self.refresh_due(member) {
            let stale =
                member.status == SyncStatus::Stale && self.out.reached(member.status_changed_at() + STALE_STATUS);
            self.out.reached(due);
            // Doubt that rests on a recent sync ends by itself.
            self.out.reached(member.operated_at() + STALE_STATUS);
            return if stale || self.out.is_silent(member) { Outlook::Unknown } else { Outlook::Unjudged };
        }
        match member.need() {
            Need::Sync => Outlook::Sync,
            Need::Verify => Outlook::Verify,
            Need::Nothing => {
                // It is OutOfSync at a later commit, which may supersede the run.
                if member.status != SyncStatus::Synced {
                    self.out.plan_again();
                }
                Outlook::Unchanged
            }
        }
    }

    fn refresh_due(&self, member: &Member<'_>) -> Option<Time> {
        member.refresh_due(self.run()?.started_at, self.pins_may_be_reverted, self.now)
    }

    pub(super) fn refresh_if_due(&mut self, i: usize) {
        let member = &self.members[i];
        let is_free =
            member.entry.flight.is_none_or(|flight| flight.purpose == Purpose::Earlier || flight.step == Step::Queued);
        if member.is_pending() && is_free && self.refresh_due(member).is_some_and(|due| due <= self.now) {
            self.out.refresh(member.app);
        }
    }

    /// `None` if none of the cluster's apps counts in the leg. Records those found unchanged.
    pub(super) fn group_outlook(&mut self, at: usize, group: &Group<'_>) -> Option<Outlook> {
        let mut greatest = None;
        for &i in &group.apps {
            // A failure keeps its place, even if the cluster is skipped or undone afterwards.
            if !self.members[i].is_in_stages() && !self.members[i].failed_a_stage() {
                continue;
            }
            let mut outlook = self.outlook(i);
            let member = &mut self.members[i];
            if outlook == Outlook::Unchanged {
                member.entry.standing = Standing::Unchanged;
            } else if member.is_pending() && member.is_drained(self.legs[at].stage) {
                outlook = outlook.max(Outlook::Drained);
            }
            greatest = greatest.max(Some(outlook));
        }
        greatest
    }

    /// Why Argo CD cannot compare the app, and the cure.
    pub(super) fn why_unknown(member: &Member<'_>) -> String {
        match (member.problem(), &member.app.error) {
            (Some(problem), _) => problem.to_owned(),
            (None, Some(error)) => format!("Argo CD says: {error}"),
            _ if member.app.refresh_pending => {
                "Argo CD has not answered a refresh: check its application controller".to_owned()
            }
            _ if member.target.is_none() => "one of its sources has no pin in this run".to_owned(),
            _ => "Argo CD has not compared it: check the app's conditions".to_owned(),
        }
    }
}
