//! Commands that ask the controller to do something, through an annotation on the rollout.
//!
//! Each refuses what it can tell the controller would, and hands the rest to [`request::make`].

pub mod abort;
mod answer;
pub mod approve;
mod choice;
mod clusters;
mod delivery;
pub mod expedite;
mod flags;
mod names;
pub mod pause;
pub mod promote;
mod reach;
mod request;
pub mod retry;
pub mod rollback;
mod settings;
pub mod skip;
pub mod undo;
