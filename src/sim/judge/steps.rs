//! No step of a failed release is approved, and none before its time.

use super::allowance::Allowance;
use super::claims::is_cleared;
use super::{Case, Ruling, ensure};
use crate::api::request::{Approval, Verb};
use crate::api::spec::Resume;
use crate::api::status::Outcome;
use crate::model::{App, WorkloadVerb};
use crate::sim::agenda::AppId;
use crate::sim::git::Manifest;

impl Case<'_> {
    /// `manifest` is the workload's template when the write landed.
    pub(super) fn rule_on_write(&self, app: AppId, verb: &WorkloadVerb, manifest: Manifest) -> Ruling {
        let mut workload = self.world.apps[app].live.workload.iter();
        let ships = match verb {
            WorkloadVerb::Approve { .. } => true,
            WorkloadVerb::Release | WorkloadVerb::Resume => {
                workload.any(|workload| workload.serving() != workload.stable)
            }
            _ => false,
        };
        if !ships
            || self.may_be_good(app, manifest)
            || self.allow(Allowance::Unseen, self.is_synced_by_hand_unseen(app))
        {
            return Ok(());
        }
        let (name, version) = (self.name(app), self.world.git.label(manifest));
        let stopped = self.run.outcome == Some(Outcome::Failed) || self.run.rollback.is_some();
        ensure!(!stopped, Steps, "{verb:?} moves {name} on to {version}, after the run has failed");
        let WorkloadVerb::Approve { step } = verb else {
            return Ok(());
        };
        ensure!(!self.is_paused(), Gates, "step {step} of {name} is approved during a pause");
        self.is_touchable(app)?;
        let Some(title) = self.syncs(app).next_back().and_then(|sync| sync.ground.part()) else {
            return Ok(());
        };
        // A skip gives up the flight. What is left of it catches up later, outside the stage's gates.
        if self.allow(Allowance::SetAside, self.was_skipped(app) && is_cleared(&self.memory.status, title)) {
            return Ok(());
        }
        let is_release = self.this.release_of(app).is_some_and(|release| release.manifest == manifest);
        ensure!(
            is_release || self.allow(Allowance::Meddled, self.was_meddled_with(app)),
            Steps,
            "a step of {name} on {version} is approved, which is not the release"
        );
        self.has_open_step(app, title, *step)
    }

    /// A member answers at once, so its new template can be read before the watch has shown who brought it.
    fn is_synced_by_hand_unseen(&self, app: AppId) -> bool {
        let object = &self.world.apps[app].object;
        let cached = self.controller.cache.apps.get(&object.name);
        let is_ours = |app: &App| app.operation.as_ref().is_some_and(|operation| operation.id.is_some());
        !is_ours(object) && cached.is_some_and(|cached| is_ours(cached))
    }

    /// A CloneSet's step 0 is the wait for its first batch, which is no gate.
    fn has_open_step(&self, app: AppId, title: &str, step: u16) -> Ruling {
        let parts = self.parts();
        let stage = parts.iter().find(|part| part.title == title).map(|part| part.stage);
        let Some((stage, settings)) = stage.and_then(|stage| Some((stage, stage.workloads.as_ref()?))) else {
            return Ok(());
        };
        if step == 0 {
            return Ok(());
        }
        let name = self.name(app);
        let held = self.world.now() - self.memory.apps[app].changed_at;
        ensure!(held >= settings.step_hold, Gates, "step {step} of {name} is approved before it has held");
        let approved = self.asked(Verb::Approve, self.run.number).any(|request| {
            let approval = Approval::parse(&request.argument, |name| name == stage.name);
            approval.is_some_and(|approval| approval.step >= Some(step))
        });
        ensure!(settings.resume == Resume::Auto || approved, Gates, "step {step} of {name} is approved by nobody");
        Ok(())
    }
}
