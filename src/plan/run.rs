//! The beginning and the end of a run, and what one hands on to the next.

use std::collections::HashSet;

use crate::api::status::{NextRun, Outcome, Pin, Run, StageState};
use crate::model::ledger::{Entry, Purpose, Standing};
use crate::model::proof::Proof;
use crate::model::{EventKind, Pins, Placements, SyncStatus, Target};

use super::Planner;
use super::fleet::Absentee;
use super::layout::Leg;
use super::link::Targets;
use super::member::{Member, is_at_ease};
use super::output::{and_more, clip, counted};

const PINS_SHOWN: usize = 8;
/// The history gives up its oldest runs before it passes this many bytes.
const HISTORY_SIZE: usize = 20 * 1024;

impl Planner<'_> {
    pub(super) fn begin_run(&mut self, pins: Pins, follows: Option<u32>) {
        self.begin_numbered_run(self.run_number().saturating_add(1), pins, follows);
    }

    pub(super) fn begin_numbered_run(&mut self, number: u32, pins: Pins, follows: Option<u32>) {
        if self.status.run.is_none() {
            self.fall_back_on_a_uniform_fleet();
            self.inherit_syncs();
        }
        let untried = if self.status.run.is_some() { self.untried_arrivals() } else { HashSet::new() };
        let previous = self.status.run.take();
        let has_failed = previous.as_ref().is_some_and(|run| run.outcome == Some(Outcome::Failed));
        let began = previous.as_ref().map(|run| run.started_at);
        let is_edited = !untried.is_empty()
            || self.members.iter().any(|member| member.enrolled && (member.is_edited() || member.calls_for_a_run()));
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
            let was_synced = member.entry.was_synced || member.has_been_synced_since(began);
            let restless =
                member.enrolled && !was_synced && (member.entry.standing == Standing::Done || member.record.restless);
            let passed = member.entry.standing == Standing::Done && member.entry.attempt > 0;
            let placements = Placements { fixed: member.placement, ..member.placements() };
            let keeps_its_cluster = member.cluster.is_none() && !member.is_redirected();
            // A run that leaves it out has not tried it.
            let is_untried =
                (member.entry.proof.untried || untried.contains(&i)) && (member.skipped || member.home.is_none());
            let record = member.record.to_mut();
            record.failed_in = failed_in.or(record.failed_in.take().filter(|_| !passed));
            record.restless = restless;
            // An undo writes past Argo CD's history, and may even have brought the release.
            record.deployed.take_if(|_| member.entry.undone);
            if member.app.problem.is_none() {
                record.sources = member.app.sources.clone();
                record.placements = record.placements.filter(|_| keeps_its_cluster).or(Some(placements));
            }
            member.entry = Entry {
                flight,
                unsettled: is_undecided,
                marked: member.entry.marked,
                // No later plan need see it Synced: the next may be the one that finds it drifted.
                was_synced: member.status == SyncStatus::Synced,
                late: is_untried,
                proof: Proof { untried: is_untried, ..member.entry.proof.for_the_next_run() },
                ..Entry::default()
            };
            member.target = targets.of(&member.record.sources, &pins);
            member.enrolled = true;
        }
        self.distrust_the_release();
        self.carry_absentees_over(has_failed);
        let expedited = self.status.next_run.take().is_some_and(|next| next.expedited);
        let shown: Vec<_> = pins
            .iter()
            .take(PINS_SHOWN)
            .map(|(key, revision)| Pin {
                repository: clip(key.repository.clone(), 200),
                chart: clip(key.chart.clone(), 100),
                target_revision: clip(key.target_revision.clone(), 100),
                tag_prefix: clip(key.tag_prefix.clone(), 100),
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

    /// What they were synced to in the last run is not in their records, and their history may be gone when they return.
    fn carry_absentees_over(&mut self, has_failed: bool) {
        for Absentee { record, entry, .. } in &mut self.absent {
            let record = record.to_mut();
            if has_failed && entry.has_failed() && !entry.late {
                let stage = entry.stage.and_then(|leg| self.status.stages.get(usize::from(leg)));
                record.failed_in = Some(stage.map(|stage| stage.name.clone()).unwrap_or_default());
            }
            record.deployed.take_if(|_| entry.attempt > 0 || entry.standing == Standing::Done);
            let proof = Proof { lost_sync: entry.proof.lost_sync || entry.unsettled, ..entry.proof.for_the_next_run() };
            *entry = Entry { marked: entry.marked, proof, ..Entry::default() };
        }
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
    pub(super) fn record_success(&mut self) {
        let open_to_all: Vec<_> = (0..self.legs.len()).map(|at| self.takes_everyone(at)).collect();
        for member in self.members.iter_mut().filter(|member| member.enrolled) {
            // A repair that lands later brings the target that was deployed, which must still read as good then.
            let stays = member.newly_synced_to().is_none() && !member.entry.flies_for(Purpose::Repair);
            let found = member.target.clone().filter(|_| member.entry.vouches && stays);
            member.fold(None);
            if member.is_pending() && member.entry.vouches && member.entry.flight.is_none() {
                member.entry.standing = Standing::Unchanged;
            }
            let is_carried = matches!(member.entry.standing, Standing::Done | Standing::Unchanged);
            // What the run left out has proved nothing, and is good only for want of anything better.
            let is_sound = is_carried
                || (member.is_pending()
                    && is_at_ease(member.app)
                    && !member.record.proved
                    && member.healthy_release().is_none());
            let placements = member.placements();
            member.entry.proof.debt = None;
            // It was labelled into a stage that had passed already.
            member.entry.late |= member.is_pending() && member.home.is_some_and(|home| open_to_all[home]);
            let record = member.record.to_mut();
            record.deployed = found.or(record.deployed.take());
            if is_sound {
                record.proved |= is_carried && record.deployed.is_some();
                record.good = record.deployed.clone().or(record.good.take());
                record.placements = Some(Placements { good: placements.deployed, ..placements });
                record.failed_in = None;
            }
        }
        let now = self.now;
        self.absent.retain(|absentee| now < absentee.awaited_until(now));
        let tried =
            self.status.stages.iter().filter(|stage| matches!(stage.state, StageState::Passed | StageState::Unchanged));
        let mut tried: Vec<_> = tried.map(|stage| stage.name.clone()).collect();
        tried.dedup();
        self.release.good_stages = Some(tried);
        self.release.good_pins = Some(self.release.pins.clone());
        self.release.edited_since_good = false;
        self.roster_changed = true;
    }
}

impl Member<'_> {
    /// Writes into its record what has happened since. One that has caught up with `good_pins` is good there.
    fn fold(&mut self, good_pins: Option<&Pins>) {
        let deployed = self.deployed().cloned();
        let caught_up = good_pins.and_then(|pins| Target::pinned(&self.record.sources, pins));
        let caught_up = caught_up
            .filter(|good| Some(good) == deployed.as_ref() && !self.entry.has_failed() && is_at_ease(self.app));
        let mut placements = self.placements();
        let record = self.record.to_mut();
        if caught_up.is_some() {
            (record.good, record.proved, placements.good) = (caught_up, true, placements.deployed);
        }
        record.placements = Some(placements);
        record.deployed = deployed;
        record.sync_mark = self.sync_mark;
        self.entry.unsettled = false;
    }
}
