//! Two replicas of echelon under leader election, and the kubelet that starts them again.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use futures::StreamExt;
use tokio::time::sleep;

use crate::json_api::{Seen, text};
use crate::{Echelon, Hub, Kind, NAMESPACE, Process, Signal, Task};

const LEASE: Kind = Kind("coordination.k8s.io/v1", "Lease");
const PODS: [&str; 2] = ["first", "second"];
/// The only reason for which a replica may end by itself.
const DEPOSED: &str = "lost the lease";

/// Whom a kill or a freeze hits, and for how long.
#[derive(Clone, Copy, PartialEq)]
pub enum Aim {
    Standby,
    /// It is back before its Lease has run out.
    Leader,
    /// It stays away, through the faults that follow, until the standby has taken the Lease.
    LeaderForGood,
}

impl Aim {
    pub fn draw(random: &mut Rng) -> Self {
        [Self::Standby, Self::Leader, Self::Leader, Self::LeaderForGood, Self::LeaderForGood][random.usize(..5)]
    }
}

pub struct Replicas {
    pair: [Replica; 2],
    /// Each replica that has held the Lease after the other, oldest first.
    leaders: Arc<Mutex<Vec<usize>>>,
    /// The one that is dead or frozen on purpose.
    away: Option<usize>,
    _watch: Task,
}

struct Replica {
    echelon: Echelon,
    /// How long its log was when it last started.
    log_before: usize,
}

impl Replicas {
    pub fn start(hub: &Hub, binary: &Path, kubeconfig: &Path) -> Result<Self> {
        let [first, second] = PODS.map(|pod| {
            let echelon = Echelon::spawn(hub, binary, kubeconfig, &["--leader-elect"], &[("POD_NAME", pod)]);
            echelon.map(|echelon| Replica { echelon, log_before: 0 })
        });
        let leaders = Arc::<Mutex<Vec<usize>>>::default();
        let (mut leases, noted) = (hub.api.watch(LEASE, NAMESPACE), leaders.clone());
        let _watch = Task::spawn(async move {
            while let Some(Seen::Applied(lease) | Seen::Deleted(lease)) = leases.next().await {
                let mut leaders = noted.lock().unwrap();
                leaders.extend(PODS.iter().position(|pod| *pod == text(&lease, "/spec/holderIdentity")));
                leaders.dedup();
            }
        });
        Ok(Self { pair: [first?, second?], leaders, away: None, _watch })
    }

    pub fn processes(&self) -> impl Iterator<Item = (&'static str, &Process)> {
        PODS.into_iter().zip(self.pair.iter().map(|replica| &replica.echelon.process))
    }

    /// How often the Lease has passed from one replica to the other.
    pub fn changes_of_leader(&self) -> usize {
        self.leaders.lock().unwrap().len().saturating_sub(1)
    }

    pub fn is_one_away(&self) -> bool {
        self.away.is_some()
    }

    /// Ends an absence that has cost the Lease, and starts a replica again that has ended for having lost it.
    pub fn tend(&mut self) -> Result<()> {
        if self.away.is_some_and(|away| away != self.leader()) {
            self.bring_back()?;
        }
        for (number, replica) in self.pair.iter_mut().enumerate() {
            if self.away != Some(number) && !replica.echelon.process.is_running() {
                let log = replica.echelon.process.log();
                let last_life = log.get(replica.log_before..).unwrap_or_default();
                ensure!(last_life.contains(DEPOSED), "the {} replica has crashed", PODS[number]);
                replica.start()?;
            }
        }
        Ok(())
    }

    pub async fn kill(&mut self, aim: Aim, spell: Duration) -> Result<()> {
        self.send_away(aim)?.kill();
        self.wait_out(aim, spell).await
    }

    pub async fn freeze(&mut self, aim: Aim, spell: Duration) -> Result<()> {
        signal(self.send_away(aim)?, Signal::SIGSTOP);
        self.wait_out(aim, spell).await
    }

    /// As in an upgrade: it hands the Lease over.
    pub async fn stop_the_leader(&mut self, spell: Duration) -> Result<()> {
        let leader = self.send_away(Aim::Leader)?;
        signal(leader, Signal::SIGTERM);
        leader.exited().await?;
        self.wait_out(Aim::Leader, spell).await
    }

    /// Until [`Self::bring_back`].
    pub fn kill_the_leader(&mut self) -> Result<()> {
        self.send_away(Aim::Leader).map(Process::kill)
    }

    pub fn bring_back(&mut self) -> Result<()> {
        match self.away.take().map(|away| &mut self.pair[away]) {
            Some(frozen) if frozen.echelon.process.is_running() => signal(&frozen.echelon.process, Signal::SIGCONT),
            Some(dead) => dead.start()?,
            None => {}
        }
        Ok(())
    }

    /// The one that has the Lease, or had it last.
    fn leader(&self) -> usize {
        self.leaders.lock().unwrap().last().copied().unwrap_or(0)
    }

    /// Only one is away at a time.
    fn send_away(&mut self, aim: Aim) -> Result<&Process> {
        self.bring_back()?;
        self.tend()?;
        let victim = if aim == Aim::Standby { 1 - self.leader() } else { self.leader() };
        self.away = Some(victim);
        Ok(&self.pair[victim].echelon.process)
    }

    async fn wait_out(&mut self, aim: Aim, spell: Duration) -> Result<()> {
        sleep(spell).await;
        if aim == Aim::LeaderForGood { Ok(()) } else { self.bring_back() }
    }
}

impl Replica {
    fn start(&mut self) -> Result<()> {
        self.log_before = self.echelon.process.log().len();
        self.echelon.process.start()
    }
}

/// A replica that has lost the Lease may end at any moment, and then there is nobody to signal.
fn signal(process: &Process, signal: Signal) {
    let _ = process.signal(signal);
}
