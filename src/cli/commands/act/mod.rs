//! Commands that ask the controller to do something, through an annotation on the rollout.
//!
//! Each has a `draft`, which refuses what it can tell the controller would, and says what the request will do. A
//! command hands its draft to [`request::make`], and a button of the page to [`delivery::store`].

pub mod abort;
mod answer;
pub mod approve;
mod choice;
mod clusters;
pub mod delivery;
pub mod expedite;
pub mod flags;
mod names;
pub mod pause;
pub mod promote;
pub mod reach;
pub mod request;
pub mod retry;
pub mod rollback;
mod scope;
mod settings;
pub mod skip;
pub mod undo;
