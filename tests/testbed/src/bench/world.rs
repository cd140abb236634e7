//! An API server, real or not, with a fleet in it and echelon against it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tokio::sync::watch;

use super::memory_server::{COUNTED, MemoryServer};
use super::objects::{Service, cluster_secret};
use crate::json_api::{ROLLOUT, Seen, text};
use crate::{Echelon, Hub, JsonApi, NAMESPACE, Sandbox, Task, User, control_plane};

/// Long enough for a lazily stored status, and for a timer of a few seconds, to show.
pub const IDLE: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Server {
    /// etcd and kube-apiserver
    Real,
    /// A list-and-watch server in memory
    StandIn,
}

pub enum Backend {
    Real(Box<Hub>),
    StandIn(MemoryServer, Arc<Sandbox>),
}

pub struct World {
    pub api: JsonApi,
    pub backend: Backend,
}

/// A running echelon, and what its rollouts have said.
pub struct Subject {
    pub echelon: Echelon,
    statuses: watch::Receiver<HashMap<String, Summary>>,
    largest_status: Arc<AtomicUsize>,
    _watch: Task,
}

#[derive(Debug)]
struct Summary {
    /// The number of the run, while the rollout is Healthy.
    rests_on: Option<u64>,
    message: String,
}

impl World {
    pub async fn start(server: Server, clusters: usize) -> Result<Self> {
        let world = match server {
            Server::Real => {
                let hub = Hub::start().await?;
                Self { api: hub.api.clone(), backend: Backend::Real(Box::new(hub)) }
            }
            Server::StandIn => {
                let (sandbox, server) = (Sandbox::new()?, MemoryServer::start().await?);
                let api = JsonApi::new(kube::Config::new(server.url.parse()?).try_into()?);
                Self { api, backend: Backend::StandIn(server, sandbox) }
            }
        };
        world.create_all((0..clusters).map(cluster_secret)).await?;
        Ok(world)
    }

    /// Creates the set, and its Applications as the set would.
    pub async fn add(&self, service: &Service, rolling_sync: bool) -> Result<()> {
        let set = self.create(service.set(rolling_sync)).await?;
        let apps = (0..service.clusters).map(|cluster| service.app(cluster, text(&set, "/metadata/uid")));
        self.create_all(apps).await
    }

    /// Starts echelon, and waits until it has recorded each rollout's fleet as run 1.
    pub async fn start_echelon(&self, binary: &Path, flags: &[&str], rollouts: Vec<Value>) -> Result<Subject> {
        let echelon = match &self.backend {
            Backend::Real(hub) => Echelon::start(hub, binary, flags).await?,
            Backend::StandIn(server, sandbox) => {
                let kubeconfig =
                    sandbox.file("kubeconfig", control_plane::kubeconfig(&server.url, COUNTED).to_string())?;
                let echelon = Echelon::spawn_in(sandbox, binary, &kubeconfig, flags, &[])?;
                echelon.until_ready().await?;
                echelon
            }
        };
        let subject = Subject::new(echelon, &self.api);
        self.create_all(rollouts.iter().cloned()).await?;
        for rollout in &rollouts {
            subject.until_succeeded(text(rollout, "/metadata/name"), 1).await?;
        }
        Ok(subject)
    }

    /// The writes that a user has attempted so far. The stand-in counts only echelon's.
    pub fn writes(&self, user: User) -> Result<usize> {
        Ok(match &self.backend {
            Backend::Real(hub) => hub.server.writes_by(user.name())?.len(),
            Backend::StandIn(server, _) => server.writes(),
        })
    }

    /// How many writes a user attempts in [`IDLE`].
    pub async fn idle_writes(&self, user: User) -> Result<usize> {
        let before = self.writes(user)?;
        tokio::time::sleep(IDLE).await;
        Ok(self.writes(user)? - before)
    }

    async fn create(&self, object: Value) -> Result<Value> {
        match &self.backend {
            Backend::Real(_) => self.api.create(&object).await,
            Backend::StandIn(server, _) => Ok(server.insert(object)),
        }
    }

    async fn create_all(&self, objects: impl Iterator<Item = Value>) -> Result<()> {
        let creations = stream::iter(objects).map(Ok);
        creations.try_for_each_concurrent(8, |object| async { self.create(object).await.map(drop) }).await
    }
}

impl Subject {
    fn new(echelon: Echelon, api: &JsonApi) -> Self {
        let (sender, statuses) = watch::channel(HashMap::new());
        let largest_status = Arc::<AtomicUsize>::default();
        let (mut events, largest) = (api.watch(ROLLOUT, NAMESPACE), largest_status.clone());
        let _watch = Task::spawn(async move {
            while let Some(Seen::Applied(rollout) | Seen::Deleted(rollout)) = events.next().await {
                let status = &rollout["status"];
                largest.fetch_max(status.to_string().len(), Ordering::Relaxed);
                let summary = Summary {
                    rests_on: status["run"]["number"].as_u64().filter(|_| status["phase"] == "Healthy"),
                    message: text(status, "/message").to_owned(),
                };
                sender.send_modify(|all| drop(all.insert(text(&rollout, "/metadata/name").to_owned(), summary)));
            }
        });
        Self { echelon, statuses, largest_status, _watch }
    }

    pub async fn until_succeeded(&self, rollout: &str, run: usize) -> Result<()> {
        let mut changes = self.statuses.clone();
        let rests = changes.wait_for(|all| all.get(rollout).is_some_and(|status| status.rests_on == Some(run as u64)));
        if tokio::time::timeout(PATIENCE, rests).await.is_err() {
            let statuses = self.statuses.borrow();
            let message = statuses.get(rollout).map_or("", |status| &status.message);
            bail!("run {run} of {rollout} did not succeed: {message}\n{}", self.echelon.process.tail("", 20));
        }
        Ok(())
    }

    /// In bytes of JSON.
    pub fn largest_status(&self) -> usize {
        self.largest_status.load(Ordering::Relaxed)
    }

    /// How many series it exports, and the value of one of them.
    pub async fn scrape(&self, metric: &str) -> Result<(usize, String)> {
        let (_, text) = self.echelon.get("/metrics").await?;
        let series = || text.lines().filter(|line| !line.starts_with('#'));
        let value = series().find(|line| line.starts_with(metric)).and_then(|line| line.rsplit(' ').next());
        Ok((series().count(), value.with_context(|| format!("there is no metric {metric}"))?.to_owned()))
    }
}
