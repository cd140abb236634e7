//! The cache at one moment, as far as it concerns one rollout.

use std::sync::Arc;

use super::namespace::{Entry, Namespace};
use super::{Cache, RolloutId, State};
use crate::argocd::{self, Access, Settings};
use crate::model::{
    App, AppSet, Clusters, Dependency, OlderRollout, Peers, Project, Time, cycle_through, upstreams_of,
};
use crate::store::{Policy, Rollout};

pub struct View {
    /// Everything that was seen before this time is in the view, and nothing seen after it.
    pub now: Time,
    pub rollout: Arc<Rollout>,
    pub policy: Option<Arc<Policy>>,
    pub set: Option<AppSet>,
    pub apps: Arc<Vec<Arc<App>>>,
    pub clusters: Arc<Clusters>,
    pub projects: Arc<[Arc<Project>]>,
    pub access: Arc<Access>,
    pub older_rollouts: Vec<OlderRollout>,
    /// The rosters of the other rollouts are for the worker to load.
    pub peers: Peers,
}

impl Cache {
    /// `None` if the rollout is gone, or a feed that it depends on is down.
    pub fn view(&self, id: &RolloutId) -> Option<View> {
        let mut state = self.state();
        if state.down.iter().any(|feed| feed.concerns(&id.namespace)) {
            return None;
        }
        let State { namespaces, secrets, app_projects, settings, clusters, projects, access, .. } = &mut *state;
        let (namespace, clusters) = (namespaces.get_mut(&id.namespace)?, State::clusters(clusters, secrets));
        namespace.configure_arbiter(|| clusters.clone());
        let entry = namespace.rollouts.get(id.name.as_str()).filter(|entry| entry.rollout.uid() == id.uid)?;
        let apps = namespace.apps_of(entry);
        let unset = Settings::default();
        let settings = settings.values().next().unwrap_or(&unset);
        let globals = &settings.global_projects;
        Some(View {
            now: self.clock.now(),
            rollout: entry.rollout.clone(),
            policy: entry.policy().and_then(|name| namespace.policies.get(name)).cloned(),
            set: entry.set().and_then(|name| namespace.sets.get(name)).copied(),
            clusters,
            projects: projects.get_or_insert_with(|| argocd::projects(app_projects.values(), globals).into()).clone(),
            access: access.get_or_insert_with(|| Arc::new(Access::new(app_projects.values(), settings))).clone(),
            peers: peers(namespace, entry),
            older_rollouts: older_rollouts(namespace, entry, &apps),
            apps: apps.into(),
        })
    }
}

fn peers(namespace: &Namespace, entry: &Entry) -> Peers {
    let name = entry.rollout.name();
    let spec_of = |name: &str| Some(&namespace.rollouts.get(name)?.rollout.object.spec);
    let dependency = |it: &Entry| Dependency {
        name: it.rollout.name().to_owned(),
        uid: it.rollout.uid().to_owned(),
        follows_another: it.after().is_some(),
        claim: it.claim.clone(),
        status: it.rollout.clone(),
        rosters: Vec::new(),
        apps: namespace.apps_of(it),
    };
    let named = entry.rollout.object.spec.dependencies().filter_map(|name| namespace.rollouts.get(name));
    let upstreams = upstreams_of(name, spec_of).into_iter().filter_map(|name| namespace.rollouts.get(name));
    Peers {
        dependencies: named
            .filter(|it| it.rollout.object.metadata.deletion_timestamp.is_none())
            .map(dependency)
            .collect(),
        upstreams: upstreams.map(dependency).collect(),
        has_dependents: namespace.has_dependents(name),
        cycle: cycle_through(name, spec_of),
        share: namespace.arbiter.share(name),
    }
}

/// Oldest first. Creation times are whole seconds, so names break ties.
fn older_rollouts(namespace: &Namespace, entry: &Entry, apps: &[Arc<App>]) -> Vec<OlderRollout> {
    fn age(entry: &Entry) -> impl Ord + use<'_> {
        (&entry.rollout.object.metadata.creation_timestamp, entry.rollout.name())
    }
    let older = namespace.rivals_of(entry, apps).filter(|other| age(other) < age(entry));
    let mut older: Vec<_> = older.collect();
    older.sort_by_key(|entry| age(entry));
    let older_rollouts = older
        .into_iter()
        .filter_map(|entry| Some(OlderRollout { name: entry.rollout.name().to_owned(), claim: entry.claim.clone()? }));
    older_rollouts.collect()
}
