//! The deciders. Each reads the facts and the state, and returns events, or else effects and waits.

mod arrivals;
mod checks;
mod choose;
pub mod custody;
mod debts;
mod dry_runs;
mod expedite;
mod flight;
mod follow;
mod hydration;
mod latecomers;
mod leftovers;
mod outlook;
mod overrides;
mod pins;
pub mod pipeline;
mod recovery;
mod repair;
mod requests;
mod requeue;
mod rollback;
mod stage;
mod start;
mod steps;
mod stops;
mod syncs;
mod undo;
mod upstream;
mod vouching;
mod watch;

use self::Scope::{Latest, NewestFirst, OldestFirst};
pub use self::arrivals::EDITS_PAUSE;
pub use self::choose::about_to_bid;
pub use self::expedite::check_expedite;
pub use self::rollback::{roster_wanted, run_to_return_to};
pub use self::steps::letting_go;
use super::admission;
use crate::plan::{Context, Decision, Event, LaneIndex};

type Decider = for<'a> fn(&Context<'a>, &mut Decision<'a>);

/// Which runs a decider is asked about.
#[derive(Clone, Copy)]
enum Scope {
    /// What it decides is the whole rollout's.
    Latest,
    OldestFirst,
    NewestFirst,
}

/// In order of priority: each is asked only when none before it has an event. So nothing is
/// admitted until every failure has been counted, and a brake is answered before anything moves.
const DECIDERS: [(Scope, Decider); 27] = [
    (Latest, recovery::distrust_old_state),
    (OldestFirst, recovery::adopt_roster),
    (OldestFirst, pipeline::retire),
    (Latest, stops::find_bypass),
    (Latest, start::notice_edit),
    (OldestFirst, arrivals::keep_roster),
    (Latest, requests::answer),
    (OldestFirst, watch::watch_done_apps),
    (OldestFirst, follow::follow_flights),
    (OldestFirst, checks::tally),
    (OldestFirst, stops::enforce_failure_limits),
    (Latest, stops::hold_off_the_branch),
    (OldestFirst, stops::supersede_if_outdated),
    (OldestFirst, pipeline::give_way),
    (OldestFirst, stage::advance),
    (OldestFirst, custody::take_over),
    (Latest, rollback::roll_back),
    (Latest, start::start_if_due),
    (OldestFirst, latecomers::bid),
    (NewestFirst, admission::admit_out_of_turn),
    (OldestFirst, admission::admit),
    (Latest, start::start_behind),
    (OldestFirst, undo::carry_out),
    (OldestFirst, syncs::request_syncs),
    (OldestFirst, steps::tend),
    (OldestFirst, requeue::tidy_up),
    (OldestFirst, admission::dependencies::look_ahead),
];

/// `lanes` are oldest first. Returns the first events that a decider has, and the lane that they are for.
pub fn round<'a>(lanes: &mut [(Context<'a>, Decision<'a>)]) -> Option<(LaneIndex, Vec<Event>)> {
    let all = lanes.len();
    for (scope, decider) in DECIDERS {
        for turn in 0..if matches!(scope, Latest) { 1 } else { all } {
            let (cx, out) = lanes.get_mut(if matches!(scope, OldestFirst) { turn } else { all - 1 - turn })?;
            decider(cx, out);
            if !out.events.is_empty() {
                return Some((cx.lane, std::mem::take(&mut out.events)));
            }
        }
    }
    None
}
