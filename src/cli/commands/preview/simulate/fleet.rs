//! The fleet to simulate: made up or read from a file, with the clusters that fail or are drained.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::value_parser;

use crate::api::strategy::{Stage, Strategy};
use crate::argocd;
use crate::cli::commands::preview::proposal::{Proposal, with_a_namespace};
use crate::cli::commands::preview::together::Ensemble;
use crate::model::Clusters;
use crate::sim::Fleet;
use crate::sim::rehearsal::invent;
use crate::view::wording::names_within;

const MAX_CLUSTERS: i64 = 100_000;

#[derive(clap::Args)]
pub struct FleetFlags {
    /// How many clusters to make up, labelled to fit the stages
    #[arg(long, value_name = "N", default_value_t = 12, value_parser = value_parser!(u32).range(1..=MAX_CLUSTERS))]
    pub clusters: u32,
    /// How many regions to spread them over
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=MAX_CLUSTERS))]
    pub regions: u32,
    /// Take cluster secrets and Applications from this file instead
    #[arg(long, value_name = "FILE", conflicts_with_all = ["clusters", "regions"])]
    pub fleet: Option<PathBuf>,
    /// The release's pods crash in this cluster; may be repeated
    #[arg(long, value_name = "CLUSTER")]
    pub fail: Vec<String>,
    /// This cluster is drained throughout; may be repeated
    #[arg(long, value_name = "CLUSTER")]
    pub drain: Vec<String>,
}

impl FleetFlags {
    pub fn fleet(&self, proposal: &Proposal, strategy: &Strategy) -> Result<argocd::Fleet> {
        let fleet = match &self.fleet {
            Some(path) => proposal.read_fleet(path)?,
            None => shared(invent::fleet(strategy, self.clusters as usize, self.regions as usize)),
        };
        self.with_troubles(fleet, &strategy.stages)
    }

    pub fn shared_fleet(&self, ensemble: &Ensemble) -> Result<argocd::Fleet> {
        let rollouts = ensemble.each(|proposal| Ok((proposal.name().to_owned(), proposal.strategy()?)))?;
        let fleet = match &self.fleet {
            Some(path) => with_a_namespace(&ensemble.proposals)?.read_fleet(path)?,
            None => {
                let (size, regions) = (self.clusters as usize, self.regions as usize);
                ensure!(
                    size * rollouts.len() <= MAX_CLUSTERS as usize,
                    "--clusters times the number of rollouts may be at most {MAX_CLUSTERS}"
                );
                shared(invent::shared_fleet(&rollouts, &ensemble.budgets, size, regions))
            }
        };
        self.with_troubles(fleet, &Vec::from_iter(rollouts.into_iter().flat_map(|(_, strategy)| strategy.stages)))
    }

    fn with_troubles(&self, mut fleet: argocd::Fleet, stages: &[Stage]) -> Result<argocd::Fleet> {
        let mut clusters = fleet.clusters.all().to_vec();
        let position = |name: &String| {
            let all = fleet.clusters.all();
            all.binary_search_by(|cluster| cluster.name.cmp(name)).ok().with_context(|| {
                let names: Vec<_> = all.iter().map(|cluster| cluster.name.clone()).collect();
                format!("the fleet has no cluster {name}; it has {}", names_within(&names, 60))
            })
        };
        self.fail.iter().try_for_each(|name| position(name).map(drop))?;
        let requeues: Vec<_> = stages.iter().filter_map(|stage| stage.requeue.as_ref()).collect();
        ensure!(
            self.drain.is_empty() || !requeues.is_empty(),
            "--drain needs a `requeue` in the rollout, whose selector says what drained means"
        );
        for name in &self.drain {
            let labels = &mut Arc::make_mut(&mut clusters[position(name)?]).labels;
            labels.extend(requeues.iter().flat_map(|requeue| invent::labels_for(&requeue.selector, 0)));
            ensure!(
                requeues.iter().any(|requeue| requeue.selector.matches(labels)),
                "cannot drain {name}: no label that could be added makes `requeue.selector` match it"
            );
        }
        fleet.clusters = Clusters::new(clusters);
        Ok(fleet)
    }
}

fn shared(mut fleet: Fleet) -> argocd::Fleet {
    fleet.apps.sort_by(|a, b| a.name.cmp(&b.name));
    argocd::Fleet {
        apps: fleet.apps.into_iter().map(Arc::new).collect(),
        clusters: Clusters::new(fleet.clusters.into_iter().map(Arc::new)),
        sets: BTreeMap::new(),
        projects: Vec::new(),
        rollouts: Vec::new(),
    }
}
