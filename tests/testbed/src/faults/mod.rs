//! A seeded run of faults against real releases: see `docs/contributing/testing.md`.
//!
//! The seed fixes the faults, their order and their targets. Where each one lands is up to the machine.

mod clusters;
mod judge;
mod policy;
mod proxy;
mod replicas;
mod report;
mod story;
mod strike;
mod team;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use fastrand::Rng;
use futures::future::try_join_all;
use tokio::time::sleep;

pub use self::judge::Ruling;
use self::judge::{Evidence, Inside};
use self::proxy::Proxy;
use self::replicas::Replicas;
pub use self::report::Report;
pub use self::strike::Fault;
use self::team::Team;
use crate::doubles::{ARGO_ROLLOUT, Doubles};
use crate::in_cluster::Witness;
use crate::wait::{eventually, patience};
use crate::{Bed, Echelon, Port, User};

/// With its watch cache, the API server would go on serving what etcd has compacted away.
const HUB_FLAGS: [&str; 1] = ["--watch-cache=false"];
/// Of six releases, one fails at the canary, one crashes there, and one fails in production.
const RELEASES: [&str; 6] = ["", "", "", "-bad", "-crash", "-fragile"];
/// For a fault that waits for a bake: those that get so far.
const BAKED_RELEASES: [&str; 2] = ["", "-crash"];
/// Other faults may keep a release from its bake.
const BAKE_AWAITED_FOR: Duration = Duration::from_secs(15);
/// How often people look at their rollouts while time passes.
const GLANCE: Duration = Duration::from_millis(250);
/// The judge reads the whole record each time, so hearing it more often would only find the same sooner.
const FAULTS_PER_HEARING: usize = 10;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// How many to inject. They are dealt from a shuffled deck, and the fleets must recover after each deck
    #[arg(long, default_value_t = 210)]
    pub faults: usize,
    /// They share four clusters. The first has Pipeline, the second has steps, and the first three share a budget
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..))]
    pub rollouts: u8,
    /// The deck. Default: every kind
    #[arg(long, value_enum, value_delimiter = ',')]
    pub only: Vec<Fault>,
}

struct Storm {
    bed: Arc<Bed>,
    proxy: Proxy,
    replicas: Replicas,
    witness: Witness,
    teams: Vec<Team>,
    /// The way to a member that is out of reach.
    cut_off: Option<Arc<Port>>,
    /// How many clusters have been added.
    added: usize,
    random: Rng,
    began: Instant,
    report: Report,
}

/// Starts a bed of its own. An error names the promise that was broken, after the fleets' timelines.
pub async fn run(binary: &Path, options: &Options) -> Result<Report> {
    let (began, bed) = (Instant::now(), Bed::start_with(&HUB_FLAGS).await?);
    let proxy = Proxy::start(&bed.hub.server).await?;
    let (_doubles, ()) = tokio::try_join!(Doubles::start(&bed), Echelon::install_crds(&bed.hub, binary))?;
    let _argo_rollouts = bed.recorder.include(&bed.member.api, ARGO_ROLLOUT);
    bed.hub.api.create(&policy::budget()).await?;
    let mut storm = Storm {
        replicas: Replicas::start(&bed.hub, binary, &bed.hub.server.kubeconfig_with(&proxy.url, "unused")?)?,
        witness: Witness::start(&bed.member.api),
        teams: Team::start_all(&bed, options.rollouts.into()).await?,
        cut_off: None,
        added: 0,
        random: Rng::with_seed(options.seed),
        report: Report::default(),
        bed,
        proxy,
        began,
    };
    if let Err(error) = storm.play(options).await {
        storm.explain();
        return Err(error.context(format!("seed {}, after {} faults", options.seed, storm.report.faults)));
    }
    Ok(Report {
        releases: storm.teams.iter().map(|team| team.story.versions.len() - 1).sum(),
        late_crashes: storm.teams.iter().map(|team| judge::proof::late_crashes(&team.fleet.seen())).sum(),
        changes_of_leader: storm.replicas.changes_of_leader(),
        budget_waits: storm.teams.iter().map(Team::budget_waits).sum(),
        tally: storm.proxy.tally(),
        ..storm.report
    })
}

impl Storm {
    async fn play(&mut self, options: &Options) -> Result<()> {
        for team in &mut self.teams {
            team.release("").await?;
        }
        let mut deck = if options.only.is_empty() { Fault::value_variants() } else { &options.only }.to_vec();
        while self.report.faults < options.faults {
            self.random.shuffle(&mut deck);
            let count = deck.len().min(options.faults - self.report.faults);
            for (dealt, &fault) in deck[..count].iter().enumerate() {
                self.deal(fault, dealt * 3 >= count * 2).await.with_context(|| format!("during {fault:?}"))?;
                if self.report.faults.is_multiple_of(FAULTS_PER_HEARING) {
                    self.judge().await?;
                }
            }
            // A broken promise says more than the trouble that may have followed from it.
            let recovered = self.recover().await;
            self.judge().await.and(recovered)?;
        }
        Ok(())
    }

    /// Sees to it that releases are on their way, and strikes. The closing faults of a deck meet good releases
    /// that nothing supersedes, so they land in production, and the recovery has less left to do.
    async fn deal(&mut self, fault: Fault, is_closing: bool) -> Result<()> {
        let is_fit = |number: &usize| !fault.waits_for_a_bake() || self.teams[*number].story.policy.bakes_soon();
        let fit = Vec::from_iter((0..self.teams.len()).filter(is_fit));
        let number = self.random.choice(fit).unwrap_or(0);
        let is_hasty = self.random.u8(..12) == 0;
        for (at, team) in self.teams.iter_mut().enumerate() {
            let release = RELEASES[self.random.usize(..RELEASES.len())];
            let is_due = team.wants_to_release() || (is_hasty && at == number);
            match is_closing {
                _ if !is_due || (at == number && fault.waits_for_a_bake()) => {}
                true if team.story.is_fixed() => {}
                true => team.release("").await?,
                false => team.release(release).await?,
            }
        }
        if fault.waits_for_a_bake() {
            self.teams[number].release(BAKED_RELEASES[self.random.usize(..BAKED_RELEASES.len())]).await?;
            let is_in_bake = self.pass_time(BAKE_AWAITED_FOR, |teams| teams[number].is_baking()).await?;
            self.report.in_bake += usize::from(is_in_bake);
        } else {
            let pause = Duration::from_millis(self.random.u64(250..1_500));
            self.pass_time(pause, |_| false).await?;
        }

        let (is_in_mid_run, team) = (self.teams.iter().any(Team::is_in_mid_run), &self.teams[number]);
        self.tell(&format!("{:4} {fault:?} at {}", self.report.faults + 1, team.fleet.name));
        // A member stays cut off through the next fault, unless that would wait for it.
        reconnect(self.cut_off.take_if(|_| fault.needs_every_member(team.story.policy.has_steps))).await?;
        let earlier = self.cut_off.take();
        self.strike(fault, number).await?;
        reconnect(earlier).await?;
        self.report.faults += 1;
        self.report.in_mid_run += usize::from(is_in_mid_run);
        Ok(())
    }

    /// People and the kubelet do their work for so long, or until `is_over`. Returns true if that came first.
    async fn pass_time(&mut self, length: Duration, is_over: impl Fn(&[Team]) -> bool) -> Result<bool> {
        let end = Instant::now() + length;
        while !is_over(&self.teams) {
            self.replicas.tend()?;
            for team in &mut self.teams {
                team.look_after().await?;
            }
            let Some(left) = end.checked_duration_since(Instant::now()) else {
                return Ok(false);
            };
            sleep(left.min(GLANCE)).await;
        }
        Ok(true)
    }

    /// Never silent: doing only what the status asks brings a good release everywhere. Then Quiet.
    async fn recover(&mut self) -> Result<()> {
        reconnect(self.cut_off.take()).await?;
        self.undrain_all().await?;
        // Without a leader any status is stale, and Quiet would hold of itself.
        let deadline = Instant::now() + patience();
        while self.replicas.is_one_away() {
            ensure!(Instant::now() < deadline, "the standby does not take over");
            self.pass_time(GLANCE, |_| false).await?;
        }
        // A run may first have to reach a deadline, fail and roll back.
        let (began, limit) = (Instant::now(), patience() * 3);
        // Each team has one more commit, for when its newest is bad or its rollout has come to rest without it.
        let mut has_released = vec![false; self.teams.len()];
        while let Some(Team { fleet, .. }) = self.teams.iter().find(|team| !team.has_arrived()) {
            let (name, message) = (&fleet.name, fleet.seen().message().to_owned());
            ensure!(began.elapsed() < limit, "Never silent: a good release does not arrive in {name}: {message}");
            for (team, has_released) in self.teams.iter_mut().zip(&mut has_released) {
                if !*has_released && (!team.story.is_fixed() || (team.is_idle() && !team.has_arrived())) {
                    team.release("").await?;
                    *has_released = true;
                }
            }
            self.pass_time(GLANCE, |_| false).await?;
        }
        self.tell(&format!("     recovered in {:.0?}", began.elapsed()));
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

    async fn judge(&mut self) -> Result<()> {
        self.replicas.tend()?;
        for (pod, process) in self.replicas.processes() {
            ensure!(!process.log().contains("panicked"), "the {pod} replica has panicked");
        }
        // Each watch has a lag of its own, but every record that follows is complete up to here.
        let horizon = self.now();
        let records = self.teams.iter().map(|team| eventually("the record is complete", || team.fleet.record()));
        let records = try_join_all(records).await?;
        let evidence = self.teams.iter().zip(&records).map(|(team, seen)| {
            let inside = team.stepped_clusters().into_iter().map(|cluster| {
                let namespace = team.fleet.full_name(&cluster);
                Inside { cluster, pods: self.witness.pod_history(&namespace), steps: self.witness.steps(&namespace) }
            });
            Evidence { team: &team.fleet.name, seen, story: &team.story, inside: inside.collect() }
        });
        self.report.ruling = judge::judge(&Vec::from_iter(evidence), horizon)?;
        Ok(())
    }

    /// The newest of etcd's revisions that has been recorded.
    fn now(&self) -> u64 {
        self.teams.iter().map(|team| team.fleet.seen().now()).max().unwrap_or(0)
    }

    fn tell(&self, line: &str) {
        eprintln!("{:5}s {line}", self.began.elapsed().as_secs());
    }

    fn explain(&self) {
        for team in &self.teams {
            eprintln!("---- {} ----\n{}", team.fleet.name, team.fleet.report());
            for namespace in team.stepped_clusters().iter().map(|cluster| team.fleet.full_name(cluster)) {
                eprintln!("---- pods and steps of {namespace} ----\n{}", self.witness.report(&namespace));
            }
        }
        for (pod, process) in self.replicas.processes() {
            eprintln!("---- the {pod} replica ----\n{}", process.tail("", 40));
        }
    }
}

async fn reconnect(port: Option<Arc<Port>>) -> Result<()> {
    match port {
        Some(port) => port.open().await,
        None => Ok(()),
    }
}
