//! Whether an app that is done is still well.

use super::debt::{Account, Vitals};
use crate::api::strategy::Stage;
use crate::model::state::{Debt, Excuse, Presence, Trend};
use crate::model::{Health, Time};
use crate::plan::facts::app::{GovernedApp, has_steps};

impl GovernedApp<'_> {
    /// Its health is one that would not have made it done.
    pub fn is_unwell(&self) -> bool {
        let excuse = self.state.watch().map(|watch| watch.excuse).unwrap_or_default();
        match self.live.health {
            Health::Healthy => false,
            Health::Suspended => excuse < Excuse::Suspended,
            Health::Progressing => excuse < Excuse::Progressing,
            Health::Missing | Health::Degraded | Health::Unknown => true,
        }
    }

    /// Before version 3.4, Argo CD calls an app Missing as soon as a later commit adds a resource, however its pods are.
    pub fn has_hidden_health(&self) -> bool {
        let is_missing = self.state.is_done() && self.glance.health == Health::Missing;
        is_missing && self.is_compared_ahead() && !self.has_drifted() && self.state.presence != Presence::Remade
    }

    pub fn account<'s>(&self, stage: &'s Stage, now: Time) -> Account<'s> {
        Account { debt: self.state.debt(), stage, watched_since: self.live.seen.unbroken_since, now }
    }

    /// The same for one of its workloads. Pods say when they last became ready, so time that nobody watched repays too.
    pub fn account_of<'s>(&self, debt: Option<Debt>, stage: &'s Stage, now: Time) -> Account<'s> {
        let repaid_since = debt.filter(|debt| debt.trend == Trend::Falling).map(|debt| debt.since);
        Account { debt, stage, watched_since: repaid_since.unwrap_or(self.live.seen.unbroken_since), now }
    }

    /// `last_change` is the latest change of health that the run has accounted for, on Argo CD's clock.
    pub fn vitals(&self, stage: &Stage, is_unreachable: bool, last_change: Option<i64>, now: Time) -> Vitals {
        let (app, seen) = (self.live, &self.live.seen);
        let trend = match () {
            () if self.skipped || self.is_drained(stage) => Trend::Still,
            () if self.is_unwell() || is_unreachable => Trend::Rising,
            () => Trend::Falling,
        };
        let is_news = last_change.is_some() && app.health_changed > last_change;
        Vitals {
            trend,
            changed: app.health_changed.filter(|_| !is_unreachable),
            unwell_since: self.is_unwell().then(|| seen.health_since.min(now)),
            has_unseen_change: is_news && seen.health_since <= seen.unbroken_since,
            is_fresh: self
                .state
                .watch()
                .and_then(|watch| watch.done_at)
                .is_some_and(|done_at| now <= done_at + stage.max_degraded),
        }
    }

    /// From when it has been well for `maxDegraded`, or ever since it was done. `None` while it is not well.
    pub fn steady_at(&self, stage: &Stage) -> Option<Time> {
        let watch = self.state.watch()?;
        let well_since = match watch.debt {
            _ if !watch.faltered => return Some(Time::MIN_UTC),
            Some(debt) if debt.trend != Trend::Falling => return None,
            debt => self.live.seen.health_since.max(debt.map_or(Time::MIN_UTC, |debt| debt.since)),
        };
        Some(well_since + stage.max_degraded)
    }

    /// From when it counts as down, so that its cure takes nothing away and needs no slot.
    /// One that has only just turned Progressing may be scaling up.
    pub fn down_at(&self, stage: &Stage) -> Option<Time> {
        let is_ill = matches!(self.live.health, Health::Progressing | Health::Degraded | Health::Missing);
        let fell_early = self.state.debt().is_some_and(|debt| debt.early && debt.trend == Trend::Rising);
        let since = self.live.seen.health_since.max(self.live.seen.operation_since);
        match () {
            () if !is_ill || !self.is_unwell() || self.deployed().is_none() || self.would_move() => None,
            () if fell_early => Some(Time::MIN_UTC),
            // Argo CD calls some stepped workloads Progressing for ever, as Kruise's after a rollback.
            () => (!has_steps(self.live)).then(|| since + stage.max_degraded),
        }
    }
}
