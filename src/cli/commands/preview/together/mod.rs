//! Several rollouts and their budgets, as `plan` and `simulate` take them together.

mod course;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

pub use self::course::{Setting, Turn, draw_order};
use super::proposal::{Proposal, refusal};
use crate::api::decode;
use crate::api::validate::SharedBudget;
use crate::argocd::Fleet;
use crate::cli::commands::examine;
use crate::cli::files::{Catalog, Document};
use crate::plan::Itinerary;

/// Every rollout is planned again whenever any of them moves.
const MAX_ROLLOUTS: usize = 100;

pub struct Ensemble {
    /// In the order of the files, which stands for their age.
    pub proposals: Vec<Proposal>,
    pub budgets: Vec<Arc<SharedBudget>>,
}

impl Ensemble {
    /// `None` if the files hold no more than one rollout, and no budget.
    pub fn pick(catalog: &Catalog) -> Result<Option<Self>> {
        let ours = |kind| catalog.documents().filter(move |it| it.kind() == kind && it.group() == "echelon.dev");
        let rollouts = Vec::from_iter(ours("ProgressiveRollout").take(MAX_ROLLOUTS + 1));
        let budgets = Vec::from_iter(ours("RolloutBudget").take(MAX_ROLLOUTS + 1));
        if rollouts.is_empty() || rollouts.len() + budgets.len() == 1 {
            return Ok(None);
        }
        ensure!(
            rollouts.len().max(budgets.len()) <= MAX_ROLLOUTS,
            "the files hold more than {MAX_ROLLOUTS} rollouts or budgets: give fewer, or name one rollout"
        );
        let all = Vec::from_iter(rollouts.iter().chain(&budgets));
        for (at, a) in all.iter().enumerate() {
            if let Some(b) = all[..at].iter().find(|b| !a.is_near(b.namespace())) {
                bail!(
                    "{} and {} are in different namespaces: give the files of one, or name one rollout",
                    b.name(),
                    a.name()
                );
            }
            let has_a_twin = all[..at].iter().any(|b| (a.kind(), a.name()) == (b.kind(), b.name()));
            ensure!(!has_a_twin, "the files hold {} {} twice", a.kind(), a.name());
        }
        let budget = |document: &Document| match decode::budget_spec(&document.value["spec"]) {
            (spec, errors) if errors.is_empty() => Ok(Arc::new(SharedBudget::new(document.name(), &spec))),
            (_, errors) => Err(refusal(document, None, errors)),
        };
        let mut budgets = budgets.iter().map(budget).collect::<Result<Vec<_>>>()?;
        budgets.sort_by(|a, b| a.name.cmp(&b.name));
        let proposals = rollouts.into_iter().map(|it| Proposal::of(catalog, it)).collect::<Result<_>>()?;
        // With a cycle, or a budget across shards, there is no order to show.
        if let Some(error) = examine(catalog, Vec::new()).first_error() {
            bail!("{error}");
        }
        Ok(Some(Self { proposals, budgets }))
    }

    /// An error names the rollout that it is about.
    pub fn each<T>(&self, of: impl Fn(&Proposal) -> Result<T>) -> Result<Vec<T>> {
        self.proposals.iter().map(|it| of(it).with_context(|| format!("rollout {}", it.name()))).collect()
    }

    pub fn itineraries(&self, fleet: &Fleet) -> Result<Vec<Itinerary>> {
        self.each(|proposal| proposal.itinerary(&proposal.strategy()?, fleet))
    }

    fn holds(&self, name: &str) -> bool {
        self.proposals.iter().any(|it| it.name() == name)
    }
}
