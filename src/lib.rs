//! echelon carries a release across a fleet of clusters in stages, through Argo CD.

pub mod api;
mod model;
mod plan;
