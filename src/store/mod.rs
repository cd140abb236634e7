//! What echelon keeps in the API server: each rollout's status, its finalizer and its rosters, and each notifier's status.

mod budget;
pub mod format;
mod notifier;
pub mod packed;
mod packed_workloads;
mod rollout;
mod roster;
mod spans;

pub use self::budget::{Budget, write_budget_status};
pub use self::notifier::{Notifier, StoredNotifier, read_notifier, write_notifier_status};
pub use self::rollout::{Policy, Rollout, annotate, read_rollout, set_finalizer, write_status};
pub use self::roster::{
    RosterError, delete_rosters, load_roster, named_rosters, roster_data, save_roster, stored_rosters,
};
