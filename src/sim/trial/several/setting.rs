//! A random set of add-ons on one fleet: who depends on whom, in what order each takes the clusters, and their budgets.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::api::selector::Labels;
use crate::model::{App, Cluster};
use crate::sim::git::FIRST;
use crate::sim::trial::draw::{self, Draw, ENVIRONMENTS, REGIONS};
use crate::sim::{Fleet, Layout};

const NAMES: [&str; 4] = ["certs", "dns", "ingress", "mesh"];

pub struct Setting {
    pub clusters: Vec<Cluster>,
    /// In the order of the world's rollouts. Each depends only on earlier ones.
    pub add_ons: Vec<AddOn>,
    pub budgets: Vec<Limits>,
}

pub struct AddOn {
    pub name: &'static str,
    pub depends_on: Vec<usize>,
    pub is_core: bool,
    /// The spec, but for `dependsOn`.
    pub spec: Value,
    branch: &'static str,
    components: usize,
    /// A cluster on which it has no app.
    missing_from: Option<String>,
}

/// A budget, in the judge's own terms.
#[derive(Clone)]
pub struct Limits {
    pub name: String,
    pub only_core: bool,
    pub only_prod: bool,
    pub per_cluster: Option<usize>,
    pub total: Option<Amount>,
    pub per_region: Option<Amount>,
}

#[derive(Clone, Copy)]
pub enum Amount {
    Count(usize),
    Half,
}

impl Amount {
    pub fn of(self, clusters: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Half => (clusters / 2).max(1),
        }
    }

    fn written(self) -> Value {
        match self {
            Self::Count(count) => json!(count),
            Self::Half => json!("50%"),
        }
    }
}

impl Setting {
    pub fn draw(random: &mut Rng) -> Self {
        let (canaries, all) = (random.usize(1..=2), random.usize(3..=6));
        let env = |number| ENVIRONMENTS[usize::from(number >= canaries)];
        let clusters = Vec::from_iter((0..all).map(|number| draw::cluster(random, env(number), number)));
        let add_ons = Vec::from_iter((0..random.usize(2..=4)).map(|at| AddOn::draw(random, at, &clusters)));
        let budgets = (0..random.pick(&[0, 1, 1, 2])).map(|at| Limits::draw(random, at)).collect();
        Self { clusters, add_ons, budgets }
    }

    pub fn apps_on(&self, cluster: &Cluster) -> Vec<App> {
        self.add_ons.iter().flat_map(|add_on| add_on.apps_on(cluster)).collect()
    }

    pub fn fleet(&self) -> Fleet {
        let apps = self.clusters.iter().flat_map(|cluster| self.apps_on(cluster)).collect();
        Fleet { apps, clusters: self.clusters.clone(), ..Fleet::default() }
    }

    pub fn position_of(&self, app: &App) -> usize {
        self.add_ons.iter().position(|it| app.set.as_deref() == Some(it.name)).unwrap_or_default()
    }
}

impl AddOn {
    fn draw(random: &mut Rng, at: usize, clusters: &[Cluster]) -> Self {
        let name = NAMES[at];
        let spec = json!({
            "sourceRef": {"name": name},
            "minHealthy": random.pick(&["0s", "5s", "20s"]),
            "maxDegraded": "10s",
            "progressDeadline": "5m",
            "onNewRelease": random.pick(&["Restart", "Finish", "Pipeline"]),
            "onFailure": random.pick(&["Halt", "RollbackFailed", "RollbackAll"]),
            "afterRollback": random.pick(&["Hold", "Continue"]),
            "stages": stages(random, clusters),
        });
        Self {
            name,
            depends_on: (0..at).filter(|_| random.bool()).collect(),
            is_core: !random.one_in(3),
            spec,
            branch: if random.one_in(4) { name } else { "main" },
            components: if random.one_in(5) { 2 } else { 1 },
            // With three clusters of production, no stage loses its last.
            missing_from: clusters.get(4).filter(|_| random.one_in(4)).map(|cluster| cluster.name.clone()),
        }
    }

    pub fn written(&self) -> Value {
        let mut spec = self.spec.clone();
        if !self.depends_on.is_empty() {
            spec["dependsOn"] = self.depends_on.iter().map(|&other| json!({"rollout": NAMES[other]})).collect();
        }
        spec
    }

    pub fn labels(&self) -> Labels {
        Labels::from([("tier".to_owned(), if self.is_core { "core" } else { "extra" }.to_owned())])
    }

    fn apps_on(&self, cluster: &Cluster) -> Vec<App> {
        let sources = Layout::Branch(self.branch.to_owned()).sources(FIRST);
        let count = if self.missing_from.as_ref() == Some(&cluster.name) { 0 } else { self.components };
        let app = |suffix| Fleet::app(self.name, cluster, &format!("{}{suffix}", self.name), &sources);
        ["", "-crds"].into_iter().take(count).map(app).collect()
    }
}

/// Each add-on has its own idea of which clusters go first. The last stage takes whatever is left.
fn stages(random: &mut Rng, clusters: &[Cluster]) -> Value {
    let selecting = |key: &str, value: &str| json!({"clusters": {"selector": {"matchLabels": {key: value}}}});
    let region = clusters[random.usize(..3)].labels.get("region").map_or(REGIONS[0], String::as_str);
    let mut stages = match random.u32(..6) {
        0 | 1 => vec![selecting("env", "canary")],
        2 => vec![selecting("env", "prod")],
        3 => vec![selecting("region", region)],
        4 => vec![json!({"maxClusters": 1})],
        _ => Vec::new(),
    };
    stages.push(json!({}));
    for (stage, name) in stages.iter_mut().zip(["first", "second"]) {
        stage["name"] = json!(name);
        stage["maxUnavailable"] = random.pick(&[json!(1), json!(2), json!("100%")]);
        stage["bake"] = json!(random.pick(&["0s", "30s", "2m"]));
    }
    stages.into()
}

impl Limits {
    fn draw(random: &mut Rng, at: usize) -> Self {
        let mut amount =
            |odds| random.one_in(odds).then(|| random.pick(&[Amount::Count(1), Amount::Count(2), Amount::Half]));
        let (total, per_region) = (amount(2), amount(3));
        let has_no_other = total.is_none() && per_region.is_none();
        Self {
            name: format!("budget-{at}"),
            only_core: random.one_in(3),
            only_prod: random.one_in(3),
            per_cluster: (has_no_other || random.bool()).then(|| random.pick(&[1, 1, 1, 2])),
            total,
            per_region,
        }
    }

    pub fn written(&self) -> Value {
        let selector = |is_narrow: bool, key: &str, value| is_narrow.then(|| json!({"matchLabels": {key: value}}));
        json!({
            "rollouts": {"selector": selector(self.only_core, "tier", "core")},
            "clusters": {"selector": selector(self.only_prod, "env", "prod"), "topologyKey": "region"},
            "maxRolloutsPerCluster": self.per_cluster,
            "maxUnavailable": self.total.map(Amount::written),
            "maxUnavailablePerDomain": self.per_region.map(Amount::written),
        })
    }
}
