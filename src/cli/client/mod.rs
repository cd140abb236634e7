//! The API server, as a command uses it: with the user's own kubeconfig, and a cure in each error.

mod connect;
pub mod fleet;
pub mod rollouts;
mod watch;

pub use self::connect::{Connection, Session, object_name};
pub use self::rollouts::Selection;
pub use self::watch::{RolloutWatch, Update};
