//! Commands that ask the controller to do something, through an annotation on the rollout.

pub mod abort;
pub mod approve;
mod clusters;
pub mod expedite;
pub mod pause;
mod request;
pub mod retry;
pub mod rollback;
pub mod undo;
