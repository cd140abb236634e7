//! A stand-in for Argo CD's application controller, which also keeps the benchmark's times.
//!
//! It takes up every operation, repeats too, ends it after a fixed time, and reports Healthy a
//! fixed time later. Every time is taken from its one watch, so a watch's delay cancels out.
//! A dry run is answered too, but changes nothing and is not counted.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::objects::{CANARIES, Service, commit, timestamp};
use crate::json_api::{APPLICATION, Seen, revision, text};
use crate::{JsonApi, NAMESPACE, Task};

const REFRESH: &str = "argocd.argoproj.io/refresh";
/// How many apps hear of a commit at once.
const ANNOUNCERS: usize = 4;
/// With no cluster done for this long, a release has stalled.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct Pace {
    pub sync: Duration,
    pub health: Duration,
}

impl Pace {
    pub const USUAL: Self = Self { sync: Duration::from_millis(200), health: Duration::from_secs(1) };
    pub const INSTANT: Self = Self { sync: Duration::ZERO, health: Duration::ZERO };
}

/// One release of one service, by cluster.
#[derive(Clone)]
pub struct Release {
    commit: String,
    began: Instant,
    requested: Vec<Option<Instant>>,
    healthy: Vec<Option<Instant>>,
    pub done: usize,
    pub syncs: usize,
}

impl Release {
    fn new(number: usize, clusters: usize) -> Self {
        Self {
            commit: commit(number),
            began: Instant::now(),
            requested: vec![None; clusters],
            healthy: vec![None; clusters],
            done: 0,
            syncs: 0,
        }
    }

    /// From the commit to the last cluster's turning Healthy.
    pub fn wall(&self) -> Duration {
        self.ended() - self.began
    }

    pub fn ended(&self) -> Instant {
        self.healthy.iter().flatten().max().copied().unwrap_or(self.began)
    }

    /// From each canary's turning Healthy to the next one's request, of those before `until`.
    pub fn hand_offs(&self, until: Instant) -> Vec<Duration> {
        let canaries = self.requested.iter().zip(&self.healthy).take(CANARIES);
        let mut times: Vec<_> = canaries.filter_map(|(requested, healthy)| requested.zip(*healthy)).collect();
        times.sort();
        let pairs = times.windows(2).filter(|pair| pair[1].0 <= until);
        pairs.map(|pair| pair[1].0 - pair[0].1).collect()
    }
}

enum News {
    Commit,
    Refresh,
    Operation { version: u64, request: Value, source: Value, at: Instant },
}

struct Shared {
    api: JsonApi,
    service: Service,
    pace: Pace,
    release: watch::Sender<Release>,
    announcers: Semaphore,
    failure: Mutex<Option<anyhow::Error>>,
}

/// Plays Argo CD for one service.
pub struct AppController {
    shared: Arc<Shared>,
    apps: Vec<mpsc::UnboundedSender<News>>,
    _tasks: Vec<Task>,
}

impl AppController {
    /// One for each service, on a single watch. Returns once that has seen every app.
    pub async fn start<const N: usize>(
        api: &JsonApi,
        services: [&Service; N],
        pace: Pace,
    ) -> Result<([Self; N], Task)> {
        let controllers = services.map(|service| Self::new(api, service, pace));
        let watch = Self::watch(api, &controllers).await?;
        Ok((controllers, watch))
    }

    /// The same for any number of them.
    pub async fn start_all(api: &JsonApi, services: &[Service], pace: Pace) -> Result<(Vec<Self>, Task)> {
        let controllers = Vec::from_iter(services.iter().map(|service| Self::new(api, service, pace)));
        let watch = Self::watch(api, &controllers).await?;
        Ok((controllers, watch))
    }

    async fn watch(api: &JsonApi, controllers: &[Self]) -> Result<Task> {
        let mut routes = HashMap::new();
        for Self { shared, apps, .. } in controllers {
            for (cluster, app) in apps.iter().enumerate() {
                routes.insert(shared.service.app_name(cluster), (shared.clone(), cluster, app.clone()));
            }
        }
        let mut events = api.watch(APPLICATION, NAMESPACE);
        if tokio::time::timeout(PATIENCE, events.by_ref().take(routes.len()).count()).await.is_err() {
            bail!("the Applications were not listed");
        }
        Ok(Task::spawn(async move {
            while let Some(seen) = events.next().await {
                if let Seen::Applied(app) = seen
                    && let Some((shared, cluster, news)) = routes.get(text(&app, "/metadata/name"))
                {
                    shared.witness(*cluster, app, news);
                }
            }
        }))
    }

    fn new(api: &JsonApi, service: &Service, pace: Pace) -> Self {
        let shared = Arc::new(Shared {
            api: api.clone(),
            service: service.clone(),
            pace,
            release: watch::Sender::new(Release::new(0, service.clusters)),
            announcers: Semaphore::new(ANNOUNCERS),
            failure: Mutex::default(),
        });
        let start = |cluster| {
            let (sender, news) = mpsc::unbounded_channel();
            let app = App {
                shared: shared.clone(),
                name: service.app_name(cluster),
                compared: commit(0),
                deployed: commit(0),
                ended: 0,
                healthy_at: None,
            };
            (sender, Task::spawn(app.run(news)))
        };
        let (apps, _tasks) = (0..service.clusters).map(start).unzip();
        Self { shared, apps, _tasks }
    }

    /// Every app hears of the commit, the canaries first.
    pub async fn announce(&self, release: usize) {
        self.shared.release.send_replace(Release::new(release, self.apps.len()));
        for app in &self.apps {
            // The app gives the turn back once it has written.
            if let Ok(turn) = self.shared.announcers.acquire().await {
                turn.forget();
            }
            if app.send(News::Commit).is_err() {
                return;
            }
        }
    }

    /// Announces a release, and waits until every cluster is Healthy on it.
    pub async fn release(&self, release: usize) -> Result<Release> {
        self.announce(release).await;
        self.until_done(self.apps.len()).await
    }

    pub async fn until_done(&self, clusters: usize) -> Result<Release> {
        let mut changes = self.shared.release.subscribe();
        loop {
            let done = changes.borrow().done;
            if let Some(failure) = self.shared.failure.lock().unwrap().take() {
                return Err(failure);
            } else if done >= clusters {
                return Ok(self.so_far());
            }
            let further = changes.wait_for(|release| release.done != done);
            if tokio::time::timeout(PATIENCE, further).await.is_err() {
                bail!("the release stalled at {done} of {} clusters", self.apps.len());
            }
        }
    }

    pub fn so_far(&self) -> Release {
        self.shared.release.borrow().clone()
    }
}

impl Shared {
    fn witness(&self, cluster: usize, mut app: Value, news: &mpsc::UnboundedSender<News>) {
        let at = Instant::now();
        let requested = app["operation"].is_object();
        self.release.send_if_modified(|release| {
            if requested && !is_dry_run(&app["operation"]) {
                release.requested[cluster].get_or_insert(at);
            }
            let arrived = release.healthy[cluster].is_none() && is_healthy_on(&app, &release.commit);
            if arrived {
                release.healthy[cluster] = Some(at);
                release.done += 1;
            }
            arrived
        });
        // An app's task ends only with the benchmark.
        if app["metadata"]["annotations"][REFRESH].is_string() {
            let _ = news.send(News::Refresh);
        }
        if requested {
            let (request, source) = (app["operation"].take(), app["spec"]["source"].take());
            let _ = news.send(News::Operation { version: revision(&app), request, source, at });
        }
    }
}

fn is_dry_run(operation: &Value) -> bool {
    operation["sync"]["dryRun"] == true
}

pub fn is_healthy_on(app: &Value, commit: &str) -> bool {
    let fields = ["/status/sync/status", "/status/sync/revision", "/status/health/status"];
    fields.map(|field| text(app, field)) == ["Synced", commit, "Healthy"]
}

struct App {
    shared: Arc<Shared>,
    name: String,
    compared: String,
    deployed: String,
    /// The version that ended the last operation. A request in an earlier one is that operation's.
    ended: u64,
    healthy_at: Option<Instant>,
}

impl App {
    async fn run(mut self, mut news: mpsc::UnboundedReceiver<News>) {
        loop {
            let step = tokio::select! {
                Some(news) = news.recv() => self.hear(news).await,
                () = sleep_until(self.healthy_at.unwrap_or_else(Instant::now)), if self.healthy_at.is_some() => {
                    self.healthy_at = None;
                    self.patch(json!({"status": {"health": health("Healthy")}})).await.map(drop)
                }
                else => return,
            };
            if let Err(error) = step {
                self.shared.failure.lock().unwrap().get_or_insert(error);
            }
        }
    }

    async fn hear(&mut self, news: News) -> Result<()> {
        match news {
            News::Commit => {
                let is_news = self.compared != self.head();
                let written = if is_news { self.compare(json!({})).await.map(drop) } else { Ok(()) };
                self.shared.announcers.add_permits(1);
                written
            }
            News::Refresh => self.compare(json!({"metadata": {"annotations": {REFRESH: null}}})).await.map(drop),
            News::Operation { version, .. } if version < self.ended => Ok(()),
            News::Operation { request, source, at, .. } => self.sync(request, source, at).await,
        }
    }

    async fn sync(&mut self, request: Value, source: Value, requested_at: Instant) -> Result<()> {
        self.shared.release.send_if_modified(|release| {
            release.syncs += usize::from(!is_dry_run(&request));
            false
        });
        let pin = request["sync"]["revision"].as_str().map_or_else(|| self.head(), str::to_owned);
        let started = timestamp();
        let state = json!({"operation": request, "phase": "Running", "startedAt": started, "finishedAt": null});
        self.patch(json!({"status": {"operationState": state}})).await?;
        sleep(self.shared.pace.sync.saturating_sub(requested_at.elapsed())).await;

        let result =
            json!({"revision": pin, "source": source, "resources": self.shared.service.sync_results(&self.name)});
        let mut end = json!({"operation": null, "status": {
            "operationState": {"phase": "Succeeded", "finishedAt": timestamp(), "syncResult": result},
        }});
        if is_dry_run(&request) {
            self.ended = self.patch(end).await?;
            return Ok(());
        }
        end["status"]["history"] = json!([{"id": 1, "revision": pin, "source": source, "deployStartedAt": started, "deployedAt": timestamp()}]);
        // A repeat changes no pod.
        let changes = pin != self.deployed;
        if changes {
            end["status"]["health"] = health("Progressing");
            self.healthy_at = Some(Instant::now() + self.shared.pace.health);
        }
        self.deployed = pin;
        self.ended = self.compare(end).await?;
        Ok(())
    }

    /// Writes `patch`, and with it a comparison with the newest commit.
    async fn compare(&mut self, mut patch: Value) -> Result<u64> {
        self.compared = self.head();
        let status = if self.compared == self.deployed { "Synced" } else { "OutOfSync" };
        patch["status"]["sync"] = json!({"status": status, "revision": self.compared});
        patch["status"]["resources"] = self.shared.service.resources(&self.name, status).into();
        patch["status"]["reconciledAt"] = timestamp().into();
        self.patch(patch).await
    }

    async fn patch(&self, patch: Value) -> Result<u64> {
        let app = self.shared.api.patch(APPLICATION, NAMESPACE, &self.name, &patch).await?;
        Ok(revision(&app))
    }

    fn head(&self) -> String {
        self.shared.release.borrow().commit.clone()
    }
}

fn health(status: &str) -> Value {
    json!({"status": status, "lastTransitionTime": timestamp()})
}
