//! Argo CD's Applications, and how it compares them with Git and with its cache of their clusters.

use std::sync::Arc;

use super::World;
use super::agenda::{AppId, ClusterId, Due};
use super::cache::Notice;
use super::git::Flaw;
use super::member::{Live, View};
use super::operation::Running;
use super::workloads::{Blueprint, Shape};
use crate::model::{App, Comparison, Health, Leftovers, SyncStatus, Target};

pub struct Application {
    /// As the API server holds it.
    pub object: App,
    pub cluster: ClusterId,
    /// It was there when the world began.
    pub is_founder: bool,
    pub deleted: bool,
    /// Its workloads, those of a later wave last.
    pub blueprints: Arc<[Blueprint]>,
    pub live: Live,
    pub cached: View,
    pub running: Option<Running>,
    /// What its dry run is pinned to, and whether the pass under way hangs on a silent member.
    pub rehearsing: Option<(Target, bool)>,
    /// Counts the passes that were scheduled, of any operation.
    pub passes: u32,
    comparing: bool,
    queued: Option<Depth>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// A resource has changed: compare with the revisions of last time.
    Resources,
    Git,
}

/// Worked out when a comparison begins, so it can be out of date when it is written.
pub struct Compared {
    uid: String,
    namespace: String,
    target: Target,
    comparison: Comparison,
    health: Health,
    answers_refresh: bool,
}

impl Application {
    /// Without blueprints it has one workload, of the kind that it lists first.
    pub fn new(object: App, cluster: ClusterId, blueprints: &[Blueprint]) -> Self {
        let usual = [object.workloads.first().map_or(Shape::Deployment, |first| Shape::of(first.kind)).into()];
        let (live, blueprints) = (Live::default(), if blueprints.is_empty() { &usual } else { blueprints });
        Self {
            object,
            cluster,
            is_founder: false,
            deleted: false,
            cached: live.view(blueprints),
            blueprints: blueprints.into(),
            live,
            running: None,
            rehearsing: None,
            passes: 0,
            comparing: false,
            queued: None,
        }
    }

    /// Deletes the Application, and with it all that Argo CD was doing for it.
    pub fn delete(&mut self) {
        (self.deleted, self.running, self.comparing, self.queued) = (true, None, false, None);
    }

    /// An operation or a dry run has not ended.
    pub fn is_occupied(&self) -> bool {
        self.object.is_busy() || self.object.is_in_a_dry_run()
    }

    /// How its resources are now, which Argo CD's cache has yet to learn.
    pub fn view(&self) -> View {
        self.live.view(&self.blueprints)
    }

    pub fn workload_name(&self, position: usize) -> String {
        let first = self.object.workloads.first().map_or("", |first| &first.name);
        format!("{first}{}", self.blueprints[position].suffix)
    }
}

impl World {
    /// Stores the Application under a new version.
    pub(super) fn publish(&mut self, id: AppId) {
        let app = &mut self.apps[id];
        if !app.deleted {
            app.object.version = self.hub.next_version();
            let object = app.object.clone();
            self.notify(Notice::App(Box::new(object)));
        }
    }

    pub(super) fn ask_refresh(&mut self, id: AppId) {
        if !std::mem::replace(&mut self.apps[id].object.refresh_pending, true) {
            self.publish(id);
            self.compare(id, Depth::Git);
        }
    }

    pub(super) fn watched(&mut self, id: AppId, view: View) {
        if self.apps[id].cached != view {
            self.apps[id].cached = view;
            self.compare(id, Depth::Resources);
            self.nudge_operation(id);
        }
    }

    /// Begins a comparison, or queues it behind the one under way.
    pub(super) fn compare(&mut self, id: AppId, depth: Depth) {
        let app = &mut self.apps[id];
        if app.deleted {
            return;
        }
        if std::mem::replace(&mut app.comparing, true) {
            app.queued = app.queued.max(Some(depth));
            return;
        }
        let (object, health) = (&app.object, app.cached.health);
        let answers_refresh = object.refresh_pending;
        let target = match &object.comparison.target {
            Some(last) if depth == Depth::Resources && !answers_refresh => last.clone(),
            _ => self.git.head(&object.sources),
        };
        let (uid, namespace) = (object.uid.clone(), object.destination.namespace.clone());
        let compared = Compared { uid, namespace, comparison: self.diff(id, &target), target, health, answers_refresh };
        let delay = self.agenda.draw(|timing| &timing.compare);
        self.agenda.after(delay, Due::Compared(id, Box::new(compared)));
    }

    fn diff(&self, id: AppId, target: &Target) -> Comparison {
        let Application { object, cached, .. } = &self.apps[id];
        let wanted = self.git.render(&object.name, target);
        if self.has_flaw(id, wanted, Flaw::DoesNotRender) {
            return Comparison { status: SyncStatus::Unknown, ..Comparison::default() };
        }
        if self.has_flaw(id, wanted, Flaw::Empties) {
            let empties = cached.manifest.is_some();
            let (status, leftovers) = if empties {
                (SyncStatus::OutOfSync, Leftovers::Prunable)
            } else {
                (SyncStatus::Synced, Leftovers::No)
            };
            return Comparison { status, target: Some(target.clone()), leftovers, empties, kept_mark: None };
        }
        let in_place = *cached.namespace == object.destination.namespace;
        let applied = cached.manifest == Some(wanted) && in_place && !cached.edited;
        let (status, leftovers) = match (self.removes_resource(id, wanted), cached.pruned) {
            (true, false) if applied => (SyncStatus::OutOfSync, Leftovers::Prunable),
            (removes, pruned) if applied && removes == pruned => (SyncStatus::Synced, Leftovers::No),
            _ => (SyncStatus::OutOfSync, Leftovers::No),
        };
        Comparison { status, target: Some(target.clone()), leftovers, ..Comparison::default() }
    }

    pub(super) fn store_comparison(&mut self, id: AppId, compared: Compared) {
        let app = &mut self.apps[id];
        let object = &mut app.object;
        if app.deleted || compared.uid != object.uid {
            return;
        }
        let same_spec = compared.target.sources == object.sources && compared.namespace == object.destination.namespace;
        let comparison = match same_spec {
            true => compared.comparison,
            false => Comparison::default(),
        };
        let changed = compared.answers_refresh || object.comparison != comparison || object.health != compared.health;
        if object.health != compared.health {
            object.health_changed = Some(self.agenda.argo_seconds());
        }
        object.error = (comparison.status == SyncStatus::Unknown)
            .then(|| "Failed to load target state: failed to generate manifest".to_owned());
        object.comparison = comparison;
        object.health = compared.health;
        object.refresh_pending &= !compared.answers_refresh;
        app.comparing = false;
        let queued = app.queued.take();
        if changed {
            self.publish(id);
        }
        if let Some(depth) = queued {
            self.compare(id, depth);
        }
    }
}
