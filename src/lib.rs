//! echelon carries a release across a fleet of clusters in stages, through Argo CD.

pub mod api;
mod cli;
mod model;
mod plan;

#[doc(hidden)]
pub use cli::main;
mod controller;
mod sim;
mod telemetry;
mod workloads;
