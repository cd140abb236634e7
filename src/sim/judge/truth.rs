//! Truth: neither the phase nor the answer to a request claims what did not happen.

use super::memory::Sync;
use super::{Case, Ruling, ensure};
use crate::api::request::Verb;
use crate::api::status::{Phase, RolloutStatus, StageState};

impl Case<'_> {
    /// `before` is the last status, and `is_same_run` says that it was of this run.
    pub(super) fn tells_the_truth(&self, before: &RolloutStatus, is_same_run: bool) -> Ruling {
        let (status, number) = (&self.memory.status, self.run.number);
        for stage in self.stages.iter().filter(|stage| stage.state.is_cleared()) {
            let is_left_out = self.strategy.stages[..self.left_out()].iter().any(|it| it.name == stage.name);
            ensure!(
                (stage.state == StageState::Skipped) == is_left_out,
                Truth,
                "{} reads {:?}",
                stage.title(),
                stage.state
            );
        }
        if !self.is_latest() {
            return Ok(());
        }
        let is_ready = status.conditions.iter().any(|it| it.kind == "Ready" && it.status == "True");
        ensure!(
            !(is_ready || status.phase == Phase::Healthy) || self.run.stands(),
            Truth,
            "it reads Healthy, and run {number} has not succeeded"
        );
        let has_returned = self.run.rollback.as_ref().is_some_and(|it| it.ended_at.is_some() && it.failed == 0);
        ensure!(
            status.phase != Phase::RolledBack || has_returned,
            Truth,
            "it reads RolledBack, and run {number} has not gone back"
        );
        if is_same_run { self.goes_back_to_another_release(before) } else { self.has_heeded_the_brakes(before) }
    }

    /// Something has reached a cluster since the run that a successful one is rolled back to.
    fn goes_back_to_another_release(&self, before: &RolloutStatus) -> Ruling {
        let to = self
            .run
            .rollback
            .as_ref()
            .and_then(|it| it.to)
            .filter(|_| before.run.as_ref().is_some_and(|it| it.stands()));
        let success = self.memory.successes.iter().rfind(|success| Some(self.memory.runs[success.run].number) == to);
        let Some(since) = success.map(|success| Some(success.at)) else {
            return Ok(());
        };
        // A run behind that one may have synced its canary before that succeeded.
        let is_behind = |sync: &Sync| success.is_some_and(|success| success.run < sync.run);
        let mut apps = self.memory.apps.iter();
        ensure!(
            self.memory.lost_at.is_some()
                || apps.clone().any(|app| app.syncs.last().is_some_and(is_behind))
                || apps.any(|app| {
                    [app.syncs.last().map(|sync| sync.at), app.meddled_at, app.forgotten_at, app.seen_at]
                        .iter()
                        .any(|at| *at >= since)
                }),
            Truth,
            "run {} is rolled back to run {to:?}, and no app has changed since that",
            self.run.number
        );
        Ok(())
    }

    /// A run that a person starts was asked for after the last abort or rollback that was accepted.
    fn has_heeded_the_brakes(&self, before: &RolloutStatus) -> Ruling {
        let Some(last) = before.run.as_ref().filter(|run| run.held && !self.run.held) else {
            return Ok(());
        };
        let requests = &self.memory.requests;
        let is_accepted_brake = |request: &super::memory::Request| {
            let answer = self
                .memory
                .status
                .answer_to(request.verb.name())
                .filter(|answer| answer.accepted && answer.id == request.id);
            matches!(request.verb, Verb::Abort | Verb::Rollback) && request.run == last.number && answer.is_some()
        };
        let Some(brake) = requests.iter().rposition(is_accepted_brake) else {
            return Ok(());
        };
        ensure!(
            requests[brake..].iter().any(|request| matches!(request.verb, Verb::Retry | Verb::Expedite)),
            Truth,
            "run {} starts on a request that was made before the {}",
            self.run.number,
            requests[brake].verb.name()
        );
        Ok(())
    }
}
