//! Rules on what reaches each environment, from the commits and the pods alone.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::setting::{Environment, Setting};
use crate::model::{Health, Time};
use crate::sim::agenda::AppId;
use crate::sim::git::FIRST;
use crate::sim::judge::{Ruling, ensure};
use crate::sim::{Change, Fact, World};

#[derive(Default)]
pub struct Judge {
    apps: BTreeMap<AppId, Readiness>,
    /// Someone has done something that leaves a bake out.
    pub allows_haste: bool,
    read: usize,
}

#[derive(Default)]
struct Readiness {
    /// The version on which its pods are ready, and since when.
    now: Option<(String, Time)>,
    /// For each version, its longest spell of that which has ended.
    before: BTreeMap<String, TimeDelta>,
}

impl Readiness {
    fn note(&mut self, version: Option<String>, at: Time) {
        if let Some((ended, since)) = self.now.take_if(|(ready, _)| Some(&*ready) != version.as_ref()) {
            let longest = self.before.entry(ended).or_default();
            *longest = (at - since).max(*longest);
        }
        self.now = self.now.take().or(version.map(|version| (version, at)));
    }

    fn longest(&self, version: &str, at: Time) -> Option<TimeDelta> {
        let present = self.now.as_ref().filter(|(ready, _)| ready == version).map(|(_, since)| at - *since);
        present.max(self.before.get(version).copied())
    }
}

/// What the app renders to after these commits.
pub fn version_of<'a>(app: &str, commits: &'a [Change]) -> &'a str {
    commits.iter().rfind(|change| change.touches(app)).map_or(FIRST, |change| &change.version)
}

impl Judge {
    pub fn review(&mut self, world: &World, setting: &Setting, commits: &[Change]) -> Ruling {
        for (at, fact) in &world.timeline[std::mem::replace(&mut self.read, world.timeline.len())..] {
            match fact {
                Fact::Pods { app, template, health, .. } => {
                    let version = (*health == Health::Healthy).then(|| world.git.label(*template));
                    self.apps.entry(*app).or_default().note(version, *at);
                }
                Fact::SyncRequested { app, target, .. } => {
                    let name = &world.apps[*app].object.name;
                    let version = world.git.label(world.git.render(name, target));
                    let position = setting.environments.iter().position(|it| it.apps.contains(name));
                    let earlier = &setting.environments[..position.unwrap_or_default()];
                    // A rollback needs no exception, since what it returns to has been promoted too.
                    let mut bring_it = (0..=commits.len()).map(|count| &commits[..count]);
                    let has_passed = |commits| earlier.iter().all(|it| self.has_passed(world, it, commits, *at));
                    ensure!(
                        bring_it.any(|commits| version_of(name, commits) == version && has_passed(commits)),
                        Promotion,
                        "{name} is synced to {version}, and no commit that brings it has passed each earlier environment"
                    );
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Each of its apps has been ready for a whole bake on what these commits make of it.
    fn has_passed(&self, world: &World, environment: &Environment, commits: &[Change], at: Time) -> bool {
        let bake = TimeDelta::seconds(if self.allows_haste { 0 } else { environment.bake_seconds });
        environment.apps.iter().all(|app| {
            let (version, readiness) = (version_of(app, commits), self.apps.get(&world.app_ids[app]));
            version == FIRST || readiness.and_then(|it| it.longest(version, at)) >= Some(bake)
        })
    }

    pub fn is_ready_on(&self, app: AppId, version: &str) -> bool {
        self.apps.get(&app).and_then(|it| it.now.as_ref()).is_some_and(|(ready, _)| ready == version)
    }
}
