//! When a set of windows is open.
//!
//! A window runs on its zone's wall clock, as Argo CD's do: 22:00 for 8h ends at 06:00 on the nights
//! when the clocks change, too. So an hour that is skipped is never in it, and one that repeats is
//! in it twice.

use chrono::{NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;

use super::Closed;
use crate::api::schedule::Schedule;
use crate::model::Time;

/// Windows that stay closed for longer than this, or for more steps, are taken never to open.
const HORIZON: TimeDelta = TimeDelta::days(5 * 366);
const MAX_STEPS: usize = 50_000;

pub struct Rule {
    pub effect: Effect,
    pub times: Times,
    pub zone: Tz,
    pub label: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// Closes while it is on.
    Deny,
    /// Opens while it is on, and closes while it is off unless another rule opens.
    Allow,
    /// Opens while it is on, and closes nothing.
    Exempt,
}

#[derive(Clone, Copy)]
pub enum Times {
    Recurring { schedule: Schedule, duration: TimeDelta },
    Between { from: Option<NaiveDateTime>, until: Option<NaiveDateTime> },
}

/// Whether a window is on, and the wall-clock time up to which that holds, if not for ever.
struct State {
    on: bool,
    until: Option<NaiveDateTime>,
}

impl Times {
    pub const ALWAYS: Self = Self::Between { from: None, until: None };

    pub fn recurring(schedule: Schedule, duration: TimeDelta) -> Self {
        if schedule.is_constant() && duration >= TimeDelta::minutes(1) {
            return Self::ALWAYS;
        }
        Self::Recurring { schedule, duration }
    }

    fn at(self, clock: NaiveDateTime) -> State {
        match self {
            Self::Recurring { schedule, duration } => {
                let end = schedule.last(clock, clock - duration).map(|start| start + duration);
                match end.filter(|end| clock < *end) {
                    Some(end) => State { on: true, until: Some(end) },
                    None => State { on: false, until: schedule.next(clock) },
                }
            }
            Self::Between { from: Some(from), .. } if clock < from => State { on: false, until: Some(from) },
            Self::Between { until: Some(until), .. } if until <= clock => State { on: false, until: None },
            Self::Between { until, .. } => State { on: true, until },
        }
    }
}

impl Rule {
    /// Whether it is on, and the first moment at which that may change.
    fn at(&self, time: Time) -> (bool, Option<Time>) {
        let offset = |time: Time| self.zone.offset_from_utc_datetime(&time.naive_utc()).fix();
        let clock = time.naive_utc() + offset(time);
        let State { on, until } = self.times.at(clock);
        let change = until.map(|until| {
            // If the clocks change on the way, stop there: the caller looks again.
            let (mut before, mut after) = (time, time + (until - clock));
            if offset(after) == offset(time) {
                return after;
            }
            while after.timestamp() - before.timestamp() > 1 {
                let middle = before.timestamp().midpoint(after.timestamp());
                let middle = Time::from_timestamp(middle, 0).unwrap_or(after);
                *(if offset(middle) == offset(time) { &mut before } else { &mut after }) = middle;
            }
            after
        });
        (on, change)
    }
}

pub fn closed(rules: &[Rule], now: Time) -> Option<Closed> {
    let (cause, mut next) = obstacle(rules, now)?;
    let why = match cause.effect {
        Effect::Deny => format!("a Deny window is on ({})", cause.label),
        Effect::Allow | Effect::Exempt => format!("no Allow window is open ({})", cause.label),
    };
    let mut searched = TimeDelta::zero();
    let mut time = now;
    for _ in 0..MAX_STEPS {
        let Some(candidate) = next.filter(|_| searched < HORIZON) else {
            break;
        };
        // One long freeze must not use the horizon up.
        searched += (candidate - time).min(TimeDelta::days(31));
        time = candidate;
        match obstacle(rules, time) {
            Some((_, later)) => next = later,
            None => {
                return Some(Closed { until: Some(time), why });
            }
        }
    }
    Some(Closed { until: None, why })
}

/// The rule that keeps syncs out at `time`, and the earliest moment at which it may stop doing so.
fn obstacle(rules: &[Rule], time: Time) -> Option<(&Rule, Option<Time>)> {
    let state = |rule| (rule, Rule::at(rule, time));
    let end = |(_, (_, change)): &(_, (_, Option<Time>))| change.unwrap_or(Time::MAX_UTC);
    let denials = rules.iter().filter(|rule| rule.effect == Effect::Deny).map(state);
    if let Some((rule, (_, change))) = denials.filter(|(_, (on, _))| *on).max_by_key(end) {
        return Some((rule, change));
    }
    let openers = rules.iter().filter(|rule| rule.effect != Effect::Deny);
    let openers: Vec<_> = openers.map(state).collect();
    let restricted = rules.iter().any(|rule| rule.effect == Effect::Allow);
    if !restricted || openers.iter().any(|(_, (on, _))| *on) {
        return None;
    }
    openers.into_iter().min_by_key(end).map(|(rule, (_, change))| (rule, change))
}
