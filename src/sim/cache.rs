//! What the controller knows: its watches, which run late or break, and its readings of members.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::TimeDelta;

use super::agenda::{AppId, Due, RolloutId};
use super::hub::Stored;
use super::{Reach, World};
use crate::api::spec::RolloutPolicySpec;
use crate::model::{App, CheckAnswer, CheckKey, Clusters, Observe, Project, Reading, Revision, Time, Workload};

const MEMBER_TIMEOUT: TimeDelta = TimeDelta::seconds(10);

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
            Notice::Surroundings(surroundings) => cache.surroundings = surroundings,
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
            }
            Notice::Read(id, app, mut reading, taken) => {
                let reconciler = &mut controller.reconcilers[id];
                let last = reconciler.readings.get(&app);
                let outdated =
                    last.is_some_and(|last| (last.read_at, reconciler.taken[&app]) > (reading.read_at, taken));
                if outdated || !reconciler.observed.contains_key(&app) {
                    return;
                }
                let earlier = last.and_then(|last| last.workloads.first());
                for workload in &mut reading.workloads {
                    let unchanged = earlier.filter(|earlier| {
                        (earlier.state, earlier.step, &earlier.template)
                            == (workload.state, workload.step, &workload.template)
                    });
                    workload.since = unchanged.map_or(now, |earlier| earlier.since);
                }
                reconciler.taken.insert(app.clone(), taken);
                reconciler.readings.insert(app, reading);
            }
            Notice::Checked(id, key, answer) => {
                controller.reconcilers[id].checks.finish(&key, answer, now);
            }
        }
        controller.wake_all(now);
    }

    /// Reads an app's workload for each rollout that observes it.
    pub(super) fn read_again(&mut self, app: AppId) {
        let name = &self.apps[app].object.name;
        let reconcilers = self.controller.iter().flat_map(|controller| &controller.reconcilers);
        let observers: Vec<_> = reconcilers
            .enumerate()
            .filter_map(|(id, reconciler)| Some((id, reconciler.observed.get(name)?.clone())))
            .collect();
        for (id, observe) in observers {
            self.read(id, app, &observe);
        }
    }

    pub(super) fn read(&mut self, rollout: RolloutId, app: AppId, observe: &Observe) {
        let member = self.member_of(app);
        let reach = member.reach;
        let mut reading = Reading {
            read_at: self.agenda.now,
            workloads: Vec::new(),
            notes: Vec::new(),
            read_error: None,
            write_error: None,
        };
        match reach {
            Reach::Up => reading.workloads.extend(self.describe(app, observe)),
            _ => reading.read_error = Some(format!("{} does not answer", member.secret.name)),
        }
        let delay = match reach {
            Reach::Silent => MEMBER_TIMEOUT,
            _ => self.agenda.draw(|timing| &timing.call),
        };
        self.answer_after(delay, Notice::Read(rollout, observe.app.clone(), reading, self.timeline.len()));
    }

    fn describe(&self, id: AppId, observe: &Observe) -> Option<Workload> {
        let app = &self.apps[id];
        let (object, workload) = (app.object.workloads.first()?, app.live.workload.as_ref()?);
        let mut older = workload.revisions.iter().rev().copied();
        let previous = match workload.stable == workload.template {
            true => older.nth(1),
            false => Some(workload.stable),
        };
        let history = workload.revisions.iter().enumerate().rev();
        let revisions = history.filter(|_| observe.revisions).map(|(index, manifest)| Revision {
            number: index as i64 + 1,
            template: self.git.label(*manifest),
            previous: previous == Some(*manifest),
            images: self.git.label(*manifest),
        });
        Some(Workload {
            object: object.clone(),
            template_holder: object.clone(),
            template: self.git.label(workload.template),
            state: workload.reported_state(),
            since: self.agenda.now,
            step: workload.step.min(workload.steps()),
            steps: workload.steps(),
            message: String::new(),
            suspended_by: workload.suspended_by.as_deref().map(str::to_owned),
            claimed_by: workload.claimed_by.as_deref().map(str::to_owned),
            misread_by_argo: workload.is_misread(),
            revisions: revisions.collect(),
        })
    }
}
