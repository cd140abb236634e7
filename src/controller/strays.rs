//! Rollouts whose label names a shard that nobody runs. Their status would stay as it was for ever, so the
//! leader of the default shard stalls them. The shard's own controller writes over that as soon as it runs.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;

use super::Shell;
use super::shard::Shard;
use crate::api::status::RolloutStatus;
use crate::hub::{Identity, Kind};
use crate::model::{Clusters, Obstacle, Snapshot, Time};
use crate::store::{self, Rollout};

const TICK: Duration = Duration::from_secs(2);
/// Twice what a standby needs to take a Lease over.
const SILENCE: Duration = Duration::from_secs(30);

/// The signs of life of one shard.
#[derive(Default)]
struct Pulse {
    /// When its Lease was last read, and the version. The chart lets nobody read the Lease of a shard that it lacks.
    lease: Option<(Instant, Option<String>)>,
    /// Since then, somebody else has written the status of one of its rollouts.
    has_written: bool,
    /// It writes without a Lease that can be read, as under another installation. It is believed from then on.
    is_leaseless: bool,
}

impl Pulse {
    /// Each refused read counts as an error of the API, so none is made that could not change the answer.
    fn is_due(&self, now: Instant) -> bool {
        match &self.lease {
            _ if self.is_leaseless => false,
            Some((read_at, _)) => now.duration_since(*read_at) >= SILENCE,
            None => true,
        }
    }

    /// Takes in the Lease's version, and says whether the shard has been silent since the last.
    fn is_silent(&mut self, version: Option<String>, now: Instant) -> bool {
        let before = self.lease.replace((now, version.clone())).map(|(_, version)| version);
        let has_written = std::mem::take(&mut self.has_written);
        self.is_leaseless = has_written && version.is_none() && !matches!(before, Some(Some(_)));
        before == Some(version) && !has_written
    }
}

/// `namespace` is the one that holds the Leases.
pub async fn watch(shell: &Shell, namespace: &str) -> Infallible {
    let began = shell.cache.clock.now();
    let (mut known, mut pulses) = (HashMap::<String, Arc<Rollout>>::new(), HashMap::<String, Pulse>::new());
    loop {
        let before = std::mem::take(&mut known);
        let mut by_shard: BTreeMap<String, Vec<Arc<Rollout>>> = BTreeMap::new();
        for (rollout, has_moved) in shell.cache.all_rollouts() {
            known.insert(rollout.uid().to_owned(), rollout.clone());
            if !Shard::default().owns(rollout.object.labels()) {
                let shard = Shard::named_by(rollout.object.labels()).to_owned();
                let is_native = !has_moved && is_younger(&rollout, began);
                let has_written = was_written(&rollout, before.get(rollout.uid()), &shard, is_native);
                pulses.entry(shard.clone()).or_default().has_written |= has_written;
                by_shard.entry(shard).or_default().push(rollout);
            }
        }
        pulses.retain(|shard, _| by_shard.contains_key(shard));
        for (shard, rollouts) in by_shard {
            let pulse = pulses.entry(shard.clone()).or_default();
            if !pulse.is_due(Instant::now()) {
                continue;
            }
            let now = shell.cache.clock.now();
            let writes: Vec<_> = rollouts.iter().filter_map(|it| Some((it, stalled(it, &shard, now)?))).collect();
            if writes.is_empty() {
                continue;
            }
            let version = match shell.hub.get(Kind::LEASE, namespace, &Shard::lease_of(&shard)).await {
                Ok(lease) => lease.map(|json| Identity::of(&json).resource_version),
                Err(error) if error.is_refusal() => None,
                // While the API server is away, no shard can renew its Lease.
                Err(_) => {
                    pulse.lease = None;
                    continue;
                }
            };
            if pulse.is_silent(version, Instant::now()) {
                for (rollout, status) in writes {
                    known.extend(store_stall(shell, rollout, status).await.map(|it| (it.uid().to_owned(), it)));
                }
            }
        }
        tokio::time::sleep(TICK).await;
    }
}

fn is_younger(rollout: &Rollout, than: Time) -> bool {
    rollout.object.creation_timestamp().is_some_and(|at| at.0.as_second() > than.timestamp())
}

/// True if the status has changed while the rollout was in this shard. `is_native` if it is known to have been made there.
fn was_written(rollout: &Rollout, before: Option<&Arc<Rollout>>, shard: &str, is_native: bool) -> bool {
    match before {
        Some(before) if before.version >= rollout.version => false,
        Some(before) => Shard::named_by(before.object.labels()) == shard && before.status != rollout.status,
        None => is_native && rollout.status != RolloutStatus::default(),
    }
}

/// The status that says so, unless the rollout has it. The run's own state is kept.
fn stalled(rollout: &Rollout, shard: &str, now: Time) -> Option<RolloutStatus> {
    if rollout.status_error.is_some() || rollout.object.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let message = format!(
        "no controller runs the shard {shard}, so nothing is released and no request is answered: correct the label \
         {}, or add the shard to the chart's `shards` and check its pods",
        Shard::LABEL
    );
    let (obstacles, clusters) = (&[Obstacle { message, stalls: true }], Clusters::new([]));
    let snapshot = Snapshot { status: &rollout.status, obstacles, ..Snapshot::bare(&rollout.object, &[], &clusters) };
    Some(crate::plan::plan(&snapshot, now).status).filter(|status| *status != rollout.status)
}

/// The write is guarded by the rollout's version, so it can undo nothing that the shard has just stored.
async fn store_stall(shell: &Shell, rollout: &Rollout, status: RolloutStatus) -> Option<Arc<Rollout>> {
    let written = store::write_status(&shell.hub, rollout, status).await;
    let (namespace, name) = (rollout.namespace(), rollout.name());
    let written =
        written.inspect_err(|error| tracing::warn!(namespace, name, "cannot say that its shard is silent: {error}"));
    let written = Arc::new(written.ok()?);
    shell.cache.fold_rollout(written.clone());
    if let Some(entry) = written.status.log.last().filter(|entry| Some(*entry) != rollout.status.log.last()) {
        crate::telemetry::logs::of_rollout(namespace, name).in_scope(|| shell.events.report(&written, entry));
    }
    Some(written)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shard_is_silent_only_if_it_neither_renews_a_lease_nor_writes() {
        // Each look is the Lease's version, and whether a status was written before it.
        type Look = (Option<&'static str>, bool);
        let cases: [(&str, &[Look], &str); 7] = [
            ("it never existed", &[(None, false), (None, false)], "-S"),
            ("it renews", &[(Some("1"), false), (Some("2"), false), (Some("3"), false)], "---"),
            ("its pods are gone", &[(Some("1"), true), (Some("2"), true), (Some("2"), false)], "--S"),
            ("it is taken out of the chart", &[(Some("1"), false), (None, true), (None, false)], "--S"),
            ("it runs without a Lease", &[(None, false), (None, true), (None, false)], "---"),
            ("it has answered a stall", &[(None, false), (None, false), (None, true), (None, false)], "-S--"),
            ("it starts late", &[(None, false), (None, false), (Some("1"), false)], "-S-"),
        ];
        for (rule, looks, want) in cases {
            let (mut pulse, mut now) = (Pulse::default(), Instant::now());
            let look = |(version, has_written): &Look| {
                (pulse.has_written, now) = (pulse.has_written || *has_written, now + SILENCE);
                if pulse.is_due(now) && pulse.is_silent(version.map(str::to_owned), now) { 'S' } else { '-' }
            };
            assert_eq!(String::from_iter(looks.iter().map(look)), want, "{rule}");
        }
    }
}
