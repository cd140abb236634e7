//! What a run has learnt of one app beyond its standing. Packed by position, like the rest of its entry.

use chrono::serde::{ts_milliseconds, ts_seconds_option};
use serde::{Deserialize, Serialize};

use super::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub debt: Option<Debt>,
    /// When it became done. It is dropped once `maxDegraded` has passed, to keep the status small.
    #[serde(with = "ts_seconds_option")]
    pub done_at: Option<Time>,
    /// It has been unwell at some time since it was done.
    pub faltered: bool,
    pub excuse: Excuse,
    /// It had the release without a sync that is known to have changed it, so it fills no place in a quota.
    pub bystander: bool,
    /// It is a new app that may not simply join, so only a run can bring it a release.
    pub untried: bool,
    /// A sync of this run has been sent to the placement that the run fixed.
    pub placed: bool,
    pub contents: Contents,
    /// Since when its Application has been missing.
    #[serde(with = "ts_seconds_option")]
    pub gone: Option<Time>,
    /// Its Application was made again, and Argo CD has yet to say what is left in the cluster.
    pub remade: bool,
    /// The outcome of its last sync was deleted with its Application.
    pub lost_sync: bool,
}

/// What the run's release leaves of the app's resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Contents {
    #[default]
    Unknown,
    Some,
    Nothing,
}

/// The worst health that was enough for the app to be done. Argo CD reports the worst of its resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Excuse {
    #[default]
    None,
    /// As with a suspended CronJob, or a CloneSet that Argo CD misreads.
    Suspended,
    /// As with a Kruise Rollout that has gone back to its stable version.
    Progressing,
}

/// The time that a done app has spent unwell, less a quarter of the time that it has since been well.
///
/// It changes only when the trend does, so a rollout that waits for a debt writes nothing meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Debt {
    /// The app has not been free of debt since then.
    #[serde(with = "ts_milliseconds")]
    pub opened: Time,
    pub trend: Trend,
    /// When the trend began.
    #[serde(with = "ts_milliseconds")]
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

impl Proof {
    /// The part that is about the Application itself, and not about one run.
    pub fn for_the_next_run(&self) -> Self {
        let Self { untried, gone, remade, lost_sync, .. } = *self;
        Self { untried, gone, remade, lost_sync, ..Self::default() }
    }

    pub(super) fn times(&self) -> impl Iterator<Item = Time> {
        self.debt.iter().flat_map(|debt| [debt.opened, debt.since]).chain(self.done_at).chain(self.gone)
    }
}
