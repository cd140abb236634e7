//! A short run of faults. `scripts/faults` runs long ones.

use testbed::faults::{self, Options};

use crate::prelude::*;

/// It restarts etcd and Argo CD, so it has a bed of its own.
#[test]
fn the_promises_hold_through_a_seeded_run_of_faults() {
    shared(async |test| {
        let report = faults::run(test.binary, &Options { seed: 1, faults: 10, rollouts: 2, only: Vec::new() }).await?;
        // The closing release alone takes a sync in each cluster, and two approvals in each of production.
        let ruling = report.ruling;
        assert!(ruling.syncs >= 6 && ruling.shared_syncs >= 4 && ruling.approved_steps >= 4, "{report}");
        Ok(())
    });
}
