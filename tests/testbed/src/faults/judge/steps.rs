//! Steps: a release gets more pods in a cluster only once those that it has are ready and, in production, a
//! person has approved that very step. So a bad release gets no further than its first.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::{Case, Ruling, Sync};
use crate::faults::policy::{CANARY, PAUSES, works};
use crate::in_cluster::{Happening, Pods, Step};
use crate::manifests::crashes_late;

/// What went on in one cluster, oldest first.
pub struct Inside {
    pub cluster: String,
    pub pods: Vec<Pods>,
    pub steps: Vec<Step>,
}

pub fn judge(case: &Case<'_>, inside: &Inside, horizon: u64, ruling: &mut Ruling) -> Result<()> {
    let cluster = inside.cluster.as_str();
    let given = case.ran.iter().filter(|ran| ran.cluster == cluster).map(|ran| ran.version.as_str());
    // Argo Rollouts takes a cluster's first version through no steps.
    let is_first = |version: &&str| inside.pods.first().is_some_and(|pods| pods.on(version) > 0);
    for version in BTreeSet::from_iter(given.filter(|version| !is_first(version))) {
        let first_with = |count: usize| inside.pods.iter().find(|pods| pods.on(version) >= count).map(|it| it.revision);
        let is_bad = !works(version, cluster) || crashes_late(version);
        ruling.stopped += usize::from(is_bad && first_with(1).is_some() && first_with(2).is_none());
        for (step, count) in PAUSES.into_iter().zip(1..) {
            let Some(grown) = first_with(count + 1).filter(|grown| *grown <= horizon) else {
                break;
            };
            let passed = inside.pause_ended(version, step, grown);
            let sync = case
                .syncs
                .iter()
                .rfind(|sync| (sync.cluster, sync.version) == (cluster, version) && sync.request.requested < passed);
            // A rollback skips the steps of the good version, and of no other.
            if sync.is_some_and(Sync::is_rollback) && !is_bad {
                break;
            }
            let before = inside.pods.iter().rfind(|pods| pods.revision < passed);
            let ready = before.map_or(0, |pods| pods.ready_on(version));
            ensure!(
                ready >= count,
                "Steps: {version} passed step {step} in {cluster} with {ready} of {count} pods ready"
            );
            ruling.steps += 1;
            if needs_a_person(case, cluster, version, sync, passed) {
                let mut approvals =
                    case.story.approvals.iter().filter(|it| it.cluster == cluster && it.version == version);
                let is_approved = approvals.any(|approval| approval.step == step && approval.given < passed);
                ensure!(is_approved, "Steps: {version} passed step {step} in {cluster} unapproved");
                ruling.approved_steps += 1;
            }
        }
    }
    Ok(())
}

impl Inside {
    /// When the pause was lifted that let the pods grow. If none was, the step was skipped as they grew.
    fn pause_ended(&self, version: &str, step: i64, grown: u64) -> u64 {
        let mut before = self.steps.iter().filter(|it| it.version == version && it.revision < grown);
        before.rfind(|it| it.what == Happening::Approved(step)).map_or(grown, |it| it.revision)
    }
}

/// Nobody is asked for a cluster that joins or catches up, since its stage has passed the release.
/// One that has the template already, by hand or from before a drain, catches up without a sync that would say so.
fn needs_a_person(case: &Case<'_>, cluster: &str, version: &str, sync: Option<&Sync<'_>>, passed: u64) -> bool {
    let was_drained_since = |sync: &Sync<'_>| {
        let mut drains = case.story.drains.iter().filter(|drain| drain.cluster == cluster);
        drains.any(|drain| drain.ended.is_some_and(|ended| (sync.request.requested..passed).contains(&ended)))
    };
    let is_in_production = case
        .ran
        .iter()
        .any(|ran| ran.cluster != CANARY && ran.version == version && ran.ready.is_some_and(|ready| ready < passed));
    match sync {
        _ if cluster == CANARY => false,
        Some(sync) if !sync.is_release() => false,
        Some(sync) if !was_drained_since(sync) => true,
        _ => !is_in_production,
    }
}
