//! A random row of environments, and what takes a commit from each to the next: `after`, or the stages of one rollout.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::sim::git::FIRST;
use crate::sim::trial::draw::{self, Draw};
use crate::sim::{Fleet, Layout};

const NAMES: [&str; 3] = ["dev", "staging", "prod"];

pub struct Setting {
    /// In the order in which a commit is to reach them.
    pub environments: Vec<Environment>,
    /// The apps' branches are hydrated from `main`.
    pub is_hydrated: bool,
    /// The name and the spec of each.
    pub rollouts: Vec<(&'static str, Value)>,
    pub fleet: Fleet,
}

pub struct Environment {
    pub name: &'static str,
    pub branch: &'static str,
    pub bake_seconds: i64,
    pub apps: Vec<String>,
}

impl Setting {
    pub fn draw(random: &mut Rng) -> Self {
        let (is_hydrated, is_chained) = random.pick(&[(false, true), (true, false), (true, true)]);
        let shared_branch = if is_hydrated { random.one_in(4).then_some("hydrated") } else { Some("main") };
        let (mut fleet, mut environments) = (Fleet::default(), Vec::new());
        for name in NAMES.into_iter().skip(random.usize(..2)) {
            let (branch, set) = (shared_branch.unwrap_or(name), if is_chained { name } else { "web" });
            let sources = Layout::Branch(branch.to_owned()).sources(FIRST);
            let clusters = Vec::from_iter((0..random.usize(1..=2)).map(|number| draw::cluster(random, name, number)));
            let apps = Vec::from_iter(clusters.iter().map(|cluster| Fleet::app(set, cluster, "web", &sources)));
            let names = apps.iter().map(|app| app.name.clone()).collect();
            environments.push(Environment { name, branch, bake_seconds: random.pick(&[0, 30, 120]), apps: names });
            fleet.clusters.extend(clusters);
            fleet.apps.extend(apps);
        }
        let rollouts =
            if is_chained { chain(random, &environments) } else { vec![rollout(random, "web", &environments)] };
        Self { environments, is_hydrated, rollouts, fleet }
    }
}

fn chain(random: &mut Rng, environments: &[Environment]) -> Vec<(&'static str, Value)> {
    let mut rollouts = Vec::from_iter(environments.chunks(1).map(|own| rollout(random, own[0].name, own)));
    for ((_, spec), before) in rollouts.iter_mut().skip(1).zip(environments) {
        spec["after"] = json!({"rollout": before.name});
    }
    rollouts
}

fn rollout(random: &mut Rng, name: &'static str, environments: &[Environment]) -> (&'static str, Value) {
    let stage = |environment: &Environment| {
        json!({
            "name": environment.name,
            "clusters": {"selector": {"matchLabels": {"env": environment.name}}},
            "bake": format!("{}s", environment.bake_seconds),
            "maxUnavailable": random.u8(1..=2),
        })
    };
    let stages = Value::from_iter(environments.iter().map(stage));
    let spec = json!({
        "sourceRef": {"name": name},
        "minHealthy": random.pick(&["0s", "5s", "20s"]),
        "maxDegraded": "10s",
        "progressDeadline": "5m",
        "onNewRelease": random.pick(&["Restart", "Finish", "Pipeline"]),
        "onFailure": random.pick(&["Halt", "RollbackFailed", "RollbackAll"]),
        "afterRollback": random.pick(&["Hold", "Continue"]),
        "stages": stages,
    });
    (name, spec)
}
