//! Every decision, as one pure function: [`plan`].
//!
//! The deciders read the facts and the state, and return events, which the state applies. That repeats until they have
//! none, and the report is made from the last round. `ARCHITECTURE.md` has the picture.

mod admission;
mod arbiter;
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
use std::sync::Arc;

use chrono::TimeDelta;

pub use self::arbiter::{Arbiter, Member};
use self::context::Context;
pub use self::decide::{check_expedite, roster_wanted, run_to_return_to};
use self::decision::Decision;
use self::facts::app::GovernedApp;
use self::facts::arrangement::Lineups;
use self::facts::fleet::Fleet;
use self::facts::layout::{Group, Leg};
use self::facts::memo::{LaneMemo, Resolved};
pub use self::facts::memo::{Memo, strategy_of};
use self::facts::position::{AppIndex, ClusterIndex, LaneIndex, LegIndex};
use self::facts::windows::Calendar;
use self::facts::{Facts, fleet, layout, limits, pause};
pub use self::forecast::{Gates, next_run};
pub use self::itinerary::{Itinerary, Passage, itinerary};
use self::state::{Event, Lane, RunEvent, StageEvent, State};
pub use self::text::{shell_word, unknown};
use crate::api::spec::{ProgressiveRollout, ProgressiveRolloutSpec};
use crate::api::status::{StageStatus, StoredLane};
use crate::model::state::AppEvent;
use crate::model::{Obstacle, Plan, Roster, Snapshot, Time};
use crate::store::packed::{self, Unreadable};

/// A plan takes at most 64 rounds, and 8 more for each leg of each run.
const ROUNDS: usize = 64;
const ROUNDS_FOR_EACH_LEG: usize = 8;
const AFTER_A_FAULT: TimeDelta = TimeDelta::minutes(1);

/// Decides the next status, the effects, and when to wake.
pub fn plan(snapshot: &Snapshot<'_>, now: Time) -> Plan {
    replan(snapshot, &mut Memo::default(), now)
}

/// The same as [`plan`], and faster if `memo` is that of the rollout's last plan.
pub fn replan(snapshot: &Snapshot<'_>, memo: &mut Memo, now: Time) -> Plan {
    let plan = match snapshot.rollout.metadata.deletion_timestamp {
        Some(_) => deletion::plan(snapshot, now),
        None => try_to_plan(snapshot, memo, now).unwrap_or_else(|why| {
            plan_the_brakes(snapshot, &why, now).unwrap_or_else(|| report::unusable(snapshot, why, now))
        }),
    };
    admission::shared::with_stored_demand(snapshot, plan)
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
    let mut lanes = Vec::from_iter(snapshot.lanes());
    lanes.reverse();
    let memos = memo.of_lanes(lanes.len());
    let resolve = |(&(lane, roster), memo): (&Stored<'_>, &mut LaneMemo)| {
        memo.strategy(snapshot, lane.run, roster.map(Arc::as_ref))
    };
    let strategies = Vec::from_iter(lanes.iter().zip(memos.iter_mut()).map(resolve));
    let stall = snapshot.obstacles.iter().find(|obstacle| obstacle.stalls).map(|obstacle| obstacle.message.clone());
    let (mut all_facts, mut fleets, mut lineups) = (Vec::new(), Vec::new(), Lineups::default());
    for ((lane, resolved), memo) in lanes.into_iter().zip(&strategies).zip(memos) {
        let (facts, fleet, stages) = gather(snapshot, lane, (resolved, stall.as_ref()), (memo, &mut lineups), now)?;
        all_facts.push(facts);
        fleets.push((fleet, stages));
    }
    let lanes = all_facts.iter().zip(fleets).map(|(facts, (fleet, stages))| Lane::restore(facts, stages, fleet));
    let rounds = ROUNDS + ROUNDS_FOR_EACH_LEG * all_facts.iter().map(|facts| facts.legs.len()).sum::<usize>();
    Ok(settle(snapshot, State::restore(snapshot.status, lanes.collect(), stall), rounds, now))
}

type Stored<'a> = (StoredLane<'a>, Option<&'a Arc<Roster>>);

/// Lays one run's stages over the fleet.
fn gather<'a>(
    snapshot: &'a Snapshot<'a>,
    (lane, roster): Stored<'a>,
    (resolved, stall): (&'a Resolved, Option<&String>),
    (memo, lineups): (&'a mut LaneMemo, &mut Lineups),
    now: Time,
) -> Result<(Facts<'a>, Fleet<'a>, Vec<StageStatus>), String> {
    let states = packed::unpack(lane.packed);
    if let Err(newer @ Unreadable::Newer) = &states {
        return Err(newer.to_string());
    }
    let stored = roster.zip(states.ok()).filter(|(roster, states)| roster.records.len() == states.len());
    // An obstacle may be the very reason why the roster is absent, and then it is not lost.
    let strategy = match (resolved, stall) {
        (Ok(strategy), None) => strategy,
        (Ok(strategy), Some(_)) if stored.is_some() => strategy,
        (Err(message), None) | (_, Some(message)) => return Err(message.clone()),
    };
    let (links, arranged) = memo.update(snapshot, strategy, stored.as_ref().map(|(roster, _)| *roster));
    let mut fleet = fleet::gather(snapshot, stored, links);
    limits::check(&fleet.apps)?;
    let (legs, stages) = layout::lay_out(strategy, &mut fleet.apps, lane, (arranged, lineups))?;
    let rollout = snapshot.rollout;
    let facts = Facts {
        snapshot,
        stored: lane,
        strategy,
        legs,
        now,
        uid: rollout.metadata.uid.as_deref().unwrap_or_default().into(),
        paused: rollout.spec.paused == Some(true) || pause::holds(snapshot, lane.run.map(|run| run.number)),
        claimed: std::mem::take(&mut fleet.claimed),
        automated: fleet
            .apps
            .iter()
            .filter(|app| app.glance.is_automated && !app.skipped)
            .map(|app| &**app.live)
            .collect(),
        calendar: RefCell::new(Calendar::new(now)),
        prerequisites: facts::dependencies::Prerequisites::of_all(snapshot),
    };
    Ok((facts, fleet, stages))
}

/// Applies the deciders' events until they have none. The last round's effects are the plan's.
fn settle(snapshot: &Snapshot<'_>, mut state: State<'_>, rounds: usize, now: Time) -> Plan {
    let mut culprit = None;
    for _ in 0..rounds {
        if state.shared.has_stale_facts {
            return interim(&state);
        }
        let mut decisions = blank_decisions(&state);
        let Some((lane, events)) = decide::round(&mut decisions) else {
            return report::plan(&state, decisions);
        };
        drop(decisions);
        culprit = match events.last() {
            Some(Event::App(app, event)) => Some((state.lanes[lane].apps[*app].title(), event.clone())),
            _ => None,
        };
        if let Err(culprit) = state.apply(lane, events) {
            return own_fault(snapshot, culprit, now);
        }
    }
    // Many clusters may each take a few rounds, one after the other. Rounds that change nothing are a loop.
    let plan = interim(&state);
    let is_as_before = plan.status.lanes().map(|it| it.packed).eq(snapshot.status.lanes().map(|it| it.packed));
    if is_as_before { own_fault(snapshot, culprit, now) } else { plan }
}

/// One for each run that has stages, oldest first.
fn blank_decisions<'a>(state: &'a State<'a>) -> Vec<(Context<'a>, Decision<'a>)> {
    let blank = |cx: Context<'a>| (cx, Decision::new(cx.facts.stored.waiting_on, cx.now));
    state.lanes.keys().map(|lane| blank(Context::new(state, lane))).collect()
}

/// Stores the state as it is and acts on nothing. The next plan follows at once.
fn interim(state: &State<'_>) -> Plan {
    let mut decisions = blank_decisions(state);
    decisions.iter_mut().for_each(|(_, decision)| decision.plan_afresh());
    Plan { observe: None, ..report::plan(state, decisions) }
}

/// Nothing of this plan is kept or acted on.
fn own_fault(snapshot: &Snapshot<'_>, culprit: Option<(String, AppEvent)>, now: Time) -> Plan {
    let about = culprit.map(|(app, event)| format!(" ({event:?} of {app})")).unwrap_or_default();
    let message = format!(
        "echelon cannot decide what to do next{about}, which is a fault of its own: please report it, with this status"
    );
    // In a story or a trial a later plan might hide it.
    if cfg!(any(test, feature = "trials")) {
        panic!("{message}");
    }
    Plan { wake: Some(now + AFTER_A_FAULT), ..report::unusable(snapshot, message, now) }
}
