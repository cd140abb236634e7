//! Reads the workloads of member clusters, and carries out what a plan asks of them.
//!
//! Each observed app has a task of its own ([`rounds`]), so a dead member delays nobody else.
//! What an object's state means, and what to write to it, is pure and lives in [`kinds`].

mod attempts;
mod follow;
mod history;
pub mod kinds;
mod member;
mod object;
mod outlet;
mod ownership;
mod pods;
mod rounds;
mod stock;
mod survey;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::argocd::{Access, Writer};
use crate::model::{App, Cluster, Clusters, Destination, Observe, Reading, WorkloadAction};

use self::follow::{Follower, Orders};
pub use self::member::Failure;
use self::member::Pool;
#[cfg(any(test, fuzzing))]
pub use self::member::read_cluster_config;
pub use self::object::Write;
pub use self::outlet::Change;
use self::outlet::Wake;
pub use self::ownership::Owner;
pub use self::survey::{Question, Selector, Shelf, Source, Survey};

/// Leaves room for the renewals of watches within one request a minute.
pub const PROBE_INTERVAL: Duration = Duration::from_secs(90);

pub struct Settings {
    /// Where the cluster secrets are.
    pub argocd_namespace: String,
    /// The programs that a cluster secret may run for its credentials, spelt as it spells them.
    pub allowed_commands: Vec<String>,
    /// Asked just before each write, since a slow member can hold one up until another replica leads.
    pub may_write: Box<dyn Fn() -> bool + Send + Sync>,
    /// How often a cluster gets a list whose only purpose is to notice a silent watch.
    pub probe_interval: Duration,
}

/// The way to every member cluster. It holds no connection until an [`Observer`] needs one.
#[derive(Clone)]
pub struct Members(Arc<Pool>);

impl Members {
    pub fn new(hub: kube::Config, settings: Settings) -> kube::Result<Self> {
        Pool::new(hub, settings).map(|pool| Self(Arc::new(pool)))
    }

    /// For the rollout with this namespace and UID. `wake` is called when a reading has changed,
    /// or has first become as fresh as was asked.
    pub fn observer(&self, namespace: &str, uid: &str, wake: impl Fn(Change) + Send + Sync + 'static) -> Observer {
        Observer {
            pool: self.0.clone(),
            namespace: namespace.to_owned(),
            uid: uid.to_owned(),
            wake: Arc::new(wake),
            followers: HashMap::new(),
        }
    }
}

/// One rollout's view of its members. Dropping it ends their reading and writing.
pub struct Observer {
    pool: Arc<Pool>,
    namespace: String,
    uid: String,
    wake: Wake,
    followers: HashMap<String, Follower>,
}

impl Observer {
    /// By app. One that has not been read yet is absent.
    pub fn readings(&self) -> HashMap<String, Reading> {
        let followers = self.followers.iter();
        followers.filter_map(|(app, follower)| Some((app.clone(), follower.reading()?))).collect()
    }

    /// Replaces all that earlier plans asked for, so an action that is not repeated is withdrawn.
    /// `find` gives an Application of the rollout's namespace, whether or not the rollout still governs it.
    pub fn update(
        &mut self,
        observe: &[Observe],
        actions: &[WorkloadAction],
        find: impl Fn(&str) -> Option<Arc<App>>,
        clusters: &Clusters,
        access: &Access,
    ) {
        let mut actions_of: HashMap<&str, Vec<_>> = HashMap::new();
        for action in actions {
            let own = actions_of.entry(&action.app).or_default();
            own.push(action.clone());
        }
        // Kept to the end, so that a connection passes from one app of a cluster to the next.
        let mut earlier = std::mem::take(&mut self.followers);
        for observe in observe {
            let app = find(&observe.app);
            let cluster = cluster_of(observe, app.as_deref(), clusters);
            let orders = Orders {
                question: self.question(observe, access),
                fresh_after: observe.fresh_after,
                writer: match &cluster {
                    Ok(cluster) => access.writer(app.as_deref(), &self.namespace, cluster),
                    Err(problem) => Writer::Nobody(problem.clone()),
                },
                actions: actions_of.remove(observe.app.as_str()).unwrap_or_default(),
            };
            let way = cluster.map(|cluster| self.pool.member(cluster));
            let follower = match earlier.remove(&observe.app) {
                Some(follower) if follower.goes(&way) => {
                    follower.order(orders);
                    follower
                }
                _ => Follower::start(way, orders, self.wake.clone()),
            };
            self.followers.insert(observe.app.clone(), follower);
        }
    }

    /// Withdraws the actions that have not been carried out, and goes on reading.
    pub fn call_off(&self) {
        self.followers.values().for_each(Follower::call_off);
    }

    /// Ends all reading and writing.
    pub fn stop(&mut self) {
        self.followers.clear();
    }

    pub fn is_following(&self) -> bool {
        !self.followers.is_empty()
    }

    fn question(&self, observe: &Observe, access: &Access) -> Question {
        Question {
            owner: Owner::new(&observe.app, &self.namespace, self.pool.argocd_namespace()).tracked(&access.tracking),
            rollout: self.uid.clone(),
            objects: observe.objects.clone(),
            batches: observe.batches.clone(),
        }
    }
}

fn cluster_of<'a>(observe: &Observe, app: Option<&App>, clusters: &'a Clusters) -> Result<&'a Cluster, String> {
    let found = match &observe.left_in {
        Some(name) => clusters.find(&Destination { name: name.clone(), ..Destination::default() }),
        None => app.and_then(|app| clusters.find(&app.destination)),
    };
    found.map(|(_, cluster)| &**cluster).ok_or_else(|| match &observe.left_in {
        Some(name) => format!("no cluster secret is named {name}, where {} has marks to remove: add one", observe.app),
        None => format!("no cluster secret matches the destination of {}: add one", observe.app),
    })
}
