//! The budgets that the rollout shares with others. The arbiter counts them, so a plan only takes what it has been
//! granted, and says what it is changing and what it wishes for.

use std::collections::BTreeSet;

use super::bid::Bid;
use super::gates;
use crate::api::status::{Concern, WaitReason};
use crate::model::state::{AppState, FlightPhase, Purpose};
use crate::model::{Cluster, Demand, Plan, Snapshot, Wish};
use crate::plan::{Context, Decision, GovernedApp};
use crate::store::packed;

fn is_limited(cx: &Context<'_>, app: &GovernedApp<'_>, purpose: Purpose) -> bool {
    let both = cx.snapshot.peers.share.as_ref().zip(app.cluster);
    purpose != Purpose::Rollback && both.is_some_and(|(share, cluster)| share.limits(cluster))
}

/// What the shared budgets say to a bid for which every other gate is open.
pub enum Turn<'a> {
    Now,
    Later(&'a Cluster),
    /// It would only wait again once it was admitted.
    NotYet,
}

pub fn turn_of<'a>(cx: &Context<'a>, out: &mut Decision<'a>, bid: &Bid<'a>) -> Turn<'a> {
    let limited = bid.apps.first().map(|(app, _)| *app).filter(|app| is_limited(cx, app, bid.purpose));
    let (Some(app), Some(share)) = (limited, &cx.snapshot.peers.share) else {
        return Turn::Now;
    };
    // A repair bids in its last stage, and its sync heeds the windows of the stage that took it.
    if bid.purpose == Purpose::Repair && !gates::is_open(cx, out, app, bid.purpose, cx.leg_of(app)) {
        return Turn::NotYet;
    }
    let Some(cluster) = app.cluster.filter(|cluster| !share.granted.contains(&cluster.name)) else {
        return Turn::Now;
    };
    if matches!(bid.purpose, Purpose::Join | Purpose::CatchUp) {
        out.note(Concern::Joining, Some(app), || "it waits for its turn under a RolloutBudget".to_owned());
    }
    Turn::Later(cluster)
}

/// Asks for `count` of these clusters, which bid together.
pub fn wish_for(cx: &Context<'_>, out: &mut Decision<'_>, purpose: Purpose, clusters: &[&Cluster], count: usize) {
    let (Some(first), Some(share)) = (clusters.first(), &cx.snapshot.peers.share) else {
        return;
    };
    out.wish.clusters.extend(clusters.iter().map(|cluster| cluster.name.clone()));
    out.wish.count += count.clamp(1, clusters.len());
    if purpose != Purpose::Release {
        return;
    }
    out.wish.is_expedited |= cx.run.is_expedited();
    let hold_up = share.hold_up.as_ref().filter(|it| clusters.iter().any(|cluster| cluster.name == it.cluster));
    let cluster = hold_up.map_or(&first.name, |it| &it.cluster);
    out.wait(WaitReason::Budget, Some(cluster), None, || match hold_up {
        None => format!("cluster {cluster} waits for its turn under a RolloutBudget"),
        Some(it) => {
            let why = match it.limit {
                Some(limit) => format!("({limit}), behind rollout {}", it.behind),
                None => format!("until rollout {} has been counted", it.behind),
            };
            format!("cluster {cluster} waits for RolloutBudget {} {why}", it.budget)
        }
    });
    if let Some(it) = hold_up
        && let Some(wait) = out.wait_for_a_rollout(WaitReason::Budget)
    {
        (wait.rollout, wait.budget, wait.since) = (Some(it.behind.clone()), Some(it.budget.clone()), it.since);
    }
}

/// True of a queued sync that would keep other rollouts off its cluster while it waits at a gate.
pub fn must_make_way(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>, purpose: Purpose) -> bool {
    is_limited(cx, app, purpose) && !gates::is_open(cx, out, app, purpose, cx.leg_of(app))
}

/// A rollback that waits in the queue changes nothing yet, and one that is overdue may never end.
fn is_in_flight(state: &AppState) -> bool {
    state.flight.is_some_and(|flight| {
        let waits = flight.phase == FlightPhase::Queued && flight.clock_stopped.is_some();
        flight.purpose != Purpose::Rollback || !(waits || state.has_failed_to_return())
    })
}

/// The sync of a failed cluster may never end either, so it counts only for as long as a sound one could.
fn is_changing(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>) -> bool {
    app.state.flight.filter(|_| is_in_flight(&app.state)).is_some_and(|flight| {
        let is_given_up = flight.phase == FlightPhase::Ending || flight.purpose == Purpose::Earlier;
        !is_given_up || !out.reached(flight.since + cx.stage_of(app).progress_deadline)
    })
}

/// Of all runs together. `out` has their wishes.
pub fn demand(cx: &Context<'_>, out: &mut Decision<'_>) -> Option<Demand> {
    let share = cx.snapshot.peers.share.as_ref()?;
    let mut changing = BTreeSet::new();
    for lane in cx.each() {
        let apps = lane.apps.iter().filter(|app| is_changing(&lane, out, app));
        changing.extend(apps.filter_map(|app| Some(app.cluster?.name.clone())));
    }
    // A slot is free only once that is stored, or a crash would bring its flight back beside the next one.
    out.store_first |= changing != share.held;
    let stored = cx.snapshot.status.lanes().filter_map(|lane| lane.waiting_on);
    let since = stored.filter(|wait| wait.reason == WaitReason::Budget).map(|wait| wait.since).min();
    Some(Demand { changing, found: None, wish: Wish { since, ..std::mem::take(&mut out.wish) } })
}

/// A plan that has not looked at the apps keeps what it has stored, unless the rollout is on its way out.
/// Until the rollout is counted, any plan also says what it found stored, since its write may never land.
pub fn with_stored_demand(snapshot: &Snapshot<'_>, mut plan: Plan) -> Plan {
    if let Some(share) = &snapshot.peers.share {
        let demand =
            plan.demand.get_or_insert_with(|| Demand { changing: stored_flights(snapshot), ..Demand::default() });
        demand.found = (!share.is_counted).then(|| stored_flights(snapshot));
    }
    plan
}

fn stored_flights(snapshot: &Snapshot<'_>) -> BTreeSet<String> {
    let mut changing = BTreeSet::new();
    for (lane, roster) in snapshot.lanes().filter(|_| snapshot.rollout.metadata.deletion_timestamp.is_none()) {
        let states = packed::unpack(lane.packed).unwrap_or_default();
        let apps = roster.iter().flat_map(|roster| &roster.records).zip(&states);
        changing.extend(apps.filter(|(_, state)| is_in_flight(state)).map(|(record, _)| record.cluster.clone()));
    }
    changing
}
