//! Which clusters a stage takes, and in what order they bid for a slot.

use std::cmp::Reverse;

use smallvec::smallvec;

use super::custody;
use super::outlook::{self, Outlook};
use crate::api::status::{StageState, WaitReason};
use crate::model::state::{AppEvent, FlightPhase, Progress, Purpose};
use crate::model::{Health, SyncStatus};
use crate::plan::admission::bid::{Bid, Claim};
use crate::plan::admission::budget::{self, Places};
use crate::plan::admission::{self, dependencies, gates};
use crate::plan::{Context, Decision, GovernedApp, Group, Leg};

/// Clusters whose turn is near are refreshed ahead, so that a free slot never waits for Argo CD.
const MIN_LOOKAHEAD: usize = 4;
const MAX_SEARCH_AHEAD: usize = 64;

pub type Candidate<'a> = (&'a Group, Outlook);

/// What lets a cluster go before its turn, the strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Precedence {
    failed_before: bool,
    has_place: bool,
    may_have_it: bool,
    is_free: bool,
    may_be_ready: bool,
}

#[derive(Default)]
pub struct Choice<'a> {
    /// Those that have a place and still need something, in the order of their turns.
    chosen: Vec<Candidate<'a>>,
    /// Drained or unknown, and the quota cannot be met without them.
    pub awaited: Vec<Candidate<'a>>,
    /// Drained or unknown, and another has taken their place.
    pub replaced: Vec<Candidate<'a>>,
    /// Without a place, and not yet compared.
    reserves: Vec<&'a Group>,
    /// A cluster that failed an earlier run, or is failing on this release, has not passed this run. No other may start.
    on_probation: bool,
    pub done: usize,
    pub unchanged: usize,
    pub failed: usize,
    pub in_flight: usize,
}

impl Choice<'_> {
    pub fn is_complete(&self) -> bool {
        self.chosen.is_empty() && self.awaited.is_empty() && self.in_flight == 0
    }

    pub fn has_syncs(&self) -> bool {
        !self.awaited.is_empty()
            || self.chosen.iter().any(|(_, outlook)| matches!(outlook, Outlook::Sync | Outlook::Repairing))
    }
}

pub fn choose<'a>(cx: &Context<'a>, out: &mut Decision<'a>, leg: &'a Leg<'a>) -> Choice<'a> {
    let (mut places, mut choice, mut open) = (Places::of(cx, leg), Choice::default(), Vec::new());
    let (mut moved_on, mut has_its_own) = (Vec::new(), false);
    for group in leg.groups.iter() {
        let Some(outlook) = outlook::of_cluster(cx, out, leg, group) else {
            continue;
        };
        let failed_before = failed_before(cx, leg, group);
        choice.on_probation |= failed_before && matches!(outlook, Outlook::InFlight | Outlook::Unknown);
        choice.on_probation |= outlook == Outlook::InFlight && is_failing_on_it(cx, group);
        match outlook {
            Outlook::Unchanged => choice.unchanged += 1,
            Outlook::Done => choice.done += 1,
            Outlook::Failed => choice.failed += 1,
            Outlook::InFlight => choice.in_flight += 1,
            _ => {
                // Nobody may stand in for a cluster that failed, unless a person drained it.
                let has_place = has_begun(cx, leg, group) || (failed_before && outlook != Outlook::Drained);
                let may_have_it = outlook == Outlook::Verify
                    || (outlook == Outlook::NotCompared && cx.apps_of(group).any(GovernedApp::is_unproven));
                let (is_free, may_be_ready) = (outlook != Outlook::Awaited, !dependencies::holds_back(cx, group));
                open.push((
                    Precedence { failed_before, has_place, may_have_it, is_free, may_be_ready },
                    group,
                    outlook,
                ));
                if has_place {
                    has_its_own = true;
                    places.fill(group);
                }
            }
        }
        if matches!(outlook, Outlook::Done | Outlook::Failed | Outlook::InFlight) && !is_bystander(cx, group) {
            if outlook == Outlook::Done
                && cx.in_stages(group).all(|app| app.state.has_moved_on() || !app.state.is_done())
            {
                moved_on.push(group);
            } else {
                has_its_own = true;
                places.fill(group);
            }
        }
    }
    // A cluster that a newer run has taken keeps its place, but the last place is for one that the leg can bake on.
    let spared = usize::from(!has_its_own && custody::needs_witnesses(cx, leg));
    moved_on.into_iter().take(places.left().saturating_sub(spared)).for_each(|group| places.fill(group));
    open.sort_by_key(|&(precedence, ..)| Reverse(precedence));

    // An app that was just found unchanged still reads as passed over, until the next round.
    let is_up_to_date = out.events.is_empty();
    let mut passed_over = Vec::new();
    for (Precedence { has_place, failed_before, .. }, group, outlook) in open {
        // Approving its steps is as much a release as a sync is, and waits at the same gates.
        let outlook =
            if outlook == Outlook::Verify && has_steps_ahead(cx, leg, group) { Outlook::Sync } else { outlook };
        match outlook {
            Outlook::Unknown | Outlook::Drained if has_place => choice.awaited.push((group, outlook)),
            Outlook::Unknown | Outlook::Drained if places.has_room_for(group) => passed_over.push((group, outlook)),
            Outlook::Unknown | Outlook::Drained => {}
            _ if has_place || (outlook == Outlook::Verify && is_bystander(cx, group)) || places.take(group) => {
                choice.on_probation |= failed_before || is_failing_on_it(cx, group);
                choice.chosen.push((group, outlook));
                // A cluster that has its turn again waits no longer.
                let waited = cx.apps_of(group).filter(|app| is_up_to_date && app.state.passed_over().is_some());
                waited.for_each(|app| out.tell(app, AppEvent::TakenUpAgain));
            }
            Outlook::NotCompared => choice.reserves.push(group),
            _ => {}
        }
    }
    // Being part-way moves a cluster to the front of its own stage, and wins it no place in an earlier one.
    if choice.chosen.iter().any(|(group, _)| is_part_way(cx, group)) {
        let turn = |group| Reverse((failed_before(cx, leg, group), has_begun(cx, leg, group), is_part_way(cx, group)));
        choice.chosen.sort_by_cached_key(|(group, _)| turn(group));
    }
    let (awaited, replaced): (Vec<_>, _) = passed_over.into_iter().partition(|(group, _)| places.take(group));
    choice.awaited.extend(awaited);
    choice.replaced = replaced;
    choice
}

/// The clusters that have a place in the open leg, and bid for a slot as soon as Argo CD has compared them.
pub fn about_to_bid<'a>(cx: &Context<'a>, leg: &'a Leg<'a>) -> Vec<&'a Group> {
    if cx.status_of(leg).state != StageState::Progressing || gates::awaits_approval(cx, leg) {
        return Vec::new();
    }
    let chosen = choose(cx, &mut Decision::default(), leg).chosen.into_iter();
    chosen.filter(|(_, outlook)| *outlook == Outlook::NotCompared).map(|(group, _)| group).collect()
}

/// The cluster has the release, and no sync is known to have changed it. It is verified, but is no canary.
fn is_bystander<'a>(cx: &Context<'a>, group: &'a Group) -> bool {
    let mut apps = cx.apps_of(group).filter(|app| app.is_in_stages() || app.state.failed_a_stage());
    apps.all(|app| match app.state.progress {
        Progress::Unchanged => true,
        Progress::Failed(_) => false,
        _ if app.state.is_done() || app.state.flies_for(Purpose::Release) => app.state.known.bystander,
        _ => !app.was_changed_by_a_sync(),
    })
}

/// The leg has brought the release to one of its apps, so it keeps its place whatever befalls the others.
fn has_begun<'a>(cx: &Context<'a>, leg: &Leg<'_>, group: &'a Group) -> bool {
    let has_had_it =
        |app: &GovernedApp<'_>| app.state.known.placed || (app.state.is_done() && !app.state.known.bystander);
    cx.in_stages(group).any(|app| has_had_it(app) && app.leg() == Some(leg.index))
}

/// One of its apps failed an earlier run in this stage, or in one that is gone, and has not passed since.
fn failed_before<'a>(cx: &Context<'a>, leg: &Leg<'_>, group: &'a Group) -> bool {
    let is_here = |name: &String| *name == leg.stage.name || cx.strategy.stages.iter().all(|stage| stage.name != *name);
    cx.in_stages(group).any(|app| app.state.is_pending() && app.record.failed_in.as_ref().is_some_and(is_here))
}

/// It had the release before this run, and is Degraded on it. Its failure may have been lost with the stored state.
fn is_failing_on_it<'a>(cx: &Context<'a>, group: &'a Group) -> bool {
    cx.in_stages(group).any(|app| {
        app.glance.health == Health::Degraded
            && app.status == SyncStatus::Synced
            && app.state.is_pending()
            && app.state.attempt == 0
            && app.is_unproven()
    })
}

/// It serves part of an earlier release, so it has nothing to gain by waiting for another cluster to try this one.
fn is_part_way<'a>(cx: &Context<'a>, group: &'a Group) -> bool {
    cx.in_stages(group).any(|app| app.state.is_pending() && app.state.in_cluster.part_way)
}

fn has_steps_ahead<'a>(cx: &Context<'a>, leg: &Leg<'_>, group: &'a Group) -> bool {
    cx.apps_of(group).filter(|app| app.state.is_pending()).any(|app| {
        // Until it reads Synced, its health may be from before its sync.
        let is_through = app.live.health == Health::Healthy && app.status == SyncStatus::Synced;
        let may_wait = !is_through || app.may_wait_as_healthy(leg.stage);
        app.state.has_unfinished_workloads() || (app.is_stepped_by(leg.stage) && may_wait)
    })
}

/// Without `may_sync`, only clusters that need no sync bid.
pub fn bid<'a>(cx: &Context<'a>, out: &mut Decision<'a>, leg: &'a Leg<'a>, choice: &Choice<'a>, may_sync: bool) {
    let near = refresh_ahead(cx, out, leg, choice);
    out.bids.reserve(choice.chosen.len());
    let goes_first = |group| failed_before(cx, leg, group) || is_failing_on_it(cx, group) || is_part_way(cx, group);
    for (turn, &(group, outlook)) in choice.chosen.iter().enumerate() {
        let claim = match outlook {
            Outlook::Verify => Claim::Verify,
            Outlook::Repairing => {
                let name = &group.cluster.name;
                out.wait(WaitReason::OtherOperation, Some(name), None, || {
                    format!("waiting for a repair on cluster {name} to end")
                });
                Claim::Turn
            }
            Outlook::Awaited => {
                let name = &group.cluster.name;
                out.wait(WaitReason::Turn, Some(name), None, || {
                    format!("waits until the run before it can spare cluster {name}")
                });
                continue;
            }
            Outlook::NotCompared => {
                // Argo CD is asked about the others only once admission has a slot for them.
                if turn < near {
                    admission::wait_for_comparison(out, &group.cluster.name);
                }
                Claim::Turn
            }
            _ if may_sync && (!choice.on_probation || goes_first(group)) => Claim::Slot,
            _ => continue,
        };
        let is_alone = group.apps.len() == 1
            && leg.stage.workloads.is_none()
            && !cx.apps_of(group).any(|app| app.state.has_unfinished_workloads());
        let phase = |app| match if is_alone { outlook } else { outlook::of_app(cx, out, app) } {
            Outlook::Verify => Some((app, FlightPhase::Settling)),
            Outlook::Sync | Outlook::NotCompared => Some((app, FlightPhase::Queued)),
            _ => None,
        };
        let apps = cx.in_stages(group).filter_map(phase).collect();
        out.bids.push(Bid { purpose: Purpose::Release, claim, leg, seats: smallvec![(leg, group)], apps });
    }
}

/// Returns how many of the chosen clusters are near enough to their turn.
fn refresh_ahead<'a>(cx: &Context<'a>, out: &mut Decision<'a>, leg: &'a Leg<'a>, choice: &Choice<'a>) -> usize {
    // Each cluster found unchanged widens the search for one that is changed.
    let search = choice.unchanged.min(MAX_SEARCH_AHEAD);
    let count = leg.stage.max_unavailable.of(budget::quota(cx, leg)).max(MIN_LOOKAHEAD) + search;
    let near = choice.chosen.iter().take(count);
    let uncompared: Vec<_> =
        near.filter(|(_, outlook)| *outlook == Outlook::NotCompared).map(|(group, _)| *group).collect();
    let reserves = choice.reserves.iter().take(if uncompared.is_empty() { 0 } else { search });
    uncompared.iter().chain(reserves).flat_map(|group| cx.in_stages(group)).for_each(|app| out.refresh_if_due(cx, app));
    count
}
