//! Short ways to write the fleet, the commits and the spec of a story.

use serde_json::{Value, json};

use super::span;
use crate::api::selector::Labels;
use crate::api::spec::ProgressiveRolloutSpec;
use crate::model::{App, Cluster};
use crate::sim::git::FIRST;
use crate::sim::{Analysis, Blueprint, Change, Flaw, Fleet, Hearing, Layout, Shape};

fn names(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

/// `prod-1` has the label `env: prod`, and `prod-1:region=eu,drained=true` two more.
pub(super) fn cluster(word: &str) -> Cluster {
    let (name, more) = word.split_once(':').unwrap_or((word, ""));
    let env = ("env", name.split('-').next().unwrap());
    let pairs = more.split(',').filter_map(|pair| pair.split_once('='));
    let labels = [env].into_iter().chain(pairs);
    let labels: Labels = labels.map(|(key, value)| (key.into(), value.into())).collect();
    Fleet::cluster(name, labels)
}

impl Fleet {
    /// Clusters, separated by spaces, each with the app `CLUSTER-web` of the set `web`.
    pub fn of(clusters: &str) -> Self {
        let clusters = clusters.split_whitespace().map(cluster).collect();
        let fleet = Self { clusters, ..Self::default() };
        fleet.with_apps("web")
    }

    pub fn standard() -> Self {
        Self::of("canary prod-1 prod-2 prod-3")
    }

    /// Gives each cluster these apps instead.
    pub fn with_apps(mut self, components: &str) -> Self {
        let sources = Layout::Branch("main".into()).sources(FIRST);
        self.apps.clear();
        for cluster in &self.clusters {
            let apps = components.split_whitespace();
            self.apps.extend(apps.map(|component| Self::app("web", cluster, component, &sources)));
        }
        self
    }

    pub fn with_layout(self, layout: Layout) -> Self {
        self.each_app(|app| app.sources = layout.sources(FIRST))
    }

    pub fn with_workload(self, workload: impl Into<Blueprint>) -> Self {
        self.with_workloads(&[workload.into()])
    }

    /// Gives each app these. All but the first need a name, and those of a later wave come last.
    pub fn with_workloads(mut self, blueprints: &[Blueprint]) -> Self {
        self.blueprints = blueprints.to_vec();
        self.each_app(|app| Self::equip(app, blueprints, &app.destination.namespace.clone()))
    }

    /// Every version has a PostSync hook that passes.
    pub fn with_hook(self) -> Self {
        Self { has_hook: true, ..self }
    }

    pub fn each_app(mut self, edit: impl Fn(&mut App)) -> Self {
        self.apps.iter_mut().for_each(edit);
        self
    }
}

impl Shape {
    /// `-api` makes it `web-api` in the app `web`.
    pub fn named(self, suffix: &'static str) -> Blueprint {
        Blueprint { suffix, ..self.into() }
    }

    /// Each of its pauses ends by itself after so long.
    pub fn pausing(self, length: &str) -> Blueprint {
        Blueprint { pause: Some(span(length)), ..self.into() }
    }

    pub fn analysing(self, analysis: Analysis) -> Blueprint {
        Blueprint { analysis: Some(analysis), ..self.into() }
    }
}

impl Blueprint {
    pub fn in_later_wave(self) -> Self {
        Self { is_in_later_wave: true, ..self }
    }
}

impl Change {
    pub fn flawed(version: &str, flaw: Flaw) -> Self {
        Self { flaw: Some(flaw), ..Self::to(version) }
    }

    /// A commit that changes no app.
    pub fn unrelated() -> Self {
        Self::to("docs").touching("")
    }

    pub fn touching(mut self, apps: &str) -> Self {
        self.apps = Some(names(apps));
        self
    }

    /// The flaw shows in these clusters only.
    pub fn only_in(mut self, clusters: &str) -> Self {
        self.flawed_in = Some(names(clusters));
        self
    }

    /// The flaw shows only in the workload with this suffix.
    pub fn only_of(mut self, suffix: &'static str) -> Self {
        self.flawed_workload = Some(suffix);
        self
    }

    pub fn on(mut self, branch: &str) -> Self {
        self.branch = Some(branch.into());
        self
    }

    pub fn unheard(mut self) -> Self {
        self.hearing = Hearing::Never;
        self
    }
}

/// YAML or JSON. Without `sourceRef` it governs the set `web`; without `stages`, canary comes before prod.
pub fn spec(text: &str) -> ProgressiveRolloutSpec {
    let mut spec: Value = match text.trim() {
        "" => json!({}),
        _ => serde_saphyr::from_str(text).unwrap(),
    };
    let stage = |env| json!({"name": env, "clusters": {"selector": {"matchLabels": {"env": env}}}});
    if spec.get("sourceRef").is_none() && spec.get("applicationSelector").is_none() {
        spec["sourceRef"] = json!({"name": "web"});
    }
    if spec.get("stages").is_none() && spec.get("policyRef").is_none() {
        spec["stages"] = json!([stage("canary"), stage("prod")]);
    }
    // `env: prod` in a stage is short for a selector on that label.
    for written in spec.get_mut("stages").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(env) = written.as_object_mut().unwrap().remove("env") {
            written["clusters"]["selector"] = json!({"matchLabels": {"env": env}});
        }
    }
    serde_json::from_value(spec).unwrap()
}
