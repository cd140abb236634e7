//! A seeded run of faults against real releases: see `docs/contributing/testing.md`.
//!
//! The seed fixes the faults, their order and their targets. Where each one lands is up to the machine.

mod judge;
mod proxy;
mod strike;
mod team;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use fastrand::Rng;
use futures::future::try_join_all;
use tokio::time::sleep;

use self::proxy::Proxy;
pub use self::strike::Fault;
use self::team::Team;
use crate::wait::{eventually, patience};
use crate::{Bed, Echelon, Port, User};

/// With its watch cache, the API server would go on serving what etcd has compacted away.
const HUB_FLAGS: [&str; 1] = ["--watch-cache=false"];
/// Of six releases, one fails at the canary, one crashes in its bake, and one fails in production.
const RELEASES: [&str; 6] = ["", "", "", "-bad", "-crash", "-fragile"];
/// For a fault that waits for a bake: those that get so far.
const BAKED_RELEASES: [&str; 2] = ["", "-crash"];

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// How many to inject. They are dealt from a shuffled deck, and the fleets must recover after each deck
    #[arg(long, default_value_t = 210)]
    pub faults: usize,
    /// Each has a fleet of four clusters
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    pub rollouts: u8,
    /// The deck. Default: every kind
    #[arg(long, value_enum, value_delimiter = ',')]
    pub only: Vec<Fault>,
}

#[derive(Debug, Default)]
pub struct Report {
    pub faults: usize,
    /// Those that struck while a run or a rollback was under way.
    pub in_mid_run: usize,
    pub releases: usize,
    pub syncs: usize,
    /// Faults that waited for a bake, and got one.
    pub in_bake: usize,
    /// Releases whose canary lost its pods after it was ready.
    pub late_crashes: usize,
    /// Syncs that went past a crashed canary, and were excused since Argo CD told of the crash too late.
    pub excused: usize,
    /// What the proxy did or saw.
    pub tally: BTreeMap<&'static str, usize>,
}

struct Storm {
    bed: Arc<Bed>,
    proxy: Proxy,
    echelon: Echelon,
    teams: Vec<Team>,
    /// The way to a member that is out of reach.
    cut_off: Option<Arc<Port>>,
    random: Rng,
    report: Report,
}

/// Starts a bed of its own. An error names the promise that was broken, after the fleets' timelines.
pub async fn run(binary: &Path, options: &Options) -> Result<Report> {
    let bed = Bed::start_with(&HUB_FLAGS).await?;
    let proxy = Proxy::start(&bed.hub.server).await?;
    Echelon::install_crds(&bed.hub, binary).await?;
    let echelon = Echelon::spawn(&bed.hub, binary, &bed.hub.server.kubeconfig_with(&proxy.url, "unused")?, &[], &[])?;
    let teams = try_join_all((0..options.rollouts.into()).map(|number| Team::start(&bed, number))).await?;
    let random = Rng::with_seed(options.seed);
    let mut storm = Storm { bed, proxy, echelon, teams, cut_off: None, random, report: Report::default() };
    if let Err(error) = storm.play(options).await {
        storm.teams.iter().for_each(|team| eprintln!("---- {} ----\n{}", team.fleet.name, team.fleet.report()));
        eprintln!("---- echelon ----\n{}", storm.echelon.process.tail("", 40));
        return Err(error.context(format!("seed {}, after {} faults", options.seed, storm.report.faults)));
    }
    let releases = storm.teams.iter().map(|team| team.story.versions.len() - 1).sum();
    Ok(Report { releases, tally: storm.proxy.tally(), ..storm.report })
}

impl Storm {
    async fn play(&mut self, options: &Options) -> Result<()> {
        let mut deck = if options.only.is_empty() { Fault::value_variants() } else { &options.only }.to_vec();
        while self.report.faults < options.faults {
            self.random.shuffle(&mut deck);
            for &fault in deck.iter().take(options.faults - self.report.faults) {
                self.deal(fault).await.with_context(|| format!("during {fault:?}"))?;
                self.judge()?;
            }
            self.recover().await?;
            self.judge()?;
        }
        Ok(())
    }

    /// Sees to it that a release is on its way, and strikes.
    async fn deal(&mut self, fault: Fault) -> Result<()> {
        let number = self.random.usize(..self.teams.len());
        let (release, is_hasty) = (RELEASES[self.random.usize(..RELEASES.len())], self.random.u8(..8) == 0);
        let team = &mut self.teams[number];
        if !fault.waits_for_a_bake() && (is_hasty || !team.is_in_mid_run()) {
            team.release(release).await?;
        }
        for team in &mut self.teams {
            team.look_after().await?;
        }
        if fault.waits_for_a_bake() {
            let release = BAKED_RELEASES[self.random.usize(..BAKED_RELEASES.len())];
            self.report.in_bake += usize::from(self.teams[number].release_into_bake(release).await?);
        } else {
            sleep(Duration::from_millis(self.random.u64(500..3_000))).await;
        }

        let is_in_mid_run = self.teams.iter().any(Team::is_in_mid_run);
        eprintln!("{:4} {fault:?} at {}", self.report.faults + 1, self.teams[number].fleet.name);
        // A member stays cut off through the next fault, unless that must wait for its app's operation.
        reconnect(self.cut_off.take_if(|_| fault == Fault::SyncByHand)).await?;
        let earlier = self.cut_off.take();
        self.strike(fault, number).await?;
        reconnect(earlier).await?;
        self.report.faults += 1;
        self.report.in_mid_run += usize::from(is_in_mid_run);
        Ok(())
    }

    /// Never silent: doing only what the status asks brings a good release everywhere. Then Quiet.
    async fn recover(&mut self) -> Result<()> {
        reconnect(self.cut_off.take()).await?;
        for team in &mut self.teams {
            team.undrain_all().await?;
            team.release("").await?;
        }
        // A run may first have to reach a deadline, fail and roll back.
        let (began, limit) = (Instant::now(), patience() * 3);
        while let Some(behind) = self.teams.iter().find(|team| !team.has_arrived()) {
            let (name, message) = (&behind.fleet.name, behind.fleet.seen().message().to_owned());
            ensure!(began.elapsed() < limit, "Never silent: a good release does not arrive in {name}: {message}");
            for team in &mut self.teams {
                team.look_after().await?;
            }
            sleep(Duration::from_secs(2)).await;
        }
        eprintln!("     recovered in {:.0?}", began.elapsed());
        let writes = || self.bed.hub.server.changes_by(User::Echelon.name());
        eventually("echelon writes nothing, as Quiet promises", || async {
            let before = writes()?.len();
            sleep(Duration::from_secs(2)).await;
            let since = writes()?.split_off(before);
            ensure!(since.is_empty(), "it wrote {since:?}");
            Ok(())
        })
        .await
    }

    fn judge(&mut self) -> Result<()> {
        let process = &self.echelon.process;
        ensure!(process.is_running() && !process.log().contains("panicked"), "echelon has crashed");
        let report = &mut self.report;
        (report.syncs, report.late_crashes, report.excused) = (0, 0, 0);
        for Team { fleet, story, .. } in &self.teams {
            let seen = fleet.seen();
            let ruling = judge::judge(&seen, story).with_context(|| fleet.name.clone())?;
            report.syncs += ruling.syncs;
            report.excused += ruling.excused;
            report.late_crashes += judge::proof::late_crashes(&seen);
        }
        Ok(())
    }
}

async fn reconnect(port: Option<Arc<Port>>) -> Result<()> {
    match port {
        Some(port) => port.open().await,
        None => Ok(()),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { faults, in_mid_run, releases, syncs, in_bake, late_crashes, excused, tally } = self;
        writeln!(f, "{faults} faults, {in_mid_run} of them in mid-run, {releases} releases, {syncs} syncs")?;
        writeln!(f, "{in_bake} deletions in a bake, {late_crashes} late crashes, {excused} syncs excused from Proof")?;
        let tally: Vec<_> = tally.iter().map(|(what, count)| format!("{count} {what}")).collect();
        writeln!(f, "{}\nevery promise held", tally.join(", "))
    }
}
