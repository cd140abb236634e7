//! Stores a plan, in the order that survives a crash between any two writes.

use std::sync::Arc;

use tokio::time::Instant;

use super::{LAZY_INTERVAL, Unstored, Worker};
use crate::api::status::RolloutStatus;
use crate::controller::events;
use crate::hub::HubError;
use crate::model::{Plan, Time, has_finalizer};
use crate::store::{self, Rollout};

/// What is left to do once the effects are on their way.
pub struct Committed {
    pub rollout: Arc<Rollout>,
    /// The rosters that existed before a status that dropped one was written.
    stored_rosters: Vec<String>,
}

impl Worker {
    /// Writes what the effects rest on: the roster, the status, then the finalizer.
    pub(super) async fn commit(
        &mut self,
        mut rollout: Arc<Rollout>,
        plan: Plan,
        now: Time,
    ) -> Result<Committed, HubError> {
        let shell = self.shell.clone();
        self.observe(&rollout);
        let Plan { mut status, roster, store_first, finalizer, events, .. } = plan;
        if let (Some(roster), Some(run)) = (roster, &mut status.run) {
            run.roster = store::save_roster(&shell.hub, &rollout, run.number, roster.clone()).await?;
            self.rosters.insert(run.roster.clone(), roster);
        }

        let mut stored_rosters = Vec::new();
        let (had, has) = (store::named_rosters(&rollout.status), store::named_rosters(&status));
        let (rosters_change, drops_roster) = (had != has, !had.is_subset(&has));
        // Taking the finalizer off may be the rollout's last moment.
        let flips = finalizer != has_finalizer(&rollout.object);
        self.unstored = None;
        if status != rollout.status {
            if drops_roster {
                stored_rosters = store::stored_rosters(&shell.hub, &rollout).await.unwrap_or_default();
            }
            if store_first || rosters_change || flips {
                rollout = self.write(&rollout, status).await?;
            } else {
                self.unstored = Some(Unstored { status: Arc::new(status), base: rollout.clone() });
            }
        }
        events.iter().for_each(|event| shell.events.report(&rollout, event, now));

        // Kubernetes adds no finalizer to an object that is being deleted.
        if flips && !(finalizer && rollout.object.metadata.deletion_timestamp.is_some()) {
            rollout = Arc::new(store::set_finalizer(&shell.hub, &rollout, finalizer).await?);
            shell.cache.fold_rollout(rollout.clone());
            self.touch.raise(super::Urgency::Progress);
        }
        Ok(Committed { rollout, stored_rosters })
    }

    /// Writes what no effect has to wait for.
    pub(super) async fn finish(&mut self, Committed { rollout, stored_rosters }: Committed) -> Result<(), HubError> {
        if let Err(error) = store::delete_rosters(&self.shell.hub, &rollout, &stored_rosters).await {
            tracing::warn!("an old roster stays until the next run: {error}");
        }
        let is_due = self.lazy_at <= Instant::now();
        if let Some(Unstored { status, .. }) = self.unstored.take_if(|_| is_due) {
            self.write(&rollout, Arc::unwrap_or_clone(status)).await?;
        }
        Ok(())
    }

    async fn write(&mut self, rollout: &Rollout, status: RolloutStatus) -> Result<Arc<Rollout>, HubError> {
        let written = Arc::new(store::write_status(&self.shell.hub, rollout, status).await?);
        self.lazy_at = Instant::now() + LAZY_INTERVAL;
        self.shell.cache.fold_rollout(written.clone());
        events::audit(&rollout.status, &written.status);
        self.observe(&written);
        Ok(written)
    }

    fn observe(&mut self, rollout: &Rollout) {
        if std::mem::replace(&mut self.observed, rollout.version) != rollout.version {
            self.shell.metrics.observe(rollout.namespace(), rollout.name(), &rollout.status);
        }
    }
}
