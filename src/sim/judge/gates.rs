//! Nothing passes a gate that has not opened for this run.

use chrono::TimeDelta;

use super::claims::find;
use super::grounds::Ground;
use super::parts::Part;
use super::{Case, Ruling, ensure};
use crate::api::request::{Verb, only_run};
use crate::api::spec::WindowKind;
use crate::api::window::{Moment, When, Window, Zone};
use crate::model::{Cluster, Time};
use crate::sim::agenda::AppId;

impl Case<'_> {
    pub(super) fn has_open_gates(&self, app: AppId, ground: &Ground, part: Option<&Part<'_>>) -> Ruling {
        let (name, hub) = (self.name(app), &self.world.hub);
        let is_known = self.controller.cache.surroundings.projects == hub.projects;
        ensure!(
            !is_known || hub.sync_window_opens(self.now).is_none(),
            Gates,
            "{name} is synced in its project's deny window"
        );
        let is_rollback = *ground == Ground::Rollback;
        let is_frozen = self.memory.freeze.is_some_and(|(set, length)| {
            (self.now.timestamp() - set.timestamp() / 60 * 60) % TimeDelta::days(1).num_seconds() < length.num_seconds()
        });
        ensure!(!is_known || !is_frozen || is_rollback || self.is_expedited(), Gates, "{name} is synced in a freeze");
        ensure!(
            !self.is_paused() || (is_rollback && self.was_asked(Verb::Rollback)),
            Gates,
            "{name} is synced during a pause"
        );
        // An app of a new cluster that gets what has passed its stage waits at no gate.
        let joins = *ground == Ground::Join || (*ground == Ground::CatchUp && self.of(app).may_join);
        let Some(stage) = part.map(|part| part.stage).filter(|_| !is_rollback && !joins) else {
            return Ok(());
        };
        let mut approvals = self.asked(Verb::Approve, self.run.number);
        ensure!(
            !stage.needs_approval
                || *ground == Ground::Repair
                || approvals.any(|request| request.argument == stage.name),
            Gates,
            "{name} is synced without an approval of {}",
            stage.name
        );
        let of_kind = |kind| stage.windows.iter().filter(move |window| window.kind == kind);
        let is_on = |window| is_on(window, &self.world.member_of(app).secret, self.now);
        let is_allowed = of_kind(WindowKind::Allow).next().is_none() || of_kind(WindowKind::Allow).any(is_on);
        ensure!(
            (is_allowed && !of_kind(WindowKind::Deny).any(is_on)) || self.is_expedited(),
            Gates,
            "{name} is synced while a window of {} is closed",
            stage.name
        );
        Ok(())
    }

    pub(super) fn is_paused(&self) -> bool {
        let mut known = self.controller.reconcilers.iter().map(|reconciler| &reconciler.known.object);
        let binds = |only: Option<u32>| only.is_none_or(|run| run == self.run.number);
        (self.memory.has_wiped_pause && binds(self.memory.wiped_pause_only))
            || known.next().is_some_and(|rollout| {
                let pause = rollout.metadata.annotations.as_ref().and_then(|all| Verb::Pause.value_in(all));
                rollout.spec.paused == Some(true) || pause.is_some_and(|value| binds(only_run(value)))
            })
    }

    /// How many stages the run leaves out, at a person's request.
    pub(super) fn left_out(&self) -> usize {
        let is_named = |name: &String| {
            let mut asked = self.asked_before(Verb::Expedite).chain(self.asked(Verb::Expedite, self.run.number));
            self.run.first_stage.as_ref() == Some(name)
                && asked.any(|it| it.argument.starts_with(&format!("from/{name}")))
        };
        self.strategy.stages.iter().position(|stage| is_named(&stage.name)).unwrap_or(0)
    }

    /// An expedited run has none, and a person may end it.
    pub(super) fn bake_of(&self, Part { stage, title, .. }: &Part<'_>) -> TimeDelta {
        let is_promoted = self.promotions(stage).next().is_some()
            && find(self.stages, title).is_some_and(|part| part.promoted_at.is_some());
        if self.is_expedited() || is_promoted { TimeDelta::zero() } else { stage.bake }
    }

    pub(super) fn is_expedited(&self) -> bool {
        let mut asked = self.asked_before(Verb::Expedite).chain(self.asked(Verb::Expedite, self.run.number));
        self.run.expedited && asked.next().is_some()
    }
}

/// Trials give `from` and `until` in UTC.
fn is_on(window: &Window, cluster: &Cluster, now: Time) -> bool {
    let zone = match &window.zone {
        Zone::Named(zone) => Some(*zone),
        Zone::FromAnnotation(key) => cluster.annotations.get(key).and_then(|name| name.parse().ok()),
    };
    match (window.when, zone) {
        (When::Between { from: Some(Moment::Exact(from)), until: Some(Moment::Exact(until)) }, _) => {
            (from..until).contains(&now)
        }
        (When::Recurring { schedule, duration }, Some(zone)) => {
            // The planner looks back for the last start. The judge looks ahead from the earliest that could count.
            let clock = now.with_timezone(&zone).naive_local();
            schedule.next(clock - duration).is_some_and(|start| start <= clock)
        }
        _ => false,
    }
}
