//! Shares one bed and one echelon among the tests of a binary.

use std::io::Write;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, Once};

use anyhow::{Result, anyhow};
use futures::FutureExt;
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::sync::{OnceCell, Semaphore};

use crate::chart::Release;
use crate::in_cluster::{InCluster, are_real};
use crate::{Bed, Echelon, Fleet, FleetSpec, missing_programs};

/// How many tests use the bed at once. They mostly wait, so this is more than there are cores.
const SEATS: u32 = 6;

/// One runtime for all tests, since the bed's tasks outlive the test that started it.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime starts"));
/// A fair read-write lock: an ordinary test takes one seat, an exclusive one takes them all.
static ROOM: Semaphore = Semaphore::const_new(SEATS as usize);
/// A failure to start is kept too, so that the remaining tests fail at once.
static BED: OnceCell<Result<Arc<Bed>>> = OnceCell::const_new();
static ECHELON: OnceCell<Result<Echelon>> = OnceCell::const_new();
static IN_CLUSTER: OnceCell<Result<InCluster>> = OnceCell::const_new();

/// How a test uses the bed.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Beside other tests, touching only its own fleets.
    Shared,
    /// Alone: it may kill or freeze any program, and they are all brought back afterwards.
    Exclusive,
}

/// What a test is given.
pub struct Test {
    pub bed: Arc<Bed>,
    /// The path of the `echelon` binary.
    pub binary: &'static Path,
    fleets: Mutex<Vec<Arc<Fleet>>>,
}

impl Test {
    /// The shared controller, which starts when it is first asked for. It runs as the chart
    /// installs it, so every test also tests the chart's arguments, roles and admission policy.
    pub async fn echelon(&self) -> Result<&'static Echelon> {
        let hub = &self.bed.hub;
        let started = ECHELON.get_or_init(async || {
            Echelon::install_crds(hub, self.binary).await?;
            let release = Release::install(hub, "echelon", json!({})).await?;
            release.start(hub, self.binary, "default", "shared").await
        });
        started.await.as_ref().map_err(|error| anyhow!("echelon did not start: {error:#}"))
    }

    /// The controllers inside the clusters, which start when they are first asked for.
    pub async fn in_cluster(&self) -> Result<&'static InCluster> {
        let started = IN_CLUSTER.get_or_init(|| InCluster::start(&self.bed)).await;
        started.as_ref().map_err(|error| anyhow!("the in-cluster controllers did not start: {error:#}"))
    }

    /// A fleet that runs `v1` everywhere, under a Healthy rollout, with an empty history.
    pub async fn fleet(&self, spec: FleetSpec) -> Result<Arc<Fleet>> {
        self.echelon().await?;
        let fleet = self.fleet_without_rollout(spec).await?;
        fleet.create_rollout().await?;
        fleet.until_phase("Healthy").await?.assert_syncs_each(0);
        fleet.forget_history().await?;
        Ok(fleet)
    }

    /// A fleet that runs `v1` everywhere. This does not start echelon.
    pub async fn fleet_without_rollout(&self, spec: FleetSpec) -> Result<Arc<Fleet>> {
        let fleet = self.empty_fleet(spec).await?;
        fleet.create_apps().await?;
        fleet.deploy().await?;
        Ok(fleet)
    }

    /// A name and a repository, for a test that takes the steps of the set-up itself.
    pub async fn empty_fleet(&self, spec: FleetSpec) -> Result<Arc<Fleet>> {
        static FLEETS: AtomicUsize = AtomicUsize::new(1);
        // Of one width, so that searching a log for one name finds no other.
        let name = format!("fleet{:03}", FLEETS.fetch_add(1, Ordering::Relaxed));
        let fleet = Arc::new(Fleet::new(&self.bed, &name, spec).await?);
        self.fleets.lock().unwrap().push(fleet.clone());
        Ok(fleet)
    }

    fn explain_failure(&self) {
        let echelon = ECHELON.get().and_then(|started| started.as_ref().ok());
        let echelon = echelon.map(|echelon| &echelon.process);
        let in_cluster = IN_CLUSTER.get().and_then(|started| started.as_ref().ok());
        for fleet in self.fleets.lock().unwrap().iter() {
            eprintln!("---- {} ----\n{}", fleet.name, fleet.report());
            if let Some(in_cluster) = in_cluster {
                for name in fleet.clusters().iter().map(|cluster| fleet.full_name(cluster)) {
                    eprintln!("---- pods and steps of {name} ----\n{}", in_cluster.witness.report(&name));
                }
            }
            let argocd = &self.bed.argocd.application_controller;
            for (process, lines) in echelon.map(|log| (log, 30)).into_iter().chain([(argocd, 6)]) {
                eprintln!("---- {} on {} ----\n{}", process.name(), fleet.name, process.tail(&fleet.name, lines));
            }
        }
        let programs = in_cluster.into_iter().flat_map(|it| &it.programs);
        for process in self.bed.processes().into_iter().chain(echelon).chain(programs) {
            if !process.is_running() {
                eprintln!("---- {} is not running ----\n{}", process.name(), process.tail("", 20));
            }
        }
    }

    async fn clean_up(&self, access: Access) -> Result<()> {
        if access == Access::Exclusive {
            self.bed.restore().await?;
            if let Some(Ok(echelon)) = ECHELON.get() {
                echelon.process.restart()?;
                echelon.until_ready().await?;
            }
        }
        let fleets = std::mem::take(&mut *self.fleets.lock().unwrap());
        for fleet in fleets {
            fleet.remove().await?;
        }
        Ok(())
    }
}

/// Runs one test on the shared bed, explains it if it fails, and removes its fleets.
pub fn run(binary: &'static str, access: Access, body: impl AsyncFnOnce(&Test) -> Result<()>) {
    if !programs_are_present() {
        return;
    }
    let outcome = RUNTIME.block_on(async {
        let _seats = ROOM.acquire_many(if access == Access::Shared { 1 } else { SEATS }).await?;
        let bed = BED.get_or_init(Bed::start).await.as_ref();
        let bed = bed.map_err(|error| anyhow!("the bed did not start: {error:#}"))?;
        let test = Test { bed: bed.clone(), binary: Path::new(binary), fleets: Mutex::default() };
        // Kruise's webhooks refuse every pod until it has started, so no test may begin before then.
        if are_real() {
            test.in_cluster().await?;
        }
        let outcome = AssertUnwindSafe(body(&test)).catch_unwind().await;
        if !matches!(outcome, Ok(Ok(()))) {
            test.explain_failure();
        }
        let cleaned = test.clean_up(access).await;
        outcome.unwrap_or_else(|panic| resume_unwind(panic)).and(cleaned)
    });
    if let Err(error) = outcome {
        panic!("{error:#}");
    }
}

/// Gives `body` to `run` if the real in-cluster controllers are there. Otherwise the test passes unrun, and says so.
pub fn real_only<Body: AsyncFnOnce(&Test) -> Result<()>>(run: fn(Body), body: Body) {
    if are_real() {
        return run(body);
    }
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    say_skipped(&format!("{test}, which needs ECHELON_CONTROLLERS"));
}

/// Says that something was left out. Not `eprintln!`, which the runner hides when a test passes.
pub fn say_skipped(what: &str) {
    let _ = writeln!(std::io::stderr(), "SKIPPED: {what}");
}

/// Without the programs a test passes unrun, and says so; in CI it fails.
fn programs_are_present() -> bool {
    static NOTICE: Once = Once::new();
    let missing = missing_programs().join(", ");
    if missing.is_empty() {
        return true;
    }
    let problem = format!("PATH lacks {missing}; scripts/test installs them");
    assert!(std::env::var("CI").as_deref() != Ok("true"), "{problem}");
    NOTICE.call_once(|| say_skipped(&format!("every end-to-end test, since {problem}")));
    false
}
