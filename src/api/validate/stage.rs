//! Reading a stage, and what it inherits.

use chrono::TimeDelta;

use super::field::At;
use super::{gates, limits};
use crate::api::spec::{self, Approval};
use crate::api::strategy::{Batches, Requeue, SplitBy, Stage, Workloads};
use crate::api::value::Budget;

/// Reads a stage into which the rollout's values have been copied where it has none of its own.
pub fn stage(at: At<'_>, spec: &spec::Stage) -> Stage {
    let (no_clusters, no_apps) = (spec::Clusters::default(), spec::Applications::default());
    let (clusters, in_clusters) = (spec.clusters.as_ref().unwrap_or(&no_clusters), at.key("clusters"));
    let (apps, in_apps) = (spec.applications.as_ref().unwrap_or(&no_apps), at.key("applications"));
    let per_domain = |key, budget: Option<_>| {
        let at = in_clusters.key(key);
        let has_domains = budget.is_none() || clusters.topology_key.is_some();
        at.require(has_domains, "needs a topologyKey, the label whose values are the domains");
        at.budget(budget)
    };
    Stage {
        name: at.key("name").text(&spec.name, limits::NAME),
        max_clusters: (at.key("maxClusters").budget(spec.max_clusters.as_ref())).unwrap_or(Budget::Percent(100)),
        max_unavailable: (at.key("maxUnavailable").budget(spec.max_unavailable.as_ref())).unwrap_or(Budget::Count(1)),
        max_failures: (at.key("maxFailures").budget_or_zero(spec.max_failures.as_ref())).unwrap_or(Budget::Count(0)),
        clusters: in_clusters.key("selector").selector(clusters.selector.as_ref()),
        topology_key: (clusters.topology_key.as_deref()).map(|key| in_clusters.key("topologyKey").label_key(key)),
        max_clusters_per_domain: per_domain("maxClustersPerDomain", clusters.max_clusters_per_domain.as_ref()),
        max_unavailable_per_domain: per_domain("maxUnavailablePerDomain", clusters.max_unavailable_per_domain.as_ref()),
        split_by: clusters.split_by.as_ref().map(|it| split_by(in_clusters.key("splitBy"), it)),
        applications: in_apps.key("selector").selector(apps.selector.as_ref()),
        max_parallel: (in_apps.key("maxParallel").budget(apps.max_parallel.as_ref())).unwrap_or(Budget::Percent(100)),
        min_healthy: (at.key("minHealthy").duration(spec.min_healthy.as_deref())).unwrap_or(TimeDelta::seconds(5)),
        max_degraded: (at.key("maxDegraded").duration(spec.max_degraded.as_deref())).unwrap_or(TimeDelta::minutes(2)),
        progress_deadline: at
            .key("progressDeadline")
            .positive_duration(spec.progress_deadline.as_deref())
            .unwrap_or(TimeDelta::minutes(10)),
        requeue: spec.requeue.as_ref().map(|it| requeue(at.key("requeue"), it)),
        needs_approval: spec.approval == Some(Approval::Manual),
        windows: gates::windows(at.key("windows"), spec.windows.as_deref()),
        bake: at.key("bake").duration(spec.bake.as_deref()).unwrap_or_default(),
        checks: gates::checks(at.key("checks"), spec.checks.as_deref()),
        workloads: spec.workloads.as_ref().map(|it| workloads(at.key("workloads"), it)),
        hash: String::new(),
    }
}

fn split_by(at: At<'_>, spec: &spec::SplitBy) -> SplitBy {
    let order = at.key("order");
    let order = order.list(spec.order.as_deref(), limits::LABEL_VALUES, |at, value| Some(at.label_value(value)));
    for (index, value) in order.iter().enumerate() {
        let first = !order.iter().take(index).any(|earlier| earlier == value);
        at.key("order").index(index).require(first, format_args!("{value:?} is listed twice"));
    }
    SplitBy { key: at.key("key").label_key(&spec.key), order }
}

pub fn requeue(at: At<'_>, spec: &spec::Requeue) -> Requeue {
    let selector = at.key("selector").selector(Some(&spec.selector));
    let rule = "must not be empty, or every cluster would count as drained";
    at.key("selector").require(!selector.is_everything(), rule);
    Requeue {
        selector,
        interval: (at.key("interval").positive_duration(spec.interval.as_deref())).unwrap_or(TimeDelta::minutes(5)),
        attempts: at.key("attempts").number(spec.attempts, limits::ATTEMPTS),
        on_exhausted: spec.on_exhausted.unwrap_or_default(),
    }
}

fn workloads(at: At<'_>, spec: &spec::Workloads) -> Workloads {
    let batches = |key, list: &Option<Vec<_>>| {
        at.key(key).list(list.as_deref(), limits::BATCHES, |at, batch| at.budget(Some(batch)))
    };
    Workloads {
        resume: spec.resume.unwrap_or_default(),
        step_hold: at.key("stepHold").duration(spec.step_hold.as_deref()).unwrap_or_default(),
        lockstep: spec.lockstep.unwrap_or(false),
        batches: Batches {
            general: batches("batches", &spec.batches),
            of_clone_sets: batches("cloneSetBatches", &spec.clone_set_batches),
        },
    }
}
