//! The same release by three drivers, each on a fresh API server.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::app_controller::{AppController, Pace};
use super::floor::Floor;
use super::objects::{CANARIES, Service};
use super::report::{Table, mebibytes, median, seconds};
use super::usage::{Usage, until_quiet};
use super::world::{Backend, Server, World};
use crate::json_api::{APPLICATION_SET, items};
use crate::wait::eventually;
use crate::{NAMESPACE, Process, User, argocd};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Driver {
    Floor,
    Echelon,
    RollingSync,
}

/// Measures one program from the commit on.
struct Meter<'a> {
    world: &'a World,
    process: &'a Process,
    user: User,
    usage: Usage,
    writes: usize,
}

impl<'a> Meter<'a> {
    fn start(world: &'a World, process: &'a Process, user: User) -> Result<Self> {
        Ok(Self { world, process, user, usage: Usage::of(process)?, writes: world.writes(user)? })
    }

    /// CPU, writes and peak RSS.
    fn read(&self) -> Result<[String; 3]> {
        let usage = Usage::of(self.process)?;
        let writes = self.world.writes(self.user)? - self.writes;
        Ok([seconds(usage.cpu - self.usage.cpu), writes.to_string(), mebibytes(usage.peak_rss)])
    }
}

pub async fn compare(binary: &Path, clusters: usize, drivers: &[Driver]) -> Result<Table> {
    ensure!(clusters > CANARIES, "there must be more clusters than the {CANARIES} canaries");
    let mut table = Table::default();
    for driver in drivers {
        eprintln!("{driver:?} at {clusters} clusters");
        table.push(measure(binary, &Service::new("web", clusters), *driver).await?);
    }
    Ok(table)
}

async fn measure(binary: &Path, service: &Service, driver: Driver) -> Result<Vec<(&'static str, String)>> {
    let world = World::start(Server::Real, service.clusters).await?;
    world.add(service, driver == Driver::RollingSync).await?;
    let set_controller = start_set_controller(&world, service, driver).await?;
    let ([argo], _watch) = AppController::start(&world.api, [service], Pace::USUAL).await?;
    let subject = match driver {
        Driver::Echelon => Some(world.start_echelon(binary, &[], vec![service.rollout()]).await?),
        _ => None,
    };
    let floor = match driver {
        Driver::Floor => Some(Floor::start(&world.api, service.clusters).await),
        _ => None,
    };
    until_quiet(&set_controller).await?;

    let set_meter = Meter::start(&world, &set_controller, User::SetController)?;
    let meter =
        subject.as_ref().map(|subject| Meter::start(&world, &subject.echelon.process, User::Echelon)).transpose()?;
    let release = match floor {
        Some(mut floor) => tokio::try_join!(argo.release(1), floor.release(service, 1))?.0,
        None => argo.release(1).await?,
    };
    if let Some(subject) = &subject {
        subject.until_succeeded(&service.name, 2).await?;
    }
    until_quiet(&set_controller).await?;

    let of_set = set_meter.read()?;
    let ([cpu, writes, rss], idle) = match (meter, driver) {
        (Some(meter), _) => (meter.read()?, world.idle_writes(User::Echelon).await?.to_string()),
        (None, Driver::RollingSync) => (of_set.clone(), world.idle_writes(User::SetController).await?.to_string()),
        (None, _) => ([String::new(), service.clusters.to_string(), String::new()], String::new()),
    };
    let [set_cpu, set_writes, set_rss] = of_set;
    Ok(vec![
        ("", format!("{driver:?}")),
        ("wall", seconds(release.wall())),
        ("hand-off", median(release.hand_offs(release.ended()))),
        ("syncs", argo.so_far().syncs.to_string()),
        ("CPU", cpu),
        ("writes", writes),
        ("peak RSS", rss),
        ("idle writes", idle),
        ("set CPU", set_cpu),
        ("set writes", set_writes),
        ("set peak RSS", set_rss),
    ])
}

/// Returns once it has taken in every Application.
async fn start_set_controller(world: &World, service: &Service, driver: Driver) -> Result<Process> {
    let Backend::Real(hub) = &world.backend else {
        bail!("the ApplicationSet controller needs a real API server");
    };
    let (flags, list): (&[_], _) = match driver {
        Driver::RollingSync => (&["--enable-progressive-syncs"], "/status/applicationStatus"),
        _ => (&[], "/status/resources"),
    };
    let process = argocd::set_controller(hub, flags)?;
    let has_listed = || async {
        let set = world.api.get(APPLICATION_SET, NAMESPACE, &service.name).await?;
        ensure!(!items(&set, list).is_empty(), "{}", process.tail("", 5));
        Ok(())
    };
    eventually("the ApplicationSet controller has listed its Applications", has_listed).await?;
    until_quiet(&process).await?;
    Ok(process)
}
