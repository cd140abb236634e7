//! Plays one commit through all the rollouts, and says when each of them moves.

use anyhow::{Context, Result, ensure};
use chrono::TimeDelta;
use kube::ResourceExt;
use serde::Serialize;

use super::Ensemble;
use crate::api::spec::{ProgressiveRolloutSpec, RolloutPolicySpec};
use crate::api::status::{Phase, RolloutStatus};
use crate::api::strategy::Strategy;
use crate::api::validate::{SharedBudget, limits};
use crate::api::value::span;
use crate::argocd::Fleet;
use crate::cli::commands::preview::proposal::Proposal;
use crate::cli::commands::preview::simulate::copy;
use crate::cli::output::{Line, Page, Table};
use crate::model::Time;
use crate::plan::Itinerary;
use crate::sim::rehearsal::live::Live;
use crate::sim::rehearsal::together::Together;
use crate::sim::rehearsal::{Kind, Moment, PODS, Rehearsal, Release, Stride};
use crate::view::wording::thousands;

/// Waves times apps, of all rollouts together, that can be played in well under a minute.
const AFFORDABLE: usize = 4_000_000;

#[derive(Clone, Copy)]
pub enum Setting<'a> {
    /// Pods are ready at once, and every window is open.
    Shortest,
    /// As for one rollout. The pods crash in these clusters.
    FailingIn(&'a [String]),
}

pub struct Course {
    /// In the order of their first syncs.
    pub order: Vec<Turn>,
    /// Each with the name of its rollout.
    pub moments: Vec<(String, Moment)>,
    pub seconds: i64,
    pub notes: Vec<String>,
}

/// One rollout's part, in the shape of `-o json`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    pub rollout: String,
    pub depends_on: Vec<String>,
    pub after: Option<String>,
    pub budgets: Vec<String>,
    /// `None` if it syncs nothing.
    pub first_sync_seconds: Option<i64>,
    /// `None` if it is left waiting.
    pub end_seconds: Option<i64>,
    pub phase: Phase,
    pub message: String,
}

impl Ensemble {
    /// Refuses what would take too long to play. There is one itinerary for each rollout.
    pub fn check_size(&self, itineraries: &[Itinerary]) -> Result<()> {
        let cap = |budget: &SharedBudget, clusters| {
            let limits = budget.limits.as_ref().ok()?;
            limits.total.into_iter().chain(limits.per_domain).map(|it| it.of(clusters)).min()
        };
        let waves = |it: &Itinerary| {
            let narrowest = self.budgets.iter().filter_map(|budget| cap(budget, it.clusters)).min();
            let own: usize = it.passages.iter().map(|passage| passage.waves.len() * passage.turns).sum();
            own.max(narrowest.map_or(0, |width| it.clusters.div_ceil(width.max(1))))
        };
        let (waves, apps) = (itineraries.iter().map(waves).sum::<usize>(), itineraries.iter().map(|it| it.apps).sum());
        ensure!(
            waves.saturating_mul(apps) <= AFFORDABLE,
            "{} waves times {} apps is too much to play together (the limit is {}): take fewer clusters or rollouts",
            thousands(waves),
            thousands(apps),
            thousands(AFFORDABLE)
        );
        Ok(())
    }

    pub fn play(&self, fleet: &Fleet, setting: Setting<'_>, start: Time) -> Result<Course> {
        let strategies = self.each(Proposal::strategy)?;
        let mut notes = Vec::new();
        let written = Vec::from_iter(self.proposals.iter().map(|it| self.as_played(it, setting, &mut notes)));
        let mut fleet = copy(fleet);
        let (pods, failing) = match setting {
            Setting::Shortest => {
                fleet.projects.clear();
                (TimeDelta::milliseconds(1), &[][..])
            }
            Setting::FailingIn(clusters) => (PODS, clusters),
        };
        let together = Together { pods, ..self.together(&written, &strategies, failing, start) };
        let outcome = together.play(fleet).context("the files hold no ProgressiveRollout")?;
        for (budget, status) in self.budgets.iter().zip(outcome.budgets) {
            let trouble = status.filter(|status| status.conditions.iter().any(|it| it.status == "False"));
            notes.extend(trouble.map(|status| format!("RolloutBudget {}: {}", budget.name, status.message)));
        }
        let turn = |(at, status): (usize, RolloutStatus)| {
            let (proposal, spec) = (&self.proposals[at], &written[at].0);
            let own = || outcome.moments.iter().filter(|(owner, _)| *owner == at).map(|(_, moment)| moment);
            let has_ended = matches!(status.phase, Phase::Healthy | Phase::Failed | Phase::RolledBack);
            let budgets = self.budgets.iter().filter(|budget| budget.rollouts.matches(proposal.rollout.labels()));
            Turn {
                rollout: proposal.name().to_owned(),
                depends_on: spec.dependencies().map(str::to_owned).collect(),
                after: spec.after.as_ref().map(|after| after.rollout.clone()),
                budgets: budgets.map(|budget| budget.name.clone()).collect(),
                first_sync_seconds: own().find(|it| it.kind == Kind::Sync).map(|it| it.at.num_seconds()),
                end_seconds: own().next_back().filter(|_| has_ended).map(|it| it.at.num_seconds()),
                phase: status.phase,
                message: status.message,
            }
        };
        let mut order = Vec::from_iter(outcome.statuses.into_iter().enumerate().map(turn));
        order.sort_by_key(|turn| (turn.first_sync_seconds.is_none(), turn.first_sync_seconds, turn.depends_on.len()));
        let seconds = outcome.moments.last().map_or(0, |(_, moment)| moment.at.num_seconds());
        let moments = outcome.moments.into_iter().map(|(at, moment)| (self.proposals[at].name().to_owned(), moment));
        Ok(Course { order, moments: moments.collect(), seconds, notes })
    }

    /// The rollouts at rest on their fleet, for a person to drive. A bad release fails in `failing`, or else everywhere.
    pub fn live(&self, fleet: &Fleet, failing: &[String], start: Time) -> Result<Live> {
        let (strategies, setting) = (self.each(Proposal::strategy)?, Setting::FailingIn(failing));
        let written = Vec::from_iter(self.proposals.iter().map(|it| self.as_played(it, setting, &mut Vec::new())));
        Live::new(&self.together(&written, &strategies, failing, start), copy(fleet))
            .context("the files hold no ProgressiveRollout")
    }

    fn together<'a>(
        &'a self,
        written: &'a [(ProgressiveRolloutSpec, Option<RolloutPolicySpec>)],
        strategies: &'a [Strategy],
        failing: &'a [String],
        start: Time,
    ) -> Together<'a> {
        let each = self.proposals.iter().zip(written).zip(strategies).map(|((proposal, (spec, policy)), strategy)| {
            let (name, policy, release) = (proposal.name(), policy.as_ref(), Release::FailingIn(failing));
            let strides = &[Stride::EXACT; limits::STAGES];
            (Rehearsal { name, spec, policy, strategy, strides, release, start }, proposal.rollout.labels())
        });
        Together { rollouts: each.collect(), budgets: &self.budgets, pods: PODS }
    }

    /// The spec and the policy, without what cannot be played.
    fn as_played(
        &self,
        proposal: &Proposal,
        setting: Setting<'_>,
        notes: &mut Vec<String>,
    ) -> (ProgressiveRolloutSpec, Option<RolloutPolicySpec>) {
        let (mut spec, mut policy, name) = (proposal.rollout.spec.clone(), proposal.policy.clone(), proposal.name());
        let absent = spec.awaited().filter(|other| !self.holds(other));
        notes
            .extend(absent.map(|other| {
                format!("{name} waits for {other}, which is not among the files and is taken to be done")
            }));
        notes.extend(spec.paused.filter(|paused| *paused).map(|_| format!("spec.paused of {name} is ignored")));
        spec.after.take_if(|after| !self.holds(&after.rollout));
        spec.depends_on.iter_mut().for_each(|all| all.retain(|it| self.holds(&it.rollout)));
        for settings in policy.iter_mut().chain([&mut spec.settings]).filter(|_| matches!(setting, Setting::Shortest)) {
            settings.windows = None;
            settings.stages.iter_mut().flatten().for_each(|stage| stage.windows = None);
        }
        (spec, policy)
    }
}

pub fn draw_order(order: &[Turn], page: &mut Page) {
    let time =
        |seconds: Option<i64>, otherwise: &str| seconds.map_or(otherwise.to_owned(), |it| span(TimeDelta::seconds(it)));
    let mut table = Table::new(&["ROLLOUT", "FIRST SYNC", "ENDS", "WAITS FOR", "BUDGETS"]);
    for turn in order {
        let after = turn.after.iter().map(|name| format!("all of {name}"));
        let awaited = Vec::from_iter(turn.depends_on.iter().cloned().chain(after)).join(", ");
        let times = [time(turn.first_sync_seconds, "none"), time(turn.end_seconds, "never")];
        table.row(
            [turn.rollout.clone()].into_iter().chain(times).chain([awaited, turn.budgets.join(", ")]).map(Line::from),
        );
    }
    page.table(table);
    for turn in order.iter().filter(|turn| turn.phase != Phase::Healthy) {
        page.hanging(Line::from(format!("{} is {:?}: ", turn.rollout, turn.phase)), turn.message.as_str());
    }
}
