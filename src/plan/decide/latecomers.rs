//! Syncs outside the stages: apps that join, clusters that catch up, and drift.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::smallvec;

use super::outlook::{self, Outlook};
use super::{arrivals, debts, repair};
use crate::api::status::{Concern, StageState, StageStatus};
use crate::model::SyncStatus;
use crate::model::state::{AppEvent, FlightPhase, Purpose, Role, WayBack};
use crate::plan::admission::bid::{Bid, Claim};
use crate::plan::admission::{self, budget, gates};
use crate::plan::facts::app::looks_healthy;
use crate::plan::{AppIndex, ClusterIndex, Context, Decision, GovernedApp, Leg, LegIndex};

type Wanted = BTreeMap<AppIndex, Purpose>;

pub fn bid<'a>(cx: &Context<'a>, out: &mut Decision<'a>) {
    let mut wanted = find_wanted(cx, out);
    // The run that is owed is about to bring each app more, unless it waits for another rollout.
    wanted.retain(|_, purpose| {
        cx.shared.next_run.is_none() || !cx.is_latest() || (*purpose == Purpose::Repair && cx.strategy.after.is_some())
    });
    if wanted.is_empty() || cx.only_watches() {
        return;
    }
    // An app that is away in the middle of its turn has no flight, but its pods may be moving.
    if cx.run.is_under_way() && arrivals::awaits_a_remake(cx, out, |absentee| absentee.state.is_in_its_turn()) {
        return;
    }
    let turns = turns(cx, &wanted);
    let fallen = cx.apps.iter().filter(|app| app.state.known.newcomer && has_fallen(app)).map(|app| app.cluster_index);
    let fallen = fallen.collect::<BTreeSet<_>>().len();
    let legs: BTreeSet<_> = wanted.keys().filter_map(|&index| cx.apps[index].last_leg).collect();
    for leg in legs.into_iter().map(|leg| &cx.facts.legs[leg]) {
        let are_joins_stopped = fallen > budget::tolerated(cx, leg);
        let is_in_doubt = (cx.run.is_under_way() && debts::heavy_debtor(cx, |other| other <= leg.index).is_some())
            || cx.older().keys().any(|older| debts::heavy_debtor(&cx.of(older), |_| true).is_some());
        for app in cx.apps_in(leg).filter(|app| app.last_leg == Some(leg.index)) {
            match wanted.get(&app.index) {
                None => {}
                Some(Purpose::Repair) => bid_for(cx, out, leg, app, Purpose::Repair),
                Some(_) if app.state.known.newcomer && are_joins_stopped => {
                    out.note(Concern::Joining, Some(app), || {
                        format!(
                            "more than maxFailures clusters have joined and failed: it waits until they recover, or {}",
                            cx.command("retry")
                        )
                    })
                }
                Some(Purpose::CatchUp) if is_in_doubt => {}
                Some(_) if turns.get(&app.cluster_index).is_some_and(|&first| first < leg.index) => {}
                Some(&purpose) => bid_for(cx, out, leg, app, purpose),
            }
        }
    }
}

/// Each needs a slot in its last stage and in the one under way. A repair also needs one in the stage that took it.
fn bid_for<'a>(cx: &Context<'a>, out: &mut Decision<'a>, leg: &'a Leg<'a>, app: &'a GovernedApp<'a>, purpose: Purpose) {
    let legs = [Some(leg), cx.current_leg(), (purpose == Purpose::Repair).then(|| cx.leg_of(app))];
    let seats = legs.into_iter().flatten().filter_map(|leg| Some((leg, leg.group_at(app.cluster_index)?))).collect();
    out.bids.push(Bid { purpose, claim: Claim::Slot, leg, seats, apps: smallvec![(app, FlightPhase::Queued)] });
}

fn find_wanted<'a>(cx: &Context<'a>, out: &mut Decision<'a>) -> Wanted {
    let repairs = repair::is_on(cx);
    let is_free = |app: &&GovernedApp<'_>| {
        (repairs || app.state.is_late()) && app.is_in_play() && app.state.is_kept() && app.state.flight.is_none()
    };
    let (mut is_edited, mut wanted) = (None, Wanted::new());
    for app in cx.apps.iter().filter(is_free) {
        let purpose = match (app.last_leg, app.state.role) {
            (Some(_), _) if app.state.way_back == WayBack::Returned => repair::due(cx, out, app),
            _ if app.state.way_back != WayBack::No || app.state.has_failed() => None,
            (None, _) => None,
            (_, Role::Untried) => {
                out.note(Concern::Joining, Some(app), || "it is a new app, so it waits for the next run".to_owned());
                None
            }
            (Some(leg), Role::Late) if app.state.is_pending() && !cx.run.leaves_out(app) => {
                let is_edited = *is_edited.get_or_insert_with(|| cx.apps.iter().any(GovernedApp::calls_for_a_run));
                need_of_latecomer(cx, out, &cx.facts.legs[leg], app, is_edited)
            }
            _ => repair::due(cx, out, app),
        };
        wanted.extend(purpose.filter(|_| !app.drained_somewhere).map(|purpose| (app.index, purpose)));
    }
    wanted
}

/// For each cluster, the earliest leg with an app that has yet to catch up. Those of later legs wait for it.
fn turns(cx: &Context<'_>, wanted: &Wanted) -> BTreeMap<ClusterIndex, LegIndex> {
    let mut turns = BTreeMap::new();
    for app in cx.apps.iter().filter(|app| app.state.is_late() && app.is_in_play() && app.state.is_kept()) {
        let has_nothing = app.state.is_pending() && app.state.attempt == 0 && app.deployed().is_none();
        let is_behind = wanted.contains_key(&app.index) || has_nothing || app.state.flight.is_some() || has_fallen(app);
        if let Some(leg) = app.last_leg.filter(|_| is_behind) {
            turns.entry(app.cluster_index).and_modify(|first: &mut LegIndex| *first = leg.min(*first)).or_insert(leg);
        }
    }
    turns
}

/// It has failed to join or to catch up, and has not recovered.
fn has_fallen(app: &GovernedApp<'_>) -> bool {
    let has_recovered = looks_healthy(app.live) && app.sync_trouble().is_none() && app.deployed().is_some();
    app.state.is_late() && app.state.has_failed() && !app.skipped && !has_recovered
}

/// It is late for this run, but an older one that began after the last success has reached it. A join would take it back.
fn is_past_the_good_release(cx: &Context<'_>, app: &GovernedApp<'_>) -> bool {
    let good = cx.last_standing().map_or(0, |(run, _)| run);
    let is_later =
        app.last_own().is_some_and(|id| id.rollout == cx.facts.uid && good < id.run && id.run < cx.run.number());
    is_later && app.deployed().is_some() && (app.state.known.newcomer || !cx.older().is_empty())
}

fn need_of_latecomer<'a>(
    cx: &Context<'a>,
    out: &mut Decision<'a>,
    leg: &Leg<'_>,
    app: &GovernedApp<'a>,
    is_edited: bool,
) -> Option<Purpose> {
    let (release, stage, is_new) = (&cx.state.release, &leg.stage.name, app.state.known.newcomer);
    let has_passed = cx.run.is_under_way() && cx.status_of(leg).state.is_cleared();
    let is_tried = |status: &StageStatus| {
        status.name == *stage && matches!(status.state, StageState::Passed | StageState::Unchanged)
    };
    // Its stage matched no cluster when the release went through, so nothing has passed its gates.
    if is_new && (has_passed || cx.run.stands()) && !cx.run.stages().iter().any(is_tried) {
        out.tell(app, AppEvent::RoleChanged(Role::Untried));
        return None;
    }
    let is_untried = app.state.attempt == 0 || admission::has_left_the_queue(cx, app);
    let is_untouched = is_untried && app.status == SyncStatus::OutOfSync && app.problem().is_none();
    let may_join =
        !is_edited && !release.edited_since_good && release.good_stages.iter().flatten().any(|name| name == stage);
    let lacks_good = || cx.destination(app, Purpose::Join).is_some_and(|good| app.deployed() != Some(&good));
    let is_due = (is_new && !cx.run.stands()) || cx.run.is_halted();
    if is_due && is_untouched && may_join && lacks_good() && !is_past_the_good_release(cx, app) {
        return Some(Purpose::Join);
    }
    // A hotfix has left the edits out, so only an app that came after it has them.
    if !(has_passed || cx.has_good_release()) || (is_edited && (is_new || !cx.run.is_hotfix())) || app.target.is_none()
    {
        if is_new && is_untouched {
            out.note(Concern::Joining, Some(app), || {
                let cure = if cx.run.is_under_way() { String::new() } else { format!("; {} starts one", cx.command("retry")) };
                format!("it is new, and no successful run has pins for today's sources: it waits for a run to pass its stage{cure}")
            });
        }
        return None;
    }
    match outlook::need(cx, out, app) {
        Outlook::Unchanged => out.tell(app, AppEvent::FoundUnchanged),
        Outlook::NotCompared if !cx.only_watches() && !app.drained_somewhere => out.refresh_if_due(cx, app),
        // Its stage had nothing to sync, so nobody was asked.
        Outlook::Sync if !is_new && !gates::has_approval(cx, out, leg) => {}
        Outlook::Sync | Outlook::Verify => return Some(Purpose::CatchUp),
        _ => {}
    }
    None
}
