//! Inheritance, from a policy to a rollout and from a rollout to its stages. All of it is on text.

use crate::api::spec::{RolloutPolicySpec, Stage, Window, WindowKind};

/// A rollout's settings over its policy's. The policy's Deny windows are left to [`freeze`].
pub fn settings(own: &RolloutPolicySpec, policy: &RolloutPolicySpec) -> RolloutPolicySpec {
    let (own, mut policy) = (own.clone(), policy.clone());
    let of_stages = policy.stages.iter_mut().flatten().map(|stage| &mut stage.windows);
    for windows in of_stages.chain([&mut policy.windows]).flatten() {
        windows.retain(|window| !denies(window));
    }
    RolloutPolicySpec {
        sync: own.sync.or(policy.sync),
        on_new_release: own.on_new_release.or(policy.on_new_release),
        on_failure: own.on_failure.or(policy.on_failure),
        after_rollback: own.after_rollback.or(policy.after_rollback),
        rollback: own.rollback.or(policy.rollback),
        expedite: own.expedite.or(policy.expedite),
        drift: own.drift.or(policy.drift),
        reapply_every: own.reapply_every.or(policy.reapply_every),
        history_limit: own.history_limit.or(policy.history_limit),
        min_healthy: own.min_healthy.or(policy.min_healthy),
        max_degraded: own.max_degraded.or(policy.max_degraded),
        progress_deadline: own.progress_deadline.or(policy.progress_deadline),
        requeue: own.requeue.or(policy.requeue),
        windows: own.windows.or(policy.windows),
        stages: own.stages.or(policy.stages),
    }
}

/// A stage with the rollout's values where it has none of its own.
pub fn stage(own: Stage, rollout: &RolloutPolicySpec) -> Stage {
    let windows = own.windows.or_else(|| rollout.windows.clone());
    Stage {
        min_healthy: own.min_healthy.or_else(|| rollout.min_healthy.clone()),
        max_degraded: own.max_degraded.or_else(|| rollout.max_degraded.clone()),
        progress_deadline: own.progress_deadline.or_else(|| rollout.progress_deadline.clone()),
        requeue: own.requeue.or_else(|| rollout.requeue.clone()),
        // No list and an empty one must hash alike, or a first freeze would look like an edit.
        windows: windows.filter(|windows| !windows.is_empty()),
        ..own
    }
}

/// The Deny windows that a policy puts on a stage: its own, and those of its stage of that name.
pub fn freeze<'a>(policy: &'a RolloutPolicySpec, stage: &'a str) -> impl Iterator<Item = &'a Window> {
    let namesakes = policy.stages.iter().flatten().filter(move |it| it.name == stage);
    let lists = namesakes.map(|stage| &stage.windows).chain([&policy.windows]);
    lists.flatten().flatten().filter(|window| denies(window))
}

fn denies(window: &Window) -> bool {
    window.kind == WindowKind::Deny
}
