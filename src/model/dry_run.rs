//! Dry runs: syncs that change nothing, with which echelon asks Argo CD a question.

use std::sync::Arc;

use super::{App, Blocked, OperationPhase, Target};

/// An app's latest operation, if that is a dry run of echelon's.
#[derive(Clone, Debug, PartialEq)]
pub struct DryRun {
    pub id: DryRunId,
    pub phase: OperationPhase,
    pub blocked: Option<Blocked>,
    /// Argo CD's message, cut short. Empty once it has succeeded.
    pub message: String,
    /// It failed because the cluster did not answer.
    pub is_unreachable: bool,
    /// It found resources to prune, and none to apply.
    pub empties: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DryRunId {
    /// The rollout's UID.
    pub rollout: Arc<str>,
    pub run: u32,
    /// Tells apart the things that one run asks of one app.
    pub question: u32,
    /// How many dry runs for this question have failed before it.
    pub failures: u32,
    /// The last of them did not reach the cluster.
    pub was_unreachable: bool,
}

#[derive(Clone, Debug)]
pub struct DryRunRequest {
    pub app: Arc<App>,
    pub id: DryRunId,
    pub target: Target,
}

impl DryRun {
    pub fn has_ended(&self) -> bool {
        self.phase.has_ended()
    }
}
