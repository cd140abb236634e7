//! echelon carries a release across a fleet of clusters in stages, through Argo CD.

pub mod api;
mod argocd;
mod checks;
mod cli;
mod controller;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod hub;
mod model;
mod notify;
mod outbound;
mod plan;
mod quote;
mod sim;
mod store;
mod task;
mod telemetry;
mod view;
mod workloads;

#[doc(hidden)]
pub use cli::main;
#[doc(hidden)]
#[cfg(feature = "trials")]
pub use sim::bench::main as simulation_bench;
