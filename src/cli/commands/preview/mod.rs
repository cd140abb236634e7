//! Commands that show what a rollout would do while it is still in a file.

#[cfg(test)]
mod fixtures;
mod fleet_file;
pub mod live;
pub mod plan;
mod proposal;
pub mod simulate;
mod together;
