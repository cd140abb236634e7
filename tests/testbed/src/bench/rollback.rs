//! Whether a rollback that takes a whole stage at a time is as quick for many clusters as for three.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use super::app_controller::{AppController, Pace};
use super::objects::{Service, cluster_secret, commit};
use super::report::{Table, seconds};
use super::usage::{Usage, until_quiet};
use super::world::{Server, World};
use crate::NAMESPACE;
use crate::json_api::{APPLICATION, SECRET, text};
use crate::manifests::stage;

const STAGES: [&str; 3] = ["first", "second", "third"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Measurement {
    wall: Duration,
    cpu: Duration,
    syncs: usize,
}

pub async fn rollback(binary: &Path, clusters: usize, rounds: usize) -> Result<Table> {
    ensure!(clusters >= STAGES.len(), "each of the {} stages needs a cluster", STAGES.len());
    let mut sizes = [STAGES.len(), clusters].map(|size| (size, Vec::new()));
    // The sizes take turns, so that a busy minute does not fall on one of them alone.
    for round in 1..=rounds {
        for (size, measurements) in &mut sizes {
            eprintln!("Round {round} at {size} clusters");
            measurements.push(measure(binary, *size).await?);
        }
    }
    let (mut table, mut smallest) = (Table::default(), None);
    for (size, mut measurements) in sizes {
        measurements.sort();
        let (fastest, median, slowest) = (measurements[0], measurements[rounds / 2], measurements[rounds - 1]);
        table.push([
            ("clusters", size.to_string()),
            ("wall", seconds(median.wall)),
            ("ratio", format!("{:.2}", median.wall.div_duration_f64(*smallest.get_or_insert(median.wall)))),
            ("fastest", seconds(fastest.wall)),
            ("slowest", seconds(slowest.wall)),
            ("syncs", median.syncs.to_string()),
            ("CPU", seconds(median.cpu)),
        ]);
    }
    Ok(table)
}

/// Releases to a fresh fleet, and times the command that takes the release back.
async fn measure(binary: &Path, clusters: usize) -> Result<Measurement> {
    let (world, service) = (World::start(Server::Real, clusters).await?, Service::new("web", clusters));
    for (cluster, env) in (0..clusters).zip(STAGES.into_iter().cycle()) {
        let labels = json!({"metadata": {"labels": {"env": env}}});
        world.api.patch(SECRET, NAMESPACE, text(&cluster_secret(cluster), "/metadata/name"), &labels).await?;
    }
    world.add(&service, false).await?;
    let ([argo], _watch) = AppController::start(&world.api, [&service], Pace::USUAL).await?;
    let stages = STAGES.map(|name| stage(name, json!({"maxUnavailable": "34%"})));
    let subject = world.start_echelon(binary, &[], vec![service.rollout_of(&stages)]).await?;
    argo.release(1).await?;
    subject.until_succeeded(&service.name, 2).await?;
    let controller = &subject.echelon.process;
    until_quiet(controller).await?;

    let (syncs, usage, began) = (argo.so_far().syncs, Usage::of(controller)?, Instant::now());
    let command = ["rollback", &service.name, "--max-unavailable", "100%", "--timeout", "5m"];
    subject.echelon.cli(&command).await?.success()?;
    let (wall, cpu) = (began.elapsed(), Usage::of(controller)?.cpu - usage.cpu);

    for app in world.api.list(APPLICATION, NAMESPACE, "").await? {
        let state = ["/status/history/0/revision", "/status/health/status"].map(|field| text(&app, field));
        ensure!(state == [&commit(0), "Healthy"], "{} has not gone back: {state:?}", text(&app, "/metadata/name"));
    }
    Ok(Measurement { wall, cpu, syncs: argo.so_far().syncs - syncs })
}
