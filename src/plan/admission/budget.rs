//! Counting clusters against a stage's limits: places in its quota, and slots of its `maxUnavailable`.

use std::collections::HashSet;

use super::gates;
use crate::api::value::Budget;
use crate::model::Time;
use crate::model::state::{FlightPhase, Purpose, WayBack};
use crate::plan::decide::about_to_bid;
use crate::plan::facts::app::looks_healthy;
use crate::plan::{ClusterIndex, Context, GovernedApp, Group, Leg, LegIndex};

/// The places left in a quota: in all, and in each topology domain.
#[derive(Clone)]
pub struct Places {
    total: usize,
    domains: Vec<usize>,
}

impl Places {
    pub fn new(total: usize, per_domain: Option<Budget>, sizes: &[usize]) -> Self {
        Self { total, domains: sizes.iter().map(|&size| limit_of(per_domain, size)).collect() }
    }

    pub fn of<'a>(cx: &Context<'a>, leg: &'a Leg<'a>) -> Self {
        let sizes = domain_sizes(cx, leg);
        // In a stage that takes everyone, a cluster that is labelled into it must not push another out.
        let total = if leg.takes_everyone() { usize::MAX } else { quota(cx, leg) };
        Self::new(total, leg.stage.max_clusters_per_domain, &sizes)
    }

    pub fn has_room_for(&self, group: &Group) -> bool {
        self.total > 0 && self.domains[group.domain] > 0
    }

    /// Counts a cluster that is there already, whether or not there was room.
    pub fn fill(&mut self, group: &Group) {
        self.total = self.total.saturating_sub(1);
        self.domains[group.domain] = self.domains[group.domain].saturating_sub(1);
    }

    pub fn left(&self) -> usize {
        self.total
    }

    pub fn take(&mut self, group: &Group) -> bool {
        let fits = self.has_room_for(group);
        if fits {
            self.fill(group);
        }
        fits
    }
}

/// A leg's `maxUnavailable`, and the clusters that count against it.
pub(super) struct Slots {
    limit: usize,
    busy: HashSet<ClusterIndex>,
    /// Those of them that only keep a slot for a flight that is to resume.
    resuming: HashSet<ClusterIndex>,
    /// For each domain, how many may be in flight and how many are.
    domains: Vec<(usize, usize)>,
}

impl Slots {
    pub fn of<'a>(cx: &Context<'a>, leg: &'a Leg<'a>, for_rollback: bool) -> Self {
        let (mut busy, mut resuming) = match for_rollback {
            true => (busy_for_a_rollback(cx), HashSet::new()),
            false => (busy(cx, leg), resuming(cx, leg).collect()),
        };
        resuming.retain(|cluster| !busy.contains(cluster));
        busy.extend(&resuming);
        let asked = || cx.run.rollback()?.max_unavailable.as_ref()?.parse().ok();
        let own = for_rollback.then(|| asked().or(cx.strategy.rollback_budget)).flatten();
        let (sizes, per_domain) =
            (domain_sizes(cx, leg), leg.stage.max_unavailable_per_domain.filter(|_| own.is_none()));
        let mut domains: Vec<_> = sizes.iter().map(|&size| (limit_of(per_domain, size), 0)).collect();
        if per_domain.is_some() {
            leg.groups
                .iter()
                .filter(|group| busy.contains(&group.cluster_index))
                .for_each(|group| domains[group.domain].1 += 1);
        }
        let limit = own.map_or_else(|| leg.stage.max_unavailable.of(quota(cx, leg)), |own| own.of(leg.groups.len()));
        Self { limit, busy, resuming, domains }
    }

    /// A cluster that is in flight already takes over its own slot, unless it has none: with a
    /// limit of 1 and two left over from a wider stage, neither goes until the other has ended.
    pub fn has_room_for(&self, group: &Group) -> bool {
        // Those that are to resume must not wait for one another.
        let own = if self.resuming.contains(&group.cluster_index) { self.resuming.len() } else { 1 };
        self.fits(group, 0) || (self.fits(group, own) && self.busy.contains(&group.cluster_index))
    }

    /// How many more clusters may go, at most.
    pub fn left(&self) -> usize {
        self.limit.saturating_sub(self.busy.len())
    }

    /// `own` of the busy clusters do not count.
    fn fits(&self, group: &Group, own: usize) -> bool {
        let (domain_limit, in_domain) = self.domains[group.domain];
        self.busy.len().saturating_sub(own) < self.limit && in_domain.saturating_sub(own) < domain_limit
    }

    /// Counts a cluster that goes whether or not there is room.
    pub fn fill(&mut self, group: &Group) {
        self.resuming.remove(&group.cluster_index);
        self.domains[group.domain].1 += usize::from(self.busy.insert(group.cluster_index));
    }
}

/// The release's own flights count wherever they are; any other, only among the leg's clusters.
/// So do those of its clusters that were done and have turned unwell.
fn busy<'a>(cx: &Context<'a>, leg: &'a Leg<'a>) -> HashSet<ClusterIndex> {
    let own = cx.apps_in(leg).filter(|app| app.state.flight.is_some() || owes_a_slot(cx, leg, app));
    let is_open = !cx.status_of(leg).state.is_cleared();
    let is_released =
        |app: &&GovernedApp<'_>| app.state.flies_for(Purpose::Release) || app.state.flies_for(Purpose::Earlier);
    let own = own.chain(cx.apps.iter().filter(|app| is_open && is_released(app)));
    own.map(|app| app.cluster_index).chain(busy_for_others(cx, leg)).collect()
}

/// The leg's clusters whose Application was made again in the middle of a turn, in this run or a newer. Their pods may be moving.
fn resuming<'a>(cx: &Context<'a>, leg: &'a Leg<'a>) -> impl Iterator<Item = ClusterIndex> + use<'a> {
    let lane = cx.lane;
    let runs = cx.each().filter(move |run| run.lane >= lane && run.run.is_under_way() && !run.only_watches());
    let apps = runs.flat_map(|run| run.apps.iter().filter(move |app| keeps_its_slot(&run, app)));
    apps.map(|app| app.cluster_index).filter(|cluster| leg.group_at(*cluster).is_some())
}

/// A slot is kept for a cluster that will bid for it, which one does not if another of its apps has failed.
/// Nor does one that is drained, but its pods may still be moving.
fn keeps_its_slot(cx: &Context<'_>, app: &GovernedApp<'_>) -> bool {
    let has_failed = |group| cx.apps_of(group).any(|sibling| sibling.state.failed_a_stage());
    app.state.has_lost_its_turn()
        && app.is_in_stages()
        && (!app.drained_somewhere || drained_slot_ends_at(cx, app).is_some_and(|end| cx.now < end))
        && !cx.leg_of(app).group_at(app.cluster_index).is_some_and(has_failed)
}

/// Until when an app that has lost its turn, and is drained and not Healthy, keeps its cluster's slot.
pub fn drained_slot_ends_at(cx: &Context<'_>, app: &GovernedApp<'_>) -> Option<Time> {
    let is_moving = app.drained_somewhere && app.state.has_lost_its_turn() && !looks_healthy(app.live);
    is_moving.then(|| app.edited_at() + cx.stage_of(app).progress_deadline)
}

/// Those of the leg's clusters that other runs keep busy. An older run's release counts in its own, later stage instead.
fn busy_for_others<'a>(cx: &Context<'a>, leg: &'a Leg<'a>) -> Vec<ClusterIndex> {
    let mut busy = Vec::new();
    for other in cx.lanes().keys().filter(|lane| *lane != cx.lane).map(|lane| cx.of(lane)) {
        let counts = |app: &&GovernedApp<'_>| {
            // While it queues behind a sync that is left over, that is what keeps it busy.
            let is_left_over = app.state.is_in_phase(FlightPhase::Queued) && app.running_for_us().is_some();
            let is_ahead = other.lane < cx.lane && app.state.flies_for(Purpose::Release) && !is_left_over;
            let theirs = other.leg_of(app);
            let is_here = || theirs.stage.name == leg.stage.name;
            // A rollback that has missed its deadline without a sync changes nothing, and may never begin.
            let is_stuck = app.state.is_in_phase(FlightPhase::Queued) && app.state.has_failed_to_return();
            (app.state.flight.is_some() && !is_stuck && (!is_ahead || is_here()))
                || (owes_a_slot(&other, theirs, app) && is_here())
        };
        let stirring = other.apps.iter().filter(|app| app.state.flight.is_some() || app.state.debt().is_some());
        let clusters = stirring.filter(counts).map(|app| app.cluster_index);
        busy.extend(clusters.filter(|cluster| leg.group_at(*cluster).is_some()));
    }
    busy
}

/// The open legs of the older runs, in each of which a newer run needs a slot too.
pub(super) struct SlotsAhead<'a>(Vec<Ahead<'a>>);

struct Ahead<'a> {
    leg: &'a Leg<'a>,
    slots: Slots,
    /// No other run is between that one and the newer.
    is_next: bool,
    /// How many more clusters the leg is to take.
    left: usize,
}

impl Ahead<'_> {
    /// A stage with few slots lets only the next run begin, and only if that is no slower for it. Or else one release
    /// after another would keep them, and the stage would crawl. A run that is past its first stage counts as the
    /// next: it is on its way to replace those between, which saves each of them a turn in this stage.
    /// One that has less left to do than the newer run's whole stage goes first.
    fn can_spare_some_for(&self, cx: &Context<'_>, leg: &Leg<'_>) -> bool {
        const SMALL_SHARE: usize = 4;
        let quota = quota(cx, leg);
        let wanted = leg.stage.max_unavailable.of(quota).min(quota);
        let is_nearly_done = (1..quota).contains(&self.left);
        let is_next = self.is_next || cx.strategy.stages.first().is_some_and(|first| first.name != leg.stage.name);
        !is_nearly_done && wanted * if is_next { 1 } else { SMALL_SHARE } <= self.slots.limit
    }
}

/// True if a run that began now would find no slot for the clusters that its first stage takes, and would not be the next to get one.
pub fn would_keep_the_next_waiting(cx: &Context<'_>) -> bool {
    let first = &cx.facts.legs[LegIndex::FIRST];
    SlotsAhead::before(cx, cx.lanes().len(), Some(first)).0.iter().any(|ahead| {
        let is_blocked = |own: &Group| ahead.leg.group_at(own.cluster_index).is_some_and(|it| !ahead.slots.fits(it, 0));
        first.groups.iter().take(quota(cx, first)).all(is_blocked) && !ahead.can_spare_some_for(cx, first)
    })
}

impl<'a> SlotsAhead<'a> {
    pub fn of(cx: &Context<'a>) -> Self {
        Self::before(cx, cx.older().len(), cx.current_leg())
    }

    /// Those of the oldest so many runs, as a run sees them that is in the leg `newer`.
    fn before(cx: &Context<'a>, runs: usize, newer: Option<&Leg<'_>>) -> Self {
        let open = |older: Context<'a>| {
            let leg = older.open_leg()?;
            let is_next = usize::from(older.lane) + 1 == runs;
            let taken =
                leg.groups.iter().filter(|group| older.in_stages(group).any(|app| app.state.is_taken())).count();
            let left = quota(&older, leg).saturating_sub(taken);
            let mut ahead = Ahead { leg, slots: Slots::of(&older, leg, false), is_next, left };
            // A slot that is not to be spared is not free for the moment that a comparison takes, either.
            if newer.is_some_and(|newer| !ahead.can_spare_some_for(cx, newer)) {
                about_to_bid(&older, leg).into_iter().for_each(|group| ahead.slots.fill(group));
            }
            Some(ahead)
        };
        Self(cx.lanes().keys().take(runs).filter_map(|lane| open(cx.of(lane))).collect())
    }

    /// True if the newer run may go first in this leg, at little cost to them.
    pub fn can_spare_some_for(&self, cx: &Context<'_>, leg: Option<&Leg<'_>>) -> bool {
        leg.is_none_or(|leg| self.0.iter().all(|ahead| ahead.can_spare_some_for(cx, leg)))
    }

    pub fn have_room_for(&self, cluster: ClusterIndex) -> bool {
        self.0
            .iter()
            .all(|Ahead { leg, slots, .. }| leg.group_at(cluster).is_none_or(|group| slots.has_room_for(group)))
    }

    pub fn fill(&mut self, cluster: ClusterIndex) {
        self.0
            .iter_mut()
            .for_each(|Ahead { leg, slots, .. }| leg.group_at(cluster).into_iter().for_each(|group| slots.fill(group)));
    }
}

/// True of an app whose debt takes a slot of the leg that released to it.
pub fn owes_a_slot(cx: &Context<'_>, leg: &Leg<'_>, app: &GovernedApp<'_>) -> bool {
    let is_its_debtor = app.state.debt().is_some() && app.leg() == Some(leg.index) && app.is_watched();
    is_its_debtor && cx.run.is_under_way() && app.account(leg.stage, cx.now).takes_a_slot()
}

fn busy_for_a_rollback(cx: &Context<'_>) -> HashSet<ClusterIndex> {
    let unavailable = unavailable(cx);
    let counts = |app: &&GovernedApp<'_>| {
        // What waits for a person, as in a pause, would keep its slot for ever. A join that waits for its turn soon goes.
        let is_next = |purpose| {
            purpose == Purpose::Join
                && app.state.is_in_phase(FlightPhase::Queued)
                && cx.may_act(purpose)
                && gates::project_window(cx, app, purpose).is_none()
        };
        app.state.flight.is_some_and(|flight| {
            flight.purpose == Purpose::Rollback || flight.clock_stopped.is_none() || is_next(flight.purpose)
        }) && !unavailable.contains(&app.cluster_index)
            && !app.state.has_failed_to_return()
    };
    cx.apps.iter().filter(counts).map(|app| app.cluster_index).collect()
}

/// The clusters of a rollback that have failed or are down. They go at once, and hold up no other.
pub fn unavailable(cx: &Context<'_>) -> HashSet<ClusterIndex> {
    let is_down = |app: &GovernedApp<'_>| {
        // Its sync back makes any app Progressing, which says nothing of how it was before.
        let is_returning = app.state.flies_for(Purpose::Rollback) && !app.state.is_in_phase(FlightPhase::Queued);
        !is_returning && app.down_at(cx.stage_of(app)).is_some_and(|time| time <= cx.now)
    };
    let counts = |app: &&GovernedApp<'_>| match app.state.way_back {
        WayBack::No => false,
        way_back => app.state.has_failed() || (way_back == WayBack::Due && is_down(app)),
    };
    cx.apps.iter().filter(counts).map(|app| app.cluster_index).collect()
}

fn limit_of(per_domain: Option<Budget>, size: usize) -> usize {
    per_domain.map_or(usize::MAX, |budget| budget.of(size))
}

/// How many clusters the leg has in each domain.
pub fn domain_sizes<'a>(cx: &Context<'a>, leg: &'a Leg<'a>) -> Vec<usize> {
    let mut sizes = vec![0; leg.domains];
    leg.groups.iter().filter(|group| cx.in_stages(group).next().is_some()).for_each(|group| sizes[group.domain] += 1);
    sizes
}

/// The leg's quota: the stored one once it has opened.
pub fn quota<'a>(cx: &Context<'a>, leg: &'a Leg<'a>) -> usize {
    match cx.status_of(leg).quota {
        0 => leg.quota(&domain_sizes(cx, leg)),
        stored => stored as usize,
    }
}

/// How many of the leg's clusters may fail.
pub fn tolerated<'a>(cx: &Context<'a>, leg: &'a Leg<'a>) -> usize {
    leg.stage.max_failures.of_or_zero(quota(cx, leg))
}
