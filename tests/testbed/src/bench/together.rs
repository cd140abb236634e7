//! Many rollouts that release at once, on the same clusters.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::app_controller::{AppController, Pace};
use super::objects::Service;
use super::report::{Table, mebibytes, seconds};
use super::usage::{Usage, until_quiet};
use super::world::{Server, World};
use crate::User;
use crate::manifests::{self, merged};

/// Each case says whether the rollouts use a selector, and whether they share a budget.
pub async fn together(binary: &Path, sizes: &[usize], clusters: usize, cases: Vec<(bool, bool)>) -> Result<Table> {
    let mut table = Table::default();
    for (by_selector, has_budget) in cases {
        let mut smallest = None;
        for &rollouts in sizes {
            let world = World::start(Server::StandIn, clusters).await?;
            let services = Vec::from_iter((0..rollouts).map(|it| Service::new(&format!("addon-{it:03}"), clusters)));
            for service in &services {
                world.add(service, false).await?;
            }
            if has_budget {
                world.api.create(&manifests::budget("shared", &json!({"maxRolloutsPerCluster": 1}))).await?;
            }
            let (argo, _watch) = AppController::start_all(&world.api, &services, Pace::USUAL).await?;
            let manifests = services.iter().map(|service| rollout(service, by_selector)).collect();
            let subject = world.start_echelon(binary, &[], manifests).await?;
            let process = &subject.echelon.process;
            until_quiet(process).await?;

            let (began, before, writes) = (Instant::now(), Usage::of(process)?, world.writes(User::Echelon)?);
            let releases = try_join_all(argo.iter().map(|argo| argo.release(1))).await?;
            try_join_all(services.iter().map(|service| subject.until_succeeded(&service.name, 2))).await?;
            let (took, after) = (began.elapsed(), Usage::of(process)?);
            let syncs = releases.iter().map(|release| release.syncs).sum::<usize>();
            let cpu = (after.cpu - before.cpu).as_secs_f64() * 1000.0 / syncs as f64;
            table.push([
                ("apps by", if by_selector { "selector" } else { "sourceRef" }.to_owned()),
                ("budget", if has_budget { "yes" } else { "no" }.to_owned()),
                ("rollouts", rollouts.to_string()),
                ("wall", seconds(took)),
                ("syncs", syncs.to_string()),
                ("CPU a sync", format!("{cpu:.2} ms")),
                ("to the first size", format!("{:.2}", cpu / *smallest.get_or_insert(cpu))),
                ("writes a sync", format!("{:.1}", (world.writes(User::Echelon)? - writes) as f64 / syncs as f64)),
                ("peak RSS", mebibytes(after.peak_rss)),
            ]);
        }
    }
    Ok(table)
}

fn rollout(service: &Service, by_selector: bool) -> Value {
    let rollout = service.rollout_of(&[json!({"name": "all", "maxUnavailable": "25%"})]);
    let selector = json!({"sourceRef": null, "applicationSelector": {"matchLabels": {"service": service.name}}});
    if by_selector { merged(rollout, &json!({"spec": selector})) } else { rollout }
}
