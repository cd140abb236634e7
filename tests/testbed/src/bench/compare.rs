//! The same release by three drivers, each on a fresh API server.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::app_controller::{AppController, Pace};
use super::floor::Floor;
use super::objects::{CANARIES, Service};
use super::report::{Table, mebibytes, median_of, milliseconds, seconds};
use super::usage::{Usage, until_quiet};
use super::world::{Backend, Server, World};
use crate::json_api::{APPLICATION_SET, items};
use crate::wait::eventually;
use crate::{Hub, NAMESPACE, Process, User, argocd};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Driver {
    Floor,
    Echelon,
    RollingSync,
}

/// What one program spent on a release.
#[derive(Clone, Copy)]
struct Cost {
    cpu: Duration,
    writes: usize,
    peak_rss: u64,
}

/// One release by one driver. The floor runs inside the benchmark, so it has no cost of its own to show.
struct Round {
    wall: Duration,
    hand_off: Option<Duration>,
    syncs: usize,
    server_cpu: Duration,
    own: Option<Cost>,
    idle_writes: Option<usize>,
    set: Cost,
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

    fn read(&self) -> Result<Cost> {
        let Usage { cpu, peak_rss, .. } = Usage::of(self.process)?;
        Ok(Cost { cpu: cpu - self.usage.cpu, writes: self.world.writes(self.user)? - self.writes, peak_rss })
    }
}

/// The drivers take turns, so that a slow spell of the machine falls on all of them.
pub async fn compare(binary: &Path, clusters: usize, drivers: &[Driver], rounds: usize) -> Result<Table> {
    ensure!(clusters > CANARIES, "there must be more clusters than the {CANARIES} canaries");
    let mut results = Vec::from_iter(drivers.iter().map(|driver| (*driver, Vec::new())));
    let mut each = Table::default();
    for number in 1..=rounds {
        for (driver, results) in &mut results {
            eprintln!("{driver:?} at {clusters} clusters, round {number} of {rounds}");
            let round = measure(binary, &Service::new("web", clusters), *driver).await?;
            each.push(row(*driver, clusters, std::slice::from_ref(&round)));
            results.push(round);
        }
    }
    eprintln!("The medians");
    let mut table = Table::default();
    results.iter().for_each(|(driver, rounds)| table.push(row(*driver, clusters, rounds)));
    Ok(table)
}

/// Each figure is its own median.
fn row(driver: Driver, clusters: usize, rounds: &[Round]) -> Vec<(&'static str, String)> {
    fn cell<T: Ord>(rounds: &[Round], figure: fn(&Round) -> Option<T>, show: fn(T) -> String) -> String {
        let mut figures = Vec::from_iter(rounds.iter().filter_map(figure));
        figures.sort();
        let middle = figures.len() / 2;
        figures.into_iter().nth(middle).map(show).unwrap_or_default()
    }
    let count = |count: usize| count.to_string();
    let writes = match driver {
        Driver::Floor => count(clusters),
        _ => cell(rounds, |round| Some(round.own?.writes), count),
    };
    vec![
        ("", format!("{driver:?}")),
        ("wall", cell(rounds, |round| Some(round.wall), seconds)),
        ("hand-off", cell(rounds, |round| round.hand_off, milliseconds)),
        ("syncs", cell(rounds, |round| Some(round.syncs), count)),
        ("API server CPU", cell(rounds, |round| Some(round.server_cpu), seconds)),
        ("CPU", cell(rounds, |round| Some(round.own?.cpu), seconds)),
        ("writes", writes),
        ("peak RSS", cell(rounds, |round| Some(round.own?.peak_rss), mebibytes)),
        ("idle writes", cell(rounds, |round| round.idle_writes, count)),
        ("set CPU", cell(rounds, |round| Some(round.set.cpu), seconds)),
        ("set writes", cell(rounds, |round| Some(round.set.writes), count)),
        ("set peak RSS", cell(rounds, |round| Some(round.set.peak_rss), mebibytes)),
    ]
}

async fn measure(binary: &Path, service: &Service, driver: Driver) -> Result<Round> {
    let world = World::start(Server::Real, service.clusters).await?;
    let Backend::Real(hub) = &world.backend else {
        bail!("the ApplicationSet controller needs a real API server");
    };
    world.add(service, driver == Driver::RollingSync).await?;
    let set_controller = start_set_controller(hub, service, driver).await?;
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

    let server_cpu = Usage::of(&hub.server.process)?.cpu;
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

    let (server_cpu, set) = (Usage::of(&hub.server.process)?.cpu - server_cpu, set_meter.read()?);
    let (own, idle_writes) = match (meter, driver) {
        (Some(meter), _) => (Some(meter.read()?), Some(world.idle_writes(User::Echelon).await?)),
        (None, Driver::RollingSync) => (Some(set), Some(world.idle_writes(User::SetController).await?)),
        (None, _) => (None, None),
    };
    let hand_off = median_of(release.hand_offs(release.ended()));
    Ok(Round { wall: release.wall(), hand_off, syncs: argo.so_far().syncs, server_cpu, own, idle_writes, set })
}

/// Returns once it has taken in every Application.
async fn start_set_controller(hub: &Hub, service: &Service, driver: Driver) -> Result<Process> {
    let (flags, list): (&[_], _) = match driver {
        Driver::RollingSync => (&["--enable-progressive-syncs"], "/status/applicationStatus"),
        _ => (&[], "/status/resources"),
    };
    let process = argocd::set_controller(hub, flags)?;
    let has_listed = || async {
        let set = hub.api.get(APPLICATION_SET, NAMESPACE, &service.name).await?;
        ensure!(!items(&set, list).is_empty(), "{}", process.tail("", 5));
        Ok(())
    };
    eventually("the ApplicationSet controller has listed its Applications", has_listed).await?;
    until_quiet(&process).await?;
    Ok(process)
}
