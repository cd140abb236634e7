//! echelon carries a release across a fleet of clusters in stages, through Argo CD.

pub mod api;
mod argocd;
mod checks;
mod cli;
mod hub;
mod model;
mod plan;
mod store;
mod task;

#[doc(hidden)]
pub use cli::main;
#[doc(hidden)]
pub use sim::bench::main as simulation_bench;
mod controller;
mod sim;
mod telemetry;
mod workloads;
