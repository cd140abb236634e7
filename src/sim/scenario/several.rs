//! Stories with several rollouts on the same clusters.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::setting::cluster;
use super::{Action, Fact, Fleet, START, Scenario, Timing, World, spec};
use crate::api::budget::BudgetStatus;
use crate::api::selector::Labels;
use crate::api::spec::ProgressiveRolloutSpec;
use crate::store::packed;

impl Fleet {
    /// Gives each cluster these apps instead, each of a set of its own: `CLUSTER-certs` is of the set `certs`.
    pub fn with_sets(self, sets: &str) -> Self {
        self.with_apps(sets).each_app(|app| app.set = Some(app.labels["app"].as_str().into()))
    }
}

impl Scenario {
    /// One rollout for each name and spec, over the set of that name, with the label `name`. Each has had its first run.
    pub fn several(fleet: Fleet, rollouts: &[(&str, &str)]) -> Self {
        let mut world = World::new(fleet, Timing::default(), START.parse().unwrap(), 0);
        for (name, text) in rollouts {
            let id = world.add_rollout(name, spec_of(name, text));
            world.act(Action::LabelRollout(id, Labels::from([("name".to_owned(), name.to_string())])));
        }
        let mut scenario = Self { world, rollout: 0 };
        scenario.run("1m");
        scenario
    }

    /// Makes requests and questions be about this rollout.
    pub fn about(&mut self, name: &str) -> &mut Self {
        self.rollout = self.world.hub.rollouts.iter().position(|it| it.name() == name).expect("no such rollout");
        self
    }

    /// As [`Self::edit_spec`], for a rollout of [`Self::several`].
    pub fn respec(&mut self, text: &str) -> &mut Self {
        let spec = spec_of(self.world.hub.rollouts[self.rollout].name(), text);
        self.act(Action::EditSpec(self.rollout, Box::new(spec)))
    }

    /// Applies a RolloutBudget, written in YAML.
    pub fn budget(&mut self, name: &str, spec: &str) -> &mut Self {
        self.act(Action::SetBudget(name.to_owned(), Some(Box::new(serde_saphyr::from_str(spec).unwrap()))))
    }

    #[track_caller]
    pub fn budget_status(&self, name: &str) -> BudgetStatus {
        self.world.budget_status(name).expect("it has no status")
    }

    /// A new cluster with an app of each of these sets.
    pub fn add_cluster_with(&mut self, word: &str, sets: &str) -> &mut Self {
        let cluster = cluster(word);
        let like = |set| self.world.apps.iter().find(|app| app.object.set.as_deref() == Some(set)).unwrap();
        let apps = sets.split_whitespace().map(|set| Fleet::app(set, &cluster, set, &like(set).object.sources));
        let apps = apps.collect();
        self.act(Action::AddCluster(Box::new(cluster), apps))
    }

    /// After each status that was stored, the rollouts in flight on each cluster.
    pub fn flights(&self) -> Vec<BTreeMap<String, BTreeSet<usize>>> {
        let (mut latest, mut moments) = (BTreeMap::new(), Vec::new());
        for (_, fact) in &self.world.timeline {
            let Fact::Status { rollout, status } = fact else { continue };
            let mut clusters = Vec::new();
            for (lane, roster) in status.lanes().filter_map(|it| Some((it, self.world.hub.roster(&it.run?.roster)?))) {
                let apps = roster.records.iter().zip(packed::unpack(lane.packed).unwrap());
                clusters.extend(apps.filter(|(_, state)| state.flight.is_some()).map(|(it, _)| it.cluster.clone()));
            }
            latest.insert(*rollout, clusters);
            let mut moment = BTreeMap::<_, BTreeSet<_>>::new();
            for (rollout, clusters) in &latest {
                clusters.iter().for_each(|cluster| _ = moment.entry(cluster.clone()).or_default().insert(*rollout));
            }
            moments.push(moment);
        }
        moments
    }
}

fn spec_of(name: &str, text: &str) -> ProgressiveRolloutSpec {
    ProgressiveRolloutSpec { source_ref: serde_json::from_value(json!({"name": name})).unwrap(), ..spec(text) }
}
