//! What a decider hands to admission when it wants a sync.

use smallvec::SmallVec;

use crate::model::state::{FlightPhase, Purpose};
use crate::plan::{GovernedApp, Group, Leg};

/// One cluster's wish for a sync of some of its apps.
pub struct Bid<'a> {
    pub purpose: Purpose,
    pub claim: Claim,
    /// The leg whose settings apply.
    pub leg: &'a Leg<'a>,
    /// Each leg in which it needs a slot, and its cluster there.
    pub seats: SmallVec<[(&'a Leg<'a>, &'a Group); 1]>,
    /// Each with the phase in which its flight begins.
    pub apps: SmallVec<[(&'a GovernedApp<'a>, FlightPhase); 1]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Slot,
    /// It has the release already, so there is nothing to hold back. It fills a slot all the same.
    Verify,
    /// It is unavailable already, so it needs no slot, and waits for a window in the queue.
    AtOnce,
    /// It is not known yet whether it needs a sync. It keeps its turn, so that the order does not depend on who answers first.
    Turn,
}
