//! What the watches have seen, slim and indexed, and which rollouts each change touches.
//!
//! One lock guards it all. Objects are decoded before it is taken, and plans run on a [`View`]
//! after it is released, so it is only ever held to move pointers.

mod listed;
mod namespace;
mod notifiers;
mod relation;
#[cfg(test)]
mod tests;
mod touch;
mod turns;
mod view;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, watch};

pub use self::listed::Listed;
use self::namespace::Namespace;
pub use self::notifiers::Bulletin;
use self::notifiers::Bulletins;
pub use self::touch::{Touch, Touched, Urgency};
pub use self::view::View;
use super::clock::Clock;
use super::pace::Traffic;
use super::shard::Shard;
use crate::argocd::{self, Access, AppProject, Settings, SimilarApps};
use crate::hub::{ALL_NAMESPACES, Identity, Kind};
use crate::model::{App, Cluster, Clusters, Project, Roster, Time};
use crate::store::{Budget, Notifier, Policy, Rollout};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FeedId {
    pub kind: Kind,
    pub namespace: String,
}

impl FeedId {
    /// The kinds that live beside a rollout.
    pub const LOCAL: [Kind; 6] =
        [Kind::ROLLOUT, Kind::POLICY, Kind::BUDGET, Kind::NOTIFIER, Kind::APPLICATION, Kind::APPLICATION_SET];
    /// Those that live in Argo CD's namespace, and concern every rollout.
    pub const GLOBAL: [Kind; 3] = [Kind::CLUSTER_SECRET, Kind::PROJECT, Kind::SETTINGS];

    fn concerns(&self, namespace: &str) -> bool {
        Self::GLOBAL.contains(&self.kind) || [namespace, ALL_NAMESPACES].contains(&self.namespace.as_str())
    }
}

impl fmt::Display for FeedId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.kind, self.namespace)
    }
}

/// A rollout, and not a later one of the same name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RolloutId {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

#[derive(Default)]
pub struct Cache {
    state: Mutex<State>,
    pub clock: Clock,
    pub traffic: Traffic,
    /// Told when a rollout comes, goes or changes its labels.
    pub rollouts_changed: Notify,
    /// Told when the status of a budget may have changed, or an arbiter has yet to learn of a change.
    pub budgets_changed: Notify,
    apps_changed: watch::Sender<()>,
    /// Told when a notifier comes, goes or is edited.
    pub notifiers_changed: Notify,
    bulletins: Bulletins,
}

#[derive(Default)]
struct State {
    namespaces: HashMap<String, Namespace>,
    secrets: BTreeMap<String, Arc<Cluster>>,
    app_projects: BTreeMap<String, AppProject>,
    settings: BTreeMap<String, Settings>,
    /// Built from the three above when a plan needs them, so a burst of changes builds them once.
    clusters: Option<Arc<Clusters>>,
    projects: Option<Arc<[Arc<Project>]>>,
    access: Option<Arc<Access>>,
    /// The feeds that have not listed, or may be missing changes.
    down: BTreeSet<FeedId>,
}

impl Cache {
    /// Takes in one version of an object. `gap` is true if earlier ones may have been missed.
    pub fn put(&self, kind: Kind, identity: &Identity, json: &str, gap: bool) {
        let Identity { namespace, name, .. } = identity;
        match kind {
            Kind::APPLICATION => self.put_app(identity, gap, |similar| argocd::app(json, similar)),
            // The echo of a status that this process has written.
            Kind::ROLLOUT if self.version(kind, identity) == Some(identity.version()) => {}
            Kind::ROLLOUT => {
                let rollout = Arc::new(Rollout::decode(json));
                self.bulletins.post(Bulletin::Rollout(rollout.clone()));
                if self.state().namespace(namespace).put_rollout(rollout, true) {
                    self.note_other_rollouts();
                }
            }
            Kind::APPLICATION_SET => {
                let set = argocd::app_set(json);
                self.state().namespace(namespace).set_app_set(name, Some(set));
            }
            Kind::POLICY => {
                let policy = Arc::new(Policy::decode(json));
                self.state().namespace(namespace).set_policy(name, Some(policy));
            }
            Kind::BUDGET => self.set_budget(namespace, name, Some(Arc::new(Budget::decode(json)))),
            Kind::NOTIFIER => self.set_notifier(namespace, name, Some(Notifier::decode(json))),
            Kind::CLUSTER_SECRET => self.set_secret(name, Some(Arc::new(argocd::cluster(json)))),
            Kind::PROJECT => self.set_project(name, Some(argocd::project(json))),
            Kind::SETTINGS => self.set_settings(name, Some(argocd::settings(json))),
            _ => {}
        }
    }

    /// As [`Self::put`]. `read` is called only if that version is news.
    pub fn put_app(&self, identity: &Identity, gap: bool, read: impl FnOnce(SimilarApps<'_>) -> App) {
        let Identity { namespace, name, .. } = identity;
        let (like, latest) = {
            let mut state = self.state();
            let namespace = state.namespace(namespace);
            (namespace.app_like(name), namespace.latest.clone())
        };
        if like.as_ref().is_none_or(|app| app.name != *name || app.version < identity.version()) {
            let app = read(SimilarApps { previous: like.as_deref(), latest: latest.as_deref() });
            // The clock is read under the lock, so no plan at a later time has missed this.
            self.state().namespace(namespace).put_app(app, gap, self.clock.now());
            self.apps_changed.send_replace(());
        }
    }

    pub fn remove(&self, kind: Kind, namespace: &str, name: &str) {
        match kind {
            Kind::APPLICATION => self.state().namespace(namespace).remove_app(name),
            Kind::ROLLOUT => {
                self.state().namespace(namespace).remove_rollout(name);
                self.bulletins.post(Bulletin::Reread);
                self.note_other_rollouts();
            }
            Kind::APPLICATION_SET => self.state().namespace(namespace).set_app_set(name, None),
            Kind::POLICY => self.state().namespace(namespace).set_policy(name, None),
            Kind::BUDGET => self.set_budget(namespace, name, None),
            Kind::NOTIFIER => self.set_notifier(namespace, name, None),
            Kind::CLUSTER_SECRET => self.set_secret(name, None),
            Kind::PROJECT => self.set_project(name, None),
            Kind::SETTINGS => self.set_settings(name, None),
            _ => {}
        }
    }

    /// Removes what a list did not hold: no event reports what was deleted between two watches.
    pub fn retain(&self, feed: &FeedId, listed: &Listed) {
        let vanished = self.state().vanished(feed, listed);
        for (namespace, name) in &vanished {
            self.remove(feed.kind, namespace, name);
        }
    }

    /// The cached version of an object, for the kinds of which an earlier version is never taken in.
    pub fn version(&self, kind: Kind, Identity { namespace, name, .. }: &Identity) -> Option<u64> {
        let state = self.state();
        let namespace = state.namespaces.get(namespace)?;
        match kind {
            Kind::APPLICATION => Some(namespace.apps.get(name.as_str())?.version),
            Kind::ROLLOUT => Some(namespace.rollouts.get(name.as_str())?.rollout.version),
            _ => None,
        }
    }

    pub fn set_live(&self, feed: &FeedId, live: bool) {
        let mut state = self.state();
        if !live {
            state.down.insert(feed.clone());
        } else if state.down.remove(feed) {
            self.bulletins.post(Bulletin::Reread);
            let concerned = state.namespaces.iter().filter(|(name, _)| feed.concerns(name));
            concerned.for_each(|(_, namespace)| namespace.touch_all(Urgency::Edit));
            self.budgets_changed.notify_one();
        }
    }

    /// Takes in the answer to a write, ahead of the watch.
    pub fn fold_app(&self, namespace: &str, before: &App, json: &str, gap: bool) {
        // Without a gap it is the very next version, so a watch that has brought any has brought this.
        if !gap && self.app(namespace, &before.name).is_some_and(|cached| cached.version > before.version) {
            return;
        }
        let app = argocd::app(json, SimilarApps::of(before));
        let mut state = self.state();
        let namespace = state.namespace(namespace);
        // An answer must not bring back an app that the watch has since seen deleted.
        if namespace.apps.get(app.name.as_str()).is_some_and(|cached| cached.uid == app.uid) {
            namespace.put_app(app, gap, self.clock.now());
        }
    }

    /// As [`Self::fold_app`]. It touches the rollouts that follow this one, and not itself.
    pub fn fold_rollout(&self, rollout: Arc<Rollout>) {
        let mut state = self.state();
        let namespace = state.namespace(rollout.namespace());
        let is_cached =
            namespace.rollouts.get(rollout.name()).is_some_and(|cached| cached.rollout.uid() == rollout.uid());
        if is_cached {
            self.bulletins.post(Bulletin::Rollout(rollout.clone()));
        }
        if is_cached && namespace.put_rollout(rollout, false) {
            self.note_other_rollouts();
        }
    }

    /// Returns once the watch has brought this version of the app, or a later one.
    pub async fn until_seen(&self, namespace: &str, name: &str, version: u64) {
        let mut changes = self.apps_changed.subscribe();
        while self.app(namespace, name).is_some_and(|app| app.version < version) && changes.changed().await.is_ok() {}
    }

    pub fn note_refresh(&self, namespace: &str, app: &App, asked: Time) {
        self.state().namespace(namespace).note_refresh(app, asked);
    }

    /// An app of a roster stays in the rollout's view after its labels have left the selector.
    /// Returns true if a view that was taken before this call lacks one.
    pub fn note_rosters(&self, id: &RolloutId, rosters: Vec<Arc<Roster>>) -> bool {
        self.state().namespace(&id.namespace).note_rosters(&id.name, rosters)
    }

    /// The shard's rollouts, and how each is told of a change.
    pub fn rollouts(&self, shard: &Shard) -> HashMap<RolloutId, Touch> {
        use kube::ResourceExt;
        let state = self.state();
        let all = state.namespaces.values().flat_map(|namespace| namespace.rollouts.values());
        let owned = all.filter(|entry| shard.owns(entry.rollout.object.labels()));
        let identified = owned.map(|entry| {
            let id = RolloutId {
                namespace: entry.rollout.namespace().to_owned(),
                name: entry.rollout.name().to_owned(),
                uid: entry.rollout.uid().to_owned(),
            };
            (id, entry.touch.clone())
        });
        identified.collect()
    }

    /// Of every shard, each with whether it has been seen in another.
    pub fn all_rollouts(&self) -> Vec<(Arc<Rollout>, bool)> {
        let state = self.state();
        let all = state.namespaces.values().flat_map(|namespace| namespace.rollouts.values());
        all.map(|entry| (entry.rollout.clone(), entry.has_moved)).collect()
    }

    pub fn app(&self, namespace: &str, name: &str) -> Option<Arc<App>> {
        self.state().namespaces.get(namespace)?.apps.get(name).cloned()
    }

    fn set_secret(&self, name: &str, cluster: Option<Arc<Cluster>>) {
        let mut state = self.state();
        let before = state.secrets.get(name).cloned();
        // A rotated credential changes nothing here, and so touches no rollout.
        if set(&mut state.secrets, name, cluster.clone()) {
            state.clusters = None;
            for namespace in state.namespaces.values_mut() {
                namespace.note_cluster(before.as_deref(), cluster.as_deref());
            }
            self.budgets_changed.notify_one();
        }
    }

    fn set_budget(&self, namespace: &str, name: &str, budget: Option<Arc<Budget>>) {
        self.state().namespace(namespace).set_budget(name, budget);
        self.budgets_changed.notify_one();
    }

    fn note_other_rollouts(&self) {
        self.rollouts_changed.notify_one();
        self.budgets_changed.notify_one();
    }

    fn set_project(&self, name: &str, project: Option<AppProject>) {
        let mut state = self.state();
        if set(&mut state.app_projects, name, project) {
            (state.projects, state.access) = (None, None);
            state.touch_all();
        }
    }

    fn set_settings(&self, name: &str, settings: Option<Settings>) {
        let mut state = self.state();
        if set(&mut state.settings, name, settings) {
            (state.projects, state.access) = (None, None);
            state.touch_all();
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn namespace(&mut self, name: &str) -> &mut Namespace {
        self.namespaces.entry(name.to_owned()).or_default()
    }

    fn clusters(built: &mut Option<Arc<Clusters>>, secrets: &BTreeMap<String, Arc<Cluster>>) -> Arc<Clusters> {
        built.get_or_insert_with(|| Arc::new(Clusters::new(secrets.values().cloned()))).clone()
    }

    fn touch_all(&self) {
        self.namespaces.values().for_each(|namespace| namespace.touch_all(Urgency::Routine));
    }

    /// The namespace and name of each object that came from this feed and is no longer listed.
    fn vanished(&self, feed: &FeedId, listed: &Listed) -> Vec<(String, String)> {
        let namespaces = self.namespaces.iter().filter(|(name, _)| feed.concerns(name));
        match feed.kind {
            Kind::CLUSTER_SECRET => listed.missing(&feed.namespace, &self.secrets),
            Kind::PROJECT => listed.missing(&feed.namespace, &self.app_projects),
            Kind::SETTINGS => listed.missing(&feed.namespace, &self.settings),
            kind => namespaces
                .flat_map(|(name, namespace)| match kind {
                    Kind::APPLICATION => listed.missing(name, &namespace.apps),
                    Kind::APPLICATION_SET => listed.missing(name, &namespace.sets),
                    Kind::POLICY => listed.missing(name, &namespace.policies),
                    Kind::BUDGET => listed.missing(name, &namespace.budgets),
                    Kind::NOTIFIER => listed.missing(name, &namespace.notifiers),
                    _ => listed.missing(name, &namespace.rollouts),
                })
                .collect(),
        }
    }
}

/// Inserts or removes. Returns true if that was a change.
fn set<T: PartialEq>(objects: &mut BTreeMap<String, T>, name: &str, value: Option<T>) -> bool {
    if objects.get(name) == value.as_ref() {
        return false;
    }
    match value {
        Some(value) => objects.insert(name.to_owned(), value),
        None => objects.remove(name),
    };
    true
}
