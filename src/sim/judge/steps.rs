//! No step of a failed release is approved, and none before its time.

use super::{Case, Ruling, ensure};
use crate::api::request::{Approval, Verb};
use crate::api::spec::Resume;
use crate::api::status::Outcome;
use crate::model::ledger::Purpose;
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
        if !ships || self.may_be_good(app, manifest) || self.is_synced_by_hand_unseen(app) {
            return Ok(());
        }
        let (name, version) = (self.name(app), self.world.git.label(manifest));
        let stopped = self.run.outcome == Some(Outcome::Failed) || self.run.rollback.is_some();
        ensure!(!stopped, Steps, "{verb:?} moves {name} on to {version}, after the run has failed");
        let WorkloadVerb::Approve { step } = verb else {
            return Ok(());
        };
        ensure!(!self.is_paused(), Gates, "step {step} of {name} is approved during a pause");
        self.is_untouchable(app)?;
        if !self.entry(app).is_some_and(|entry| entry.flies_for(Purpose::Release)) {
            return Ok(());
        }
        let release = self.memory.apps[app].run.release.as_ref();
        let is_release = release.is_some_and(|(_, release)| *release == manifest);
        ensure!(
            is_release || self.was_meddled_with(app),
            Steps,
            "a step of {name} on {version} is approved, which is not the release"
        );
        self.has_open_step(app, *step)
    }

    /// A member answers at once, so its new template can be read before the watch has shown who brought it.
    fn is_synced_by_hand_unseen(&self, app: AppId) -> bool {
        let object = &self.world.apps[app].object;
        let cached = self.controller.cache.apps.get(&object.name);
        let is_ours = |app: &App| app.operation.as_ref().is_some_and(|operation| operation.id.is_some());
        !is_ours(object) && cached.is_some_and(|cached| is_ours(cached))
    }

    /// A CloneSet's step 0 is the wait for its first batch, which is no gate.
    fn has_open_step(&self, app: AppId, step: u16) -> Ruling {
        let parts = self.parts();
        let stage = self.part_of(&parts, app).map(|position| parts[position].stage);
        let Some((stage, settings)) = stage.and_then(|stage| Some((stage, stage.workloads.as_ref()?))) else {
            return Ok(());
        };
        if step == 0 {
            return Ok(());
        }
        let name = self.name(app);
        let held = self.world.now() - self.memory.apps[app].changed_at;
        ensure!(held >= settings.step_hold, Gates, "step {step} of {name} is approved before it has held");
        let approved = self.memory.asked(Verb::Approve, self.run.number).any(|argument| {
            let approval = Approval::parse(argument, |name| name == stage.name);
            approval.is_some_and(|approval| approval.step >= Some(step))
        });
        ensure!(settings.resume == Resume::Auto || approved, Gates, "step {step} of {name} is approved by nobody");
        Ok(())
    }
}
