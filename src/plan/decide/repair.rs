//! Syncing an app to what it should be running already: after drift, or at an interval while it is behind the branch.

use chrono::TimeDelta;

use crate::api::spec::Drift;
use crate::model::state::Purpose;
use crate::plan::facts::app::LONGEST_BACKOFF;
use crate::plan::{Context, Decision, GovernedApp};

const FIRST_BACKOFF: TimeDelta = TimeDelta::seconds(30);

pub fn is_on(cx: &Context<'_>) -> bool {
    cx.strategy.drift == Drift::Repair || cx.strategy.reapply_every.is_some()
}

pub fn due(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>) -> Option<Purpose> {
    if app.deployed().is_none() || app.live.is_busy() || app.problem().is_some() || app.may_have_been_synced_elsewhere()
    {
        return None;
    }
    let is_due = if cx.strategy.drift == Drift::Repair && app.needs_repair() {
        // Syncing what an unfinished run left behind would give that release another go, in the next run too.
        let is_left_over =
            cx.run.is_halted() || (app.state.is_pending() && (!cx.run.stands() || cx.run.leaves_out(app)));
        let backoff = |count: u32| (FIRST_BACKOFF * (1 << (count - 1).min(6))).min(LONGEST_BACKOFF);
        let last = app.recent_repairs().filter(|repairs| repairs.count > 0);
        !(is_left_over && app.is_unproven()) && last.is_none_or(|last| out.reached(last.at + backoff(last.count)))
    } else {
        let last = app
            .operated_at()
            .max(app.status_changed_at())
            .max(app.state.repairs.map(|repairs| repairs.at).unwrap_or_default());
        let interval = cx.strategy.reapply_every.filter(|_| app.is_behind() && !app.is_unproven());
        out.has_come(interval.map(|interval| last + interval))
    };
    is_due.then_some(Purpose::Repair)
}
