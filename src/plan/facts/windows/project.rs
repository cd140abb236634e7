//! An AppProject's sync windows, as Argo CD reads them for an automated sync or for a manual one.

use chrono_tz::Tz;

use super::Closed;
use super::rule::{self, Effect, Rule, Times};
use crate::api::schedule::Schedule;
use crate::api::value::go_duration;
use crate::model::glob;
use crate::model::{Cluster, Destination, Project, ProjectWindow, Time};

/// The positions of the windows that apply to an app.
pub fn matching(project: &Project, app: &str, to: &Destination, cluster: &Cluster) -> Vec<usize> {
    let applies = |window: &ProjectWindow| {
        // Argo CD 2 also matches the server that a destination's name stands for, and 3 does not.
        // For a deny window, the reading that holds the sync back is the safe one.
        let server = if window.kind == "deny" { &cluster.server } else { &to.server };
        let any = |patterns: &[String], matches: &dyn Fn(&str) -> bool| {
            (!patterns.is_empty()).then(|| patterns.iter().any(|pattern| matches(pattern)))
        };
        let lists = [
            any(&window.applications, &|pattern| glob::matches(pattern, app)),
            any(&window.namespaces, &|pattern| glob::matches(pattern, &to.namespace)),
            any(&window.clusters, &|pattern| {
                let mut names = [&to.name, server].into_iter().filter(|name| !name.is_empty());
                names.any(|name| glob::matches(pattern.trim_end_matches('/'), name))
            }),
        ];
        lists.contains(&Some(true)) && !(window.and_operator && lists.contains(&Some(false)))
    };
    let windows = project.windows.iter().enumerate();
    windows.filter(|(_, window)| applies(window)).map(|(position, _)| position).collect()
}

pub fn closed(project: &Project, matching: &[usize], is_manual: bool, now: Time) -> Option<Closed> {
    let name = &project.name;
    let mut rules = Vec::new();
    for window in matching.iter().filter_map(|position| project.windows.get(*position)) {
        match rule(window, is_manual) {
            Ok(rule) => rules.extend(rule),
            // Argo CD, too, blocks every sync that such a window matches.
            Err(error) => {
                let why = format!("AppProject {name} has a sync window that cannot be read: {error}");
                return Some(Closed { until: None, why });
            }
        }
    }
    let Closed { until, why } = rule::closed(&rules, now)?;
    Some(Closed { until, why: format!("in AppProject {name}, {why}") })
}

fn rule(window: &ProjectWindow, is_manual: bool) -> Result<Option<Rule>, String> {
    let (zone, schedule) = match window.schedule.split_once(' ') {
        Some((first, rest)) if window.time_zone.is_empty() && first.contains("TZ=") => {
            (first.trim_start_matches("CRON_").trim_start_matches("TZ="), rest)
        }
        _ => (window.time_zone.as_str(), window.schedule.as_str()),
    };
    let schedule = schedule.parse::<Schedule>().map_err(|error| error.to_string())?;
    let duration = go_duration(&window.duration)
        .ok_or_else(|| format!("{:?} is no duration that Argo CD reads, such as 48h", window.duration))?;
    let effect = match (window.kind.as_str(), window.manual_sync && is_manual) {
        ("deny", false) => Effect::Deny,
        ("allow", false) => Effect::Allow,
        ("deny" | "allow", true) => Effect::Exempt,
        _ => return Ok(None),
    };
    Ok(Some(Rule {
        effect,
        // Argo CD takes a schedule that never fires to be always on, and an unknown zone for UTC.
        times: match schedule.ever_fires() {
            true => Times::recurring(schedule, duration),
            false => Times::ALWAYS,
        },
        zone: zone.parse().unwrap_or(Tz::UTC),
        label: format!("{} for {}", window.schedule, window.duration),
    }))
}
