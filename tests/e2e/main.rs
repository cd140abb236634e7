//! End-to-end tests, on the real API server and the real Argo CD: see `docs/contributing/testing.md`.

mod addons;
mod bad_input;
mod bed;
mod chart;
mod chart_admission;
mod chart_argocd;
mod cli;
mod crashes;
mod draining;
mod failures;
mod faults;
mod gates;
mod gates_checks;
mod gates_edges;
mod hydrator;
mod leader;
mod lifecycle;
mod logging;
mod manifests;
mod members;
mod metrics;
mod notifications;
mod on_call;
mod pipeline;
mod plan;
mod proof;
mod releases;
mod restore;
mod rollback;
mod schema;
mod sources;
mod stages;
mod stored_state;
mod syncing;
mod ui;
mod upgrades;
mod workloads;
mod writes;

mod watching;

/// What nearly every test needs.
mod prelude {
    pub use anyhow::Result;
    pub use serde_json::json;
    use testbed::harness::{self, Access};
    pub use testbed::{Fate, FleetSpec, harness::Test};

    /// The binary under test.
    pub const ECHELON: &str = env!("CARGO_BIN_EXE_echelon");

    /// Runs a test beside others, on one bed and one echelon.
    pub fn shared(test: impl AsyncFnOnce(&Test) -> Result<()>) {
        harness::run(ECHELON, Access::Shared, test);
    }

    /// Runs a test alone, so that it may kill echelon or any part of the bed.
    pub fn exclusive(test: impl AsyncFnOnce(&Test) -> Result<()>) {
        harness::run(ECHELON, Access::Exclusive, test);
    }
}
