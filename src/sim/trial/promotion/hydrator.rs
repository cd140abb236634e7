//! When Argo CD hydrates each branch. It takes the newest dry commit as it begins, and may fail.

use chrono::TimeDelta;
use fastrand::Rng;

use super::setting::Setting;
use crate::sim::hydrator::branch_of;
use crate::sim::trial::draw::Draw;
use crate::sim::{Action, Change, Fact, Hearing, World};

const RETRY_AFTER: TimeDelta = TimeDelta::minutes(2);

pub struct Hydrator {
    branches: Vec<Branch>,
    random: Rng,
    pub is_reliable: bool,
    read: usize,
}

struct Branch {
    name: &'static str,
    apps: Vec<String>,
    /// How many of the dry commits it holds, or will once the hydration under way has ended.
    commits: usize,
    is_busy: bool,
}

impl Hydrator {
    pub fn new(setting: &Setting, mut random: Rng) -> Self {
        let alike = setting.environments.chunk_by(|a, b| a.branch == b.branch).filter(|_| setting.is_hydrated);
        let branches = alike.map(|environments| Branch {
            name: environments[0].branch,
            apps: environments.iter().flat_map(|it| it.apps.clone()).collect(),
            commits: 0,
            is_busy: false,
        });
        Self { branches: branches.collect(), is_reliable: random.bool(), random, read: 0 }
    }

    /// Each branch hears of a dry commit by itself.
    pub fn announce(&mut self, world: &mut World, hearing: Hearing) {
        for branch in &self.branches {
            world.act_after(delay(&mut self.random, hearing), Action::AskHydration(branch.name.to_owned()));
        }
    }

    /// Begins each hydration that has been asked for.
    pub fn go_on(&mut self, world: &mut World, commits: &[Change]) {
        let news = std::mem::replace(&mut self.read, world.timeline.len())..self.read;
        for branch in &mut self.branches {
            let ending = world.timeline[news.clone()].iter().find_map(|(_, fact)| match fact {
                Fact::Acted(action) if let Action::EndHydration(name, result) = &**action => {
                    (name == branch.name).then_some(result.is_some())
                }
                _ => None,
            });
            if let Some(has_succeeded) = ending {
                branch.is_busy = false;
                let again = if has_succeeded { delay(&mut self.random, Hearing::Timer) } else { RETRY_AFTER };
                if !has_succeeded || branch.commits < commits.len() {
                    world.act_after(again, Action::AskHydration(branch.name.to_owned()));
                }
            }
            if !branch.is_busy && branch.is_asked_for(world) {
                let result = (self.is_reliable || !self.random.one_in(5)).then(|| branch.take(commits));
                let takes = TimeDelta::milliseconds(self.random.i64(100..20_000));
                world.act_after(takes, Action::EndHydration(branch.name.to_owned(), result));
                branch.is_busy = true;
            }
        }
    }
}

impl Branch {
    fn is_asked_for(&self, world: &World) -> bool {
        let mut own = world.apps.iter().map(|app| &app.object).filter(|app| branch_of(app) == self.name);
        own.any(|app| app.hydration.as_ref().is_some_and(|it| it.is_pending))
    }

    /// The newest dry commit, and those of its changes that are new to this branch.
    fn take(&mut self, commits: &[Change]) -> (String, Vec<Change>) {
        let new = &commits[std::mem::replace(&mut self.commits, commits.len())..];
        let own = new.iter().filter(|change| self.apps.iter().any(|app| change.touches(app)));
        (format!("d{}", commits.len() + 1), own.cloned().collect())
    }
}

fn delay(random: &mut Rng, hearing: Hearing) -> TimeDelta {
    TimeDelta::milliseconds(random.i64(0..if hearing == Hearing::Timer { 180_000 } else { 1_000 }))
}
