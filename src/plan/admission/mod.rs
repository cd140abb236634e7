//! The one way to a sync. Releases, rollbacks, catch-ups and repairs all bid, and are admitted here.
//!
//! A cluster is admitted once its [`gates`] are open and the [`budget`] has room. Each of its apps
//! then waits in a queue for its turn, and the gates are asked again before its sync is requested.
//! Its [`dependencies`] are asked after the gates, and the [`shared`] budgets last of all, so that a cluster
//! never queues for a budget ahead of what it waits for.

pub mod bid;
pub mod budget;
pub mod dependencies;
pub mod gates;
pub mod shared;

use std::collections::BTreeMap;

use self::bid::{Bid, Claim};
use self::budget::{Slots, SlotsAhead};
use self::dependencies::Standing;
use self::shared::Turn;
use crate::api::status::WaitReason;
use crate::model::state::{AppEvent, Flight, FlightPhase, Purpose};
use crate::model::{Health, SyncStatus};
use crate::plan::{Context, Decision, GovernedApp};

/// A large stage would otherwise take every slot that frees, and the canary of a ramp would get none.
pub fn admit_out_of_turn<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    if !cx.older().is_empty() && !out.bids.is_empty() && SlotsAhead::of(cx).can_spare_some_for(cx, cx.current_leg()) {
        admit(cx, out);
    }
}

pub fn admit<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    // A cluster may be in several legs, so each leg's grants are applied before the next leg's slots are counted.
    let bids = std::mem::take(&mut out.bids);
    let turn = |bid: &Bid<'_>| (bid.leg.index, bid.purpose == Purpose::Release, bid.purpose == Purpose::Rollback);
    for bids in bids.chunk_by(|a, b| turn(a) == turn(b)) {
        if out.events.is_empty() {
            admit_together(cx, out, bids);
        }
    }
}

fn admit_together<'a>(cx: &Context<'a>, out: &mut Decision<'a>, bids: &[Bid<'a>]) {
    let (mut budgets, mut ahead) = (BTreeMap::new(), SlotsAhead::of(cx));
    let (mut wave, mut is_wave_whole) = (Vec::new(), true);
    let (mut wished, mut room) = (Vec::new(), 0);
    for bid in bids {
        let is_back = bid.purpose == Purpose::Rollback;
        let has_room = bid.seats.iter().all(|&(leg, group)| {
            budgets.entry(leg.index).or_insert_with(|| Slots::of(cx, leg, is_back)).has_room_for(group)
                && (is_back || ahead.have_room_for(group.cluster_index))
        });
        if !has_room && bid.purpose == Purpose::Release && cx.lanes().len() > 1 {
            out.wait(WaitReason::Turn, None, None, || "waits for a slot, which another run holds".to_owned());
        }
        let is_granted = match bid.claim {
            Claim::Verify => true,
            Claim::Turn => has_room,
            Claim::AtOnce => bid.apps.iter().all(|(app, _)| gates::is_reachable(cx, app, bid.purpose, bid.leg)),
            Claim::Slot => (has_room || is_a_cure(cx, out, bid)) && gates::are_open(cx, out, bid),
        };
        if !is_granted {
            continue;
        }
        let claim = match (bid.claim == Claim::Slot).then(|| dependencies::consult(cx, out, bid)) {
            Some(Standing::Waiting) => continue,
            Some(Standing::InDoubt) => Claim::Turn,
            Some(Standing::Ready) | None => bid.claim,
        };
        match if claim == Claim::Turn { Turn::Now } else { shared::turn_of(cx, out, bid) } {
            Turn::Now => {}
            Turn::NotYet => continue,
            Turn::Later(cluster) => {
                let left = bid.seats.iter().filter_map(|(leg, _)| budgets.get(&leg.index)).map(Slots::left).min();
                room = room.max(left.unwrap_or_default());
                wished.push(cluster);
                continue;
            }
        }
        for &(leg, group) in &bid.seats {
            budgets.entry(leg.index).or_insert_with(|| Slots::of(cx, leg, is_back)).fill(group);
            ahead.fill(group.cluster_index);
        }
        match claim {
            Claim::Turn => {
                is_wave_whole = false;
                bid.apps.iter().for_each(|(app, _)| out.refresh_if_due(cx, app));
                if bid.claim == Claim::Turn {
                    bid.seats.iter().for_each(|(_, group)| wait_for_comparison(out, &group.cluster.name));
                }
            }
            Claim::Slot if is_lockstep(bid) => wave.push(bid),
            _ => grant(cx, out, bid),
        }
    }
    let has_flights = |leg| cx.apps_in(leg).any(|app| app.is_in_stages() && app.state.is_getting_the_release());
    if is_wave_whole && wave.first().is_some_and(|bid| !has_flights(bid.leg)) {
        wave.iter().for_each(|bid| grant(cx, out, bid));
    }
    // A wave that could not start would give its grants back unused.
    if let Some(bid) = bids.first().filter(|_| !wished.is_empty())
        && (!is_lockstep(bid) || (is_wave_whole && !has_flights(bid.leg)))
    {
        shared::wish_for(cx, out, bid.purpose, &wished, room);
    }
}

pub fn wait_for_comparison(out: &mut Decision<'_>, cluster: &str) {
    out.wait(WaitReason::Refresh, Some(cluster), None, || {
        format!("waiting for Argo CD to compare cluster {cluster} with the release")
    });
}

fn is_lockstep(bid: &Bid<'_>) -> bool {
    bid.purpose == Purpose::Release && bid.leg.stage.workloads.as_ref().is_some_and(|it| it.lockstep)
}

/// It was admitted, and had to leave the queue before any sync was requested.
pub fn has_left_the_queue(cx: &Context<'_>, app: &GovernedApp<'_>) -> bool {
    let peers = cx.snapshot.peers;
    (peers.share.is_some() || !peers.dependencies.is_empty()) && app.deployed().is_none() && !app.state.known.placed
}

/// True of a queued sync that must hold no slot while it waits: the rollout that it waits for may need that slot.
pub fn must_leave_the_queue(cx: &Context<'_>, out: &mut Decision<'_>, app: &GovernedApp<'_>, purpose: Purpose) -> bool {
    dependencies::standing(cx, app, purpose) != Standing::Ready || shared::must_make_way(cx, out, app, purpose)
}

/// A cluster that is down needs no slot for what may cure it.
fn is_a_cure(cx: &Context<'_>, out: &mut Decision<'_>, bid: &Bid<'_>) -> bool {
    let may_cure = |app: &GovernedApp<'_>| match bid.purpose {
        // An edit of the template makes every app read Missing.
        Purpose::Release => {
            matches!(app.live.health, Health::Progressing | Health::Degraded) && app.state.flight.is_none()
        }
        purpose => purpose == Purpose::Repair,
    };
    bid.apps.iter().any(|(app, _)| may_cure(app) && out.has_come(app.down_at(cx.stage_of(app))))
}

fn grant(cx: &Context<'_>, out: &mut Decision<'_>, bid: &Bid<'_>) {
    for &(app, phase) in &bid.apps {
        let is_verified = phase == FlightPhase::Settling;
        let turned_synced = is_verified && app.status == SyncStatus::Synced;
        let flight = Flight { turned_synced, ..Flight::new(bid.purpose, phase, app.live.health, cx.now) };
        let is_bystander = is_verified && app.state.attempt == 0 && !app.was_changed_by_a_sync();
        out.tell(app, AppEvent::Admitted { flight, is_bystander });
        match bid.purpose {
            Purpose::Release => out.tell(app, AppEvent::StageChanged(bid.leg.index.stored())),
            Purpose::CatchUp | Purpose::Join => out.tell(app, AppEvent::StageChanged(None)),
            Purpose::Repair => {
                let count = app.recent_repairs().map_or(0, |repairs| repairs.count);
                out.tell(app, AppEvent::RepairsCounted(count.saturating_add(app.needs_repair().into())))
            }
            Purpose::Rollback | Purpose::Earlier => {}
        }
    }
}
