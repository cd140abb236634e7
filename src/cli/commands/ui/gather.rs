//! Collects what one screen needs, and has it drawn.

use std::sync::Arc;

use anyhow::Result;
use chrono::Utc;
use futures::future::join_all;

use super::address::{Address, Key, Place};
use super::screens::cluster::{self, Presence};
use super::screens::{self, Scene, Screen, fleet, frame, history, rollout, rollouts};
use super::simulated::Simulation;
use super::watch::{Board, Clusters, Entry, Mirror, Reader, Rights};
use crate::cli::client::Session;
use crate::task::off_thread;

/// The cluster, or the simulation that stands in for it.
pub struct Source {
    pub session: Session,
    pub simulation: Option<Simulation>,
    pub is_read_only: bool,
    pub mirror: Mirror,
    reader: Reader,
}

impl Source {
    pub async fn open(
        namespaces: Vec<String>,
        session: Session,
        simulation: Option<Simulation>,
        is_read_only: bool,
    ) -> Result<Self> {
        let mirror = Mirror::start(&session, namespaces).await?;
        Ok(Self { reader: Reader::new(session.clone()), session, simulation, is_read_only, mirror })
    }

    pub async fn draw(&self, address: &Address) -> Screen {
        let (board, clock) = (self.mirror.board(), self.simulation.as_ref().map(Simulation::clock));
        let scene = Scene {
            address: address.clone(),
            now: clock.map_or_else(Utc::now, |clock| clock.now),
            speed: clock.map(|clock| clock.speed),
            server: self.session.server().to_owned(),
            user: if self.is_read_only { None } else { self.reader.user().await },
            is_read_only: self.is_read_only,
            invocation: self.session.invocation.clone(),
            board,
        };
        let entry = |key: &Key| scene.board.rollouts.get(key).cloned();
        match &address.place {
            Place::Rollouts => finish(scene, rollouts::draw).await,
            Place::History => finish(scene, history::of_all).await,
            Place::Rollout(key) if let Some(entry) = entry(key) => {
                let (clusters, rights) = tokio::join!(self.reader.clusters(&entry), self.rights(&scene.board, &entry));
                finish(scene, move |scene| rollout::draw(scene, &entry, clusters.as_deref(), rights.as_ref())).await
            }
            Place::Runs(key) if let Some(entry) = entry(key) => {
                finish(scene, move |scene| history::of_one(scene, &entry)).await
            }
            Place::Rollout(_) | Place::Runs(_) | Place::Nowhere => finish(scene, frame::missing).await,
            Place::Fleet => {
                let rollouts = self.with_clusters(&scene.board).await;
                finish(scene, move |scene| fleet::draw(scene, &rollouts)).await
            }
            Place::Cluster(name) => {
                let (name, rollouts) = (name.clone(), self.with_clusters(&scene.board).await);
                let mut found = cluster::find(&name, &rollouts);
                let shown = screens::paging::range(address, found.len(), cluster::PER_PAGE);
                let on_this_page = found.iter_mut().take(shown.end).skip(shown.start);
                join_all(on_this_page.map(|presence| self.look_closer(&scene.board, presence))).await;
                finish(scene, move |scene| cluster::draw(scene, &name, &found, &rollouts)).await
            }
        }
    }

    async fn with_clusters(&self, board: &Board) -> Vec<(Arc<Entry>, Option<Arc<Clusters>>)> {
        let entries = Vec::from_iter(board.rollouts.values().cloned());
        let clusters = join_all(entries.iter().map(|entry| self.reader.clusters(entry))).await;
        entries.into_iter().zip(clusters).collect()
    }

    async fn look_closer(&self, board: &Board, presence: &mut Presence) {
        let Presence { entry, holding, .. } = &*presence;
        (presence.apps, presence.rights) = tokio::join!(self.reader.apps(entry, holding), self.rights(board, entry));
    }

    /// `None` while they are not known. Nobody should act on a picture that may be out of date.
    async fn rights(&self, board: &Board, entry: &Arc<Entry>) -> Option<Rights> {
        match () {
            () if self.is_read_only => Some(Rights::default()),
            () if board.is_lost() => None,
            () => self.reader.rights(entry).await,
        }
    }
}

async fn finish(scene: Scene, draw: impl FnOnce(&Scene) -> Screen + Send + 'static) -> Screen {
    off_thread(move || frame::around(&scene, draw(&scene))).await
}
