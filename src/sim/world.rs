//! The world's state, and the loop that moves it on.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::TimeDelta;

use super::agenda::{Agenda, AppId, ClusterId, Due, RolloutId};
use super::argocd::{Application, Depth};
use super::cache::Notice;
use super::git::Git;
use super::hub::{Hub, Stored};
use super::member::{Live, Member};
use super::shell::Controller;
use super::workloads::Workload;
use super::{Action, Blueprint, Fact, Fleet, Mishap, Reach, Timing};
use crate::api::spec::ProgressiveRolloutSpec;
use crate::model::{App, Cluster, Clusters, Comparison, FullSync, Health, SyncStatus, Time};

pub struct World {
    pub agenda: Agenda,
    pub began: Time,
    pub git: Git,
    pub hub: Hub,
    pub members: Vec<Member>,
    pub apps: Vec<Application>,
    /// Those that exist, by name.
    pub cluster_ids: BTreeMap<String, ClusterId>,
    pub app_ids: BTreeMap<String, AppId>,
    /// Apps that are deleted, and that their set is about to make again.
    pub absent: BTreeMap<String, AppId>,
    /// `None` while it is down.
    pub controller: Option<Controller>,
    /// The one that died last, with all that it knew.
    pub deceased: Option<Controller>,
    pub timeline: Vec<(Time, Fact)>,
    /// Calls of the planner, and writes that the controller has tried, so far.
    pub plans: u64,
    pub writes: u64,
    /// False if the ApplicationSet lists echelon's annotations in `preservedFields`.
    pub wipes_annotations: bool,
    /// How often the pods of a version that flaps come back before they stay down.
    pub flaps: u32,
    /// What each app's manifests hold. Empty if each has one workload, of the kind that it lists first.
    pub blueprints: Vec<Blueprint>,
    /// Every version has a PostSync hook, so a sync waits for health.
    pub has_hook: bool,
    /// The timeline holds each workload as it was before and after a write of echelon's.
    pub keeps_evidence: bool,
    pub(super) checks_answer: bool,
    pub checks_see_flaws: bool,
    /// How late the controller's watches are, beyond the usual.
    pub(super) watch_lag: TimeDelta,
    /// By the number of the write that they befall.
    pub(super) mishaps: HashMap<u64, Mishap>,
    /// Counts the controller's starts.
    pub(super) process: u32,
}

impl World {
    pub fn new(fleet: Fleet, timing: Timing, began: Time, seed: u64) -> Self {
        let mut world = Self {
            agenda: Agenda::new(began, timing, seed),
            began,
            git: Git::default(),
            hub: Hub::default(),
            members: Vec::new(),
            apps: Vec::new(),
            cluster_ids: BTreeMap::new(),
            app_ids: BTreeMap::new(),
            absent: BTreeMap::new(),
            controller: None,
            deceased: None,
            timeline: Vec::new(),
            plans: 0,
            writes: 0,
            wipes_annotations: true,
            flaps: 450,
            blueprints: fleet.blueprints,
            has_hook: fleet.has_hook,
            keeps_evidence: false,
            checks_answer: true,
            checks_see_flaws: true,
            watch_lag: TimeDelta::zero(),
            mishaps: HashMap::new(),
            process: 0,
        };
        world.hub.projects = fleet.projects.into_iter().map(Arc::new).collect();
        let clusters = Clusters::new(fleet.clusters.into_iter().map(Arc::new));
        for cluster in clusters.all() {
            world.add_member(cluster.clone());
        }
        // An app whose destination has no secret lives on a member that the controller does not know.
        let unknown = world.add_member(Arc::default());
        world.remove_member(unknown);
        for app in fleet.apps {
            let cluster = clusters.find(&app.destination);
            world.add_running_app(app, cluster.map_or(unknown, |(position, _)| position));
        }
        world.agenda.at(began, Due::Restart);
        world
    }

    pub fn now(&self) -> Time {
        self.agenda.now
    }

    pub fn add_rollout(&mut self, name: &str, spec: ProgressiveRolloutSpec) -> RolloutId {
        let id = self.hub.rollouts.len();
        let stored = Stored::new(name, format!("uid-{name}"), spec, self.hub.next_version());
        self.hub.rollouts.push(stored.clone());
        self.notify(Notice::Rollout(id, stored));
        id
    }

    pub fn act_after(&mut self, delay: TimeDelta, action: Action) {
        self.agenda.after(delay, Due::Act(Box::new(action)));
    }

    /// True if nothing will happen until someone acts.
    pub fn is_at_rest(&self) -> bool {
        self.agenda.next().is_none() && self.controller.as_ref().and_then(Controller::next_due).is_none()
    }

    /// Does the next thing that is due by `limit`. False if there is none.
    ///
    /// A plan comes after everything else that is due at the same time.
    pub fn step(&mut self, limit: Time) -> bool {
        let next = self.agenda.next().filter(|time| *time <= limit);
        let plan = self.controller.as_ref().and_then(Controller::next_due);
        let plan = plan.map(|(time, id)| (time.max(self.agenda.now), id));
        match plan.filter(|(time, _)| *time <= limit && next.is_none_or(|next| *time < next)) {
            Some((time, id)) => {
                self.agenda.now = time;
                self.reconcile(id);
            }
            None => match next.and_then(|_| self.agenda.pop()) {
                Some(due) => self.happen(due),
                None => return false,
            },
        }
        true
    }

    fn happen(&mut self, due: Due) {
        match due {
            Due::Act(action) => self.act(*action),
            Due::Poll(app) => self.compare(app, Depth::Git),
            Due::Compared(app, compared) => self.store_comparison(app, *compared),
            Due::Watched(app, view) => self.watched(app, view),
            Due::Pass(app, number) => self.pass(app, number),
            Due::DryRun(app, number) => self.work_on_dry_run(app, number),
            Due::Wipe(app) => {
                if std::mem::take(&mut self.apps[app].object.has_requeue_marks) {
                    self.publish(app);
                }
            }
            Due::Pods(app, position, changes) => self.move_pods(app, position, changes),
            Due::Controllers(app, position) => _ = self.run_controllers(app, position),
            Due::Scaled(app) => self.end_scaling(app),
            Due::Controller(process, notice) if process == self.process => self.receive(*notice),
            Due::Controller(..) => {}
            Due::Restart => self.start_controller(),
        }
    }

    pub(super) fn add_member(&mut self, secret: Arc<Cluster>) -> ClusterId {
        let id = self.members.len();
        self.cluster_ids.insert(secret.name.clone(), id);
        self.members.push(Member {
            secret,
            deleted: false,
            reach: Reach::Up,
            lag: TimeDelta::zero(),
            apps: Vec::new(),
        });
        id
    }

    pub(super) fn remove_member(&mut self, id: ClusterId) {
        self.members[id].deleted = true;
        self.cluster_ids.remove(&self.members[id].secret.name);
    }

    /// Adds an Application that has never been compared or synced.
    pub(super) fn add_app(&mut self, mut object: App, cluster: ClusterId) -> AppId {
        let id = self.apps.len();
        object.uid = format!("uid-{id}");
        object.version = self.hub.next_version();
        self.git.follow(&object.sources);
        self.app_ids.insert(object.name.clone(), id);
        self.members[cluster].apps.push(id);
        self.apps.push(Application::new(object, cluster, &self.blueprints));
        id
    }

    fn add_running_app(&mut self, object: App, cluster: ClusterId) {
        let id = self.add_app(object, cluster);
        let yesterday = self.agenda.argo_seconds() - 86_400;
        let app = &mut self.apps[id];
        app.is_founder = true;
        let since = self.agenda.now - TimeDelta::days(1);
        let running =
            |(position, blueprint): (_, &Blueprint)| Workload::running(*blueprint, &app.workload_name(position), since);
        let workloads = app.blueprints.iter().enumerate().map(running).collect();
        app.live = Live::running(workloads, &app.object.destination.namespace);
        app.cached = app.view();
        let object = &mut app.object;
        let target = self.git.head(&object.sources);
        object.comparison =
            Comparison { status: SyncStatus::Synced, target: Some(target.clone()), ..Comparison::default() };
        object.last_sync = Some(FullSync { started: yesterday, target });
        // A commit here moves the branches that the apps sync, as a hydration would.
        object.hydration = None;
        (object.health, object.health_changed) = (Health::Healthy, Some(yesterday));
        (object.operation, object.dry_run, object.error, object.refresh_pending) = (None, None, None, false);
    }
}
