//! What echelon keeps in the API server: each rollout's status, its finalizer and its rosters.

pub mod format;
pub mod packed;
mod packed_workloads;
mod rollout;
mod roster;

pub use self::rollout::{Policy, Rollout, annotate, read_rollout, set_finalizer, write_status};
pub use self::roster::{RosterError, delete_rosters, load_roster, named_rosters, save_roster, stored_rosters};
