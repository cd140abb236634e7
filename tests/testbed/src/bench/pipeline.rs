//! Ten runs under way on one large fleet.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::app_controller::{AppController, Pace};
use super::objects::Service;
use super::report::{Table, mebibytes, seconds};
use super::usage::{Usage, until_quiet};
use super::world::{Server, World};
use crate::NAMESPACE;
use crate::json_api::{CONTROLLER_REVISION, ROLLOUT, items};
use crate::manifests::merged;

/// A ramp, so that every stage selects every cluster and each run takes clusters from the one before it.
const PERCENTS: [usize; 10] = [1, 2, 3, 4, 5, 10, 15, 20, 25, 100];
const OLDEST_RUN: usize = 2;
const PATIENCE: Duration = Duration::from_secs(600);

/// Each run is approved for one stage fewer than the run before, and so comes to wait behind it.
/// In the end the oldest finishes, which changes what every other run knows of every app.
pub async fn pipeline(binary: &Path, server: Server, clusters: usize) -> Result<Table> {
    let (world, service) = (World::start(server, clusters).await?, Service::new("web", clusters));
    world.add(&service, false).await?;
    let ([argo], _watch) = AppController::start(&world.api, [&service], Pace::USUAL).await?;
    let stage = |percent| json!({"name": format!("{percent}"), "maxClusters": format!("{percent}%"), "maxUnavailable": "100%", "approval": "Manual"});
    let rollout = merged(service.rollout_of(&PERCENTS.map(stage)), &json!({"spec": {"onNewRelease": "Pipeline"}}));
    let subject = world.start_echelon(binary, &[], vec![rollout]).await?;
    let mut table = Table::default();
    let approve = async |run: usize, percent: usize| {
        let approval = json!({"metadata": {"annotations": {"echelon.dev/approve": format!("{run}/{percent}")}}});
        world.api.patch(ROLLOUT, NAMESPACE, &service.name, &approval).await
    };
    for release in 1..=PERCENTS.len() + 1 {
        let (run, began, before) = (release + 1, Instant::now(), Usage::of(&subject.echelon.process)?);
        if let Some(stages) = PERCENTS.len().checked_sub(release) {
            argo.announce(release).await;
            until_status(&world, |status| status["run"]["number"] == run).await?;
            for (position, percent) in PERCENTS.into_iter().enumerate().take(stages) {
                approve(run, percent).await?;
                until_status(&world, |status| status["stages"][position]["state"] == "Passed").await?;
            }
        } else {
            approve(OLDEST_RUN, 100).await?;
            until_status(&world, |status| status["history"][0]["number"] == OLDEST_RUN).await?;
        }
        let took = began.elapsed();
        until_quiet(&subject.echelon.process).await?;
        let (status, usage) = (until_status(&world, |_| true).await?, Usage::of(&subject.echelon.process)?);
        table.push([
            ("runs under way", (items(&status, "/earlierRuns").len() + 1).to_string()),
            ("syncs", argo.so_far().syncs.to_string()),
            ("took", seconds(took)),
            ("CPU", seconds(usage.cpu - before.cpu)),
            ("peak RSS", mebibytes(usage.peak_rss)),
            ("largest status", format!("{:.1} KiB", subject.largest_status() as f64 / 1024.0)),
            ("rosters", world.api.list(CONTROLLER_REVISION, NAMESPACE, "").await?.len().to_string()),
        ]);
    }
    Ok(table)
}

async fn until_status(world: &World, is_reached: impl Fn(&Value) -> bool) -> Result<Value> {
    let began = Instant::now();
    loop {
        let status = world.api.get(ROLLOUT, NAMESPACE, "web").await?["status"].take();
        if is_reached(&status) {
            return Ok(status);
        }
        ensure!(began.elapsed() < PATIENCE, "the pipeline has stalled: {}", status["message"]);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
