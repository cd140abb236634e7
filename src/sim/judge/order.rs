//! Order, and Stops.

use super::allowance::Allowance;
use super::claims::is_cleared;
use super::grounds::Ground;
use super::memory::{Request, Sync};
use super::parts::{Part, Place, UNSEEN};
use super::watch::cached;
use super::{Case, Ruling, ensure};
use crate::api::request::Verb;
use crate::api::spec::AfterRollback;
use crate::api::status::{Outcome, Phase, Run};
use crate::model::OperationPhase;
use crate::sim::agenda::AppId;

impl<'a> Case<'a> {
    /// A stage was ruled on when the status said that it had passed. Any other is ruled on now.
    pub(super) fn is_in_order(
        &self,
        parts: &[Part<'a>],
        app: AppId,
        ground: &Ground,
        own: Option<&Part<'a>>,
    ) -> Ruling {
        let name = self.name(app);
        let is_selected = own.is_some_and(|part| part.place_of(app).is_some());
        ensure!(
            is_selected || self.allow(Allowance::Reshaped, self.was_reshaped(app)),
            Order,
            "{name} is not in its stage"
        );
        let arrived_at = self.this.apps.get(&app).and_then(|app| app.arrived_at);
        let has_missed_a_stage = arrived_at.zip(self.this.cleared_at).is_some_and(|(came, cleared)| came > cleared);
        ensure!(
            !has_missed_a_stage || self.is_a_joiner_like_others(app),
            Proof,
            "{name} is a new app, and is synced in a run whose first stage never had it"
        );
        let position = own.and_then(|own| parts.iter().position(|part| part.title == own.title));
        let earlier = &parts[..position.unwrap_or(0)];
        for part in earlier {
            if !is_cleared(self.stages, &part.title) && self.run.outcome != Some(Outcome::Succeeded) {
                self.has_cleared(part)?;
            }
            // What a success carried has passed, or is needed by no stage that could have seen it.
            if *ground != Ground::CatchUp || self.run.outcome.is_none() {
                self.has_vouched(part, app)?;
            }
        }
        match own.filter(|own| ground.part().is_some() && self.is_fresh_admission(own, app)) {
            Some(own) => self.is_not_held_back(earlier, own),
            None => Ok(()),
        }
    }

    /// Its cluster is new, and the run has carried the same sources to the same namespace elsewhere.
    fn is_a_joiner_like_others(&self, app: AppId) -> bool {
        let release =
            |app| Some(self.this.apps.get(app)?.release.as_ref()?).map(|(target, it)| (target, &it.namespace));
        let mut founders = self.this.apps.iter().filter(|(_, other)| other.arrived_at.is_none());
        let has_joined_beside = |sync: &Sync| self.this.beside.contains(&sync.run) && sync.run < self.position;
        (self.of(app).may_join || self.of(app).syncs.first().is_some_and(has_joined_beside))
            && founders.any(|(other, _)| release(other) == release(&app))
    }

    /// An app that is Synced at a later commit is left alone, but then another must have had the release.
    fn has_vouched(&self, part: &Part<'_>, later: AppId) -> Ruling {
        let has_had_it = |app: AppId| {
            let release = self.this.release_of(app);
            self.has_a_void_release(app)
                || self
                    .of(app)
                    .history
                    .was(self.run.started_at, self.now, |state| release.is_some_and(|it| state.runs(it)))
        };
        let has_left = |(app, in_run): (&AppId, &super::runs::AppInRun)| {
            in_run.selected_by.contains(&part.title) && has_had_it(*app)
        };
        let has_passed_before = self.this.release_of(later).is_some_and(|release| self.is_proved(later, release));
        if has_passed_before || part.apps().any(has_had_it) || self.this.apps.iter().any(has_left) {
            return Ok(());
        }
        // A stage may tolerate the failure of all its clusters, if the release has worked in an earlier one.
        let has_tried = part.apps().any(|app| self.this.blames(app)) && self.has_worked_somewhere();
        let is_unseen = |app| self.this.apps.get(&app).is_some_and(|app| app.read_synced_unseen);
        let is_wiped_unseen = |app| self.of(app).is_wiped && self.of(app).meddled_at > Some(self.now - UNSEEN);
        let excuse = part
            .apps()
            .find_map(|app| self.excuse(app).or((is_unseen(app) || is_wiped_unseen(app)).then_some(Allowance::Unseen)));
        ensure!(
            has_tried || excuse.is_some_and(|excuse| self.allow(excuse, true)),
            Order,
            "no app of {} has had the release",
            part.title
        );
        Ok(())
    }

    /// A cluster that failed an earlier run has had no sync since, and the release would leave it as it is.
    pub(super) fn has_no_culprit(&self, part: &Part<'_>) -> Ruling {
        let unfixed = |app: &&AppId| {
            let culprit = self.of(**app).culprit.as_ref();
            culprit.is_some_and(|(title, version)| *title == part.title && Some(version) == self.this.release_of(**app))
                && !self.allow(Allowance::SetAside, self.was_skipped(**app) || self.was_drained(**app))
                && !self.allow(Allowance::Meddled, self.was_meddled_with(**app))
                && !self.allow(Allowance::Reshaped, self.was_reshaped(**app))
        };
        let culprits: Vec<_> = part.places.iter().filter_map(|place| place.apps.iter().find(unfixed)).collect();
        ensure!(
            culprits.len() <= self.tolerated(part),
            Stops,
            "the release has passed {}, where it failed {} before",
            part.title,
            self.name(*culprits[0])
        );
        Ok(())
    }

    pub(super) fn has_not_stopped(&self, parts: &[Part<'_>], app: AppId, ground: &Ground) -> Ruling {
        let name = self.name(app);
        let ended = match self.run.outcome {
            Some(Outcome::Succeeded) => *ground != Ground::CatchUp,
            outcome => outcome.is_some(),
        };
        ensure!(!ended && self.run.rollback.is_none(), Stops, "{name} is synced for a run that has ended");
        ensure!(!self.shows_a_held_rollback(), Stops, "{name} is synced after a rollback, and nobody asked for that");
        if *ground == Ground::CatchUp {
            return Ok(());
        }
        ensure!(self.memory.status.phase != Phase::Healthy, NeverSilent, "{name} is synced while the phase is Healthy");
        for part in parts {
            let failed = |place: &&Place<'_>| place.apps.iter().any(|app| self.shows_failed_sync(*app, part));
            let failures = part.places.iter().filter(failed).count();
            ensure!(
                failures <= self.tolerated(part),
                Stops,
                "{name} is synced although {failures} clusters of {} have failed",
                part.title
            );
        }
        Ok(())
    }

    fn shows_failed_sync(&self, app: AppId, part: &Part<'_>) -> bool {
        let operation = cached(self.world, app).and_then(|cached| cached.operation.as_ref());
        let sync = self.syncs(app).next_back().filter(|sync| sync.ground.part() == Some(&part.title));
        operation.zip(sync).is_some_and(|(operation, sync)| {
            operation.phase == OperationPhase::Failed && operation.id.as_ref() == Some(&sync.id)
        }) && !self.allow(Allowance::SetAside, self.was_skipped(app))
    }

    /// A hold outlives the stored state, for as long as an app's last operation tells of the rollback.
    fn shows_a_held_rollback(&self) -> bool {
        // The runs before the one that was rolled back go on, and their syncs lift no hold.
        let syncs = self.memory.apps.iter().filter_map(|app| app.syncs.iter().rfind(|it| !it.is_of_an_earlier_run));
        let may_be_held = self.is_latest() && self.strategy.after_rollback == AfterRollback::Hold;
        let Some(last) = syncs.max_by_key(|sync| sync.at).filter(|_| may_be_held) else {
            return false;
        };
        let is_shown = |app: AppId| {
            let operation = cached(self.world, app).and_then(|cached| cached.operation.as_ref());
            let sync = self.of(app).syncs.last().filter(|sync| sync.ground == Ground::Rollback && sync.run == last.run);
            operation.zip(sync).is_some_and(|(operation, sync)| operation.id.as_ref() == Some(&sync.id))
        };
        let began = self.memory.runs[last.run].started_at;
        let mut requests = self.memory.requests.iter().filter(|request| request.at >= began);
        // A new rollout may find the whole fleet Synced, and then the branch holds nothing that was taken back.
        let has_come_to_rest = self.memory.successes.last().is_some_and(|success| {
            success.run > last.run && self.memory.runs[success.run].uid != self.memory.runs[last.run].uid
        });
        (0..self.world.apps.len()).any(is_shown)
            && !has_come_to_rest
            && !requests.any(|request| matches!(request.verb, Verb::Retry | Verb::Expedite))
    }

    /// What people asked of the runs that were under way when this one was called for.
    pub(super) fn asked_before(&self, verb: Verb) -> impl Iterator<Item = &'a Request> {
        self.this.previous.iter().flat_map(move |run| self.asked(verb, *run))
    }

    /// After an abort, and after a rollback under `Hold`, only a person starts a run.
    pub(super) fn may_follow(&self, before: &Run) -> Ruling {
        let accepted = |verb: Verb| before.actions.iter().any(|action| action.accepted && action.verb == verb.name());
        let rolled_back = before.rollback.as_ref().is_some_and(|rollback| rollback.total > 0);
        let held = (accepted(Verb::Abort) && before.outcome == Some(Outcome::Failed))
            || ((rolled_back || before.hotfix) && self.strategy.after_rollback == AfterRollback::Hold);
        let mut asked = [Verb::Retry, Verb::Expedite].into_iter().flat_map(|verb| self.asked_before(verb));
        ensure!(
            !held || self.run.held || asked.next().is_some(),
            Stops,
            "run {} was held, and nobody asked for another",
            before.number
        );
        Ok(())
    }
}
