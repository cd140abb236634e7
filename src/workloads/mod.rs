//! Reads the workloads of member clusters, and carries out what a plan asks of them.
//!
//! Each observed app has a task of its own ([`follow`]), so a dead member delays nobody else.
//! What an object's state means, and what to write to it, is pure and lives in [`kinds`].

mod follow;
mod history;
mod kinds;
mod member;
mod object;
mod ownership;
mod survey;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use crate::argocd::{Access, Writer};
use crate::model::{App, Clusters, Observe, Reading, WorkloadAction};

use self::follow::{Follower, Orders, Wake};
use self::member::Pool;
use self::ownership::Owner;
use self::survey::Question;

pub struct Settings {
    /// Where the cluster secrets are.
    pub argocd_namespace: String,
    /// The programs that a cluster secret may run for its credentials, spelt as it spells them.
    pub allowed_commands: Vec<String>,
    /// Asked just before each write, since a slow member can hold one up until another replica leads.
    pub may_write: Box<dyn Fn() -> bool + Send + Sync>,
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
    pub fn observer(&self, namespace: &str, uid: &str, wake: impl Fn() + Send + Sync + 'static) -> Observer {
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
    /// `apps` are in order of name.
    pub fn update(
        &mut self,
        observe: &[Observe],
        actions: &[WorkloadAction],
        apps: &[Arc<App>],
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
            let position = apps.binary_search_by(|app| app.name.cmp(&observe.app));
            let Some(app) = position.ok().and_then(|position| apps.get(position)) else {
                continue;
            };
            let cluster = clusters.find(&app.destination);
            let member = cluster.map(|(_, cluster)| self.pool.member(cluster));
            let question = self.question(observe, app, access);
            let orders = Orders {
                fresh_after: observe.fresh_after,
                app_version: app.version,
                writer: cluster.map_or(Writer::Cluster, |(_, to)| access.writer(Some(app), &self.namespace, to)),
                actions: actions_of.remove(app.name.as_str()).unwrap_or_default(),
            };
            // The answer to another question would pass for a fresh one, so it must go.
            let follower = match earlier.remove(&app.name) {
                Some(follower) if follower.asks(member.as_ref(), &question) => {
                    follower.order(orders);
                    follower
                }
                _ => Follower::start(member, question, orders, self.wake.clone()),
            };
            self.followers.insert(app.name.clone(), follower);
        }
    }

    /// Withdraws the actions that have not been carried out, and goes on reading.
    pub fn call_off(&self) {
        self.followers.values().for_each(Follower::call_off);
    }

    fn question(&self, observe: &Observe, app: &App, access: &Access) -> Question {
        Question {
            owner: Owner::new(&app.name, &self.namespace, self.pool.argocd_namespace()).tracked(&access.tracking),
            rollout: self.uid.clone(),
            objects: app.workloads.clone(),
            batches: observe.batches.clone(),
            revisions: observe.revisions,
        }
    }
}
