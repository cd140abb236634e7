//! Commands that read a rollout from the cluster, and change nothing.

pub mod detach;
pub mod history;
pub mod status;
pub mod wait;
