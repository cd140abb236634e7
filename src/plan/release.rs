//! Noticing a new release, and deciding whether it starts a run.

use chrono::TimeDelta;

use crate::api::status::{NextRun, Outcome, StageState, WaitReason};
use crate::model::ledger::{Back, Entry, Standing};
use crate::model::{Pins, SyncStatus, Target, Time};

use super::Planner;
use super::member::Member;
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
        let lacks_evidence = self.hold_if_evidence_is_gone();
        let requested = self.status.next_run.as_ref().is_some_and(|next| next.requested);
        let is_rolling_back = self.members.iter().any(|member| member.entry.back == Back::Due && member.is_in_play());
        let is_held = self.run().is_some_and(|run| run.held) || is_rolling_back || lacks_evidence;
        if (is_held && !requested) || self.is_undoing() || self.members.is_empty() {
            return false;
        }
        let triggers: Vec<_> = (0..self.members.len()).filter(|&i| self.is_trigger(&self.members[i])).collect();
        let is_edited = self.members.iter().any(Member::calls_for_a_run);
        let is_owed = self.status.run.is_none() || self.status.next_run.is_some();
        let is_offered = self.upstream_has_news();
        // After a failure, an edit that is no trigger has put back what the apps run. A new app runs nothing yet.
        let has_new_app = self.members.iter().any(|member| member.entry.proof.untried && member.calls_for_a_run());
        let is_moved = self.covered().any(|member| member.enrolled && member.is_redirected() && member.would_move());
        let is_due = !triggers.is_empty()
            || is_owed
            || is_offered
            || has_new_app
            || is_moved
            || (is_edited && self.has_succeeded());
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
        if self.status.run.is_none() && (self.record_fleet_at_rest() || (!requested && self.inherit_rollback())) {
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
            Standing::Pending => member.entry.late || (self.has_succeeded() && self.release.good_pins.is_some()),
            // Once a latecomer has had the release, only a commit can be its fix.
            Standing::Failed(_) => member.entry.late && member.deployed() != member.target.as_ref(),
            Standing::Done | Standing::Unchanged => false,
        };
        member.is_in_play() && member.home.is_some() && !is_outside && !member.has_drifted()
    }

    fn edits_have_stopped(&mut self) -> bool {
        let first = self.status.run.is_none();
        let edits = self.members.iter().filter(|member| first || member.is_edited());
        let Some(quiet) = quiet_at(edits.map(Member::edited_at)) else {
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
        let Some(pins) = self.pins_at_rest() else {
            return false;
        };
        let follows = self.upstream_run().map(|run| run.number);
        self.begin_run(pins, follows);
        for member in self.covered_mut() {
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

    /// An earlier rollout of these apps took a release back, and the branch may still hold it.
    fn inherit_rollback(&mut self) -> bool {
        let Some(member) = self.covered().find(|member| member.shows_a_rollback()) else {
            return false;
        };
        let cause = format!(
            "{} was rolled back before this rollout was made, so the release may be the same bad one",
            member.title()
        );
        self.begin_run(self.reported_pins(), None);
        self.hold(cause);
        true
    }

    fn demand(&self, triggers: &[usize]) -> Demand {
        let triggers = || triggers.iter().map(|&i| &self.members[i]);
        let owed = self.status.next_run.as_ref().map(|next| next.since);
        Demand {
            noticed: owed.or(triggers().map(Member::status_changed_at).min()),
            reported: owed.or(triggers().map(Member::comparison_changed_at).min()),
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

    /// With the failed apps gone, nothing can tell a fix from an unrelated commit. True while they may yet come back.
    fn hold_if_evidence_is_gone(&mut self) -> bool {
        let has_failed = |entry: &Entry| entry.has_failed() && !entry.late;
        let is_open = self.run().is_some_and(|run| run.outcome == Some(Outcome::Failed) && !run.held);
        let is_gone = self.absent.iter().any(|absentee| has_failed(&absentee.entry));
        if !is_open || !is_gone || self.failed_apps().next().is_some() {
            return false;
        }
        if !self.awaits_a_return(has_failed) {
            self.out.store_first = true;
            self.status.run.iter_mut().for_each(|run| run.held = true);
        }
        true
    }

    /// No run starts on these pins. An app may know of a later commit than the ones that were asked.
    fn look_again(&mut self, pins: &Pins, triggers: &[usize]) {
        let triggers = triggers.iter().map(|&i| &self.members[i]);
        let disagrees = |member: &&Member<'_>| member.reported() != Target::pinned(&member.app.sources, pins).as_ref();
        let dissent = triggers.clone().filter(disagrees).map(Member::comparison_changed_at).max();
        let latest = triggers.map(Member::comparison_changed_at).max();
        let unheard = self
            .failed_apps()
            .filter(|(_, member)| member.is_in_play() && !member.drained_somewhere)
            .take(FAILED_APPS_ASKED);
        let unheard = unheard.filter(|(_, member)| {
            disagrees(member) && latest.is_some_and(|latest| !member.was_refreshed_since(latest))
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
