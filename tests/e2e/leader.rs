//! Two replicas, of which the leader is lost in the middle of a run. Each test has a shard of its own.

use std::sync::Arc;
use std::time::Instant;

use anyhow::ensure;
use testbed::chart::{self, Release};
use testbed::json_api::{ROLLOUT, text};
use testbed::manifests::merged;
use testbed::wait::eventually;
use testbed::{Echelon, Fleet, Kind, NAMESPACE, Port, Signal};

use crate::prelude::*;

const LEASE: Kind = Kind("coordination.k8s.io/v1", "Lease");
const IN_ORDER: [&str; 3] = ["canary", "prod-1", "prod-2"];

/// A fleet whose rollout belongs to the shard of its own name, which nobody runs yet.
pub async fn sharded_fleet(test: &Test, spec: FleetSpec, values: serde_json::Value) -> Result<(Arc<Fleet>, Release)> {
    test.echelon().await?;
    let fleet = test.fleet_without_rollout(spec).await?;
    let values = merged(json!({"shards": [fleet.name], "admissionPolicy": {"enabled": false}}), &values);
    let release = Release::install(&test.bed.hub, &fleet.name, values).await?;
    let label = json!({"metadata": {"labels": {"echelon.dev/shard": fleet.name}}});
    fleet.hub().create(&merged(fleet.rollout_manifest(), &label)).await?;
    Ok((fleet, release))
}

struct Pair {
    fleet: Arc<Fleet>,
    first: Echelon,
    second: Echelon,
}

impl Pair {
    /// The first replica leads, and has `prod-1` in flight with `prod-2` to come.
    async fn in_mid_run(test: &Test) -> Result<Self> {
        let spec = FleetSpec::default().clusters(&IN_ORDER);
        let (fleet, release) = sharded_fleet(test, spec, json!({})).await?;
        let start = |pod| release.start(&test.bed.hub, test.binary, &fleet.name, pod);
        let first = start("first").await?;
        fleet.until_phase("Healthy").await?;
        let second = start("second").await?;
        fleet.set_fate("prod-1", "v2", Fate::Hangs).await?;
        fleet.release("v2").await?;
        fleet.until_given("prod-1", "v2").await?;
        assert!(leads(&first).await? && !leads(&second).await?);
        Ok(Self { fleet, first, second })
    }

    async fn holder(&self) -> Result<String> {
        let name = format!("echelon-{}", self.fleet.name);
        let lease = self.fleet.hub().get(LEASE, NAMESPACE, &name).await?;
        Ok(text(&lease, "/spec/holderIdentity").to_owned())
    }

    /// Prints the time and does not judge it: that would test the machine's load.
    async fn until_takeover(&self, cause: &str, since: Instant) -> Result<()> {
        eventually("the second replica holds the lease", || async {
            ensure!(self.holder().await? == "second", "it does not");
            Ok(())
        })
        .await?;
        println!("takeover {:.1?} after {cause}", since.elapsed());
        Ok(())
    }

    async fn finish(&self) -> Result<()> {
        self.fleet.set_fate("prod-1", "v2", Fate::Works).await?;
        let seen = self.fleet.until_released("v2").await?;
        seen.assert_sequence("v2", &IN_ORDER);
        seen.assert_syncs_each(1);
        assert_eq!(seen.most_in_flight(&IN_ORDER), 1);
        assert!(leads(&self.second).await?);
        Ok(())
    }
}

async fn leads(replica: &Echelon) -> Result<bool> {
    let (_, metrics) = replica.get("/metrics").await?;
    Ok(metrics.lines().any(|line| line.starts_with("echelon_leader{") && line.ends_with(" 1")))
}

#[test]
fn the_standby_finishes_the_run_of_a_leader_that_is_killed() {
    shared(async |test| {
        let pair = Pair::in_mid_run(test).await?;
        pair.first.process.kill();
        pair.until_takeover("SIGKILL", Instant::now()).await?;
        pair.finish().await
    });
}

#[test]
fn a_leader_that_is_told_to_stop_hands_over_its_lease() {
    shared(async |test| {
        let pair = Pair::in_mid_run(test).await?;
        let since = Instant::now();
        pair.first.process.signal(Signal::SIGTERM)?;
        assert_eq!(pair.first.process.exited().await?.code(), Some(0));
        assert_ne!(pair.holder().await?, "first");
        pair.until_takeover("SIGTERM", since).await?;
        pair.finish().await
    });
}

#[test]
fn a_leader_frozen_past_its_lease_wakes_only_to_exit() {
    shared(async |test| {
        let pair = Pair::in_mid_run(test).await?;
        let (fleet, server) = (&pair.fleet, &test.bed.hub.server);
        pair.first.process.signal(Signal::SIGSTOP)?;
        pair.until_takeover("SIGSTOP", Instant::now()).await?;

        // With the new leader frozen too, the next cluster is due and any write is the old leader's.
        pair.second.process.signal(Signal::SIGSTOP)?;
        fleet.set_fate("prod-1", "v2", Fate::Works).await?;
        let healthy = |seen: &testbed::Record| seen.app("prod-1")["status"]["health"]["status"] == "Healthy";
        fleet.until_runs("prod-1", "v2").await?;
        fleet.until("Argo CD finds prod-1 Healthy", healthy).await?;
        fleet.settle().await?;
        let writes = || server.changes_by(&chart::user(&fleet.name));
        let before = writes()?.len();
        pair.first.process.signal(Signal::SIGCONT)?;
        assert_eq!(pair.first.process.exited().await?.code(), Some(1));
        assert!(pair.first.process.log().contains("lost the lease"));
        assert_eq!(writes()?[before..], [""; 0]);

        pair.second.process.signal(Signal::SIGCONT)?;
        pair.finish().await
    });
}

#[test]
fn a_lone_leader_outlasts_an_outage_and_only_it_touches_its_shard() {
    shared(async |test| {
        let (fleet, mut release) = sharded_fleet(test, FleetSpec::small(), json!({})).await?;
        let unowned = fleet.settle().await?;
        assert!(unowned.rollout()["status"].is_null(), "the default shard took it");

        let hub = &test.bed.hub;
        let way = Port::forward_to(hub.server.port).await?;
        release.kubeconfig = hub.server.kubeconfig_with(&way.url(), &release.token)?;
        let replica = release.start(hub, test.binary, &fleet.name, "only").await?;
        fleet.until_phase("Healthy").await?;

        way.close().await;
        eventually("it stops leading", || async {
            ensure!(!leads(&replica).await?, "it leads");
            Ok(())
        })
        .await?;
        way.open().await?;
        fleet.release("v2").await?;
        fleet.until_released("v2").await?.assert_syncs_each(1);

        // Back to the default shard, which takes it up where it stands.
        let unlabel = json!({"metadata": {"labels": null}});
        hub.api.patch(ROLLOUT, NAMESPACE, &fleet.name, &unlabel).await?;
        eventually("the shard lets go of it", || async {
            ensure!(!replica.get("/metrics").await?.1.contains("echelon_rollout_phase"), "it has not");
            Ok(())
        })
        .await?;
        replica.process.kill();
        fleet.release("v3").await?;
        fleet.until_released("v3").await?.assert_syncs_each(2);
        Ok(())
    });
}
