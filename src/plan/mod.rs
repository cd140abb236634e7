//! Every decision, as one pure function: [`plan`].
//!
//! A plan joins the apps with what the run has stored about them ([`fleet`]), lays the stages over
//! them ([`layout`]), and then takes the steps of [`Planner::decide`] in order. Each step is a file.

mod arrivals;
mod budget;
mod checks;
mod choose;
mod deletion;
mod dry_runs;
mod evidence;
mod failure;
mod fleet;
mod forecast;
mod health;
mod itinerary;
mod judge;
mod latecomers;
mod launch;
mod layout;
mod limits;
mod link;
mod member;
mod memo;
mod outlook;
mod output;
mod pins;
mod recovery;
mod release;
mod report;
mod requests;
mod requeue;
mod rollback;
mod run;
mod stage;
mod steps;
mod summary;
mod supersede;
#[cfg(test)]
mod tests;
mod undo;
mod upstream;
mod vouching;
mod watch;
mod windows;

use std::sync::Arc;

use crate::api::request::Verb;
use crate::api::status::{Outcome, RolloutStatus, Run};
use crate::api::strategy::Strategy;
use crate::api::validate::{Policies, resolve};
use crate::model::ledger::{self, Unreadable};
use crate::model::{Plan, Roster, Snapshot, Time};

pub use self::forecast::{Gates, next_run};
pub use self::itinerary::{Itinerary, Passage, itinerary};
use self::layout::Leg;
use self::member::Member;
pub use self::memo::Memo;
use self::output::Output;
pub use self::rollback::roster_wanted;
pub use self::stage::shell_word;
use self::windows::Calendar;

/// Decides the next status, the effects, and when to wake.
pub fn plan(snapshot: &Snapshot<'_>, now: Time) -> Plan {
    replan(snapshot, &mut Memo::default(), now)
}

/// The same as [`plan`], and faster if `memo` is that of the rollout's last plan.
pub fn replan(snapshot: &Snapshot<'_>, memo: &mut Memo, now: Time) -> Plan {
    let entries = ledger::unpack(&snapshot.status.packed);
    if snapshot.rollout.metadata.deletion_timestamp.is_some() {
        return deletion::plan(snapshot, entries.unwrap_or_default(), now);
    }
    if let Err(newer @ Unreadable::Newer) = &entries {
        return summary::unusable(snapshot, newer.to_string(), now);
    }
    let stored = snapshot.roster.zip(entries.ok());
    let stored = stored.filter(|(roster, entries)| roster.records.len() == entries.len());
    // An obstacle may be the very reason why the roster is absent, and then it is not lost.
    let obstacle = snapshot.obstacles.iter().find(|obstacle| obstacle.stalls);
    let resolved = memo.strategy(snapshot);
    let strategy = match (&*resolved, obstacle) {
        (Ok(strategy), None) => strategy,
        (Ok(strategy), Some(_)) if stored.is_some() => strategy,
        (_, Some(obstacle)) => return summary::unusable(snapshot, obstacle.message.clone(), now),
        (Err(message), None) => return summary::unusable(snapshot, message.clone(), now),
    };

    let mut out = Output::new(snapshot.status, now);
    let mut fleet = fleet::gather(snapshot, strategy, stored, memo, &mut out);
    let mut status = snapshot.status.clone();
    let legs =
        match limits::check(&fleet.members).and_then(|()| layout::lay_out(strategy, &mut fleet.members, &mut status)) {
            Ok(legs) => legs,
            Err(message) => return summary::unusable(snapshot, message, now),
        };
    let roster = fleet.roster;
    let mut planner = Planner {
        snapshot,
        strategy,
        legs: &legs,
        now,
        uid: snapshot.rollout.metadata.uid.as_deref().unwrap_or_default().into(),
        paused: is_paused(snapshot),
        stall: obstacle.map(|obstacle| obstacle.message.clone()),
        status,
        release: roster.map(Roster::without_records).unwrap_or_default(),
        roster_changed: false,
        pins_may_be_reverted: false,
        members: fleet.members,
        absent: fleet.absent,
        stored_records: roster.map_or(0, |roster| roster.records.len()),
        calendar: Calendar::new(now),
        out,
    };
    planner.decide(roster.is_some());
    planner.finish()
}

struct Planner<'a> {
    snapshot: &'a Snapshot<'a>,
    strategy: &'a Strategy,
    /// One for each entry of `status.stages`.
    legs: &'a [Leg<'a>],
    now: Time,
    uid: Arc<str>,
    paused: bool,
    /// Why nothing can be done until the configuration is mended.
    stall: Option<String>,
    status: RolloutStatus,
    /// The roster's pins and policy. Its records are with the members.
    release: Roster,
    roster_changed: bool,
    /// An app was found unchanged only at a later revision, so one that still reports the pin may be stale.
    pins_may_be_reverted: bool,
    members: Vec<Member<'a>>,
    absent: Vec<fleet::Absentee<'a>>,
    /// How many records the stored roster has.
    stored_records: usize,
    calendar: Calendar,
    out: Output,
}

impl<'a> Planner<'a> {
    fn decide(&mut self, has_roster: bool) {
        let was_active = self.is_active();
        self.recover(has_roster);
        self.find_bypass();
        self.notice_edit();
        self.enrol();
        self.answer_requests();
        self.judge_flights();
        self.enforce_failure_limits();
        self.supersede_if_outdated();
        self.advance_stages();
        if !self.is_active() && self.start_if_due(was_active) {
            // The legs were laid out for the run before. The next plan, which is due at once, has them right.
            if self.members.iter().any(|member| member.relabelled) {
                return;
            }
            self.advance_stages();
        }
        self.roll_back();
        self.admit_latecomers();
        self.carry_out_undos();
        self.launch();
        self.look_at_waves_again();
        self.clear_requeue_marks();
    }

    fn run(&self) -> Option<&Run> {
        self.status.run.as_ref()
    }

    fn run_number(&self) -> u32 {
        self.run().map_or(0, |run| run.number)
    }

    fn is_active(&self) -> bool {
        self.run().is_some_and(|run| run.outcome.is_none())
    }

    /// The latest run succeeded, and nobody has taken it back.
    fn has_succeeded(&self) -> bool {
        self.run().is_some_and(stands)
    }

    /// The latest run failed, or was rolled back.
    fn is_halted(&self) -> bool {
        self.run().is_some_and(|run| run.outcome == Some(Outcome::Failed) || run.rollback.is_some())
    }

    /// Paused or stalled: it only watches and reports.
    fn only_watches(&self) -> bool {
        self.paused || self.stall.is_some()
    }

    /// The apps that some stage selects, and that are not skipped.
    fn covered(&self) -> impl Iterator<Item = &Member<'a>> {
        self.members.iter().filter(|member| member.home.is_some() && !member.skipped)
    }

    fn covered_mut(&mut self) -> impl Iterator<Item = &mut Member<'a>> {
        self.members.iter_mut().filter(|member| member.home.is_some() && !member.skipped)
    }

    fn name(&self) -> &str {
        self.snapshot.rollout.metadata.name.as_deref().unwrap_or_default()
    }
}

/// True of a run that succeeded and was not rolled back.
fn stands(run: &Run) -> bool {
    run.outcome == Some(Outcome::Succeeded) && run.rollback.is_none()
}

fn last_standing(status: &RolloutStatus) -> Option<&Run> {
    status.run.iter().chain(&status.history).find(|run| stands(run))
}

fn is_paused(snapshot: &Snapshot<'_>) -> bool {
    snapshot.rollout.spec.paused == Some(true) || requests::value_of(snapshot.rollout, Verb::Pause).is_some()
}

/// A run keeps the policy that it began with. Between runs, the current one applies.
fn policies<'a>(snapshot: &Snapshot<'a>) -> Option<Policies<'a>> {
    let active = snapshot.status.run.as_ref().is_some_and(|run| run.outcome.is_none());
    let frozen = snapshot.roster.and_then(|roster| roster.policy.as_ref()).filter(|_| active);
    snapshot.policy.map(|current| Policies { of_run: frozen.unwrap_or(current), current })
}

pub fn strategy_of(snapshot: &Snapshot<'_>) -> Result<Strategy, String> {
    resolve(&snapshot.rollout.spec, policies(snapshot)).map_err(|errors| {
        let first = errors.first().map(ToString::to_string).unwrap_or_default();
        format!("{first}{}", output::and_more(errors.len()))
    })
}
