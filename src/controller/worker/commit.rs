//! Stores a plan, in the order that survives a crash between any two writes.

use std::sync::Arc;

use tokio::time::Instant;

use super::{LAZY_INTERVAL, Unstored, Worker};
use crate::api::status::RolloutStatus;
use crate::hub::HubError;
use crate::model::{Plan, StateWrite};
use crate::store::{self, Rollout};

/// What is left to do once the effects are on their way.
pub struct Committed {
    pub rollout: Arc<Rollout>,
    /// The rosters that existed before a status that dropped one was written.
    stored_rosters: Vec<String>,
}

impl Worker {
    /// Writes what the effects rest on.
    pub(super) async fn commit(&mut self, mut rollout: Arc<Rollout>, plan: Plan) -> Result<Committed, HubError> {
        let shell = self.shell.clone();
        self.observe(&rollout);
        let writes = plan.writes(&rollout.object);
        let (mut status, mut stored_rosters) = (Arc::new(plan.status), Vec::new());
        self.unstored = None;
        for write in writes {
            match write {
                StateWrite::Annotations(annotations) => match store::annotate(&shell.hub, &rollout, &annotations).await
                {
                    Ok(annotated) => {
                        rollout = Arc::new(annotated);
                        shell.cache.fold_rollout(rollout.clone());
                    }
                    Err(error) if error.is_refusal() => {
                        tracing::warn!("only `echelon resume` will lift the pause: {error}")
                    }
                    Err(error) => return Err(error),
                },
                StateWrite::Roster(number, roster) => {
                    if let Some(run) = Arc::make_mut(&mut status).run_mut(number) {
                        run.roster = store::save_roster(&shell.hub, &rollout, run.number, roster.clone()).await?;
                        self.rosters.insert(run.roster.clone(), roster);
                    }
                }
                StateWrite::Status | StateWrite::StatusLater if *status == rollout.status => {}
                StateWrite::Status => {
                    if !store::named_rosters(&rollout.status).is_subset(&store::named_rosters(&status)) {
                        stored_rosters = store::stored_rosters(&shell.hub, &rollout).await.unwrap_or_default();
                        // Those that were restored from a backup carry the label of the rollout that wrote them.
                        stored_rosters.extend(store::named_rosters(&rollout.status).into_iter().cloned());
                        stored_rosters.sort();
                        stored_rosters.dedup();
                    }
                    rollout = self.write(&rollout, Arc::unwrap_or_clone(std::mem::take(&mut status))).await?;
                }
                StateWrite::StatusLater => {
                    self.unstored = Some(Unstored { status: status.clone(), base: rollout.clone() })
                }
                StateWrite::Finalizer(is_wanted) => {
                    rollout = Arc::new(store::set_finalizer(&shell.hub, &rollout, is_wanted).await?);
                    shell.cache.fold_rollout(rollout.clone());
                    self.touch.raise(super::Urgency::Progress);
                }
            }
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
        let began = Instant::now();
        let written = Arc::new(store::write_status(&self.shell.hub, rollout, status).await?);
        self.write_time = began.elapsed();
        self.lazy_at = Instant::now() + LAZY_INTERVAL + self.backlog().before_a_lazy_write();
        self.shell.cache.fold_rollout(written.clone());
        self.observe(&written);
        Ok(written)
    }

    /// Reports a stored version, whether it came as the reply to a write or from the watch.
    fn observe(&mut self, rollout: &Rollout) {
        if std::mem::replace(&mut self.observed, rollout.version) != rollout.version {
            self.shell.metrics.observe(rollout.namespace(), rollout.name(), &rollout.status);
            // A restart must cost an idle rollout no write, so what may be a repeat goes only to the log.
            let (news, may_repeat) = self.reported.advance(&rollout.status.log, self.shell.cache.clock.now());
            for transition in news {
                if may_repeat {
                    crate::controller::events::log(transition);
                } else {
                    self.shell.events.report(rollout, transition);
                }
            }
        }
    }
}
