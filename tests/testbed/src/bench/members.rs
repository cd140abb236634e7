//! What member connections cost. Each member is a forwarded port to the one real API server, and
//! holds an Argo Rollout with one ready pod. No controller runs, so that only echelon's own work is measured.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::app_controller::{AppController, Pace, Release};
use super::objects::{CANARIES, Service, cluster_secret, server};
use super::report::{Table, mebibytes, median, milliseconds};
use super::steps;
use super::usage::Usage;
use super::world::{Backend, Server, World};
use crate::json_api::{ROLLOUT, text};
use crate::manifests::merged;
use crate::wait::until;
use crate::{Hub, NAMESPACE, Port, User};

pub async fn members(binary: &Path, clusters: usize, waiting: Duration) -> Result<Table> {
    let world = World::start(Server::Real, 0).await?;
    let Backend::Real(hub) = &world.backend else {
        bail!("members need a real API server");
    };
    let [small, wide] = [("small", CANARIES), ("wide", clusters)]
        .map(|(name, clusters)| Service { stepped: true, ..Service::new(name, clusters) });
    let ports = (0..clusters.max(CANARIES)).map(|_| Port::forward_to(hub.server.port));
    let ports = try_join_all(ports).await?;
    populate(hub, &ports, [&small, &wide]).await?;
    let ([argo_small, argo_wide], _watch) = AppController::start(&world.api, [&small, &wide], Pace::USUAL).await?;
    let rollouts = vec![
        small.rollout_of(&[json!({"name": "all", "workloads": {}})]),
        wide.rollout_of(&[json!({"name": "all", "maxUnavailable": "100%"})]),
    ];
    let subject = world.start_echelon(binary, &[], rollouts).await?;
    let restage = async |service: &Service, stage: Value| {
        let stages = [merged(json!({"name": "all", "workloads": {}}), &stage)];
        let patch = json!({"spec": {"stages": stages}});
        world.api.patch(ROLLOUT, NAMESPACE, &service.name, &patch).await
    };
    let connected = || ports.iter().filter(|port| port.connections() > 0).count();

    argo_wide.release(1).await?;
    subject.until_succeeded(&wide.name, 2).await?;
    let without = Usage::of(&subject.echelon.process)?;
    restage(&wide, json!({"maxUnavailable": "100%", "minHealthy": "15s"})).await?;
    argo_wide.release(2).await?;
    until("every member is connected", || connected() == clusters).await?;
    subject.until_succeeded(&wide.name, 3).await?;
    let with = Usage::of(&subject.echelon.process)?;
    until("every connection is gone", || connected() == 0).await?;

    restage(&wide, json!({"maxUnavailable": "100%"})).await?;
    steps::begin(&world.api, &wide).await?;
    argo_wide.release(3).await?;
    let approvals = steps::time_approvals(&world.api, &wide).await?;
    subject.until_succeeded(&wide.name, 4).await?;

    restage(&wide, json!({"maxUnavailable": "100%", "progressDeadline": "1d", "workloads": {"resume": "Manual"}}))
        .await?;
    steps::begin(&world.api, &wide).await?;
    argo_wide.release(4).await?;
    let requests = steps::count_requests_while_waiting(&world.api, &wide, waiting).await?;
    // The small rollout is to have the members to itself.
    world.api.delete(ROLLOUT, NAMESPACE, &wide.name).await?;
    until("every connection is gone", || connected() == 0).await?;

    // The silent cluster is the first, and keeps a slot of its own to the end. It is never synced.
    let hand_off = |release: Release| median(release.hand_offs(release.ended()).split_off(1));
    let alone = hand_off(argo_small.release(1).await?);
    subject.until_succeeded(&small.name, 2).await?;
    ports[0].black_hole().await?;
    restage(&small, json!({"maxUnavailable": 2})).await?;
    argo_small.announce(2).await;
    let beside = hand_off(argo_small.until_done(CANARIES - 1).await?);

    let mut table = Table::default();
    table.push([
        ("members in flight", clusters.to_string()),
        ("RSS after a run without them", mebibytes(without.rss)),
        ("peak RSS with them", mebibytes(with.peak_rss)),
        ("slowest approval of a due step", milliseconds(approvals.iter().max().copied().unwrap_or_default())),
        ("median approval", median(approvals)),
        ("requests a minute to a waiting member", format!("{:.2}", requests / clusters as f64)),
        ("hand-off", alone),
        ("hand-off beside a silent member", beside),
    ]);
    Ok(table)
}

async fn populate(hub: &Hub, ports: &[Port], services: [&Service; 2]) -> Result<()> {
    let api = &hub.api;
    api.install_crds(include_str!("../../crds/argo-rollout.yaml")).await?;
    let config = json!({"bearerToken": hub.server.token(User::ArgoCd), "tlsClientConfig": {"insecure": true}});
    for (cluster, port) in ports.iter().enumerate() {
        let way = json!({"stringData": {"server": port.url(), "config": config.to_string()}});
        api.create(&merged(cluster_secret(cluster), &way)).await?;
    }
    for service in services {
        let set = api.create(&service.set(false)).await?;
        for (cluster, port) in ports.iter().enumerate().take(service.clusters) {
            let app = service.app(cluster, text(&set, "/metadata/uid")).to_string();
            api.create(&app.replace(&server(cluster), &port.url()).parse()?).await?;
            steps::create(api, &service.app_name(cluster)).await?;
        }
    }
    Ok(())
}
