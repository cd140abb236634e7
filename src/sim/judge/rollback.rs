//! A rollback returns exactly the apps that its policy names, each to its good target.

use super::{Case, Ruling, ensure};
use crate::api::request::Verb;
use crate::api::spec::OnFailure;
use crate::api::status::{Outcome, StageState};
use crate::model::Target;
use crate::model::ledger::Back;
use crate::sim::agenda::AppId;
use crate::sim::git::Manifest;

impl Case<'_> {
    pub(super) fn is_due_back(&self, app: AppId, target: &Target) -> Ruling {
        let name = self.name(app);
        let manifest = self.world.git.render(name, target);
        let version = self.world.git.label(manifest);
        ensure!(
            self.may_be_good(app, manifest),
            Rollback,
            "{name} is returned to {version}, which is not its good version"
        );
        ensure!(self.is_named(app) != Some(false), Rollback, "{name} is returned, and the policy does not name it");
        Ok(())
    }

    pub(super) fn has_rolled_back(&self) -> Ruling {
        for &app in self.world.app_ids.values() {
            let reported = self
                .entry(app)
                .is_none_or(|entry| matches!(entry.back, Back::Failed(_) | Back::NoTarget) || entry.undone);
            let out_of_reach = self.was_skipped(app) || self.was_meddled_with(app) || self.memory.apps[app].is_undone;
            let manifest = self.world.apps[app].live.manifest();
            let returned = manifest.is_none_or(|manifest| self.may_be_good(app, manifest));
            ensure!(
                returned || reported || out_of_reach || self.is_named(app) != Some(true),
                Rollback,
                "the rollback has ended, and {} has not returned",
                self.name(app)
            );
        }
        Ok(())
    }

    /// An app that joined after the run to return to has that run's pins, or else its own first versions.
    pub(super) fn may_be_good(&self, app: AppId, manifest: Manifest) -> bool {
        let succeeded = self.run.outcome == Some(Outcome::Succeeded);
        let before = self.run.number - u32::from(succeeded && self.run.rollback.is_some());
        let success = self.memory.successes.range(..=self.memory.reinstated.unwrap_or(before)).next_back();
        let good = success.and_then(|(_, success)| success.good.get(app));
        let had = || manifest == Manifest::default() || self.memory.apps[app].versions.contains(&manifest);
        let at_its_pins = || {
            let target =
                success.and_then(|(_, success)| Target::pinned(&self.world.apps[app].object.sources, &success.pins));
            target.is_some_and(|target| self.world.git.render(self.name(app), &target) == manifest)
        };
        match good.filter(|_| !self.memory.rosters_lost && self.world.apps[app].is_founder) {
            Some(good) => good.contains(&manifest),
            None if at_its_pins() => true,
            None => {
                had()
                    && (success.is_some()
                        || manifest == Manifest::default()
                        || self.memory.apps[app].meddled_at.is_some())
            }
        }
    }

    /// `None` where the policy can be read either way: the other apps of a named cluster, the
    /// other values of a split stage, and an app that failed while it caught up.
    fn is_named(&self, app: AppId) -> Option<bool> {
        if self.run.rollback.as_ref()?.requested {
            return Some(self.memory.asked(Verb::Rollback, self.run.number).next().is_some());
        }
        if self.memory.run.reshaped || self.memory.rosters_lost {
            return None;
        }
        let cluster = &self.world.member_of(app).apps;
        let failed = |app: &AppId| self.entry(*app).is_some_and(|entry| entry.has_failed());
        let caught_up = self.entry(app).is_some_and(|entry| entry.late);
        match self.strategy.on_failure {
            _ if self.run.outcome != Some(Outcome::Failed) => Some(false),
            OnFailure::Halt => Some(false),
            OnFailure::RollbackAll => Some(true),
            _ if failed(&app) && !caught_up => Some(true),
            _ if cluster.iter().any(failed) => None,
            OnFailure::RollbackFailed => Some(false),
            OnFailure::RollbackStage => {
                let stages = &self.memory.status.stages;
                let stage = stages.iter().find(|stage| stage.state == StageState::Failed)?;
                let parts = self.parts();
                let mut own = parts.iter().filter(|part| part.stage.name == stage.name && part.place_of(app).is_some());
                match own.next() {
                    None => Some(false),
                    Some(part) => (part.title == stage.title() && self.was_synced_for(app, part)).then_some(true),
                }
            }
        }
    }
}
