//! Everything that one plan reads, owned, so that it can move to another thread.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::cache::View;
use super::threads::Threads;
use crate::api::status::RolloutStatus;
use crate::model::{CheckLog, Obstacle, Plan, Reading, Roster, Snapshot, Time};
use crate::plan::Memo;

/// A plan for more apps than this is long enough to delay the tasks that share its thread.
const SMALL: usize = 250;

pub struct Inputs {
    pub view: View,
    /// The last plan's status, if it has not been stored.
    pub unstored: Option<Arc<RolloutStatus>>,
    pub roster: Option<Arc<Roster>>,
    pub earlier_rosters: Vec<Option<Arc<Roster>>>,
    pub past_roster: Option<Arc<Roster>>,
    pub readings: HashMap<String, Reading>,
    pub checks: Arc<CheckLog>,
    pub obstacles: Vec<Obstacle>,
    pub taken_up_at: Time,
}

pub struct Planned {
    pub plan: Plan,
    pub memo: Memo,
    pub cost: Duration,
}

impl Inputs {
    pub async fn plan(self, memo: Memo, threads: &Threads) -> Planned {
        let peers = &self.view.peers;
        let theirs: usize = peers.dependencies.iter().chain(&peers.upstreams).map(|it| it.apps.len()).sum();
        if self.view.apps.len() + theirs <= SMALL {
            return self.plan_here(memo);
        }
        threads.run(move || self.plan_here(memo)).await
    }

    fn plan_here(&self, mut memo: Memo) -> Planned {
        let began = Instant::now();
        let plan = crate::plan::replan(&self.snapshot(), &mut memo, self.view.now);
        Planned { plan, memo, cost: began.elapsed() }
    }

    pub fn snapshot(&self) -> Snapshot<'_> {
        let view = &self.view;
        Snapshot {
            rollout: &view.rollout.object,
            status: self.unstored.as_deref().unwrap_or(&view.rollout.status),
            roster: self.roster.as_ref(),
            earlier_rosters: &self.earlier_rosters,
            past_roster: self.past_roster.as_deref(),
            policy: view.policy.as_ref().and_then(|policy| policy.0.as_ref().ok()),
            set: view.set,
            apps: &view.apps,
            clusters: &view.clusters,
            projects: &view.projects,
            older_rollouts: &view.older_rollouts,
            peers: &self.view.peers,
            readings: &self.readings,
            checks: &self.checks,
            obstacles: &self.obstacles,
            taken_up_at: self.taken_up_at,
        }
    }
}
