//! Tells people and other programs about releases.
//!
//! | Module | Job | I/O |
//! |---|---|---|
//! | `desk` | Reads the rollouts' logs into a notifier's status, and decides what to send next | None |
//! | `message` | Puts a run or an event into words, the same for every sink | None |
//! | `sinks` | One file for each service: a letter into a request, and its reply into an outcome | None |
//! | `courier` | Reads the Secret, checks the URL and makes the call | All |
//!
//! `controller/notifiers/` runs a desk for each notifier, and stores its status before each call.

mod courier;
mod desk;
mod letter;
mod message;
mod sinks;
#[cfg(test)]
mod tests;

pub use self::courier::Courier;
pub use self::desk::{Desk, Job, Next};
pub use self::letter::Outcome;
#[cfg(any(test, fuzzing))]
pub use self::letter::Receipt;
