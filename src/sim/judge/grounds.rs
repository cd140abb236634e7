//! Why a sync may be sent. The judge tries each ground that fits what the sync carries, and one must hold in full.

use super::allowance::Allowance;
use super::claims::is_cleared;
use super::history::Version;
use super::memory::Sync;
use super::parts::{Part, UNSEEN};
use super::{Case, Invariant, Ruling, Violation, ensure};
use crate::api::spec::Drift;
use crate::api::status::Outcome;
use crate::model::{OperationId, Target};
use crate::sim::agenda::AppId;

#[derive(Clone, Debug, PartialEq)]
pub enum Ground {
    /// The release, in the part with this title.
    Stage(String),
    /// The release, after the last stage that selects the app has passed it.
    CatchUp,
    /// What has succeeded, to an app that has never had it.
    Join,
    /// What the app has had already.
    Repair,
    Rollback,
}

impl Ground {
    pub fn part(&self) -> Option<&str> {
        match self {
            Self::Stage(title) => Some(title),
            _ => None,
        }
    }
}

impl<'a> Case<'a> {
    pub(super) fn rule_on_sync(&self, app: AppId, id: &OperationId, target: &Target) -> Ruling<Sync> {
        let (name, object) = (self.name(app), &self.world.apps[app].object);
        ensure!(id.run == self.run.number, Once, "{name} is synced for run {}, which is not stored", id.run);
        self.is_touchable(app)?;
        ensure!(
            object.sources.is_multiple() || !target.sources.has_ref(),
            Order,
            "{name} is synced to sources whose values Argo CD would not pin"
        );
        let namespace = object.destination.namespace.as_str().into();
        let version = Version { manifest: self.world.git.render(name, target), namespace };
        // A newer run has the app, so this one has no ground at all.
        ensure!(!self.is_overtaken(app), Forward, "run {} syncs {name}, which a newer run has had", id.run);
        let parts = self.parts();
        let mut objections = Vec::new();
        for (ground, part) in self.grounds(&parts, app, target, &version) {
            let ruling = self.has_ground(&parts, &ground, part, app, (target, &version));
            match ruling.and_then(|()| self.is_first_request(app, id, &ground)) {
                Ok(()) => {
                    return Ok(Sync {
                        at: self.now,
                        id: id.clone(),
                        run: self.position,
                        is_of_an_earlier_run: !self.is_latest(),
                        is_cure: self.needs_cure(app, &ground),
                        ground,
                        version,
                        settled: false,
                    });
                }
                Err(objection) => objections.push((ground, objection)),
            }
        }
        let Some((_, last)) = objections.last() else {
            let what = format!("{} in {}", self.world.git.label(version.manifest), version.namespace);
            let detail = format!("{name} is synced to {what}, which is not its release and has not passed");
            return Err(Violation { invariant: Invariant::Order, detail });
        };
        let details =
            objections.iter().rev().map(|(ground, objection)| format!("{} (as {ground:?})", objection.detail));
        Err(Violation { invariant: last.invariant, detail: details.collect::<Vec<_>>().join("; ") })
    }

    /// Those that bring nothing new come first, so that such a sync takes no place in a quota.
    fn grounds<'p>(
        &self,
        parts: &'p [Part<'a>],
        app: AppId,
        target: &Target,
        version: &Version,
    ) -> Vec<(Ground, Option<&'p Part<'a>>)> {
        let (memory, own) = (self.of(app), self.part_of(parts, app));
        let last = parts.iter().rfind(|part| part.place_of(app).is_some());
        let mut grounds = Vec::new();
        if self.run.rollback.is_some() {
            grounds.push((Ground::Rollback, own));
        }
        if memory.may_join || self.was_left_behind(app) {
            grounds.push((Ground::Join, last));
        }
        let repairs = self.strategy.drift == Drift::Repair || self.strategy.reapply_every.is_some();
        if repairs && memory.history.has_run(|had| had == version) {
            grounds.push((Ground::Repair, last));
        }
        let in_run = self.this.apps.get(&app);
        let Some(in_run) = in_run.filter(|app| app.release == Some((target.clone(), version.clone()))) else {
            return grounds;
        };
        let is_cleared = |part: &Part<'_>| is_cleared(self.stages, &part.title);
        if last.is_some_and(is_cleared) || self.run.outcome == Some(Outcome::Succeeded) {
            grounds.push((Ground::CatchUp, last));
        }
        // A cluster that a stage has admitted keeps its place when its labels change.
        let has_selected = |part: &&Part<'_>| in_run.selected_by.contains(&part.title) || part.place_of(app).is_some();
        let open = parts.iter().filter(has_selected).filter(|part| !is_cleared(part));
        grounds.extend(open.map(|part| (Ground::Stage(part.title.clone()), Some(part))));
        let is_gone = |title: &&String| parts.iter().all(|part| part.title != **title);
        grounds.extend(in_run.selected_by.iter().filter(is_gone).map(|title| (Ground::Stage(title.clone()), None)));
        grounds
    }

    /// It was out of the stages when the last success passed them. While no run can take it, it gets that success.
    pub(super) fn was_left_behind(&self, app: AppId) -> bool {
        let memory = self.of(app);
        let was_out = [memory.skipped_at, memory.drained_at, memory.relabelled_at, self.memory.lost_at];
        matches!(self.run.outcome, Some(Outcome::Failed | Outcome::Superseded)) && was_out.iter().any(Option::is_some)
    }

    fn has_ground(
        &self,
        parts: &[Part<'a>],
        ground: &Ground,
        part: Option<&Part<'a>>,
        app: AppId,
        (target, version): (&Target, &Version),
    ) -> Ruling {
        if *ground != Ground::Rollback {
            self.goes_forward(app, target, version)?;
        }
        match ground {
            Ground::Rollback => self.is_due_back(app, version)?,
            Ground::Join => self.may_join(app, part, target, version)?,
            Ground::Repair => self.may_repair(app, version)?,
            Ground::Stage(_) | Ground::CatchUp => {
                self.has_not_stopped(parts, app, ground)?;
                self.is_in_order(parts, app, ground, part)?;
            }
        }
        self.has_open_gates(app, ground, part)?;
        part.map_or(Ok(()), |part| self.is_within_budget(parts, app, ground, part))
    }

    fn may_join(&self, app: AppId, part: Option<&Part<'_>>, target: &Target, version: &Version) -> Ruling {
        let (name, successes) = (self.name(app), &self.memory.successes);
        let standing = self.memory.standing();
        let has_passed = |success: &super::runs::Success| success.has_carried(target, &version.namespace);
        let is_back = self.of(app).history.has_run(|had| had == version) && self.is_proved(app, version);
        ensure!(
            standing.is_some_and(has_passed)
                || is_back
                || part.is_some_and(|part| self.has_passed_in_an_older_run(part, target, version))
                || self.allow(Allowance::Forgotten, self.memory.lost_at.is_some() && successes.iter().any(has_passed)),
            Order,
            "{name} joins on a version that has not passed"
        );
        let was_empty = standing.zip(part).is_some_and(|(success, part)| success.empty.contains(&part.stage.name));
        ensure!(is_back || !was_empty, Proof, "{name} joins a stage that has never had a cluster");
        Ok(())
    }

    /// A cluster of the part would be rolled back to it.
    fn has_passed_in_an_older_run(&self, part: &Part<'_>, target: &Target, version: &Version) -> bool {
        part.apps().any(|app| {
            self.passes(app).any(|(_, run, there)| {
                let is_same = run.apps[&app].release.as_ref().is_some_and(|(carried, _)| carried == target);
                is_same && there.namespace == version.namespace && run.cleared.contains_key(&part.title)
            })
        })
    }

    /// Drift includes a sync by hand that applied and then failed.
    fn may_repair(&self, app: AppId, version: &Version) -> Ruling {
        let (name, memory, live) = (self.name(app), self.of(app), &self.world.apps[app].live);
        let runs_it = Version::of(live).as_ref() == Some(version);
        let has_drifted = memory.has_drifted || live.drifted || live.mutated;
        let was_veiled = || memory.history.was(self.run.started_at - UNSEEN, self.now, |state| state.veiled);
        let was_meddled_with = memory.has_drifted && memory.meddled_at.is_some();
        // A sync that had applied its first wave before the wipe succeeds without bringing that back.
        let is_still_wiped = memory.is_wiped && self.is_proved(app, version);
        let is_new = memory.syncs.last().is_none_or(|sync| sync.version != *version) && !runs_it;
        ensure!(
            (runs_it && (has_drifted || (self.strategy.reapply_every.is_some() && self.is_proved(app, version))))
                || was_meddled_with
                || is_still_wiped
                || self.allow(Allowance::Unseen, (!is_new || self.is_proved(app, version)) && was_veiled()),
            Order,
            "{name} is repaired, and has not drifted from that version"
        );
        Ok(())
    }
}
