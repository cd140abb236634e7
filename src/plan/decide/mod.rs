//! The deciders. Each reads the facts and the state, and returns events, or else effects and waits.

mod arrivals;
mod checks;
mod choose;
mod debts;
mod dry_runs;
mod expedite;
mod flight;
mod follow;
mod latecomers;
mod leftovers;
mod outlook;
mod overrides;
mod pins;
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

pub use self::expedite::check_expedite;
pub use self::rollback::{roster_wanted, run_to_return_to};
pub use self::steps::letting_go;
use super::admission;
use crate::plan::{Context, Decision};

type Decider = for<'a> fn(&Context<'a>, &mut Decision<'a>);

/// In order of priority: each is asked only when none before it has an event. So nothing is
/// admitted until every failure has been counted, and a brake is answered before anything moves.
const DECIDERS: [Decider; 20] = [
    recovery::distrust_old_state,
    stops::find_bypass,
    start::notice_edit,
    arrivals::keep_roster,
    requests::answer,
    watch::watch_done_apps,
    follow::follow_flights,
    checks::tally,
    stops::enforce_failure_limits,
    stops::hold_off_the_branch,
    stops::supersede_if_outdated,
    stage::advance,
    rollback::roll_back,
    start::start_if_due,
    latecomers::bid,
    admission::admit,
    undo::carry_out,
    syncs::request_syncs,
    steps::tend,
    requeue::tidy_up,
];

pub fn round<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    for decider in DECIDERS {
        decider(cx, out);
        if !out.events.is_empty() {
            return;
        }
    }
}
