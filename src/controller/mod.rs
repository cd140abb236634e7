//! The shell around the planner: watches, effects and leader election.

mod hub;
mod leader;
mod permissions;
