//! Member clusters: what they really run, whatever Argo CD believes.

use std::sync::Arc;

use chrono::TimeDelta;

use super::agenda::{AppId, ClusterId, Due};
use super::git::{Flaw, Manifest};
use super::workload::Workload;
use super::{Action, Fact, World};
use crate::model::{Cluster, Health, Time, WorkloadKind, WorkloadState};

/// How long a version that [`Flaw::DegradesLater`] or [`Flaw::CrashesLater`] looks well.
pub const GRACE: TimeDelta = TimeDelta::minutes(1);
const FLAP: TimeDelta = TimeDelta::seconds(4);
const KILLS_AFTER: TimeDelta = TimeDelta::seconds(5);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    #[default]
    Up,
    /// Calls fail at once.
    Refusing,
    /// Calls hang.
    Silent,
}

pub struct Member {
    pub secret: Arc<Cluster>,
    pub deleted: bool,
    pub reach: Reach,
    /// How late Argo CD's watch of it is, beyond the usual.
    pub lag: TimeDelta,
    pub apps: Vec<AppId>,
}

/// An app's resources in its cluster.
#[derive(Default)]
pub struct Live {
    /// `None` until its first sync.
    pub workload: Option<Workload>,
    /// Someone has edited a resource by hand.
    pub drifted: bool,
    /// A mutating webhook edits a resource each time that it is applied.
    pub mutated: bool,
    /// The resource that a version may remove is gone.
    pub pruned: bool,
    /// Where they are, which is where the app pointed when it was last synced.
    pub namespace: Arc<str>,
    /// Counts changes to the workload, so that a timer from before one is dropped.
    changes: u32,
    watched_at: Time,
}

/// What Argo CD's cache holds of them.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub namespace: Arc<str>,
    pub manifest: Option<Manifest>,
    pub edited: bool,
    pub pruned: bool,
    pub health: Health,
}

impl Live {
    pub fn running(kind: WorkloadKind, namespace: &str) -> Self {
        let workload = Some(Workload::running(kind, Manifest::default()));
        Self { workload, namespace: namespace.into(), ..Self::default() }
    }

    /// Deletes the resources.
    pub fn clear(&mut self) {
        (self.workload, self.drifted, self.pruned) = (None, false, false);
    }

    pub fn manifest(&self) -> Option<Manifest> {
        self.workload.as_ref().map(|workload| workload.template)
    }

    pub fn view(&self) -> View {
        View {
            namespace: self.namespace.clone(),
            manifest: self.manifest(),
            edited: self.drifted || self.mutated,
            pruned: self.pruned,
            health: self.workload.as_ref().map_or(Health::Missing, Workload::health),
        }
    }
}

impl World {
    pub fn member_of(&self, id: AppId) -> &Member {
        &self.members[self.apps[id].cluster]
    }

    pub fn has_flaw(&self, id: AppId, manifest: Manifest, flaw: Flaw) -> bool {
        let cluster = &self.member_of(id).secret.name;
        self.git.flaws(manifest, cluster).any(|found| found == flaw)
    }

    pub fn removes_resource(&self, id: AppId, manifest: Manifest) -> bool {
        self.has_flaw(id, manifest, Flaw::RemovesResource) || self.has_flaw(id, manifest, Flaw::PruneConfirm)
    }

    /// Applies a manifest, and says whether that changed the workload.
    pub(super) fn apply(&mut self, id: AppId, manifest: Manifest, prune: bool) -> bool {
        if self.has_flaw(id, manifest, Flaw::Empties) {
            let empties = prune && self.apps[id].live.workload.is_some();
            if empties {
                self.apps[id].live.clear();
                self.record(Fact::Emptied { app: id });
                self.workload_changed(id);
            }
            return empties;
        }
        let removes = self.removes_resource(id, manifest);
        let app = &mut self.apps[id];
        let kind = app.workload_kind();
        // An operation cannot pin the destination, so it goes where the spec points now.
        if *app.live.namespace != app.object.destination.namespace {
            app.live.namespace = app.object.destination.namespace.as_str().into();
            if app.live.workload.take().is_some() {
                let namespace = app.live.namespace.clone();
                self.record(Fact::Moved { app: id, namespace });
            }
        }
        let app = &mut self.apps[id];
        app.live.drifted = false;
        app.live.pruned = removes && (prune || app.live.pruned);
        let changed = app.live.manifest() != Some(manifest);
        if changed {
            // A first install has no steps.
            let first = || Workload::running(kind, manifest);
            app.live.workload.get_or_insert_with(first).set_template(manifest);
            self.record(Fact::Applied { app: id, manifest });
            self.workload_changed(id);
        } else {
            self.show_argocd(id);
        }
        changed
    }

    /// Tells those who watch it, and lets its controller go on.
    pub(super) fn workload_changed(&mut self, id: AppId) {
        let live = &mut self.apps[id].live;
        live.changes += 1;
        let changes = live.changes;
        let state = live.workload.as_ref().map(Workload::state);
        let delay = match state {
            Some(WorkloadState::Stale) => Some(self.agenda.draw(|timing| &timing.call)),
            Some(WorkloadState::Moving) => Some(self.agenda.draw(|timing| &timing.pods)),
            Some(WorkloadState::Done | WorkloadState::RolledBack) => self.next_strike(id),
            _ => None,
        };
        if let Some(delay) = delay {
            self.agenda.after(delay, Due::Pods(id, changes));
        }
        self.show_pods(id);
    }

    fn show_pods(&mut self, id: AppId) {
        let live = &self.apps[id].live;
        let state = live.workload.as_ref().map_or(WorkloadState::Stale, Workload::state);
        self.record(Fact::Pods { app: id, state, health: live.view().health });
        self.show_argocd(id);
        self.read_again(id);
    }

    /// How long until the flaw of a workload that has rolled out shows, if it has yet to.
    fn next_strike(&self, id: AppId) -> Option<TimeDelta> {
        let strikes = self.apps[id].live.workload.as_ref()?.strikes;
        match self.pod_flaw(id)? {
            // It ends on an odd count, with its pods down.
            Flaw::Flaps => (strikes <= 2 * self.flaps).then_some(FLAP),
            Flaw::KillsCluster => (strikes == 0).then_some(KILLS_AFTER),
            _ => (strikes == 0).then_some(GRACE),
        }
    }

    pub(super) fn scale(&mut self, id: AppId, length: TimeDelta) -> Option<()> {
        self.apps[id].live.workload.as_mut()?.scalings += 1;
        self.agenda.after(length, Due::Scaled(id));
        self.show_pods(id);
        Some(())
    }

    pub(super) fn end_scaling(&mut self, id: AppId) {
        if let Some(workload) = self.apps[id].live.workload.as_mut().filter(|workload| workload.scalings > 0) {
            workload.scalings -= 1;
            self.show_pods(id);
        }
    }

    pub(super) fn move_pods(&mut self, id: AppId, changes: u32) {
        let flaw = self.pod_flaw(id);
        let live = &mut self.apps[id].live;
        let workload = live.workload.as_mut().filter(|_| live.changes == changes);
        let Some(workload) = workload else {
            return;
        };
        if flaw == Some(Flaw::KillsCluster) && workload.is_finished() {
            workload.strikes += 1;
            self.act(Action::SetReach(self.member_of(id).secret.name.clone(), Reach::Silent));
        } else if workload.advance(flaw) {
            self.workload_changed(id);
        }
    }

    pub fn pod_flaw(&self, id: AppId) -> Option<Flaw> {
        let serving = self.apps[id].live.workload.as_ref()?.serving();
        [Flaw::Degraded, Flaw::NeverReady, Flaw::DegradesLater, Flaw::CrashesLater, Flaw::Flaps, Flaw::KillsCluster]
            .into_iter()
            .find(|flaw| self.has_flaw(id, serving, *flaw))
    }

    /// Argo CD hears nothing from a member that is cut off, and goes on believing its cache.
    pub(super) fn show_argocd(&mut self, id: AppId) {
        let Member { reach, lag, .. } = *self.member_of(id);
        if reach == Reach::Up {
            let arrives = self.agenda.now + lag + self.agenda.draw(|timing| &timing.member_watch);
            let live = &mut self.apps[id].live;
            live.watched_at = live.watched_at.max(arrives);
            self.agenda.at(live.watched_at, Due::Watched(id, live.view()));
        }
    }

    pub(super) fn set_reach(&mut self, cluster: ClusterId, reach: Reach) {
        self.members[cluster].reach = reach;
        for id in self.members[cluster].apps.clone() {
            self.show_argocd(id);
            self.read_again(id);
        }
    }
}
