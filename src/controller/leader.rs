//! Leader election on a Lease, one for each shard.
//!
//! No machine's clock is compared with another's. A standby takes the Lease once it has seen it
//! unchanged for the Lease's duration; the leader stops writing well before that, counting from
//! when it *sent* its last renewal. Every write of the Lease is conditional on its resourceVersion.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::{sleep, timeout};

use super::shard::Shard;
use crate::telemetry::{Health, Metrics};

const LEASE_SECONDS: u16 = 15;
/// How long a renewal lets the leader write. The rest of the Lease is for writes that are under way.
const TENURE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(4);
const PART: &str = "lease";

/// Whether this replica may write. Clones share their state.
#[derive(Clone)]
pub struct Leadership {
    /// When the right to write runs out. `None` if there is no election.
    until: Option<Arc<Mutex<Instant>>>,
}

impl Leadership {
    /// Without an election: always.
    pub fn sole() -> Self {
        Self { until: None }
    }

    /// Not until an [`Election`] is won.
    pub fn contested() -> Self {
        Self { until: Some(Arc::new(Mutex::new(Instant::now()))) }
    }

    /// Reads the clock, so a process that was frozen knows before any of its tasks has run.
    pub fn holds(&self) -> bool {
        let until = self.until.as_ref();
        until.is_none_or(|until| Instant::now() < *until.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn hold_until(&self, end: Instant) {
        if let Some(until) = &self.until {
            *until.lock().unwrap_or_else(PoisonError::into_inner) = end;
        }
    }
}

/// What one replica knows of the Lease. It decides; [`Election`] reads and writes.
struct Candidate {
    identity: String,
    /// The Lease's count of transitions when this replica won it.
    term: Option<i32>,
    /// The Lease as it was last seen, and since when it has been so.
    seen: Option<(LeaseSpec, Instant)>,
}

#[derive(Debug, PartialEq)]
enum Move {
    Take,
    Renew,
    Wait,
    Lost,
}

impl Candidate {
    fn decide(&mut self, lease: &LeaseSpec, now: Instant) -> Move {
        let holder = lease.holder_identity.as_deref().unwrap_or_default();
        if self.term.is_some() {
            // The term shows whether anyone has led in between, even under the same name.
            let ours = holder == self.identity && lease.lease_transitions == self.term;
            return if ours { Move::Renew } else { Move::Lost };
        }
        let kept = self.seen.take().filter(|(seen, _)| seen == lease);
        let (_, since) = self.seen.insert(kept.unwrap_or_else(|| (lease.clone(), now)));
        let seconds = lease.lease_duration_seconds.and_then(|seconds| u16::try_from(seconds).ok());
        let expired = now.duration_since(*since).as_secs() >= seconds.unwrap_or(LEASE_SECONDS).into();
        // A pod runs one container at a time, so a Lease in its own name was left by a crash.
        if expired || holder.is_empty() || holder == self.identity { Move::Take } else { Move::Wait }
    }
}

pub struct Election {
    leases: Api<Lease>,
    name: String,
    candidate: Candidate,
    leadership: Leadership,
    metrics: Metrics,
    health: Health,
}

impl Election {
    /// The replica goes by `POD_NAME`, or else by a random name.
    pub fn new(
        client: Client,
        namespace: &str,
        shard: &Shard,
        leadership: Leadership,
        metrics: Metrics,
        health: Health,
    ) -> Self {
        let pod = std::env::var("POD_NAME").ok().filter(|name| !name.is_empty());
        health.fail(PART, "not read yet");
        Self {
            leases: Api::namespaced(client, namespace),
            name: shard.lease_name(),
            candidate: Candidate {
                identity: pod.unwrap_or_else(|| format!("echelon-{:016x}", fastrand::u64(..))),
                term: None,
                seen: None,
            },
            leadership,
            metrics,
            health,
        }
    }

    /// Where the Leases of all shards are.
    pub fn namespace(&self) -> &str {
        self.leases.namespace().unwrap_or_default()
    }

    /// Returns once this replica leads.
    pub async fn win(&mut self) {
        tracing::info!(lease = self.name, identity = self.candidate.identity, "standing by");
        while self.attempt().await != Some(Move::Take) {
            sleep(LOOK_EVERY).await;
        }
        tracing::info!(lease = self.name, "leading");
    }

    /// Renews the Lease, and returns once it is someone else's. While the API server is away
    /// the replica only stops writing: if the Lease is still its own afterwards, nobody has led since.
    pub async fn hold(&mut self) -> anyhow::Error {
        loop {
            sleep(RENEW_EVERY).await;
            if self.attempt().await == Some(Move::Lost) {
                return anyhow!("lost the lease {}; stopping, to start again as a standby", self.name);
            }
        }
    }

    /// Frees the Lease, so that a standby need not wait for it to run out. This replica may stand again.
    pub async fn resign(&mut self) {
        self.leadership.hold_until(Instant::now());
        match timeout(PATIENCE, self.release()).await.context("no answer").flatten() {
            Ok(()) => tracing::debug!(lease = self.name, "left the election"),
            Err(error) => tracing::warn!(lease = self.name, "cannot release the lease: {error}"),
        }
        self.candidate.term = None;
    }

    async fn release(&mut self) -> Result<()> {
        // A renewal that was under way when the signal came may land between the read and the write.
        loop {
            let Some(mut lease) = self.leases.get_opt(&self.name).await? else {
                return Ok(());
            };
            let spec = lease.spec.get_or_insert_default();
            if self.candidate.decide(spec, Instant::now()) != Move::Renew {
                return Ok(());
            }
            spec.holder_identity = None;
            if self.write(&lease).await? {
                return Ok(());
            }
        }
    }

    async fn attempt(&mut self) -> Option<Move> {
        let outcome = timeout(PATIENCE, self.step()).await.context("no answer").flatten();
        self.metrics.set_leader(self.leadership.holds());
        match &outcome {
            Ok(_) => drop(self.health.clear(PART)),
            Err(error) => {
                if self.health.fail(PART, error) {
                    tracing::warn!(lease = self.name, "cannot read or write the lease: {error}");
                }
            }
        }
        outcome.ok()
    }

    async fn step(&mut self) -> Result<Move> {
        let mut lease = self.leases.get_opt(&self.name).await?.unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        let spec = lease.spec.get_or_insert_default();
        let sent = Instant::now();
        let now = Some(MicroTime(Timestamp::now()));
        let next = self.candidate.decide(spec, sent);
        match next {
            Move::Wait => return Ok(next),
            Move::Lost => {
                self.leadership.hold_until(sent);
                return Ok(next);
            }
            Move::Take => {
                spec.holder_identity = Some(self.candidate.identity.clone());
                spec.acquire_time = now.clone();
                spec.lease_transitions =
                    Some(spec.lease_transitions.and_then(|count| count.checked_add(1)).unwrap_or(0));
            }
            Move::Renew => {}
        }
        spec.lease_duration_seconds = Some(LEASE_SECONDS.into());
        spec.renew_time = now;
        let term = spec.lease_transitions;
        if !self.write(&lease).await? {
            return Ok(Move::Wait);
        }
        self.candidate.term = term;
        self.leadership.hold_until(sent + TENURE);
        Ok(next)
    }

    /// Returns false if someone else wrote first.
    async fn write(&self, lease: &Lease) -> kube::Result<bool> {
        let params = PostParams::default();
        let written = match lease.metadata.resource_version {
            Some(_) => self.leases.replace(&self.name, &params, lease).await,
            None => self.leases.create(&params, lease).await,
        };
        match written {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
            written => written.map(|_| true),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A holder, its term, and the time on its clock when it renewed.
    fn lease(holder: &str, term: i32, renewed: i64) -> LeaseSpec {
        LeaseSpec {
            holder_identity: Some(holder.to_owned()),
            lease_transitions: Some(term),
            lease_duration_seconds: Some(15),
            renew_time: Some(MicroTime(Timestamp::from_second(renewed).unwrap())),
            ..Default::default()
        }
    }

    #[test]
    fn a_lease_changes_hands_only_when_that_is_safe() {
        let theirs = |renewed| lease("other", 1, renewed);
        let cases = [
            ("no lease yet", None, vec![(0, LeaseSpec::default())], Move::Take),
            ("released", None, vec![(0, lease("", 1, 0))], Move::Take),
            ("left by this pod's crash", None, vec![(0, lease("me", 1, 0))], Move::Take),
            ("old by the holder's clock", None, vec![(0, theirs(0))], Move::Wait),
            ("unchanged for 14 s", None, vec![(0, theirs(0)), (14, theirs(0))], Move::Wait),
            ("unchanged for 15 s", None, vec![(0, theirs(0)), (14, theirs(0)), (15, theirs(0))], Move::Take),
            ("renewed meanwhile", None, vec![(0, theirs(0)), (9, theirs(1)), (23, theirs(1))], Move::Wait),
            ("still ours after an outage", Some(1), vec![(600, lease("me", 1, 0))], Move::Renew),
            ("taken", Some(0), vec![(0, theirs(0))], Move::Lost),
            ("taken under our name", Some(1), vec![(0, lease("me", 2, 0))], Move::Lost),
            ("deleted", Some(1), vec![(0, LeaseSpec::default())], Move::Lost),
        ];
        let start = Instant::now();
        for (rule, term, sightings, want) in cases {
            let mut candidate = Candidate { identity: "me".into(), term, seen: None };
            let mut decided = None;
            for (second, lease) in sightings {
                decided = Some(candidate.decide(&lease, start + Duration::from_secs(second)));
            }
            assert_eq!(decided, Some(want), "{rule}");
        }
    }
}
