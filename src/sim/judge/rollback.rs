//! A rollback returns exactly the apps that its policy names, each to its good target.

use super::allowance::Allowance;
use super::grounds::Ground;
use super::history::Version;
use super::parts::UNSEEN;
use super::watch::cached;
use super::{Case, Ruling, ensure};
use crate::api::request::Verb;
use crate::api::spec::OnFailure;
use crate::api::status::{Concern, Outcome, StageState};
use crate::model::AtAStep;
use crate::sim::agenda::AppId;
use crate::sim::git::Manifest;

impl Case<'_> {
    pub(super) fn is_due_back(&self, app: AppId, version: &Version) -> Ruling {
        let (name, label) = (self.name(app), self.world.git.label(version.manifest));
        ensure!(
            self.may_be_good(app, version.manifest),
            Rollback,
            "{name} is returned to {label}, which is not its good version"
        );
        let memory = self.of(app);
        let owed = self.owed_pass(app).filter(|owed| owed.manifest != version.manifest);
        // The record of a sync goes with an Application that is made again before echelon has seen how it ended.
        let is_remade = memory.syncs.last().is_some_and(|sync| memory.forgotten_at > Some(sync.at));
        ensure!(
            owed.is_none() || self.allow(Allowance::Forgotten, self.is_recent(self.memory.lost_at) || is_remade),
            Rollback,
            "{name} is returned to {label}, past a release that it has passed in a run that goes on"
        );
        // A new rollout cannot see where an app was before an edit. Its stage has brought that edit to its cluster.
        let has_been_reached = || {
            let mut syncs = self.world.member_of(app).apps.iter().flat_map(|app| self.syncs(*app));
            syncs.any(|sync| sync.ground.part().is_some() && sync.version.namespace == version.namespace)
        };
        ensure!(
            memory.history.has_run(|had| had.namespace == version.namespace)
                || memory.syncs.iter().any(|sync| sync.version.namespace == version.namespace)
                || self.is_proved(app, version)
                || self.allow(Allowance::Forgotten, self.memory.lost_at.is_some() && has_been_reached())
                || self.allow(Allowance::Forgotten, memory.was_moved_unseen),
            Order,
            "a rollback takes {name} to the namespace {}, which has not reached it",
            version.namespace
        );
        ensure!(
            self.is_named(app) != Some(false) || self.allow(Allowance::Unseen, self.may_have_been_asked(app, version)),
            Rollback,
            "{name} is returned, and the policy does not name it"
        );
        Ok(())
    }

    /// An older run has just failed before it was through with the app. Its request for a sync may have been stored and
    /// then refused, which a late watch does not show, and the return changes nothing.
    fn may_have_been_asked(&self, app: AppId, version: &Version) -> bool {
        let since = self.now - UNSEEN;
        let has_just_failed = |other: &usize| {
            let run = &self.memory.runs[*other];
            run.outcome == Some(Outcome::Failed)
                && run.ended_at >= Some(since)
                && run.apps.contains_key(&app)
                && !run.has_cleared_each_part_of(app)
        };
        self.strategy.on_failure == OnFailure::RollbackFailed
            && self.world.apps[app].live.manifest() == Some(version.manifest)
            && self.this.beside.iter().any(has_just_failed)
            && self.of(app).history.was(since, self.now, |state| state.veiled)
    }

    /// The newest release that it was synced to and passed, in an older run that is still under way.
    fn owed_pass(&self, app: AppId) -> Option<&Version> {
        let (position, run, version) = self.passes(app).find(|(_, run, _)| run.outcome != Some(Outcome::Superseded))?;
        let was_taken = self.of(app).syncs.iter().any(|sync| sync.run == position && sync.ground.part().is_some());
        Some(version).filter(|_| was_taken && run.outcome.is_none() && self.memory.open.contains(&position))
    }

    pub(super) fn has_rolled_back(&self) -> Ruling {
        let reports = |concern: Concern| self.memory.status.attention_totals.contains_key(&format!("{concern:?}"));
        let has_failures = self.run.rollback.as_ref().is_some_and(|rollback| rollback.failed > 0);
        let standing = self.memory.standing();
        let good = |app| standing.and_then(|success| success.good.get(&app)).into_iter().flatten();
        let parts = self.parts();
        for app in self.world.app_ids.values().copied().filter(|app| self.part_of(&parts, *app).is_some()) {
            let manifest = self.world.apps[app].live.manifest();
            let was_tried = self.syncs(app).any(|sync| sync.ground == Ground::Rollback) || self.is_at_fault(app);
            ensure!(
                self.is_named(app) != Some(true)
                    || manifest.is_none_or(|manifest| self.may_be_good(app, manifest))
                    || good(app).any(|good| self.is_void(app, *good))
                    || (has_failures && was_tried)
                    || (reports(Concern::NoGoodTarget) && self.may_have_no_way_back(app))
                    || self.allow(Allowance::SetAside, self.was_skipped(app))
                    || self.allow(Allowance::Meddled, self.was_meddled_with(app) || self.of(app).is_undone)
                    || self.allow(Allowance::Reshaped, self.was_reshaped(app)),
                Rollback,
                "the rollback has ended, and {} has not returned",
                self.name(app)
            );
        }
        Ok(())
    }

    /// It has no good target that echelon can know, or none that a sync can still pin.
    fn may_have_no_way_back(&self, app: AppId) -> bool {
        let (object, history) = (&self.world.apps[app].object, &self.of(app).history);
        let good = self.memory.standing().and_then(|success| success.good.get(&app));
        let mut carried = self.memory.successes.iter().flat_map(|success| &success.carried);
        let is_new = !self.world.apps[app].is_founder || self.of(app).may_join;
        // An edit of the template, or its revert, binds once the cache shows it.
        let specs = [object, cached(self.world, app).unwrap_or(object)];
        good.is_none_or(|good| good.len() > 1 && (is_new || self.began_mixed(app)))
            || (specs.iter().any(|spec| !spec.sources.is_multiple())
                && carried.any(|(target, _)| target.sources.has_ref()))
            || history.has_run(|had| specs.iter().any(|spec| *had.namespace != *spec.destination.namespace))
            || self.allow(Allowance::Forgotten, self.memory.lost_at.is_some())
    }

    /// The first run did not find the fleet at rest, so an app may have been unwell at first sight.
    /// One that reads Healthy half-way through its batches is never found at rest.
    fn began_mixed(&self, app: AppId) -> bool {
        let mut kinds = self.world.apps[app].blueprints.iter().flat_map(|it| it.shape.kinds());
        self.memory.apps.iter().all(|app| app.trusted.is_empty())
            || kinds.any(|it| it.reads_at_a_step == AtAStep::Healthy)
    }

    /// An app that joined after the run to return to has what that run carried.
    pub(super) fn may_be_good(&self, app: AppId, manifest: Manifest) -> bool {
        let memory = self.of(app);
        let renders = |success: &super::runs::Success| {
            success.carried.iter().any(|(target, _)| self.world.git.render(self.name(app), target) == manifest)
        };
        let is_listed = |success: &super::runs::Success| match success.good.get(&app) {
            Some(good) => good.contains(&manifest) || (memory.may_join && renders(success)),
            None => renders(success),
        };
        let standing = self.memory.standing();
        let was_ever_good = || {
            manifest == Manifest::default()
                || self.memory.successes.iter().any(is_listed)
                || memory.trusted.iter().any(|version| version.manifest == manifest)
        };
        standing.is_some_and(is_listed)
            || self.passes(app).any(|(position, _, passed)| {
                passed.manifest == manifest && standing.is_none_or(|success| success.run < position)
            })
            || memory.found_on.contains(&manifest)
            || self.allow(Allowance::Forgotten, self.memory.lost_at.is_some() && was_ever_good())
    }

    /// An earlier run failed while it had the app in a stage, and nothing has judged that sync since.
    fn was_left_in_an_open_stage(&self, app: AppId) -> bool {
        self.syncs(app).filter(|sync| sync.run != self.position).any(|sync| {
            let is_open = |title| !self.memory.runs[sync.run].cleared.contains_key(title);
            sync.ground.part().map_or(sync.ground == Ground::CatchUp, is_open)
        })
    }

    /// `None` where the policy can be read either way: the other apps of a named cluster, the
    /// other values of a split stage, and an app that failed outside its stage.
    fn is_named(&self, app: AppId) -> Option<bool> {
        let rollback = self.run.rollback.as_ref()?;
        // What an older run has, and this one never synced, goes on with that run.
        let is_untouched = self.syncs(app).all(|it| it.ground == Ground::Rollback);
        if let Some(older) = self.older().next().filter(|_| is_untouched) {
            return older.this.apps.get(&app).is_some_and(|app| !app.is_followed).then_some(false);
        }
        // Neither a supersession nor an abort takes anything back, and a failure only what the policy names.
        // So a run that was spared may leave its apps as they are.
        let is_left = match self.strategy.on_failure {
            _ if self.was_asked(Verb::Abort) => true,
            OnFailure::Halt => true,
            OnFailure::RollbackFailed => !self.this.blames(app),
            OnFailure::RollbackStage => !self.this.blames(app) && !self.was_left_in_an_open_stage(app),
            OnFailure::RollbackAll => false,
        };
        let was_spared = |other: &usize| {
            let run = &self.memory.runs[*other];
            match run.outcome {
                Some(Outcome::Superseded) => run.ended_at >= Some(rollback.started_at),
                Some(Outcome::Failed) => run.ended_at > Some(rollback.started_at) && is_left,
                _ => false,
            }
        };
        let is_theirs = self.syncs(app).all(|it| it.ground == Ground::Rollback || was_spared(&it.run));
        if is_theirs && self.this.beside.iter().any(was_spared) {
            return None;
        }
        if rollback.requested {
            return Some(self.was_asked(Verb::Rollback));
        }
        // Whom the rollback was for is lost with the roster.
        if self.allow(Allowance::Forgotten, self.memory.at_first_sight || self.memory.lost_at > Some(self.this.since)) {
            return None;
        }
        let cluster = &self.world.member_of(app).apps;
        let may_have_failed = |app: &AppId| self.may_have_failed(*app);
        let was_taken = self.syncs(app).any(|sync| sync.ground.part().is_some());
        match self.strategy.on_failure {
            _ if self.run.outcome != Some(Outcome::Failed) => Some(false),
            OnFailure::Halt => Some(false),
            OnFailure::RollbackAll => Some(true),
            OnFailure::RollbackFailed if self.this.blames(app) && was_taken => Some(true),
            _ if cluster.iter().any(may_have_failed) && !was_taken => None,
            OnFailure::RollbackFailed if self.was_left_in_an_open_stage(app) => None,
            OnFailure::RollbackFailed => (!cluster.iter().any(may_have_failed)).then_some(false),
            OnFailure::RollbackStage if self.this.blames(app) => Some(true),
            OnFailure::RollbackStage => {
                let failed = self.stages.iter().filter(|stage| stage.state == StageState::Failed);
                failed.clone().next()?;
                if self.syncs(app).any(|sync| failed.clone().any(|it| sync.ground.part() == Some(&it.title()))) {
                    return Some(true);
                }
                let mut selected_by = self.this.apps.get(&app)?.selected_by.iter();
                let is_near = selected_by.any(|title| failed.clone().any(|stage| title.starts_with(&stage.name)));
                (!is_near && !cluster.iter().any(may_have_failed)).then_some(false)
            }
        }
    }
}
