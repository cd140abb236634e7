//! A cluster fails, and a run does, only for a real cause.

use super::parts::UNSEEN;
use super::proof::covers;
use super::{Case, Ruling, ensure};
use crate::api::request::Verb;
use crate::api::status::Verdict;
use crate::model::Time;
use crate::sim::agenda::AppId;

impl Case<'_> {
    pub(super) fn has_cause(&self, app: AppId) -> Ruling {
        self.tally.count_ruling();
        ensure!(self.is_at_fault(app), Cause, "{} has failed, and nothing was wrong with it", self.name(app));
        Ok(())
    }

    pub(super) fn is_at_fault(&self, app: AppId) -> bool {
        // What befalls it after a newer run's sync counts against that run.
        let (memory, since, until) = (self.of(app), self.this.since - UNSEEN, self.until(app));
        let is_in_time = |at: Option<Time>| at <= Some(until);
        let cluster = &self.world.member_of(app).secret.name;
        let deadline = self.strategy.stages.iter().map(|stage| stage.progress_deadline).min().unwrap_or_default();
        let mut checks = self.this.checks.iter();
        let answered_at = memory.answers.last().copied().max(Some(self.this.since));
        ((memory.sync_failed || self.is_recent(memory.sync_failed_at)) && is_in_time(memory.sync_failed_at))
            || (memory.dry_run_failed_at > answered_at && is_in_time(memory.dry_run_failed_at))
            || memory.history.was(since, until, |state| state.degraded)
            // The rest of the deadline may go on `minHealthy`, on late watches and on an outage of the controller.
            || memory.history.total(since, until, |state| state.troubled) >= deadline / 2
            || checks.any(|(at, call, verdict)| *verdict != Verdict::Pass && *at <= until && covers(call, cluster))
            || (!self.strategy.allow_empty && self.syncs(app).any(|sync| self.is_void(app, sync.version.manifest)))
            || self.was_meddled_with(app)
    }

    /// The status names it as failed, or names only some, and something was wrong with it.
    pub(super) fn may_have_failed(&self, app: AppId) -> bool {
        self.this.blames(app) || (self.this.blames_more && self.is_at_fault(app))
    }

    pub(super) fn run_has_cause(&self) -> Ruling {
        let was_stopped = [Verb::Abort, Verb::Rollback, Verb::Undo].into_iter().any(|verb| self.was_asked(verb));
        let gives_up =
            self.strategy.stages.iter().any(|stage| stage.requeue.as_ref().is_some_and(|it| it.attempts.is_some()));
        let has_lost_an_app =
            self.this.apps.keys().any(|&app| self.world.apps[app].deleted && self.syncs(app).count() > 0);
        // State that was lost, or put back, may hide whether that release was ever fixed.
        let has_rolled_back = self.memory.runs.iter().any(|run| !run.rollbacks.is_empty());
        let has_failed =
            self.run.held && self.memory.status.history.first().is_some_and(|run| run.is_halted() || run.hotfix);
        // What would supersede an ordinary run stops a hotfix, since the next run would carry the branch.
        let was_disturbed = self.is_recent(self.memory.lost_at)
            || self.memory.at_first_sight
            || self.this.apps.keys().any(|&app| self.was_meddled_with(app));
        ensure!(
            was_stopped
                || self.was_stopped_by_an_older_run()
                || (self.run.hotfix && was_disturbed)
                || has_lost_an_app
                || self.this.apps.keys().any(|&app| self.is_at_fault(app) || (gives_up && self.was_drained(app)))
                || (self.memory.at_first_sight && (has_rolled_back || has_failed)),
            Cause,
            "run {} has failed, and nothing was wrong: {}",
            self.run.number,
            self.run.message
        );
        Ok(())
    }
}
