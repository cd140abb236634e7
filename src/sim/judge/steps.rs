//! No step of a failed release is approved, and none before its time.

use super::allowance::Allowance;
use super::claims::is_cleared;
use super::watch::is_ours;
use super::{Case, Ruling, ensure};
use crate::api::request::{Approval, Promotion, Verb};
use crate::api::spec::Resume;
use crate::api::status::Outcome;
use crate::api::strategy::Stage;
use crate::model::{Time, WorkloadVerb};
use crate::sim::agenda::AppId;
use crate::sim::git::Manifest;
use crate::sim::workloads::Controlled;

/// How far echelon has taken a workload with its present template.
#[derive(Default)]
pub struct Passage {
    template: Manifest,
    began: Time,
    /// Each step, and when it was first approved.
    approvals: Vec<(u16, Time)>,
}

impl Passage {
    pub fn follow(&mut self, template: Manifest, now: Time) {
        if template != self.template {
            *self = Self { template, began: now, approvals: Vec::new() };
        }
    }

    pub fn approve(&mut self, step: u16, now: Time) {
        if self.approvals.iter().all(|(approved, _)| *approved != step) {
            self.approvals.push((step, now));
        }
    }

    pub fn last_approved(&self) -> u16 {
        self.approvals.iter().map(|(step, _)| *step).max().unwrap_or(0)
    }

    /// When the pods of this step began to move.
    fn set_out_for(&self, step: u16) -> Time {
        let earlier = self.approvals.iter().filter(|(approved, _)| *approved < step);
        earlier.map(|(_, at)| *at).max().unwrap_or(self.began)
    }
}

impl<'a> Case<'a> {
    /// `manifest` is the workload's template when the write landed.
    pub(super) fn rule_on_write(&self, app: AppId, workload: usize, verb: &WorkloadVerb, manifest: Manifest) -> Ruling {
        let live = &self.world.apps[app].live.workloads[workload];
        let shares = || live.shares();
        let ships = match verb {
            WorkloadVerb::Approve { .. } | WorkloadVerb::SkipSteps | WorkloadVerb::Retry => true,
            // An aborted Rollout only removes new pods.
            WorkloadVerb::Resume if live.controlled().is_some_and(Controlled::is_aborted) => false,
            WorkloadVerb::Release | WorkloadVerb::Resume => {
                shares().len() > 1 && shares().iter().any(|share| share.manifest == manifest)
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
        if self.allow(Allowance::SetAside, self.was_skipped(app) && is_cleared(self.stages, title)) {
            return Ok(());
        }
        let is_release = self.this.release_of(app).is_some_and(|release| release.manifest == manifest);
        ensure!(
            is_release || self.allow(Allowance::Meddled, self.was_meddled_with(app)),
            Steps,
            "a step of {name} on {version} is approved, which is not the release"
        );
        self.has_open_step(app, workload, title, *step)
    }

    /// A member answers at once, so its new template can be read before the watch has shown who brought it.
    pub(super) fn is_synced_by_hand_unseen(&self, app: AppId) -> bool {
        let object = &self.world.apps[app].object;
        let cached = self.controller.cache.apps.get(&object.name);
        !is_ours(object) && cached.is_some_and(|cached| is_ours(cached))
    }

    /// `None` unless its last sync in this run was a stage's release.
    pub(super) fn stage_of_last_sync(&self, app: AppId) -> Option<&'a Stage> {
        let title = self.syncs(app).next_back()?.ground.part()?;
        self.parts().iter().find(|part| part.title == title).map(|part| part.stage)
    }

    /// The stage asks more of a step than that it is reached.
    pub(super) fn has_step_gates(&self, stage: &Stage) -> bool {
        let mut settings = stage.workloads.iter();
        settings
            .any(|it| it.resume == Resume::Manual || !it.step_hold.is_zero() || it.lockstep || !stage.checks.is_empty())
    }

    pub(super) fn promotions(&self, stage: &Stage) -> impl Iterator<Item = Promotion> {
        let asked = self.asked(Verb::Promote, self.run.number).map(|it| Promotion::parse(&it.argument, |_| false));
        asked.filter(|promotion| promotion.stage == stage.name)
    }

    pub(super) fn is_promoted_in_full(&self, stage: &Stage) -> bool {
        self.promotions(stage).any(|promotion| promotion.full)
    }

    /// A CloneSet's step 0 is the wait for its first batch, which is no gate.
    fn has_open_step(&self, app: AppId, workload: usize, title: &str, step: u16) -> Ruling {
        let parts = self.parts();
        let stage = parts.iter().find(|part| part.title == title).map(|part| part.stage);
        let Some((stage, settings)) = stage.and_then(|stage| Some((stage, stage.workloads.as_ref()?))) else {
            return Ok(());
        };
        if step == 0 {
            return Ok(());
        }
        let name = self.name(app);
        let held = self.now - self.of(app).workloads.get(&workload).map_or(self.now, |it| it.set_out_for(step));
        let hold = settings.step_hold.max(self.world.apps[app].blueprints[workload].pause.unwrap_or_default());
        let is_hurried = self.is_expedited() || self.promotions(stage).next().is_some();
        ensure!(held >= hold || is_hurried, Gates, "step {step} of {name} is approved before it has held");
        let cluster = &self.world.member_of(app).secret.name;
        let approved = self.asked(Verb::Approve, self.run.number).any(|request| {
            let approval = Approval::parse(&request.argument, |name| name == stage.name);
            approval.is_some_and(|it| it.step >= Some(step) && it.cluster.is_none_or(|named| named == *cluster))
        });
        ensure!(settings.resume == Resume::Auto || approved, Gates, "step {step} of {name} is approved by nobody");
        Ok(())
    }
}
