//! Shows a desk each version of the rollouts of its namespace, and each edit of its notifier.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kube::ResourceExt;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::TryRecvError;

use crate::controller::cache::{Bulletin, Cache};
use crate::notify::Desk;
use crate::store::{Notifier, Rollout};
use crate::view;

pub struct Reader<'a> {
    cache: &'a Cache,
    bulletins: Receiver<Bulletin>,
    /// The rollouts when it began to listen, until the desk has seen them.
    at_first: Option<Vec<Arc<Rollout>>>,
    /// The last version of each rollout that it has read, by UID.
    versions: HashMap<String, u64>,
    /// Until it has, the desk cannot know what to send.
    pub has_read_all: bool,
}

impl<'a> Reader<'a> {
    /// It misses nothing from this call on.
    pub fn new(cache: &'a Cache, namespace: &str) -> Self {
        let (bulletins, at_first) = (cache.bulletins(), cache.rollouts_in(namespace));
        Self { cache, bulletins, at_first, versions: HashMap::new(), has_read_all: false }
    }

    /// Waits for news, which is then for [`Self::catch_up`]. May be cancelled.
    pub async fn listen(&mut self) -> Bulletin {
        self.bulletins.recv().await.unwrap_or(Bulletin::Reread)
    }

    /// The cache is read again only after every version that came before it.
    pub fn catch_up(&mut self, desk: &mut Desk, mut heard: Option<Bulletin>) {
        let at_first = self.at_first.take();
        self.read_all(desk, at_first);
        let mut must_reread = false;
        loop {
            match heard.take().map_or_else(|| self.bulletins.try_recv(), Ok) {
                Ok(Bulletin::Rollout(rollout)) => self.read_if_newer(desk, &rollout),
                Ok(Bulletin::Reread) | Err(TryRecvError::Lagged(_)) => must_reread = true,
                Err(_) => break,
            }
        }
        if must_reread {
            self.reread(desk);
        }
    }

    fn reread(&mut self, desk: &mut Desk) {
        let (cache, own) = (self.cache, desk.notifier());
        // The desk began with the API server's version, and the cache may be behind that.
        let is_current =
            |it: &Arc<Notifier>| it.uid() == own.uid() && it.metadata.generation >= own.metadata.generation;
        let (edited, rollouts) =
            (cache.notifier(own.namespace(), own.name()).filter(is_current), cache.rollouts_in(own.namespace()));
        if edited.is_some_and(|edited| desk.edit(Notifier::clone(&edited), cache.clock.now())) {
            self.versions.clear();
            self.has_read_all = false;
        }
        self.read_all(desk, rollouts);
    }

    /// These are the latest, even if their versions are lower than before, as after a restore of etcd.
    fn read_all(&mut self, desk: &mut Desk, rollouts: Option<Vec<Arc<Rollout>>>) {
        let Some(rollouts) = rollouts else { return };
        self.has_read_all = true;
        let uids: HashSet<_> = rollouts.iter().map(|rollout| rollout.uid()).collect();
        desk.keep_only(|uid| uids.contains(uid));
        self.versions.retain(|uid, _| uids.contains(uid.as_str()));
        for rollout in &rollouts {
            if self.versions.get(rollout.uid()) != Some(&rollout.version) {
                self.read(desk, rollout);
            }
        }
    }

    fn read_if_newer(&mut self, desk: &mut Desk, rollout: &Rollout) {
        let is_newer = || self.versions.get(rollout.uid()).is_none_or(|known| *known < rollout.version);
        if rollout.namespace() == desk.notifier().namespace() && is_newer() {
            self.read(desk, rollout);
        }
    }

    fn read(&mut self, desk: &mut Desk, rollout: &Rollout) {
        self.versions.insert(rollout.uid().to_owned(), rollout.version);
        match desk.selects(rollout.object.labels()) {
            Some(true) if rollout.status_error.is_none() => {
                let shown = view::Rollout {
                    name: rollout.name().to_owned(),
                    namespace: rollout.namespace().to_owned(),
                    uid: rollout.uid().to_owned(),
                    annotations: rollout.object.annotations().clone(),
                    status: rollout.status.clone(),
                    ..view::Rollout::default()
                };
                desk.see(&shown, self.cache.clock.now());
            }
            Some(false) => desk.lose(rollout.uid()),
            _ => {}
        }
    }
}
