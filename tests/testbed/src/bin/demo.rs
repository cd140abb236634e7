//! What `scripts/demo` runs: good and bad releases across eight clusters, on the real Argo CD.

use std::collections::HashSet;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::{Value, json};
use testbed::json_api::parse_yaml;
use testbed::{Bed, Echelon, Fate, Fleet, FleetSpec, NAMESPACE, Record, Ui, missing_programs};

const ROLLOUT: &str = include_str!("../../../../examples/demo.yaml");
const CLUSTERS: [&str; 8] = ["ap-1", "ap-2", "eu-1", "eu-2", "eu-3", "us-1", "us-2", "us-3"];
const DRAINED: &str = "eu-3";
/// In the second stage, so that a release has come some way when it fails.
const FRAGILE: &str = "us-1";

/// Carries good and bad releases across a fleet on this machine.
#[derive(Parser)]
struct Args {
    /// Leave the fleet up at the end, until Ctrl-C.
    #[arg(long)]
    keep: bool,
}

struct Demo {
    fleet: Fleet,
    echelon: Echelon,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let missing = missing_programs();
    ensure!(missing.is_empty(), "PATH lacks {}: run scripts/demo", missing.join(", "));

    let demo = Demo::start().await?;
    if let Err(error) = demo.play().await {
        eprintln!("{}\n{}", demo.fleet.report(), demo.echelon.process.tail("", 20));
        return Err(error);
    }
    if args.keep {
        let hub = &demo.fleet.bed.hub;
        let binary = std::env::current_exe()?.with_file_name("echelon");
        let page = Ui::start(&hub.sandbox, &binary, &hub.server.admin_kubeconfig, &[]).await?;
        demo.explain_access(&demo.fleet.record().await?.rollout()["status"]["run"]["number"]);
        println!("\nOr see it in a browser, and act there:\n\n  {}", page.url(&format!("rollouts/{NAMESPACE}/shop")));
        tokio::signal::ctrl_c().await?;
    }
    println!("\nStopping the fleet and removing its files.");
    Ok(())
}

impl Demo {
    async fn start() -> Result<Self> {
        println!("Starting etcd, two API servers, Redis, Argo CD and echelon on loopback.");
        let bed = Bed::start().await?;
        let binary = std::env::current_exe()?.with_file_name("echelon");
        let echelon = Echelon::start(&bed.hub, &binary, &[]).await?;

        println!("Registering eight clusters in three regions, all on v1; {DRAINED} is drained.");
        let in_region =
            |spec: FleetSpec, cluster: &str| spec.cluster(cluster, json!({"region": cluster.split('-').next()}));
        let spec = CLUSTERS.into_iter().fold(FleetSpec::default().clusters(&[]), in_region);
        let fleet = Fleet::new(&bed, "shop", spec.cluster(DRAINED, json!({"drained": "true"}))).await?;
        fleet.create_apps().await?;
        fleet.deploy().await?;

        println!("Applying examples/demo.yaml: one canary, then one cluster in each region, then the rest.");
        let rollout = parse_yaml(ROLLOUT)?.pop().context("examples/demo.yaml is empty")?;
        fleet.hub().create(&rollout).await?;
        fleet.until_phase("Healthy").await?;
        Ok(Self { fleet, echelon })
    }

    async fn play(&self) -> Result<()> {
        self.act("1. A good release crosses the fleet", self.good_release()).await?;
        self.act("2. A bad release stops at the canary", self.bad_release()).await?;
        self.act("3. A revert is a release like any other", self.revert()).await?;
        self.act("4. An incident: a release fails in production, and status says where", self.incident()).await?;
        self.act("5. It is rolled back, with the command that status suggests", self.take_back()).await?;
        self.act("6. The fix is pushed, and shipped in the same way", self.ship_the_fix()).await?;
        self.act("7. With onFailure: RollbackAll, a release that fails later is taken back", self.rollback()).await
    }

    async fn good_release(&self) -> Result<()> {
        let fleet = &self.fleet;
        fleet.release("v2").await?;
        for cluster in CLUSTERS.into_iter().filter(|cluster| *cluster != DRAINED) {
            fleet.until_runs(cluster, "v2").await?;
        }
        fleet.until_phase("Waiting").await?;
        fleet.settle().await?;
        println!("        (an operator returns {DRAINED} to service)");
        fleet.label(DRAINED, json!({"drained": null})).await?;
        fleet.until_released("v2").await.map(drop)
    }

    async fn bad_release(&self) -> Result<()> {
        self.fleet.release("v3-bad").await?;
        self.fleet.until_phase("Failed").await.map(drop)
    }

    async fn revert(&self) -> Result<()> {
        let fleet = &self.fleet;
        fleet.git.revert("HEAD").await?;
        fleet.refresh_all().await?;
        fleet.until_released("v2").await.map(drop)
    }

    async fn incident(&self) -> Result<()> {
        self.fleet.set_fate(FRAGILE, "v4", Fate::Fails).await?;
        self.fleet.release("v4").await?;
        self.fleet.until_phase("Failed").await.map(drop)
    }

    async fn take_back(&self) -> Result<()> {
        self.do_as_suggested("rollback").await?;
        self.fleet.until_phase("RolledBack").await.map(drop)
    }

    async fn ship_the_fix(&self) -> Result<()> {
        self.fleet.release("v5").await?;
        self.do_as_suggested("retry").await?;
        self.fleet.until_released("v5").await.map(drop)
    }

    async fn do_as_suggested(&self, verb: &str) -> Result<()> {
        let line = self.echelon.suggestion(&self.fleet.name, verb).await?;
        println!("$ {line}");
        print!("{}", self.echelon.paste(&line).await?.success()?);
        Ok(())
    }

    async fn rollback(&self) -> Result<()> {
        let fleet = &self.fleet;
        fleet.edit_rollout(json!({"onFailure": "RollbackAll"})).await?;
        fleet.set_fate(FRAGILE, "v6", Fate::Fails).await?;
        fleet.release("v6").await?;
        fleet.until_phase("RolledBack").await.map(drop)
    }

    /// Plays one act, telling what the clusters do meanwhile and what they run afterwards.
    async fn act(&self, title: &str, act: impl Future<Output = Result<()>>) -> Result<()> {
        println!("\n== {title}\n");
        self.fleet.forget_history().await?;
        let mut narrator = Narrator { start: Instant::now(), told: HashSet::new(), phase: String::new() };
        let narrate = self.fleet.until("the act ends", |seen| {
            narrator.tell(seen);
            false
        });
        tokio::select! {
            outcome = act => outcome?,
            outcome = narrate => outcome?,
        }
        let seen = self.fleet.record().await?;
        narrator.tell(&seen);

        let status = self.echelon.cli(&["status", &self.fleet.name]).await?.success()?;
        println!("\n$ echelon status {}\n{status}", self.fleet.name);
        let running = CLUSTERS.map(|cluster| format!("{cluster} {}", seen.version(cluster)));
        println!("The clusters have: {}", running.join(", "));
        Ok(())
    }

    fn explain_access(&self, run: &Value) {
        let bed = &self.fleet.bed;
        let program = self.echelon.command(&[]).get_program().display().to_string();
        let repo = self.fleet.git.url().replace("file://", "");
        println!("\nThe fleet stays up until Ctrl-C. In another terminal:\n");
        if let Some(tools) = testbed::folder_of("kubectl") {
            println!("  export PATH={}:$PATH", tools.display());
        }
        println!("  export KUBECONFIG={}", bed.hub.server.admin_kubeconfig.display());
        println!("  kubectl get progressiverollouts,applications");
        println!("  {program} status shop");
        println!("  kubectl --kubeconfig {} get deployments -A -o wide", bed.member.admin_kubeconfig.display());
        println!("\nThe last release is still in Git, so the rollout holds. To release again, commit another");
        println!("image tag in {repo} (one that contains \"bad\" fails), then:\n");
        println!("  {program} retry shop --run {}", run);
    }
}

/// Prints each thing that happens, once.
struct Narrator {
    start: Instant,
    told: HashSet<u64>,
    phase: String,
}

impl Narrator {
    fn tell(&mut self, seen: &Record) {
        let mut news = Vec::new();
        for ran in seen.ran() {
            news.push((ran.started, format!("{} is given {}", ran.cluster, ran.version)));
            news.extend(ran.ready.map(|ready| (ready, format!("{} is ready on {}", ran.cluster, ran.version))));
        }
        if let Some(change) = seen.rollout_history().last()
            && self.phase != seen.phase()
        {
            seen.phase().clone_into(&mut self.phase);
            news.push((change.revision, format!("echelon: {}. {}", seen.phase(), seen.message())));
        }
        news.sort();
        for (revision, line) in news {
            if self.told.insert(revision) {
                println!("{:5.1}s  {line}", self.start.elapsed().as_secs_f32());
            }
        }
    }
}
