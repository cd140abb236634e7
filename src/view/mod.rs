//! A read-only view of a rollout, for everything that shows one to people.
//!
//! It is computed from what the controller has stored. It makes no call and knows of no terminal.
//! Only `run_apps` knows how the state of each app is stored.

mod chain;
mod clusters;
pub mod figures;
#[cfg(test)]
pub mod fixtures;
mod holding;
mod invocation;
mod lane;
pub mod links;
mod list;
pub mod next_steps;
mod pipeline;
mod report;
mod rollout;
mod run_apps;
mod running;
mod stages;
pub mod timeline;
pub mod wording;

pub use self::chain::{Awaited, awaited_by, chain};
pub use self::clusters::{ClusterReport, ClusterState, shares, tally};
pub use self::holding::{Carried, Holding};
pub use self::invocation::Invocation;
pub use self::lane::{Held, Lane};
pub use self::list::{Category, List};
pub use self::report::{Report, Summary};
pub use self::rollout::{RawRollout, Rollout};
pub use self::run_apps::RunApps;
pub use self::running::Running;
pub use self::stages::StageRow;
