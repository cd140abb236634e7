//! Whether an app that is done is still well.

use super::debt::{Account, Vitals};
use crate::api::strategy::Stage;
use crate::model::ledger::Standing;
use crate::model::proof::{Excuse, Trend};
use crate::model::{Health, Time};
use crate::plan::member::{Member, has_steps};

impl Member<'_> {
    /// Its health is one that would not have made it done.
    pub fn is_unwell(&self) -> bool {
        let excuse = self.entry.proof.excuse;
        match self.app.health {
            Health::Healthy => false,
            Health::Suspended => excuse < Excuse::Suspended,
            Health::Progressing => excuse < Excuse::Progressing,
            Health::Missing | Health::Degraded | Health::Unknown => true,
        }
    }

    /// Before version 3.4, Argo CD calls an app Missing as soon as a later commit adds a resource, however its pods are.
    pub fn has_hidden_health(&self) -> bool {
        let is_compared_ahead = self.reported().is_some() && self.reported() != self.target.as_ref();
        let is_news = is_compared_ahead && !self.has_drifted() && !self.entry.proof.remade;
        self.entry.standing == Standing::Done && self.app.health == Health::Missing && is_news
    }

    pub fn account<'s>(&self, stage: &'s Stage, now: Time) -> Account<'s> {
        Account { debt: self.entry.proof.debt, stage, watched_since: self.app.seen.unbroken_since, now }
    }

    /// `last_change` is the latest change of health that the run has accounted for, on Argo CD's clock.
    pub fn vitals(&self, stage: &Stage, is_unreachable: bool, last_change: Option<i64>, now: Time) -> Vitals {
        let (app, seen) = (self.app, &self.app.seen);
        let trend = match () {
            () if self.skipped || self.is_drained(stage) => Trend::Still,
            () if self.is_unwell() || is_unreachable => Trend::Rising,
            () => Trend::Falling,
        };
        let is_news = last_change.is_some() && app.health_changed > last_change;
        Vitals {
            trend,
            changed: app.health_changed.filter(|_| !is_unreachable),
            has_unseen_change: is_news && seen.health_since <= seen.unbroken_since,
            is_fresh: self.entry.proof.done_at.is_some_and(|done_at| now <= done_at + stage.max_degraded),
        }
    }

    /// From when it has been well for `maxDegraded`, or ever since it was done. `None` while it is not well.
    pub fn steady_at(&self, stage: &Stage) -> Option<Time> {
        let proof = &self.entry.proof;
        let well_since = match proof.debt {
            _ if !proof.faltered => return Some(Time::MIN_UTC),
            Some(debt) if debt.trend != Trend::Falling => return None,
            debt => self.app.seen.health_since.max(debt.map_or(Time::MIN_UTC, |debt| debt.since)),
        };
        Some(well_since + stage.max_degraded)
    }

    /// From when it counts as down, so that its cure takes nothing away and needs no slot.
    /// One that has only just turned Progressing may be scaling up.
    pub fn down_at(&self, stage: &Stage) -> Option<Time> {
        let is_ill = matches!(self.app.health, Health::Progressing | Health::Degraded | Health::Missing);
        let fell_early = self.entry.proof.debt.is_some_and(|debt| debt.early && debt.trend == Trend::Rising);
        let since = self.app.seen.health_since.max(self.app.seen.operation_since);
        match () {
            () if !is_ill || !self.is_unwell() || self.deployed().is_none() || self.would_move() => None,
            () if fell_early => Some(Time::MIN_UTC),
            // Argo CD calls some stepped workloads Progressing for ever, as Kruise's after a rollback.
            () => (!has_steps(self.app)).then(|| since + stage.max_degraded),
        }
    }
}
