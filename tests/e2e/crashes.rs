//! echelon is killed in the middle of runs.

use std::time::Duration;

use testbed::Record;

use crate::prelude::*;

const IN_ORDER: [&str; 4] = ["canary", "prod-1", "prod-2", "prod-3"];

/// `CRASH_SEED` picks other moments.
#[test]
fn a_release_survives_kills_at_random_moments_with_one_sync_for_each_app() {
    exclusive(async |test| {
        let seed = std::env::var("CRASH_SEED").map_or(Ok(1), |seed| seed.parse())?;
        let mut random = fastrand::Rng::with_seed(seed);
        let fleet = test.fleet(FleetSpec::default()).await?;
        let echelon = &test.echelon().await?.process;

        for version in ["v2", "v3"] {
            fleet.release(version).await?;
            let arrived = |seen: &Record| IN_ORDER.iter().all(|cluster| seen.runs(cluster, version));
            let mut kills = 0;
            let mut seen = fleet.record().await?;
            while !arrived(&seen) {
                // Each life lasts until something has happened, so the run ends on any machine.
                // The short delays land between a write and the effects that follow it.
                let before = seen.now();
                fleet.until("something happens", |seen| seen.now() > before || arrived(seen)).await?;
                let longest = if random.bool() { 10 } else { 300 };
                tokio::time::sleep(Duration::from_millis(random.u64(..longest))).await;
                echelon.kill();
                kills += 1;
                seen = fleet.record().await?;
                echelon.start()?;
            }
            println!("seed {seed}: {kills} kills on the way to {version}");

            let seen = fleet.until_released(version).await?;
            assert!(kills > 0);
            seen.assert_sequence(version, &IN_ORDER);
            seen.assert_syncs_each(1);
            assert_eq!(seen.most_in_flight(&IN_ORDER), 1);
            fleet.forget_history().await?;
        }
        Ok(())
    });
}

#[test]
fn a_restart_forgets_neither_a_failure_nor_the_last_good_release() {
    exclusive(async |test| {
        let fleet = test.fleet(FleetSpec::small()).await?;
        let echelon = test.echelon().await?;
        fleet.release("v2-bad").await?;
        fleet.until_phase("Failed").await?;

        echelon.process.kill();
        fleet.unrelated_commit().await?;
        fleet.add_cluster("prod-2", json!({})).await?;
        echelon.process.start()?;
        fleet.until_runs("prod-2", "v1").await?;

        let seen = fleet.settle().await?;
        assert_eq!((seen.phase(), seen.syncs_of("canary").len()), ("Failed", 1));
        seen.assert_untouched(&["prod-1"]);
        Ok(())
    });
}
