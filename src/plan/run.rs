//! The beginning and the end of a run, and what one hands on to the next.

use crate::api::status::{NextRun, Outcome, Pin, Run, StageState};
use crate::model::ledger::{Entry, Purpose, Standing, Step};
use crate::model::{EventKind, Health, OperationPhase, PinKey, Pins, SyncStatus, Target, has_finalizer};

use super::layout::Leg;
use super::link::Targets;
use super::member::{Member, has_steps, is_at_ease};
use super::output::{and_more, clip, counted};
use super::{Planner, stands};

const PINS_SHOWN: usize = 8;
/// The history gives up its oldest runs before it passes this many bytes.
const HISTORY_SIZE: usize = 20 * 1024;

impl Planner<'_> {
    pub(super) fn begin_run(&mut self, pins: Pins, follows: Option<u32>) {
        let previous = self.status.run.take();
        let has_failed = previous.as_ref().is_some_and(|run| run.outcome == Some(Outcome::Failed));
        let began = previous.as_ref().map(|run| run.started_at);
        let is_edited = self.members.iter().any(|member| member.enrolled && member.sources_changed());
        let mut targets = Targets::default();
        for i in 0..self.members.len() {
            let failed_in = (has_failed && self.members[i].failed_a_stage()).then(|| self.stage_of(i).name.clone());
            let flight = self.left_over(i);
            let member = &mut self.members[i];
            // If the request never lands, the app still runs what it ran. The flight that is left over finds out.
            let is_undecided = member.awaits_its_request() && !member.failed_for_us();
            member.entry.unsettled &= !is_undecided;
            // The good pins with sources that no run has passed are no good target.
            member.fold(self.release.good_pins.as_ref().filter(|_| !self.release.edited_since_good));
            let was_synced =
                member.entry.was_synced || member.status == SyncStatus::Synced || member.app.seen.synced_until > began;
            let restless =
                member.enrolled && !was_synced && (member.entry.standing == Standing::Done || member.record.restless);
            let passed = member.entry.standing == Standing::Done && member.entry.attempt > 0;
            let record = member.record.to_mut();
            record.failed_in = failed_in.or(record.failed_in.take().filter(|_| !passed));
            record.restless = restless;
            if member.app.problem.is_none() {
                record.sources = member.app.sources.clone();
            }
            member.entry = Entry {
                flight,
                unsettled: is_undecided,
                marked: member.entry.marked,
                // No later plan need see it Synced: the next may be the one that finds it drifted.
                was_synced: member.status == SyncStatus::Synced,
                ..Entry::default()
            };
            member.target = targets.of(&member.record.sources, &pins);
            member.enrolled = true;
        }
        let number = previous.as_ref().map_or(1, |run| run.number.saturating_add(1));
        let expedited = self.status.next_run.take().is_some_and(|next| next.expedited);
        let shown: Vec<_> = pins
            .iter()
            .take(PINS_SHOWN)
            .map(|(key, revision)| Pin {
                repository: clip(key.repository.clone(), 200),
                chart: clip(key.chart.clone(), 100),
                target_revision: clip(key.target_revision.clone(), 100),
                revision: clip(revision.clone(), 100),
            })
            .collect();
        let first = shown.first().map(|pin| pin.revision.as_str()).unwrap_or_default();
        self.out.event(EventKind::RunStarted, format!("run {number} started at {first}{}", and_more(pins.len())));
        self.status.run = Some(Run { number, pins: shown, started_at: self.now, expedited, follows, ..Run::default() });
        self.status.stages = self.legs.iter().map(Leg::fresh_status).collect();
        self.status.undos.clear();
        self.status.history.splice(..0, previous);
        self.trim_history();
        self.release.pins = pins;
        self.release.edited_since_good |= is_edited;
        self.release.policy = self.snapshot.policy.cloned();
        self.roster_changed = true;
        self.out.wait = None;
        // Flights were judged for the run before.
        self.out.plan_again();
    }

    fn trim_history(&mut self) {
        let mut size = 0;
        let fits = |run: &&Run| {
            size += serde_json::to_vec(run).map_or(0, |json| json.len());
            size <= HISTORY_SIZE
        };
        let kept = self.status.history.iter().take(self.strategy.history_limit).take_while(fits).count();
        self.status.history.truncate(kept.max(1));
    }

    /// Does nothing to a run that has ended.
    pub(super) fn end_run(&mut self, outcome: Outcome, cause: String) {
        let held = outcome == Outcome::Failed && self.is_held_by_undo();
        let Some(run) = self.status.run.as_mut().filter(|run| run.outcome.is_none()) else {
            return;
        };
        (run.outcome, run.ended_at, run.message, run.held) = (Some(outcome), Some(self.now), clip(cause, 400), held);
        let Run { number, message, .. } = run;
        match outcome {
            Outcome::Failed => self.out.event(EventKind::RunFailed, format!("run {number} failed: {message}")),
            Outcome::Superseded => {
                self.out.event(EventKind::RunSuperseded, format!("run {number} was superseded: {message}"))
            }
            Outcome::Succeeded => {
                let synced = self.members.iter().filter(|member| member.entry.standing == Standing::Done).count();
                let detail = match synced {
                    0 => "no app needed a sync".to_owned(),
                    _ => format!("the release reached {}", counted(synced, "app")),
                };
                self.out.event(EventKind::RunSucceeded, format!("run {number} succeeded: {detail}"));
                return self.record_success();
            }
        }
        self.out.withdraw_steps(|_| true);
    }

    pub(super) fn supersede(&mut self, cause: String) {
        self.end_run(Outcome::Superseded, cause);
        self.status.next_run.get_or_insert(NextRun { since: self.now, ..NextRun::default() });
    }

    /// Where each app stands now is where a later rollback returns it to.
    fn record_success(&mut self) {
        let open_to_all: Vec<_> = (0..self.legs.len()).map(|at| self.takes_everyone(at)).collect();
        for member in self.members.iter_mut().filter(|member| member.enrolled) {
            // A repair that lands later brings the target that was deployed, which must still read as good then.
            let stays = member.newly_synced_to().is_none() && !member.entry.flies_for(Purpose::Repair);
            let found = member.target.clone().filter(|_| member.entry.vouches && stays);
            member.fold(None);
            if member.is_pending() && member.entry.vouches && member.entry.flight.is_none() {
                member.entry.standing = Standing::Unchanged;
            }
            let is_sound = match member.entry.standing {
                Standing::Failed(_) => false,
                Standing::Pending => is_at_ease(member.app),
                Standing::Done | Standing::Unchanged => true,
            };
            // It was labelled into a stage that had passed already.
            member.entry.late |= member.is_pending() && member.home.is_some_and(|home| open_to_all[home]);
            let record = member.record.to_mut();
            record.deployed = found.or(record.deployed.take());
            if is_sound {
                record.good = record.deployed.clone().or(record.good.take());
                record.failed_in = None;
            }
        }
        self.release.good_pins = Some(self.release.pins.clone());
        self.release.edited_since_good = false;
        self.roster_changed = true;
    }

    /// Without its roster a run cannot tell who has had what. It ends, and the apps tell the next one.
    pub(super) fn rebuild_roster(&mut self) {
        let Some(run) = &mut self.status.run else {
            return;
        };
        let was_good = stands(run);
        run.held |= run.outcome == Some(Outcome::Failed) || run.rollback.is_some();
        let runs = || std::iter::once(&*run).chain(&self.status.history);
        let proven = runs().find(|run| stands(run)).map_or(&[][..], |run| &run.pins);
        let unproven =
            runs().take_while(|run| !stands(run)).flat_map(|run| &run.pins).filter(|pin| !proven.contains(pin));
        let is_unproven = |revision: &String| unproven.clone().any(|pin| pin.revision == *revision);
        for Pin { repository, chart, target_revision, revision } in run.pins.clone() {
            self.release.pins.insert(PinKey { repository, chart, target_revision }, revision);
        }
        for member in &mut self.members {
            member.enrolled = true;
            let record = member.record.to_mut();
            // The status shows only the first few pins.
            for (key, revision) in record.deployed.iter().flat_map(Target::pins) {
                self.release.pins.entry(key.clone()).or_insert_with(|| revision.clone());
            }
            // An unfinished release is nobody's good target, and only a new run can vouch for it.
            // An app that was synced to it may be Synced at a later commit by now.
            let last_sync = member.app.last_sync.iter().map(|sync| &sync.target);
            if record.good.iter().chain(last_sync).flat_map(|target| target.revisions.iter()).any(is_unproven) {
                record.good = None;
            }
        }
        self.release.good_pins = was_good.then(|| self.release.pins.clone());
        let has_marks = has_finalizer(self.snapshot.rollout);
        for i in 0..self.members.len() {
            let member = &mut self.members[i];
            member.target = Target::pinned(&member.record.sources, &self.release.pins);
            let is_behind = member.status != SyncStatus::Synced
                && member.target.is_some()
                && member.deployed() != member.target.as_ref();
            // If its stage had nothing to sync, no cluster has tried the pin, and a later commit calls for a run.
            let is_ahead = member.deployed().is_some()
                && member.home.is_some_and(|home| self.status.stages[home].state == StageState::Unchanged)
                && member.reports_another_release();
            if was_good && is_behind && !is_ahead {
                member.entry.late = true;
            } else if was_good {
                member.entry.standing = Standing::Unchanged;
            }
            // A claim comes just before a sync, and shows in the health only later.
            let is_held = member.app.health != Health::Healthy || member.app.is_busy();
            member.entry.marked = has_marks && has_steps(member.app) && is_held;
            member.entry.unsettled = member.app.operation.as_ref().is_some_and(|operation| {
                let is_ours = operation.id.as_ref().is_some_and(|id| id.rollout == self.uid);
                is_ours && operation.phase != OperationPhase::Succeeded && operation.target != member.record.good
            });
            // Attempts count on from the last one that Argo CD shows, so that no id is used twice.
            member.entry.attempt = member.app.seen.last_own.as_ref().map_or(0, |id| id.attempt);
            if member.app.health == Health::Progressing || self.own_running(i).is_some() {
                self.admit(i, Purpose::Earlier, Step::Syncing);
            }
        }
        self.rebuild_rollback();
        self.roster_changed = true;
        let message = format!("the roster of run {} was lost, and is rebuilt from the apps", self.run_number());
        self.out.event(EventKind::RosterRebuilt, message.clone());
        if self.is_active() {
            self.supersede(message);
            self.status.next_run.iter_mut().for_each(|next| next.requested = true);
        } else if let Some(run) = self.status.run.as_mut().filter(|run| run.message.is_empty()) {
            run.message = message;
        }
    }
}

impl Member<'_> {
    /// Writes into its record what has happened since. One that has caught up with `good_pins` is good there.
    fn fold(&mut self, good_pins: Option<&Pins>) {
        let deployed = self.deployed().cloned();
        let caught_up = good_pins.and_then(|pins| Target::pinned(&self.record.sources, pins));
        let caught_up = caught_up
            .filter(|good| Some(good) == deployed.as_ref() && !self.entry.has_failed() && is_at_ease(self.app));
        let record = self.record.to_mut();
        record.good = caught_up.or(record.good.take());
        record.deployed = deployed;
        record.sync_mark = self.sync_mark;
        self.entry.unsettled = false;
    }
}
