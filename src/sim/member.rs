//! Member clusters: what they really run, whatever Argo CD believes.

use std::sync::Arc;

use chrono::TimeDelta;

use super::agenda::{AppId, ClusterId, Due};
use super::git::{Flaw, Manifest};
use super::workloads::{Blueprint, Build, Workload};
use super::{Fact, World};
use crate::model::{Cluster, Health, Time};

/// In the order in which they count, if a version has several.
const POD_FLAWS: [Flaw; 6] =
    [Flaw::Degraded, Flaw::NeverReady, Flaw::DegradesLater, Flaw::CrashesLater, Flaw::Flaps, Flaw::KillsCluster];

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
    /// In the order of its blueprints. Empty until its first sync.
    pub workloads: Vec<Workload>,
    /// Its first sync has yet to reach a later wave.
    lacks_a_wave: bool,
    /// Someone has edited a resource by hand.
    pub drifted: bool,
    /// A mutating webhook edits a resource each time that it is applied.
    pub mutated: bool,
    /// The resource that a version may remove is gone.
    pub pruned: bool,
    /// Where they are, which is where the app pointed when it was last synced.
    pub namespace: Arc<str>,
    /// Counts changes to its workloads, to give each timer a number of its own.
    pub(super) changes: u32,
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
    /// Of those that are in no later wave.
    pub early_health: Health,
}

impl Live {
    pub fn running(workloads: Vec<Workload>, namespace: &str) -> Self {
        Self { workloads, namespace: namespace.into(), ..Self::default() }
    }

    /// Deletes the resources.
    pub fn clear(&mut self) {
        (self.workloads, self.lacks_a_wave, self.drifted, self.pruned) = (Vec::new(), false, false, false);
    }

    /// The template of its first workload.
    pub fn manifest(&self) -> Option<Manifest> {
        self.workloads.first().map(Workload::template)
    }

    /// Some workload has another template than the first, or is not there yet.
    fn is_mixed(&self) -> bool {
        self.lacks_a_wave || self.workloads.iter().skip(1).any(|workload| Some(workload.template()) != self.manifest())
    }

    /// Every pod of every workload runs one version and is ready.
    pub fn is_well(&self) -> bool {
        !self.workloads.is_empty() && !self.is_mixed() && self.workloads.iter().all(Workload::is_well)
    }

    pub fn view(&self, blueprints: &[Blueprint]) -> View {
        let worst = |count: usize| {
            let healths = self.workloads.iter().take(count).map(Workload::health);
            let missing = (self.workloads.len() < count).then_some(Health::Missing);
            healths.chain(missing).max_by_key(|health| severity(*health)).unwrap_or(Health::Missing)
        };
        View {
            namespace: self.namespace.clone(),
            manifest: self.manifest(),
            edited: self.drifted || self.mutated || self.is_mixed(),
            pruned: self.pruned,
            health: worst(blueprints.len()),
            early_health: worst(blueprints.iter().filter(|blueprint| !blueprint.is_in_later_wave).count()),
        }
    }
}

fn severity(health: Health) -> Option<usize> {
    use Health::{Degraded, Healthy, Missing, Progressing, Suspended, Unknown};
    [Healthy, Suspended, Progressing, Missing, Degraded, Unknown].iter().position(|it| *it == health)
}

impl World {
    pub fn member_of(&self, id: AppId) -> &Member {
        &self.members[self.apps[id].cluster]
    }

    pub fn has_flaw(&self, id: AppId, manifest: Manifest, flaw: Flaw) -> bool {
        let cluster = &self.member_of(id).secret.name;
        self.git.flaws(manifest, cluster, None).any(|found| found == flaw)
    }

    pub fn removes_resource(&self, id: AppId, manifest: Manifest) -> bool {
        self.has_flaw(id, manifest, Flaw::RemovesResource) || self.has_flaw(id, manifest, Flaw::PruneConfirm)
    }

    /// Applies a manifest but for its later wave, and says whether that changed a workload.
    pub(super) fn apply(&mut self, id: AppId, manifest: Manifest, prune: bool) -> bool {
        if self.has_flaw(id, manifest, Flaw::Empties) {
            let empties = prune && self.apps[id].live.manifest().is_some();
            if empties {
                self.apps[id].live.clear();
                self.record(Fact::Emptied { app: id });
                self.stir_all(id);
            }
            return empties;
        }
        let removes = self.removes_resource(id, manifest);
        let app = &mut self.apps[id];
        // An operation cannot pin the destination, so it goes where the spec points now.
        if *app.live.namespace != app.object.destination.namespace {
            app.live.namespace = app.object.destination.namespace.as_str().into();
            if !std::mem::take(&mut app.live.workloads).is_empty() {
                let namespace = app.live.namespace.clone();
                self.record(Fact::Moved { app: id, namespace });
            }
        }
        let live = &mut self.apps[id].live;
        live.drifted = false;
        live.pruned = removes && (prune || live.pruned);
        self.apply_wave(id, manifest, false)
    }

    /// Gives the workloads of one wave their template, and says whether that changed any.
    pub(super) fn apply_wave(&mut self, id: AppId, manifest: Manifest, is_later: bool) -> bool {
        let (blueprints, mut changed) = (self.apps[id].blueprints.clone(), Vec::new());
        for (position, blueprint) in blueprints.iter().enumerate().filter(|(_, it)| it.is_in_later_wave == is_later) {
            let workloads = &self.apps[id].live.workloads;
            if position > workloads.len() || workloads.get(position).is_some_and(|it| it.template() == manifest) {
                continue;
            }
            let (build, app) = (self.build(id, position, manifest), &mut self.apps[id]);
            match app.live.workloads.get_mut(position) {
                Some(workload) => workload.set_template(build),
                // A first install has no steps.
                None => app.live.workloads.push(Workload::new(*blueprint, &app.workload_name(position), build)),
            }
            changed.push(position);
        }
        let live = &mut self.apps[id].live;
        live.lacks_a_wave = (1..blueprints.len()).contains(&live.workloads.len());
        match changed.first() {
            Some(0) => self.record(Fact::Applied { app: id, manifest }),
            Some(_) => {}
            None => self.show_argocd(id),
        }
        changed.iter().for_each(|position| self.stir(id, *position));
        !changed.is_empty()
    }

    /// How a version behaves in one workload of an app.
    pub fn build(&self, id: AppId, position: usize, manifest: Manifest) -> Build {
        Build {
            manifest,
            image: self.git.label(manifest),
            pod_flaw: self.flaw_among(&POD_FLAWS, id, position, manifest),
            metric_flaw: self.flaw_among(&[Flaw::BadMetric, Flaw::UnclearMetric], id, position, manifest),
        }
    }

    fn flaw_among(&self, flaws: &[Flaw], id: AppId, position: usize, manifest: Manifest) -> Option<Flaw> {
        let (cluster, suffix) = (&self.member_of(id).secret.name, self.apps[id].blueprints[position].suffix);
        flaws.iter().copied().find(|flaw| self.git.flaws(manifest, cluster, Some(suffix)).any(|found| found == *flaw))
    }

    /// What is wrong with the newest pods of a workload.
    pub(super) fn flaw_of(&self, id: AppId, position: usize) -> Option<Flaw> {
        self.flaw_among(&POD_FLAWS, id, position, self.apps[id].live.workloads.get(position)?.serving())
    }

    pub fn pod_flaw(&self, id: AppId) -> Option<Flaw> {
        (0..self.apps[id].live.workloads.len()).find_map(|position| self.flaw_of(id, position))
    }

    /// Argo CD hears nothing from a member that is cut off, and goes on believing its cache.
    pub(super) fn show_argocd(&mut self, id: AppId) {
        let Member { reach, lag, .. } = *self.member_of(id);
        if reach == Reach::Up {
            let arrives = self.agenda.now + lag + self.agenda.draw(|timing| &timing.member_watch);
            let app = &mut self.apps[id];
            app.live.watched_at = app.live.watched_at.max(arrives);
            self.agenda.at(app.live.watched_at, Due::Watched(id, app.view()));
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
