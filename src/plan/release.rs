//! Noticing a new release, and deciding whether it starts a run.

use chrono::TimeDelta;

use crate::api::status::{NextRun, Outcome, StageState, WaitReason};
use crate::model::ledger::{Back, Standing};
use crate::model::{Pins, SyncStatus, Target, Time};

use super::Planner;
use super::member::{Member, is_at_ease};
use super::pins::Demand;

const EDITS_PAUSE: TimeDelta = TimeDelta::seconds(2);
const EDITS_AT_MOST: TimeDelta = TimeDelta::seconds(60);
/// Of many failed apps, a few tell whether a commit is a fix. The rest hear of it by themselves.
const FAILED_APPS_ASKED: usize = 3;

/// A template edit reaches apps one by one. Given when it reached each, this is when it counts as over.
pub fn quiet_at(edits: impl Iterator<Item = Time> + Clone) -> Option<Time> {
    Some((edits.clone().max()? + EDITS_PAUSE).min(edits.min()? + EDITS_AT_MOST))
}

impl Planner<'_> {
    /// An edit after a successful run may bring apps into the stages that the run left out.
    pub(super) fn notice_edit(&mut self) {
        let is_edited = !self.status.spec_hash.is_empty() && self.status.spec_hash != self.strategy.hash;
        self.status.spec_hash.clone_from(&self.strategy.hash);
        self.out.store_first |= is_edited;
        let is_left_out = |member: &Member<'_>| {
            member.is_in_play()
                && member.is_pending()
                && member.home.is_some()
                && member.status == SyncStatus::OutOfSync
        };
        if is_edited && self.has_succeeded() && self.members.iter().any(is_left_out) {
            self.status.next_run.get_or_insert(NextRun { since: self.now, ..NextRun::default() });
        }
    }

    /// True if it started a run. `was_active` says that the strategy is still the last run's.
    pub(super) fn start_if_due(&mut self, was_active: bool) -> bool {
        self.hold_if_evidence_is_gone();
        let requested = self.status.next_run.as_ref().is_some_and(|next| next.requested);
        let is_rolling_back = self.members.iter().any(|member| member.entry.back == Back::Due && member.is_in_play());
        let is_held = self.run().is_some_and(|run| run.held) || is_rolling_back;
        if (is_held && !requested) || self.is_undoing() || self.members.is_empty() {
            return false;
        }
        let triggers: Vec<_> = (0..self.members.len()).filter(|&i| self.is_trigger(&self.members[i])).collect();
        let is_edited =
            self.members.iter().any(|member| member.enrolled && member.home.is_some() && member.sources_changed());
        let is_owed = self.status.run.is_none() || self.status.next_run.is_some();
        let is_offered = self.upstream_has_news();
        let is_due = !triggers.is_empty() || is_owed || is_offered || (is_edited && self.has_succeeded());
        if !is_due {
            return false;
        }
        if was_active {
            self.out.plan_again();
            return false;
        }
        if self.stall.is_some() || !self.edits_have_stopped() {
            return false;
        }
        if self.status.run.is_none() && self.record_fleet_at_rest() {
            return false;
        }
        if self.paused {
            // A rollback on request goes on in a pause, and has waits of its own to name.
            if !is_rolling_back {
                self.out.wait(WaitReason::Refresh, None, None, || "a new release is waiting".to_owned());
            }
            return false;
        }

        let demand = self.demand(&triggers);
        let Some((pins, follows)) = self.resolve_pins(&demand, &triggers) else {
            return false;
        };
        // Under `after`, the pins that superseded a run may not be on offer yet.
        let must_start = is_owed
            && (follows.is_none()
                || requested
                || self.run().is_none_or(|run| run.outcome != Some(Outcome::Superseded)));
        let is_new = pins != self.release.pins || is_edited;
        if (is_new || must_start) && (requested || self.is_fixed()) {
            self.begin_run(pins, follows);
            return true;
        }
        self.look_again(&pins, &triggers);
        false
    }

    /// It is OutOfSync at a target that is neither its deployed one nor the last run's.
    fn is_trigger(&self, member: &Member<'_>) -> bool {
        if member.status != SyncStatus::OutOfSync || !member.reports_another_release() {
            return false;
        }
        let is_outside = match member.entry.standing {
            Standing::Pending => member.entry.late || self.has_succeeded(),
            // Once a latecomer has had the release, only a commit can be its fix.
            Standing::Failed(_) => member.entry.late && member.deployed() != member.target.as_ref(),
            Standing::Done | Standing::Unchanged => false,
        };
        member.is_in_play() && member.home.is_some() && !is_outside && !member.has_drifted()
    }

    fn edits_have_stopped(&mut self) -> bool {
        let first = self.status.run.is_none();
        let edits = self.members.iter().filter(|member| first || member.sources_changed());
        let Some(quiet) = quiet_at(edits.map(|member| member.app.seen.sources_since)) else {
            return true;
        };
        let quiet = quiet.min(self.out.waiting_since(WaitReason::TemplateEdits, None) + EDITS_AT_MOST);
        let stopped = self.out.reached(quiet);
        if !stopped {
            self.out.wait(WaitReason::TemplateEdits, None, None, || "waiting for the apps to stop changing".to_owned());
        }
        stopped
    }

    /// A fleet that is found Synced and Healthy is recorded as successful run 1.
    fn record_fleet_at_rest(&mut self) -> bool {
        let covered = || self.members.iter().filter(|member| member.home.is_some() && !member.skipped);
        let is_at_rest = |member: &Member<'_>| {
            member.is_synced_at(member.reported()) && is_at_ease(member.app) && !member.app.is_busy()
        };
        if covered().next().is_none() || !covered().all(is_at_rest) {
            return false;
        }
        // An app that reports an older commit may yet turn out to be changed by the newer one.
        let pins = self.reported_pins();
        if !covered().all(|member| member.reported() == Target::pinned(&member.app.sources, &pins).as_ref()) {
            return false;
        }
        let follows = self.upstream_run().map(|run| run.number);
        self.begin_run(pins, follows);
        for member in self.members.iter_mut().filter(|member| member.home.is_some() && !member.skipped) {
            (member.entry.standing, member.entry.was_synced) = (Standing::Unchanged, true);
        }
        for at in 0..self.legs.len() {
            self.recount(at);
            let status = &mut self.status.stages[at];
            status.state = if status.matched > 0 { StageState::Unchanged } else { StageState::Empty };
        }
        self.end_run(Outcome::Succeeded, "the fleet was found Synced and Healthy".to_owned());
        self.out.plan_again();
        true
    }

    fn demand(&self, triggers: &[usize]) -> Demand {
        let seen = || triggers.iter().map(|&i| &self.members[i].app.seen);
        let owed = self.status.next_run.as_ref().map(|next| next.since);
        Demand {
            noticed: owed.or(seen().map(|seen| seen.status_since).min()),
            reported: owed.or(seen().map(|seen| seen.comparison_since).min()),
        }
    }

    fn failed_apps(&self) -> impl Iterator<Item = (usize, &Member<'_>)> {
        let has_failed = self.run().is_some_and(|run| run.outcome == Some(Outcome::Failed));
        self.members.iter().enumerate().filter(move |(_, member)| has_failed && member.failed_a_stage())
    }

    /// While every failed app is still Synced, no commit has changed what failed.
    pub(super) fn is_fixed(&self) -> bool {
        self.failed_apps().next().is_none()
            || self.failed_apps().any(|(_, member)| member.status == SyncStatus::OutOfSync && !member.skipped)
    }

    /// With the failed apps gone, nothing can tell a fix from an unrelated commit.
    fn hold_if_evidence_is_gone(&mut self) {
        let is_gone =
            self.absent.iter().any(|entry| entry.has_failed() && !entry.late) && self.failed_apps().next().is_none();
        if let Some(run) = self.status.run.as_mut().filter(|run| is_gone && run.outcome == Some(Outcome::Failed)) {
            self.out.store_first |= !run.held;
            run.held = true;
        }
    }

    /// No run starts on these pins. An app may know of a later commit than the ones that were asked.
    fn look_again(&mut self, pins: &Pins, triggers: &[usize]) {
        let triggers = triggers.iter().map(|&i| &self.members[i]);
        let disagrees = |member: &&Member<'_>| member.reported() != Target::pinned(&member.app.sources, pins).as_ref();
        let dissent = triggers.clone().filter(disagrees).map(|member| member.app.seen.comparison_since).max();
        let latest = triggers.map(|member| member.app.seen.comparison_since).max();
        let unheard = self
            .failed_apps()
            .filter(|(_, member)| member.is_in_play() && !member.drained_somewhere)
            .take(FAILED_APPS_ASKED);
        let unheard = unheard.filter(|(_, member)| {
            disagrees(member) && latest.is_some_and(|latest| !member.app.refreshed_since(latest))
        });
        for i in unheard.map(|(i, _)| i).collect::<Vec<_>>() {
            self.out.refresh(self.members[i].app);
        }
        if let Some(dissent) = dissent {
            self.refresh_probes(dissent);
        }
        self.wait_for_upstream();
    }
}
