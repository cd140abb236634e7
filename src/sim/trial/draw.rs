//! A random fleet, spec and pace.

use chrono::TimeDelta;
use fastrand::Rng;
use serde_json::{Value, json};

use super::inside;
use crate::api::selector::Labels;
use crate::model::{App, Cluster, Time};
use crate::sim::git::FIRST;
use crate::sim::{Blueprint, Fleet, Layout, Shape, Timing};

pub const ENVIRONMENTS: [&str; 2] = ["canary", "prod"];
pub const REGIONS: [&str; 3] = ["eu", "us", "ap"];

/// The annotation of each cluster that names its time zone.
pub const ZONE: &str = "example.com/zone";

pub trait Draw {
    fn one_in(&mut self, odds: u32) -> bool;
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T;
}

impl Draw for Rng {
    fn one_in(&mut self, odds: u32) -> bool {
        self.u32(..odds) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())].clone()
    }
}

/// What the ApplicationSet makes for each cluster.
pub struct Template {
    pub components: Vec<&'static str>,
    pub blueprints: Vec<Blueprint>,
    pub layout: Layout,
    pub image: String,
    /// The version of the component that was added last, until an edit of the template gives all the same.
    pub own_image: Option<String>,
    /// What renaming has added to each name.
    pub suffix: String,
    /// `None` gives each component its own.
    pub namespace: Option<&'static str>,
}

impl Template {
    pub fn draw(random: &mut Rng) -> Self {
        Self {
            components: if random.one_in(4) { vec!["db", "web"] } else { vec!["web"] },
            blueprints: match random.usize(..7) {
                0..5 => vec![Blueprint::default()],
                _ => inside::blueprints(random),
            },
            layout: if random.one_in(5) { Layout::Chart } else { Layout::Branch("main".to_owned()) },
            image: FIRST.to_owned(),
            own_image: None,
            suffix: String::new(),
            namespace: None,
        }
    }

    pub fn apps(&self, cluster: &Cluster) -> Vec<App> {
        let app = |component: &&str| {
            let own = self.own_image.as_ref().filter(|_| self.components.last() == Some(component));
            let sources = self.layout.sources(own.unwrap_or(&self.image));
            let mut app = Fleet::app("web", cluster, component, &sources);
            app.name += &self.suffix;
            app.destination.namespace = self.namespace.unwrap_or(component).to_owned();
            Fleet::equip(&mut app, &self.blueprints, component);
            app
        };
        self.components.iter().map(app).collect()
    }
}

pub fn cluster(random: &mut Rng, env: &str, number: usize) -> Cluster {
    let labels = [("env", env), ("region", random.pick(&REGIONS))];
    let labels: Labels = labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    // Kathmandu is a quarter of an hour off the others, so its ten-minute windows are on while theirs are not.
    let zone = ["Europe/Berlin", "Asia/Kathmandu"][number % 2];
    let annotations = Labels::from([(ZONE.to_owned(), zone.to_owned())]);
    Cluster { annotations, ..Fleet::cluster(&format!("{env}-{number}"), labels) }
}

pub fn fleet(random: &mut Rng, template: &Template) -> Fleet {
    let (canaries, all) = (random.usize(1..=2), random.usize(3..=5));
    let env = |number| ENVIRONMENTS[usize::from(number >= canaries)];
    let clusters: Vec<_> = (0..all).map(|number| cluster(random, env(number), number)).collect();
    let apps = clusters.iter().flat_map(|cluster| template.apps(cluster)).collect();
    Fleet { apps, clusters, blueprints: template.blueprints.clone(), ..Fleet::default() }
}

pub fn timing(random: &mut Rng) -> Timing {
    Timing {
        watch: 1..=random.pick(&[5, 50, 1_500]),
        compare: 10..=random.pick(&[100, 1_000, 4_000]),
        pass: 10..=random.pick(&[100, 2_000]),
        member_watch: 1..=250,
        pods: 500..=random.pick(&[2_000, 20_000]),
        call: 5..=random.pick(&[50, 1_000]),
        gather: random.pick(&[0, 250]),
        skew: random.pick(&[0, 0, -60_000, 60_500]),
    }
}

pub fn spec(random: &mut Rng, template: &Template, began: Time) -> Value {
    let mut spec = json!({
        "sourceRef": {"name": "web"},
        "minHealthy": random.pick(&["0s", "5s", "20s"]),
        "maxDegraded": random.pick(&["10s", "2m"]),
        "progressDeadline": "5m",
        "onNewRelease": random.pick(&["Restart", "Restart", "Finish"]),
        "onFailure": random.pick(&["Halt", "Halt", "RollbackFailed", "RollbackStage", "RollbackAll"]),
        "afterRollback": random.pick(&["Hold", "Continue"]),
        "drift": random.pick(&["Report", "Report", "Repair"]),
        "sync": {"prune": random.one_in(3)},
        "stages": stages(random, template),
    });
    if random.bool() {
        spec["requeue"] = requeue(random);
    }
    if random.one_in(6) {
        spec["windows"] = if random.bool() { freeze(random, began) } else { recurring(random) };
    }
    spec
}

pub fn requeue(random: &mut Rng) -> Value {
    let mut requeue = json!({"selector": {"matchLabels": {"drained": "true"}}, "interval": "2m"});
    if random.bool() {
        requeue["attempts"] = json!(2);
        requeue["onExhausted"] = json!(random.pick(&["Fail", "Skip"]));
    }
    requeue
}

/// A few minutes, soon.
pub fn freeze(random: &mut Rng, now: Time) -> Value {
    let from = now + TimeDelta::seconds(random.i64(0..180));
    json!([{"kind": "Deny", "from": from, "until": from + TimeDelta::seconds(random.i64(30..400))}])
}

/// Closed for two or three minutes of every five or ten. Kathmandu is 5:45 ahead, so its tenth minutes are not those of UTC.
pub fn recurring(random: &mut Rng) -> Value {
    let (kind, schedule) = random.pick(&[("Allow", "*/5 * * * *"), ("Deny", "*/10 * * * *")]);
    json!([{"kind": kind, "schedule": schedule, "duration": "3m", "timeZone": random.pick(&["UTC", "Asia/Kathmandu"])}])
}

fn stages(random: &mut Rng, template: &Template) -> Vec<Value> {
    let env = |env| json!({"selector": {"matchLabels": {"env": env}}});
    let app = |app| json!({"selector": {"matchLabels": {"app": app}}});
    let mut stages = match random.u32(..8) {
        0 => vec![json!({"maxClusters": 1}), json!({"maxClusters": "50%"}), json!({})],
        1 => vec![json!({"clusters": {"topologyKey": "region", "maxClustersPerDomain": 1}}), json!({})],
        2 => vec![
            json!({"clusters": env("canary")}),
            json!({"clusters": {"splitBy": {"key": "region", "order": ["us"]}}}),
        ],
        3 => vec![
            json!({"maxClusters": 1}),
            json!({"clusters": {"topologyKey": "region", "maxUnavailablePerDomain": 1}}),
        ],
        4 => vec![
            json!({"clusters": env("canary")}),
            json!({"clusters": env("prod"), "maxClusters": random.pick(&["2", "100%"])}),
        ],
        5 if template.components.len() > 1 => {
            vec![json!({"applications": app("db")}), json!({"applications": app("web")})]
        }
        _ => vec![json!({"clusters": env("canary")}), json!({"clusters": env("prod")})],
    };
    for (number, stage) in stages.iter_mut().enumerate() {
        stage["name"] = json!(format!("stage {number}"));
        gates(random, stage, template);
    }
    stages
}

fn gates(random: &mut Rng, stage: &mut Value, template: &Template) {
    stage["maxUnavailable"] = json!(random.pick(&["1", "1", "2", "50%", "100%"]));
    if random.one_in(8) {
        stage["maxFailures"] = json!(random.pick(&["1", "50%"]));
    }
    if random.one_in(4) {
        stage["applications"]["maxParallel"] = json!(1);
    }
    if random.one_in(5) {
        stage["approval"] = json!("Manual");
    }
    if random.one_in(3) {
        stage["bake"] = json!(random.pick(&["30s", "2m"]));
    }
    if random.one_in(4) {
        let url = random.pick(&["http://gate.example.com", "http://gate.example.com/${cluster}"]);
        stage["checks"] =
            json!([{"name": "errors", "webhook": {"url": url}, "interval": "30s", "failureLimit": random.u8(..2)}]);
    }
    // A Rollout's steps need someone to approve them, and a CloneSet or a StatefulSet can do without.
    let shapes = || template.blueprints.iter().map(|blueprint| blueprint.shape);
    if shapes().any(Shape::is_rollout)
        || random.one_in(2) && shapes().any(|shape| shape != Shape::Deployment)
        || random.one_in(8)
    {
        stage["workloads"] = json!({
            "resume": random.pick(&["Auto", "Auto", "Auto", "Manual"]),
            "stepHold": random.pick(&["0s", "30s"]),
            "lockstep": random.one_in(4),
            "batches": [1, "50%", "100%"],
        });
    }
}
