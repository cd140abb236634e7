//! What the controller knows: its watches, which run late or break, and its readings of members.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::TimeDelta;

use super::World;
use super::agenda::{Due, RolloutId};
use super::hub::Stored;
use crate::api::spec::RolloutPolicySpec;
use crate::api::validate::SharedBudget;
use crate::model::{App, CheckAnswer, CheckKey, Clusters, Project, Reading, Time};

pub enum Notice {
    App(Box<App>),
    AppDeleted(String),
    Surroundings(Surroundings),
    Rollout(RolloutId, Stored),
    /// The watch of Applications is back, and lists them again.
    Relist,
    /// With the length of the timeline when it was taken, which orders readings of one instant.
    Read(RolloutId, String, Reading, usize),
    Checked(RolloutId, CheckKey, CheckAnswer),
}

#[derive(Default)]
pub struct Surroundings {
    pub clusters: Clusters,
    pub projects: Vec<Arc<Project>>,
    pub policy: Option<Arc<RolloutPolicySpec>>,
    pub budgets: Vec<Arc<SharedBudget>>,
}

#[derive(Default)]
pub struct Cache {
    pub apps: BTreeMap<String, Arc<App>>,
    pub surroundings: Surroundings,
    /// Refreshes that have landed and that the watch has yet to show: the version, and when it was asked for.
    pub refreshes: HashMap<String, (u64, Time)>,
    /// Events about Applications are being lost.
    pub cut: bool,
    /// Each watch delivers in order, and knows nothing of the others.
    delivered: [Time; 3],
}

impl Cache {
    pub fn take(&mut self, mut app: App, gap: bool, now: Time) {
        let previous = self.apps.get(&app.name);
        if previous.is_some_and(|previous| previous.version > app.version) {
            return;
        }
        app.witness(previous.map(Arc::as_ref), gap, now);
        if let Some(&(version, asked)) = self.refreshes.get(&app.name)
            && version <= app.version
        {
            self.refreshes.remove(&app.name);
            app.note_refresh(asked);
        }
        self.apps.insert(app.name.clone(), Arc::new(app));
    }
}

impl World {
    /// Sends a change down the controller's watch.
    pub(super) fn notify(&mut self, notice: Notice) {
        let Some(controller) = &mut self.controller else {
            return;
        };
        let watch = match notice {
            Notice::App(_) | Notice::AppDeleted(_) => 0,
            Notice::Rollout(..) => 1,
            _ => 2,
        };
        let arrives = self.agenda.now + self.watch_lag + self.agenda.draw(|timing| &timing.watch);
        let delivered = &mut controller.cache.delivered[watch];
        *delivered = arrives.max(*delivered);
        self.agenda.at(*delivered, Due::Controller(self.process, Box::new(notice)));
    }

    pub(super) fn answer_after(&mut self, delay: TimeDelta, notice: Notice) {
        self.agenda.after(delay, Due::Controller(self.process, Box::new(notice)));
    }

    pub(super) fn surroundings(&self) -> Surroundings {
        let members = self.members.iter().filter(|member| !member.deleted);
        Surroundings {
            clusters: Clusters::new(members.map(|member| member.secret.clone())),
            projects: self.hub.projects.clone(),
            policy: self.hub.policy.clone(),
            budgets: self.hub.budgets.clone(),
        }
    }

    pub(super) fn receive(&mut self, notice: Notice) {
        let now = self.agenda.now;
        let Some(controller) = &mut self.controller else {
            return;
        };
        let cache = &mut controller.cache;
        match notice {
            Notice::App(_) | Notice::AppDeleted(_) if cache.cut => return,
            Notice::App(app) => {
                let known = cache.apps.get(&app.name);
                if known.is_some_and(|known| known.version >= app.version) {
                    return;
                }
                cache.take(*app, false, now);
            }
            Notice::AppDeleted(name) => drop(cache.apps.remove(&name)),
            Notice::Surroundings(surroundings) => {
                cache.surroundings = surroundings;
                controller.configure_arbiter(now);
            }
            Notice::Relist => {
                cache.cut = false;
                cache.apps.retain(|name, _| self.app_ids.contains_key(name));
                for app in self.apps.iter().filter(|app| !app.deleted) {
                    cache.take(app.object.clone(), true, now);
                }
            }
            Notice::Rollout(id, stored) => {
                if !controller.take_rollout(id, stored) {
                    return;
                }
                controller.configure_arbiter(now);
            }
            Notice::Read(id, app, reading, taken) => {
                if !controller.reconcilers[id].visits.take(app, reading, taken, now) {
                    return;
                }
            }
            Notice::Checked(id, key, answer) => {
                controller.reconcilers[id].checks.finish(&key, answer, now);
            }
        }
        controller.wake_all(now);
    }
}
