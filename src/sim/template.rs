//! The ApplicationSet controller: it edits, makes and deletes Applications, one at a time.

use std::sync::Arc;

use chrono::TimeDelta;

use super::agenda::{AppId, ClusterId};
use super::argocd::Depth;
use super::cache::Notice;
use super::{Action, Change, Fleet, Layout, World};
use crate::model::{App, Comparison, Health};

/// The time that it takes from one app to the next.
const PACE: TimeDelta = TimeDelta::milliseconds(100);

#[derive(Clone, Debug)]
pub struct Renaming {
    /// Is added to each name.
    pub suffix: String,
    /// What else the same edit changes.
    pub change: Option<Change>,
    /// The old app takes its resources with it. Otherwise the new one finds them running.
    pub cascade: bool,
}

impl World {
    /// An edit of the template also holds for an app that is about to be made again.
    pub(super) fn templated(&self, name: &str) -> Option<AppId> {
        self.app_ids.get(name).or(self.absent.get(name)).copied()
    }

    pub(super) fn edit_each_app(&mut self, edit: impl Fn(&str) -> Option<Action>) {
        let names = self.app_ids.keys().chain(self.absent.keys());
        self.one_by_one(names.filter_map(|name| edit(name)).collect());
    }

    fn one_by_one(&mut self, edits: Vec<Action>) {
        for (turn, edit) in (0..).zip(edits) {
            self.act_after(PACE * turn, edit);
        }
    }

    pub(super) fn edit_sources(&mut self, id: AppId, change: &Change, layout: Option<Layout>) {
        if self.set_sources(id, change, layout) {
            self.apps[id].object.comparison = Comparison::default();
            self.introduce(id);
        }
    }

    /// False if they were so already.
    fn set_sources(&mut self, id: AppId, change: &Change, layout: Option<Layout>) -> bool {
        let object = &mut self.apps[id].object;
        let layout = layout.unwrap_or_else(|| Layout::of(&object.sources));
        let sources = layout.sources(&change.version);
        let changed = sources != object.sources;
        if changed {
            self.git.follow(&sources);
            self.git.bake_into(&sources, change);
            object.sources = sources;
        }
        changed
    }

    pub(super) fn edit_namespace(&mut self, id: AppId, namespace: String) {
        let object = &mut self.apps[id].object;
        if object.destination.namespace != namespace {
            object.destination.namespace = namespace;
            object.comparison = Comparison::default();
            self.introduce(id);
        }
    }

    pub(super) fn rename_app(&mut self, old: AppId, renaming: &Renaming) {
        let mut object = without_status(self.apps[old].object.clone());
        object.name += &renaming.suffix;
        if self.templated(&object.name).is_some() {
            return;
        }
        self.delete_app(old, renaming.cascade);
        let id = self.add_app(object, self.apps[old].cluster);
        if let Some(change) = &renaming.change {
            self.set_sources(id, change, None);
        }
        let mut live = std::mem::take(&mut self.apps[old].live);
        // Argo CD's tracking annotation still names the old app.
        live.drifted = live.manifest().is_some();
        // The timers that would end these are the old app's.
        live.workloads.iter_mut().for_each(|workload| *workload.scalings() = 0);
        self.apps[id].live = live;
        self.apps[id].cached = self.apps[id].view();
        self.introduce(id);
        self.stir_all(id);
    }

    pub(super) fn add_component(&mut self, component: &str, change: Option<&Change>) {
        let add = |cluster: &String| Action::AddApp {
            cluster: cluster.clone(),
            component: component.to_owned(),
            change: change.cloned(),
        };
        self.one_by_one(self.cluster_ids.keys().map(add).collect());
    }

    /// The new app has the set, the sources and the workloads of the cluster's newest.
    pub(super) fn add_sibling(&mut self, cluster: ClusterId, component: &str, change: Option<&Change>) -> Option<()> {
        let member = &self.members[cluster];
        let sibling = &self.apps[*member.apps.last()?];
        let mut object = Fleet::app(sibling.object.set.as_deref()?, &member.secret, component, &sibling.object.sources);
        Fleet::equip(&mut object, &sibling.blueprints, component);
        object.project = Arc::clone(&sibling.object.project);
        if self.templated(&object.name).is_some() {
            return None;
        }
        let id = self.add_app(object, cluster);
        if let Some(change) = change {
            self.set_sources(id, change, None);
        }
        self.introduce(id);
        Some(())
    }

    pub(super) fn delete_app(&mut self, id: AppId, cascade: bool) {
        let app = &mut self.apps[id];
        let name = app.object.name.clone();
        self.absent.retain(|_, absent| *absent != id);
        if !app.deleted {
            app.delete();
            self.app_ids.remove(&name);
            self.notify(Notice::AppDeleted(name));
        }
        if cascade {
            let app = &mut self.apps[id];
            app.live.clear();
            app.cached = app.view();
            self.stir_all(id);
        }
    }

    pub(super) fn remake_app(&mut self, name: &str) -> Option<()> {
        let (name, id) = self.absent.remove_entry(name)?;
        self.app_ids.insert(name, id);
        let app = &mut self.apps[id];
        app.deleted = false;
        app.object = without_status(app.object.clone());
        app.object.uid = format!("uid-{id}-{}", self.hub.next_version());
        self.introduce(id);
        Some(())
    }

    /// Stores a new Application, or a new spec, and has Argo CD compare it.
    pub(super) fn introduce(&mut self, id: AppId) {
        self.publish(id);
        self.compare(id, Depth::Git);
    }
}

fn without_status(app: App) -> App {
    App {
        comparison: Comparison::default(),
        health: Health::Unknown,
        health_changed: None,
        error: None,
        refresh_pending: false,
        operation: None,
        dry_run: None,
        last_sync: None,
        has_requeue_marks: false,
        ..app
    }
}
