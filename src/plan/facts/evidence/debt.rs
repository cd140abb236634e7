//! The arithmetic of debt. An app that was unwell for a minute owes a minute, and repays it in four.

use chrono::TimeDelta;

use crate::api::strategy::Stage;
use crate::model::Time;
use crate::model::state::{Debt, Trend};

/// Time well repays this many times slower than time unwell accrues.
const REPAYMENT: i32 = 4;
/// What a change of health costs that nobody saw, since its length is unknown.
const UNSEEN_SPELL: TimeDelta = TimeDelta::seconds(30);
/// The longest that an app which turned unwell early keeps its slot after it has recovered.
const CONVALESCENCE: TimeDelta = TimeDelta::seconds(30);

/// What is known of a done app's health at this moment.
pub struct Vitals {
    pub trend: Trend,
    /// When its health last changed, in seconds on Argo CD's clock, if health is what sets the trend.
    pub changed: Option<i64>,
    /// When this process saw it turn unwell. That may be long before the stored state learns of it.
    pub unwell_since: Option<Time>,
    /// Its health changed while nobody was watching.
    pub has_unseen_change: bool,
    /// It became done less than `maxDegraded` ago.
    pub is_fresh: bool,
}

/// One app's debt, under its stage's limits.
#[derive(Clone, Copy)]
pub struct Account<'a> {
    pub debt: Option<Debt>,
    pub stage: &'a Stage,
    /// No version of the app has been missed since then. Time before it repays nothing.
    pub watched_since: Time,
    pub now: Time,
}

impl Account<'_> {
    /// The debt once these vitals are taken into account.
    pub fn after(&self, vitals: &Vitals) -> Option<Debt> {
        let standing = self.debt.filter(|debt| debt.trend == Trend::Rising || self.owed() > TimeDelta::zero());
        let was_rising = standing.is_some_and(|debt| debt.trend == Trend::Rising);
        let is_charged = vitals.has_unseen_change && !was_rising && vitals.trend != Trend::Still;
        if !is_charged && standing.map_or(vitals.trend != Trend::Rising, |debt| debt.trend == vitals.trend) {
            return standing;
        }
        let charge = if is_charged { UNSEEN_SPELL.min(self.stage.max_degraded) } else { TimeDelta::zero() };
        let owed = (self.owed_by_argo(vitals).unwrap_or(TimeDelta::MAX).min(self.owed()) + charge)
            .min(self.stage.progress_deadline);
        let opened = standing.map(|debt| debt.opened).or(vitals.unwell_since).unwrap_or(self.now);
        Some(Debt {
            // An unseen spell may have begun at any time, so it holds a bake that has ended meanwhile too.
            opened: if is_charged { Time::UNIX_EPOCH } else { opened },
            trend: vitals.trend,
            since: self.now,
            milliseconds: u32::try_from(owed.num_milliseconds()).unwrap_or(u32::MAX),
            early: vitals.is_fresh || standing.is_some_and(|debt| debt.early),
            spell_began: vitals.changed.filter(|_| vitals.trend == Trend::Rising),
        })
        .filter(|debt| debt.trend == Trend::Rising || debt.milliseconds > 0)
    }

    /// A spell that ended while echelon was away lasted no longer than Argo CD's two timestamps say.
    fn owed_by_argo(&self, vitals: &Vitals) -> Option<TimeDelta> {
        let debt = self.debt.filter(|debt| debt.since < self.watched_since && vitals.trend == Trend::Falling)?;
        let seconds = vitals.changed?.checked_sub(debt.spell_began?).filter(|seconds| *seconds >= 0)?;
        TimeDelta::try_seconds(seconds.saturating_add(1))?.checked_add(&principal(debt))
    }

    pub fn owed(&self) -> TimeDelta {
        let Some(debt) = self.debt else {
            return TimeDelta::zero();
        };
        let elapsed = |since: Time| (self.now - since).max(TimeDelta::zero());
        match debt.trend {
            Trend::Rising => principal(debt) + elapsed(debt.since),
            Trend::Still => principal(debt),
            Trend::Falling => {
                (principal(debt) - elapsed(debt.since.max(self.watched_since)) / REPAYMENT).max(TimeDelta::zero())
            }
        }
    }

    /// When a falling debt is down to this much.
    fn falls_to(&self, level: TimeDelta) -> Option<Time> {
        let debt = self.debt.filter(|debt| debt.trend == Trend::Falling)?;
        Some(debt.since.max(self.watched_since) + (principal(debt) - level) * REPAYMENT)
    }

    pub fn repaid_at(&self) -> Option<Time> {
        self.falls_to(TimeDelta::zero())
    }

    /// When the app fails if it stays unwell. Once its stage has passed, only the present spell counts.
    pub fn fails_at(&self, has_stage_passed: bool) -> Option<Time> {
        let debt = self.debt.filter(|debt| debt.trend == Trend::Rising)?;
        let limit = self.stage.progress_deadline;
        let due = debt.since + limit - if has_stage_passed { TimeDelta::zero() } else { principal(debt) };
        // It may have been well for most of an outage of echelon's, and be scaling just now.
        let grace =
            if debt.since < self.watched_since { self.stage.max_degraded.min(limit) } else { TimeDelta::zero() };
        Some(due.max(self.watched_since + grace))
    }

    pub fn is_heavy(&self) -> bool {
        self.owed() > self.stage.max_degraded
    }

    pub fn takes_a_slot(&self) -> bool {
        let is_ill = |debt: Debt| debt.trend == Trend::Rising || Some(self.now) < self.convalesces_until();
        self.is_heavy() || self.debt.is_some_and(|debt| debt.early && is_ill(debt))
    }

    /// Without this, an app that flaps would free its slot in each good moment.
    fn convalesces_until(&self) -> Option<Time> {
        let debt = self.debt.filter(|debt| debt.early && debt.trend == Trend::Falling)?;
        Some(debt.since + principal(debt).min(CONVALESCENCE))
    }

    /// The moments at which one of the answers above changes, if the trend holds.
    pub fn turning_points(&self) -> impl Iterator<Item = Time> + use<> {
        let rising = self.debt.filter(|debt| debt.trend == Trend::Rising);
        let turns_heavy =
            rising.map(|debt| debt.since + self.stage.max_degraded - principal(debt) + TimeDelta::milliseconds(1));
        [turns_heavy, self.falls_to(self.stage.max_degraded), self.repaid_at(), self.convalesces_until()]
            .into_iter()
            .flatten()
    }
}

fn principal(debt: Debt) -> TimeDelta {
    TimeDelta::milliseconds(debt.milliseconds.into())
}
