//! What a stored status claims: that a stage has passed, an app has failed, or a run or a rollback has ended.

use std::sync::Arc;

use super::history::Version;
use super::memory::id_of;
use super::runs::PartMemory;
use super::watch::cached;
use super::{Case, Judge, Ruling};
use crate::api::status::{Concern, Outcome, RolloutStatus, Run, StageState, StageStatus, TransitionKind};
use crate::model::{Health, SyncStatus};
use crate::sim::World;
use crate::sim::agenda::AppId;

impl Judge {
    pub(super) fn review_status(&mut self, world: &World, status: &Arc<RolloutStatus>) -> Ruling {
        let earlier_run = self.memory.current;
        let before = self.memory.take_status(world, status);
        let same = Some(&*before).filter(|_| earlier_run == self.memory.current);
        self.trust_a_fleet_at_rest(world);
        self.note_parts(world, same);
        let blamed = self.note_blame(world);
        if let Some(case) = self.case(world) {
            if let (Some(before), None) = (&before.run, same) {
                case.may_follow(before)?;
            }
            blamed.into_iter().try_for_each(|app| case.has_cause(app))?;
            case.rule_on_claims(same)?;
            case.tells_the_truth(&before, same.is_some())?;
            self.memory.at_first_sight &= same.is_some();
        }
        self.memory.note_outcome(world, same.and_then(|same| same.run.as_ref()?.outcome));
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

    fn note_parts(&mut self, world: &World, before: Option<&RolloutStatus>) -> Option<()> {
        let case = self.case(world)?;
        let measures: Vec<_> = case.parts().iter().map(|part| case.measure(part)).collect();
        let status = self.memory.status.clone();
        let run = self.memory.run_mut()?;
        for (title, apps, now) in measures {
            for app in apps {
                run.apps.get_mut(&app).map(|app| app.selected_by.insert(title.clone()));
            }
            let Some(stage) = find(&status, &title).filter(|stage| stage.state != StageState::Pending) else {
                continue;
            };
            let taken = |stage: &StageStatus| stage.in_flight + stage.done + stage.failed;
            if taken(stage) > before.and_then(|before| find(before, &title)).map_or(0, taken) {
                run.admitted_at = Some(world.now());
            }
            if stage.state.is_cleared() {
                run.cleared_at.get_or_insert(world.now());
            }
            let known = run.parts.entry(title).or_insert_with(|| PartMemory { clusters: [].into(), ..now });
            known.clusters.extend(now.clusters);
            known.least_quota = known.least_quota.min(now.least_quota);
            known.most_quota = known.most_quota.max(now.most_quota);
            known.most_slots = known.most_slots.max(now.most_slots);
        }
        Some(())
    }

    /// Returns the apps that the status names as failed for the first time in this run.
    fn note_blame(&mut self, world: &World) -> Vec<AppId> {
        let status = self.memory.status.clone();
        let Some(run) = self.memory.run_mut() else {
            return Vec::new();
        };
        let failed = status.attention.iter().filter(|attention| attention.kind == Concern::Failed);
        run.blames_more |=
            status.attention_totals.get("Failed").is_some_and(|all| *all as usize > failed.clone().count());
        // An app is listed for one concern only, and these come first.
        let hides = |kind| matches!(kind, Concern::RollbackFailed | Concern::NoGoodTarget | Concern::Undone);
        run.blames_more |= status.attention.iter().any(|attention| hides(attention.kind));
        let logged = status
            .log
            .iter()
            .filter(|it| it.kind == TransitionKind::ClusterFailed && it.run == run.number && it.at >= run.started_at);
        let logged = logged.filter_map(|entry| entry.message.strip_prefix("app ")?.split(' ').next());
        let named =
            failed.filter_map(|attention| attention.app.as_deref()).chain(logged).filter_map(|name| id_of(world, name));
        named.filter(|app| run.apps.get_mut(app).is_some_and(|app| !std::mem::replace(&mut app.blamed, true))).collect()
    }
}

pub fn find<'a>(status: &'a RolloutStatus, title: &str) -> Option<&'a StageStatus> {
    status.stages.iter().find(|stage| stage.title() == title)
}

pub fn is_cleared(status: &RolloutStatus, title: &str) -> bool {
    find(status, title).is_some_and(|stage| stage.state.is_cleared())
}

impl Case<'_> {
    /// `before` is the last status of the same run.
    fn rule_on_claims(&self, before: Option<&RolloutStatus>) -> Ruling {
        let earlier = before.and_then(|before| before.run.as_ref());
        let ended = self.run.outcome.filter(|_| earlier.is_none_or(|earlier| earlier.outcome.is_none()));
        let parts = self.parts();
        for part in &parts {
            let is_claimed = ended == Some(Outcome::Succeeded) || is_cleared(&self.memory.status, &part.title);
            if is_claimed && !before.is_some_and(|before| is_cleared(before, &part.title)) {
                self.tally.count_ruling();
                self.has_cleared(part)?;
            }
        }
        if ended == Some(Outcome::Failed) {
            self.tally.count_ruling();
            self.run_has_cause()?;
        }
        let returned = |run: &Run| run.rollback.as_ref().and_then(|rollback| rollback.ended_at);
        if returned(self.run).is_some() && returned(self.run) != earlier.and_then(returned) {
            self.tally.count_ruling();
            self.has_rolled_back()?;
        }
        Ok(())
    }
}
