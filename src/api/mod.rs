//! The resources: [`ProgressiveRollout`], [`RolloutPolicy`], [`RolloutBudget`] and [`notifier::RolloutNotifier`].
//!
//! The order in which an enum's variants compare may change in any release.

// The type of every public field must be exported below.
#![warn(unnameable_types)]

pub(crate) mod budget;
pub(crate) mod check;
pub(crate) mod crd;
pub(crate) mod decode;
pub(crate) mod foreign;
pub mod notifier;
pub(crate) mod request;
pub(crate) mod schedule;
pub(crate) mod selector;
pub(crate) mod spec;
pub(crate) mod status;
pub(crate) mod strategy;
pub(crate) mod template;
#[cfg(test)]
mod tests;
pub(crate) mod validate;
pub(crate) mod value;
pub(crate) mod window;

pub use self::budget::{
    BudgetClusters, BudgetHolder, BudgetRollouts, BudgetStatus, BudgetWaiter, RolloutBudget, RolloutBudgetSpec,
};
pub use self::spec::{
    After, AfterRollback, Applications, Approval, Backoff, Check, Clusters, DependsOn, Drift, ExpediteSettings,
    LabelRequirement, LabelSelector, OnExhausted, OnFailure, OnNewRelease, Operator, PolicyRef, ProgressiveRollout,
    ProgressiveRolloutSpec, PrometheusCheck, Requeue, Resume, Retry, RollbackSettings, RolloutPolicy,
    RolloutPolicySpec, SecretRef, SourceRef, SplitBy, Stage, SyncSettings, WebhookCheck, Window, WindowKind, Workloads,
};
pub use self::status::{
    Acknowledgement, Attention, CheckStatus, Concern, Condition, EarlierRun, Milestone, NextRun, Outcome, Phase, Pin,
    PodsStatus, Release, Rollback, RolloutStatus, Run, Skip, StageState, StageStatus, Transition, TransitionKind,
    Trigger, UndoState, UndoStatus, Verdict, WaitReason, WaitingOn, WorkloadStatus,
};
