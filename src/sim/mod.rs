//! A fleet in memory, on a virtual clock.
//!
//! A [`World`] holds Git, Argo CD, the member clusters and a controller around the real planner.
//! Things happen to it as [`Action`]s, and what follows from them is kept in its timeline.

// `echelon simulate` uses a part of the model. The rest is for the trials, which are built with all of it.
#![cfg_attr(not(any(test, feature = "trials")), allow(dead_code, unused_imports))]

mod action;
mod agenda;
mod argocd;
#[cfg(feature = "trials")]
pub mod bench;
mod cache;
mod doubles;
mod dry_run;
mod effects;
#[cfg(any(test, feature = "trials"))]
mod false_alarm;
mod fleet;
mod git;
mod hub;
mod hydrator;
#[cfg(any(test, feature = "trials"))]
mod judge;
mod member;
mod motion;
mod operation;
mod peers;
pub mod rehearsal;
mod remake;
#[cfg(test)]
pub mod scenario;
mod shell;
mod template;
#[cfg(test)]
mod tests;
mod timeline;
#[cfg(any(test, feature = "trials"))]
mod trial;
mod visits;
mod workloads;
mod world;

pub use action::Action;
pub use agenda::Timing;
pub use fleet::{Fleet, Layout};
pub use git::{Change, Flaw, Hearing};
pub use member::Reach;
pub use shell::Mishap;
#[cfg(any(test, fuzzing))]
pub use shell::Reconciler;
pub use template::Renaming;
pub use timeline::Fact;
pub use workloads::{Analysis, Blueprint, Shape};
pub use world::World;
