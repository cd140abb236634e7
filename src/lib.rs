//! echelon carries a release across a fleet of clusters in stages, through Argo CD.

pub mod api;
mod argocd;
mod checks;
mod cli;
mod controller;
mod hub;
mod model;
mod plan;
mod sim;
mod store;
mod task;
mod telemetry;
mod workloads;

#[doc(hidden)]
pub use cli::main;
#[doc(hidden)]
pub use sim::bench::main as simulation_bench;
