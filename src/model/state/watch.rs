//! What is kept of an app's health once it is done.

use serde::{Deserialize, Serialize};

use crate::model::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Watch {
    pub debt: Option<Debt>,
    /// When it became done. It is dropped once `maxDegraded` has passed, to keep the status small.
    pub done_at: Option<Time>,
    /// It has been unwell at some time since it was done.
    pub faltered: bool,
    pub excuse: Excuse,
}

/// The worst health that was enough for the app to be done. Argo CD reports the worst of its resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Excuse {
    #[default]
    None,
    /// As with a suspended CronJob, or a CloneSet that Argo CD misreads.
    Suspended,
    /// As with a workload that Argo CD misreads so.
    Progressing,
}

/// The time that a done app has spent unwell, less a quarter of the time that it has since been well.
///
/// It changes only when the trend does, so a rollout that waits for a debt writes nothing meanwhile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Debt {
    /// The app has not been free of debt since then.
    pub opened: Time,
    pub trend: Trend,
    /// When the trend began.
    pub since: Time,
    /// What it owed at that time.
    pub milliseconds: u32,
    /// The app turned unwell within `maxDegraded` of being done.
    pub early: bool,
    /// When its health turned bad, in seconds on Argo CD's clock. It measures a spell that ended unseen.
    pub spell_began: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trend {
    Rising,
    Falling,
    /// Its cluster is drained or skipped.
    Still,
}
