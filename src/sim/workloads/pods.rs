//! The pods of each version of a workload, and what its flaw does to them.

use chrono::TimeDelta;

use super::blueprint::image_of;
use crate::model::Time;
use crate::sim::doubles::Version;
use crate::sim::git::{Flaw, Manifest};

/// How long a version that [`Flaw::DegradesLater`] or [`Flaw::CrashesLater`] looks well.
pub const GRACE: TimeDelta = TimeDelta::minutes(1);
pub const FLAP: TimeDelta = TimeDelta::seconds(4);
pub const KILLS_AFTER: TimeDelta = TimeDelta::seconds(5);

/// A version of an app, as it behaves in one workload of one cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Build {
    pub manifest: Manifest,
    pub image: String,
    pub pod_flaw: Option<Flaw>,
    pub metric_flaw: Option<Flaw>,
}

/// Every build that a workload has had.
#[derive(Clone, Debug, Default)]
pub struct Builds(Vec<Build>);

impl Builds {
    pub fn add(&mut self, build: Build) {
        self.0.retain(|known| known.image != build.image);
        self.0.push(build);
    }

    pub fn of(&self, template: &serde_json::Value) -> &Build {
        static UNKNOWN: Build =
            Build { manifest: Manifest::FIRST, image: String::new(), pod_flaw: None, metric_flaw: None };
        let image = image_of(template);
        self.0.iter().find(|build| build.image == image).unwrap_or(&UNKNOWN)
    }

    pub fn cure(&mut self) {
        self.0.iter_mut().for_each(|build| (build.pod_flaw, build.metric_flaw) = (None, None));
    }
}

/// What the world is like at one moment, for a workload.
#[derive(Clone, Copy)]
pub struct Moment {
    pub now: Time,
    /// How long a pod that is made now takes to be ready.
    pub start_up: TimeDelta,
    /// How often the pods of a version that flaps come back before they stay down.
    pub flaps: u32,
    pub metrics_show_flaws: bool,
}

/// A list of versions, and when each pod of each has started or will.
#[derive(Clone, Debug, Default)]
pub struct Pods {
    pub versions: Vec<Version>,
    starts: Vec<Vec<Time>>,
    /// When the number of ready pods of each last changed.
    pub changed: Vec<Time>,
}

impl Pods {
    /// Makes and removes pods as the controller wants, and counts the ready ones. True if a count has changed.
    ///
    /// `lagging` pods are not ready, whatever their version.
    pub fn tend(&mut self, builds: &Builds, moment: Moment, mut lagging: i64) -> bool {
        self.starts.resize_with(self.versions.len(), Vec::new);
        self.changed.resize(self.versions.len(), moment.now);
        let mut has_changed = false;
        for ((version, starts), changed) in self.versions.iter_mut().zip(&mut self.starts).zip(&mut self.changed) {
            starts.resize(version.wanted.try_into().unwrap_or(0), moment.now + moment.start_up);
            let flaw = starts.first().and_then(|first| Some((builds.of(&version.template).pod_flaw?, *first)));
            let is_down = flaw.is_some_and(|(flaw, first)| strike(flaw, first, moment).0);
            let started = starts.iter().map(|start| i64::from(*start <= moment.now && !is_down)).sum::<i64>();
            let ready = (started - lagging).max(0);
            lagging -= started - ready;
            if ready != version.ready.min(version.wanted) {
                *changed = moment.now;
            }
            let degrades = |(flaw, first)| matches!(flaw, Flaw::Degraded | Flaw::DegradesLater) && first <= moment.now;
            let next = (version.wanted, ready, is_down && flaw.is_some_and(degrades));
            has_changed |= next != (version.pods, version.ready, version.is_overdue);
            (version.pods, version.ready, version.is_overdue) = next;
        }
        has_changed
    }

    /// When a pod next starts or is struck.
    pub fn next_change(&self, builds: &Builds, moment: Moment) -> Option<Time> {
        let changes = self.versions.iter().zip(&self.starts).flat_map(|(version, starts)| {
            let struck = |first: &Time| strike(builds.of(&version.template).pod_flaw?, *first, moment).1;
            starts.iter().copied().chain(starts.first().and_then(struck))
        });
        changes.filter(|time| *time > moment.now).min()
    }

    /// Every pod that is there has started.
    pub fn hurry(&mut self, now: Time) {
        self.starts.iter_mut().flatten().for_each(|start| *start = now.min(*start));
    }

    pub fn running(&self) -> impl Iterator<Item = &Version> + Clone {
        self.versions.iter().filter(|version| version.pods > 0)
    }
}

/// Whether a version whose first pod started at `first` is down, and when that changes.
fn strike(flaw: Flaw, first: Time, moment: Moment) -> (bool, Option<Time>) {
    match flaw {
        Flaw::Degraded | Flaw::NeverReady => (true, None),
        Flaw::DegradesLater | Flaw::CrashesLater => (moment.now >= first + GRACE, Some(first + GRACE)),
        Flaw::Flaps => {
            let strikes = ((moment.now - first).num_milliseconds() / FLAP.num_milliseconds()).max(0);
            match i32::try_from(strikes).ok().filter(|_| strikes <= 2 * i64::from(moment.flaps)) {
                Some(strikes) => (strikes % 2 == 1, Some(first + FLAP * (strikes + 1))),
                None => (true, None),
            }
        }
        _ => (false, None),
    }
}
