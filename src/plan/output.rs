//! What the steps of a plan collect, and the limits that keep a status small.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use chrono::SecondsFormat;

use crate::api::status::{Attention, Concern, RolloutStatus, WaitReason, WaitingOn, WorkloadStatus};
use crate::model::{App, CheckKey, Effect, Event, EventKind, Observe, Time, WorkloadAction, WorkloadVerb};

use super::member::Member;

const LISTED_OF_EACH_KIND: u32 = 5;
const EVENTS_OF_EACH_KIND: usize = 5;
const REFRESHES_AT_ONCE: usize = 256;
const MESSAGE_LENGTH: usize = 400;

pub struct Output {
    now: Time,
    previous_wait: Option<WaitingOn>,
    refreshing: HashSet<String>,
    calling: HashSet<CheckKey>,
    pub effects: Vec<Effect>,
    pub observe: BTreeMap<String, Observe>,
    pub events: Vec<Event>,
    pub store_first: bool,
    pub wake: Option<Time>,
    /// The most urgent wait, and its message.
    pub wait: Option<(WaitingOn, String)>,
    pub attention: Vec<Attention>,
    pub totals: BTreeMap<Concern, u32>,
    pub workloads: Vec<WorkloadStatus>,
    /// Whether a leg's wave has reached a step, worked out once for all its clusters.
    pub waves: BTreeMap<(usize, u16), bool>,
}

impl Output {
    pub fn new(previous: &RolloutStatus, now: Time) -> Self {
        Self {
            now,
            previous_wait: previous.waiting_on.clone(),
            refreshing: HashSet::new(),
            calling: HashSet::new(),
            effects: Vec::new(),
            observe: BTreeMap::new(),
            events: Vec::new(),
            store_first: false,
            wake: None,
            wait: None,
            attention: Vec::new(),
            totals: BTreeMap::new(),
            workloads: Vec::new(),
            waves: BTreeMap::new(),
        }
    }

    /// True once `time` has come. Until then it sets the alarm, so no timer can be forgotten.
    pub fn reached(&mut self, time: Time) -> bool {
        if self.now < time {
            self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
        }
        self.now >= time
    }

    pub fn plan_again(&mut self) {
        self.wake = Some(self.now);
    }

    pub fn event(&mut self, kind: EventKind, message: String) {
        self.store_first = true;
        let is_audit = matches!(kind, EventKind::RequestAccepted | EventKind::RequestRefused);
        if is_audit || self.events.iter().filter(|event| event.kind == kind).count() < EVENTS_OF_EACH_KIND {
            self.events.push(Event { kind, message: clip(message, MESSAGE_LENGTH) });
        }
    }

    /// Asks Argo CD to compare the app again, unless it is about to.
    pub fn refresh(&mut self, app: &Arc<App>) {
        if !app.refresh_pending && self.refreshing.len() < REFRESHES_AT_ONCE && self.refreshing.insert(app.name.clone())
        {
            self.effects.push(Effect::Refresh(app.clone()));
        }
    }

    /// Takes back steps that this plan decided before it met a failure. The next asks again for what may still move.
    pub fn withdraw_steps(&mut self, of_app: impl Fn(&str) -> bool) {
        let moves = |WorkloadAction { app, verb, .. }: &WorkloadAction| {
            of_app(app) && matches!(verb, WorkloadVerb::Approve { .. } | WorkloadVerb::Resume | WorkloadVerb::Release)
        };
        self.effects.retain(|effect| !matches!(effect, Effect::Workload(action) if moves(action)));
        self.plan_again();
    }

    /// False if this plan has made that call already, as for another cluster at the same step.
    pub fn first_call(&mut self, key: &CheckKey) -> bool {
        self.calling.insert(key.clone())
    }

    /// True if a refresh of the app has gone unanswered for too long.
    pub fn is_silent(&mut self, member: &Member<'_>) -> bool {
        member.falls_silent_at().is_some_and(|time| self.reached(time))
    }

    /// Since when status has named this wait.
    pub fn waiting_since(&self, reason: WaitReason, cluster: Option<&str>) -> Time {
        let same = |wait: &&WaitingOn| wait.reason == reason && wait.cluster.as_deref() == cluster;
        self.previous_wait.as_ref().filter(same).map_or(self.now, |wait| wait.since)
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
        if self.wait.as_ref().is_none_or(|(wait, _)| rank(reason, until) < rank(wait.reason, wait.until)) {
            let since = self.waiting_since(reason, cluster);
            let wait = WaitingOn { reason, cluster: cluster.map(str::to_owned), since, until };
            self.wait = Some((wait, message()));
        }
    }

    pub fn has_room_for(&self, kind: Concern) -> bool {
        self.totals.get(&kind).is_none_or(|total| *total < LISTED_OF_EACH_KIND)
    }

    /// Counts a concern, and lists it if it is among the first of its kind.
    pub fn note(&mut self, kind: Concern, member: Option<&Member<'_>>, message: impl FnOnce() -> String) {
        let total = self.totals.entry(kind).or_default();
        *total += 1;
        if *total <= LISTED_OF_EACH_KIND {
            let deferral = member.and_then(|member| member.entry.deferral);
            self.attention.push(Attention {
                kind,
                cluster: member.and_then(|member| member.cluster).map(|cluster| cluster.name.clone()),
                app: member.map(|member| member.app.name.clone()),
                attempts: deferral.map(|deferral| deferral.attempts).filter(|attempts| *attempts > 0),
                message: clip(message(), MESSAGE_LENGTH),
            });
        }
    }
}

pub fn clip(mut text: String, length: usize) -> String {
    if text.len() > length {
        text.truncate(text.floor_char_boundary(length.saturating_sub('…'.len_utf8())));
        text.push('…');
    }
    text
}

/// What follows the first of `total` things.
pub fn and_more(total: usize) -> String {
    if total > 1 { format!(" (and {} more)", total - 1) } else { String::new() }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn clock(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

pub fn to_u32(count: usize) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

/// ": text", or nothing.
pub fn aside(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!(": {text}") }
}
