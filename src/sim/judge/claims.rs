//! What a stored status claims: that a stage has passed, an app has failed, or a run or a rollback has ended.

use std::sync::Arc;

use super::history::Version;
use super::lanes::{Lane, lanes};
use super::memory::id_of;
use super::watch::cached;
use super::{Case, Judge, Ruling};
use crate::api::status::{Concern, Outcome, RolloutStatus, Run, StageState, StageStatus, TransitionKind};
use crate::model::{Health, SyncStatus};
use crate::sim::World;
use crate::sim::agenda::AppId;

/// The log names no more failed apps than this in one write.
const LOGGED_AT_ONCE: usize = 5;

impl Judge {
    pub(super) fn review_status(&mut self, world: &World, status: &Arc<RolloutStatus>) -> Ruling {
        let was_open = self.memory.open.clone();
        let before = self.memory.take_status(world, status);
        let (formerly, mut all) = (lanes(&was_open, &before), lanes(&self.memory.open, status));
        let mut ended = Vec::new();
        for lane in formerly.iter().filter(|it| it.run.outcome.is_none() && !self.memory.open.contains(&it.position)) {
            ended.extend(lane.ending(&before, status)?.map(|(run, stages)| (lane.position, run, stages)));
        }
        all.extend(ended.iter().map(|(position, run, stages)| Lane { position: *position, run, stages }));
        all.sort_by_key(|lane| lane.position);
        self.trust_a_fleet_at_rest(world);
        let blamed = self.note_blame(world, &all);
        // Oldest first, since what one run has passed in this write may be what lets the next pass.
        for &lane in &all {
            let same = formerly.iter().find(|it| it.position == lane.position).copied();
            let outcome_before = same.and_then(|same| same.run.outcome);
            self.note_parts(world, lane, same);
            if let Some(case) = self.case_of(world, lane) {
                if let (Some(last), None) = (formerly.last(), same) {
                    case.may_follow(last.run)?;
                    case.may_begin_behind(last)?;
                }
                let mut blamed = blamed.iter().filter(|(position, _)| *position == lane.position);
                blamed.try_for_each(|(_, app)| case.has_cause(*app))?;
                case.rule_on_claims(same, &all)?;
                case.tells_the_truth(&before, same.is_some())?;
                self.memory.at_first_sight &= same.is_some();
            }
            self.note_passes(world, lane, same);
            self.memory.note_outcome(world, lane, outcome_before);
            if lane.run.outcome == Some(Outcome::Failed) {
                self.memory.bequeath(lane.position);
            }
        }
        let has_rolled_back = formerly.last().is_some_and(|last| last.run.rollback.is_some());
        if let Some(latest) = self.memory.latest().filter(|_| has_rolled_back) {
            let has_fallen = ended.iter().any(|(_, run, _)| run.outcome != Some(Outcome::Succeeded));
            self.memory.runs[latest].lost_targets += usize::from(has_fallen);
        }
        Ok(())
    }

    /// What a whole fleet runs, Synced and Healthy, when echelon knows nothing else of it, is good.
    fn trust_a_fleet_at_rest(&mut self, world: &World) -> Option<()> {
        let case = self.case(world).filter(|_| self.memory.at_first_sight)?;
        let parts = case.parts();
        let apps = parts.iter().flat_map(|part| &part.places).flat_map(|place| &place.apps).copied();
        let apps: Vec<_> = apps.filter(|app| !case.is_skipped(*app)).collect();
        let is_at_rest = apps.iter().filter_map(|app| cached(world, *app)).all(|app| {
            app.comparison.status(case.strategy.prune) == SyncStatus::Synced && app.health == Health::Healthy
        });
        for app in apps.into_iter().filter(|_| is_at_rest) {
            self.memory.apps[app].trusted.extend(Version::of(&world.apps[app].live));
        }
        Some(())
    }

    fn note_parts(&mut self, world: &World, lane: Lane<'_>, before: Option<Lane<'_>>) -> Option<()> {
        let case = self.case_of(world, lane)?;
        let measures: Vec<_> = case.parts().iter().map(|part| case.measure(part)).collect();
        let (older, rest) = self.memory.runs.split_at_mut(lane.position);
        let run = rest.first_mut()?;
        for (title, apps, now) in measures {
            for app in &apps {
                run.apps.get_mut(app).map(|app| app.selected_by.insert(title.clone()));
            }
            let Some(stage) = find(lane.stages, &title).filter(|stage| stage.state != StageState::Pending) else {
                continue;
            };
            for &position in self.memory.open.iter().filter(|position| **position < lane.position) {
                let followed = older[position].apps.iter_mut().filter(|(id, _)| apps.contains(id));
                followed.for_each(|(_, app)| app.is_followed = true);
            }
            let taken = |stage: &StageStatus| stage.in_flight + stage.done + stage.failed;
            if taken(stage) > before.and_then(|before| find(before.stages, &title)).map_or(0, taken) {
                run.admitted_at = Some(world.now());
            }
            if stage.state.is_cleared() {
                run.cleared_at.get_or_insert(world.now());
            }
            run.parts.entry(title).or_insert_with(|| now.clone()).widen(&now);
        }
        Some(())
    }

    /// To be called once the claims have been ruled on.
    fn note_passes(&mut self, world: &World, lane: Lane<'_>, before: Option<Lane<'_>>) -> Option<()> {
        let was_cleared = |title: &str| before.is_some_and(|before| is_cleared(before.stages, title));
        let cleared = lane.stages.iter().filter(|stage| stage.state.is_cleared()).map(StageStatus::title);
        let cleared = Vec::from_iter(cleared.filter(|title| !was_cleared(title)));
        let case = self.case_of(world, lane).filter(|_| !cleared.is_empty())?;
        let (parts, mut passes) = (case.parts(), Vec::new());
        for (position, part) in parts.iter().enumerate().filter(|(_, part)| cleared.contains(&part.title)) {
            let is_last = |app| parts[position + 1..].iter().all(|later| later.place_of(app).is_none());
            passes.extend(part.apps().map(|app| (app, case.has_kept_the_release(app), is_last(app))));
        }
        let run = &mut self.memory.runs[lane.position];
        run.cleared.extend(cleared.into_iter().map(|title| (title, world.now())));
        for (app, has_passed, is_last) in passes {
            if let Some(app) = run.apps.get_mut(&app) {
                app.passed |= has_passed;
                app.has_passed_all |= app.passed && is_last;
            }
        }
        Some(())
    }

    /// Returns the apps that the status names as failed for the first time in a run, each with that run's position.
    fn note_blame(&mut self, world: &World, lanes: &[Lane<'_>]) -> Vec<(usize, AppId)> {
        let status = self.memory.status.clone();
        let failed = status.attention.iter().filter(|attention| attention.kind == Concern::Failed);
        let is_cut = status.attention_totals.get("Failed").is_some_and(|all| *all as usize > failed.clone().count());
        // An app is listed for one concern only, and these come first.
        let hides = |kind| matches!(kind, Concern::RollbackFailed | Concern::NoGoodTarget | Concern::Undone);
        let is_hidden = status.attention.iter().any(|attention| hides(attention.kind));
        let mut named = Vec::new();
        for &Lane { position, run, .. } in lanes {
            let logged =
                status.log.iter().filter(|it| it.kind == TransitionKind::ClusterFailed && it.run == run.number);
            let logged = logged.filter(|entry| entry.at >= run.started_at);
            let is_full = lanes.len() > 1 && logged.clone().filter(|it| it.at == world.now()).count() >= LOGGED_AT_ONCE;
            self.memory.runs[position].blames_more |= is_cut || is_hidden || is_full;
            let logged =
                logged.filter_map(|entry| id_of(world, entry.message.strip_prefix("app ")?.split(' ').next()?));
            named.extend(logged.map(|app| (position, app)));
        }
        // This list names no run. What no run has owned up to counts against the one that synced the app.
        for app in failed.filter_map(|attention| id_of(world, attention.app.as_deref()?)) {
            let blames = |lane: &Lane<'_>| self.memory.runs[lane.position].blames(app);
            if !lanes.iter().any(blames) && named.iter().all(|(_, other)| *other != app) {
                let synced_by = self.memory.apps[app].syncs.last().map(|sync| sync.run);
                let lane = lanes.iter().find(|lane| Some(lane.position) >= synced_by).or(lanes.last());
                named.extend(lane.map(|lane| (lane.position, app)));
            }
        }
        named.retain(|(position, app)| {
            let app = self.memory.runs[*position].apps.get_mut(app);
            app.is_some_and(|app| !std::mem::replace(&mut app.blamed, true))
        });
        named
    }
}

pub fn find<'a>(stages: &'a [StageStatus], title: &str) -> Option<&'a StageStatus> {
    stages.iter().find(|stage| stage.title() == title)
}

pub fn is_cleared(stages: &[StageStatus], title: &str) -> bool {
    find(stages, title).is_some_and(|stage| stage.state.is_cleared())
}

impl Case<'_> {
    /// `before` is the same run in the last status. `all` are the runs of this one, with those that have just ended.
    fn rule_on_claims(&self, before: Option<Lane<'_>>, all: &[Lane<'_>]) -> Ruling {
        let (earlier, stages_before) = (before.map(|it| it.run), before.map_or(&[][..], |it| it.stages));
        let ended = self.run.outcome.filter(|_| earlier.is_none_or(|earlier| earlier.outcome.is_none()));
        self.has_waited_its_turn(stages_before)?;
        let parts = self.parts();
        for part in &parts {
            let is_claimed = ended == Some(Outcome::Succeeded) || is_cleared(self.stages, &part.title);
            if is_claimed && !is_cleared(stages_before, &part.title) {
                self.tally.count_ruling();
                self.has_cleared(part)?;
            }
        }
        if ended == Some(Outcome::Failed) {
            self.tally.count_ruling();
            self.run_has_cause()?;
            self.has_stopped_those_behind(all)?;
        }
        let returned = |run: &Run| run.rollback.as_ref().and_then(|rollback| rollback.ended_at);
        if returned(self.run).is_some() && returned(self.run) != earlier.and_then(returned) {
            self.tally.count_ruling();
            self.has_rolled_back()?;
        }
        Ok(())
    }
}
