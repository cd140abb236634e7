//! `echelon ui` in a real browser, against the stand-in API server.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::json;

use super::app_controller::{AppController, Pace};
use super::memory_server::MemoryServer;
use super::objects::Service;
use super::report::{Table, mebibytes, median, milliseconds};
use super::usage::Usage;
use super::world::{Backend, Server, World};
use crate::browser::Browser;
use crate::json_api::ROLLOUT;
use crate::{NAMESPACE, Ui, control_plane};

const ROUNDS: usize = 5;
const POLL: Duration = Duration::from_millis(5);
const CLUSTERS_OF_MANY: usize = 4;
/// A frame has been painted once the task after its callbacks runs.
const PAINTED: &str = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))";

struct Watched<'a> {
    world: &'a World,
    server: &'a MemoryServer,
    ui: Ui,
    browser: Browser,
}

pub async fn speed(binary: &Path, clusters: usize, rollouts: usize, viewers: usize) -> Result<Table> {
    let mut table = Table::default();
    {
        let (world, service) = (World::start(Server::StandIn, clusters).await?, Service::new("web", clusters));
        world.add(&service, false).await?;
        let _subject = world.start_echelon(binary, &[], vec![service.rollout()]).await?;
        let mut page = Watched::start(&world, binary).await?;
        let (path, case) = (format!("rollouts/{NAMESPACE}/web"), |what| format!("{clusters} clusters: {what}"));
        table.push(page.draw(&case("the rollout"), &path, &has(".cells i, .tiles li", clusters)).await?);
        table
            .push(page.draw(&case("what runs where"), "fleet?by=clusters", &has("tbody tr", clusters.min(100))).await?);
        page.browser.open(&page.ui.url(&path)).await?;
        table.push(page.change(&case("a skip shows"), "web", skip(clusters)).await?);
        let mut streams = Vec::new();
        for _ in 0..viewers {
            streams.push(page.ui.view(&path, "Clusters").await?.0);
        }
        let read = streams.into_iter().map(async |mut stream| while let Ok(Some(_)) = stream.chunk().await {});
        let _readers = crate::Task::spawn(async move { drop(futures::future::join_all(read).await) });
        table.push(page.change(&case(&format!("the same, with {viewers} more viewers")), "web", skip(clusters)).await?);
    }
    let world = World::start(Server::StandIn, CLUSTERS_OF_MANY).await?;
    let services =
        Vec::from_iter((0..rollouts).map(|number| Service::new(&format!("service-{number:03}"), CLUSTERS_OF_MANY)));
    for service in &services {
        world.add(service, false).await?;
    }
    let _subject = world.start_echelon(binary, &[], services.iter().map(Service::rollout).collect()).await?;
    let mut page = Watched::start(&world, binary).await?;
    let case = |what| format!("{rollouts} rollouts: {what}");
    let all_read = format!("{} && !document.querySelector('#unread')", has("tbody tr", rollouts.min(500)));
    table.push(page.draw(&case("what runs where"), "fleet", &all_read).await?);
    table.push(page.draw(&case("history"), "history", &has(".run", 1)).await?);
    table.push(page.draw(&case("the list"), "", &has(".rows li", rollouts.min(500))).await?);
    let pause = |round: usize| match round % 2 {
        0 => (json!({"echelon.dev/pause": "1", "echelon.dev/pause-id": round.to_string()}), has(".group.is-warn", 1)),
        _ => (json!({"echelon.dev/pause": null}), "!document.querySelector('.group.is-warn')".to_owned()),
    };
    table.push(page.change(&case("a pause moves its row"), "service-000", pause).await?);
    Ok(table)
}

pub async fn soak(binary: &Path, runs: usize) -> Result<Table> {
    let (world, service) = (World::start(Server::StandIn, 3).await?, Service::new("web", 3));
    world.add(&service, false).await?;
    let ([argo], _watch) = AppController::start(&world.api, [&service], Pace::INSTANT).await?;
    let subject = world.start_echelon(binary, &[], vec![service.rollout()]).await?;
    let (mut page, mut table) = (Watched::start(&world, binary).await?, Table::default());
    page.browser.open(&page.ui.url(&format!("rollouts/{NAMESPACE}/web"))).await?;
    for release in 1..=runs {
        argo.release(release).await?;
        subject.until_succeeded(&service.name, release + 1).await?;
        // The page must show each run, or it would be spared most of them.
        page.until(&format!("document.querySelector('.facts')?.innerText.includes('run {}, ended')", release + 1))
            .await?;
        if release % runs.div_ceil(5) == 0 || release == runs {
            let size = page.browser.call(&["size"]).await?;
            table.push([
                ("runs", release.to_string()),
                ("nodes", size["nodes"].to_string()),
                ("listeners", size["listeners"].to_string()),
                ("script heap", mebibytes(size["heap"].as_u64().unwrap_or_default())),
                ("server's RSS", mebibytes(Usage::of(&page.ui.process)?.rss)),
            ]);
        }
    }
    Ok(table)
}

/// A script that is true once the page has so many elements of a kind.
fn has(selector: &str, count: usize) -> String {
    format!("document.querySelectorAll('{selector}').length >= {count}")
}

/// Skips a cluster, and in the next round puts it back.
fn skip(clusters: usize) -> impl Fn(usize) -> (serde_json::Value, String) {
    move |round| {
        let (verb, negation) = if round % 2 == 0 { ("skip", "") } else { ("unskip", "!") };
        let (key, value) = (format!("echelon.dev/{verb}"), format!("1/cluster-{:05}", clusters - 1));
        let annotations = json!({format!("{key}-id"): fastrand::u64(..).to_string(), key: value});
        (annotations, format!("{negation}document.querySelector('#attention')"))
    }
}

impl<'a> Watched<'a> {
    async fn start(world: &'a World, binary: &Path) -> Result<Self> {
        let Backend::StandIn(server, sandbox) = &world.backend else { bail!("only the stand-in counts its watches") };
        let kubeconfig = sandbox.file("kubeconfig", control_plane::kubeconfig(&server.url, "viewer").to_string())?;
        let (ui, mut browser) = (Ui::start(sandbox, binary, &kubeconfig, &[]).await?, Browser::start(sandbox)?);
        browser.open(&ui.url("healthz")).await?;
        Ok(Self { world, server, ui, browser })
    }

    async fn until(&mut self, script: &str) -> Result<()> {
        self.browser.call(&["until", script]).await?;
        self.browser.call(&["evaluate", PAINTED]).await.map(drop)
    }

    /// From asking for the URL to the frame that has it all. The first time, the server has read no roster.
    async fn draw(&mut self, case: &str, path: &str, script: &str) -> Result<Vec<(&'static str, String)>> {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            self.browser.open("about:blank").await?;
            let began = Instant::now();
            self.browser.open(&self.ui.url(path)).await?;
            self.until(script).await?;
            times.push(began.elapsed());
        }
        self.row(case, times)
    }

    /// From the status that answers a request to the frame that shows it.
    async fn change(
        &mut self,
        case: &str,
        rollout: &str,
        round: impl Fn(usize) -> (serde_json::Value, String),
    ) -> Result<Vec<(&'static str, String)>> {
        let mut times = Vec::new();
        self.until(&has("#head", 1)).await?;
        for (annotations, script) in (0..2 * ROUNDS).map(round) {
            let (api, patch) = (&self.world.api, json!({"metadata": {"annotations": annotations}}));
            let before = api.patch(ROLLOUT, NAMESPACE, rollout, &patch).await?;
            while api.get(ROLLOUT, NAMESPACE, rollout).await?["status"] == before["status"] {
                tokio::time::sleep(POLL).await;
            }
            let began = Instant::now();
            self.until(&script).await?;
            times.push(began.elapsed());
        }
        self.row(case, times)
    }

    fn row(&self, case: &str, times: Vec<Duration>) -> Result<Vec<(&'static str, String)>> {
        Ok(vec![
            ("", case.to_owned()),
            ("longest", times.iter().max().copied().map(milliseconds).unwrap_or_default()),
            ("median", median(times)),
            ("open watches", self.server.watches().to_string()),
            ("server's RSS", mebibytes(Usage::of(&self.ui.process)?.rss)),
        ])
    }
}
