//! Whether a sync may start now, by echelon's windows and by an AppProject's, and if not, when.

mod project;
mod rule;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use chrono_tz::Tz;

use self::rule::{Effect, Rule, Times};
use crate::api::spec::WindowKind;
use crate::api::window::{Moment, When, Window, Zone, time_zone};
use crate::model::{App, Cluster, Project, Time};

#[derive(Clone, Debug, PartialEq)]
pub struct Closed {
    /// When syncs may start again, through every overlap. `None` if only an edit opens it.
    pub until: Option<Time>,
    /// A clause, such as "a Deny window is on (peak trading)".
    pub why: String,
}

type Verdicts<K> = HashMap<K, Option<Closed>>;

/// The windows at one moment. It remembers its answers, so a fleet costs one for each time zone.
pub struct Calendar {
    now: Time,
    /// For each list of windows, by the time zones that a cluster gives it.
    stages: Vec<(Vec<Window>, Verdicts<Vec<Tz>>)>,
    /// For each project, by the positions of the windows that match an app, and whether the sync is a manual one.
    projects: HashMap<Arc<str>, Verdicts<(Vec<usize>, bool)>>,
}

impl Calendar {
    pub fn new(now: Time) -> Self {
        Self { now, stages: Vec::new(), projects: HashMap::new() }
    }

    pub fn stage_closed(&mut self, windows: &[Window], cluster: &Cluster) -> Option<Closed> {
        if windows.is_empty() {
            return None;
        }
        let zones = match windows.iter().map(|window| zone_of(window, cluster)).collect() {
            Ok(zones) => zones,
            Err(why) => return Some(Closed { until: None, why }),
        };
        if self.stages.iter().all(|(known, _)| known != windows) {
            self.stages.push((windows.to_vec(), HashMap::new()));
        }
        let (_, verdicts) = self.stages.iter_mut().find(|(known, _)| known == windows)?;
        let judge = |zones: &Vec<Tz>| {
            let rules: Vec<_> = windows.iter().zip(zones).map(stage_rule).collect();
            rule::closed(&rules, self.now)
        };
        verdicts.entry(zones).or_insert_with_key(judge).clone()
    }

    /// `projects` is in order of name.
    pub fn project_closed(
        &mut self,
        projects: &[Arc<Project>],
        app: &App,
        cluster: &Cluster,
        is_manual: bool,
    ) -> Option<Closed> {
        let position = projects.binary_search_by(|it| it.name.as_str().cmp(&app.project)).ok()?;
        let project = projects.get(position)?;
        let matching = project::matching(project, &app.name, &app.destination, cluster);
        let verdicts = self.projects.entry(app.project.clone()).or_default();
        let judge =
            |(matching, is_manual): &(Vec<usize>, bool)| project::closed(project, matching, *is_manual, self.now);
        verdicts.entry((matching, is_manual)).or_insert_with_key(judge).clone()
    }
}

fn zone_of(window: &Window, cluster: &Cluster) -> Result<Tz, String> {
    let key = match (&window.zone, window.when) {
        (_, When::Between { from, until }) if matches!(from.or(until), Some(Moment::Exact(_))) => {
            return Ok(Tz::UTC);
        }
        (Zone::Named(zone), _) => return Ok(*zone),
        (Zone::FromAnnotation(key), _) => key,
    };
    let name = &cluster.name;
    let zone = cluster
        .annotations
        .get(key)
        .ok_or_else(|| format!("cluster {name} has no time zone: annotate its secret, as in {key}=Europe/London"))?;
    time_zone(zone).map_err(|error| format!("annotation {key} of cluster {name}: {error}"))
}

fn stage_rule((window, zone): (&Window, &Tz)) -> Rule {
    let on_the_clock = |moment| match moment {
        Moment::Exact(time) => time.naive_utc(),
        Moment::Local(time) => time,
    };
    Rule {
        effect: match window.kind {
            WindowKind::Allow => Effect::Allow,
            WindowKind::Deny => Effect::Deny,
        },
        times: match window.when {
            When::Recurring { schedule, duration } => Times::recurring(schedule, duration),
            When::Between { from, until } => {
                Times::Between { from: from.map(on_the_clock), until: until.map(on_the_clock) }
            }
        },
        zone: *zone,
        label: window.label.clone(),
    }
}
