//! Invents a fleet whose labels fit a rollout's selectors.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::api::selector::{Labels, Selector};
use crate::api::spec::Operator;
use crate::api::strategy::{Stage, Strategy};
use crate::api::validate::SharedBudget;
use crate::api::window::Zone;
use crate::model::{App, Cluster};
use crate::sim::git::FIRST;
use crate::sim::{Blueprint, Shape};
use crate::sim::{Fleet, Layout};
use crate::workloads::kinds::CLONE_SET;

/// Labels that the selector matches. Where it takes several values, `turn` picks among them.
pub fn labels_for(selector: &Selector, turn: usize) -> Labels {
    let wanted = selector.requirements().iter().filter_map(|requirement| {
        let value = match requirement.operator {
            Operator::In => requirement.values.get(turn % requirement.values.len().max(1))?,
            Operator::Exists => "true",
            Operator::NotIn | Operator::DoesNotExist => return None,
        };
        Some((requirement.key.clone(), value.to_owned()))
    });
    wanted.collect()
}

/// `cluster-1` and so on, the first ones for the first stage. Each distinct selector but the last
/// gets a tenth of the clusters, and the last gets the rest.
pub fn fleet(strategy: &Strategy, size: usize, regions: usize) -> Fleet {
    let by_apps = is_divided_by_apps(strategy);
    let divider: fn(&Stage) -> &Selector = if by_apps { |stage| &stage.applications } else { |stage| &stage.clusters };
    let selectors = distinct(strategy, divider);
    let share = (size / selectors.len().max(10)).max(1);
    let shares = selectors.iter().flat_map(|selector| {
        let spreads = |stage: &Stage| divider(stage) == *selector && stage.topology_key.is_some();
        let fewest = if strategy.stages.iter().any(spreads) { regions.min(size / selectors.len()) } else { 1 };
        std::iter::repeat_n(selector, share.max(fewest))
    });
    let (names, width) = (region_names(strategy, regions), size.to_string().len());
    let clusters = (0..size).zip(shares.chain(selectors.last().into_iter().cycle())).map(|(turn, selector)| {
        let mut cluster = Fleet::cluster(&format!("cluster-{:0width$}", turn + 1), Labels::new());
        place(&mut cluster, strategy, names.get(turn % regions.max(1)).map_or("", String::as_str));
        let of_all = strategy.stages.first().map(|stage| &stage.clusters).filter(|_| by_apps);
        cluster.labels.extend(labels_for(of_all.unwrap_or(selector), turn));
        (cluster, by_apps.then_some(*selector))
    });
    let clusters: Vec<_> = clusters.collect();
    let apps = apps(strategy, "app", &clusters);
    Fleet { apps, clusters: clusters.into_iter().map(|(cluster, _)| cluster).collect(), ..Fleet::default() }
}

/// One fleet for these rollouts, by name. Each has an app on every cluster that one of its stages selects.
pub fn shared_fleet(
    rollouts: &[(String, Strategy)],
    budgets: &[Arc<SharedBudget>],
    size: usize,
    regions: usize,
) -> Fleet {
    let Some((_, first)) = rollouts.first() else { return Fleet::default() };
    // The last stages come last, so that one of them gets the bulk of the clusters.
    let each = || rollouts.iter().filter_map(|(_, strategy)| strategy.stages.split_last());
    let stages = each().flat_map(|(_, earlier)| earlier).chain(each().map(|(last, _)| last));
    let stages = stages.map(|stage| Stage { applications: Selector::default(), ..stage.clone() }).collect();
    let mut clusters = fleet(&Strategy { stages, ..first.clone() }, size, regions).clusters;
    for limits in budgets.iter().filter_map(|budget| budget.limits.as_ref().ok()) {
        let selects_none = !clusters.iter().any(|cluster| limits.clusters.matches(&cluster.labels));
        for (turn, cluster) in clusters.iter_mut().enumerate() {
            let region = limits.topology_key.clone().map(|key| (key, format!("region-{}", turn % regions.max(1) + 1)));
            let wanted = labels_for(&limits.clusters, turn).into_iter().filter(|_| selects_none);
            wanted.chain(region).for_each(|(key, value)| _ = cluster.labels.entry(key).or_insert(value));
        }
    }
    let homes = Vec::from_iter(clusters.iter().map(|cluster| (cluster.clone(), None)));
    let apps = rollouts.iter().flat_map(|(name, strategy)| apps(strategy, name, &homes)).collect();
    Fleet { apps, clusters, ..Fleet::default() }
}

/// True if only their selectors of apps tell the stages apart, as with steps that were imported from RollingSync.
/// Those mostly stand for environments, so each gets clusters of its own.
pub fn is_divided_by_apps(strategy: &Strategy) -> bool {
    distinct(strategy, |stage| &stage.clusters).len() == 1 && distinct(strategy, |stage| &stage.applications).len() > 1
}

fn distinct<'a>(strategy: &'a Strategy, of: impl Fn(&'a Stage) -> &'a Selector) -> Vec<&'a Selector> {
    let mut found = Vec::new();
    for selector in strategy.stages.iter().map(of) {
        if !found.contains(&selector) {
            found.push(selector);
        }
    }
    found
}

/// Those that a `splitBy` lists, then made-up ones.
fn region_names(strategy: &Strategy, regions: usize) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let splits = strategy.stages.iter().filter_map(|stage| stage.split_by.as_ref());
    let listed = splits.flat_map(|split| split.order.clone());
    let made_up = (1..).map(|number| format!("region-{number}"));
    let names = listed.chain(made_up).filter(|name| seen.insert(name.clone()));
    names.take(regions).collect()
}

/// The region stands for every topology that the stages name.
fn place(cluster: &mut Cluster, strategy: &Strategy, region: &str) {
    for stage in &strategy.stages {
        let keys = stage.topology_key.iter().chain(stage.split_by.as_ref().map(|split| &split.key));
        cluster.labels.extend(keys.map(|key| (key.clone(), region.to_owned())));
        for window in &stage.windows {
            if let Zone::FromAnnotation(key) = &window.zone {
                cluster.annotations.insert(key.clone(), "UTC".to_owned());
            }
        }
    }
}

/// A cluster has one app for each selector of apps that a stage of its own uses, or just for the one beside it.
fn apps(strategy: &Strategy, name: &str, clusters: &[(Cluster, Option<&Selector>)]) -> Vec<App> {
    let sources = Layout::Branch("main".to_owned()).sources(FIRST);
    let set = strategy.claim.set.as_deref().unwrap_or_default();
    let mut apps = Vec::new();
    for (number, selector) in distinct(strategy, |stage| &stage.applications).into_iter().enumerate() {
        let mut labels = labels_for(&strategy.claim.selector, 0);
        labels.extend(labels_for(selector, 0));
        let (labels, component) = (Arc::new(labels), format!("{name}-{}", number + 1));
        let stages: Vec<_> = strategy.stages.iter().filter(|stage| stage.applications == *selector).collect();
        let workloads: Arc<[_]> = Blueprint::from(shape(&stages)).references(&component, &component).collect();
        let holds = |(cluster, only): &&(Cluster, Option<&Selector>)| {
            only.is_none_or(|only| only == selector)
                && stages.iter().any(|stage| stage.clusters.matches(&cluster.labels))
        };
        apps.extend(clusters.iter().filter(holds).map(|(cluster, _)| App {
            labels: labels.clone(),
            workloads: workloads.clone(),
            ..Fleet::app(set, cluster, &component, &sources)
        }));
    }
    apps
}

/// A Rollout would wait for ever in a stage that approves no steps.
fn shape(stages: &[&Stage]) -> Shape {
    let mut settings = stages.iter().filter_map(|stage| stage.workloads.as_ref());
    if settings.any(|settings| !(CLONE_SET.batches)(&settings.batches).is_empty()) {
        Shape::CloneSet
    } else if stages.iter().all(|stage| stage.workloads.is_some()) {
        Shape::KruisePartition
    } else {
        Shape::Deployment
    }
}
