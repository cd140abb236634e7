//! Every decision, as one pure function: [`plan`].
//!
//! The deciders read the facts and the state, and return events, which the state applies. That repeats until they have
//! none, and the report is made from the last round. `ARCHITECTURE.md` has the picture.

mod admission;
mod context;
mod decide;
mod decision;
mod deletion;
mod facts;
mod forecast;
mod itinerary;
mod report;
mod state;
#[cfg(test)]
mod tests;
mod text;

use std::cell::RefCell;

use chrono::TimeDelta;

use self::context::Context;
pub use self::decide::{check_expedite, roster_wanted, run_to_return_to};
use self::decision::Decision;
use self::facts::app::GovernedApp;
use self::facts::layout::{Group, Leg};
pub use self::facts::memo::{Memo, strategy_of};
use self::facts::position::{AppIndex, ClusterIndex, LegIndex};
use self::facts::windows::Calendar;
use self::facts::{Facts, fleet, layout, limits, pause};
pub use self::forecast::{Gates, next_run};
pub use self::itinerary::{Itinerary, Passage, itinerary};
use self::state::{Event, RunEvent, StageEvent, State};
pub use self::text::{is_commit, shell_word, short, unknown};
use crate::api::spec::{ProgressiveRollout, ProgressiveRolloutSpec};
use crate::model::state::AppEvent;
use crate::model::{Obstacle, Plan, Snapshot, Time};
use crate::store::packed::{self, Unreadable};

/// A plan takes at most 64 rounds, and 8 more for each leg.
const ROUNDS: usize = 64;
const ROUNDS_FOR_EACH_LEG: usize = 8;
const AFTER_A_FAULT: TimeDelta = TimeDelta::minutes(1);

/// Decides the next status, the effects, and when to wake.
pub fn plan(snapshot: &Snapshot<'_>, now: Time) -> Plan {
    replan(snapshot, &mut Memo::default(), now)
}

/// The same as [`plan`], and faster if `memo` is that of the rollout's last plan.
pub fn replan(snapshot: &Snapshot<'_>, memo: &mut Memo, now: Time) -> Plan {
    if snapshot.rollout.metadata.deletion_timestamp.is_some() {
        return deletion::plan(snapshot, packed::unpack(&snapshot.status.packed).unwrap_or_default(), now);
    }
    try_to_plan(snapshot, memo, now).unwrap_or_else(|why| {
        plan_the_brakes(snapshot, &why, now).unwrap_or_else(|| report::unusable(snapshot, why, now))
    })
}

/// Plans on the last valid spec, stalled: it watches, and obeys a person who stops or takes back the release.
fn plan_the_brakes(snapshot: &Snapshot<'_>, why: &str, now: Time) -> Option<Plan> {
    let (valid, written) = (snapshot.roster?.last_valid.as_ref()?, &snapshot.rollout.spec);
    // The snapshot holds the apps of the set that the spec names now.
    let set = |spec: &ProgressiveRolloutSpec| spec.source_ref.as_ref().map(|source| source.name.clone());
    let valid = Some(valid).filter(|valid| set(&valid.spec) == set(written))?;
    let spec = ProgressiveRolloutSpec { paused: written.paused, ..valid.spec.clone() };
    let rollout = &ProgressiveRollout { spec, ..snapshot.rollout.clone() };
    let obstacles = &[Obstacle { message: why.to_owned(), stalls: true }];
    let snapshot = Snapshot { rollout, policy: valid.policy.as_ref(), obstacles, ..*snapshot };
    try_to_plan(&snapshot, &mut Memo::default(), now).ok()
}

fn try_to_plan(snapshot: &Snapshot<'_>, memo: &mut Memo, now: Time) -> Result<Plan, String> {
    let states = packed::unpack(&snapshot.status.packed);
    if let Err(newer @ Unreadable::Newer) = &states {
        return Err(newer.to_string());
    }
    let stored = snapshot.roster.zip(states.ok()).filter(|(roster, states)| roster.records.len() == states.len());
    // An obstacle may be the very reason why the roster is absent, and then it is not lost.
    let stall = snapshot.obstacles.iter().find(|obstacle| obstacle.stalls).map(|obstacle| obstacle.message.clone());
    let resolved = memo.strategy(snapshot);
    let strategy = match (&*resolved, &stall) {
        (Ok(strategy), None) => strategy,
        (Ok(strategy), Some(_)) if stored.is_some() => strategy,
        (Err(message), None) | (_, Some(message)) => return Err(message.clone()),
    };
    let mut fleet = fleet::gather(snapshot, strategy, stored, memo);
    limits::check(&fleet.apps)?;
    let (legs, stages) = layout::lay_out(strategy, &mut fleet.apps, snapshot.status)?;
    let rollout = snapshot.rollout;
    let facts = Facts {
        snapshot,
        strategy,
        legs,
        now,
        uid: rollout.metadata.uid.as_deref().unwrap_or_default().into(),
        paused: rollout.spec.paused == Some(true) || pause::stands(snapshot),
        claimed: std::mem::take(&mut fleet.claimed),
        automated: fleet.apps.iter().filter(|app| app.live.automated && !app.skipped).map(|app| &**app.live).collect(),
        calendar: RefCell::new(Calendar::new(now)),
    };
    Ok(settle(&facts, State::restore(snapshot.status, stages, fleet, stall)))
}

/// Applies the deciders' events until they have none. The last round's effects are the plan's.
fn settle<'a>(facts: &Facts<'a>, mut state: State<'a>) -> Plan {
    let mut culprit = None;
    for _ in 0..ROUNDS + ROUNDS_FOR_EACH_LEG * facts.legs.len() {
        if state.this_plan.has_stale_facts {
            return interim(facts, &state);
        }
        let (cx, mut decision) = (Context::new(facts, &state), Decision::new(facts.snapshot.status, facts.now));
        decide::round(&cx, &mut decision);
        if decision.events.is_empty() {
            return report::plan(&cx, decision);
        }
        let events = std::mem::take(&mut decision.events);
        drop(decision);
        for event in events {
            culprit = if let Event::App(app, event) = &event { Some((*app, event.clone())) } else { None };
            if state.apply(facts, event).is_err() {
                return own_fault(facts, &state, culprit);
            }
        }
    }
    // Many clusters may each take a few rounds, one after the other. Rounds that change nothing are a loop.
    let plan = interim(facts, &state);
    if plan.status.packed == facts.snapshot.status.packed { own_fault(facts, &state, culprit) } else { plan }
}

/// Stores the state as it is and acts on nothing. The next plan follows at once.
fn interim<'a>(facts: &Facts<'a>, state: &State<'a>) -> Plan {
    let mut decision = Decision::new(facts.snapshot.status, facts.now);
    decision.plan_afresh();
    report::plan(&Context::new(facts, state), decision)
}

/// Nothing of this plan is kept or acted on.
fn own_fault(facts: &Facts<'_>, state: &State<'_>, culprit: Option<(AppIndex, AppEvent)>) -> Plan {
    let about = culprit.map(|(app, event)| format!(" ({event:?} of {})", state.apps[app].title())).unwrap_or_default();
    let message = format!(
        "echelon cannot decide what to do next{about}, which is a fault of its own: please report it, with this status"
    );
    // In a story or a trial a later plan might hide it.
    if cfg!(any(test, feature = "trials")) {
        panic!("{message}");
    }
    Plan { wake: Some(facts.now + AFTER_A_FAULT), ..report::unusable(facts.snapshot, message, facts.now) }
}
