//! The shell around the planner.
//!
//! A [`feed`] for each kind and namespace fills the [`cache`], which touches the rollouts that a
//! change concerns. Each rollout's [`worker`] then plans on a view of the cache, stores the plan,
//! and hands its effects to the background.

mod budgets;
mod cache;
mod calls;
mod clients;
mod clock;
mod crds;
mod events;
mod feed;
mod fitness;
mod inputs;
mod leader;
mod notifiers;
mod options;
mod pace;
mod permissions;
mod retry;
mod rosters;
mod shard;
mod strays;
mod supervisor;
#[cfg(test)]
mod tests;
mod threads;
mod worker;
mod writes;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use self::cache::Cache;
use self::clients::Clients;
use self::events::Events;
use self::feed::Feed;
use self::fitness::Fitness;
use self::leader::{Election, Leadership};
pub use self::options::Options;
pub use self::shard::Shard;
use crate::checks::Checker;
use crate::hub::Hub;
use crate::notify::Courier;
use crate::telemetry::{self, Health, Metrics, Stderr};
use crate::workloads::{self, Members};

/// Writes to Applications, over all rollouts.
const WRITES_AT_ONCE: usize = 64;
/// For the last Events, on the way out.
const FLUSH: Duration = Duration::from_secs(1);

/// What every worker shares.
struct Shell {
    hub: Hub,
    cache: Arc<Cache>,
    write_turns: Arc<Semaphore>,
    threads: threads::Threads,
    members: Members,
    checker: Checker,
    courier: Courier,
    ui_url: Option<url::Url>,
    events: Events,
    metrics: Metrics,
    leadership: Leadership,
}

/// Runs until SIGTERM or SIGINT, or until another replica has taken the Lease.
pub async fn run(options: Options, config: kube::Config) -> ExitCode {
    let stderr = Stderr::open();
    telemetry::logs::init(options.log_format, &stderr);
    match serve(options, config, &stderr).await {
        Ok(()) => ExitCode::SUCCESS,
        // Printing it would keep the process alive for as long as nobody reads.
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(options: Options, config: kube::Config, stderr: &Stderr) -> Result<()> {
    // Each watch of a member takes a socket, and a container's soft limit may be as low as 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit of open files: {error}");
    }
    let stop = stop_signal().context("cannot listen for signals")?;
    let listener = TcpListener::bind(options.listen).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {}; choose another with --listen", options.listen))?;
    let Options { shard, argocd_namespace, .. } = &options;
    let health = Health::default();
    let metrics = Metrics::new(shard.name(), options.cluster_metrics)?.with_dropped_lines(stderr.dropped());
    let leadership = if options.leader_elect { Leadership::contested() } else { Leadership::sole() };
    let clients =
        Clients::connect(config.clone(), &metrics, &leadership).context("cannot set up a client for the API server")?;
    let hub = Hub::new(clients.client.clone());
    let settings = workloads::Settings {
        argocd_namespace: argocd_namespace.clone(),
        allowed_commands: options.allow_exec_command.clone(),
        may_write: {
            let leadership = leadership.clone();
            Box::new(move || leadership.holds())
        },
        probe_interval: workloads::PROBE_INTERVAL,
    };
    let (events, send_events) = Events::new(hub.clone());
    let shell = Arc::new(Shell {
        hub,
        cache: Arc::default(),
        write_turns: Arc::new(Semaphore::new(WRITES_AT_ONCE)),
        threads: threads::Threads::default(),
        members: Members::new(config, settings)?,
        checker: Checker::new(options.allow_check_url.clone(), clients.client.clone()),
        courier: Courier::new(options.allow_notify_url.clone(), clients.client.clone()),
        ui_url: options.ui_url.clone(),
        events,
        metrics: metrics.clone(),
        leadership: leadership.clone(),
    });
    let send_events = tokio::spawn(send_events);

    // A standby watches too, so that it takes over with full caches.
    let mut services = JoinSet::new();
    for id in options.feeds() {
        services
            .spawn(Feed::new(id, shell.hub.clone(), shell.cache.clone(), health.clone(), clients.doubts.clone()).run());
    }
    let lease = options.leader_elect.then(|| shard.lease_name());
    let needed = permissions::needed(argocd_namespace, &options.namespaces(), lease.as_deref());
    let fitness = Fitness::new(health.clone());
    services.spawn(permissions::watch(clients.clone(), needed, leadership.clone(), &fitness));
    services.spawn(crds::watch(shell.hub.clone(), clients.doubts.crds.clone(), &fitness));
    let mut election = lease.map(|_| {
        Election::new(clients.lease_client, argocd_namespace, shard, leadership, metrics.clone(), health.clone())
    });
    tracing::info!(version = env!("CARGO_PKG_VERSION"), listen = %options.listen, shard = shard.name(), "started");

    let mut workers = JoinSet::new();
    let result = tokio::select! {
        () = stop => Ok(()),
        lost = lead(shell, shard, &fitness, election.as_mut(), &mut workers) => Err(lost),
        served = telemetry::serve(listener, health, metrics) => served.context("cannot serve probes and metrics"),
        // Without one of its feeds the cache would go stale unnoticed.
        _ = services.join_next() => Err(anyhow!("a watch has met a bug in echelon")),
    };
    tracing::info!("stopping");
    workers.shutdown().await;
    let _ = tokio::time::timeout(FLUSH, send_events).await;
    if let Some(election) = &mut election {
        election.resign().await;
    }
    result
}

/// Does the work whenever this replica is fit and leads. Returns once another has taken its Lease.
async fn lead(
    shell: Arc<Shell>,
    shard: &Shard,
    fitness: &Fitness,
    mut election: Option<&mut Election>,
    workers: &mut JoinSet<()>,
) -> anyhow::Error {
    loop {
        fitness.until_fit().await;
        tokio::select! {
            biased;
            () = fitness.until_unfit() => {}
            lost = term(&shell, shard, election.as_deref_mut(), workers) => return lost,
        }
        tracing::warn!("this replica does nothing until that is mended");
        workers.shutdown().await;
        shell.metrics.set_leader(false);
        shell.metrics.forget_all();
        if let Some(election) = &mut election {
            election.resign().await;
        }
    }
}

/// Wins the election, if there is one, and works until the Lease is lost.
async fn term(
    shell: &Arc<Shell>,
    shard: &Shard,
    election: Option<&mut Election>,
    workers: &mut JoinSet<()>,
) -> anyhow::Error {
    let work = async {
        shell.cache.forget_turns();
        tokio::select! {
            never = supervisor::supervise(shell.clone(), shard, workers) => never,
            never = notifiers::supervise(shell.clone(), shard) => never,
            never = budgets::report(shell, shard) => never,
        }
    };
    let Some(election) = election else {
        shell.metrics.set_leader(true);
        match work.await {}
    };
    election.win().await;
    let namespace = election.namespace().to_owned();
    tokio::select! {
        lost = election.hold() => lost,
        never = strays::watch(shell, &namespace), if *shard == Shard::default() => match never {},
        never = work => match never {},
    }
}

/// Listens from this call on, not from the first poll.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
