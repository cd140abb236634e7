//! What a write does to the pods, whatever echelon meant by it.
//!
//! The doubles are run ahead from just before the write and from just after it, and the two outcomes are compared.

use super::allowance::Allowance;
use super::{Case, Ruling, ensure};
use crate::model::WorkloadVerb;
use crate::sim::agenda::AppId;
use crate::sim::git::Manifest;
use crate::sim::workloads::Controlled;

/// Where a workload would end up without the write, and with it.
struct Outcomes {
    without: Controlled,
    with: Controlled,
}

impl Outcomes {
    /// The count of such pods with the write, if that is more than without it.
    fn rise(&self, counts: impl Fn(Manifest) -> bool) -> Option<i64> {
        let count =
            |it: &Controlled| it.shares().iter().filter(|it| counts(it.manifest)).map(|it| it.pods).sum::<i64>();
        Some(count(&self.with)).filter(|with| *with > count(&self.without))
    }
}

impl Case<'_> {
    pub(super) fn rule_on_exposure(
        &self,
        app: AppId,
        workload: usize,
        verb: &WorkloadVerb,
        (before, after): &(Controlled, Controlled),
    ) -> Ruling {
        let outcomes = Outcomes { without: before.clone().foreseen(self.now), with: after.clone().foreseen(self.now) };
        match verb {
            WorkloadVerb::Undo { .. } | WorkloadVerb::Finish => self.spreads_nothing_bad(app, verb, &outcomes),
            _ => self.releases_only_what_is_approved(app, workload, verb, &outcomes),
        }
    }

    /// On the way back a pod is bad unless it has the template that an undo has brought, or one that is good.
    fn spreads_nothing_bad(&self, app: AppId, verb: &WorkloadVerb, outcomes: &Outcomes) -> Ruling {
        let template = outcomes.with.summary.template;
        let is_undone = self.of(app).is_undone || matches!(verb, WorkloadVerb::Undo { .. });
        let is_bad = |manifest| !(manifest == template && is_undone || self.may_be_good(app, manifest));
        ensure!(
            outcomes.rise(is_bad).is_none() || self.allow(Allowance::Unseen, self.is_synced_by_hand_unseen(app)),
            WayBack,
            "{verb:?} gives {} more pods of a bad version",
            self.name(app)
        );
        Ok(())
    }

    fn releases_only_what_is_approved(
        &self,
        app: AppId,
        workload: usize,
        verb: &WorkloadVerb,
        outcomes: &Outcomes,
    ) -> Ruling {
        let (Outcomes { without, with }, template) = (outcomes, outcomes.with.summary.template);
        let Some(pods) = outcomes.rise(|manifest| manifest == template).filter(|_| !self.may_be_good(app, template))
        else {
            return Ok(());
        };
        // What catches up or joins has passed its stage already.
        let Some(stage) = self.stage_of_last_sync(app) else {
            return Ok(());
        };
        let earlier = self.of(app).workloads.get(&workload).map_or(0, |passage| passage.last_approved());
        let approved = if let WorkloadVerb::Approve { step } = verb { earlier.max(*step) } else { earlier };
        let blueprint = with.blueprint;
        let is_approved = if blueprint.shape.is_rollout() {
            let ends_by_itself = blueprint.pause.is_some() && !self.has_step_gates(stage);
            ends_by_itself || with.pauses_passed() <= without.pauses_passed().max(blueprint.pauses_up_to(approved))
        } else {
            let batches = stage.workloads.as_ref().map(|it| (blueprint.shape.kinds()[0].batches)(&it.batches));
            let batch = batches.unwrap_or_default().get(usize::from(approved));
            batch.is_none_or(|batch| {
                let size = batch.of(with.replicas().try_into().unwrap_or(0));
                // A StatefulSet's batch is its highest ordinals, and lower ones may have the template from before.
                let lower = without.ordinals.iter().rev().skip(size);
                let manifest = |at: &usize| without.builds.of(&without.pods.versions[*at].template).manifest;
                pods <= (size + lower.filter(|at| manifest(at) == template).count()).try_into().unwrap_or(0)
            })
        };
        ensure!(
            is_approved
                || self.is_promoted_in_full(stage)
                || self.allow(Allowance::SetAside, self.was_skipped(app))
                || self.allow(Allowance::Unseen, self.is_synced_by_hand_unseen(app)),
            Exposure,
            "{verb:?} gives {} {pods} pods of {}, with only step {approved} approved",
            self.name(app),
            self.world.git.label(template)
        );
        Ok(())
    }
}
