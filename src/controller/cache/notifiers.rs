//! What the cache holds for notifiers, and how it tells them of each version of a rollout.

use std::sync::Arc;

use tokio::sync::broadcast;

use super::{Cache, set};
use crate::hub::Kind;
use crate::store::{Notifier, Rollout};

/// A reader that falls this far behind reads the cache again.
const BACKLOG: usize = 1024;

/// A rollout's log is short, so a notifier reads every version, and not only the latest as a worker does.
#[derive(Clone)]
pub enum Bulletin {
    Rollout(Arc<Rollout>),
    /// A rollout is gone, a notifier was edited, or a feed has listed.
    Reread,
}

pub struct Bulletins(broadcast::Sender<Bulletin>);

impl Default for Bulletins {
    fn default() -> Self {
        Self(broadcast::Sender::new(BACKLOG))
    }
}

impl Bulletins {
    pub fn post(&self, bulletin: Bulletin) {
        // It fails only if nobody listens.
        self.0.send(bulletin).ok();
    }
}

impl Cache {
    pub fn bulletins(&self) -> broadcast::Receiver<Bulletin> {
        self.bulletins.0.subscribe()
    }

    pub fn notifiers(&self) -> Vec<Arc<Notifier>> {
        self.state().namespaces.values().flat_map(|namespace| namespace.notifiers.values().cloned()).collect()
    }

    pub fn notifier(&self, namespace: &str, name: &str) -> Option<Arc<Notifier>> {
        self.state().namespaces.get(namespace)?.notifiers.get(name).cloned()
    }

    /// Of every shard. `None` while some may be missing.
    pub fn rollouts_in(&self, namespace: &str) -> Option<Vec<Arc<Rollout>>> {
        let state = self.state();
        if state.down.iter().any(|feed| feed.kind == Kind::ROLLOUT && feed.concerns(namespace)) {
            return None;
        }
        Some(state.namespaces.get(namespace)?.rollouts.values().map(|entry| entry.rollout.clone()).collect())
    }

    pub(super) fn set_notifier(&self, namespace: &str, name: &str, notifier: Option<Notifier>) {
        if set(&mut self.state().namespace(namespace).notifiers, name, notifier.map(Arc::new)) {
            self.notifiers_changed.notify_one();
            self.bulletins.post(Bulletin::Reread);
        }
    }
}
