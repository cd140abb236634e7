//! echelon alone, at the sizes where a cost that grows too fast would show.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::json;

use super::app_controller::{AppController, Pace, Release};
use super::floor::Floor;
use super::objects::{CANARIES, Service};
use super::report::{Table, mebibytes, median, milliseconds, seconds};
use super::usage::{Usage, until_quiet};
use super::world::{Backend, Server, World};
use crate::wait::until;
use crate::{Task, User};

pub async fn large(binary: &Path, server: Server, sizes: &[usize]) -> Result<Table> {
    let mut table = Table::default();
    for &clusters in sizes {
        let (world, service) = (World::start(server, clusters).await?, Service::new("web", clusters));
        world.add(&service, false).await?;
        let ([argo], _watch) = AppController::start(&world.api, [&service], Pace::USUAL).await?;
        let subject = world.start_echelon(binary, &[], vec![service.rollout()]).await?;
        let (before, writes) = (Usage::of(&subject.echelon.process)?, world.writes(User::Echelon)?);
        let release = argo.release(1).await?;
        subject.until_succeeded(&service.name, 2).await?;
        let after = Usage::of(&subject.echelon.process)?;
        table.push([
            ("clusters", clusters.to_string()),
            ("wall", seconds(release.wall())),
            ("hand-off", median(release.hand_offs(release.ended()))),
            ("syncs", release.syncs.to_string()),
            ("writes", (world.writes(User::Echelon)? - writes).to_string()),
            ("CPU", seconds(after.cpu - before.cpu)),
            ("CPU a cluster", format!("{:.2} ms", (after.cpu - before.cpu).as_secs_f64() * 1000.0 / clusters as f64)),
            ("peak RSS", mebibytes(after.peak_rss)),
            ("largest status", format!("{:.1} KiB", subject.largest_status() as f64 / 1024.0)),
        ]);
    }
    Ok(table)
}

pub async fn many(binary: &Path, rollouts: usize, clusters: usize) -> Result<Table> {
    let world = World::start(Server::StandIn, clusters).await?;
    let Backend::StandIn(server, _) = &world.backend else {
        bail!("only the stand-in can force a relist");
    };
    let service = |number| Service { large: true, ..Service::new(&format!("service-{number:03}"), clusters) };
    for number in 0..rollouts {
        world.add(&service(number), false).await?;
    }
    let size = service(0).app(0, "").to_string().len();
    eprintln!("{} Applications of {size} bytes in {rollouts} rollouts", rollouts * clusters);

    let mut table = Table::default();
    let began = Instant::now();
    let subject =
        world.start_echelon(binary, &[], (0..rollouts).map(|number| service(number).rollout()).collect()).await?;
    let process = &subject.echelon.process;
    let mut before = (Usage::default(), 0);
    let mut record = async |phase: &str, took: Duration| {
        until_quiet(process).await?;
        let (usage, writes) = (Usage::of(process)?, server.writes());
        table.push([
            ("", phase.to_owned()),
            ("took", seconds(took)),
            ("CPU", seconds(usage.cpu - before.0.cpu)),
            ("writes", (writes - before.1).to_string()),
            ("RSS", mebibytes(usage.rss)),
            ("peak RSS", mebibytes(usage.peak_rss)),
        ]);
        before = (usage, writes);
        anyhow::Ok(())
    };
    record("start and first runs", began.elapsed()).await?;
    tokio::time::sleep(super::world::IDLE).await;
    record("idle", super::world::IDLE).await?;

    let lists = server.lists("applications");
    server.change_unseen("applications");
    let began = Instant::now();
    until("the Applications are listed again", || server.lists("applications") > lists).await?;
    record("relist, every app changed", began.elapsed()).await?;

    let began = Instant::now();
    process.restart()?;
    subject.echelon.until_ready().await?;
    let took = began.elapsed();
    until_quiet(process).await?;
    let usage = Usage::of(process)?;
    table.push([
        ("", "restart".to_owned()),
        ("took", seconds(took)),
        ("CPU", seconds(usage.cpu)),
        ("writes", (server.writes() - before.1).to_string()),
        ("RSS", mebibytes(usage.rss)),
        ("peak RSS", mebibytes(usage.peak_rss)),
    ]);
    Ok(table)
}

/// A twin of the small rollout goes by the floor, which shows how much of a delay is the server's.
pub async fn beside(binary: &Path, server: Server, clusters: usize, percent: usize) -> Result<Table> {
    let world = World::start(server, clusters.max(CANARIES)).await?;
    let [small, twin] = ["small", "twin"].map(|name| Service::new(name, CANARIES));
    let big = Service { percent, ..Service::new("big", clusters) };
    for service in [&small, &twin, &big] {
        world.add(service, false).await?;
    }
    let ([of_small, of_twin, of_big], _watch) =
        AppController::start(&world.api, [&small, &twin, &big], Pace::USUAL).await?;
    let subject = world.start_echelon(binary, &[], vec![small.rollout(), big.rollout()]).await?;
    let mut floor = Floor::start(&world.api, clusters + 2 * CANARIES).await;
    let mut release_both = async |release| {
        // Half a wave apart, so that neither hands off while the other does.
        let by_floor = async {
            tokio::time::sleep(Pace::USUAL.health / 2).await;
            tokio::try_join!(of_twin.release(release), floor.release(&twin, release))
        };
        tokio::try_join!(of_small.release(release), by_floor).map(|(small, (twin, ()))| (small, twin))
    };

    let mut table = Table::default();
    let (by_echelon, by_floor) = release_both(1).await?;
    table.push(hand_off_row("echelon, alone", &by_echelon, &by_echelon));
    table.push(hand_off_row("floor, alone", &by_floor, &by_floor));
    subject.until_succeeded(&small.name, 2).await?;
    of_big.announce(1).await;
    of_big.until_done(CANARIES.min(clusters)).await?;
    let (by_echelon, by_floor) = release_both(2).await?;
    let big = of_big.until_done(clusters).await?;
    table.push(hand_off_row(&format!("echelon, beside {clusters} clusters"), &by_echelon, &big));
    table.push(hand_off_row(&format!("floor, beside {clusters} clusters"), &by_floor, &big));
    Ok(table)
}

pub async fn checks(binary: &Path, server: Server, clusters: usize) -> Result<Table> {
    let calls = Arc::<AtomicUsize>::default();
    let (url, _prometheus) = slow_prometheus(calls.clone()).await?;
    let world = World::start(server, clusters.max(CANARIES)).await?;
    let (small, big) = (Service::new("small", CANARIES), Service::new("big", clusters));
    world.add(&small, false).await?;
    world.add(&big, false).await?;
    let ([of_small, of_big], _watch) = AppController::start(&world.api, [&small, &big], Pace::USUAL).await?;
    let check = json!({"name": "errors", "interval": "5s", "prometheus": {"url": url, "query": r#"errors{cluster="${cluster}"}"#, "max": 1}});
    let checked = big.rollout_of(&[json!({"name": "all", "maxUnavailable": "25%", "bake": "1h", "checks": [check]})]);
    let subject = world.start_echelon(binary, &["--allow-check-url", &url], vec![small.rollout(), checked]).await?;

    let mut table = Table::default();
    let mut measure = async |case: &str, release| {
        let before = calls.load(Ordering::Relaxed);
        let times = of_small.release(release).await?;
        let mut row = hand_off_row(case, &times, &times);
        row.push(("check calls meanwhile", (calls.load(Ordering::Relaxed) - before).to_string()));
        table.push(row);
        subject.until_succeeded(&small.name, release + 1).await
    };
    measure("alone", 1).await?;
    of_big.release(1).await?;
    until("the checks have begun", || calls.load(Ordering::Relaxed) > 0).await?;
    measure(&format!("beside checks on {clusters} clusters"), 2).await?;
    Ok(table)
}

pub async fn soak(binary: &Path, server: Server, runs: usize) -> Result<Table> {
    let (world, service) = (World::start(server, 3).await?, Service::new("web", 3));
    world.add(&service, false).await?;
    let ([argo], _watch) = AppController::start(&world.api, [&service], Pace::INSTANT).await?;
    let subject = world.start_echelon(binary, &[], vec![service.rollout()]).await?;
    let (mut table, mut syncs) = (Table::default(), 0);
    for release in 1..=runs {
        syncs += argo.release(release).await?.syncs;
        subject.until_succeeded(&service.name, release + 1).await?;
        if release % runs.div_ceil(10) == 0 || release == runs {
            until_quiet(&subject.echelon.process).await?;
            let (series, tasks) = subject.scrape("echelon_tasks").await?;
            let rosters = world.api.list(crate::json_api::CONTROLLER_REVISION, crate::NAMESPACE, "").await?;
            table.push([
                ("runs", release.to_string()),
                ("syncs", syncs.to_string()),
                ("RSS", mebibytes(Usage::of(&subject.echelon.process)?.rss)),
                ("tasks", tasks),
                ("series", series.to_string()),
                ("rosters", rosters.len().to_string()),
            ]);
        }
    }
    Ok(table)
}

/// Counts only the hand-offs of `small` that came before `other` had ended.
fn hand_off_row(case: &str, small: &Release, other: &Release) -> Vec<(&'static str, String)> {
    let times = small.hand_offs(other.ended());
    vec![
        ("", case.to_owned()),
        ("hand-offs", times.len().to_string()),
        ("longest", times.iter().max().copied().map(milliseconds).unwrap_or_default()),
        ("median", median(times)),
    ]
}

/// Answers every query with a value that passes, after a second.
async fn slow_prometheus(calls: Arc<AtomicUsize>) -> Result<(String, Task)> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let answer = async move || {
        calls.fetch_add(1, Ordering::Relaxed);
        tokio::time::sleep(Duration::from_secs(1)).await;
        axum::Json(json!({"status": "success", "data": {"resultType": "scalar", "result": [0, "0"]}}))
    };
    let routes = axum::Router::new().fallback(answer);
    Ok((url, Task::spawn(async move { drop(axum::serve(listener, routes).await) })))
}
