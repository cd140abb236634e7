//! Doubles of the controllers in a member cluster, as pure functions.
//!
//! Each `reconcile` is one pass of its controller: it edits the objects that it is given and says how many pods
//! each [`Version`] should have. A shell stores the result, moves the pods, and calls it again whenever anything has
//! changed or the time that it returned has come. The simulation is one such shell and the test bed another, so
//! nothing here may depend on the rest of the crate.

pub mod analysis;
pub mod argo_rollout;
pub mod clone_set;
pub mod deployment;
pub mod health;
pub mod json;
pub mod kruise_rollout;
pub mod kruise_styles;
pub mod kruise_webhook;
pub mod stateful_set;
pub mod versions;

pub use self::versions::Version;

pub type Time = chrono::DateTime<chrono::Utc>;
