//! What an app, or a cluster, still needs in order to have the release.

use chrono::TimeDelta;

use crate::model::ledger::{Purpose, Standing, Step};
use crate::model::{OperationPhase, STALE_STATUS, SyncStatus, Time};

use super::Planner;
use super::layout::Group;
use super::member::{Member, is_at_ease};

/// Argo CD's view of a cluster trails a sync by well under this.
const CACHE_LAG: TimeDelta = TimeDelta::seconds(2);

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
        let Some(target) = &member.target else {
            return Outlook::Unknown;
        };
        if member.problem().is_some() || member.status == SyncStatus::Unknown {
            return Outlook::Unknown;
        }
        if member.app.is_busy() {
            // Its status says nothing until the operation has ended. It waits for that in flight.
            return Outlook::Sync;
        }
        if let Some(due) = self.refresh_due(member) {
            let stale =
                member.status == SyncStatus::Stale && self.out.reached(member.app.seen.status_since + STALE_STATUS);
            self.out.reached(due);
            // Doubt that rests on a recent sync ends by itself.
            self.out.reached(member.app.seen.operation_since + STALE_STATUS);
            return if stale || self.out.is_silent(member.app) { Outlook::Unknown } else { Outlook::Unjudged };
        }
        let arrived = member.was_synced_for_us(Some(target));
        let unfinished = member.app.operation.as_ref().filter(|operation| {
            operation.id.is_none() && (operation.phase == OperationPhase::Failed || operation.target.is_none())
        });
        let first_run = self.release.good_pins.is_none();
        let is_suspect =
            || member.is_unproven() || (first_run && arrived) || (unfinished.is_some() && !is_at_ease(member.app));
        let has_pin = || arrived || member.entry.vouches || member.reported() == Some(target);
        match member.status {
            _ if arrived && member.newly_synced_to().is_some() => Outlook::Verify,
            // Its run may have been superseded before it could count the failure.
            _ if member.record.failed_in.is_some() || member.failed_for_us() => Outlook::Sync,
            // Someone's sync that failed in a hook, or took a part, can leave it Synced with no trace in the history.
            _ if unfinished.is_some_and(|operation| operation.target.as_ref() == Some(target)) => Outlook::Sync,
            SyncStatus::Synced if is_suspect() && has_pin() => Outlook::Verify,
            // Synced at a later commit, it may run something other than the release, and would prove that.
            SyncStatus::Synced if is_suspect() => Outlook::Sync,
            SyncStatus::Synced => Outlook::Unchanged,
            // Only a later commit changes it.
            _ if member.has_rested_at_pin() && !is_suspect() && unfinished.is_none() => {
                self.out.plan_again();
                Outlook::Unchanged
            }
            _ => Outlook::Sync,
        }
    }

    /// From when a refresh would make its status tell of this release. `None` if it does already.
    fn refresh_due(&self, member: &Member<'_>) -> Option<Time> {
        let (app, started) = (member.app, self.run()?.started_at);
        let is_believed = member.reported() == member.target.as_ref() && !self.pins_may_be_reverted;
        if member.status == SyncStatus::Stale || (!is_believed && !app.refreshed_since(started)) {
            return Some(started);
        }
        // Synced may be from before its last sync: a revert reads so, and so does a release that is being rolled back.
        let elsewhere = app.operation.as_ref().is_some_and(|operation| operation.target.as_ref() != member.reported());
        let recent = self.now < app.seen.operation_since + STALE_STATUS;
        let settled = app.seen.operation_since + CACHE_LAG;
        let suspect = member.status == SyncStatus::Synced && recent && elsewhere;
        (suspect && !app.refreshed_since(settled)).then_some(settled)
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
