//! What the deciders of one round return.
//!
//! If it holds events, they are applied and the rest is thrown away. So the effects, waits and
//! alarms of a plan all come from its last round, in which the state was final.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::admission::bid::Bid;
use super::context::Context;
use super::facts::app::GovernedApp;
use super::facts::position::LegIndex;
use super::state::Event;
use super::text::clip;
use crate::api::status::{Attention, Concern, WaitReason, WaitingOn, WorkloadStatus};
use crate::model::state::{AppEvent, FlightPhase, Purpose};
use crate::model::{App, CheckKey, Effect, Observe, Time, Wish, WorkloadKind};

const LISTED_OF_EACH_KIND: u32 = 5;
const REFRESHES_AT_ONCE: usize = 256;
pub const MESSAGE_LENGTH: usize = 400;

#[derive(Default)]
pub struct Decision<'a> {
    now: Time,
    previous_wait: Option<&'a WaitingOn>,
    refreshing: HashSet<&'a str>,
    calling: HashSet<CheckKey>,
    pub events: Vec<Event>,
    /// Syncs that are wanted, in the order of their turns. Admission decides on them.
    pub bids: Vec<Bid<'a>>,
    /// Those that wait only for a budget that the rollout shares.
    pub wish: Wish,
    pub effects: Vec<Effect>,
    pub observe: BTreeMap<&'a str, Observe>,
    /// An effect rests on the status, whether or not this plan changed it.
    pub store_first: bool,
    pub wake: Option<Time>,
    /// The most urgent wait, and its message.
    pub wait: Option<(WaitingOn, String)>,
    /// Argo CD does not answer the refresh that would tell the newest release.
    pub is_argo_silent: bool,
    pub attention: Vec<Attention>,
    pub totals: BTreeMap<Concern, u32>,
    pub workloads: Vec<WorkloadStatus>,
    /// Whether a leg's wave has reached a step of the workload of this kind and name, worked out once for all its clusters.
    pub waves: BTreeMap<(LegIndex, WorkloadKind, String, u16), bool>,
}

impl<'a> Decision<'a> {
    pub fn new(previous_wait: Option<&'a WaitingOn>, now: Time) -> Self {
        Self { now, previous_wait, ..Self::default() }
    }

    pub fn emit(&mut self, event: Event) {
        self.events.push(event);
    }

    /// Lets a decider of this run decide something about another, whose context it gets.
    pub fn about<T>(&mut self, other: &Context<'a>, decide: impl FnOnce(&Context<'a>, &mut Self) -> T) -> T {
        let before = self.events.len();
        let outcome = decide(other, self);
        let theirs = self.events.split_off(before);
        self.events.extend(theirs.into_iter().map(|event| Event::In(other.lane, Box::new(event))));
        outcome
    }

    /// Adds what another run's last round has asked for. Its wait stays its own.
    pub fn absorb(&mut self, other: Self) {
        let is_new = |effect: &Effect| !matches!(effect, Effect::Refresh(app) if self.refreshing.contains(&*app.name));
        self.effects.extend(Vec::from_iter(other.effects.into_iter().filter(is_new)));
        self.refreshing.extend(other.refreshing);
        // Of one rollout's runs, an older one has the first turn.
        self.wish.clusters.splice(..0, other.wish.clusters);
        self.wish.count += other.wish.count;
        self.wish.is_expedited |= other.wish.is_expedited;
        self.observe.extend(other.observe);
        self.store_first |= other.store_first;
        self.wake = self.wake.into_iter().chain(other.wake).min();
        self.workloads.extend(other.workloads);
        for attention in other.attention {
            let alike = self.attention.iter().filter(|listed| listed.kind == attention.kind).count();
            self.attention.extend((alike < LISTED_OF_EACH_KIND as usize).then_some(attention));
        }
        other.totals.into_iter().for_each(|(kind, total)| *self.totals.entry(kind).or_default() += total);
    }

    pub fn tell(&mut self, app: &GovernedApp<'_>, event: AppEvent) {
        self.events.push(Event::App(app.index, event));
    }

    /// True if the latest event is about this app.
    pub fn has_told(&self, app: &GovernedApp<'_>) -> bool {
        matches!(self.events.last(), Some(Event::App(index, _)) if *index == app.index)
    }

    /// True once `time` has come. Until then it sets the alarm, so no timer can be forgotten.
    pub fn reached(&mut self, time: Time) -> bool {
        if self.now < time {
            self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
        }
        self.now >= time
    }

    /// The same for a time that may never come.
    pub fn has_come(&mut self, time: Option<Time>) -> bool {
        time.is_some_and(|time| self.reached(time))
    }

    /// Asks Argo CD to compare the app again, unless it is about to.
    pub fn refresh(&mut self, app: &GovernedApp<'a>) {
        self.refresh_any(app.live);
    }

    /// The same for an app that may be another rollout's.
    pub fn refresh_any(&mut self, app: &'a Arc<App>) {
        if !app.refresh_pending && self.refreshing.len() < REFRESHES_AT_ONCE && self.refreshing.insert(&app.name) {
            self.effects.push(Effect::Refresh(app.clone()));
        }
    }

    pub fn hydrate(&mut self, app: &Arc<App>) {
        if !self.effects.iter().any(|effect| matches!(effect, Effect::Hydrate(other) if other.name == app.name)) {
            self.effects.push(Effect::Hydrate(app.clone()));
        }
    }

    /// Asks for a refresh if its comparison does not yet tell of the run's release.
    pub fn refresh_if_due(&mut self, cx: &Context<'_>, app: &GovernedApp<'a>) {
        let is_free = app
            .state
            .flight
            .is_none_or(|flight| flight.purpose == Purpose::Earlier || flight.phase == FlightPhase::Queued);
        if app.state.is_pending() && is_free && cx.refresh_due(app).is_some_and(|due| due <= self.now) {
            self.refresh(app);
        }
    }

    /// Asks for a plan on a new snapshot at once, because the facts of this one are no longer the run's.
    pub fn plan_afresh(&mut self) {
        self.wake = Some(self.now);
    }

    /// Argo CD may overwrite the request, so it is made whenever the operation reads Running.
    pub fn terminate(&mut self, app: &GovernedApp<'_>) {
        if app.running_for_us().is_some_and(|running| running.can_be_terminated) || app.has_dry_run_to_end() {
            self.effects.push(Effect::Terminate(app.live.clone()));
        }
    }

    /// False if this round has made that call already, as for another cluster at the same step.
    pub fn first_call(&mut self, key: &CheckKey) -> bool {
        self.calling.insert(key.clone())
    }

    /// Since when status has named this wait.
    pub fn waiting_since(&self, reason: WaitReason, cluster: Option<&str>) -> Time {
        let same = |wait: &&WaitingOn| wait.reason == reason && wait.cluster.as_deref() == cluster;
        self.previous_wait.filter(same).map_or(self.now, |wait| wait.since)
    }

    pub fn wait(
        &mut self,
        reason: WaitReason,
        cluster: Option<&str>,
        until: Option<Time>,
        message: impl FnOnce() -> String,
    ) {
        // Of two alike, the one that ends first: with deadlines, that is the cluster that is furthest behind.
        let rank = |reason: WaitReason, until: Option<Time>| (reason, until.is_none(), until);
        let is_first = self.wait.as_ref().is_none_or(|(wait, _)| rank(reason, until) < rank(wait.reason, wait.until));
        if is_first && self.events.is_empty() {
            let since = self.waiting_since(reason, cluster);
            let cluster = cluster.map(str::to_owned);
            let wait = WaitingOn { reason, cluster, stage: None, rollout: None, budget: None, run: None, since, until };
            self.wait = Some((wait, message()));
        }
    }

    /// The wait that stands, if it is of this kind and has yet to be told which rollout it is for.
    pub fn wait_for_a_rollout(&mut self, reason: WaitReason) -> Option<&mut WaitingOn> {
        self.wait.as_mut().map(|(wait, _)| wait).filter(|wait| wait.reason == reason && wait.rollout.is_none())
    }

    /// Names a flight as what the rollout waits for. One on the side holds nothing up, so it is not named.
    pub fn wait_in_flight(
        &mut self,
        cx: &Context<'_>,
        app: &GovernedApp<'_>,
        reason: WaitReason,
        predicate: impl FnOnce() -> String,
    ) {
        let is_named = |purpose| reason.needs_a_person() || matches!(purpose, Purpose::Release | Purpose::Rollback);
        if let Some(flight) = app.state.flight.filter(|flight| is_named(flight.purpose)) {
            let deadline = flight.since + cx.stage_of(app).progress_deadline;
            let until = (flight.clock_stopped.is_none() && deadline > self.now).then_some(deadline);
            self.wait(reason, Some(app.cluster_name()), until, || format!("{} {}", app.title(), predicate()));
        }
    }

    /// Counts a concern, and lists it if it is among the first of its kind.
    pub fn note(&mut self, kind: Concern, app: Option<&GovernedApp<'_>>, message: impl FnOnce() -> String) {
        let total = self.totals.entry(kind).or_default();
        *total += 1;
        if *total <= LISTED_OF_EACH_KIND {
            self.attention.push(Attention {
                kind,
                cluster: app.and_then(|app| app.cluster).map(|cluster| cluster.name.clone()),
                app: app.map(|app| app.live.name.clone()),
                attempts: app.and_then(|app| app.state.passed_over()).map(|it| it.count).filter(|count| *count > 0),
                message: clip(message(), MESSAGE_LENGTH),
            });
        }
    }
}
