//! What a kind of workload can do. Each kind's file says so, and nothing else knows the kinds by name.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use crate::api::strategy::Batches;
use crate::api::value::Budget;

#[derive(Clone, Copy)]
pub struct WorkloadKind(pub &'static Nature);

pub struct Nature {
    /// Statuses and dry runs store it.
    pub name: &'static str,
    /// As in its manifest.
    pub kind: &'static str,
    /// The best first. All are of one group.
    pub api_versions: &'static [&'static str],
    /// It has a pod template of its own, or may have.
    pub holds_a_template: bool,
    /// Its manifest lists its steps.
    pub has_own_steps: bool,
    /// Those of a stage's batches through which echelon takes it. None if it is not stepped so.
    pub batches: fn(&Batches) -> &[Budget],
    /// What Argo CD calls it while it waits at a step.
    pub reads_at_a_step: AtAStep,
    /// Argo CD calls it Degraded while its pods are merely being replaced.
    pub reads_degraded_while_updating: bool,
    /// What to do about this error of Argo CD's, if it is this kind's doing.
    pub cure_for: fn(&str) -> Option<&'static str>,
    /// What to look for when it does not recover on the good version.
    pub when_stuck: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtAStep {
    NeverWaits,
    Suspended,
    /// So Argo CD goes on with later waves and hooks, and its health proves nothing.
    Healthy,
}

impl Nature {
    /// A kind without steps, which Argo CD reads well. Others say how they differ.
    pub const PLAIN: Self = Self {
        name: "",
        kind: "",
        api_versions: &[],
        holds_a_template: true,
        has_own_steps: false,
        batches: |_| &[],
        reads_at_a_step: AtAStep::NeverWaits,
        reads_degraded_while_updating: false,
        cure_for: |_| None,
        when_stuck: None,
    };

    pub fn group(&self) -> &'static str {
        self.api_versions.first().and_then(|version| version.split_once('/')).unwrap_or_default().0
    }

    /// Argo CD's Suspended may mean that it waits at a step.
    pub fn suspends_at_steps(&self) -> bool {
        self.reads_at_a_step == AtAStep::Suspended
    }

    pub fn can_wait(&self) -> bool {
        self.reads_at_a_step != AtAStep::NeverWaits
    }
}

impl Deref for WorkloadKind {
    type Target = Nature;

    fn deref(&self) -> &Nature {
        self.0
    }
}

impl PartialEq for WorkloadKind {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for WorkloadKind {}

impl Ord for WorkloadKind {
    /// A kind that may drive others comes before them.
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |kind: &Self| (kind.holds_a_template, !kind.has_own_steps, kind.0.name);
        rank(self).cmp(&rank(other))
    }
}

impl PartialOrd for WorkloadKind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for WorkloadKind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for WorkloadKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct ObjectRef {
    pub kind: WorkloadKind,
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind.name, self.namespace, self.name)
    }
}
